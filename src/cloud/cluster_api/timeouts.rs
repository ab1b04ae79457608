//! The templates whose Machines have lately not come in time.
//!
//! Tenon avoids an offering for a few minutes after a shortage. Where it takes a quarter of an hour to find one out, pods would
//! go back and forth between two such templates and never reach a third.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use crate::model::{InstanceType, Name, Offering};

/// A template is passed over for as long as so many others could take to time out.
const TIMEOUTS_PASSED_OVER: i32 = 3;

/// By MachineDeployment: until when it is passed over.
#[derive(Default)]
pub struct Timeouts(Mutex<HashMap<Name, Timestamp>>);

impl Timeouts {
    pub fn note(&self, deployment: &str, timeout: SignedDuration, now: Timestamp) {
        let until = now.checked_add(timeout.saturating_mul(TIMEOUTS_PASSED_OVER)).unwrap_or(Timestamp::MAX);
        self.0.lock().insert(deployment.into(), until);
    }

    /// Makes their offerings unavailable, unless that would leave none.
    pub fn pass_over(&self, types: &mut [InstanceType], now: Timestamp) {
        let mut timed_out = self.0.lock();
        timed_out.retain(|_, until| now < *until);
        let is_in_time = |it: &Offering| it.reservation.as_ref().is_none_or(|name| !timed_out.contains_key(name));
        if types.iter().flat_map(|it| &it.offerings).any(|it| is_in_time(it) && it.count != Some(0)) {
            types.iter_mut().flat_map(|it| &mut it.offerings).for_each(|it| it.available = is_in_time(it));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_templates_that_time_out_leave_the_third_its_turn_and_three_leave_all_theirs() {
        let (timeouts, at) = (Timeouts::default(), |minute: i64| Timestamp::constant(60 * minute, 0));
        let available = |minute| {
            let offering =
                |name: &str| Offering { reservation: Some(name.into()), available: true, ..Offering::default() };
            let mut types =
                [InstanceType { offerings: ["a", "b", "c"].map(offering).into(), ..InstanceType::default() }];
            timeouts.pass_over(&mut types, at(minute));
            types[0].offerings.iter().map(|it| it.available).collect::<Vec<_>>()
        };
        timeouts.note("a", SignedDuration::from_mins(15), at(15));
        timeouts.note("b", SignedDuration::from_mins(15), at(30));
        assert_eq!(available(30), [false, false, true]);
        timeouts.note("c", SignedDuration::from_mins(15), at(45));
        assert_eq!((available(45), available(61)), (vec![true; 3], vec![true, false, false]));
    }
}
