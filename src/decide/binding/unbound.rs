//! What the binder and the webhook have done about each pod that the watch does not yet show as bound.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Denial;
use crate::model::Name;
use crate::model::timing::SCHEDULER_RETRY;

/// The API server gives up on a request after this long, so an older binding has either been made or never will be.
const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

/// By the pod's UID.
#[derive(Clone, Debug, Default)]
pub(super) struct Records(BTreeMap<Name, Record>);

#[derive(Clone, Debug, Default)]
struct Record {
    in_flight: Option<InFlight>,
    denied: Option<Denied>,
    /// When a binding to a node that Tenon had chosen was refused or lost.
    refused_at: Option<Timestamp>,
}

/// A binding that is on its way to the API server, or from there to the watch.
#[derive(Clone, Debug)]
pub(super) struct InFlight {
    pub node: Name,
    pub sender: Sender,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Sender {
    Scheduler,
    /// The scheduler, which had chosen another node.
    Redirect {
        from: Name,
    },
    Binder,
}

/// When the webhook has denied a pod's bindings.
#[derive(Clone, Copy, Debug)]
pub(super) struct Denied {
    pub first: Timestamp,
    pub last: Timestamp,
    /// The reason of the last denial, and since when each has had that one.
    pub why: (Denial, Timestamp),
}

impl Denied {
    /// For how long each denial has had this reason.
    pub fn lasted_for(self, why: Denial, now: Timestamp) -> Option<SignedDuration> {
        (self.why.0 == why).then(|| now.duration_since(self.why.1))
    }
}

impl Records {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, uid: &str) -> bool {
        self.0.contains_key(uid)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn in_flight(&self, uid: &str) -> Option<&InFlight> {
        self.0.get(uid)?.in_flight.as_ref()
    }

    pub fn all_in_flight(&self) -> impl Iterator<Item = (&Name, &InFlight)> {
        self.0.iter().filter_map(|(uid, record)| Some((uid, record.in_flight.as_ref()?)))
    }

    pub fn denied(&self, uid: &str) -> Option<Denied> {
        self.0.get(uid)?.denied
    }

    /// Such a pod is left to its scheduler for a while, since Tenon's next binding would probably fail too.
    pub fn was_refused(&self, uid: &str) -> bool {
        self.0.get(uid).is_some_and(|record| record.refused_at.is_some())
    }

    pub fn note_sent(&mut self, uid: &Name, binding: InFlight) {
        self.0.entry(uid.clone()).or_default().in_flight = Some(binding);
    }

    pub fn note_denied(&mut self, uid: &Name, why: Denial, now: Timestamp) {
        let denied = &mut self.0.entry(uid.clone()).or_default().denied;
        let why = denied.map(|it| it.why).filter(|(last, _)| *last == why).unwrap_or((why, now));
        *denied = Some(Denied { first: denied.map_or(now, |it| it.first), last: now, why });
    }

    /// The pod's binding in flight, if it has one, has not been made.
    pub fn note_failed(&mut self, uid: &str, now: Timestamp) {
        let Some(record) = self.0.get_mut(uid) else { return };
        if record.in_flight.take().is_some_and(|binding| binding.sender != Sender::Scheduler) {
            record.refused_at = Some(now);
        }
    }

    pub fn remove(&mut self, uid: &str) -> Option<InFlight> {
        self.0.remove(uid)?.in_flight
    }

    /// Returns the UIDs of the pods whose binding is no longer expected.
    pub fn expire(&mut self, now: Timestamp) -> Vec<Name> {
        let mut expired = Vec::new();
        self.0.retain(|uid, Record { in_flight, denied, refused_at }| {
            if let Some(lost) = in_flight.take_if(|it| now.duration_since(it.at) > REQUEST_TIMEOUT) {
                *refused_at = (lost.sender != Sender::Scheduler).then_some(now).or(*refused_at);
                expired.push(uid.clone());
            }
            denied.take_if(|it| now.duration_since(it.last) > SCHEDULER_RETRY);
            refused_at.take_if(|at| now.duration_since(*at) > SCHEDULER_RETRY);
            in_flight.is_some() || denied.is_some() || refused_at.is_some()
        });
        expired
    }
}
