//! Divides each node's price among its pods, by what they request. The rest of the price is for idle room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::assets::Asset;
use crate::api::controller::TEMPLATE_HASH;
use crate::api::spending::{Parts, PoolSpending, Spender, Spending};
use crate::decide::Inputs;
use crate::model::{HostId, Name, Owner, PodSet, Price, Resources, Role, Shape};
use crate::store::Accelerators;

/// The longest name that an object can have.
const MOST_NAME_BYTES: usize = 253;

#[derive(Clone, Copy, Default)]
struct Sums {
    nodes: usize,
    total: Price,
    workloads: Price,
    daemon_sets: Price,
}

/// How many pods, and what they cost.
type Bill = (u32, Price);

/// Without the savings and the fresh plan.
pub fn spending(inputs @ Inputs { store, .. }: Inputs) -> Spending {
    let (mut fleet, mut pools, mut unpriced_nodes) = (Sums::default(), BTreeMap::<_, Sums>::new(), 0);
    let mut workloads = HashMap::<(&Name, (&str, &str)), Bill>::new();
    for asset in Asset::all(store) {
        let Some(price) = asset.price(store) else {
            unpriced_nodes += usize::from(asset.node.is_some());
            continue;
        };
        let mut node = Sums { nodes: 1, total: price, ..Sums::default() };
        for (PodSet { shape, count }, cost) in shares_of_host(inputs, &asset.host, price) {
            if shape.role == Role::Workload {
                let name = shape.owner.as_ref().map_or(("Pod", "(no controller)"), |owner| workload_name(shape, owner));
                add(workloads.entry((&shape.namespace, name)).or_default(), (*count, cost));
                node.workloads = node.workloads + cost;
            } else {
                node.daemon_sets = node.daemon_sets + cost;
            }
        }
        fleet.add(node);
        pools.entry(asset.pool().map(|pool| pool.name.clone())).or_default().add(node);
    }
    let mut namespaces = HashMap::<&Name, Bill>::new();
    workloads.iter().for_each(|((namespace, _), bill)| add(namespaces.entry(namespace).or_default(), *bill));
    let pools = pools.into_iter().sorted_by_key(|(_, sums)| Reverse(sums.total));
    Spending {
        fleet: fleet.parts(),
        namespaces: dearest_first(namespaces.into_iter().map(|(namespace, bill)| (namespace, None, bill))),
        workloads: dearest_first(
            workloads
                .into_iter()
                .map(|((namespace, (kind, name)), bill)| (namespace, Some(format!("{kind}/{name}")), bill)),
        ),
        pools: pools.map(|(name, sums)| PoolSpending { name, nodes: sums.nodes, parts: sums.parts() }).collect(),
        unpriced_nodes,
        ..Spending::default()
    }
}

/// The kind and the name of what people deploy: for a ReplicaSet, that is usually its Deployment.
pub(super) fn workload_name<'a>(shape: &Shape, owner: &'a Owner) -> (&'a str, &'a str) {
    let hash = shape.labels.get(TEMPLATE_HASH).filter(|_| owner.kind == "ReplicaSet");
    let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-'));
    let (kind, name) = deployment.map_or((&*owner.kind, &*owner.name), |name| ("Deployment", name));
    // The API server sets no limit on the names in an owner reference.
    let cut = |text: &'a str| &text[..text.floor_char_boundary(MOST_NAME_BYTES)];
    (cut(kind), cut(name))
}

/// What each set of the host's pods pays of its price.
pub(super) fn shares_of_host<'a>(inputs: Inputs<'a>, host: &HostId, price: Price) -> Vec<(&'a PodSet, Price)> {
    let (store, Some(info)) = (inputs.store, inputs.reservations.nodes.get(host)) else { return Vec::new() };
    let claimed = info.node.node_name.as_ref().map(|node| store.devices.accelerators_on(node, &store.pods));
    shares(price, &info.node.allocatable, claimed.unwrap_or_default(), info.bound.all())
}

/// Together the shares come to no more than the price, also on a node that is overfull.
fn shares<'a>(
    price: Price,
    room: &Resources,
    mut claimed: Accelerators,
    pods: impl Iterator<Item = &'a PodSet>,
) -> Vec<(&'a PodSet, Price)> {
    // One accelerator can show both as an extended resource and as a device.
    let weigh =
        |resources: &Resources, devices: f64| resources.typical_price() + (devices - resources.accelerators()).max(0.0);
    let mut weight =
        |pods: &PodSet| weigh(&PodSet::requests([pods]), claimed.held.remove(&pods.shape.key).unwrap_or(0.0));
    let weights = pods.map(|pods| (pods, weight(pods))).collect_vec();
    let whole =
        weigh(room, claimed.published).max(weights.iter().map(|(_, weight)| weight).sum()).max(f64::MIN_POSITIVE);
    let mut left = price.0;
    let share = |(pods, weight): (_, f64)| {
        let share = ((price.0 as f64 * weight / whole).round() as u64).min(left);
        left -= share;
        (pods, Price(share))
    };
    weights.into_iter().map(share).collect()
}

fn add(sum: &mut Bill, (pods, cost): Bill) {
    *sum = (sum.0 + pods, sum.1 + cost);
}

fn dearest_first<'a>(bills: impl Iterator<Item = (&'a Name, Option<String>, Bill)>) -> Vec<Spender> {
    let sorted = bills.sorted_by(|a, b| (b.2.1, a.0, &a.1).cmp(&(a.2.1, b.0, &b.1)));
    let spender = |(namespace, workload, (pods, cost)): (&Name, _, Bill)| Spender {
        namespace: namespace.clone(),
        workload,
        pods,
        cost_per_hour: cost.hourly(),
    };
    sorted.map(spender).collect()
}

impl Sums {
    fn add(&mut self, other: Self) {
        (self.nodes, self.total) = (self.nodes + other.nodes, self.total + other.total);
        (self.workloads, self.daemon_sets) = (self.workloads + other.workloads, self.daemon_sets + other.daemon_sets);
    }

    fn parts(self) -> Parts {
        Parts {
            cost_per_hour: self.total.hourly(),
            workloads_per_hour: self.workloads.hourly(),
            daemon_sets_per_hour: self.daemon_sets.hourly(),
            idle_per_hour: Price(self.total.0.saturating_sub((self.workloads + self.daemon_sets).0)).hourly(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Spec;

    #[test]
    fn the_name_of_a_workload_is_no_longer_than_an_objects() {
        let owner = Owner { kind: "é".repeat(1000).into(), name: "a".repeat(1000).into(), uid: "1".into() };
        let (kind, name) = workload_name(&Shape::new(Spec::default()), &owner);
        assert_eq!((kind.len(), name.len()), (252, 253));
    }

    #[test]
    fn a_gpu_weighs_most_and_an_overfull_node_costs_only_its_price() {
        let room = Resources::from_iter([("cpu", 8000), ("memory", 32 << 30), ("nvidia.com/gpu", 1)]);
        let of = |requests: &[&[(&str, i64)]]| {
            let shape =
                |it: &&[(&str, i64)]| Shape::new(Spec { requests: it.iter().copied().collect(), ..Spec::default() });
            let pods = requests.iter().map(|it| PodSet::one(&Arc::new(shape(it)))).collect_vec();
            shares(Price(1368), &room, Accelerators::default(), pods.iter())
                .into_iter()
                .map(|(_, share)| share.0)
                .collect_vec()
        };
        assert_eq!(
            of(&[&[("cpu", 1000), ("nvidia.com/gpu", 1)], &[("cpu", 4000), ("memory", 16 << 30)], &[]]),
            [1030, 184, 0]
        );
        assert_eq!(of(&[&[("nvidia.com/gpu", 1)][..]; 5]).iter().sum::<u64>(), 1368);
    }
}
