//! Keeps one kind of object mirrored in the [`Cluster`], through relists and outages.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tracing::{debug, info, warn};

use super::storage::namespaced;
use super::{Cluster, State};
use crate::api;
use crate::model::Name;

/// A page is held both as text and parsed, and a node can take 20 kB.
const PAGE_SIZE: u32 = 200;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(8);
/// How often to look for a custom resource that is not installed, or ask again for an optional kind.
const UNLISTED_RETRY: Duration = Duration::from_secs(5);
/// An API server that is starting forbids everything for a moment, so one refusal does not show that a right is missing.
const REFUSALS_BEFORE_WARNING: u64 = 3;

/// How one kind is reduced and stored.
pub(super) trait Mirror: Send + Sync + 'static {
    type Object: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static;
    type Summary;

    /// Whether Tenon works on without this kind if its role lacks the right to list it.
    const IS_OPTIONAL: bool = false;
    /// Whether what is stored is kept when the API server stops serving the kind.
    const OUTLIVES_ITS_KIND: bool = false;

    fn key(&self, object: &Self::Object) -> Name {
        object
            .namespace()
            .map_or_else(|| object.name_any().into(), |namespace| namespaced(&namespace, &object.name_any()))
    }

    /// Runs outside the lock.
    fn read(&self, object: &Self::Object) -> Result<Self::Summary, api::Error>;

    /// `None` removes it.
    fn store(&self, cluster: &mut Cluster, key: &Name, summary: Option<Self::Summary>);

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name>;

    /// By default the last readable version goes on counting, as what it describes is still there.
    fn on_unreadable(&self, _cluster: &mut Cluster, _object: &Self::Object, _error: &api::Error) {}

    /// Says whether the kind has been listed, or else is not served or is optional and forbidden.
    fn set_listed(&self, _cluster: &mut Cluster, _is_listed: bool) {}
}

pub(super) struct Watch<M: Mirror> {
    name: String,
    state: Arc<State>,
    api: Api<M::Object>,
    config: watcher::Config,
    mirror: M,
    /// What has been said about objects that cannot be read.
    unreadable: HashMap<Name, api::Error>,
    /// The pause before the next attempt, while there is an outage.
    retry: Option<Duration>,
    /// How often the list has been forbidden in this outage.
    refusals: u64,
}

impl<M: Mirror> Watch<M> {
    pub fn new(state: &Arc<State>, name: impl Into<String>, api: Api<M::Object>, mirror: M) -> Self {
        let name = name.into();
        state.lock().set_watch(&name, false);
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        Self { name, state: state.clone(), api, config, mirror, unreadable: HashMap::new(), retry: None, refusals: 0 }
    }

    pub fn only(self, name: &str) -> Self {
        Self { config: self.config.fields(&format!("metadata.name={name}")), ..self }
    }

    /// Lists again after any error, since a watch that resumes gives no sign of having caught up.
    pub async fn run(mut self) {
        loop {
            let Err(error) = self.follow().await else { continue };
            let pause = match &error {
                watcher::Error::WatchError(status) if status.code == 410 => Duration::ZERO,
                watcher::Error::InitialListFailed(kube::Error::Api(status)) if self.does_without(status.code) => {
                    debug!(kind = self.name, "going on without: {}", status.message);
                    let stale = (!M::OUTLIVES_ITS_KIND).then(|| self.mirror.stored_keys(&self.state.copy()));
                    self.finish_list(stale.unwrap_or_default(), false);
                    tokio::time::sleep(UNLISTED_RETRY).await;
                    continue;
                }
                _ => self.report(&error),
            };
            self.state.lock().set_watch(&self.name, false);
            tokio::time::sleep(pause).await;
        }
    }

    fn does_without(&self, code: u16) -> bool {
        code == 404 || code == 403 && M::IS_OPTIONAL && self.refusals >= REFUSALS_BEFORE_WARNING
    }

    /// One outage breaks every watch, so only the first to notice speaks. Each names a right that it lacks.
    fn report(&mut self, error: &watcher::Error) -> Duration {
        if let watcher::Error::InitialListFailed(kube::Error::Api(status)) = error
            && status.code == 403
        {
            self.refusals += 1;
            if self.refusals == REFUSALS_BEFORE_WARNING {
                warn!(kind = self.name, "Tenon's role lacks a right: {}", status.message);
            }
        }
        if self.retry.is_none() {
            let mut cluster = self.state.lock();
            cluster.broken_watches += 1;
            if cluster.broken_watches == 1 {
                warn!(kind = self.name, "cannot watch the cluster, so nothing is launched or removed for now: {error}");
            }
        }
        *self.retry.insert(self.retry.map_or(FIRST_RETRY, |last| LAST_RETRY.min(last * 2)))
    }

    async fn follow(&mut self) -> Result<(), watcher::Error> {
        let mut events = pin!(watcher::watcher(self.api.clone(), self.config.clone()));
        let mut stale = HashSet::new();
        while let Some(event) = events.try_next().await? {
            match event {
                Event::Init => stale = self.mirror.stored_keys(&self.state.copy()),
                Event::InitApply(object) => drop(stale.remove(&self.apply(&object))),
                Event::InitDone => self.finish_list(std::mem::take(&mut stale), true),
                Event::Apply(object) => drop(self.apply(&object)),
                Event::Delete(object) => self.remove(&self.mirror.key(&object)),
            }
        }
        Ok(())
    }

    fn apply(&mut self, object: &M::Object) -> Name {
        let key = self.mirror.key(object);
        match self.mirror.read(object) {
            Ok(summary) => {
                self.unreadable.remove(&key);
                self.mirror.store(&mut self.state.lock(), &key, Some(summary));
            }
            Err(error) => {
                self.mirror.on_unreadable(&mut self.state.lock(), object, &error);
                if self.unreadable.insert(key.clone(), error.clone()).as_ref() != Some(&error) {
                    let (namespace, name) = (object.namespace(), object.name_any());
                    warn!(kind = self.name, namespace, name, "ignoring an object that cannot be read: {error}");
                }
            }
        }
        key
    }

    fn remove(&mut self, key: &Name) {
        self.unreadable.remove(key);
        self.mirror.store(&mut self.state.lock(), key, None);
    }

    /// `stale` holds what was deleted while nobody watched.
    fn finish_list(&mut self, stale: HashSet<Name>, is_listed: bool) {
        for key in &stale {
            self.remove(key);
        }
        if is_listed {
            self.refusals = 0;
        }
        let mut cluster = self.state.lock();
        let was_in_doubt = cluster.misses_claim_kind();
        self.mirror.set_listed(&mut cluster, is_listed);
        cluster.set_watch(&self.name, true);
        if let Some(doubt) = cluster.why_claims_are_in_doubt().filter(|_| !was_in_doubt) {
            warn!("{doubt}, so nothing is launched or removed until their CRD is back");
        }
        if self.retry.take().is_some() {
            cluster.broken_watches -= 1;
            if cluster.broken_watches == 0 {
                info!("watching the cluster again");
            }
        }
    }
}
