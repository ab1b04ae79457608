//! Machines and NodeClaims, as claims.

mod annotations;
#[cfg(test)]
mod tests;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, TestOperation};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use super::karpenter::status::ClaimStatus;
pub use super::karpenter::status::NO_CAPACITY;
use super::karpenter::v1::{NodeClaim, NodeClaimSpec};
use super::karpenter::v1alpha5::{Machine, MachineSpec};
use super::{Error, Within, json, keys, meta, pool};
use crate::model::{Claim, ClaimId, Generation, Pool, PoolId};

pub fn resource(generation: Generation) -> ApiResource {
    match generation {
        Generation::V1Alpha5 => ApiResource::erase::<Machine>(&()),
        Generation::V1 => ApiResource::erase::<NodeClaim>(&()),
    }
}

/// The generation whose claims have this `apiVersion` and `kind`.
pub fn generation_of(api_version: &str, kind: &str) -> Option<Generation> {
    super::generation_of(resource, api_version, kind)
}

/// Applies no more rules than it must: a stored claim may have an instance behind it, whatever it breaks.
pub fn read(generation: Generation, object: &DynamicObject) -> Result<Claim, Error> {
    let metadata = &object.metadata;
    let claim = match generation {
        Generation::V1Alpha5 => json::part::<MachineSpec>(object, "spec")?.to_model(),
        Generation::V1 => json::part::<NodeClaimSpec>(object, "spec")?.to_model(),
    };
    let owner = metadata.owner_references.iter().flatten().find_map(|owner| {
        let generation = pool::generation_of(&owner.api_version, &owner.kind)?;
        Some(PoolId { name: owner.name.as_str().into(), generation })
    });
    let mut claim = Claim {
        id: ClaimId { name: meta::name(metadata), generation },
        uid: meta::uid(metadata),
        created_at: metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
        deleted_at: metadata.deletion_timestamp.as_ref().map(|time| time.0),
        finalized: meta::is_finalized(metadata),
        pool: owner,
        status: json::part::<ClaimStatus>(object, "status")?.to_model(generation).within("status")?,
        ..claim.within("spec")?
    };
    claim.template.labels = meta::to_labels(metadata.labels.as_ref());
    claim.template.settings.is_dedicated = claim.template.requires_dedicated_tenancy();
    annotations::read(meta::own_annotations(metadata), &mut claim);
    Ok(claim)
}

/// Applies every rule, as for a claim that is being written.
pub fn check(generation: Generation, object: &DynamicObject) -> Result<(), Error> {
    let checked = match generation {
        Generation::V1Alpha5 => json::part::<MachineSpec>(object, "spec")?.check(),
        Generation::V1 => json::part::<NodeClaimSpec>(object, "spec")?.check(),
    };
    checked.within("spec")?;
    read(generation, object).map(drop)
}

/// The known fields of the spec, with their defaults.
pub(super) fn understood_spec(generation: Generation, object: &DynamicObject) -> Result<Value, Error> {
    Ok(match generation {
        Generation::V1Alpha5 => json::encode(&json::part::<MachineSpec>(object, "spec")?),
        Generation::V1 => json::encode(&json::part::<NodeClaimSpec>(object, "spec")?),
    })
}

/// The object to create for a planned claim: with its finalizer, owner and reservations, so one call does it all.
pub fn create(claim: &Claim, pool: &Pool) -> DynamicObject {
    let generation = claim.id.generation;
    let spec = match generation {
        Generation::V1Alpha5 => json::encode(&MachineSpec::from_model(claim)),
        Generation::V1 => json::encode(&NodeClaimSpec::from_model(claim)),
    };
    let ApiResource { api_version, kind, .. } = pool::resource(pool.id.generation);
    let (name, uid) = (pool.id.name.to_string(), pool.uid.to_string());
    let owner = OwnerReference { api_version, kind, name, uid, block_owner_deletion: Some(true), controller: None };
    let mut object = DynamicObject::new(&claim.id.name, &resource(generation)).data(json!({"spec": spec}));
    object.metadata = ObjectMeta {
        labels: Some(claim.template.labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()),
        annotations: Some(annotations::write(claim)),
        finalizers: Some(vec![keys::FINALIZER.to_owned()]),
        owner_references: Some(vec![owner]),
        ..object.metadata
    };
    object
}

/// A merge patch of the labels and annotations, with all of Tenon's bookkeeping. The API server refuses it for another
/// claim of the same name.
pub fn metadata_patch(old: &Claim, new: &Claim) -> Option<Value> {
    let written = |claim: &Claim| json!({"labels": claim.template.labels, "annotations": annotations::write(claim)});
    let mut metadata = json::merge_patch(&written(old), &written(new))?;
    metadata["uid"] = json!(old.uid);
    Some(json!({"metadata": metadata}))
}

/// For the status subresource. That ignores the metadata in a merge patch, so only a JSON patch can make sure that it
/// does not land on another claim of the same name.
pub fn status_patch(old: &Claim, new: &Claim) -> Option<Patch> {
    let [before, after] = [old, new].map(|claim| json::encode(&ClaimStatus::from_model(claim)));
    let changed = json::merge_patch(&before, &after)?;
    let set = |path: PointerBuf, value: Value| PatchOperation::Add(AddOperation { path, value });
    let path = PointerBuf::from_tokens(["metadata", "uid"]);
    let mut operations = vec![PatchOperation::Test(TestOperation { path, value: json!(old.uid) })];
    if before == json!({}) {
        operations.push(set(PointerBuf::from_tokens(["status"]), after));
    } else {
        // The API server drops a field that is set to null.
        let fields = changed.as_object()?.keys();
        operations.extend(fields.map(|field| set(PointerBuf::from_tokens(["status", field]), after[field].clone())));
    }
    Some(Patch(operations))
}

/// The reason of the drift condition, if the pool's spec no longer gives such a node.
pub fn drift(claim: &Claim, pool: &Pool) -> Option<String> {
    if !claim.status.launched.is_done() {
        None
    } else if claim.template.fingerprint.zip(pool.template.fingerprint).is_some_and(|(then, now)| then != now) {
        Some(pool_drift_reason(pool.id.generation))
    } else {
        (!pool.template.requirements.matches(&claim.template.labels)).then(|| "RequirementsDrifted".into())
    }
}

/// The reason of the drift condition after an edit of the pool's template.
pub fn pool_drift_reason(generation: Generation) -> String {
    format!("{}Drifted", pool::resource(generation).kind)
}
