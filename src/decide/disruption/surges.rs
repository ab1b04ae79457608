//! Starting a single replica's successor first, as a transaction: the pod is taken out of its ReplicaSet, and is then
//! either evicted or put back.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use super::evictions;
use crate::decide::Inputs;
use crate::model::{Backoff, CopyOnWrite, CreationFailure, Name, Owner, Pod, Replicas};
use crate::plan::disrupt::{Pace, Step, Undoing};
use crate::store::{Kind, Store};

/// If a detached pod has no successor by then, its ReplicaSet cannot create one.
const SUCCESSOR_WAIT: SignedDuration = SignedDuration::from_mins(1);
/// The longest that a pod stays out of its ReplicaSet. Consolidation gives up sooner.
const LONGEST: SignedDuration = SignedDuration::from_mins(30);
/// How long a ReplicaSet gets no surge after one has failed. Each try may cost a node.
const BACKOFF: Backoff = Backoff { first: SignedDuration::from_mins(20), longest: SignedDuration::from_hours(24) };
/// A failure this long after the end of a backoff is the first again.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(2);

/// What the leader has seen of surges. A new one does not know when they began, and counts from its own start.
#[derive(Clone, Debug, Default)]
pub struct Surges {
    /// By pod UID.
    detached_at: CopyOnWrite<HashMap<Name, Timestamp>>,
    /// By the UID of a controller that has lately lost its last pod, as by detaching: when that was.
    last_pod_lost_at: CopyOnWrite<HashMap<Name, Timestamp>>,
    /// By the UID of the ReplicaSet.
    failures: CopyOnWrite<HashMap<Name, FailedSurges>>,
}

#[derive(Clone, Debug)]
struct FailedSurges {
    last: CreationFailure,
    last_at: Timestamp,
    times: u32,
    paused_until: Timestamp,
}

impl Surges {
    /// How the ReplicaSet's last surge failed, if that was lately.
    pub fn failure(&self, replica_set: &Name, now: Timestamp) -> Option<CreationFailure> {
        self.failures.get(replica_set).filter(|it| now < it.paused_until).map(|it| it.last)
    }

    pub(super) fn has_failed_since(&self, replica_set: &Name, time: Timestamp) -> bool {
        self.failures.get(replica_set).is_some_and(|it| it.last_at >= time)
    }

    pub fn note_failure(&mut self, pod: &Pod, last: CreationFailure, now: Timestamp) {
        let Some(replica_set) = pod.controller() else { return };
        let failed = match self.failures.get(replica_set) {
            Some(earlier) if now < earlier.paused_until => FailedSurges { last_at: now, ..*earlier },
            earlier => {
                let times = earlier.map_or(0, |it| it.times);
                FailedSurges { last, last_at: now, times: times + 1, paused_until: now + BACKOFF.pause(times) }
            }
        };
        self.failures.insert(replica_set.clone(), failed);
    }

    pub(super) fn note_last_pod_lost(&mut self, controller: &Name, now: Timestamp) {
        self.last_pod_lost_at.insert(controller.clone(), now);
    }

    pub(super) fn note_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>, now: Timestamp) {
        match [old, new].map(|pod| pod.filter(|pod| pod.eviction.detached_from.is_some())) {
            [None, Some(pod)] => drop(self.detached_at.insert(pod.uid.clone(), now)),
            [Some(pod), None] => drop(self.detached_at.forget(&pod.uid)),
            _ => {}
        }
    }

    pub(super) fn forget_old(&mut self, now: Timestamp) {
        if !self.last_pod_lost_at.is_empty() {
            self.last_pod_lost_at.retain(|_, at| now.duration_since(*at) < SUCCESSOR_WAIT);
        }
        if !self.failures.is_empty() {
            self.failures.retain(|_, it| now.duration_since(it.paused_until) < FORGOTTEN_AFTER);
        }
    }
}

/// A detached pod serves until its successor is ready.
pub(super) fn next_step(inputs: Inputs, pod: &Pod, replica_set: &Owner, pace: Pace, is_protected: bool) -> Step {
    let Inputs { store, memory, now, .. } = inputs;
    let wanted = replicas(store, replica_set, &pod.shape.namespace).filter(|replicas| replicas.wanted > 0);
    let Some(wanted) = wanted else { return Step::Delete };
    let (surges, successors) = (&memory.evictions.surges, evictions::count_pods(inputs, &replica_set.uid));
    let age = |since: Option<&Timestamp>| now.duration_since(since.copied().unwrap_or(memory.began));
    let is_done = !pod.ready || successors.ready > 0 || pace == Pace::Prompt;
    let has_waited = age(surges.last_pod_lost_at.get(&replica_set.uid)) >= SUCCESSOR_WAIT;

    if is_protected {
        Step::Reattach(Undoing::Protected)
    } else if wanted.wanted > 1 && pod.ready && pace != Pace::Prompt {
        Step::Reattach(Undoing::ScaledUp)
    } else if is_done && evictions::eviction_objection(store, pod).is_none() {
        Step::Evict
    } else if successors.live == 0 && (wanted.creation_failure.is_some() || has_waited) {
        // A pod without a controller also spoils its PodDisruptionBudget's count, so it is evicted only from inside.
        Step::Reattach(Undoing::Failed(wanted.creation_failure.unwrap_or(CreationFailure::Other)))
    } else if age(surges.detached_at.get(&pod.uid)) > LONGEST {
        Step::Reattach(Undoing::Failed(CreationFailure::Other))
    } else if is_done {
        Step::Evict
    } else {
        Step::Wait("serves until its replacement pod is ready".to_owned())
    }
}

/// Where Tenon may not list ReplicaSets, the Deployment answers, after which its ReplicaSets are named.
fn replicas<'a>(store: &'a Store, replica_set: &Owner, namespace: &str) -> Option<&'a Replicas> {
    if store.watches.is_unlisted(Kind::ReplicaSet) {
        store.workloads.deployment(namespace, replica_set.name.rsplit_once('-')?.0)
    } else {
        store.workloads.pod_owner(&replica_set.uid)
    }
}
