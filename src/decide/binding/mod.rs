//! Steers a scheduler that calls no extender, over the same reservations.
//!
//! The `binder` binds unschedulable pods to their slots, and the `webhook` reviews every binding that a scheduler sends.
//! Both run on the leader and count each binding on its node before it is made, so that no two take the same room. `fit`
//! holds them to the scheduler's hard rules, and `coverage` stops them when bindings get past the webhook.

pub mod binder;
mod coverage;
mod fit;
mod placements;
mod recent_changes;
mod unbound;
mod volumes;
mod webhook;

use std::collections::BTreeSet;

use jiff::Timestamp;

pub use self::coverage::{Coverage, Gap};
use self::placements::Placements;
use self::recent_changes::RecentChanges;
use self::unbound::{InFlight, Records, Sender};
pub use self::webhook::{Denial, Review, Verdict, can_review};
use super::{Config, Inputs, Steering};
use crate::api::lease::SteeredBy;
use crate::api::pod::DEFAULT_SCHEDULER;
use crate::model::{CopyOnWrite, Name, Pod, ShapeKey};
use crate::reserve::{AssumedPod, Reservations};

/// Events are worth less than memory, should the API server be too slow to take them.
const MOST_UNWRITTEN_EVENTS: usize = 20_000;

/// What the leader knows of bindings, beyond what the watch shows.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    pub coverage: Coverage,
    placements: CopyOnWrite<Placements>,
    pub recent_changes: CopyOnWrite<RecentChanges>,
    unbound: CopyOnWrite<Records>,
    /// The shape at which the binder goes on, if its last pass did not come to all.
    next_shape: Option<ShapeKey>,
    /// Pods that Tenon has bound or redirected and that have no event yet, each with the scheduler's own choice of node.
    unannounced: CopyOnWrite<Vec<(Pod, Option<Name>)>>,
}

impl Bindings {
    /// `before` is how the last leader has said that it steered.
    pub fn after(before: Option<SteeredBy>, now: Timestamp) -> Self {
        // One that left slack may have done so only since a binding got past it, and placed pods until then.
        let may_have_placed = before.is_some_and(|it| it != SteeredBy::Extender);
        Self {
            coverage: Coverage::after(before, now),
            placements: Placements::new(may_have_placed.then_some(now)).into(),
            ..Self::default()
        }
    }

    /// Takes in a pod's creation, change or deletion, which the reservations have already.
    pub fn note_pod(
        &mut self,
        config: &Config,
        reservations: &mut Reservations,
        (old, new): (Option<&Pod>, Option<&Pod>),
        now: Timestamp,
    ) {
        let Some(pod) = new.or(old) else { return };
        let Some(node) = new.and_then(Pod::node) else {
            if new.is_none() {
                self.take_record(&pod.uid);
                pod.node().inspect(|node| self.recent_changes.note_room_freed(node, now));
            } else if let Some(early) = self.unbound.in_flight(&pod.uid).filter(|_| old.is_none()) {
                // The webhook has let this pod through before the watch told of it.
                let filtered = reservations.assumed.get(&pod.uid).cloned();
                let assumed = AssumedPod::admitted(reservations, &pod.shape, &early.node).following(filtered);
                reservations.assume(pod.uid.clone(), assumed);
            }
            return;
        };
        let was_unbound = old.is_some_and(|old| old.node().is_none());
        if was_unbound {
            self.recent_changes.note_bound(&pod.shape, now);
        }
        match self.take_record(&pod.uid).filter(|sent| sent.node == *node).map(|sent| sent.sender) {
            Some(Sender::Binder) => self.announce(pod, None),
            Some(Sender::Redirect { from }) => self.announce(pod, Some(from)),
            None if was_unbound && !config.is_exempt(&pod.shape.namespace) => self.coverage.note_unseen(now),
            Some(Sender::Scheduler) | None => {}
        }
    }

    /// Stops counting the bindings that can no longer take effect. The watch on pods must be current.
    pub fn expire(&mut self, reservations: &mut Reservations, now: Timestamp) {
        if !self.unbound.is_empty() {
            self.unbound.expire(now).iter().for_each(|uid| reservations.forget_assumed(uid));
        }
        self.placements.forget_old(now);
        self.recent_changes.forget_old(now);
    }

    /// The UIDs of the pods whose bindings are counted, although the watch has not shown them.
    pub fn in_flight(&self) -> impl Iterator<Item = &Name> {
        self.unbound.all_in_flight().map(|(uid, _)| uid)
    }

    pub fn has_unannounced(&self) -> bool {
        !self.unannounced.is_empty()
    }

    /// Why the webhook last denied this pod's binding, if it has lately.
    pub fn denial(&self, uid: &str) -> Option<Denial> {
        self.unbound.denied(uid).map(|denied| denied.why.0)
    }

    /// Whether a scheduler that chose this node after that time may have been unaware of a pod that Tenon placed there.
    fn may_have_missed(&self, node: &str, chosen_after: Option<Timestamp>) -> bool {
        self.placements.may_have_missed(Some(node), chosen_after)
            || self.unbound.all_in_flight().any(|(_, it)| it.node == node && it.sender != Sender::Scheduler)
    }

    fn note_sent(&mut self, uid: &Name, node: &Name, sender: Sender, now: Timestamp) {
        if sender != Sender::Scheduler {
            self.placements.note(node, now);
        }
        self.unbound.note_sent(uid, InFlight { node: node.clone(), sender, at: now });
    }

    fn take_record(&mut self, uid: &str) -> Option<InFlight> {
        self.unbound.contains(uid).then(|| self.unbound.remove(uid))?
    }

    fn announce(&mut self, pod: &Pod, instead_of: Option<Name>) {
        if self.unannounced.len() < MOST_UNWRITTEN_EVENTS {
            self.unannounced.push((pod.clone(), instead_of));
        }
    }
}

/// The schedulers that will not follow a plan, under `--steering auto`. Denials alone do not make one follow it.
pub fn unsteered(inputs: Inputs) -> BTreeSet<Name> {
    let mut unsteered = inputs.detection.unsteered(inputs.now);
    unsteered.retain(|scheduler| scheduler != DEFAULT_SCHEDULER || gap(inputs).is_some());
    unsteered
}

/// How the leader steers the default scheduler.
pub fn steered_by(inputs @ Inputs { config, detection, now, .. }: Inputs) -> SteeredBy {
    match config.steering {
        Steering::Off => SteeredBy::Slack,
        Steering::On => SteeredBy::Extender,
        Steering::Auto if detection.calls_extender(DEFAULT_SCHEDULER, now) => SteeredBy::Extender,
        Steering::Auto if !detection.is_unsteered(DEFAULT_SCHEDULER, now) => SteeredBy::Unknown,
        Steering::Auto if gap(inputs).is_none() => SteeredBy::Binding,
        Steering::Auto => SteeredBy::Slack,
    }
}

/// What keeps the leader from steering by binding, if anything.
pub fn gap(Inputs { config, memory, now, .. }: Inputs) -> Option<Gap> {
    if config.may_bind() { memory.bindings.coverage.gap(now) } else { Some(Gap::TurnedOff) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_leader_checks_choices_again_unless_the_last_one_had_the_extender() {
        let checks = |before| Bindings::after(before, Timestamp::UNIX_EPOCH).may_have_missed("any", None);
        assert!([SteeredBy::Binding, SteeredBy::Slack, SteeredBy::Unknown].map(Some).into_iter().all(checks));
        assert!(!checks(Some(SteeredBy::Extender)) && !checks(None));
    }
}
