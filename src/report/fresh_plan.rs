//! How much less the pools' pods would cost on nodes chosen afresh, and which guards keep consolidation from that.
//!
//! One plan replaces all nodes, and a second only those that no guard holds. What the second saves less is put down to
//! the guards, in proportion to the idle room on their nodes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::spending::shares_of_host;
use crate::api::spending::{FreshPlan, Guard, Hold};
use crate::decide::Inputs;
use crate::decide::disruption::evictions::Workloads;
use crate::decide::planning::{snapshot, what_if};
use crate::model::{Claim, DisruptionReason, HostId, Node, Price, Snapshot};
use crate::plan::afresh::{self, Repacked, Replaceable};
use crate::plan::disrupt::{self, Cause, Exit};

const MOST_EXAMPLES: usize = 5;

pub fn fresh_plan(inputs @ Inputs { store, now, .. }: Inputs) -> FreshPlan {
    let snapshot = snapshot::snapshot_for(inputs, Vec::new());
    let pooled = store.fleet.claims().filter(|claim| claim.pool.is_some() && claim.status.initialized.is_done());
    let mut going =
        what_if::replaceable(store, pooled.filter_map(|it| Some((store.fleet.node_of(it)?, store.price(it)?))));
    let gap = saving(&snapshot, &mut going);
    let today: Price = going.values().map(|host| host.price).sum();

    let (mut workloads, mut weights) = (Workloads::new(inputs), HashMap::<(Guard, String), f64>::new());
    going.retain(|host, Replaceable { price, .. }| {
        let HostId::Claim(id) = host else { return true };
        let Some((claim, node)) = store.fleet.claim(id).zip(store.fleet.node_at(host)) else { return true };
        let holders = holders(inputs, claim, node, &mut workloads);
        let weight = idle_cost(inputs, host, *price) / holders.len() as f64;
        let is_free = holders.is_empty();
        holders.into_iter().for_each(|holder| *weights.entry(holder).or_default() += weight);
        is_free
    });
    let held = if weights.is_empty() || gap.0 == 0 { 0 } else { gap.0.saturating_sub(saving(&snapshot, &mut going).0) };
    FreshPlan {
        made_at: now,
        today_per_hour: today.hourly(),
        gap_per_hour: gap.hourly(),
        held_by: holds(weights, Price(held)),
    }
}

fn saving(snapshot: &Snapshot, going: &mut BTreeMap<HostId, Replaceable>) -> Price {
    let plan = afresh::replace(snapshot, going, Repacked::AllPods);
    Price(going.values().map(|host| host.price).sum::<Price>().0.saturating_sub(plan.price().0))
}

/// A full node counts a little too, since it may be of a dear type.
fn idle_cost(inputs: Inputs, host: &HostId, price: Price) -> f64 {
    let used: Price = shares_of_host(inputs, host, price).into_iter().map(|(_, share)| share).sum();
    (price.hourly() - used.hourly()).max(price.hourly() / 100.0)
}

/// What keeps consolidation from the node until somebody acts, each with its name.
fn holders(inputs: Inputs, claim: &Claim, node: &Arc<Node>, workloads: &mut Workloads) -> Vec<(Guard, String)> {
    let Inputs { store, now, .. } = inputs;
    let Some(pool) = store.pools.of(claim).filter(|_| !claim.is_leaving()) else { return Vec::new() };
    let is_frozen = disrupt::allowance(&pool.disruption.budgets, DisruptionReason::Underutilized, 1, 0, now) == 0;
    if pool.disruption.consolidation.is_none() || pool.replicas.is_some() || is_frozen {
        return vec![(Guard::Pool, pool.id.to_string())];
    }
    if node.protected_by.is_some() || disrupt::kept_from_consolidation(claim, node).is_some() {
        return vec![(Guard::ProtectedNode, node.name.to_string())];
    }
    let holder = |pod| {
        let it = workloads.judge(pod);
        let would_go_down = it.exit == Exit::Downtime && !it.allows_downtime;
        let by_nature = || disrupt::objection(claim, node, [&*it.pod].into_iter(), Cause::Underutilized, now).is_some();
        match &it.budget {
            _ if disrupt::protection(&it.pod, &claim.template.termination, now).is_some() => {
                Some((Guard::ProtectedPod, it.pod.reference().to_string()))
            }
            _ if !it.pod.is_live_workload() => None,
            Some((name, _)) if it.budget_objection.is_some() && it.is_budget_lasting => {
                Some((Guard::PodDisruptionBudget, format!("{}/{name}", it.pod.shape.namespace)))
            }
            _ => (it.is_in_gang || would_go_down || by_nature())
                .then(|| (Guard::UnmovablePod, it.pod.reference().to_string())),
        }
    };
    store.pods.on_node(&node.name).filter_map(holder).unique().collect()
}

fn holds(weights: HashMap<(Guard, String), f64>, held: Price) -> Vec<Hold> {
    let whole: f64 = weights.values().sum();
    let by_guard = weights.into_iter().map(|((guard, name), weight)| (guard, (weight, name))).into_group_map();
    let hold = |(guard, mut holders): (Guard, Vec<(f64, String)>)| {
        holders.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        let cost = Price::from_hourly(held.hourly() * holders.iter().map(|it| it.0).sum::<f64>() / whole)?;
        let (count, examples) = (holders.len(), holders.into_iter().take(MOST_EXAMPLES).map(|it| it.1).collect());
        (cost.0 > 0).then(|| Hold { guard, count, examples, cost_per_hour: cost.hourly() })
    };
    by_guard
        .into_iter()
        .filter_map(hold)
        .sorted_by(|a, b| b.cost_per_hour.total_cmp(&a.cost_per_hour).then(a.guard.cmp(&b.guard)))
        .collect()
}
