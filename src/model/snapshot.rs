//! The cluster at one moment, as the planner sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::{
    Catalog, ClaimId, DynamicResources, Labels, Name, OfferingId, OfferingUsage, PodGroup, Policy, Pool, Price,
    Resources, Role, Shape, ShapeKey, Shortages, Taint, Volumes,
};

/// Each namespace's labels.
pub type Namespaces = BTreeMap<Name, Labels>;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Those that may launch now.
    pub pools: Vec<PoolState>,
    pub hosts: Vec<Host>,
    /// Pods that need room and have none reserved. A shape appears once.
    pub pending: Vec<PodSet>,
    /// For the gangs among the pending pods: how many of their pods must have room, less those that have succeeded.
    pub group_minimums: BTreeMap<PodGroup, u32>,
    /// The pod that each DaemonSet runs, with the tolerations that its controller adds.
    pub daemons: Vec<Arc<Shape>>,
    pub namespaces: Arc<Namespaces>,
    pub volumes: Arc<Volumes>,
    pub dynamic_resources: Arc<DynamicResources>,
    pub exhausted: Shortages,
    /// Schedulers that do not call the extender, and so will not follow the plan.
    pub unsteered: BTreeSet<Name>,
    pub policy: Policy,
    /// What all claims together count against the policy's limits and the provider's.
    pub usage: Resources,
    pub offering_usage: OfferingUsage,
    /// The caller will discard a plan that costs more than this, so no time goes on spreading such a plan's replicas.
    pub most_useful_cost: Option<Price>,
}

impl Snapshot {
    /// Takes one instance of the offering to be gone.
    pub fn release(&mut self, offering: &OfferingId) {
        if let Some(used) = self.offering_usage.get_mut(offering) {
            *used = used.saturating_sub(1);
        }
    }

    /// How many more instances of the offering the catalog's count allows. `None` if it has no count.
    pub fn left_of(&self, offering: &OfferingId, catalog: &Catalog) -> Option<u32> {
        let used = self.offering_usage.get(offering).copied().unwrap_or(0);
        Some(catalog.find(offering)?.1.count?.saturating_sub(used))
    }
}

#[derive(Clone, Debug, Default)]
pub struct PoolState {
    pub pool: Arc<Pool>,
    /// What the provider can launch with this pool's settings, corrected by what real nodes reported.
    pub catalog: Arc<Catalog>,
    /// Summed capacity of its claims, and their count under `nodes`.
    pub usage: Resources,
    /// The spread budget of the pool's nodes less the premiums that they have cost, in the units of `Price`. It is
    /// negative if the pool has shrunk since those were spent.
    pub spread_budget_left: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodSet {
    pub shape: Arc<Shape>,
    pub count: u32,
}

impl PodSet {
    pub fn one(shape: &Arc<Shape>) -> Self {
        Self { shape: shape.clone(), count: 1 }
    }

    /// What all of these pods request together.
    pub fn requests<'a>(all: impl IntoIterator<Item = &'a Self>) -> Resources {
        all.into_iter().map(|pods| pods.shape.requests.times(pods.count)).sum()
    }

    /// One for each shape that has pods, in the order of their keys.
    pub fn merged(demands: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut merged = BTreeMap::new();
        for Self { shape, count } in demands.into_iter().filter(|pods| pods.count > 0) {
            merged.entry(shape.key).or_insert(Self { shape, count: 0 }).count += count;
        }
        merged.into_values().collect()
    }
}

/// A node, or a claim that is to become one. A claim keeps its id when its node appears.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HostId {
    Claim(ClaimId),
    Node(Name),
}

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim(claim) => claim.fmt(f),
            Self::Node(name) => f.write_str(name),
        }
    }
}

/// Capacity that exists or is in flight, as it will be once it works.
#[derive(Clone, Debug)]
pub struct Host {
    pub id: HostId,
    /// `None` until the node appears.
    pub node_name: Option<Name>,
    /// Always has a hostname. Before launch, only the labels that all candidates share.
    pub labels: Arc<Labels>,
    /// Without the taints that are expected to go.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub attach_limits: BTreeMap<Name, u32>,
    /// Pods that are bound or have a reservation here, DaemonSet pods that are expected, and headroom.
    pub pods: Vec<PodSet>,
    /// Pods that are terminating. They hold room and ports and take part in affinity, but not in spread.
    pub leaving: Vec<PodSet>,
    /// False if it is being removed: its pods still count for topology, but it takes no more.
    pub open: bool,
    /// Whether the node is to run empty, and so gets pods only if no other has room.
    pub is_deletion_candidate: bool,
    /// Shapes that the scheduler lately declined to put here.
    pub barred: BTreeSet<ShapeKey>,
}

impl Host {
    /// The millicores that its pods request.
    pub fn requested_cpu(&self) -> i64 {
        self.pods.iter().map(|pods| pods.shape.requests.times(pods.count).cpu).fold(0, i64::saturating_add)
    }

    /// Whether most of what its workloads request is for pods that end by themselves.
    pub fn is_mostly_transient(&self) -> bool {
        let workloads = || self.pods.iter().filter(|pods| pods.shape.role == Role::Workload);
        let transient = PodSet::requests(workloads().filter(|pods| pods.shape.is_transient()));
        transient.share_of(&PodSet::requests(workloads())) > 0.5
    }

    /// Closes it, and takes off the pods that are to be planned elsewhere. One that `lingers` runs on beside its
    /// successor, and so stays. Returns whether any pod is left that others must reckon with.
    pub fn vacate(&mut self, lingers: impl Fn(&Shape) -> bool) -> bool {
        self.open = false;
        self.leaving.clear();
        self.pods
            .retain(|pods| pods.shape.role == Role::Workload && (!pods.shape.is_recreated() || lingers(&pods.shape)));
        !self.pods.is_empty()
    }
}
