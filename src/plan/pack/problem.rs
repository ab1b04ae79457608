//! The packing problem: bin types, items, and bins that hold them.

use std::rc::Rc;

use fixedbitset::FixedBitSet;

use crate::model::Price;
use crate::plan::ledger::{Charges, Ledger};
use crate::rules::{Amounts, NodeCounts, Occupancy};

#[derive(Clone, Debug)]
pub struct Problem {
    /// The bin types, cheapest first.
    pub bin_types: Vec<BinType>,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug)]
pub struct BinType {
    /// What one bin counts for in the search, which divides by it. Where the search speaks of cost, it means this.
    pub weight: u64,
    /// What one bin costs in money, which is what a budget counts.
    pub cost: Price,
    pub zone: usize,
    pub pool: usize,
    pub room: Amounts,
    pub charges: Charges,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub size: Amounts,
    pub count: u32,
    /// The bin types that the item may go in.
    pub bin_types: Rc<FixedBitSet>,
    pub node_counts: NodeCounts,
    /// The [`ReplicaGroup`](super::spread::ReplicaGroup) that the item belongs to.
    pub group: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bin {
    pub bin_type: usize,
    /// Items with their counts, sorted and free of zeros.
    pub contents: Vec<(usize, u32)>,
}

impl BinType {
    /// What the item's largest share of such a bin costs.
    pub fn share_of(&self, item: &Item) -> f64 {
        let shares = item.size.iter().zip(self.room.iter()).map(|(size, room)| *size as f64 / (*room).max(1) as f64);
        shares.fold(f64::EPSILON, f64::max) * self.weight as f64
    }
}

impl Bin {
    pub fn empty(bin_type: usize) -> Self {
        Self { bin_type, contents: Vec::new() }
    }

    pub fn add(&mut self, item: usize, count: u32) {
        match self.find(item) {
            Ok(at) => self.contents[at].1 += count,
            Err(at) if count > 0 => self.contents.insert(at, (item, count)),
            Err(_) => {}
        }
    }

    pub fn remove(&mut self, item: usize, count: u32) {
        if let Ok(at) = self.find(item) {
            self.contents[at].1 -= count;
            if self.contents[at].1 == 0 {
                self.contents.remove(at);
            }
        }
    }

    pub fn count(&self, item: usize) -> u32 {
        self.find(item).map_or(0, |at| self.contents[at].1)
    }

    fn find(&self, item: usize) -> Result<usize, usize> {
        self.contents.binary_search_by_key(&item, |(item, _)| *item)
    }

    pub fn value(&self, values: &[f64]) -> f64 {
        self.contents.iter().map(|(item, count)| values[*item] * f64::from(*count)).sum()
    }
}

impl Problem {
    pub fn weight(&self, bins: &[Bin]) -> u64 {
        bins.iter().map(|bin| self.bin_types[bin.bin_type].weight).sum()
    }

    pub fn cost(&self, bins: &[Bin]) -> Price {
        bins.iter().map(|bin| self.bin_types[bin.bin_type].cost).sum()
    }

    /// What the bin holds, for each unit that it costs.
    pub fn efficiency(&self, bin: &Bin, values: &[f64]) -> f64 {
        bin.value(values) / self.bin_types[bin.bin_type].weight as f64
    }

    pub fn load(&self, contents: &[(usize, u32)]) -> Amounts {
        let mut load = self.bin_types[0].room.zeroed();
        contents.iter().for_each(|(item, count)| load.add(&self.items[*item].size, (*count).into()));
        load
    }

    /// The counts of a bin with these contents, or `None` if the items' limits forbid them to share one.
    pub fn occupancy(&self, contents: &[(usize, u32)]) -> Option<Occupancy> {
        self.occupancy_beside(Occupancy::default(), contents)
    }

    /// The same for a bin that has these counts before the contents come.
    pub fn occupancy_beside(&self, occupancy: Occupancy, contents: &[(usize, u32)]) -> Option<Occupancy> {
        contents.iter().try_fold(occupancy, |mut occupancy, (item, count)| {
            let node_counts = &self.items[*item].node_counts;
            (occupancy.room_for(node_counts, *count) == *count).then(|| {
                occupancy.add(node_counts, *count);
                occupancy
            })
        })
    }

    /// The cheapest bin type that has room for the contents and that the ledger can pay for.
    pub fn cheapest_bin_type(&self, contents: &[(usize, u32)], ledger: &Ledger) -> Option<usize> {
        let load = self.load(contents);
        self.bin_types.iter().enumerate().position(|(index, bin_type)| {
            load.fits_in(&bin_type.room)
                && contents.iter().all(|(item, _)| self.items[*item].bin_types.contains(index))
                && ledger.affords(&bin_type.charges)
        })
    }

    /// What the item would cost if bins could be bought in fractions: its largest share of a bin, at the best type's
    /// cost.
    pub fn fractional_cost(&self, item: &Item) -> f64 {
        self.holding(item).map(|bin_type| bin_type.share_of(item)).fold(f64::INFINITY, f64::min)
    }

    /// The bin types that the item may go in, and fits in.
    pub fn holding(&self, item: &Item) -> impl Iterator<Item = &BinType> {
        let allowed = item.bin_types.ones().map(|bin_type| &self.bin_types[bin_type]);
        allowed.filter(|bin_type| item.size.fits_in(&bin_type.room))
    }

    /// Pays for all of the bins, or for none.
    pub fn pay(&self, bins: &[Bin], ledger: &mut Ledger) -> bool {
        for (paid, bin) in bins.iter().enumerate() {
            let charges = &self.bin_types[bin.bin_type].charges;
            if !ledger.affords(charges) {
                self.refund(&bins[..paid], ledger);
                return false;
            }
            ledger.pay(charges);
        }
        true
    }

    pub fn refund(&self, bins: &[Bin], ledger: &mut Ledger) {
        bins.iter().for_each(|bin| ledger.refund(&self.bin_types[bin.bin_type].charges));
    }
}
