//! Volume claims, volumes, storage classes and attach limits.

use std::collections::{BTreeMap, HashMap};

use itertools::{Itertools, chain};

use super::Pods;
use crate::api::volume::{self, ClaimSummary, ClassSummary, VolumeSummary};
use crate::model::{Access, Name, Node, Shape, ShardedMap, Volume, Volumes, keys};
use crate::rules;

#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// By [`namespaced`].
    pub claims: ShardedMap<Name, ClaimSummary>,
    pub volumes: ShardedMap<Name, VolumeSummary>,
    pub classes: ShardedMap<Name, ClassSummary>,
    /// By node, then by driver.
    pub attach_limits: ShardedMap<Name, BTreeMap<Name, u32>>,
    pub attachments: ShardedMap<Name, Attachment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub node: Name,
    pub volume: Name,
}

/// The volumes of one storage class.
#[derive(Debug, Default)]
pub struct ClassVolumes {
    /// By the values that the volumes' node affinity names.
    by_node: HashMap<Name, VolumeCount>,
    /// Whether a volume is free that is tied to no single node.
    pub has_free_remote: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct VolumeCount {
    pub all: u32,
    pub free: u32,
}

impl ClassVolumes {
    pub fn on(&self, node: &Node) -> VolumeCount {
        let mut names = chain([&node.name], node.labels.get(keys::HOSTNAME));
        names.find_map(|name| self.by_node.get(name)).copied().unwrap_or_default()
    }
}

/// The values of which a node must have each to use the volume, apart from its zone and region. Local drivers each have
/// a topology key of their own, so a local volume is known by one of these being a node's name.
fn pinned_to(volume: &VolumeSummary) -> impl Iterator<Item = &Name> {
    let only_term = volume.node_terms.iter().all_equal_value().ok();
    only_term.into_iter().flat_map(|term| {
        let labels = term.labels.iter().filter(|(key, _)| ![keys::ZONE, keys::REGION].contains(&key.as_str()));
        let requirements = labels.map(|(_, requirement)| requirement).chain(&term.name);
        requirements.filter_map(|it| it.listed()?.iter().exactly_one().ok())
    })
}

fn is_called(node: &Node, name: &Name) -> bool {
    *name == node.name || node.labels.get(keys::HOSTNAME) == Some(name)
}

pub fn namespaced(namespace: &str, name: &str) -> Name {
    format!("{namespace}/{name}").into()
}

impl Storage {
    /// `None` until a driver on the node has reported one.
    pub fn attach_limits(&self, node: &str) -> Option<&BTreeMap<Name, u32>> {
        self.attach_limits.get(node).filter(|limits| !limits.is_empty())
    }

    /// Those of the pod's volume claims that exist.
    pub fn claims_of<'a>(&'a self, shape: &'a Shape) -> impl Iterator<Item = &'a ClaimSummary> {
        shape.volume_claims.iter().filter_map(|name| self.claims.get(&namespaced(&shape.namespace, name)))
    }

    /// Whether the volume's node affinity names something narrower than a zone.
    pub fn is_pinned(volume: &VolumeSummary) -> bool {
        pinned_to(volume).next().is_some()
    }

    /// Whether no other node can use the volume.
    pub fn is_local_to(volume: &VolumeSummary, node: &Node) -> bool {
        pinned_to(volume).any(|name| is_called(node, name))
    }

    /// A bound volume whose data would be lost with this node.
    pub fn local_volume(&self, node: &Node) -> Option<&Name> {
        let is_bound = |name: &&Name| {
            self.claims
                .values()
                .any(|claim| claim.volume.as_ref() == Some(*name) && !claim.deleting && !claim.ephemeral)
        };
        let local = self.volumes.iter().filter(|(_, it)| Self::is_local_to(it, node));
        local.map(|(name, _)| name).filter(is_bound).min()
    }

    /// The volumes that these shapes use. A pod that `is_bound` is planned only for its successor's sake, and that
    /// gets new ephemeral volumes.
    pub fn resolve<'a>(&self, shapes: impl Iterator<Item = &'a Shape>, is_bound: impl Fn(&Shape) -> bool) -> Volumes {
        let used = shapes.flat_map(|shape| shape.volume_claims.iter().map(move |name| (shape, name)));
        let resolved = used.filter_map(|(shape, name)| {
            let claim = self.claims.get(&namespaced(&shape.namespace, name))?;
            let class = claim.class.as_ref().and_then(|name| self.classes.get(name));
            let volume = match class.filter(|class| claim.ephemeral && class.driver.is_some() && is_bound(shape)) {
                Some(class) => {
                    let (node_terms, driver) = (class.node_terms.clone(), class.driver.clone());
                    Volume::Usable { node_terms, driver, access: Access::ManyNodes }
                }
                None => volume::resolve(claim, claim.volume.as_ref().and_then(|name| self.volumes.get(name)), class),
            };
            Some(((shape.namespace.clone(), name.clone()), volume))
        });
        resolved.collect()
    }

    /// The storage classes in which the pod's unbound claims have to find a volume that exists.
    pub fn local_classes<'a>(&'a self, shape: &'a Shape) -> impl Iterator<Item = &'a Name> {
        let classes =
            self.claims_of(shape).filter(|claim| claim.volume.is_none()).filter_map(|claim| claim.class.as_ref());
        classes.filter(|name| self.classes.get(*name).is_some_and(|class| class.driver.is_none()))
    }

    /// Whether the node has volumes of this class, and the pods that are on it have claims for them all.
    pub fn is_used_up(&self, pods: &Pods, node: &Node, class: &Name) -> bool {
        let claims = pods.on_node(&node.name).flat_map(|pod| self.claims_of(&pod.shape));
        let used = claims.filter(|claim| claim.class.as_ref() == Some(class)).count();
        (1..=used).contains(&(self.volumes_of(class).on(node).all as usize))
    }

    pub fn volumes_of(&self, class: &str) -> ClassVolumes {
        let mut found = ClassVolumes::default();
        for volume in self.volumes.values().filter(|volume| volume.class.as_deref() == Some(class)) {
            found.has_free_remote |= volume.is_free && pinned_to(volume).next().is_none();
            for name in pinned_to(volume).unique() {
                let count = found.by_node.entry(name.clone()).or_default();
                *count = VolumeCount { all: count.all + 1, free: count.free + u32::from(volume.is_free) };
            }
        }
        found
    }

    /// A driver of which these pods need more volumes than the node has said that it can attach.
    pub fn exceeded_driver(&self, node: &str, pods: &[&Shape]) -> Option<&Name> {
        let (limits, volumes) = (self.attach_limits(node)?, self.resolve(pods.iter().copied(), |_| false));
        let attached = rules::attachments(pods.iter().copied(), &volumes);
        limits.iter().find(|(driver, limit)| attached.get(driver) > Some(limit)).map(|(driver, _)| driver)
    }

    /// A volume that is attached to the node, although no pod that stays there uses it.
    pub fn detaching_volume(&self, pods: &Pods, node: &str) -> Option<Name> {
        let staying = pods.on_node(node).filter(|pod| pod.deleted_at.is_none());
        let claims = staying.flat_map(|pod| self.claims_of(&pod.shape));
        let in_use: Vec<_> = claims.filter_map(|claim| claim.volume.as_ref()).collect();
        let attached = self.attachments.values().filter(|attachment| attachment.node == node);
        attached.map(|attachment| &attachment.volume).filter(|volume| !in_use.contains(volume)).min().cloned()
    }
}
