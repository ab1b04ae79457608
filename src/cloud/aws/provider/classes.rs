//! The node classes of the cluster, and the Provisioners that refer to them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::ResourceExt;
use kube::api::DynamicObject;

use crate::api::ec2::{self, Class, Kind};
use crate::api::{cannot_honour, pool};
use crate::cloud::aws::user_data;
use crate::cloud::cache::Cache;
use crate::cloud::{Error, objects};
use crate::model::{Generation, Name, Settings};

const OBJECT_LIFETIME: Duration = Duration::from_secs(2);

pub(super) struct Classes {
    kube: kube::Client,
    by_kind: Cache<Kind, Vec<DynamicObject>>,
    provisioners: Cache<(), HashMap<Name, Settings>>,
}

impl Classes {
    pub fn new(kube: kube::Client) -> Self {
        Self { kube, by_kind: Cache::new(OBJECT_LIFETIME), provisioners: Cache::new(OBJECT_LIFETIME) }
    }

    /// The class that the settings name or hold, with a name for it in messages.
    pub async fn of(&self, settings: &Settings) -> Result<(String, Result<Class, Error>), Error> {
        if let Some(reference) = &settings.class {
            let kind = Kind::of(reference).ok_or_else(|| Error::Refused("the class is not one of AWS".into()))?;
            let objects = self.objects(kind).await?;
            let object = objects.iter().find(|object| object.name_any() == reference.name);
            let class = object.ok_or_else(|| Error::Refused("it does not exist".into())).and_then(|it| read(kind, it));
            return Ok((format!("{} {}", kind.resource().kind, reference.name), class));
        }
        let inline = settings.provider.as_ref();
        let inline = inline.ok_or_else(|| Error::Refused("on AWS, a providerRef or a provider is required".into()))?;
        Ok(("provider".into(), ec2::read_inline(inline).map_err(|error| Error::Refused(error.to_string()))))
    }

    /// By any EC2NodeClass. Always false for the other kinds of class, which have no such selector.
    pub async fn are_reservations_selected(&self, settings: &Settings) -> Result<bool, Error> {
        let Some(kind @ Kind::NodeClass) = settings.class.as_ref().and_then(Kind::of) else { return Ok(false) };
        let objects = self.objects(kind).await?;
        Ok(objects.iter().any(|object| kind.read(object).is_ok_and(|class| !class.reservations.is_empty())))
    }

    /// A Provisioner's instances are tagged with its name, not with that of its template.
    pub async fn provisioners(&self) -> Result<Arc<HashMap<Name, Settings>>, Error> {
        let fetch = async {
            let objects = objects::list(&self.kube, &pool::resource(Generation::V1Alpha5)).await?;
            let pools = objects.iter().filter_map(|object| pool::read(Generation::V1Alpha5, object).ok());
            Ok(pools.map(|pool| (pool.id.name, pool.template.settings)).collect())
        };
        self.provisioners.get(&(), fetch.boxed()).await
    }

    async fn objects(&self, kind: Kind) -> Result<Arc<Vec<DynamicObject>>, Error> {
        self.by_kind.get(&kind, objects::list(&self.kube, &kind.resource()).boxed()).await
    }
}

pub(super) fn read(kind: Kind, object: &DynamicObject) -> Result<Class, Error> {
    if object.metadata.deletion_timestamp.is_some() {
        return Err(Error::Refused("it is being deleted".into()));
    }
    kind.read(object).map_err(|error| Error::Refused(error.to_string()))
}

/// A node that lacked what its class asks for would be a surprise, so such a class launches none.
pub(super) fn check_is_supported(class: &mut Class) -> Result<(), Error> {
    user_data::drop_unsupported(class);
    if class.unsupported.is_empty() { Ok(()) } else { Err(Error::Refused(cannot_honour(&class.unsupported))) }
}
