//! The NodeConfig of Amazon Linux 2023.

use anyhow::Context;
use serde_json::json;

use super::Node;
use crate::api::taint::Taint;

/// In JSON, which nodeadm reads as YAML, and in which no string can be taken for something else.
pub fn config(node: &Node<'_>) -> anyhow::Result<String> {
    let cluster = node.cluster;
    let range = cluster.service_range.as_ref();
    let range = range.context("AL2023 needs the cluster's service range, and there is no ServiceCIDR `kubernetes`")?;
    let mut kubelet = node.class.kubelet.clone();
    // nodeadm assumes the usual one.
    if let Some(address) = cluster.dns_service.filter(|it| Some(*it) != cluster.usual_dns_address()) {
        kubelet.entry("clusterDNS").or_insert(json!([address]));
    }
    kubelet.insert("maxPods".into(), node.max_pods.into());
    kubelet.insert("registerWithTaints".into(), json!(node.taints.iter().map(Taint::from).collect::<Vec<_>>()));
    let mut spec = json!({
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.authority,
            "cidr": range,
        },
        "kubelet": {"config": kubelet, "flags": [node.labels_flag()]},
    });
    if node.class.uses_local_disks {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    Ok(json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec}).to_string())
}
