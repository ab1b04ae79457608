//! The node that a machine of an agent pool registers.

use serde_json::{Value, json};
use tenon::model::{Labels, Resources, keys};
use tenon::sim::Hardware;

use super::{LOCATION, NODE_GROUP, SUBSCRIPTION, range};

const SPOT: &str = "kubernetes.azure.com/scalesetpriority";

pub fn node_name(pool: &str, index: u32) -> String {
    format!("{}{index:06}", scale_set(pool))
}

pub fn provider_id(pool: &str, index: u32) -> String {
    let group = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{}", NODE_GROUP.to_lowercase());
    let scale_set = scale_set(pool);
    format!("azure://{group}/providers/Microsoft.Compute/virtualMachineScaleSets/{scale_set}/virtualMachines/{index}")
}

fn scale_set(pool: &str) -> String {
    format!("aks-{pool}-31415926-vmss")
}

pub fn hardware(pool: &str, properties: &Value, index: u32) -> Hardware {
    let size = range::find(properties["vmSize"].as_str().unwrap()).unwrap();
    let (name, is_spot) = (node_name(pool, index), properties["scaleSetPriority"] == "Spot");
    let zone = properties["availabilityZones"][0].as_str().map_or("0".into(), |zone| format!("{LOCATION}-{zone}"));
    let from_aks = [
        ("agentpool", pool),
        ("kubernetes.azure.com/agentpool", pool),
        ("kubernetes.azure.com/cluster", NODE_GROUP),
        (keys::HOSTNAME, &name),
        (keys::INSTANCE_TYPE, size.name),
        (keys::ZONE, &zone),
        (keys::REGION, LOCATION),
        (keys::ARCH, if size.is_arm() { "arm64" } else { "amd64" }),
        (keys::OS, "linux"),
    ];
    let mut labels: Labels = serde_json::from_value(properties["nodeLabels"].clone()).unwrap_or_default();
    let from_aks = from_aks.into_iter().chain(is_spot.then_some((SPOT, "spot")));
    labels.extend(from_aks.map(|(key, value)| (key.into(), value.into())));

    let mut taints: Vec<String> = serde_json::from_value(properties["nodeTaints"].clone()).unwrap_or_default();
    taints.extend(is_spot.then(|| format!("{SPOT}=spot:NoSchedule")));
    let taints = taints.iter().map(|taint| {
        let (pair, effect) = taint.rsplit_once(':').unwrap();
        let (key, value) = pair.split_once('=').unwrap();
        serde_json::from_value(json!({"key": key, "value": value, "effect": effect})).unwrap()
    });

    let capacity = Resources::from_iter([
        (keys::CPU, size.cpus * 1000),
        (keys::MEMORY, (size.memory_gib * 1000) << 20),
        (keys::PODS, properties["maxPods"].as_i64().unwrap_or(30)),
        ("nvidia.com/gpu", size.gpus),
    ]);
    Hardware {
        name: name.as_str().into(),
        provider_id: provider_id(pool, index).into(),
        labels,
        taints: taints.collect(),
        devices: Vec::new(),
        allocatable: capacity.clone() - &Resources::from_iter([(keys::CPU, 100), (keys::MEMORY, 1 << 30)]),
        capacity,
    }
}
