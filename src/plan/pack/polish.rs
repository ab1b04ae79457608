//! Ruin and recreate: empties a few bins, packs their items afresh, and keeps the result if it is no worse.

use std::cmp::Reverse;

use itertools::Itertools;

use super::fill::Filler;
use super::work::StallLimit;
use super::{Bin, Problem, Work};
use crate::plan::ledger::Ledger;

/// The most bins that are emptied at once.
const MOST_RUINED: usize = 4;
const STALL_TRIES_PER_BIN: usize = 40;
const STALL_STEPS: u64 = 3_000_000;

pub struct Polisher<'p> {
    problem: &'p Problem,
    values: &'p [f64],
    ledger: &'p mut Ledger,
    work: &'p mut Work,
}

impl<'p> Polisher<'p> {
    pub fn new(problem: &'p Problem, values: &'p [f64], ledger: &'p mut Ledger, work: &'p mut Work) -> Self {
        Self { problem, values, ledger, work }
    }

    pub fn polish(&mut self, bins: &mut Vec<Bin>) {
        let mut stall_limit = StallLimit::new(STALL_TRIES_PER_BIN * bins.len(), STALL_STEPS);
        let mut total = self.problem.weight(bins);
        while stall_limit.allows_another_try(total as f64, self.work) {
            let wasteful = (0..3).map(|_| self.work.rng.usize(..bins.len())).collect_vec();
            let worst = wasteful.into_iter().max_by(|a, b| self.waste(&bins[*a]).total_cmp(&self.waste(&bins[*b])));
            let ruined = self.ruin(bins, worst.unwrap_or(0));
            let cost = self.problem.weight(&ruined);
            let kept = match self.recreate(&ruined, cost) {
                Some(new)
                    if self.problem.weight(&new) < cost
                        || self.waste_dispersion(&new) <= self.waste_dispersion(&ruined) =>
                {
                    new
                }
                _ => ruined,
            };
            total -= cost - self.problem.weight(&kept);
            self.restore(bins, kept);
        }
    }

    /// Takes out the bin at `first` and a few that could trade items with it. The ledger gets their charges back.
    fn ruin(&mut self, bins: &mut Vec<Bin>, first: usize) -> Vec<Bin> {
        let mut ruined = vec![bins.swap_remove(first)];
        let wanted = self.work.rng.usize(1..=MOST_RUINED).max(self.work.rng.usize(1..=2));
        for _ in 0..4 * wanted {
            if ruined.len() == wanted || bins.is_empty() {
                break;
            }
            let other = self.work.rng.usize(..bins.len());
            let accepts = |bin: &Bin, other: &Bin| {
                other.contents.iter().any(|(it, _)| self.problem.items[*it].bin_types.contains(bin.bin_type))
            };
            if accepts(&bins[other], &ruined[0]) || accepts(&ruined[0], &bins[other]) {
                ruined.push(bins.swap_remove(other));
            }
        }
        self.problem.refund(&ruined, self.ledger);
        ruined
    }

    /// Puts back what was ruined, or what was recreated from it.
    fn restore(&mut self, bins: &mut Vec<Bin>, kept: Vec<Bin>) {
        self.problem.pay(&kept, self.ledger);
        bins.extend(kept);
    }

    /// Other bins for the same items, that cost at most `most` and that the ledger could pay for.
    fn recreate(&mut self, ruined: &[Bin], mut most: u64) -> Option<Vec<Bin>> {
        let mut rest = Bin::empty(0);
        ruined.iter().flat_map(|bin| &bin.contents).for_each(|(item, count)| rest.add(*item, *count));
        let (mut built, mut best) = (Vec::new(), None);
        loop {
            self.work.spend(self.problem.bin_types.len() + 4 * rest.contents.len());
            let spent = self.problem.weight(&built);
            if let Some(bin_type) = self.problem.cheapest_bin_type(&rest.contents, self.ledger)
                && spent + self.problem.bin_types[bin_type].weight <= most
                && self.problem.occupancy(&rest.contents).is_some()
            {
                most = spent + self.problem.bin_types[bin_type].weight - 1;
                best = Some([built.as_slice(), &[Bin { bin_type, ..rest.clone() }]].concat());
            }
            let Some(bin) = self.next_bin(&rest, ruined, most.saturating_sub(spent)) else { break };
            bin.contents.iter().for_each(|(item, count)| rest.remove(*item, *count));
            self.ledger.pay(&self.problem.bin_types[bin.bin_type].charges);
            built.push(bin);
            if rest.contents.is_empty() {
                best = Some(built.clone());
                break;
            }
        }
        self.problem.refund(&built, self.ledger);
        best
    }

    /// Fills a few bins from `rest`, of types that were ruined and of others, and returns the most efficient.
    fn next_bin(&mut self, rest: &Bin, ruined: &[Bin], most: u64) -> Option<Bin> {
        let (problem, values) = (self.problem, self.values);
        let within_means = problem.bin_types.partition_point(|bin_type| bin_type.weight <= most);
        let (anchor, _) = rest.contents[self.work.rng.usize(..rest.contents.len())];
        let anchor = &problem.items[anchor];
        let holding = anchor.bin_types.ones().take_while(|bin_type| *bin_type < within_means);
        let holding = holding.filter(|bin_type| anchor.size.fits_in(&problem.bin_types[*bin_type].room)).collect_vec();
        let mut bin_types = (0..2).filter_map(|_| self.work.rng.choice(&holding).copied()).collect_vec();
        bin_types
            .extend(self.work.rng.choice(ruined).map(|bin| bin.bin_type).filter(|bin_type| *bin_type < within_means));

        let filler = Filler { problem, values };
        let noise = 0.2 * self.work.rng.f64().powi(2);
        let fill = |bin_type: usize| {
            let mut bin = Bin::empty(bin_type);
            filler.fill(&mut bin, &rest.contents, noise, self.work);
            bin
        };
        let bins = bin_types
            .into_iter()
            .filter(|bin_type| self.ledger.affords(&problem.bin_types[*bin_type].charges))
            .map(fill);
        let mut bin = bins
            .filter(|bin| !bin.contents.is_empty())
            .min_by_key(|bin| Reverse((1e9 * problem.efficiency(bin, values)) as u64))?;
        filler.exchange(&mut bin, &rest.contents, self.work);
        bin.bin_type = problem.cheapest_bin_type(&bin.contents, self.ledger)?;
        Some(bin)
    }

    fn waste(&self, bin: &Bin) -> f64 {
        self.problem.bin_types[bin.bin_type].weight as f64 - bin.value(self.values)
    }

    /// A score that is low when the waste is gathered in few bins, where a smaller bin type may then do.
    fn waste_dispersion(&self, bins: &[Bin]) -> f64 {
        -bins.iter().map(|bin| self.waste(bin).max(0.0).powi(2)).sum::<f64>()
    }
}
