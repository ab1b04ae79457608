//! The calls to the management cluster, all in the namespace of one Cluster.

use std::fmt::Debug;
use std::time::Duration;

use futures::FutureExt;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, NotUsed, Object, Patch, PatchParams,
    PostParams, Preconditions,
};
use kube::{Api, Client, Resource, ResourceExt, discovery};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, json};

use super::blueprint::NewObject;
use super::deployment::{self, MachineDeployment, ObjectTemplate, Template};
use super::machine::{Machine, Reference};
use super::{Config, keys};
use crate::cloud::Error;
use crate::cloud::cache::Cache;

const CALL_LIMIT: Duration = Duration::from_secs(20);
const PAGE: u32 = 500;
const KINDS_LIFETIME: Duration = Duration::from_secs(60);

pub type Cluster = Object<ClusterSpec, NotUsed>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterSpec {
    paused: bool,
}

pub struct Management {
    pub client: Client,
    namespace: String,
    cluster: String,
    /// By API group: its kinds, each in its most stable version. References name no version.
    kinds: Cache<String, Vec<ApiResource>>,
}

/// One of Cluster API's own.
pub fn kind(name: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta2", name))
}

/// Why nothing may be done to the Cluster's Machines at present, if that is so.
pub fn pause(cluster: &Cluster) -> Option<String> {
    let is_paused = cluster.spec.paused || cluster.annotations().contains_key(keys::PAUSED);
    is_paused.then(|| format!("Cluster {} is paused", cluster.name_any()))
}

impl Management {
    pub fn new(client: Client, config: &Config) -> Self {
        let (namespace, cluster) = (config.namespace.clone(), config.cluster_object.clone());
        Self { client, namespace, cluster, kinds: Cache::new(KINDS_LIFETIME) }
    }

    pub fn api<K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>>(
        &self,
        kind: &ApiResource,
    ) -> Api<K> {
        Api::namespaced_with(self.client.clone(), &self.namespace, kind)
    }

    pub async fn cluster(&self) -> Result<Cluster, Error> {
        let Self { namespace, cluster, .. } = self;
        let missing =
            || format!("the management cluster has no Cluster {namespace}/{cluster} of cluster.x-k8s.io/v1beta2");
        call(self.api(&kind("Cluster")).get_opt(cluster)).await?.ok_or_else(|| Error::Refused(missing()))
    }

    /// The Cluster's MachineDeployments that may serve as templates.
    pub async fn deployments(&self) -> Result<Vec<MachineDeployment>, Error> {
        let mut all: Vec<MachineDeployment> = list(self.api(&kind("MachineDeployment")), ListParams::default()).await?;
        all.retain(|it| it.spec.cluster_name == self.cluster);
        Ok(deployment::given_to_autoscaler(all))
    }

    pub async fn template(&self, deployment: &MachineDeployment) -> Result<Template, Error> {
        let spec = &deployment.spec.template.spec;
        let bootstrap = match &spec.bootstrap.config_ref {
            Some(reference) => Some(self.object_template(reference).await?),
            None => None,
        };
        let infrastructure = self.object_template(&spec.infrastructure_ref).await?;
        Ok(Template { deployment: deployment.clone(), infrastructure, bootstrap })
    }

    /// Selects the Machines that any installation of Tenon has made for the Cluster.
    pub fn selector(&self) -> String {
        format!("{}={},{}", keys::CLUSTER_NAME, self.cluster, keys::DEPLOYMENT)
    }

    pub async fn machines(&self, selector: &str) -> Result<Vec<Machine>, Error> {
        list(self.api(&kind("Machine")), ListParams::default().labels(selector)).await
    }

    pub async fn machine(&self, name: &str) -> Result<Option<Machine>, Error> {
        call(self.api(&kind("Machine")).get_opt(name)).await
    }

    /// Returns whether the object is new. In a dry run, the API server and its webhooks only check it.
    pub async fn create(&self, new: &NewObject, dry_run: bool) -> Result<bool, Error> {
        let (api, params) = (self.api::<DynamicObject>(&new.kind), PostParams { dry_run, ..PostParams::default() });
        let created = api.create(&params, &new.object).map(|answer| match answer {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(false),
            answer => answer.map(|_| true),
        });
        call(created).await
    }

    /// Tenon has drained the node by its own rules, and a second drain could wait for ever on the pods that those leave.
    pub async fn delete(&self, machine: &Machine) -> Result<(), Error> {
        let (api, name, uid) = (self.api::<DynamicObject>(&kind("Machine")), machine.name_any(), machine.uid());
        let annotations: Map<_, _> = keys::SKIP_DRAIN.into_iter().map(|key| (key.into(), json!(""))).collect();
        let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": annotations}}));
        let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
        let deleted = async {
            api.patch(&name, &PatchParams::default(), &patch).await?;
            api.delete(&name, &params).await
        };
        call(deleted.map(|answer| match answer {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            answer => answer.map(drop),
        }))
        .await
    }

    async fn object_template(&self, Reference { api_group, kind, name }: &Reference) -> Result<ObjectTemplate, Error> {
        let kinds = self.kinds.get(api_group, self.discover(api_group).boxed()).await?;
        let find = |kind: &str| {
            let missing = || Error::Refused(format!("the management cluster has no kind {kind}.{api_group}"));
            kinds.iter().find(|it| it.kind == kind).ok_or_else(missing)
        };
        let (own, made) = (find(kind)?, find(kind.strip_suffix("Template").unwrap_or(kind))?);
        let object = call(self.api(own).get_opt(name)).await?;
        Ok(ObjectTemplate {
            object: object.ok_or_else(|| Error::Refused(format!("{kind} {name} does not exist")))?,
            makes: ApiResource::from_gvk_with_plural(
                &GroupVersionKind::gvk(api_group, &own.version, &made.kind),
                &made.plural,
            ),
        })
    }

    async fn discover(&self, group: &str) -> Result<Vec<ApiResource>, Error> {
        let found = call(discovery::group(&self.client, group)).await?;
        Ok(found.resources_by_stability().into_iter().map(|(kind, _)| kind).collect())
    }
}

async fn list<K: Clone + Debug + DeserializeOwned>(api: Api<K>, params: ListParams) -> Result<Vec<K>, Error> {
    let (mut all, mut params) = (Vec::new(), params.limit(PAGE));
    loop {
        let page = call(api.list(&params)).await?;
        all.extend(page.items);
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params.continue_token = Some(token),
            None => return Ok(all),
        }
    }
}

pub async fn call<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    let silent = |_| Error::Unavailable("the management cluster does not answer".into());
    tokio::time::timeout(CALL_LIMIT, call).await.map_err(silent)?.map_err(|error| match error {
        kube::Error::Api(status) => match status.code {
            400 | 403 | 404 | 422 => Error::Refused(status.message),
            429 => Error::Busy(status.message),
            _ => Error::Unavailable(format!("the management cluster: {}", status.message)),
        },
        kube::Error::Discovery(error) => Error::Refused(error.to_string()),
        error => Error::Unavailable(format!("the management cluster: {error}")),
    })
}
