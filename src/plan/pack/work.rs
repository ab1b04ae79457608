//! Work is counted in steps and not in time, so that the same input gives the same answer on any machine.

use fastrand::Rng;

use crate::plan::WorkLimit;

/// A saving of less than this share of the whole is not progress.
pub const LEAST_PROGRESS: f64 = 5e-4;

/// The steps that are left, and random numbers that are the same on every run.
pub struct Work {
    pub steps: u64,
    pub rng: Rng,
}

impl Work {
    pub fn new(limit: WorkLimit) -> Self {
        Self { steps: limit.steps, rng: Rng::with_seed(0) }
    }

    pub fn spend(&mut self, steps: usize) {
        self.steps = self.steps.saturating_sub(steps as u64);
    }

    pub fn is_spent(&self) -> bool {
        self.steps == 0
    }

    /// Lets `task` use at most a share of what is left.
    pub fn with_share<T>(&mut self, share: f64, task: impl FnOnce(&mut Self) -> T) -> T {
        let held_back = self.steps.min((self.steps as f64 * (1.0 - share)) as u64);
        self.steps -= held_back;
        let result = task(self);
        self.steps += held_back;
        result
    }
}

/// Ends a search when it has gone so many tries or so many steps without progress.
pub struct StallLimit {
    tries: usize,
    steps: u64,
    /// The cost, and the steps that were left, when the search last made progress.
    mark: (f64, u64),
    idle_tries: usize,
}

impl StallLimit {
    pub fn new(tries: usize, steps: u64) -> Self {
        Self { tries, steps, mark: (f64::INFINITY, 0), idle_tries: 0 }
    }

    /// Whether the search should try once more, given the best cost so far.
    pub fn allows_another_try(&mut self, cost: f64, work: &Work) -> bool {
        self.idle_tries += 1;
        if cost < self.mark.0 * (1.0 - LEAST_PROGRESS) {
            (self.mark, self.idle_tries) = ((cost, work.steps), 0);
        }
        !work.is_spent() && self.idle_tries < self.tries && self.mark.1 - work.steps < self.steps
    }
}
