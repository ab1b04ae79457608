//! What Azure lately had no machine or no quota for, so that it is not asked again at once.

use std::time::{Duration, Instant};

use super::fault::{Fault, Shortage};
use crate::model::{Name, OfferingId, UnavailableOfferings};

/// Asking again costs one call.
pub const AFTER_REFUSAL: Duration = Duration::from_mins(3);
/// Asking again costs minutes, and if this ran out sooner a claim would never get past its first few candidates.
pub const AFTER_FAILURE: Duration = Duration::from_mins(30);

/// By offering, with an empty zone for all of them.
#[derive(Default)]
pub struct Shortages(UnavailableOfferings<OfferingId, Instant>);

impl Shortages {
    /// Keeps the fault if it is a shortage, and returns it in words either way.
    pub fn note(&mut self, offering: &OfferingId, fault: &Fault, now: Instant, lasts: Duration) -> String {
        let words = format!("{}: {fault}", offering.instance_type);
        let key = fault.shortage().map(|shortage| match shortage {
            Shortage::Offering => offering.clone(),
            Shortage::Size => in_all_zones(offering),
        });
        if let Some(key) = key {
            self.0.drop_expired(now);
            self.0.mark(key, words.as_str(), now + lasts);
        }
        words
    }

    /// Why the offering is unavailable, in Azure's words.
    pub fn cause(&self, offering: &OfferingId, now: Instant) -> Option<String> {
        self.0.cause(offering, now).or_else(|| self.0.cause(&in_all_zones(offering), now)).map(Name::to_string)
    }
}

fn in_all_zones(offering: &OfferingId) -> OfferingId {
    OfferingId { zone: Name::default(), ..offering.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_holds_in_every_zone_and_a_lack_of_machines_in_one_and_both_lapse() {
        let offering = |zone: &str, capacity_type: &str| OfferingId {
            instance_type: "A".into(),
            zone: zone.into(),
            capacity_type: capacity_type.into(),
        };
        let asked = [offering("1", "spot"), offering("2", "spot"), offering("1", "on-demand")];
        let cases = [
            ("QuotaExceeded", [true, true, false]),
            ("ZonalAllocationFailed", [true, false, false]),
            ("SubnetIsFull", [false; 3]),
        ];
        for (code, expected) in cases {
            let (mut shortages, now) = (Shortages::default(), Instant::now());
            shortages.note(&asked[0], &Fault::read(400, code.as_bytes()), now, AFTER_REFUSAL);
            assert_eq!(asked.each_ref().map(|it| shortages.cause(it, now).is_some()), expected, "{code}");
            assert_eq!(shortages.cause(&asked[0], now + AFTER_REFUSAL), None);
        }
    }
}
