//! Every pod, with each shape stored once.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::model::{CopyOnWrite, Name, Pod, Scheduling, Shape, ShapeKey, ShardedMap};

#[derive(Clone, Debug, Default)]
pub struct Pods {
    by_uid: ShardedMap<ByUid, ()>,
    by_node: Index,
    by_owner: Index,
    /// DaemonSet pods that are not bound yet, by the node that they are meant for.
    by_awaited_node: Index,
    nominated: CopyOnWrite<BTreeSet<Name>>,
    /// Each shape, with how many pods have it.
    shapes: ShardedMap<ShapeKey, (Arc<Shape>, u32)>,
}

impl Pods {
    pub fn get(&self, uid: &str) -> Option<&Pod> {
        self.by_uid.get_key_value(uid).map(|(ByUid(pod), ())| &**pod)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_uid.keys().map(|ByUid(pod)| pod)
    }

    /// Each shape that some pod has.
    pub fn shapes(&self) -> impl Iterator<Item = &Shape> {
        self.shapes.values().map(|(shape, _)| &**shape)
    }

    pub fn on_node(&self, node: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_node.get(node)
    }

    /// The DaemonSet pods that wait to be bound to this node.
    pub fn awaiting(&self, node: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_awaited_node.get(node)
    }

    pub fn of_owner(&self, owner: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.by_owner.get(owner)
    }

    /// Pods that preemption is making room for, each with its node.
    pub fn nominated(&self) -> impl Iterator<Item = (&Pod, &Name)> {
        self.nominated.iter().filter_map(|uid| match self.get(uid)? {
            pod @ Pod { scheduling: Scheduling::Nominated(node), .. } => Some((pod, node)),
            _ => None,
        })
    }

    /// Whether preemption is making room for a pod on this node, which may look empty meanwhile.
    pub fn has_nominee(&self, node: &str) -> bool {
        self.nominated().any(|(_, nominated)| nominated == node)
    }

    /// Returns the pod as it is stored. Any older version must have been removed.
    pub(super) fn insert(&mut self, mut pod: Pod) -> Arc<Pod> {
        let (shape, users) = self.shapes.entry(pod.shape.key).or_insert_with(|| (pod.shape.clone(), 0));
        *users += 1;
        pod.shape = shape.clone();
        if let Some(neighbour) = pod.node().and_then(|node| self.by_node.get(node).next()) {
            // The pods of a node then share one copy of its name.
            pod.scheduling = neighbour.scheduling.clone();
        }
        let sibling = pod.shape.owner.as_ref().and_then(|owner| self.by_owner.get(&owner.uid).next());
        if let Some(sibling) = sibling.filter(|sibling| sibling.eviction == pod.eviction) {
            pod.eviction = sibling.eviction.clone();
        }
        if let Some(sibling) = sibling.filter(|sibling| sibling.other_labels == pod.other_labels) {
            pod.other_labels = sibling.other_labels.clone();
        }
        let pod = Arc::new(pod);
        pod.awaited_node.as_ref().inspect(|node| self.by_awaited_node.insert(node, &pod));
        match &pod.scheduling {
            Scheduling::Bound(node) => self.by_node.insert(node, &pod),
            Scheduling::Nominated(_) => drop(self.nominated.insert(pod.uid.clone())),
            _ => {}
        }
        if let Some(owner) = pod.shape.owner.as_ref().filter(|_| pod.shape.is_recreated()) {
            self.by_owner.insert(&owner.uid, &pod);
        }
        self.by_uid.insert(ByUid(pod.clone()), ());
        pod
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<Arc<Pod>> {
        let ByUid(pod) = self.by_uid.get_key_value(uid)?.0.clone();
        self.by_uid.remove(uid);
        pod.awaited_node.as_ref().inspect(|node| self.by_awaited_node.remove(node, uid));
        match &pod.scheduling {
            Scheduling::Bound(node) => self.by_node.remove(node, uid),
            Scheduling::Nominated(_) => drop(self.nominated.remove(uid)),
            _ => {}
        }
        if let Some(owner) = &pod.shape.owner {
            self.by_owner.remove(&owner.uid, uid);
        }
        if let Some((_, users)) = self.shapes.get_mut(&pod.shape.key) {
            *users -= 1;
            if *users == 0 {
                self.shapes.remove(&pod.shape.key);
            }
        }
        Some(pod)
    }
}

/// A pod that is its own key, which takes a quarter of the room of a map's entry.
#[derive(Clone, Debug)]
struct ByUid(Arc<Pod>);

impl Borrow<str> for ByUid {
    fn borrow(&self) -> &str {
        &self.0.uid
    }
}

impl Hash for ByUid {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.uid.as_str().hash(state);
    }
}

impl PartialEq for ByUid {
    fn eq(&self, other: &Self) -> bool {
        self.0.uid == other.0.uid
    }
}

impl Eq for ByUid {}

/// Lists of pods, each in the order of their UIDs.
#[derive(Clone, Debug, Default)]
struct Index(ShardedMap<Name, CopyOnWrite<Vec<Arc<Pod>>>>);

impl Index {
    fn get<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.0.get(key).into_iter().flat_map(|pods| pods.iter())
    }

    fn insert(&mut self, key: &Name, pod: &Arc<Pod>) {
        let pods = self.0.entry(key.clone()).or_default();
        let at = pods.partition_point(|other| other.uid < pod.uid);
        pods.insert(at, pod.clone());
    }

    fn remove(&mut self, key: &str, uid: &str) {
        let Some(pods) = self.0.get_mut(key) else { return };
        if let Ok(at) = pods.binary_search_by(|pod| pod.uid.as_str().cmp(uid)) {
            pods.remove(at);
        }
        if pods.is_empty() {
            self.0.remove(key);
        }
    }
}
