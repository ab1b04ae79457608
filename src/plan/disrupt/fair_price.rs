//! What a node's pods would cost if machines could be bought in fractions. That only ranks the candidates for
//! consolidation; a trial plan decides.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Candidate, DisruptionInput};
use crate::model::{ClaimId, InstanceType, Price, Resources, keys};

pub(super) struct FairPrices<'a>(HashMap<&'a ClaimId, f64>);

impl<'a> FairPrices<'a> {
    pub fn new(input: &'a DisruptionInput) -> Self {
        let types = full_costs(input);
        Self(input.candidates.iter().map(|candidate| (&candidate.claim.id, fair_price(candidate, &types))).collect())
    }

    pub fn of(&self, candidate: &Candidate) -> f64 {
        self.0[&candidate.claim.id]
    }
}

/// The room and the lowest cost when full of each instance type that the pool allows.
fn full_costs(input: &DisruptionInput) -> Vec<(&Resources, Price)> {
    let requirements = &input.pool.template.requirements;
    let admits = |key: &str, value: &str| requirements.get(key).is_none_or(|it| it.admits(Some(value)));
    let is_allowed = |it: &&InstanceType| {
        admits(keys::INSTANCE_TYPE, &it.name) && it.labels.iter().all(|(key, value)| admits(key, value))
    };
    let pool = input.snapshot.pools.iter().find(|state| state.pool.id == input.pool.id);
    let types = pool.into_iter().flat_map(|pool| &pool.catalog.types).filter(is_allowed);
    let priced = types.filter_map(|instance_type| {
        let offerings = instance_type.offerings.iter().filter(|it| admits(keys::CAPACITY_TYPE, &it.capacity_type));
        let (price, room) = (offerings.map(|offering| offering.price).min()?, &instance_type.allocatable);
        Some((room, input.snapshot.policy.objective.cost(price, &instance_type.extra_costs, room.cpu)))
    });
    priced.collect_vec()
}

fn fair_price(candidate: &Candidate, types: &[(&Resources, Price)]) -> f64 {
    let requests: Resources =
        candidate.reschedulable_pods().map(|candidate_pod| candidate_pod.pod.shape.requests.clone()).sum();
    let slices = types.iter().map(|(room, price)| {
        let shares = requests.iter().map(|(name, amount)| amount as f64 / room.get(name) as f64);
        price.0 as f64 * shares.fold(0.0, f64::max)
    });
    slices.fold(candidate.cost().0 as f64, f64::min)
}
