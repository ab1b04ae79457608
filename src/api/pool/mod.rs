//! Provisioners and NodePools, as pools.

mod provider_labels;
mod status;
#[cfg(test)]
pub(super) mod tests;

use kube::api::{ApiResource, DynamicObject};
pub use provider_labels::{UnknownLabel, unknown_labels};
use serde_json::Value;
pub use status::{Fault, Observed, reports_deleting, status_patch};

use super::karpenter::v1::{NodeClassRef, NodePool, NodePoolSpec};
use super::karpenter::v1alpha5::{Provisioner, ProvisionerSpec};
use super::karpenter::{name_label, syntax};
use super::{Error, GENERATIONS, Within, decode, ensure, json, keys, meta};
use crate::model::{ClassRef, Generation, Pool, PoolId};

/// At this percentage, next to no pod is worth evicting.
const MOST_EVICTION_COST: u32 = 10_000;

pub fn resource(generation: Generation) -> ApiResource {
    match generation {
        Generation::V1Alpha5 => ApiResource::erase::<Provisioner>(&()),
        Generation::V1 => ApiResource::erase::<NodePool>(&()),
    }
}

/// The generation whose pools have this `apiVersion` and `kind`.
pub fn generation_of(api_version: &str, kind: &str) -> Option<Generation> {
    super::generation_of(resource, api_version, kind)
}

/// The labels that name a pool, one for each generation.
pub fn name_labels() -> impl Iterator<Item = &'static str> + Clone {
    GENERATIONS.iter().copied().map(name_label)
}

/// Applies the defaults and every rule. Unknown fields are ignored, since the CRDs may be Karpenter's and newer.
pub fn read(generation: Generation, object: &DynamicObject) -> Result<Pool, Error> {
    let name = meta::name(&object.metadata);
    ensure(!name.is_empty(), "metadata.name", "is required")?;
    syntax::label_value(&name).within("metadata.name")?;
    let pool = match generation {
        Generation::V1Alpha5 => json::part::<ProvisionerSpec>(object, "spec")?.to_model(),
        Generation::V1 => json::part::<NodePoolSpec>(object, "spec")?.to_model(),
    };
    let mut pool = pool.within("spec")?;
    pool.name_label = name_label(generation).into();
    pool.template.labels.insert(pool.name_label.clone(), name.clone());
    pool.template.settings.is_dedicated = pool.template.requires_dedicated_tenancy();
    pool.id = PoolId { name, generation };
    pool.uid = meta::uid(&object.metadata);
    pool.deleting = object.metadata.deletion_timestamp.is_some();
    let switch = |key, default| {
        meta::annotation(&object.metadata, key)
            .map_or(Ok(default), str::parse)
            .map_err(|_| Error::new(format!("metadata.annotations[{key}]"), "must be \"true\" or \"false\""))
    };
    pool.disruption.expires_gracefully = switch(keys::GRACEFUL_EXPIRY, false)?;
    pool.disruption.terminates_first = switch(keys::TERMINATE_FIRST, false)?;
    pool.disruption.leaves_scale_down_alone = !switch(keys::STEER_SCALE_DOWN, true)?;
    pool.disruption.eviction_cost =
        meta::annotation(&object.metadata, keys::EVICTION_COST).map(eviction_cost).transpose()?;
    Ok(pool)
}

fn eviction_cost(text: &str) -> Result<u32, Error> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim_end().parse().ok());
    percent.filter(|percent| *percent <= MOST_EVICTION_COST).ok_or_else(|| {
        let cause = format!("must be a whole percentage from \"0%\" to \"{MOST_EVICTION_COST}%\"");
        Error::new(format!("metadata.annotations[{}]", keys::EVICTION_COST), cause)
    })
}

/// The class of a NodePool, whatever else is wrong with it.
pub fn class_of(object: &DynamicObject) -> Option<ClassRef> {
    decode::<NodeClassRef>(&object.data["spec"]["template"]["spec"]["nodeClassRef"]).ok().as_ref().map(Into::into)
}

/// For files, which no API server has checked: also refuses unknown fields.
pub fn read_strictly(generation: Generation, object: &DynamicObject) -> Result<Pool, Error> {
    json::refuse_unknown(&object.data["spec"], &understood_spec(generation, object)?).within("spec")?;
    read(generation, object)
}

/// The known fields of the spec, with their defaults.
pub(super) fn understood_spec(generation: Generation, object: &DynamicObject) -> Result<Value, Error> {
    Ok(match generation {
        Generation::V1Alpha5 => json::encode(&json::part::<ProvisionerSpec>(object, "spec")?),
        Generation::V1 => json::encode(&json::part::<NodePoolSpec>(object, "spec")?),
    })
}

/// What is valid, but may surprise the pool's author.
pub(super) fn warnings(generation: Generation, object: &DynamicObject) -> Result<Vec<Error>, Error> {
    Ok(match generation {
        Generation::V1Alpha5 => json::part::<ProvisionerSpec>(object, "spec")?.warnings(),
        Generation::V1 => Vec::new(),
    })
}
