//! How far each scheduler has come, as its bindings show.
//!
//! kube-scheduler picks nodes quickly, and then sends the bindings in that order through a rate limit. In a burst they
//! are minutes late, and the pods look as unschedulable as ever meanwhile.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::Name;
use crate::model::timing::SLOT_IDLE_LIMIT;

/// A scheduler that keeps up binds a pod within this time.
const USUAL_DELAY: SignedDuration = SignedDuration::from_secs(1);
/// Pods name their schedulers freely, so the names are not kept for ever.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);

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

    /// Whether the scheduler may have picked a node for a pod that has waited since this time, and be late to bind it.
    pub fn may_be_late(&self, scheduler: &Name, waiting_since: Timestamp, now: Timestamp) -> bool {
        let is_still_to_come = |it: &Progress| {
            it.reached.duration_since(waiting_since) < USUAL_DELAY
                && now.duration_since(waiting_since.max(it.last_binding)) < SLOT_IDLE_LIMIT
        };
        now.duration_since(waiting_since) >= USUAL_DELAY && self.0.get(scheduler).is_some_and(is_still_to_come)
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.0.retain(|_, progress| now.duration_since(progress.last_binding) < KEPT_FOR);
    }
}
