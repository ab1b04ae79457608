//! What keeps a node from being disrupted.

use jiff::{SignedDuration, Timestamp};

use super::pace::{MUST_FINISH, WOULD_GO_DOWN};
use super::{BUDGET_IS_SPENT, Candidate, CandidatePod, Cause, DisruptionInput, Exit};
use crate::model::{Claim, Node, Pod, Protection, Role, TerminationPolicy};

/// How long run-once pods keep a node that has drifted or expired from being chosen.
const RUN_ONCE_WAIT: SignedDuration = SignedDuration::from_hours(24);

const HAS_NO_CONTROLLER: &str = "has no controller to bring it back";
const IS_IN_GANG: &str = "belongs to a gang, which is never moved in part";

/// The annotation by which the pod keeps its node out of voluntary disruption, if it has one.
pub fn protection(pod: &Pod, terms: &TerminationPolicy, now: Timestamp) -> Option<&'static str> {
    let (eviction, is_workload) = (&pod.eviction, pod.shape.role == Role::Workload);
    let annotation = match eviction.do_not_disrupt {
        Protection::Until(end) if now < end => "karpenter.sh/do-not-disrupt",
        Protection::Always => "karpenter.sh/do-not-disrupt",
        Protection::None if eviction.do_not_evict && terms.honors_legacy_marks => "karpenter.sh/do-not-evict",
        // cluster-autoscaler does not heed it on the pods of DaemonSets, so manifests carry it there to no effect.
        _ if eviction.safe_to_evict == Some(false) && is_workload => "cluster-autoscaler.kubernetes.io/safe-to-evict",
        _ => return None,
    };
    let counts = is_workload || terms.waits_for_protected_pods;
    (counts && pod.deleted_at.is_none() && pod.node().is_some()).then_some(annotation)
}

/// Whether the node is disrupted even if its pods object. An outdated node whose drain has a deadline is, as its pool's
/// author has said how long pods may hold it up.
pub fn overrides_pods(claim: &Claim, cause: Cause) -> bool {
    cause.asks_nobody() || cause.is_outdated() && claim.template.termination.grace_period.is_some()
}

/// The annotation on the node or on one of its pods that keeps the node out of voluntary disruption.
pub fn annotated<'a>(
    claim: &Claim,
    node: &Node,
    mut pods: impl Iterator<Item = &'a Pod>,
    now: Timestamp,
) -> Option<String> {
    let on_pod = |pod: &Pod| {
        Some(format!("pod {} is annotated {}", pod.reference(), protection(pod, &claim.template.termination, now)?))
    };
    node.protected_by.map(|annotation| format!("the node is annotated {annotation}")).or_else(|| pods.find_map(on_pod))
}

pub fn kept_from_consolidation(claim: &Claim, node: &Node) -> Option<String> {
    let is_kept = node.do_not_consolidate && claim.template.termination.honors_legacy_marks;
    is_kept.then(|| "the node is annotated karpenter.sh/do-not-consolidate".into())
}

/// What the node and its pods say against this cause. It is checked again just before the node is removed.
pub fn objection<'a>(
    claim: &Claim,
    node: &Node,
    pods: impl Iterator<Item = &'a Pod>,
    cause: Cause,
    now: Timestamp,
) -> Option<String> {
    if cause.asks_nobody() {
        return None;
    }
    let (terms, is_consolidation) = (&claim.template.termination, cause == Cause::Underutilized);
    if let Some(why) = kept_from_consolidation(claim, node).filter(|_| is_consolidation) {
        return Some(why);
    }
    let pods: Vec<_> = if overrides_pods(claim, cause) { Vec::new() } else { pods.collect() };
    let found = if cause == Cause::Drifted { &claim.status.drifted } else { &claim.status.expired };
    let has_waited =
        cause.is_outdated() && found.as_ref().is_some_and(|it| now.duration_since(it.since) > RUN_ONCE_WAIT);
    let by_nature = |pod: &&Pod| {
        let why = if pod.eviction.must_finish() && !has_waited {
            MUST_FINISH
        } else if let Some(why) = never_consolidated(pod, false).filter(|_| is_consolidation) {
            why
        } else if is_consolidation && terms.cannot_keep_off(&pod.shape) {
            "tolerates the taint that would close the node, so it could come straight back"
        } else {
            return None;
        };
        Some(format!("pod {} {why}", pod.reference()))
    };
    annotated(claim, node, pods.iter().copied(), now)
        .or_else(|| pods.iter().filter(|pod| pod.is_live_workload()).find_map(by_nature))
}

/// Why consolidation never evicts this pod, however its workload is doing. A drain has to ask too, since the scheduler
/// can bind such a pod to the node after the node was chosen.
pub fn never_consolidated(pod: &Pod, is_in_gang: bool) -> Option<&'static str> {
    let why = if is_in_gang { Some(IS_IN_GANG) } else { (!pod.shape.is_recreated()).then_some(HAS_NO_CONTROLLER) };
    why.filter(|_| pod.is_live_workload())
}

/// The first thing that keeps the node from being chosen for this cause.
pub(super) fn why_not(input: &DisruptionInput, candidate: &Candidate, cause: Cause) -> Option<String> {
    let pods = candidate.pods.iter().map(|candidate_pod| &*candidate_pod.pod);
    objection(&candidate.claim, &candidate.node, pods, cause, input.now)
        .or_else(|| {
            candidate
                .pods
                .iter()
                .find_map(|candidate_pod| candidate_pod.objection(cause))
                .filter(|_| !overrides_pods(&candidate.claim, cause))
        })
        .or_else(|| irreplaceable(input, cause))
        .or_else(|| candidate.why_futile.clone().filter(|_| cause == Cause::Underutilized))
        .or_else(|| timing(input, candidate, cause).map(str::to_owned))
}

/// Why the node must stay while its pool cannot launch. Expiry is only a timer, and a pool that terminates first has no
/// replacement to show, so either would otherwise lose the node for good.
fn irreplaceable(input: &DisruptionInput, cause: Cause) -> Option<String> {
    let why = input.why_irreplaceable.as_ref()?;
    match cause {
        Cause::Expired | Cause::ExpiredByForce => {
            Some(format!("expiry waits until its pool can replace it, and the pool {why}"))
        }
        Cause::Drifted if input.pool.disruption.terminates_first => {
            Some(format!("it would go before its replacement comes, and its pool {why}"))
        }
        _ => None,
    }
}

impl CandidatePod {
    /// Why the pod's workload or its PodDisruptionBudget cannot let it go at present.
    pub fn objection(&self, cause: Cause) -> Option<String> {
        let why = match (&self.budget_objection, self.exit) {
            _ if !self.pod.is_live_workload() => return None,
            _ if self.is_in_gang && cause == Cause::Underutilized => IS_IN_GANG,
            (Some(objection), _) => objection,
            (None, Exit::Blocked(shortfall)) => &shortfall.to_string(),
            (None, Exit::Downtime) if cause == Cause::Underutilized && !self.allows_downtime => WOULD_GO_DOWN,
            (None, _) => return None,
        };
        Some(format!("pod {} {why}", self.pod.reference()))
    }
}

fn timing(input: &DisruptionInput, candidate: &Candidate, cause: Cause) -> Option<&'static str> {
    let consolidation = input.pool.disruption.consolidation.filter(|_| cause == Cause::Underutilized);
    let goes_first = input.pool.disruption.terminates_first && cause.is_outdated() && !cause.asks_nobody();
    let filling = input.outlook.and_then(|it| it.fills_room_in).zip(candidate.claim.status.initialized.done_at());
    let is_being_filled = || filling.is_some_and(|(takes, since)| input.now.duration_since(since) < takes);
    if candidate.awaited {
        Some("room on it is reserved for pods")
    } else if goes_first && input.is_short_of_nodes() {
        Some("it would go before its replacement comes, and its pool is short of nodes already")
    } else if consolidation.is_some_and(|it| input.now.duration_since(candidate.quiet_since) < it.after) {
        Some("its pods changed less than consolidateAfter ago")
    } else if consolidation.is_some() && is_being_filled() {
        Some("it is new, and the rising load is about to fill it")
    } else if consolidation.is_some() && !candidate.node.ready {
        Some("it is not Ready")
    } else if consolidation.is_some() && candidate.price.is_none() {
        Some("the provider no longer gives a price for it")
    } else if input.allowed_for(cause) == 0 {
        Some(BUDGET_IS_SPENT)
    } else {
        None
    }
}
