//! One reading of a live cluster, which needs only the right to list.

use std::pin::pin;

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::api::{apps, core, node, scheduling, storage};
use kube::api::{ApiResource, DynamicObject, TypeMeta};
use kube::{Api, Client, Config, ResourceExt};

use super::inventory::Inventory;
use super::notes::Notes;
use crate::api;
use crate::control::{pages, unless_gone};

const PAGE_SIZE: u32 = 500;

/// Controllers are not read, as their pods are there already.
pub async fn read(inventory: &mut Inventory, notes: &mut Notes) -> anyhow::Result<()> {
    let config = Config::infer().await.context("--from-cluster found no cluster")?;
    let url = config.cluster_url.clone();
    let client = Client::try_from(config)?;
    let built_in = [
        ApiResource::erase::<core::v1::Namespace>(&()),
        ApiResource::erase::<core::v1::Pod>(&()),
        ApiResource::erase::<core::v1::Node>(&()),
        ApiResource::erase::<core::v1::LimitRange>(&()),
        ApiResource::erase::<core::v1::PersistentVolumeClaim>(&()),
        ApiResource::erase::<core::v1::PersistentVolume>(&()),
        ApiResource::erase::<apps::v1::DaemonSet>(&()),
        ApiResource::erase::<node::v1::RuntimeClass>(&()),
        ApiResource::erase::<scheduling::v1::PriorityClass>(&()),
        ApiResource::erase::<storage::v1::CSINode>(&()),
        ApiResource::erase::<storage::v1::StorageClass>(&()),
    ];
    let pools = api::GENERATIONS.iter().copied().map(api::pool::resource);
    for kind in built_in.into_iter().chain(pools).chain([api::overlay::resource()]) {
        read_kind(&client, &kind, inventory, notes)
            .await
            .with_context(|| format!("cannot read the {} of {url}", kind.plural))?;
    }
    // A plan without node classes or devices is less exact, which the report says, and still of use.
    let devices = api::device::Kind::ALL.map(api::device::Kind::resource);
    for kind in api::manifests::node_classes().chain(devices) {
        if let Err(error) = read_kind(&client, &kind, inventory, notes).await {
            notes.say(&format!("cannot read the {} of {url}: {error}", kind.plural));
        }
    }
    Ok(())
}

async fn read_kind(
    client: &Client,
    kind: &ApiResource,
    inventory: &mut Inventory,
    notes: &mut Notes,
) -> anyhow::Result<()> {
    let api = &Api::<DynamicObject>::all_with(client.clone(), kind);
    let mut pages = pin!(pages(PAGE_SIZE, |params| async move { api.list(&params).await }));
    while let Some(page) = pages.next().await {
        // The cluster need not have the CRDs of pools.
        let objects = if kind.group.is_empty() { page? } else { unless_gone(page)?.unwrap_or_default() };
        for mut object in objects {
            object.types = Some(TypeMeta { api_version: kind.api_version.clone(), kind: kind.kind.clone() });
            object.metadata.managed_fields = None;
            inventory.add(&mut serde_json::to_value(&object)?, notes).with_context(|| object.name_any())?;
        }
    }
    Ok(())
}
