//! What the provider reads from the cluster: node classes, and the facts that a node needs in order to join.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::networking::v1::ServiceCIDR;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};

use super::AwsProvider;
use super::resolve::Resolved;
use crate::api::ec2::{self, Class, Kind};
use crate::api::{cannot_honour, pool};
use crate::cloud::Error;
use crate::cloud::aws::user_data::{self, Cluster};
use crate::cloud::objects::{self, ask};
use crate::model::{Generation, Name, Settings};

const AUTHORITY: &str = "kube-root-ca.crt";

impl AwsProvider {
    /// The class with the pool's and the operator's settings laid over its own, and what it selects.
    pub(super) async fn prepare(&self, settings: &Settings) -> Result<(Class, Arc<Resolved>), Error> {
        let (name, class) = self.class(settings).await?;
        let placed = |error: Error| match error {
            Error::Refused(why) => Error::Refused(format!("{name}: {why}")),
            other => other,
        };
        let mut class = class.map_err(placed)?;
        let resolved = self.resolve(&class).await.map_err(placed)?;
        class.kubelet.extend(settings.kubelet.as_ref().and_then(|it| it.as_object()).cloned().unwrap_or_default());
        class.reserved_enis = self.config.reserved_enis;
        // Tenon cannot say what tenancy a launch template of the user's gives.
        class.is_dedicated = settings.is_dedicated && class.launch_template.is_none();
        check_is_supported(&mut class).map_err(placed)?;
        Ok((class, resolved))
    }

    /// With a name for it in messages.
    async fn class(&self, settings: &Settings) -> Result<(String, Result<Class, Error>), Error> {
        if let Some(reference) = &settings.class {
            let kind = Kind::of(reference).ok_or_else(|| Error::Refused("the class is not one of AWS".into()))?;
            let objects = self.classes.get(&kind, self.objects(kind.resource()).boxed()).await?;
            let object = objects.iter().find(|object| object.name_any() == reference.name);
            let class = object.ok_or_else(|| Error::Refused("it does not exist".into())).and_then(|it| read(kind, it));
            return Ok((format!("{} {}", kind.resource().kind, reference.name), class));
        }
        let inline = settings.provider.as_ref();
        let inline = inline.ok_or_else(|| Error::Refused("on AWS, a providerRef or a provider is required".into()))?;
        Ok(("provider".into(), ec2::read_inline(inline).map_err(|error| Error::Refused(error.to_string()))))
    }

    /// By any EC2NodeClass. Always false for the other kinds of class, which have no such selector.
    pub(super) async fn are_reservations_selected(&self, settings: &Settings) -> Result<bool, Error> {
        let Some(kind @ Kind::NodeClass) = settings.class.as_ref().and_then(Kind::of) else { return Ok(false) };
        let objects = self.classes.get(&kind, self.objects(kind.resource()).boxed()).await?;
        Ok(objects.iter().any(|object| kind.read(object).is_ok_and(|class| !class.reservations.is_empty())))
    }

    /// A Provisioner's instances are tagged with its name, not with that of its template.
    pub(super) async fn provisioners(&self) -> Result<Arc<HashMap<Name, Settings>>, Error> {
        let fetch = async {
            let objects = self.objects(pool::resource(Generation::V1Alpha5)).await?;
            let pools = objects.iter().filter_map(|object| pool::read(Generation::V1Alpha5, object).ok());
            Ok(pools.map(|pool| (pool.id.name, pool.template.settings)).collect())
        };
        self.provisioners.get(&(), fetch.boxed()).await
    }

    pub(super) async fn objects(&self, kind: ApiResource) -> Result<Vec<DynamicObject>, Error> {
        objects::list(&self.kube, &kind).await
    }

    /// `None` also if the Service cannot be read, and nodes then get the usual address.
    pub(super) async fn dns_service(&self) -> Option<IpAddr> {
        let fetch = async {
            let service = ask(Api::<Service>::namespaced(self.kube.clone(), "kube-system").get("kube-dns")).await;
            self.report("cannot read the Service kube-dns", &service);
            Ok(service?.and_then(|service| service.spec?.cluster_ip?.parse().ok()))
        };
        *self.dns_service.get(&(), fetch.boxed()).await.ok()?
    }

    pub(super) async fn cluster(&self) -> Result<Arc<Cluster>, Error> {
        let name = &self.config.cluster;
        let fetch = async {
            match &self.config.endpoint {
                Some(endpoint) => self.self_managed(endpoint).await,
                None => self.sdk.cluster(name).await?.ok_or_else(|| {
                    Error::Refused(format!("EKS has no cluster {name}; for one of your own, give --cluster-endpoint"))
                }),
            }
        };
        self.cluster.get(&(), fetch.boxed()).await
    }

    async fn self_managed(&self, endpoint: &str) -> Result<Cluster, Error> {
        let published = ask(Api::<ConfigMap>::namespaced(self.kube.clone(), "kube-system").get(AUTHORITY)).await?;
        let authority = published.and_then(|map| map.data?.remove("ca.crt"));
        let authority = authority.ok_or_else(|| Error::Refused(format!("kube-system has no ConfigMap {AUTHORITY}")))?;
        let ranges = ask(Api::<ServiceCIDR>::all(self.kube.clone()).get("kubernetes")).await?;
        let version = ask(self.kube.apiserver_version()).await?.unwrap_or_default();
        Ok(Cluster {
            name: self.config.cluster.to_string(),
            endpoint: endpoint.to_owned(),
            authority: BASE64_STANDARD.encode(authority),
            service_range: ranges.and_then(|ranges| ranges.spec?.cidrs?.into_iter().next()),
            dns_service: None,
            version: format!("{}.{}", version.major, version.minor.trim_end_matches('+')),
        })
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
