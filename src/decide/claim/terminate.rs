//! What the finalizer waits for: the node is closed and drained, its volumes detach, and the instance ends.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::drain::{self, Drain, Terms};
use super::{labelled, launch, save, set_done, set_waiting};
use crate::decide::disruption::health;
use crate::decide::{Answer, Flow, Milestone, NodeEdit, Pass, Report, Requeue, Write};
use crate::model::{Claim, InstanceState, Name, Node};
use crate::plan::disrupt::Cause;
use crate::store::ClaimWithNode;

const PROVIDER_POLL: SignedDuration = SignedDuration::from_secs(2);
/// How often a drain checks that there is still an instance to drain.
const EXISTENCE_POLL: SignedDuration = SignedDuration::from_secs(5);
/// Kubernetes detaches by force after six minutes.
const DETACH_LIMIT: SignedDuration = SignedDuration::from_mins(6);

/// How far this leader has come. Another would find out the same from the objects.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Termination {
    step: Step,
    is_node_closed: bool,
    /// When the provider last said that the instance exists.
    instance_seen_at: Option<Timestamp>,
    drained_at: Option<Timestamp>,
    pub drain: Drain,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Step {
    #[default]
    Draining,
    /// Waits for this volume. Afterwards the pods are looked at once more.
    DetachingVolume(Name),
    /// The provider has accepted the deletion of the instance with this ID.
    InstanceDeleted(Name),
}

pub(super) fn decide(pass: &mut Pass, it: &ClaimWithNode, termination: &mut Termination) -> Flow {
    let claim = &it.claim;
    if !claim.finalized {
        return Ok(Requeue::ON_CHANGE);
    }
    if claim.status.provider_id.is_none()
        && let Some(instance) = launch::find_instance(pass, claim)?
        && let provider_id = labelled::provider_id(pass.config, pass.store, &instance)
        && (claim.instance_id.is_none() || provider_id.is_some())
    {
        // The IDs are stored, so that a node which registers from here on is matched and goes too.
        save(pass, claim, |claim| (claim.instance_id, claim.status.provider_id) = (Some(instance.id), provider_id));
        return Ok(Requeue::ON_CHANGE);
    }
    let policy = claim.template.termination.clone();
    let by_grace_period =
        claim.deleted_at.zip(policy.grace_period).and_then(|(at, period)| at.checked_add(period).ok());
    let by_repair = health::repair_deadline(pass.inputs(), it).filter(|_| Cause::Unhealthy.has_chosen(claim));
    let terms = Terms {
        deadline: claim.drain_deadline.or(by_grace_period.into_iter().chain(by_repair).min()),
        pace: health::pace(it, pass.now),
        node_is_dead: health::is_repairing_dead_node(it),
        keeps_daemons: false,
        policy,
    };
    termination.drained_at = termination.drained_at.or(claim.status.drained.done_at());

    if let Some(next) = termination.take_down(pass, it.node.as_ref(), claim.instance_id.as_ref(), &terms)? {
        let now = pass.now;
        save(pass, claim, |claim| termination.show(claim, &terms, now));
        return Ok(next);
    }
    pass.write(Write::RemoveClaimFinalizer(claim.clone()));
    pass.report(Report::Terminated(claim.clone()));
    Ok(Requeue::ON_CHANGE)
}

/// For a node that Tenon registered, whose claim is gone, and that has been deleted.
pub(super) fn orphan(pass: &mut Pass, node: &Arc<Node>, termination: &mut Termination) -> Flow {
    // An ID can be used again, and then the instance is not this node's.
    let is_claimed = pass.store.fleet.claims().any(|claim| claim.instance_id == node.instance_id);
    let id = node.instance_id.as_ref().filter(|_| !is_claimed);
    Ok(termination.take_down(pass, Some(node), id, &Terms::default())?.unwrap_or(Requeue::ON_CHANGE))
}

impl Termination {
    /// `None` once the instance is gone, and the node is let go.
    fn take_down(
        &mut self,
        pass: &mut Pass,
        node: Option<&Arc<Node>>,
        id: Option<&Name>,
        terms: &Terms,
    ) -> Flow<Option<Requeue>> {
        // The provider is asked first, so that the node is left alone if the instance is somebody else's.
        let existing = match id {
            Some(id) if self.has_deleted(id) || self.still_exists(pass, id)? => Some(id),
            _ => None,
        };
        if let Some(node) = node.filter(|_| !self.is_node_closed) {
            pass.confirm(Milestone::DrainBegun(node.uid.clone()), |pass| {
                pass.edit_node(node, NodeEdit::BeginDrain(terms.policy.taint.clone()));
                pass.write(Write::DeleteNode(node.clone()));
            })?;
            self.is_node_closed = true;
        }
        // Without an instance no pod can stop in good order, so there is nothing to drain.
        if let Some(id) = existing
            && let Some(next) = self.end_instance(pass, node, id, terms)?
        {
            return Ok(Some(next));
        }
        id.inspect(|id| labelled::delete_nodes(pass, id));
        node.inspect(|node| pass.edit_node(node, NodeEdit::RemoveFinalizer));
        Ok(None)
    }

    /// `None` once the instance is gone.
    fn end_instance(
        &mut self,
        pass: &mut Pass,
        node: Option<&Arc<Node>>,
        id: &Name,
        terms: &Terms,
    ) -> Flow<Option<Requeue>> {
        if !self.has_deleted(id) {
            let deleted = Milestone::InstanceDeleted(id.clone());
            if let Some(node) = node.filter(|_| !pass.has_reached(&deleted))
                && !self.vacate(pass, node, terms)?
            {
                return Ok(Some(pass.within(drain::POLL)));
            }
            pass.confirm(deleted, |pass| pass.write(Write::DeleteInstance(id.clone())))?;
            self.step = Step::InstanceDeleted(id.clone());
            pass.answers.retain(|answer| !matches!(answer, Answer::Instance(..)));
        }
        let Some(instance) = pass.instance(id)? else { return Ok(None) };
        // A deletion that was accepted can still fail.
        if instance.state != InstanceState::Terminating {
            pass.write(Write::DeleteInstance(id.clone()));
        }
        Ok(Some(pass.after(PROVIDER_POLL)))
    }

    fn has_deleted(&self, id: &Name) -> bool {
        matches!(&self.step, Step::InstanceDeleted(deleted) if deleted == id)
    }

    fn still_exists(&mut self, pass: &mut Pass, id: &Name) -> Flow<bool> {
        if self.instance_seen_at.is_none_or(|at| pass.now.duration_since(at) > EXISTENCE_POLL) {
            self.instance_seen_at = pass.instance(id)?.map(|_| pass.now);
        }
        Ok(self.instance_seen_at.is_some())
    }

    /// Returns whether the pods and their volumes have left, or the time for that is up.
    fn vacate(&mut self, pass: &mut Pass, node: &Arc<Node>, terms: &Terms) -> Flow<bool> {
        let was_detaching = matches!(self.step, Step::DetachingVolume(_));
        if !was_detaching && !self.drain.advance(pass, node, terms)? {
            return Ok(false);
        }
        let drained_at = *self.drained_at.get_or_insert(pass.now);
        let may_wait = pass.now < terms.deadline.unwrap_or(drained_at + DETACH_LIMIT) && !terms.node_is_dead;
        let attached = pass.store.storage.detaching_volume(&pass.store.pods, &node.name).filter(|_| may_wait);
        self.step = attached.map_or(Step::Draining, Step::DetachingVolume);
        Ok(self.step == Step::Draining && !was_detaching)
    }

    /// Puts into the claim's conditions how far its termination has come.
    fn show(&self, claim: &mut Claim, terms: &Terms, now: Timestamp) {
        claim.drain_deadline = claim.drain_deadline.or(terms.deadline);
        claim.stall = self.drain.stall(claim, now);
        let status = &mut claim.status;
        if self.drained_at.is_some() || matches!(self.step, Step::InstanceDeleted(_)) {
            set_done(&mut status.drained, now);
        } else {
            set_waiting(&mut status.drained, "Draining", self.drain.obstacle(), now);
        }
        match &self.step {
            Step::Draining => {}
            Step::DetachingVolume(volume) => {
                let message = format!("volume {volume} is still attached");
                set_waiting(&mut status.volumes_detached, "AwaitingVolumeDetachment", message, now);
            }
            Step::InstanceDeleted(_) => {
                set_done(&mut status.volumes_detached, now);
                set_done(&mut status.instance_terminating, now);
            }
        }
    }
}
