//! Which pool would serve a pod, judged from the pod alone.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use crate::model::{
    Catalog, InstanceType, Labels, NodeTemplate, NodeTerm, Objective, Offering, Pool, PoolState, Price, Shape, keys,
};
use crate::plan::provision::offers::candidate_node::{self, CandidateNode};
use crate::rules::{self, NodeLike};

/// The heaviest pool that can launch a node for the pod. Limits, capacity and other pods are left aside: they change.
pub fn serving_pool<'a>(shape: &Shape, pools: &'a [PoolState]) -> Option<&'a Pool> {
    let plausible = pools.iter().filter(|it| candidate_node::could_serve(&it.pool.template, shape));
    let mut by_weight =
        plausible.sorted_by_key(|it| (it.pool.replicas.is_some(), Reverse(it.pool.weight), &it.pool.id));
    by_weight.find(|state| serves(state, shape)).map(|state| &*state.pool)
}

/// The pool from which the planner would launch a node for this pod alone: the heaviest that has an offering for it
/// within its limits, and among pools of one weight the cheapest. Where none has, it is the [`serving_pool`].
pub fn planned_pool<'a>(shape: &Shape, pools: &'a [PoolState], daemons: &[Arc<Shape>]) -> Option<&'a Pool> {
    let plausible = pools.iter().filter(|it| candidate_node::could_serve(&it.pool.template, shape)).collect_vec();
    let rivals = plausible.iter().filter(|it| plausible.len() > 1 && it.pool.replicas.is_none());
    let by_weight = rivals.sorted_by_key(|it| Reverse(it.pool.weight)).chunk_by(|it| it.pool.weight);
    let cheapest = by_weight.into_iter().find_map(|(_, equals)| {
        equals
            .filter_map(|it| Some((lowest_cost(it, shape, daemons)?, &it.pool)))
            .min_by_key(|(price, it)| (*price, &it.id))
    });
    cheapest.map(|(_, pool)| &**pool).or_else(|| serving_pool(shape, pools))
}

fn lowest_cost(state: &PoolState, shape: &Shape, daemons: &[Arc<Shape>]) -> Option<Price> {
    let PoolState { pool, catalog, usage, .. } = state;
    let is_within_limits = |node: &CandidateNode| {
        let charge = |name: &str| if name == keys::NODES { 1 } else { node.instance_type.capacity.get(name) };
        pool.limits
            .iter()
            .all(|(name, most)| charge(name) == 0 || usage.get(name).saturating_add(charge(name)) <= *most)
    };
    let fits_beside_daemons = |node: &CandidateNode| {
        let running = daemons.iter().filter(|daemon| rules::runs_on(daemon, node, None, node.taints()));
        let allocatable = &node.instance_type.allocatable;
        let overhead = rules::daemons::overhead(&running.map(|daemon| daemon.requests.clone()).sum(), allocatable);
        shape.requests.fits_in(&(allocatable.clone() - &overhead))
    };
    let choices = label_choices(&pool.template, catalog, shape);
    let nodes = choices.iter().flat_map(|chosen| CandidateNode::unfiltered(&pool.template, chosen, catalog));
    let cost = |node: &CandidateNode| node.cost(&Objective::default(), shape.requests.cpu);
    let mut cheapest_first = nodes.filter(|node| node.offering.available).sorted_by_key(cost);
    let best = cheapest_first.find(|node| suits(node, shape) && is_within_limits(node) && fits_beside_daemons(node));
    best.as_ref().map(cost)
}

/// The offerings that the pool's requirements allow, available or not.
pub fn allowed_offerings<'a>(pool: &Pool, catalog: &'a Catalog) -> Vec<(&'a InstanceType, &'a Offering)> {
    let (template, chosen) = (&pool.template, &candidate_node::default_labels(&pool.template, catalog));
    let all = catalog.types.iter().flat_map(|it| it.offerings.iter().map(move |offering| (it, offering)));
    all.filter(|(instance_type, offering)| CandidateNode { template, chosen, instance_type, offering }.is_allowed())
        .collect()
}

/// Why the pool can launch nothing at all, whatever the pods. A pool that terminates first needs no offering to be
/// available, since the node that goes frees one.
pub fn why_no_offering(pool: &Pool, catalog: &Catalog) -> Option<String> {
    let allowed = allowed_offerings(pool, catalog);
    if allowed.is_empty() {
        return Some(CandidateNode::why_none(&pool.template, catalog));
    }
    let has_capacity = pool.disruption.terminates_first || allowed.iter().any(|(_, offering)| offering.available);
    (!has_capacity).then(|| "all that meet its requirements are unavailable".to_owned())
}

fn serves(PoolState { pool, catalog, .. }: &PoolState, shape: &Shape) -> bool {
    let (template, terms) = (&pool.template, &shape.node_terms);
    if catalog.types.is_empty() {
        return terms.is_empty() || terms.iter().any(|term| may_meet_without_catalog(template, term));
    }
    let choices = label_choices(template, catalog, shape);
    choices.iter().any(|chosen| CandidateNode::unfiltered(template, chosen, catalog).any(|node| suits(&node, shape)))
}

fn suits(node: &CandidateNode, shape: &Shape) -> bool {
    shape.requests.fits_in(&node.instance_type.allocatable)
        && rules::matches_node(shape, node, None)
        && rules::untolerated(shape, &node.offering.taints).is_none()
        && node.is_allowed()
}

fn label_choices(template: &NodeTemplate, catalog: &Catalog, shape: &Shape) -> Vec<Labels> {
    let pod_requirements = shape.node_terms.iter().map(|term| term.labels.clone());
    candidate_node::label_choices(template, catalog, pod_requirements, &BTreeSet::new())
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
