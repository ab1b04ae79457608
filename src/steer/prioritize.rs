//! The answer to `prioritize`.

use crate::model::{Pod, Shape};
use crate::reserve::{self, NodeKey, NodeSummary, Nodes, Usage};
use crate::rules;

const BEST: u32 = 10;

/// A score from 0 to 10 for each offered node. Pods that cannot be evicted are kept together, so that they keep few
/// nodes from going.
pub fn prioritize(nodes: &Nodes, pod: &Pod, offered: &[&str]) -> Vec<u32> {
    let (shape, is_pinning) = (&pod.shape, pod.pins_its_node());
    // The extender's weight outvotes the scheduler's own scores, so it keeps out where the pod has preferences.
    if rules::has_pod_preferences(shape) || !shape.preferred_nodes.is_empty() {
        return vec![0; offered.len()];
    }
    let (has_whole_workload, fullness) = (nodes.has_all_pods_of(shape.key), fullness_with(nodes, shape));
    let discourages =
        |name| nodes.named(name).is_some_and(|(_, info)| rules::discourage(&shape.tolerations, &info.node.taints));
    let score = |name| {
        let key = NodeKey::of(name);
        let Some(summary) = nodes.summary(key) else { return 0 };
        if summary.has_soft_taint && discourages(name) {
            0
        } else if has_whole_workload(key) {
            1
        } else {
            let is_among_its_like = u32::from(is_pinning && summary.is_pinned);
            let for_fullness = fullness(name, summary) * (BEST - 2) / (1000 << u32::from(is_pinning));
            2 + is_among_its_like * (BEST - 2) / 2 + for_fullness
        }
    };
    offered.iter().copied().map(score).collect()
}

/// Tells how much of a node is used with such a pod on it, in thousandths.
pub(super) fn fullness_with(nodes: &Nodes, shape: &Shape) -> impl Fn(&str, &NodeSummary) -> u32 {
    let wants_devices = reserve::devices(&shape.requests).next().is_some();
    move |name, summary| {
        let named = wants_devices.then(|| nodes.named(name)).flatten();
        named.map_or(summary.usage, |(_, info)| Usage::of(info, &shape.requests)).fullness(&shape.requests)
    }
}
