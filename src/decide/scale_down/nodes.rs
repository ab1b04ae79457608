//! The order in which a pool's nodes should go.
//!
//! A node runs empty soonest if its pods are those that their workloads are about to give up. Each workload gives up only
//! so many, so the nodes are chosen one after another, and each uses up some of what the next could have counted on.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use crate::decide::Inputs;
use crate::decide::load::Scaling;
use crate::decide::planning::costs;
use crate::model::{HostId, Node, Outlook, PodSet, Pool, Resources, Role, ShapeKey};
use crate::reserve::NodeInfo;

/// What it takes to be rid of a pod that its workload is about to give up. One that goes by itself later counts as 1.
const GOING_POD: f64 = 0.2;
/// The same for a pod that has to be evicted.
const FIXED_POD: f64 = 3.0;
/// The same for a pod that may not be evicted either.
const PINNING_POD: f64 = 1000.0;
/// Newer nodes go first, since the load that came last tends to go first. This bounds how much a node's age counts.
const LEAST_AGE: f64 = 0.05;
/// To keep the writes few, a choice stands until another takes less than this share of its effort.
pub(super) const CLEARLY_LESS: f64 = 0.5;
/// The share of a pool that is made to run empty beyond the room that it has spare, so that nodes get a head start.
const HEAD_START: f64 = 0.15;

pub(super) struct Ranked<'a> {
    pub node: &'a Arc<Node>,
    info: &'a NodeInfo,
    /// What it takes to empty the node, for each unit of cost that its removal saves.
    pub effort: f64,
}

/// How many more pods of each shape are likely to go soon. A shape whose workload is not scaled has no entry.
type Going = HashMap<ShapeKey, f64>;

/// The pool's nodes that Tenon may remove once they are empty, those first that take the least effort.
pub(super) fn rank<'a>(
    inputs @ Inputs { store, reservations, now, .. }: Inputs<'a>,
    pool: &'a Pool,
    outlook: &Outlook,
    scaling: &Scaling,
) -> Vec<Ranked<'a>> {
    let removable = store.fleet.claims_of(&pool.id).filter_map(|claim| {
        let info = reservations.nodes.get(&HostId::Claim(claim.id.clone()))?;
        let node = store.fleet.node_of(claim).filter(|node| info.node.working && node.protected_by.is_none())?;
        let age = now.duration_since(node.created_at).as_secs_f64() / outlook.turnover.as_secs_f64().max(1.0);
        Some((node, info, age.clamp(LEAST_AGE, 1.0).sqrt() / costs::cost(inputs, claim)?.0.max(1) as f64))
    });
    let removable = removable.collect_vec();
    let shapes =
        removable.iter().flat_map(|(_, info, _)| workload_pods(info)).map(|pods| &pods.shape).unique_by(|it| it.key);
    let mut going: Going = shapes.filter_map(|shape| Some((shape.key, scaling.of(shape)?.expected_to_go()))).collect();

    // The bits of floats that are not negative sort as the floats do.
    let place =
        |node: &Node, effort: f64| (effort * if node.is_deletion_candidate { CLEARLY_LESS } else { 1.0 }).to_bits();
    let (mut queue, mut ranked) = (BTreeSet::from_iter((0..removable.len()).map(|index| (0, index))), Vec::new());
    // An effort only grows as other nodes are chosen, so only the node whose turn it seems to be needs another look.
    while let Some((last_place, index)) = queue.pop_first() {
        let (node, info, for_each_pod) = removable[index];
        let effort = for_each_pod * weight_of_pods(info, &going);
        if place(node, effort) > last_place {
            queue.insert((place(node, effort), index));
            continue;
        }
        for PodSet { shape, count } in workload_pods(info) {
            going.entry(shape.key).and_modify(|left| *left = (*left - f64::from(*count)).max(0.0));
        }
        ranked.push(Ranked { node, info, effort });
    }
    ranked
}

fn workload_pods(info: &NodeInfo) -> impl Iterator<Item = &PodSet> {
    info.bound.staying.iter().filter(|pods| pods.shape.role == Role::Workload)
}

fn weight_of_pods(info: &NodeInfo, going: &Going) -> f64 {
    let weight = |PodSet { shape, count }: &PodSet| match (f64::from(*count), going.get(&shape.key)) {
        (count, Some(going)) => count - count.min(*going) * (1.0 - GOING_POD),
        (count, None) if shape.is_transient() => count,
        (count, None) => count * FIXED_POD,
    };
    let transient: u32 = workload_pods(info).filter(|pods| pods.shape.is_transient()).map(|pods| pods.count).sum();
    let pinning = PINNING_POD * f64::from(info.bound.pinning.saturating_sub(transient));
    workload_pods(info).map(weight).fold(pinning, |sum, weight| sum + weight)
}

/// The first nodes, about as many as the pool could do without.
pub(super) fn deletion_candidates<'a>(ranked: &[Ranked<'a>]) -> impl Iterator<Item = &'a Arc<Node>> {
    let staying = || ranked.iter().filter(|it| it.info.node.stays());
    let all: Resources = staying().map(|it| it.info.node.allocatable.clone()).sum();
    let mut spare = staying().map(|it| it.info.free.share_of(&all)).sum::<f64>() + HEAD_START;
    // If every node had the taint, it would tell a scheduler nothing.
    staying().take(staying().count().saturating_sub(1)).map_while(move |it| {
        let share = it.info.node.allocatable.share_of(&all);
        let needs = if it.node.is_deletion_candidate { 0.0 } else { share };
        let is_chosen = spare > needs;
        spare -= share;
        is_chosen.then_some(it.node)
    })
}
