//! What Tenon reads from a KubeadmConfig's `nodeRegistration`, and adds to it.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use kube::api::ApiResource;
use serde_json::{Value, json};

use crate::api::taint;
use crate::cloud::kubelet;
use crate::model::{Labels, Taint};

/// The limit of Cluster API's schema.
const LONGEST_ARGUMENT: usize = 1024;

pub fn is_config(kind: &ApiResource) -> bool {
    kind.group == "bootstrap.cluster.x-k8s.io" && kind.kind == "KubeadmConfig"
}

/// Has the node register with these labels and taints, beside those that the config's `spec` has already.
pub fn register_with(spec: &mut Value, labels: &Labels, taints: &[Taint]) {
    let registration = &mut spec["joinConfiguration"]["nodeRegistration"];
    let mut all: Vec<taint::Taint> = serde_json::from_value(registration["taints"].take()).unwrap_or_default();
    all.retain(|known| !taints.iter().any(|taint| taint.is_same(&known.into())));
    all.extend(taints.iter().map_into());
    registration["taints"] = json!(all);

    // This flag replaces the list above, so it must have the taints too.
    if let Some(known) = argument(registration, "register-with-taints") {
        let is_replaced = |text: &&str| text.parse().is_ok_and(|known| taints.iter().any(|it| it.is_same(&known)));
        let kept = known.split(',').filter(|it| !it.is_empty() && !is_replaced(it)).map(String::from);
        let value = chain(kept, taints.iter().map(Taint::to_string)).join(",");
        set_argument(registration, "register-with-taints", &value);
    }

    // Registration adds the labels that the kubelet may not set, and those for which the flag has no room.
    let mut value = argument(registration, "node-labels").unwrap_or_default().to_owned();
    for (key, label) in labels.iter().filter(|(key, _)| kubelet::may_set_label(key)) {
        let entry = format!("{}{key}={label}", if value.is_empty() { "" } else { "," });
        if value.len() + entry.len() <= LONGEST_ARGUMENT {
            value += &entry;
        }
    }
    set_argument(registration, "node-labels", &value);
}

/// The flags in a config's `spec` that change what is allocatable, in the form of a pool's kubelet settings.
pub fn kubelet_settings(spec: &Value) -> Value {
    let registration = &spec["joinConfiguration"]["nodeRegistration"];
    let pairs = |name: &str, separator: char| -> BTreeMap<&str, &str> {
        let entries = argument(registration, name).unwrap_or_default().split(',');
        entries.filter_map(|entry| entry.trim().split_once(separator)).collect()
    };
    json!({
        "kubeReserved": pairs("kube-reserved", '='),
        "systemReserved": pairs("system-reserved", '='),
        "evictionHard": pairs("eviction-hard", '<'),
        "maxPods": argument(registration, "max-pods").and_then(|text| text.parse::<u32>().ok()).unwrap_or(0),
    })
}

fn argument<'a>(registration: &'a Value, name: &str) -> Option<&'a str> {
    registration["kubeletExtraArgs"].as_array()?.iter().find(|it| it["name"] == name)?["value"].as_str()
}

fn set_argument(registration: &mut Value, name: &str, value: &str) {
    let others = registration["kubeletExtraArgs"].as_array().into_iter().flatten().filter(|it| it["name"] != name);
    registration["kubeletExtraArgs"] = chain(others.cloned(), [json!({"name": name, "value": value})]).collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn registered(registration: &Value, labels: &[(&str, &str)]) -> Value {
        let mut spec = json!({"joinConfiguration": {"nodeRegistration": registration}});
        let labels = labels.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        register_with(&mut spec, &labels, &["gpu=yes:NoSchedule".parse().unwrap()]);
        spec["joinConfiguration"]["nodeRegistration"].take()
    }

    #[test]
    fn the_templates_own_labels_and_taints_stay() {
        let own = json!({
            "taints": [{"key": "cni", "effect": "NoExecute"}, {"key": "gpu", "effect": "NoSchedule"}],
            "kubeletExtraArgs": [
                {"name": "node-labels", "value": "rack={{ ds.meta_data.rack }}"},
                {"name": "register-with-taints", "value": "gpu:NoSchedule,cni:NoExecute"},
                {"name": "cloud-provider", "value": "external"},
            ],
        });
        let found = registered(&own, &[("team", "a"), ("node-role.kubernetes.io/worker", "")]);
        let taints =
            json!([{"key": "cni", "effect": "NoExecute"}, {"key": "gpu", "value": "yes", "effect": "NoSchedule"}]);
        assert_eq!(found["taints"], taints);
        let flags =
            ["node-labels", "register-with-taints", "cloud-provider"].map(|name| argument(&found, name).unwrap());
        assert_eq!(flags, ["rack={{ ds.meta_data.rack }},team=a", "cni:NoExecute,gpu=yes:NoSchedule", "external"]);
    }

    #[test]
    fn labels_stop_at_the_limit_of_the_schema() {
        let keys = (0..100).map(|index| format!("example.com/label-{index}")).collect_vec();
        let found = registered(&Value::Null, &keys.iter().map(|key| (key.as_str(), "value")).collect_vec());
        let flag = argument(&found, "node-labels").unwrap();
        assert!((990..=LONGEST_ARGUMENT).contains(&flag.len()) && flag.ends_with("=value"), "{flag}");
    }
}
