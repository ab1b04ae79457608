//! The answers of the mutating and the validating webhook.

pub mod binding;
mod pod;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use self::pod::wants_second_scheduler;
use super::bounded::{self, Failure, TooLarge};
use super::node::NodeObject;
use super::pod::PodObject;
use super::pool::UnknownLabel;
use super::{Error, buffer, claim, decode, json, manifests, overlay, pool};
use crate::model::{Labels, Node, Pool, Shape};

/// A node with this label that is created in a dry run comes back with this value, which proves that the webhook is called.
pub const PROBE: &str = "tenon.sh/probe";
pub const PROBE_ANSWER: &str = "answered";

/// For what Tenon reads of a pod, once decoded.
const POD_MIB: usize = 32;
/// Any other object is decoded whole, and defaulting or checking it takes several copies.
const OBJECT_MIB: usize = 16;

/// What admission needs to know, from memory. A replica that has not synced answers `None`.
pub trait Cluster {
    /// Tenon's namespace, if it runs in the cluster.
    fn own_namespace(&self) -> Option<&str>;

    fn namespace_labels(&self, namespace: &str) -> Option<Labels>;

    /// The pool from which a node would be launched for such a pod.
    fn serving_pool(&self, shape: &Shape) -> Option<Arc<Pool>>;

    /// `label` is one of [`pool::name_labels`].
    fn pool_named(&self, label: &str, name: &str) -> Option<Arc<Pool>>;

    /// Whether the bundled kube-scheduler is running.
    fn has_second_scheduler(&self) -> bool;

    /// The labels of the claim that a node belongs to.
    fn claim_labels(&self, node: &Node) -> Option<Labels>;

    /// One line for whoever makes the edit, if it replaces nodes.
    fn warning_for(&self, edit: Edit) -> Option<String>;
}

/// A change of an object that shapes nodes.
pub enum Edit {
    Pool { old: Box<Pool>, new: Box<Pool> },
    Class { old: Box<DynamicObject>, new: Box<DynamicObject> },
}

/// An AdmissionReview from the API server.
#[derive(Debug, Deserialize)]
pub struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: GroupVersionKind,
    operation: String,
    namespace: Option<String>,
    #[serde(default)]
    dry_run: bool,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

/// The AdmissionReview that goes back.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Answer(Value);

pub fn allow(Review { request }: Review) -> Answer {
    request.answer(json!({"allowed": true}))
}

/// Labels new pods and nodes, and defaults pools and claims. An object that cannot be read passes unchanged.
pub fn mutate(Review { request }: Review, cluster: &impl Cluster) -> Result<Answer, TooLarge> {
    let patch = match (request.kind.api_version().as_str(), request.kind.kind.as_str(), request.operation.as_str()) {
        ("v1", "Pod", "CREATE") => {
            let (Ok(pod), Ok(editable)) = (parse(request.object, POD_MIB)?, parse(request.object, POD_MIB)?) else {
                return Ok(request.answer(json!({"allowed": true})));
            };
            match pod_patch(pod, &editable, request.namespace.as_deref(), cluster) {
                Ok(patch) => patch,
                Err(error) => return Ok(request.deny(&error)),
            }
        }
        ("v1", "Node", "CREATE") => request.patch(|node| {
            if request.dry_run && node["metadata"]["labels"][PROBE].is_string() {
                node["metadata"]["labels"][PROBE] = PROBE_ANSWER.into();
            } else {
                label_node(node, cluster);
            }
        })?,
        (api_version, kind, _) => request.patch(|object| {
            if let Some(spec) = defaulted_spec(api_version, kind, object) {
                object["spec"] = spec;
            }
        })?,
    };
    Ok(request.allow_with(&patch))
}

fn pod_patch(
    pod: PodObject,
    editable: &pod::Editable,
    namespace: Option<&str>,
    cluster: &impl Cluster,
) -> Result<Patch, Error> {
    let original = json::encode(editable);
    let mut edited = original.clone();
    pod::admit(pod, &mut edited, namespace, cluster)?;
    Ok(json_patch::diff(&original, &edited))
}

/// Denies an invalid pool, claim, overlay or buffer, and warns of an edit that replaces nodes. Other kinds pass.
pub fn validate(Review { request }: Review, cluster: &impl Cluster) -> Result<Answer, TooLarge> {
    let (new, old) = (parse::<Value>(request.object, OBJECT_MIB)?, parse::<Value>(request.old_object, OBJECT_MIB)?);
    let old = old.unwrap_or_default();
    let is_stored = |new: &Value| !old.is_null() && old["spec"] == new["spec"] && switches(&old) == switches(new);
    // An object that is already stored must stay free to gain a label or lose its finalizer, valid or not.
    let warnings = new.and_then(|new| {
        if new.is_null() || is_stored(&new) {
            return Ok(Vec::new());
        }
        let replaces = edit(&request.kind, &old, &new).and_then(|edit| cluster.warning_for(edit));
        Ok(check(&request.kind, &new, &old)?.into_iter().chain(replaces).collect())
    });
    Ok(match warnings {
        Ok(warnings) => {
            request.answer(json!({"allowed": true, "warnings": (!warnings.is_empty()).then_some(warnings)}))
        }
        Err(error) => request.deny(&error),
    })
}

impl Request<'_> {
    /// What `edit` does to the object.
    fn patch(&self, edit: impl FnOnce(&mut Value)) -> Result<Patch, TooLarge> {
        let Ok(original @ Value::Object(_)) = parse(self.object, OBJECT_MIB)? else { return Ok(Patch::default()) };
        let mut edited = original.clone();
        edit(&mut edited);
        Ok(json_patch::diff(&original, &edited))
    }

    fn allow_with(&self, patch: &Patch) -> Answer {
        if patch.is_empty() {
            return self.answer(json!({"allowed": true}));
        }
        let patch = BASE64_STANDARD.encode(json!(patch).to_string());
        self.answer(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}))
    }

    fn deny(&self, error: &Error) -> Answer {
        let message = bounded::abridged(&error.to_string());
        self.answer(json!({"allowed": false, "status": {"code": 400, "message": message}}))
    }

    fn answer(&self, mut response: Value) -> Answer {
        response["uid"] = json!(self.uid);
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Answer(json::encode(&review))
    }
}

/// An object past the limit fails the call. One that is only malformed gets an answer.
fn parse<T: DeserializeOwned>(object: Option<&RawValue>, mib: usize) -> Result<Result<T, Error>, TooLarge> {
    match bounded::from_str(object.map_or("null", RawValue::get), mib) {
        Ok(object) => Ok(Ok(object)),
        Err(Failure::Malformed(cause)) => Ok(Err(Error::invalid(cause))),
        Err(Failure::TooLarge(limit)) => Err(limit),
    }
}

/// The annotations that a pool is read by.
fn switches(object: &Value) -> [&Value; super::keys::POOL_SETTINGS.len()] {
    super::keys::POOL_SETTINGS.map(|key| &object["metadata"]["annotations"][key])
}

fn label_node(object: &mut Value, cluster: &impl Cluster) {
    let node = decode::<NodeObject>(object).and_then(|node| node.to_model());
    if let Some(labels) = node.ok().and_then(|node| cluster.claim_labels(&node)) {
        json_patch::merge(object, &json!({"metadata": {"labels": labels}}));
    }
}

/// `None` for other kinds, and for a spec that validation will refuse.
fn defaulted_spec(api_version: &str, kind: &str, object: &Value) -> Option<Value> {
    let understood = match (pool::generation_of(api_version, kind), claim::generation_of(api_version, kind)) {
        (Some(generation), _) => pool::understood_spec(generation, &decode(object).ok()?),
        (_, generation) => claim::understood_spec(generation?, &decode(object).ok()?),
    };
    json::with_defaults(&object["spec"], &understood.ok()?).ok()
}

/// `None` for an object that is new, cannot be read or shapes no node.
fn edit(kind: &GroupVersionKind, old: &Value, new: &Value) -> Option<Edit> {
    let generation = pool::generation_of(&kind.api_version(), &kind.kind);
    if generation.is_none() && manifests::node_classes().all(|class| class.kind != kind.kind) {
        return None;
    }
    let (old, new): (Box<DynamicObject>, Box<DynamicObject>) = (decode(old).ok()?, decode(new).ok()?);
    let Some(generation) = generation else { return Some(Edit::Class { old, new }) };
    Some(Edit::Pool { old: pool::read(generation, &old).ok()?.into(), new: pool::read(generation, &new).ok()?.into() })
}

/// The warnings, if the object is valid. `old` is null for one that is being created.
fn check(kind: &GroupVersionKind, object: &Value, old: &Value) -> Result<Vec<String>, Error> {
    let (api_version, kind) = (kind.api_version(), &kind.kind);
    let is = |resource: ApiResource| resource.api_version == api_version && resource.kind == *kind;
    let object = || decode::<DynamicObject>(object);
    if let Some(generation) = pool::generation_of(&api_version, kind) {
        let object = object()?;
        let unknown = pool::unknown_labels(&pool::read(generation, &object)?);
        // A near miss that is stored already must not stand in the way of other edits.
        let stored = decode(old).and_then(|old| pool::read(generation, &old));
        let stored = stored.as_ref().map(pool::unknown_labels).unwrap_or_default();
        if let Some(new) = unknown.iter().find(|it| it.meant.is_some() && !stored.contains(it)) {
            return Err(new.to_error());
        }
        let warnings =
            pool::warnings(generation, &object)?.into_iter().chain(unknown.iter().map(UnknownLabel::to_error));
        return Ok(warnings.map(|warning| warning.to_string()).collect());
    }
    if let Some(generation) = claim::generation_of(&api_version, kind) {
        claim::check(generation, &object()?)?;
    } else if is(overlay::resource()) {
        overlay::read(&object()?)?;
    } else if is(buffer::resource()) {
        buffer::read(&object()?)?;
    }
    Ok(Vec::new())
}
