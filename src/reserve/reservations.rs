//! Keeps the nodes' room and the unbound pods in step, one change at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::bindings::Bindings;
use super::expiry::Expiry;
use super::node_info::NodeReservation;
use super::rescheduling::PodsToReschedule;
use super::{
    AssumedPod, AssumedPods, Bookings, ExpectedNode, NodeInfo, NodeKey, Nodes, Notice, PodCounts, UnboundPods,
};
use crate::model::{CopyOnWrite, HostId, Name, Pod, PodGroup, PodSet, ReservedPods, Scheduling, ShapeKey};

#[derive(Clone, Debug, Default)]
pub struct Reservations {
    pub nodes: Nodes,
    pub unbound: UnboundPods,
    pub assumed: CopyOnWrite<AssumedPods>,
    pub bookings: CopyOnWrite<Bookings>,
    /// As of the last [`Self::match_slots_to_pods`].
    pub(super) to_reschedule: Arc<PodsToReschedule>,
    /// When a pod was last on its way from one host to another.
    pub(super) last_rescheduling: Timestamp,
    /// Pods that drains have evicted or detached, and whose successors have not come.
    pub(super) departed: CopyOnWrite<PodCounts>,
    pub(super) bindings: Bindings,
    /// If, as of the last sweep, a scheduler was late to bind pods to nodes of its own choice: when it may have chosen
    /// the first of those nodes.
    pub bindings_late_since: Option<Timestamp>,
}

impl Reservations {
    /// Whether pods are on their way to this host.
    pub fn is_awaited(&self, id: &HostId) -> bool {
        self.nodes.get(id).is_some_and(|info| {
            // Between an evicted pod and its successor, no pod waits for the slot.
            let awaited_at = info.reservation.as_ref().and_then(|reservation| reservation.awaited_at);
            let awaits_successor = awaited_at.is_some_and(|at| at <= self.last_rescheduling);
            !info.open_slots.is_empty() || !info.assumed.is_empty() || awaits_successor
        })
    }

    /// Whether workload pods run on this host or are on their way to it, or it holds headroom.
    pub fn is_in_use(&self, id: &HostId) -> bool {
        self.is_awaited(id) || self.nodes.get(id).is_some_and(|info| info.has_workload() || !info.headroom.is_empty())
    }

    /// What the host's claim should store, so that other replicas and later leaders know the reservation.
    pub fn to_store(&self, id: &HostId) -> Option<ReservedPods> {
        let reservation = self.nodes.get(id)?.reservation.as_ref()?;
        Some(ReservedPods { since: reservation.since, targets: reservation.targets.clone() })
    }

    /// The pods that the scheduler cannot place, whose node is going or that are booked, and that are neither assumed
    /// nor have a slot. It is exact only after [`Self::match_slots_to_pods`].
    pub fn pending(&self) -> Vec<PodSet> {
        let mut in_need = self.to_reschedule.in_need.clone();
        self.bookings.awaited.iter().for_each(|pods| in_need.add(&pods.shape, pods.count));
        let shapes = || self.unbound.by_shape().map(|(shape, ..)| (shape, PodGroup::of(shape)));
        let is_refused = |key| self.unschedulable(key).next().is_some();
        let refused: BTreeSet<_> =
            shapes().filter_map(|(shape, group)| group.filter(|_| is_refused(shape.key))).collect();
        for (shape, group) in shapes() {
            // A gang scheduler leaves unbound the pods that fit, whose room would otherwise be planned for the others.
            let count = match group.is_some_and(|group| refused.contains(&group)) {
                true => self.unassumed(shape.key),
                false => self.unschedulable(shape.key).count() as u32,
            };
            in_need.add(shape, count);
        }
        let mut open = BTreeMap::<ShapeKey, u32>::new();
        for slots in self.nodes.reserved().flat_map(|(_, info)| info.open_slots.iter()) {
            *open.entry(slots.shape.key).or_default() += slots.count;
        }
        let without_slot = |pods: &PodSet| PodSet {
            count: pods.count.saturating_sub(open.get(&pods.shape.key).copied().unwrap_or(0)),
            shape: pods.shape.clone(),
        };
        in_need.iter().map(without_slot).filter(|pods| pods.count > 0).collect()
    }

    /// The UIDs of this shape's pods that the scheduler cannot place.
    pub fn unschedulable(&self, key: ShapeKey) -> impl Iterator<Item = &Name> {
        self.unbound.unschedulable(key).filter(|uid| !self.assumed.contains(uid))
    }

    /// How many of this shape's unbound pods could use a slot.
    pub fn unassumed(&self, key: ShapeKey) -> u32 {
        self.unbound.count(key).saturating_sub(self.assumed.count(key))
    }

    /// `None` removes the host. A node that loses or gains its claim becomes another host, to which the pods that are on
    /// their way there go along.
    pub fn set_node(&mut self, id: &HostId, node: Option<ExpectedNode>) {
        let Some(node) = node else { return self.nodes.remove(id) };
        if self.nodes.get(id).is_none_or(|info| info.node != node) {
            let new_name = node.node_name.as_deref().filter(|name| self.nodes.host_of(name) != Some(id));
            let on_their_way = new_name.map(|name| self.assumed.on(NodeKey::of(name))).unwrap_or_default();
            on_their_way.iter().for_each(|(uid, _)| self.forget_assumed(uid));
            self.nodes.link(id, &node);
            self.edit(id, |info| {
                info.reservation.take_if(|_| !node.is_capacity());
                info.node = node;
            });
            for (uid, pod) in on_their_way {
                self.assume(uid, AssumedPod { host: Some(id.clone()), ..pod });
            }
        }
    }

    /// Takes in a pod's creation, change or deletion.
    pub fn update_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>, now: Timestamp) {
        if let Some(pod) = old.filter(|_| new.is_some_and(|new| new.node().is_some()))
            && let Some(waiting) = self.unbound.get(pod.shape.key, &pod.uid)
            && self.assumed.get(&pod.uid).is_none_or(|assumed| !assumed.is_tenons)
        {
            self.bindings.note(&pod.shape.scheduler, waiting.since, now);
        }
        for (pod, is_present) in [(old, false), (new, true)] {
            let Some(pod) = pod else { continue };
            if let Some(node) = pod.node() {
                if let Some(id) = self.nodes.count_bound(pod, node, is_present) {
                    self.edit(&id, |info| info.bound.count(pod, is_present));
                }
            } else if UnboundPods::would_include(pod) && is_present {
                self.unbound.insert(pod, now);
            } else if UnboundPods::would_include(pod) {
                self.unbound.remove(pod);
            }
        }
        match (new, old) {
            (Some(pod), _) if pod.node().is_some() => drop(self.stop_assuming(&pod.uid, Some(now))),
            (Some(pod), _) if Self::awaits_binding(pod) || pod.deleted_at.is_none() && self.is_admitted(pod) => {}
            (Some(pod), _) | (None, Some(pod)) => self.forget_assumed(&pod.uid),
            (None, None) => {}
        }
        match (old, new) {
            (Some(old), new) => self.note_departure(old, new),
            (None, new) => new.into_iter().for_each(|pod| self.note_arrival(pod)),
        }
        new.into_iter().for_each(|pod| self.note_consumer(pod));
    }

    /// Whether the scheduler may still bind this pod.
    pub fn awaits_binding(pod: &Pod) -> bool {
        UnboundPods::would_include(pod) || matches!(pod.scheduling, Scheduling::Nominated(_))
    }

    /// Takes in the reservation that a claim stores, unless a newer one is known.
    pub fn load(&mut self, id: &HostId, stored: &ReservedPods, now: Timestamp) {
        let is_newer = |info: &NodeInfo| info.node.open && !info.node.dead && info.last_plan < Some(stored.since);
        if self.nodes.get(id).is_some_and(is_newer) {
            self.edit(id, |info| {
                info.last_plan = Some(stored.since);
                let booted_at = info.reservation.as_ref().and_then(|earlier| earlier.booted_at);
                info.reservation = Some(NodeReservation {
                    booted_at,
                    ..NodeReservation::new(stored.since, stored.targets.clone(), now)
                });
            });
        }
    }

    /// Adds slots for these pods. Dormant slots end, since the plan took their room to be free.
    pub fn reserve(&mut self, id: &HostId, pods: &[PodSet], now: Timestamp) {
        let Some(info) = self.nodes.get(id).filter(|_| !pods.is_empty()) else { return };
        let mut targets = BTreeMap::new();
        for PodSet { shape, count } in info.open_slots.iter().chain(pods) {
            *targets.entry(shape.key).or_insert_with(|| info.present(shape.key)) += count;
        }
        // Another replica's clock may have been ahead.
        let after_last = info.last_plan.and_then(|last| last.checked_add(SignedDuration::from_millis(1)).ok());
        self.load(id, &ReservedPods { since: after_last.map_or(now, |after| after.max(now)), targets }, now);
    }

    pub fn drop_slots(&mut self, id: &HostId, shape: ShapeKey) {
        self.edit(id, |info| info.reservation.as_mut()?.targets.remove(&shape));
    }

    /// Ends the host's reservation if no pod waits for any of its slots.
    pub fn end_if_unwanted(&mut self, id: &HostId) {
        self.edit(id, |info| info.reservation.take_if(|_| info.open_slots.is_empty()));
    }

    pub fn add_headroom(&mut self, id: &HostId, pods: &[PodSet]) {
        if !pods.is_empty() {
            self.nodes.edit(id, |info| pods.iter().for_each(|pods| info.headroom.add(&pods.shape, pods.count)));
        }
    }

    pub fn set_headroom(&mut self, id: &HostId, headroom: PodCounts) {
        self.nodes.edit(id, |info| info.headroom = headroom);
    }

    /// Counts the pod on its host until its binding shows, or is no longer expected.
    pub fn assume(&mut self, uid: Name, pod: AssumedPod) {
        self.forget_assumed(&uid);
        if let Some(id) = &pod.host {
            self.edit(id, |info| info.assumed.add(&pod.shape, 1));
        }
        self.change_swapped_target(&pod, -1);
        let node = pod.host.as_ref().and_then(|id| self.nodes.get(id)?.node.node_name.as_deref()).map(NodeKey::of);
        self.assumed.insert(uid, pod, node);
    }

    /// The pod was not bound where it was sent, so it gets back any slot that it gave up.
    pub fn forget_assumed(&mut self, uid: &str) {
        if let Some(pod) = self.stop_assuming(uid, None) {
            self.change_swapped_target(&pod, 1);
        }
    }

    fn is_admitted(&self, pod: &Pod) -> bool {
        self.assumed.get(&pod.uid).is_some_and(|assumed| assumed.is_admitted)
    }

    fn stop_assuming(&mut self, uid: &str, bound_at: Option<Timestamp>) -> Option<AssumedPod> {
        let pod = self.assumed.contains(uid).then(|| self.assumed.remove(uid, bound_at))??;
        if let Some(id) = &pod.host {
            self.edit(id, |info| info.assumed.remove(&pod.shape, 1));
        }
        Some(pod)
    }

    fn change_swapped_target(&mut self, pod: &AssumedPod, change: i32) {
        let Some(id) = &pod.swapped_from else { return };
        self.edit(id, |info| {
            let target = info.reservation.as_mut()?.targets.get_mut(&pod.shape.key)?;
            *target = target.saturating_add_signed(change);
            Some(())
        });
    }

    /// Leaves each shape no more open slots than it has pods to fill them. Working hosts keep theirs first.
    ///
    /// This visits every reserved host, which is too dear for each pod that changes. It runs on every sweep, and before
    /// a decision that reads slots.
    pub fn match_slots_to_pods(&mut self) {
        self.to_reschedule = Arc::new(PodsToReschedule::on(&self.nodes));
        let hosts = self.nodes.reserved().map(|(id, info)| (!info.node.working, id.clone())).sorted();
        let mut matched = BTreeMap::<ShapeKey, u32>::new();
        for (_, id) in hosts {
            let Some(info) = self.nodes.get(&id) else { continue };
            let pods_left = |key| {
                let pods = self.unassumed(key) + self.to_reschedule.all.count(key) + self.bookings.awaited(key);
                pods.saturating_sub(matched.get(&key).copied().unwrap_or(0))
            };
            let shapes = info.reservation.iter().flat_map(|reservation| reservation.targets.keys());
            let surplus = shapes.map(|key| (*key, info.unfilled(*key).saturating_sub(pods_left(*key))));
            let dormant = surplus.filter(|(_, slots)| *slots > 0).collect();
            if !info.is_open_but_for(&dormant) {
                self.edit(&id, |info| info.reservation.as_mut().map(|reservation| reservation.dormant = dormant));
            }
            for slots in self.nodes.get(&id).into_iter().flat_map(|info| info.open_slots.iter()) {
                *matched.entry(slots.shape.key).or_default() += slots.count;
            }
        }
    }

    /// For after a time in which no node was registered and no pod steered, which is no fault of the slots'.
    pub fn excuse_unused_slots(&mut self, now: Timestamp) {
        for id in self.nodes.reserved().map(|(id, _)| id.clone()).collect_vec() {
            self.nodes.edit(&id, |info| {
                info.reservation.iter_mut().for_each(|it| (it.usable_since, it.excused_at) = (now, now))
            });
        }
    }

    /// Ends what time and vanished pods have made pointless. To be called about once a second.
    pub fn sweep(&mut self, now: Timestamp) -> Vec<Notice> {
        for uid in self.assumed.expired(&self.unbound, now) {
            self.forget_assumed(&uid);
        }
        self.match_slots_to_pods();
        if !self.to_reschedule.all.is_empty() {
            self.last_rescheduling = now;
        }
        self.bindings.forget_old(now);
        let late = self.unbound.iter().filter_map(|(shape, uid, pod)| {
            let since = match self.assumed.get(uid) {
                Some(assumed) => assumed.filtered_at.filter(|_| assumed.host.is_none()),
                None => Some(pod.since).filter(|_| !pod.is_unschedulable),
            };
            since.filter(|since| self.bindings.may_be_late(&shape.scheduler, *since, now))
        });
        self.bindings_late_since = late.min();
        self.forget_departed();
        let expiry = Expiry::at(self, now);
        let mut notices = Vec::new();
        for id in self.nodes.reserved().map(|(id, _)| id.clone()).collect_vec() {
            notices.extend(self.nodes.edit(&id, |info| expiry.update(&id, info)).flatten());
            if self.nodes.get(&id).is_some_and(|info| info.reservation.is_none()) {
                self.edit(&id, |_| ());
            }
        }
        notices
    }

    /// Changes a node, and counts its free room and its open slots again.
    pub(super) fn edit<T>(&mut self, id: &HostId, change: impl FnOnce(&mut NodeInfo) -> T) {
        self.nodes.edit(id, |info| {
            change(info);
            let not_created = |key| self.to_reschedule.all.shape(key).or_else(|| self.bookings.awaited.shape(key));
            info.recount(|key| self.unbound.shape(key).or_else(|| not_created(key)));
        });
    }
}
