//! What makes one fleet better than another. Packing, filling existing nodes, consolidation, the extender's scores and
//! the reports all ask the [`Objective`], so that none of them undoes what another has done.

use super::{Price, Role, Shape, keys};

/// With this exponent, two nodes weigh half a percent more than one node at the price of both.
const FEWER_NODES_EXPONENT: f64 = 0.992;
/// From this many replicas up, a workload's limits are shares of it. A smaller one only must not be all in one place.
const LARGE_WORKLOAD: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Objective {
    /// What the user pays for each node to others than the provider, such as for agents that are licensed by the host.
    pub node_cost: Price,
    /// How much of a pool's cost may go on a smaller blast radius, in hundredths of a percent.
    pub spread_premium: u32,
}

/// What the provider charges for a node beyond the price of its offering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExtraCosts {
    /// For the node's disks and its public address.
    pub per_node: Price,
    pub cpu_credits: Option<CpuCredits>,
}

/// How a burstable instance type is charged for the CPU that it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuCredits {
    /// The millicores that the offering's price pays for.
    pub baseline: i64,
    /// The price of each further core.
    pub price: Price,
}

/// The most replicas of one workload that should fail together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlastRadius {
    pub per_node: u32,
    pub per_zone: u32,
}

impl Default for Objective {
    fn default() -> Self {
        Self { node_cost: Price(0), spread_premium: 300 }
    }
}

impl Objective {
    /// All that a node costs while its pods request `millicores`. `price` is that of its offering.
    pub fn cost(&self, price: Price, extra: &ExtraCosts, millicores: i64) -> Price {
        price + self.node_cost + extra.per_node + extra.credits(millicores)
    }

    /// What a node of this cost counts for when plans are compared. It is never zero, and grows a little more slowly
    /// than the cost, so that of two plans that cost about the same, the one with fewer nodes wins.
    pub fn weight(cost: Price) -> u64 {
        1 + (cost.0 as f64).powf(FEWER_NODES_EXPONENT) as u64
    }

    /// How much may be spent on a smaller blast radius where the nodes cost this much.
    pub fn spread_budget(&self, cost: Price) -> Price {
        Price((u128::from(cost.0) * u128::from(self.spread_premium) / 10_000).try_into().unwrap_or(u64::MAX))
    }
}

impl ExtraCosts {
    /// What the CPU credits cost that pods would use if they used the `millicores` that they request.
    pub fn credits(&self, millicores: i64) -> Price {
        self.cpu_credits.map_or(Price(0), |credits| credits.cost(millicores))
    }
}

impl CpuCredits {
    pub fn cost(self, millicores: i64) -> Price {
        let beyond_baseline = millicores.saturating_sub(self.baseline).max(0).unsigned_abs();
        Price(self.price.0.saturating_mul(beyond_baseline) / 1000)
    }
}

impl BlastRadius {
    pub fn of(replicas: u32) -> Self {
        if replicas >= LARGE_WORKLOAD {
            Self { per_node: replicas / 3, per_zone: replicas / 2 }
        } else {
            let all_but_one = replicas.saturating_sub(1).max(1);
            Self { per_node: all_but_one, per_zone: all_but_one }
        }
    }

    /// Whether such pods stand in for one another. The pods of a Job or of a group do not, and often talk to each
    /// other a lot, so they gain nothing from being apart.
    pub fn applies_to(shape: &Shape) -> bool {
        shape.role == Role::Workload
            && shape.owner.as_ref().is_none_or(|owner| owner.kind != "Job")
            && !shape.labels.contains_key(keys::GROUP)
            && !shape.is_headroom()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_costs_its_price_its_extras_and_the_credits_beyond_its_baseline() {
        let objective = Objective { node_cost: Price(20_000), ..Objective::default() };
        let cpu_credits = Some(CpuCredits { baseline: 600, price: Price(50_000) });
        let extra = ExtraCosts { per_node: Price(2_000), cpu_credits };
        let costs = [0, 600, 1600].map(|millicores| objective.cost(Price(80_000), &extra, millicores).0);
        assert_eq!(costs, [102_000, 102_000, 152_000]);
    }

    #[test]
    fn a_large_workload_is_limited_by_shares_and_a_small_one_by_all_but_one() {
        let limits = [1, 2, 5, 6, 7, 200].map(BlastRadius::of).map(|it| (it.per_node, it.per_zone));
        assert_eq!(limits, [(1, 1), (1, 1), (4, 4), (2, 3), (2, 3), (66, 100)]);
    }
}
