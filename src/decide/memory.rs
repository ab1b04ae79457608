//! What the leader alone knows. It is dropped with the Lease; what a successor needs is on Kubernetes objects too.

use std::collections::HashMap;

use fastrand::Rng;
use jiff::Timestamp;

use super::backoff::LaunchBackoff;
use super::binding::Bindings;
use super::claim::{HostMemory, UnusedNode};
use super::collect::Collected;
use super::disruption::repeats::Repeats;
use super::disruption::search::Search;
use super::disruption::{Evictions, Moves};
use super::load::Loads;
use super::planning::Plans;
use super::planning::headroom::Headroom;
use super::planning::pending_pods::PendingPods;
use super::planning::requests::Verdicts;
use super::scale_down::SentCosts;
use super::start::Start;
use crate::model::{ClaimId, CopyOnWrite, HostId};
use crate::store::{Change, Learned, Store};

#[derive(Clone, Debug)]
pub struct Memory {
    pub backoff: LaunchBackoff,
    pub moves: Moves,
    pub bindings: Bindings,
    /// When this term of leadership began.
    pub(super) began: Timestamp,
    pub(super) start: Start,
    pub(super) plans: Plans,
    pub(super) pending_pods: PendingPods,
    pub(super) headroom: Headroom,
    pub(super) request_verdicts: Verdicts,
    pub(super) search: Search,
    pub(super) loads: Loads,
    pub(super) sent_deletion_costs: SentCosts,
    pub(super) evictions: Evictions,
    pub(super) repeats: CopyOnWrite<Repeats>,
    pub(super) collected: Collected,
    /// Holds only the hosts that are being launched or removed.
    pub(super) hosts: CopyOnWrite<HashMap<HostId, HostMemory>>,
    /// New nodes whose slots have expired or been given up before any pod came.
    pub(super) unused_nodes: CopyOnWrite<HashMap<ClaimId, UnusedNode>>,
    /// What the ConfigMap holds, once it has been read.
    pub(super) stored_learned: Option<CopyOnWrite<Learned>>,
    /// Changes whenever a pod that could not be placed deserves another try.
    pub(super) supply_revision: u64,
    /// For the names of claims.
    pub(super) rng: Rng,
}

impl Memory {
    /// The memory of a leader that has just begun, which is also all that a replica knows that does not lead.
    pub fn new(seed: u64, now: Timestamp) -> Self {
        Self {
            backoff: LaunchBackoff::default(),
            moves: Moves::default(),
            bindings: Bindings::default(),
            began: now,
            start: Start::default(),
            plans: Plans::default(),
            pending_pods: PendingPods::default(),
            headroom: Headroom::default(),
            request_verdicts: Verdicts::default(),
            search: Search::default(),
            loads: Loads::default(),
            sent_deletion_costs: SentCosts::default(),
            evictions: Evictions::default(),
            repeats: CopyOnWrite::default(),
            collected: Collected::default(),
            hosts: CopyOnWrite::default(),
            unused_nodes: CopyOnWrite::default(),
            stored_learned: None,
            supply_revision: 0,
            rng: Rng::with_seed(seed),
        }
    }

    /// Takes in a change that the Store has just made.
    pub fn note(&mut self, change: &Change, store: &Store, now: Timestamp) {
        match change {
            Change::Pod { old, new } => self.evictions.note_pod(store, old.as_deref(), new.as_deref(), now),
            Change::Claim { old: Some(old), new: Some(new) } => {
                self.backoff.note_progress(old, new);
                if old.deleted_at.is_none() && new.deleted_at.is_some() {
                    self.repeats.note_deleted(store, new);
                }
                if new.is_leaving() {
                    self.moves.withdraw_approval(&new.id);
                }
            }
            Change::Claim { old: Some(old), new: None } => {
                self.hosts.forget(&HostId::Claim(old.id.clone()));
                self.unused_nodes.forget(&old.id);
                self.collected.forget(&old.id);
                self.repeats.forget_claim(&old.id);
                self.loads.note_claim_gone(old, now);
                self.moves.withdraw_approval(&old.id);
            }
            Change::Host(host @ HostId::Node(_)) if !store.fleet.is_own(host) => drop(self.hosts.forget(host)),
            Change::NodeDied(id) => self.backoff.note_death(store, id, now),
            Change::Pool(id) => {
                self.backoff.reset(id);
                self.repeats.note_called_off(id);
            }
            Change::Supply | Change::Resumed => self.supply_revision += 1,
            _ => {}
        }
    }

    /// Something has happened by which consolidation or replacement might come out differently.
    pub fn note_fleet_change(&mut self, now: Timestamp) {
        self.search.note_change(now);
    }

    /// A pod has found no node, or has landed wherever its scheduler liked. A batch waits for such events to stop.
    pub fn note_scheduling_event(&mut self) {
        self.pending_pods.scheduling_events += 1;
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.evictions.forget_old(now);
    }
}
