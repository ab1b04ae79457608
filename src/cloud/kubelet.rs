//! What a kubelet makes of its settings: the room that is left on an instance type, and the labels that it accepts.

use std::collections::BTreeMap;

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;

use crate::api::quantity::{Quantity, ResourceList, to_amounts};
use crate::model::{InstanceType, Name, keys};

/// The resources that can be reserved, each with its eviction signal and the kubelet's default threshold.
const RESERVABLE: [(&str, Option<(&str, &str)>); 3] = [
    (keys::CPU, None),
    (keys::MEMORY, Some(("memory.available", "100Mi"))),
    (keys::EPHEMERAL_STORAGE, Some(("nodefs.available", "10%"))),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeletSettings {
    max_pods: u32,
    pods_per_core: u32,
    kube_reserved: ResourceList,
    system_reserved: ResourceList,
    eviction_hard: BTreeMap<String, String>,
}

impl KubeletSettings {
    pub fn read(kubelet: Option<&Value>) -> anyhow::Result<Self> {
        Ok(kubelet.map(serde_path_to_error::deserialize).transpose()?.unwrap_or_default())
    }

    /// What the catalog holds back is read as the default eviction threshold plus a default `kubeReserved`.
    /// A setting replaces its own part of that.
    pub fn apply(&self, listed: &InstanceType) -> anyhow::Result<InstanceType> {
        let kube_reserved: BTreeMap<Name, i64> = to_amounts(&self.kube_reserved).context("kubeReserved")?;
        let system_reserved: BTreeMap<Name, i64> = to_amounts(&self.system_reserved).context("systemReserved")?;
        let mut real = listed.clone();
        for (resource, eviction) in RESERVABLE {
            let capacity = listed.capacity.get(resource);
            let held_back = capacity - listed.allocatable.get(resource);
            let (mut default_threshold, mut chosen_threshold) = (0, None);
            if let Some((signal, default)) = eviction {
                default_threshold = threshold(default, resource, capacity)?.min(held_back);
                let chosen = self.eviction_hard.get(signal).map(|text| threshold(text, resource, capacity));
                chosen_threshold = chosen.transpose().with_context(|| format!("evictionHard: {signal}"))?;
            }
            let reserved = [
                kube_reserved.get(resource).copied().unwrap_or(held_back - default_threshold),
                system_reserved.get(resource).copied().unwrap_or(0),
                chosen_threshold.unwrap_or(default_threshold),
            ];
            real.allocatable.set(resource, reserved.into_iter().fold(capacity, i64::saturating_sub).max(0));
        }
        for pods in [&mut real.capacity.pods, &mut real.allocatable.pods] {
            if self.max_pods > 0 {
                *pods = self.max_pods.into();
            }
            if self.pods_per_core > 0 {
                *pods = (*pods).min((listed.capacity.cpu / 1000).saturating_mul(self.pods_per_core.into()));
            }
        }
        Ok(real)
    }
}

/// A kubelet does not start if `--node-labels` has any other.
pub fn may_set_label(key: &str) -> bool {
    let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
    let within = |parents: [&str; 2]| parents.iter().any(|parent| domain.ends_with(parent));
    !within([".kubernetes.io", ".k8s.io"])
        || within([".node.kubernetes.io", ".kubelet.kubernetes.io"])
        || [keys::ARCH, keys::OS, keys::ZONE, keys::REGION, keys::INSTANCE_TYPE].contains(&key)
}

fn threshold(text: &str, resource: &str, capacity: i64) -> anyhow::Result<i64> {
    let Some(percent) = text.strip_suffix('%') else { return Ok(Quantity::from(text).amount(resource)?) };
    let percent = percent.parse::<f64>().ok().filter(|percent| (0.0..=100.0).contains(percent));
    let percent = percent.with_context(|| format!("{text:?} is not a percentage"))?;
    // The kubelet reads 100% as "off".
    Ok(if percent == 100.0 { 0 } else { (capacity as f64 * percent / 100.0) as i64 })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn allocatable(kubelet: Value) -> anyhow::Result<String> {
        let listed = InstanceType {
            capacity: [("cpu", 4000), ("memory", 8000 << 20), ("pods", 58)].into_iter().collect(),
            allocatable: [("cpu", 3900), ("memory", 7000 << 20), ("pods", 58)].into_iter().collect(),
            ..InstanceType::default()
        };
        Ok(KubeletSettings::read(Some(&kubelet))?.apply(&listed)?.allocatable.to_string())
    }

    #[test]
    fn each_setting_replaces_its_own_part() {
        let cases = [
            (json!({"clusterDNS": ["10.0.0.10"]}), "cpu=3900m, memory=7000Mi, pods=58"),
            (json!({"maxPods": 110}), "cpu=3900m, memory=7000Mi, pods=110"),
            (json!({"maxPods": 110, "podsPerCore": 2}), "cpu=3900m, memory=7000Mi, pods=8"),
            (json!({"systemReserved": {"cpu": 1, "pid": 9}}), "cpu=2900m, memory=7000Mi, pods=58"),
            (json!({"kubeReserved": {"cpu": 0, "memory": "400Mi"}}), "cpu=4, memory=7500Mi, pods=58"),
            (json!({"evictionHard": {"memory.available": "5%"}}), "cpu=3900m, memory=6700Mi, pods=58"),
            (json!({"evictionHard": {"memory.available": "100%"}}), "cpu=3900m, memory=7100Mi, pods=58"),
            (json!({"systemReserved": {"memory": "1Ei"}}), "cpu=3900m, pods=58"),
        ];
        for (kubelet, expected) in cases {
            assert_eq!(allocatable(kubelet.clone()).unwrap(), expected, "{kubelet}");
        }
    }

    #[test]
    fn a_bad_setting_is_named() {
        let cases = [
            (json!({"maxPods": -1}), "maxPods: "),
            (json!({"kubeReserved": {"cpu": "lots"}}), "kubeReserved: cpu: "),
            (json!({"evictionHard": {"memory.available": "120%"}}), "evictionHard: memory.available: "),
        ];
        for (kubelet, field) in cases {
            let error = format!("{:#}", allocatable(kubelet).unwrap_err());
            assert!(error.starts_with(field), "{error}");
        }
    }
}
