//! Pods that were let through to a node, and whose binding the watch has not shown yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::replicas::ReplicasByNode;
use super::{NodeKey, PodCounts, Reservations, UnboundPods};
use crate::model::timing::SLOT_IDLE_LIMIT;
use crate::model::{HostId, Name, Shape, ShapeKey};

const LIFETIME: SignedDuration = SignedDuration::from_secs(10);
/// The scheduler binds a pod only once its volumes have been provisioned.
const LIFETIME_WITH_VOLUMES: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug)]
pub struct AssumedPod {
    pub shape: Arc<Shape>,
    /// `None` if the scheduler was left a choice of nodes.
    pub host: Option<HostId>,
    /// The host whose slot the pod gave up to go to `host`.
    pub swapped_from: Option<HostId>,
    /// Whether any node that the pod may go to is spot.
    pub may_be_spot: bool,
    /// When the extender let the pod through, if it did.
    pub filtered_at: Option<Timestamp>,
    /// Whether the pod's binding has been sent or admitted. Whoever did that ends the assumption if the binding fails.
    pub is_admitted: bool,
    /// Whether the binding is the binder's, and so shows nothing of how far the scheduler has come.
    pub is_tenons: bool,
}

impl AssumedPod {
    /// A pod whose binding to this node is under way.
    pub fn admitted(reservations: &Reservations, shape: &Arc<Shape>, node: &str) -> Self {
        Self {
            shape: shape.clone(),
            host: reservations.nodes.host_of(node).cloned(),
            swapped_from: None,
            may_be_spot: reservations.nodes.summary(NodeKey::of(node)).is_some_and(|it| it.is_spot),
            filtered_at: None,
            is_admitted: true,
            is_tenons: false,
        }
    }

    /// The same, with what the extender has decided for the pod, if it was asked.
    pub fn following(self, filtered: Option<Self>) -> Self {
        let Some(Self { swapped_from, filtered_at, .. }) = filtered else { return self };
        Self { swapped_from, filtered_at, ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub struct AssumedPods {
    by_uid: BTreeMap<Name, AssumedPod>,
    by_shape: PodCounts,
    /// By pod UID: the node under which the pod counts in `replicas`.
    nodes: BTreeMap<Name, NodeKey>,
    replicas: ReplicasByNode,
    /// When an assumed pod was last seen bound.
    last_binding: Timestamp,
    /// When the newest of the pods that have been seen bound was assumed.
    bound_up_to: Timestamp,
}

impl AssumedPods {
    pub fn contains(&self, uid: &str) -> bool {
        self.by_uid.contains_key(uid)
    }

    pub fn get(&self, uid: &str) -> Option<&AssumedPod> {
        self.by_uid.get(uid)
    }

    pub fn iter(&self) -> impl Iterator<Item = &AssumedPod> {
        self.by_uid.values()
    }

    pub fn count(&self, key: ShapeKey) -> u32 {
        self.by_shape.count(key)
    }

    /// The nodes to which pods of this shape's workload have been sent, sorted, each with their number.
    pub fn replicas_of(&self, shape: &Shape) -> &[(NodeKey, u32)] {
        self.replicas.of(shape)
    }

    /// The pods that have been sent to this node, each with its UID.
    pub(super) fn on(&self, node: NodeKey) -> Vec<(Name, AssumedPod)> {
        let uids = self.nodes.iter().filter(|(_, it)| **it == node).map(|(uid, _)| uid);
        uids.filter_map(|uid| Some((uid.clone(), self.get(uid)?.clone()))).collect()
    }

    pub(super) fn insert(&mut self, uid: Name, pod: AssumedPod, node: Option<NodeKey>) {
        if let Some(node) = node {
            self.nodes.insert(uid.clone(), node);
            self.replicas.count(&pod.shape, node, true);
        }
        self.by_shape.add(&pod.shape, 1);
        self.by_uid.insert(uid, pod);
    }

    /// `bound_at` is when the pod was seen bound, if that is why it is no longer assumed.
    pub(super) fn remove(&mut self, uid: &str, bound_at: Option<Timestamp>) -> Option<AssumedPod> {
        let pod = self.by_uid.remove(uid)?;
        self.by_shape.remove(&pod.shape, 1);
        if let Some(node) = self.nodes.remove(uid) {
            self.replicas.count(&pod.shape, node, false);
        }
        if let Some((now, filtered_at)) = bound_at.zip(pod.filtered_at) {
            (self.last_binding, self.bound_up_to) = (now, self.bound_up_to.max(filtered_at));
        }
        Some(pod)
    }

    /// The UIDs of the pods whose binding is no longer expected. In a burst the scheduler's rate limit delays bindings
    /// by minutes, in order. So a pod expires only when bindings have passed it by, or have stopped. They must have
    /// stopped for longer unless the scheduler has said since that it found no node for the pod.
    pub(super) fn expired(&self, unbound: &UnboundPods, now: Timestamp) -> Vec<Name> {
        let has_expired = |uid: &Name, pod: &AssumedPod| {
            let Some(at) = pod.filtered_at.filter(|_| !pod.is_admitted) else { return false };
            let lifetime = if pod.shape.volume_claims.is_empty() { LIFETIME } else { LIFETIME_WITH_VOLUMES };
            let is_refused = unbound.get(pod.shape.key, uid).is_none_or(|it| it.is_unschedulable && it.since > at);
            let longest_silence = if is_refused { lifetime } else { lifetime.max(SLOT_IDLE_LIMIT) };
            now.duration_since(at.max(self.last_binding)) > longest_silence
                || self.bound_up_to.duration_since(at) > lifetime
        };
        self.by_uid.iter().filter(|(uid, pod)| has_expired(uid, pod)).map(|(uid, _)| uid.clone()).collect()
    }
}
