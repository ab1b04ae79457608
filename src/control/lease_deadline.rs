//! Until when this replica may act as the leader.
//!
//! A process that was paused wakes all its tasks at once, and any of them may run before the one that renews the Lease.
//! So each of the leader's tasks looks at the clock before it takes another step.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Clone, Debug, Default)]
pub(super) struct LeaseDeadline(Arc<Mutex<Option<Instant>>>);

impl LeaseDeadline {
    pub fn begin(&self, end: Instant) {
        *self.0.lock() = Some(end);
    }

    /// Does nothing once it has ended, since a task that has seen that is never woken again.
    pub fn extend(&self, end: Instant) {
        let mut held = self.0.lock();
        *held = held.filter(|until| Instant::now() < *until).map(|_| end);
    }

    pub fn end(&self) {
        *self.0.lock() = None;
    }

    /// `None` if it has ended.
    pub fn ends_at(&self) -> Option<Instant> {
        self.0.lock().filter(|until| Instant::now() < *until)
    }

    /// Stands still from the moment that the deadline passes. Whoever spawned it is about to drop it.
    pub fn bound<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let deadline = self.clone();
        async move {
            let mut work = pin!(work);
            poll_fn(|waker| if deadline.ends_at().is_some() { work.as_mut().poll(waker) } else { Poll::Pending }).await
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::channel::oneshot;
    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn work_that_becomes_ready_after_the_end_does_not_run_even_if_a_late_renewal_succeeds() {
        let (deadline, far) = (LeaseDeadline::default(), Instant::now() + Duration::from_hours(1));
        deadline.begin(far);
        assert!(deadline.bound(async { true }).await);

        let (wake, woken) = oneshot::channel();
        let mut work = pin!(deadline.bound(woken));
        assert!(poll!(&mut work).is_pending());
        deadline.extend(Instant::now());
        deadline.extend(far);
        wake.send(()).unwrap();
        assert!(poll!(&mut work).is_pending());
    }
}
