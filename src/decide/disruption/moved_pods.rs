//! The successors of the pods that Tenon has evicted, which consolidation does not move again soon.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::decide::Inputs;
use crate::model::{CopyOnWrite, Name, Node, Pod, PoolId};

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
    /// By the UID of their controller: how many successors are still to come, and when the last pod was evicted.
    awaited: CopyOnWrite<HashMap<Name, (u32, Timestamp)>>,
    /// By pod UID: when the pod was created.
    successors: CopyOnWrite<HashMap<Name, Timestamp>>,
}

impl MovedPods {
    pub fn note_evicted(&mut self, pod: &Pod, now: Timestamp) {
        if let Some(owner) = pod.shape.owner.as_ref().filter(|_| pod.shape.is_recreated()) {
            let (count, at) = self.awaited.entry(owner.uid.clone()).or_insert((0, now));
            (*count, *at) = (*count + 1, now);
        }
    }

    pub fn note_created(&mut self, pod: &Pod, now: Timestamp) {
        let Some(owner) = &pod.shape.owner else { return };
        let Some((count, at)) = self.awaited.forget(&owner.uid) else { return };
        self.successors.insert(pod.uid.clone(), now);
        self.awaited.extend((count > 1).then(|| (owner.uid.clone(), (count - 1, at))));
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        let is_over = |at: &Timestamp, period| now.duration_since(*at) >= period;
        if self.awaited.values().any(|(_, at)| is_over(at, SUCCESSOR_COMES_WITHIN)) {
            self.awaited.retain(|_, (_, at)| !is_over(at, SUCCESSOR_COMES_WITHIN));
        }
        if self.successors.values().any(|at| is_over(at, PEACE)) {
            self.successors.retain(|_, at| !is_over(at, PEACE));
        }
    }
}

/// Why one of the node's pods is not to be moved yet, if one is not.
pub(super) fn objection(Inputs { store, memory, now, .. }: Inputs, pool: &PoolId, node: &Node) -> Option<String> {
    let successors = &memory.evictions.moved.successors;
    let pods = store.pods.on_node(&node.name).filter(|pod| pod.is_live_workload());
    let (at, pod) = pods.filter_map(|pod| Some((*successors.get(&pod.uid)?, pod))).max_by_key(|(at, _)| *at)?;
    let is_over =
        now.duration_since(at) >= SHORTEST_PEACE && memory.loads.has_had_time_to_change(pool, LARGE_CHANGE, at, now);
    (!is_over).then(|| format!("pod {} was moved at {at:.0}, and is not moved again so soon", pod.reference()))
}
