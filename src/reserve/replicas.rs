//! Where each workload's bound pods are, for the scores that keep its replicas apart.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3Default;

use super::NodeKey;
use crate::model::{BlastRadius, CopyOnWrite, Shape, ShardedMap, WorkloadId};

/// By a hash of the workload, how many of its pods each node has, sorted by node.
#[derive(Clone, Debug, Default)]
pub(super) struct ReplicasByNode(ShardedMap<u64, CopyOnWrite<Vec<(NodeKey, u32)>>>);

impl ReplicasByNode {
    /// Counts one more pod, or one less.
    pub fn count(&mut self, shape: &Shape, node: NodeKey, is_present: bool) {
        let Some(key) = key(shape) else { return };
        let nodes = self.0.entry(key).or_default();
        match (nodes.binary_search_by_key(&node, |(node, _)| *node), is_present) {
            (Ok(at), true) => nodes[at].1 += 1,
            (Ok(at), false) if nodes[at].1 > 1 => nodes[at].1 -= 1,
            (Ok(at), false) => drop(nodes.remove(at)),
            (Err(at), true) => nodes.insert(at, (node, 1)),
            (Err(_), false) => {}
        }
        if nodes.is_empty() {
            self.0.remove(&key);
        }
    }

    pub fn of(&self, shape: &Shape) -> &[(NodeKey, u32)] {
        key(shape).and_then(|key| self.0.get(&key)).map_or(&[], |nodes| nodes)
    }
}

/// `None` for pods that gain nothing from being apart.
fn key(shape: &Shape) -> Option<u64> {
    BlastRadius::applies_to(shape).then(|| {
        let mut hasher = Xxh3Default::new();
        WorkloadId::of(shape).hash(&mut hasher);
        hasher.finish()
    })
}
