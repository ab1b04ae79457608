//! Pauses that double with each failure.

use jiff::SignedDuration;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: SignedDuration,
    pub longest: SignedDuration,
}

impl Backoff {
    /// The pause after a failure that came after so many others in a row.
    pub fn pause(self, earlier_failures: u32) -> SignedDuration {
        self.first.saturating_mul(2_i32.saturating_pow(earlier_failures)).min(self.longest)
    }

    /// The same, give or take a quarter, so that what failed together is not tried again together.
    pub fn jittered(self, earlier_failures: u32, rng: &mut fastrand::Rng) -> SignedDuration {
        self.pause(earlier_failures) * rng.i32(75..=125) / 100
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_however_many_failures_there_are() {
        let backoff = Backoff { first: SignedDuration::from_secs(15), longest: SignedDuration::from_mins(2) };
        assert_eq!(
            [0, 1, 2, 3, 4, u32::MAX].map(|failures| backoff.pause(failures).as_secs()),
            [15, 30, 60, 120, 120, 120]
        );
    }
}
