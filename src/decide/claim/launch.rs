//! From a claim to an instance.

use std::sync::Arc;

use itertools::chain;
use jiff::{SignedDuration, Timestamp};

use super::attempts::Attempts;
use super::{LAUNCH_FAILED, instance, offering_usage, save, set_waiting};
use crate::api::claim::NO_CAPACITY;
use crate::cloud::{self, LaunchRequest};
use crate::decide::backoff::Mishap;
use crate::decide::{Action, Answer, Flow, Pass, Report, Requeue, Stop, Subject};
use crate::model::timing::{BUSY_LAUNCH_LIMIT, UNANSWERED_LAUNCH_LIMIT};
use crate::model::{Catalog, Claim, Condition, Effect, Instance, Labels, OfferingId, Shortages, Taint, keys};
use crate::plan;

/// A planned claim that was refused stays this long for people to read. Its pods have moved on.
const REFUSAL_SHOWN_FOR: SignedDuration = SignedDuration::from_secs(30);
/// A claim that no plan wrote has no other way to its node, so it is tried again and again.
const UNPLANNED_RETRY: SignedDuration = SignedDuration::from_secs(30);
pub(super) const POLL: SignedDuration = SignedDuration::from_secs(1);
const INSUFFICIENT_CAPACITY: &str = "InsufficientCapacity";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LaunchMemory {
    /// Since when launches have had no clear answer.
    unanswered_since: Option<Timestamp>,
    /// Since when the provider has been asking for patience.
    busy_since: Option<Timestamp>,
    pub attempts: Attempts,
    /// For a claim that no plan wrote, which stores no candidates: those that the provider was last asked for.
    pub asked: Vec<OfferingId>,
    /// The instance that has failed the claim, until it is gone.
    pub discarded: Option<Box<Instance>>,
    /// When the provider last said that it was still at work on the instance.
    pub pending_at: Option<Timestamp>,
}

/// Why a claim that no plan wrote has nothing to ask the provider for.
enum NoChoice {
    /// With the provider's words.
    Shortage(String),
    Other(String),
}

pub(super) fn decide(pass: &mut Pass, claim: &Arc<Claim>, memory: &mut LaunchMemory) -> Flow {
    let Some(catalog) = pass.store.catalogs.of_claim(claim, &pass.store.pools) else {
        if let Some(failure) = pass.store.catalogs.failure(&claim.template.settings) {
            show_unanswered(pass, claim, failure);
        }
        return Ok(pass.within(POLL));
    };
    if let Condition::Waiting { since, reason, message } = &claim.status.launched
        && reason == LAUNCH_FAILED
        && is_planned(claim)
    {
        let due = *since + REFUSAL_SHOWN_FOR;
        if pass.now < due {
            return Ok(Requeue::by(due));
        }
        pass.remove(claim, message);
        return Ok(Requeue::ON_CHANGE);
    }
    memory.asked.clear();
    match choose(pass, claim, catalog, &mut memory.attempts) {
        Ok((candidates, labels)) => {
            memory.asked.extend(candidates.iter().filter(|_| !is_planned(claim)).cloned());
            pass.act(Action::Launch(Box::new(request_for(claim, candidates, labels))));
            Err(Stop::Asked)
        }
        Err(NoChoice::Shortage(cause)) => Ok(show_shortage(pass, claim, &cause)),
        Err(NoChoice::Other(why)) => Ok(show_failure(pass, claim, &why)),
    }
}

/// Acts on the provider's answer, if this pass has launched.
pub(super) fn take_answer(pass: &mut Pass, claim: &Arc<Claim>, memory: &mut LaunchMemory) -> Option<Flow> {
    let (request, answer) = pass.answers.iter().find_map(|answer| match answer {
        Answer::Launch(request, answer) if request.token == claim.uid => Some((request.clone(), answer.clone())),
        _ => None,
    })?;
    Some(match answer {
        Ok(instance) => {
            let (id, offering) = (instance.id.clone(), instance.offering.clone());
            pass.report(Report::Launched { claim: claim.id.clone(), instance: id, offering });
            Ok(instance::record(pass, claim, instance, request.labels, memory))
        }
        Err(error) => handle(pass, claim, &request.candidates, error, memory),
    })
}

/// The instance of a launch whose answer was lost.
pub(super) fn find_instance(pass: &mut Pass, claim: &Claim) -> Flow<Option<Instance>> {
    Ok(pass.instances()?.iter().find(|instance| instance.is_for(claim)).cloned())
}

fn is_planned(claim: &Claim) -> bool {
    !claim.candidates.is_empty()
}

/// What to ask the provider for: the plan's choice, or else the cheapest offerings that meet the claim.
fn choose(
    pass: &Pass,
    claim: &Claim,
    catalog: &Catalog,
    attempts: &mut Attempts,
) -> Result<(Vec<OfferingId>, Labels), NoChoice> {
    if is_planned(claim) {
        return Ok((claim.candidates.clone(), Labels::new()));
    }
    let fulfil = |avoided: &Shortages| plan::fulfil(&claim.template, &claim.requests, catalog, avoided);
    let best = fulfil(&Shortages::new()).map_err(NoChoice::Other)?;
    let mut avoided = pass.memory.backoff.unavailable_offerings(pass.now);
    avoided.extend(attempts.failed().clone());
    let usage = offering_usage(pass.inputs(), [catalog].into_iter());
    let used_up = catalog.counted().filter(|(id, count)| usage[id] >= *count);
    avoided.extend(used_up.map(|(id, count)| (id.clone(), format!("all {count} of {id} are in use").into())));
    let why = match fulfil(&avoided) {
        Ok(choice) => return Ok((choice.candidates, choice.labels)),
        Err(_) if attempts.begin_next_round(pass.now) => return choose(pass, claim, catalog, attempts),
        Err(why) => why,
    };
    let cause = avoided.get(&best.candidates[0]).map_or(why, ToString::to_string);
    // Whoever wrote the claim may give up for good on reading of a shortage.
    Err(if attempts.were_all_shortages() { NoChoice::Shortage(cause) } else { NoChoice::Other(cause) })
}

fn handle(
    pass: &mut Pass,
    claim: &Arc<Claim>,
    asked: &[OfferingId],
    error: cloud::Error,
    memory: &mut LaunchMemory,
) -> Flow {
    let (cause, now) = (error.to_string(), pass.now);
    match error {
        cloud::Error::InsufficientCapacity(_) => {
            pass.note_failure(claim, Mishap::Shortage, asked, &cause);
            pass.report(Report::Warning(Subject::Claim(claim.clone()), INSUFFICIENT_CAPACITY, cause.clone()));
            if !is_planned(claim) {
                // Dearer offerings may be left, and the next choice tells.
                return Ok(Requeue::by(now));
            }
            pass.remove(claim, cause);
            Ok(Requeue::ON_CHANGE)
        }
        cloud::Error::Refused(_) => {
            pass.note_failure(claim, Mishap::Refusal, asked, &cause);
            Ok(show_failure(pass, claim, &cause))
        }
        cloud::Error::Unavailable(_) | cloud::Error::Busy(_) => {
            let is_overdue = if matches!(error, cloud::Error::Busy(_)) {
                memory.unanswered_since = None;
                now.duration_since(*memory.busy_since.get_or_insert(now)) > BUSY_LAUNCH_LIMIT
            } else {
                now.duration_since(*memory.unanswered_since.get_or_insert(now)) > UNANSWERED_LAUNCH_LIMIT
            };
            // A planned claim makes way for other pools. But if the provider cannot list either, it is away
            // altogether and no other pool would do better.
            if is_planned(claim) && is_overdue && find_instance(pass, claim)?.is_none() {
                pass.note_failure(claim, Mishap::Refusal, asked, &cause);
                pass.remove(claim, cause);
                return Ok(Requeue::ON_CHANGE);
            }
            show_unanswered(pass, claim, &cause);
            Err(Stop::Failed(error.into()))
        }
    }
}

fn show_unanswered(pass: &mut Pass, claim: &Arc<Claim>, cause: &str) {
    let now = pass.now;
    save(pass, claim, |claim| set_waiting(&mut claim.status.launched, "ProviderUnavailable", cause, now));
}

/// For a claim that no plan wrote. KAITO looks for a fixed message, so the cause goes into the next condition.
fn show_shortage(pass: &mut Pass, claim: &Arc<Claim>, cause: &str) -> Requeue {
    let now = pass.now;
    pass.report(Report::Problem(Subject::Claim(claim.clone()), LAUNCH_FAILED, NO_CAPACITY.into()));
    save(pass, claim, |claim| {
        set_waiting(&mut claim.status.launched, LAUNCH_FAILED, NO_CAPACITY, now);
        set_waiting(&mut claim.status.registered, INSUFFICIENT_CAPACITY, cause, now);
    });
    pass.after(UNPLANNED_RETRY)
}

pub(super) fn show_failure(pass: &mut Pass, claim: &Arc<Claim>, why: &str) -> Requeue {
    let now = pass.now;
    pass.report(Report::Problem(Subject::Claim(claim.clone()), LAUNCH_FAILED, why.into()));
    save(pass, claim, |claim| set_waiting(&mut claim.status.launched, LAUNCH_FAILED, why, now));
    if is_planned(claim) { Requeue::ON_CHANGE } else { pass.after(UNPLANNED_RETRY) }
}

pub fn request_for(claim: &Claim, candidates: Vec<OfferingId>, chosen_labels: Labels) -> LaunchRequest {
    let template = &claim.template;
    let unregistered = Taint::new(keys::UNREGISTERED_TAINT, Effect::NoExecute);
    LaunchRequest {
        token: claim.uid.clone(),
        claim: claim.id.name.clone(),
        settings: template.settings.clone(),
        annotations: template.annotations.clone(),
        labels: chain(chosen_labels, template.labels.clone()).collect(),
        taints: template.taints.clone(),
        startup_taints: chain(template.startup_taints.clone(), [unregistered]).collect(),
        resources: claim.requests.clone(),
        candidates,
    }
}
