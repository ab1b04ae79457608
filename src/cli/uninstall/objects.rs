//! The pools, claims and nodes that are Tenon's, as the API server has them now.

use anyhow::Context;
use k8s_openapi::api::core::v1::Node;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};

use crate::api::{self, keys};
use crate::cli::provider::ProviderKind;
use crate::control::unless_gone;

#[derive(Default)]
pub struct OwnObjects {
    pub pools: Vec<ApiObject>,
    pub claims: Vec<ApiObject>,
    pub nodes: Vec<Node>,
    /// The names of the pools and claims that Tenon ignores.
    pub foreign: Vec<String>,
}

/// An object, with the way to write to it.
pub struct ApiObject {
    pub api: Api<DynamicObject>,
    pub object: DynamicObject,
}

impl ApiObject {
    /// None if the kind is not installed.
    pub async fn all(client: &Client, kind: &ApiResource) -> anyhow::Result<Vec<Self>> {
        let api = Api::all_with(client.clone(), kind);
        let list = unless_gone(api.list(&ListParams::default()).await);
        let list = list.with_context(|| format!("cannot list {}", kind.plural))?;
        Ok(list.into_iter().flatten().map(|object| Self { api: api.clone(), object }).collect())
    }

    pub fn name(&self) -> String {
        self.object.name_any()
    }

    pub fn is_deleted(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }
}

impl OwnObjects {
    pub async fn read(client: &Client, provider: ProviderKind) -> anyhow::Result<Self> {
        let mut own = Self::default();
        for &generation in api::GENERATIONS {
            for pool in ApiObject::all(client, &api::pool::resource(generation)).await? {
                let read = api::pool::read(generation, &pool.object);
                let class = read.map_or_else(|_| api::pool::class_of(&pool.object), |it| it.template.settings.class);
                match class {
                    Some(class) if !provider.serves(&class) => own.foreign.push(pool.name()),
                    _ => own.pools.push(pool),
                }
            }
            for claim in ApiObject::all(client, &api::claim::resource(generation)).await? {
                let read = api::claim::read(generation, &claim.object);
                if read.is_ok_and(|it| it.template.settings.class.is_none_or(|class| provider.serves(&class))) {
                    own.claims.push(claim);
                } else {
                    own.foreign.push(claim.name());
                }
            }
        }
        let provider_ids: Vec<_> = own.claims.iter().map(|it| &it.object.data["status"]["providerID"]).collect();
        let is_own = |node: &Node| {
            let provider_id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref());
            node.annotations().contains_key(keys::INSTANCE_ID)
                || provider_id.is_some_and(|id| provider_ids.iter().any(|claimed| *claimed == id))
        };
        let nodes = Api::all(client.clone()).list(&ListParams::default()).await.context("cannot list nodes")?;
        own.nodes = nodes.into_iter().filter(is_own).collect();
        Ok(own)
    }

    /// The claims whose nodes consolidation drains. Until it has finished, a pod may be out of its ReplicaSet.
    pub fn consolidating(&self) -> impl Iterator<Item = String> {
        let is_drained =
            |it: &&ApiObject| !it.is_deleted() && it.object.annotations().contains_key(keys::DRAINING_SINCE);
        self.claims.iter().filter(is_drained).map(ApiObject::name)
    }

    /// The claims that are being deleted or, where none is yet, the nodes.
    pub fn leaving(&self) -> Vec<String> {
        let claims: Vec<_> = self.claims.iter().filter(|it| it.is_deleted()).map(ApiObject::name).collect();
        let nodes = self.nodes.iter().filter(|it| it.metadata.deletion_timestamp.is_some()).map(ResourceExt::name_any);
        if claims.is_empty() { nodes.collect() } else { claims }
    }
}
