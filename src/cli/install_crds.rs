//! `tenon install-crds`: creates the CRDs that are missing, updates Tenon's own, and leaves Karpenter's as they are.

use std::time::Duration;

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::conditions::is_crd_established;
use kube::runtime::wait::Condition;
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::output::print;
use super::provider::ProviderKind;
use crate::api::manifests;

const FIELD_MANAGER: &str = "tenon";
const ESTABLISHED_WITHIN: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The API server writes to the status of a new CRD, which counts as a change too.
const ATTEMPTS: u32 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Add the node classes of this provider
    #[arg(long, env = "TENON_PROVIDER")]
    provider: Option<ProviderKind>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let api = Api::all(super::connect().await?);
    for crd in super::manifests::crds(args.provider) {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        let mut attempts = 1..ATTEMPTS;
        let outcome = loop {
            match install(&api, name, crd.clone()).await {
                Err(kube::Error::Api(status)) if status.code == 409 && attempts.next().is_some() => {}
                outcome => break outcome.with_context(|| format!("cannot install the CRD {name}"))?,
            }
        };
        established(&api, name).await.with_context(|| format!("the API server does not serve the CRD {name}"))?;
        print(|out| writeln!(out, "{name}: {outcome}"))?;
    }
    Ok(())
}

/// Fails with a conflict if the CRD changes between the read and the write, since it may be Karpenter's by then.
async fn install(api: &Api<CustomResourceDefinition>, name: &str, mut crd: Value) -> kube::Result<&'static str> {
    let Some(stored) = api.get_opt(name).await? else {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        api.create(&params, &serde_json::from_value(crd).map_err(kube::Error::SerdeError)?).await?;
        return Ok("created");
    };
    if !manifests::is_own_crd(&stored, &crd) {
        return Ok("left as it is, since it is not Tenon's");
    }
    crd["metadata"]["resourceVersion"] = stored.resource_version().into();
    let applied = api.patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(crd)).await?;
    Ok(if applied.spec == stored.spec { "up to date" } else { "updated" })
}

/// So that the next command can create a pool.
async fn established(api: &Api<CustomResourceDefinition>, name: &str) -> anyhow::Result<()> {
    let wait = async {
        while !is_crd_established().matches_object(Some(&api.get(name).await?)) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    };
    tokio::time::timeout(ESTABLISHED_WITHIN, wait).await?
}
