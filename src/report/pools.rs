//! What a pool can launch, and why its nodes stay.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Journal, nodes, why_standing_by};
use crate::api;
use crate::api::report::Explanation;
use crate::cluster::ClusterCopy;
use crate::decide::Inputs;
use crate::decide::disruption::budgets;
use crate::decide::planning::snapshot;
use crate::model::{DisruptionReason, Pool, Price, Resources};
use crate::plan;

/// So many nodes are asked why they stay, since each answer may walk a node's pods.
const MOST_ASKED: usize = 500;
const MOST_REASONS: usize = 5;

/// A NodePool comes before a Provisioner of the same name.
pub fn explain_pool(cluster: &ClusterCopy, journal: &Journal, name: &str) -> Option<Explanation> {
    let inputs = cluster.inputs();
    let (id, stored) = inputs.store.pools.all().filter(|(id, _)| id.name == name).max_by_key(|(id, _)| *id)?;
    let (state, reason) = match stored {
        Err(invalid) => ("Invalid", format!("it launches and removes nothing: {}", invalid.error)),
        Ok(stored) => {
            let why_idle = snapshot::why_irreplaceable(inputs, &stored.pool);
            let state = if why_idle.is_some() { "NotLaunching" } else { "Ready" };
            let launches = why_idle.map_or_else(|| offerings(inputs, &stored.pool), |why| format!("it {why}"));
            let mut lines = Vec::from_iter(why_standing_by(cluster));
            lines.push(launches);
            lines.extend(usage(inputs, &stored.pool));
            lines.extend(why_nodes_stay(cluster, journal, &stored.pool));
            (state, lines.join("\n"))
        }
    };
    let object = format!("{}/{name}", api::pool::resource(id.generation).kind);
    Some(Explanation { object, state: state.into(), origin: None, reason, until: None })
}

fn offerings(inputs: Inputs, pool: &Pool) -> String {
    let allowed = inputs.store.catalogs.of_pool(pool).map(|it| plan::allowed_offerings(pool, it)).unwrap_or_default();
    let types = allowed.iter().map(|(it, _)| &it.name).unique().count();
    let zones = allowed.iter().map(|(_, offering)| &offering.zone).unique().sorted().join(", ");
    format!("it can launch {types} instance type(s), in {zones}")
}

fn usage(inputs @ Inputs { store, memory, now, .. }: Inputs, pool: &Pool) -> Vec<String> {
    let own = || store.fleet.claims_of(&pool.id);
    let cost: Price = own().filter_map(|claim| store.price(claim)).sum();
    let (drifted, leaving) =
        (own().filter(|it| it.status.drifted.is_some()).count(), own().filter(|it| it.is_leaving()).count());
    let mut lines = vec![format!(
        "it has {} node(s) at {cost}, of which {drifted} have drifted and {leaving} are being removed",
        own().count()
    )];
    let used = snapshot::usage(store, |_| true).remove(&pool.id).unwrap_or_default();
    for (name, most) in &pool.limits {
        lines.push(format!(
            "it uses {} of its limit of {} {name}",
            Resources::format(name, used.get(name)),
            Resources::format(name, *most)
        ));
    }
    let allowed = [DisruptionReason::Empty, DisruptionReason::Underutilized, DisruptionReason::Drifted].map(|reason| {
        match budgets::allowance(inputs, pool, reason) {
            u32::MAX => format!("any number as {reason:?}"),
            count => format!("{count} as {reason:?}"),
        }
    });
    lines.push(format!("of its nodes, its budgets now let go {}", allowed.join(", ")));
    let pause = memory.moves.failed.paused_until(pool, now);
    lines.extend(pause.map(|until| format!("its last move failed, so it starts none until {until:.0}")));
    lines
}

fn why_nodes_stay(cluster: &ClusterCopy, journal: &Journal, pool: &Pool) -> Vec<String> {
    let store = &cluster.view.store;
    let own = store.fleet.claims_of(&pool.id).take(MOST_ASKED).filter_map(|claim| store.claim_with_node(&claim.id));
    let by_reason =
        own.map(|it| (nodes::why_it_stays(cluster, journal, &it).why, it.claim.id.clone())).into_group_map();
    let commonest =
        by_reason.into_iter().k_smallest_by_key(MOST_REASONS, |(_, claims)| (Reverse(claims.len()), claims[0].clone()));
    commonest.map(|(why, claims)| format!("{} node(s), such as {}: {why}", claims.len(), claims[0])).collect()
}
