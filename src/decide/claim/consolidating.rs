//! Drains a node that goes only to save money. Its claim is deleted afterwards, so a drain that is stuck can give the
//! node back.

use std::sync::Arc;

use jiff::SignedDuration;

use super::drain::{self, Drain, Terms};
use super::{save, set_waiting};
use crate::decide::{Flow, NodeEdit, Pass, Report, Requeue, Subject};
use crate::model::{Condition, Node, Stall, keys};
use crate::plan::disrupt::{self, Cause, Pace};
use crate::store::ClaimWithNode;

/// Each look at a node that is drained reads its pods from the API server.
const LATE_BINDING_POLL: SignedDuration = SignedDuration::from_secs(2);

pub(super) fn decide(pass: &mut Pass, it: &ClaimWithNode, node: &Arc<Node>, drain: &mut Drain) -> Flow {
    let (claim, now) = (&it.claim, pass.now);
    let pods = pass.store.pods.on_node(&node.name).map(AsRef::as_ref);
    if it.pool.as_ref().is_none_or(|pool| pool.disruption.consolidation.is_none()) {
        return Ok(give_back(pass, it, "its pool no longer consolidates"));
    } else if let Some(why) =
        disrupt::kept_from_consolidation(claim, node).or_else(|| disrupt::annotated(claim, node, pods, now))
    {
        return Ok(give_back(pass, it, &why));
    }
    let policy = claim.template.termination.clone();
    if !node.taints.iter().any(|taint| taint.is_same(&policy.closing_taint())) {
        pass.edit_node(node, NodeEdit::Close(policy.taint));
        return Ok(pass.within(drain::POLL));
    }
    // Load balancers take a while to let go of a node, and its instance ends right after the drain.
    if node.closed_for_removal && !node.labels.contains_key(keys::EXCLUDE_FROM_LOAD_BALANCERS) {
        pass.independently(|pass| pass.edit_node(node, NodeEdit::ExcludeFromLoadBalancers));
    }
    if drain.advance(
        pass,
        node,
        &Terms { policy, pace: Pace::Consolidating, keeps_daemons: true, ..Terms::default() },
    )? {
        // The scheduler may have picked the node for a pod before it was closed, and be late to bind it.
        if pass.reservations.bindings_late_since.is_some_and(|since| Some(since) <= claim.draining_since) {
            return Ok(pass.within(LATE_BINDING_POLL));
        }
        super::removal::remove_as_empty(pass, claim, "consolidation has moved its pods");
        pass.report(Report::Disrupted(claim.clone(), Cause::Underutilized));
        return Ok(Requeue::ON_CHANGE);
    }
    let stall = drain.stall(claim, now);
    if stall == Some(Stall::Stuck) {
        pass.memory.repeats.note_given_back(claim, drain.obstacle(), now);
        return Ok(give_back(pass, it, drain.obstacle()));
    }
    save(pass, claim, |claim| {
        claim.stall = stall;
        set_waiting(&mut claim.status.drained, "Draining", drain.obstacle(), now);
    });
    Ok(pass.within(drain::POLL))
}

/// The claim is then one that runs, whose next pass opens the node and puts detached pods back.
fn give_back(pass: &mut Pass, ClaimWithNode { claim, pool, .. }: &ClaimWithNode, why: &str) -> Requeue {
    save(pass, claim, |claim| {
        (claim.draining_since, claim.stall) = (None, None);
        (claim.status.disrupted, claim.status.drained) = (None, Condition::Unknown);
    });
    pass.report(Report::Warning(Subject::Claim(claim.clone()), "DrainCalledOff", why.to_owned()));
    if let Some(pool) = pool {
        pass.memory.repeats.note_called_off(&pool.id);
        pass.report(Report::MoveCalledOff(pool.clone(), format!("the drain of {} was called off: {why}", claim.id)));
    }
    pass.within(drain::POLL)
}
