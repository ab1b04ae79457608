//! How far each scheduler has come, as its bindings show.
//!
//! kube-scheduler picks nodes quickly, and then sends the bindings in that order through a rate limit. In a burst they
//! are minutes late, and the pods look as unschedulable as ever meanwhile.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::Name;
use crate::model::timing::RESERVATION_LIFETIME;

/// By the scheduler's name.
#[derive(Clone, Debug, Default)]
pub(super) struct Bindings(BTreeMap<Name, Progress>);

#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    last_binding: Timestamp,
    /// The latest time at which a pod that has been bound since was seen to be waiting for its turn.
    reached: Timestamp,
}

impl Bindings {
    pub fn note(&mut self, scheduler: &Name, waiting_since: Timestamp, now: Timestamp) {
        let progress = self.0.entry(scheduler.clone()).or_default();
        *progress = Progress { last_binding: now, reached: progress.reached.max(waiting_since) };
    }

    /// For how long the scheduler has passed over a pod that it could have bound from this time on: it has either
    /// bound nothing for so long, or bound a pod that came so much later.
    pub fn passed_over_for(&self, scheduler: &Name, bindable_since: Timestamp, now: Timestamp) -> SignedDuration {
        let Progress { last_binding, reached } = self.0.get(scheduler).copied().unwrap_or_default();
        now.duration_since(bindable_since.max(last_binding)).max(reached.duration_since(bindable_since))
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.0.retain(|_, progress| now.duration_since(progress.last_binding) < RESERVATION_LIFETIME);
    }
}
