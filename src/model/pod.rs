//! What is kept of one pod, beside its shape.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{CopyOnWrite, Eviction, LabelSource, Name, Protection, Role, Shape, keys};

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
    pub eviction: CopyOnWrite<Eviction>,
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
    /// The scheduler found no node for it.
    Unschedulable,
    /// Preemption is making room for it on this node.
    Nominated(Name),
    Bound(Name),
    /// Succeeded or failed; it holds no room.
    Finished,
}

/// Also the labels that a StatefulSet's pod has to itself, which its shape leaves out and its name tells.
impl LabelSource for Pod {
    fn label(&self, key: &str) -> Option<&str> {
        let is_numbered = || self.shape.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet");
        match key {
            keys::POD_NAME if is_numbered() => Some(&self.name),
            keys::POD_INDEX if is_numbered() => self.name.rsplit('-').next(),
            _ => self.shape.labels.label(key),
        }
    }
}

impl Pod {
    pub fn reference(&self) -> PodRef {
        PodRef { namespace: self.shape.namespace.clone(), name: self.name.clone(), uid: self.uid.clone() }
    }

    /// The UID of the pod's controller, also if Tenon has taken the pod out of it.
    pub fn controller(&self) -> Option<&Name> {
        self.eviction.detached_from.as_ref().or(self.shape.owner.as_ref().map(|owner| &owner.uid))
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

    /// Whether this pod keeps its node from being empty.
    pub fn is_live_workload(&self) -> bool {
        self.shape.role == Role::Workload && self.deleted_at.is_none() && self.scheduling != Scheduling::Finished
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::{pod, replica};

    #[test]
    fn only_the_pod_of_a_stateful_set_has_its_name_and_index_as_labels() {
        for (kind, name, index) in [("StatefulSet", Some("my-db-12"), Some("12")), ("ReplicaSet", None, None)] {
            let mut spec = replica("db", 1, 100, 100);
            spec.owner.as_mut().unwrap().kind = kind.into();
            let pod = pod("my-db-12", &Arc::new(Shape::new(spec)));
            assert_eq!([keys::POD_NAME, keys::POD_INDEX, "app"].map(|key| pod.label(key)), [name, index, Some("db")]);
        }
    }
}
