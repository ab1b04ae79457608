//! Karpenter's series about pods that wait.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::encode::{Tags, gauges};
use crate::cluster::ClusterCopy;
use crate::model::{Phase, Pod, Scheduling};

/// Only the pods that have waited longest get series of their own, so that a burst cannot flood Prometheus.
const MOST_PODS: usize = 200;

#[derive(Debug)]
pub(super) struct WaitingPods {
    unbound: Vec<(Tags, f64)>,
    unstarted: Vec<(Tags, f64)>,
    unschedulable: usize,
    queue_depth: usize,
}

impl WaitingPods {
    pub fn of(ClusterCopy { view, starting_pods, now, .. }: &ClusterCopy) -> Self {
        let is_waiting = |pod: &&Arc<Pod>| {
            pod.phase == Phase::Pending && pod.deleted_at.is_none() && pod.scheduling != Scheduling::Gated
        };
        let waiting = view.store.pods.all().filter(is_waiting).collect_vec();
        let longest = |counts: fn(&Pod) -> bool| {
            let pods = waiting
                .iter()
                .filter(|pod| counts(pod))
                .map(|pod| (starting_pods.since(&pod.uid), &pod.shape.namespace, &pod.name));
            let series =
                pods.k_smallest(MOST_PODS).dedup_by(|a, b| (a.1, a.2) == (b.1, b.2)).map(|(since, namespace, name)| {
                    (
                        vec![("name", name.clone()), ("namespace", namespace.clone())],
                        now.duration_since(since).as_secs_f64(),
                    )
                });
            series.collect()
        };
        Self {
            unbound: longest(|pod| pod.node().is_none()),
            unstarted: longest(|_| true),
            unschedulable: waiting.iter().filter(|pod| pod.scheduling == Scheduling::Unschedulable).count(),
            queue_depth: view.reservations.unbound.total(),
        }
    }
}

impl Collector for WaitingPods {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let (out, unschedulable) = (&mut out, (vec![("controller", "provisioner".into())], self.unschedulable as f64));
        gauges(out, "scheduler_queue_depth", "Pods that have no node yet", [(Tags::new(), self.queue_depth as f64)])?;
        gauges(
            out,
            "scheduler_unschedulable_pods_count",
            "Pods that the scheduler found no node for",
            [unschedulable],
        )?;
        gauges(out, "pods_unbound_time_seconds", "How long a pod has waited for a node", self.unbound.clone())?;
        gauges(out, "pods_unstarted_time_seconds", "How long a pod has waited to run", self.unstarted.clone())
    }
}
