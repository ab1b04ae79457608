//! What the collector would make of a list of instances, for a replica that does not lead yet.

use std::collections::{BTreeMap, HashMap};

use super::{facts, instances_to_adopt, instances_without_claim};
use crate::decide::Inputs;
use crate::model::{ClaimId, Instance, Name};

#[derive(Debug, Default)]
pub struct Survey {
    /// Why the provider wants a claim's instance replaced.
    pub drift: BTreeMap<ClaimId, Name>,
    /// The claims that were launched, and whose instance the list lacks.
    pub without_instance: Vec<ClaimId>,
    /// The IDs of the instances that have no claim, and that Tenon would delete.
    pub garbage: Vec<Name>,
    /// The IDs of those that it would leave alone.
    pub unclaimed: Vec<Name>,
}

impl Survey {
    pub fn of(inputs: Inputs, instances: &[Instance]) -> Self {
        let by_id: HashMap<_, _> = instances.iter().map(|instance| (&instance.id, instance)).collect();
        let (to_adopt, (garbage, unclaimed)) =
            (instances_to_adopt(inputs, instances), instances_without_claim(inputs, instances));
        let mut survey = Self { garbage: garbage.into_iter().map(|it| it.id).collect(), unclaimed, ..Self::default() };
        let launched =
            inputs.store.fleet.claims().filter(|it| it.status.provider_id.is_some() && it.deleted_at.is_none());
        for claim in launched {
            let id = claim.instance_id.as_ref().or_else(|| to_adopt.get(&claim.id)?.as_ref().map(|it| &it.id));
            match id.and_then(|id| by_id.get(id)) {
                Some(instance) => survey.drift.extend(facts::drift(claim, instance).map(|why| (claim.id.clone(), why))),
                None => survey.without_instance.push(claim.id.clone()),
            }
        }
        survey
    }
}
