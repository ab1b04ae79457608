//! Warnings about calls that are repeated in the background, and that would otherwise fill the log.

use std::collections::HashSet;
use std::fmt::Display;

use parking_lot::Mutex;
use tracing::warn;

/// The subjects that have been warned of.
#[derive(Default)]
pub(super) struct Troubles(Mutex<HashSet<String>>);

impl Troubles {
    /// Warns once, until that has worked again.
    pub fn report<T>(&self, trouble: &str, outcome: &Result<T, impl Display>) {
        let mut troubles = self.0.lock();
        match outcome {
            Ok(_) => drop(troubles.remove(trouble)),
            Err(error) if troubles.insert(trouble.to_owned()) => warn!("{trouble}: {error}"),
            Err(_) => {}
        }
    }
}
