//! Moves in progress. A move's nodes are approved for removal a few at a time, once all of its new room works.
//!
//! Only the leader knows its moves. Its successor finds no chosen nodes and takes the conditions off their claims,
//! which undoes the moves. The replacements stay until it has searched, and so its own move can use them.

mod advance;
mod failures;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use self::advance::BOOT_LIMIT;
use self::failures::FailedMoves;
use crate::decide::backoff::Mishap;
use crate::decide::{Flow, Pass, Report, Requeue, Task, Update, claim};
use crate::model::{ClaimId, CopyOnWrite, HostId, Pool, PoolId};
use crate::plan::disrupt::{Cause, Command};
use crate::reserve::DisruptionPhase;

const POLL: SignedDuration = SignedDuration::from_millis(100);
/// Advancing a large move keeps the scheduler waiting, so the pause between two looks grows with the hosts involved.
const POLL_PER_HOST: SignedDuration = SignedDuration::from_millis(2);
const SLOWEST_POLL: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Moves {
    by_pool: CopyOnWrite<BTreeMap<PoolId, Move>>,
    /// Nodes that may go now, by a move or as empty, and that count against the budgets until their claims show it.
    approved: CopyOnWrite<BTreeSet<ClaimId>>,
    pub failed: FailedMoves,
    /// The claims whose [`Moves::phase_of`] may have changed since [`Moves::take_changed`].
    changed: Vec<ClaimId>,
}

/// A [`Command`] that is being carried out.
#[derive(Clone, Debug)]
pub struct Move {
    pub cause: Cause,
    pub summary: String,
    phase: Phase,
    claims: Vec<ClaimId>,
    replacements: Vec<ClaimId>,
    /// Whether the nodes go before their replacements come.
    goes_first: bool,
    /// Whether the pods have room reserved for them. A static pool launches for itself, to keep its count.
    reserves_room: bool,
}

impl Move {
    /// Whether the nodes go first although their pods' workloads are looked after as in any voluntary disruption.
    pub fn makes_way(&self) -> bool {
        self.goes_first && matches!(self.cause, Cause::Drifted | Cause::Expired)
    }
}

/// Where a move stands. `docs/architecture.md` draws the transitions.
#[derive(Clone, Debug)]
enum Phase {
    AwaitingRoom {
        since: Timestamp,
    },
    /// `progressed_at` is when the room was first ready, or a node was last approved.
    Approving {
        progressed_at: Timestamp,
    },
    /// The nodes stay after all, and the replacements that no pod has gone to are still to be removed.
    CalledOff {
        why: String,
    },
}

enum Transition {
    /// The room is ready, and these further nodes may go.
    Approve(Vec<ClaimId>),
    Finish,
    /// Events have overtaken the move.
    Abandon(String),
    /// Trying the move again at once would probably end the same way.
    Fail(String),
}

impl Moves {
    pub fn is_empty(&self) -> bool {
        self.by_pool.is_empty()
    }

    pub fn is_moving(&self, pool: &PoolId) -> bool {
        self.by_pool.contains_key(pool)
    }

    /// The move that has chosen this claim's node.
    pub fn of(&self, id: &ClaimId) -> Option<&Move> {
        self.by_pool.values().find(|it| !matches!(it.phase, Phase::CalledOff { .. }) && it.claims.contains(id))
    }

    /// Whether a move has launched this claim.
    pub fn is_replacement(&self, id: &ClaimId) -> bool {
        self.by_pool.values().any(|it| it.replacements.contains(id))
    }

    pub fn phase_of(&self, id: &ClaimId) -> DisruptionPhase {
        match self.of(id) {
            None => DisruptionPhase::Undisrupted,
            Some(_) if self.is_approved(id) => DisruptionPhase::Draining,
            Some(Move { phase: Phase::Approving { .. }, reserves_room: true, .. }) => DisruptionPhase::RoomReady,
            Some(_) => DisruptionPhase::Chosen,
        }
    }

    pub fn is_approved(&self, id: &ClaimId) -> bool {
        self.approved.contains(id)
    }

    pub fn approved(&self) -> impl Iterator<Item = &ClaimId> {
        self.approved.iter()
    }

    pub fn take_changed(&mut self) -> Vec<ClaimId> {
        mem::take(&mut self.changed)
    }

    pub(in crate::decide) fn begin(
        &mut self,
        pool: &Pool,
        command: Command,
        replacements: Vec<ClaimId>,
        now: Timestamp,
    ) {
        let Command { cause, summary, victims: claims, goes_first, .. } = command;
        let (phase, reserves_room) = (Phase::AwaitingRoom { since: now }, !goes_first && pool.replicas.is_none());
        self.changed.extend(claims.clone());
        self.by_pool
            .insert(pool.id.clone(), Move { cause, summary, phase, claims, replacements, goes_first, reserves_room });
    }

    pub(in crate::decide) fn approve(&mut self, id: &ClaimId) {
        self.set_approved(id, true);
    }

    pub(in crate::decide) fn withdraw_approval(&mut self, id: &ClaimId) {
        self.set_approved(id, false);
    }

    fn set_approved(&mut self, id: &ClaimId, is_approved: bool) {
        if self.is_approved(id) != is_approved {
            self.approved.include(id, is_approved);
            self.changed.extend(self.of(id).map(|_| id.clone()));
        }
    }

    fn set_phase(&mut self, pool: &PoolId, phase: Phase) {
        let Some(moving) = self.by_pool.get_mut(pool) else { return };
        if mem::discriminant(&moving.phase) != mem::discriminant(&phase) {
            self.changed.extend(moving.claims.clone());
        }
        moving.phase = phase;
    }
}

pub fn decide(pass: &mut Pass) -> Flow {
    let (moves, mut hosts) = (pass.memory.moves.by_pool.clone(), pass.reservations.nodes.reserved().count());
    for (id, moving) in moves.iter() {
        hosts += moving.claims.len();
        if let Phase::CalledOff { why } = &moving.phase {
            remove_unused_replacements(pass, id, moving, why);
        } else if let Some(transition) = advance::next_transition(pass.inputs(), id, moving) {
            make(pass, id, moving, transition);
        }
    }
    if pass.memory.moves.is_empty() {
        return Ok(Requeue::ON_CHANGE);
    }
    Ok(pass.after(POLL_PER_HOST.saturating_mul(hosts.try_into().unwrap_or(i32::MAX)).clamp(POLL, SLOWEST_POLL)))
}

fn make(pass: &mut Pass, id: &PoolId, moving: &Move, transition: Transition) {
    let (moves, pool, now) = (&mut pass.memory.moves, pass.store.pools.get(id), pass.now);
    let why = match transition {
        Transition::Approve(claims) => {
            claims.iter().for_each(|claim| moves.approve(claim));
            return moves.set_phase(id, Phase::Approving { progressed_at: now });
        }
        Transition::Finish => {
            moves.failed.note_success(id);
            return end(pass, id);
        }
        Transition::Abandon(why) => why,
        Transition::Fail(why) => {
            pool.inspect(|pool| moves.failed.note_failure(pool, now));
            why
        }
    };
    let why = format!("a move was called off: {why}");
    moving.claims.iter().for_each(|claim| moves.withdraw_approval(claim));
    moves.set_phase(id, Phase::CalledOff { why: why.clone() });
    pass.memory.repeats.note_called_off(id);
    pool.inspect(|pool| pass.report(Report::MoveCalledOff(Arc::clone(pool), why)));
    note_late_replacements(pass, moving);
    for replacement in &moving.replacements {
        pass.update(Update::EndReservationIfUnwanted(HostId::Claim(replacement.clone())));
    }
}

fn remove_unused_replacements(pass: &mut Pass, id: &PoolId, moving: &Move, why: &str) {
    let replacements = moving.replacements.iter().filter_map(|id| pass.store.fleet.claim(id)).collect_vec();
    // A claim that is still being created has no UID to delete it by, and a plan that is being made may use one.
    if !pass.memory.plans.is_planning() && replacements.iter().all(|claim| claim.is_stored()) {
        for claim in replacements {
            if claim.deleted_at.is_none() && !pass.reservations.is_in_use(&HostId::Claim(claim.id.clone())) {
                claim::remove_unwanted(pass, claim, why);
            }
        }
        end(pass, id);
    }
}

/// Such a node is removed before it could count as a dud, and the next move would choose its zone again.
fn note_late_replacements(pass: &mut Pass, moving: &Move) {
    let (store, now) = (pass.store, pass.now);
    for claim in moving.replacements.iter().filter_map(|id| store.fleet.claim(id)) {
        let is_late = !claim.status.initialized.is_done() && now.duration_since(claim.created_at) >= BOOT_LIMIT;
        if let Some(offering) = claim.offering().filter(|_| is_late) {
            pass.note_failure(claim, Mishap::Late, &[offering], "its node did not initialize in time");
        }
    }
}

fn end(pass: &mut Pass, id: &PoolId) {
    pass.memory.moves.by_pool.remove(id);
    pass.memory.note_fleet_change(pass.now);
    pass.wake(Task::Search);
}
