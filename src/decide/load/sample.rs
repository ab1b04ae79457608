//! What a pool runs at one moment, in terms that a move does not change.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3Default;

use super::scaling;
use crate::decide::Inputs;
use crate::decide::planning::costs;
use crate::model::{HostId, PodSet, PoolId, Price, Role, Shape};

/// By a hash of their controller and their requests.
pub(super) type Pods = BTreeMap<u64, PodSet>;

#[derive(Debug, Default)]
pub struct Sample {
    pub(super) pods: Pods,
    /// How many replicas each workload wants that is made of ReplicaSets.
    pub(super) replicas: BTreeMap<scaling::Key, u32>,
    /// What the nodes cost that stay.
    pub(super) cost: Price,
}

impl Sample {
    /// A pod that is being moved counts where it has its slot.
    pub fn of_pools(inputs @ Inputs { store, reservations, .. }: Inputs) -> BTreeMap<PoolId, Self> {
        let scaled = store.pools.valid().filter(|pool| pool.replicas.is_none());
        let mut samples: BTreeMap<_, _> = scaled.map(|pool| (pool.id.clone(), Self::default())).collect();
        for claim in store.fleet.claims() {
            let info = reservations.nodes.get(&HostId::Claim(claim.id.clone())).filter(|info| info.node.stays());
            let Some((info, sample)) = info.zip(claim.pool.as_ref().and_then(|pool| samples.get_mut(pool))) else {
                continue;
            };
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
}

/// Not the shape's own key, since an operator may give a pod's successor other labels.
pub(super) fn key(shape: &Shape) -> u64 {
    let mut hasher = Xxh3Default::new();
    (&shape.namespace, shape.owner.as_ref().map(|owner| &owner.uid), &shape.requests).hash(&mut hasher);
    hasher.finish()
}
