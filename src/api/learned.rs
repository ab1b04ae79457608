//! The ConfigMap that keeps what real nodes and pods have shown, so that it outlives them and Tenon.
//!
//! The types here are a stored format.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::{DeviceSet, Name};

pub const CONFIG_MAP: &str = "tenon-learned";
const KEY: &str = "learned.json";
/// The first format: one set of allocatable figures for each key of [`Learned::types`].
const FIRST_KEY: &str = "allocatable.json";

/// Amounts by the name of their resource, in the units of [`Resources`](crate::model::Resources).
pub type Figures = BTreeMap<Name, i64>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Learned {
    /// By a hash of the provider's settings, a slash, and the instance type.
    pub types: BTreeMap<Name, TypeRecord>,
    /// By a DaemonSet's UID: what its pods request, where that is more than its template says.
    pub daemon_sets: BTreeMap<Name, Figures>,
}

/// What the nodes of one instance type have shown under one set of the provider's settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TypeRecord {
    /// A hash of the catalog's figures and the class's revision. The record is void once that changes.
    pub listed: Option<Name>,
    /// Nodes that were launched before this time teach nothing.
    pub since: Timestamp,
    /// When the record last took in a node.
    pub updated_at: Timestamp,
    /// The nodes that were launched last, oldest first.
    pub nodes: Vec<NodeRecord>,
    /// `None` until a node has had an overhead, or has had the time to get one.
    pub overhead: Option<Overhead>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeRecord {
    pub launched_at: Timestamp,
    pub claim: Name,
    pub allocatable: Figures,
    /// By CSI driver.
    pub attach_limits: Figures,
    /// What drivers have published on the node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceSet>,
}

/// What runs on a node besides workloads, and that no DaemonSet's template foretells.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overhead {
    /// What the static pods request together.
    pub static_pods: Figures,
    /// The UIDs of the DaemonSets that select the node by a label which it gets only once it has registered.
    pub daemon_sets: BTreeSet<Name>,
}

pub fn read(stored: &ConfigMap) -> serde_json::Result<Learned> {
    let text = |key| stored.data.as_ref()?.get(key).map(String::as_str);
    if let Some(text) = text(KEY) {
        return serde_json::from_str(text);
    }
    let first: BTreeMap<Name, Figures> = serde_json::from_str(text(FIRST_KEY).unwrap_or("{}"))?;
    let as_one_node = |(key, allocatable)| {
        (key, TypeRecord { nodes: vec![NodeRecord { allocatable, ..NodeRecord::default() }], ..TypeRecord::default() })
    };
    Ok(Learned { types: first.into_iter().map(as_one_node).collect(), ..Learned::default() })
}

/// The object to apply.
pub fn config_map(learned: &Learned) -> Value {
    let data = json!({KEY: json!(learned).to_string()});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CONFIG_MAP}, "data": data})
}
