//! For the loops that every replica runs: backing off after a failure, and saying so once.

use std::time::Duration;

use tracing::{debug, warn};

use crate::cloud;
use crate::model::timing::CALL_BACKOFF;

#[derive(Debug, Default)]
pub(super) struct Retry {
    failures: u32,
    reported: String,
}

impl Retry {
    /// How long to pause after this outcome of an attempt to `act`, if it is a failure.
    pub fn after<T>(&mut self, act: &str, outcome: anyhow::Result<T>) -> Result<T, Duration> {
        let error = match outcome {
            Ok(value) => {
                *self = Self::default();
                return Ok(value);
            }
            Err(error) => error,
        };
        let message = describe(&error);
        if is_outage(&error) || message == self.reported {
            debug!("cannot {act}: {message}");
        } else {
            warn!("cannot {act}: {message}");
            self.reported = message;
        }
        self.failures += 1;
        Err(CALL_BACKOFF.jittered(self.failures - 1, &mut fastrand::Rng::new()).unsigned_abs())
    }

    /// Pauses if the attempt failed, and otherwise for `interval`.
    pub async fn pace(&mut self, act: &str, outcome: anyhow::Result<()>, interval: Duration) {
        let pause = self.after(act, outcome).map_or_else(|pause| pause.max(interval), |()| interval);
        // Even a sleep of no length waits for the timer's next tick.
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
    }
}

pub(super) async fn until_done<T, F: Future<Output = anyhow::Result<T>>>(act: &str, attempt: impl Fn() -> F) -> T {
    let mut retry = Retry::default();
    loop {
        match retry.after(act, attempt().await) {
            Ok(value) => return value,
            Err(pause) => tokio::time::sleep(pause).await,
        }
    }
}

pub(super) fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => status.message.clone(),
        _ => format!("{error:#}"),
    }
}

/// The watches and the provider's monitor each report an outage once, for everyone.
fn is_outage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(cloud::Error::is_passing)
        || matches!(error.downcast_ref(), Some(kube::Error::HyperError(_) | kube::Error::Service(_)))
}
