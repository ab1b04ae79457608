//! Feeds one kind of object to the Store, through relists and outages.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::SignedDuration;
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tracing::{debug, info, warn};

use super::source::{Position, Source, Update};
use crate::api;
use crate::model::{Backoff, Name};
use crate::state::State;
use crate::store::{Event, Kind, WatchState, namespaced};

const BACKOFF: Backoff = Backoff { first: SignedDuration::from_millis(500), longest: SignedDuration::from_secs(8) };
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
        let source = Source { api, field_selector: kind.is_lease().then(|| format!("metadata.name={kind}")) };
        let watch = Watch { kind, state, broken, source, read, unreadable: HashMap::new(), failures: 0, refusals: 0 };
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
    source: Source<K>,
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
            match self.list().await {
                Ok(position) => self.follow(position).await,
                Err(kube::Error::Api(status)) if self.does_without(status.code) => {
                    debug!(kind = %self.kind, "going on without: {}", status.message);
                    // Claims are kept when their kind is not served, since their instances run on.
                    let stale = if matches!(self.kind, Kind::Claim(_)) { HashSet::new() } else { self.stored_keys() };
                    self.finish_list(stale, WatchState::Unlisted);
                    tokio::time::sleep(UNLISTED_RETRY).await;
                }
                Err(error) => self.pause_after(&error).await,
            }
        }
    }

    async fn pause_after(&mut self, error: &kube::Error) {
        let is_expired = matches!(error, kube::Error::Api(status) if status.code == 410);
        let pause = if is_expired { Duration::ZERO } else { self.report(error) };
        self.state.apply(Event::Watch(self.kind, WatchState::Behind));
        tokio::time::sleep(pause).await;
    }

    /// Without the controllers that own pods, a drain counts against the pods that it has seen.
    fn does_without(&self, code: u16) -> bool {
        code == 404 || code == 403 && self.kind.is_optional() && self.refusals >= REFUSALS_BEFORE_WARNING
    }

    /// One outage breaks every watch, so only the first to notice speaks. Each names a right that it lacks.
    fn report(&mut self, error: &kube::Error) -> Duration {
        if let kube::Error::Api(status) = error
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

    async fn list(&mut self) -> kube::Result<Position> {
        let mut stale = self.stored_keys();
        let position = self.source.clone().list(|object| _ = stale.remove(&self.apply(object))).await?;
        self.finish_list(stale, WatchState::Current);
        Ok(position)
    }

    /// Returns only when the kind has to be listed again.
    async fn follow(&mut self, mut position: Position) {
        let source = self.source.clone();
        loop {
            let Err(error) = source.watch(&mut position, |update| self.take(update)).await else { continue };
            if !self.await_api_server(error).await.is_some_and(|version| position.resume_towards(version)) {
                return;
            }
        }
    }

    /// Returns the API server's present resource version once it answers. `None` if the watch cannot be resumed.
    async fn await_api_server(&mut self, mut error: kube::Error) -> Option<u64> {
        loop {
            self.pause_after(&error).await;
            if !can_resume(&error) {
                return None;
            }
            match self.source.present_version().await {
                Ok(version) => return Some(version),
                Err(next) => error = next,
            }
        }
    }

    fn take(&mut self, update: Update<K>) {
        match update {
            Update::Applied(object) => drop(self.apply(&object)),
            Update::Deleted(object) => self.remove(self.key(&object)),
            Update::CaughtUp => self.finish_list(HashSet::new(), WatchState::Current),
        }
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
fn can_resume(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code >= 429,
        // An event that cannot be decoded would only come again.
        kube::Error::SerdeError(_) => false,
        _ => true,
    }
}
