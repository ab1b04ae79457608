//! Launch templates: one for each distinct configuration, named after its content.

use serde::Serialize;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_128;

use super::fleet::Market;
use super::instances::Tags;
use crate::api::ec2::{Class, Disk, Ebs, Family, MetadataOptions, Options};

pub const PREFIX: &str = "tenon.sh/";
pub const DEFAULT_DISK_GIB: i32 = 20;
/// The images with NVIDIA's drivers need this much from Kubernetes 1.37 on.
const BOTTLEROCKET_ROOT_GIB: i32 = 6;
const ROOT_DEVICE: &str = "/dev/xvda";
const BOTTLEROCKET_DATA_DEVICE: &str = "/dev/xvdb";

#[derive(Clone, Serialize)]
pub struct Template {
    pub image: String,
    /// Before base64.
    pub user_data: String,
    pub instance_profile: Option<String>,
    pub security_groups: Vec<String>,
    pub disks: Vec<Disk>,
    pub metadata: MetadataOptions,
    pub detailed_monitoring: bool,
    pub public_address: Option<bool>,
    pub ipv6: bool,
    /// For a class that lists no interfaces. Zero for one plain interface.
    pub efa_interfaces: i32,
    pub ip_prefix_count: Option<i32>,
    pub options: Options,
    pub placement: Placement,
    pub market: Market,
    pub reservation: ReservationUse,
    /// These name the cluster, so no two clusters share a template.
    pub tags: Tags,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize)]
pub struct Placement {
    pub group_id: Option<String>,
    pub partition: Option<i32>,
    pub is_dedicated: bool,
}

#[derive(Clone, Serialize)]
pub enum ReservationUse {
    /// EC2's default: an open reservation that matches is used.
    Open,
    /// For a class that selects reservations, whose counts would be wrong if other launches used them up.
    None,
    Only(String),
}

impl Template {
    pub fn name(&self) -> String {
        format!("{PREFIX}{:032x}", xxh3_128(json!(self).to_string().as_bytes()))
    }
}

/// The class's disks or its family's, with the one for pods grown to `least_bytes`.
pub fn disks(class: &Class, least_bytes: i64) -> Vec<Disk> {
    let standard = |device: &str, size| Disk {
        device: device.into(),
        size_gib: Some(size),
        holds_pods: false,
        ebs: Ebs { volume_type: Some("gp3".into()), encrypted: Some(true), ..Ebs::default() },
    };
    let mut disks = match class.family {
        _ if !class.disks.is_empty() => class.disks.clone(),
        Family::Al2 | Family::Al2023 => vec![standard(ROOT_DEVICE, DEFAULT_DISK_GIB)],
        Family::Bottlerocket => {
            vec![standard(ROOT_DEVICE, BOTTLEROCKET_ROOT_GIB), standard(BOTTLEROCKET_DATA_DEVICE, DEFAULT_DISK_GIB)]
        }
        Family::Custom => Vec::new(),
    };
    if let Some(index) = pod_disk(class.family, &disks).filter(|_| least_bytes > 0) {
        let least_gib = least_bytes.unsigned_abs().div_ceil(1 << 30).try_into().unwrap_or(i32::MAX);
        disks[index].size_gib = disks[index].size_gib.max(Some(least_gib));
    }
    disks
}

/// Where the class does not say, the size that AWS's images come with.
pub fn pod_disk_gib(family: Family, disks: &[Disk]) -> i32 {
    pod_disk(family, disks).and_then(|index| disks[index].size_gib).unwrap_or(DEFAULT_DISK_GIB)
}

fn pod_disk(family: Family, disks: &[Disk]) -> Option<usize> {
    let at = |device| disks.iter().position(|disk| disk.device == device);
    disks.iter().position(|disk| disk.holds_pods).or_else(|| match family {
        Family::Al2 | Family::Al2023 => at(ROOT_DEVICE),
        Family::Bottlerocket => at(BOTTLEROCKET_DATA_DEVICE),
        Family::Custom => disks.len().checked_sub(1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claims_storage_grows_the_disk_for_pods_and_never_shrinks_it() {
        let class = Class { family: Family::Bottlerocket, ..Class::default() };
        let sizes = |bytes| disks(&class, bytes).iter().filter_map(|disk| disk.size_gib).collect::<Vec<_>>();
        assert_eq!([sizes(0), sizes(5 << 30), sizes((120 << 30) + 1)], [[6, 20], [6, 20], [6, 121]]);
    }
}
