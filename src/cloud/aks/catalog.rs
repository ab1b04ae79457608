//! What a size is as an instance type: its labels, its offerings, and what AKS leaves of it for pods.

use itertools::{Itertools, iproduct};
use serde::Deserialize;

use super::blueprint::Blueprint;
use super::sizes::{Arch, Size};
use super::{keys as azure, pool};
use crate::api::aks::ImageFamily;
use crate::cloud::nvidia::{self, Gpu};
use crate::model::{Effect, ExtraCosts, InstanceType, Labels, Name, Offering, Price, Resources, Taint, keys};

const MIB: i64 = 1 << 20;
/// Of the memory, what the hypervisor and the kernel keep. Real nodes correct this.
const UNSEEN_MEMORY: f64 = 0.075;
/// Of the disk, what other partitions and the file system keep.
const UNSEEN_DISK_PERCENT: i64 = 5;
const EVICTION_MEMORY: i64 = 100 * MIB;
const EVICTION_DISK_PERCENT: i64 = 10;

/// The part of the managed cluster that shows on its nodes.
#[derive(Debug, Deserialize)]
pub struct ManagedCluster {
    pub location: Name,
    properties: ClusterProperties,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClusterProperties {
    node_resource_group: Name,
}

impl ManagedCluster {
    /// The node resource group, made a label value in the way that AKS does it.
    fn label(&self) -> Name {
        const LONGEST: usize = 63;
        let mut label: String =
            self.properties.node_resource_group.replace(['(', ')'], "-").chars().take(LONGEST).collect();
        if label.ends_with(['-', '_', '.']) {
            label = label.chars().take(LONGEST - 1).chain(['z']).collect();
        }
        label.into()
    }
}

pub fn instance_type(size: &Size, cluster: &ManagedCluster, blueprint: &Blueprint) -> InstanceType {
    let max_pods = blueprint.max_pods;
    let memory = (size.memory_gib * 1024.0) as i64 * MIB;
    let disk = (blueprint.usual_disk_gib() << 30) as i64 / 100 * (100 - UNSEEN_DISK_PERCENT);
    let mut capacity = Resources::from_iter([
        (keys::CPU, i64::from(size.cpus) * 1000),
        (keys::MEMORY, (size.memory_gib * 1024.0 * (1.0 - UNSEEN_MEMORY)) as i64 * MIB),
        (keys::PODS, max_pods.into()),
        (keys::EPHEMERAL_STORAGE, disk),
    ]);
    capacity.set(&format!("{}.com/gpu", gpu_maker(&size.name)), size.gpus.into());
    let reserved = Resources::from_iter([
        (keys::CPU, reserved_millicpus(size.cpus.into())),
        (keys::MEMORY, (memory / 4).min((20 * i64::from(max_pods) + 50) * MIB) + EVICTION_MEMORY),
        (keys::EPHEMERAL_STORAGE, disk / 100 * EVICTION_DISK_PERCENT),
    ]);
    InstanceType {
        name: size.name.clone(),
        labels: labels(size, cluster, blueprint.class.image_family.unwrap_or_default()),
        allocatable: capacity.clone() - &reserved,
        capacity,
        attach_limits: size.data_disks.map(|disks| (azure::DISK_DRIVER.into(), disks)).into_iter().collect(),
        devices: nvidia::devices(gpu_model(&size.name), size.gpus.into()),
        extra_costs: ExtraCosts::default(),
        offerings: offerings(size, &cluster.location),
    }
}

fn reserved_millicpus(cpus: i64) -> i64 {
    let of_core = |core| match core {
        1 => 60,
        2 => 40,
        3 | 4 => 20,
        _ => 10,
    };
    (1..=cpus).map(of_core).sum()
}

fn labels(size: &Size, cluster: &ManagedCluster, image: ImageFamily) -> Labels {
    let model = size.name.trim_start_matches("Standard_");
    let version = model.split('_').find_map(|part| part.strip_prefix('v')?.parse::<u8>().ok());
    // The letters around the count of CPUs name the series, and an `s` among them stands for premium storage.
    let letters: String = model.chars().take_while(|c| *c != '_').filter(char::is_ascii_alphabetic).collect();
    let always = [
        (keys::OS, "linux".into()),
        (keys::ARCH, if size.arch == Arch::Arm64 { "arm64" } else { "amd64" }.into()),
        (keys::REGION, cluster.location.to_string()),
        (azure::CLUSTER, cluster.label().into()),
        (azure::MODE, "user".into()),
        (azure::OS_SKU, if image == ImageFamily::AzureLinux { "AzureLinux" } else { "Ubuntu" }.into()),
        (azure::SKU_NAME, size.name.to_string()),
        (azure::SKU_FAMILY, model.chars().take(1).collect()),
        (azure::SKU_SERIES, version.map_or_else(|| letters.clone(), |version| format!("{letters}_v{version}"))),
        (azure::SKU_PREMIUM_STORAGE, letters.contains(['s', 'S']).to_string()),
        (azure::SKU_VERSION, version.unwrap_or(1).to_string()),
        (azure::SKU_CPU, size.cpus.to_string()),
        (azure::SKU_MEMORY, format!("{:.0}", size.memory_gib * 1024.0)),
        (azure::SKU_GPU_COUNT, size.gpus.to_string()),
    ];
    let maker = [azure::SKU_GPU_MANUFACTURER, azure::ACCELERATOR].map(|key| (key, gpu_maker(&size.name).into()));
    let maker = maker.into_iter().filter(|_| size.gpus > 0);
    let networking = size.has_accelerated_networking.map(|it| (azure::SKU_ACCELERATED_NETWORKING, it.to_string()));
    always.into_iter().chain(maker).chain(networking).map(|(key, value)| (key.into(), value.into())).collect()
}

/// The Resource SKUs do not say.
fn gpu_maker(size: &str) -> &'static str {
    let is_nv_v4 = size.starts_with("Standard_NV") && size.ends_with("as_v4");
    if is_nv_v4 || ["_MI300X", "_V620", "_V710"].iter().any(|model| size.contains(model)) { "amd" } else { "nvidia" }
}

/// By the series, which the start and the end of a size's name give. The NV series have parts of GPUs, and are left out.
fn gpu_model(size: &str) -> Option<Gpu> {
    let series = [
        ("NC", "_T4_v3", nvidia::T4),
        ("NC", "s_v3", nvidia::V100_PCIE_16),
        ("NC", "_A100_v4", nvidia::A100_PCIE_80),
        ("NC", "_H100_v5", nvidia::H100_NVL),
        ("ND", "rs_v2", nvidia::V100_SXM_32),
        ("ND", "asr_v4", nvidia::A100_SXM_40),
        ("ND", "_A100_v4", nvidia::A100_SXM_80),
        ("ND", "_H100_v5", nvidia::H100),
        ("ND", "_H200_v5", nvidia::H200),
    ];
    let model = size.trim_start_matches("Standard_");
    series.into_iter().find(|(start, end, _)| model.starts_with(start) && model.ends_with(end)).map(|(.., gpu)| gpu)
}

fn offerings(size: &Size, location: &str) -> Vec<Offering> {
    // A pool in no zone can have a machine of any zone, and some that no zone has.
    let zones = [None].into_iter().chain(size.zones.iter().map(|zone| Some(zone.to_string()))).collect_vec();
    let prices = [(keys::ON_DEMAND, Some(size.price)), (keys::SPOT, size.spot_price)];
    let offering = |((capacity_type, price), zone): ((&str, Option<f64>), &Option<String>)| {
        let (label, is_spot) = (pool::zone_label(location, zone.as_deref()), capacity_type == keys::SPOT);
        let spot = is_spot.then(|| (Name::from(azure::SCALE_SET_PRIORITY), Name::from(keys::SPOT)));
        let labels = [
            (azure::DISK_ZONE, if zone.is_some() { label.as_str() } else { "" }),
            (azure::PLACEMENT_SCOPE, if zone.is_some() { "zonal" } else { "regional" }),
            (azure::PRIORITY, if is_spot { "spot" } else { "regular" }),
        ];
        Some(Offering {
            labels: labels.into_iter().map(|(key, value)| (key.into(), value.into())).chain(spot.clone()).collect(),
            zone: label,
            capacity_type: capacity_type.into(),
            price: Price::from_hourly(price?)?,
            taints: spot.map(|(key, value)| Taint { key, value, effect: Effect::NoSchedule }).into_iter().collect(),
            available: true,
            ..Offering::default()
        })
    };
    iproduct!(prices, &zones).filter_map(offering).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(node_resource_group: &str) -> ManagedCluster {
        let properties = ClusterProperties { node_resource_group: node_resource_group.into() };
        ManagedCluster { location: "eastus".into(), properties }
    }

    #[test]
    fn the_reserved_cpu_is_what_aks_documents() {
        assert_eq!([1, 2, 4, 8, 16, 32, 64].map(reserved_millicpus), [60, 100, 140, 180, 260, 420, 740]);
    }

    #[test]
    fn the_reserved_memory_goes_by_pods_up_to_a_quarter() {
        for (memory_gib, max_pods, expected) in [(8.0, 30, 750), (4.0, 70, 1124), (64.0, 250, 5150)] {
            let it = instance_type(
                &Size { cpus: 2, memory_gib, ..Size::default() },
                &cluster("mc"),
                &Blueprint { max_pods, ..Blueprint::default() },
            );
            assert_eq!((it.capacity.memory - it.allocatable.memory) / MIB, expected);
        }
    }

    #[test]
    fn the_name_tells_the_series_and_whether_it_has_premium_storage() {
        for (name, expected) in [
            ("Standard_D4pls_v6", ["Dpls_v6", "true"]),
            ("Standard_DS2_v2", ["DS_v2", "true"]),
            ("Standard_E8-4d_v5", ["Ed_v5", "false"]),
        ] {
            let labels = labels(&Size { name: name.into(), ..Size::default() }, &cluster("mc"), ImageFamily::Ubuntu);
            assert_eq!([&labels[azure::SKU_SERIES], &labels[azure::SKU_PREMIUM_STORAGE]], expected, "{name}");
        }
    }

    #[test]
    fn the_name_tells_the_family_the_version_and_the_kind_of_gpu() {
        let cases = [
            ("Standard_NC24ads_A100_v4", "N", "4", "nvidia.com/gpu"),
            ("Standard_NC6", "N", "1", "nvidia.com/gpu"),
            ("Standard_NV8as_v4", "N", "4", "amd.com/gpu"),
            ("Standard_ND96isr_MI300X_v5", "N", "5", "amd.com/gpu"),
        ];
        for (name, family, version, resource) in cases {
            let size = Size { name: name.into(), cpus: 8, memory_gib: 28.0, gpus: 2, ..Size::default() };
            let it = instance_type(&size, &cluster("mc"), &Blueprint::default());
            assert_eq!([&it.labels[azure::SKU_FAMILY], &it.labels[azure::SKU_VERSION]], [family, version], "{name}");
            assert_eq!(it.allocatable.get(resource), 2, "{name}");
        }
    }

    #[test]
    fn the_node_resource_group_becomes_a_label_value() {
        let long = "a".repeat(62);
        let cases = [
            ("MC_rg_prod_eastus".to_owned(), "MC_rg_prod_eastus".to_owned()),
            ("nodes(1)".to_owned(), "nodes-1-z".to_owned()),
            (format!("{long}_eastus"), format!("{long}z")),
        ];
        for (group, expected) in cases {
            assert_eq!(cluster(&group).label(), expected);
        }
    }
}
