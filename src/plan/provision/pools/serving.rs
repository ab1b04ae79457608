//! Which pool would serve a pod, judged from the pod alone.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::{Catalog, Labels, NodeTemplate, NodeTerm, Pool, PoolState, Shape, keys};
use crate::plan::provision::offers::candidate_node::{self, CandidateNode};
use crate::rules;

/// The heaviest pool that can launch a node for the pod. Limits, capacity and other pods are left aside: they change.
pub fn serving_pool<'a>(shape: &Shape, pools: &'a [PoolState]) -> Option<&'a Pool> {
    let plausible = pools.iter().filter(|it| candidate_node::could_serve(&it.pool.template, shape));
    let mut by_weight =
        plausible.sorted_by_key(|it| (it.pool.replicas.is_some(), Reverse(it.pool.weight), &it.pool.id));
    by_weight.find(|state| serves(state, shape)).map(|state| &*state.pool)
}

/// Why the pool can launch nothing at all, whatever the pods. A pool that terminates first needs no offering to be
/// available, since the node that goes frees one.
pub fn why_no_offering(pool: &Pool, catalog: &Catalog) -> Option<String> {
    let chosen = candidate_node::default_labels(&pool.template, catalog);
    let mut allowed = CandidateNode::all(&pool.template, &chosen, catalog).peekable();
    if allowed.peek().is_none() {
        return Some(CandidateNode::why_none(&pool.template, catalog));
    }
    let has_capacity = pool.disruption.terminates_first || allowed.any(|node| node.offering.available);
    (!has_capacity).then(|| "all that meet its requirements are unavailable".to_owned())
}

fn serves(PoolState { pool, catalog, .. }: &PoolState, shape: &Shape) -> bool {
    let (template, terms) = (&pool.template, &shape.node_terms);
    if catalog.types.is_empty() {
        return terms.is_empty() || terms.iter().any(|term| may_meet_without_catalog(template, term));
    }
    let suits = |node: CandidateNode| {
        shape.requests.fits_in(&node.instance_type.allocatable)
            && rules::matches_node(shape, &node, None)
            && rules::untolerated(shape, &node.offering.taints).is_none()
            && node.is_allowed()
    };
    let pod_requirements = terms.iter().map(|term| term.labels.clone());
    let choices = candidate_node::label_choices(template, catalog, pod_requirements, &BTreeSet::new());
    choices.iter().any(|chosen: &Labels| CandidateNode::unfiltered(template, chosen, catalog).any(suits))
}

/// Whether a node of the template might match the term, for when no catalog is known. A label that the pool does not
/// mention can come only from the provider, so it must look like a provider's.
fn may_meet_without_catalog(template: &NodeTemplate, term: &NodeTerm) -> bool {
    let is_mentioned = |key: &str| template.labels.contains_key(key) || template.requirements.get(key).is_some();
    let is_providers = |key: &str| {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        domain.ends_with("kubernetes.io") || domain.starts_with("karpenter.")
    };
    let names_a_node_or_pool = |key: &str| [keys::HOSTNAME, keys::PROVISIONER_NAME, keys::NODE_POOL].contains(&key);
    term.name.iter().all(|name| name.admits(None))
        && term.labels.iter().all(|(key, wanted)| {
            candidate_node::could_have(template, key, wanted)
                && (wanted.admits(None) || is_mentioned(key) || (is_providers(key) && !names_a_node_or_pool(key)))
        })
}
