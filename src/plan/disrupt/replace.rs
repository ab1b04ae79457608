//! Replaces unhealthy, expired and drifted nodes, as many at a time as the budgets allow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::trial::{Stuck, Trials};
use super::{Cause, Exit, Member, Move, Survey, protection};
use crate::model::{ClaimId, Name, Plan, Resources, Snapshot, Workload, keys};
use crate::plan::{Budget, replenish, serving_pool};

/// A pool without budgets still rolls in parts, so that a bad image shows before the whole pool is paid for twice.
const ONE_IN: usize = 3;
/// Tries that find no room, before the rest is left to a later pass.
const MOST_SETBACKS: usize = 20;

pub(super) fn choose(
    survey: &Survey,
    mut candidates: Vec<&Member>,
    stays: &mut BTreeMap<ClaimId, String>,
) -> Option<Move> {
    candidates.sort_by_key(|member| (member.movers().next().is_some(), member.claim.created_at, &member.claim.id));
    stays.extend(candidates.iter().map(|member| (member.claim.id.clone(), "it is next in line".to_owned())));
    [Cause::Unhealthy, Cause::ExpiredByForce, Cause::Expired, Cause::Drifted].into_iter().find_map(|cause| {
        let candidates = candidates.iter().copied().filter(|member| member.outdated == Some(cause)).collect_vec();
        if survey.pool.disruption.terminates_first {
            terminate_first(survey, cause, candidates, stays)
        } else {
            launch_first(survey, cause, candidates, stays)
        }
    })
}

fn most_at_once(survey: &Survey, cause: Cause) -> usize {
    let rolls_in_parts = survey.pool.disruption.budgets.is_empty() && cause != Cause::ExpiredByForce;
    if rolls_in_parts { survey.members.len().div_ceil(ONE_IN) } else { survey.allowed_for(cause) }
}

fn terminate_first(
    survey: &Survey,
    cause: Cause,
    candidates: Vec<&Member>,
    stays: &mut BTreeMap<ClaimId, String>,
) -> Option<Move> {
    let (mut victims, mut taken) = (Vec::new(), BTreeSet::new());
    for member in candidates {
        let mut pods = member.movers().map(|resident| &resident.pod).filter(|_| cause != Cause::Unhealthy);
        // Such drains wait for no successor, so each workload gives up one node at a time.
        let workloads = || member.movers().map(|resident| Workload::of(&resident.pod.shape));
        if victims.len() == most_at_once(survey, cause) || workloads().any(|workload| taken.contains(&workload)) {
            continue;
        } else if cause != Cause::Unhealthy && !is_within_limits(survey) {
            stays.insert(member.claim.id.clone(), "its pool is over a limit, so nothing could replace it".to_owned());
        } else if let Some(pod) = pods.find(|pod| serving_pool(&pod.shape, &survey.snapshot.pools).is_none()) {
            stays.insert(member.claim.id.clone(), format!("no pool could launch a node for pod {}", pod.reference()));
        } else {
            taken.extend(workloads());
            victims.push(member);
        }
    }
    (!victims.is_empty()).then(|| describe(cause, &victims, None))
}

fn launch_first(
    survey: &Survey,
    cause: Cause,
    mut candidates: Vec<&Member>,
    stays: &mut BTreeMap<ClaimId, String>,
) -> Option<Move> {
    let mut left_over = candidates.extract_if(.., |member| is_drain_endless(survey, member, cause)).collect_vec();
    for _ in 0..MOST_SETBACKS {
        let victims = &candidates[..candidates.len().min(most_at_once(survey, cause))];
        let Some(last) = victims.len().checked_sub(1) else { break };
        match plan_for(survey, victims) {
            Ok(plan) => return Some(describe(cause, victims, Some(plan))),
            // The last one that holds such pods makes way, as the others may fit without it.
            Err(stuck) => {
                let culprit = victims.iter().rposition(|member| member.holds_any(&stuck.shapes)).unwrap_or(last);
                stays.insert(victims[culprit].claim.id.clone(), stuck.reason);
                left_over.push(candidates.remove(culprit));
            }
        }
    }

    // Where only a limit keeps the replacement from coming first, a node that has to go makes way for it.
    left_over.retain(|member| may_go_first(survey, member, cause));
    let victim = left_over.into_iter().take(MOST_SETBACKS).find(|member| {
        let stuck = plan_for(&once_gone(survey, member, cause), &[member]).err();
        stuck.map(|stuck| stays.insert(member.claim.id.clone(), stuck.reason)).is_none()
    });
    Some(describe(cause, &[victim?], None))
}

fn plan_for(survey: &Survey, victims: &[&Member]) -> Result<Plan, Stuck> {
    if survey.pool.replicas.is_none() {
        return Trials::new(survey, BTreeSet::new()).plan(victims, Budget::default());
    }
    // A static pool launches for itself, to keep its count.
    match replenish(&survey.snapshot, &survey.pool.id, victims.len() as u32).1 {
        Some(why) => {
            Err(Stuck { shapes: BTreeSet::new(), reason: format!("its replacement cannot be launched: {why}") })
        }
        None => Ok(Plan::default()),
    }
}

/// Whether a pod would hold up the drain for as long as it runs, while a replacement stood idle.
fn is_drain_endless(survey: &Survey, member: &Member, cause: Cause) -> bool {
    let terms = &member.claim.template.retirement;
    cause == Cause::ExpiredByForce
        && terms.grace_period.is_none()
        && member.pods.iter().any(|resident| protection(&resident.pod, terms, survey.now).is_some())
}

/// A working node may go first only if its drain can end although no successor can start until then.
fn may_go_first(survey: &Survey, member: &Member, cause: Cause) -> bool {
    let waits_for_no_successor = || {
        member.movers().all(|it| matches!(it.exit, Exit::Harmless | Exit::Downtime) && it.budget_objection.is_none())
            && member.movers().map(|resident| Workload::of(&resident.pod.shape)).all_unique()
    };
    let can_end = || member.claim.template.retirement.grace_period.is_some() || waits_for_no_successor();
    match cause {
        Cause::Unhealthy => true,
        Cause::ExpiredByForce => can_end() || is_drain_endless(survey, member, cause),
        _ => false,
    }
}

fn is_within_limits(Survey { snapshot, pool, .. }: &Survey) -> bool {
    let keeps =
        |limits: &BTreeMap<Name, i64>, usage: &Resources| limits.iter().all(|(name, most)| usage.get(name) <= *most);
    let mut own = snapshot.pools.iter().filter(|state| state.pool.id == pool.id);
    own.all(|state| keeps(&pool.limits, &state.usage)) && keeps(&snapshot.policy.limits, &snapshot.usage)
}

/// The survey with the node's share of the limits free. A node that does not work is no loss, so it need not leave
/// enough room for another.
fn once_gone(survey: &Survey, member: &Member, cause: Cause) -> Survey {
    let mut survey = survey.clone();
    let share = Resources::from_iter([(keys::NODES, 1), (keys::COST, member.price.unwrap_or_default().amount())]);
    let share = share + &member.claim.status.capacity;
    let Snapshot { pools, policy, usage, .. } = &mut survey.snapshot;
    for state in pools.iter_mut().filter(|state| state.pool.id == survey.pool.id) {
        state.usage -= &share;
        Arc::make_mut(&mut state.pool).limits.retain(|_, _| cause != Cause::Unhealthy);
    }
    *usage -= &share;
    policy.limits.retain(|_, _| cause != Cause::Unhealthy);
    survey
}

/// Without a plan, the victims go first.
fn describe(cause: Cause, victims: &[&Member], plan: Option<Plan>) -> Move {
    let (state, goes_first, plan) = (cause.as_str().to_lowercase(), plan.is_none(), plan.unwrap_or_default());
    Move {
        summary: match plan.launches.len() {
            0 => format!("removing {} {state} node(s)", victims.len()),
            new => format!("replacing {} {state} node(s) by {new} at {}", victims.len(), plan.price()),
        },
        victims: victims.iter().map(|member| member.claim.id.clone()).collect(),
        deferred: Default::default(),
        cause,
        goes_first,
        plan,
    }
}
