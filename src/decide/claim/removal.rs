//! Removes a node that Tenon has chosen to. It is closed first, and only then looked at for the last time, since a pod
//! may have come since it was chosen.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::running::set_true;
use super::save;
use crate::decide::disruption::Move;
use crate::decide::{Flow, Milestone, NodeEdit, Pass, Report, Requeue, Subject};
use crate::model::{Claim, HostId, Node, Pod};
use crate::plan::disrupt::{self, Cause};
use crate::store::ClaimWithNode;

/// Time for the scheduler to see the node closed, and for a binding that was under way to land.
const SETTLE: SignedDuration = SignedDuration::from_millis(250);

/// A node that has been closed, and whose last look is due.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct LastLook {
    reason: Reason,
    due: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Reason {
    Move {
        cause: Cause,
        summary: String,
    },
    /// `cause` says which guards apply.
    Empty {
        cause: Cause,
        ttl: SignedDuration,
    },
    /// The pods that the node was launched for never came, for this reason.
    Unused(String),
}

impl LastLook {
    /// The move may have been called off, or the pool edited, while the look could not be taken.
    pub fn is_wanted(&self, pass: &Pass, ClaimWithNode { claim, pool, .. }: &ClaimWithNode) -> bool {
        let is_due = |ttl| pool.as_ref().is_some_and(|pool| pool.empty_ttl == Some(ttl));
        pass.memory.moves.is_approved(&claim.id) && !matches!(self.reason, Reason::Empty { ttl, .. } if !is_due(ttl))
    }
}

pub(super) fn close(
    pass: &mut Pass,
    ClaimWithNode { claim, .. }: &ClaimWithNode,
    node: &Arc<Node>,
    reason: Reason,
    last_look: &mut Option<LastLook>,
) -> Flow {
    let now = pass.now;
    pass.confirm(Milestone::NodeClosed(node.uid.clone()), |pass| {
        if let Reason::Move { cause, .. } = reason {
            // The drain is paced by these, also after a restart.
            let makes_way = pass.memory.moves.of(&claim.id).is_some_and(Move::makes_way);
            save(pass, claim, |claim| {
                set_true(&mut claim.status.disrupted, Some(cause.as_str().into()), now);
                claim.terminates_first = makes_way;
            });
        }
        pass.edit_node(node, NodeEdit::Close(claim.template.termination.taint.clone()));
    })?;
    Ok(Requeue::at(last_look.insert(LastLook { reason, due: now + SETTLE }).due))
}

pub(super) fn look_last(
    pass: &mut Pass,
    it: &ClaimWithNode,
    node: &Arc<Node>,
    last_look: &mut Option<LastLook>,
) -> Flow {
    if let Some(due) = last_look.as_ref().map(|it| it.due).filter(|due| pass.now < *due) {
        return Ok(Requeue::at(due));
    }
    let (claim, pods) = (&it.claim, pass.live_pods_on(node)?);
    let Some(LastLook { reason, .. }) = last_look.take() else { return Ok(Requeue::ON_CHANGE) };
    let has_pods = || {
        pods.iter().any(Pod::is_live_workload)
            || pass.store.pods.has_nominee(&node.name)
            || pass.reservations.is_in_use(&HostId::Claim(claim.id.clone()))
    };
    let objection = match reason {
        Reason::Empty { .. } | Reason::Unused(_) if has_pods() => Some("a pod has come to it".to_owned()),
        Reason::Unused(_) => None,
        Reason::Move { cause, .. } | Reason::Empty { cause, .. } => {
            disrupt::objection(claim, node, pods.iter(), cause, pass.now)
        }
    };
    let Some(objection) = objection else {
        remove(pass, claim, reason);
        return Ok(Requeue::ON_CHANGE);
    };
    pass.report(Report::Staying(node.clone(), objection));
    // The node's move, if it has one, then finds the objection too and is called off.
    pass.memory.moves.withdraw_approval(&claim.id);
    pass.edit_node(node, NodeEdit::Reopen(claim.template.termination.taint.clone()));
    // The pause lets the watch catch up with what the last look saw.
    Ok(pass.after(SETTLE))
}

fn remove(pass: &mut Pass, claim: &Arc<Claim>, reason: Reason) {
    let (now, chosen_for) = (pass.now, |cause| Report::Disrupted(claim.clone(), cause));
    match reason {
        Reason::Move { cause: Cause::Underutilized, summary } => {
            save(pass, claim, |claim| claim.draining_since = Some(now));
            pass.report(Report::Normal(Subject::Claim(claim.clone()), "Draining", summary));
        }
        Reason::Move { cause, summary } => {
            pass.remove(claim, summary);
            pass.report(chosen_for(cause));
        }
        Reason::Empty { ttl, .. } => {
            remove_as_empty(pass, claim, format!("it has been empty for {ttl:#}"));
            pass.report(chosen_for(Cause::Empty));
        }
        Reason::Unused(why) => remove_as_empty(pass, claim, why),
    }
}

/// A binding can still land on the node, minutes late. The condition makes the drain take care of such a pod's workload.
pub(super) fn remove_as_empty(pass: &mut Pass, claim: &Arc<Claim>, why: impl Into<String>) {
    let now = pass.now;
    save(pass, claim, |claim| set_true(&mut claim.status.disrupted, Some(Cause::Empty.as_str().into()), now));
    pass.remove(claim, why);
}
