//! Takes the replicas that are beyond a limit out of their bins. One workload's often fit in the gaps that another's
//! leave.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::layout::Layout;
use crate::plan::pack::Work;
use crate::rules::Amounts;

/// Returns how many copies of each item are left without a bin.
pub fn take_out(layout: &mut Layout, work: &mut Work) -> BTreeMap<usize, u32> {
    let (mut counts, mut gaps) = (BTreeMap::<usize, u32>::new(), Vec::new());
    for index in 0..layout.bins.len() {
        let before = layout.bins[index].contents.clone();
        for (item, _) in &before {
            let surplus = layout.too_many(&layout.bins[index], *item);
            if surplus > 0 {
                let mut bin = layout.bins[index].clone();
                bin.remove(*item, surplus);
                layout.set(index, bin);
                *counts.entry(*item).or_default() += surplus;
            }
        }
        if layout.bins[index].contents != before {
            gaps.push((index, layout.problem.load(&layout.bins[index].contents)));
        }
    }
    let largest_first = counts.keys().copied().sorted_by_key(|item| &layout.problem.items[*item].size).rev();
    for item in largest_first.collect_vec() {
        let left = counts.remove(&item).map_or(0, |count| fill_gaps(layout, &mut gaps, item, count, work));
        counts.extend((left > 0).then_some((item, left)));
    }
    let in_use = layout.bins.iter().filter(|bin| !bin.contents.is_empty()).cloned().collect();
    layout.set_all(in_use);
    counts
}

/// Each gap is a bin's index and its load. Returns how many of the `left` copies of the item found no place.
fn fill_gaps(layout: &mut Layout, gaps: &mut [(usize, Amounts)], item: usize, mut left: u32, work: &mut Work) -> u32 {
    let it = &layout.problem.items[item];
    for (index, load) in gaps {
        if left == 0 || work.is_spent() {
            break;
        }
        work.spend(1);
        let bin = &layout.bins[*index];
        let fitting = it.size.copies_beside(load, &layout.problem.bin_types[bin.bin_type].room, left);
        if fitting == 0 || !it.bin_types.contains(bin.bin_type) {
            continue;
        }
        let (mut fuller, count) = (bin.clone(), fitting.min(layout.room_within_limits(bin, item)));
        fuller.add(item, count);
        if count > 0 && layout.allows(&fuller) {
            load.add(&it.size, count.into());
            layout.set(*index, fuller);
            left -= count;
        }
    }
    left
}
