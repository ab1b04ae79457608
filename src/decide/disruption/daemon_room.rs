//! Nodes that were full before a DaemonSet came, or before its pods grew. Such a node is replaced as a drifted one is.

use std::sync::Arc;

use crate::decide::Inputs;
use crate::model::{Node, Pod, Resources, Role, Scheduling};
use crate::store::{ClaimWithNode, Store};

/// The reason on the claim's drift condition, and on the node's event.
pub const DRIFT_REASON: &str = "NoRoomForDaemonSet";

/// A DaemonSet's pod for which the claim's node is to be replaced. A static pool's node is not, since its pool could
/// launch no further node for the pods that make way.
pub fn crowded_out<'a>(Inputs { store, memory, now, .. }: Inputs<'a>, it: &ClaimWithNode) -> Option<&'a Arc<Pod>> {
    let can_grow = it.pool.as_ref().is_some_and(|pool| pool.replicas.is_none());
    let node = it.node.as_ref().filter(|node| can_grow && node.is_working())?;
    lacking_room(store, node).into_iter().find(|pod| !memory.repeats.has_just_made_room_for(pod, &it.claim, now))
}

/// The DaemonSet pods that the scheduler cannot put on the node only because workloads take the room.
pub fn lacking_room<'a>(store: &'a Store, node: &Node) -> Vec<&'a Arc<Pod>> {
    let mut pods = awaited(store, node);
    pods.retain(|pod| {
        pod.scheduling == Scheduling::Unschedulable && !pod.shape.requests.fits_in(&room(store, node, true))
    });
    pods
}

/// The DaemonSet pods that wait for the node, and that would fit on it if it ran no workload. One that is to run beside
/// its predecessor during a rollout is left out unless it has grown, or each rollout would replace every full node.
pub fn awaited<'a>(store: &'a Store, node: &Node) -> Vec<&'a Arc<Pod>> {
    let has_sibling = |pod: &Pod| {
        let mut siblings = store.pods.on_node(&node.name).filter(|it| it.shape.owner == pod.shape.owner);
        siblings.any(|it| it.deleted_at.is_none() && pod.shape.requests.fits_in(&it.shape.requests))
    };
    let would_fit = |pod: &Pod| pod.shape.requests.fits_in(&room(store, node, false));
    store
        .pods
        .awaiting(&node.name)
        .filter(|pod| pod.deleted_at.is_none() && !has_sibling(pod) && would_fit(pod))
        .collect()
}

fn room(store: &Store, node: &Node, counts_workloads: bool) -> Resources {
    let staying = store.pods.on_node(&node.name).filter(|pod| pod.deleted_at.is_none());
    let counted = staying.filter(|pod| counts_workloads || pod.shape.role != Role::Workload);
    counted.fold(node.allocatable.clone(), |room, pod| room - &pod.shape.requests)
}
