//! What the watches, the server and the loops of one process share.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::cluster::{Cluster, ClusterCopy};
use crate::decide::Config;
use crate::report::{Journal, Metrics};
use crate::store::{Change, Event};

pub struct State {
    pub config: Arc<Config>,
    cluster: Mutex<Cluster>,
    journal: Mutex<Journal>,
    pub metrics: Metrics,
    /// Wakes the executor when a task falls due sooner than it was.
    pub task_due: Notify,
    /// Wakes the loop that fetches catalogs.
    pub catalog_wanted: Notify,
    /// Wakes the loop that compares the fleet with a fresh plan. With the next it says that the journal has the answer.
    pub fresh_plan_wanted: Notify,
    pub fresh_plan_answered: Notify,
}

impl State {
    pub fn new(config: Config) -> Self {
        let (journal, metrics, task_due, catalog_wanted, fresh_plan_wanted, fresh_plan_answered) = Default::default();
        let cluster = Cluster::new(config);
        Self {
            config: cluster.view().config.clone(),
            cluster: Mutex::new(cluster),
            journal,
            metrics,
            task_due,
            catalog_wanted,
            fresh_plan_wanted,
            fresh_plan_answered,
        }
    }

    pub fn apply(&self, event: Event) {
        let changes = self.change(|cluster, now| cluster.apply(event, now));
        if changes.iter().any(|change| matches!(change, Change::CatalogWanted)) {
            self.catalog_wanted.notify_one();
        }
    }

    /// The scheduler waits while `change` runs, so it may only read and write memory.
    pub fn change<T>(&self, change: impl FnOnce(&mut Cluster, Timestamp) -> T) -> T {
        let mut cluster = self.cluster.lock();
        let was_due = cluster.next_due();
        let outcome = change(&mut cluster, Timestamp::now());
        if cluster.next_due().is_some_and(|due| was_due.is_none_or(|was_due| due < was_due)) {
            self.task_due.notify_one();
        }
        outcome
    }

    /// The scheduler waits while `read` runs. To walk the cluster, take a copy.
    pub fn read<T>(&self, read: impl FnOnce(&Cluster) -> T) -> T {
        read(&self.cluster.lock())
    }

    pub fn copy(&self) -> ClusterCopy {
        self.read(|cluster| cluster.copy(Timestamp::now()))
    }

    /// May be taken while the cluster is locked, but not the other way round.
    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock()
    }

    /// Makes a report from copies, so that nothing waits for it.
    pub fn report<T>(&self, report: impl FnOnce(&ClusterCopy, &Journal) -> T) -> T {
        let journal = self.journal().clone();
        report(&self.copy(), &journal)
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
