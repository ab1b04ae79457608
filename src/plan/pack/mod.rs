//! Packs items into priced bins as cheaply as a work limit allows. It knows nothing of Kubernetes: to its caller, an
//! item is a pod, a bin is a new node, and a bin type is an offer.
//!
//! The problem falls into independent `parts`. For each, `dive` builds bins from a linear program, and `polish` takes a
//! few apart at a time to find cheaper ones. `replica_groups` then keeps replicas apart where that is nearly free.

mod classes;
mod cover;
mod dive;
mod fill;
mod parts;
mod patterns;
mod polish;
mod problem;
mod replica_groups;
mod work;

use fastrand::Rng;
pub use problem::{Bin, BinType, Item, Problem, ReplicaGroup};

use self::parts::Part;
use self::polish::Polisher;
use self::work::Work;
use super::WorkLimit;
use super::ledger::Ledger;

/// Keeping each replica group on more than one bin may add the total cost divided by this.
const AVAILABILITY_DIVISOR: u64 = 100;

/// Looks for a cheaper packing than `bins`, which must be valid and paid for in `ledger`. The result is valid too.
pub fn improve(problem: &Problem, bins: Vec<Bin>, mut ledger: Ledger, work_limit: &mut WorkLimit) -> Vec<Bin> {
    let mut work = Work { steps: 0, rng: Rng::with_seed(0) };
    let mut bins_ahead = bins.len();
    let mut solved = Vec::new();
    for mut part in parts::split(problem, bins, &mut ledger) {
        let share = work_limit.steps / bins_ahead as u64 * part.bins.len() as u64;
        bins_ahead -= part.bins.len();
        work.steps = share;
        let solution = solve(&mut part, &mut ledger, &mut work);
        work_limit.steps -= share - work.steps;
        solved.push((part, solution));
    }

    let mut max_premium = solved.iter().map(|(part, _)| part.cost()).sum::<u64>() / AVAILABILITY_DIVISOR;
    work.steps = work_limit.steps;
    solved.sort_by_key(|(part, it)| {
        it.apart.as_ref().map_or(u64::MAX, |it| part.problem.cost(it).saturating_sub(part.cost()))
    });
    for (part, Solution { apart, values }) in &mut solved {
        if !apart.take().is_some_and(|apart| part.adopt(apart, &mut max_premium, &mut ledger)) {
            replica_groups::separate(part, values, &mut max_premium, &mut ledger, &mut work);
        }
    }
    work_limit.steps = work.steps;
    solved.into_iter().flat_map(|(part, _)| part.into_original_bins()).collect()
}

struct Solution {
    /// The cheapest packing found in which no replica group is wholly in one bin.
    apart: Option<Vec<Bin>>,
    /// What one of each item adds to the cost of a good packing.
    values: Vec<f64>,
}

/// Searches for cheaper packings of the part, and leaves the cheapest in `part.bins`.
fn solve(part: &mut Part, ledger: &mut Ledger, work: &mut Work) -> Solution {
    let mut constrained = part.problem.clone();
    let has_groups = replica_groups::forbid_single_bin(&mut constrained, |_| true);
    let mut own_ledger = ledger.clone();
    part.problem.refund(&part.bins, &mut own_ledger);

    let (values, mut apart) = work.with_share(0.7, |work| dive::dive(&constrained, &mut own_ledger, work));
    if let Some(bins) = &mut apart {
        work.with_share(0.7, |work| Polisher::new(&constrained, &values, &mut own_ledger, work).polish(bins));
        part.adopt(bins.clone(), &mut 0, ledger);
    }
    if has_groups || apart.as_ref() != Some(&part.bins) {
        work.with_share(0.5, |work| Polisher::new(&part.problem, &values, ledger, work).polish(&mut part.bins));
    }
    Solution { apart: apart.filter(|_| has_groups), values }
}
