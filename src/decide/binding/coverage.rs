//! Whether every binding passes through the webhook. Only then does the leader know which room is free.

use jiff::{SignedDuration, Timestamp};

use crate::api::lease::SteeredBy;
use crate::model::Backoff;

/// For how long Tenon places no pod after a binding that the webhook did not see. An API server that reaches Tenon only
/// now and then makes the pauses grow.
const PAUSES: Backoff = Backoff { first: SignedDuration::from_secs(5), longest: SignedDuration::from_mins(10) };
/// Through a pause up to this long the webhook goes on denying, and plans count on being followed.
const SHORT_PAUSE: SignedDuration = SignedDuration::from_secs(30);
/// A new leader's watch may show for this long the bindings that its predecessor saw, or that nobody could.
const HANDOVER: SignedDuration = SignedDuration::from_secs(10);
/// A call that was passed on to the last leader may still time out, and be allowed uncounted.
const LAST_CALLS_END: SignedDuration = SignedDuration::from_secs(2);
const ASK_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    right: Right,
    has_been_called: bool,
    /// Whether a binding has got past the webhook since that last saw one.
    is_bypassed: bool,
    pause: Option<Pause>,
    /// When this leader took over from one that steered by binding.
    handed_over_at: Option<Timestamp>,
}

/// Whether Tenon's role lets it create bindings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Right {
    #[default]
    Unknown,
    /// It did a moment ago, and that counts until the API server has been asked again.
    Presumed,
    Granted,
    DeniedAt(Timestamp),
}

#[derive(Clone, Copy, Debug)]
struct Pause {
    since: Timestamp,
    until: Timestamp,
    /// How many pauses in a row came before this one.
    earlier: u32,
}

/// Why Tenon cannot steer by binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    TurnedOff,
    NoRight,
    /// The last binding did not pass through the webhook.
    Bypassed,
    /// Some bindings pass through it, and others do not.
    Unreliable,
}

impl Coverage {
    pub(super) fn after(before: Option<SteeredBy>, now: Timestamp) -> Self {
        Self {
            is_bypassed: before == Some(SteeredBy::Slack),
            handed_over_at: (before == Some(SteeredBy::Binding)).then_some(now),
            right: if before == Some(SteeredBy::Binding) { Right::Presumed } else { Right::Unknown },
            ..Self::default()
        }
    }

    pub fn gap(&self, now: Timestamp) -> Option<Gap> {
        let is_long = |pause: Pause| now < pause.until && pause.until.duration_since(pause.since) > SHORT_PAUSE;
        match self.right {
            Right::Unknown | Right::DeniedAt(_) => Some(Gap::NoRight),
            _ if self.is_bypassed => Some(Gap::Bypassed),
            _ => self.pause.is_some_and(is_long).then_some(Gap::Unreliable),
        }
    }

    /// Whether Tenon may bind and redirect pods now.
    pub(super) fn allows_placing(&self, now: Timestamp) -> bool {
        self.has_been_called
            && self.gap(now).is_none()
            && self.pause.is_none_or(|pause| pause.until <= now)
            && self.handed_over_at.is_none_or(|at| at + LAST_CALLS_END <= now)
    }

    /// Whether a binding has reached this leader's webhook or the last one's. Until then, plans only presume that one will.
    pub fn is_proven(&self) -> bool {
        self.has_been_called || self.handed_over_at.is_some()
    }

    /// When to ask the API server for the right to bind. `None` once it has granted that.
    pub(super) fn next_question(&self) -> Option<Timestamp> {
        match self.right {
            Right::Unknown | Right::Presumed => Some(Timestamp::MIN),
            Right::DeniedAt(at) => Some(at + ASK_AGAIN_AFTER),
            Right::Granted => None,
        }
    }

    pub(super) fn note_right(&mut self, is_granted: bool, now: Timestamp) {
        self.right = if is_granted { Right::Granted } else { Right::DeniedAt(now) };
    }

    /// A binding was forbidden, which may have been an admission policy's doing or the role's.
    pub(super) fn doubt_right(&mut self) {
        if self.right == Right::Granted {
            self.right = Right::Presumed;
        }
    }

    /// The webhook has seen a scheduler's binding.
    pub(super) fn note_call(&mut self) {
        (self.has_been_called, self.is_bypassed) = (true, false);
    }

    /// The watch has shown a binding that the webhook did not let through.
    pub(super) fn note_unseen(&mut self, now: Timestamp) {
        let (since, earlier) = match self.pause {
            Some(pause) if now < pause.until => (pause.since, pause.earlier),
            Some(pause) if self.is_bypassed => (now, pause.earlier),
            Some(pause) if now.duration_since(pause.until) < PAUSES.longest => (now, pause.earlier + 1),
            _ => (now, 0),
        };
        self.pause = Some(Pause { since, until: now + PAUSES.pause(earlier), earlier });
        self.has_been_called = false;
        self.is_bypassed |= self.handed_over_at.is_none_or(|at| at + HANDOVER <= now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn working() -> Coverage {
        let mut coverage = Coverage::default();
        coverage.note_right(true, at(0));
        coverage.note_call();
        coverage
    }

    #[test]
    fn placing_resumes_only_after_both_a_pause_and_a_binding_that_was_seen() {
        let mut coverage = working();
        coverage.note_unseen(at(10));
        assert_eq!((coverage.allows_placing(at(100)), coverage.gap(at(100))), (false, Some(Gap::Bypassed)));
        coverage.note_call();
        assert_eq!((coverage.allows_placing(at(11)), coverage.gap(at(11))), (false, None));
        assert!(coverage.allows_placing(at(15)));
    }

    #[test]
    fn a_webhook_that_sees_only_some_bindings_is_given_up_whether_they_are_frequent_or_rare() {
        for interval in [1, 100] {
            let mut coverage = working();
            for round in 1..=40 {
                coverage.note_unseen(at(round * interval));
                coverage.note_call();
            }
            assert_eq!(coverage.gap(at(40 * interval + 1)), Some(Gap::Unreliable), "every {interval} s");
            assert!(coverage.allows_placing(at(40 * interval + 600)));
        }
    }

    #[test]
    fn a_new_leader_starts_from_what_the_last_one_found() {
        let mut coverage = Coverage::after(Some(SteeredBy::Binding), at(0));
        coverage.note_unseen(at(1));
        assert_eq!((coverage.gap(at(20)), coverage.allows_placing(at(20))), (None, false));

        let mut coverage = Coverage::after(Some(SteeredBy::Slack), at(0));
        coverage.note_right(true, at(0));
        assert_eq!(coverage.gap(at(1)), Some(Gap::Bypassed));
    }
}
