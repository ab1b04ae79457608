//! Replaces unhealthy, expired and drifted nodes, as many at a time as the budgets allow.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use itertools::Itertools;

use super::trial::{Trials, Unschedulable};
use super::{Candidate, CandidatePod, Cause, Command, DisruptionInput, Exit, protection, waiting_drains};
use crate::model::{ClaimId, Name, Plan, Resources, Snapshot, WorkloadId, keys};
use crate::plan::{WorkLimit, replenish, serving_pool};

/// A pool without budgets replaces one in this many nodes at a time, so that a bad image shows before the whole pool is
/// paid for twice.
const ONE_IN: usize = 3;
/// How many trials of one kind may find no room before the remaining nodes are left to a later pass.
const MOST_FAILED_TRIALS: usize = 20;

pub(super) fn choose(
    input: &DisruptionInput,
    mut candidates: Vec<&Candidate>,
    stays: &mut BTreeMap<ClaimId, String>,
) -> Option<Command> {
    candidates.sort_by_key(|candidate| {
        (candidate.reschedulable_pods().next().is_some(), candidate.claim.created_at, &candidate.claim.id)
    });
    stays.extend(candidates.iter().map(|candidate| (candidate.claim.id.clone(), "it is next in line".to_owned())));
    [Cause::Unhealthy, Cause::ExpiredByForce, Cause::Expired, Cause::Drifted].into_iter().find_map(|cause| {
        let candidates = candidates.iter().copied().filter(|candidate| candidate.outdated == Some(cause)).collect_vec();
        if input.pool.disruption.terminates_first {
            terminate_first(input, cause, candidates, stays)
        } else {
            launch_first(input, cause, candidates, stays)
        }
    })
}

fn most_at_once(input: &DisruptionInput, cause: Cause) -> usize {
    let rolls_in_parts = input.pool.disruption.budgets.is_empty() && cause != Cause::ExpiredByForce;
    input.allowed_for(cause).min(if rolls_in_parts { input.candidates.len().div_ceil(ONE_IN) } else { usize::MAX })
}

fn terminate_first(
    input: &DisruptionInput,
    cause: Cause,
    candidates: Vec<&Candidate>,
    stays: &mut BTreeMap<ClaimId, String>,
) -> Option<Command> {
    let (mut victims, mut taken) = (Vec::new(), BTreeSet::new());
    for candidate in candidates {
        let mut pods = candidate
            .reschedulable_pods()
            .map(|candidate_pod| &candidate_pod.pod)
            .filter(|_| cause != Cause::Unhealthy);
        // Such drains wait for no successor, so each workload gives up one node at a time.
        let workloads = || candidate.reschedulable_pods().map(|candidate_pod| WorkloadId::of(&candidate_pod.pod.shape));
        if victims.len() == most_at_once(input, cause) || workloads().any(|workload| taken.contains(&workload)) {
            continue;
        } else if cause != Cause::Unhealthy && !is_within_limits(input) {
            stays
                .insert(candidate.claim.id.clone(), "its pool is over a limit, so nothing could replace it".to_owned());
        } else if let Some(pod) = pods.find(|pod| serving_pool(&pod.shape, &input.snapshot.pools).is_none()) {
            stays
                .insert(candidate.claim.id.clone(), format!("no pool could launch a node for pod {}", pod.reference()));
        } else {
            taken.extend(workloads());
            victims.push(candidate);
        }
    }
    (!victims.is_empty()).then(|| describe(cause, &victims, None))
}

fn launch_first(
    input: &DisruptionInput,
    cause: Cause,
    mut candidates: Vec<&Candidate>,
    stays: &mut BTreeMap<ClaimId, String>,
) -> Option<Command> {
    if cause == Cause::ExpiredByForce {
        waiting_drains::keep_those_without_room(input, &mut candidates, stays);
    }
    let mut left_over = candidates.extract_if(.., |candidate| is_drain_endless(input, candidate, cause)).collect_vec();
    for failures in 0..2 * MOST_FAILED_TRIALS {
        // The same nodes that cannot go would use up the trials of every pass, so the later trials take one at random.
        if failures == MOST_FAILED_TRIALS {
            Rng::with_seed(input.now.as_second().unsigned_abs()).shuffle(&mut candidates);
        }
        let at_once = if failures < MOST_FAILED_TRIALS { most_at_once(input, cause) } else { 1 };
        let victims = &candidates[..candidates.len().min(at_once)];
        let Some(last) = victims.len().checked_sub(1) else { break };
        match plan_for(input, victims) {
            Ok(plan) => return Some(describe(cause, victims, Some(plan))),
            // Leave out the last node that holds such pods, as the others may fit without it.
            Err(unschedulable) => {
                let at_fault =
                    victims.iter().rposition(|candidate| candidate.holds_any(&unschedulable.shapes)).unwrap_or(last);
                stays.insert(victims[at_fault].claim.id.clone(), unschedulable.reason);
                left_over.push(candidates.remove(at_fault));
            }
        }
    }

    // Where only a limit or a count keeps the replacement from coming first, a node that has to go makes way for it.
    left_over.retain(|candidate| match cause {
        Cause::Drifted | Cause::Expired if input.left_beside(candidate) == Some(0) => {
            let objection = objection_to_making_way(input, candidate);
            objection.map(|why| stays.insert(candidate.claim.id.clone(), why)).is_none()
        }
        _ => may_go_first(input, candidate, cause),
    });
    let victim = left_over.into_iter().take(MOST_FAILED_TRIALS).find(|candidate| {
        let unschedulable = plan_for(&once_gone(input, candidate, cause), &[candidate]).err();
        unschedulable.map(|unschedulable| stays.insert(candidate.claim.id.clone(), unschedulable.reason)).is_none()
    });
    Some(describe(cause, &[victim?], None))
}

fn plan_for(input: &DisruptionInput, victims: &[&Candidate]) -> Result<Plan, Unschedulable> {
    if input.pool.replicas.is_none() {
        return Trials::new(input, BTreeSet::new()).plan(victims, WorkLimit::default(), None);
    }
    // A static pool launches for itself, to keep its count.
    match replenish(&input.snapshot, &input.pool.id, victims.len() as u32).1 {
        Some(why) => {
            Err(Unschedulable { shapes: BTreeSet::new(), reason: format!("its replacement cannot be launched: {why}") })
        }
        None => Ok(Plan::default()),
    }
}

/// Whether a pod would hold up the drain for as long as it runs, while a replacement stood idle.
fn is_drain_endless(input: &DisruptionInput, candidate: &Candidate, cause: Cause) -> bool {
    let terms = &candidate.claim.template.termination;
    cause == Cause::ExpiredByForce
        && terms.grace_period.is_none()
        && candidate.pods.iter().any(|it| {
            it.is_budget_lasting && it.budget_objection.is_some() || protection(&it.pod, terms, input.now).is_some()
        })
}

/// Whether the node may go before its replacement comes. A working node may only if its drain can end although no
/// successor can start until then.
fn may_go_first(input: &DisruptionInput, candidate: &Candidate, cause: Cause) -> bool {
    let waits_for_no_successor = || {
        candidate
            .reschedulable_pods()
            .all(|it| matches!(it.exit, Exit::Harmless | Exit::Downtime) && it.budget_objection.is_none())
            && candidate.reschedulable_pods().map(|candidate_pod| WorkloadId::of(&candidate_pod.pod.shape)).all_unique()
    };
    let can_end = || candidate.claim.template.termination.grace_period.is_some() || waits_for_no_successor();
    match cause {
        Cause::Unhealthy => true,
        Cause::ExpiredByForce => can_end() || is_drain_endless(input, candidate, cause),
        _ => false,
    }
}

/// Why a node whose offering is used up cannot go first, which is the only way to replace it there. No evicted pod can
/// start until the node is gone, so the drain must be able to end without any.
fn objection_to_making_way(input: &DisruptionInput, candidate: &Candidate) -> Option<String> {
    let terms = &candidate.claim.template.termination;
    let lingers = |it: &&CandidatePod| it.pod.eviction.must_finish() || protection(&it.pod, terms, input.now).is_some();
    let ready = || candidate.reschedulable_pods().filter(|it| it.pod.ready);
    let by_workload = ready().counts_by(|it| (WorkloadId::of(&it.pod.shape), it.spare));
    let by_budget = ready().filter_map(|it| Some((&it.pod.shape.namespace, it.budget.as_ref()?))).counts();
    let why = if input.is_short_of_nodes() {
        "its pool is short of nodes already".to_owned()
    } else if let Some(it) = candidate.reschedulable_pods().find(lingers) {
        format!("pod {} would hold up the drain", it.pod.reference())
    } else if let Some((_, (name, _))) = by_budget.keys().filter(|it| by_budget[*it] > it.1.1 as usize).min() {
        format!("PodDisruptionBudget {name} cannot spare its pods")
    } else if let Some((workload, _)) = by_workload.keys().filter(|it| by_workload[*it] > it.1 as usize).min() {
        format!("{workload} cannot spare its pods; tenon.sh/terminate-first on the pool overrides that")
    } else if !input.snapshot.exhausted.is_empty() && plan_for(&without_shortages(input), &[candidate]).is_ok() {
        "another offering may soon be back".to_owned()
    } else if let Some(it) = ready().find(|it| it.exit == Exit::Surge)
        && plan_for(&waiting_drains::without_limits(&without_shortages(input)), &[candidate]).is_ok()
    {
        format!("pod {} would be down, which a higher limit would avoid", it.pod.reference())
    } else {
        return None;
    };
    Some(format!("its offering is used up, so it would have to go before its replacement comes, and {why}"))
}

fn without_shortages(input: &DisruptionInput) -> DisruptionInput {
    let mut input = input.clone();
    input.snapshot.exhausted.clear();
    input
}

fn is_within_limits(DisruptionInput { snapshot, pool, .. }: &DisruptionInput) -> bool {
    let keeps =
        |limits: &BTreeMap<Name, i64>, usage: &Resources| limits.iter().all(|(name, most)| usage.get(name) <= *most);
    let mut own = snapshot.pools.iter().filter(|state| state.pool.id == pool.id);
    own.all(|state| keeps(&pool.limits, &state.usage)) && keeps(&snapshot.policy.limits, &snapshot.usage)
}

/// The input with the node's share of the limits and of its offering free. A node that does not work is no loss, so for
/// it the limits are lifted altogether.
fn once_gone(input: &DisruptionInput, candidate: &Candidate, cause: Cause) -> DisruptionInput {
    let mut input = if cause == Cause::Unhealthy { waiting_drains::without_limits(input) } else { input.clone() };
    let share = Resources::from_iter([(keys::NODES, 1), (keys::COST, candidate.price.unwrap_or_default().amount())]);
    let share = share + &candidate.claim.status.capacity;
    let Snapshot { pools, usage, .. } = &mut input.snapshot;
    pools.iter_mut().filter(|state| state.pool.id == input.pool.id).for_each(|state| state.usage -= &share);
    *usage -= &share;
    candidate.claim.offering().inspect(|offering| input.snapshot.release(offering));
    input
}

/// The command that removes these nodes. Without a plan, they go before their replacements come.
fn describe(cause: Cause, victims: &[&Candidate], plan: Option<Plan>) -> Command {
    let (state, goes_first, plan) = (cause.as_str().to_lowercase(), plan.is_none(), plan.unwrap_or_default());
    Command {
        summary: match plan.launches.len() {
            0 => format!("removing {} {state} node(s)", victims.len()),
            new => format!("replacing {} {state} node(s) by {new} at {}", victims.len(), plan.price()),
        },
        victims: victims.iter().map(|candidate| candidate.claim.id.clone()).collect(),
        deferred: Default::default(),
        cause,
        goes_first,
        saving: Default::default(),
        plan,
    }
}
