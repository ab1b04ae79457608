//! Keeps each static pool at its number of nodes.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::Demand;
use super::pending_pods::CHECK_EVERY;
use crate::decide::computation::Work;
use crate::decide::{Computed, Flow, Inputs, Pass, Report, Requeue, Subject};
use crate::model::{Claim, HostId, Plan, Pool};
use crate::plan::disrupt;

/// The rest follow in later plans, between which pending pods get their turn.
const LAUNCHES_PER_PLAN: usize = 100;

/// How one static pool differs from its count.
#[derive(Debug)]
pub struct Difference {
    pool: Arc<Pool>,
    lacks_nodes: bool,
    surplus: Vec<Arc<Claim>>,
}

pub fn decide(pass: &mut Pass) -> Flow {
    if pass.store.pools.valid().all(|pool| pool.replicas.is_none()) {
        return Ok(Requeue::ON_CHANGE);
    }
    let Some(Computed::StaticNodes(differences)) = pass.take_computed() else { return pass.compute(Work::StaticNodes) };
    let store = pass.store;
    for Difference { pool, lacks_nodes, surplus } in
        differences.into_iter().filter(|it| store.pools.get(&it.pool.id) == Some(&it.pool))
    {
        let is_queued = pass.memory.plans.has(|demand| matches!(demand, Demand::StaticNodes(it) if it.id == pool.id));
        if lacks_nodes && !is_queued && store.has_all_catalogs() {
            super::submit(pass, Demand::StaticNodes(pool.clone()));
        }
        for claim in surplus {
            pass.independently(|pass| {
                pass.remove(&claim, format!("its pool keeps {} nodes", pool.replicas.unwrap_or(0)))
            });
        }
    }
    Ok(pass.within(CHECK_EVERY))
}

pub fn compare(inputs: Inputs) -> Vec<Difference> {
    let difference = |pool: &Arc<Pool>| {
        let surplus = surplus(inputs, pool, pool.replicas? as usize);
        Some(Difference { pool: pool.clone(), lacks_nodes: to_launch(inputs, pool) > 0, surplus })
    };
    inputs.store.pools.valid().filter(|pool| !pool.deleting).filter_map(difference).collect()
}

/// A node that a move has chosen goes anyway, and needs its replacement first unless the pool says otherwise.
pub(super) fn to_launch(Inputs { store, memory, .. }: Inputs, pool: &Pool) -> u32 {
    let counts = |claim: &&Arc<Claim>| {
        claim.deleted_at.is_none() && (pool.disruption.terminates_first || memory.moves.of(&claim.id).is_none())
    };
    let wanted = pool.replicas.filter(|_| !pool.deleting).unwrap_or(0) as usize;
    wanted.saturating_sub(store.fleet.claims_of(&pool.id).filter(counts).count()).min(LAUNCHES_PER_PLAN) as u32
}

pub(super) fn note_plan(pass: &mut Pass, pool: &Arc<Pool>, plan: &Plan, obstacle: Option<String>) {
    if let Some(why) = obstacle {
        pass.report(Report::Problem(Subject::Pool(pool.clone()), "FailedScaleUp", why));
    }
    if !plan.launches.is_empty() {
        pass.report(Report::CapacityPlanned {
            purpose: "replicas",
            new_nodes: plan.launches.len(),
            price: plan.price(),
        });
    }
}

fn surplus(inputs: Inputs, pool: &Pool, replicas: usize) -> Vec<Arc<Claim>> {
    let own = inputs.store.fleet.claims_of(&pool.id);
    let staying =
        own.filter(|claim| claim.deleted_at.is_none() && inputs.memory.moves.of(&claim.id).is_none()).collect_vec();
    let count = staying.len().saturating_sub(replicas);
    let least =
        staying.into_iter().take_while(|_| count > 0).sorted_by_cached_key(|claim| worth(inputs, claim)).take(count);
    least.filter(|claim| claim.is_stored()).cloned().collect()
}

/// The nodes that are worth least go first: those not launched, then empty ones, then those with the fewest pods to
/// evict, and protected ones last.
fn worth(Inputs { store, reservations, now, .. }: Inputs, claim: &Claim) -> impl Ord + use<> {
    let node = store.fleet.node_of(claim);
    let pods =
        node.iter().flat_map(|node| store.pods.on_node(&node.name)).filter(|pod| pod.is_live_workload()).collect_vec();
    let has_protected_pod = pods
        .iter()
        .any(|pod| pod.eviction.must_finish() || disrupt::protection(pod, &claim.template.termination, now).is_some());
    (
        claim.status.launched.is_done(),
        has_protected_pod || node.is_some_and(|node| node.protected_by.is_some()),
        reservations.is_in_use(&HostId::Claim(claim.id.clone())),
        pods.len(),
        node.is_some_and(|node| node.ready),
        Reverse(claim.created_at),
    )
}
