//! The minimum that each PodGroup states.

use std::collections::HashSet;

use super::namespaced;
use crate::model::{GroupKind, Name, PodGroup, Shape, ShardedMap};

/// By the group's kind and [`namespaced`] name. Groups whose pods may start alone are left out.
#[derive(Clone, Debug, Default)]
pub struct PodGroups(ShardedMap<(GroupKind, Name), u32>);

impl PodGroups {
    /// How many pods the gang of such a pod needs. `None` if the pod is in no gang.
    pub fn minimum(&self, shape: &Shape) -> Option<u32> {
        PodGroup::all_of(shape).find_map(|PodGroup { kind, namespace, name }| match kind {
            GroupKind::Tenon => shape.group_size,
            _ => self.0.get(&(kind, namespaced(&namespace, &name))).copied(),
        })
    }

    /// Whether such a pod is of use only together with others.
    pub fn is_in_gang(&self, shape: &Shape) -> bool {
        self.minimum(shape).is_some_and(|minimum| minimum > 1)
    }

    /// Returns whether anything has changed.
    pub(super) fn set(&mut self, kind: GroupKind, key: &Name, minimum: Option<u32>) -> bool {
        self.0.put(&(kind, key.clone()), minimum)
    }

    pub(super) fn keys(&self, kind: GroupKind) -> HashSet<Name> {
        self.0.keys().filter(|key| key.0 == kind).map(|key| key.1.clone()).collect()
    }
}
