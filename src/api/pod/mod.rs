//! Pods, read only as far as scheduling and eviction need.

pub mod creation;
mod group;
mod placement;
mod requests;
mod shape;
mod split;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, Affinity, Toleration, TopologySpreadConstraint};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use xxhash_rust::xxh3::xxh3_64;

pub(super) use self::placement::spread;
pub use self::shape::selects_by_other_labels;
use super::admission::binding;
use super::controller::REPLICA_SET;
use super::meta::{self, StringMap, nullable};
use super::quantity::ResourceList;
use super::volume::ClaimObject;
use super::{Error, deletion_cost, duration, keys};
use crate::model::{Eviction, Owner, Phase, Pod, Protection, Role, Scheduling, Shape};

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

const DEFAULT_GRACE_SECONDS: i64 = 30;
/// The built-in priority classes, with their values.
const CRITICAL_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

/// A Pod, or a pod template, which has the same fields.
#[derive(Clone, Debug, Default, Deserialize, kube::Resource)]
#[resource(inherit = core::Pod)]
pub struct PodObject {
    #[serde(default, deserialize_with = "meta::slim")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "nullable")]
    pub spec: PodSpec,
    #[serde(default, deserialize_with = "nullable")]
    status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub node_selector: Option<StringMap>,
    pub priority: Option<i32>,
    pub priority_class_name: Option<String>,
    pub host_network: Option<bool>,
    scheduler_name: Option<String>,
    runtime_class_name: Option<String>,
    restart_policy: Option<String>,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    resources: Option<ResourceRequirements>,
    overhead: Option<ResourceList>,
    affinity: Option<Box<Affinity>>,
    tolerations: Option<Vec<Toleration>>,
    topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,
    volumes: Option<Vec<Volume>>,
    resource_claims: Option<Vec<core::PodResourceClaim>>,
    scheduling_gates: Option<Vec<IgnoredAny>>,
    /// Names the pod's gang. Kubernetes 1.35 calls it `workloadRef`.
    #[serde(alias = "workloadRef")]
    scheduling_group: Option<group::SchedulingGroup>,
    termination_grace_period_seconds: Option<i64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    name: Option<String>,
    resources: Option<ResourceRequirements>,
    ports: Option<Vec<Port>>,
    restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct ResourceRequirements {
    requests: Option<ResourceList>,
    limits: Option<ResourceList>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Port {
    container_port: Option<u16>,
    host_port: Option<u16>,
    #[serde(rename = "hostIP")]
    host_ip: Option<String>,
    protocol: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    name: Option<String>,
    persistent_volume_claim: Option<core::PersistentVolumeClaimVolumeSource>,
    ephemeral: Option<Box<EphemeralVolume>>,
    /// A disk that the pod names itself, with no claim. The scheduler checks these for conflicts and attach limits.
    #[serde(alias = "awsElasticBlockStore", alias = "azureDisk", alias = "cinder", alias = "gcePersistentDisk")]
    #[serde(alias = "iscsi", alias = "portworxVolume", alias = "rbd", alias = "vsphereVolume")]
    inline_disk: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct EphemeralVolume {
    volume_claim_template: Option<ClaimObject>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStatus {
    phase: Option<String>,
    nominated_node_name: Option<String>,
    start_time: Option<Timestamp>,
    /// Present once the scheduler has made a device claim for an extended resource of the pod's.
    extended_resource_claim_status: Option<IgnoredAny>,
    conditions: Option<Vec<Condition>>,
    container_statuses: Option<Vec<ContainerStatus>>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    r#type: Option<String>,
    status: Option<String>,
    reason: Option<String>,
    message: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerStatus {
    name: Option<String>,
    resources: Option<ResourceRequirements>,
    allocated_resources: Option<ResourceList>,
}

impl PodObject {
    pub fn to_model(&self) -> Result<Pod, Error> {
        let (shape, scheduling) = (Arc::new(self.shape()?), self.scheduling());
        let waits = matches!(scheduling, Scheduling::Queued | Scheduling::Unschedulable | Scheduling::Nominated(_));
        let verdict = self.status.condition("PodScheduled").and_then(|it| it.message.as_ref());
        Ok(Pod {
            name: meta::name(&self.metadata),
            uid: meta::uid(&self.metadata),
            awaited_node: self.spec.only_node().filter(|_| waits && shape.role == Role::Daemon).map(Arc::new),
            needs_scheduler: self.needs_scheduler(&shape),
            shape,
            scheduling,
            deleted_at: self.metadata.deletion_timestamp.as_ref().map(|time| time.0),
            critical: self.spec.critical_priority().is_some(),
            ready: self.status.is_true("Ready"),
            phase: self.phase(),
            is_disruption_target: self.status.is_true("DisruptionTarget"),
            eviction: self.eviction().into(),
            deletion_cost: deletion_cost::read(&self.metadata),
            verdict: verdict.map_or(0, |words| xxh3_64(words.as_bytes()) as u32),
            other_labels: self.other_labels(),
            has_pool_label_from_tenon: meta::annotation(&self.metadata, keys::POOL_LABELLED).is_some(),
        })
    }

    /// The same for a pod at admission, in the scheduler's hands and on its node, unless it is edited or resized.
    pub fn shape(&self) -> Result<Shape, Error> {
        self.to_spec().map(Shape::new)
    }

    /// Refuses a bad value of one of Tenon's annotations, which [`Self::shape`] passes over.
    pub fn check_annotations(&self) -> Result<(), Error> {
        self.split()?;
        self.group_size().map(drop)
    }

    fn phase(&self) -> Phase {
        match self.status.phase.as_deref() {
            // The pod of a node that has gone silent was once called Unknown.
            Some("Running" | "Unknown") => Phase::Running,
            Some("Succeeded") => Phase::Succeeded,
            Some("Failed") => Phase::Failed,
            _ => Phase::Pending,
        }
    }

    fn scheduling(&self) -> Scheduling {
        if matches!(self.phase(), Phase::Succeeded | Phase::Failed) {
            Scheduling::Finished
        } else if let Some(node) = meta::non_empty(self.spec.node_name.as_deref()) {
            Scheduling::Bound(node)
        } else if self.spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty()) {
            Scheduling::Gated
        } else if let Some(node) = meta::non_empty(self.status.nominated_node_name.as_deref()) {
            Scheduling::Nominated(node)
        } else if self.status.condition("PodScheduled").is_some_and(Condition::means_unschedulable) {
            Scheduling::Unschedulable
        } else {
            Scheduling::Queued
        }
    }

    fn eviction(&self) -> Eviction {
        let annotation = |key| meta::annotation(&self.metadata, key);
        let grace_seconds = self.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        Eviction {
            do_not_disrupt: annotation(keys::DO_NOT_DISRUPT).map_or(Protection::None, |value| self.protection(value)),
            do_not_evict: annotation(keys::DO_NOT_EVICT) == Some("true"),
            grace_period: duration::from_seconds(grace_seconds),
            refuses_surge: annotation(keys::SURGE) == Some("false"),
            detached_from: annotation(keys::RELEASED_FROM)
                .filter(|uid| !uid.is_empty())
                .map(|uid| self.replica_set(uid)),
            runs_once: matches!(self.spec.restart_policy.as_deref(), Some("Never" | "OnFailure")),
            safe_to_evict: match annotation(keys::SAFE_TO_EVICT) {
                Some("true") => Some(true),
                Some("false" | "on-completion") => Some(false),
                _ => None,
            },
            disruption_cost: annotation(keys::DISRUPTION_COST).and_then(|text| text.parse().ok()),
        }
    }

    /// The ReplicaSet with this UID that made the pod. It names its pods after itself, with a hyphen.
    fn replica_set(&self, uid: &str) -> Owner {
        let owner = self.metadata.owner_references.iter().flatten().find(|owner| owner.uid == uid);
        let by_prefix = || self.metadata.generate_name.as_ref()?.strip_suffix('-');
        let name = owner.map(|owner| owner.name.as_str()).or_else(by_prefix).unwrap_or_default();
        Owner { kind: REPLICA_SET.into(), name: name.into(), uid: uid.into() }
    }

    fn protection(&self, value: &str) -> Protection {
        match duration::parse(value).filter(|period| period.is_positive()) {
            // The period has not begun for a pod that has not started.
            Some(period) => {
                let end = self.status.start_time.and_then(|start| start.checked_add(period).ok());
                end.map_or(Protection::Always, Protection::Until)
            }
            None if value == "true" => Protection::Always,
            None => Protection::None,
        }
    }
}

impl PodSpec {
    fn critical_priority(&self) -> Option<i32> {
        let class = self.priority_class_name.as_deref()?;
        CRITICAL_CLASSES.into_iter().find_map(|(name, priority)| (name == class).then_some(priority))
    }
}

impl Container {
    /// Asked of init containers: whether this one keeps running beside the app.
    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl Condition {
    /// Asked of `PodScheduled`. To the scheduler, a binding that Tenon's webhook has denied is an error like any other.
    fn means_unschedulable(&self) -> bool {
        match self.reason.as_deref() {
            Some("Unschedulable") => true,
            Some("SchedulerError") => self.message.as_ref().is_some_and(|it| it.contains(binding::WEBHOOK)),
            _ => false,
        }
    }
}

impl PodStatus {
    fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().flatten().find(|condition| condition.r#type.as_deref() == Some(name))
    }

    fn is_true(&self, condition: &str) -> bool {
        self.condition(condition).is_some_and(|it| it.status.as_deref() == Some("True"))
    }

    fn reason(&self, condition: &str) -> Option<&str> {
        self.condition(condition)?.reason.as_deref()
    }
}
