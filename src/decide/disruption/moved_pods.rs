//! The successors of the pods that Tenon has evicted, which consolidation does not move again soon.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::decide::Inputs;
use crate::model::{CopyOnWrite, Name, Node, Pod, PoolId};
use crate::store::Store;

/// How long a moved pod is left in peace.
const PEACE: SignedDuration = SignedDuration::from_hours(1);
/// Once its pool's load has had time to change by this share, the fleet that the pod was moved into is a different one,
/// and a shorter time will do.
const LARGE_CHANGE: f64 = 0.25;
const SHORTEST_PEACE: SignedDuration = SignedDuration::from_mins(1);
/// A StatefulSet creates a successor only once the evicted pod has stopped.
const SUCCESSOR_COMES_WITHIN: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Default)]
pub struct MovedPods {
    /// By the UID of their controller.
    awaited: CopyOnWrite<HashMap<Name, Awaited>>,
    /// By pod UID.
    successors: CopyOnWrite<HashMap<Name, Successor>>,
}

/// The successors that a controller has yet to create.
#[derive(Clone, Debug)]
struct Awaited {
    count: u32,
    /// When the last of the controller's pods was evicted, and from which pool.
    evicted_at: Timestamp,
    pool: Option<PoolId>,
}

#[derive(Clone, Debug)]
struct Successor {
    created_at: Timestamp,
    /// The pool of the pod that was evicted.
    pool: Option<PoolId>,
}

impl MovedPods {
    pub fn note_evicted(&mut self, pod: &Pod, pool: Option<PoolId>, now: Timestamp) {
        if let Some(owner) = pod.shape.owner.as_ref().filter(|_| pod.shape.is_recreated()) {
            let count = self.awaited.get(&owner.uid).map_or(0, |it| it.count) + 1;
            self.awaited.insert(owner.uid.clone(), Awaited { count, evicted_at: now, pool });
        }
    }

    pub fn note_created(&mut self, pod: &Pod, now: Timestamp) {
        let Some(owner) = &pod.shape.owner else { return };
        let Some(awaited) = self.awaited.forget(&owner.uid) else { return };
        self.successors.insert(pod.uid.clone(), Successor { created_at: now, pool: awaited.pool.clone() });
        if awaited.count > 1 {
            self.awaited.insert(owner.uid.clone(), Awaited { count: awaited.count - 1, ..awaited });
        }
    }

    /// Whether a pod that was lately evicted from the pool has no successor yet, or one that has no node.
    pub fn are_missing_from(&self, store: &Store, pool: &PoolId, now: Timestamp) -> bool {
        let is_on_its_way = |(uid, it): (&Name, &Successor)| {
            it.pool.as_ref() == Some(pool)
                && now.duration_since(it.created_at) < SUCCESSOR_COMES_WITHIN
                && store.pods.get(uid).is_some_and(|pod| pod.node().is_none())
        };
        self.awaited.values().any(|it| it.pool.as_ref() == Some(pool)) || self.successors.iter().any(is_on_its_way)
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        let is_over = |at: &Timestamp, period| now.duration_since(*at) >= period;
        if self.awaited.values().any(|it| is_over(&it.evicted_at, SUCCESSOR_COMES_WITHIN)) {
            self.awaited.retain(|_, it| !is_over(&it.evicted_at, SUCCESSOR_COMES_WITHIN));
        }
        if self.successors.values().any(|it| is_over(&it.created_at, PEACE)) {
            self.successors.retain(|_, it| !is_over(&it.created_at, PEACE));
        }
    }
}

/// Why one of the node's pods is not to be moved yet, if one is not.
pub(super) fn objection(Inputs { store, memory, now, .. }: Inputs, pool: &PoolId, node: &Node) -> Option<String> {
    let successors = &memory.evictions.moved.successors;
    let pods = store.pods.on_node(&node.name).filter(|pod| pod.is_live_workload());
    let (at, pod) =
        pods.filter_map(|pod| Some((successors.get(&pod.uid)?.created_at, pod))).max_by_key(|(at, _)| *at)?;
    let is_over =
        now.duration_since(at) >= SHORTEST_PEACE && memory.loads.has_had_time_to_change(pool, LARGE_CHANGE, at, now);
    (!is_over).then(|| format!("pod {} was moved at {at:.0}, and is not moved again so soon", pod.reference()))
}
