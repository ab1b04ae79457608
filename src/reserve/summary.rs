//! What a call needs to know of every node, in one small table.
//!
//! A call may name 5,000 nodes. Their [`NodeInfo`]s lie all over the heap, and visiting each would take ten milliseconds.

use std::collections::HashMap;
use std::num::NonZeroU32;

use foldhash::fast::RandomState;
use xxhash_rust::xxh3::xxh3_64;

use super::NodeInfo;
use crate::model::{Effect, Resources, Role, Split, keys};

/// Stands for a node's name, so that a lookup has no text to compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeKey(u64);

impl NodeKey {
    pub fn of(name: &str) -> Self {
        Self(xxh3_64(name.as_bytes()))
    }
}

pub(super) type Summaries = HashMap<NodeKey, NodeSummary, RandomState>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeSummary {
    /// The usage that matters to a pod which wants no device.
    pub usage: Usage,
    /// A hash of the node's zone, if it has one.
    pub zone: Option<NonZeroU32>,
    /// No move has chosen the node.
    pub is_undisrupted: bool,
    /// The node stays, and nothing on it is kept for a pod that is still to come.
    pub is_open_to_all: bool,
    pub may_have_slots: bool,
    pub is_spot: bool,
    /// The node has a `PreferNoSchedule` taint.
    pub has_soft_taint: bool,
    /// The node has a pod that cannot be evicted.
    pub is_pinned: bool,
    /// The node is a pool's and has no workload, so it costs nothing more unless a pod comes.
    pub is_idle: bool,
    pub is_deletion_candidate: bool,
}

impl NodeSummary {
    pub fn of(info: &NodeInfo) -> Self {
        Self {
            usage: Usage::of(info, &Resources::default()),
            zone: info.node.labels.get(keys::ZONE).and_then(|zone| NonZeroU32::new(xxh3_64(zone.as_bytes()) as u32)),
            is_undisrupted: !info.node.is_disrupting(),
            is_open_to_all: info.node.stays() && !info.is_reserved(),
            may_have_slots: info.reservation.is_some(),
            is_spot: Split::is_spot(&info.node.labels),
            has_soft_taint: info.node.taints.iter().any(|taint| taint.effect == Effect::PreferNoSchedule),
            is_deletion_candidate: info.node.is_deletion_candidate,
            is_pinned: info.bound.pinning > 0,
            is_idle: [keys::NODE_POOL, keys::PROVISIONER_NAME].iter().any(|key| info.node.labels.contains_key(*key))
                && info.bound.staying.iter().all(|pods| pods.shape.role != Role::Workload),
        }
    }
}

/// How much of a node is taken. Idle devices count as waste, which keeps other pods from stranding them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    /// The CPU that is free, and all that there is. Likewise for memory.
    cpu: (i64, i64),
    memory: (i64, i64),
    /// The sum of the shares of devices that are taken, and over how many kinds of device.
    devices: (f32, u32),
}

impl Usage {
    /// The devices in `requests` count as taken.
    pub fn of(info: &NodeInfo, requests: &Resources) -> Self {
        let (free, all) = (&info.free, &info.node.allocatable);
        let shares = devices(all).map(|(name, amount)| taken((free.get(name), amount), requests.get(name)));
        Self {
            cpu: (free.cpu, all.cpu),
            memory: (free.memory, all.memory),
            devices: shares.fold((0.0, 0), |(sum, kinds), share| (sum + share as f32, kinds + 1)),
        }
    }

    /// In thousandths, with the CPU and memory in `requests` taken too.
    pub fn fullness(&self, requests: &Resources) -> u32 {
        let (mut sum, mut kinds) = (f64::from(self.devices.0), self.devices.1);
        for (amounts @ (_, all), wanted) in [(self.cpu, requests.cpu), (self.memory, requests.memory)] {
            if all != 0 {
                (sum, kinds) = (sum + taken(amounts, wanted), kinds + 1);
            }
        }
        (1000.0 * sum / f64::from(kinds.max(1))) as u32
    }
}

pub fn devices(resources: &Resources) -> impl Iterator<Item = (&str, i64)> {
    resources.iter().filter(|(name, _)| name.contains('/'))
}

fn taken((free, all): (i64, i64), wanted: i64) -> f64 {
    1.0 - (free.saturating_sub(wanted) as f64 / all as f64).clamp(0.0, 1.0)
}
