//! The binding webhook's answer. In order, a scheduler's binding is:
//!
//! 1. allowed, if the node has a slot for the pod;
//! 2. sent to a node that has one, if Tenon may choose for this pod;
//! 3. allowed, if the extender would have passed the node;
//! 4. denied. The scheduler tries again, and meanwhile the pod counts as unschedulable and is planned for.
//!
//! A node is never allowed if pods that Tenon has placed since the scheduler chose it make the binding break a hard rule.

use jiff::{SignedDuration, Timestamp};

use super::fit::{self, Fit};
use super::unbound::Sender;
use super::{Bindings, volumes};
use crate::decide::View;
use crate::model::timing::SCHEDULER_RETRY;
use crate::model::{Name, Pod, Role, Scheduling};
use crate::reserve::AssumedPod;
use crate::steer::{Choice, Refusal};

/// A scheduler keeps choosing the emptiest node. A pod that Tenon cannot send elsewhere gets it after this long.
const LONGEST_DENIAL: SignedDuration = SignedDuration::from_secs(30);
/// Anybody who reaches the port can name pods that do not exist, so no more of those are remembered than this.
const MOST_RECORDS_WITH_UNKNOWN_PODS: usize = 10_000;

/// These are constant, so that a denial that is repeated does not change the pod's condition.
const TAKEN: &str = "the node no longer suits the pod, since Tenon has bound other pods";
const BEING_BOUND: &str = "Tenon is binding the pod to another node";
const NOT_SEEN_YET: &str = "the node's room may be needed, and Tenon has not seen the pod yet";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Redirect(Name),
    Deny(&'static str),
}

/// Whether the watches have shown all that the answer depends on. A scheduler is often a moment ahead of them.
pub fn can_review(view: &View, uid: &str, node: &str) -> bool {
    let View { store, .. } = view;
    !store.watches.are_current()
        || store.fleet.node(node).is_some()
            && store.pods.get(uid).is_some_and(|pod| volumes::are_bound(&store.storage, &pod.shape))
}

/// One binding that the API server asks about.
pub struct Review<'a> {
    pub view: &'a mut View,
    pub bindings: &'a mut Bindings,
    /// The pod's.
    pub uid: &'a Name,
    pub node: &'a Name,
    pub now: Timestamp,
}

impl Review<'_> {
    /// Also counts the pod on the node that it goes to.
    pub fn answer(mut self) -> Verdict {
        let (uid, now) = (self.uid, self.now);
        let pod = self.view.store.pods.get(uid).cloned();
        match self.bindings.unbound.in_flight(uid).filter(|it| it.sender == Sender::Binder) {
            Some(own) if own.node == *self.node => return Verdict::Allow,
            // Either binding may be the first to arrive, and only one node has room set aside.
            Some(_) => return Verdict::Deny(BEING_BOUND),
            // The API server will refuse it.
            None if pod.as_ref().is_some_and(|it| it.node().is_some() || it.deleted_at.is_some()) => {
                return Verdict::Allow;
            }
            None => {}
        }
        // A scheduler binds a pod again only after the last binding has failed.
        self.bindings.unbound.note_failed(uid, now);
        let Some(pod) = pod else { return self.answer_for_unknown_pod() };
        self.bindings.coverage.note_call();
        let filtered = self.view.reservations.assumed.get(uid).filter(|it| !it.is_admitted).cloned();
        self.view.reservations.forget_assumed(uid);
        match self.choose(&pod, filtered.is_some()) {
            Ok((node, assumed)) => {
                let is_redirect = node != *self.node;
                let sender = if is_redirect { Sender::Redirect { from: self.node.clone() } } else { Sender::Scheduler };
                self.bindings.note_sent(uid, &node, sender, now);
                self.view.reservations.assume(uid.clone(), assumed.following(filtered));
                if is_redirect { Verdict::Redirect(node) } else { Verdict::Allow }
            }
            Err(why) => {
                self.bindings.unbound.note_denied(uid, now);
                if why != TAKEN {
                    self.bindings.placements.note_denial(now);
                }
                Verdict::Deny(why)
            }
        }
    }

    fn answer_for_unknown_pod(self) -> Verdict {
        let Self { view, bindings, uid, node, now } = self;
        let is_reserved = || view.reservations.nodes.named(node).is_some_and(|(_, info)| info.is_reserved());
        let is_steered = bindings.coverage.allows_placing(now) && view.steers_by_binding(now);
        if is_steered && is_reserved() || bindings.placements.may_have_missed(Some(node), Some(now)) {
            return Verdict::Deny(NOT_SEEN_YET);
        }
        // A binding that is not remembered shows up as one that the webhook did not see.
        if bindings.unbound.len() < MOST_RECORDS_WITH_UNKNOWN_PODS {
            bindings.note_sent(uid, node, Sender::Scheduler, now);
        }
        Verdict::Allow
    }

    /// The pod's node and how to count it there, or why it gets none.
    fn choose(&mut self, pod: &Pod, was_filtered: bool) -> Result<(Name, AssumedPod), &'static str> {
        let Self { view, bindings, node, now, .. } = &*self;
        let View { config, store, reservations, extender } = &**view;
        let labelled = fit::with_all_labels(pod);
        let fit = Fit::new((config, store, reservations), pod, &labelled);
        let still_fits = self.still_fits(&fit);
        let as_chosen = || ((*node).clone(), AssumedPod::admitted(reservations, &pod.shape, node));
        let is_steered = pod.shape.role == Role::Workload
            && !was_filtered
            && !extender.detection.calls_extender(&pod.shape.scheduler, *now)
            && bindings.coverage.gap(*now).is_none()
            && view.may_steer(*now);
        if !is_steered || self.cannot_go_elsewhere(pod) {
            return still_fits.then(as_chosen).ok_or(TAKEN);
        }

        let may_be_placed = fit::may_be_placed(config, store, bindings, pod);
        let may_redirect = may_be_placed && bindings.coverage.allows_placing(*now) && view.may_act();
        let is_slot = still_fits && reservations.nodes.named(node).is_some_and(|(_, info)| info.has_slot(&pod.shape));
        let mut offered = if may_redirect && !is_slot { fit.usable_slots(bindings, *now) } else { Vec::new() };
        offered.extend(still_fits.then_some(node.as_str()));
        let Choice { verdict, swapped_from, .. } =
            extender.choose(reservations, pod, &offered, &store.namespaces, *now);
        if let Some(chosen) = verdict.passed.first() {
            let assumed = AssumedPod { swapped_from, ..AssumedPod::admitted(reservations, &pod.shape, chosen) };
            return Ok(((*chosen).into(), assumed));
        }
        if still_fits && !may_be_placed && self.has_waited_in_vain(pod) {
            return Ok(as_chosen());
        }
        let refusal = verdict.refused.iter().find(|(refused, _)| refused == node).map(|(_, why)| *why);
        if refusal == Some(Refusal::Spot) {
            self.view.extender.note_kept_off_spot(pod, self.now);
        }
        Err(refusal.map_or(TAKEN, Refusal::message))
    }

    /// Whether the scheduler's choice stands beside the pods that Tenon has placed without its knowledge.
    fn still_fits(&self, fit: &Fit) -> bool {
        let Self { view, bindings, uid, node, now } = self;
        let Some((node, (_, info))) = view.store.fleet.node(node).zip(view.reservations.nodes.named(node)) else {
            return true;
        };
        let denied = bindings.unbound.denied(uid);
        let may_have_missed = |node| bindings.placements.may_have_missed(node, denied.map(|it| it.last));
        // On a busy cluster Tenon always has just placed a pod somewhere, so a scheduler that insists has the last word.
        let insists = denied.is_some_and(|it| now.duration_since(it.first) > SCHEDULER_RETRY);
        (!may_have_missed(Some(&node.name)) || fit.has_room_on(node, info))
            && (!may_have_missed(None) || insists || fit.keeps_topology_on(node))
    }

    /// Whether others have been preempted for the pod, or its volumes may be such that no slot of its own is of any use.
    fn cannot_go_elsewhere(&self, pod: &Pod) -> bool {
        let (View { store, reservations, .. }, shape) = (&*self.view, &pod.shape);
        let reaches_no_slot = || {
            let slots = reservations.nodes.with_slots_for(shape.key);
            let mut slots =
                slots.map(|(_, info)| volumes::are_within_reach(&store.storage, shape, &info.node)).peekable();
            slots.peek().is_some() && !slots.any(|is_within_reach| is_within_reach)
        };
        matches!(&pod.scheduling, Scheduling::Nominated(node) if node == self.node)
            || !shape.volume_claims.is_empty()
                && (!volumes::are_bound(&store.storage, shape)
                    || store.fleet.node(self.node).is_some_and(|node| volumes::tie_to(&store.storage, shape, node))
                    || reaches_no_slot())
    }

    /// Whether denials have not made the scheduler choose otherwise, and no node that is still to come would.
    fn has_waited_in_vain(&self, pod: &Pod) -> bool {
        let mut slots = self.view.reservations.nodes.with_slots_for(pod.shape.key);
        self.bindings.unbound.denied(&pod.uid).is_some_and(|it| self.now.duration_since(it.first) > LONGEST_DENIAL)
            && slots.all(|(_, info)| info.node.working)
    }
}
