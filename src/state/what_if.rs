//! Which of today's nodes an observer may imagine away.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Cluster;
use crate::model::{HostId, Node, Pod, keys};
use crate::plan::afresh::Replaceable;

impl Cluster {
    /// The pools' nodes or, in a cluster that has none yet, every worker. Nodes that nothing may empty are left out.
    pub fn replaceable(&self) -> BTreeMap<HostId, Replaceable> {
        let pool_of = |node: &Node| self.claim_of(node).and_then(|claim| Some((claim.pool.clone()?, claim)));
        let has_pooled = self.nodes().any(|node| pool_of(node).is_some());
        let is_free_to_go = |node: &&Arc<Node>| {
            (pool_of(node).is_some() || !has_pooled && self.claim_of(node).is_none())
                && !node.labels.contains_key(keys::CONTROL_PLANE)
                && node.protected_by.is_none()
                && !node.deleting
                && !self.pods_on(&node.name).any(Pod::pins_its_node)
        };
        let priced = self.nodes().filter(is_free_to_go).filter_map(|node| {
            let host = self.board.host_of(&node.name)?;
            let charge = pool_of(node).map(|(pool, claim)| (pool, self.capacity_of(claim)));
            Some((host.clone(), Replaceable { price: self.asset(host)?.price()?, charge }))
        });
        priced.collect()
    }
}
