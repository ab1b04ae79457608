//! From a [`Demand`] to claims. Every demand takes the same path, one at a time, so that two plans never spend the
//! same room or limit:
//!
//! 1. A snapshot is taken, and the planner runs on it.
//! 2. The plan is entered: its room is reserved and its claims count, before anything is written.
//! 3. The claims are created.

mod claims;
pub mod costs;
mod demand;
pub(super) mod headroom;
pub(super) mod local_volumes;
pub(super) mod pending_pods;
mod pod_groups;
pub(super) mod requests;
pub mod snapshot;
pub(super) mod static_nodes;
pub mod what_if;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

pub(super) use self::demand::Problem;
pub use self::demand::{Demand, Planned};
use super::backoff::Mishap;
use super::computation::Work;
use super::{Answer, Computed, Failure, Flow, Pass, Report, Requeue, Stop, Subject, Task, Update, Write};
use crate::model::{ClaimId, CopyOnWrite, Plan, PodGroup, Shape, Unplaced, keys};
use crate::store::Event;

#[derive(Clone, Debug, Default)]
pub(super) struct Plans {
    /// The first demand is the one being planned for.
    queue: CopyOnWrite<VecDeque<Demand>>,
    step: Step,
}

#[derive(Clone, Debug, Default)]
enum Step {
    #[default]
    Waiting,
    /// `supply_revision` is that of the snapshot.
    Planning {
        since: Timestamp,
        supply_revision: u64,
    },
    Creating(Arc<Entered>),
}

/// A plan that has been entered.
#[derive(Debug, Default)]
struct Entered {
    claims: Vec<ClaimId>,
    failed_groups: BTreeSet<PodGroup>,
}

impl Plans {
    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Whether a snapshot has been taken whose plan is still to come.
    pub fn is_planning(&self) -> bool {
        matches!(self.step, Step::Planning { .. })
    }

    pub fn has_pending_pods(&self) -> bool {
        self.has(|demand| matches!(demand, Demand::PendingPods))
    }

    pub fn has_move(&self) -> bool {
        self.has(|demand| matches!(demand, Demand::Move { .. }))
    }

    /// Whether such a demand waits, or is being planned for.
    pub fn has(&self, is_such: impl Fn(&Demand) -> bool) -> bool {
        self.queue.iter().any(is_such)
    }
}

pub(super) fn submit(pass: &mut Pass, demand: Demand) {
    pass.memory.plans.queue.push_back(demand);
    pass.wake(Task::Plan);
}

pub(super) fn decide(pass: &mut Pass) -> Flow {
    let Some(demand) = pass.memory.plans.queue.front().cloned() else { return Ok(Requeue::ON_CHANGE) };
    match (pass.memory.plans.step.clone(), pass.take_computed()) {
        (Step::Creating(entered), _) => finish(pass, &demand, &entered),
        (Step::Planning { since, supply_revision }, Some(Computed::Plan(planned))) => {
            let Some(entered) = planned.and_then(|planned| enter(pass, &demand, planned, since, supply_revision))
            else {
                if matches!(demand, Demand::Move { .. }) {
                    pass.memory.note_fleet_change(pass.now);
                }
                return finish(pass, &demand, &Entered::default());
            };
            pass.memory.plans.step = Step::Creating(Arc::new(entered));
            Ok(Requeue::by(pass.now))
        }
        _ if demand.may_launch() && !pass.store.has_all_catalogs() => finish(pass, &demand, &Entered::default()),
        _ => {
            pass.memory.plans.step = Step::Planning { since: pass.now, supply_revision: pass.memory.supply_revision };
            pass.compute(Work::Plan(demand))
        }
    }
}

/// `None` if a pool has changed since the snapshot, or a move would have to wait for one of its nodes.
fn enter(
    pass: &mut Pass,
    demand: &Demand,
    mut planned: Planned,
    began: Timestamp,
    supply_revision: u64,
) -> Option<Entered> {
    if hold_back_dear_launches(pass, &mut planned.plan) && matches!(demand, Demand::Move { .. }) {
        return None;
    }
    if matches!(demand, Demand::PendingPods) {
        local_volumes::keep_one_trial(pass.inputs(), &mut planned.plan);
    }
    let (plan, new) = (&planned.plan, claims::for_launches(pass, &planned)?);
    let claims = new.iter().map(|(claim, _)| claim.id.clone()).collect_vec();
    for placement in &plan.placements {
        pass.update(Update::Reserve(placement.host.clone(), placement.pods.clone()));
    }
    for ((claim, pool), launch) in new.into_iter().zip(&plan.launches) {
        claims::count(pass, &claim, launch);
        pass.independently(|pass| pass.write(Write::CreateClaim(Box::new(claim), pool)));
    }
    let failed_groups = pod_groups::failed(pass.inputs(), plan);
    match (demand, planned.command) {
        (Demand::PendingPods, _) => {
            planned.hopeless.retain(|_, _| requests::has_seen_all_capacity(pass.inputs(), &planned.pools));
            requests::note_plan(pass, plan, &failed_groups, &planned.hopeless);
            pending_pods::note_plan(pass, plan, planned.unsteered, began, supply_revision);
        }
        (Demand::Headroom { may_launch: true, .. }, _) => headroom::note_plan(pass, plan, supply_revision),
        (Demand::StaticNodes(pool), _) => static_nodes::note_plan(pass, pool, plan, planned.obstacle),
        (Demand::Move { pool, .. }, Some(command)) => {
            let (cause, summary, has_replacements) = (command.cause, command.summary.clone(), !claims.is_empty());
            pass.report(Report::MoveBegun {
                pool: pool.clone(),
                cause,
                claims: command.victims.clone(),
                has_replacements,
                saving: command.saving,
                summary,
            });
            pass.memory.repeats.note_move(pass.store, pool, &command, planned.baseline, pass.now);
            if command.saving.0 > 0 {
                pass.memory.loads.note_consolidation(&pool.id, command.saving, pass.now);
            }
            pass.memory.moves.begin(pool, command, claims.clone(), pass.now);
            pass.wake(Task::Moves);
        }
        (Demand::Headroom { .. } | Demand::Move { .. }, _) => {}
    }
    Some(Entered { claims, failed_groups })
}

/// Takes the launches out of the plan that are far dearer than what their pods have just missed. Returns whether there
/// were any. A group is launched whole, so it does not wait.
fn hold_back_dear_launches(pass: &mut Pass, plan: &mut Plan) -> bool {
    let before = plan.launches.len();
    plan.launches.retain(|launch| {
        let is_in_group = |shape: &Shape| {
            shape.labels.contains_key(keys::GROUP) || shape.is_booked() || pass.store.pod_groups.is_in_gang(shape)
        };
        if launch.pods.iter().any(|pods| is_in_group(&pods.shape)) {
            return true;
        }
        let Some(reason) = pass.memory.backoff.hold_back(launch, pass.now) else { return true };
        for pods in &launch.pods {
            match plan.unplaced.iter_mut().find(|it| it.pods.shape.key == pods.shape.key) {
                Some(unplaced) => unplaced.pods.count += pods.count,
                None => plan.unplaced.push(Unplaced { pods: pods.clone(), reason: reason.clone() }),
            }
        }
        false
    });
    plan.launches.len() < before
}

/// Takes note of how the creation of the claims went, and passes on to the next demand.
fn finish(pass: &mut Pass, demand: &Demand, entered: &Entered) -> Flow {
    pass.memory.plans.queue.pop_front();
    pass.memory.plans.step = Step::Waiting;
    let claims = entered.claims.iter().filter_map(|id| pass.store.fleet.claim(id));
    let (created, lost): (Vec<_>, Vec<_>) = claims.partition(|claim| claim.is_stored());
    created.into_iter().for_each(|claim| pass.report(Report::ClaimCreated(claim.clone())));
    let refusal = note_refusals(pass);
    if !lost.is_empty() {
        pass.update(Update::Store(Event::PlannedClaimsAbandoned));
    }
    match demand {
        Demand::PendingPods => {
            pod_groups::give_back_nodes(pass, &entered.failed_groups);
            pass.wake(Task::PendingPods);
        }
        Demand::Move { .. } => pass.wake(Task::Search),
        Demand::StaticNodes(_) if !entered.claims.is_empty() => pass.wake(Task::StaticNodes),
        Demand::StaticNodes(_) | Demand::Headroom { .. } => {}
    }
    refusal.map_or(Ok(Requeue::by(pass.now)), |message| Err(Stop::Failed(Failure::Other(message))))
}

/// Backs off from the pools whose claims the API server has refused. Returns one of its reasons.
fn note_refusals(pass: &mut Pass) -> Option<String> {
    let mut reason = None;
    for answer in std::mem::take(pass.answers) {
        let Answer::ClaimRefused(id, message) = answer else { continue };
        let Some(claim) = pass.store.fleet.claim(&id) else { continue };
        let cause = format!("the API server refused its claim: {message}");
        pass.note_failure(claim, Mishap::Refusal, &[], &cause);
        if let Some(pool) = pass.store.pools.of(claim) {
            pass.report(Report::Warning(Subject::Pool(pool.clone()), "ClaimRefused", cause));
        }
        reason = Some(message);
    }
    reason
}
