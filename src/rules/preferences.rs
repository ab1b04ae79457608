//! What a pod would like, but can do without.

use std::cmp::Reverse;

use itertools::Itertools;

use super::topology::Rule;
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
    /// Pods that must share a node with one another start on a node that holds them all.
    RoomForAll,
    NoSoftTaints,
    Node(&'a NodeTerm),
    Pods(Constraint<'a>),
    /// Stay off the nodes of pods whose preferred anti-affinity or spread counts this pod.
    OthersAntiAffinity,
}

/// The pod's preferences, most important first.
pub fn of<'a>(shape: &'a Shape, topology: &Topology<'a>, snapshot: &Snapshot) -> Vec<Preference<'a>> {
    let shape_constraints = topology.constraints_of(shape);
    let has_self_affinity = shape_constraints.constraints.iter().any(|it| {
        it.rule == Rule::Together && topology.is_per_node(it.group) && shape_constraints.counted_in.contains(&it.group)
    });
    let is_discouraged =
        snapshot.pools.iter().any(|it| taints::discourage(&shape.tolerations, &it.pool.template.taints));
    let is_avoided_by_others =
        shape_constraints.counted_in.iter().any(|it| topology.groups[*it].soft && topology.is_per_node(*it));

    let nodes = shape.preferred_nodes.iter().sorted_by_key(|it| Reverse(it.weight));
    let pods =
        shape_constraints.constraints.iter().filter(|it| it.weight.is_some()).sorted_by_key(|it| Reverse(it.weight));
    itertools::chain!(
        has_self_affinity.then_some(Preference::RoomForAll),
        is_discouraged.then_some(Preference::NoSoftTaints),
        nodes.map(|it| Preference::Node(&it.term)),
        pods.copied().map(Preference::Pods),
        is_avoided_by_others.then_some(Preference::OthersAntiAffinity),
    )
    .filter(|it| {
        !snapshot.policy.ignores_preferences || matches!(it, Preference::RoomForAll | Preference::NoSoftTaints)
    })
    .collect()
}
