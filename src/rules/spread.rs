//! Topology spread constraints.

use super::NodeFilter;
use crate::model::{PodSelector, Spec, Spread};

/// Whether a spread constraint counts the pod. Unlike everywhere else in Kubernetes, an empty selector matches no pod.
pub fn selects(selector: &PodSelector, namespace: &str, pod: &Spec) -> bool {
    pod.namespace == namespace && selector.as_ref().is_some_and(|it| !it.is_empty() && it.matches(&pod.labels))
}

/// The nodes that make up the constraint's domains. Pods on any other node do not count.
pub fn included_nodes<'a>(pod: &'a Spec, spread: &Spread) -> NodeFilter<'a> {
    let alike = pod.spread.iter().filter(|other| other.required == spread.required);
    let node_terms = pod.stated_node_terms.as_ref().unwrap_or(&pod.node_terms);
    NodeFilter {
        affinities: spread.honors_node_affinity.then_some(node_terms.as_slice()).into_iter().collect(),
        tolerations: spread.honors_taints.then_some(&pod.tolerations),
        keys: alike.map(|spread| spread.topology_key.as_str()).collect(),
        avoids_soft_taints: false,
    }
}

/// The count that skew is measured from, given the count in each domain.
pub fn global_minimum(counts: impl Iterator<Item = u32>, min_domains: u32) -> u32 {
    let (domains, least) = counts.fold((0, u32::MAX), |(domains, least), count| (domains + 1, least.min(count)));
    if domains < min_domains.max(1) { 0 } else { least }
}
