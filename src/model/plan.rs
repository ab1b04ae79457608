//! What the planner decides.

use std::collections::BTreeSet;

use super::{HostId, Labels, Name, OfferingId, PodGroup, PodSet, PoolId, Price, Resources};

/// Every pending pod is in exactly one of the three lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub launches: Vec<Launch>,
    pub placements: Vec<Placement>,
    pub unplaced: Vec<Unplaced>,
    /// The groups that cannot do without some of the unplaced pods.
    pub failed_groups: BTreeSet<PodGroup>,
}

impl Plan {
    /// The prices of the new nodes' offerings.
    pub fn price(&self) -> Price {
        self.launches.iter().map(|launch| launch.price).sum()
    }

    /// All that the plan adds to the bill.
    pub fn cost(&self) -> Price {
        let credits = self.placements.iter().map(|placement| placement.cpu_credits);
        self.launches.iter().map(|launch| launch.cost).chain(credits).sum()
    }
}

/// One new node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    pub pool: PoolId,
    /// Best first, and never empty. Each holds the pods, keeps their topology and stays within the pool's limits.
    pub candidates: Vec<OfferingId>,
    /// The first candidate's.
    pub price: Price,
    /// All that the first candidate costs with these pods, as the [`Objective`](super::Objective) counts it.
    pub cost: Price,
    /// The part of `cost` that is for CPU credits.
    pub cpu_credits: Price,
    /// The node's share of what the plan spends on a smaller blast radius. It is a part of `cost`.
    pub spread_premium: Price,
    /// The first candidate's.
    pub allocatable: Resources,
    /// The pool's labels, and a value for each key that the pool requires and the provider does not set.
    pub labels: Labels,
    /// Without DaemonSet pods.
    pub pods: Vec<PodSet>,
    /// What the pods and the first candidate's DaemonSet pods request together.
    pub requests: Resources,
    /// The drivers whose devices the pods may be given on some candidate.
    pub device_drivers: BTreeSet<Name>,
    /// The candidates vary less than the pool's `minValues` asks.
    pub lacks_variety: bool,
}

/// Pods that fit on capacity that exists or is in flight.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub host: HostId,
    pub pods: Vec<PodSet>,
    /// What the pods add to the cost of a burstable node.
    pub cpu_credits: Price,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unplaced {
    pub pods: PodSet,
    /// A sentence that names the constraint, for each pool. It stays the same while the cause does.
    pub reason: String,
}
