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
    ProvisioningRequest,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodGroup {
    pub kind: GroupKind,
    pub namespace: Name,
    pub name: Name,
}

impl PodGroup {
    /// The group as which such pods are planned. Tenon's own label comes first, if they are in several.
    pub fn of(spec: &Spec) -> Option<Self> {
        Self::all_of(spec).next()
    }

    pub fn all_of(spec: &Spec) -> impl Iterator<Item = Self> {
        let labelled = |kind, key: &str| Some((kind, spec.labels.get(key)?.clone()));
        let all = [
            labelled(GroupKind::Tenon, keys::GROUP),
            spec.pod_group.clone(),
            labelled(GroupKind::SchedulerPlugins, keys::SCHEDULER_PLUGINS_GROUP),
        ];
        all.into_iter().flatten().map(|(kind, name)| Self { kind, namespace: spec.namespace.clone(), name })
    }

    /// Takes such pods out of every group.
    pub fn leave(spec: &mut Spec) {
        spec.labels.remove(keys::GROUP);
        spec.labels.remove(keys::SCHEDULER_PLUGINS_GROUP);
        (spec.pod_group, spec.group_size) = (None, None);
    }
}
