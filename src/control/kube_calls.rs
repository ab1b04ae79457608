//! Calls to the API server: only so many at once, each with a time limit, and edits that lose no other writer's change.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::api;
use crate::decide::Failure;
use crate::model::Generation;

/// Each call in flight is a connection, so a plan of a thousand nodes must not make all of its calls at once.
const CONCURRENT_CALLS: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(30);
const EDIT_ATTEMPTS: u32 = 8;

#[derive(Clone)]
pub(super) struct KubeCalls {
    pub client: Client,
    calls: Arc<Semaphore>,
}

pub(super) fn has_code(error: &kube::Error, codes: &[u16]) -> bool {
    matches!(error, kube::Error::Api(status) if codes.contains(&status.code))
}

/// `None` if there is no such object.
pub fn unless_gone<T>(outcome: kube::Result<T>) -> kube::Result<Option<T>> {
    match outcome {
        Err(error) if has_code(&error, &[404]) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Deletes only the object that was meant, and not a new one of the same name.
pub fn only_uid(uid: &str) -> DeleteParams {
    DeleteParams::background().preconditions(Preconditions { uid: Some(uid.into()), resource_version: None })
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Api { code: status.code, message: status.message },
            kube::Error::HyperError(_) | kube::Error::Service(_) => {
                Self::Unreachable(format!("{:#}", anyhow::Error::from(error)))
            }
            other => Self::Other(format!("{:#}", anyhow::Error::from(other))),
        }
    }
}

impl KubeCalls {
    pub fn new(client: Client) -> Self {
        Self { client, calls: Arc::new(Semaphore::new(CONCURRENT_CALLS)) }
    }

    pub async fn call<T>(&self, call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
        let _permit = self.calls.acquire().await;
        tokio::time::timeout(TIMEOUT, call).await.map_err(|elapsed| kube::Error::Service(elapsed.into()))?
    }

    /// `None` if there is no such object.
    pub async fn call_opt<T>(&self, call: impl Future<Output = kube::Result<T>>) -> kube::Result<Option<T>> {
        unless_gone(self.call(call).await)
    }

    pub fn claims(&self, generation: Generation) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &api::claim::resource(generation))
    }
}

/// Changes the live object, if it is still there. A patch keeps the fields that these types do not know, and the
/// resource version in it keeps lists such as taints from being overwritten.
pub async fn edit<K>(api: &Api<K>, name: &str, uid: &str, change: impl Fn(&mut K)) -> kube::Result<Option<K>>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    let mut attempt = 0;
    loop {
        attempt += 1;
        let live = api.get_opt(name).await?;
        let Some(live) = live.filter(|live| live.uid().is_some_and(|live| live == uid)) else { return Ok(None) };
        let mut edited = live.clone();
        change(&mut edited);
        let (mut before, after) = (json!(live), json!(edited));
        if before == after {
            return Ok(Some(live));
        }
        before["metadata"]["resourceVersion"] = json!("");
        let patch = Patch::Json::<()>(json_patch::diff(&before, &after));
        match api.patch(name, &PatchParams::default(), &patch).await {
            // A patch that no longer applies is answered with 422 before the version is looked at.
            Err(error) if has_code(&error, &[409, 422]) && attempt < EDIT_ATTEMPTS => {}
            outcome => return unless_gone(outcome),
        }
    }
}
