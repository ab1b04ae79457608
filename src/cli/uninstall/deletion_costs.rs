//! Taking back the deletion costs that Tenon has set.

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::api::deletion_cost;
use crate::api::keys::OWN_DELETION_COST;

const PAGE: u32 = 500;

pub async fn take_back(client: &Client) -> anyhow::Result<()> {
    let (mut page, mut marked) = (ListParams::default().limit(PAGE), Vec::new());
    loop {
        let pods = Api::<Pod>::all(client.clone()).list_metadata(&page).await.context("cannot list pods")?;
        let own = pods.iter().filter(|pod| pod.annotations().contains_key(OWN_DELETION_COST));
        marked.extend(
            own.map(|pod| (pod.namespace().unwrap_or_default(), pod.name_any(), pod.uid().unwrap_or_default())),
        );
        let Some(token) = pods.metadata.continue_.filter(|token| !token.is_empty()) else { break };
        page = page.continue_token(&token);
    }
    let mut refused = Vec::new();
    for (namespace, name, uid) in marked {
        let (params, patch) = deletion_cost::patch(&name, &uid, None);
        match Api::<Pod>::namespaced(client.clone(), &namespace).patch_metadata(&name, &params, &patch).await {
            Ok(_) => {}
            // The pod is gone, or another has its name.
            Err(kube::Error::Api(status)) if [404, 409, 422].contains(&status.code) => {}
            Err(error) => refused.push(format!("{namespace}/{name}: {error}")),
        }
    }
    match refused.first() {
        Some(first) => bail!("cannot take back the deletion costs of {} pod(s), such as {first}", refused.len()),
        None => Ok(()),
    }
}
