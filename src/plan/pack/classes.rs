//! The linear program has a row for each class of items that are alike, so that its size does not grow with theirs.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Item, Problem};
use crate::rules::{Amounts, NodeCounts, Occupancy};

const MOST_CLASSES: usize = 128;
/// How coarse classes may be: the sizes in one differ by a factor of up to two to the power of the grain. The finest
/// grain that gives few enough classes is used.
const GRAINS: [f64; 8] = [0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5];
/// Items that their per-node limits spread over fewer bins than this get no class of their own for that reason.
const FEW_BINS: f64 = 8.0;

pub struct Classes {
    /// One item for each class, of its members' mean size.
    pub problem: Problem,
    pub members: Vec<Vec<usize>>,
    /// Whether every member has its class's size, and every item that is left is a member.
    pub is_exact: bool,
}

impl Classes {
    /// Sorts the items that are left into classes. If even the coarsest grain gives too many, some items wait for
    /// later.
    pub fn new(problem: &Problem, left: &[u32]) -> Self {
        let total_counts = total_counts(problem, left);
        let roomiest = problem
            .bin_types
            .iter()
            .fold(problem.bin_types[0].room.zeroed(), |most, bin_type| most.upper(&bin_type.room));
        let divide = |grain: Option<f64>| {
            let mut classes = BTreeMap::<_, Vec<usize>>::new();
            for (index, item) in problem.items.iter().enumerate().filter(|(index, _)| left[*index] > 0) {
                let bins_needed = item.node_counts.nodes_needed(&total_counts);
                let log_bins_needed = if bins_needed < FEW_BINS { 0 } else { bins_needed.log2() as u32 };
                let size = grain.map_or_else(|| item.size.clone(), |grain| quantize(&item.size, &roomiest, grain));
                classes.entry((&item.bin_types, size, log_bins_needed)).or_default().push(index);
            }
            classes.into_values().collect_vec()
        };
        let mut members = divide(None);
        let is_exact = members.len() <= MOST_CLASSES;
        for grain in GRAINS {
            if members.len() > MOST_CLASSES {
                members = divide(Some(grain));
            }
        }
        members.truncate(MOST_CLASSES);
        let items = members.iter().map(|members| typical(problem, members, left)).collect();
        let mut classes = Self { problem: Problem { bin_types: problem.bin_types.clone(), items }, members, is_exact };
        classes.recount(problem, left);
        classes
    }

    /// The most of each class that one bin can take, room aside.
    pub fn stock(&self, problem: &Problem, left: &[u32]) -> Vec<(usize, u32)> {
        let together = |members: &Vec<usize>| {
            let mut occupancy = Occupancy::default();
            let admit = |item: &usize| {
                let node_counts = &problem.items[*item].node_counts;
                let count = occupancy.room_for(node_counts, left[*item]);
                occupancy.add(node_counts, count);
                count
            };
            members.iter().map(admit).sum()
        };
        self.members.iter().map(together).enumerate().collect()
    }

    /// Counts what is left of each class, and puts first the members that need the most bins, so that they are not all
    /// left to the end.
    pub fn recount(&mut self, problem: &Problem, left: &[u32]) {
        let total_counts = total_counts(problem, left);
        for (members, class) in self.members.iter_mut().zip(&mut self.problem.items) {
            members.retain(|item| left[*item] > 0);
            class.count = members.iter().map(|item| left[*item]).sum();
            members.sort_by_cached_key(|item| {
                (-1e3 * problem.items[*item].node_counts.nodes_needed(&total_counts)) as i64
            });
        }
    }
}

fn total_counts(problem: &Problem, left: &[u32]) -> Occupancy {
    let mut total_counts = Occupancy::default();
    problem.items.iter().zip(left).for_each(|(item, left)| total_counts.add(&item.node_counts, *left));
    total_counts
}

/// A size on a logarithmic scale, on which sizes that are tiny beside a bin are all alike.
fn quantize(size: &Amounts, roomiest: &Amounts, grain: f64) -> Amounts {
    let step = |(size, room): (&i64, &i64)| match size {
        0 => 0,
        _ => 1 + ((*size as f64).max(*room as f64 * grain / 1024.0).log2() / grain) as i64,
    };
    size.iter().zip(roomiest.iter()).map(step).collect()
}

fn typical(problem: &Problem, members: &[usize], left: &[u32]) -> Item {
    let first = &problem.items[members[0]];
    let count = members.iter().map(|item| left[*item]).sum();
    let total = problem.load(&members.iter().map(|item| (*item, left[*item])).collect_vec());
    let mean: Amounts = total.iter().map(|total| total / i64::from(count)).collect();
    let mean_fits = first.bin_types.ones().any(|bin_type| mean.fits_in(&problem.bin_types[bin_type].room));
    let size = if mean_fits { mean } else { first.size.clone() };
    Item { size, count, bin_types: first.bin_types.clone(), node_counts: NodeCounts::default(), group: None }
}
