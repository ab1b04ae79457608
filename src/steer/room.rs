//! One host's room: what is taken, what is promised and what is reserved.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::tally::Tally;
use crate::model::{Host, HostId, Labels, Name, Namespaces, PodSet, Resources, Role, Shape, ShapeKey, Taint};
use crate::rules;

/// A node or claim as it will be once it works, without its pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Site {
    pub node_name: Option<Name>,
    pub labels: Arc<Labels>,
    /// Without the taints that are expected to go.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub attach_limits: BTreeMap<Name, u32>,
    /// The DaemonSets whose pods may still be on their way.
    pub daemons: Vec<Arc<Shape>>,
    /// False while it boots or is unready.
    pub working: bool,
    /// It has worked, and has been unready for too long to be counted on.
    pub dead: bool,
    /// False if it is being removed.
    pub open: bool,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fate {
    #[default]
    Stays,
    /// A move has made room for its pods, and may still be called off.
    Chosen,
    /// Its move's room has been ready. Any that is now lacking, as pods have come since, must be found again.
    Due,
    Going,
}

impl Site {
    /// Whether it is neither being removed nor chosen to be.
    pub(super) fn stays(&self) -> bool {
        self.open && self.fate == Fate::Stays
    }

    /// Whether plans may count on its room.
    pub(super) fn is_capacity(&self) -> bool {
        self.stays() && !self.dead
    }
}

/// The pods that are bound to one node.
#[derive(Clone, Debug, Default)]
pub(super) struct Occupants {
    pub staying: Tally,
    pub leaving: Tally,
    /// How many of them cannot be evicted.
    pub pinning: u32,
}

/// Live reservations on one host.
#[derive(Clone, Debug)]
pub(super) struct Hold {
    pub since: Timestamp,
    pub targets: BTreeMap<ShapeKey, u32>,
    /// How many slots of each shape no pod is waiting for.
    pub dormant: BTreeMap<ShapeKey, u32>,
    /// When the host last could not take pods.
    pub working_since: Timestamp,
    /// When the slots last had a reason to be unused.
    pub excused_at: Timestamp,
    pub taint_reported: bool,
    /// When it last had open slots, unless they are known to be over.
    pub awaited_at: Option<Timestamp>,
}

impl Hold {
    pub fn new(since: Timestamp, targets: BTreeMap<ShapeKey, u32>, now: Timestamp) -> Self {
        Self {
            since,
            targets,
            dormant: BTreeMap::new(),
            working_since: now,
            excused_at: now,
            taint_reported: false,
            awaited_at: Some(now),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Room {
    pub site: Site,
    pub occupants: Occupants,
    pub granted: Tally,
    /// Not part of any sum, since real pods may take its room.
    pub headroom: Tally,
    pub hold: Option<Hold>,
    /// The newest reservations that were ever held here, so that a stored copy does not bring them back.
    pub last_plan: Option<Timestamp>,
    /// Shapes that the scheduler did not put here, and until when they stay away.
    pub barred: BTreeMap<ShapeKey, Timestamp>,
    /// Kept current by [`Room::recount`], like the two below: slots that have both real room and a waiting pod.
    pub open: Tally,
    /// DaemonSet pods that have not arrived.
    pub expected: Tally,
    /// What is neither taken, granted nor expected. Open slots are part of it.
    pub free: Resources,
}

impl Room {
    /// Slots of this shape that no pod has taken, whether or not they are open.
    pub fn unfilled(&self, key: ShapeKey) -> u32 {
        let target = self.hold.as_ref().and_then(|hold| hold.targets.get(&key));
        target.map_or(0, |target| target.saturating_sub(self.present(key)))
    }

    /// Whether just these slots are dormant and all others are open, so that counting again would change nothing.
    pub fn is_open_but_for(&self, dormant: &BTreeMap<ShapeKey, u32>) -> bool {
        let is_open = |key: &ShapeKey| self.open.count(*key) + dormant.get(key).unwrap_or(&0) == self.unfilled(*key);
        self.hold.as_ref().is_some_and(|hold| hold.dormant == *dormant && hold.targets.keys().all(is_open))
    }

    pub fn present(&self, key: ShapeKey) -> u32 {
        self.occupants.staying.count(key) + self.granted.count(key)
    }

    /// Whether workload pods run here or are on their way.
    pub fn has_workload(&self) -> bool {
        let mut pods = chain!(self.occupants.staying.iter(), self.granted.iter(), self.open.iter());
        pods.any(|pods| pods.shape.role == Role::Workload)
    }

    /// A node may be Ready, and still have a taint that no plan knew of.
    pub fn takes_now(&self, shape: &Shape) -> bool {
        self.site.working && rules::untolerated(shape, &self.site.taints).is_none()
    }

    /// Whether a pod that goes here must be counted, since others are still to come.
    pub fn is_held(&self) -> bool {
        !self.open.is_empty() || !self.expected.is_empty()
    }

    /// `waiting` gives the shape for a key that has unbound pods.
    pub fn recount<'a>(&mut self, waiting: impl Fn(ShapeKey) -> Option<&'a Arc<Shape>>) {
        self.expected = self.missing_daemons();
        self.free = self.site.allocatable.clone();
        for tally in [&self.occupants.staying, &self.occupants.leaving, &self.granted, &self.expected] {
            self.free -= tally.requests();
        }
        self.open = Tally::default();
        let Some(hold) = &self.hold else { return };
        // A terminating pod's room will come free, so it does not close a slot.
        let mut left = self.free.clone() + self.occupants.leaving.requests();
        let mut open = Tally::default();
        for shape in hold.targets.keys().filter_map(|key| waiting(*key)).sorted_by_key(|shape| Reverse(shape.priority))
        {
            let dormant = hold.dormant.get(&shape.key).copied().unwrap_or(0);
            let count = self.unfilled(shape.key).saturating_sub(dormant).min(shape.requests.copies_in(&left));
            left -= &shape.requests.times(count);
            open.add(shape, count);
        }
        self.open = open;
    }

    fn missing_daemons(&self) -> Tally {
        let mut missing = Tally::default();
        for daemon in &self.site.daemons {
            let mut here = chain(self.occupants.staying.iter(), self.occupants.leaving.iter());
            if !here.any(|pods| pods.shape.role == Role::Daemon && pods.shape.owner == daemon.owner) {
                missing.add(daemon, 1);
            }
        }
        missing
    }

    /// Whether a pod with no slot here can come without displacing a pod of this priority or a higher one.
    pub fn can_spare(&self, shape: &Shape, priority: i32, namespaces: &Namespaces) -> bool {
        // Each pod with an ephemeral volume has a shape of its own, and its successor must get the room all the same.
        let is_twin = |other: &Shape| {
            !other.volume_claims.is_empty()
                && other.key != shape.key
                && other.owner == shape.owner
                && shape.owner.as_ref().is_some_and(|owner| !owner.recreates_late())
        };
        let reserved = || self.open.iter().filter(|slots| slots.shape.priority >= priority && !is_twin(&slots.shape));
        let spare = reserved().fold(self.free.clone(), |free, slots| free - &slots.shape.requests.times(slots.count));
        shape.requests.fits_in(&spare)
            && reserved()
                .chain(self.expected.iter())
                .all(|other| rules::may_share_node(shape, &other.shape, namespaces))
    }

    pub fn to_host(&self, id: &HostId) -> Host {
        let mut pods = self.occupants.staying.clone();
        for PodSet { shape, count } in
            chain!(self.granted.iter(), self.open.iter(), self.expected.iter(), self.headroom.iter())
        {
            pods.add(shape, *count);
        }
        Host {
            id: id.clone(),
            node_name: self.site.node_name.clone(),
            labels: self.site.labels.clone(),
            taints: self.site.taints.clone(),
            allocatable: self.site.allocatable.clone(),
            attach_limits: self.site.attach_limits.clone(),
            pods: pods.iter().cloned().collect(),
            leaving: self.occupants.leaving.iter().cloned().collect(),
            open: self.site.is_capacity(),
            barred: self.barred.keys().copied().collect(),
        }
    }
}
