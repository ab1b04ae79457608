//! How each workload is doing, and so whether one of its pods can be spared.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::moved_pods::MovedPods;
use super::surges::{self, Surges};
use crate::decide::Inputs;
use crate::model::{Claim, CopyOnWrite, CreationFailure, Name, Phase, Pod, PodBudget, Scheduling, TerminationPolicy};
use crate::plan::disrupt::{self, Availability, CandidatePod, Exit, Pace, Step};
use crate::store::Store;

/// How long the watch may take to show an eviction.
const ECHO: SignedDuration = SignedDuration::from_secs(15);

/// What the leader has done to pods, as far as the watch does not show it.
#[derive(Clone, Debug, Default)]
pub struct Evictions {
    /// By pod UID: when Tenon set about evicting or detaching the pod. It counts as gone from then on, so that two
    /// drains cannot each leave the other's pod to serve.
    sent: CopyOnWrite<HashMap<Name, Timestamp>>,
    pub surges: Surges,
    pub(super) moved: MovedPods,
}

impl Evictions {
    pub fn note_sent(&mut self, uid: &Name, now: Timestamp) {
        self.sent.insert(uid.clone(), now);
    }

    pub fn is_sent(&self, uid: &str) -> bool {
        self.sent.contains_key(uid)
    }

    pub fn note_refused(&mut self, uid: &Name) {
        self.sent.forget(uid);
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        if !self.sent.is_empty() {
            self.sent.retain(|_, at| now.duration_since(*at) < ECHO);
        }
        self.surges.forget_old(now);
        self.moved.forget_old(now);
    }

    /// Takes in a pod's creation, change or deletion, which the Store has already.
    pub fn note_pod(&mut self, store: &Store, old: Option<&Pod>, new: Option<&Pod>, now: Timestamp) {
        let Some(pod) = old.or(new) else { return };
        self.surges.note_pod(old, new, now);
        let is_departure = old.is_some_and(|old| old.departs_with(new));
        if is_departure && self.sent.forget(&pod.uid).is_some() {
            self.moved.note_evicted(pod, claim_under(store, pod).and_then(|claim| claim.pool.clone()), now);
        } else if old.is_none() {
            self.moved.note_created(pod, now);
        }

        let Some(owner) = pod.shape.owner.as_ref().map(|owner| &owner.uid) else { return };
        if is_departure
            && store
                .pods
                .of_owner(owner)
                .all(|other| other.deleted_at.is_some() || other.scheduling == Scheduling::Finished)
        {
            self.surges.note_last_pod_lost(owner, now);
        }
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
        let (workload, budgets) = (self.availability(pod), self.inputs.store.workloads.budgets_over(pod));
        let exit = workload.exit(pod);
        CandidatePod {
            spare: workload.spare(),
            budget: budgets.first().map(|budget| (budget.name.clone(), budget.disruptions_allowed)),
            budget_objection: budget_objection(pod, exit, &budgets),
            is_budget_lasting: !may_pass(&budgets),
            allows_downtime: allows_downtime(pod, &budgets),
            is_in_gang: self.inputs.store.pod_groups.is_in_gang(&pod.shape),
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
                cannot_create: stated.creation_failure == Some(CreationFailure::Other),
                ..counted
            })
        });
        let may_surge = workload.may_surge && workload.wanted == 1 && can_run_beside_successor(store, pod);
        let surges = &self.inputs.memory.evictions.surges;
        let drained_since = || {
            let claim = claim_under(store, pod)?;
            claim.draining_since.or(claim.deleted_at)
        };
        match surges.failure(&owner.uid, self.inputs.now) {
            None => Availability { may_surge, ..workload },
            // The quota may have room by now, and the other way out is downtime. So each drain tries once.
            Some(CreationFailure::QuotaExceeded)
                if drained_since().is_some_and(|it| !surges.has_failed_since(&owner.uid, it)) =>
            {
                Availability { may_surge, ..workload }
            }
            Some(CreationFailure::QuotaExceeded) => Availability { may_surge: false, ..workload },
            Some(CreationFailure::Other) => Availability { may_surge, successor_has_failed: true, ..workload },
        }
    }
}

/// What a drain may do to this pod now.
pub fn next_drain_step(inputs: Inputs, pod: &Pod, policy: &TerminationPolicy, pace: Pace) -> Step {
    let Inputs { store, memory, now, .. } = inputs;
    let protection = disrupt::protection(pod, policy, now).filter(|_| policy.waits_for_protected_pods);
    if let Some(annotation) = protection.filter(|_| pod.eviction.detached_from.is_none()) {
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
        Some(_) if beside > 0 && protection.is_none() => Step::Evict,
        Some(replica_set) => surges::next_step(inputs, pod, replica_set, pace, protection.is_some()),
        None => {
            if pace == Pace::Consolidating
                && let Some(why) = disrupt::never_consolidated(pod, store.pod_groups.is_in_gang(&pod.shape))
            {
                return Step::Spare(why.to_owned());
            }
            let workload = Workloads::new(inputs).availability(pod);
            Availability { ready: workload.ready + beside, ..workload }.step(pod, pace, allows_downtime, now)
        }
    }
}

/// Whether Tenon has asked for the pod's eviction a moment ago.
pub fn is_under_way(inputs: Inputs, pod: &Pod) -> bool {
    inputs.memory.evictions.is_sent(&pod.uid)
}

/// Why PodDisruptionBudgets would refuse the pod's eviction now, as the end of a sentence about the pod.
pub fn eviction_objection(store: &Store, pod: &Pod) -> Option<String> {
    budget_objection(pod, Exit::Harmless, &store.workloads.budgets_over(pod))
}

/// Whether a PodDisruptionBudget keeps the pod only until others are healthy.
pub fn waits_for_budget(store: &Store, pod: &Pod) -> bool {
    let budgets = store.workloads.budgets_over(pod);
    !budgets.is_empty() && may_pass(&budgets)
}

/// Whether PodDisruptionBudgets keep the pod until somebody edits them. `may_surge` says whether a single replica's
/// successor would be started first.
pub fn is_held_by_budget(store: &Store, pod: &Pod, may_surge: bool) -> bool {
    let budgets = store.workloads.budgets_over(pod);
    let is_single = || store.workloads.replicas(&pod.shape).is_some_and(|it| it.wanted == 1 && it.surges);
    let surges =
        may_surge && (pod.eviction.detached_from.is_some() || is_single() && can_run_beside_successor(store, pod));
    let exit = if surges { Exit::Surge } else { Exit::Harmless };
    pod.is_live_workload() && !may_pass(&budgets) && budget_objection(pod, exit, &budgets).is_some()
}

/// Whether an objection of these budgets may pass by itself.
fn may_pass(budgets: &[&PodBudget]) -> bool {
    budgets.len() < 2 && budgets.iter().all(|budget| !budget.needs_every_pod)
}

/// The pods of this controller and of its other revisions.
fn pods_of<'a>(store: &'a Store, owner: &'a Name) -> impl Iterator<Item = &'a Arc<Pod>> {
    store.workloads.revisions(owner).flat_map(|uid| store.pods.of_owner(uid))
}

/// The workload is taken to want as many pods as it has had lately.
pub(super) fn count_pods(Inputs { store, memory, now, .. }: Inputs, owner: &Name) -> Availability {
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
    let unreplaced = store.lost_pods.of_owner(owner, now);
    Availability { wanted: workload.live + workload.evicting + unreplaced.max(terminating), ..workload }
}

fn claim_under<'a>(store: &'a Store, pod: &Pod) -> Option<&'a Arc<Claim>> {
    store.fleet.claim_of(store.fleet.node(pod.node()?)?)
}

fn can_run_beside_successor(store: &Store, pod @ Pod { shape, eviction, .. }: &Pod) -> bool {
    let shareable = store.storage.claims_of(shape).filter(|claim| claim.multi_attach || claim.ephemeral);
    !eviction.refuses_surge
        && shareable.count() == shape.volume_claims.len()
        // A shared claim stays allocated on the pod's node for as long as the pod runs.
        && shape.resource_claims.iter().all(|claim| claim.shared().is_none())
        && claim_under(store, pod).is_none_or(|claim| !claim.terminates_first)
}

fn budget_objection(pod: &Pod, exit: Exit, budgets: &[&PodBudget]) -> Option<String> {
    match budgets {
        [] => None,
        // The eviction API does not look at budgets for a pod that has not started, has ended or is terminating.
        _ if pod.phase != Phase::Running || pod.deleted_at.is_some() => None,
        [budget] if budget.disruptions_allowed > 0 || exit == Exit::Surge && budget.allows_after_surge => None,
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
        || matches!(budgets, [budget] if budget.disruptions_allowed > 0)
}
