//! The instances that have failed one claim. An attempt can take longer than the cluster avoids an offering, so without
//! this a claim would never get past its first few.

use jiff::Timestamp;

use crate::model::timing::OFFERING_UNAVAILABLE_FOR;
use crate::model::{Instance, Shortages};

/// One round through the claim's offerings.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Attempts {
    failed: Shortages,
    has_other_cause: bool,
    last_at: Timestamp,
}

impl Attempts {
    pub fn note(&mut self, instance: &Instance, now: Timestamp) {
        self.failed.insert(instance.offering.clone(), instance.trouble().into());
        self.has_other_cause |= !instance.may_show_shortage();
        self.last_at = now;
    }

    /// The offerings that have failed in this round.
    pub fn failed(&self) -> &Shortages {
        &self.failed
    }

    pub fn were_all_shortages(&self) -> bool {
        !self.has_other_cause
    }

    /// For when no offering is left. Returns whether the failed ones may now be tried again.
    pub fn begin_next_round(&mut self, now: Timestamp) -> bool {
        let is_due = !self.failed.is_empty() && now.duration_since(self.last_at) >= OFFERING_UNAVAILABLE_FOR;
        if is_due {
            *self = Self::default();
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Failure, InstanceState, OfferingId};

    fn failed_in(zone: &str, is_shortage: bool) -> Instance {
        Instance {
            state: InstanceState::Failed,
            offering: OfferingId { zone: zone.into(), ..OfferingId::default() },
            failure: Some(Failure { message: "broken".into(), is_shortage }),
            ..Instance::default()
        }
    }

    #[test]
    fn a_round_keeps_every_failure_however_long_it_takes() {
        let (mut attempts, at) = (Attempts::default(), |minutes: i64| Timestamp::from_second(60 * minutes).unwrap());
        attempts.note(&failed_in("1", false), at(10));
        attempts.note(&failed_in("2", true), at(60));
        assert!(!attempts.begin_next_round(at(62)));
        assert_eq!((attempts.failed().len(), attempts.were_all_shortages()), (2, false));
        assert!(attempts.begin_next_round(at(63)) && !attempts.begin_next_round(at(70)));
        assert_eq!((attempts.failed().len(), attempts.were_all_shortages()), (0, true));
    }
}
