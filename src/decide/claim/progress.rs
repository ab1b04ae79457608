//! Whether a drain is getting anywhere.

use jiff::{SignedDuration, Timestamp};

use crate::model::{Pod, Stall};

/// Waiting for a successor is part of any drain, so it is reported only once no pod has left for this long.
const WORTH_REPORTING: SignedDuration = SignedDuration::from_secs(20);
const SLOW_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// For obstacles that do not pass by themselves.
const HELD_LIMIT: SignedDuration = SignedDuration::from_mins(1);
/// For obstacles that may. A Deployment gives its own rollout as long by default.
const WAIT_LIMIT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Progress {
    /// How many steps the node's pods still had to take at the last look.
    steps_left: Option<usize>,
    /// When a pod last took a step, or else when this leader first looked.
    advanced_at: Option<Timestamp>,
    has_advanced: bool,
    pub hindrance: Option<Hindrance>,
}

/// What keeps all of the pods whose turn it is, while none is terminating.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hindrance {
    /// Something that may pass by itself, such as a successor that is not ready yet.
    Passing,
    Lasting,
}

impl Progress {
    /// Only what the watch shows counts, since an eviction that was sent may be refused.
    pub fn note(&mut self, pods: &[Pod], now: Timestamp) {
        let steps = |pod: &Pod| {
            if pod.deleted_at.is_some() { 1 } else { 3 - usize::from(pod.eviction.detached_from.is_some()) }
        };
        let left = pods.iter().map(steps).sum();
        if self.steps_left.replace(left).is_some_and(|before| left < before) {
            (self.advanced_at, self.has_advanced) = (Some(now), true);
        }
        self.advanced_at.get_or_insert(now);
    }

    pub fn is_worth_reporting(&self, now: Timestamp) -> bool {
        self.still_for(now) > WORTH_REPORTING
    }

    /// `stored` is what the claim says, which stands until this leader has seen the drain advance.
    pub fn stall(&self, stored: Option<Stall>, now: Timestamp) -> Option<Stall> {
        let still_for = self.still_for(now);
        let seen = match self.hindrance {
            Some(Hindrance::Lasting) if still_for > HELD_LIMIT => Some(Stall::Stuck),
            Some(Hindrance::Passing) if still_for > WAIT_LIMIT => Some(Stall::Stuck),
            _ => (still_for > SLOW_AFTER).then_some(Stall::Slow),
        };
        seen.max(stored.filter(|_| !self.has_advanced || still_for > HELD_LIMIT))
    }

    fn still_for(&self, now: Timestamp) -> SignedDuration {
        self.advanced_at.map_or(SignedDuration::ZERO, |at| now.duration_since(at))
    }
}
