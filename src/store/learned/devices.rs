//! What the devices that real nodes have published say about the next node of their instance type.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::api::bounded::json_len;
use crate::api::device::Slice;
use crate::api::learned::{NodeRecord, TypeRecord};
use crate::model::{Device, DeviceSet, Name};

/// An attribute whose name has one of these words identifies a device, and another node's will have another value.
const IDENTIFIERS: [&str; 3] = ["uuid", "serial", "busid"];
/// Of a driver whose devices on one node take more than this to store, nothing is learned.
const MOST_BYTES_OF_DRIVER: usize = 8 << 10;
/// For all records together, which share one ConfigMap with all else that is learned.
const MOST_BYTES: usize = 400 << 10;

/// The devices in a node's slices, without what identifies a single one.
pub(super) fn published<'a>(slices: impl Iterator<Item = &'a Slice>) -> Vec<DeviceSet> {
    let devices = slices.flat_map(|slice| &slice.devices).map(|it| &*it.device).collect_vec();
    let mut counts = BTreeMap::<Device, u32>::new();
    for device in &devices {
        let mut general = Device::clone(device);
        // An identifier that devices share names their parent, by which a claim may want them to match.
        general.attributes.retain(|name, value| {
            let is_shared = || devices.iter().filter(|it| it.attributes.get(name) == Some(value)).nth(1).is_some();
            !IDENTIFIERS.iter().any(|word| name.to_ascii_lowercase().contains(word)) || is_shared()
        });
        *counts.entry(general).or_default() += 1;
    }
    let sets = counts.into_iter().map(|(device, count)| DeviceSet { device: Arc::new(device), count }).collect_vec();
    by_driver(&sets).filter(|sets| json_len(sets) <= MOST_BYTES_OF_DRIVER).flatten().cloned().collect()
}

/// For each driver, the devices of the node that has the median number of them, so that one with a broken card spoils
/// nothing. Of two nodes, the one with more counts.
pub(super) fn usual<'a>(nodes: impl Iterator<Item = &'a NodeRecord>) -> BTreeMap<Name, Vec<DeviceSet>> {
    let reports = nodes.flat_map(|node| by_driver(&node.devices)).into_group_map_by(|it| it[0].device.driver.clone());
    let median = |(driver, mut reports): (Name, Vec<&[DeviceSet]>)| {
        reports.sort_by_key(|sets| sets.iter().map(|it| it.count).sum::<u32>());
        (driver, reports[reports.len() / 2].to_vec())
    };
    reports.into_iter().map(median).collect()
}

/// Forgets the devices of the records that have gone longest without a new node, until the rest can be stored.
pub(super) fn keep_within_limit(records: &mut BTreeMap<Name, TypeRecord>) {
    let mut bytes = 0;
    let nodes = records.values_mut().sorted_by_key(|record| record.updated_at).rev().flat_map(|it| &mut it.nodes);
    for node in nodes.filter(|node| !node.devices.is_empty()) {
        bytes += json_len(&node.devices);
        node.devices.retain(|_| bytes <= MOST_BYTES);
    }
}

/// `sets` must be sorted.
fn by_driver(sets: &[DeviceSet]) -> impl Iterator<Item = &[DeviceSet]> {
    sets.chunk_by(|a, b| a.device.driver == b.device.driver)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::device::{PoolId, PublishedDevice};
    use crate::model::Attribute;

    /// Of a node whose GPUs all sit on one board.
    fn gpus(count: u32) -> Vec<DeviceSet> {
        let gpu = |index: u32| {
            let attributes = [("uuid", index.to_string()), ("parentUUID", "board".into()), ("model", "x".into())];
            let attributes = attributes.map(|(name, value)| (name.into(), Attribute::String(value.into()))).into();
            let device = Device { driver: "gpu".into(), attributes, capacity: BTreeMap::new(), unmodelled: None };
            PublishedDevice { name: index.to_string().into(), device: Arc::new(device), is_tainted: false }
        };
        let (pool, devices) = (PoolId { driver: "gpu".into(), name: "a".into() }, (0..count).map(gpu).collect());
        published([Slice { pool, generation: 0, slice_count: 1, node: None, devices }].iter())
    }

    #[test]
    fn what_identifies_one_device_is_not_learned() {
        let [set] = &gpus(4)[..] else { panic!("the devices differ") };
        assert_eq!((set.count, set.device.attributes.keys().join(" ")), (4, "model parentUUID".into()));
    }

    #[test]
    fn a_node_with_a_broken_card_or_without_the_driver_is_outvoted() {
        for (counts, expected) in [(&[4, 3][..], 4), (&[4, 3, 4], 4), (&[2, 2, 4], 2), (&[0, 0, 4], 4)] {
            let nodes =
                counts.iter().map(|it| NodeRecord { devices: gpus(*it), ..NodeRecord::default() }).collect_vec();
            assert_eq!(usual(nodes.iter())["gpu"][0].count, expected, "{counts:?}");
        }
    }
}
