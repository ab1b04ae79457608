//! What is kept of one pod, beside its shape.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{CopyOnWrite, DeletionCost, Eviction, LabelSource, Name, Protection, Role, Shape};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodRef {
    pub namespace: Name,
    pub name: Name,
    pub uid: Name,
}

impl fmt::Display for PodRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub name: Name,
    pub uid: Name,
    pub shape: Arc<Shape>,
    pub scheduling: Scheduling,
    /// The deletion timestamp, which is when the grace period ends.
    pub deleted_at: Option<Timestamp>,
    /// Has one of the two `system-*-critical` priority classes, and so is drained last.
    pub critical: bool,
    pub ready: bool,
    pub phase: Phase,
    /// Has the `DisruptionTarget` condition: the pod is being evicted, preempted or lost with its node, and so is not
    /// ending at its controller's wish.
    pub is_disruption_target: bool,
    pub eviction: CopyOnWrite<Eviction>,
    pub deletion_cost: DeletionCost,
    /// A hash of the scheduler's words for why it found no node. A change shows that it has tried the pod again.
    pub verdict: u32,
    /// Whether only a scheduler may choose the pod's node: it is one of a gang, has a device claim, or has rules that its
    /// shape does not show in full.
    pub needs_scheduler: bool,
    /// For a DaemonSet's pod that waits to be bound: the one node that it is meant for. Few pods have one.
    pub awaited_node: Option<Arc<Name>>,
    /// The labels that the pod's shape leaves out. A PodDisruptionBudget may select by any of them.
    pub other_labels: Arc<[(&'static str, Name)]>,
    /// Whether Tenon's webhook set the pod's pool-name label, which Tenon may therefore correct.
    pub has_pool_label_from_tenon: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scheduling {
    /// Held by a scheduling gate.
    Gated,
    /// Not tried yet, or the attempt failed for a reason other than room.
    Queued,
    /// The scheduler found no node for it, or Tenon denied it the one that it found.
    Unschedulable,
    /// Preemption is making room for it on this node.
    Nominated(Name),
    Bound(Name),
    /// Succeeded or failed; it holds no room.
    Finished,
}

impl LabelSource for Pod {
    fn label(&self, key: &str) -> Option<&str> {
        let other = self.other_labels.iter().find(|(other, _)| *other == key);
        other.map(|(_, value)| value.as_str()).or_else(|| self.shape.labels.label(key))
    }
}

impl Pod {
    /// A pod that has just been created.
    pub fn new(name: Name, uid: Name, shape: Arc<Shape>, eviction: CopyOnWrite<Eviction>) -> Self {
        Self {
            name,
            uid,
            shape,
            scheduling: Scheduling::Queued,
            deleted_at: None,
            critical: false,
            ready: false,
            phase: Phase::Pending,
            is_disruption_target: false,
            eviction,
            deletion_cost: DeletionCost::Unset,
            verdict: 0,
            needs_scheduler: false,
            awaited_node: None,
            other_labels: Arc::default(),
            has_pool_label_from_tenon: false,
        }
    }

    pub fn reference(&self) -> PodRef {
        PodRef { namespace: self.shape.namespace.clone(), name: self.name.clone(), uid: self.uid.clone() }
    }

    /// The UID of the pod's controller, also if Tenon has taken the pod out of it.
    pub fn controller(&self) -> Option<&Name> {
        self.eviction.detached_from.as_ref().or(self.shape.owner.as_ref()).map(|owner| &owner.uid)
    }

    /// The node whose room it holds.
    pub fn node(&self) -> Option<&Name> {
        match &self.scheduling {
            Scheduling::Bound(node) => Some(node),
            _ => None,
        }
    }

    /// Whether it is a workload's pod that consolidation may not evict.
    pub fn pins_its_node(&self) -> bool {
        let Eviction { do_not_evict, do_not_disrupt, safe_to_evict, .. } = *self.eviction;
        let is_marked = do_not_evict || do_not_disrupt != Protection::None || safe_to_evict == Some(false);
        self.is_live_workload() && (is_marked || self.eviction.must_finish() || !self.shape.is_recreated())
    }

    /// Whether this change of the pod ends its counting as its controller's. `new` is `None` if the pod is gone.
    pub fn departs_with(&self, new: Option<&Self>) -> bool {
        self.deleted_at.is_none()
            && new.is_none_or(|new| new.deleted_at.is_some() || new.shape.owner != self.shape.owner)
    }

    /// Whether this pod keeps its node from being empty.
    pub fn is_live_workload(&self) -> bool {
        self.shape.role == Role::Workload && self.deleted_at.is_none() && self.scheduling != Scheduling::Finished
    }
}
