//! Builds a packing by solving the linear program, making real bins of the patterns that it uses most, and solving
//! again for the items that are left. A pattern is one way to fill a bin with classes of items.

use itertools::Itertools;

use super::classes::Classes;
use super::fill::Filler;
use super::patterns::{Patterns, Solution};
use super::{Bin, Problem, Work};
use crate::plan::ledger::Ledger;
use crate::rules::Occupancy;

/// Even an item that the linear program carries for free is worth this share of its fractional cost, so that it gets
/// packed.
const LEAST_RATE: f64 = 1e-3;
/// A pattern's amount above this is rounded up to one bin without solving again.
const NEARLY_WHOLE: f64 = 0.6;
/// A real bin must hold at least this share of its pattern's value.
const LEAST_PATTERN_SHARE: f64 = 0.99;

/// Returns what each item is worth, and a packing that the ledger has paid for, unless limits stand in the way.
pub fn dive(problem: &Problem, ledger: &mut Ledger, work: &mut Work) -> (Vec<f64>, Option<Vec<Bin>>) {
    let fractional_cost = problem.items.iter().map(|item| problem.fractional_cost(item)).collect_vec();
    let mut dive = Dive {
        problem,
        ledger,
        left: problem.items.iter().map(|item| item.count).collect(),
        values: fractional_cost.clone(),
        first_values: vec![None; fractional_cost.len()],
        fractional_cost,
        bins: Vec::new(),
    };
    let is_packed = !work.is_spent() && dive.run(work).is_some();
    let values = dive
        .first_values
        .iter()
        .zip(&dive.fractional_cost)
        .map(|(value, fractional_cost)| value.unwrap_or(*fractional_cost))
        .collect();
    (values, is_packed.then_some(dive.bins))
}

struct Dive<'p> {
    problem: &'p Problem,
    ledger: &'p mut Ledger,
    left: Vec<u32>,
    fractional_cost: Vec<f64>,
    /// What each item is worth by the latest solution.
    values: Vec<f64>,
    /// What each item was worth by the first solution that covered it.
    first_values: Vec<Option<f64>>,
    bins: Vec<Bin>,
}

impl Dive<'_> {
    fn run(&mut self, work: &mut Work) -> Option<()> {
        while self.items_left() > 0 {
            let mut classes = Classes::new(self.problem, &self.left);
            // With fewer items, the classes can be finer.
            let enough = if classes.is_exact { 0 } else { self.items_left() / 4 };
            let mut patterns = Patterns::new(&classes.problem);
            while self.items_left() > enough && classes.members.iter().any(|members| !members.is_empty()) {
                let (stock, spent) = (classes.stock(self.problem, &self.left), self.problem.weight(&self.bins) as f64);
                let solve = |work: &mut Work| patterns.solve(&classes.problem, &stock, spent, self.ledger, work);
                // Most bins are made from the first solution.
                let solution = work.with_share(if self.bins.is_empty() { 0.65 } else { 0.4 }, solve)?;
                self.revalue(&classes, &solution.prices);
                self.build(&classes, solution, work)?;
                classes.recount(self.problem, &self.left);
                work.spend(16 * self.left.len());
            }
        }
        Some(())
    }

    fn items_left(&self) -> usize {
        self.left.iter().filter(|left| **left > 0).count()
    }

    /// Shares each class's price out among its members.
    fn revalue(&mut self, classes: &Classes, prices: &[f64]) {
        for (members, price) in classes.members.iter().zip(prices) {
            let sum =
                |of: &dyn Fn(usize) -> f64| members.iter().map(|it| of(*it) * f64::from(self.left[*it])).sum::<f64>();
            let rate = price.max(0.0) * sum(&|_| 1.0) / sum(&|item| self.fractional_cost[item]);
            for item in members {
                self.values[*item] = (rate + LEAST_RATE) * self.fractional_cost[*item];
                self.first_values[*item].get_or_insert(self.values[*item]);
            }
        }
    }

    /// Makes bins of the whole patterns in the solution or, if it has none, of the one that is nearest to whole.
    fn build(&mut self, classes: &Classes, Solution { amounts, prices }: Solution, work: &mut Work) -> Option<()> {
        let first_new = self.bins.len();
        let mut demand = classes.problem.items.iter().map(|class| class.count).collect_vec();
        let (nearly_whole, least_share) =
            if work.is_spent() { (0.0, 0.9) } else { (NEARLY_WHOLE, LEAST_PATTERN_SHARE) };
        let whole = |amount: f64| (amount + 1e-3) as u32;
        let has_whole = amounts.iter().any(|(_, amount)| whole(*amount) > 0);
        for (pattern, amount) in amounts.into_iter().sorted_by(|a, b| b.1.total_cmp(&a.1)) {
            let is_rounded_up = self.bins.len() == first_new || (!has_whole && amount > nearly_whole);
            let least = pattern.value(&prices) * least_share;
            for _ in 0..whole(amount).max(is_rounded_up.into()) {
                let mut bin = self.fill_pattern(classes, &pattern, &demand, work);
                if bin.value(&self.values) < least {
                    self.top_up(&mut bin, work);
                }
                let is_good = bin.value(&self.values) >= least || self.bins.len() == first_new;
                if bin.contents.is_empty()
                    || !is_good
                    || !self.ledger.affords(&self.problem.bin_types[bin.bin_type].charges)
                {
                    bin.contents.iter().for_each(|(item, count)| self.left[*item] += count);
                    break;
                }
                pattern
                    .contents
                    .iter()
                    .for_each(|(class, count)| demand[*class] = demand[*class].saturating_sub(*count));
                self.ledger.pay(&self.problem.bin_types[bin.bin_type].charges);
                self.bins.push(bin);
            }
        }
        if self.bins.len() == first_new {
            self.build_around(*classes.members.iter().flatten().next()?)?;
        }
        for index in first_new..self.bins.len() {
            let mut bin = self.bins[index].clone();
            self.top_up(&mut bin, work);
            self.ledger.refund(&self.problem.bin_types[bin.bin_type].charges);
            bin.bin_type = self.problem.cheapest_bin_type(&bin.contents, self.ledger)?;
            self.ledger.pay(&self.problem.bin_types[bin.bin_type].charges);
            self.bins[index] = bin;
        }
        Some(())
    }

    /// Makes a bin for this item alone, for when no pattern holds a real item because all are larger than their class's
    /// mean.
    fn build_around(&mut self, item: usize) -> Option<()> {
        let contents = vec![(item, 1)];
        let bin_type = self.problem.cheapest_bin_type(&contents, self.ledger)?;
        self.left[item] -= 1;
        self.ledger.pay(&self.problem.bin_types[bin_type].charges);
        self.bins.push(Bin { bin_type, contents });
        Some(())
    }

    /// Fills a pattern's places with real items. Each member of a class gets its share, which spreads it over the bins.
    fn fill_pattern(&mut self, classes: &Classes, pattern: &Bin, demand: &[u32], work: &mut Work) -> Bin {
        let room = &self.problem.bin_types[pattern.bin_type].room;
        let (mut bin, mut load, mut occupancy) = (Bin::empty(pattern.bin_type), room.zeroed(), Occupancy::default());
        let largest_first = |(class, _): &&(usize, u32)| {
            classes.members[*class].first().map(|item| -self.fractional_cost[*item] as i64)
        };
        for &(class, places) in pattern.contents.iter().sorted_by_key(largest_first) {
            let mut open = places;
            for share in [f64::from(places) / f64::from(demand[class].max(1)), 1.0] {
                for &index in &classes.members[class] {
                    if open == 0 {
                        break;
                    }
                    work.spend(1);
                    let (item, left) = (&self.problem.items[index], self.left[index]);
                    let wanted = ((f64::from(left) * share).ceil() as u32).min(left).min(open);
                    let count = occupancy.room_for(&item.node_counts, item.size.copies_beside(&load, room, wanted));
                    if count > 0 {
                        load.add(&item.size, count.into());
                        occupancy.add(&item.node_counts, count);
                        bin.add(index, count);
                        self.left[index] -= count;
                        open -= count;
                    }
                }
            }
        }
        bin
    }

    fn top_up(&mut self, bin: &mut Bin, work: &mut Work) {
        let (room, load) = (&self.problem.bin_types[bin.bin_type].room, self.problem.load(&bin.contents));
        let fits = |(item, left): &(usize, u32)| *left > 0 && self.problem.items[*item].size.fits_beside(&load, room);
        let stock = self.left.iter().copied().enumerate().filter(fits).collect_vec();
        work.spend(self.left.len() / 2);
        if stock.is_empty() {
            return;
        }
        bin.contents.iter().for_each(|(item, count)| self.left[*item] += count);
        let stock = stock.iter().map(|(item, _)| (*item, self.left[*item])).collect_vec();
        Filler { problem: self.problem, values: &self.values }.fill(bin, &stock, 0.0, work);
        bin.contents.iter().for_each(|(item, count)| self.left[*item] -= count);
    }
}
