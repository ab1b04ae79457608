//! The series on `/metrics`. Their names are a promise to users; `docs/metrics.md` lists them.

use std::fmt;
use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::readings::Readings;
use crate::cluster::ClusterCopy;
use crate::model::{Claim, ClaimStatus};
use crate::plan::disrupt::Cause;
use crate::store::Store;

pub type Labelled<M> = Family<[(&'static str, String); 1], M>;

pub type Tagged<M> = Family<Vec<(&'static str, String)>, M>;

pub struct Metrics {
    pub leader: Gauge,
    pub cost_per_hour: Gauge<f64, AtomicU64>,
    pub possible_saving: Gauge<f64, AtomicU64>,
    /// By `route`.
    pub request_seconds: Labelled<Histogram>,
    pub planning_seconds: Histogram,
    pub unplaced_pods: Gauge,
    pub expired_slots: Counter,
    pub bound_pods: Counter,
    /// By `verdict`.
    pub reviewed_bindings: Labelled<Counter>,
    /// By `nodepool`, like the next.
    pub claims_created: Labelled<Counter>,
    pub claims_terminated: Labelled<Counter>,
    /// By `method`.
    pub provider_errors: Labelled<Counter>,
    /// By `nodepool`.
    pub claim_termination_seconds: Labelled<Histogram>,
    /// By `nodepool`, `reason` and `capacity_type`.
    pub claims_disrupted: Tagged<Counter>,
    /// By `decision`, `reason` and `consolidation_type`.
    pub decisions: Tagged<Counter>,
    pub decision_seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            leader: Gauge::default(),
            cost_per_hour: Gauge::default(),
            possible_saving: Gauge::default(),
            request_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_125, 2.0, 14))),
            planning_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 15)),
            unplaced_pods: Gauge::default(),
            expired_slots: Counter::default(),
            bound_pods: Counter::default(),
            reviewed_bindings: Family::default(),
            claims_created: Family::default(),
            claims_terminated: Family::default(),
            provider_errors: Family::default(),
            claim_termination_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(1.0, 2.0, 12))
            }),
            claims_disrupted: Family::default(),
            decisions: Family::default(),
            decision_seconds: Histogram::new(exponential_buckets(0.001, 2.0, 15)),
        }
    }
}

fn reason(cause: Cause) -> String {
    cause.as_str().to_lowercase()
}

impl Metrics {
    pub fn count_decision(&self, cause: Cause, victims: usize, replaces: bool) {
        let consolidation_type = match (cause, victims) {
            (Cause::Empty, _) => "empty",
            (Cause::Underutilized, 1) => "single",
            (Cause::Underutilized, _) => "multi",
            (Cause::Drifted | Cause::Expired | Cause::ExpiredByForce | Cause::Unhealthy, _) => "",
        };
        let decision = if replaces { "replace" } else { "delete" };
        let tags = vec![
            ("decision", decision.into()),
            ("reason", reason(cause)),
            ("consolidation_type", consolidation_type.into()),
        ];
        self.decisions.get_or_create(&tags).inc();
    }

    pub fn count_disrupted(&self, claim: &Claim, cause: Cause) {
        let pool = claim.pool.as_ref().map(ToString::to_string).unwrap_or_default();
        let capacity_type = claim.offering().map(|it| it.capacity_type.into()).unwrap_or_default();
        let tags = vec![("nodepool", pool), ("reason", reason(cause)), ("capacity_type", capacity_type)];
        self.claims_disrupted.get_or_create(&tags).inc();
    }

    /// The running series, and those that are read off the cluster as it is now.
    pub fn collect(&self, cluster: &ClusterCopy, with_pods: bool) -> Scrape {
        let gauge = |value: usize| {
            let gauge = Gauge::<i64>::default();
            gauge.set(value as i64);
            gauge
        };
        let mut registry = Registry::default();
        let tenon = registry.sub_registry_with_prefix("tenon");
        tenon.register("leader", "Whether this replica launches and removes nodes", self.leader.clone());
        tenon.register("request_duration_seconds", "Time to answer a call", self.request_seconds.clone());
        tenon.register("unplaced_pods", "Pods that the last plan could not place", self.unplaced_pods.clone());
        tenon.register("expired_slots", "Reserved slots that the scheduler left unused", self.expired_slots.clone());
        tenon.register("bound_pods", "Pods that Tenon bound itself", self.bound_pods.clone());
        tenon.register("reviewed_bindings", "Bindings that the webhook answered", self.reviewed_bindings.clone());
        tenon.register("cost_per_hour", "What the nodes that have a price cost", self.cost_per_hour.clone());
        if cluster.view.config.observes {
            tenon.register("possible_saving_per_hour", "What repacking would save", self.possible_saving.clone());
            // The other series would be mixed up with those of the Karpenter that it runs beside.
            return Scrape(registry);
        }
        let karpenter = registry.sub_registry_with_prefix("karpenter");
        karpenter.register(
            "cluster_state_synced",
            "Whether every watch is current",
            gauge(cluster.view.may_act().into()),
        );
        karpenter.register(
            "cluster_state_node_count",
            "Nodes in the cluster",
            gauge(cluster.view.store.fleet.nodes().len()),
        );
        karpenter.register("scheduler_scheduling_duration_seconds", "Time to plan", self.planning_seconds.clone());
        karpenter.register("nodeclaims_created", "Claims that plans created", self.claims_created.clone());
        karpenter.register("nodeclaims_terminated", "Claims whose removal finished", self.claims_terminated.clone());
        karpenter.register("cloudprovider_errors", "Calls to the provider that failed", self.provider_errors.clone());
        let terminations = self.claim_termination_seconds.clone();
        karpenter.register(
            "nodeclaims_termination_duration_seconds",
            "Time from deleting a claim to its end",
            terminations,
        );
        karpenter.register("nodeclaims_disrupted", "Claims that Tenon chose to remove", self.claims_disrupted.clone());
        let voluntary = karpenter.sub_registry_with_prefix("voluntary_disruption");
        voluntary.register("decisions", "Moves begun, and empty nodes removed", self.decisions.clone());
        voluntary.register(
            "decision_evaluation_duration_seconds",
            "Time to search a pool",
            self.decision_seconds.clone(),
        );
        // Dashboards sum over replicas, so only one may speak for the fleet.
        if cluster.is_leading {
            let eligible = Labelled::<Gauge>::default();
            for (cause, nodes) in eligible_nodes(&cluster.view.store) {
                eligible.get_or_create(&[("reason", reason(cause))]).set(nodes as i64);
            }
            voluntary.register("eligible_nodes", "Nodes that their pool's policy would remove or replace", eligible);
            karpenter.register_collector(Box::new(Readings::of(cluster, with_pods)));
        }
        Scrape(registry)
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

/// Displays in the OpenMetrics text format.
pub struct Scrape(Registry);

impl fmt::Display for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        encode(f, &self.0)
    }
}
