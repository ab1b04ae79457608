//! What keeps a node from being disrupted.

use jiff::{SignedDuration, Timestamp};

use super::pace::{MUST_FINISH, WOULD_GO_DOWN};
use super::{BUDGET_IS_SPENT, Cause, Exit, Member, Resident, Survey};
use crate::model::{Claim, Node, Pod, Protection, Retirement, Role};
use crate::plan::serving_pool;

/// How long run-once pods keep a node that has drifted or expired from being chosen.
const RUN_ONCE_WAIT: SignedDuration = SignedDuration::from_hours(24);

/// The annotation by which the pod keeps its node out of voluntary disruption, if it has one.
pub fn protection(pod: &Pod, terms: &Retirement, now: Timestamp) -> Option<&'static str> {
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

/// A drift whose drain has a deadline goes ahead, as its pool's author has said how long pods may object.
pub fn overrides_pods(claim: &Claim, cause: Cause) -> bool {
    cause.is_outdated() && claim.template.retirement.grace_period.is_some()
}

/// The marks on the node and its pods. These are checked again just before the node is removed.
pub fn objection<'a>(
    claim: &Claim,
    node: &Node,
    mut pods: impl Iterator<Item = &'a Pod>,
    cause: Cause,
    now: Timestamp,
) -> Option<String> {
    let terms = &claim.template.retirement;
    if let Some(annotation) = node.protected_by {
        return Some(format!("the node is annotated {annotation}"));
    }
    if cause == Cause::Underutilized && node.do_not_consolidate && terms.honors_legacy_marks {
        return Some("the node is annotated karpenter.sh/do-not-consolidate".into());
    }
    if overrides_pods(claim, cause) {
        return None;
    }
    let found = if cause == Cause::Drifted { &claim.status.drifted } else { &claim.status.expired };
    let has_waited =
        cause.is_outdated() && found.as_ref().is_some_and(|it| now.duration_since(it.since) > RUN_ONCE_WAIT);
    pods.find_map(|pod| {
        let why = match protection(pod, terms, now) {
            Some(annotation) => &format!("is annotated {annotation}"),
            None if !pod.is_live_workload() => return None,
            None if pod.eviction.must_finish() && !has_waited => MUST_FINISH,
            None if cause != Cause::Underutilized => return None,
            None if !pod.shape.is_recreated() => "has no controller to bring it back",
            None if terms.cannot_keep_off(&pod.shape) => {
                "tolerates the taint that would close the node, so it could come back"
            }
            None => return None,
        };
        Some(format!("pod {} {why}", pod.reference()))
    })
}

/// Everything that keeps a node from being chosen.
pub(super) fn why_not(survey: &Survey, member: &Member, cause: Cause) -> Option<String> {
    let pods = member.pods.iter().map(|resident| &*resident.pod);
    objection(&member.claim, &member.node, pods, cause, survey.now)
        .or_else(|| {
            member
                .pods
                .iter()
                .find_map(|resident| resident.objection(cause))
                .filter(|_| !overrides_pods(&member.claim, cause))
        })
        .or_else(|| timing(survey, member, cause).map(str::to_owned))
}

impl Resident {
    /// Why the pod's workload or its PodDisruptionBudget cannot let it go at present.
    pub fn objection(&self, cause: Cause) -> Option<String> {
        let why = match (&self.budget_objection, self.exit) {
            _ if !self.pod.is_live_workload() => return None,
            (Some(objection), _) => objection,
            (None, Exit::Blocked(shortfall)) => &shortfall.to_string(),
            (None, Exit::Downtime) if cause == Cause::Underutilized && !self.allows_downtime => WOULD_GO_DOWN,
            (None, _) => return None,
        };
        Some(format!("pod {} {why}", self.pod.reference()))
    }
}

fn timing(survey: &Survey, member: &Member, cause: Cause) -> Option<&'static str> {
    let consolidation = survey.pool.disruption.consolidation.filter(|_| cause == Cause::Underutilized);
    let own = || survey.snapshot.pools.iter().filter(|state| state.pool.id == survey.pool.id);
    let is_served = |shape| own().any(|state| serving_pool(shape, std::slice::from_ref(state)).is_some());
    let has_waiting_pods = || survey.snapshot.pending.iter().any(|pods| is_served(&pods.shape));
    if member.awaited {
        Some("room on it is reserved for pods")
    } else if cause.goes_first(&survey.pool) && (survey.is_in_flux || has_waiting_pods()) {
        Some("it would go before its replacement comes, and its pool is short of nodes already")
    } else if consolidation.is_some_and(|it| survey.now.duration_since(member.quiet_since) < it.after) {
        Some("its pods changed less than consolidateAfter ago")
    } else if consolidation.is_some() && !member.node.ready {
        Some("it is not Ready")
    } else if consolidation.is_some() && member.price.is_none() {
        Some("the provider no longer gives a price for it")
    } else if survey.allowed.get(&cause.budget_reason()).is_none_or(|allowed| *allowed == 0) {
        Some(BUDGET_IS_SPENT)
    } else {
        None
    }
}
