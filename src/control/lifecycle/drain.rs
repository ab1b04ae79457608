//! Evicts a node's pods in order, within their PodDisruptionBudgets, and without taking a workload down.

use std::collections::{HashMap, HashSet};

use futures::future::join_all;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{EvictParams, Patch, PatchParams};

use super::Context;
use crate::api::availability;
use crate::control::writes::{has_code, only_uid};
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
    pub retirement: TerminationPolicy,
    pub pace: Pace,
    pub deadline: Option<Timestamp>,
    /// No kubelet can be counted on to stop the pods or unmount their volumes, so neither is waited for.
    pub node_is_dead: bool,
}

/// How far one node's drain has come.
#[derive(Debug, Default)]
pub(super) struct Drain {
    /// By pod UID: when and why the API server last refused to let the pod go.
    refused: HashMap<Name, (Timestamp, String)>,
    /// For each controller whose pods tolerate the closing taint: the UIDs of those that it had on the node when their
    /// turn came. Any that land there after that are successors, and evicting them would never end.
    tolerating: HashMap<Name, HashSet<Name>>,
    /// When a pod was last told to go, or else when the drain began.
    advanced_at: Option<Timestamp>,
    /// Why the drain stands still, if it does.
    pub obstacle: Option<String>,
}

impl Drain {
    /// Takes the drain a step further, and returns whether it is over.
    pub async fn advance(&mut self, context: &Context, node: &Node, terms: &Terms) -> anyhow::Result<bool> {
        let now = Timestamp::now();
        let mut pods = context.state.lock().pods_on(&node.name).cloned().collect_vec();
        pods.retain(|pod| self.must_go(pod, terms, now));
        if pods.is_empty() {
            pods = context.kube.live_pods_on(node).await?;
            pods.retain(|pod| self.must_go(pod, terms, now));
        }
        let tolerates = |pod: &Pod| terms.retirement.cannot_keep_off(&pod.shape);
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

        let deletions = join_all(late.iter().map(|pod| delete(context, pod, terms.deadline.unwrap_or(now)))).await;
        let due = group.into_iter().filter(|pod| pod.deleted_at.is_none() && !is_late(pod));
        let steps = due.map(|pod| (pod, self.step_for(context, pod, terms, now))).collect_vec();
        let refusals = join_all(steps.iter().map(|(pod, step)| take(context, step, pod, node))).await;
        let mut obstacles = Vec::new();
        for ((pod, step), refusal) in steps.into_iter().zip(refusals) {
            let step = refusal?.map_or(step, |why| {
                self.refused.insert(pod.uid.clone(), (now, why.clone()));
                Step::Spare(why)
            });
            match step {
                Step::Evict | Step::Surge { .. } => self.advanced_at = Some(now),
                Step::Wait(why) => obstacles.push((false, pod, why)),
                Step::Spare(why) => obstacles.push((true, pod, why)),
            }
        }
        self.report(context, node, obstacles, now);
        deletions.into_iter().collect::<anyhow::Result<()>>()?;
        Ok(pods.is_empty() || terms.deadline.is_some_and(|deadline| deadline <= now))
    }

    fn must_go(&self, pod: &Pod, terms: &Terms, now: Timestamp) -> bool {
        let stays = match pod.shape.role {
            Role::Mirror => true,
            _ if !terms.retirement.cannot_keep_off(&pod.shape) => false,
            Role::Daemon => true,
            Role::Workload => self.tolerating.get(&controller_of(pod)).is_some_and(|known| !known.contains(&pod.uid)),
        };
        pod.node().is_some()
            && !stays
            && pod.deleted_at.is_none_or(|at| !terms.node_is_dead && now.duration_since(at) < STUCK_AFTER)
    }

    fn step_for(&self, context: &Context, pod: &Pod, terms: &Terms, now: Timestamp) -> Step {
        if let Some((_, why)) = self.refused.get(&pod.uid).filter(|(at, _)| now.duration_since(*at) <= REFUSAL_PAUSE) {
            return Step::Spare(why.clone());
        }
        context.state.lock().dismiss(pod, &terms.retirement, terms.pace, now)
    }

    /// Each obstacle says whether it may last, which pod it holds, and why.
    fn report(&mut self, context: &Context, node: &Node, obstacles: Vec<(bool, &Pod, String)>, now: Timestamp) {
        let is_stalled = now.duration_since(*self.advanced_at.get_or_insert(now)) > STALLED_AFTER;
        let (lasting, passing): (Vec<_>, Vec<_>) = obstacles.into_iter().partition(|(may_last, ..)| *may_last);
        let reported = lasting.into_iter().chain(passing.into_iter().take(is_stalled.into()));
        let notes = reported.map(|(_, pod, why)| format!("pod {} {why}", pod.reference())).collect_vec();
        for note in &notes {
            context.events.warn(node, "FailedDraining", note);
        }
        self.obstacle = notes.into_iter().next();
    }
}

/// Pods without a controller are taken to succeed one another if they have the same shape.
fn controller_of(pod: &Pod) -> Name {
    let controller = pod.eviction.released_from.as_ref().or(pod.shape.owner.as_ref().map(|owner| &owner.uid));
    controller.cloned().unwrap_or_else(|| pod.shape.key.to_string().into())
}

/// If the API server refuses, returns the end of a sentence about the pod that says so.
async fn take(context: &Context, step: &Step, pod: &Pod, node: &Node) -> anyhow::Result<Option<String>> {
    let (kube, pods, events) = (&context.kube, pods_beside(context, pod), &context.events);
    let evict = async || {
        let params = EvictParams { delete_options: Some(only_uid(&pod.uid)), ..EvictParams::default() };
        ("Evicted", kube.call(pods.evict(&pod.name, &params)).await.map(drop))
    };
    let refuse = |why: String| {
        context.state.lock().undismiss(&pod.uid);
        Ok(Some(why))
    };
    let (reason, outcome) = match (step, availability::release_patch(pod)) {
        (Step::Wait(_) | Step::Spare(_), _) => return Ok(None),
        (Step::Surge { or_evict }, Some(patch)) => {
            match kube.call(pods.patch_metadata(&pod.name, &PatchParams::default(), &Patch::Strategic(patch))).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                    let note = format!("its successor cannot start first: {}", status.message);
                    events.warn(pod, "SurgeRefused", &note);
                    if !or_evict {
                        return refuse(format!("is a single replica, and {note}"));
                    }
                    evict().await
                }
                outcome => ("Replacing", outcome.map(drop)),
            }
        }
        _ => evict().await,
    };
    match outcome {
        Ok(()) => drop(events.tell(pod, reason, &format!("node {} is being removed", node.name))),
        Err(error) if has_code(&error, &[404, 409]) => {}
        // A budget answers 429, two budgets over one pod 500, and an admission policy any 4xx. Each may change.
        Err(kube::Error::Api(status)) if matches!(status.code, 400..=500) => {
            return refuse(format!("cannot be evicted: {}", status.message));
        }
        // An eviction without an answer may have happened, so the pod goes on counting as gone.
        Err(error) => return Err(error.into()),
    }
    Ok(None)
}

async fn delete(context: &Context, pod: &Pod, deadline: Timestamp) -> anyhow::Result<()> {
    // No grace at all would forget the pod while it may still run.
    let grace = deadline.duration_since(Timestamp::now()).as_secs().try_into().unwrap_or(0).max(1);
    let params = only_uid(&pod.uid).grace_period(grace);
    match context.kube.call(pods_beside(context, pod).delete(&pod.name, &params)).await {
        Ok(_) => drop(context.events.warn(pod, "Deleted", "its node's drain has reached its deadline")),
        Err(error) if has_code(&error, &[404, 409]) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

fn pods_beside(context: &Context, pod: &Pod) -> Api<core::Pod> {
    Api::namespaced(context.kube.client.clone(), &pod.shape.namespace)
}
