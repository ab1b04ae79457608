//! Removes a node that has been empty for as long as its pool allows.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::removal::{self, LastLook, Reason};
use crate::decide::disruption::{budgets, health};
use crate::decide::planning::headroom;
use crate::decide::{Flow, Inputs, NodeEdit, Pass, Report, Requeue};
use crate::model::{Claim, DisruptionReason, HostId, Node, Pool};
use crate::plan::disrupt::{self, BUDGET_IS_SPENT, Cause};
use crate::store::{ClaimWithNode, is_young};

/// How often to ask again while a budget or a protected DaemonSet pod keeps an empty node.
const HELD_POLL: SignedDuration = SignedDuration::from_millis(500);
/// A condition's time is stored in whole seconds.
const STORED_PRECISION: SignedDuration = SignedDuration::from_secs(1);

/// Starts, restarts or stops the timer, which is an annotation on the node. Returns since when it runs.
pub(super) fn keep_timer(pass: &mut Pass, it: &ClaimWithNode, node: &Arc<Node>) -> Option<Timestamp> {
    let runs = it.pool.as_ref().is_some_and(|pool| pool.empty_ttl.is_some())
        && node.protected_by.is_none()
        && !pass.reservations.is_in_use(&HostId::Claim(it.claim.id.clone()))
        && !pass.store.pods.has_nominee(&node.name)
        && health::why_kept_unhealthy(pass.inputs(), it).is_none();
    let since = Some(node.empty_since.unwrap_or(pass.now)).max(it.pods_changed_at).filter(|_| runs);
    if since.map(Timestamp::as_millisecond) != node.empty_since.map(Timestamp::as_millisecond) {
        pass.edit_node(node, NodeEdit::SetEmptySince(since));
    }
    since
}

pub(super) fn remove_if_due(
    pass: &mut Pass,
    it: &ClaimWithNode,
    node: &Arc<Node>,
    empty_since: Option<Timestamp>,
    last_look: &mut Option<LastLook>,
) -> Flow {
    let policy = it.pool.as_ref().and_then(|pool| Some((pool, pool.empty_ttl?)));
    let mut next = empty_since.zip(policy).and_then(|(since, (_, ttl))| since.checked_add(ttl).ok());
    if let Some((pool, ttl)) = policy.filter(|_| next.is_some_and(|due| due <= pass.now)) {
        let cause = if pool.disruption.consolidation.is_some() { Cause::Underutilized } else { Cause::Empty };
        match objection(pass.inputs(), it, node, pool, cause) {
            None => {
                pass.memory.moves.approve(&it.claim.id);
                return removal::close(pass, it, node, Reason::Empty { cause, ttl }, last_look);
            }
            Some(why) => pass.report(Report::Staying(node.clone(), why)),
        }
        next = Some(pass.now + HELD_POLL);
    }
    // A removal that was cut short, by a restart or an error, is no longer called for.
    pass.memory.moves.withdraw_approval(&it.claim.id);
    if node.closed_for_removal {
        pass.edit_node(node, NodeEdit::Reopen(it.claim.template.termination.taint.clone()));
    }
    Ok(Requeue::ON_CHANGE.or_by(next))
}

fn objection(
    inputs: Inputs,
    ClaimWithNode { claim, .. }: &ClaimWithNode,
    node: &Node,
    pool: &Pool,
    cause: Cause,
) -> Option<String> {
    let pods = inputs.store.pods.on_node(&node.name).map(AsRef::as_ref);
    let is_over_budget = || {
        !inputs.memory.moves.is_approved(&claim.id) && budgets::allowance(inputs, pool, DisruptionReason::Empty) == 0
    };
    disrupt::objection(claim, node, pods, cause, inputs.now)
        .or_else(|| {
            let why = "the scheduler is late to bind some pods, and may have picked it for them";
            inputs.reservations.bindings_late_since.map(|_| why.to_owned())
        })
        // A pod that leaves its slot for a node with headroom empties the very node that the headroom now needs.
        .or_else(|| {
            headroom::is_being_placed(inputs).then(|| "headroom is being placed, and may come to it".to_owned())
        })
        .or_else(|| {
            let why = "the last leader may have launched it for a move, which the next search would take up";
            may_be_a_replacement(inputs, claim, pool).then(|| why.to_owned())
        })
        .or_else(|| is_over_budget().then(|| BUDGET_IS_SPENT.to_owned()))
}

/// Whether the claim is one of the last leader's newest, and no search has seen all of those at work.
fn may_be_a_replacement(Inputs { store, memory, now, .. }: Inputs, claim: &Claim, pool: &Pool) -> bool {
    let is_inherited =
        |claim: &Claim| claim.created_at < memory.began && claim.deleted_at.is_none() && is_young(claim, now);
    let inherited =
        store.totals.unsettled().filter(|other| other.pool.as_ref() == Some(&pool.id) && is_inherited(other));
    let mut initialized = inherited.map(|other| other.status.initialized.done_at());
    is_inherited(claim)
        && !initialized.all(|at| at.is_some_and(|at| memory.search.has_searched_since(at + STORED_PRECISION)))
}
