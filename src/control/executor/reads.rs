//! Each [`Read`] as calls to the API server or the provider.

use std::pin::pin;
use std::sync::Arc;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use tracing::warn;

use crate::api::learned::{self, Learned};
use crate::api::node::NodeObject;
use crate::api::pod::PodObject;
use crate::api::{self, Within, permissions};
use crate::cloud::Provider;
use crate::cloud::objects::is_allowed;
use crate::control::kube_calls::KubeCalls;
use crate::control::{Context, pages};
use crate::decide::{Answer, ClaimList, Read, Reply};
use crate::model::{Buffer, Labels, Node, Pod, PodSet};

/// A whole list of claims would take more memory than the rest of the cluster.
const CLAIMS_PER_PAGE: u32 = 200;

pub(super) async fn perform(Context { kube, provider, .. }: &Context, read: Read) -> Answer {
    match read {
        Read::Instance(id) => Answer::Instance(id.clone(), provider.get(&id).await.map_err(Into::into)),
        Read::Instances => Answer::Instances(provider.list().await.map(Arc::from).map_err(Into::into)),
        Read::Node(name) => Answer::Node(node(kube, &name).await),
        Read::PodsOn(node) => Answer::Pods(pods_on(kube, &node).await),
        Read::Claims => Answer::Claims(claims(kube).await.map(Arc::new)),
        Read::Learned => Answer::Learned(learned(kube).await),
        Read::MayBind => {
            Answer::MayBind(kube.call(is_allowed(&kube.client, permissions::to_bind())).await.map_err(Into::into))
        }
        Read::Headroom { buffer, namespace_labels } => {
            Answer::Headroom(buffer.uid.clone(), headroom(kube, &buffer, &namespace_labels).await)
        }
    }
}

async fn node(kube: &KubeCalls, name: &str) -> Reply<Option<Box<Node>>> {
    let node = kube.call_opt(Api::<NodeObject>::all(kube.client.clone()).get(name)).await?;
    Ok(node.map(|node| node.to_model().map(Box::new)).transpose()?)
}

async fn pods_on(kube: &KubeCalls, node: &str) -> Reply<Vec<Pod>> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let pods = kube.call(Api::<PodObject>::all(kube.client.clone()).list(&on_node)).await?;
    pods.iter().map(|pod| Ok(pod.to_model().within(format!("pod {}", pod.name_any()))?)).collect()
}

async fn claims(kube: &KubeCalls) -> Reply<ClaimList> {
    let mut list = ClaimList::default();
    for &generation in api::GENERATIONS {
        let claims = &kube.claims(generation);
        let mut pages = pin!(pages(CLAIMS_PER_PAGE, |params| async move { claims.list_metadata(&params).await }));
        loop {
            match kube.call_opt(pages.try_next()).await? {
                Some(Some(page)) => page.iter().for_each(|it| list.add(&it.name_any(), &it.uid().unwrap_or_default())),
                Some(None) => break,
                None => break list.unserved.push(generation),
            }
        }
    }
    Ok(list)
}

async fn learned(kube: &KubeCalls) -> Reply<Learned> {
    let stored =
        kube.call_opt(Api::<ConfigMap>::default_namespaced(kube.client.clone()).get(learned::CONFIG_MAP)).await?;
    Ok(learned::read(&stored.unwrap_or_default()).unwrap_or_else(|error| {
        warn!("ConfigMap {} cannot be read, so what it held is learned anew: {error}", learned::CONFIG_MAP);
        Learned::default()
    }))
}

async fn headroom(kube: &KubeCalls, buffer: &Buffer, namespace_labels: &Labels) -> Reply<Result<PodSet, String>> {
    let (kind, name) = api::buffer::source(buffer);
    let sources = Api::<DynamicObject>::namespaced_with(kube.client.clone(), &buffer.namespace, &kind);
    Ok(match kube.call(sources.get(name)).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 404) => Err(status.message),
        Err(error @ kube::Error::BuildRequest(_)) => Err(error.to_string()),
        source => api::buffer::headroom(buffer, &source?, namespace_labels)
            .map_err(|why| format!("{} {name}: {why}", kind.kind)),
    })
}
