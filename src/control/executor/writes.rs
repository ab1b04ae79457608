//! Each [`Write`] as calls to the API server or the provider.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use kube::api::{ApiResource, DynamicObject, EvictParams, Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::node::NodeObject;
use crate::api::{self, availability, deletion_cost, learned, node_edit};
use crate::cloud::Provider;
use crate::control::Context;
use crate::control::kube_calls::{KubeCalls, edit, has_code, only_uid};
use crate::decide::{Failure, NodeEdit, Reply, StatusOf, Write};
use crate::model::timing::CALL_BACKOFF;
use crate::model::{Claim, Node, Pod, Pool};
use crate::store::{Event, Seen};

const CREATE_ATTEMPTS: u32 = 6;

/// Returns what the answer showed of a claim or a node.
pub(super) async fn perform(
    Context { kube, provider, events, state, .. }: &Context,
    write: &Write,
) -> Reply<Option<Event>> {
    let pods_beside = |pod: &Pod| Api::<core::Pod>::namespaced(kube.client.clone(), &pod.shape.namespace);
    let patch_pod = async |pod: &Pod, patch: Option<Value>| -> Reply<()> {
        let patch = Patch::Strategic(patch.ok_or_else(|| Failure::Other("the pod's ReplicaSet is not known".into()))?);
        kube.call(pods_beside(pod).patch_metadata(&pod.name, &PatchParams::default(), &patch)).await?;
        Ok(())
    };
    match write {
        Write::CreateClaim(claim, pool) => return create_claim(kube, claim, pool).await,
        Write::UpdateClaim { old, new } => return update_claim(kube, old, new).await,
        Write::AddClaimFinalizer(claim) => return edit_claim(kube, claim, node_edit::add_finalizer).await,
        Write::RemoveClaimFinalizer(claim) => return edit_claim(kube, claim, node_edit::remove_finalizer).await,
        Write::DeleteClaim(claim) => {
            let answer =
                kube.call_opt(kube.claims(claim.id.generation).delete(&claim.id.name, &only_uid(&claim.uid))).await?;
            return claim_answered(claim, answer.and_then(|answer| answer.left()));
        }
        Write::EditNode(node, change) => return edit_node(kube, node, change).await,
        Write::DeleteNode(node) => {
            match kube.call(Api::<NodeObject>::all(kube.client.clone()).delete(&node.name, &only_uid(&node.uid))).await
            {
                Err(error) if !has_code(&error, &[404, 409]) => return Err(error.into()),
                _ => {}
            }
        }
        Write::EvictPod(pod) => {
            let params = EvictParams { delete_options: Some(only_uid(&pod.uid)), ..EvictParams::default() };
            let answer = kube.call(pods_beside(pod).evict(&pod.name, &params)).await.map_err(Failure::from);
            let code =
                if let Err(Failure::Api { code, .. }) = answer { Some(code) } else { answer.is_ok().then_some(200) };
            if let Some(code) = code {
                state.metrics.karpenter.eviction_requests.get_or_create(&[("code", code.to_string())]).inc();
            }
            answer?;
        }
        Write::DetachPod(pod) => patch_pod(pod, availability::detach_patch(pod)).await?,
        Write::ReattachPod(pod) => patch_pod(pod, availability::reattach_patch(pod)).await?,
        Write::LabelPod(pod, labels) => {
            let labels = BTreeMap::from_iter(labels.clone());
            patch_pod(pod, Some(json!({"metadata": {"uid": pod.uid, "labels": labels}}))).await?;
        }
        Write::SetDeletionCost(pod, cost) => {
            let (params, patch) = deletion_cost::patch(&pod.name, &pod.uid, *cost);
            kube.call(pods_beside(pod).patch_metadata(&pod.name, &params, &patch)).await?;
        }
        Write::BindPod(pod, node) => {
            // The kind makes the API server copy the node's zone and region to the pod, as it does for the scheduler.
            let target = json!({"kind": "Node", "name": node});
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod.name, "uid": pod.uid}, "target": target});
            let (pods, params) = (pods_beside(pod), PostParams::default());
            kube.call(pods.create_subresource::<_, Value>("binding", &pod.name, &params, &binding)).await?;
            state.metrics.bound_pods.inc();
        }
        Write::AnnounceBinding(pod, note) => events.write_scheduled(pod, note).await?,
        Write::DeletePod { pod, grace_seconds } => {
            kube.call(pods_beside(pod).delete(&pod.name, &only_uid(&pod.uid).grace_period(*grace_seconds))).await?;
        }
        Write::DeleteInstance(id) => provider.delete(id).await?,
        Write::PatchStatus(object, patch) => patch_status(kube, object, patch).await?,
        Write::StoreLearned(learned) => {
            let (params, object) = (PatchParams::apply("tenon").force(), Patch::Apply(learned::config_map(learned)));
            let config_maps = Api::<core::ConfigMap>::default_namespaced(kube.client.clone());
            kube.call(config_maps.patch(learned::CONFIG_MAP, &params, &object)).await?;
        }
    }
    Ok(None)
}

/// Until the API server has answered, the claim may exist. So the call is repeated, and a claim that is there already
/// is taken to be this one.
async fn create_claim(kube: &KubeCalls, claim: &Claim, pool: &Pool) -> Reply<Option<Event>> {
    let (claims, mut failures) = (kube.claims(claim.id.generation), 0);
    loop {
        let created = match kube.call(claims.create(&PostParams::default(), &api::claim::create(claim, pool))).await {
            Err(error) if has_code(&error, &[409]) => kube.call(claims.get(&claim.id.name)).await,
            outcome => outcome,
        };
        match created.map_err(Failure::from) {
            Ok(created) => return claim_answered(claim, Some(created)),
            Err(refusal @ Failure::Api { code: ..429, .. }) => return Err(refusal),
            Err(failure) if failures + 1 == CREATE_ATTEMPTS => return Err(failure),
            Err(_) => tokio::time::sleep(CALL_BACKOFF.pause(failures).unsigned_abs()).await,
        }
        failures += 1;
    }
}

async fn update_claim(kube: &KubeCalls, old: &Claim, new: &Claim) -> Reply<Option<Event>> {
    let (claims, params, name) = (kube.claims(old.id.generation), PatchParams::default(), &old.id.name);
    let mut answer = None;
    if let Some(patch) = api::claim::metadata_patch(old, new) {
        answer = Some(kube.call_opt(claims.patch(name, &params, &Patch::Merge(patch))).await?);
    }
    if let Some(patch) = api::claim::status_patch(old, new) {
        answer = Some(kube.call_opt(claims.patch_status(name, &params, &Patch::Json::<()>(patch))).await?);
    }
    answer.map_or(Ok(None), |stored| claim_answered(old, stored))
}

async fn edit_claim(kube: &KubeCalls, claim: &Claim, change: impl Fn(&mut DynamicObject)) -> Reply<Option<Event>> {
    let edited = kube.call(edit(&kube.claims(claim.id.generation), &claim.id.name, &claim.uid, change)).await?;
    // Taking the last finalizer off is answered with the object, although that deletes it.
    claim_answered(claim, edited.filter(|it| it.meta().deletion_timestamp.is_none() || !it.finalizers().is_empty()))
}

/// `None` means that the claim is gone.
fn claim_answered(claim: &Claim, stored: Option<DynamicObject>) -> Reply<Option<Event>> {
    Ok(Some(match stored {
        Some(stored) => Event::Claim(Seen::claim(claim.id.generation, &stored)?.in_answer()),
        None => Event::ClaimGone(claim.id.clone(), claim.uid.clone()),
    }))
}

async fn edit_node(kube: &KubeCalls, node: &Node, change: &NodeEdit) -> Reply<Option<Event>> {
    let nodes = Api::<core::Node>::all(kube.client.clone());
    let Some(edited) = kube.call(edit(&nodes, &node.name, &node.uid, |node| change.apply(node))).await? else {
        return Ok(None);
    };
    Ok(Some(Event::Node(Seen::node(&api::decode(&json!(edited))?)?.in_answer())))
}

async fn patch_status(kube: &KubeCalls, object: &StatusOf, patch: &Value) -> kube::Result<()> {
    let all = |resource: ApiResource| Api::<DynamicObject>::all_with(kube.client.clone(), &resource);
    let (objects, name) = match object {
        StatusOf::Pool(id) => (all(api::pool::resource(id.generation)), &id.name),
        StatusOf::Overlay(name) => (all(api::overlay::resource()), name),
        StatusOf::Buffer { namespace, name } => {
            (Api::namespaced_with(kube.client.clone(), namespace, &api::buffer::resource()), name)
        }
        StatusOf::Request { namespace, name } => {
            (Api::namespaced_with(kube.client.clone(), namespace, &api::provisioning_request::resource()), name)
        }
    };
    kube.call_opt(objects.patch_status(name, &PatchParams::default(), &Patch::Merge(patch))).await.map(drop)
}
