//! Keeps the calls that come in bursts within EC2's rate limits, so that they wait here and are not throttled.
//!
//! EC2 has a token bucket for each action: 50 calls and 5 a second for one that changes something, and 100 and 20 for
//! one that reads. Tenon stays a little below, since calls do not arrive as evenly as they are sent.

use std::time::Duration;

use leaky_bucket::RateLimiter;

pub(super) struct Pace {
    pub fleets: RateLimiter,
    pub templates: RateLimiter,
    pub terminations: RateLimiter,
    /// This and the next share the bucket of `DescribeInstances`, and leave a quarter of it to the lists.
    pub lookups_by_token: RateLimiter,
    pub lookups_by_id: RateLimiter,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            fleets: bucket(45, 5),
            templates: bucket(45, 5),
            terminations: bucket(45, 5),
            lookups_by_token: bucket(45, 8),
            lookups_by_id: bucket(30, 7),
        }
    }
}

fn bucket(burst: usize, per_second: u32) -> RateLimiter {
    RateLimiter::builder().max(burst).initial(burst).refill(1).interval(Duration::from_secs(1) / per_second).build()
}
