//! Enters a plan in the state before anything is written, so that nothing is bought twice.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use super::Cluster;
use crate::api::keys::{MIN_VALUES_RELAXED, PURPOSE};
use crate::model::{
    Claim, ClaimId, HostId, Launch, Name, OfferingId, Plan, PodSet, Pool, Requirement, ReservedPods, Snapshot, keys,
};

/// As the API server's generated names: no vowels, so no words.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
/// Keeps a claim's name valid as a label value and a host name.
const LONGEST_PREFIX: usize = 63 - 1 - SUFFIX_LENGTH;
const NAMED_WORKLOADS: usize = 3;

impl Cluster {
    /// Reserves room on what exists, and returns the claims to create. `None` if a pool has changed since the snapshot.
    pub fn enter_plan(&mut self, snapshot: &Snapshot, plan: &Plan, now: Timestamp) -> Option<Vec<(Claim, Arc<Pool>)>> {
        let pool_of = |launch: &Launch| {
            let planned = &snapshot.pools.iter().find(|state| state.pool.id == launch.pool)?.pool;
            self.pools().any(|stored| stored.pool == *planned).then(|| planned.clone())
        };
        let pools: Vec<_> = plan.launches.iter().map(pool_of).collect::<Option<_>>()?;

        for placement in &plan.placements {
            let (headroom, pods) = apart(&placement.pods);
            self.board.hold_headroom(&placement.host, &headroom);
            if !pods.is_empty() {
                self.board.reserve(&placement.host, &pods, now);
            }
            if let HostId::Claim(_) = placement.host {
                self.touch(placement.host.clone());
            }
        }
        let failing_zones = self.failing_zones();
        let claims = plan.launches.iter().zip(pools).map(|(launch, pool)| {
            let mut claim = claim_for(launch, &pool, now);
            claim.candidates.sort_by_key(|candidate| failing_zones.contains(&candidate.zone));
            let marks = self.overlay_marks(&pool, &claim.candidates[0]);
            claim.template.annotations.extend(marks.into_iter().map(|key| (key.into(), "true".into())));
            while self.machine(&claim.id).is_some() {
                claim.id.name = random_name(&pool);
            }
            self.set_claim(claim.clone());
            self.board.hold_headroom(&HostId::Claim(claim.id.clone()), &apart(&launch.pods).0);
            (claim, pool)
        });
        Some(claims.collect())
    }
}

/// Headroom, which is no reservation since it keeps no pod away, and real pods.
fn apart(pods: &[PodSet]) -> (Vec<PodSet>, Vec<PodSet>) {
    pods.iter().cloned().partition(|pods| pods.shape.is_headroom())
}

fn claim_for(launch: &Launch, pool: &Pool, now: Timestamp) -> Claim {
    let mut template = pool.template.clone();
    template.labels.extend(launch.labels.clone());
    template.annotations.insert(PURPOSE.into(), purpose(&launch.pods));
    if launch.lacks_variety {
        template.annotations.insert(MIN_VALUES_RELAXED.into(), "true".into());
    }
    let mut require = |key, part: fn(&OfferingId) -> &Name| {
        template.requirements.add(key, Requirement::one_of(launch.candidates.iter().map(part).cloned()));
    };
    require(keys::INSTANCE_TYPE, |candidate| &candidate.instance_type);
    require(keys::ZONE, |candidate| &candidate.zone);
    require(keys::CAPACITY_TYPE, |candidate| &candidate.capacity_type);
    let targets = apart(&launch.pods).1.iter().map(|pods| (pods.shape.key, pods.count)).collect();
    Claim {
        id: ClaimId { name: random_name(pool), generation: pool.id.generation },
        created_at: now,
        finalized: true,
        pool: Some(pool.id.clone()),
        template,
        requests: launch.requests.clone(),
        candidates: launch.candidates.clone(),
        reservations: Some(ReservedPods { since: now, targets }),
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

fn random_name(pool: &Pool) -> Name {
    let prefix: String = pool.id.name.chars().take(LONGEST_PREFIX).collect();
    let suffix = (0..SUFFIX_LENGTH).filter_map(|_| fastrand::choice(SUFFIX_ALPHABET)).map(|byte| char::from(*byte));
    format!("{}-{}", prefix.trim_end_matches('.'), String::from_iter(suffix)).into()
}
