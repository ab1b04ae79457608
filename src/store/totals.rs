//! Running totals for each pool, and the few claims that time or a catalog can still change.
//!
//! With these, a decision that is made often need not walk a fleet that is at rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Claim, ClaimId, CopyOnWrite, Node, PoolId, Resources, keys};

/// How long after initialization a node keeps room for DaemonSet pods that have not come.
const DAEMON_WAIT: SignedDuration = SignedDuration::from_mins(5);

/// Whether the claim's node has yet to initialize, or may still be waiting for DaemonSet pods.
pub fn is_young(claim: &Claim, now: Timestamp) -> bool {
    claim.status.initialized.done_at().is_none_or(|at| now.duration_since(at) < DAEMON_WAIT)
}

#[derive(Clone, Debug, Default)]
pub struct PoolTotals {
    unsettled: CopyOnWrite<BTreeMap<ClaimId, Arc<Claim>>>,
    young: CopyOnWrite<BTreeSet<ClaimId>>,
    /// What each initialized claim adds to its pool's total.
    shares: CopyOnWrite<HashMap<ClaimId, (PoolId, PoolTotal)>>,
    by_pool: BTreeMap<PoolId, PoolTotal>,
}

/// Counts of a pool's initialized nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolTotal {
    pub initialized: u32,
    pub unready: u32,
    /// The nodes that are unready or being removed.
    pub disrupted: u32,
    /// The nodes that are being removed, and whose drain has stalled.
    pub stalled: u32,
    /// The nodes that are both unready and being removed.
    pub repairing: u32,
    /// The capacity of the settled claims.
    pub capacity: Resources,
}

impl PoolTotal {
    /// The counts for one initialized claim, without its capacity.
    pub fn of(claim: &Claim, node: Option<&Node>) -> Self {
        let is_being_removed = claim.is_leaving() || node.is_none_or(|node| node.deleting);
        let is_unready = node.is_some_and(|node| !node.ready);
        Self {
            initialized: 1,
            unready: is_unready.into(),
            disrupted: (is_being_removed || is_unready).into(),
            stalled: (is_being_removed && claim.stall.is_some()).into(),
            repairing: (is_being_removed && is_unready).into(),
            capacity: Resources::default(),
        }
    }

    fn add(&mut self, other: &Self, sign: i32) {
        for (total, count) in [
            (&mut self.initialized, other.initialized),
            (&mut self.unready, other.unready),
            (&mut self.disrupted, other.disrupted),
            (&mut self.stalled, other.stalled),
            (&mut self.repairing, other.repairing),
        ] {
            *total = total.saturating_add_signed(sign * count.cast_signed());
        }
        if sign > 0 { self.capacity += &other.capacity } else { self.capacity -= &other.capacity }
    }
}

impl PoolTotals {
    pub fn of(&self, pool: &PoolId) -> PoolTotal {
        self.by_pool.get(pool).cloned().unwrap_or_default()
    }

    pub fn by_pool(&self) -> &BTreeMap<PoolId, PoolTotal> {
        &self.by_pool
    }

    /// The claims that are young, are being removed, or have no pool.
    pub fn unsettled(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.unsettled.values()
    }

    pub(super) fn no_longer_young(&self, now: Timestamp) -> impl Iterator<Item = &ClaimId> {
        self.young.iter().filter(move |id| self.unsettled.get(id).is_some_and(|claim| !is_young(claim, now)))
    }

    pub(super) fn set(&mut self, id: &ClaimId, claim: Option<&Arc<Claim>>, node: Option<&Node>, now: Timestamp) {
        let unsettled = claim.filter(|claim| claim.pool.is_none() || claim.is_leaving() || is_young(claim, now));
        match unsettled {
            Some(claim) => drop(self.unsettled.insert(id.clone(), claim.clone())),
            None if self.unsettled.contains_key(id) => drop(self.unsettled.remove(id)),
            None => {}
        }
        self.young.include(id, claim.is_some_and(|claim| is_young(claim, now)));

        let share = claim.filter(|claim| claim.status.initialized.is_done()).and_then(|claim| {
            let capacity = claim.status.capacity.iter().chain([(keys::NODES, 1)]).filter(|_| unsettled.is_none());
            Some((claim.pool.clone()?, PoolTotal { capacity: capacity.collect(), ..PoolTotal::of(claim, node) }))
        });
        if self.shares.get(id) == share.as_ref() {
            return;
        }
        if let Some((pool, old)) = self.shares.remove(id) {
            self.by_pool.entry(pool).or_default().add(&old, -1);
        }
        if let Some((pool, new)) = share {
            self.by_pool.entry(pool.clone()).or_default().add(&new, 1);
            self.shares.insert(id.clone(), (pool, new));
        }
        self.by_pool.retain(|_, total| total.initialized > 0);
    }
}
