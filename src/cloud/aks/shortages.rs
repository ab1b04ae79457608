//! What Azure lately had no machine or no quota for, so that it is not asked again at once.

use std::time::{Duration, Instant};

use super::fault::{Fault, Shortage};
use crate::model::{OfferingId, keys};

/// Asking again costs one call.
pub const AFTER_REFUSAL: Duration = Duration::from_mins(3);
/// Asking again costs minutes, and if this ran out sooner a claim would never get past its first few candidates.
pub const AFTER_FAILURE: Duration = Duration::from_mins(30);

#[derive(Default)]
pub struct Shortages(Vec<Noted>);

struct Noted {
    offering: OfferingId,
    shortage: Shortage,
    words: String,
    until: Instant,
}

impl Shortages {
    /// Keeps the fault if it is a shortage, and returns it in words either way.
    pub fn note(&mut self, offering: &OfferingId, fault: &Fault, now: Instant, lasts: Duration) -> String {
        let words = format!("{}: {fault}", offering.instance_type);
        if let Some(shortage) = fault.shortage() {
            self.0.retain(|noted| now < noted.until);
            self.0.push(Noted { offering: offering.clone(), shortage, words: words.clone(), until: now + lasts });
        }
        words
    }

    /// Why the offering is unavailable, in Azure's words.
    pub fn cause(&self, offering: &OfferingId, now: Instant) -> Option<String> {
        self.0.iter().rev().find(|noted| now < noted.until && noted.rules_out(offering)).map(|it| it.words.clone())
    }
}

impl Noted {
    fn rules_out(&self, other: &OfferingId) -> bool {
        let refused = &self.offering;
        let is_same_size = other.instance_type == refused.instance_type;
        other.capacity_type == refused.capacity_type
            && match self.shortage {
                // A pool in no zone may be put in any of them.
                Shortage::Offering => is_same_size && (other.zone == refused.zone || refused.zone == keys::NO_ZONE),
                Shortage::Size => is_same_size,
                Shortage::Quota => {
                    let ((family, cpus), (limited, too_many)) =
                        (split(&other.instance_type), split(&refused.instance_type));
                    family == limited && cpus >= too_many
                }
            }
    }
}

/// The name of a size without its count of CPUs, and that count. A quota counts the 8 of `Standard_E8-4s_v5`.
fn split(size: &str) -> ((&str, &str), u32) {
    let (start, rest) = size.split_at(size.find(|c: char| c.is_ascii_digit()).unwrap_or(size.len()));
    let cpus = rest.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse().ok());
    ((start, rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-')), cpus.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shortage_rules_out_what_it_shows_to_be_short_and_then_lapses() {
        let asked = [
            ("Standard_E8s_v5", "1", "spot"),
            ("Standard_E8s_v5", "2", "spot"),
            ("Standard_E16-4s_v5", "1", "spot"),
            ("Standard_E4s_v5", "1", "spot"),
            ("Standard_E16as_v5", "1", "spot"),
            ("Standard_E8s_v5", "1", "on-demand"),
        ]
        .map(|(size, zone, capacity_type)| OfferingId::new(size, zone, capacity_type));
        let cases = [
            ("QuotaExceeded", "1", 3),
            ("VMSizeNotSupported", "1", 2),
            ("AllocationFailed", keys::NO_ZONE, 2),
            ("ZonalAllocationFailed", "1", 1),
            ("SubnetIsFull", "1", 0),
        ];
        for (code, zone, how_many) in cases {
            let (mut shortages, now) = (Shortages::default(), Instant::now());
            let refused = OfferingId::new("Standard_E8s_v5", zone, "spot");
            shortages.note(&refused, &Fault::read(400, code.as_bytes()), now, AFTER_REFUSAL);
            let ruled_out = asked.iter().filter(|it| shortages.cause(it, now).is_some());
            assert!(ruled_out.eq(&asked[..how_many]), "{code}");
            assert_eq!(shortages.cause(&asked[0], now + AFTER_REFUSAL), None);
        }
    }
}
