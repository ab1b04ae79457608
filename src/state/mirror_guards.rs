//! The kinds that are watched only to decide when a pod or a node may go.

use std::collections::HashSet;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::{Api, Client, ResourceExt};

use super::mirror::put;
use super::storage::{Attachment, namespaced};
use super::watch::{Mirror, Watch};
use super::{Cluster, State};
use crate::api::{Error, availability};
use crate::model::{Name, PodBudget};

pub(super) fn watch(state: &Arc<State>, client: &Client) -> [BoxFuture<'static, ()>; 2] {
    [
        Watch::new(state, "poddisruptionbudgets", Api::all(client.clone()), Budgets).run().boxed(),
        Watch::new(state, "volumeattachments", Api::all(client.clone()), Attachments).run().boxed(),
    ]
}

struct Budgets;

impl Mirror for Budgets {
    type Object = PodDisruptionBudget;
    type Summary = PodBudget;

    fn read(&self, budget: &PodDisruptionBudget) -> Result<PodBudget, Error> {
        availability::read_budget(budget)
    }

    fn store(&self, cluster: &mut Cluster, key: &Name, budget: Option<PodBudget>) {
        let Some((namespace, name)) = key.split_once('/') else { return };
        let in_namespace = cluster.workloads.budgets.entry(namespace.into()).or_default();
        let is_news = in_namespace.get(name) != budget.as_ref();
        match budget {
            Some(budget) => in_namespace.insert(name.into(), budget),
            None => in_namespace.remove(name),
        };
        if in_namespace.is_empty() {
            cluster.workloads.budgets.remove(namespace);
        }
        cluster.fleet_revision += u64::from(is_news);
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        let by_namespace = cluster.workloads.budgets.iter();
        by_namespace.flat_map(|(namespace, budgets)| budgets.keys().map(|name| namespaced(namespace, name))).collect()
    }
}

struct Attachments;

impl Mirror for Attachments {
    type Object = VolumeAttachment;
    type Summary = Attachment;

    fn read(&self, attachment: &VolumeAttachment) -> Result<Attachment, Error> {
        let spec = &attachment.spec;
        let volume = spec.source.persistent_volume_name.clone().unwrap_or_else(|| attachment.name_any());
        Ok(Attachment { node: spec.node_name.as_str().into(), volume: volume.into() })
    }

    fn store(&self, cluster: &mut Cluster, name: &Name, attachment: Option<Attachment>) {
        put(&mut cluster.storage.attachments, name, attachment);
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.storage.attachments.keys().cloned().collect()
    }
}
