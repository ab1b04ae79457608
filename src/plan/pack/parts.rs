//! Splits a problem into parts that share no bin type, and drops the bin types that another beats in every way.

use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::{Bin, Item, Problem};
use crate::plan::ledger::{self, Ledger};

/// An independent part of a problem, with a valid packing. Its items and bin types are numbered afresh.
pub struct Part {
    pub problem: Problem,
    pub bins: Vec<Bin>,
    original_bin_types: Vec<usize>,
    original_items: Vec<usize>,
}

/// Whether a bin type can stand in for one of another zone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Zones {
    Alike,
    Distinct,
}

/// The ledger must have paid for the bins, and has then paid for those of the parts.
pub fn split(problem: &Problem, bins: Vec<Bin>, zones: Zones, ledger: &mut Ledger) -> Vec<Part> {
    let mut components: Vec<FixedBitSet> = Vec::new();
    for bin_types in problem.items.iter().map(|item| &*item.bin_types).sorted().dedup() {
        let touching = components.extract_if(.., |component| !component.is_disjoint(bin_types)).collect_vec();
        components.push(touching.iter().fold(bin_types.clone(), |all, component| &all | component));
    }
    let mut bins_on = vec![Vec::new(); components.len()];
    for bin in bins {
        let component = components.iter().position(|component| component.contains(bin.bin_type));
        bins_on[component.expect("a bin's items may go in its type")].push(bin);
    }
    let part = |(bin_types, bins): (&FixedBitSet, Vec<Bin>)| {
        let part = Part::new(problem, bin_types, &bins, zones);
        problem.refund(&bins, ledger);
        part.problem.pay(&part.bins, ledger);
        part
    };
    components.iter().zip(bins_on).map(part).collect()
}

/// All of the problem as one part, for when its parts compete for a limit.
pub fn whole(problem: &Problem, bins: &[Bin]) -> Part {
    let mut bin_types = FixedBitSet::new();
    problem.items.iter().for_each(|item| bin_types.union_with(&item.bin_types));
    Part::new(problem, &bin_types, bins, Zones::Alike)
}

impl Part {
    fn new(whole: &Problem, bin_types: &FixedBitSet, bins: &[Bin], zones: Zones) -> Self {
        let original_items =
            bins.iter().flat_map(|bin| &bin.contents).map(|(item, _)| *item).sorted().dedup().collect_vec();
        let sets = original_items.iter().map(|item| &whole.items[*item].bin_types).sorted().dedup().collect_vec();
        let (original_bin_types, substitutes) = undominated(whole, bin_types, &sets, zones);

        let narrow = |set: &FixedBitSet| {
            Rc::new(original_bin_types.iter().positions(|bin_type| set.contains(*bin_type)).collect())
        };
        let narrowed: BTreeMap<_, Rc<FixedBitSet>> = sets.into_iter().map(|set| (set, narrow(set))).collect();
        let items = original_items.iter().map(|item| &whole.items[*item]);
        let problem = Problem {
            bin_types: original_bin_types.iter().map(|bin_type| whole.bin_types[*bin_type].clone()).collect(),
            items: items.map(|item| Item { bin_types: narrowed[&item.bin_types].clone(), ..item.clone() }).collect(),
        };

        let renumber = |(item, count): &(usize, u32)| (original_items.partition_point(|it| it < item), *count);
        let bins = bins.iter().map(|bin| Bin {
            bin_type: substitutes[&bin.bin_type],
            contents: bin.contents.iter().map(renumber).collect(),
        });
        Self { bins: bins.collect(), problem, original_bin_types, original_items }
    }

    pub fn into_original_bins(self) -> impl Iterator<Item = Bin> {
        self.bins.into_iter().map(move |bin| Bin {
            bin_type: self.original_bin_types[bin.bin_type],
            contents: bin.contents.iter().map(|(item, count)| (self.original_items[*item], *count)).collect(),
        })
    }
}

/// The bin types that no earlier one dominates, and for every type the position among those of one that can replace it.
fn undominated(
    problem: &Problem,
    bin_types: &FixedBitSet,
    sets: &[&Rc<FixedBitSet>],
    zones: Zones,
) -> (Vec<usize>, BTreeMap<usize, usize>) {
    let mut kept: Vec<(usize, FixedBitSet)> = Vec::new();
    let mut substitutes = BTreeMap::new();
    for index in bin_types.ones() {
        let bin_type = &problem.bin_types[index];
        let accepts: FixedBitSet = sets.iter().positions(|set| set.contains(index)).collect();
        let dominates = |(other, other_accepts): &(usize, FixedBitSet)| {
            let other = &problem.bin_types[*other];
            (zones == Zones::Alike || bin_type.zone == other.zone)
                && bin_type.room.fits_in(&other.room)
                && accepts.is_subset(other_accepts)
                && ledger::excess(&other.charges, &bin_type.charges).next().is_none()
        };
        let substitute = kept.iter().rposition(dominates).unwrap_or_else(|| {
            kept.push((index, accepts));
            kept.len() - 1
        });
        substitutes.insert(index, substitute);
    }
    (kept.into_iter().map(|(index, _)| index).collect(), substitutes)
}
