//! What a node has to know of the cluster in order to join it.

use std::net::IpAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::networking::v1::ServiceCIDR;
use kube::Api;

use super::MINUTE;
use super::troubles::Troubles;
use crate::cloud::Error;
use crate::cloud::aws::user_data::Cluster;
use crate::cloud::aws::{Config, Sdk};
use crate::cloud::cache::Cache;
use crate::cloud::objects::ask;

const AUTHORITY: &str = "kube-root-ca.crt";

pub(super) struct ClusterDetails {
    config: Config,
    sdk: Sdk,
    kube: kube::Client,
    cluster: Cache<(), Cluster>,
    dns_service: Cache<(), Option<IpAddr>>,
    troubles: Troubles,
}

impl ClusterDetails {
    pub fn new(config: Config, sdk: Sdk, kube: kube::Client) -> Self {
        let (cluster, dns_service) = (Cache::new(5 * MINUTE), Cache::new(5 * MINUTE).retrying_after(MINUTE));
        Self { config, sdk, kube, cluster, dns_service, troubles: Troubles::default() }
    }

    /// `None` also if the Service cannot be read, and nodes then get the usual address.
    pub async fn dns_service(&self) -> Option<IpAddr> {
        let fetch = async {
            let service = ask(Api::<Service>::namespaced(self.kube.clone(), "kube-system").get("kube-dns")).await;
            self.troubles.report("cannot read the Service kube-dns", &service);
            Ok(service?.and_then(|service| service.spec?.cluster_ip?.parse().ok()))
        };
        *self.dns_service.get(&(), fetch.boxed()).await.ok()?
    }

    pub async fn get(&self) -> Result<Arc<Cluster>, Error> {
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
