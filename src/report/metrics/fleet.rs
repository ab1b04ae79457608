//! Tenon's own series about the whole fleet: who spends what, and what its alerts go by.

use std::fmt;

use itertools::chain;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::encode::{Tags, gauges, of_pool, summed};
use crate::api::report::SteeredBy;
use crate::api::spending::{FreshPlan, Spender, Spending};
use crate::cluster::ClusterCopy;
use crate::decide::Steering;
use crate::decide::planning::snapshot;
use crate::model::Name;
use crate::report::spending::spending;
use crate::report::status::pool_problems;

/// The dearest namespaces, and the dearest workloads, get series of their own. The rest share one.
const MOST_SPENDERS: usize = 100;
const OTHERS: &str = "(others)";

#[derive(Debug)]
pub(super) struct FleetReadings {
    spending: Spending,
    paused_pools: Vec<(Tags, f64)>,
    stalled_drains: Vec<(Tags, f64)>,
    limits_used: Vec<(Tags, f64)>,
    has_lost_steering: bool,
}

impl FleetReadings {
    pub fn of(cluster: &ClusterCopy, fresh_plan: Option<FreshPlan>) -> Self {
        let (inputs, config, store) = (cluster.inputs(), &cluster.view.config, &cluster.view.store);
        let (pools, usage) = (pool_problems(inputs), snapshot::total_usage(inputs));
        let used = |(name, most): (&Name, &i64)| {
            (vec![("resource_type", name.clone())], usage.get(name) as f64 / *most as f64)
        };
        Self {
            spending: Spending { fresh_plan, ..spending(inputs) },
            paused_pools: pools.iter().map(|(id, problem)| (of_pool(&id.name), problem.is_some().into())).collect(),
            stalled_drains: pools
                .iter()
                .map(|(id, _)| (of_pool(&id.name), store.totals.of(id).stalled.into()))
                .collect(),
            limits_used: config.policy.limits.iter().filter(|(_, most)| **most > 0).map(used).collect(),
            has_lost_steering: config.steering != Steering::Off && cluster.steered_by() == SteeredBy::Slack,
        }
    }
}

fn by_spender(spenders: &[Spender]) -> impl Iterator<Item = (Tags, f64)> {
    spenders.iter().enumerate().map(|(rank, it)| {
        let own = |name: &str| Name::from(if rank < MOST_SPENDERS { name } else { OTHERS });
        let workload = it.workload.as_deref().map(|name| ("workload", own(name)));
        (chain([("namespace", own(&it.namespace))], workload).collect(), it.cost_per_hour)
    })
}

impl Collector for FleetReadings {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let (out, Spending { namespaces, workloads, pools, fresh_plan, .. }) = (&mut out, &self.spending);
        gauges(out, "namespace_cost_per_hour", "What each namespace's workloads cost", summed(by_spender(namespaces)))?;
        gauges(out, "workload_cost_per_hour", "What each workload costs", summed(by_spender(workloads)))?;
        let parts = pools.iter().flat_map(|pool| {
            let (name, it) = (pool.name.clone().unwrap_or_default(), pool.parts);
            let parts = [
                ("workloads", it.workloads_per_hour),
                ("daemonsets", it.daemon_sets_per_hour),
                ("idle", it.idle_per_hour),
            ];
            parts.map(|(part, cost)| (vec![("nodepool", name.clone()), ("part", part.into())], cost))
        });
        gauges(out, "pool_cost_per_hour", "What each pool's cost goes to", parts)?;
        let gaps = fresh_plan.iter().flat_map(|plan| {
            let held = plan.held_by.iter().map(|it| (format!("{:?}", it.guard).into(), it.cost_per_hour));
            chain(held, [("Nothing".into(), plan.unheld_per_hour())])
                .map(|(guard, cost)| (vec![("held_by", guard)], cost))
        });
        gauges(out, "fresh_plan_gap_per_hour", "What a fresh plan would save, by what prevents that", gaps)?;
        gauges(out, "pool_paused", "Whether a pool launches nothing", summed(self.paused_pools.iter().cloned()))?;
        gauges(out, "stalled_drains", "Drains that stand still", summed(self.stalled_drains.iter().cloned()))?;
        gauges(
            out,
            "cluster_limit_used_ratio",
            "The share of each limit over all pools that is in use",
            self.limits_used.clone(),
        )?;
        gauges(
            out,
            "steering_lost",
            "Whether plans leave slack unasked",
            [(Tags::new(), self.has_lost_steering.into())],
        )
    }
}
