//! The API server's list and watch calls for one kind.
//!
//! kube's `watcher` makes the same calls, but hides the version that it would resume from, and the moment at which a
//! watch has opened. Without those, nobody can tell when a resumed watch has caught up.

use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

/// A page is held both as text and parsed, and a node can take 20 kB.
const PAGE_SIZE: u32 = 200;
/// A watch that has resumed sends what was missed at once.
const CAUGHT_UP_AFTER: Duration = Duration::from_secs(2);
/// The API server ends each watch after this many seconds.
const WATCH_SECONDS: u32 = 290;
/// A watch that is silent for longer than it may last has lost its connection.
const LOST_AFTER: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);

#[derive(Clone)]
pub(super) struct Source<K> {
    pub api: Api<K>,
    pub field_selector: Option<String>,
}

/// How far a watch has come.
pub(super) struct Position {
    version: String,
    /// While a resumed watch catches up: the version that the API server had reached when it resumed.
    target: Option<u64>,
}

pub(super) enum Update<K> {
    Applied(K),
    Deleted(K),
    CaughtUp,
}

impl Position {
    /// Returns false if the API server's version has gone back, as it does when etcd is restored. A watch from the
    /// future would stay silent.
    pub fn resume_towards(&mut self, present_version: u64) -> bool {
        self.target = Some(present_version);
        present_version >= number(&self.version)
    }
}

impl<K: Resource + Clone + Debug + DeserializeOwned> Source<K> {
    pub async fn list(&self, mut take: impl FnMut(&K)) -> kube::Result<Position> {
        let mut params = self.page_of(PAGE_SIZE);
        loop {
            let page = self.api.list(&params).await?;
            page.iter().for_each(&mut take);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Position { version: page.metadata.resource_version.unwrap_or_default(), target: None });
            }
        }
    }

    pub async fn present_version(&self) -> kube::Result<u64> {
        Ok(number(&self.api.list_metadata(&self.page_of(1)).await?.metadata.resource_version.unwrap_or_default()))
    }

    /// Returns when the watch has ended, and another should be opened.
    pub async fn watch(&self, position: &mut Position, mut take: impl FnMut(Update<K>)) -> kube::Result<()> {
        let (field_selector, seconds) = (self.field_selector.clone(), Some(WATCH_SECONDS));
        let params = WatchParams { field_selector, timeout: seconds, bookmarks: true, ..WatchParams::default() };
        let Ok(opened) = timeout(LOST_AFTER, self.api.watch(&params, &position.version)).await else { return Ok(()) };
        let mut events = pin!(opened?);
        loop {
            // A watch gives no sign of having caught up, other than falling silent or passing the target.
            let patience = if position.target.is_some() { CAUGHT_UP_AFTER } else { LOST_AFTER };
            let next = timeout(patience, events.try_next()).await.ok().transpose()?;
            let is_silent = next.is_none();
            match next {
                None if position.target.is_some() => {}
                None | Some(None) => return Ok(()),
                Some(Some(WatchEvent::Error(status))) => return Err(kube::Error::Api(status.boxed())),
                Some(Some(WatchEvent::Bookmark(bookmark))) => position.version = bookmark.metadata.resource_version,
                Some(Some(WatchEvent::Added(object) | WatchEvent::Modified(object))) => {
                    position.version = object.resource_version().unwrap_or_default();
                    take(Update::Applied(object));
                }
                Some(Some(WatchEvent::Deleted(object))) => {
                    position.version = object.resource_version().unwrap_or_default();
                    take(Update::Deleted(object));
                }
            }
            if position.target.take_if(|target| is_silent || number(&position.version) > *target).is_some() {
                take(Update::CaughtUp);
            }
        }
    }

    fn page_of(&self, limit: u32) -> ListParams {
        ListParams { limit: Some(limit), field_selector: self.field_selector.clone(), ..ListParams::default() }
    }
}

fn number(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use k8s_openapi::api::core::v1::Namespace;
    use serde_json::json;

    use super::*;

    /// An API server that takes this long to open a watch, and ends it after an event and a bookmark.
    fn opening_after(delay: Duration) -> Source<Namespace> {
        let answer = async move || {
            tokio::time::sleep(delay).await;
            let events = [("ADDED", "11"), ("BOOKMARK", "50")].map(|(kind, version)| {
                let metadata = json!({"name": "missed", "resourceVersion": version});
                let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
                format!("{}\n", json!({"type": kind, "object": object}))
            });
            events.concat()
        };
        let server = axum::Router::new().route("/api/v1/namespaces", get(answer));
        Source { api: Api::all(kube::Client::new(server, "default")), field_selector: None }
    }

    #[tokio::test]
    async fn a_resumed_watch_has_not_caught_up_before_it_has_opened() {
        let (mut position, mut seen) = (Position { version: "10".into(), target: Some(40) }, Vec::new());
        let note = |update| seen.push(if matches!(update, Update::CaughtUp) { "caught up" } else { "event" });
        opening_after(CAUGHT_UP_AFTER + Duration::from_millis(200)).watch(&mut position, note).await.unwrap();
        assert_eq!(seen, ["event", "caught up"]);
    }

    #[tokio::test]
    async fn a_restore_of_etcd_is_noticed_although_no_object_of_the_kind_has_changed_since_its_snapshot() {
        let mut position = Position { version: "10".into(), target: None };
        opening_after(Duration::ZERO).watch(&mut position, drop).await.unwrap();
        assert_eq!([50, 30].map(|present| position.resume_towards(present)), [true, false]);
    }
}
