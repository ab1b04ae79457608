//! Nodes that name their instance in a label, for a cloud that does not tell provider IDs.
//!
//! An instance can have two nodes for a moment: the cloud starts a spare and keeps the faster, or replaces the machine.

use std::sync::Arc;

use itertools::Itertools;

use crate::decide::{Config, Pass, Write};
use crate::model::{Claim, Instance, Name, Node};
use crate::store::Store;

pub fn nodes<'a>(config: &Config, store: &'a Store, instance_id: &str) -> Vec<&'a Arc<Node>> {
    let Some(key) = &config.instance_label else { return Vec::new() };
    let labelled = store.fleet.nodes().filter(|node| node.labels.get(key).is_some_and(|it| it == instance_id));
    labelled.sorted_by_key(|node| &node.name).collect()
}

/// The instance's own provider ID, or else that of its node, once it is clear which node that is.
pub fn provider_id(config: &Config, store: &Store, instance: &Instance) -> Option<Name> {
    instance.provider_id.clone().or_else(|| only_node(config, store, &instance.id)?.provider_id.clone())
}

/// The node that the claim's instance has in place of the one that the claim names.
pub(super) fn successor<'a>(pass: &Pass<'a>, claim: &Claim) -> Option<&'a Arc<Node>> {
    let node = only_node(pass.config, pass.store, claim.instance_id.as_ref()?)?;
    (node.provider_id.is_some() && node.provider_id != claim.status.provider_id).then_some(node)
}

/// Deletes the nodes of an instance that is gone.
pub(super) fn delete_nodes(pass: &mut Pass, instance_id: &str) {
    for node in nodes(pass.config, pass.store, instance_id).into_iter().filter(|node| !node.deleting) {
        pass.write(Write::DeleteNode(node.clone()));
    }
}

fn only_node<'a>(config: &Config, store: &'a Store, instance_id: &str) -> Option<&'a Arc<Node>> {
    nodes(config, store, instance_id).into_iter().filter(|node| !node.deleting).exactly_one().ok()
}
