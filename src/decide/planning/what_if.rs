//! Which of today's nodes a comparison with a fresh plan may imagine away, for the observer and `tenon plan`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{HostId, Node, Pod, Price, keys};
use crate::plan::afresh::Replaceable;
use crate::store::Store;

/// The pools' nodes or, in a cluster that has none yet, every worker. They come in no particular order.
pub fn managed_nodes(store: &Store) -> impl Iterator<Item = &Arc<Node>> {
    let is_pooled = |node: &Node| store.fleet.claim_of(node).is_some_and(|claim| claim.pool.is_some());
    let has_pooled = store.fleet.nodes().any(|node| is_pooled(node));
    let is_managed = move |node: &&Arc<Node>| is_pooled(node) || !has_pooled && store.fleet.claim_of(node).is_none();
    store.fleet.nodes().filter(is_managed).filter(|node| !node.labels.contains_key(keys::CONTROL_PLANE))
}

/// Whether consolidation could ever empty the node.
pub fn may_be_emptied(store: &Store, node: &Node) -> bool {
    let pins =
        |pod: &Arc<Pod>| pod.pins_its_node() || pod.is_live_workload() && store.pod_groups.is_in_gang(&pod.shape);
    node.protected_by.is_none() && !node.deleting && !store.pods.on_node(&node.name).any(pins)
}

/// These nodes, each with its price, and with what it counts against limits.
pub fn replaceable<'a>(
    store: &Store,
    nodes: impl Iterator<Item = (&'a Arc<Node>, Price)>,
) -> BTreeMap<HostId, Replaceable> {
    let with_charge = |(node, price): (&Arc<Node>, Price)| {
        let claim = store.fleet.claim_of(node);
        let charge = claim.and_then(|claim| Some((claim.pool.clone()?, store.catalogs.capacity(claim, &store.pools))));
        (
            store.fleet.host_of(&node.name),
            Replaceable { price, charge, offering: claim.and_then(|it| it.likely_offering()) },
        )
    };
    nodes.map(with_charge).collect()
}
