//! The binding webhook's answer. In order, a scheduler's binding is:
//!
//! 1. allowed, if the node has a slot for the pod;
//! 2. sent to a node that has one, if Tenon may choose for this pod, or denied while that node is almost ready for it;
//! 3. allowed, if the extender would have passed the node;
//! 4. denied. The scheduler tries again, and meanwhile the pod counts as unschedulable and is planned for.
//!
//! A node is never allowed if pods that Tenon has placed since the scheduler chose it make the binding break a hard rule.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::fit::{self, Fit};
use super::unbound::Sender;
use super::{Bindings, volumes};
use crate::api::pod::selects_by_other_labels;
use crate::decide::View;
use crate::model::timing::SCHEDULER_RETRY;
use crate::model::{Name, Pod, Role, Scheduling};
use crate::reserve::{AssumedPod, NodeInfo};
use crate::steer::{Choice, Refusal};

/// A scheduler keeps choosing the emptiest node. A pod that Tenon cannot send elsewhere gets it after this long.
const LONGEST_DENIAL: SignedDuration = SignedDuration::from_secs(30);
/// Anybody who reaches the port can name pods that do not exist, so no more of those are remembered than this.
const MOST_RECORDS_WITH_UNKNOWN_PODS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allow,
    Redirect(Name),
    Deny(Denial),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// The extender would not have passed the node.
    Refused(Refusal),
    HasSlot,
    NoRoom,
    Topology,
    BeingBound,
    NotSeenYet,
}

impl Denial {
    /// Constant, so that a denial that is repeated does not change the pod's condition.
    pub fn message(self) -> &'static str {
        match self {
            Self::Refused(refusal) => refusal.message(),
            Self::HasSlot => "the pod has room on another node, to which Tenon is about to bind it",
            Self::NoRoom => "the node's room has gone to pods that Tenon has bound",
            Self::Topology => "the node may break a spread or an affinity, since Tenon has bound or denied other pods",
            Self::BeingBound => "Tenon is binding the pod to another node",
            Self::NotSeenYet => "the node's room may be needed, and Tenon has not seen the pod yet",
        }
    }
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
            Some(_) => return Verdict::Deny(Denial::BeingBound),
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
                self.bindings.unbound.note_denied(uid, why, now);
                // Otherwise the pod would get no other room until its slots had expired.
                if self.reaches_no_slot(&pod) {
                    let (reservations, key) = (&mut self.view.reservations, pod.shape.key);
                    let hosts = reservations.nodes.with_slots_for(key).map(|(id, _)| id.clone()).collect_vec();
                    hosts.iter().for_each(|host| reservations.drop_slots(host, key));
                }
                if why != Denial::Topology {
                    self.bindings.placements.note_denial(now);
                }
                Verdict::Deny(why)
            }
        }
    }

    fn answer_for_unknown_pod(self) -> Verdict {
        let Self { view, bindings, uid, node, now } = self;
        let is_reserved = || view.reservations.nodes.named(node).is_some_and(|(_, info)| info.is_reserved());
        let may_be_successor = view.may_act() && view.reservations.awaits_successors();
        let is_steered = bindings.coverage.gap(now).is_none()
            && view.steers_by_binding(now)
            && bindings.unbound.denied(uid).is_none_or(|it| now.duration_since(it.first) <= LONGEST_DENIAL);
        let is_denied = is_steered && (is_reserved() || may_be_successor) || bindings.may_have_missed(node, Some(now));
        // A binding that is not remembered shows up as one that the webhook did not see.
        match (is_denied, bindings.unbound.len() < MOST_RECORDS_WITH_UNKNOWN_PODS) {
            (true, true) => bindings.unbound.note_denied(uid, Denial::NotSeenYet, now),
            (false, true) => bindings.note_sent(uid, node, Sender::Scheduler, now),
            (_, false) => {}
        }
        if is_denied { Verdict::Deny(Denial::NotSeenYet) } else { Verdict::Allow }
    }

    /// The pod's node and how to count it there, or why it gets none.
    fn choose(&mut self, pod: &Pod, was_filtered: bool) -> Result<(Name, AssumedPod), Denial> {
        let Self { view, bindings, node, now, .. } = &*self;
        let View { config, store, reservations, extender } = &**view;
        let labelled = fit::with_all_labels(pod);
        let fit = Fit::new(view, reservations, bindings, pod, &labelled);
        let checked = self.check_again(pod, &fit);
        let to = |node: &Name| (node.clone(), AssumedPod::admitted(reservations, &pod.shape, node));
        let is_steered = pod.shape.role == Role::Workload
            && !was_filtered
            && !extender.detection.calls_extender(&pod.shape.scheduler, *now)
            && bindings.coverage.gap(*now).is_none()
            && view.may_steer(*now);
        if !is_steered || self.cannot_go_elsewhere(pod) {
            return checked.map(|()| to(node));
        }

        let choice = checked.map(|()| extender.choose(reservations, pod, &[node], &store.namespaces, *now));
        let passes = choice.as_ref().is_ok_and(|it| !it.verdict.passed.is_empty());
        let is_slot = passes && reservations.nodes.named(node).is_some_and(|(_, info)| info.has_slot(&pod.shape));
        let may_be_placed = fit::may_be_placed(config, store, bindings, pod);
        let may_redirect = bindings.coverage.allows_placing(*now) && view.may_act();
        if may_be_placed && !is_slot && fit.slots().next().is_some() {
            let denied_for = bindings.unbound.denied(&pod.uid).and_then(|it| it.lasted_for(Denial::HasSlot, *now));
            match may_redirect.then(|| fit.best_slot(*now)).flatten() {
                Some(slot) => return Ok(to(slot)),
                None if denied_for.is_none_or(|time| time <= LONGEST_DENIAL) => return Err(Denial::HasSlot),
                None => {}
            }
        }
        let (Choice { verdict, swapped_from, .. }, (node, assumed)) = (choice?, to(node));
        let refusal = verdict.refused.first().map(|(_, why)| *why);
        let Some(refusal) = refusal.filter(|why| !self.has_waited_in_vain(pod, *why, may_be_placed)) else {
            return Ok((node, AssumedPod { swapped_from, ..assumed }));
        };
        if refusal == Refusal::Spot {
            self.view.extender.note_kept_off_spot(pod, self.now);
        }
        Err(Denial::Refused(refusal))
    }

    /// Whether the scheduler's choice stands beside the pods that Tenon has placed without its knowledge.
    fn check_again(&self, pod: &Pod, fit: &Fit) -> Result<(), Denial> {
        let Self { view, bindings, uid, node, now } = self;
        let Some((node, (_, info))) = view.store.fleet.node(node).zip(view.reservations.nodes.named(node)) else {
            return Ok(());
        };
        let denied = bindings.unbound.denied(uid);
        let chosen_after = denied.map(|it| it.last);
        let keeps_topology = || match denied.and_then(|it| it.lasted_for(Denial::Topology, *now)) {
            // Tenon cannot judge such rules, so the scheduler is made to choose afresh.
            time if selects_by_other_labels(&pod.shape) => time.is_some(),
            // On a busy cluster Tenon always has just placed a pod, so a scheduler that insists has the last word.
            Some(time) if time > SCHEDULER_RETRY => true,
            _ => fit.keeps_topology_on(node),
        };
        if bindings.may_have_missed(&node.name, chosen_after) && !fit.has_room_on(node, info) {
            Err(Denial::NoRoom)
        } else if bindings.placements.may_have_missed(None, chosen_after) && !keeps_topology() {
            Err(Denial::Topology)
        } else {
            Ok(())
        }
    }

    /// Whether others have been preempted for the pod, the scheduler has allocated devices on the node for it, or its
    /// volumes may be such that no slot of its own is of any use. A booked node is kept for its consumers all the same.
    fn cannot_go_elsewhere(&self, pod: &Pod) -> bool {
        let (store, shape) = (&self.view.store, &pod.shape);
        matches!(&pod.scheduling, Scheduling::Nominated(node) if node == self.node)
            || !shape.resource_claims.is_empty() && !self.is_booked()
            || !shape.volume_claims.is_empty()
                && (!volumes::are_bound(&store.storage, shape)
                    || store.fleet.node(self.node).is_some_and(|node| volumes::tie_to(&store.storage, shape, node))
                    || self.reaches_no_slot(pod))
    }

    /// Whether the pod has slots, and its volumes rule out all of them. The scheduler has an unbound volume made for
    /// the node of its own choice, which may be in another zone than the plan's.
    fn reaches_no_slot(&self, Pod { shape, .. }: &Pod) -> bool {
        let slots = self.view.reservations.nodes.with_slots_for(shape.key);
        let mut reached = slots.map(|(_, info)| volumes::are_within_reach(&self.view.store.storage, shape, &info.node));
        !shape.volume_claims.is_empty() && reached.all_equal_value() == Ok(false)
    }

    /// Whether denials have not made the scheduler choose otherwise, and neither Tenon nor a node that is still to come
    /// will help. A pod that Tenon may place still waits for its turn and its planned domain, as it would with the extender.
    fn has_waited_in_vain(&self, pod: &Pod, why: Refusal, may_be_placed: bool) -> bool {
        let mut slots = self.view.reservations.nodes.with_slots_for(pod.shape.key);
        self.bindings.unbound.denied(&pod.uid).is_some_and(|it| self.now.duration_since(it.first) > LONGEST_DENIAL)
            && (!may_be_placed || matches!(why, Refusal::Reserved | Refusal::Leaving))
            && slots.all(|(_, info)| info.node.working && self.is_settled(info))
            && !(why == Refusal::Reserved && self.is_booked())
    }

    fn is_booked(&self) -> bool {
        self.view.reservations.nodes.named(self.node).is_some_and(|(_, info)| info.is_booked())
    }

    /// A slot on a node that has only just come to work is about to be filled.
    fn is_settled(&self, info: &NodeInfo) -> bool {
        info.node.node_name.as_ref().is_some_and(|name| !self.bindings.recent_changes.may_have_opened(name, None))
    }
}
