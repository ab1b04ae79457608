//! A common clock for loops that poll. On a settled cluster, waking the process is most of what they cost.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// How long until the next multiple of `period`, when other loops wake too.
pub(super) fn until_tick(period: Duration) -> Duration {
    period - Duration::from_nanos_u128(START.elapsed().as_nanos() % period.as_nanos())
}
