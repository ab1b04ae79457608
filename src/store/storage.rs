//! Volume claims, volumes, storage classes and attach limits.

use std::collections::{BTreeMap, HashMap};

use super::Pods;
use crate::api::volume::{self, ClaimSummary, ClassSummary, VolumeSummary};
use crate::model::{CopyOnWrite, Name, Node, NodeTerm, Shape, Volumes, keys};

#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// By [`namespaced`].
    pub claims: CopyOnWrite<HashMap<Name, ClaimSummary>>,
    pub volumes: CopyOnWrite<HashMap<Name, VolumeSummary>>,
    pub classes: CopyOnWrite<HashMap<Name, ClassSummary>>,
    /// By node, then by driver.
    pub attach_limits: CopyOnWrite<HashMap<Name, BTreeMap<Name, u32>>>,
    pub attachments: CopyOnWrite<HashMap<Name, Attachment>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub node: Name,
    pub volume: Name,
}

pub fn namespaced(namespace: &str, name: &str) -> Name {
    format!("{namespace}/{name}").into()
}

impl Storage {
    /// `None` until a driver on the node has reported one.
    pub fn attach_limits(&self, node: &str) -> Option<&BTreeMap<Name, u32>> {
        self.attach_limits.get(node).filter(|limits| !limits.is_empty())
    }

    /// A bound volume whose data would be lost with this node. Local drivers each have a topology key of their own,
    /// so such a volume is known by an affinity that names the node.
    pub fn local_volume(&self, node: &Node) -> Option<&Name> {
        let is_this_node = |value: &Name| *value == node.name || node.labels.get(keys::HOSTNAME) == Some(value);
        let names_it = |term: &NodeTerm| {
            let requirements = term.labels.iter().map(|(_, requirement)| requirement).chain(&term.name);
            requirements.filter_map(|it| it.listed()).any(|values| values.len() == 1 && values.iter().all(is_this_node))
        };
        let is_bound = |name: &&Name| {
            self.claims
                .values()
                .any(|claim| claim.volume.as_ref() == Some(*name) && !claim.deleting && !claim.ephemeral)
        };
        let local =
            self.volumes.iter().filter(|(_, it)| !it.node_terms.is_empty() && it.node_terms.iter().all(names_it));
        local.map(|(name, _)| name).filter(is_bound).min()
    }

    /// The volumes that these shapes use.
    pub fn resolve<'a>(&self, shapes: impl Iterator<Item = &'a Shape>) -> Volumes {
        let used = shapes.flat_map(|shape| shape.volume_claims.iter().map(|name| (&shape.namespace, name)));
        let resolved = used.filter_map(|(namespace, name)| {
            let claim = self.claims.get(&namespaced(namespace, name))?;
            let bound = claim.volume.as_ref().and_then(|name| self.volumes.get(name));
            let class = claim.class.as_ref().and_then(|name| self.classes.get(name));
            Some(((namespace.clone(), name.clone()), volume::resolve(claim, bound, class)))
        });
        resolved.collect()
    }

    /// A volume that is attached to the node, although no pod that stays there uses it.
    pub fn detaching_volume(&self, pods: &Pods, node: &str) -> Option<Name> {
        let staying = pods.on_node(node).filter(|pod| pod.deleted_at.is_none());
        let claims =
            staying.flat_map(|pod| pod.shape.volume_claims.iter().map(|name| namespaced(&pod.shape.namespace, name)));
        let in_use: Vec<_> = claims.filter_map(|key| self.claims.get(&key)?.volume.as_ref()).collect();
        let attached = self.attachments.values().filter(|attachment| attachment.node == node);
        attached.map(|attachment| &attachment.volume).filter(|volume| !in_use.contains(volume)).min().cloned()
    }
}
