//! Where the replicas of each workload are, and how many of them would fail together beyond its [`BlastRadius`].

use std::collections::{BTreeMap, HashMap};

use foldhash::fast::RandomState;

use crate::model::{BlastRadius, Host, Name, PodSet, Shape, WorkloadId, keys};

/// One workload's replicas, by node and by zone.
#[derive(Clone, Debug, Default)]
pub struct ReplicaCounts<'a> {
    pub total: u32,
    /// By the node's index among the snapshot's hosts. New nodes are numbered on from there.
    pub by_node: BTreeMap<usize, u32>,
    pub by_zone: BTreeMap<&'a Name, u32>,
}

pub type ByWorkload<'a> = HashMap<WorkloadId<'a>, ReplicaCounts<'a>, RandomState>;

/// Counts the replicas on those of the hosts that `counts`, for the workloads of these shapes.
pub fn count<'a>(
    shapes: impl Iterator<Item = &'a Shape>,
    hosts: &'a [Host],
    counts: impl Fn(&Host) -> bool,
) -> ByWorkload<'a> {
    let replicas = shapes.filter(|shape| BlastRadius::applies_to(shape));
    let mut workloads: ByWorkload = replicas.map(|shape| (WorkloadId::of(shape), ReplicaCounts::default())).collect();
    for (index, host) in hosts.iter().enumerate().filter(|(_, host)| counts(host)) {
        let zone = host.labels.get(keys::ZONE);
        for PodSet { shape, count } in &host.pods {
            if let Some(workload) = workloads.get_mut(&WorkloadId::of(shape)) {
                workload.add(index, zone, (*count).cast_signed());
            }
        }
    }
    workloads
}

impl<'a> ReplicaCounts<'a> {
    /// Adds replicas to a node, or takes them away if `count` is negative. A claim may not have a zone yet.
    pub fn add(&mut self, node: usize, zone: Option<&'a Name>, count: i32) {
        let in_zone = zone.map(|zone| self.by_zone.entry(zone).or_default());
        for total in [&mut self.total, self.by_node.entry(node).or_default()].into_iter().chain(in_zone) {
            *total = total.saturating_add_signed(count);
        }
    }

    /// How many replicas are beyond the limit of their node, and how many beyond that of their zone, together.
    pub fn excess(&self) -> u32 {
        let BlastRadius { per_node, per_zone } = BlastRadius::of(self.total);
        let on_nodes = self.by_node.values().map(|count| count.saturating_sub(per_node));
        on_nodes.chain(self.by_zone.values().map(|count| count.saturating_sub(per_zone))).sum()
    }
}
