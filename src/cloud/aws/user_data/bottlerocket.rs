//! Bottlerocket's settings, in TOML.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow};
use itertools::Itertools;
use serde_json::json;
use toml::{Table, Value};

use super::Node;

/// Each kubelet setting with Bottlerocket's name for it.
const NAMES: [(&str, &str); 10] = [
    ("clusterDNS", "cluster-dns-ip"),
    ("kubeReserved", "kube-reserved"),
    ("systemReserved", "system-reserved"),
    ("evictionHard", "eviction-hard"),
    ("evictionSoft", "eviction-soft"),
    ("evictionSoftGracePeriod", "eviction-soft-grace-period"),
    ("evictionMaxPodGracePeriod", "eviction-max-pod-grace-period"),
    ("imageGCHighThresholdPercent", "image-gc-high-threshold-percent"),
    ("imageGCLowThresholdPercent", "image-gc-low-threshold-percent"),
    ("cpuCFSQuota", "cpu-cfs-quota-enforced"),
];

/// The user's settings with ours laid over them, key by key.
pub fn settings(node: &Node<'_>) -> anyhow::Result<String> {
    let text = &node.class.user_data;
    let users: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {} is not TOML, which Bottlerocket needs", before.matches('\n').count() + 1)
    })?;
    let mut merged = Table::new();
    if let Some(address) = node.cluster.dns_address() {
        overlay(&mut merged, table(&json!({"settings": {"kubernetes": {"cluster-dns-ip": address}}}))?);
    }
    overlay(&mut merged, users);
    // A taint that no plan knows of would keep the planned pods off the node.
    let kubernetes = merged.get_mut("settings").and_then(|it| it.get_mut("kubernetes")).and_then(Value::as_table_mut);
    kubernetes.and_then(|settings| settings.remove("node-taints"));
    overlay(&mut merged, table(&own(node))?);
    Ok(toml::to_string(&merged)?)
}

fn own(node: &Node<'_>) -> serde_json::Value {
    let taints = node.taints.iter().map(|it| (it.key.as_str(), format!("{}:{}", it.value, it.effect.as_str())));
    let mut kubernetes = json!({
        "cluster-name": node.cluster.name,
        "api-server": node.cluster.endpoint,
        "cluster-certificate": node.cluster.authority,
        "max-pods": node.max_pods,
        "node-labels": node.own_labels().collect::<BTreeMap<_, _>>(),
        "node-taints": taints.into_group_map(),
    });
    for (key, name) in NAMES {
        if let Some(value) = node.class.kubelet.get(key) {
            // Every release takes these percentages as strings.
            kubernetes[name] = if key.starts_with("imageGC") { value.to_string().into() } else { value.clone() };
        }
    }
    let mut settings = json!({"kubernetes": kubernetes});
    if node.class.uses_local_disks {
        let storage = ["apiclient", "ephemeral-storage"];
        let bind = ["bind", "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"];
        let commands = [[&storage[..], &["init"]].concat(), [&storage[..], &bind].concat()];
        settings["bootstrap-commands"] =
            json!({"000-local-disks": {"commands": commands, "mode": "always", "essential": true}});
    }
    json!({"settings": settings})
}

fn table(document: &serde_json::Value) -> anyhow::Result<Table> {
    Table::try_from(document).context("the settings cannot be written in TOML")
}

fn overlay(base: &mut Table, top: Table) {
    for (key, value) in top {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => overlay(below, above),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
