//! Whether a move can go a step further, or has to be given up.

use itertools::Itertools;
use jiff::SignedDuration;

use super::{Move, Phase, Transition};
use crate::decide::disruption::evictions::Workloads;
use crate::decide::disruption::{budgets, health, input};
use crate::decide::{Inputs, devices, expected_node};
use crate::model::{ClaimId, HostId, Pool, PoolId};
use crate::plan::disrupt::{self, Cause};
use crate::reserve::rescheduling::{self, Vacancies};
use crate::store::ClaimWithNode;

pub(super) const BOOT_LIMIT: SignedDuration = SignedDuration::from_mins(10);
/// How long a move may stand still for no reason in sight.
const STALL_LIMIT: SignedDuration = SignedDuration::from_mins(1);
/// The same while a node of its pool boots or drains, or once it has evicted pods, which may be slow to get ready.
const DRAIN_LIMIT: SignedDuration = SignedDuration::from_mins(15);

/// `None` while the move has to wait.
pub(super) fn next_transition(inputs: Inputs, pool: &PoolId, moving: &Move) -> Option<Transition> {
    let Inputs { store, now, .. } = inputs;
    let Some(pool) = store.pools.get(pool) else { return Some(Transition::Abandon("its pool is gone".to_owned())) };
    let left = moving.claims.iter().filter_map(|id| store.claim_with_node(id));
    let left = left.filter(|it| !it.claim.is_leaving()).collect_vec();
    if left.is_empty() && matches!(moving.phase, Phase::Approving { .. }) {
        return Some(Transition::Finish);
    }
    if let Some(why) = why_unwanted(inputs, &left, pool, moving.cause) {
        return Some(Transition::Abandon(why));
    }
    if let Some(why) = why_futile(inputs, &left, moving) {
        return Some(Transition::Fail(why));
    }
    match moving.phase {
        Phase::AwaitingRoom { since } => match has_room(inputs, pool, moving) {
            Err(why) => Some(Transition::Fail(why)),
            Ok(true) => Some(Transition::Approve(approvable(inputs, &left, pool, moving))),
            Ok(false) => (now.duration_since(since) > BOOT_LIMIT)
                .then(|| Transition::Fail(format!("its new nodes did not work within {BOOT_LIMIT:#}"))),
        },
        Phase::Approving { progressed_at } => {
            let approved = approvable(inputs, &left, pool, moving);
            if !approved.is_empty() {
                return Some(Transition::Approve(approved));
            }
            let has_reason = left.len() < moving.claims.len() || input::is_in_flux(store, pool);
            (now.duration_since(progressed_at) > if has_reason { DRAIN_LIMIT } else { STALL_LIMIT })
                .then(|| Transition::Fail("budgets or a lack of room kept its nodes from going".to_owned()))
        }
        Phase::CalledOff { .. } => None,
    }
}

fn why_unwanted(inputs: Inputs, left: &[ClaimWithNode], pool: &Pool, cause: Cause) -> Option<String> {
    let is_wanted = |it: &ClaimWithNode| {
        if cause.is_outdated() {
            // A node that has recovered and has also drifted must not go without the guards of drift.
            health::outdated(inputs, it).is_some_and(|current| current == cause || !cause.asks_nobody())
        } else {
            pool.disruption.consolidation.is_some()
        }
    };
    if left.is_empty() || !left.iter().all(is_wanted) {
        return Some("its pool no longer calls for it".to_owned());
    }
    left.iter().filter(|it| !inputs.memory.moves.is_approved(&it.claim.id)).find_map(|it| {
        let node = it.node.as_ref()?;
        disrupt::objection(&it.claim, node, inputs.store.pods.on_node(&node.name).map(AsRef::as_ref), cause, inputs.now)
    })
}

/// What has come to light that the move's plan did not know.
fn why_futile(inputs: Inputs, left: &[ClaimWithNode], moving: &Move) -> Option<String> {
    let given_back = || {
        let is_futile =
            |it: &&ClaimWithNode| inputs.memory.repeats.why_node_is_futile(&it.claim.id, inputs.now).is_some();
        let it = left.iter().filter(|_| moving.cause == Cause::Underutilized).find(is_futile)?;
        Some(format!("the drain of {} was stuck", it.claim.id))
    };
    let too_small = |id: &ClaimId| {
        let driver = expected_node::exceeded_driver(inputs, &HostId::Claim(id.clone()))?;
        Some(format!("its replacement {id} can attach too few volumes of {driver}"))
    };
    let lacks_devices = |id: &ClaimId| {
        let slots = devices::slots_without_devices(inputs, &HostId::Claim(id.clone()));
        slots.map(|_| format!("its replacement {id} has too few devices"))
    };
    given_back().or_else(|| moving.replacements.iter().find_map(|id| too_small(id).or_else(|| lacks_devices(id))))
}

/// Whether the new nodes all work. Fails if one never will.
fn has_room(Inputs { store, reservations, .. }: Inputs, pool: &Pool, moving: &Move) -> Result<bool, String> {
    if moving.goes_first {
        return Ok(true);
    }
    let open =
        |id: &ClaimId| reservations.nodes.get(&HostId::Claim(id.clone())).map(|it| &it.node).filter(|node| node.open);
    if let Some(lost) = moving.replacements.iter().find(|id| open(id).is_none()) {
        return Err(format!("its replacement {lost} failed"));
    }
    if let Some(replicas) = pool.replicas {
        let staying = store.fleet.claims_of(&pool.id).filter(|claim| !moving.claims.contains(&claim.id));
        let booted = staying.filter(|claim| open(&claim.id).is_some_and(|node| node.working || node.dead));
        return Ok(booted.count() >= replicas as usize);
    }
    Ok(!rescheduling::awaits_booting_room(reservations, moving.claims.iter().cloned().map(HostId::Claim)))
}

/// As many further nodes as the budgets, their pods and the room for those allow.
fn approvable(inputs: Inputs, left: &[ClaimWithNode], pool: &Pool, moving: &Move) -> Vec<ClaimId> {
    let (Inputs { store, reservations, memory, .. }, cause) = (inputs, moving.cause);
    let reason = cause.budget_reason();
    let mut allowed = reason.map_or(u32::MAX, |reason| budgets::allowance(inputs, pool, reason));
    let (mut vacancies, mut workloads) = (Vacancies::of(reservations), Workloads::new(inputs));
    // A node may be held by what passes by itself, such as a PodDisruptionBudget that an earlier node has used up.
    let mut is_held = |it: &ClaimWithNode| {
        let pods = it.node.iter().flat_map(|node| store.pods.on_node(&node.name));
        pods.filter(|pod| pod.is_live_workload()).any(|pod| workloads.judge(pod).objection(cause).is_some())
    };
    let mut approved = Vec::new();
    for it @ ClaimWithNode { claim, .. } in left {
        if allowed > 0
            && !memory.moves.is_approved(&claim.id)
            && (disrupt::overrides_pods(claim, cause) || !is_held(it))
            && (!moving.reserves_room || vacancies.take_for(&HostId::Claim(claim.id.clone())))
        {
            allowed -= reason.map_or(0, |reason| budgets::cost_of_removing(store, claim, reason));
            approved.push(claim.id.clone());
        }
    }
    approved
}
