//! The claims that a plan's launches become.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;
use jiff::Timestamp;

use super::Planned;
use crate::api::keys::{LAUNCHED_FOR_REQUESTS, MIN_VALUES_RELAXED, PURPOSE, REQUESTED_DRIVERS, SPREAD_PREMIUM};
use crate::decide::{Pass, Update};
use crate::model::{Claim, ClaimId, HostId, Launch, Name, OfferingId, PodSet, Pool, Requirement, ReservedPods, keys};
use crate::store::Event;

/// The alphabet of the API server's generated names has no vowels, so they spell no words.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
/// Keeps a claim's name valid as a label value and a host name.
const LONGEST_PREFIX: usize = 63 - 1 - SUFFIX_LENGTH;
const NAMED_WORKLOADS: usize = 3;

/// One claim for each launch, with its pool. `None` if one of those pools has changed since the snapshot.
pub(super) fn for_launches(pass: &mut Pass, planned: &Planned) -> Option<Vec<(Claim, Arc<Pool>)>> {
    let (store, failing_zones, mut names) =
        (pass.store, pass.memory.backoff.failing_zones(pass.store, pass.now), BTreeSet::new());
    let claims = planned.plan.launches.iter().map(|launch| {
        let pool = store.pools.get(&launch.pool).filter(|current| planned.pools.contains(current))?;
        let ids = std::iter::repeat_with(|| random_id(pool, &mut pass.memory.rng));
        let id = ids.filter(|id| store.fleet.claim(id).is_none()).find(|id| names.insert(id.clone()))?;
        let mut claim = claim_for(id, launch, pool, pass.now);
        claim.candidates.sort_by_key(|candidate| failing_zones.contains(&candidate.zone));
        let overlaid = store.catalogs.overlay_annotations(pool, &claim.candidates[0]);
        claim.template.annotations.extend(overlaid.into_iter().map(|key| (key.into(), "true".into())));
        Some((claim, pool.clone()))
    });
    claims.collect()
}

/// Has the claim count from now on. The claim itself stores the reservation for its real pods.
pub(super) fn count(pass: &mut Pass, claim: &Claim, launch: &Launch) {
    pass.update(Update::Store(Event::ClaimPlanned(Box::new(claim.clone()))));
    let headroom = launch.pods.iter().filter(|pods| pods.shape.is_headroom()).cloned().collect_vec();
    if !headroom.is_empty() {
        pass.update(Update::Reserve(HostId::Claim(claim.id.clone()), headroom));
    }
}

fn claim_for(id: ClaimId, launch: &Launch, pool: &Pool, now: Timestamp) -> Claim {
    let mut template = pool.template.clone();
    template.labels.extend(launch.labels.clone());
    template.annotations.insert(PURPOSE.into(), purpose(&launch.pods));
    template.annotations.remove(SPREAD_PREMIUM);
    if launch.spread_premium.0 > 0 {
        template.annotations.insert(SPREAD_PREMIUM.into(), launch.spread_premium.hourly().to_string());
    }
    if !launch.device_drivers.is_empty() {
        template.annotations.insert(REQUESTED_DRIVERS.into(), launch.device_drivers.iter().join(","));
    }
    if !launch.pods.is_empty() && launch.pods.iter().all(|pods| pods.shape.is_booked()) {
        let requests = launch.pods.iter().filter_map(|pods| pods.shape.owner.as_ref()).map(|owner| &owner.uid);
        template.annotations.insert(LAUNCHED_FOR_REQUESTS.into(), requests.unique().join(","));
    }
    if launch.lacks_variety {
        template.annotations.insert(MIN_VALUES_RELAXED.into(), "true".into());
    }
    let mut require = |key, part: fn(&OfferingId) -> &Name| {
        template.requirements.add(key, Requirement::one_of(launch.candidates.iter().map(part).cloned()));
    };
    require(keys::INSTANCE_TYPE, |candidate| &candidate.instance_type);
    require(keys::ZONE, |candidate| &candidate.zone);
    require(keys::CAPACITY_TYPE, |candidate| &candidate.capacity_type);
    let real_pods = launch.pods.iter().filter(|pods| !pods.shape.is_headroom());
    Claim {
        id,
        created_at: now,
        finalized: true,
        pool: Some(pool.id.clone()),
        template,
        requests: launch.requests.clone(),
        candidates: launch.candidates.clone(),
        reservations: Some(ReservedPods {
            since: now,
            targets: real_pods.map(|pods| (pods.shape.key, pods.count)).collect(),
        }),
        ..Claim::default()
    }
}

/// Ends the sentence "the node is launched for". Kubernetes limits an annotation's size, but not what a pod calls its owner.
fn purpose(pods: &[PodSet]) -> String {
    let mut largest = pods.iter().sorted_by_key(|pods| Reverse(pods.count));
    let named = largest.by_ref().take(NAMED_WORKLOADS).map(|PodSet { shape, count }| match &shape.owner {
        Some(owner) => format!("{count} pod(s) of {:.63} {}/{:.253}", &*owner.kind, shape.namespace, &*owner.name),
        None => format!("{count} pod(s) without a controller in {}", shape.namespace),
    });
    let named = named.collect_vec().join(", ");
    match largest.map(|pods| pods.count).sum::<u32>() {
        0 if named.is_empty() => "its pool's replica count".to_owned(),
        0 => named,
        others => format!("{named} and {others} more"),
    }
}

fn random_id(pool: &Pool, rng: &mut Rng) -> ClaimId {
    let prefix: String = pool.id.name.chars().take(LONGEST_PREFIX).collect();
    let suffix = (0..SUFFIX_LENGTH).filter_map(|_| rng.choice(SUFFIX_ALPHABET)).map(|byte| char::from(*byte));
    let name = format!("{}-{}", prefix.trim_end_matches('.'), String::from_iter(suffix));
    ClaimId { name: name.into(), generation: pool.id.generation }
}
