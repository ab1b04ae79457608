//! Conditions, and the status of a claim.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::quantity::{self, ResourceList};
use crate::api::{Error, Within, meta};
use crate::model::{self, Condition, Generation, Resources, TrueCondition};

/// The message of a launch that found no capacity. KAITO gives up on a claim only if it reads exactly this.
pub const NO_CAPACITY: &str = "all requested instance types were unavailable during launch";

pub const READY: &str = "Ready";
pub const VALID: &str = "ValidationSucceeded";
/// The longest message that Karpenter's CRDs take.
const MOST_MESSAGE_CHARS: usize = 32_768;

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredCondition {
    pub r#type: String,
    pub status: Truth,
    /// When the status last changed.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_transition_time: Option<Timestamp>,
    /// The cause, in one word.
    pub reason: Option<String>,
    /// The cause, in a sentence.
    pub message: Option<String>,
    /// Warning for a finding that calls for the node's removal.
    pub severity: Option<String>,
    /// The `metadata.generation` that the condition was set from.
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl StoredCondition {
    /// Sets every field that v1 requires.
    pub fn new(name: &str, status: Truth, since: Timestamp, reason: &str, message: &str) -> Self {
        Self {
            r#type: name.to_owned(),
            status,
            last_transition_time: Some(since),
            reason: Some(if reason.is_empty() { name } else { reason }.to_owned()),
            message: Some(message.chars().take(MOST_MESSAGE_CHARS).collect()),
            severity: None,
            observed_generation: None,
        }
    }

    /// Keeps the conditions that others wrote, and the time if the status stays.
    pub fn set(conditions: &mut Vec<Self>, name: &str, status: Truth, reason: &str, message: &str) {
        Self::set_at(conditions, name, status, reason, message, Timestamp::now());
    }

    /// The same, with the time of a change.
    pub fn set_at(conditions: &mut Vec<Self>, name: &str, status: Truth, reason: &str, message: &str, now: Timestamp) {
        let stored = conditions.iter_mut().find(|condition| condition.r#type == name);
        let since = stored.as_ref().filter(|stored| stored.status == status).and_then(|same| same.last_transition_time);
        let condition = Self::new(name, status, since.unwrap_or(now), reason, message);
        match stored {
            Some(stored) => *stored = condition,
            None => conditions.push(condition),
        }
    }

    fn finding(&self) -> TrueCondition {
        let reason = self.reason.as_deref().unwrap_or_default().into();
        TrueCondition { since: self.last_transition_time.unwrap_or_default(), reason }
    }

    fn stage(&self) -> Condition {
        let TrueCondition { since, reason } = self.finding();
        match self.status {
            Truth::True => Condition::Done(since),
            _ => Condition::Waiting { since, reason, message: self.message.clone().unwrap_or_default() },
        }
    }
}

/// How far the claim has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimStatus {
    /// Matches the claim to its Node. Set at launch.
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
    /// Set at registration.
    node_name: Option<String>,
    /// The catalog's figures from launch, and the Node's from registration.
    capacity: Option<ResourceList>,
    /// What is left of the capacity for pods.
    allocatable: Option<ResourceList>,
    conditions: Option<Vec<StoredCondition>>,
    /// The image that the instance booted from.
    #[serde(rename = "imageID")]
    image_id: Option<String>,
    /// When a pod other than a DaemonSet's last came or went.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    last_pod_event_time: Option<Timestamp>,
}

impl ClaimStatus {
    pub fn to_model(&self, generation: Generation) -> Result<model::ClaimStatus, Error> {
        let find = |name| {
            let name = condition_name(generation, name);
            self.conditions.iter().flatten().find(|condition| condition.r#type == name)
        };
        let stage = |name| find(name).map(StoredCondition::stage).unwrap_or_default();
        let finding =
            |name| find(name).filter(|condition| condition.status == Truth::True).map(StoredCondition::finding);
        let resources =
            |list: &Option<_>| list.as_ref().map_or_else(|| Ok(Resources::default()), quantity::to_resources);
        Ok(model::ClaimStatus {
            provider_id: meta::non_empty(self.provider_id.as_deref()),
            node_name: meta::non_empty(self.node_name.as_deref()),
            capacity: resources(&self.capacity).within("capacity")?,
            allocatable: resources(&self.allocatable).within("allocatable")?,
            launched: stage("Launched"),
            registered: stage("Registered"),
            initialized: stage("Initialized"),
            empty_since: finding("Empty").map(|empty| empty.since),
            image_id: meta::non_empty(self.image_id.as_deref()),
            last_pod_event: self.last_pod_event_time,
            consolidatable: finding("Consolidatable"),
            drifted: finding("Drifted"),
            expired: finding("Expired"),
            disrupted: finding("DisruptionReason"),
            consistent: stage("ConsistentStateFound"),
            drained: stage("Drained"),
            volumes_detached: stage("VolumesDetached"),
            instance_terminating: stage("InstanceTerminating"),
        })
    }

    pub fn from_model(claim: &model::Claim) -> Self {
        let status = &claim.status;
        let resources = |resources| Some(quantity::from_resources(resources)).filter(|list| !list.is_empty());
        Self {
            provider_id: status.provider_id.as_deref().map(str::to_owned),
            node_name: status.node_name.as_deref().map(str::to_owned),
            capacity: resources(&status.capacity),
            allocatable: resources(&status.allocatable),
            conditions: Some(conditions(claim)).filter(|conditions| !conditions.is_empty()),
            image_id: status.image_id.as_deref().map(str::to_owned),
            last_pod_event_time: status.last_pod_event,
        }
    }
}

fn condition_name(generation: Generation, name: &str) -> String {
    match generation {
        Generation::V1Alpha5 if name != READY => format!("Machine{name}"),
        _ => name.to_owned(),
    }
}

fn conditions(claim: &model::Claim) -> Vec<StoredCondition> {
    let (status, generation) = (&claim.status, claim.id.generation);
    let stages = [
        ("Launched", &status.launched),
        ("Registered", &status.registered),
        ("Initialized", &status.initialized),
        (READY, &readiness(claim)),
        ("ConsistentStateFound", &status.consistent),
        ("Drained", &status.drained),
        ("VolumesDetached", &status.volumes_detached),
        ("InstanceTerminating", &status.instance_terminating),
    ];
    let findings = [
        ("Empty", &status.empty_since.map(|since| TrueCondition { since, ..TrueCondition::default() })),
        ("Consolidatable", &status.consolidatable),
        ("Drifted", &status.drifted),
        ("Expired", &status.expired),
        ("DisruptionReason", &status.disrupted),
    ];
    let stages = stages.into_iter().filter_map(|(name, stage)| from_stage(generation, name, stage));
    let findings = findings.into_iter().filter_map(|(name, finding)| {
        let TrueCondition { since, reason } = finding.as_ref()?;
        let severity = (generation == Generation::V1Alpha5).then(|| "Warning".to_owned());
        Some(StoredCondition {
            severity,
            ..StoredCondition::new(&condition_name(generation, name), Truth::True, *since, reason, "")
        })
    });
    stages.chain(findings).collect()
}

/// The first stage that is not done, or else the last.
fn readiness(claim: &model::Claim) -> Condition {
    let status = &claim.status;
    let since = claim.created_at;
    match [&status.launched, &status.registered, &status.initialized].into_iter().find(|stage| !stage.is_done()) {
        None => status.initialized.clone(),
        Some(Condition::Waiting { reason, message, .. }) => {
            Condition::Waiting { since, reason: reason.clone(), message: message.clone() }
        }
        Some(_) if status.launched == Condition::Unknown => Condition::Unknown,
        Some(_) => {
            let reason = if status.registered.is_done() { "NodeNotReady" } else { "NodeNotFound" };
            Condition::Waiting { since, reason: reason.into(), message: String::new() }
        }
    }
}

fn from_stage(generation: Generation, name: &str, stage: &Condition) -> Option<StoredCondition> {
    let (truth, since, reason, message) = match stage {
        Condition::Unknown => return None,
        Condition::Done(since) => (Truth::True, since, "", ""),
        Condition::Waiting { since, reason, message } => {
            // v1 keeps False for what waiting cannot cure.
            let hopeless = message == NO_CAPACITY || reason == "MultipleNodesFound" || name == "ConsistentStateFound";
            let truth = if hopeless || generation == Generation::V1Alpha5 { Truth::False } else { Truth::Unknown };
            (truth, since, reason.as_str(), message.as_str())
        }
    };
    Some(StoredCondition::new(&condition_name(generation, name), truth, *since, reason, message))
}
