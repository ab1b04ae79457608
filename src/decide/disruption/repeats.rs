//! What earlier moves have come to, so that none is repeated unchanged.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use xxhash_rust::xxh3::Xxh3Default;

use super::daemon_room;
use crate::decide::Inputs;
use crate::decide::planning::costs;
use crate::model::{Backoff, Claim, ClaimId, HostId, Name, Pod, PodSet, Pool, PoolId, Price, Resources, Role};
use crate::plan::disrupt::{Cause, Command};
use crate::reserve::NodeInfo;
use crate::store::Store;

/// What made a drain stick, such as a quota, may change unseen.
const GIVEN_BACK: Backoff = Backoff { first: SignedDuration::from_mins(30), longest: SignedDuration::from_hours(24) };
/// Prices and capacity change too, so no verdict stands for ever.
const BASELINE_COUNTS_FOR: SignedDuration = GIVEN_BACK.longest;
/// A node that was launched after room was made for a DaemonSet, and has none either, stays for this long.
const DAEMON_PAUSE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default)]
pub struct Repeats {
    given_back: BTreeMap<ClaimId, GivenBack>,
    /// How each pool stood as its last consolidation began, and when that was.
    baselines: BTreeMap<PoolId, (Baseline, Timestamp)>,
    /// When a node was last replaced to make room for a pod, by the UID of its DaemonSet and its requests.
    made_room_at: BTreeMap<(Option<Name>, Resources), Timestamp>,
}

#[derive(Clone, Debug)]
struct GivenBack {
    times: u32,
    until: Timestamp,
    why: String,
}

/// What a pool runs, and what its nodes cost. Each consolidation for the same pods must begin from a lower price than
/// the last, so that a series of them ends even if the scheduler keeps undoing the plans.
#[derive(Clone, Debug)]
pub struct Baseline {
    /// A sum of hashes that does not change when pods are moved.
    pods: u64,
    /// Prices change, so two baselines are compared at those of one moment.
    claims: Vec<Arc<Claim>>,
    /// What the claims cost beyond their prices.
    extra_cost: Price,
}

impl Baseline {
    /// `None` while pods are being moved off a node or their successors are on their way, since some are then missing or
    /// doubled. A pod that has a slot counts as there. A node that is being removed counts for nothing, and nor do the
    /// pods that hold up its drain.
    pub fn of(inputs @ Inputs { store, reservations, memory, now, .. }: Inputs, pool: &Pool) -> Option<Self> {
        let info = |claim: &Arc<Claim>| reservations.nodes.get(&HostId::Claim(claim.id.clone()));
        let is_workload = |pods: &&PodSet| pods.shape.role == Role::Workload;
        let claims = || store.fleet.claims_of(&pool.id);
        let is_vacated = |info: &NodeInfo| info.node.is_disrupting() && info.bound.all().any(|it| is_workload(&it));
        if claims().filter_map(info).any(is_vacated) || memory.evictions.moved.are_missing_from(store, &pool.id, now) {
            return None;
        }
        let staying: Vec<_> = claims().filter(|claim| !claim.is_leaving()).collect();
        let pods =
            staying.iter().copied().filter_map(info).flat_map(|info| info.present_and_awaited()).filter(is_workload);
        let hashes = pods.map(|pods| {
            let mut hasher = Xxh3Default::new();
            (&pods.shape.namespace, &pods.shape.requests).hash(&mut hasher);
            hasher.finish().wrapping_mul(pods.count.into())
        });
        let extra_cost = staying.iter().map(|claim| costs::extra_cost(inputs, claim)).sum();
        Some(Self {
            pods: hashes.fold(0, u64::wrapping_add),
            claims: staying.into_iter().cloned().collect(),
            extra_cost,
        })
    }

    fn cost(&self, store: &Store) -> Price {
        self.claims.iter().filter_map(|claim| store.price(claim)).sum::<Price>() + self.extra_cost
    }
}

impl Repeats {
    /// Why none of the pool's nodes should be consolidated.
    pub fn why_pool_is_futile(&self, inputs: Inputs, pool: &Pool, is_steered: bool) -> Option<String> {
        let (before, _) =
            self.baselines.get(&pool.id).filter(|(_, at)| inputs.now.duration_since(*at) < BASELINE_COUNTS_FOR)?;
        let Some(now) = Baseline::of(inputs, pool) else {
            let why = "a scheduler is not steered, so its pool's last consolidation has to end first";
            return (!is_steered).then(|| why.to_owned());
        };
        (now.pods == before.pods && now.cost(inputs.store) >= before.cost(inputs.store)).then(|| {
            "its pool's last consolidation saved nothing, and the pool's pods have not changed since".to_owned()
        })
    }

    /// Why the claim's node should not be consolidated.
    pub fn why_node_is_futile(&self, id: &ClaimId, now: Timestamp) -> Option<String> {
        let GivenBack { until, why, .. } = self.given_back.get(id).filter(|it| now < it.until)?;
        Some(format!("its last drain was called off, and none begins before {until:.0}: {why}"))
    }

    /// Whether the claim was launched with this DaemonSet in mind, and so its replacement might do no better.
    pub fn has_just_made_room_for(&self, pod: &Pod, claim: &Claim, now: Timestamp) -> bool {
        let is_later =
            self.made_room_at.get(&daemon_key(pod)).is_some_and(|at| claim.created_at.as_second() >= at.as_second());
        is_later && now.duration_since(claim.created_at) < DAEMON_PAUSE
    }

    pub fn note_move(
        &mut self,
        store: &Store,
        pool: &Pool,
        command: &Command,
        baseline: Option<Baseline>,
        now: Timestamp,
    ) {
        if command.cause == Cause::Underutilized {
            self.baselines.extend(baseline.map(|baseline| (pool.id.clone(), (baseline, now))));
            return;
        }
        self.baselines.remove(&pool.id);
        self.made_room_at.retain(|_, at| now.duration_since(*at) < DAEMON_PAUSE * 2);
        let nodes = command.victims.iter().filter_map(|id| store.fleet.node_of(store.fleet.claim(id)?));
        for pod in nodes.flat_map(|node| daemon_room::lacking_room(store, node)) {
            self.made_room_at.entry(daemon_key(pod)).or_insert(now);
        }
    }

    /// Once the pool's pods have changed, it may come to the same pods and price again by no fault of a move's.
    pub fn note_search(&mut self, pool: &PoolId, now: &Baseline) {
        if self.baselines.get(pool).is_some_and(|(before, _)| before.pods != now.pods) {
            self.baselines.remove(pool);
        }
    }

    /// The pool's last move was not carried out, or the pool has been edited, so its baseline shows nothing.
    pub fn note_called_off(&mut self, pool: &PoolId) {
        self.baselines.remove(pool);
    }

    /// The claim has been deleted. If its node has workloads, that was not consolidation, and what their new nodes cost
    /// says nothing about the last one.
    pub fn note_deleted(&mut self, store: &Store, claim: &Claim) {
        let mut pods = store.fleet.node_of(claim).into_iter().flat_map(|node| store.pods.on_node(&node.name));
        if let Some(pool) = claim.pool.as_ref().filter(|_| pods.any(|pod| pod.is_live_workload())) {
            self.baselines.remove(pool);
        }
    }

    pub fn note_given_back(&mut self, claim: &Claim, why: &str, now: Timestamp) {
        let earlier = self.given_back.get(&claim.id);
        if earlier.is_none_or(|it| it.until <= now) {
            let times = earlier.map_or(0, |it| it.times);
            let until = now + GIVEN_BACK.pause(times);
            self.given_back.insert(claim.id.clone(), GivenBack { times: times + 1, until, why: why.to_owned() });
        }
    }

    pub fn forget_claim(&mut self, id: &ClaimId) {
        self.given_back.remove(id);
    }
}

fn daemon_key(pod: &Pod) -> (Option<Name>, Resources) {
    (pod.controller().cloned(), pod.shape.requests.clone())
}
