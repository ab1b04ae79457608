//! One replica's whole state, with no I/O and no clock: the [`View`], and while it leads, its [`Memory`] and its queue.
//!
//! The server and the simulation drive it in the same way. They feed it events with [`Cluster::apply`], call
//! [`Cluster::tick`] about twice a second, and perform the [`Job`]s that [`Cluster::poll`] hands out.

mod changes;
mod jobs;
pub mod lifecycles;
mod queue;
mod steering;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use jiff::Timestamp;

pub use self::jobs::Job;
use self::lifecycles::{Lifecycles, StartingPods, Totals};
pub use self::queue::Failed;
use self::queue::WorkQueue;
use crate::decide::binding::Bindings;
use crate::decide::{Config, Inputs, Memory, Task, View, claim};
use crate::model::{CopyOnWrite, HostId};
use crate::reserve::Notice;
use crate::store::Event;

#[derive(Debug)]
pub struct Cluster {
    view: View,
    term: Option<Term>,
    lifecycles: Lifecycles,
}

/// One term of leadership. All of it is dropped with the Lease.
#[derive(Debug)]
struct Term {
    memory: Memory,
    queue: WorkQueue,
}

/// The cluster at one moment, to read for as long as it takes. Making one takes microseconds.
#[derive(Clone, Debug)]
pub struct ClusterCopy {
    pub view: View,
    pub is_leading: bool,
    pub totals: CopyOnWrite<Totals>,
    pub starting_pods: StartingPods,
    pub now: Timestamp,
    memory: Memory,
}

impl ClusterCopy {
    pub fn inputs(&self) -> Inputs<'_> {
        self.view.inputs(&self.memory, self.now)
    }
}

impl Cluster {
    pub fn new(config: Config) -> Self {
        Self { view: View::new(config), term: None, lifecycles: Lifecycles::default() }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn is_leading(&self) -> bool {
        self.term.is_some()
    }

    pub fn copy(&self, now: Timestamp) -> ClusterCopy {
        ClusterCopy {
            view: self.view.clone(),
            is_leading: self.is_leading(),
            totals: self.lifecycles.totals.clone(),
            starting_pods: self.lifecycles.starting.clone(),
            memory: self.term.as_ref().map_or_else(|| Memory::new(0, now), |term| term.memory.clone()),
            now,
        }
    }

    /// A plan takes the room of dormant slots to be free, so it has to know which those are now.
    pub fn copy_to_plan_on(&mut self, now: Timestamp) -> ClusterCopy {
        self.view.reservations.match_slots_to_pods();
        self.copy(now)
    }

    /// `seed` is for the names of claims and for jitter.
    pub fn begin_leading(&mut self, seed: u64, now: Timestamp) {
        let mut queue = WorkQueue::new(seed);
        queue.wake(Task::Start, now);
        let mut memory = Memory::new(seed, now);
        memory.bindings = Bindings::after(self.view.store.steering.leader.as_ref().map(|it| it.steered_by), now);
        self.term = Some(Term { memory, queue });
        self.lifecycles.starting = StartingPods::new(now);
        self.refresh_claims(now);
    }

    pub fn stop_leading(&mut self, now: Timestamp) {
        if let Some(term) = self.term.take() {
            term.memory.bindings.in_flight().for_each(|uid| self.view.reservations.forget_assumed(uid));
        }
        self.apply(Event::PlannedClaimsAbandoned, now);
        for id in self.view.reservations.nodes.with_headroom().map(|(id, _)| id.clone()).collect_vec() {
            self.view.reservations.set_headroom(&id, Default::default());
        }
        self.refresh_claims(now);
    }

    /// The provider's next list of instances will show something urgent.
    pub fn note_provider_news(&mut self, now: Timestamp) {
        if let Some(term) = &mut self.term {
            term.queue.wake(Task::Collect, now);
        }
    }

    /// Takes in that time has passed. Returns what has become of reservations meanwhile.
    pub fn tick(&mut self, now: Timestamp) -> Vec<Notice> {
        self.apply(Event::Tick, now);
        self.refresh_held_drains(now);
        self.view.extender.forget_old(now);
        if let Some(term) = &mut self.term {
            term.memory.forget_old(now);
            term.queue.note_time(now);
        }
        // Bindings are missed while a watch is behind, so no slot expires then.
        let notices = if self.view.may_act() { self.view.reservations.sweep(now) } else { Vec::new() };
        if let Some(term) = self.term.as_mut().filter(|_| self.view.may_act()) {
            term.tick_bindings(&mut self.view, now);
        }
        for notice in &notices {
            if let (Notice::Expired(host, slots), Some(term)) = (notice, &mut self.term) {
                claim::note_expired_slots(&self.view, &mut term.memory, host, slots, now);
            }
            if let Notice::Changed(host) | Notice::Expired(host, _) = notice {
                self.wake_host(host, now);
            }
        }
        notices
    }

    /// Who knows of moves changes with the Lease.
    fn refresh_claims(&mut self, now: Timestamp) {
        for id in self.view.store.fleet.claims().map(|claim| claim.id.clone()).collect_vec() {
            self.refresh_host(&HostId::Claim(id), now);
        }
    }

    /// Time alone may end a pod's protection or bring a deadline near, and a budget may have been edited.
    fn refresh_held_drains(&mut self, now: Timestamp) {
        let View { store, reservations, .. } = &self.view;
        let deleted = store.totals.unsettled().filter(|claim| claim.deleted_at.is_some());
        let is_undisrupted = |host: &HostId| reservations.nodes.get(host).is_some_and(|it| !it.node.is_disrupting());
        for host in deleted.map(|claim| HostId::Claim(claim.id.clone())).filter(is_undisrupted).collect_vec() {
            self.refresh_host(&host, now);
        }
    }
}
