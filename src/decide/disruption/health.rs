//! What is wrong with a node, and what follows from that: drift, expiry, repair, and the pace of its drain.

use jiff::{SignedDuration, Timestamp};

use super::{daemon_room, evictions};
use crate::api;
use crate::api::keys::DO_NOT_REPAIR;
use crate::decide::Inputs;
use crate::model::{Claim, DisruptionReason, Name, Node, Pod, Pool};
use crate::plan::disrupt::{self, Cause, Pace};
use crate::store::{ClaimWithNode, Store};

/// A new instance type may be missing from a catalog that is only behind.
const UNLISTED_AFTER: SignedDuration = SignedDuration::from_hours(1);
/// How long a drain without a deadline waits for run-once pods. The node is closed by then, so no new ones come.
const RUN_ONCE_DRAIN_WAIT: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Repair {
    /// The node is healthy, or is none that Tenon repairs.
    NotNeeded,
    /// The node has until then to recover.
    DueAt(Timestamp),
    Due,
    /// Repair is due, and this sentence says what keeps the node.
    Withheld(String),
}

/// Why an initialized node is to be replaced whatever that costs.
pub fn outdated(inputs: Inputs, it: &ClaimWithNode) -> Option<Cause> {
    let has_passed = |at: Option<Timestamp>| at.is_some_and(|at| at <= inputs.now);
    let cause = if repair(inputs, it) == Repair::Due {
        return Some(Cause::Unhealthy);
    } else if it.pool.is_some() && has_passed(forced_expiry(it)) {
        Cause::ExpiredByForce
    } else if has_passed(graceful_expiry(it)) {
        Cause::Expired
    } else {
        drift(inputs, it).map(|_| Cause::Drifted)?
    };
    why_kept_unhealthy(inputs, it).is_none().then_some(cause)
}

/// The reason of the claim's drift condition. A pool's policy covers only the claims that it owns.
pub fn drift(inputs: Inputs, it: &ClaimWithNode) -> Option<Name> {
    drift_from_pool(inputs, it)
        .or_else(|| daemon_room::crowded_out(inputs, it).map(|_| daemon_room::DRIFT_REASON.into()))
}

fn drift_from_pool(
    Inputs { config, store, memory, now, .. }: Inputs,
    ClaimWithNode { claim, pool, .. }: &ClaimWithNode,
) -> Option<Name> {
    let pool = pool.as_ref().filter(|pool| pool.disruption.replaces_drifted || config.replaces_all_drifted)?;
    let is_unlisted = || {
        let catalog = store.catalogs.get(&pool.template.settings).filter(|catalog| !catalog.types.is_empty());
        let launched = claim.offering().filter(|_| now.duration_since(claim.created_at) > UNLISTED_AFTER);
        catalog.zip(launched).is_some_and(|(catalog, id)| catalog.types.iter().all(|it| it.name != id.instance_type))
    };
    let by_catalog = || is_unlisted().then(|| "InstanceTypeNotFound".into());
    api::claim::drift(claim, pool)
        .map(Name::from)
        .or_else(by_catalog)
        .or_else(|| memory.collected.drift.get(&claim.id).cloned())
}

/// When the node expires in either way.
pub fn expiry(it: &ClaimWithNode) -> Option<Timestamp> {
    forced_expiry(it).into_iter().chain(graceful_expiry(it)).min()
}

/// When the node expires in the way that neither budgets nor pods can object to.
pub fn forced_expiry(ClaimWithNode { claim, pool, .. }: &ClaimWithNode) -> Option<Timestamp> {
    let is_graceful = pool.as_ref().is_some_and(|pool| pool.disruption.expires_gracefully);
    claim.created_at.checked_add(claim.template.termination.expire_after.filter(|_| !is_graceful)?).ok()
}

/// When the node expires in the way that is guarded as drift is.
fn graceful_expiry(ClaimWithNode { claim, pool, .. }: &ClaimWithNode) -> Option<Timestamp> {
    let terms = &pool.as_ref()?.disruption;
    let graceful = claim.template.termination.expire_after.filter(|_| terms.expires_gracefully);
    claim.created_at.checked_add(terms.replace_after.or(graceful)?).ok()
}

/// Since when no workload pod has come to the node or gone.
pub fn quiet_since(it: &ClaimWithNode) -> Option<Timestamp> {
    it.claim.status.initialized.done_at().max(it.claim.status.last_pod_event).max(it.pods_changed_at)
}

/// Only a drain that Tenon chose can take its time, and only if the node need not go to make way.
pub fn pace(it @ ClaimWithNode { claim, pool, .. }: &ClaimWithNode, now: Timestamp) -> Pace {
    // Consolidation deletes a claim only once its node is empty, so an earlier deletion is somebody else's choice.
    let was_empty = Cause::Empty.has_chosen(claim);
    let is_chosen = was_empty || claim.status.disrupted.is_some() && claim.draining_since.is_none();
    let Some(since) = claim.deleted_at.filter(|_| is_chosen) else { return Pace::Prompt };
    // A deleted claim cannot be given back, so a pod that has landed there late is spared only for so long.
    if was_empty && now.duration_since(since) < RUN_ONCE_DRAIN_WAIT || Cause::Underutilized.has_chosen(claim) {
        Pace::Consolidating
    } else if is_repairing_dead_node(it) || pool.as_ref().is_some_and(|pool| pool.disruption.terminates_first) {
        Pace::Prompt
    } else {
        let wait = claim.template.termination.grace_period.unwrap_or(RUN_ONCE_DRAIN_WAIT);
        Pace::Replacing { spares_run_once_pods_until: since.checked_add(wait).unwrap_or(Timestamp::MAX) }
    }
}

/// Whether repair has chosen the node, and the node is still not Ready.
pub fn is_repairing_dead_node(it: &ClaimWithNode) -> bool {
    Cause::Unhealthy.has_chosen(&it.claim) && it.node.as_ref().is_some_and(|node| !node.ready)
}

pub fn repair(inputs: Inputs, it: &ClaimWithNode) -> Repair {
    let (ClaimWithNode { claim, node: Some(node), pool: Some(pool), .. }, Some(due)) =
        (it, repair_due(inputs, &it.claim))
    else {
        return Repair::NotNeeded;
    };
    if due > inputs.now {
        return Repair::DueAt(due);
    }
    let widespread =
        || is_widely_unhealthy(inputs, pool).then(|| "over 20 percent of its pool's nodes are unhealthy".to_owned());
    let held = || {
        let until = repair_deadline(inputs, it).filter(|until| inputs.now < *until)?;
        Some(format!("{}, which holds its repair until {until:.0}", repair_objection(inputs, claim, node)?))
    };
    why_kept_unhealthy(inputs, it).or_else(widespread).or_else(held).map_or(Repair::Due, Repair::Withheld)
}

/// What keeps an unhealthy node for good. It holds from the first moment and against every cause of removal, since
/// such a node soon looks empty: Kubernetes evicts its pods.
pub fn why_kept_unhealthy(
    Inputs { store, now, .. }: Inputs,
    ClaimWithNode { claim, node, pool, .. }: &ClaimWithNode,
) -> Option<String> {
    let (node, pool) = (node.as_ref()?, pool.as_ref()?);
    unhealthy_since(store, claim, node)?;
    // As for every reason, budgets are about initialized nodes.
    let is_frozen = || {
        claim.status.initialized.is_done()
            && disrupt::allowance(&pool.disruption.budgets, DisruptionReason::Unhealthy, 1, 0, now) == 0
    };
    if node.do_not_repair {
        Some(format!("the node is unhealthy, and annotated {DO_NOT_REPAIR}"))
    } else if is_frozen() {
        Some("the node is unhealthy, and its pool's disruption budget for Unhealthy nodes is 0".to_owned())
    } else {
        let volume = store.storage.local_volume(node)?;
        Some(format!("the node is unhealthy, and the data of local volume {volume} would be lost with it"))
    }
}

/// When PodDisruptionBudgets and annotations stop holding up the node's repair.
pub fn repair_deadline(inputs: Inputs, ClaimWithNode { claim, .. }: &ClaimWithNode) -> Option<Timestamp> {
    repair_due(inputs, claim).or(claim.deleted_at)?.saturating_add(inputs.config.repair_hold).ok()
}

fn repair_objection(Inputs { store, now, .. }: Inputs, claim: &Claim, node: &Node) -> Option<String> {
    let pods = || store.pods.on_node(&node.name).map(AsRef::as_ref);
    let under_budget =
        |pod: &Pod| Some(format!("pod {} {}", pod.reference(), evictions::eviction_objection(store, pod)?));
    disrupt::annotated(claim, node, pods(), now)
        .or_else(|| pods().filter(|pod| pod.is_live_workload()).find_map(under_budget))
}

fn is_widely_unhealthy(inputs: Inputs, pool: &Pool) -> bool {
    let total = inputs.store.totals.of(&pool.id);
    let (mut nodes, mut unhealthy) = (total.initialized, total.unready);
    let own = inputs.store.totals.unsettled().filter(|claim| claim.pool.as_ref() == Some(&pool.id));
    for booting in own.filter(|claim| !claim.status.initialized.is_done()) {
        nodes += 1;
        // A node that is merely booting is no sign of trouble.
        unhealthy += u32::from(repair_due(inputs, booting).is_some_and(|due| due <= inputs.now));
    }
    !disrupt::may_repair(nodes, unhealthy)
}

/// `None` while the claim's node is healthy, or repair is off.
fn repair_due(Inputs { config, store, .. }: Inputs, claim: &Claim) -> Option<Timestamp> {
    unhealthy_since(store, claim, store.fleet.node_of(claim)?)?.checked_add(config.repair_after?).ok()
}

/// A node is unhealthy if it is not Ready, or if it has not initialized and runs no workload.
fn unhealthy_since(store: &Store, claim: &Claim, node: &Node) -> Option<Timestamp> {
    if !node.ready {
        return Some(node.ready_changed_at.map_or(node.created_at, |changed| changed.max(node.created_at)));
    }
    let is_stuck =
        !claim.status.initialized.is_done() && !store.pods.on_node(&node.name).any(|pod| pod.is_live_workload());
    claim.status.registered.done_at().filter(|_| is_stuck)
}
