//! The provider, with its calls limited, its errors counted and its outages reported once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::{info, warn};

use crate::api::report::Check;
use crate::cloud::{Error, LaunchRequest, Provider};
use crate::model::{Catalog, ClassRef, Instance, Pool, Settings};
use crate::state::State;

/// Of launches, of lookups and of deletions. Each kind has its own line, and lists wait in none, so that a burst of
/// launches holds up no interruption.
const CONCURRENT_CALLS: usize = 32;
/// A provider that fails now and then is having one outage, not many.
const RECOVERY: Duration = Duration::from_secs(10);

pub(super) struct Monitored {
    provider: Arc<dyn Provider>,
    launches: Semaphore,
    lookups: Semaphore,
    deletions: Semaphore,
    state: Arc<State>,
    /// While there is an outage.
    last_failure: Mutex<Option<Instant>>,
}

impl Monitored {
    pub fn new(provider: Arc<dyn Provider>, state: Arc<State>) -> Self {
        let [launches, lookups, deletions] = [CONCURRENT_CALLS; 3].map(Semaphore::new);
        Self { provider, launches, lookups, deletions, state, last_failure: Mutex::default() }
    }

    async fn call<T>(&self, method: &str, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let began = Timestamp::now();
        let outcome = call.await;
        self.state.metrics.karpenter.count_call(method, Timestamp::now().duration_since(began), outcome.is_err());
        let mut last_failure = self.last_failure.lock();
        if let Some(error) = outcome.as_ref().err().filter(|error| error.is_passing()) {
            if last_failure.replace(Instant::now()).is_none() {
                warn!("{error}; retrying");
            }
        } else if last_failure.take_if(|at| at.elapsed() > RECOVERY).is_some() {
            info!("the provider answers again");
        }
        outcome
    }

    /// A call that is made again and again, and so tells whether the provider is in order.
    async fn read<T>(&self, method: &'static str, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let outcome = self.call(method, call).await;
        self.state.journal().provider.insert(method, outcome.as_ref().map(drop).map_err(Error::to_string));
        outcome
    }
}

#[async_trait]
impl Provider for Monitored {
    fn serves(&self, class: &ClassRef) -> bool {
        self.provider.serves(class)
    }

    fn add_defaults(&self, pool: &mut Pool) {
        self.provider.add_defaults(pool);
    }

    fn instance_label(&self) -> Option<&str> {
        self.provider.instance_label()
    }

    async fn catalog(&self, settings: &Settings) -> Result<Catalog, Error> {
        self.read("GetInstanceTypes", self.provider.catalog(settings)).await
    }

    async fn launch(&self, request: &LaunchRequest) -> Result<Instance, Error> {
        let _permit = self.launches.acquire().await;
        let outcome = self.call("Create", self.provider.launch(request)).await;
        if let Some((error, best)) =
            outcome.as_ref().err().filter(|it| !it.is_passing()).zip(request.candidates.first())
        {
            let reason = if matches!(error, Error::Refused(_)) { "Refused" } else { "InsufficientCapacity" };
            self.state.metrics.karpenter.count_launch_failure(best, reason);
        }
        outcome
    }

    async fn list(&self) -> Result<Vec<Instance>, Error> {
        self.read("List", self.provider.list()).await
    }

    async fn get(&self, id: &str) -> Result<Option<Instance>, Error> {
        let _permit = self.lookups.acquire().await;
        self.call("Get", self.provider.get(id)).await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        let _permit = self.deletions.acquire().await;
        self.call("Delete", self.provider.delete(id)).await
    }

    async fn dry_run(&self, request: &LaunchRequest) -> Result<Vec<String>, Error> {
        self.provider.dry_run(request).await
    }

    async fn checks(&self, acts: bool) -> Vec<Check> {
        self.provider.checks(acts).await
    }

    async fn news(&self) {
        self.provider.news().await;
    }

    async fn lead(&self) {
        self.provider.lead().await;
    }
}
