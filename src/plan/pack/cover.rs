//! The linear program: how many of each pattern, fractions allowed, cover the demand at the least cost.
//!
//! This is a revised simplex with a dense inverse. Unlike a general solver it takes new columns without starting over,
//! which column generation does hundreds of times. Its answer only guides the packing, so round-off can do no harm.

use super::{Bin, Problem, Work};

const TOLERANCE: f64 = 1e-7;
/// How many columns are compared before the best of them enters the basis.
const SAMPLE: usize = 96;

pub struct Cover<'p> {
    problem: &'p Problem,
    patterns: Vec<Bin>,
    /// For each row, its basic pattern, or `None` for a surplus variable.
    basis: Vec<Option<usize>>,
    /// The inverse of the basis matrix, column after column.
    inverse: Vec<f64>,
    amounts: Vec<f64>,
    prices: Vec<f64>,
    cursor: usize,
}

#[derive(Clone, Copy)]
enum Column {
    Pattern(usize),
    Surplus(usize),
}

impl<'p> Cover<'p> {
    /// Starts from `singles`, which has one pattern for each item in demand, holding that item alone.
    pub fn new(problem: &'p Problem, singles: Vec<Bin>) -> Self {
        let rows = problem.items.len();
        let (basis, amounts, prices) = (vec![None; rows], vec![0.0; rows], vec![0.0; rows]);
        let mut inverse = vec![0.0; rows * rows];
        (0..rows).for_each(|row| inverse[row * rows + row] = -1.0);
        let mut cover = Self { problem, patterns: singles, basis, inverse, amounts, prices, cursor: 0 };
        for (index, single) in cover.patterns.iter().enumerate() {
            let (row, count) = (single.contents[0].0, f64::from(single.contents[0].1));
            // Demands that differ a little keep the simplex from going round in circles.
            let nudge = 1e-6 * (1.0 + row as f64 / rows as f64).sqrt();
            cover.basis[row] = Some(index);
            cover.inverse[row * rows + row] = 1.0 / count;
            cover.amounts[row] = (f64::from(problem.items[row].count) + nudge) / count;
            cover.prices[row] = problem.bin_types[single.bin_type].weight as f64 / count;
        }
        cover
    }

    pub fn add(&mut self, patterns: impl IntoIterator<Item = Bin>) {
        self.cursor = self.patterns.len();
        self.patterns.extend(patterns);
    }

    pub fn solve(&mut self, work: &mut Work) {
        for _ in 0..20 * self.basis.len() {
            let Some((column, reduced_cost)) = self.entering(work) else { return };
            if !self.pivot(column, reduced_cost, work) {
                return;
            }
        }
    }

    /// What one more of each item would cost.
    pub fn prices(&self) -> &[f64] {
        &self.prices
    }

    pub fn cost(&self) -> f64 {
        self.solution().map(|(pattern, amount)| self.problem.bin_types[pattern.bin_type].weight as f64 * amount).sum()
    }

    pub fn solution(&self) -> impl Iterator<Item = (&Bin, f64)> {
        self.basis
            .iter()
            .zip(&self.amounts)
            .filter_map(|(pattern, amount)| Some((&self.patterns[(*pattern)?], *amount)))
    }

    pub fn into_patterns(self) -> Vec<Bin> {
        self.patterns
    }

    fn entering(&mut self, work: &mut Work) -> Option<(Column, f64)> {
        let overserved = (0..self.prices.len()).min_by(|a, b| self.prices[*a].total_cmp(&self.prices[*b]))?;
        if self.prices[overserved] < -TOLERANCE {
            return Some((Column::Surplus(overserved), self.prices[overserved]));
        }
        let (mut best, mut best_efficiency) = (None, 1.0 + TOLERANCE);
        for seen in 0..self.patterns.len() {
            if seen >= SAMPLE && best.is_some() {
                break;
            }
            self.cursor = if self.cursor + 1 < self.patterns.len() { self.cursor + 1 } else { 0 };
            let efficiency = self.problem.efficiency(&self.patterns[self.cursor], &self.prices);
            if efficiency > best_efficiency {
                (best, best_efficiency) = (Some(self.cursor), efficiency);
            }
            work.spend(2);
        }
        let cost = self.problem.bin_types[self.patterns[best?].bin_type].weight as f64;
        Some((Column::Pattern(best?), cost * (1.0 - best_efficiency)))
    }

    fn pivot(&mut self, column: Column, reduced_cost: f64, work: &mut Work) -> bool {
        let rows = self.basis.len();
        let mut direction = vec![0.0; rows];
        let mut take = |row: usize, times: f64| add_scaled(&mut direction, &self.inverse[row * rows..][..rows], times);
        match column {
            Column::Pattern(index) => {
                self.patterns[index].contents.iter().for_each(|(row, n)| take(*row, f64::from(*n)))
            }
            Column::Surplus(row) => take(row, -1.0),
        }
        let ratios = (0..rows)
            .filter(|row| direction[*row] > TOLERANCE)
            .map(|row| (row, self.amounts[row].max(0.0) / direction[row]));
        let Some((leaving, step)) = ratios.min_by(|a, b| a.1.total_cmp(&b.1)) else { return false };

        add_scaled(&mut self.amounts, &direction, -step);
        self.amounts[leaving] = step;
        for (inverse, price) in self.inverse.chunks_exact_mut(rows).zip(&mut self.prices) {
            let factor = inverse[leaving] / direction[leaving];
            if factor.abs() > 1e-13 {
                add_scaled(inverse, &direction, -factor);
                *price += reduced_cost * factor;
                work.spend(1 + rows / 16);
            }
            inverse[leaving] = factor;
        }
        self.basis[leaving] = match column {
            Column::Pattern(index) => Some(index),
            Column::Surplus(_) => None,
        };
        true
    }
}

fn add_scaled(target: &mut [f64], source: &[f64], factor: f64) {
    target.iter_mut().zip(source).for_each(|(target, source)| *target += factor * source);
}
