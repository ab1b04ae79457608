//! Running totals for each pool, and the few claims that time or a catalog can still change.
//!
//! With these, the loops that poll need not walk a fleet that is at rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::Cluster;
use super::site::is_young;
use crate::model::{Claim, ClaimId, CopyOnWrite, DisruptionReason, PoolId, Resources};

#[derive(Clone, Debug, Default)]
pub(super) struct Roster {
    /// Those that are young, being deleted, or in no pool.
    unsettled: CopyOnWrite<BTreeSet<ClaimId>>,
    /// What each claim adds to its pool.
    shares: CopyOnWrite<HashMap<ClaimId, (PoolId, Headcount)>>,
    by_pool: BTreeMap<PoolId, Headcount>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Headcount {
    pub initialized: u32,
    /// The initialized nodes that are unready or being removed.
    pub disrupted: u32,
    /// The initialized nodes that are both unready and being removed.
    pub repairing: u32,
    /// The initialized nodes that are not Ready.
    pub unready: u32,
    /// Without the unsettled claims.
    pub capacity: Resources,
}

impl Roster {
    pub fn headcounts(&self) -> &BTreeMap<PoolId, Headcount> {
        &self.by_pool
    }

    fn set_share(&mut self, id: &ClaimId, share: Option<(PoolId, Headcount)>) {
        if self.shares.get(id) == share.as_ref() {
            return;
        }
        if let Some((pool, old)) = self.shares.remove(id)
            && let Some(total) = self.by_pool.get_mut(&pool)
        {
            total.initialized -= old.initialized;
            total.disrupted -= old.disrupted;
            total.repairing -= old.repairing;
            total.unready -= old.unready;
            total.capacity -= &old.capacity;
            if total.initialized == 0 {
                self.by_pool.remove(&pool);
            }
        }
        if let Some((pool, new)) = share {
            let total = self.by_pool.entry(pool.clone()).or_default();
            total.initialized += new.initialized;
            total.disrupted += new.disrupted;
            total.repairing += new.repairing;
            total.unready += new.unready;
            total.capacity += &new.capacity;
            self.shares.insert(id.clone(), (pool, new));
        }
    }
}

fn is_settled(claim: &Claim, now: Timestamp) -> bool {
    claim.pool.is_some() && claim.deleted_at.is_none() && !is_young(claim, now)
}

impl Cluster {
    pub(super) fn unsettled_claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.roster.unsettled.iter().filter_map(|id| self.fleet.claims.get(id))
    }

    /// Whether its node counts against the disruption budgets for this reason. Only repairs count against those for
    /// repair: an unready node would block its own, and a drain may be waiting for the pods of a dead node.
    pub(super) fn counts_against(&self, reason: DisruptionReason, claim: &Claim) -> bool {
        let (is_being_removed, is_unready) = (self.is_being_removed(claim), self.is_unready(claim));
        if reason == DisruptionReason::Unhealthy {
            is_being_removed && is_unready
        } else {
            is_being_removed || is_unready
        }
    }

    fn is_being_removed(&self, claim: &Claim) -> bool {
        claim.deleted_at.is_some()
            || self.moves.is_released(&claim.id)
            || self.fleet.node_of(claim).is_none_or(|node| node.deleting)
    }

    fn is_unready(&self, claim: &Claim) -> bool {
        self.fleet.node_of(claim).is_some_and(|node| !node.ready)
    }

    /// To be called when a claim, its node or its release has changed or gone.
    pub(super) fn update_roster(&mut self, id: &ClaimId, now: Timestamp) {
        let claim = self.fleet.claims.get(id);
        let share = claim.filter(|claim| claim.status.initialized.is_done()).and_then(|claim| {
            let capacity = if is_settled(claim, now) { self.capacity_of(claim) } else { Resources::default() };
            let (removing, unready) = (self.is_being_removed(claim).into(), self.is_unready(claim).into());
            let (disrupted, repairing) = (u32::max(removing, unready), u32::min(removing, unready));
            Some((claim.pool.clone()?, Headcount { initialized: 1, disrupted, repairing, unready, capacity }))
        });
        self.roster.set_share(id, share);
        if claim.is_some_and(|claim| !is_settled(claim, now)) {
            self.roster.unsettled.insert(id.clone());
        } else {
            self.roster.unsettled.remove(id);
        }
    }

    pub(super) fn settle_grown_claims(&mut self, now: Timestamp) {
        let grown = self.unsettled_claims().filter(|claim| is_settled(claim, now));
        for id in grown.map(|claim| claim.id.clone()).collect::<Vec<_>>() {
            self.update_roster(&id, now);
        }
    }
}
