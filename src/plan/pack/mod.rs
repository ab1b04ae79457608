//! Packs items into priced bins as cheaply as a work limit allows. It knows nothing of Kubernetes: to its caller, an
//! item is a pod, a bin is a node, and a bin type is an offer.
//!
//! The problem falls into independent `parts`. For each, `dive` builds bins from a linear program, `limits` repeats
//! that if it runs out of a limit, and `polish` takes a few bins apart at a time to find cheaper ones. `spread` then
//! parts the replicas of each workload, as far as a budget pays for that.

mod classes;
mod cover;
mod dive;
mod fill;
mod limits;
mod parts;
mod patterns;
mod polish;
mod problem;
pub mod spread;
mod work;

pub use problem::{Bin, BinType, Item, Problem};

use self::parts::{Part, Zones};
use self::polish::Polisher;
use self::work::Work;
use super::WorkLimit;
use super::ledger::Ledger;

/// Looks for a cheaper packing than `bins`, which must be valid and paid for in `ledger`. The result is valid too.
pub fn improve(problem: &Problem, bins: Vec<Bin>, mut ledger: Ledger, work_limit: &mut WorkLimit) -> Vec<Bin> {
    let mut parts = parts::split(problem, bins, Zones::Alike, &mut ledger);
    share_work(&mut parts, work_limit, |part, work| {
        let mut own_ledger = ledger.clone();
        part.problem.refund(&part.bins, &mut own_ledger);
        let (values, packed) = pack(&part.problem, &mut own_ledger, work);
        match packed.filter(|bins| part.problem.weight(bins) <= part.problem.weight(&part.bins)) {
            Some(bins) => (part.bins, ledger) = (bins, own_ledger),
            None => Polisher::new(&part.problem, &values, &mut ledger, work).polish(&mut part.bins),
        }
    });
    parts.into_iter().flat_map(Part::into_original_bins).collect()
}

/// Looks for a packing of the items of `bins` that `ledger` can pay for. It has not paid for `bins`, and could not.
pub fn within_limits(problem: &Problem, bins: &[Bin], mut ledger: Ledger, work_limit: WorkLimit) -> Option<Vec<Bin>> {
    let mut whole = parts::whole(problem, bins);
    whole.bins = pack(&whole.problem, &mut ledger, &mut Work::new(work_limit)).1?;
    Some(whole.into_original_bins().collect())
}

/// Packs the items afresh. Returns what each is worth, and bins that the ledger has paid for unless limits stand in
/// the way.
fn pack(problem: &Problem, ledger: &mut Ledger, work: &mut Work) -> (Vec<f64>, Option<Vec<Bin>>) {
    let (values, mut bins) = work.with_share(0.9, |work| limits::dive(problem, ledger, work));
    if let Some(bins) = &mut bins {
        work.with_share(0.8, |work| Polisher::new(problem, &values, ledger, work).polish(bins));
    }
    (values, bins)
}

/// Gives each part work in proportion to its bins. What one part leaves goes to those after it.
fn share_work(parts: &mut [Part], work_limit: &mut WorkLimit, mut task: impl FnMut(&mut Part, &mut Work)) {
    let mut bins_ahead: u64 = parts.iter().map(|part| part.bins.len() as u64).sum();
    let mut work = Work::new(*work_limit);
    for part in parts {
        let share = work_limit.steps / bins_ahead * part.bins.len() as u64;
        bins_ahead -= part.bins.len() as u64;
        work.steps = share;
        task(part, &mut work);
        work_limit.steps -= share - work.steps;
    }
}
