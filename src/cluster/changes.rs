//! What follows from each change of the Store: for the reservations, for the leader's memory, and for who is woken.

use itertools::{Itertools, chain};
use jiff::{SignedDuration, Timestamp};

use super::{Cluster, Term};
use crate::decide::{Task, View, expected_node, pod_labels};
use crate::model::{HostId, Name, Pod, Role, Scheduling};
use crate::reserve::{ExpectedNode, Reservations};
use crate::store::{Change, Event, Store};

/// Nodes often begin to drain together, and one look at their pods serves them all.
const DRAINS_GATHER_FOR: SignedDuration = SignedDuration::from_millis(250);
const NODE_SHOWS_WITHIN: SignedDuration = SignedDuration::from_secs(30);

impl Cluster {
    pub fn apply(&mut self, mut event: Event, now: Timestamp) -> Vec<Change> {
        if let Event::Pod(pod) = &mut event {
            self.view.config.policy.add_default_spread(&mut pod.shape);
        }
        let changes = self.view.store.apply(event, now);
        for change in &changes {
            match change {
                Change::Pod { old, new } => self.update_pod(old.as_deref(), new.as_deref(), now),
                // Another claim of the same name inherits no reservation.
                Change::Claim { old: Some(old), new: None } => {
                    self.view.reservations.set_node(&HostId::Claim(old.id.clone()), None);
                }
                Change::Host(host) => self.refresh_host(host, now),
                Change::Request(key) => self.refresh_booking(key),
                Change::Resumed => self.view.reservations.excuse_unused_slots(now),
                Change::ExtenderCalls => {
                    self.view.extender.detection.note_shared(self.view.store.steering.extender_calls.clone())
                }
                _ => {}
            }
            if let Some(term) = &mut self.term {
                self.lifecycles.note(change, now);
                term.memory.note(change, &self.view.store, now);
                term.wake_for(change, &self.view.store, now);
            }
        }
        changes
    }

    /// Brings what the reservations expect of the host up to date with the Store and the moves.
    pub(super) fn refresh_host(&mut self, host: &HostId, now: Timestamp) {
        let View { store, reservations, .. } = &mut self.view;
        let node = expected_node(store, self.term.as_ref().map(|term| &term.memory.moves), host, now);
        if let Some(term) = self.term.as_mut().filter(|_| node.as_ref().is_some_and(ExpectedNode::is_disrupting)) {
            term.queue.wake(Task::PendingPods, now + DRAINS_GATHER_FOR);
        }
        let old = reservations.nodes.get(host).map(|info| &info.node);
        if let Some((term, new)) = self.term.as_mut().zip(node.as_ref())
            && let Some(name) = new.node_name.as_ref().filter(|_| old.is_none_or(|old| !old.looks_like(new)))
        {
            term.memory.bindings.recent_changes.note_edit(name, now);
        }
        reservations.set_node(host, node);
        if let HostId::Claim(id) = host
            && let Some(stored) = store.fleet.claim(id).and_then(|claim| claim.reservations.as_ref())
        {
            reservations.load(host, stored, now);
        }
    }

    /// Brings the room that is booked for a ProvisioningRequest up to date with the Store.
    fn refresh_booking(&mut self, key: &Name) {
        let View { store, reservations, .. } = &mut self.view;
        let active = store.requests.get(key).filter(|it| it.request.is_active());
        let pods = active.and_then(|it| store.requests.pods(it, &store.namespaces).ok()).unwrap_or_default();
        if reservations.set_booking(key, pods)
            && let Some(name) = active.map(|it| Some(&it.request.name))
            && store.pods.shapes().any(|shape| shape.consumes.as_ref() == name)
        {
            let consumers = store.pods.all().filter(|pod| pod.shape.consumes.as_ref() == name);
            consumers.sorted_by_key(|pod| &pod.uid).for_each(|pod| reservations.note_consumer(pod));
        }
    }

    pub(super) fn wake_host(&mut self, host: &HostId, now: Timestamp) {
        if let Some(term) = &mut self.term {
            term.wake_host(host, &self.view.store, now);
        }
    }

    fn update_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>, now: Timestamp) {
        let View { config, reservations, extender, .. } = &mut self.view;
        let assumed = new.and_then(|pod| reservations.assumed.get(&pod.uid));
        let (was_assumed, was_filtered) = (assumed.is_some(), assumed.is_some_and(|it| it.filtered_at.is_some()));
        reservations.update_pod(old, new, now);
        if let Some(term) = self.term.as_mut().filter(|_| config.may_bind()) {
            term.memory.bindings.note_pod(config, reservations, (old, new), now);
        }
        if let Some(old) =
            old.filter(|old| Reservations::awaits_binding(old) && !new.is_some_and(Reservations::awaits_binding))
        {
            extender.forget_pod(old);
        }

        let before = old.map(|pod| &pod.scheduling);
        let Some(pod) = new.filter(|pod| before != Some(&pod.scheduling)) else { return };
        let is_scheduling_event = match pod.scheduling {
            Scheduling::Unschedulable => pod.is_live_workload(),
            Scheduling::Bound(_) if before.is_some() && !was_filtered => {
                extender.detection.note_binding(&pod.shape.scheduler, now);
                !was_assumed && pod.shape.role == Role::Workload && before == Some(&Scheduling::Unschedulable)
            }
            _ => false,
        };
        if let Some(term) = self.term.as_mut().filter(|_| is_scheduling_event) {
            term.memory.note_scheduling_event();
            term.queue.wake(Task::PendingPods, now);
        }
    }
}

impl Term {
    fn wake_for(&mut self, change: &Change, store: &Store, now: Timestamp) {
        match change {
            Change::Pod { old, new } => {
                let nodes = chain(new, old).filter_map(|pod| match &pod.scheduling {
                    Scheduling::Bound(node) | Scheduling::Nominated(node) => Some(node),
                    _ => None,
                });
                nodes.dedup().for_each(|node| self.wake_host(&store.fleet.host_of(node), store, now));
                if let Some(pod) = new.as_ref().filter(|pod| pod.has_pool_label_from_tenon) {
                    // The watch on nodes may be behind the one on pods.
                    let is_in_doubt = pod.node().is_some_and(|node| store.fleet.node(node).is_none());
                    if is_in_doubt || pod_labels::correction(store, pod).is_some() {
                        self.queue.wake(Task::PodLabels, if is_in_doubt { now + NODE_SHOWS_WITHIN } else { now });
                    }
                }
            }
            Change::Host(host) => {
                self.wake_host(host, store, now);
                self.queue.wake(Task::Statuses, now);
            }
            Change::Supply => {
                self.queue.wake(Task::PendingPods, now);
                self.queue.wake(Task::Statuses, now);
                self.wake_search(now);
            }
            Change::Guards => self.wake_search(now),
            Change::Learned => self.queue.wake(Task::Learned, now),
            Change::Buffers => self.queue.wake(Task::Buffers, now),
            Change::Request(_) => {
                self.queue.wake(Task::Requests, now);
                self.queue.wake(Task::PendingPods, now);
            }
            Change::Status => self.queue.wake(Task::Statuses, now),
            Change::Pool(_) => self.wake_all(store, now),
            Change::Resumed => {
                self.queue.forget_stale_answers();
                self.wake_all(store, now);
            }
            Change::Claim { .. } | Change::NodeDied(_) | Change::CatalogWanted | Change::ExtenderCalls => {}
        }
    }

    pub(super) fn wake_all(&mut self, store: &Store, now: Timestamp) {
        for task in chain(Task::SINGLE, store.fleet.own_hosts().map(Task::Host)) {
            self.queue.wake(task, now);
        }
        self.memory.note_fleet_change(now);
    }

    /// A host that is no longer Tenon's is woken once more if it is queued, so that its task ends.
    fn wake_host(&mut self, host: &HostId, store: &Store, now: Timestamp) {
        let task = Task::Host(host.clone());
        if store.fleet.is_own(host) || self.queue.contains(&task) {
            self.queue.wake(task, now);
            self.wake_search(now);
        }
    }

    fn wake_search(&mut self, now: Timestamp) {
        self.memory.note_fleet_change(now);
        self.queue.wake(Task::Search, now);
    }
}
