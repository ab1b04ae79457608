//! Karpenter's series about pools, and about what they can launch.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use itertools::{Itertools, iproduct};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::encode::{Tags, by_resource, gauges, of_pool, summed};
use super::karpenter::reason;
use crate::cluster::ClusterCopy;
use crate::decide::disruption::budgets;
use crate::decide::planning::snapshot;
use crate::model::{Catalog, ClaimStatus, DisruptionReason, InstanceType, Offering, Pool, Price, Resources, Shortages};
use crate::plan::disrupt::Cause;
use crate::store::Store;

const REASONS: [DisruptionReason; 3] =
    [DisruptionReason::Empty, DisruptionReason::Drifted, DisruptionReason::Underutilized];

#[derive(Debug)]
pub(super) struct PoolReadings {
    pools: Vec<PoolReading>,
    catalogs: Vec<Arc<Catalog>>,
    shortages: Shortages,
    eligible: [(Cause, usize); 4],
}

#[derive(Debug)]
struct PoolReading {
    pool: Arc<Pool>,
    usage: Resources,
    cost: Price,
    /// For each of [`REASONS`]: how many nodes count against the budgets, and how many more may go.
    budgets: [(u32, u32); 3],
}

impl PoolReadings {
    pub fn of(cluster: &ClusterCopy) -> Self {
        let (inputs, store) = (cluster.inputs(), &cluster.view.store);
        let mut usage = snapshot::usage(store, |_| true);
        let reading = |pool: &Arc<Pool>| {
            let total = store.totals.of(&pool.id);
            let of_reason =
                |it| (budgets::counted(&total, it), budgets::allowance(inputs, pool, it).min(total.initialized));
            PoolReading {
                pool: pool.clone(),
                usage: usage.remove(&pool.id).unwrap_or_default(),
                cost: store.fleet.claims_of(&pool.id).filter_map(|claim| store.price(claim)).sum(),
                budgets: REASONS.map(of_reason),
            }
        };
        let settings = store.pools.valid().map(|pool| &pool.template.settings).unique();
        Self {
            pools: store.pools.valid().map(reading).collect(),
            catalogs: settings.filter_map(|settings| store.catalogs.get(settings).cloned()).collect(),
            shortages: inputs.memory.backoff.unavailable_offerings(inputs.now),
            eligible: eligible_nodes(store),
        }
    }

    fn by_reason(&self, part: fn((u32, u32)) -> u32) -> BTreeMap<Tags, f64> {
        summed(iproduct!(&self.pools, 0..REASONS.len()).map(|(it, at)| {
            let reason = ("reason", format!("{:?}", REASONS[at]).into());
            ([of_pool(&it.pool.id.name), vec![reason]].concat(), part(it.budgets[at]).into())
        }))
    }

    fn by_type(&self, figure: fn(&Resources) -> f64) -> BTreeMap<Tags, f64> {
        let types = self.catalogs.iter().flat_map(|catalog| &catalog.types);
        types.map(|it| (vec![("instance_type", it.name.clone())], figure(&it.capacity))).collect()
    }

    fn by_offering(&self, figure: impl Fn(&InstanceType, &Offering) -> f64) -> BTreeMap<Tags, f64> {
        let types = self.catalogs.iter().flat_map(|catalog| &catalog.types);
        let tagged =
            types.flat_map(|it| it.offerings.iter().map(move |offering| (it, offering))).map(|(it, offering)| {
                let tags =
                    [("instance_type", &it.name), ("capacity_type", &offering.capacity_type), ("zone", &offering.zone)];
                (tags.map(|(key, value)| (key, value.clone())).into(), figure(it, offering))
            });
        tagged.collect()
    }
}

impl Collector for PoolReadings {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let (out, pools) = (&mut out, || self.pools.iter().map(|it| (of_pool(&it.pool.id.name), it)));
        let usage = pools().flat_map(|(tags, it)| by_resource(tags, it.usage.iter()));
        gauges(out, "nodepools_usage", "The capacity of each pool's nodes", summed(usage))?;
        let limits = pools().flat_map(|(tags, it)| by_resource(tags, it.pool.limits.clone().into_iter()));
        gauges(out, "nodepools_limit", "Each pool's limits", summed(limits))?;
        gauges(
            out,
            "nodepools_cost_total",
            "What each pool costs by the hour",
            summed(pools().map(|(tags, it)| (tags, it.cost.hourly()))),
        )?;
        gauges(
            out,
            "nodepools_nodes_consuming_budgets",
            "Nodes that count against the budgets",
            self.by_reason(|it| it.0),
        )?;
        gauges(
            out,
            "nodepools_allowed_disruptions",
            "How many more nodes the budgets let go",
            self.by_reason(|it| it.1),
        )?;
        let eligible = self.eligible.map(|(cause, nodes)| (vec![("reason", reason(cause).into())], nodes as f64));
        gauges(
            out,
            "voluntary_disruption_eligible_nodes",
            "Nodes that their pool's policy would remove or replace",
            eligible,
        )?;

        gauges(
            out,
            "cloudprovider_instance_type_cpu_cores",
            "A type's CPUs",
            self.by_type(|it| it.cpu as f64 / 1000.0),
        )?;
        gauges(
            out,
            "cloudprovider_instance_type_memory_bytes",
            "A type's memory",
            self.by_type(|it| it.memory as f64),
        )?;
        let prices = self.by_offering(|_, offering| offering.price.hourly());
        gauges(out, "cloudprovider_instance_type_offering_price_estimate", "The price for an hour", prices)?;
        let available = self.by_offering(|it, offering| {
            (offering.available && !self.shortages.contains_key(&it.offering_id(offering))).into()
        });
        gauges(out, "cloudprovider_instance_type_offering_available", "Whether it can be had", available)
    }
}

fn eligible_nodes(store: &Store) -> [(Cause, usize); 4] {
    let count = |is_eligible: fn(&ClaimStatus) -> bool| {
        store.fleet.claims().filter(|claim| claim.deleted_at.is_none() && is_eligible(&claim.status)).count()
    };
    [
        (Cause::Empty, count(|it| it.empty_since.is_some())),
        (Cause::Underutilized, count(|it| it.consolidatable.is_some() && it.empty_since.is_none())),
        (Cause::Drifted, count(|it| it.drifted.is_some())),
        (Cause::Expired, count(|it| it.expired.is_some())),
    ]
}
