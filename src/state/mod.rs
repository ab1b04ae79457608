//! Watch events in, a compact index kept, snapshots out. The server and the leader's loops meet here.

mod buffers;
mod catalogs;
mod claim_kinds;
mod cluster;
mod controllers;
mod dead_nodes;
mod fleet;
mod health;
mod history;
mod intake;
mod journal;
pub mod metrics;
mod mirror;
mod mirror_guards;
mod moves;
mod overlays;
mod pods;
mod readings;
mod repair;
mod report;
mod rivals;
mod roster;
mod second_scheduler;
mod setbacks;
#[cfg(test)]
mod simulation;
mod site;
mod snapshot;
mod storage;
mod survey;
mod usage;
mod watch;
mod what_if;
mod workloads;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use self::catalogs::Lessons;
pub use self::cluster::{Cluster, StoredPool};
pub use self::fleet::Machine;
pub use self::health::{Futility, Upkeep};
pub use self::journal::Journal;
use self::metrics::Metrics;
pub use self::mirror::{Defaults, Serves, watch_all};
pub use self::moves::Undone;
pub use self::repair::Repair;
pub use self::site::LAUNCH_FAILED;

pub struct State {
    cluster: Mutex<Cluster>,
    journal: Mutex<Journal>,
    pub signals: Arc<Signals>,
    pub metrics: Metrics,
}

/// Each wakes one loop.
#[derive(Debug, Default)]
pub struct Signals {
    /// A pod found no node, or there may be a new way to serve one.
    pub demand: Notify,
    /// See [`Cluster::take_changed_hosts`].
    pub hosts: Notify,
    /// A pool or claim may need a catalog that has not been fetched.
    pub settings: Notify,
}

/// Whether schedulers are taken to call the extender.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Steering {
    /// Assume so, until one binds a pod without asking
    #[default]
    Auto,
    On,
    Off,
}

impl State {
    pub fn new(steering: Steering) -> Self {
        let signals = Arc::<Signals>::default();
        let cluster = Mutex::new(Cluster::new(steering, signals.clone()));
        Self { cluster, journal: Mutex::default(), signals, metrics: Metrics::default() }
    }

    /// The scheduler waits on this lock, so hold it only to read or write memory. To walk the cluster, take a copy.
    pub fn lock(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock()
    }

    /// The cluster as it is now, to read for as long as it takes. Changes to it are lost.
    pub fn copy(&self) -> Cluster {
        self.lock().clone()
    }

    /// A plan takes the room of dormant slots to be free, so the board that it is entered on must have the same ones.
    pub fn copy_to_plan_on(&self) -> Cluster {
        let mut cluster = self.lock();
        cluster.board.refresh_slots();
        cluster.clone()
    }

    /// May be taken while the cluster is locked, but not the other way round.
    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock()
    }
}

/// Plans, or walks a copy of the cluster, without holding up the calls that are being served.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
