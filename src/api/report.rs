//! What a replica says of itself and the cluster. This is the output of `-o json`, to which fields may only be added.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use super::lease::SteeredBy;
use crate::model::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Leader,
    /// It knows the cluster, but not why the leader decided as it did.
    Standby,
    Observer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub role: Role,
    #[serde(default)]
    pub steered_by: SteeredBy,
    /// Of every node that has a price, Tenon's or not.
    pub cost_per_hour: f64,
    pub pools: Vec<Pool>,
    pub nodes: Vec<Node>,
    pub pending: Vec<Pending>,
    /// Newest first.
    pub decisions: Vec<Decision>,
    /// Oldest first. Each cost holds until the next.
    pub cost_history: Vec<Cost>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<Advice>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: Name,
    pub kind: String,
    pub nodes: usize,
    pub pods: u32,
    pub cpu: Usage,
    pub memory: Usage,
    pub cost_per_hour: f64,
    /// Why it launches nothing.
    pub problem: Option<String>,
}

/// A node, or a claim that has none yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub name: Name,
    pub claim: Option<Name>,
    pub pool: Option<Name>,
    pub state: NodeState,
    pub instance_type: Option<Name>,
    pub zone: Option<Name>,
    pub capacity_type: Option<Name>,
    pub cost_per_hour: Option<f64>,
    pub pods: u32,
    pub cpu: Usage,
    pub memory: Usage,
    pub workloads: Vec<Workload>,
    #[serde(default)]
    pub created_at: Option<Timestamp>,
    /// The reason of its drift.
    #[serde(default)]
    pub drift: Option<String>,
    /// What its removal waits for.
    #[serde(default)]
    pub drain: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    Launching,
    Starting,
    Ready,
    NotReady,
    Removing,
}

/// CPU is in cores and memory in bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub requested: f64,
    pub allocatable: f64,
}

/// Pods of one shape on one node, and what they request together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workload {
    pub name: String,
    pub presence: Presence,
    pub pods: u32,
    pub cpu: f64,
    pub memory: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Presence {
    /// A DaemonSet's pod, or a static one.
    Daemon,
    Bound,
    /// Room is held for them.
    Reserved,
}

/// Pods that are alike and have no node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    pub pods: usize,
    pub example: String,
    pub reason: String,
}

/// The history stores these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decision {
    pub time: Timestamp,
    /// The kind, the namespace if there is one, and the name, with slashes between them.
    pub object: String,
    pub reason: String,
    pub message: String,
    pub warning: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Name>,
    /// Each as its namespace and name, with a slash between them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// Newest first.
    pub decisions: Vec<Decision>,
    /// How many earlier ones there are.
    pub beyond_limit: u64,
    /// How many decisions of these days were not kept, whatever they were about.
    pub omitted: u64,
    /// The start and the mean cost of each hour, oldest first.
    pub hours: Vec<Cost>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    pub time: Timestamp,
    pub cost_per_hour: f64,
}

/// What an observer would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    /// Its next steps, in words.
    pub actions: Vec<String>,
    /// The nodes that it could choose afresh.
    pub today: Fleet,
    /// What their pods would need instead.
    pub repacked: Fleet,
    pub saving_per_hour: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    pub nodes: usize,
    pub cost_per_hour: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub object: String,
    pub state: String,
    /// Why a node exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// What a pod waits for, why a node is not removed, or why either has gone. For a pool, several lines.
    pub reason: String,
    /// What would end the wait of a drain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub result: Finding,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Finding {
    Ok,
    Warning,
    Failed,
}

impl Decision {
    pub fn is_about_pod(&self) -> bool {
        self.object.starts_with("Pod/")
    }
}

impl Usage {
    pub fn percent(&self) -> f64 {
        self.percent_of(self.requested)
    }

    pub fn percent_of(&self, amount: f64) -> f64 {
        if self.allocatable > 0.0 { 100.0 * amount / self.allocatable } else { 0.0 }
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), |sum, one| Self {
            requested: sum.requested + one.requested,
            allocatable: sum.allocatable + one.allocatable,
        })
    }
}

impl Advice {
    pub fn summary(&self) -> String {
        let Self { today, repacked, saving_per_hour, .. } = self;
        let before = format!("{} node(s) at ${:.3}/h", today.nodes, today.cost_per_hour);
        if today.nodes == 0 {
            "no node could be replaced: none has both a price and pods that a pool can take".to_owned()
        } else if *saving_per_hour > 0.0 {
            let after = format!("{} at ${:.3}/h", repacked.nodes, repacked.cost_per_hour);
            format!("{before} could become {after}, which saves up to ${saving_per_hour:.3}/h")
        } else {
            format!("no cheaper fleet was found for {before}")
        }
    }
}

impl Check {
    pub fn ok(name: &str, message: impl Into<String>) -> Self {
        Self { name: name.into(), result: Finding::Ok, message: message.into(), fix: None }
    }

    pub fn warning(name: &str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { result: Finding::Warning, fix: Some(fix.into()), ..Self::ok(name, message) }
    }

    pub fn failed(name: &str, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { result: Finding::Failed, ..Self::warning(name, message, fix) }
    }
}
