//! Whether an instance is still what its class would launch.

use std::collections::BTreeSet;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::instances::Described;
use super::keys::{CLASS_HASH_TAG, OPTIONS_HASH_TAG};
use crate::api::ec2::{Class, Family, Findings, Identity};
use crate::model::{Name, keys};

/// Change this whenever [`fingerprint`] would. A tag of another version drifts nothing.
const VERSION: &str = "v1-";
/// In the Custom family no kubelet setting reaches the node, and only these bear on what Tenon takes the node to be.
const SIZING_SETTINGS: [&str; 5] = ["maxPods", "podsPerCore", "kubeReserved", "systemReserved", "evictionHard"];

/// The reasons are Karpenter's. A class with a launch template of its own finds no images or groups to compare.
pub fn reason(instance: &Described, class: &Class, found: &Findings) -> Option<&'static str> {
    let groups: BTreeSet<_> = found.security_groups.iter().map(|group| group.id.clone()).collect();
    let differs = |tag, hash: fn(&Class) -> String| {
        instance.tags.get(tag).is_some_and(|then| then.starts_with(VERSION) && *then != hash(class))
    };
    let is_unselected = |id: &Name| found.reservations.iter().all(|reservation| reservation.id != *id);
    if instance.state != "running" {
        None
    } else if !found.images.is_empty() && found.images.iter().all(|image| image.id != instance.image) {
        Some("AMIDrift")
    } else if found.subnets.iter().all(|subnet| subnet.id != instance.subnet) {
        Some("SubnetDrift")
    } else if !groups.is_empty() && groups != instance.security_groups {
        Some("SecurityGroupDrift")
    } else if instance.offering.reservation.as_ref().is_some_and(is_unselected) {
        Some("CapacityReservationDrift")
    } else if differs(CLASS_HASH_TAG, fingerprint) || differs(OPTIONS_HASH_TAG, options_hash) {
        Some(keys::CLASS_DRIFT)
    } else {
        None
    }
}

/// A hash of the fields that shape a node and cannot be read back from its instance.
pub fn fingerprint(class: &Class) -> String {
    let identity = match &class.identity {
        Identity::Unstated => json!(null),
        Identity::Role(name) => json!({"role": name}),
        Identity::Profile(name) => json!({"profile": name}),
    };
    let disks = json!([class.disks, class.uses_local_disks]);
    let options = json!([class.metadata, class.detailed_monitoring, class.public_address]);
    let mut kubelet = class.kubelet.clone();
    kubelet.retain(|key, _| class.family != Family::Custom || SIZING_SETTINGS.contains(&key.as_str()));
    let hashed = json!([identity, class.launch_template, class.user_data, kubelet, disks, options]);
    format!("{VERSION}{:016x}", xxh3_64(hashed.to_string().as_bytes()))
}

/// A hash of the options. It has a tag of its own, since an instance that lacks that tag must not drift for it.
pub fn options_hash(class: &Class) -> String {
    format!("{VERSION}{:016x}", xxh3_64(json!(class.options).to_string().as_bytes()))
}

/// See [`Instance::class_revision`](crate::model::Instance::class_revision).
pub fn class_revision(instance: &Described, class: &Class) -> Option<Name> {
    let revision = || format!("{}/{}", fingerprint(class), options_hash(class)).into();
    (!instance.tags.contains_key(OPTIONS_HASH_TAG)).then(revision)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::ec2::Disk;

    #[test]
    fn the_fingerprint_is_stored_and_so_must_not_change() {
        let class = Class { user_data: "#!/bin/sh".into(), disks: vec![Disk::default()], ..Class::default() };
        assert_eq!(fingerprint(&class), "v1-d03974b7a1ee5a14");
        assert_eq!(options_hash(&class), "v1-f525dd3fc5675fe2");

        let kubelet = json!({"clusterDNS": ["10.0.0.10"]}).as_object().unwrap().clone();
        assert_eq!(fingerprint(&Class { family: Family::Custom, kubelet, ..class }), "v1-d03974b7a1ee5a14");
    }
}
