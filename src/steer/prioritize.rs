//! Which of the nodes that a pod may go to are best: the answer to `prioritize`, and the node that `select` picks.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::model::{BlastRadius, Objective, Pod, Shape};
use crate::reserve::{self, NodeKey, NodeSummary, Nodes, Reservations, Usage};
use crate::rules;

const BEST: u32 = 10;
/// The score of an empty node that costs the same with a pod as without.
const EMPTY: u32 = 2;
/// Keeping a node for one pod costs more than the spread premium allows, so this is below a crowded node's score.
const IDLE: u32 = 0;

/// A score from 0 to 10 for each offered node. Fuller nodes score higher, unless they are to run empty, or they or their
/// zones have too many of the pod's workload. Pods that cannot be evicted are kept together, so that they keep few
/// nodes from going.
pub fn prioritize(reservations: &Reservations, objective: &Objective, pod: &Pod, offered: &[&str]) -> Vec<u32> {
    match ranking(reservations, objective, pod) {
        Some(rank) => offered.iter().map(|name| rank(name).score).collect(),
        None => vec![0; offered.len()],
    }
}

/// The node with the highest score. `None` if the choice is left to the scheduler.
pub(super) fn best<'a>(
    reservations: &Reservations,
    objective: &Objective,
    pod: &Pod,
    offered: &[&'a str],
) -> Option<&'a str> {
    let rank = ranking(reservations, objective, pod)?;
    offered.iter().copied().max_by_key(|name| rank(name))
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    score: u32,
    /// Decides between nodes of one score, like the next.
    crowded: Reverse<Option<Crowded>>,
    fullness: u32,
}

/// `None` for a pod with preferences of its own, which only the scheduler weighs and Tenon's scores would outvote.
fn ranking<'a>(
    reservations: &'a Reservations,
    objective: &Objective,
    pod: &'a Pod,
) -> Option<impl Fn(&str) -> Rank + use<'a>> {
    let (shape, is_pinning, nodes) = (&pod.shape, pod.pins_its_node(), &reservations.nodes);
    if rules::has_pod_preferences(shape) || !shape.preferred_nodes.is_empty() {
        return None;
    }
    let (crowding, fullness) = (crowding(reservations, shape), fullness_with(nodes, shape));
    let pays_for_spread = objective.spread_premium > 0;
    Some(move |name: &str| {
        let key = NodeKey::of(name);
        let discourages =
            || nodes.named(name).is_some_and(|(_, it)| rules::discourage(&shape.tolerations, &it.node.taints));
        let Some(summary) = nodes.summary(key).filter(|it| !(it.has_soft_taint && discourages())) else {
            return Rank::default();
        };
        let (is_among_its_like, fullness) = (u32::from(is_pinning && summary.is_pinned), fullness(name, summary));
        let for_fullness = fullness * (BEST - EMPTY) / (1000 << u32::from(is_pinning));
        let above_empty = is_among_its_like * (BEST - EMPTY) / 2 + for_fullness;
        let crowded = crowding(key, summary);
        let score = match crowded {
            _ if summary.is_idle => IDLE,
            _ if summary.is_deletion_candidate => EMPTY - 1,
            None => EMPTY + above_empty,
            Some(_) if !pays_for_spread => EMPTY + above_empty - 1,
            Some(Crowded::Zone) => EMPTY + above_empty / 2,
            Some(Crowded::Node) => EMPTY - 1,
        };
        Rank { score, crowded: Reverse(crowded.filter(|_| pays_for_spread)), fullness }
    })
}

/// What would have more of a workload than its [`BlastRadius`] allows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Crowded {
    Zone,
    Node,
}

/// Tells what one more pod of this shape on a node would crowd.
fn crowding(reservations: &Reservations, shape: &Shape) -> impl Fn(NodeKey, &NodeSummary) -> Option<Crowded> + use<> {
    let (nodes, bound) = (&reservations.nodes, reservations.nodes.replicas_of(shape));
    let limits = BlastRadius::of(
        bound.iter().map(|(_, count)| count).sum::<u32>() + reservations.unbound.count(shape.key).max(1),
    );
    // In a burst the scheduler asks for many pods before the watch shows the first binding.
    let by_node = bound.iter().merge(reservations.assumed.replicas_of(shape)).copied();
    let by_node = by_node.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) }).collect_vec();
    let in_zones = by_node.iter().filter_map(|(node, count)| Some((nodes.summary(*node)?.zone?, *count)));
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
