//! Tells a new pod which pool would serve it, and gives it its namespace's pool and scheduler.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Cluster;
use crate::api::pod::{DEFAULT_SCHEDULER, PodObject};
use crate::api::{Error, keys, lease, meta, pool};
use crate::model::{Labels, Name, NodeTerm, Pool, Role, Shape};

/// A pool-name label and its value.
type PoolName = (&'static str, Name);

/// The parts of a pod that admission may change. The patch is worked out from these, which is quicker than from all.
#[derive(Deserialize, Serialize)]
pub struct Editable {
    metadata: Option<EditableMetadata>,
    spec: Option<EditableSpec>,
}

#[derive(Deserialize, Serialize)]
struct EditableMetadata {
    labels: Option<Labels>,
    annotations: Option<Annotations>,
}

/// A patch only has to know whether there are any.
#[derive(Deserialize, Serialize)]
struct Annotations {}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct EditableSpec {
    node_selector: Option<Labels>,
    scheduler_name: Option<Name>,
}

/// Edits `object`, which is the pod's [`Editable`].
///
/// Fails only for a pod that selects another pool than its namespace's, or whose split cannot be read.
pub fn admit(
    mut pod: PodObject,
    object: &mut Value,
    namespace: Option<&str>,
    cluster: &impl Cluster,
) -> Result<(), Error> {
    pod.metadata.namespace = namespace.map(str::to_owned).or(pod.metadata.namespace);
    let Ok(shape) = pod.shape() else { return Ok(()) };
    let is_system = shape.namespace == "kube-system" || cluster.own_namespace() == Some(&shape.namespace);
    if is_system || shape.role != Role::Workload || meta::non_empty(pod.spec.node_name.as_deref()).is_some() {
        return Ok(());
    }

    pod.check_annotations()?;
    let namespace_labels = cluster.namespace_labels(&shape.namespace).unwrap_or_default();
    if shape.scheduler == DEFAULT_SCHEDULER
        && wants_second_scheduler(&namespace_labels)
        && cluster.has_second_scheduler()
    {
        json_patch::merge(object, &json!({"spec": {"schedulerName": lease::SCHEDULER}}));
    }
    let confinement = namespace_pool(&namespace_labels);
    if let Some(confinement @ (label, name)) = &confinement {
        if !shape.node_terms.is_empty() && !shape.node_terms.iter().any(|term| admits(term, confinement)) {
            let by_selector = pool::name_labels().any(|key| pod.spec.node_selector.iter().any(|s| s.contains_key(key)));
            let field = if by_selector { "spec.nodeSelector" } else { "spec.affinity.nodeAffinity" };
            let namespace = &shape.namespace;
            return Err(Error::new(field, format!("rules out {label}={name}, the only pool of namespace {namespace}")));
        }
        json_patch::merge(object, &json!({"spec": {"nodeSelector": {*label: name}}}));
    }

    let pool = match confinement.or_else(|| selected_pool(&shape)) {
        Some((label, name)) => cluster.pool_named(label, &name),
        None => cluster.serving_pool(&shape),
    };
    set_label(object, &pod, &shape, pool);
    Ok(())
}

pub fn wants_second_scheduler(namespace_labels: &Labels) -> bool {
    namespace_labels.get(keys::SCHEDULER).is_some_and(|value| value == "true")
}

fn namespace_pool(labels: &Labels) -> Option<PoolName> {
    pool::name_labels().find_map(|label| Some((label, meta::non_empty(labels.get(label).map(Name::as_str))?)))
}

/// Whether a term lets the pod onto the nodes of this pool, going by their pool-name labels alone.
fn admits(term: &NodeTerm, (label, name): &PoolName) -> bool {
    let value = |key| (key == *label).then_some(name.as_str());
    pool::name_labels().all(|key| term.labels.get(key).is_none_or(|wanted| wanted.admits(value(key))))
}

/// The one pool that the pod's selector and affinity name, if they name exactly one.
fn selected_pool(shape: &Shape) -> Option<PoolName> {
    pool::name_labels().find_map(|label| {
        let listed: Option<Vec<_>> = shape.node_terms.iter().map(|term| term.labels.get(label)?.listed()).collect();
        let mut names = listed?.into_iter().flatten();
        let name = names.next()?;
        names.all(|other| other == name).then(|| (label, name.clone()))
    })
}

fn set_label(object: &mut Value, pod: &PodObject, shape: &Shape, pool: Option<Arc<Pool>>) {
    let is_set = |label: &str| pod.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(label));
    // A controller may select its pods by a label from its template. If that changed, it would create pods without end.
    let is_controllers = |label: &str| is_set(label) && shape.owner.is_some();
    for label in pool::name_labels().filter(|label| !is_controllers(label)) {
        let name = pool.as_ref().filter(|pool| pool.name_label == label).map(|pool| &pool.id.name);
        if is_set(label) || name.is_some() {
            json_patch::merge(object, &json!({"metadata": {"labels": {label: name}}}));
        }
    }
    if pool.is_some() && !pool::name_labels().any(is_controllers) {
        json_patch::merge(object, &json!({"metadata": {"annotations": {keys::POOL_LABELLED: "true"}}}));
    }
}
