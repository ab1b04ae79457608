//! Karpenter's series about nodes, pools and pods.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use itertools::chain;
use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::api::pool;
use crate::cluster::ClusterCopy;
use crate::cluster::history::{Durations, Totals};
use crate::decide::View;
use crate::decide::planning::snapshot;
use crate::model::{Catalog, LabelSource, Name, Node, Pod, PodSet, Pool, Resources, Role, keys};

const QUANTILES: [&str; 5] = ["0", "0.5", "0.9", "0.99", "1"];
const NODE_LABELS: [(&str, &str); 6] = [
    ("arch", keys::ARCH),
    ("capacity_type", keys::CAPACITY_TYPE),
    ("instance_type", keys::INSTANCE_TYPE),
    ("os", keys::OS),
    ("region", keys::REGION),
    ("zone", keys::ZONE),
];

type Tags = Vec<(&'static str, Name)>;

#[derive(Debug)]
pub(super) struct Readings {
    nodes: HashMap<Name, NodeReading>,
    pools: Vec<(Arc<Pool>, Resources)>,
    catalogs: Vec<Arc<Catalog>>,
    pods: Vec<Arc<Pod>>,
    totals: Totals,
    queue_depth: usize,
    now: Timestamp,
}

#[derive(Debug)]
struct NodeReading {
    node: Arc<Node>,
    managed: bool,
    requests: Resources,
    daemon_requests: Resources,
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
                requests: bound().map(of).sum(),
                daemon_requests: bound().filter(|pods| pods.shape.role == Role::Daemon).map(of).sum(),
            };
            (node.name.clone(), reading)
        };
        let mut usage = snapshot::usage(store, |_| true);
        Self {
            nodes: store.fleet.nodes().map(node).collect(),
            pools: store.pools.valid().map(|pool| (pool.clone(), usage.remove(&pool.id).unwrap_or_default())).collect(),
            catalogs: store
                .pools
                .valid()
                .filter_map(|pool| store.catalogs.get(&pool.template.settings).cloned())
                .collect(),
            pods: store.pods.all().take_while(|_| with_pods).cloned().collect(),
            totals: Totals::clone(&cluster.totals),
            queue_depth: reservations.unbound.total(),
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

        let usage = self.pools.iter().flat_map(|(pool, usage)| by_resource(of_pool(&pool.id.name), usage.iter()));
        gauges(out, "nodepools_usage", "The capacity of each pool's nodes", summed(usage))?;
        let limits = self.pools.iter().flat_map(|(pool, _)| {
            by_resource(of_pool(&pool.id.name), pool.limits.iter().map(|(name, most)| (name.as_str(), *most)))
        });
        gauges(out, "nodepools_limit", "Each pool's limits", summed(limits))?;
        gauges(out, "cloudprovider_instance_type_offering_price_estimate", "The price for an hour", self.prices())?;
        gauges(out, "scheduler_queue_depth", "Pods that have no node yet", [(Tags::new(), self.queue_depth as f64)])?;
        gauges(out, "pods_state", "One series for each pod", self.pods.iter().map(|pod| (self.pod_tags(pod), 1.0)))?;

        let Totals { nodes_created, nodes_terminated, terminations, pod_startups } = &self.totals;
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
        self.nodes.iter().flat_map(move |(name, reading)| {
            by_resource(
                chain([("node_name", name.clone())], node_tags(Some(reading))).collect(),
                part(reading).iter().map(|(name, amount)| (in_snake_case(name), amount)),
            )
        })
    }

    fn prices(&self) -> BTreeMap<Tags, f64> {
        let types = self.catalogs.iter().flat_map(|catalog| &catalog.types);
        let offerings =
            types.flat_map(|it| it.offerings.iter().map(|offering| (it.offering_id(offering), offering.price)));
        let tagged = offerings.map(|(id, price)| {
            let tags =
                vec![("instance_type", id.instance_type), ("capacity_type", id.capacity_type), ("zone", id.zone)];
            (tags, price.hourly())
        });
        tagged.collect()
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

fn node_tags(reading: Option<&NodeReading>) -> impl Iterator<Item = (&'static str, Name)> {
    let label = move |key| reading?.node.labels.label(key).map(Name::from);
    let own = [
        ("nodepool", pool::name_labels().find_map(label).unwrap_or_default()),
        ("managed", reading.is_some_and(|it| it.managed).to_string().into()),
    ];
    chain(own, NODE_LABELS.map(|(tag, key)| (tag, label(key).unwrap_or_default())))
}

fn of_pool(name: &Name) -> Tags {
    vec![("nodepool", name.clone())]
}

/// Karpenter spells resources so in its series on nodes, though not in those on pools.
fn in_snake_case(resource: &str) -> String {
    resource.to_lowercase().replace('-', "_")
}

/// CPU is in cores.
fn by_resource(tags: Tags, amounts: impl Iterator<Item = (impl Into<Name>, i64)>) -> impl Iterator<Item = (Tags, f64)> {
    amounts.map(move |(name, amount)| {
        let name: Name = name.into();
        let unit = if name == keys::CPU { 1000.0 } else { 1.0 };
        (chain(tags.clone(), [("resource_type", name)]).collect(), amount as f64 / unit)
    })
}

/// A Provisioner and a NodePool may share a name, and a series may appear only once.
fn summed(series: impl Iterator<Item = (Tags, f64)>) -> BTreeMap<Tags, f64> {
    let mut sums = BTreeMap::new();
    series.for_each(|(tags, value)| *sums.entry(tags).or_default() += value);
    sums
}

fn gauges(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Tags, f64)>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.into_iter().try_for_each(|(tags, value)| tagged(&mut family, &tags, |mut one| one.encode_gauge(&value)))
}

fn counters(out: &mut DescriptorEncoder, name: &str, help: &str, counts: &BTreeMap<(Name, Name), u64>) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, MetricType::Counter)?;
    counts.iter().try_for_each(|((pool, zone), count)| {
        let tags = vec![("nodepool", pool.clone()), ("zone", zone.clone())];
        tagged(&mut family, &tags, |mut one| one.encode_counter::<NoLabelSet, _, f64>(count, None))
    })
}

/// The library has no summaries, so these are gauges with a summary's names, which queries cannot tell from one.
fn summary(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: &[(Tags, &Durations)],
    now: Timestamp,
) -> fmt::Result {
    let quantiles = itertools::iproduct!(series, QUANTILES).filter_map(|((tags, durations), share)| {
        let seconds = durations.quantile(share.parse().ok()?, now)?;
        Some((chain(tags.clone(), [("quantile", share.into())]).collect(), seconds))
    });
    gauges(out, name, help, quantiles)?;
    gauges(out, &format!("{name}_sum"), help, series.iter().map(|(tags, it)| (tags.clone(), it.seconds)))?;
    gauges(out, &format!("{name}_count"), help, series.iter().map(|(tags, it)| (tags.clone(), it.count as f64)))
}

fn tagged(family: &mut MetricEncoder, tags: &Tags, encode: impl FnOnce(MetricEncoder) -> fmt::Result) -> fmt::Result {
    let tags: Vec<_> = tags.iter().map(|(key, value)| (*key, value.as_str())).collect();
    encode(family.encode_family(&tags)?)
}
