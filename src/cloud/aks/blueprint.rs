//! The agent pool that a launch asks for.

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::pool::{self, AgentPool, Network};
use super::{classes, keys as azure};
use crate::api::aks::{Class, ImageFamily};
use crate::cloud::LaunchRequest;
use crate::model::{Labels, OfferingId, Settings, Taint, keys};

/// Where neither claim nor class asks for a size. It is sent, as Azure's own default varies with the size.
pub const DEFAULT_DISK_GIB: u64 = 128;
const LEAST_DISK_GIB: u64 = 30;
const MOST_DISK_GIB: u64 = 2048;
/// The least of AKS's defaults.
const FALLBACK_MAX_PODS: u32 = 30;

/// AKS refuses a pool that has these labels, or any in these domains. Registration puts them on the node.
const RESERVED_DOMAINS: [&str; 3] = ["kubernetes.azure.com", "kubernetes.io", "k8s.io"];
const RESERVED_LABELS: [&str; 4] = ["agentpool", "accelerator", "storageprofile", "storagetier"];

/// What all the agent pools of one node class have in common.
#[derive(Default)]
pub struct Blueprint {
    pub class: Class,
    pub network: Network,
    pub max_pods: u32,
}

impl Blueprint {
    pub fn new(settings: &Settings, class: Class, pools: &[AgentPool]) -> anyhow::Result<Self> {
        let network = pools.iter().find_map(AgentPool::network).unwrap_or_default();
        let max_pods = chosen_max_pods(settings)?.or(class.max_pods).or(network.max_pods).unwrap_or(FALLBACK_MAX_PODS);
        Ok(Self { class, network, max_pods })
    }

    /// For a claim that requests no storage.
    pub fn usual_disk_gib(&self) -> u64 {
        self.class.os_disk_gib.map_or(DEFAULT_DISK_GIB, u64::from)
    }

    /// The body of the call that creates the pool.
    pub fn body(
        &self,
        request: &LaunchRequest,
        offering: &OfferingId,
        cluster: &str,
        now: Timestamp,
    ) -> anyhow::Result<Value> {
        let Self { class, network, max_pods } = self;
        let mut properties = json!({
            "type": "VirtualMachineScaleSets",
            "mode": "User",
            "count": 1,
            "enableAutoScaling": false,
            "vmSize": offering.instance_type,
            "osType": "Linux",
            "osSKU": annotated_image(request)?.or(class.image_family).unwrap_or_default(),
            "osDiskSizeGB": self.disk_gib(request)?,
            "maxPods": max_pods,
            "nodeLabels": labels(request, offering),
            // Without the startup taints, as AKS lets nobody lift a taint of the pool.
            "nodeTaints": request.taints.iter().filter_map(taint).collect_vec(),
            "tags": self.tags(request, cluster, now),
        });
        // A merge leaves out what is null.
        let optional = json!({
            "availabilityZones": pool::availability_zone(&offering.zone).map(|zone| [zone]),
            "vnetSubnetID": class.subnet.as_deref().or(network.subnet.as_deref()),
            "podSubnetID": network.pod_subnet,
            "enableFIPS": class.is_fips().then_some(true),
            "enableEncryptionAtHost": class.encrypts_at_host().then_some(true),
        });
        json_patch::merge(&mut properties, &optional);
        if offering.capacity_type == keys::SPOT {
            // Any price up to on-demand, so that only a lack of capacity evicts it.
            let spot = json!({"scaleSetPriority": "Spot", "scaleSetEvictionPolicy": "Delete", "spotMaxPrice": -1.0});
            json_patch::merge(&mut properties, &spot);
        }
        Ok(json!({"properties": properties}))
    }

    fn tags(&self, request: &LaunchRequest, cluster: &str, now: Timestamp) -> Value {
        let mut tags = json!({
            azure::CLUSTER_TAG: cluster,
            azure::CLAIM_TAG: request.claim,
            azure::TOKEN_TAG: request.token,
            azure::LAUNCHED_AT_TAG: format!("{now:.0}"),
        });
        if let Some(name) = classes::name(&request.settings) {
            tags[azure::CLASS_TAG] = json!(name);
            tags[azure::CLASS_HASH_TAG] = classes::fingerprint(&self.class).into();
        }
        for (name, value) in self.class.tags.iter().flatten() {
            tags[name.replace('/', "_")] = json!(value);
        }
        tags
    }

    fn disk_gib(&self, request: &LaunchRequest) -> anyhow::Result<u64> {
        let gib = request.resources.get(keys::STORAGE).max(0).unsigned_abs().div_ceil(1 << 30);
        ensure!(gib <= MOST_DISK_GIB, "the storage request of {gib}Gi is over the {MOST_DISK_GIB}Gi that AKS allows");
        let least = self.class.os_disk_gib.map_or(LEAST_DISK_GIB, u64::from);
        Ok(if gib == 0 { self.usual_disk_gib() } else { gib.max(least) })
    }
}

/// The one kubelet setting that is passed on. Any other is refused, since the node would not have it.
fn chosen_max_pods(settings: &Settings) -> anyhow::Result<Option<u32>> {
    let Some(kubelet) = settings.kubelet.as_ref().and_then(Value::as_object) else { return Ok(None) };
    if let Some(other) = kubelet.keys().find(|key| *key != "maxPods") {
        bail!("the kubelet setting {other} cannot be applied to an agent pool; only maxPods can");
    }
    let read = |pods: &Value| pods.as_u64().filter(|pods| (10..=250).contains(pods)).map(|pods| pods as u32);
    kubelet.get("maxPods").map(|pods| read(pods).context("maxPods must be from 10 to 250 on AKS")).transpose()
}

fn annotated_image(request: &LaunchRequest) -> anyhow::Result<Option<ImageFamily>> {
    let family = request.annotations.get(azure::IMAGE_FAMILY).map_or("", |family| family.trim());
    match family.to_lowercase().as_str() {
        "" => Ok(None),
        "ubuntu" => Ok(Some(ImageFamily::Ubuntu)),
        "azurelinux" => Ok(Some(ImageFamily::AzureLinux)),
        _ => bail!("the annotation {} is {family:?}, and must be ubuntu or azurelinux", azure::IMAGE_FAMILY),
    }
}

fn labels(request: &LaunchRequest, offering: &OfferingId) -> Labels {
    let mut labels = request.labels.clone();
    labels.retain(|key, _| {
        !RESERVED_LABELS.contains(&key.as_str()) && !RESERVED_DOMAINS.iter().any(|domain| is_within(key, domain))
    });
    labels.insert(keys::CAPACITY_TYPE.into(), offering.capacity_type.clone());
    let machine_type = if offering.instance_type.starts_with("Standard_N") { "gpu" } else { "cpu" };
    labels.entry(azure::MACHINE_TYPE.into()).or_insert(machine_type.into());
    labels
}

/// AKS adds the spot taint itself.
fn taint(Taint { key, value, effect }: &Taint) -> Option<String> {
    (key != azure::SCALE_SET_PRIORITY).then(|| format!("{key}={value}:{}", effect.as_str()))
}

fn is_within(key: &str, domain: &str) -> bool {
    let below = key.split_once('/').and_then(|(prefix, _)| prefix.strip_suffix(domain));
    below.is_some_and(|below| below.is_empty() || below.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_disk_holds_the_storage_request() {
        let disk = |bytes| {
            let resources = [(keys::STORAGE, bytes)].into_iter().collect();
            Blueprint::default()
                .disk_gib(&LaunchRequest { resources, ..LaunchRequest::default() })
                .map_err(|error| error.to_string())
        };
        for (bytes, expected) in [(0, 128), (1, 30), (120 << 30, 120), (100_000_000_000, 94), (2048 << 30, 2048)] {
            assert_eq!(disk(bytes), Ok(expected));
        }
        assert_eq!(disk(4 << 40).unwrap_err(), "the storage request of 4096Gi is over the 2048Gi that AKS allows");
    }

    #[test]
    fn labels_that_aks_reserves_stay_off_the_pool() {
        let cases = [
            ("team", true),
            ("karpenter.sh/nodepool", true),
            ("notkubernetes.io/x", true),
            ("agentpool", false),
            (keys::OS, false),
            ("node-role.kubernetes.io/gpu", false),
            (azure::MODE, false),
        ];
        let request =
            LaunchRequest { labels: cases.map(|(key, _)| (key.into(), "x".into())).into(), ..Default::default() };
        let sent = labels(&request, &OfferingId::default());
        assert_eq!(cases.map(|(key, _)| (key, sent.contains_key(key))), cases);
    }

    #[test]
    fn a_setting_that_aks_cannot_have_is_named() {
        let read = |kubelet| chosen_max_pods(&Settings { kubelet: Some(kubelet), ..Settings::default() });
        assert_eq!([json!({}), json!({"maxPods": 60})].map(|it| read(it).unwrap()), [None, Some(60)]);
        assert!(read(json!({"maxPods": 500})).unwrap_err().to_string().contains("from 10 to 250"));
        assert!(read(json!({"kubeReserved": {}})).unwrap_err().to_string().contains("kubeReserved cannot be applied"));

        let annotations = [(azure::IMAGE_FAMILY.into(), "windows".into())].into();
        let error = annotated_image(&LaunchRequest { annotations, ..LaunchRequest::default() }).unwrap_err();
        assert!(error.to_string().ends_with("is \"windows\", and must be ubuntu or azurelinux"));
    }
}
