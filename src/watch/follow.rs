//! Feeds one kind of object to the Store, through relists and outages.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use jiff::SignedDuration;
use kube::api::ListParams;
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tracing::{debug, info, warn};

use crate::api;
use crate::model::{Backoff, Name};
use crate::state::State;
use crate::store::{Event, Kind, WatchState, namespaced};

/// A page is held both as text and parsed, and a node can take 20 kB.
const PAGE_SIZE: u32 = 200;
const BACKOFF: Backoff = Backoff { first: SignedDuration::from_millis(500), longest: SignedDuration::from_secs(8) };
/// A watch that has resumed sends what was missed at once.
const CAUGHT_UP_AFTER: Duration = Duration::from_secs(2);
/// How often to look for a custom resource that is not installed, or ask again for an optional kind.
const UNLISTED_RETRY: Duration = Duration::from_secs(5);
/// An API server that is starting forbids everything for a moment, so one refusal does not show that a right is missing.
const REFUSALS_BEFORE_WARNING: u64 = 3;

/// What an object comes to. `None` if it is none that Tenon follows. After an error the last readable version goes on
/// counting, since what it describes is still there.
pub(super) type Reading = Result<Option<Event>, api::Error>;
type Read<K> = Box<dyn Fn(Name, &K) -> Reading + Send + Sync>;

pub(super) struct Watches {
    state: Arc<State>,
    /// How many of the watches are broken.
    broken: Arc<AtomicUsize>,
    tasks: Vec<BoxFuture<'static, ()>>,
}

impl Watches {
    pub fn new(state: &Arc<State>) -> Self {
        Self { state: state.clone(), broken: Arc::default(), tasks: Vec::new() }
    }

    /// `read` is given the object's key, and runs outside the lock.
    pub fn add<K>(&mut self, kind: Kind, api: Api<K>, read: impl Fn(Name, &K) -> Reading + Send + Sync + 'static)
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        self.state.apply(Event::Watch(kind, WatchState::Behind));
        let (state, broken, read) = (self.state.clone(), self.broken.clone(), Box::new(read));
        let watch = Watch { kind, state, broken, api, read, unreadable: HashMap::new(), failures: 0, refusals: 0 };
        self.tasks.push(watch.run().boxed());
    }

    pub fn into_tasks(self) -> Vec<BoxFuture<'static, ()>> {
        self.tasks
    }
}

struct Watch<K> {
    kind: Kind,
    state: Arc<State>,
    broken: Arc<AtomicUsize>,
    api: Api<K>,
    read: Read<K>,
    /// What has been said about objects that cannot be read.
    unreadable: HashMap<Name, api::Error>,
    /// How many attempts have failed in this outage, and how many of them were forbidden.
    failures: u32,
    refusals: u64,
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watch<K> {
    async fn run(mut self) {
        loop {
            let Err(error) = self.follow().await else { continue };
            match &error {
                watcher::Error::InitialListFailed(kube::Error::Api(status)) if self.does_without(status.code) => {
                    debug!(kind = %self.kind, "going on without: {}", status.message);
                    // Claims are kept when their kind is not served, since their instances run on.
                    let stale = if matches!(self.kind, Kind::Claim(_)) { HashSet::new() } else { self.stored_keys() };
                    self.finish_list(stale, WatchState::Unlisted);
                    tokio::time::sleep(UNLISTED_RETRY).await;
                }
                _ => self.pause_after(&error).await,
            }
        }
    }

    async fn pause_after(&mut self, error: &watcher::Error) {
        let is_expired = matches!(error, watcher::Error::WatchError(status) if status.code == 410);
        let pause = if is_expired { Duration::ZERO } else { self.report(error) };
        self.state.apply(Event::Watch(self.kind, WatchState::Behind));
        tokio::time::sleep(pause).await;
    }

    /// Without the controllers that own pods, a drain counts against the pods that it has seen.
    fn does_without(&self, code: u16) -> bool {
        code == 404 || code == 403 && self.kind.is_pod_owner() && self.refusals >= REFUSALS_BEFORE_WARNING
    }

    /// One outage breaks every watch, so only the first to notice speaks. Each names a right that it lacks.
    fn report(&mut self, error: &watcher::Error) -> Duration {
        if let watcher::Error::InitialListFailed(kube::Error::Api(status)) = error
            && status.code == 403
        {
            self.refusals += 1;
            if self.refusals == REFUSALS_BEFORE_WARNING {
                warn!(kind = %self.kind, "Tenon's role lacks a right: {}", status.message);
            }
        }
        if self.failures == 0 && self.broken.fetch_add(1, Ordering::Relaxed) == 0 {
            warn!(kind = %self.kind, "cannot watch the cluster, so nothing is launched or removed for now: {error}");
        }
        self.failures += 1;
        BACKOFF.pause(self.failures - 1).unsigned_abs()
    }

    /// Lists the kind and watches it. Returns only when it has to be listed again.
    async fn follow(&mut self) -> Result<(), watcher::Error> {
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        config.field_selector = self.field_selector();
        let mut events = pin!(watcher::watcher(self.api.clone(), config));
        let (mut stale, mut latest) = (HashSet::new(), 0);
        // While a resumed watch catches up: the version that the API server had reached when it resumed.
        let mut target = None;
        loop {
            // A watch gives no sign of having caught up, other than falling silent or passing that version.
            let next = tokio::time::timeout(CAUGHT_UP_AFTER, events.try_next());
            let next = if target.is_some() { next.await } else { Ok(next.into_inner().await) };
            let is_silent = next.is_err();
            match next.unwrap_or(Ok(None)) {
                Ok(None) => {}
                Ok(Some(watcher::Event::Init)) => stale = self.stored_keys(),
                Ok(Some(watcher::Event::InitDone)) => self.finish_list(std::mem::take(&mut stale), WatchState::Current),
                Ok(Some(watcher::Event::InitApply(object) | watcher::Event::Apply(object))) => {
                    latest = latest.max(version(object.resource_version()));
                    stale.remove(&self.apply(&object));
                }
                Ok(Some(watcher::Event::Delete(object))) => {
                    latest = latest.max(version(object.resource_version()));
                    self.remove(self.key(&object));
                }
                Err(error) if can_resume(&error) => {
                    target = Some(self.await_api_server(error).await?);
                    // Versions go back when etcd is restored, and a watch from the future would stay silent.
                    if target < Some(latest) {
                        return Ok(());
                    }
                    continue;
                }
                Err(error) => return Err(error),
            }
            if target.take_if(|target| is_silent || latest > *target).is_some() {
                self.finish_list(HashSet::new(), WatchState::Current);
            }
        }
    }

    /// Returns the API server's present resource version once it answers. Fails if it refuses.
    async fn await_api_server(&mut self, mut error: watcher::Error) -> Result<u64, watcher::Error> {
        loop {
            self.pause_after(&error).await;
            let one = ListParams { limit: Some(1), field_selector: self.field_selector(), ..ListParams::default() };
            match self.api.list_metadata(&one).await {
                Ok(list) => return Ok(version(list.metadata.resource_version)),
                Err(refusal) if is_refusal(&refusal) => {
                    return Err(watcher::Error::InitialListFailed(refusal));
                }
                Err(failure) => error = watcher::Error::WatchStartFailed(failure),
            }
        }
    }

    fn field_selector(&self) -> Option<String> {
        self.kind.is_lease().then(|| format!("metadata.name={}", self.kind))
    }

    fn stored_keys(&self) -> HashSet<Name> {
        self.state.copy().view.store.keys(self.kind)
    }

    fn key(&self, object: &K) -> Name {
        match (self.kind, object.namespace()) {
            (kind, _) if kind.is_keyed_by_uid() => object.uid().unwrap_or_default().into(),
            (Kind::KarpenterLease, Some(namespace)) => namespace.into(),
            (kind, Some(namespace)) if !kind.is_lease() => namespaced(&namespace, &object.name_any()),
            _ => object.name_any().into(),
        }
    }

    fn apply(&mut self, object: &K) -> Name {
        let key = self.key(object);
        let reading = (self.read)(key.clone(), object);
        match &reading {
            Err(error) | Ok(Some(Event::InvalidPool(_, crate::store::InvalidPool { error, .. }))) => {
                if self.unreadable.insert(key.clone(), error.clone()).as_ref() != Some(error) {
                    let (namespace, name) = (object.namespace(), object.name_any());
                    warn!(kind = %self.kind, namespace, name, "ignoring an object that cannot be read: {error}");
                }
            }
            Ok(_) => drop(self.unreadable.remove(&key)),
        }
        if let Ok(event) = reading {
            self.state.apply(event.unwrap_or_else(|| Event::Deleted(self.kind, key.clone())));
        }
        key
    }

    fn remove(&mut self, key: Name) {
        self.unreadable.remove(&key);
        self.state.apply(Event::Deleted(self.kind, key));
    }

    /// `stale` holds what was deleted while nobody watched.
    fn finish_list(&mut self, stale: HashSet<Name>, state: WatchState) {
        stale.into_iter().for_each(|key| self.remove(key));
        if state == WatchState::Current {
            self.refusals = 0;
        }
        let doubt = || self.state.read(|cluster| cluster.view().store.watches.why_claims_are_in_doubt());
        let was_in_doubt = doubt().is_some();
        self.state.apply(Event::Watch(self.kind, state));
        if let Some(doubt) = doubt().filter(|_| !was_in_doubt) {
            warn!("{doubt}, so nothing is launched or removed until their CRD is back");
        }
        if std::mem::take(&mut self.failures) > 0 && self.broken.fetch_sub(1, Ordering::Relaxed) == 1 {
            info!("watching the cluster again");
        }
    }
}

/// Whether the watch can go on from where it was, which on a large cluster spares hundreds of pages.
fn can_resume(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::WatchError(status) => status.code == 429 || status.code >= 500,
        watcher::Error::WatchStartFailed(error) => !is_refusal(error),
        // An event that cannot be decoded would only come again.
        watcher::Error::WatchFailed(error) => !is_refusal(error) && !matches!(error, kube::Error::SerdeError(_)),
        _ => false,
    }
}

fn is_refusal(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if (400..429).contains(&status.code))
}

fn version(resource_version: Option<String>) -> u64 {
    resource_version.and_then(|it| it.parse().ok()).unwrap_or_default()
}
