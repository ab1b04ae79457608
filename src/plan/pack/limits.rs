//! Packs within limits that the cheapest packing would exceed.
//!
//! The linear program knows no limits, and a dive that runs out of one fails. It is then repeated with a surcharge on
//! whatever draws on that limit, which makes it prefer the bin types that use the limit well.

use std::rc::Rc;

use itertools::Itertools;

use super::{Bin, BinType, Item, Problem, Work, dive};
use crate::plan::ledger::Ledger;

/// What using up a limit adds to the cost of a packing in each further dive, as a multiple of that cost.
const SURCHARGES: [f64; 3] = [0.3, 2.0, 20.0];
/// A limit is surcharged if the failed dive has used this much of it, relative to the limit that it used most.
const NEARLY_AS_USED: f64 = 0.9;

/// As [`dive::dive`]. Each further dive may take as much work as the first, since pods would otherwise go without
/// a node.
pub fn dive(problem: &Problem, ledger: &mut Ledger, work: &mut Work) -> (Vec<f64>, Option<Vec<Bin>>) {
    let (opening, steps) = (ledger.clone(), work.steps);
    let (values, mut bins) = dive::dive(problem, ledger, work);
    let mut rates = vec![0.0; opening.balances().len()];
    for surcharge in SURCHARGES {
        let used_up = used_up(&opening, ledger);
        if bins.is_some() || used_up.is_empty() {
            break;
        }
        let cost: f64 = problem.items.iter().zip(&values).map(|(item, value)| f64::from(item.count) * value).sum();
        used_up.into_iter().for_each(|account| rates[account] = surcharge * cost / opening.balances()[account] as f64);
        let (surcharged, original_types) = with_surcharges(problem, &rates);
        *ledger = opening.clone();
        bins = dive::dive(&surcharged, ledger, &mut Work { steps, rng: work.rng.fork() }).1;
        bins.iter_mut().flatten().for_each(|bin| bin.bin_type = original_types[bin.bin_type]);
    }
    (values, bins)
}

fn used_up(opening: &Ledger, left: &Ledger) -> Vec<usize> {
    let balances = opening.balances().iter().zip(left.balances());
    let shares = balances.map(|(opening, left)| (opening - left) as f64 / (*opening).max(1) as f64).collect_vec();
    let most = shares.iter().copied().fold(0.0, f64::max);
    shares.into_iter().positions(|share| share > 0.0 && share >= most * NEARLY_AS_USED).collect()
}

/// The problem with its bin types sorted by their new costs, and the former index of each.
fn with_surcharges(problem: &Problem, rates: &[f64]) -> (Problem, Vec<usize>) {
    let surcharged = |it: &BinType| {
        let surcharge: f64 = it.charges.iter().map(|(account, amount)| rates[*account] * *amount as f64).sum();
        BinType { weight: it.weight + surcharge as u64, ..it.clone() }
    };
    let sorted = problem.bin_types.iter().map(surcharged).enumerate().sorted_by_key(|(_, it)| it.weight);
    let (original_types, bin_types): (Vec<_>, Vec<_>) = sorted.unzip();
    let renumbered = |item: &Item| Item {
        bin_types: Rc::new(original_types.iter().positions(|it| item.bin_types.contains(*it)).collect()),
        ..item.clone()
    };
    (Problem { bin_types, items: problem.items.iter().map(renumbered).collect() }, original_types)
}
