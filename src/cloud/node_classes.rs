//! The node classes of one kind whose status says only whether they are usable: reading them, and keeping that status.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use tracing::warn;

use super::cache::Cache;
use super::{Error, objects};
use crate::api::{self, class_status};

const READ_EVERY: Duration = Duration::from_secs(3);

type Reader<C> = fn(&DynamicObject) -> Result<C, api::Error>;

pub struct NodeClasses<C> {
    kube: kube::Client,
    kind: ApiResource,
    read: Reader<C>,
    objects: Cache<(), Vec<DynamicObject>>,
}

impl<C> NodeClasses<C> {
    pub fn new(kube: kube::Client, kind: ApiResource, read: Reader<C>) -> Self {
        Self { kube, kind, read, objects: Cache::new(READ_EVERY) }
    }

    pub async fn find(&self, name: &str) -> Result<Option<C>, Error> {
        let all = self.all().await?;
        let class = all.iter().find(|object| object.name_any() == name).map(self.read).transpose();
        class.map_err(|error| Error::Refused(format!("{} {name}: {error}", self.kind.kind)))
    }

    /// Never ends. Some programs, such as KAITO, do not start until their class is ready.
    pub async fn keep_statuses(&self) {
        let mut last = Ok(());
        loop {
            let outcome = self.write_statuses().await;
            if let Some(error) = outcome.as_ref().err().filter(|_| outcome != last) {
                warn!("cannot update the status of a {}: {error}", self.kind.kind);
            }
            last = outcome;
            tokio::time::sleep(READ_EVERY).await;
        }
    }

    async fn write_statuses(&self) -> Result<(), Error> {
        let api = Api::<DynamicObject>::all_with(self.kube.clone(), &self.kind);
        // One that is refused must not hold up the rest.
        let mut outcome = Ok(());
        for object in self.all().await?.iter() {
            let error = (self.read)(object).err();
            if let Some(patch) = class_status::patch(object, error) {
                let (name, params, patch) = (object.name_any(), PatchParams::default(), Patch::Merge(patch));
                outcome = outcome.and(objects::ask(api.patch_status(&name, &params, &patch)).await.map(drop));
            }
        }
        outcome
    }

    async fn all(&self) -> Result<Arc<Vec<DynamicObject>>, Error> {
        self.objects.get(&(), objects::list(&self.kube, &self.kind).boxed()).await
    }
}
