//! How many of a pool's nodes count against its disruption budgets, and so how many more may go.

use crate::decide::Inputs;
use crate::model::{Claim, DisruptionReason, Pool};
use crate::plan::disrupt;
use crate::store::{PoolTotal, Store};

/// How many more of the pool's nodes its budgets let go now. None may go while the provider could not delete them.
pub fn allowance(Inputs { store, memory, now, .. }: Inputs, pool: &Pool, reason: DisruptionReason) -> u32 {
    if store.catalogs.pause(pool).is_some() {
        return 0;
    }
    let total = store.totals.of(&pool.id);
    let approved = memory.moves.approved().filter_map(|id| store.fleet.claim(id));
    let approved = approved.filter(|claim| claim.pool.as_ref() == Some(&pool.id));
    let approved: u32 = approved.map(|claim| cost_of_removing(store, claim, reason)).sum();
    disrupt::allowance(&pool.disruption.budgets, reason, total.initialized, counted(&total, reason) + approved, now)
}

/// How much of the budgets it takes to remove this node: nothing if it counts against them already.
pub(super) fn cost_of_removing(store: &Store, claim: &Claim, reason: DisruptionReason) -> u32 {
    let own = PoolTotal::of(claim, store.fleet.node_of(claim).map(AsRef::as_ref));
    let once_removed = if reason == DisruptionReason::Unhealthy { own.unready } else { 1 };
    once_removed - counted(&own, reason)
}

/// Only repairs count against the budgets for repair: an unready node would block its own, and a drain may be waiting
/// for the pods of a dead node. An empty node harms nobody by going, so it does not wait for a drain that has stalled.
pub fn counted(total: &PoolTotal, reason: DisruptionReason) -> u32 {
    match reason {
        DisruptionReason::Unhealthy => total.repairing,
        DisruptionReason::Empty => total.disrupted - total.stalled,
        DisruptionReason::Drifted | DisruptionReason::Underutilized => total.disrupted,
    }
}
