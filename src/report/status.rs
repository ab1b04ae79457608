//! Pools, nodes, pending pods and costs at one moment.

use std::cmp::Reverse;

use itertools::{Itertools, chain};

use super::assets::Asset;
use super::pods::why_unbound;
use super::{Journal, drains, role};
use crate::api;
use crate::api::report::{self, Pending, Presence, Status, Usage, Workload};
use crate::cluster::ClusterCopy;
use crate::decide::Inputs;
use crate::decide::planning::snapshot;
use crate::model::{LabelSource, Name, PodSet, PoolId, Price, Resources, Role, keys};
use crate::plan::afresh;
use crate::store::{InvalidPool, StoredPool};

/// Explaining one can take a walk over all nodes.
const MOST_PENDING_SHAPES: usize = 200;

/// One host and its pods.
struct Row<'a> {
    asset: Asset<'a>,
    allocatable: Resources,
    bound: Vec<PodSet>,
    reserved: Vec<PodSet>,
}

/// Without the decisions and the costs, which the history has.
pub fn status(cluster: &ClusterCopy, journal: &Journal) -> Status {
    let inputs = cluster.inputs();
    let rows = Asset::all(inputs.store).map(|asset| Row::of(inputs, asset)).collect_vec();
    let mut nodes = rows.iter().map(|row| (row, row.asset.price(inputs.store), row.to_node(inputs))).collect_vec();
    nodes.sort_by_cached_key(|(.., node)| (node.pool.is_none(), node.pool.clone(), node.name.clone()));
    let pools = pool_problems(inputs).into_iter().map(|(id, problem)| {
        let own = nodes.iter().filter(|(row, ..)| row.asset.pool() == Some(&id));
        report::Pool {
            kind: api::pool::resource(id.generation).kind,
            nodes: own.clone().count(),
            pods: own.clone().map(|(.., node)| node.pods).sum(),
            cpu: own.clone().map(|(.., node)| node.cpu).sum(),
            memory: own.clone().map(|(.., node)| node.memory).sum(),
            cost_per_hour: own.filter_map(|(_, price, _)| *price).sum::<Price>().hourly(),
            name: id.name.clone(),
            problem,
        }
    });
    let pools = pools.collect();
    Status {
        role: role(cluster),
        steered_by: cluster.steered_by(),
        cost_per_hour: nodes.iter().filter_map(|(_, price, _)| *price).sum::<Price>().hourly(),
        pools,
        nodes: nodes
            .into_iter()
            .map(|(_, price, node)| report::Node { cost_per_hour: price.map(Price::hourly), ..node })
            .collect(),
        pending: pending_pods(cluster, journal),
        decisions: Vec::new(),
        cost_history: Vec::new(),
        advice: journal.advice.clone(),
    }
}

/// Every pool, with why it launches nothing if that is so.
pub(super) fn pool_problems(inputs: Inputs) -> Vec<(PoolId, Option<String>)> {
    let problem = |stored: &Result<StoredPool, InvalidPool>| match stored {
        Ok(stored) => snapshot::why_idle(inputs, &stored.pool),
        Err(invalid) => Some(format!("is invalid: {}", invalid.error)),
    };
    inputs.store.pools.all().map(|(id, stored)| (id.clone(), problem(stored))).collect()
}

fn pending_pods(cluster: &ClusterCopy, journal: &Journal) -> Vec<Pending> {
    let by_shape = cluster.view.reservations.unbound.by_shape();
    let largest = by_shape.k_smallest_by_key(MOST_PENDING_SHAPES, |(_, uid, pods)| (Reverse(*pods), *uid));
    let explained = largest.filter_map(|(_, uid, pods)| {
        let pod = cluster.view.store.pods.get(uid)?;
        Some(Pending {
            pods: pods as usize,
            example: pod.reference().to_string(),
            reason: why_unbound(cluster, journal, pod),
        })
    });
    explained.collect()
}

impl<'a> Row<'a> {
    fn of(inputs: Inputs, asset: Asset<'a>) -> Self {
        let info = inputs.reservations.nodes.get(&asset.host);
        let parts = info.map(|it| (it.node.allocatable.clone(), it.bound.staying.to_vec(), it.open_slots.to_vec()));
        let (allocatable, bound, reserved) = parts.unwrap_or_default();
        Self { asset, allocatable, bound, reserved }
    }

    /// Without its price.
    fn to_node(&self, inputs: Inputs) -> report::Node {
        let Self { asset, allocatable, bound, reserved } = self;
        let requested = PodSet::requests(bound.iter());
        let label = |key| asset.node.as_ref()?.labels.label(key).map(Name::from);
        let (instance_type, zone, capacity_type) = match asset.offering() {
            Some(it) => (Some(it.instance_type), Some(it.zone), Some(it.capacity_type)),
            None => {
                let capacity_type = asset.node.map(|node| afresh::capacity_type(node));
                (label(keys::INSTANCE_TYPE), label(keys::ZONE), capacity_type.map(Name::from))
            }
        };
        let present =
            |pods: &PodSet| if pods.shape.role == Role::Workload { Presence::Bound } else { Presence::Daemon };
        let workloads = chain(
            bound.iter().map(|pods| workload(pods, present(pods))),
            reserved.iter().map(|pods| workload(pods, Presence::Reserved)),
        );
        let leaving = asset.claim.filter(|it| it.is_leaving()).and_then(|it| inputs.store.claim_with_node(&it.id));
        report::Node {
            created_at: asset.node.map(|it| it.created_at).or(asset.claim.map(|it| it.created_at)),
            drift: asset.claim.and_then(|it| Some(it.status.drifted.as_ref()?.reason.to_string())),
            drain: leaving.map(|it| drains::wait(inputs, &it).why),
            name: asset.node.as_ref().map_or_else(|| asset.host.to_string().into(), |node| node.name.clone()),
            claim: asset.claim.as_ref().map(|claim| claim.id.name.clone()),
            pool: asset.pool().map(|pool| pool.name.clone()),
            state: asset.state(),
            instance_type,
            zone,
            capacity_type,
            cost_per_hour: None,
            pods: bound.iter().map(|pods| pods.count).sum(),
            cpu: Usage { requested: cores(&requested), allocatable: cores(allocatable) },
            memory: Usage { requested: requested.memory as f64, allocatable: allocatable.memory as f64 },
            workloads: workloads.sorted_by(|a, b| (a.presence, &a.name).cmp(&(b.presence, &b.name))).collect(),
        }
    }
}

fn workload(PodSet { shape, count }: &PodSet, presence: Presence) -> Workload {
    let requests = shape.requests.times(*count);
    let name = format!("{}/{}", shape.namespace, shape.owner.as_ref().map_or("(no controller)", |owner| &owner.name));
    Workload { name, presence, pods: *count, cpu: cores(&requests), memory: requests.memory as f64 }
}

fn cores(resources: &Resources) -> f64 {
    resources.cpu as f64 / 1000.0
}
