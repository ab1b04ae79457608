//! Moves in progress. A move's nodes are released for removal a few at a time, once all of its new room works.
//!
//! Only the leader knows its moves. Its successor finds no chosen nodes and lifts the marks, which undoes them; a new
//! plan then finds the replacements standing empty, and uses them.

mod advance;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

pub use self::advance::Undone;
use super::{Cluster, Machine};
use crate::model::{ClaimId, DisruptionReason, Pool, PoolId};
use crate::plan::disrupt::{self, BUDGET_IS_SPENT, Cause, Command};

const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Debug, Default)]
pub(super) struct Moves {
    by_pool: BTreeMap<PoolId, Progress>,
    /// Nodes that may go now and count against the budgets, before the objects show it.
    released: BTreeSet<ClaimId>,
    pauses: BTreeMap<PoolId, Pause>,
}

/// Follows a move that failed. An edit of the pool ends it.
#[derive(Clone, Debug)]
struct Pause {
    pool: Arc<Pool>,
    length: SignedDuration,
    until: Timestamp,
}

#[derive(Clone, Debug)]
struct Progress {
    cause: Cause,
    summary: String,
    victims: Vec<ClaimId>,
    replacements: Vec<ClaimId>,
    began: Timestamp,
    /// When its room was first ready, or a node was last released.
    advanced: Option<Timestamp>,
    /// See [`Command::goes_first`].
    goes_first: bool,
    /// Whether its pods have room reserved for them. A static pool launches for itself, to keep its count.
    needs_room: bool,
}

impl Moves {
    pub fn is_moving(&self, pool: &PoolId) -> bool {
        self.by_pool.contains_key(pool)
    }

    fn pause(&mut self, pool: Arc<Pool>, now: Timestamp) {
        self.pauses.retain(|_, pause| now.duration_since(pause.until) < LONGEST_PAUSE);
        let last = self.pauses.get(&pool.id).filter(|pause| pause.pool == pool);
        let length = last.map_or(FIRST_PAUSE, |pause| LONGEST_PAUSE.min(pause.length * 2));
        self.pauses.insert(pool.id.clone(), Pause { pool, length, until: now + length });
    }

    pub fn is_released(&self, id: &ClaimId) -> bool {
        self.released.contains(id)
    }

    pub fn is_due(&self, id: &ClaimId) -> bool {
        self.by_pool.values().any(|it| it.needs_room && it.advanced.is_some() && it.victims.contains(id))
    }

    /// The cause and summary of the move that has chosen this node.
    pub fn of(&self, id: &ClaimId) -> Option<(Cause, &str)> {
        let progress = self.by_pool.values().find(|progress| progress.victims.contains(id))?;
        Some((progress.cause, &progress.summary))
    }
}

impl Cluster {
    pub fn has_moves(&self) -> bool {
        !self.moves.by_pool.is_empty()
    }

    pub fn move_of(&self, id: &ClaimId) -> Option<(Cause, &str)> {
        self.moves.of(id)
    }

    pub fn is_released(&self, id: &ClaimId) -> bool {
        self.moves.is_released(id)
    }

    /// Whether the pool is to start no move, since its last one failed.
    pub fn is_paused(&self, pool: &Pool, now: Timestamp) -> bool {
        self.moves.pauses.get(&pool.id).is_some_and(|pause| *pause.pool == *pool && pause.until > now)
    }

    /// The move's plan must be on the board already.
    pub fn begin_move(&mut self, pool: &PoolId, chosen: &Command, replacements: Vec<ClaimId>, now: Timestamp) {
        let Command { cause, summary, victims, goes_first, .. } = chosen.clone();
        let needs_room = !goes_first && self.pools.get(pool).is_some_and(|it| it.pool.replicas.is_none());
        self.moves.by_pool.insert(
            pool.clone(),
            Progress { cause, summary, victims, replacements, began: now, advanced: None, goes_first, needs_room },
        );
        for id in &chosen.victims {
            self.refresh_claim(id);
        }
        // Until its slots open, a node that is to take the pods looks empty, and could be reaped.
        self.board.refresh_slots();
    }

    /// Lets this empty node go, or says why not. It then counts against the budgets until [`Cluster::spare`].
    pub fn release_empty(&mut self, machine: &Machine, pool: &Pool, now: Timestamp) -> Result<Cause, String> {
        let cause = if pool.disruption.consolidation.is_some() { Cause::Underutilized } else { Cause::Empty };
        self.objection(machine, cause, now).map_or(Ok(()), Err)?;
        // A pod that leaves its slot for a node with headroom empties the very node that the headroom now needs.
        if self.is_placing_headroom() {
            return Err("headroom is being placed, and may come to it".to_owned());
        }
        if !self.moves.is_released(&machine.claim.id) && self.allowance(pool, DisruptionReason::Empty, now) == 0 {
            return Err(BUDGET_IS_SPENT.to_owned());
        }
        self.moves.released.insert(machine.claim.id.clone());
        self.update_roster(&machine.claim.id, now);
        Ok(cause)
    }

    /// Takes back a node's release. Its move, if it has one, then finds the objection and is undone.
    pub fn spare(&mut self, id: &ClaimId) {
        self.moves.released.remove(id);
        self.refresh_claim(id);
    }

    pub fn forget_moves(&mut self) {
        let Moves { by_pool, released, .. } = std::mem::take(&mut self.moves);
        for id in by_pool.into_values().flat_map(|progress| progress.victims).chain(released) {
            self.refresh_claim(&id);
        }
    }

    fn objection(&self, Machine { claim, node, .. }: &Machine, cause: Cause, now: Timestamp) -> Option<String> {
        let node = node.as_ref()?;
        disrupt::objection(claim, node, self.pods_on(&node.name), cause, now)
    }
}
