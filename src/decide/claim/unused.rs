//! Nodes that have never been of use. Removing one takes no move, and whatever is to blame is backed off from.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::{HostMemory, removal, running, save};
use crate::api::keys::LAUNCHED_FOR_REQUESTS;
use crate::decide::backoff::Mishap;
use crate::decide::disruption::health::{self, Repair};
use crate::decide::planning::{local_volumes, snapshot};
use crate::decide::{Flow, Memory, Pass, Report, Requeue, Subject, Task, View};
use crate::model::timing::NEW_NODE;
use crate::model::{Claim, Condition, HostId, Name, PodSet, ShapeKey, Taint};
use crate::plan::disrupt::Cause;
use crate::store::ClaimWithNode;

const FUTILE_LAUNCH: &str = "FutileLaunch";

/// Why the pods that a node was launched for never came.
#[derive(Clone, Debug)]
pub enum UnusedNode {
    NeverInitialized,
    /// The node kept this taint, which its pool does not declare.
    Tainted(Taint),
    /// The node published no volume of these storage classes.
    WithoutVolumes(Vec<Name>),
    /// The node works, so the scheduler objects to these pods for a reason that the planner does not know.
    DeclinedFor(BTreeSet<ShapeKey>),
    /// Tenon no longer wants the pods there, for this reason. Nothing is wrong with the node.
    Unwanted(String),
}

/// Removes a new claim whose planned pods will not come. The scheduler may have picked its node for some other pod, so
/// an initialized node is left to its own task, which closes it and looks at it once more.
pub(in crate::decide) fn remove_unwanted(pass: &mut Pass, claim: &Arc<Claim>, why: &str) {
    if claim.status.initialized.is_done() {
        pass.memory.unused_nodes.insert(claim.id.clone(), UnusedNode::Unwanted(why.to_owned()));
        pass.wake(Task::Host(HostId::Claim(claim.id.clone())));
    } else {
        pass.independently(|pass| remove_booting(pass, claim, why));
    }
}

/// A node takes pods before it is initialized, so a binding may be on its way to this one too.
fn remove_booting(pass: &mut Pass, claim: &Arc<Claim>, why: &str) {
    if pass.store.fleet.node_of(claim).is_some_and(|node| node.ready) {
        removal::remove_as_empty(pass, claim, why);
    } else {
        pass.remove(claim, why);
    }
}

/// The slots on this host have expired. If it is new and no pod ever came, it was launched for nothing.
pub fn note_expired_slots(view: &View, memory: &mut Memory, host: &HostId, slots: &[PodSet], now: Timestamp) {
    let (View { store, reservations, .. }, HostId::Claim(id)) = (view, host) else { return };
    let Some(it @ ClaimWithNode { claim, pool: Some(pool), .. }) = &store.claim_with_node(id) else { return };
    let lacking = local_volumes::lacking_on(store, host, slots.iter().map(|slots| &*slots.shape));
    for class in &lacking {
        memory.backoff.without_volumes.add((pool.id.clone(), class.clone()), claim, now);
    }
    let Some(info) = reservations.nodes.get(host).filter(|_| is_new(it, now) && !reservations.is_in_use(host)) else {
        return;
    };
    let listed =
        store.catalogs.of_claim(claim, &store.pools).zip(claim.offering()).and_then(|(catalog, id)| catalog.find(&id));
    let is_expected = |taint: &Taint| {
        claim.template.taints.contains(taint) || listed.is_some_and(|(_, offering)| offering.taints.contains(taint))
    };
    let why = match info.node.taints.iter().find(|taint| !is_expected(taint)) {
        Some(taint) => UnusedNode::Tainted(taint.clone()),
        None if !claim.status.initialized.is_done() => UnusedNode::NeverInitialized,
        None if !lacking.is_empty() => UnusedNode::WithoutVolumes(lacking),
        None => UnusedNode::DeclinedFor(slots.iter().map(|slots| slots.shape.key).collect()),
    };
    memory.unused_nodes.insert(id.clone(), why);
}

/// Whether the node has only just come, and no pod has been on it.
fn is_new(it: &ClaimWithNode, now: Timestamp) -> bool {
    it.pods_changed_at.is_none()
        && it.claim.status.initialized.done_at().is_none_or(|at| now.duration_since(at) < NEW_NODE)
}

/// Why the node is of no use, if it was launched only for ProvisioningRequests that have since failed or been deleted.
fn abandoned(pass: &Pass, it: &ClaimWithNode) -> Option<String> {
    let requests = it.claim.template.annotations.get(LAUNCHED_FOR_REQUESTS).filter(|_| is_new(it, pass.now))?;
    let is_abandoned = requests.split(',').all(|uid| pass.store.requests.is_abandoned(uid));
    is_abandoned.then(|| "the ProvisioningRequest that it was launched for has failed or is gone".to_owned())
}

/// Removes the claim if its node is of no use, and otherwise goes on with `decide`.
pub(super) fn unless_removed(
    pass: &mut Pass,
    it: &ClaimWithNode,
    memory: &mut HostMemory,
    decide: impl FnOnce(&mut Pass, &mut HostMemory) -> Flow,
) -> Flow {
    let (claim, host) = (&it.claim, HostId::Claim(it.claim.id.clone()));
    let health_changes_at = running::report_health(pass, it, &mut memory.is_repair_due);
    // A pod may have come since the slots expired.
    let unused = pass.memory.unused_nodes.forget(&claim.id).filter(|_| !pass.reservations.is_in_use(&host));
    // A node that is kept is backed off from all the same, or its pool would launch one after another.
    let unused = unused.map(|unused| back_off(pass, claim, unused)).or_else(|| abandoned(pass, it));
    let is_kept = health::why_kept_unhealthy(pass.inputs(), it).is_some();
    let is_booting = !is_kept && !claim.status.initialized.is_done();
    // A node that is open to pods is closed and looked at first, like any other.
    memory.unused = unused.or(memory.unused.take()).filter(|_| !is_kept && !pass.reservations.is_in_use(&host));
    if let Some(why) = memory.unused.take_if(|_| is_booting) {
        remove_booting(pass, claim, &why);
        return Ok(Requeue::ON_CHANGE);
    } else if let Some(why) = is_booting.then(|| give_up_booting(pass, it)).flatten() {
        pass.remove(claim, why);
        return Ok(Requeue::ON_CHANGE);
    }
    let expiry = health::forced_expiry(it).filter(|at| is_booting && *at > pass.now);
    Ok(decide(pass, memory)?.or_by(health_changes_at).or_by(expiry))
}

/// The claim's instance has never become an initialized node.
pub(super) fn back_off_from_dud(pass: &mut Pass, claim: &Claim, why: &str) {
    let cause = report_futile(pass, claim, why);
    pass.note_failure(claim, Mishap::Dud, claim.offering().as_slice(), &cause);
}

/// Returns why the node is removed.
fn back_off(pass: &mut Pass, claim: &Claim, unused: UnusedNode) -> String {
    match unused {
        UnusedNode::NeverInitialized => {
            let why = "its node never initialized";
            back_off_from_dud(pass, claim, why);
            why.to_owned()
        }
        UnusedNode::Tainted(taint) => {
            let why = format!("its node kept taint {taint}, which the pool does not declare");
            // Such a taint comes from the pool's class, unless the pool's other new nodes are free of it.
            let offering = claim.offering().filter(|_| has_untainted_peer(pass, claim, &taint));
            let cause = report_futile(pass, claim, &why);
            pass.note_failure(claim, Mishap::UselessNode, offering.as_slice(), &cause);
            why
        }
        UnusedNode::WithoutVolumes(classes) => {
            let why = format!("its node brought no volume of storage class {}", classes.join(" or "));
            report_futile(pass, claim, &why);
            why
        }
        UnusedNode::DeclinedFor(shapes) => {
            let why = "the scheduler put none of the planned pods on its node";
            shapes.into_iter().for_each(|shape| pass.memory.backoff.unused_by.add(shape, claim, pass.now));
            report_futile(pass, claim, &format!("{why}; such pods get no node for a while"));
            why.to_owned()
        }
        UnusedNode::Unwanted(why) => why,
    }
}

fn has_untainted_peer(Pass { store, .. }: &Pass, claim: &Claim, taint: &Taint) -> bool {
    let peers = claim.pool.iter().flat_map(|pool| store.fleet.claims_of(pool));
    let new = peers.filter(|peer| peer.status.initialized.done_at().is_some_and(|at| at > claim.created_at));
    new.filter_map(|peer| store.fleet.node_of(peer)).any(|node| !node.taints.contains(taint))
}

/// Returns the sentence that the pool is told.
fn report_futile(pass: &mut Pass, claim: &Claim, why: &str) -> String {
    let cause = format!("a launch was futile: {why}");
    if let Some(pool) = pass.store.pools.of(claim) {
        pass.report(Report::Warning(Subject::Pool(pool.clone()), FUTILE_LAUNCH, cause.clone()));
    }
    cause
}

/// Prepares the removal of a node that has expired or is due for repair before it ever initialized, and returns why.
fn give_up_booting(pass: &mut Pass, it: &ClaimWithNode) -> Option<String> {
    let (claim, now) = (&it.claim, pass.now);
    let is_replaceable =
        || it.pool.as_ref().is_some_and(|pool| snapshot::why_irreplaceable(pass.inputs(), pool).is_none());
    if health::forced_expiry(it).is_some_and(|at| at <= now) && is_replaceable() {
        save(pass, claim, |claim| {
            running::set_true(&mut claim.status.disrupted, Some(Cause::Expired.as_str().into()), now)
        });
        pass.report(Report::Disrupted(claim.clone(), Cause::Expired));
        Some("it has expired".to_owned())
    } else if health::repair(pass.inputs(), it) == Repair::Due {
        if let Condition::Waiting { message, .. } = &claim.status.initialized {
            back_off_from_dud(pass, claim, message);
        }
        // Pods on a node that does not work cannot stop in good order, so the drain does not wait for them.
        save(pass, claim, |claim| claim.drain_deadline = Some(now));
        Some("its node has been unhealthy for too long".to_owned())
    } else {
        None
    }
}
