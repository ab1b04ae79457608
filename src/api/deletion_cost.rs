//! The deletion costs by which Tenon tells a ReplicaSet which of its pods to delete first.
//!
//! They are written with server-side apply, by a field manager that owns nothing else and never forces. So the API
//! server itself refuses to overwrite or remove a cost that somebody else has set, however late the watch shows it.

use kube::api::{ObjectMeta, Patch, PatchParams};
use serde_json::{Value, json};

use super::keys::OWN_DELETION_COST;
use super::meta;
use crate::model::DeletionCost;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const FIELD_MANAGER: &str = "tenon-scale-down";

pub fn read(metadata: &ObjectMeta) -> DeletionCost {
    let Some(text) = meta::annotation(metadata, DELETION_COST) else { return DeletionCost::Unset };
    let is_tenons = meta::annotation(metadata, OWN_DELETION_COST) == Some(text);
    (if is_tenons { DeletionCost::Tenons } else { DeletionCost::Users })(text.parse().unwrap_or(0))
}

/// `None` takes Tenon's cost back.
pub fn patch(name: &str, uid: &str, cost: Option<i32>) -> (PatchParams, Patch<Value>) {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "uid": uid}});
    if let Some(cost) = cost.map(|cost| cost.to_string()) {
        pod["metadata"]["annotations"] = json!({DELETION_COST: cost, OWN_DELETION_COST: cost});
    }
    (PatchParams::apply(FIELD_MANAGER), Patch::Apply(pod))
}
