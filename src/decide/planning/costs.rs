//! What the claims that exist cost, as the [`Objective`](crate::model::Objective) counts it.

use std::collections::BTreeMap;

use crate::api::keys::SPREAD_PREMIUM;
use crate::decide::Inputs;
use crate::model::{Claim, HostId, PoolId, Price};

/// What the claim costs beyond its price, with the pods that it has now.
pub fn extra_cost(Inputs { config, store, reservations, .. }: Inputs, claim: &Claim) -> Price {
    let extra = store.extra_costs(claim).unwrap_or_default();
    let info = extra.cpu_credits.and_then(|_| reservations.nodes.get(&HostId::Claim(claim.id.clone())));
    let millicores = info.map_or(0, |info| info.node.allocatable.cpu - info.free.cpu);
    config.policy.objective.cost(Price(0), &extra, millicores)
}

/// All that the claim costs, or `None` if it has no price.
pub fn cost(inputs: Inputs, claim: &Claim) -> Option<Price> {
    Some(inputs.store.price(claim)? + extra_cost(inputs, claim))
}

/// What was spent on a smaller blast radius when the claim was planned.
pub fn spread_premium(claim: &Claim) -> Price {
    let stated = claim.template.annotations.get(SPREAD_PREMIUM);
    stated.and_then(|hourly| Price::from_hourly(hourly.parse().ok()?)).unwrap_or_default()
}

/// For each pool, the spread budget of the claims that stay, less the premiums that they have cost.
pub(super) fn spread_budgets_left<'a>(inputs @ Inputs { config, store, .. }: Inputs<'a>) -> BTreeMap<&'a PoolId, i64> {
    let mut left = BTreeMap::new();
    for claim in store.fleet.claims().filter(|claim| !claim.is_leaving()) {
        if let Some(pool) = &claim.pool {
            let budget = config.policy.objective.spread_budget(cost(inputs, claim).unwrap_or_default());
            *left.entry(pool).or_default() += budget.amount() - spread_premium(claim).amount();
        }
    }
    left
}
