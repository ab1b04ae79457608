//! What a node's pods would cost if machines could be bought in fractions. That only ranks the candidates for
//! consolidation; a trial plan decides.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Candidate, DisruptionInput};
use crate::model::{ClaimId, InstanceType, Offering, Price, Resources, keys};

pub(super) struct FairPrices<'a> {
    by_claim: HashMap<&'a ClaimId, f64>,
    /// What the pool would save by using the instances that its offerings with a count have left.
    pub idle_offerings: f64,
}

impl<'a> FairPrices<'a> {
    pub fn new(input: &'a DisruptionInput) -> Self {
        let allowed = allowed_offerings(input);
        let types = full_costs(input, &allowed);
        let by_claim = input.candidates.iter().map(|it| (&it.claim.id, fair_price(it, &types))).collect();
        Self { by_claim, idle_offerings: idle_offerings(input, &allowed) }
    }

    pub fn of(&self, candidate: &Candidate) -> f64 {
        self.by_claim[&candidate.claim.id]
    }
}

type Allowed<'a> = (&'a InstanceType, Vec<&'a Offering>);

fn allowed_offerings(input: &DisruptionInput) -> Vec<Allowed<'_>> {
    let requirements = &input.pool.template.requirements;
    let admits = |key: &str, value: &str| requirements.get(key).is_none_or(|it| it.admits(Some(value)));
    let is_allowed = |it: &&InstanceType| {
        admits(keys::INSTANCE_TYPE, &it.name) && it.labels.iter().all(|(key, value)| admits(key, value))
    };
    let types = input.catalog().into_iter().flat_map(|catalog| &catalog.types).filter(is_allowed);
    types
        .map(|it| (it, it.offerings.iter().filter(|it| admits(keys::CAPACITY_TYPE, &it.capacity_type)).collect()))
        .collect()
}

/// The room and the lowest cost when full of each instance type. An offering with a count has room for only a few pods,
/// so it says what pods cost only in a pool that has no other kind.
fn full_costs<'a>(input: &DisruptionInput, allowed: &[Allowed<'a>]) -> Vec<(&'a Resources, Price)> {
    let are_all_counted = allowed.iter().flat_map(|(_, offerings)| offerings).all(|it| it.count.is_some());
    let priced = allowed.iter().filter_map(|(instance_type, offerings)| {
        let price = offerings.iter().filter(|it| it.count.is_none() || are_all_counted).map(|it| it.price).min()?;
        let room = &instance_type.allocatable;
        Some((room, input.snapshot.policy.objective.cost(price, &instance_type.extra_costs, room.cpu)))
    });
    priced.collect_vec()
}

fn idle_offerings(input: &DisruptionInput, allowed: &[Allowed]) -> f64 {
    let saving = |(instance_type, offerings): &Allowed| {
        let usual = offerings.iter().filter(|it| it.count.is_none()).map(|it| it.price).min().unwrap_or_default();
        let of_one = |it: &&Offering| {
            let used = input.snapshot.offering_usage.get(&instance_type.offering_id(it)).copied().unwrap_or(0);
            f64::from(it.count.unwrap_or(0).saturating_sub(used)) * usual.0.saturating_sub(it.price.0) as f64
        };
        offerings.iter().filter(|it| it.count.is_some() && it.available).map(of_one).sum::<f64>()
    };
    allowed.iter().map(saving).sum()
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
