//! The series of Karpenter's that every replica has: counts and times of what it has done.

use std::sync::atomic::AtomicU64;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Labelled;
use crate::cluster::ClusterCopy;
use crate::model::{Claim, OfferingId, PoolId};
use crate::plan::disrupt::Cause;

type Tags = Vec<(&'static str, String)>;
type Tagged<M> = Family<Tags, M>;

pub struct KarpenterSeries {
    pub planning_seconds: Histogram,
    pub decision_seconds: Histogram,
    /// By `code`.
    pub eviction_requests: Labelled<Counter>,
    claims: ClaimSeries,
    provider: ProviderSeries,
    decisions: Tagged<Counter>,
    decisions_by_pool: Tagged<Counter>,
    failed_moves: Tagged<Counter>,
    drained_pods: Labelled<Counter>,
    /// Since which scrape this replica has been unable to act.
    unsynced_since: Mutex<Option<Timestamp>>,
}

struct ClaimSeries {
    created: Labelled<Counter>,
    disrupted: Tagged<Counter>,
    unhealthy: Tagged<Counter>,
    terminated: Tagged<Counter>,
    drained: Labelled<Counter>,
    termination_seconds: Labelled<Histogram>,
    instance_termination_seconds: Labelled<Histogram>,
    lifetime_seconds: Labelled<Histogram>,
}

struct ProviderSeries {
    errors: Labelled<Counter>,
    seconds: Labelled<Histogram>,
    launch_failures: Tagged<Counter>,
}

impl Default for KarpenterSeries {
    fn default() -> Self {
        let quick = || Histogram::new(exponential_buckets(0.001, 2.0, 15));
        let slow = || Histogram::new(exponential_buckets(1.0, 2.0, 12));
        Self {
            planning_seconds: quick(),
            decision_seconds: quick(),
            eviction_requests: Family::default(),
            claims: ClaimSeries {
                created: Family::default(),
                disrupted: Family::default(),
                unhealthy: Family::default(),
                terminated: Family::default(),
                drained: Family::default(),
                termination_seconds: Family::new_with_constructor(slow),
                instance_termination_seconds: Family::new_with_constructor(slow),
                lifetime_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(900.0, 2.0, 13))),
            },
            provider: ProviderSeries {
                errors: Family::default(),
                seconds: Family::new_with_constructor(quick),
                launch_failures: Family::default(),
            },
            decisions: Family::default(),
            decisions_by_pool: Family::default(),
            failed_moves: Family::default(),
            drained_pods: Family::default(),
            unsynced_since: Mutex::default(),
        }
    }
}

pub(super) fn reason(cause: Cause) -> String {
    cause.as_str().to_lowercase()
}

fn of_pool(claim: &Claim) -> [(&'static str, String); 1] {
    [("nodepool", claim.pool.as_ref().map(ToString::to_string).unwrap_or_default())]
}

fn with_capacity_type(claim: &Claim, more: impl IntoIterator<Item = (&'static str, String)>) -> Tags {
    let capacity_type = ("capacity_type", claim.offering().map(|it| it.capacity_type.into()).unwrap_or_default());
    of_pool(claim).into_iter().chain(more).chain([capacity_type]).collect()
}

fn of_decision(cause: Cause, victims: usize, replaces: bool) -> Tags {
    let consolidation_type = match (cause, victims) {
        (Cause::Empty, _) => "empty",
        (Cause::Underutilized, 1) => "single",
        (Cause::Underutilized, _) => "multi",
        (Cause::Drifted | Cause::Expired | Cause::ExpiredByForce | Cause::Unhealthy, _) => "",
    };
    let decision = if replaces { "replace" } else { "delete" };
    vec![("decision", decision.into()), ("reason", reason(cause)), ("consolidation_type", consolidation_type.into())]
}

impl KarpenterSeries {
    pub fn count_decision(&self, pool: Option<&PoolId>, cause: Cause, victims: usize, replaces: bool) {
        let mut tags = of_decision(cause, victims, replaces);
        self.decisions.get_or_create(&tags).inc();
        tags.push(("nodepool", pool.map(ToString::to_string).unwrap_or_default()));
        self.decisions_by_pool.get_or_create(&tags).inc();
    }

    pub fn count_failed_move(&self, cause: Cause, victims: usize, replaces: bool) {
        self.failed_moves.get_or_create(&of_decision(cause, victims, replaces)).inc();
    }

    pub fn count_created(&self, claim: &Claim) {
        self.claims.created.get_or_create(&of_pool(claim)).inc();
    }

    pub fn count_disrupted(&self, claim: &Claim, cause: Cause) {
        self.claims.disrupted.get_or_create(&with_capacity_type(claim, [("reason", reason(cause))])).inc();
        if cause == Cause::Unhealthy {
            let image = claim.status.image_id.as_deref().unwrap_or_default();
            let tags = with_capacity_type(claim, [("condition", "ready".into()), ("image_id", image.into())]);
            self.claims.unhealthy.get_or_create(&tags).inc();
        }
    }

    pub fn count_terminated(&self, claim: &Claim, now: Timestamp) {
        let (pool, series, status) = (of_pool(claim), &self.claims, &claim.status);
        let zone = claim.offering().map(|it| it.zone.into()).unwrap_or_default();
        series.terminated.get_or_create(&with_capacity_type(claim, [("zone", zone)])).inc();
        series.drained.get_or_create(&pool).inc_by(status.registered.is_done().into());
        let spans = [
            (&series.termination_seconds, claim.deleted_at),
            (&series.instance_termination_seconds, status.instance_terminating.done_at()),
            (&series.lifetime_seconds, status.registered.done_at()),
        ];
        for (histograms, began) in spans {
            began.inspect(|began| histograms.get_or_create(&pool).observe(now.duration_since(*began).as_secs_f64()));
        }
    }

    /// `claim` is that of the pod's node.
    pub fn count_drained_pod(&self, claim: Option<&Claim>) {
        let chosen = claim.and_then(|claim| claim.status.disrupted.as_ref());
        let reason = chosen.map_or("Forceful Termination", |it| &it.reason);
        self.drained_pods.get_or_create(&[("reason", reason.to_owned())]).inc();
    }

    pub fn count_call(&self, method: &str, took: SignedDuration, has_failed: bool) {
        let method = [("method", method.to_owned())];
        self.provider.seconds.get_or_create(&method).observe(took.as_secs_f64());
        self.provider.errors.get_or_create(&method).inc_by(has_failed.into());
    }

    /// For the offering that was asked for first.
    pub fn count_launch_failure(&self, offering: &OfferingId, reason: &str) {
        let tags = [("zone", &*offering.zone), ("capacity_type", &offering.capacity_type), ("reason", reason)];
        self.provider.launch_failures.get_or_create(&tags.map(|(key, value)| (key, value.to_owned())).into()).inc();
    }

    pub(super) fn register(&self, registry: &mut Registry, cluster: &ClusterCopy) {
        self.register_state(registry, cluster);
        self.claims.register(registry);
        registry.register("scheduler_scheduling_duration_seconds", "Time to plan", self.planning_seconds.clone());
        registry.register("pods_eviction_requests", "Evictions that were asked for", self.eviction_requests.clone());
        registry.register("pods_drained", "Pods that were evicted", self.drained_pods.clone());
        let provider = registry.sub_registry_with_prefix("cloudprovider");
        provider.register("errors", "Calls to the provider that failed", self.provider.errors.clone());
        provider.register("duration_seconds", "Time of a call to the provider", self.provider.seconds.clone());
        provider.register("instance_launch_failures", "Launches that failed", self.provider.launch_failures.clone());
        let voluntary = registry.sub_registry_with_prefix("voluntary_disruption");
        voluntary.register("decisions", "Moves begun, and empty nodes removed", self.decisions.clone());
        voluntary.register("decisions_by_nodepool", "The same for each pool", self.decisions_by_pool.clone());
        voluntary.register("queue_failures", "Moves that were called off", self.failed_moves.clone());
        voluntary.register(
            "decision_evaluation_duration_seconds",
            "Time to search a pool",
            self.decision_seconds.clone(),
        );
    }

    fn register_state(&self, registry: &mut Registry, ClusterCopy { view, now, .. }: &ClusterCopy) {
        let gauge = |value: f64| {
            let gauge = Gauge::<f64, AtomicU64>::default();
            gauge.set(value);
            gauge
        };
        let whole = |value: usize| {
            let gauge = Gauge::<i64>::default();
            gauge.set(value as i64);
            gauge
        };
        let mut since = self.unsynced_since.lock();
        *since = (!view.may_act()).then(|| since.unwrap_or(*now));
        let unsynced = since.map_or(0.0, |since| now.duration_since(since).as_secs_f64());
        registry.register("cluster_state_synced", "Whether every watch is current", whole(view.may_act().into()));
        registry.register("cluster_state_unsynced_time_seconds", "For how long that has not been so", gauge(unsynced));
        registry.register("cluster_state_node_count", "Nodes in the cluster", whole(view.store.fleet.nodes().len()));
        let build = Tagged::<Gauge>::default();
        let labels = vec![("version", env!("CARGO_PKG_VERSION").into()), ("commit", env!("TENON_COMMIT").into())];
        build.get_or_create(&labels).set(1);
        registry.register("build_info", "Tenon's version", build);
    }
}

impl ClaimSeries {
    fn register(&self, registry: &mut Registry) {
        registry.register("nodes_drained", "Nodes that were drained and removed", self.drained.clone());
        registry.register("nodes_lifetime_duration_seconds", "How long nodes lived", self.lifetime_seconds.clone());
        let claims = registry.sub_registry_with_prefix("nodeclaims");
        claims.register("created", "Claims that plans created", self.created.clone());
        claims.register("disrupted", "Claims that Tenon chose to remove", self.disrupted.clone());
        claims.register("unhealthy_disrupted", "Claims that repair removed", self.unhealthy.clone());
        claims.register("terminated", "Claims whose removal finished", self.terminated.clone());
        let (whole, of_instance) = (self.termination_seconds.clone(), self.instance_termination_seconds.clone());
        claims.register("termination_duration_seconds", "Time from deleting a claim to its end", whole);
        claims.register(
            "instance_termination_duration_seconds",
            "Time from deleting an instance to its end",
            of_instance,
        );
    }
}
