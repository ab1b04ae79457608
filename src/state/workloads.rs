//! How each workload is doing, and so whether one of its pods can be spared.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::Cluster;
use super::storage::namespaced;
use crate::model::{CopyOnWrite, Name, Pod, PodBudget, Shape, TerminationPolicy};
use crate::plan::disrupt::{self, Availability, CandidatePod, Exit, Pace, Step};

/// How long the watch may take to show an eviction.
const ECHO: SignedDuration = SignedDuration::from_secs(15);
/// If a released pod has no successor by then, its ReplicaSet cannot create one, as under a quota.
const SUCCESSOR_WAIT: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub(super) struct Workloads {
    /// By namespace, then by name.
    pub budgets: CopyOnWrite<HashMap<Name, BTreeMap<Name, PodBudget>>>,
    /// By pod UID: when Tenon set about evicting or releasing it.
    dismissed: CopyOnWrite<HashMap<Name, Timestamp>>,
    /// By the UID of a controller that does not say how many pods it wants: how many Tenon has evicted that it has
    /// not replaced.
    unreplaced: CopyOnWrite<HashMap<Name, u32>>,
    /// By pod UID: since when a released pod has had no successor.
    unsucceeded: HashMap<Name, Timestamp>,
}

impl Workloads {
    pub fn forget_old(&mut self, now: Timestamp) {
        self.dismissed.retain(|_, at| now.duration_since(*at) < ECHO);
    }
}

impl Cluster {
    /// To be called when a pod has been created, changed or deleted.
    pub(super) fn note_pod_of_workload(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        let Some(pod) = old.or(new) else { return };
        let has_left = |old: &Pod| new.is_none_or(|new| new.deleted_at.is_some() || new.shape.owner != old.shape.owner);
        let is_departure = old.is_some_and(|old| old.deleted_at.is_none() && has_left(old));
        let was_dismissed = is_departure && self.workloads.dismissed.remove(&pod.uid).is_some();
        if is_departure {
            self.workloads.unsucceeded.remove(&pod.uid);
        }

        let Some(owner) = pod.shape.owner.as_ref().map(|owner| &owner.uid) else { return };
        let before = self.workloads.unreplaced.get(owner).copied().unwrap_or(0);
        let after = if !was_dismissed && before == 0 || self.pods.of_owner(owner).next().is_none() {
            0
        } else if was_dismissed {
            before + u32::from(self.controllers.replicas(&pod.shape).is_none())
        } else {
            // A new pod makes up for one. A pod that somebody else deletes shows that fewer are wanted.
            before - u32::from(old.is_none() || is_departure)
        };
        match after {
            _ if after == before => None,
            0 => self.workloads.unreplaced.remove(owner),
            _ => self.workloads.unreplaced.insert(owner.clone(), after),
        };
    }

    /// The pods of this controller and its other revisions, taken to want as many as they have had lately.
    fn count_pods(&self, owner: &Name) -> Availability {
        let (mut workload, mut terminating) = (Availability::default(), 0);
        for pod in self.controllers.revisions(owner).flat_map(|uid| self.pods.of_owner(uid)) {
            if pod.deleted_at.is_some() {
                terminating += 1;
            } else if self.workloads.dismissed.contains_key(&pod.uid) {
                workload.evicting += 1;
            } else if pod.is_live_workload() {
                workload.live += 1;
                workload.ready += u32::from(pod.ready);
            }
        }
        let unreplaced = self.workloads.unreplaced.get(owner).copied().unwrap_or(0);
        Availability { wanted: workload.live + workload.evicting + unreplaced.max(terminating), ..workload }
    }

    /// `known` saves counting a workload once for each of its pods.
    fn workload_of(&self, pod: &Pod, known: &mut HashMap<Name, Availability>) -> Availability {
        let Some(owner) = pod.shape.owner.as_ref().filter(|_| pod.shape.is_recreated()) else {
            return Availability::default();
        };
        let workload = *known.entry(owner.uid.clone()).or_insert_with(|| {
            let counted = self.count_pods(&owner.uid);
            self.controllers.replicas(&pod.shape).map_or(counted, |stated| Availability {
                wanted: stated.wanted,
                is_rolling_out: stated.is_rolling_out,
                may_surge: stated.surges,
                ..counted
            })
        });
        Availability {
            may_surge: workload.may_surge && !pod.eviction.refuses_surge && self.shares_volumes(&pod.shape),
            ..workload
        }
    }

    fn shares_volumes(&self, shape: &Shape) -> bool {
        let claim = |name: &Name| self.storage.claims.get(&namespaced(&shape.namespace, name));
        shape.volume_claims.iter().all(|name| claim(name).is_some_and(|claim| claim.multi_attach))
    }

    pub(super) fn resident(&self, pod: &Arc<Pod>, known: &mut HashMap<Name, Availability>) -> CandidatePod {
        let (exit, budgets) = (self.workload_of(pod, known).exit(pod), self.budgets_over(pod));
        CandidatePod {
            budget_objection: budget_objection(pod, exit, &budgets),
            allows_downtime: allows_downtime(pod, &budgets),
            pod: pod.clone(),
            exit,
        }
    }

    /// Why PodDisruptionBudgets would refuse the pod's eviction now, as the end of a sentence about the pod.
    pub(super) fn eviction_objection(&self, pod: &Pod) -> Option<String> {
        budget_objection(pod, Exit::Harmless, &self.budgets_over(pod))
    }

    fn budgets_over(&self, pod: &Pod) -> Vec<&PodBudget> {
        let budgets = self.workloads.budgets.get(&pod.shape.namespace).into_iter().flat_map(BTreeMap::values);
        budgets.filter(|budget| budget.selector.as_ref().is_some_and(|it| it.matches(pod))).collect()
    }

    /// What a drain may do to this pod now. If that is to evict or release it, the pod counts as gone from here on, so
    /// that two drains cannot each leave the other's pod to serve.
    pub fn dismiss(&mut self, pod: &Pod, terms: &TerminationPolicy, pace: Pace, now: Timestamp) -> Step {
        // A successor on this very node ends with it, so there is nothing to gain by waiting for it.
        let beside = if terms.cannot_keep_off(&pod.shape) { self.unready_siblings_beside(pod) } else { 0 };
        if let Some(annotation) = disrupt::protection(pod, terms, now).filter(|_| terms.waits_for_protected_pods) {
            return Step::Spare(format!("is annotated {annotation}"));
        }
        // The caller's copy may be from before the watch showed what an earlier step did.
        if self.workloads.dismissed.contains_key(&pod.uid) || self.pods.get(&pod.uid).is_some_and(|it| it != pod) {
            return Step::Wait("is being evicted".to_owned());
        }
        let allows_downtime = allows_downtime(pod, &self.budgets_over(pod));
        let step = match &pod.eviction.released_from {
            Some(_) if beside > 0 => Step::Evict,
            Some(owner) if pace != Pace::Prompt => self.step_of_released(pod, owner, allows_downtime, now),
            _ => {
                let workload = self.workload_of(pod, &mut HashMap::new());
                Availability { ready: workload.ready + beside, ..workload }.step(pod, pace, allows_downtime, now)
            }
        };
        if matches!(step, Step::Evict | Step::Surge { .. }) {
            self.workloads.dismissed.insert(pod.uid.clone(), now);
        }
        step
    }

    /// A pod that has been taken out of its ReplicaSet serves until its successor is ready.
    fn step_of_released(&mut self, pod: &Pod, replica_set: &Name, allows_downtime: bool, now: Timestamp) -> Step {
        let (successors, is_wanted) =
            (self.count_pods(replica_set), self.controllers.wants_successor(pod, replica_set));
        let since = self.workloads.unsucceeded.entry(pod.uid.clone()).or_insert(now);
        if successors.live > 0 {
            *since = now;
        }
        if !pod.ready || successors.ready > 0 || !is_wanted {
            Step::Evict
        } else if now.duration_since(*since) <= SUCCESSOR_WAIT {
            Step::Wait("serves until its successor is ready".to_owned())
        } else if allows_downtime {
            Step::Evict
        } else {
            Step::Spare("is a single replica whose ReplicaSet creates no successor; check its quota".to_owned())
        }
    }

    /// How many other pods of the same workload are on this pod's node, and are not ready.
    fn unready_siblings_beside(&self, pod: &Pod) -> u32 {
        let owner = pod.eviction.released_from.as_ref().or(pod.shape.owner.as_ref().map(|owner| &owner.uid));
        let siblings =
            owner.into_iter().flat_map(|it| self.controllers.revisions(it)).flat_map(|it| self.pods.of_owner(it));
        let beside = siblings.filter(|it| it.uid != pod.uid && it.node() == pod.node());
        beside.filter(|sibling| sibling.deleted_at.is_none() && !sibling.ready).count() as u32
    }

    /// The API server refused.
    pub fn undismiss(&mut self, uid: &str) {
        self.workloads.dismissed.remove(uid);
    }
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
