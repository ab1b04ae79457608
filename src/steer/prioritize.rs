//! The answer to `prioritize`.

use itertools::Itertools;

use crate::model::{BlastRadius, Objective, Pod, Shape};
use crate::reserve::{self, NodeKey, NodeSummary, Nodes, Reservations, Usage};
use crate::rules;

const BEST: u32 = 10;
/// The score of an empty node that costs the same with a pod as without.
const EMPTY: u32 = 2;
/// Keeping a node for one pod costs more than the spread premium allows, so this is below a crowded node's score.
const IDLE: u32 = 0;

/// A score from 0 to 10 for each offered node. Fuller nodes score higher, unless they or their zones have too many of
/// the pod's workload. Pods that cannot be evicted are kept together, so that they keep few nodes from going.
pub fn prioritize(reservations: &Reservations, objective: &Objective, pod: &Pod, offered: &[&str]) -> Vec<u32> {
    let (shape, is_pinning) = (&pod.shape, pod.pins_its_node());
    // The extender's weight outvotes the scheduler's own scores, so it keeps out where the pod has preferences.
    if rules::has_pod_preferences(shape) || !shape.preferred_nodes.is_empty() {
        return vec![0; offered.len()];
    }
    let nodes = &reservations.nodes;
    let (crowding, fullness) = (crowding(reservations, shape), fullness_with(nodes, shape));
    let discourages =
        |name| nodes.named(name).is_some_and(|(_, info)| rules::discourage(&shape.tolerations, &info.node.taints));
    let score = |name| {
        let key = NodeKey::of(name);
        let Some(summary) = nodes.summary(key) else { return 0 };
        if summary.has_soft_taint && discourages(name) {
            return 0;
        }
        let is_among_its_like = u32::from(is_pinning && summary.is_pinned);
        let for_fullness = fullness(name, summary) * (BEST - EMPTY) / (1000 << u32::from(is_pinning));
        let above_empty = is_among_its_like * (BEST - EMPTY) / 2 + for_fullness;
        match crowding(key, summary) {
            _ if summary.is_idle => IDLE,
            None => EMPTY + above_empty,
            Some(_) if objective.spread_premium == 0 => EMPTY + above_empty - 1,
            Some(Crowded::Zone) => EMPTY + above_empty / 2,
            Some(Crowded::Node) => EMPTY - 1,
        }
    };
    offered.iter().copied().map(score).collect()
}

/// What would have more of a workload than its [`BlastRadius`] allows.
enum Crowded {
    Node,
    Zone,
}

/// Tells what one more pod of this shape on a node would crowd.
fn crowding<'a>(
    reservations: &'a Reservations,
    shape: &Shape,
) -> impl Fn(NodeKey, &NodeSummary) -> Option<Crowded> + 'a {
    let by_node = reservations.nodes.replicas_of(shape);
    let bound: u32 = by_node.iter().map(|(_, count)| count).sum();
    let limits = BlastRadius::of(bound + reservations.unbound.count(shape.key).max(1));
    let in_zones = by_node.iter().filter_map(|(node, count)| Some((reservations.nodes.summary(*node)?.zone?, *count)));
    let by_zone = in_zones.into_grouping_map().sum();
    let full_zones =
        by_zone.into_iter().filter(|(_, count)| *count >= limits.per_zone).map(|(zone, _)| zone).collect_vec();
    let full_nodes = by_node.iter().filter(|(_, count)| *count >= limits.per_node).map(|(node, _)| *node).collect_vec();
    move |node, summary| match summary.zone {
        _ if full_nodes.contains(&node) => Some(Crowded::Node),
        zone => zone.filter(|zone| full_zones.contains(zone)).map(|_| Crowded::Zone),
    }
}

/// Tells how much of a node is used with such a pod on it, in thousandths.
pub(super) fn fullness_with(nodes: &Nodes, shape: &Shape) -> impl Fn(&str, &NodeSummary) -> u32 {
    let wants_devices = reserve::devices(&shape.requests).next().is_some();
    move |name, summary| {
        let named = wants_devices.then(|| nodes.named(name)).flatten();
        named.map_or(summary.usage, |(_, info)| Usage::of(info, &shape.requests)).fullness(&shape.requests)
    }
}
