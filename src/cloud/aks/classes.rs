//! The cluster's AKSNodeClasses: reading them, their status, and which agent pools are out of date.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use super::blueprint::DEFAULT_DISK_GIB;
use super::pool::AgentPool;
use crate::api::aks::{self, Class};
use crate::cloud::cache::Cache;
use crate::cloud::{Error, objects};
use crate::model::{Name, Settings};

const READ_EVERY: Duration = Duration::from_secs(3);

pub struct Classes {
    kube: kube::Client,
    objects: Cache<(), Vec<DynamicObject>>,
}

impl Classes {
    pub fn new(kube: kube::Client) -> Self {
        Self { kube, objects: Cache::new(READ_EVERY) }
    }

    /// A class that does not exist sets nothing, since KAITO's claims have named one without creating it.
    pub async fn of(&self, settings: &Settings) -> Result<Class, Error> {
        let Some(name) = name(settings) else { return Ok(Class::default()) };
        Ok(self.find(name).await?.unwrap_or_default())
    }

    /// Whether the pool's class has been edited since the pool was made. A class that cannot be read replaces no node.
    pub async fn has_drifted(&self, pool: &AgentPool) -> bool {
        let Some((name, then)) = pool.class() else { return false };
        matches!(self.find(name).await, Ok(Some(class)) if fingerprint(&class) != *then)
    }

    /// KAITO does not start until its class is ready.
    pub async fn keep_statuses(&self) {
        let mut last = Ok(());
        loop {
            let outcome = self.write_statuses().await;
            if let Some(error) = outcome.as_ref().err().filter(|_| outcome != last) {
                warn!("cannot update the AKSNodeClasses: {error}");
            }
            last = outcome;
            tokio::time::sleep(READ_EVERY).await;
        }
    }

    async fn write_statuses(&self) -> Result<(), Error> {
        let api = Api::<DynamicObject>::all_with(self.kube.clone(), &aks::resource());
        // One that is refused must not hold up the rest.
        let mut outcome = Ok(());
        for object in self.all().await?.iter() {
            if let Some(patch) = aks::status_patch(object) {
                let (name, params, patch) = (object.name_any(), PatchParams::default(), Patch::Merge(patch));
                outcome = outcome.and(objects::ask(api.patch_status(&name, &params, &patch)).await.map(drop));
            }
        }
        outcome
    }

    async fn find(&self, name: &str) -> Result<Option<Class>, Error> {
        let all = self.all().await?;
        let class = all.iter().find(|object| object.name_any() == name).map(aks::read).transpose();
        class.map_err(|error| Error::Refused(format!("{} {name}: {error}", aks::KIND)))
    }

    async fn all(&self) -> Result<Arc<Vec<DynamicObject>>, Error> {
        self.objects.get(&(), objects::list(&self.kube, &aks::resource()).boxed()).await
    }
}

/// The name of the AKSNodeClass, if the class is one.
pub fn name(settings: &Settings) -> Option<&Name> {
    settings.class.as_ref().filter(|class| class.kind.as_deref() == Some(aks::KIND)).map(|class| &class.name)
}

/// A hash of the fields that shape a node. Agent pools store it, so it must never be computed differently.
pub fn fingerprint(class: &Class) -> String {
    let (disk, image) = (class.os_disk_gib.map_or(DEFAULT_DISK_GIB, u64::from), class.image_family.unwrap_or_default());
    let hashed = json!([disk, image, class.max_pods, class.subnet, class.is_fips(), class.encrypts_at_host()]);
    format!("v1-{:016x}", xxh3_64(hashed.to_string().as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_and_defaults_that_are_spelt_out_replace_no_node() {
        let of = |spec| fingerprint(&serde_json::from_value(spec).unwrap());
        let spelt_out =
            json!({"osDiskSizeGB": 128, "imageFamily": "Ubuntu", "fipsMode": "Disabled", "tags": {"a": "b"}});
        assert_eq!([of(json!({})), of(spelt_out)], ["v1-59eef2faf08c99f7"; 2]);
        assert_ne!(of(json!({"osDiskSizeGB": 300})), of(json!({})));
    }
}
