//! The workload pods that wait for the scheduler or for room. Only such a pod can be helped by a new node.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::{CopyOnWrite, Name, Pod, Scheduling, Shape, ShapeKey};

#[derive(Clone, Debug, Default)]
pub struct UnboundPods(CopyOnWrite<BTreeMap<ShapeKey, OfShape>>);

#[derive(Clone, Debug)]
struct OfShape {
    shape: Arc<Shape>,
    /// By pod UID.
    pods: BTreeMap<Name, Waiting>,
    /// When the scheduler was last seen to find no node for one of the pods.
    refused_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Waiting {
    /// Whether the scheduler has found no node for the pod.
    pub is_unschedulable: bool,
    /// When the pod was created, or the scheduler last gave its verdict on it.
    pub since: Timestamp,
}

impl UnboundPods {
    pub fn would_include(pod: &Pod) -> bool {
        pod.is_live_workload() && matches!(pod.scheduling, Scheduling::Queued | Scheduling::Unschedulable)
    }

    /// Each shape with the UID of one of its pods, and how many there are.
    pub fn by_shape(&self) -> impl Iterator<Item = (&Arc<Shape>, &Name, u32)> {
        self.0.values().filter_map(|it| Some((&it.shape, it.pods.keys().next()?, it.pods.len() as u32)))
    }

    pub fn total(&self) -> usize {
        self.0.values().map(|it| it.pods.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self, key: ShapeKey) -> u32 {
        self.0.get(&key).map_or(0, |it| it.pods.len() as u32)
    }

    pub fn contains(&self, key: ShapeKey, uid: &str) -> bool {
        self.0.get(&key).is_some_and(|it| it.pods.contains_key(uid))
    }

    pub(super) fn shape(&self, key: ShapeKey) -> Option<&Arc<Shape>> {
        self.0.get(&key).map(|it| &it.shape)
    }

    /// The UIDs of this shape's pods for which the scheduler has found no node.
    pub(super) fn unschedulable(&self, key: ShapeKey) -> impl Iterator<Item = &Name> {
        let pods = self.0.get(&key).into_iter().flat_map(|it| &it.pods);
        pods.filter(|(_, pod)| pod.is_unschedulable).map(|(uid, _)| uid)
    }

    /// Each pod's shape and UID, and how it waits.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Shape, &Name, Waiting)> {
        self.0.values().flat_map(|it| it.pods.iter().map(|(uid, waiting)| (&*it.shape, uid, *waiting)))
    }

    /// When the scheduler was last seen to find no node for such a pod.
    pub fn refused_at(&self, key: ShapeKey) -> Option<Timestamp> {
        self.0.get(&key)?.refused_at
    }

    pub(super) fn get(&self, key: ShapeKey, uid: &str) -> Option<Waiting> {
        self.0.get(&key)?.pods.get(uid).copied()
    }

    pub(super) fn insert(&mut self, pod: &Pod, now: Timestamp) {
        let new = || OfShape { shape: pod.shape.clone(), pods: BTreeMap::new(), refused_at: None };
        let of_shape = self.0.entry(pod.shape.key).or_insert_with(new);
        let is_unschedulable = pod.scheduling == Scheduling::Unschedulable;
        of_shape.pods.insert(pod.uid.clone(), Waiting { is_unschedulable, since: now });
        of_shape.refused_at = of_shape.refused_at.max(is_unschedulable.then_some(now));
    }

    pub(super) fn remove(&mut self, pod: &Pod) {
        let Some(of_shape) = self.0.get_mut(&pod.shape.key) else { return };
        of_shape.pods.remove(&pod.uid);
        if of_shape.pods.is_empty() {
            self.0.remove(&pod.shape.key);
        }
    }
}
