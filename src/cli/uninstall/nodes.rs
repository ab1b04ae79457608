//! Removing Tenon's nodes, or cutting them loose.

use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, DynamicObject};
use kube::{Api, Client, ResourceExt};

use super::is_held;
use super::objects::{ApiObject, OwnObjects};
use crate::api::{ec2, keys, lease, node_edit};
use crate::cli::provider::ProviderKind;
use crate::control::{edit, unless_gone};

const POLL: Duration = Duration::from_secs(1);
/// A Lease is free for a moment while it changes hands.
const POLLS_WITHOUT_A_LEADER: u32 = 10;

pub async fn remove(client: &Client, provider: ProviderKind) -> anyhow::Result<()> {
    // A plan that was under way when its pool went may still create a claim, so this ends only on a quiet round.
    loop {
        let OwnObjects { pools, claims, .. } = OwnObjects::read(client, provider).await?;
        if claims.is_empty() && pools.iter().all(ApiObject::is_deleted) {
            return Ok(());
        }
        // Pools first, or their pods would get new nodes.
        for target in pools.iter().chain(&claims).filter(|it| !it.is_deleted()) {
            let deleted = target.api.delete(&target.name(), &DeleteParams::background()).await;
            unless_gone(deleted).with_context(|| format!("cannot delete {}", target.name()))?;
        }
        finish_drains(client, provider).await?;
        tokio::time::sleep(POLL).await;
    }
}

/// Waits for as long as they take.
pub async fn finish_drains(client: &Client, provider: ProviderKind) -> anyhow::Result<()> {
    let (mut said, mut leaderless) = (0, 0);
    loop {
        let own = OwnObjects::read(client, provider).await?;
        let leaving: Vec<_> = own.leaving().into_iter().chain(own.consolidating()).collect();
        let Some(first) = leaving.first() else { return Ok(()) };
        leaderless = if is_held(client, lease::LEADER).await? { 0 } else { leaderless + 1 };
        ensure!(leaderless < POLLS_WITHOUT_A_LEADER, "Tenon has stopped; start it, and run this again");
        if std::mem::replace(&mut said, leaving.len()) != leaving.len() {
            println!("Waiting for {said} node(s) to go; see `tenon explain node/{first}`.");
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Nodes come first, since one that still has its owner would go with its claim.
pub async fn release(client: &Client, provider: ProviderKind) -> anyhow::Result<()> {
    let (OwnObjects { nodes, claims, .. }, api) =
        (OwnObjects::read(client, provider).await?, Api::<Node>::all(client.clone()));
    for node in &nodes {
        let (name, uid) = (node.name_any(), node.uid().unwrap_or_default());
        edit(&api, &name, &uid, node_edit::release).await.with_context(|| format!("cannot release node {name}"))?;
        match node.annotations().get(keys::INSTANCE_ID).filter(|_| node.metadata.deletion_timestamp.is_some()) {
            Some(instance) => println!("Node {name} was being deleted, and is gone. End instance {instance} yourself."),
            None => println!("Released node {name}."),
        }
    }
    for claim in &claims {
        let_go(claim, keys::FINALIZER).await?;
        if claim.is_deleted() || claim.object.data["status"]["nodeName"].is_null() {
            let instance = claim.object.annotations().get(keys::INSTANCE_ID).map_or("if it has one", String::as_str);
            println!("Claim {} was starting or being removed. End its instance ({instance}) yourself.", claim.name());
        }
    }
    if provider == ProviderKind::Aws {
        for class in ApiObject::all(client, &ec2::Kind::NodeClass.resource()).await? {
            let_go(&class, ec2::KARPENTER_FINALIZER).await?;
        }
    }
    Ok(())
}

async fn let_go(target: &ApiObject, finalizer: &str) -> anyhow::Result<()> {
    let remove = |object: &mut DynamicObject| {
        object.metadata.finalizers.iter_mut().for_each(|all| all.retain(|it| it != finalizer))
    };
    let edited = edit(&target.api, &target.name(), &target.object.uid().unwrap_or_default(), remove).await;
    edited.map(drop).with_context(|| format!("cannot release {}", target.name()))
}
