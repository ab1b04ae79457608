//! A plan with its pods named. The serialized form is the output of `-o json`, to which fields may only be added.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::edits::Impact;
use super::pods::{ExpectedPod, ExpectedPods};
use crate::model::{Launch, Name, Plan, PodSet, Price, Resources, ShapeKey};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The prices of the new instances.
    #[serde(serialize_with = "hourly")]
    pub cost_per_hour: Price,
    /// What the new nodes cost besides: disks, addresses and `--node-cost`.
    #[serde(serialize_with = "hourly")]
    pub node_cost_per_hour: Price,
    #[serde(serialize_with = "hourly")]
    pub cpu_credits_per_hour: Price,
    /// The sum of the three above.
    #[serde(serialize_with = "hourly")]
    pub total_per_hour: Price,
    /// The part of the total that buys a smaller blast radius.
    #[serde(serialize_with = "hourly")]
    pub spread_premium_per_hour: Price,
    pub nodes: Vec<NewNode>,
    /// Only those that gain pods.
    pub existing_nodes: Vec<ExistingNode>,
    pub unschedulable: Vec<Unschedulable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub today: Option<Today>,
    /// What applying the files would do to the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edits: Option<Impact>,
    pub left_out: Vec<LeftOut>,
}

/// Things of one sort that the plan does not price.
#[derive(Serialize)]
pub struct LeftOut {
    pub what: String,
    pub names: BTreeSet<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NewNode {
    pub pool: Name,
    pub instance_type: Name,
    pub zone: Name,
    pub capacity_type: Name,
    #[serde(serialize_with = "hourly")]
    pub price: Price,
    pub pods: Vec<String>,
    #[serde(skip)]
    pub requests: Resources,
    #[serde(skip)]
    pub allocatable: Resources,
}

#[derive(Serialize)]
pub struct ExistingNode {
    pub name: String,
    pub pods: Vec<String>,
}

#[derive(Serialize)]
pub struct Unschedulable {
    pub pod: String,
    pub reason: String,
}

/// The nodes that a repacking replaces.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Today {
    #[serde(serialize_with = "hourly")]
    pub cost_per_hour: Price,
    pub nodes: BTreeSet<Name>,
}

pub fn hourly<S: Serializer>(price: &Price, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(price.hourly())
}

/// A plan counts pods by shape; this deals out their names in order.
struct Names<'a>(BTreeMap<ShapeKey, VecDeque<&'a ExpectedPod>>);

impl Names<'_> {
    fn take(&mut self, sets: &[PodSet]) -> Vec<String> {
        let mut pods = Vec::new();
        for set in sets {
            let queue = self.0.entry(set.shape.key).or_default();
            pods.extend((0..set.count).map_while(|_| queue.pop_front()));
        }
        pods.sort_by_key(|it| (&it.shape.namespace, natural_order(&it.name)));
        pods.into_iter().map(|pod| format!("{}/{}", pod.shape.namespace, pod.name)).collect()
    }
}

/// Puts `web-9` before `web-10`.
fn natural_order(name: &str) -> (&str, usize, &str) {
    (name.trim_end_matches(|c: char| c.is_ascii_digit()), name.len(), name)
}

impl Report {
    pub fn new(mut plan: Plan, pods: &ExpectedPods, today: Option<Today>) -> Self {
        let is_replaced = |node| today.as_ref().is_some_and(|today| today.nodes.contains(node));
        let mut names = Names(BTreeMap::new());
        for pod in pods.admitted.iter().filter(|pod| !pod.leaving && pod.node.as_ref().is_none_or(is_replaced)) {
            names.0.entry(pod.shape.key).or_default().push_back(pod);
        }
        plan.launches
            .sort_by(|a, b| (&a.pool, b.price, a.candidates.first()).cmp(&(&b.pool, a.price, b.candidates.first())));
        let existing_nodes = plan
            .placements
            .iter()
            .map(|it| ExistingNode { name: it.host.to_string(), pods: names.take(&it.pods) })
            .collect();
        let nodes = plan.launches.iter().map(|launch| NewNode::new(launch, names.take(&launch.pods))).collect();
        let unplaced = plan.unplaced.iter().flat_map(|unplaced| {
            let pods = names.take(std::slice::from_ref(&unplaced.pods));
            pods.into_iter().map(|pod| Unschedulable { pod, reason: unplaced.reason.clone() })
        });
        let refused = pods.refused.iter().map(|(pod, reason)| Unschedulable {
            pod: pod.to_string(),
            reason: format!("the pod would be refused: {reason}"),
        });
        let credits =
            plan.launches.iter().map(|it| it.cpu_credits).chain(plan.placements.iter().map(|it| it.cpu_credits));
        let credits: Price = credits.sum();
        Self {
            cost_per_hour: plan.price(),
            node_cost_per_hour: Price(plan.cost().0.saturating_sub((plan.price() + credits).0)),
            cpu_credits_per_hour: credits,
            total_per_hour: plan.cost(),
            spread_premium_per_hour: plan.launches.iter().map(|launch| launch.spread_premium).sum(),
            edits: None,
            left_out: Vec::new(),
            nodes,
            existing_nodes,
            unschedulable: unplaced
                .chain(refused)
                .sorted_by(|a, b| natural_order(&a.pod).cmp(&natural_order(&b.pod)))
                .collect(),
            today,
        }
    }
}

impl NewNode {
    fn new(launch: &Launch, pods: Vec<String>) -> Self {
        let offering = launch.candidates[0].clone();
        Self {
            pool: launch.pool.name.clone(),
            instance_type: offering.instance_type,
            zone: offering.zone,
            capacity_type: offering.capacity_type,
            price: launch.price,
            pods,
            requests: launch.requests.clone(),
            allocatable: launch.allocatable.clone(),
        }
    }
}
