//! The calls that providers make to an API server, for their node classes and their rights.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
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

/// Whether Tenon has this right.
pub async fn is_allowed(client: &kube::Client, wanted: ResourceAttributes) -> kube::Result<bool> {
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(wanted), non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    Ok(Api::all(client.clone()).create(&Default::default(), &review).await?.status.is_some_and(|it| it.allowed))
}
