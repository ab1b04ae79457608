//! Packs afresh with each workload's limits as rules. A limit for each node is one that the packer knows. For the limit
//! on zones, replicas are pinned to zones beforehand.

use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::layout::{Layout, ReplicaGroup};
use super::surplus;
use crate::plan::pack::{self, Bin, Item, Problem, Work};

/// So many zones are enough to keep half of a workload out of each, and every further one makes the problem larger.
const MOST_ZONES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Apart {
    ByZoneAndNode,
    ByNode,
}

/// Packs all the items afresh. `None` if limits or the work limit stand in the way.
pub fn pack_all<'p>(start: &Layout<'p>, apart: Apart, work: &mut Work) -> Option<Layout<'p>> {
    // However little work a dive is given, it looks at every item for each bin that it makes.
    if work.steps < (start.problem.items.len() * start.bins.len()) as u64 {
        return None;
    }
    let mut layout = start.clone();
    layout.set_all(Vec::new());
    let counts = start.problem.items.iter().map(|item| item.count).enumerate().collect();
    add_bins(layout, &counts, apart, start.bins.len(), work)
}

/// Takes out the replicas that are beyond a limit, puts them in the gaps that this leaves where it can, and packs the
/// rest afresh. That wastes some room, but takes little work however large the packing is.
pub fn pack_surplus<'p>(start: &Layout<'p>, work: &mut Work) -> Option<Layout<'p>> {
    let mut layout = start.clone();
    let counts = surplus::take_out(&mut layout, work);
    if counts.is_empty() {
        Some(layout)
    } else {
        add_bins(layout, &counts, Apart::ByZoneAndNode, start.bins.len(), work)
    }
}

/// Adds bins for so many copies of each item. The whole packing will have about `bins`.
fn add_bins<'p>(
    mut layout: Layout<'p>,
    counts: &BTreeMap<usize, u32>,
    apart: Apart,
    bins: usize,
    work: &mut Work,
) -> Option<Layout<'p>> {
    let (original_items, items): (Vec<_>, Vec<_>) = with_rules(&layout, counts, apart, bins).into_iter().unzip();
    work.spend(items.len() * layout.problem.bin_types.len() / 4);
    let problem = Problem { bin_types: layout.problem.bin_types.clone(), items };
    for pinned in pack::pack(&problem, &mut layout.ledger.clone(), work).1? {
        let mut bin = Bin::empty(pinned.bin_type);
        pinned.contents.into_iter().for_each(|(item, count)| bin.add(original_items[item], count));
        layout.set(layout.bins.len(), bin);
    }
    Some(layout)
}

/// The items that are to be packed, split by the zones that they are pinned to, each with its original index.
fn with_rules(layout: &Layout, counts: &BTreeMap<usize, u32>, apart: Apart, bins: usize) -> Vec<(usize, Item)> {
    let (problem, mut groups) = (layout.problem, layout.groups.clone());
    let mut unpinned = vec![0; groups.len()];
    for (item, count) in counts {
        problem.items[*item].group.into_iter().for_each(|group| unpinned[group] += count);
    }
    let mut in_zone = BTreeMap::<_, Rc<FixedBitSet>>::new();
    let mut items = Vec::new();
    // Items that have no choice of zone come first, so that the others make up for them.
    let with_zones = counts.keys().map(|index| (*index, cheapest_zones(problem, &problem.items[*index])));
    for (index, mut zones) in with_zones.sorted_by_key(|(_, zones)| zones.len()) {
        let mut item = Item { count: counts[&index], ..problem.items[index].clone() };
        if let Some(id) = item.group {
            let group = &mut groups[id];
            item.node_counts.join(group.topology_group);
            item.node_counts.limit(group.topology_group, group.limits.per_node);
            // A plan of few nodes gets no node in a third zone just because small workloads take turns.
            let turn = if bins >= MOST_ZONES { id % zones.len().max(1) } else { 0 };
            zones.rotate_left(turn);
            let pins = if apart == Apart::ByNode {
                BTreeMap::new()
            } else {
                pin(item.count, &zones, group, &mut unpinned[id])
            };
            for (zone, count) in pins {
                let narrow =
                    || Rc::new(item.bin_types.ones().filter(|it| problem.bin_types[*it].zone == zone).collect());
                let bin_types = in_zone.entry((Rc::as_ptr(&item.bin_types), zone)).or_insert_with(narrow).clone();
                // An item that is in one zone anyway keeps its set, and so stays in one class with its like.
                let bin_types = if zones.len() == 1 { item.bin_types.clone() } else { bin_types };
                items.push((index, Item { count, bin_types, ..item.clone() }));
                item.count -= count;
            }
        }
        items.extend((item.count > 0).then_some((index, item)));
    }
    items
}

/// Pins up to `count` replicas, until the group's `unpinned` ones could all go to one zone without passing the limit.
fn pin(count: u32, zones: &[(usize, u64)], group: &mut ReplicaGroup, unpinned: &mut u32) -> BTreeMap<usize, u32> {
    let (mut pins, most) = (BTreeMap::new(), group.limits.per_zone);
    for _ in 0..count {
        let best = zones.iter().min_by_key(|(zone, cost)| {
            let there = group.in_zone[*zone];
            (there.saturating_sub(most - 1), *cost, there)
        });
        let is_needed = zones.len() == 1 || zones.iter().any(|(zone, _)| group.in_zone[*zone] + *unpinned > most);
        let Some((zone, _)) = best.filter(|_| is_needed) else { break };
        *pins.entry(*zone).or_default() += 1;
        group.in_zone[*zone] += 1;
        *unpinned -= 1;
    }
    pins
}

/// The zones in which a replica costs least, each with that cost.
fn cheapest_zones(problem: &Problem, item: &Item) -> Vec<(usize, u64)> {
    let mut costs = BTreeMap::new();
    for bin_type in problem.holding(item).take_while(|_| item.group.is_some()) {
        let cost = bin_type.share_of(item) as u64;
        costs.entry(bin_type.zone).and_modify(|least: &mut u64| *least = cost.min(*least)).or_insert(cost);
    }
    costs.into_iter().sorted_by_key(|(_, cost)| *cost).take(MOST_ZONES).collect()
}
