//! How each workload is doing, and so whether one of its pods can be spared.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::decide::Inputs;
use crate::model::{CopyOnWrite, Name, Pod, PodBudget, Shape, TerminationPolicy};
use crate::plan::disrupt::{self, Availability, CandidatePod, Exit, Pace, Step};
use crate::store::{Kind, Store, namespaced};

/// How long the watch may take to show an eviction.
const ECHO: SignedDuration = SignedDuration::from_secs(15);
/// If a detached pod has no successor by then, its ReplicaSet cannot create one, as under a quota.
const SUCCESSOR_WAIT: SignedDuration = SignedDuration::from_mins(1);

/// What the leader has done to pods, as far as the watch does not show it.
#[derive(Clone, Debug, Default)]
pub struct Evictions {
    /// By pod UID: when Tenon set about evicting or detaching the pod. It counts as gone from then on, so that two
    /// drains cannot each leave the other's pod to serve.
    sent: CopyOnWrite<HashMap<Name, Timestamp>>,
    /// By the UID of a controller that does not say how many pods it wants: how many Tenon has evicted that it has
    /// not replaced.
    unreplaced: CopyOnWrite<HashMap<Name, u32>>,
    /// By the UID of a controller that has lately lost its last pod, as by detaching: when that was.
    last_pod_lost_at: CopyOnWrite<HashMap<Name, Timestamp>>,
}

impl Evictions {
    pub fn note_sent(&mut self, uid: &Name, now: Timestamp) {
        self.sent.insert(uid.clone(), now);
    }

    pub fn note_refused(&mut self, uid: &Name) {
        self.sent.forget(uid);
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        for (times, kept_for) in [(&mut self.sent, ECHO), (&mut self.last_pod_lost_at, SUCCESSOR_WAIT)] {
            if !times.is_empty() {
                times.retain(|_, at| now.duration_since(*at) < kept_for);
            }
        }
    }

    /// Takes in a pod's creation, change or deletion, which the Store has already.
    pub fn note_pod(&mut self, store: &Store, old: Option<&Pod>, new: Option<&Pod>, now: Timestamp) {
        let Some(pod) = old.or(new) else { return };
        let has_left = |old: &Pod| new.is_none_or(|new| new.deleted_at.is_some() || new.shape.owner != old.shape.owner);
        let is_departure = old.is_some_and(|old| old.deleted_at.is_none() && has_left(old));
        let was_evicted = is_departure && self.sent.forget(&pod.uid).is_some();

        let Some(owner) = pod.shape.owner.as_ref().map(|owner| &owner.uid) else { return };
        if is_departure && store.pods.of_owner(owner).all(|other| other.deleted_at.is_some()) {
            self.last_pod_lost_at.insert(owner.clone(), now);
        }
        let before = self.unreplaced.get(owner).copied().unwrap_or(0);
        let after = if !was_evicted && before == 0 || store.pods.of_owner(owner).next().is_none() {
            0
        } else if was_evicted {
            before + u32::from(store.workloads.replicas(&pod.shape).is_none())
        } else {
            // A new pod makes up for one. A pod that somebody else deletes shows that fewer are wanted.
            before - u32::from(old.is_none() || is_departure)
        };
        match after {
            _ if after == before => None,
            0 => self.unreplaced.remove(owner),
            _ => self.unreplaced.insert(owner.clone(), after),
        };
    }
}

/// Judges many pods at one moment, and counts each workload only once.
pub struct Workloads<'a> {
    inputs: Inputs<'a>,
    by_owner: HashMap<Name, Availability>,
}

impl<'a> Workloads<'a> {
    pub fn new(inputs: Inputs<'a>) -> Self {
        Self { inputs, by_owner: HashMap::new() }
    }

    /// The pod with what its workload and its PodDisruptionBudgets say about evicting it.
    pub fn judge(&mut self, pod: &Arc<Pod>) -> CandidatePod {
        let (exit, budgets) = (self.availability(pod).exit(pod), self.inputs.store.workloads.budgets_over(pod));
        CandidatePod {
            budget_objection: budget_objection(pod, exit, &budgets),
            allows_downtime: allows_downtime(pod, &budgets),
            pod: pod.clone(),
            exit,
        }
    }

    fn availability(&mut self, pod: &Pod) -> Availability {
        let Some(owner) = pod.shape.owner.as_ref().filter(|_| pod.shape.is_recreated()) else {
            return Availability::default();
        };
        let store = self.inputs.store;
        let workload = *self.by_owner.entry(owner.uid.clone()).or_insert_with(|| {
            let counted = count_pods(self.inputs, &owner.uid);
            store.workloads.replicas(&pod.shape).map_or(counted, |stated| Availability {
                wanted: stated.wanted,
                is_rolling_out: stated.is_rolling_out,
                may_surge: stated.surges,
                ..counted
            })
        });
        let may_surge = workload.may_surge && !pod.eviction.refuses_surge && can_share_volumes(store, &pod.shape);
        Availability { may_surge, ..workload }
    }
}

/// What a drain may do to this pod now.
pub fn next_drain_step(inputs: Inputs, pod: &Pod, policy: &TerminationPolicy, pace: Pace) -> Step {
    let Inputs { store, memory, now, .. } = inputs;
    if let Some(annotation) = disrupt::protection(pod, policy, now).filter(|_| policy.waits_for_protected_pods) {
        return Step::Spare(format!("is annotated {annotation}"));
    }
    // A pod from a live list may be ahead of the Store, by which its workload is counted.
    if memory.evictions.sent.contains_key(&pod.uid) || store.pods.get(&pod.uid).is_some_and(|it| it != pod) {
        return Step::Wait("is being evicted".to_owned());
    }
    // A successor on this very node ends with it, so there is nothing to gain by waiting for it.
    let is_beside = |other: &&Arc<Pod>| other.uid != pod.uid && other.node() == pod.node();
    let siblings =
        pod.controller().filter(|_| policy.cannot_keep_off(&pod.shape)).into_iter().flat_map(|it| pods_of(store, it));
    let beside = siblings.filter(is_beside).filter(|other| other.deleted_at.is_none() && !other.ready).count() as u32;

    let allows_downtime = allows_downtime(pod, &store.workloads.budgets_over(pod));
    match &pod.eviction.detached_from {
        Some(_) if beside > 0 => Step::Evict,
        Some(replica_set) if pace != Pace::Prompt => step_of_detached(inputs, pod, replica_set, allows_downtime),
        _ => {
            let workload = Workloads::new(inputs).availability(pod);
            Availability { ready: workload.ready + beside, ..workload }.step(pod, pace, allows_downtime, now)
        }
    }
}

/// Why PodDisruptionBudgets would refuse the pod's eviction now, as the end of a sentence about the pod.
pub(super) fn eviction_objection(store: &Store, pod: &Pod) -> Option<String> {
    budget_objection(pod, Exit::Harmless, &store.workloads.budgets_over(pod))
}

/// A pod that has been taken out of its ReplicaSet serves until its successor is ready.
fn step_of_detached(inputs: Inputs, pod: &Pod, replica_set: &Name, allows_downtime: bool) -> Step {
    let successors = count_pods(inputs, replica_set);
    // A new leader does not know when the pod was detached, and counts from its own start.
    let lost_at = inputs.memory.evictions.last_pod_lost_at.get(replica_set).copied().unwrap_or(inputs.memory.began);
    if !pod.ready || successors.ready > 0 || !wants_successor(inputs.store, pod, replica_set) {
        Step::Evict
    } else if successors.live > 0 || inputs.now.duration_since(lost_at) < SUCCESSOR_WAIT {
        Step::Wait("serves until its successor is ready".to_owned())
    } else if allows_downtime {
        Step::Evict
    } else {
        Step::Spare("is a single replica whose ReplicaSet creates no successor; check its quota".to_owned())
    }
}

/// Where Tenon may not list ReplicaSets, the pod's Deployment answers. Its pods are named
/// `<deployment>-<hash>-<suffix>`, cut to a length that only very long names reach.
fn wants_successor(store: &Store, pod: &Pod, replica_set: &str) -> bool {
    let replicas = if store.watches.is_unlisted(Kind::ReplicaSet) {
        pod.name.rsplitn(3, '-').last().and_then(|name| store.workloads.deployment(&pod.shape.namespace, name))
    } else {
        store.workloads.pod_owner(replica_set)
    };
    replicas.is_some_and(|replicas| replicas.wanted > 0)
}

/// The pods of this controller and of its other revisions.
fn pods_of<'a>(store: &'a Store, owner: &'a Name) -> impl Iterator<Item = &'a Arc<Pod>> {
    store.workloads.revisions(owner).flat_map(|uid| store.pods.of_owner(uid))
}

/// The workload is taken to want as many pods as it has had lately.
fn count_pods(Inputs { store, memory, .. }: Inputs, owner: &Name) -> Availability {
    let (mut workload, mut terminating) = (Availability::default(), 0);
    for pod in pods_of(store, owner) {
        if pod.deleted_at.is_some() {
            terminating += 1;
        } else if memory.evictions.sent.contains_key(&pod.uid) {
            workload.evicting += 1;
        } else if pod.is_live_workload() {
            workload.live += 1;
            workload.ready += u32::from(pod.ready);
        }
    }
    let unreplaced = memory.evictions.unreplaced.get(owner).copied().unwrap_or(0);
    Availability { wanted: workload.live + workload.evicting + unreplaced.max(terminating), ..workload }
}

fn can_share_volumes(store: &Store, shape: &Shape) -> bool {
    let claim = |name: &Name| store.storage.claims.get(&namespaced(&shape.namespace, name));
    shape.volume_claims.iter().all(|name| claim(name).is_some_and(|claim| claim.multi_attach))
}

fn budget_objection(pod: &Pod, exit: Exit, budgets: &[&PodBudget]) -> Option<String> {
    match budgets {
        [] => None,
        [budget] if budget.allows_eviction || exit == Exit::Surge && budget.allows_after_surge => None,
        [budget] if !pod.ready && budget.allows_unready => None,
        [budget] => Some(format!("is under PodDisruptionBudget {}, which allows no disruption", budget.name)),
        several => {
            Some(format!("is under several PodDisruptionBudgets: {}", several.iter().map(|it| &it.name).join(", ")))
        }
    }
}

/// Whether the pod's owner has said, in one of three ways, that it may be evicted even as a single replica.
fn allows_downtime(pod: &Pod, budgets: &[&PodBudget]) -> bool {
    pod.eviction.safe_to_evict == Some(true)
        || pod.eviction.refuses_surge
        || matches!(budgets, [budget] if budget.allows_eviction)
}
