//! PodDisruptionBudgets, and how a pod's successor is made to start first.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::controller::TEMPLATE_HASH;
use super::{Error, Within, keys, meta, selector};
use crate::model::{Name, Owner, Pod, PodBudget, Shape};

pub fn read_budget(budget: &PodDisruptionBudget) -> Result<PodBudget, Error> {
    let spec = budget.spec.clone().unwrap_or_default();
    let status = budget.status.as_ref();
    // The eviction API lets no ready pod go while the status is behind the spec.
    let current = status.filter(|status| status.observed_generation >= budget.metadata.generation);
    let allows_none = spec.max_unavailable.as_ref().is_some_and(is_zero);
    Ok(PodBudget {
        name: meta::name(&budget.metadata),
        selector: spec.selector.as_ref().map(selector::label_selector).transpose().within("spec.selector")?,
        disruptions_allowed: current.and_then(|status| status.disruptions_allowed.try_into().ok()).unwrap_or(0),
        allows_after_surge: !allows_none && current.is_some_and(|it| it.current_healthy >= it.desired_healthy),
        needs_every_pod: allows_none
            || current.is_some_and(|it| it.desired_healthy > 0 && it.desired_healthy >= it.expected_pods),
        allows_unready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
            || status
                .is_some_and(|status| status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy),
    })
}

pub(super) fn is_zero(amount: &IntOrString) -> bool {
    match amount {
        IntOrString::Int(count) => *count == 0,
        IntOrString::String(percent) => percent.trim_end_matches('%').parse() == Ok(0),
    }
}

/// A Deployment names each ReplicaSet after itself and the hash.
pub fn deployment_of(shape: &Shape) -> Option<Name> {
    let replica_set = shape.owner.as_ref().filter(|owner| owner.kind == "ReplicaSet")?;
    let hash = shape.labels.get(TEMPLATE_HASH)?;
    replica_set.name.strip_suffix(hash.as_str())?.strip_suffix('-').map(Name::from)
}

/// A strategic merge patch that takes the pod out of its ReplicaSet, which then starts another. The pod keeps its other
/// labels, and so goes on serving. The ReplicaSet stays its owner, though not its controller, so that Kubernetes deletes
/// the pod with its Deployment.
pub fn detach_patch(pod: &Pod) -> Option<Value> {
    let owner = &pod.shape.owner.as_ref()?.uid;
    Some(json!({"metadata": {
        "uid": pod.uid,
        "labels": {TEMPLATE_HASH: null},
        "annotations": {keys::RELEASED_FROM: owner},
        "ownerReferences": [{"uid": owner, "controller": false}],
    }}))
}

/// A strategic merge patch that undoes [`detach_patch`]. The ReplicaSet then deletes whichever pod is least ready.
pub fn reattach_patch(pod: &Pod) -> Option<Value> {
    let Owner { kind, name, uid } = pod.eviction.detached_from.as_ref()?;
    Some(json!({"metadata": {
        "uid": pod.uid,
        "labels": {TEMPLATE_HASH: name.rsplit_once('-')?.1},
        "annotations": {keys::RELEASED_FROM: null},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true}],
    }}))
}
