//! What a cluster's pods would cost on nodes chosen afresh, beside what their nodes cost today.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::notes::Notes;
use super::pods::ExpectedPods;
use super::report::{Report, Today};
use crate::decide::planning::what_if;
use crate::model::{Catalog, LabelSource, Node, Price, Snapshot, keys};
use crate::plan::afresh::{self, Repacked};
use crate::store::Store;

/// `catalog` prices the nodes that have no pool.
pub fn plan(store: &Store, snapshot: &Snapshot, pods: &ExpectedPods, catalog: &Catalog, notes: &mut Notes) -> Report {
    let pending = pods.pending().count();
    if pending > 0 {
        notes.about(pending, "pods that have no node today, and that the repacking also pays for");
    }
    let priced = priced_nodes(store, catalog, notes);
    let mut going = what_if::replaceable(store, priced.iter().copied());
    let plan = afresh::replace(snapshot, &mut going, Repacked::AllPods);
    let mut nodes = BTreeSet::new();
    for (node, _) in priced {
        if going.contains_key(&store.fleet.host_of(&node.name)) {
            nodes.insert(node.name.clone());
        } else {
            notes.about(&node.name, "kept nodes with a pod that no pool can take");
        }
    }
    let today = Today { cost_per_hour: going.values().map(|host| host.price).sum(), nodes };
    Report::new(plan, pods, Some(today))
}

/// The nodes that a repacking may replace. Any other is noted.
fn priced_nodes<'a>(store: &'a Store, catalog: &Catalog, notes: &mut Notes) -> Vec<(&'a Arc<Node>, Price)> {
    let managed: BTreeSet<_> = what_if::managed_nodes(store).map(|node| &node.name).collect();
    let price = |node: &Node| match store.fleet.claim_of(node) {
        Some(claim) => store.price(claim),
        None => afresh::price(node, catalog),
    };
    let mut priced = Vec::new();
    for node in store.fleet.nodes().sorted_by_key(|node| &node.name) {
        if !managed.contains(&node.name) {
            notes.about(&node.name, "kept nodes that no pool manages");
        } else if let Some(price) = price(node) {
            priced.push((node, price));
        } else {
            let instance_type = node.labels.label(keys::INSTANCE_TYPE).unwrap_or("(no instance type)");
            notes.about(instance_type, "kept nodes of types that have no price in the catalog");
        }
    }
    priced
}
