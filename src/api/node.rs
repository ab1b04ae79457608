//! Nodes, without their images, addresses and system information.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::api::ObjectMeta;
use serde::Deserialize;

use super::meta::{self, nullable};
use super::node_edit::deletion_candidate;
use super::quantity::{self, ResourceList};
use super::taint::Taint;
use super::{Error, Within, claim, keys};
use crate::model::{self, Effect, Node};

#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = core::Node)]
pub struct NodeObject {
    #[serde(default, deserialize_with = "meta::slim")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "nullable")]
    pub spec: NodeSpec,
    #[serde(default, deserialize_with = "nullable")]
    status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct NodeSpec {
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    #[serde(default, deserialize_with = "nullable")]
    pub taints: Vec<Taint>,
    #[serde(default, deserialize_with = "nullable")]
    pub unschedulable: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct NodeStatus {
    #[serde(default, deserialize_with = "nullable")]
    capacity: ResourceList,
    allocatable: Option<ResourceList>,
    #[serde(default, deserialize_with = "nullable")]
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

impl NodeObject {
    pub fn to_model(&self) -> Result<Node, Error> {
        let annotation = |key| meta::annotation(&self.metadata, key);
        let ready = self.status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let allocatable = self.status.allocatable.as_ref().unwrap_or(&self.status.capacity);
        // Karpenter's releases differ on which values count; the doubt goes to the node.
        let is_set = |key: &&'static str| annotation(*key).is_some_and(|value| value != "false");
        let mut owners = self.metadata.owner_references.iter().flatten();
        Ok(Node {
            name: meta::name(&self.metadata),
            uid: meta::uid(&self.metadata),
            provider_id: meta::non_empty(self.spec.provider_id.as_deref()),
            labels: meta::to_labels(self.metadata.labels.as_ref()).into(),
            taints: self.taints(),
            capacity: quantity::to_resources(&self.status.capacity).within("status.capacity")?,
            allocatable: quantity::to_resources(allocatable).within("status.allocatable")?,
            created_at: self.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            ready: ready.is_some_and(|ready| ready.status == "True"),
            ready_changed_at: ready.and_then(|ready| ready.last_transition_time),
            deleting: self.metadata.deletion_timestamp.is_some(),
            finalized: meta::is_finalized(&self.metadata),
            instance_id: meta::non_empty(annotation(keys::INSTANCE_ID)),
            empty_since: annotation(keys::EMPTINESS_TIMESTAMP).and_then(|time| time.parse().ok()),
            closed_for_removal: annotation(keys::RETIRING).is_some(),
            is_deletion_candidate: self
                .spec
                .taints
                .iter()
                .map(model::Taint::from)
                .any(|it| it.is_same(&deletion_candidate())),
            protected_by: [keys::DO_NOT_DISRUPT, keys::SCALE_DOWN_DISABLED].into_iter().find(is_set),
            do_not_consolidate: annotation(keys::DO_NOT_CONSOLIDATE) == Some("true"),
            do_not_repair: is_set(&keys::DO_NOT_REPAIR),
            claim_generation: owners.find_map(|owner| claim::generation_of(&owner.api_version, &owner.kind)),
        })
    }

    /// The scheduler respects a cordon before the node controller has turned it into a taint.
    fn taints(&self) -> Vec<model::Taint> {
        let mut taints: Vec<model::Taint> = self.spec.taints.iter().map(Into::into).collect();
        taints.retain(|taint| !taint.is_same(&deletion_candidate()));
        let cordon = model::Taint::new(model::keys::UNSCHEDULABLE_TAINT, Effect::NoSchedule);
        if self.spec.unschedulable && !taints.iter().any(|taint| taint.is_same(&cordon)) {
            taints.push(cordon);
        }
        taints
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::decode;

    fn node(object: Value) -> Node {
        decode::<NodeObject>(&object).unwrap().to_model().unwrap()
    }

    #[test]
    fn a_cordon_counts_as_one_taint_with_or_without_the_node_controller() {
        let taint = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": null});
        let early = node(json!({"spec": {"unschedulable": true}}));
        assert_eq!(early.taints.len(), 1);
        assert_eq!(early, node(json!({"spec": {"unschedulable": true, "taints": [taint]}})));
    }

    #[test]
    fn reads_health_room_and_marks() {
        let node = node(json!({
            "metadata": {"name": "a", "finalizers": [keys::FINALIZER], "annotations": {
                keys::EMPTINESS_TIMESTAMP: "1970-01-01T01:00:05+01:00", keys::DO_NOT_DISRUPT: "true"}},
            "spec": {"providerID": ""},
            "status": {"capacity": {"cpu": "4"}, "allocatable": {"cpu": "3920m"}, "conditions": [
                {"type": "DiskPressure", "status": "True"},
                {"type": "Ready", "status": "Unknown", "lastTransitionTime": "1970-01-01T00:00:09Z"}]},
        }));
        assert_eq!((node.capacity.cpu, node.allocatable.cpu, node.provider_id), (4000, 3920, None));
        assert_eq!((node.ready, node.finalized, node.closed_for_removal), (false, true, false));
        assert_eq!(node.protected_by, Some(keys::DO_NOT_DISRUPT));
        assert_eq!([node.empty_since, node.ready_changed_at].map(|time| time.unwrap().as_second()), [5, 9]);
    }
}
