//! A node as the rules see it, and the rules that need to know nothing else.

use super::{node_affinity, taints};
use crate::model::{Host, LabelSource, Node, NodeTerm, Taint, Toleration};

/// A node that exists, is in flight, or could be launched.
pub trait NodeLike: LabelSource {
    fn name(&self) -> Option<&str>;
    fn taints(&self) -> impl Iterator<Item = &Taint>;
}

impl LabelSource for Host {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.label(key)
    }
}

impl NodeLike for Host {
    fn name(&self) -> Option<&str> {
        self.node_name.as_deref()
    }

    fn taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter()
    }
}

impl LabelSource for Node {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.label(key)
    }
}

impl NodeLike for Node {
    fn name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter()
    }
}

/// The rules that depend on the node alone. Many shapes have the same filter, so its answers are worth caching.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeFilter<'a> {
    /// Node affinities, from the pod and from its volumes. One term of each list must match.
    pub affinities: Vec<&'a [NodeTerm]>,
    /// The pod's tolerations, or `None` to ignore taints.
    pub tolerations: Option<&'a [Toleration]>,
    /// Whether an untolerated `PreferNoSchedule` taint rules the node out too.
    pub avoids_soft_taints: bool,
    /// Labels that the node must have.
    pub keys: Vec<&'a str>,
}

impl NodeFilter<'_> {
    pub fn admits(&self, node: &impl NodeLike) -> bool {
        let tolerates = |tolerations| {
            taints::barring(tolerations, node.taints()).is_none()
                && !(self.avoids_soft_taints && taints::discourage(tolerations, node.taints()))
        };
        self.tolerations.is_none_or(tolerates)
            && self.affinities.iter().all(|terms| node_affinity::matches_any(terms, node, node.name()))
            && self.keys.iter().all(|key| node.label(key).is_some())
    }
}
