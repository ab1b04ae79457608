//! The extender's answers, over the [`Reservations`]. Time is an argument, and nothing does I/O.

mod detection;
mod filter;
mod planned_spread;
mod prioritize;
mod refusals;
mod spot;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use jiff::Timestamp;

pub use self::detection::Detection;
use self::filter::Filter;
pub use self::filter::{Choice, Refusal, Verdict};
pub use self::prioritize::prioritize;
use self::refusals::Refusals;
use crate::model::{CopyOnWrite, Name, Namespaces, Objective, Pod, PodRef, Role, Scheduling, Shape, ShapeKey};
use crate::reserve::{AssumedPod, NodeKey, Reservations};

/// What one replica remembers of the answers that it gave.
#[derive(Clone, Debug, Default)]
pub struct Extender {
    pub detection: Detection,
    pub refusals: CopyOnWrite<Refusals>,
    /// By pod UID: since when the pod has waited because its workload's share rules spot nodes out.
    kept_off_spot: CopyOnWrite<HashMap<Name, Timestamp>>,
}

impl Extender {
    /// Answers `filter`, and assumes the pod where it is sent.
    pub fn filter<'a>(
        &mut self,
        reservations: &mut Reservations,
        pod: &Pod,
        offered: &[&'a str],
        namespaces: &Namespaces,
        now: Timestamp,
    ) -> Verdict<'a> {
        if pod.shape.role != Role::Workload {
            return Verdict::pass(offered.to_vec());
        }
        reservations.forget_assumed(&pod.uid);
        // The pod may be here before the watch has told of it.
        reservations.inherit_slot(pod);
        reservations.note_consumer(pod);
        let Choice { verdict, host, swapped_from } = self.choose(reservations, pod, offered, namespaces, now);
        if verdict.passed.is_empty() {
            self.refusals.note(pod, offered, now);
            if verdict.refused.iter().any(|(_, why)| *why == Refusal::Spot) {
                self.note_kept_off_spot(pod, now);
            }
        } else {
            self.refusals.forget(pod.shape.key, &pod.uid);
            let is_spot = |node: &&str| reservations.nodes.summary(NodeKey::of(node)).is_some_and(|it| it.is_spot);
            let may_be_spot = pod.shape.split.is_some() && verdict.passed.iter().any(is_spot);
            let assumed = AssumedPod {
                shape: pod.shape.clone(),
                host,
                swapped_from,
                may_be_spot,
                filtered_at: Some(now),
                is_admitted: false,
                is_tenons: false,
            };
            reservations.assume(pod.uid.clone(), assumed);
        }
        verdict
    }

    /// Narrows what [`Self::filter`] has passed to the best node, and assumes the pod there. The scheduler then has
    /// nothing to score, and needs no second call.
    ///
    /// A pod that has been unschedulable keeps all of its nodes, since a later extender may have refused the best one.
    pub fn select(reservations: &mut Reservations, objective: &Objective, pod: &Pod, verdict: &mut Verdict) {
        let undecided = reservations.assumed.get(&pod.uid).filter(|assumed| assumed.host.is_none()).cloned();
        let Some(assumed) = undecided.filter(|_| pod.scheduling != Scheduling::Unschedulable) else { return };
        let Some(node) = prioritize::best(reservations, objective, pod, &verdict.passed) else { return };
        let AssumedPod { host, may_be_spot, .. } = AssumedPod::admitted(reservations, &pod.shape, node);
        reservations.assume(pod.uid.clone(), AssumedPod { host, may_be_spot, ..assumed });
        verdict.passed = vec![node];
    }

    /// Which of the offered nodes the pod may go to. The binder and the binding webhook ask this too.
    pub fn choose<'a>(
        &self,
        reservations: &Reservations,
        pod: &Pod,
        offered: &[&'a str],
        namespaces: &Namespaces,
        now: Timestamp,
    ) -> Choice<'a> {
        self.filter_for(reservations, &pod.shape, &pod.uid, namespaces, now).choose(offered)
    }

    /// Starts the time for which the pod waits for a node that is not spot.
    pub fn note_kept_off_spot(&mut self, pod: &Pod, now: Timestamp) {
        self.kept_off_spot.entry(pod.uid.clone()).or_insert(now);
    }

    /// Refused pods that would now be let through, or whose slot the scheduler's next sample of nodes may include.
    pub fn pods_to_wake(
        &self,
        reservations: &Reservations,
        namespaces: &Namespaces,
        now: Timestamp,
    ) -> Vec<(ShapeKey, PodRef)> {
        self.refusals.to_wake(reservations, |shape, uid, offered| {
            !self.filter_for(reservations, shape, uid, namespaces, now).choose(offered).verdict.passed.is_empty()
        })
    }

    /// For a pod that has been bound or deleted.
    pub fn forget_pod(&mut self, pod: &Pod) {
        self.refusals.forget(pod.shape.key, &pod.uid);
        self.kept_off_spot.remove(&pod.uid);
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.refusals.forget_old(now);
        self.detection.forget_old_calls(now);
    }

    fn filter_for<'a>(
        &self,
        reservations: &'a Reservations,
        shape: &'a Shape,
        uid: &'a str,
        namespaces: &'a Namespaces,
        now: Timestamp,
    ) -> Filter<'a> {
        let waiting_since = shape.split.and_then(|_| self.kept_off_spot.get(uid).copied());
        let avoids_spot = spot::must_avoid(reservations, shape, uid, waiting_since, now);
        Filter { reservations, shape, uid, namespaces, avoids_spot, now }
    }
}
