//! Why a node exists, and why it is not removed.

use super::assets::Asset;
use super::drains::{self, Wait};
use super::{Journal, why_standing_by};
use crate::api::keys::PURPOSE;
use crate::api::report::Explanation;
use crate::cluster::ClusterCopy;
use crate::decide::Inputs;
use crate::decide::disruption::health::{self, Repair};
use crate::decide::disruption::{Move, budgets};
use crate::decide::planning::costs;
use crate::model::{Claim, Condition, DisruptionReason, HostId, Node, Pool};
use crate::plan::disrupt::{self, BUDGET_IS_SPENT, Cause};
use crate::store::ClaimWithNode;

/// Takes the name of a node or of a claim.
pub fn explain_node(cluster: &ClusterCopy, journal: &Journal, name: &str) -> Option<Explanation> {
    let store = &cluster.view.store;
    let by_claim = || store.fleet.claims().find(|it| it.id.name == name).map(|it| HostId::Claim(it.id.clone()));
    let asset = Asset::at(store, &cluster.view.reservations.nodes.host_of(name).cloned().or_else(by_claim)?)?;
    let for_good = |why: &str| Wait { why: why.to_owned(), until: None };
    let (origin, Wait { why: reason, until }) = match asset.claim.and_then(|claim| store.claim_with_node(&claim.id)) {
        Some(it) => {
            (origin(&it.claim) + &costs_beyond_price(cluster.inputs(), &it.claim), why_it_stays(cluster, journal, &it))
        }
        None if store.fleet.orphan(name).is_some() => {
            ("its claim is gone".into(), for_good("it goes with its instance, or when it is deleted"))
        }
        None => ("it has no claim, so it is not Tenon's".into(), for_good("Tenon removes only its own nodes")),
    };
    let state = format!("{:?}", asset.state());
    Some(Explanation { object: format!("Node/{name}"), state, origin: Some(origin), reason, until })
}

fn origin(claim: &Claim) -> String {
    let (name, time) = (&claim.id, format!("{:.0}", claim.created_at));
    let kind = claim.offering().map(|offering| format!(" ({offering})")).unwrap_or_default();
    match (&claim.pool, claim.template.annotations.get(PURPOSE)) {
        (Some(pool), Some(purpose)) => format!("pool {pool} made claim {name}{kind} at {time} for {purpose}"),
        (Some(pool), None) => format!("another autoscaler made claim {name}{kind} in pool {pool} at {time}"),
        (None, _) => format!("somebody asked for it with claim {name}{kind} at {time}"),
    }
}

/// Further sentences on what the node costs, each after a semicolon.
fn costs_beyond_price(inputs: Inputs, claim: &Claim) -> String {
    let (extra, premium) = (costs::extra_cost(inputs, claim), costs::spread_premium(claim));
    let extra = (extra.0 > 0).then(|| format!("; it costs {extra} beyond its instance's price"));
    let premium = (premium.0 > 0).then(|| format!("; {premium} of its cost is for keeping replicas apart"));
    extra.into_iter().chain(premium).collect()
}

/// What the first unfinished one of these conditions waits for.
pub(super) fn waiting_for<'a>(conditions: impl IntoIterator<Item = &'a Condition>, otherwise: &str) -> Option<String> {
    conditions.into_iter().find_map(|condition| match condition {
        Condition::Done(_) => None,
        Condition::Waiting { message, .. } => Some(message.clone()),
        Condition::Unknown => Some(otherwise.to_owned()),
    })
}

/// `None` once the node works.
pub(super) fn start_up(claim: &Claim) -> Option<String> {
    let status = &claim.status;
    waiting_for([&status.launched], "the provider has not answered yet")
        .or_else(|| waiting_for([&status.registered, &status.initialized], "the node is not ready yet"))
}

pub(super) fn why_it_stays(cluster: &ClusterCopy, journal: &Journal, it: &ClaimWithNode) -> Wait {
    if !it.claim.is_leaving() {
        return Wait { why: why_it_is_not_leaving(cluster, journal, it), until: None };
    }
    let Wait { why, until } = drains::wait(cluster.inputs(), it);
    Wait { why: format!("it is being removed: {why}"), until }
}

fn why_it_is_not_leaving(cluster: &ClusterCopy, journal: &Journal, it: &ClaimWithNode) -> String {
    let (ClaimWithNode { claim, node, pool, .. }, inputs) = (it, cluster.inputs());
    if let Some(wait) = start_up(claim) {
        return format!("it is still starting: {wait}");
    }
    if let Some(Move { summary, .. }) = inputs.memory.moves.of(&claim.id) {
        return format!("it goes once its pods' new room is ready: {summary}");
    }
    match (node, pool) {
        (None, _) => "its node is gone, and the claim follows when its instance does".to_owned(),
        (_, None) => "its claim belongs to no valid pool, so it stays until that claim is deleted".to_owned(),
        (Some(node), Some(pool)) => {
            why_standing_by(cluster).unwrap_or_else(|| by_policy(inputs, journal, it, node, pool))
                + if node.is_deletion_candidate { "; it is a deletion candidate, so new pods avoid it" } else { "" }
        }
    }
}

fn by_policy(inputs: Inputs, journal: &Journal, it: &ClaimWithNode, node: &Node, pool: &Pool) -> String {
    let (claim, outdated) = (&it.claim, health::outdated(inputs, it));
    let searched = journal.stays.get(&pool.id).and_then(|stays| stays.get(&claim.id));
    let searched = searched.map_or("no search has looked at it yet", String::as_str);
    let consolidates = pool.disruption.consolidation.is_some();
    let cause = outdated.unwrap_or(if consolidates { Cause::Underutilized } else { Cause::Empty });
    let is_in_use = inputs.reservations.is_in_use(&HostId::Claim(claim.id.clone()));
    let pods = inputs.store.pods.on_node(&node.name).map(AsRef::as_ref);

    if let Some(cause) = inputs.store.catalogs.pause(pool) {
        format!("no node is removed while {cause}")
    } else if let Repair::Withheld(why) = health::repair(inputs, it) {
        why
    } else if let Some(why) = health::why_kept_unhealthy(inputs, it) {
        why
    } else if let Some(objection) = disrupt::objection(claim, node, pods, cause, inputs.now) {
        objection
    } else if outdated == Some(Cause::Unhealthy) {
        format!("it is unhealthy and is to be replaced, but {searched}")
    } else if outdated.is_some() {
        format!("it has {} and is to be replaced, but {searched}", cause.as_str().to_lowercase())
    } else if let Some(replicas) = pool.replicas {
        format!("pool {} keeps {replicas} node(s), whatever runs on them", pool.id)
    } else if is_in_use && consolidates {
        let reasoning = journal.reasoning.get(&pool.id).and_then(|reasoning| reasoning.get(&claim.id));
        reasoning.map_or(searched.to_owned(), |reasoning| format!("{searched}: {reasoning}"))
    } else if is_in_use {
        format!("it is in use, and pool {} does not consolidate", pool.id)
    } else {
        why_empty(inputs, node, pool)
    }
}

fn why_empty(inputs @ Inputs { now, .. }: Inputs, node: &Node, pool: &Pool) -> String {
    let Some(ttl) = pool.empty_ttl else { return format!("it is empty, but pool {} keeps empty nodes", pool.id) };
    match node.empty_since.unwrap_or(now).checked_add(ttl) {
        Ok(due) if due > now => format!("it is empty, and goes at {due:.0} if no pod comes"),
        _ if budgets::allowance(inputs, pool, DisruptionReason::Empty) == 0 => {
            format!("it is empty, but {BUDGET_IS_SPENT}")
        }
        _ => format!("it is empty, and goes after {ttl:#} of that"),
    }
}
