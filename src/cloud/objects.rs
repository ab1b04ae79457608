//! How providers read and write their node classes in the cluster.

use std::time::Duration;

use kube::Api;
use kube::api::{ApiResource, DynamicObject, ListParams};

use super::Error;

const API_TIMEOUT: Duration = Duration::from_secs(10);

/// There are none if the kind is not installed.
pub async fn list(client: &kube::Client, kind: &ApiResource) -> Result<Vec<DynamicObject>, Error> {
    let list = ask(Api::<DynamicObject>::all_with(client.clone(), kind).list(&ListParams::default())).await?;
    Ok(list.map(|list| list.items).unwrap_or_default())
}

/// `None` for a 404.
pub async fn ask<T>(call: impl Future<Output = kube::Result<T>>) -> Result<Option<T>, Error> {
    match tokio::time::timeout(API_TIMEOUT, call).await {
        Ok(Ok(answer)) => Ok(Some(answer)),
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => Ok(None),
        Ok(Err(error)) => Err(Error::Unavailable(format!("the Kubernetes API: {error}"))),
        Err(_) => Err(Error::Unavailable("the Kubernetes API does not answer".into())),
    }
}
