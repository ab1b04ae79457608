//! Solves the linear program over classes by column generation: patterns are made as its prices call for them.

use std::collections::VecDeque;

use itertools::Itertools;

use super::cover::Cover;
use super::fill::{Filler, Stock};
use super::work::{LEAST_PROGRESS, StallLimit};
use super::{Bin, Problem, Work};
use crate::plan::ledger::Ledger;

const STALL_STEPS: f64 = 1e6;
/// A bin type whose latest pattern was less efficient than this is tried only with a chance of [`RETRY_CHANCE`].
const PROMISING: f64 = 0.96;
const RETRY_CHANCE: f64 = 0.3;
/// A bin type is tried again in the same round while its patterns are more efficient than this.
const WORTH_REPEATING: f64 = 1.003;
const WORTH_REFINING: f64 = 0.94;
/// How many bin types, times classes, are tried before the prices are worked out again. Stale prices waste work.
const MOST_PAIRS_PER_ROUND: usize = 4096;
const NOISE: f64 = 0.05;
const NEW_PATTERNS_PER_CLASS: usize = 3;
const KEPT_PATTERNS_PER_CLASS: usize = 6;

/// What carries over from one solution to the next, as demand dwindles.
pub struct Patterns {
    kept: Vec<Bin>,
    /// For each bin type, the efficiency of its latest pattern.
    latest_efficiency: Vec<f64>,
    /// The latest solution's cost, with that of the bins made before it. It is zero if the search for that solution was
    /// cut short, so that the next one goes on.
    total: f64,
}

pub struct Solution {
    pub amounts: Vec<(Bin, f64)>,
    /// What one more of each class would cost.
    pub prices: Vec<f64>,
}

impl Patterns {
    pub fn new(classes: &Problem) -> Self {
        Self { kept: Vec::new(), latest_efficiency: vec![1.0; classes.bin_types.len()], total: 0.0 }
    }

    /// Covers each class's count, with no more than its `stock` in one pattern. `spent` is the cost of the bins made so
    /// far. Returns `None` if the ledger cannot pay for any bin for some class.
    pub fn solve(
        &mut self,
        classes: &Problem,
        stock: &Stock,
        spent: f64,
        ledger: &Ledger,
        work: &mut Work,
    ) -> Option<Solution> {
        let in_demand = stock.iter().filter(|(_, most)| *most > 0).collect_vec();
        let singles = in_demand.iter().map(|(class, most)| single(classes, *class, *most, ledger));
        let mut cover = Cover::new(classes, singles.collect::<Option<_>>()?);
        work.spend(in_demand.len() * classes.bin_types.len());
        cover.add(self.kept.drain(..).filter_map(|it| trimmed(classes, it, stock, ledger)).sorted().dedup());
        cover.solve(work);

        // New patterns are called for only if making whole bins has cost something.
        if spent + cover.cost() > self.total * (1.0 + LEAST_PROGRESS) {
            let at_stake = cover.cost() / (spent + cover.cost());
            let mut stall_limit = StallLimit::new(in_demand.len() + 1, 1 + (STALL_STEPS * at_stake) as u64);
            while stall_limit.allows_another_try(spent + cover.cost(), work) {
                cover.add(self.generate(classes, cover.prices().to_vec(), stock, ledger, work));
                cover.solve(work);
            }
            self.total = if work.is_spent() { 0.0 } else { spent + cover.cost() };
        }

        let amounts = cover.solution().map(|(pattern, amount)| (pattern.clone(), amount)).collect();
        let prices = cover.prices().to_vec();
        self.kept = cover.into_patterns();
        self.kept.sort_by_cached_key(|pattern| (-1e9 * classes.efficiency(pattern, &prices)) as i64);
        self.kept.truncate(KEPT_PATTERNS_PER_CLASS * stock.len());
        Some(Solution { amounts, prices })
    }

    /// Generates patterns that are worth more than they cost at these prices.
    fn generate(
        &mut self,
        classes: &Problem,
        mut prices: Vec<f64>,
        stock: &Stock,
        ledger: &Ledger,
        work: &mut Work,
    ) -> Vec<Bin> {
        let is_due = |bin_type: &usize| self.latest_efficiency[*bin_type] >= PROMISING || work.rng.f64() < RETRY_CHANCE;
        let due = (0..classes.bin_types.len())
            .filter(|bin_type| ledger.affords(&classes.bin_types[*bin_type].charges))
            .filter(is_due);
        let mut due: VecDeque<_> = due.collect();
        work.rng.shuffle(due.make_contiguous());
        due.truncate(MOST_PAIRS_PER_ROUND / stock.len());

        let mut patterns = Vec::new();
        while let Some(bin_type) = due.pop_front() {
            let pattern = propose(&Filler { problem: classes, values: &prices }, bin_type, stock, work);
            let efficiency = classes.efficiency(&pattern, &prices);
            self.latest_efficiency[bin_type] = efficiency;
            if efficiency > WORTH_REPEATING && patterns.len() < NEW_PATTERNS_PER_CLASS * stock.len() {
                due.push_back(bin_type);
            }
            if efficiency > 1.0 {
                deflate(&mut prices, &pattern, classes);
                patterns.push(pattern);
            }
        }
        patterns
    }
}

/// Builds a valuable pattern. Half start from a random class, which the greedy choice might never have begun with.
fn propose(filler: &Filler, bin_type: usize, stock: &Stock, work: &mut Work) -> Bin {
    let (classes, mut pattern) = (filler.problem, Bin::empty(bin_type));
    let (class, most) = stock[work.rng.usize(..stock.len())];
    let first = &classes.items[class];
    if work.rng.bool()
        && most > 0
        && first.bin_types.contains(bin_type)
        && first.size.fits_in(&classes.bin_types[bin_type].room)
    {
        pattern.add(class, 1);
    }
    filler.fill(&mut pattern, stock, NOISE * work.rng.f64(), work);
    if classes.efficiency(&pattern, filler.values) > WORTH_REFINING {
        filler.exchange(&mut pattern, stock, work);
    }
    pattern
}

/// Lowers prices as the linear program would on seeing this pattern: until it only breaks even, and most of all for the
/// classes that it would use up first. Otherwise every bin type would chase the same few overpriced classes.
fn deflate(prices: &mut [f64], pattern: &Bin, classes: &Problem) {
    let excess = pattern.value(prices) - classes.bin_types[pattern.bin_type].weight as f64;
    let weight = |(class, count): &(usize, u32)| {
        prices[*class] * (f64::from(*count) / f64::from(classes.items[*class].count)).sqrt()
    };
    let weights = pattern.contents.iter().map(weight).collect_vec();
    let total: f64 = pattern.contents.iter().zip(&weights).map(|((_, count), weight)| weight * f64::from(*count)).sum();
    for ((class, _), weight) in pattern.contents.iter().zip(weights) {
        prices[*class] -= (excess * weight / total).min(prices[*class] * 0.7);
    }
}

/// The cheapest way to pack a class by itself.
fn single(classes: &Problem, class: usize, most: u32, ledger: &Ledger) -> Option<Bin> {
    let (item, nothing) = (&classes.items[class], classes.items[class].size.zeroed());
    let bin_types = item.bin_types.ones().filter(|bin_type| ledger.affords(&classes.bin_types[*bin_type].charges));
    let counts = bin_types
        .map(|bin_type| (bin_type, item.size.copies_beside(&nothing, &classes.bin_types[bin_type].room, most)));
    let each = |(bin_type, count): &(usize, u32)| classes.bin_types[*bin_type].weight as f64 / f64::from(*count);
    let (bin_type, count) = counts.filter(|(_, count)| *count > 0).min_by(|a, b| each(a).total_cmp(&each(b)))?;
    Some(Bin { bin_type, contents: vec![(class, count)] })
}

/// The pattern, without what is no longer in stock.
fn trimmed(classes: &Problem, mut pattern: Bin, stock: &Stock, ledger: &Ledger) -> Option<Bin> {
    let is_intact = pattern.contents.iter().all(|(class, count)| *count <= stock[*class].1);
    if !is_intact || !ledger.affords(&classes.bin_types[pattern.bin_type].charges) {
        pattern.contents.iter_mut().for_each(|(class, count)| *count = stock[*class].1.min(*count));
        pattern.contents.retain(|(_, count)| *count > 0);
        pattern.bin_type = classes.cheapest_bin_type(&pattern.contents, ledger)?;
    }
    (!pattern.contents.is_empty()).then_some(pattern)
}
