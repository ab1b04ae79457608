//! The input as a cluster, and the snapshots that the planner is given of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::inventory::{Inventory, Key};
use super::notes::Notes;
use super::pods::{self, Member, Population};
use super::pools;
use super::report::Report;
use crate::model::{
    Catalog, Host, HostId, Name, Namespaces, Node, PodSet, Policy, PoolState, Role, Shape, Snapshot, Volumes, keys,
};
use crate::{plan, rules};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

pub struct Scenario {
    /// As it was given, before any pool's kubelet settings.
    pub catalog: Arc<Catalog>,
    /// Without their usage.
    pub pools: Vec<PoolState>,
    pub nodes: BTreeMap<Name, Node>,
    pub population: Population,
    policy: Policy,
    attach_limits: BTreeMap<Name, BTreeMap<Name, u32>>,
    namespaces: Arc<Namespaces>,
    volumes: Arc<Volumes>,
}

impl Scenario {
    pub fn new(mut inventory: Inventory, catalog: Catalog, policy: Policy, notes: &mut Notes) -> anyhow::Result<Self> {
        let population = pods::populate(&mut inventory, notes)?;
        let catalog = Arc::new(catalog);
        let mut pools = pools::states(inventory.pools.into_values().collect(), &catalog, notes)?;
        for (overlay, rival) in plan::apply_overlays(inventory.overlays.values(), &mut pools) {
            notes.about(format_args!("{overlay} (with {rival})"), "left out overlays that clash at the same weight");
        }
        for state in pools.iter().filter(|state| state.pool.replicas.is_some()) {
            notes.about(&state.pool.id, "these pools are static, so only their nodes in the input take pods");
        }

        let members = population.members.iter().map(|member| &member.shape);
        let shapes = members.chain(&population.daemons).unique_by(|shape| shape.key).collect_vec();
        let mut namespaces = inventory.namespaces;
        for shape in &shapes {
            namespaces.entry(shape.namespace.clone()).or_default();
        }
        for (name, labels) in &mut namespaces {
            labels.insert(NAMESPACE_NAME.into(), name.clone());
        }
        let claims = shapes.iter().flat_map(|shape| {
            shape.volume_claims.iter().map(|name| Key { namespace: shape.namespace.clone(), name: name.clone() })
        });
        let volumes = Arc::new(inventory.storage.resolve(claims, notes));
        let (nodes, attach_limits) = (inventory.nodes, inventory.attach_limits);
        Ok(Self { catalog, pools, nodes, population, policy, attach_limits, namespaces: Arc::new(namespaces), volumes })
    }

    /// Plans as if the nodes in `gone` had been drained and removed.
    pub fn plan(&self, gone: &BTreeSet<Name>) -> Report {
        let nodes = self.nodes.values().filter(|node| !gone.contains(&node.name)).collect_vec();
        let mut residents: BTreeMap<&Name, Vec<&Member>> = BTreeMap::new();
        let mut pending = Vec::new();
        for member in &self.population.members {
            match member.node.as_ref().filter(|node| !gone.contains(*node)) {
                Some(node) => residents.entry(node).or_default().push(member),
                None if member.shape.role == Role::Workload && !member.leaving => pending.push(member),
                None => {}
            }
        }
        let snapshot = Snapshot {
            pools: self.pools.iter().map(|state| pools::with_usage(state, &nodes)).collect(),
            hosts: nodes
                .iter()
                .map(|node| self.host(node, &residents.remove(&node.name).unwrap_or_default()))
                .collect(),
            pending: demands(pending.iter().map(|member| &member.shape)),
            daemons: self.population.daemons.clone(),
            namespaces: Arc::clone(&self.namespaces),
            volumes: Arc::clone(&self.volumes),
            policy: self.policy.clone(),
            usage: nodes.iter().filter_map(|node| pools::charge(&self.pools, node)).sum(),
            ..Snapshot::default()
        };
        Report::new(plan::provision(&snapshot, plan::WorkLimit::default()), &pending, &self.population.refused)
    }

    fn host(&self, node: &Node, residents: &[&Member]) -> Host {
        let mut labels = (*node.labels).clone();
        labels.entry(keys::HOSTNAME.into()).or_insert_with(|| node.name.clone());
        let shapes = |leaving| residents.iter().filter(move |it| it.leaving == leaving).map(|it| &it.shape);
        let expected = self.population.daemons.iter().filter(|daemon| {
            rules::runs_on(daemon, &labels, Some(&node.name), &node.taints)
                && !residents.iter().any(|resident| pods::is_pod_of(daemon, &resident.shape))
        });
        Host {
            id: HostId::Node(node.name.clone()),
            node_name: Some(node.name.clone()),
            pods: demands(shapes(false).chain(expected)),
            leaving: demands(shapes(true)),
            labels: Arc::new(labels),
            taints: node.taints.clone(),
            allocatable: node.allocatable.clone(),
            attach_limits: self.attach_limits.get(&node.name).cloned().unwrap_or_default(),
            open: !node.deleting,
            barred: BTreeSet::new(),
        }
    }
}

fn demands<'a>(shapes: impl Iterator<Item = &'a Arc<Shape>>) -> Vec<PodSet> {
    PodSet::merged(shapes.map(PodSet::one))
}
