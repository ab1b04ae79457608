//! What a pool holds back after one of its moves has failed, since the next would probably fail the same way.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Backoff, Pool, PoolId};

const BACKOFF: Backoff = Backoff { first: SignedDuration::from_secs(15), longest: SignedDuration::from_mins(30) };
/// How long after the end of its pause a failure is forgotten.
const FORGOTTEN_AFTER: SignedDuration = BACKOFF.longest;

#[derive(Clone, Debug, Default)]
pub struct FailedMoves(BTreeMap<PoolId, LastFailure>);

#[derive(Clone, Debug)]
struct LastFailure {
    /// The pool as it was then. An edit may have removed the cause, and so voids the failure.
    pool: Arc<Pool>,
    paused_until: Timestamp,
    /// How many moves have failed in a row. It is 0 once one has succeeded.
    in_a_row: u32,
    successes_since: u32,
}

impl FailedMoves {
    /// Until when the pool is to start no move.
    pub fn paused_until(&self, pool: &Pool, now: Timestamp) -> Option<Timestamp> {
        self.last(pool, now).map(|failure| failure.paused_until).filter(|until| now < *until)
    }

    /// How many drifted nodes the pool's next move may replace. A replacement that fails wastes all others of its move,
    /// so after a failure the moves start from one node, and double with each success.
    pub fn most_drifted(&self, pool: &Pool, now: Timestamp) -> u32 {
        self.last(pool, now).map_or(u32::MAX, |failure| 2u32.saturating_pow(failure.successes_since))
    }

    pub(super) fn note_failure(&mut self, pool: &Arc<Pool>, now: Timestamp) {
        let earlier = self.last(pool, now).map_or(0, |failure| failure.in_a_row);
        let paused_until = now + BACKOFF.pause(earlier);
        self.0.retain(|_, failure| failure.is_recent(now));
        self.0.insert(
            pool.id.clone(),
            LastFailure { pool: pool.clone(), paused_until, in_a_row: earlier + 1, successes_since: 0 },
        );
    }

    pub(super) fn note_success(&mut self, pool: &PoolId) {
        if let Some(failure) = self.0.get_mut(pool) {
            failure.in_a_row = 0;
            failure.successes_since += 1;
        }
    }

    fn last(&self, pool: &Pool, now: Timestamp) -> Option<&LastFailure> {
        self.0.get(&pool.id).filter(|failure| *failure.pool == *pool && failure.is_recent(now))
    }
}

impl LastFailure {
    fn is_recent(&self, now: Timestamp) -> bool {
        now.duration_since(self.paused_until) < FORGOTTEN_AFTER
    }
}
