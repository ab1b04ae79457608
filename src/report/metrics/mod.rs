//! The series on `/metrics`. Their names are a promise to users; `docs/metrics.md` lists them.

mod encode;
mod fleet;
mod karpenter;
mod pods;
mod pools;
mod readings;

use std::fmt;
use std::sync::atomic::AtomicU64;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use self::fleet::FleetReadings;
use self::karpenter::KarpenterSeries;
use self::pods::WaitingPods;
use self::pools::PoolReadings;
use self::readings::Readings;
use crate::api::spending::FreshPlan;
use crate::cluster::ClusterCopy;

pub type Labelled<M> = Family<[(&'static str, String); 1], M>;

pub struct Metrics {
    pub leader: Gauge,
    pub cost_per_hour: Gauge<f64, AtomicU64>,
    pub possible_saving: Gauge<f64, AtomicU64>,
    /// By `reason`.
    pub saved_per_hour: Labelled<Counter<f64, AtomicU64>>,
    /// By `route`.
    pub request_seconds: Labelled<Histogram>,
    pub unplaced_pods: Gauge,
    pub expired_slots: Counter,
    pub bound_pods: Counter,
    /// By `verdict`.
    pub reviewed_bindings: Labelled<Counter>,
    pub karpenter: KarpenterSeries,
}

/// What a scrape is made from, beside the running series.
pub struct Sources<'a> {
    pub cluster: &'a ClusterCopy,
    pub fresh_plan: Option<FreshPlan>,
    /// Whether there is to be a series for every pod.
    pub with_pods: bool,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            leader: Gauge::default(),
            cost_per_hour: Gauge::default(),
            possible_saving: Gauge::default(),
            saved_per_hour: Family::default(),
            request_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_125, 2.0, 14))),
            unplaced_pods: Gauge::default(),
            expired_slots: Counter::default(),
            bound_pods: Counter::default(),
            reviewed_bindings: Family::default(),
            karpenter: KarpenterSeries::default(),
        }
    }
}

impl Metrics {
    /// The running series, and those that are read off the cluster as it is now.
    pub fn collect(&self, Sources { cluster, fresh_plan, with_pods }: Sources) -> Scrape {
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
        tenon.register(
            "saved_per_hour",
            "By how much removals have lowered the hourly cost",
            self.saved_per_hour.clone(),
        );
        // Dashboards sum over replicas, so only one may speak for the fleet.
        if cluster.is_leading {
            tenon.register_collector(Box::new(FleetReadings::of(cluster, fresh_plan)));
        }
        let karpenter = registry.sub_registry_with_prefix("karpenter");
        self.karpenter.register(karpenter, cluster);
        if cluster.is_leading {
            karpenter.register_collector(Box::new(Readings::of(cluster, with_pods)));
            karpenter.register_collector(Box::new(PoolReadings::of(cluster)));
            karpenter.register_collector(Box::new(WaitingPods::of(cluster)));
        }
        Scrape(registry)
    }
}

/// Displays in the OpenMetrics text format.
pub struct Scrape(Registry);

impl fmt::Display for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        encode(f, &self.0)
    }
}
