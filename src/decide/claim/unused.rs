//! Nodes that have never been of use. Removing one takes no move, and its pool or its pods back off.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::{HostMemory, running, save};
use crate::decide::disruption::health::{self, Repair};
use crate::decide::planning::snapshot;
use crate::decide::{Flow, Memory, Pass, Report, Requeue, Subject, View};
use crate::model::timing::NEW_NODE;
use crate::model::{Claim, Condition, HostId, ShapeKey, Taint};
use crate::plan::disrupt::Cause;
use crate::store::ClaimWithNode;

const FUTILE_LAUNCH: &str = "FutileLaunch";

/// Why the pods that a node was launched for never came.
#[derive(Clone, Debug)]
pub enum UnusedNode {
    /// The node is at fault, in this way, and the pool's next one would probably be no better.
    Faulty(String),
    /// The node works, so the scheduler objects to these pods for a reason that the planner does not know.
    DeclinedFor(BTreeSet<ShapeKey>),
}

/// The slots on this host have expired. If it is new and no pod ever came, it was launched for nothing.
pub fn note_expired_slots(View { store, reservations, .. }: &View, memory: &mut Memory, host: &HostId, now: Timestamp) {
    let HostId::Claim(id) = host else { return };
    let Some(ClaimWithNode { claim, pool: Some(_), pods_changed_at: None, .. }) = store.claim_with_node(id) else {
        return;
    };
    let is_new = claim.status.initialized.done_at().is_none_or(|at| now.duration_since(at) < NEW_NODE);
    let Some(info) = reservations.nodes.get(host).filter(|_| is_new && !reservations.is_in_use(host)) else { return };
    let listed =
        store.catalogs.of_claim(&claim, &store.pools).zip(claim.offering()).and_then(|(catalog, id)| catalog.find(&id));
    let is_expected = |taint: &Taint| {
        claim.template.taints.contains(taint) || listed.is_some_and(|(_, offering)| offering.taints.contains(taint))
    };
    let why = match info.node.taints.iter().find(|taint| !is_expected(taint)) {
        Some(taint) => UnusedNode::Faulty(format!("its node kept taint {taint}, which the pool does not declare")),
        None if !claim.status.initialized.is_done() => UnusedNode::Faulty("its node never initialized".to_owned()),
        None => UnusedNode::DeclinedFor(info.to_host(host).barred),
    };
    memory.unused_nodes.insert(id.clone(), why);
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
    // A node that is kept makes its pool back off all the same, or the pool would launch one after another.
    let unused = unused.map(|unused| back_off(pass, it, unused));
    let is_kept = health::why_kept_unhealthy(pass.inputs(), it).is_some();
    let is_booting = !is_kept && !claim.status.initialized.is_done();
    if let Some(why) = unused.filter(|_| !is_kept).or_else(|| is_booting.then(|| give_up_booting(pass, it))?) {
        pass.remove(claim, why);
        return Ok(Requeue::ON_CHANGE);
    }
    let expiry = health::forced_expiry(it).filter(|at| is_booting && *at > pass.now);
    Ok(decide(pass, memory)?.or_by(health_changes_at).or_by(expiry))
}

/// The claim's node helped no pod, and the pool's next one probably would not either.
pub(super) fn back_off_from_pool(pass: &mut Pass, claim: &Arc<Claim>, cause: &str) {
    if let Some(pool) = pass.store.pools.of(claim) {
        let cause = format!("a launch was futile: {cause}");
        pass.memory.backoff.note_useless_node(claim, &cause, pass.now);
        pass.report(Report::Warning(Subject::Pool(pool.clone()), FUTILE_LAUNCH, cause));
    }
}

/// Returns why the node is removed.
fn back_off(pass: &mut Pass, ClaimWithNode { claim, pool, .. }: &ClaimWithNode, unused: UnusedNode) -> String {
    match unused {
        UnusedNode::Faulty(why) => {
            back_off_from_pool(pass, claim, &why);
            why
        }
        UnusedNode::DeclinedFor(shapes) => {
            let why = "the scheduler put none of the planned pods on its node";
            pass.memory.backoff.note_unused_by(claim, shapes, pass.now);
            if let Some(pool) = pool {
                let note = format!("a launch was futile: {why}; such pods get no node for a while");
                pass.report(Report::Warning(Subject::Pool(pool.clone()), FUTILE_LAUNCH, note));
            }
            why.to_owned()
        }
    }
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
            back_off_from_pool(pass, claim, message);
        }
        // Pods on a node that does not work cannot stop in good order, so the drain does not wait for them.
        save(pass, claim, |claim| claim.drain_deadline = Some(now));
        Some("its node has been unhealthy for too long".to_owned())
    } else {
        None
    }
}
