//! A packing, with the count of each workload's replicas in each bin and zone.

use std::rc::Rc;

use itertools::Itertools;

use crate::model::{BlastRadius, Price};
use crate::plan::ledger::Ledger;
use crate::plan::pack::{Bin, Problem};
use crate::rules::{Occupancy, TopologyGroupId};

/// Stands for the zone of a node that has none, or none yet. Any number of replicas may be there.
pub const NO_ZONE: usize = 0;

/// The replicas of one workload.
#[derive(Clone, Debug)]
pub struct ReplicaGroup {
    pub replicas: u32,
    pub limits: BlastRadius,
    /// How many replicas each zone has, in the bins and outside them.
    pub in_zone: Vec<u32>,
    /// An id that no other rule uses, under which the replicas can be counted in a bin.
    pub topology_group: TopologyGroupId,
}

/// What a bin that exists holds beside the items.
#[derive(Clone, Debug, Default)]
pub struct ExistingBin {
    pub occupancy: Occupancy,
    /// How many replicas of each group.
    pub replicas: Vec<(usize, u32)>,
}

#[derive(Clone)]
pub struct Layout<'p> {
    pub problem: &'p Problem,
    pub bins: Vec<Bin>,
    pub groups: Vec<ReplicaGroup>,
    /// It has paid for the bins.
    pub ledger: Ledger,
    /// By bin type. It is empty if the bins are new.
    existing: &'p [ExistingBin],
    /// For each group, its items.
    members: Rc<[Vec<usize>]>,
}

impl ReplicaGroup {
    /// The share of the workload that this many replicas on one node put beyond the limit.
    pub fn excess_on_node(&self, count: u32) -> f64 {
        f64::from(count.saturating_sub(self.limits.per_node)) / f64::from(self.replicas)
    }

    /// The same for a zone.
    pub fn excess_in_zone(&self, zone: usize, count: u32) -> f64 {
        let beyond = if zone == NO_ZONE { 0 } else { count.saturating_sub(self.limits.per_zone) };
        f64::from(beyond) / f64::from(self.replicas)
    }

    /// By how much the excess in zones falls if `count` replicas go from one zone to another.
    pub fn gain_between_zones(&self, from: usize, to: usize, count: u32) -> f64 {
        if from == to {
            return 0.0;
        }
        let (here, there) = (self.in_zone[from], self.in_zone[to]);
        let before = self.excess_in_zone(from, here) + self.excess_in_zone(to, there);
        before - self.excess_in_zone(from, here - count) - self.excess_in_zone(to, there + count)
    }
}

impl<'p> Layout<'p> {
    pub fn of_new_bins(problem: &'p Problem, bins: Vec<Bin>, groups: Vec<ReplicaGroup>, ledger: Ledger) -> Self {
        let mut members = vec![Vec::new(); groups.len()];
        for (index, item) in problem.items.iter().enumerate() {
            item.group.into_iter().for_each(|group| members[group].push(index));
        }
        Self { problem, bins, groups, ledger, existing: &[], members: members.into() }
    }

    pub fn of_existing_bins(
        problem: &'p Problem,
        bins: Vec<Bin>,
        existing: &'p [ExistingBin],
        groups: Vec<ReplicaGroup>,
    ) -> Self {
        Self { existing, ..Self::of_new_bins(problem, bins, groups, Ledger::default()) }
    }

    pub fn into_parts(self) -> (Vec<Bin>, Vec<ReplicaGroup>, Ledger) {
        (self.bins, self.groups, self.ledger)
    }

    pub fn cost(&self) -> Price {
        self.problem.cost(&self.bins)
    }

    pub fn weight(&self) -> u64 {
        self.problem.weight(&self.bins)
    }

    pub fn zone(&self, bin: &Bin) -> usize {
        self.problem.bin_types[bin.bin_type].zone
    }

    /// For each group that has items in the bins, the share of it that is beyond its limits, added up.
    pub fn excess(&self) -> f64 {
        let held = self.bins.iter().flat_map(|bin| self.groups_in(bin)).collect_vec();
        let on_nodes = held.iter().map(|(group, count)| self.groups[*group].excess_on_node(*count));
        let in_zones = held.iter().map(|(group, _)| *group).sorted().dedup().flat_map(|group| {
            let group = &self.groups[group];
            group.in_zone.iter().enumerate().map(|(zone, count)| group.excess_in_zone(zone, *count))
        });
        on_nodes.chain(in_zones).sum()
    }

    /// Each group that has items in the bin, with their number.
    pub fn groups_in(&self, bin: &Bin) -> impl Iterator<Item = (usize, u32)> + use<> {
        let items = bin.contents.iter().filter_map(|(item, count)| Some((self.problem.items[*item].group?, *count)));
        items.sorted().coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) })
    }

    /// How many replicas of the group the bin's node has.
    pub fn replicas_in(&self, bin: &Bin, group: usize) -> u32 {
        let existing = self.existing.get(bin.bin_type).into_iter().flat_map(|it| &it.replicas);
        let existing = existing.filter(|(it, _)| *it == group).map(|(_, count)| *count);
        existing.chain(self.members[group].iter().map(|item| bin.count(*item))).sum()
    }

    /// How many copies of the item should leave the bin, for its node's sake or its zone's.
    pub fn too_many(&self, bin: &Bin, item: usize) -> u32 {
        let Some(index) = self.problem.items[item].group else { return 0 };
        let (group, zone) = (&self.groups[index], self.zone(bin));
        let in_zone = if zone == NO_ZONE { 0 } else { group.in_zone[zone].saturating_sub(group.limits.per_zone) };
        self.replicas_in(bin, index).saturating_sub(group.limits.per_node).max(in_zone).min(bin.count(item))
    }

    /// How many more copies of the item the bin's node and its zone may have.
    pub fn room_within_limits(&self, bin: &Bin, item: usize) -> u32 {
        let Some(index) = self.problem.items[item].group else { return u32::MAX };
        let (group, zone) = (&self.groups[index], self.zone(bin));
        let in_zone =
            if zone == NO_ZONE { u32::MAX } else { group.limits.per_zone.saturating_sub(group.in_zone[zone]) };
        group.limits.per_node.saturating_sub(self.replicas_in(bin, index)).min(in_zone)
    }

    /// By how much the excess falls if `count` copies of the item go from one bin to another.
    pub fn gain(&self, item: usize, count: u32, from: &Bin, to: &Bin) -> f64 {
        let Some(index) = self.problem.items[item].group else { return 0.0 };
        let (group, here, there) = (&self.groups[index], self.replicas_in(from, index), self.replicas_in(to, index));
        let before = group.excess_on_node(here) + group.excess_on_node(there);
        let on_nodes = before - group.excess_on_node(here - count) - group.excess_on_node(there + count);
        on_nodes + group.gain_between_zones(self.zone(from), self.zone(to), count)
    }

    /// Whether the rules among the pods of one node let the bin have its contents.
    pub fn allows(&self, bin: &Bin) -> bool {
        let occupancy = self.existing.get(bin.bin_type).map(|it| it.occupancy.clone()).unwrap_or_default();
        self.problem.occupancy_beside(occupancy, &bin.contents).is_some()
    }

    /// Puts a bin in the place of the one at `index`, or adds it if that is past the end.
    pub fn set(&mut self, index: usize, bin: Bin) {
        self.account_for(&bin, 1);
        if index == self.bins.len() {
            self.bins.push(bin);
        } else {
            let old = std::mem::replace(&mut self.bins[index], bin);
            self.account_for(&old, -1);
        }
    }

    /// Puts other bins for the same items in the place of all.
    pub fn set_all(&mut self, bins: Vec<Bin>) {
        bins.iter().for_each(|bin| self.account_for(bin, 1));
        std::mem::replace(&mut self.bins, bins).iter().for_each(|old| self.account_for(old, -1));
    }

    fn account_for(&mut self, bin: &Bin, sign: i32) {
        let bin_type = &self.problem.bin_types[bin.bin_type];
        if sign > 0 {
            self.ledger.pay(&bin_type.charges)
        } else {
            self.ledger.refund(&bin_type.charges)
        }
        for (item, count) in &bin.contents {
            if let Some(group) = self.problem.items[*item].group {
                let in_zone = &mut self.groups[group].in_zone[bin_type.zone];
                *in_zone = in_zone.saturating_add_signed(sign * count.cast_signed());
            }
        }
    }
}
