//! What a pool runs at one moment, in terms that a move does not change.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3Default;

use super::scaling;
use crate::decide::Inputs;
use crate::decide::planning::costs;
use crate::model::{HostId, PodSet, PoolId, Price, Role, Shape};
use crate::store::Store;

/// By a hash of their controller and their requests.
pub(super) type Pods = BTreeMap<u64, PodSet>;

#[derive(Debug, Default)]
pub struct Sample {
    pub(super) pods: Pods,
    /// How many replicas each workload wants that is made of ReplicaSets.
    pub(super) replicas: BTreeMap<scaling::Key, u32>,
    /// What the nodes cost that stay.
    pub(super) cost: Price,
    /// Whether pods are leaving a node, so that some may be missing for a moment or be there twice.
    pub(super) is_draining: bool,
}

impl Sample {
    /// A pod that is being moved counts where it has its slot.
    pub fn of_pools(inputs @ Inputs { store, reservations, .. }: Inputs) -> BTreeMap<PoolId, Self> {
        let scaled = store.pools.valid().filter(|pool| pool.replicas.is_none());
        let mut samples: BTreeMap<_, _> = scaled.map(|pool| (pool.id.clone(), Self::default())).collect();
        for claim in store.fleet.claims() {
            let info = reservations.nodes.get(&HostId::Claim(claim.id.clone()));
            let Some((info, sample)) = info.zip(claim.pool.as_ref().and_then(|pool| samples.get_mut(pool))) else {
                continue;
            };
            sample.is_draining |= info.node.is_disrupting() && claim.stall.is_none();
            if !info.node.stays() {
                continue;
            }
            sample.cost = sample.cost + costs::cost(inputs, claim).unwrap_or_default();
            for PodSet { shape, count } in info.present_and_awaited().filter(|pods| pods.shape.role == Role::Workload) {
                sample.pods.entry(key(shape)).or_insert_with(|| PodSet { shape: shape.clone(), count: 0 }).count +=
                    count;
            }
        }
        for Self { pods, replicas, .. } in samples.values_mut() {
            let wanted = |shape: &Shape| Some((scaling::key(shape)?, store.workloads.replicas(shape)?.wanted));
            *replicas = pods.values().filter_map(|pods| wanted(&pods.shape)).collect();
        }
        samples
    }

    /// The pods of `pool` as they were `before`, for each workload that still wants just those and has none elsewhere.
    ///
    /// Between an eviction and the replacement pod, such a workload is a pod short or a pod over. That is no change of
    /// the load, or every move would be a reason to expect more changes.
    pub(super) fn unchanged(all: &BTreeMap<PoolId, Self>, pool: &PoolId, before: &Pods, store: &Store) -> Pods {
        let count_now = |key: &u64| Some(all.get(pool)?.pods.get(key)?.count);
        let is_unchanged = |(key, pods): &(&u64, &PodSet)| {
            let Some(owner) = &pods.shape.owner else { return false };
            let everywhere = all.iter().flat_map(|(id, sample)| sample.pods.iter().map(move |it| (id, it)));
            let mut others = everywhere.filter(|(id, (other, _))| (*id, *other) != (pool, *key));
            store.workloads.pod_owner(&owner.uid).is_some_and(|replicas| replicas.wanted == pods.count)
                && !others.any(|(_, (_, it))| it.shape.owner.as_ref() == Some(owner))
        };
        let differing = before.iter().filter(|(key, pods)| count_now(key) != Some(pods.count));
        differing.filter(is_unchanged).map(|(key, pods)| (*key, pods.clone())).collect()
    }
}

/// Not the shape's own key, since an operator may give a pod's successor other labels.
pub(super) fn key(shape: &Shape) -> u64 {
    let mut hasher = Xxh3Default::new();
    (&shape.namespace, shape.owner.as_ref().map(|owner| &owner.uid), &shape.requests).hash(&mut hasher);
    hasher.finish()
}
