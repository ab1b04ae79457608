//! Pods that get capacity together or not at all.

use serde::Serialize;

use super::{Name, Spec, keys};

/// Whose way of grouping pods it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum GroupKind {
    Tenon,
    Kubernetes,
    Volcano,
    SchedulerPlugins,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodGroup {
    pub kind: GroupKind,
    pub namespace: Name,
    pub name: Name,
}

impl PodGroup {
    /// Tenon's own label comes first, if a pod is in several groups.
    pub fn of(spec: &Spec) -> Option<Self> {
        let labelled = |kind, key: &str| Some((kind, spec.labels.get(key)?.clone()));
        let (kind, name) = labelled(GroupKind::Tenon, keys::GROUP)
            .or_else(|| spec.pod_group.clone())
            .or_else(|| labelled(GroupKind::SchedulerPlugins, keys::SCHEDULER_PLUGINS_GROUP))?;
        Some(Self { kind, namespace: spec.namespace.clone(), name })
    }

    /// Takes such pods out of every group.
    pub fn leave(spec: &mut Spec) {
        spec.labels.remove(keys::GROUP);
        spec.labels.remove(keys::SCHEDULER_PLUGINS_GROUP);
        (spec.pod_group, spec.group_size) = (None, None);
    }

    /// Whether the group is of no use if only `with_room` of its pods have room, and some have none. Without a minimum,
    /// Tenon's own groups need every pod, and the others none, since Volcano puts any pod into a group.
    pub fn falls_short(&self, minimum: Option<u32>, with_room: u32) -> bool {
        minimum.map_or(self.kind == GroupKind::Tenon, |minimum| with_room < minimum)
    }
}
