//! Pools, nodes, pending pods and costs at one moment.

use std::cmp::Reverse;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::assets::Asset;
use crate::api;
use crate::api::report::{self, Pending, Presence, Status, Usage, Workload};
use crate::model::{LabelSource, Name, Pod, PodSet, PoolId, Price, Resources, Role, keys};
use crate::plan::afresh;
use crate::state::{Cluster, State};

/// Explaining one can take a walk over all nodes.
const MOST_PENDING_SHAPES: usize = 200;

/// One host and its pods.
struct Row {
    asset: Asset,
    allocatable: Resources,
    bound: Vec<PodSet>,
    reserved: Vec<PodSet>,
}

impl State {
    pub fn status(&self, now: Timestamp) -> Status {
        let (role, rows, pools, pending) = {
            let cluster = self.copy();
            let rows = cluster.assets().into_iter().map(|asset| cluster.row(asset)).collect_vec();
            (
                cluster.role(),
                rows,
                cluster.pool_problems(now),
                cluster.pending_pods(|pod| cluster.why_unbound(pod, &self.journal(), now)),
            )
        };
        let mut nodes = rows.iter().map(|row| (row, row.asset.price(), row.to_node())).collect_vec();
        nodes.sort_by_cached_key(|(.., node)| (node.pool.is_none(), node.pool.clone(), node.name.clone()));
        let pools = pools.into_iter().map(|(id, problem)| {
            let own = nodes.iter().filter(|(row, ..)| row.pool() == Some(&id));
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
        let (pools, journal) = (pools.collect(), self.journal());
        Status {
            role,
            cost_per_hour: nodes.iter().filter_map(|(_, price, _)| *price).sum::<Price>().hourly(),
            pools,
            nodes: nodes
                .into_iter()
                .map(|(_, price, node)| report::Node { cost_per_hour: price.map(Price::hourly), ..node })
                .collect(),
            pending,
            decisions: journal.decisions.iter().cloned().collect(),
            cost_history: journal.costs.iter().copied().collect(),
            advice: journal.advice.clone(),
        }
    }
}

impl Cluster {
    fn row(&self, asset: Asset) -> Row {
        let (bound, reserved) = self.board.pods_at(&asset.host);
        let allocatable = self.board.site(&asset.host).map(|site| site.allocatable.clone()).unwrap_or_default();
        Row { asset, allocatable, bound, reserved }
    }

    /// Every pool, with why it launches nothing if that is so.
    pub(super) fn pool_problems(&self, now: Timestamp) -> Vec<(PoolId, Option<String>)> {
        let valid = self.pools().map(|stored| (stored.pool.id.clone(), self.why_idle(&stored.pool, now)));
        let invalid =
            self.invalid_pools.iter().map(|(id, (error, _))| (id.clone(), Some(format!("is invalid: {error}"))));
        chain(valid, invalid).sorted().collect()
    }

    fn pending_pods(&self, why: impl Fn(&Pod) -> String) -> Vec<Pending> {
        let largest = self.board.waiting().k_smallest_by_key(MOST_PENDING_SHAPES, |(uid, pods)| (Reverse(*pods), *uid));
        let explained = largest.filter_map(|(uid, pods)| {
            let pod = self.pod(uid)?;
            Some(Pending { pods, example: pod.reference().to_string(), reason: why(pod) })
        });
        explained.collect()
    }
}

impl Row {
    fn pool(&self) -> Option<&PoolId> {
        self.asset.claim.as_ref()?.pool.as_ref()
    }

    /// Without its price.
    fn to_node(&self) -> report::Node {
        let Self { asset, allocatable, bound, reserved } = self;
        let requested: Resources = bound.iter().map(|pods| pods.shape.requests.times(pods.count)).sum();
        let label = |key| asset.node.as_ref()?.labels.label(key).map(Name::from);
        let (instance_type, zone, capacity_type) = match asset.offering() {
            Some(it) => (Some(it.instance_type), Some(it.zone), Some(it.capacity_type)),
            None => {
                let capacity_type = asset.node.as_deref().map(afresh::capacity_type);
                (label(keys::INSTANCE_TYPE), label(keys::ZONE), capacity_type.map(Name::from))
            }
        };
        let present =
            |pods: &PodSet| if pods.shape.role == Role::Workload { Presence::Bound } else { Presence::Daemon };
        let workloads = chain(
            bound.iter().map(|pods| workload(pods, present(pods))),
            reserved.iter().map(|pods| workload(pods, Presence::Reserved)),
        );
        report::Node {
            name: asset.node.as_ref().map_or_else(|| asset.host.to_string().into(), |node| node.name.clone()),
            claim: asset.claim.as_ref().map(|claim| claim.id.name.clone()),
            pool: self.pool().map(|pool| pool.name.clone()),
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
