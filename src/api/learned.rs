//! The ConfigMap that keeps what real nodes have had allocatable, so that it outlives them and Tenon.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

pub const CONFIG_MAP: &str = "tenon-learned";
const KEY: &str = "allocatable.json";

/// The least that nodes have had allocatable: by settings and instance type, then by resource. This is a stored format.
pub type ObservedAllocatable = BTreeMap<String, BTreeMap<String, i64>>;

pub fn read(stored: &ConfigMap) -> serde_json::Result<ObservedAllocatable> {
    serde_json::from_str(stored.data.as_ref().and_then(|data| data.get(KEY)).map_or("{}", String::as_str))
}

/// The object to apply.
pub fn config_map(observed: &ObservedAllocatable) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CONFIG_MAP}, "data": {KEY: json!(observed).to_string()}})
}
