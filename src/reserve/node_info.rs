//! One node's room: what is taken, what is assumed and what is reserved.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::PodCounts;
use crate::model::{
    Host, HostId, LabelSource, Labels, Name, Namespaces, PodSet, Resources, Role, Shape, ShapeKey, Taint,
};
use crate::rules::{self, NodeLike};

/// A node or claim as it will be once it works, without its pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExpectedNode {
    pub node_name: Option<Name>,
    pub labels: Arc<Labels>,
    /// The node's taints, without those that are expected to go.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub attach_limits: BTreeMap<Name, u32>,
    /// The DaemonSets whose pods may still be on their way.
    pub daemons: Vec<Arc<Shape>>,
    /// False while the node boots or is unready.
    pub working: bool,
    /// The node has worked, and has been unready for too long to be counted on.
    pub dead: bool,
    /// False if the node is being removed.
    pub open: bool,
    pub disruption: DisruptionPhase,
    /// Whether the node is to run empty.
    pub is_deletion_candidate: bool,
}

/// How near a node's pods are to being evicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DisruptionPhase {
    #[default]
    Undisrupted,
    /// A move has made room for the node's pods, and may still be called off.
    Chosen,
    /// That room has been ready. Any that is now lacking, since other pods have come, must be found again.
    RoomReady,
    /// The node is being drained, so its pods need room whether or not a move made it.
    Draining,
}

impl ExpectedNode {
    /// Whether the node is neither being removed nor chosen to be.
    pub fn stays(&self) -> bool {
        self.open && !self.is_disrupting()
    }

    /// Whether a move has chosen the node, or it is being drained.
    pub fn is_disrupting(&self) -> bool {
        self.disruption != DisruptionPhase::Undisrupted
    }

    /// Whether the two are alike in their labels and taints, and in whether they work.
    pub fn looks_like(&self, other: &Self) -> bool {
        (self.working, &self.labels, &self.taints) == (other.working, &other.labels, &other.taints)
    }

    /// Whether plans may count on the node's room.
    pub fn is_capacity(&self) -> bool {
        self.stays() && !self.dead
    }
}

impl LabelSource for ExpectedNode {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.label(key)
    }
}

impl NodeLike for ExpectedNode {
    fn name(&self) -> Option<&str> {
        self.node_name.as_deref()
    }

    fn taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter()
    }
}

/// The pods that are bound to one node.
#[derive(Clone, Debug, Default)]
pub struct BoundPods {
    pub staying: PodCounts,
    pub terminating: PodCounts,
    /// How many of the pods keep the node from being consolidated.
    pub pinning: u32,
}

impl BoundPods {
    pub fn all(&self) -> impl Iterator<Item = &PodSet> {
        chain(self.staying.iter(), self.terminating.iter())
    }

    pub fn is_empty(&self) -> bool {
        self.staying.is_empty() && self.terminating.is_empty()
    }
}

/// What plans have reserved on one node. A slot is the room for one pod.
#[derive(Clone, Debug)]
pub struct NodeReservation {
    /// When a plan last added to the reservation.
    pub since: Timestamp,
    /// How many pods of each shape the node is to hold, counting those that are there.
    pub(super) targets: BTreeMap<ShapeKey, u32>,
    /// How many slots of each shape no pod is waiting for.
    pub(super) dormant: BTreeMap<ShapeKey, u32>,
    /// Since when the scheduler has been able to fill the slots.
    pub(super) usable_since: Timestamp,
    /// When the slots last had a reason to be unused.
    pub(super) excused_at: Timestamp,
    /// When the node was last seen not to work. `None` if it has worked for as long as it has had slots.
    pub(super) booted_at: Option<Timestamp>,
    pub(super) taint_reported: bool,
    /// When the reservation last had open slots, unless they are known to be over.
    pub(super) awaited_at: Option<Timestamp>,
}

impl NodeReservation {
    pub(super) fn new(since: Timestamp, targets: BTreeMap<ShapeKey, u32>, now: Timestamp) -> Self {
        Self {
            since,
            targets,
            dormant: BTreeMap::new(),
            usable_since: now,
            excused_at: now,
            booted_at: None,
            taint_reported: false,
            awaited_at: Some(now),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct NodeInfo {
    pub node: ExpectedNode,
    pub bound: BoundPods,
    pub assumed: PodCounts,
    /// Headroom is part of no sum, since real pods may take its room.
    pub headroom: PodCounts,
    pub reservation: Option<NodeReservation>,
    /// The time of the newest reservation that the node ever had, so that a stored copy does not bring it back.
    pub(super) last_plan: Option<Timestamp>,
    /// Shapes that the scheduler did not put here, and until when plans keep them away.
    pub(super) barred: BTreeMap<ShapeKey, Timestamp>,
    /// The slots that have both real room and a waiting pod. Derived, like the next two fields.
    pub open_slots: PodCounts,
    /// DaemonSet pods that have not arrived.
    pub missing_daemons: PodCounts,
    /// What neither bound, assumed nor missing DaemonSet pods take. The room of open slots is part of it.
    pub free: Resources,
}

impl NodeInfo {
    /// How many slots of this shape no pod has taken, whether they are open or dormant.
    pub fn unfilled(&self, key: ShapeKey) -> u32 {
        let target = self.reservation.as_ref().and_then(|reservation| reservation.targets.get(&key));
        target.map_or(0, |target| target.saturating_sub(self.present(key)))
    }

    /// Whether such a pod could take a slot here now. One that looks dormant will do: a pod may ask for a node before
    /// the watch has told of it.
    pub fn has_slot(&self, shape: &Shape) -> bool {
        self.unfilled(shape.key) > 0 && shape.requests.fits_in(&self.free)
    }

    /// Of several nodes with a slot for a pod, the one with the lowest rank gets it.
    pub fn slot_rank(&self, key: ShapeKey) -> impl Ord + use<> {
        (self.open_slots.count(key) == 0, self.present(key))
    }

    /// How many pods of this shape are bound or assumed here.
    pub fn present(&self, key: ShapeKey) -> u32 {
        self.bound.staying.count(key) + self.assumed.count(key)
    }

    /// The pods that run here or are on their way.
    pub fn present_and_awaited(&self) -> impl Iterator<Item = &PodSet> {
        chain!(self.bound.staying.iter(), self.assumed.iter(), self.open_slots.iter())
    }

    pub fn has_workload(&self) -> bool {
        self.present_and_awaited().any(|pods| pods.shape.role == Role::Workload)
    }

    /// A node may be Ready, and still have a taint that no plan knew of.
    pub fn takes_now(&self, shape: &Shape) -> bool {
        self.node.working && rules::untolerated(shape, &self.node.taints).is_none()
    }

    /// Whether a pod that goes here must be counted, since room is kept for others that are still to come.
    pub fn is_reserved(&self) -> bool {
        !self.open_slots.is_empty() || !self.missing_daemons.is_empty()
    }

    /// Whether a ProvisioningRequest has booked room here.
    pub fn is_booked(&self) -> bool {
        self.open_slots.iter().any(|slots| slots.shape.is_booked())
    }

    /// Whether a pod with no slot here can come without displacing a booked pod, or one of this priority or a higher one.
    pub fn can_spare(&self, shape: &Shape, priority: i32, namespaces: &Namespaces) -> bool {
        let reserved = || self.open_slots.iter().filter(|it| it.shape.priority >= priority || it.shape.is_booked());
        let spare = reserved().fold(self.free.clone(), |free, slots| free - &slots.shape.requests.times(slots.count));
        // A node has only so many disks, attachments and devices, and only the planner counts them.
        let competes = |needs: fn(&Shape) -> bool| needs(shape) && reserved().any(|slots| needs(&slots.shape));
        !competes(|it| !it.volume_claims.is_empty())
            && !competes(|it| !it.resource_claims.is_empty())
            && rules::copies_that_fit(shape, &spare, reserved().chain(self.missing_daemons.iter()), namespaces) > 0
    }

    /// The node as the planner sees it.
    pub fn to_host(&self, id: &HostId) -> Host {
        let mut pods = self.bound.staying.clone();
        let expected = [&self.assumed, &self.open_slots, &self.missing_daemons, &self.headroom];
        for PodSet { shape, count } in expected.into_iter().flat_map(PodCounts::iter) {
            pods.add(shape, *count);
        }
        Host {
            id: id.clone(),
            node_name: self.node.node_name.clone(),
            labels: self.node.labels.clone(),
            taints: self.node.taints.clone(),
            allocatable: self.node.allocatable.clone(),
            attach_limits: self.node.attach_limits.clone(),
            pods: pods.to_vec(),
            leaving: self.bound.terminating.to_vec(),
            open: self.node.is_capacity(),
            is_deletion_candidate: self.node.is_deletion_candidate,
            barred: self.barred.keys().copied().collect(),
        }
    }

    /// Whether just these slots are dormant and all others are open, so that counting again would change nothing.
    pub(super) fn is_open_but_for(&self, dormant: &BTreeMap<ShapeKey, u32>) -> bool {
        let is_open =
            |key: &ShapeKey| self.open_slots.count(*key) + dormant.get(key).unwrap_or(&0) == self.unfilled(*key);
        self.reservation.as_ref().is_some_and(|it| it.dormant == *dormant && it.targets.keys().all(is_open))
    }

    /// Brings the derived fields up to date. `waiting` gives the shape for a key that has pods in need of a slot.
    pub(super) fn recount<'a>(&mut self, waiting: impl Fn(ShapeKey) -> Option<&'a Arc<Shape>>) {
        self.missing_daemons = self.count_missing_daemons();
        self.free = self.node.allocatable.clone();
        for pods in [&self.bound.staying, &self.bound.terminating, &self.assumed, &self.missing_daemons] {
            self.free -= pods.requests();
        }
        self.open_slots = PodCounts::default();
        let Some(reservation) = &self.reservation else { return };
        // A terminating pod's room will come free, so it does not close a slot.
        let mut left = self.free.clone() + self.bound.terminating.requests();
        let mut open = PodCounts::default();
        let shapes = reservation.targets.keys().filter_map(|key| waiting(*key));
        for shape in shapes.sorted_by_key(|shape| Reverse(shape.priority)) {
            let dormant = reservation.dormant.get(&shape.key).copied().unwrap_or(0);
            let count = self.unfilled(shape.key).saturating_sub(dormant).min(shape.requests.copies_in(&left));
            left -= &shape.requests.times(count);
            open.add(shape, count);
        }
        self.open_slots = open;
    }

    fn count_missing_daemons(&self) -> PodCounts {
        let mut missing = PodCounts::default();
        for daemon in &self.node.daemons {
            let mut present = self.bound.all().chain(self.assumed.iter());
            if !present.any(|pods| pods.shape.role == Role::Daemon && pods.shape.owner == daemon.owner) {
                missing.add(daemon, 1);
            }
        }
        missing
    }
}
