//! Evicts a node's pods in order, within their PodDisruptionBudgets, and without taking a workload down.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::decide::disruption::evictions;
use crate::decide::{Answer, Flow, Pass, Report, Subject, Write};
use crate::model::{Name, Node, Pod, Role, TerminationPolicy};
use crate::plan::disrupt::{Pace, Step};

/// A pod that is still there this long after its grace period has lost its kubelet.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);
const REFUSAL_PAUSE: SignedDuration = SignedDuration::from_secs(2);
/// Waiting for a successor is part of any drain, so it is reported only once no pod has left for this long.
const STALLED_AFTER: SignedDuration = SignedDuration::from_secs(20);

/// How one node is to be drained.
#[derive(Debug, Default)]
pub(super) struct Terms {
    pub policy: TerminationPolicy,
    pub pace: Pace,
    pub deadline: Option<Timestamp>,
    /// No kubelet can be counted on to stop the pods or unmount their volumes, so neither is waited for.
    pub node_is_dead: bool,
}

/// How far one node's drain has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Drain {
    /// By pod UID.
    refusals: HashMap<Name, Refusal>,
    /// For each controller whose pods tolerate the closing taint: the UIDs of those that it had on the node when their
    /// turn came. Any that land there after that are successors, and evicting them would never end.
    tolerating: HashMap<Name, HashSet<Name>>,
    /// When a pod was last told to go, or else when the drain began.
    advanced_at: Option<Timestamp>,
    /// Why the drain stands still, if it does.
    pub obstacle: Option<String>,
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
    /// False if the pod's turn is expected to come by itself.
    may_last: bool,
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
        let obstacles = due.filter_map(|pod| self.let_go(pass, pod, node, terms)).collect();
        self.report(pass, node, obstacles);
        Ok(pods.is_empty() || late.is_empty() && terms.deadline.is_some_and(|deadline| deadline <= now))
    }

    fn must_go(&self, pod: &Pod, terms: &Terms, now: Timestamp) -> bool {
        let stays = match pod.shape.role {
            Role::Mirror => true,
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
                let note = format!("its successor cannot start first: {message}");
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
        let mut refused = refusal.map(|refusal| Obstacle { pod, why: refusal.why.clone(), may_last: true });
        let (write, reason) = match evictions::next_drain_step(pass.inputs(), pod, &terms.policy, terms.pace) {
            Step::Surge { or_evict: true } if refusal.is_some_and(|refusal| refusal.forbids_detaching) => {
                refused = None;
                (Write::EvictPod(pod.clone()), "Evicted")
            }
            _ if refusal.is_some_and(|refusal| pass.now.duration_since(refusal.at) <= REFUSAL_PAUSE) => return refused,
            Step::Wait(why) => return refused.or(Some(Obstacle { pod, why, may_last: false })),
            Step::Spare(why) => return Some(Obstacle { pod, why, may_last: true }),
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
        if refused.is_none() {
            self.advanced_at = Some(pass.now);
        }
        refused
    }

    fn report(&mut self, pass: &mut Pass, node: &Arc<Node>, obstacles: Vec<Obstacle>) {
        let is_stalled = pass.now.duration_since(*self.advanced_at.get_or_insert(pass.now)) > STALLED_AFTER;
        let (lasting, passing): (Vec<_>, Vec<_>) = obstacles.into_iter().partition(|obstacle| obstacle.may_last);
        let reported = lasting.into_iter().chain(passing.into_iter().take(is_stalled.into()));
        let notes = reported.map(|Obstacle { pod, why, .. }| format!("pod {} {why}", pod.reference())).collect_vec();
        self.obstacle = notes.first().cloned();
        for note in notes {
            pass.report(Report::Warning(Subject::Node(node.clone()), "FailedDraining", note));
        }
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
