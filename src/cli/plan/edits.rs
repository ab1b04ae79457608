//! What applying the files' pools, node classes and overlays would do to a live cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::inventory::{ClassObjects, Inventory};
use super::notes::Notes;
use super::pods::ExpectedPods;
use super::pools;
use super::report::{Unschedulable, hourly};
use crate::cloud::class_edit::{self, Effect};
use crate::decide::planning::what_if;
use crate::model::{
    Catalog, Claim, ClaimStatus, Condition, Name, Node, NodeTemplate, Overlay, Pool, PoolId, PoolState, Price, Role,
    Snapshot, keys,
};
use crate::plan::afresh::{self, Repacked};
use crate::store::Store;
use crate::{plan, report};

/// The objects that shape nodes, as the cluster has them.
pub struct Live {
    pub pools: BTreeMap<PoolId, Pool>,
    classes: ClassObjects,
    overlays: BTreeMap<Name, Overlay>,
}

/// How the files differ from the cluster.
pub struct Edits {
    /// By node, the reason of its drift.
    drift: BTreeMap<Name, String>,
    /// Of the pools' nodes, under the cluster's overlays.
    prices_before: BTreeMap<Name, Price>,
}

/// Part of the output of `-o json`, to which fields may only be added.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Impact {
    pub drifted_nodes: Vec<DriftedNode>,
    pub moved_pods: usize,
    pub could_not_run: Vec<Unschedulable>,
    pub new_nodes: usize,
    /// Of the pools' nodes, like the next.
    #[serde(serialize_with = "hourly")]
    pub cost_before_per_hour: Price,
    #[serde(serialize_with = "hourly")]
    pub cost_after_per_hour: Price,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DriftedNode {
    pub name: Name,
    pub reason: String,
    /// False if it would stay, drifted, since a pod of its could run nowhere else.
    pub is_replaced: bool,
}

impl Live {
    pub fn of(inventory: &Inventory) -> Self {
        Self {
            pools: inventory.pools.clone(),
            classes: inventory.class_objects.clone(),
            overlays: inventory.overlays.clone(),
        }
    }

    /// `None` if the files have no pool, node class or overlay that differs from the cluster's.
    pub fn compare(self, edited: &Inventory, catalog: &Catalog, notes: &mut Notes) -> Option<Edits> {
        if self.pools == edited.pools && self.classes == edited.class_objects && self.overlays == edited.overlays {
            return None;
        }
        let catalog = Arc::new(catalog.clone());
        let state =
            |pool: &Pool| PoolState { pool: Arc::new(pool.clone()), catalog: catalog.clone(), ..PoolState::default() };
        let mut states = self.pools.values().map(state).collect_vec();
        plan::apply_overlays(self.overlays.values(), &mut states);
        let mut edits = Edits { drift: BTreeMap::new(), prices_before: BTreeMap::new() };
        for node in edited.nodes.values() {
            let Some(PoolState { pool: old, catalog, .. }) = states.iter().find(|it| pools::owns(&it.pool, node))
            else {
                continue;
            };
            edits.prices_before.extend(afresh::price(node, catalog).map(|price| (node.name.clone(), price)));
            let Some(new) = edited.pools.get(&old.id) else { continue };
            let reason = report::new_drift(&claim_as_launched(node, old), old, new)
                .or_else(|| self.class_drift(new, edited, notes));
            match reason {
                Some(reason) if new.disruption.replaces_drifted => drop(edits.drift.insert(node.name.clone(), reason)),
                Some(_) => {
                    notes.about(&new.id, "these pools' nodes would drift, and be replaced only under --replace-drifted")
                }
                None => {}
            }
        }
        Some(edits)
    }

    fn class_drift(&self, pool: &Pool, edited: &Inventory, notes: &mut Notes) -> Option<String> {
        let reference = pool.template.settings.class.as_ref()?;
        let (key, new) = edited.class_objects.iter().find(|(_, class)| class_edit::is_named(reference, class))?;
        if class_edit::effect(self.classes.get(key)?, new)? == Effect::MayReplace {
            notes.about(&reference.name, "all nodes of these classes count as drifted, though some may stay: only the cloud knows what the new selectors find");
        }
        Some(keys::CLASS_DRIFT.to_owned())
    }
}

/// The node is taken to be up to date with its pool, since only what the edit adds is of interest.
fn claim_as_launched(node: &Node, pool: &Pool) -> Claim {
    Claim {
        template: NodeTemplate {
            labels: (*node.labels).clone(),
            fingerprint: pool.template.fingerprint,
            ..NodeTemplate::default()
        },
        status: ClaimStatus { launched: Condition::Done(Timestamp::UNIX_EPOCH), ..ClaimStatus::default() },
        ..Claim::default()
    }
}

impl Edits {
    /// `store` and `snapshot` are of the cluster with the files applied.
    pub fn impact(self, store: &Store, snapshot: &Snapshot, pods: &ExpectedPods) -> Impact {
        let price = |name: &Name| store.price(store.fleet.claim_of(store.fleet.node(name)?)?);
        let drifted =
            self.drift.keys().filter_map(|name| Some((store.fleet.node(name)?, price(name).unwrap_or_default())));
        let mut going = what_if::replaceable(store, drifted);
        let stranded = afresh::plan_without(snapshot, &going, Repacked::RecreatedPods).unplaced;
        let plan = afresh::replace(snapshot, &mut going, Repacked::RecreatedPods);
        let is_replaced = |node: &Name| going.contains_key(&store.fleet.host_of(node));

        let mut without_room: BTreeMap<_, _> =
            stranded.iter().map(|it| (it.pods.shape.key, (it.pods.count, &it.reason))).collect();
        let (mut moved_pods, mut could_not_run) = (0, Vec::new());
        for pod in pods.admitted.iter().filter(|pod| !pod.leaving && pod.shape.role == Role::Workload) {
            let Some(node) = pod.node.as_ref().filter(|node| self.drift.contains_key(*node)) else { continue };
            let reason = match without_room.get_mut(&pod.shape.key) {
                Some((left @ 1.., reason)) => {
                    *left -= 1;
                    (*reason).clone()
                }
                _ if is_replaced(node) && !pod.shape.is_recreated() => {
                    "it has no controller to bring it back".to_owned()
                }
                _ => {
                    moved_pods += usize::from(is_replaced(node));
                    continue;
                }
            };
            could_not_run.push(Unschedulable { pod: format!("{}/{}", pod.shape.namespace, pod.name), reason });
        }
        let staying = self.prices_before.keys().filter(|node| !is_replaced(node)).filter_map(price);
        Impact {
            moved_pods,
            could_not_run,
            new_nodes: plan.launches.len(),
            cost_before_per_hour: self.prices_before.values().copied().sum(),
            cost_after_per_hour: staying.sum::<Price>() + plan.price(),
            drifted_nodes: self
                .drift
                .into_iter()
                .map(|(name, reason)| DriftedNode { is_replaced: is_replaced(&name), name, reason })
                .collect(),
        }
    }
}
