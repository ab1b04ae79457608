//! Failures of one thing in a row, and the pauses that follow from them.

use jiff::{SignedDuration, Timestamp};

use crate::model::Backoff;
use crate::model::timing::USELESS_NODE_BACKOFF;

#[derive(Clone, Debug, Default)]
pub struct Failures {
    count: u32,
    pauses: u32,
    last_at: Timestamp,
    paused_until: Timestamp,
}

/// How one kind of failure is backed off.
#[derive(Clone, Copy)]
pub struct Rule {
    backoff: Backoff,
    /// The pauses start with this many failures in a row.
    pauses_from: u32,
    /// A failure this long after the last one, or after the end of its pause, is the first again.
    forgotten_after: SignedDuration,
}

pub const REFUSAL: Rule = Rule {
    backoff: Backoff { first: SignedDuration::from_secs(15), longest: SignedDuration::from_mins(2) },
    pauses_from: 1,
    forgotten_after: SignedDuration::from_secs(90),
};
/// A shortage is first met by trying other offerings.
pub const SHORTAGE: Rule = Rule { pauses_from: 3, ..REFUSAL };
pub const USELESS: Rule =
    Rule { backoff: USELESS_NODE_BACKOFF, pauses_from: 1, forgotten_after: USELESS_NODE_BACKOFF.longest };
pub const LATE: Rule = Rule { pauses_from: u32::MAX, ..USELESS };

impl Failures {
    /// `began` is when the launch that failed was planned. The launches of one plan fail together, and count once.
    pub fn add(&mut self, rule: Rule, began: Timestamp, now: Timestamp) {
        if began < self.last_at {
            return;
        }
        if self.is_forgotten(rule, now) {
            *self = Self::default();
        }
        (self.count, self.last_at) = (self.count + 1, now);
        if self.count >= rule.pauses_from {
            self.paused_until = now + rule.backoff.pause(self.pauses);
            self.pauses += 1;
        }
    }

    pub fn is_forgotten(&self, rule: Rule, now: Timestamp) -> bool {
        now.duration_since(self.last_at.max(self.paused_until)) > rule.forgotten_after
    }

    pub fn is_paused(&self, now: Timestamp) -> bool {
        self.paused_until > now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(1000 + seconds).unwrap()
    }

    #[test]
    fn only_shortages_of_successive_plans_bring_a_pause() {
        let mut failures = Failures::default();
        for (began, now) in [(0, 1), (0, 1), (0, 2), (0, 2), (3, 4)] {
            failures.add(SHORTAGE, at(began), at(now));
        }
        assert!(!failures.is_paused(at(4)));
        failures.add(SHORTAGE, at(5), at(6));
        assert!(failures.is_paused(at(7)));
    }

    #[test]
    fn pauses_double_up_to_a_limit() {
        for (rule, pauses) in [(REFUSAL, [15, 30, 60, 120, 120, 120]), (USELESS, [120, 240, 480, 960, 1920, 3600])] {
            let (mut failures, mut now) = (Failures::default(), 0);
            for expected in pauses {
                failures.add(rule, at(now), at(now));
                let pause = (0..).find(|seconds| !failures.is_paused(at(now + seconds))).unwrap();
                assert_eq!(pause, expected);
                now += pause;
            }
        }
    }
}
