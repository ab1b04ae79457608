//! Every host's room and every unbound pod, kept current one change at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use jiff::Timestamp;

use super::glance::{Glance, Glances, NodeKey, Scatter};
use super::grants::Grants;
use super::movers::Movers;
use super::refusals::Refusals;
use super::room::{Fate, Hold, Occupants, Room, Site};
use super::split::Splits;
use super::tally::Tally;
use crate::model::{
    CopyOnWrite, Host, HostId, Name, Pod, PodGroup, PodSet, ReservedPods, Resources, Role, Scheduling, Shape, ShapeKey,
};

#[derive(Clone, Debug, Default)]
pub struct Board {
    /// The hash maps serve lookups alone; whatever is iterated is ordered.
    pub(super) rooms: CopyOnWrite<HashMap<HostId, CopyOnWrite<Room>>>,
    by_node: CopyOnWrite<HashMap<Name, HostId>>,
    /// Kept current by [`Board::recount`].
    pub(super) glances: CopyOnWrite<Glances>,
    hosts: CopyOnWrite<BTreeSet<HostId>>,
    /// Pods on nodes that are not known, since the watches run apart.
    strays: CopyOnWrite<HashMap<Name, Occupants>>,
    /// Hosts with a hold or a bar.
    pub(super) active: CopyOnWrite<BTreeSet<HostId>>,
    pub(super) with_headroom: CopyOnWrite<BTreeSet<HostId>>,
    pub(super) waiting: CopyOnWrite<BTreeMap<ShapeKey, Waiting>>,
    pub(super) scatter: CopyOnWrite<Scatter>,
    pub(super) splits: CopyOnWrite<Splits>,
    /// Hosts whose fate is not to stay.
    pub(super) doomed: CopyOnWrite<BTreeSet<HostId>>,
    pub(super) movers: Arc<Movers>,
    /// When a pod was last on its way from one host to another.
    pub(super) last_move: Timestamp,
    pub(super) grants: CopyOnWrite<Grants>,
    pub(super) refusals: CopyOnWrite<Refusals>,
    /// By UID: since when a pod has waited because its split rules spot out.
    pub(super) kept_off_spot: CopyOnWrite<HashMap<Name, Timestamp>>,
}

/// The unbound pods of one shape.
#[derive(Clone, Debug)]
pub(super) struct Waiting {
    pub shape: Arc<Shape>,
    /// By UID: whether the scheduler has found no node for it.
    pub pods: BTreeMap<Name, bool>,
}

impl Board {
    pub fn set_site(&mut self, id: &HostId, site: Site) {
        if self.rooms.get(id).is_some_and(|room| room.site == site) {
            return;
        }
        self.unlink_node(id);
        if let Some(previous) = site.node_name.as_ref().and_then(|name| self.by_node.get(name)).cloned() {
            self.unlink_node(&previous);
        }
        self.hosts.insert(id.clone());
        let room = self.rooms.entry(id.clone()).or_default();
        if let Some(name) = &site.node_name {
            room.occupants = self.strays.remove(name).unwrap_or_default();
            self.by_node.insert(name.clone(), id.clone());
        }
        if site.fate == Fate::Stays {
            self.doomed.remove(id);
        } else {
            self.doomed.insert(id.clone());
        }
        if !site.is_capacity() {
            room.hold = None;
        }
        room.site = site;
        self.recount(id);
    }

    pub fn remove_site(&mut self, id: &HostId) {
        self.unlink_node(id);
        self.rooms.remove(id);
        self.hosts.remove(id);
        self.active.remove(id);
        self.with_headroom.remove(id);
        self.doomed.remove(id);
    }

    fn unlink_node(&mut self, id: &HostId) {
        let Some(room) = self.rooms.get_mut(id) else { return };
        let Some(name) = room.site.node_name.take() else { return };
        self.by_node.remove(&name);
        self.glances.remove(&NodeKey::of(&name));
        let occupants = mem::take(&mut room.occupants);
        if !occupants.staying.is_empty() || !occupants.leaving.is_empty() {
            self.strays.insert(name, occupants);
        }
    }

    /// Takes in a pod's creation, change or deletion.
    pub fn update_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>, now: Timestamp) {
        if let Some(pod) = old {
            self.count_pod(pod, false);
        }
        if let Some(pod) = new {
            self.count_pod(pod, true);
        }
        let Some(pod) = new.or(old) else { return };
        let still_unbound =
            new.is_some_and(|pod| is_waiting(pod) || matches!(pod.scheduling, Scheduling::Nominated(_)));
        if !still_unbound {
            self.refusals.forget(pod.shape.key, &pod.uid);
            self.kept_off_spot.remove(&pod.uid);
            match new.map(|pod| &pod.scheduling) {
                Some(Scheduling::Bound(_)) => self.fulfil_grant(&pod.uid, now),
                _ => self.revoke_grant(&pod.uid),
            }
        }
    }

    fn count_pod(&mut self, pod: &Pod, present: bool) {
        if let Scheduling::Bound(node) = &pod.scheduling {
            self.count_occupant(pod, node, present);
        } else if is_waiting(pod) {
            let new = || Waiting { shape: pod.shape.clone(), pods: BTreeMap::new() };
            let waiting = self.waiting.entry(pod.shape.key).or_insert_with(new);
            if present {
                waiting.pods.insert(pod.uid.clone(), pod.scheduling == Scheduling::Unschedulable);
            } else {
                waiting.pods.remove(&pod.uid);
            }
            if waiting.pods.is_empty() {
                self.waiting.remove(&pod.shape.key);
            }
        }
    }

    fn count_occupant(&mut self, pod: &Pod, node: &Name, present: bool) {
        let count = |tally: &mut Tally| if present { tally.add(&pod.shape, 1) } else { tally.remove_one(&pod.shape) };
        let host = self.by_node.get(node).cloned();
        let occupants = match host.as_ref().and_then(|id| self.rooms.get_mut(id)) {
            Some(room) => &mut room.occupants,
            None => self.strays.entry(node.clone()).or_default(),
        };
        if pod.deleted_at.is_some() {
            count(&mut occupants.leaving);
        } else {
            count(&mut occupants.staying);
            self.scatter.count(pod.shape.key, NodeKey::of(node), present);
            if pod.shape.split.is_some() {
                self.splits.count(&pod.shape, node, present);
            }
        }
        if pod.pins_its_node() {
            occupants.pinning = occupants.pinning.saturating_add_signed(if present { 1 } else { -1 });
        }
        match host {
            Some(id) => self.recount(&id),
            None if occupants.staying.is_empty() && occupants.leaving.is_empty() => drop(self.strays.remove(node)),
            None => {}
        }
    }

    /// Takes in reservations that were stored on a claim, unless newer ones are known.
    pub fn load(&mut self, id: &HostId, stored: &ReservedPods, now: Timestamp) {
        let Some(room) = self.rooms.get_mut(id) else { return };
        if room.site.open && !room.site.dead && room.last_plan < Some(stored.since) {
            room.last_plan = Some(stored.since);
            room.hold = Some(Hold::new(stored.since, stored.targets.clone(), now));
            self.active.insert(id.clone());
            self.recount(id);
        }
    }

    /// Adds slots for these pods. Slots that are not open lapse, since the plan took their room to be free.
    pub fn reserve(&mut self, id: &HostId, pods: &[PodSet], now: Timestamp) {
        let Some(room) = self.rooms.get(id) else { return };
        let mut targets = BTreeMap::new();
        for PodSet { shape, count } in room.open.iter().chain(pods) {
            *targets.entry(shape.key).or_insert_with(|| room.present(shape.key)) += count;
        }
        // Another replica's clock may have been ahead.
        let after_last = room.last_plan.and_then(|last| last.checked_add(jiff::SignedDuration::from_millis(1)).ok());
        self.load(id, &ReservedPods { since: after_last.map_or(now, |after| after.max(now)), targets }, now);
    }

    /// What should be stored for this host.
    pub fn reservations(&self, id: &HostId) -> Option<ReservedPods> {
        let hold = self.rooms.get(id)?.hold.as_ref()?;
        Some(ReservedPods { since: hold.since, targets: hold.targets.clone() })
    }

    /// Whether workload pods run on this host or are on their way to it, or it holds headroom.
    pub fn is_in_use(&self, id: &HostId) -> bool {
        self.is_awaited(id) || self.rooms.get(id).is_some_and(|room| room.has_workload() || !room.headroom.is_empty())
    }

    /// Whether pods are on their way to this host.
    pub fn is_awaited(&self, id: &HostId) -> bool {
        self.rooms.get(id).is_some_and(|room| {
            let is_between_pods =
                room.hold.as_ref().is_some_and(|hold| hold.awaited_at.is_some_and(|at| at <= self.last_move));
            !room.open.is_empty() || !room.granted.is_empty() || is_between_pods
        })
    }

    /// The hosts that have an open slot for this shape.
    pub fn hosts_awaiting(&self, key: ShapeKey) -> impl Iterator<Item = &HostId> {
        self.active_rooms().filter(move |(_, room)| room.open.count(key) > 0).map(|(id, _)| id)
    }

    /// The pods that are bound to this host and not terminating, and those that its open slots wait for.
    pub fn pods_at(&self, id: &HostId) -> (Vec<PodSet>, Vec<PodSet>) {
        let listed = |tally: &Tally| tally.iter().cloned().collect();
        self.rooms.get(id).map(|room| (listed(&room.occupants.staying), listed(&room.open))).unwrap_or_default()
    }

    /// For each shape whose pods wait for the scheduler or for room: the UID of one, and how many there are.
    pub fn waiting(&self) -> impl Iterator<Item = (&Name, usize)> {
        self.waiting.values().filter_map(|waiting| Some((waiting.pods.keys().next()?, waiting.pods.len())))
    }

    pub fn host(&self, id: &HostId) -> Option<Host> {
        Some(self.rooms.get(id)?.to_host(id))
    }

    /// What the pods that are bound to this node request: all of them, and those of DaemonSets.
    pub fn requests_on(&self, node: &str) -> (Resources, Resources) {
        let Some((_, Room { occupants, .. })) = self.room_on(node) else { return Default::default() };
        let daemons =
            occupants.staying.iter().chain(occupants.leaving.iter()).filter(|it| it.shape.role == Role::Daemon);
        (
            occupants.staying.requests().clone() + occupants.leaving.requests(),
            daemons.map(|it| it.shape.requests.times(it.count)).sum(),
        )
    }

    pub fn site(&self, id: &HostId) -> Option<&Site> {
        self.rooms.get(id).map(|room| &room.site)
    }

    pub fn host_of(&self, node: &str) -> Option<&HostId> {
        self.by_node.get(node)
    }

    pub fn hosts(&self) -> impl Iterator<Item = Host> {
        self.hosts.iter().filter_map(|id| Some(self.rooms.get(id)?.to_host(id)))
    }

    /// Pods that the scheduler cannot place, or whose host is going, and that have neither a grant nor a slot.
    pub fn pending(&mut self) -> Vec<PodSet> {
        let open = self.match_slots_to_pods();
        let mut wanting = self.movers.needy.clone();
        for Waiting { shape, .. } in self.waiting.values() {
            wanting.add(shape, self.unschedulable(shape.key).count() as u32);
        }
        let lacking =
            |pods: &PodSet| PodSet { count: pods.count.saturating_sub(open.count(pods.shape.key)), ..pods.clone() };
        wanting.iter().map(lacking).filter(|pods| pods.count > 0).collect()
    }

    /// The UIDs of this shape's pods that the scheduler cannot place.
    pub fn unschedulable(&self, key: ShapeKey) -> impl Iterator<Item = &Name> {
        let pods = self.waiting.get(&key).into_iter().flat_map(|waiting| &waiting.pods);
        pods.filter(|(uid, unschedulable)| **unschedulable && !self.grants.has(uid)).map(|(uid, _)| uid)
    }

    /// How many pods wait for the scheduler or for room.
    pub fn unbound(&self) -> usize {
        self.waiting.values().map(|waiting| waiting.pods.len()).sum()
    }

    pub fn has_waiting_group(&self) -> bool {
        self.waiting.values().any(|waiting| PodGroup::of(&waiting.shape).is_some())
    }

    /// How many of this shape's pods could use a slot.
    pub(super) fn ungranted(&self, key: ShapeKey) -> u32 {
        let pods = self.waiting.get(&key).map_or(0, |waiting| waiting.pods.len() as u32);
        pods.saturating_sub(self.grants.count(key))
    }

    pub(super) fn glance(&self, node: &str) -> Option<&Glance> {
        self.glances.get(&NodeKey::of(node))
    }

    pub(super) fn room_on(&self, node: &str) -> Option<(&HostId, &Room)> {
        self.room(self.by_node.get(node)?)
    }

    fn room(&self, id: &HostId) -> Option<(&HostId, &Room)> {
        self.rooms.get_key_value(id).map(|(id, room)| (id, &**room))
    }

    pub(super) fn active_rooms(&self) -> impl Iterator<Item = (&HostId, &Room)> {
        self.active.iter().filter_map(|id| self.room(id))
    }

    pub(super) fn recount(&mut self, id: &HostId) {
        let Some(room) = self.rooms.get_mut(id) else { return };
        room.recount(|key| self.waiting.get(&key).map(|waiting| &waiting.shape).or_else(|| self.movers.all.shape(key)));
        if let Some(name) = &room.site.node_name {
            self.glances.insert(NodeKey::of(name), Glance::of(room));
        }
    }
}

/// A new node can help only a workload's pod.
fn is_waiting(pod: &Pod) -> bool {
    pod.is_live_workload() && matches!(pod.scheduling, Scheduling::Queued | Scheduling::Unschedulable)
}
