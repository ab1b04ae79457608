//! When to look for nodes to consolidate or replace.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::decide::computation::Work;
use crate::decide::planning::{self, Demand};
use crate::decide::{Computed, Flow, Pass, Report, Requeue, Task};
use crate::model::PoolId;

/// A scale-down or a rollout is planned for once it is over, or its pods would move twice.
const QUIET: SignedDuration = SignedDuration::from_secs(3);
/// A busy cluster is never quiet.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(1);
/// Time alone changes things too: budgets open, protections end, nodes age.
const SEARCH_AGAIN: SignedDuration = SignedDuration::from_mins(1);
/// Where a load moves so fast that those two times would miss much, they are one in this many parts of its horizon.
const PARTS_OF_HORIZON: i32 = 20;
/// After a search, the next one waits this many times as long as that took.
const PAUSE_FACTOR: i32 = 5;
/// The same while nothing changes.
const IDLE_PAUSE_FACTOR: i32 = 200;

#[derive(Clone, Debug, Default)]
pub struct Search {
    phase: Phase,
    /// Whether anything has changed since the last search began.
    has_changed: bool,
    changed_at: Timestamp,
    /// When the last search began that has ended.
    last_began: Option<Timestamp>,
}

#[derive(Clone, Debug)]
enum Phase {
    /// Waits for a change, or for this time.
    Idle {
        until: Timestamp,
    },
    /// Waits for the changes to stop.
    Settling {
        since: Timestamp,
    },
    /// Looks at the pools' loads, on which the search depends.
    Sampling,
    Searching(Round),
}

impl Default for Phase {
    fn default() -> Self {
        Self::Idle { until: Timestamp::MIN }
    }
}

/// One search of every pool.
#[derive(Clone, Debug)]
struct Round {
    pools_left: VecDeque<PoolId>,
    began: Timestamp,
    pool_began: Timestamp,
    follows_change: bool,
}

impl Search {
    pub fn note_change(&mut self, now: Timestamp) {
        (self.has_changed, self.changed_at) = (true, now);
    }

    pub fn has_searched_since(&self, time: Timestamp) -> bool {
        self.last_began.is_some_and(|began| began >= time)
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self.phase, Phase::Sampling | Phase::Searching(_))
    }
}

pub fn decide(pass: &mut Pass) -> Flow {
    let (search, now) = (&pass.memory.search, pass.now);
    match &search.phase {
        Phase::Idle { until } if !search.has_changed && now < *until => return Ok(Requeue::by(*until)),
        Phase::Idle { .. } => pass.memory.search.phase = Phase::Settling { since: now },
        Phase::Settling { since } => {
            let due = (search.changed_at.max(*since) + QUIET).min(*since + sooner_if_load_is_fast(pass, LONGEST_WAIT));
            if now < due {
                return Ok(Requeue::at(due));
            }
            pass.memory.search.phase = Phase::Sampling;
        }
        Phase::Sampling => {
            let Some(Computed::Loads(samples)) = pass.take_computed() else { return pass.compute(Work::Loads) };
            pass.memory.loads.note_samples(samples, pass.store, pass.memory.began, now);
            // Nodes are ranked by their prices.
            if pass.store.has_all_catalogs() {
                pass.wake(Task::ScaleDown);
            }
            let search = &mut pass.memory.search;
            let pools_left = pass.store.pools.valid().map(|pool| pool.id.clone()).collect();
            let follows_change = std::mem::take(&mut search.has_changed);
            search.phase = Phase::Searching(Round { pools_left, began: now, pool_began: now, follows_change });
        }
        Phase::Searching(round) => {
            let round = round.clone();
            return search_next_pool(pass, round);
        }
    }
    Ok(Requeue::by(now))
}

fn sooner_if_load_is_fast(pass: &Pass, wait: SignedDuration) -> SignedDuration {
    let parts = pass.memory.loads.outlooks(pass.now).map(|(_, outlook)| outlook.horizon() / PARTS_OF_HORIZON);
    parts.fold(wait, SignedDuration::min).max(QUIET)
}

fn search_next_pool(pass: &mut Pass, mut round: Round) -> Flow {
    let now = pass.now;
    // The next pool's search has to see the last one's move. The task that plans wakes this one.
    if pass.memory.plans.has_move() {
        return Ok(Requeue::ON_CHANGE);
    }
    let Some(id) = round.pools_left.pop_front() else {
        let took = now.duration_since(round.began);
        let pauses_end = pass.store.pools.valid().filter_map(|pool| pass.memory.moves.failed.paused_until(pool, now));
        let due = pauses_end.chain(pass.memory.loads.next_standstill(round.began));
        let until =
            due.fold(now + sooner_if_load_is_fast(pass, SEARCH_AGAIN).max(took * IDLE_PAUSE_FACTOR), Timestamp::min);
        (pass.memory.search.phase, pass.memory.search.last_began) = (Phase::Idle { until }, Some(round.began));
        return Ok(pass.after(LONGEST_WAIT.min(took * PAUSE_FACTOR)));
    };
    // The arrival of a catalog is a change, and so brings another search.
    let pool = pass.store.pools.get(&id).filter(|_| pass.store.has_all_catalogs());
    if let Some(pool) = pool.filter(|pool| pass.memory.moves.failed.paused_until(pool, now).is_none()) {
        let Some(Computed::Search(decision, baseline)) = pass.take_computed() else {
            return pass.compute(Work::Search(pool.clone()));
        };
        if let Some(baseline) = baseline {
            pass.memory.repeats.note_search(&id, &baseline);
        }
        if let Some(decision) = decision {
            let (has_changed, took) = (round.follows_change, now.duration_since(round.pool_began));
            pass.report(Report::Searched {
                pool: pool.clone(),
                stays: decision.stays,
                reasoning: decision.reasoning,
                has_changed,
                took,
            });
            if let Some(command) = decision.next {
                planning::submit(pass, Demand::Move { pool: pool.clone(), command: Box::new(command) });
            }
        }
    }
    pass.memory.search.phase = Phase::Searching(Round { pool_began: now, ..round });
    Ok(Requeue::by(now))
}
