//! EC2's request rate limits, as its page "Request throttling" gives them: a token bucket for each action.

use std::collections::HashMap;
use std::time::Instant;

/// The size of a bucket, and how many tokens it gains in a second.
const READS: (f64, f64) = (100.0, 20.0);
const CHANGES: (f64, f64) = (50.0, 5.0);

/// By action: how many tokens were left, and when.
#[derive(Default)]
pub struct Limits(HashMap<String, (f64, Instant)>);

impl Limits {
    pub fn admit(&mut self, action: &str) -> bool {
        let (size, refill) = if action.starts_with("ec2:Describe") { READS } else { CHANGES };
        let (tokens, at) = self.0.entry(action.to_owned()).or_insert((size, Instant::now()));
        (*tokens, *at) = (size.min(*tokens + refill * at.elapsed().as_secs_f64()), Instant::now());
        let is_admitted = *tokens >= 1.0;
        *tokens -= f64::from(is_admitted);
        is_admitted
    }
}
