//! Keeps the replicas of each workload on several nodes and in several zones, for a bounded premium.
//!
//! `moves` mends a packing a few replicas at a time, which often costs nothing. Where that leaves too many together or
//! costs much, `pinned` packs the `surplus` or all items afresh, with the replicas dealt out to the zones beforehand.

mod layout;
mod moves;
mod pinned;
mod surplus;

use itertools::Itertools;

use self::layout::Layout;
pub use self::layout::{ExistingBin, NO_ZONE, ReplicaGroup};
use self::pinned::Apart;
use super::parts::{self, Part, Zones};
use super::{Bin, Problem, Work, share_work};
use crate::model::{Objective, Price};
use crate::plan::WorkLimit;
use crate::plan::ledger::Ledger;

/// Moves that use less than this share of the budget are good enough, since packing afresh costs something too.
const CHEAP_SHARE: u64 = 6;

/// What each pool may spend on a smaller blast radius, and has spent, by the pool's index.
pub struct Budgets {
    left: Vec<i64>,
    pub spent: Vec<Price>,
}

impl Budgets {
    /// To what each pool has `left`, these bins add their share.
    pub fn new(mut left: Vec<i64>, objective: &Objective, problem: &Problem, bins: &[Bin]) -> Self {
        for bin_type in bins.iter().map(|bin| &problem.bin_types[bin.bin_type]) {
            left[bin_type.pool] = left[bin_type.pool].saturating_add(objective.spread_budget(bin_type.cost).amount());
        }
        Self { spent: vec![Price(0); left.len()], left }
    }

    /// What the pools of these bins have left together. Pools of one weight may stand in for one another.
    fn available(&self, problem: &Problem, bins: &[Bin]) -> Price {
        let pools = bins.iter().map(|bin| problem.bin_types[bin.bin_type].pool).unique();
        Price(pools.map(|pool| self.left[pool]).fold(0, i64::saturating_add).try_into().unwrap_or(0))
    }

    /// Charges each pool in proportion to what its bins cost.
    fn spend(&mut self, premium: Price, problem: &Problem, bins: &[Bin]) {
        let bin_types = bins.iter().map(|bin| &problem.bin_types[bin.bin_type]);
        for (pool, cost) in bin_types.map(|it| (it.pool, it.cost.0)).into_grouping_map().sum() {
            let share = Price((premium.0 as f64 * cost as f64 / problem.cost(bins).0.max(1) as f64).round() as u64);
            self.left[pool] -= share.amount();
            self.spent[pool] = self.spent[pool] + share;
        }
    }
}

/// Spreads the replicas over new bins, which must be paid for in `ledger`. `groups` must count them, and
/// goes on doing so.
pub fn over_new_bins(
    problem: &Problem,
    bins: Vec<Bin>,
    groups: &mut Vec<ReplicaGroup>,
    budgets: &mut Budgets,
    mut ledger: Ledger,
    work_limit: &mut WorkLimit,
) -> Vec<Bin> {
    let mut parts = parts::split(problem, bins, Zones::Distinct, &mut ledger);
    share_work(&mut parts, work_limit, |part, work| {
        let (budget, before) = (budgets.available(&part.problem, &part.bins), part.problem.cost(&part.bins));
        let start = Layout::of_new_bins(&part.problem, part.bins.clone(), std::mem::take(groups), ledger.clone());
        let best = search(start, budget, work);
        budgets.spend(Price(best.cost().0.saturating_sub(before.0)), &part.problem, &best.bins);
        (part.bins, *groups, ledger) = best.into_parts();
    });
    parts.into_iter().flat_map(Part::into_original_bins).collect()
}

/// Spreads the replicas over bins that exist, one of each bin type. That costs nothing.
pub fn over_existing_bins(
    problem: &Problem,
    bins: Vec<Bin>,
    existing: &[ExistingBin],
    groups: &mut Vec<ReplicaGroup>,
    work_limit: &mut WorkLimit,
) -> Vec<Bin> {
    let mut layout = Layout::of_existing_bins(problem, bins, existing, std::mem::take(groups));
    let mut work = Work::new(*work_limit);
    work.with_share(0.5, |work| moves::exchange_all(&mut layout, work));
    let bins;
    (bins, *groups, _) = layout.into_parts();
    work_limit.steps = work.steps;
    bins
}

fn search<'p>(mut start: Layout<'p>, budget: Price, work: &mut Work) -> Layout<'p> {
    let (cheap, most) = (start.cost() + Price(budget.0 / CHEAP_SHARE), start.cost() + budget);
    moves::rezone_all(&mut start, Price(0));
    let mut best = start.clone();
    work.with_share(0.15, |work| moves::mend(&mut best, most, work));
    if best.excess() > 0.0 && budget > Price(0) {
        let packed = work.with_share(0.15, |work| pinned::pack_surplus(&best, work));
        best = packed.filter(|packed| packed.cost() <= most && packed.excess() < best.excess()).unwrap_or(best);
    }
    for apart in [Apart::ByZoneAndNode, Apart::ByNode] {
        if best.excess() == 0.0 && best.cost() <= cheap {
            break;
        }
        let packed = work.with_share(0.85, |work| pinned::pack_all(&start, apart, work));
        if let Some(mut packed) = packed.filter(|packed| packed.cost() <= most) {
            moves::rezone_all(&mut packed, Price(0));
            moves::mend(&mut packed, most, work);
            return if (packed.excess(), packed.weight()) < (best.excess(), best.weight()) { packed } else { best };
        }
    }
    best
}
