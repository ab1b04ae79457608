//! Karpenter's series about nodes, and the pods on them.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use itertools::chain;
use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::encode::{Tags, by_resource, counters, gauges, histogram, of_pool, summary};
use crate::api::pool;
use crate::cluster::ClusterCopy;
use crate::cluster::lifecycles::Totals;
use crate::decide::View;
use crate::model::{LabelSource, Name, Node, Pod, PodSet, Resources, Role, keys};

const NODE_LABELS: [(&str, &str); 6] = [
    ("arch", keys::ARCH),
    ("capacity_type", keys::CAPACITY_TYPE),
    ("instance_type", keys::INSTANCE_TYPE),
    ("os", keys::OS),
    ("region", keys::REGION),
    ("zone", keys::ZONE),
];

#[derive(Debug)]
pub(super) struct Readings {
    nodes: HashMap<Name, NodeReading>,
    pods: Vec<Arc<Pod>>,
    totals: Totals,
    now: Timestamp,
}

#[derive(Debug)]
struct NodeReading {
    node: Arc<Node>,
    managed: bool,
    requests: Resources,
    daemon_requests: Resources,
    overhead: Resources,
}

impl Readings {
    pub fn of(cluster: &ClusterCopy, with_pods: bool) -> Self {
        let View { store, reservations, .. } = &cluster.view;
        let node = |node: &Arc<Node>| {
            let bound = || reservations.nodes.named(&node.name).into_iter().flat_map(|(_, info)| info.bound.all());
            let of = |pods: &PodSet| pods.shape.requests.times(pods.count);
            let reading = NodeReading {
                node: node.clone(),
                managed: store.fleet.claim_of(node).is_some(),
                overhead: node.capacity.clone() - &node.allocatable,
                requests: bound().map(of).sum(),
                daemon_requests: bound().filter(|pods| pods.shape.role == Role::Daemon).map(of).sum(),
            };
            (node.name.clone(), reading)
        };
        Self {
            nodes: store.fleet.nodes().map(node).collect(),
            pods: store.pods.all().take_while(|_| with_pods).cloned().collect(),
            totals: Totals::clone(&cluster.totals),
            now: cluster.now,
        }
    }
}

impl Collector for Readings {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let out = &mut out;
        gauges(out, "nodes_allocatable", "What each node offers to pods", self.by_node(|it| &it.node.allocatable))?;
        gauges(out, "nodes_total_pod_requests", "What each node's pods request", self.by_node(|it| &it.requests))?;
        let daemons = self.by_node(|it| &it.daemon_requests);
        gauges(out, "nodes_total_daemon_requests", "What each node's DaemonSet pods request", daemons)?;
        gauges(out, "nodes_system_overhead", "What each node keeps from pods", self.by_node(|it| &it.overhead))?;
        let ages =
            self.nodes.values().map(|it| (named_tags(it), self.now.duration_since(it.node.created_at).as_secs_f64()));
        gauges(out, "nodes_current_lifetime_seconds", "Each node's age", ages)?;
        gauges(out, "cluster_utilization_percent", "How much of the nodes' room is requested", self.utilization())?;
        gauges(out, "pods_state", "One series for each pod", self.pods.iter().map(|pod| (self.pod_tags(pod), 1.0)))?;

        let Totals { nodes_created, nodes_terminated, terminations, pod_startups, pod_bindings } = &self.totals;
        histogram(out, "pods_bound_duration_seconds", "Time from creating a pod to its binding", pod_bindings)?;
        counters(out, "nodes_created", "Nodes that registered", nodes_created)?;
        counters(out, "nodes_terminated", "Nodes whose removal finished", nodes_terminated)?;
        let terminations: Vec<_> = terminations.iter().map(|(pool, durations)| (of_pool(pool), durations)).collect();
        summary(
            out,
            "nodes_termination_duration_seconds",
            "Time from deleting a node to its end",
            &terminations,
            self.now,
        )?;
        summary(
            out,
            "pods_startup_duration_seconds",
            "Time from creating a pod to its readiness",
            &[(Tags::new(), pod_startups)],
            self.now,
        )
    }
}

impl Readings {
    fn by_node(&self, part: fn(&NodeReading) -> &Resources) -> impl Iterator<Item = (Tags, f64)> {
        self.nodes.values().flat_map(move |reading| {
            by_resource(named_tags(reading), part(reading).iter().map(|(name, amount)| (in_snake_case(name), amount)))
        })
    }

    fn utilization(&self) -> Vec<(Tags, f64)> {
        let total = |part: fn(&NodeReading) -> &Resources| self.nodes.values().map(part).cloned().sum::<Resources>();
        let (requested, room) = (total(|it| &it.requests), total(|it| &it.node.allocatable));
        let percent = |(name, room): (&str, i64)| {
            (vec![("resource_type", in_snake_case(name).into())], 100.0 * requested.get(name) as f64 / room as f64)
        };
        room.iter().map(percent).collect()
    }

    fn pod_tags(&self, pod: &Pod) -> Tags {
        let owner = pod.shape.owner.as_ref().map(|owner| format!("{}/{}", owner.kind, owner.name));
        let own = [
            ("name", pod.name.clone()),
            ("namespace", pod.shape.namespace.clone()),
            ("owner", owner.unwrap_or_default().into()),
            ("node", pod.node().cloned().unwrap_or_default()),
            ("phase", format!("{:?}", pod.phase).into()),
            ("scheduled", pod.node().is_some().to_string().into()),
            ("ready", pod.ready.to_string().into()),
        ];
        chain(own, node_tags(pod.node().and_then(|node| self.nodes.get(node)))).collect()
    }
}

fn named_tags(reading: &NodeReading) -> Tags {
    chain([("node_name", reading.node.name.clone())], node_tags(Some(reading))).collect()
}

fn node_tags(reading: Option<&NodeReading>) -> impl Iterator<Item = (&'static str, Name)> {
    let label = move |key| reading?.node.labels.label(key).map(Name::from);
    let own = [
        ("nodepool", pool::name_labels().find_map(label).unwrap_or_default()),
        ("managed", reading.is_some_and(|it| it.managed).to_string().into()),
    ];
    chain(own, NODE_LABELS.map(|(tag, key)| (tag, label(key).unwrap_or_default())))
}

/// Karpenter spells resources so in its series on nodes, though not in those on pools.
fn in_snake_case(resource: &str) -> String {
    resource.to_lowercase().replace('-', "_")
}
