//! Room that is kept for pods which do not exist. It refuses no real pod, and gives way as soon as one comes.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{NodeInfo, PodCounts, Reservations};
use crate::model::{HostId, Namespaces, PodSet, Shape};
use crate::rules;

/// How the headroom that hosts hold compares with what is wanted.
#[derive(Debug, Default)]
pub struct Comparison {
    pub lacking: Vec<PodSet>,
    /// The hosts with headroom that is not wanted, that pods have taken, or that goes with the host. Each with what it
    /// can keep.
    pub trimmed: Vec<(HostId, PodCounts)>,
}

/// `with_devices` says how many of some pods would find their devices on a host, beside the headroom that it keeps.
pub fn compare(
    reservations: &Reservations,
    wanted: &[PodSet],
    namespaces: &Namespaces,
    with_devices: impl Fn(&HostId, &PodSet, &PodCounts) -> u32,
) -> Comparison {
    let mut lacking: BTreeMap<_, _> = wanted.iter().map(|pods| (pods.shape.key, pods.clone())).collect();
    let mut trimmed = Vec::new();
    // Hosts that are there for headroom alone are the first to lose it, so that they can go.
    for (id, info) in reservations.nodes.with_headroom().sorted_by_cached_key(|(_, info)| !info.has_workload()) {
        let mut kept = PodCounts::default();
        for PodSet { shape, count } in info.headroom.iter() {
            let Some(lacking) = lacking.get_mut(&shape.key) else { continue };
            let count = lacking.count.min(*count).min(room_for(info, shape, &kept, namespaces));
            let count = with_devices(id, &PodSet { shape: shape.clone(), count }, &kept);
            lacking.count -= count;
            kept.add(shape, count);
        }
        if !kept.iter().eq(info.headroom.iter()) {
            trimmed.push((id.clone(), kept));
        }
    }
    Comparison { lacking: lacking.into_values().filter(|pods| pods.count > 0).collect(), trimmed }
}

/// Whether there is any headroom, while the scheduler is binding a pod to a node of its own choice.
pub fn may_be_taken(reservations: &Reservations) -> bool {
    reservations.nodes.with_headroom().next().is_some() && reservations.assumed.iter().any(|pod| pod.host.is_none())
}

/// How much headroom of this shape is on nodes that work.
pub fn ready(reservations: &Reservations, shape: &Shape) -> u32 {
    let working = reservations.nodes.with_headroom().filter(|(_, info)| info.node.working);
    working.map(|(_, info)| info.headroom.count(shape.key)).sum()
}

fn room_for(info: &NodeInfo, shape: &Shape, kept: &PodCounts, namespaces: &Namespaces) -> u32 {
    if !info.node.is_capacity() || rules::untolerated(shape, &info.node.taints).is_some() {
        return 0;
    }
    let spare = info.free.clone() + info.bound.terminating.requests() - info.open_slots.requests() - kept.requests();
    rules::copies_that_fit(shape, &spare, info.present_and_awaited(), namespaces)
}
