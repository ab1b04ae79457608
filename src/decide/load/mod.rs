//! How each pool's load moves, learned from the pool itself. Every search begins with a look at it.
//!
//! Nothing here has a clock of its own. A load moves fast or stands still by comparison with its own past, so the same
//! rules hold for a cluster that follows the sun and for one whose Jobs take minutes.

mod changes;
mod sample;
mod savings;
mod scaling;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::Timestamp;

use self::changes::Changes;
pub use self::sample::Sample;
use self::savings::Savings;
pub use self::scaling::Scaling;
use crate::model::{Claim, CopyOnWrite, Outlook, PoolId, Price};
use crate::store::Store;

/// The load rises if it has grown within the last one in this many parts of its turnover.
const LATELY_ONE_IN: i32 = 6;

#[derive(Clone, Debug, Default)]
pub struct Loads(BTreeMap<PoolId, CopyOnWrite<History>>);

#[derive(Clone, Debug, Default)]
struct History {
    changes: Changes,
    savings: Savings,
    scaling: Scaling,
}

impl Loads {
    /// `None` while the pool's load stands still, or has not shown that it keeps moving.
    pub fn outlook(&self, pool: &PoolId, now: Timestamp) -> Option<Outlook> {
        let History { changes, savings, .. } = &**self.0.get(pool)?;
        let turnover = changes.turnover(now).filter(|_| !changes.stands_still(now))?;
        let horizon = Outlook { turnover, ..Outlook::default() }.horizon();
        let lately = horizon.min(turnover / LATELY_ONE_IN);
        Some(Outlook {
            turnover,
            savings_held_for: savings.held_for(horizon, now),
            fills_room_in: changes.growth(lately, now).map(|growth| lately.mul_f64(Outlook::ROOM_FOR_GROWTH / growth)),
            drain_time: savings.drain_time(horizon, now),
        })
    }

    pub fn outlooks(&self, now: Timestamp) -> impl Iterator<Item = (PoolId, Outlook)> {
        self.0.keys().filter_map(move |pool| Some((pool.clone(), self.outlook(pool, now)?)))
    }

    /// When the next load that moves will stand still, unless it changes again.
    pub fn next_standstill(&self, now: Timestamp) -> Option<Timestamp> {
        self.outlooks(now).filter_map(|(pool, _)| self.0.get(&pool)?.changes.stands_still_at()).min()
    }

    pub fn scaling(&self, pool: &PoolId) -> Option<&Scaling> {
        self.0.get(pool).map(|history| &history.scaling)
    }

    /// Whether the pool's load has changed by this share of itself since that time, or would have at the pace that it
    /// had then.
    pub fn has_had_time_to_change(&self, pool: &PoolId, share: f64, since: Timestamp, now: Timestamp) -> bool {
        self.0.get(pool).map(|history| &history.changes).is_some_and(|changes| {
            changes.since(since) >= share
                || changes.turnover(since).is_some_and(|turnover| now.duration_since(since) >= turnover.mul_f64(share))
        })
    }

    /// Takes in a sample of every pool that has a load. `began` is when this leader took over.
    pub fn note_samples(
        &mut self,
        mut samples: BTreeMap<PoolId, Sample>,
        store: &Store,
        began: Timestamp,
        now: Timestamp,
    ) {
        self.0.retain(|pool, _| store.pools.get(pool).is_some());
        for (pool, before) in self.0.iter().filter_map(|(pool, history)| Some((pool, history.changes.pods()?))) {
            let unchanged = Sample::unchanged(&samples, pool, before, store);
            samples.entry(pool.clone()).and_modify(|sample| sample.pods.extend(unchanged));
        }
        for (pool, sample) in samples {
            // A pool that is being filled for the first time says nothing about how its load moves.
            if !self.0.contains_key(&pool) && store.totals.of(&pool).initialized == 0 {
                continue;
            }
            let history = self.0.entry(pool.clone()).or_insert_with(|| History::inherited(&pool, store, began).into());
            history.note(sample, now);
        }
    }

    pub fn note_consolidation(&mut self, pool: &PoolId, saving: Price, now: Timestamp) {
        if let Some(history) = self.0.get_mut(pool) {
            history.savings.note_move(saving, now);
        }
    }

    pub fn note_claim_gone(&mut self, claim: &Claim, now: Timestamp) {
        if let Some((history, since)) =
            claim.pool.as_ref().and_then(|pool| self.0.get_mut(pool)).zip(claim.draining_since)
        {
            history.savings.note_drain(since, now);
        }
    }
}

impl History {
    fn note(&mut self, sample: Sample, now: Timestamp) {
        self.savings.note_cost(sample.cost, now);
        let turnover = self.changes.turnover(now);
        self.scaling.note(&sample.replicas, turnover, now);
        // A standstill sets consolidations off, and their evictions must not look as if the load moved again.
        let has_stopped = turnover.is_some() && self.changes.stands_still(now);
        if !(has_stopped && sample.is_draining) {
            self.changes.note(sample.pods, now);
        }
    }

    /// A deletion candidate is the last leader's word that the load moves. Without that word, each new leader would take
    /// the load to stand still, and would evict for savings that do not last.
    fn inherited(pool: &PoolId, store: &Store, began: Timestamp) -> Self {
        let claims = || store.fleet.claims_of(pool);
        let was_moving = claims().filter_map(|claim| store.fleet.node_of(claim)).any(|node| node.is_deletion_candidate);
        let launches = claims().map(|claim| claim.created_at).filter(|at| was_moving && *at < began);
        Self { changes: Changes::from_launches(&launches.sorted().collect_vec(), began), ..Self::default() }
    }
}
