//! Makes the draft's blast radius smaller, by having the packer spread each workload's replicas.
//!
//! Pods that the draft puts on existing nodes stay on such nodes, so no node is launched while one has room.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use super::draft::{Draft, ExistingNode};
use super::repack::{Packing, is_bound};
use crate::model::{BlastRadius, Host, HostId, Name, Price, Role, WorkloadId, keys};
use crate::plan::WorkLimit;
use crate::plan::blast_radius::{self, ReplicaCounts};
use crate::plan::ledger::Charges;
use crate::plan::pack::BinType;
use crate::plan::pack::spread::{self, Budgets, ExistingBin, NO_ZONE, ReplicaGroup};
use crate::rules::Preference;

/// The workloads with several replicas of which the draft places some.
struct Workloads<'a> {
    /// For each pending shape, the index of its workload.
    of_pending: Vec<Option<usize>>,
    /// The replicas of each that were on a node before this plan.
    running: Vec<ReplicaCounts<'a>>,
    groups: Vec<ReplicaGroup>,
    zones: BTreeMap<&'a Name, usize>,
}

/// Returns what has been spent on it in each pool.
pub fn apply(draft: &mut Draft, work_limit: &mut WorkLimit) -> Vec<Price> {
    let mut workloads = Workloads::of(draft);
    if workloads.groups.is_empty() {
        return Vec::new();
    }
    if draft.existing_nodes.iter().any(|existing| !existing.pods.is_empty()) {
        workloads.spread_over_existing_nodes(draft, work_limit);
    }
    if draft.nodes.is_empty() { Vec::new() } else { workloads.spread_over_new_nodes(draft, work_limit) }
}

impl<'a> Workloads<'a> {
    fn of(draft: &Draft<'a>) -> Self {
        let (context, hosts) = (draft.context, &draft.context.snapshot.hosts);
        let placed = context.pending.iter().zip(&draft.waiting).map(|(it, waiting)| (it, it.pods.count - waiting));
        let placed = placed.enumerate().filter_map(|(index, (it, count))| (count > 0).then_some((index, it, count)));
        let mut running = blast_radius::count(placed.clone().map(|(_, it, _)| it.pod_data.shape), hosts, |it| it.open);
        let of_hosts = hosts.iter().filter_map(|host| host.labels.get(keys::ZONE));
        let zones = of_hosts.chain(context.offers.all.iter().map(|offer| &offer.node.offering.zone));
        let zones = zones.unique().sorted().zip(NO_ZONE + 1..).collect();
        let mut workloads =
            Self { of_pending: vec![None; context.pending.len()], running: Vec::new(), groups: Vec::new(), zones };

        let by_workload = placed.sorted_by_key(|(_, it, _)| WorkloadId::of(it.pod_data.shape));
        for (workload, shapes) in &by_workload.chunk_by(|(_, it, _)| WorkloadId::of(it.pod_data.shape)) {
            let Some(running) = running.remove(&workload) else { continue };
            let shapes = shapes.collect_vec();
            let replicas = running.total + shapes.iter().map(|(.., placed)| placed).sum::<u32>();
            if replicas > 1 {
                shapes.iter().for_each(|(index, ..)| workloads.of_pending[*index] = Some(workloads.groups.len()));
                workloads.add(replicas, running, context.topology.unused_group_id());
            }
        }
        workloads.count_placed(draft);
        workloads
    }

    fn add(&mut self, replicas: u32, running: ReplicaCounts<'a>, unused_group_id: usize) {
        let mut in_zone = vec![0; NO_ZONE + 1 + self.zones.len()];
        running.by_zone.iter().for_each(|(zone, count)| in_zone[self.zones[zone]] = *count);
        let (limits, topology_group) = (BlastRadius::of(replicas), unused_group_id + self.groups.len());
        self.groups.push(ReplicaGroup { replicas, limits, in_zone, topology_group });
        self.running.push(running);
    }

    fn count_placed(&mut self, Draft { context, existing_nodes, nodes, .. }: &Draft) {
        let hosts = context.open_hosts.iter().map(|(host, _)| self.zone_of(&context.snapshot.hosts[*host]));
        let on_hosts = hosts.zip(existing_nodes.iter().map(|existing| &existing.pods));
        let on_new = nodes.iter().map(|node| (self.zones[&context.offers[node.offer].node.offering.zone], &node.pods));
        for (zone, pods) in on_hosts.chain(on_new).collect_vec() {
            for (resolved, count) in pods {
                self.of_pending[resolved.pending].into_iter().for_each(|it| self.groups[it].in_zone[zone] += count);
            }
        }
    }

    fn zone_of(&self, host: &Host) -> usize {
        host.labels.get(keys::ZONE).map_or(NO_ZONE, |zone| self.zones[zone])
    }

    fn assign_groups(&self, Packing { problem, bundles }: &mut Packing) {
        for (item, bundle) in problem.items.iter_mut().zip(bundles) {
            item.group = self.of_pending[bundle[0].0.pending].filter(|_| !is_bound(bundle));
        }
    }

    fn spread_over_new_nodes(&mut self, draft: &mut Draft, work_limit: &mut WorkLimit) -> Vec<Price> {
        let (mut packing, bins) = Packing::of_new_nodes(draft);
        self.assign_groups(&mut packing);
        for (bin_type, offer) in packing.problem.bin_types.iter_mut().zip(&draft.context.offers.all) {
            bin_type.zone = self.zones[&offer.node.offering.zone];
        }
        let (snapshot, problem) = (draft.context.snapshot, &packing.problem);
        let left = snapshot.pools.iter().map(|state| state.spread_budget_left).collect();
        let mut budgets = Budgets::new(left, &snapshot.policy.objective, problem, &bins);
        let bins =
            spread::over_new_bins(problem, bins, &mut self.groups, &mut budgets, draft.ledger.clone(), work_limit);
        if !packing.adopt(draft, &bins) {
            return Vec::new();
        }
        for node in &mut draft.nodes {
            node.keeps_zone = node.pods.iter().any(|(resolved, _)| self.of_pending[resolved.pending].is_some());
        }
        budgets.spent
    }

    fn spread_over_existing_nodes(&mut self, draft: &mut Draft, work_limit: &mut WorkLimit) {
        let context = draft.context;
        let bin_types = context.open_hosts.iter().map(|(host, room)| BinType {
            weight: 1,
            cost: Price(0),
            zone: self.zone_of(&context.snapshot.hosts[*host]),
            pool: 0,
            room: room.clone(),
            charges: Charges::new(),
        });
        let nodes = draft.existing_nodes.iter().map(|existing| &existing.pods).enumerate();
        let (mut packing, bins) = Packing::new(context, bin_types.collect(), nodes);
        self.assign_groups(&mut packing);
        self.heed_soft_spread_and_cost(draft, &mut packing);

        let existing = self.existing_bins(draft);
        let bins = spread::over_existing_bins(&packing.problem, bins, &existing, &mut self.groups, work_limit);
        for (existing, bin) in draft.existing_nodes.iter_mut().zip(&bins) {
            existing.clear();
            for (resolved, count) in packing.pods_in(bin) {
                existing.add(resolved, &context.pending[resolved.pending].pod_data.size, count);
            }
        }
        self.groups.iter_mut().for_each(|group| group.limits = BlastRadius::of(group.replicas));
    }

    /// Pods with a soft spread by hostname are spread evenly over all the nodes that suit them. Others keep off the
    /// nodes where they would cost money, and pods that affinity binds to their node stay there.
    fn heed_soft_spread_and_cost(&mut self, draft: &Draft, Packing { problem, bundles }: &mut Packing) {
        let context = draft.context;
        let would_cost = |((host, _), existing): (&(usize, _), &ExistingNode)| {
            let host = &context.snapshot.hosts[*host];
            let is_empty = existing.pods.is_empty() && host.pods.iter().all(|pods| pods.shape.role != Role::Workload);
            is_empty && matches!(host.id, HostId::Claim(_)) || context.cpu_credits(host).is_some()
        };
        let costly = context.open_hosts.iter().zip(&draft.existing_nodes).positions(would_cost).collect_vec();
        for (item, bundle) in problem.items.iter_mut().zip(bundles) {
            let pod_data = &context.pending[bundle[0].0.pending].pod_data;
            let is_soft_spread = |it: &Preference| it.is_soft_hostname_spread(context.topology);
            match item.group {
                _ if is_bound(bundle) => item.bin_types = Default::default(),
                Some(group) if pod_data.preferences.iter().any(is_soft_spread) => {
                    let (group, nodes) = (&mut self.groups[group], item.bin_types.count_ones(..).max(1) as u32);
                    group.limits.per_node = group.limits.per_node.min(group.replicas.div_ceil(nodes));
                }
                _ => costly.iter().for_each(|node| Rc::make_mut(&mut item.bin_types).remove(*node)),
            }
        }
    }

    fn existing_bins(&self, Draft { context, existing_nodes, .. }: &Draft) -> Vec<ExistingBin> {
        let mut by_host = vec![Vec::new(); context.snapshot.hosts.len()];
        for (group, running) in self.running.iter().enumerate() {
            running.by_node.iter().for_each(|(host, count)| by_host[*host].push((group, *count)));
        }
        let bins = context.open_hosts.iter().zip(existing_nodes).map(|((host, _), existing)| ExistingBin {
            occupancy: existing.occupancy_before.clone(),
            replicas: std::mem::take(&mut by_host[*host]),
        });
        bins.collect()
    }
}
