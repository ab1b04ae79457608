//! Keeps a pool near its limit from closing more expired nodes than it can empty.
//!
//! A node past `expireAfter` is closed even if its pods cannot leave yet, and holds no replacement while its drain
//! waits. If the limits then lack room for the pods of all such nodes, each drain evicts some pods, waits for their
//! successors, and never ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::{Itertools, chain};

use super::trial::Trials;
use super::{Candidate, Cause, DisruptionInput, protection};
use crate::model::ClaimId;
use crate::plan::WorkLimit;

/// How many nodes are tried one by one, if the limits have no room for all at once.
const MOST_TRIALS: usize = 20;

/// Takes out the expired nodes whose drain would wait, and whose pods the limits have no room for.
pub(super) fn keep_those_without_room(
    input: &DisruptionInput,
    expired: &mut Vec<&Candidate>,
    stays: &mut BTreeMap<ClaimId, String>,
) {
    let has_limits = !input.pool.limits.is_empty() || !input.snapshot.policy.limits.is_empty();
    let waiting = expired.iter().copied().filter(|candidate| would_wait(input, candidate)).collect_vec();
    if !has_limits || waiting.is_empty() || limits_have_room(input, &waiting) {
        return;
    }
    let alone = waiting.iter().take(MOST_TRIALS).find(|candidate| limits_have_room(input, &[candidate]));
    for candidate in waiting.iter().filter(|it| alone.is_none_or(|alone| alone.claim.id != it.claim.id)) {
        let why = "its pods cannot leave yet, and the limits have no room to spare for them";
        stays.insert(candidate.claim.id.clone(), why.to_owned());
        expired.retain(|other| other.claim.id != candidate.claim.id);
    }
}

fn would_wait(input: &DisruptionInput, candidate: &Candidate) -> bool {
    let (terms, mut pods) = (&candidate.claim.template.termination, candidate.pods.iter());
    terms.grace_period.is_none()
        && pods
            .any(|it| it.objection(Cause::ExpiredByForce).is_some() || protection(&it.pod, terms, input.now).is_some())
}

/// Whether no limit keeps the pods of these nodes, with those of the drains that wait already, from getting room.
fn limits_have_room(input: &DisruptionInput, candidates: &[&Candidate]) -> bool {
    let nodes = chain(&input.held_drains, candidates.iter().copied()).collect_vec();
    let shapes_without_room = |input: &DisruptionInput| {
        let trial = Trials::new(input, BTreeSet::new()).plan(&nodes, WorkLimit::default(), None);
        trial.err().map(|unschedulable| unschedulable.shapes)
    };
    shapes_without_room(input).is_none_or(|shapes| Some(shapes) == shapes_without_room(&without_limits(input)))
}

pub(super) fn without_limits(input: &DisruptionInput) -> DisruptionInput {
    let mut input = input.clone();
    for state in input.snapshot.pools.iter_mut().filter(|state| state.pool.id == input.pool.id) {
        Arc::make_mut(&mut state.pool).limits.clear();
    }
    input.snapshot.policy.limits.clear();
    input
}
