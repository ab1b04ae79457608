//! Keeps each static pool at its number of nodes.

use std::cmp::Reverse;
use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use tracing::{info, warn};

use super::commit;
use crate::control::Context;
use crate::model::{Claim, HostId, Plan, Pod, Pool};
use crate::plan;
use crate::state::{Cluster, Machine};

/// The rest follow in later rounds, between which pending pods get their turn.
const LAUNCHES_PER_ROUND: usize = 100;

pub(super) async fn keep(context: &Context) -> anyhow::Result<()> {
    let pools = context.state.lock().pools().map(|stored| stored.pool.clone()).collect_vec();
    for (pool, replicas) in pools.iter().filter_map(|pool| Some((pool, pool.replicas? as usize))) {
        let (missing, surplus) = {
            let cluster = context.state.copy();
            if !cluster.is_synced() || pool.deleting {
                continue;
            }
            let own = cluster.claims().filter(|it| it.pool.as_ref() == Some(&pool.id) && it.deleted_at.is_none());
            let machines = own.filter_map(|claim| cluster.machine(&claim.id)).collect_vec();
            // A node that is to be replaced goes anyway, and needs its replacement first unless the pool says otherwise.
            let (chosen, staying): (Vec<_>, Vec<_>) =
                machines.into_iter().partition(|it| cluster.move_of(&it.claim.id).is_some());
            let counted = staying.len() + if pool.disruption.terminates_first { chosen.len() } else { 0 };
            (replicas.saturating_sub(counted), surplus(&cluster, staying, replicas))
        };
        if missing > 0 {
            grow(context, pool, missing.min(LAUNCHES_PER_ROUND) as u32).await?;
        }
        let why = format!("its pool keeps {replicas} nodes");
        let removals = join_all(surplus.iter().map(|claim| context.remove(claim, &why))).await;
        removals.into_iter().collect::<anyhow::Result<()>>()?;
    }
    Ok(())
}

async fn grow(context: &Context, pool: &Pool, count: u32) -> anyhow::Result<()> {
    let _turn = context.planning.lock().await;
    let (snapshot, idle) = {
        let (mut cluster, now) = (context.state.copy(), Timestamp::now());
        (cluster.snapshot(now), cluster.why_idle(pool, now).map(|why| format!("the pool {why}")))
    };
    let (launches, obstacle) = plan::replenish(&snapshot, &pool.id, count);
    if let Some(why) = idle.or(obstacle)
        && context.events.warn(pool, "FailedScaleUp", &why)
    {
        warn!(pool = %pool.id, "cannot reach its replicas: {why}");
    }
    let plan = Plan { launches, ..Plan::default() };
    let Some(claims) = context.state.lock().enter_plan(&snapshot, &plan, Timestamp::now()) else {
        return Ok(());
    };
    if !claims.is_empty() {
        info!(pool = %pool.id, new_nodes = claims.len(), price = %plan.price(), "planned replicas");
    }
    commit::create(context, claims).await
}

fn surplus(cluster: &Cluster, mut machines: Vec<Machine>, replicas: usize) -> Vec<Arc<Claim>> {
    let count = machines.len().saturating_sub(replicas);
    if count == 0 {
        return Vec::new();
    }
    machines.sort_by_cached_key(|machine| worth(cluster, machine));
    machines.into_iter().take(count).map(|machine| machine.claim).filter(|claim| !claim.uid.is_empty()).collect()
}

/// The least go first: not launched, then empty, then those with the fewest pods to evict, and protected ones last.
fn worth(cluster: &Cluster, Machine { claim, node, .. }: &Machine) -> impl Ord + use<> {
    let now = Timestamp::now();
    let pods = node.iter().flat_map(|node| cluster.pods_on(&node.name)).filter(|pod| pod.is_live_workload());
    let pods = pods.collect_vec();
    let is_protected = |pod: &&Pod| {
        pod.eviction.must_finish() || plan::disrupt::protection(pod, &claim.template.termination, now).is_some()
    };
    (
        claim.status.launched.is_done(),
        pods.iter().any(is_protected) || node.as_ref().is_some_and(|node| node.protected_by.is_some()),
        cluster.board.is_in_use(&HostId::Claim(claim.id.clone())),
        pods.len(),
        node.as_ref().is_some_and(|node| node.ready),
        Reverse(claim.created_at),
    )
}
