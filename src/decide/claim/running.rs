//! An initialized node: its labels are kept, its claim's conditions say how it stands, and in the end it is removed.

use std::mem;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{HostMemory, drain, emptiness, register, removal, save};
use crate::decide::backoff::Mishap;
use crate::decide::disruption::daemon_room;
use crate::decide::disruption::health::{self, Repair};
use crate::decide::{Flow, Pass, Report, Subject, Task, Update, devices, expected_node};
use crate::model::{Claim, ClaimId, HostId, Name, Node, TrueCondition};
use crate::store::ClaimWithNode;

/// For what does not wake this node: a write that has failed, or a change to whatever withholds its repair.
const POLL: SignedDuration = SignedDuration::from_secs(5);
/// How stale the stored time of the last pod event may be.
const POD_EVENT_PRECISION: SignedDuration = SignedDuration::from_secs(10);

pub(super) fn decide(pass: &mut Pass, it: &ClaimWithNode, node: &Arc<Node>, memory: &mut HostMemory) -> Flow {
    let (id, last_look) = (&it.claim.id, &mut memory.last_look);
    // What follows opens the node again.
    last_look.take_if(|look| !look.is_wanted(pass, it));
    if last_look.is_some() {
        return removal::look_last(pass, it, node, last_look);
    }
    if let Some(chosen) = pass.memory.moves.of(id).filter(|_| pass.memory.moves.is_approved(id)) {
        let reason = removal::Reason::Move { cause: chosen.cause, summary: chosen.summary.clone() };
        return removal::close(pass, it, node, reason, last_look);
    }
    if let Some(why) = memory.unused.clone() {
        pass.memory.moves.approve(id);
        return removal::close(pass, it, node, removal::Reason::Unused(why), last_look)
            .inspect(|_| memory.unused = None);
    }
    register::restore_marks(pass, &it.claim, node);
    // Only a drain keeps a pod out of its ReplicaSet.
    let pods = pass.store.pods.on_node(&node.name);
    let detached = pods.filter(|it| it.eviction.detached_from.is_some() && it.deleted_at.is_none());
    let has_detached = detached.map(|pod| drain::reattach(pass, pod, "its node stays after all")).count() > 0;
    drop_slots_beyond_attach_limit(pass, id);
    drop_slots_without_disk(pass, id, node);
    drop_slots_without_devices(pass, &it.claim, node);
    let empty_since = emptiness::keep_timer(pass, it, node);
    let conditions_change_at = write_conditions(pass, it, node, empty_since);
    Ok(emptiness::remove_if_due(pass, it, node, empty_since, last_look)?
        .or_by(conditions_change_at)
        .or_by(has_detached.then(|| pass.now + POLL)))
}

/// A node may turn out to attach fewer volumes than its catalog said. A move whose replacement does is called off
/// instead, since another node would eat up its saving.
fn drop_slots_beyond_attach_limit(pass: &mut Pass, id: &ClaimId) {
    let host = HostId::Claim(id.clone());
    if expected_node::exceeded_driver(pass.inputs(), &host).is_some() && !pass.memory.moves.is_replacement(id) {
        let mut slots = pass.reservations.nodes.get(&host).into_iter().flat_map(|info| info.open_slots.iter());
        if let Some(slots) = slots.find(|slots| !slots.shape.volume_claims.is_empty()) {
            pass.update(Update::DropSlots(host, slots.shape.key));
        }
    }
}

/// A scheduler that does not call the extender may give the node's local disks to other pods than the planned ones.
fn drop_slots_without_disk(pass: &mut Pass, id: &ClaimId, node: &Node) {
    let (host, store) = (HostId::Claim(id.clone()), pass.store);
    let mut slots = pass.reservations.nodes.get(&host).into_iter().flat_map(|info| info.open_slots.iter());
    let is_used_up = |class| store.storage.is_used_up(&store.pods, node, class);
    if let Some(slots) = slots.find(|slots| store.storage.local_classes(&slots.shape).any(is_used_up)) {
        pass.update(Update::DropSlots(host, slots.shape.key));
    }
}

/// A node may publish other devices than its catalog said, or a pod without a slot may have taken them.
fn drop_slots_without_devices(pass: &mut Pass, claim: &Claim, node: &Node) {
    let host = HostId::Claim(claim.id.clone());
    let shape = devices::slots_without_devices(pass.inputs(), &host);
    let Some(shape) = shape.filter(|_| !pass.memory.moves.is_replacement(&claim.id)) else { return };
    // Not all that is wrong with devices can be learned, a taint for one, and the same node would be bought again.
    let is_unused = !pass.store.pods.on_node(&node.name).any(|pod| pod.is_live_workload());
    let is_untouched = || pass.store.devices.on_node(&node.name, &pass.store.pods).served.is_empty();
    if is_unused && is_untouched() && !devices::are_free_for(pass.store, &node.name, &shape) {
        let cause = "a launch was futile: its node has no devices for the pods that it was launched for";
        pass.note_failure(claim, Mishap::UselessNode, claim.offering().as_slice(), cause);
    }
    pass.update(Update::DropSlots(host, shape.key));
}

/// Says what keeps an unhealthy or expired node, and has a move searched for when a repair falls due. Returns when to
/// look again.
pub(super) fn report_health(pass: &mut Pass, it: &ClaimWithNode, was_repair_due: &mut bool) -> Option<Timestamp> {
    let (node, repair) = (it.node.as_ref()?, health::repair(pass.inputs(), it));
    if !mem::replace(was_repair_due, repair == Repair::Due) && repair == Repair::Due {
        pass.memory.note_fleet_change(pass.now);
        pass.wake(Task::Search);
    }
    if pass.store.unready.is_dead(&it.claim.id) {
        let note = "it has been unready for too long to count as capacity";
        pass.report(Report::Warning(Subject::Node(node.clone()), "Unhealthy", note.into()));
    }
    if let Some(pod) = daemon_room::lacking_room(pass.store, node).first().filter(|_| node.is_working()) {
        let outcome = daemon_room::crowded_out(pass.inputs(), it).map_or("", |_| ", and so is to be replaced");
        let note = format!("it has no room for DaemonSet pod {}{outcome}", pod.reference());
        pass.report(Report::Warning(Subject::Node(node.clone()), daemon_room::DRIFT_REASON, note));
    }
    if it.pool.is_none() && health::forced_expiry(it).is_some_and(|at| at <= pass.now) {
        let why = "it has expired, but its claim belongs to no valid pool, so nothing would replace it";
        pass.report(Report::Staying(node.clone(), why.into()));
    }
    match repair {
        Repair::NotNeeded => return None,
        Repair::DueAt(at) => return Some(at),
        Repair::Due => {}
        Repair::Withheld(why) => {
            for subject in [Subject::Claim(it.claim.clone()), Subject::Node(node.clone())] {
                pass.report(Report::Warning(subject, "RepairWithheld", why.clone()));
            }
        }
    }
    Some(pass.now + POLL)
}

/// Returns when time alone will next change one of the conditions.
fn write_conditions(
    pass: &mut Pass,
    it: &ClaimWithNode,
    node: &Node,
    empty_since: Option<Timestamp>,
) -> Option<Timestamp> {
    let now = pass.now;
    let (drift, expiry) = (health::drift(pass.inputs(), it), health::expiry(it));
    let chosen_for: Option<Name> = pass.memory.moves.of(&it.claim.id).map(|chosen| chosen.cause.as_str().into());
    let consolidate_after = it.pool.as_ref().and_then(|pool| pool.disruption.consolidation).map(|it| it.after);
    let consolidatable_at =
        health::quiet_since(it).zip(consolidate_after).and_then(|(since, after)| since.checked_add(after).ok());
    let reached = |at: Option<Timestamp>| at.is_some_and(|at| at <= now).then(Name::default);
    save(pass, &it.claim, |claim| {
        claim.terminates_first &= chosen_for.is_some();
        let status = &mut claim.status;
        set_true(&mut status.drifted, drift, now);
        set_true(&mut status.disrupted, chosen_for, now);
        set_true(&mut status.expired, reached(expiry), now);
        set_true(&mut status.consolidatable, reached(consolidatable_at), now);
        let is_news =
            |at: &Timestamp| status.last_pod_event.is_none_or(|it| at.duration_since(it) > POD_EVENT_PRECISION);
        let pod_event =
            it.pods_changed_at.filter(is_news).filter(|_| consolidate_after.is_some_and(|it| it.is_positive()));
        status.last_pod_event = pod_event.or(status.last_pod_event);
        if empty_since.map(Timestamp::as_second) != status.empty_since.map(Timestamp::as_second) {
            status.empty_since = empty_since;
        }
        register::copy_status(claim, node);
    });
    [expiry, consolidatable_at].into_iter().flatten().filter(|at| *at > now).min()
}

/// Sets the condition with this reason, or with `None` removes it. It keeps the time at which it was first set.
pub(super) fn set_true(condition: &mut Option<TrueCondition>, reason: Option<Name>, now: Timestamp) {
    *condition = reason.map(|reason| {
        let held = condition.take().filter(|held| reason.is_empty() || held.reason == reason);
        held.unwrap_or(TrueCondition { since: now, reason })
    });
}
