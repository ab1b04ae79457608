//! What a pod would like, but can do without.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Constraint, Topology, taints};
use crate::model::{NodeTerm, Shape, Snapshot};

/// Whether the scheduler's own scores say where this pod should be among other pods.
pub fn has_pod_preferences(shape: &Shape) -> bool {
    !shape.preferred_affinity.is_empty()
        || !shape.preferred_anti_affinity.is_empty()
        || shape.spread.iter().any(|spread| !spread.required)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preference<'a> {
    /// A pod that other pending pods must be near goes where they can follow it.
    RoomForFollowers,
    NoSoftTaints,
    Node(&'a NodeTerm),
    Pods(Constraint<'a>),
    /// Stay off the nodes of pods whose preferred anti-affinity or spread counts this pod.
    OthersAntiAffinity,
}

impl Preference<'_> {
    pub fn is_soft_hostname_spread(&self, topology: &Topology) -> bool {
        matches!(self, Self::Pods(constraint) if topology.soft_spread_size(constraint).is_some())
    }
}

/// The pod's preferences, most important first.
pub fn of<'a>(shape: &'a Shape, topology: &Topology<'a>, snapshot: &Snapshot) -> Vec<Preference<'a>> {
    let shape_constraints = topology.constraints_of(shape);
    let mut counted_in = shape_constraints.counted_in.iter().map(|group| &topology.groups[*group]);
    let has_followers = counted_in.any(|group| group.is_affinity() && !group.soft);
    let is_discouraged =
        snapshot.pools.iter().any(|it| taints::discourage(&shape.tolerations, &it.pool.template.taints));
    let is_avoided_by_others =
        shape_constraints.counted_in.iter().any(|it| topology.groups[*it].soft && topology.is_per_node(*it));

    let nodes = shape.preferred_nodes.iter().sorted_by_key(|it| Reverse(it.weight));
    let pods =
        shape_constraints.constraints.iter().filter(|it| it.weight.is_some()).sorted_by_key(|it| Reverse(it.weight));
    itertools::chain!(
        has_followers.then_some(Preference::RoomForFollowers),
        is_discouraged.then_some(Preference::NoSoftTaints),
        nodes.map(|it| Preference::Node(&it.term)),
        pods.copied().map(Preference::Pods),
        is_avoided_by_others.then_some(Preference::OthersAntiAffinity),
    )
    .filter(|it| {
        !snapshot.policy.ignores_preferences || matches!(it, Preference::RoomForFollowers | Preference::NoSoftTaints)
    })
    .collect()
}
