//! Evicts a node's pods in order, within their PodDisruptionBudgets, and without taking a workload down.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::progress::{Hindrance, Progress};
use crate::api::history::FAILED_DRAINING;
use crate::decide::disruption::evictions;
use crate::decide::{Answer, Flow, Pass, Report, Subject, Write};
use crate::model::{Claim, Name, Node, Pod, Role, Stall, TerminationPolicy};
use crate::plan::disrupt::{Pace, Step, Undoing};

/// A pod that is still there this long after its grace period has lost its kubelet.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);
const REFUSAL_PAUSE: SignedDuration = SignedDuration::from_secs(2);
/// An eviction that is still refused is tried again well within this time, so an older refusal is no obstacle any more.
const REFUSAL_COUNTS_FOR: SignedDuration = SignedDuration::from_secs(20);
/// What a drain waits for happens on other nodes, which does not wake this one.
pub(super) const POLL: SignedDuration = SignedDuration::from_millis(250);

/// How one node is to be drained.
#[derive(Debug, Default)]
pub(super) struct Terms {
    pub policy: TerminationPolicy,
    pub pace: Pace,
    pub deadline: Option<Timestamp>,
    /// No kubelet can be counted on to stop the pods or unmount their volumes, so neither is waited for.
    pub node_is_dead: bool,
    /// The node may be given back, so its DaemonSet pods stay.
    pub keeps_daemons: bool,
}

/// How far one node's drain has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Drain {
    /// By pod UID.
    refusals: HashMap<Name, Refusal>,
    /// For each controller whose pods tolerate the closing taint: the UIDs of those that it had on the node when their
    /// turn came. Any that land there after that are successors, and evicting them would never end.
    tolerating: HashMap<Name, HashSet<Name>>,
    progress: Progress,
    /// Why the drain stands still, if it does.
    obstacle: Option<String>,
}

/// The API server's last refusal to let a pod go.
#[derive(Clone, Debug, PartialEq)]
struct Refusal {
    at: Timestamp,
    /// The end of a sentence about the pod.
    why: String,
    forbids_detaching: bool,
}

/// A pod that stays for now.
struct Obstacle<'a> {
    pod: &'a Pod,
    why: String,
    hindrance: Hindrance,
    /// False for a wait that is part of any drain.
    is_news: bool,
}

impl Drain {
    /// Takes the drain a step further, and returns whether it is over.
    pub fn advance(&mut self, pass: &mut Pass, node: &Arc<Node>, terms: &Terms) -> Flow<bool> {
        let now = pass.now;
        self.note_refusals(pass);
        let watched = pass.store.pods.on_node(&node.name).map(AsRef::as_ref);
        let mut pods = watched.filter(|pod| self.must_go(pod, terms, now)).cloned().collect_vec();
        if pods.is_empty() {
            pods = pass.live_pods_on(node)?;
            pods.retain(|pod| self.must_go(pod, terms, now));
        }
        self.progress.note(&pods, now);
        let tolerates = |pod: &Pod| terms.policy.cannot_keep_off(&pod.shape);
        // Each pod gets its whole grace period before the deadline.
        let is_late = |pod: &Pod| {
            let to_stop = if terms.node_is_dead { SignedDuration::ZERO } else { pod.eviction.grace_period };
            terms.deadline.is_some_and(|deadline| deadline.duration_since(now) <= to_stop)
        };
        let late = pods.iter().filter(|pod| pod.deleted_at.is_none() && is_late(pod)).collect_vec();
        // Pods that others depend on go later, and those that could come straight back go last.
        let group = pods.iter().min_set_by_key(|pod| (tolerates(pod), pod.critical, pod.shape.role == Role::Daemon));
        if late.iter().chain(&group).any(|pod| tolerates(pod)) {
            let tolerating = pods.iter().filter(|pod| tolerates(pod));
            for (controller, uids) in tolerating.map(|pod| (controller_of(pod), pod.uid.clone())).into_group_map() {
                self.tolerating.entry(controller).or_insert_with(|| uids.into_iter().collect());
            }
        }

        late.iter().for_each(|pod| delete(pass, pod, terms.deadline.unwrap_or(now)));
        let due = group.into_iter().filter(|pod| pod.deleted_at.is_none() && !is_late(pod));
        let obstacles = due.filter_map(|pod| self.let_go(pass, pod, node, terms)).collect_vec();
        let is_pod_stopping = pods.iter().any(|pod| pod.deleted_at.is_some());
        self.progress.hindrance = obstacles.iter().map(|it| it.hindrance).min().filter(|_| !is_pod_stopping);
        self.report(pass, node, obstacles);
        Ok(pods.is_empty() || late.is_empty() && terms.deadline.is_some_and(|deadline| deadline <= now))
    }

    pub fn stall(&self, claim: &Claim, now: Timestamp) -> Option<Stall> {
        self.progress.stall(claim.stall, now)
    }

    pub fn obstacle(&self) -> &str {
        self.obstacle.as_deref().unwrap_or("pods are still on the node")
    }

    fn must_go(&self, pod: &Pod, terms: &Terms, now: Timestamp) -> bool {
        let stays = match pod.shape.role {
            Role::Mirror => true,
            Role::Daemon if terms.keeps_daemons => true,
            _ if !terms.policy.cannot_keep_off(&pod.shape) => false,
            Role::Daemon => true,
            Role::Workload => self.tolerating.get(&controller_of(pod)).is_some_and(|known| !known.contains(&pod.uid)),
        };
        pod.node().is_some()
            && !stays
            && pod.deleted_at.is_none_or(|at| !terms.node_is_dead && now.duration_since(at) < STUCK_AFTER)
    }

    fn note_refusals(&mut self, pass: &mut Pass) {
        for answer in pass.answers.extract_if(.., |it| matches!(it, Answer::PodRefused { .. })).collect_vec() {
            let Answer::PodRefused { pod, forbids_detaching, message } = answer else { continue };
            pass.memory.evictions.note_refused(&pod.uid);
            let why = if forbids_detaching {
                let note = format!("its replacement pod cannot start first: {message}");
                pass.report(Report::Warning(Subject::Pod(pod.clone()), "SurgeRefused", note.clone()));
                format!("is a single replica, and {note}")
            } else {
                format!("cannot be evicted: {message}")
            };
            self.refusals.insert(pod.uid, Refusal { at: pass.now, why, forbids_detaching });
        }
    }

    /// Evicts the pod or starts its successor, if its turn has come. Returns what keeps it.
    fn let_go<'a>(&mut self, pass: &mut Pass, pod: &'a Pod, node: &Node, terms: &Terms) -> Option<Obstacle<'a>> {
        let refusal = self.refusals.get(&pod.uid);
        let step = evictions::next_drain_step(pass.inputs(), pod, &terms.policy, terms.pace);
        let mut refused = refusal.filter(|it| pass.now.duration_since(it.at) < REFUSAL_COUNTS_FOR).map(|refusal| {
            let hindrance =
                if evictions::waits_for_budget(pass.store, pod) { Hindrance::Passing } else { Hindrance::Lasting };
            Obstacle { pod, why: refusal.why.clone(), hindrance, is_news: true }
        });
        let (write, reason) = match step {
            Step::Surge { or_evict: true } if refusal.is_some_and(|refusal| refusal.forbids_detaching) => {
                refused = None;
                (Write::EvictPod(pod.clone()), "Evicted")
            }
            _ if refusal.is_some_and(|refusal| pass.now.duration_since(refusal.at) <= REFUSAL_PAUSE) => return refused,
            Step::Wait(why) => {
                return refused.or(Some(Obstacle { pod, why, hindrance: Hindrance::Passing, is_news: false }));
            }
            Step::Spare(why) => return Some(Obstacle { pod, why, hindrance: Hindrance::Lasting, is_news: true }),
            Step::Reattach(undoing) => {
                let why = match undoing {
                    Undoing::Failed(failure) => {
                        pass.memory.evictions.surges.note_failure(pod, failure, pass.now);
                        "its replacement pod has not started"
                    }
                    Undoing::ScaledUp => "its workload has been scaled up",
                    Undoing::Protected => "it has been annotated to stay",
                };
                self.refusals.remove(&pod.uid);
                reattach(pass, pod, why);
                return None;
            }
            Step::Delete => {
                let grace_seconds = pod.eviction.grace_period.as_secs().try_into().unwrap_or(u32::MAX);
                (Write::DeletePod { pod: pod.clone(), grace_seconds }, "Deleted")
            }
            Step::Surge { .. } => (Write::DetachPod(pod.clone()), "Replacing"),
            Step::Evict => (Write::EvictPod(pod.clone()), "Evicted"),
        };
        pass.memory.evictions.note_sent(&pod.uid, pass.now);
        pass.independently(|pass| {
            pass.write(write);
            pass.report(Report::Normal(
                Subject::Pod(pod.clone()),
                reason,
                format!("node {} is being removed", node.name),
            ));
        });
        // A pod that was refused before is an obstacle until it has gone.
        refused
    }

    fn report(&mut self, pass: &mut Pass, node: &Arc<Node>, obstacles: Vec<Obstacle>) {
        let (news, usual): (Vec<_>, Vec<_>) = obstacles.into_iter().partition(|obstacle| obstacle.is_news);
        let reported =
            news.into_iter().chain(usual.into_iter().take(self.progress.is_worth_reporting(pass.now).into()));
        let notes = reported.map(|Obstacle { pod, why, .. }| format!("pod {} {why}", pod.reference())).collect_vec();
        self.obstacle = notes.first().cloned();
        for note in notes {
            pass.report(Report::Warning(Subject::Node(node.clone()), FAILED_DRAINING, note));
        }
    }
}

/// Puts a detached pod back into its ReplicaSet, unless that has just been done.
pub(super) fn reattach(pass: &mut Pass, pod: &Pod, why: &str) {
    if !pass.memory.evictions.is_sent(&pod.uid) {
        pass.memory.evictions.note_sent(&pod.uid, pass.now);
        pass.independently(|pass| {
            pass.write(Write::ReattachPod(pod.clone()));
            let note = format!("it is back in its ReplicaSet, since {why}");
            pass.report(Report::Normal(Subject::Pod(pod.clone()), "SurgeUndone", note));
        });
    }
}

/// Pods without a controller are taken to succeed one another if they have the same shape.
fn controller_of(pod: &Pod) -> Name {
    pod.controller().cloned().unwrap_or_else(|| pod.shape.key.to_string().into())
}

fn delete(pass: &mut Pass, pod: &Pod, deadline: Timestamp) {
    // No grace at all would forget the pod while it may still run.
    let grace_seconds = deadline.duration_since(pass.now).as_secs().try_into().unwrap_or(0).max(1);
    pass.independently(|pass| {
        pass.write(Write::DeletePod { pod: pod.clone(), grace_seconds });
        pass.report(Report::Warning(
            Subject::Pod(pod.clone()),
            "Deleted",
            "its node's drain has reached its deadline".into(),
        ));
    });
}
