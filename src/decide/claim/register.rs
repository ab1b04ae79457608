//! From an instance to a working node: registration, initialization, and keeping the node's labels.

use std::sync::Arc;

use itertools::chain;
use jiff::{SignedDuration, Timestamp};

use super::launch::LaunchMemory;
use super::{labelled, save, set_done, set_waiting, unused};
use crate::api::lease::SteeredBy;
use crate::decide::{Answer, Flow, Inputs, NodeEdit, Pass, Read, Report, Requeue, binding, devices};
use crate::model::timing::{LONGEST_REGISTRATION, REGISTRATION_AFTER_PENDING, REGISTRATION_TIMEOUT};
use crate::model::{Claim, Labels, Name, Node, keys};
use crate::rules;
use crate::store::Store;

/// A node keeps its `unregistered` taint for a DaemonSet's pod until it has waited this long, and no other pod of that
/// DaemonSet has been bound for as long. In a burst the pods come late, but steadily.
const DAEMON_POD_WAIT: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_DAEMON_POD_WAIT: SignedDuration = SignedDuration::from_mins(1);

pub(super) fn await_node(pass: &mut Pass, claim: &Arc<Claim>, memory: &LaunchMemory) -> Flow {
    if let Some(successor) = labelled::successor(pass, claim) {
        move_to(pass, claim, successor);
        return Ok(Requeue::ON_CHANGE);
    }
    let Some(name) = claim.status.node_name.as_ref().filter(|_| claim.status.registered.is_done()) else {
        save(pass, claim, |_| {});
        return Ok(time_out(pass, claim, memory));
    };
    // The watch on nodes may only be behind the one on claims.
    let live =
        pass.ask(Read::Node(name.clone()), |answer| if let Answer::Node(reply) = answer { Some(reply) } else { None })?;
    if live.and_then(|node| node.provider_id) == claim.status.provider_id {
        save(pass, claim, |_| {});
    } else {
        pass.remove(claim, "its node is gone");
    }
    Ok(Requeue::ON_CHANGE)
}

/// Removes the claim if it has waited too long for its node.
pub(super) fn time_out(pass: &mut Pass, claim: &Arc<Claim>, memory: &LaunchMemory) -> Requeue {
    let launched_at = claim.status.launched.done_at().unwrap_or(pass.now);
    let timeout = registration_timeout(memory.pending_at.map(|at| at.duration_since(launched_at)));
    if pass.now < launched_at + timeout {
        return Requeue::by(launched_at + timeout);
    }
    let why = format!("its node did not register within {}m", timeout.as_mins());
    unused::back_off_from_dud(pass, claim, &why);
    pass.memory.backoff.note_registration(claim, false);
    pass.remove(claim, why);
    Requeue::ON_CHANGE
}

pub(super) fn initialize(pass: &mut Pass, claim: &Arc<Claim>, node: &Arc<Node>) -> Requeue {
    let is_unregistered = node.taints.iter().any(|taint| taint.key == keys::UNREGISTERED_TAINT);
    if !claim.status.registered.is_done() && (is_unregistered || !node.labels.contains_key(keys::REGISTERED)) {
        if let Some(until) =
            daemon_pods_awaited_until(pass.inputs(), node).filter(|it| is_unregistered && pass.now < *it)
        {
            return Requeue::by(until);
        }
        // The rest waits for the next pass, which sees the startup taints that this may add.
        pass.edit_node(node, NodeEdit::Register(claim.clone()));
        return Requeue::ON_CHANGE;
    }
    let (obstacle, now) = (obstacle(pass.store, claim, node), pass.now);
    if obstacle.is_none() {
        pass.edit_node(node, NodeEdit::Mark { labels: true_labels(&[keys::INITIALIZED]), instance_id: None });
    } else {
        restore_marks(pass, claim, node);
    }
    save(pass, claim, |claim| {
        set_done(&mut claim.status.registered, now);
        match &obstacle {
            Some((reason, message)) => set_waiting(&mut claim.status.initialized, reason, message, now),
            None => set_done(&mut claim.status.initialized, now),
        }
        copy_status(claim, node);
    });
    if obstacle.is_none() {
        pass.report(Report::Initialized { claim: claim.id.clone(), node: node.name.clone() });
    }
    Requeue::ON_CHANGE
}

/// `None` once the pods of the DaemonSets that tolerate the node as it is are bound. A scheduler that calls no extender
/// fills the node in its own cache as soon as the taint goes, and would preempt for a DaemonSet's pod that came later,
/// even though the webhook denies those bindings.
fn daemon_pods_awaited_until(inputs: Inputs, node: &Node) -> Option<Timestamp> {
    let Inputs { config, reservations, memory, .. } = inputs;
    let may_bind = config.may_bind() && matches!(binding::steered_by(inputs), SteeredBy::Binding | SteeredBy::Unknown);
    let (_, info) = reservations.nodes.named(&node.name).filter(|_| may_bind)?;
    let missing = info.missing_daemons.iter().map(|pods| &pods.shape);
    let to_come = missing.filter(|daemon| rules::runs_on(daemon, node, Some(&node.name), &node.taints));
    let last_bound = to_come.map(|daemon| memory.bindings.recent_changes.last_bound(daemon)).max()?;
    let since = last_bound.map_or(node.created_at, |bound| bound.max(node.created_at));
    Some((since + DAEMON_POD_WAIT).min(node.created_at + LONGEST_DAEMON_POD_WAIT))
}

/// Puts back the node's labels and its finalizer, if someone took them off. Takes off those of a capacity reservation that
/// has ended.
pub(super) fn restore_marks(pass: &mut Pass, claim: &Claim, node: &Arc<Node>) {
    let reached = &[keys::REGISTERED, keys::INITIALIZED][..1 + usize::from(claim.status.initialized.is_done())];
    let is_lost = |(key, value): &(Name, Name)| {
        node.labels.get(key).is_none_or(|held| held != value && !keys::is_kept_by_kubernetes(key))
    };
    let labels: Labels = chain(claim.template.labels.clone(), true_labels(reached)).filter(is_lost).collect();
    let instance_id = claim.instance_id.clone().filter(|id| !node.finalized || node.instance_id.as_ref() != Some(id));
    if !labels.is_empty() || instance_id.is_some() {
        pass.edit_node(node, NodeEdit::Mark { labels, instance_id });
    }
    let [reservation_id, ..] = keys::CAPACITY_RESERVATION;
    if node.labels.contains_key(reservation_id) && !claim.template.labels.contains_key(reservation_id) {
        pass.edit_node(node, NodeEdit::RemoveLabels(&keys::CAPACITY_RESERVATION));
    }
}

pub(super) fn copy_status(claim: &mut Claim, node: &Node) {
    claim.status.node_name = Some(node.name.clone());
    if node.allocatable.iter().next().is_some() {
        claim.status.capacity = node.capacity.clone();
        claim.status.allocatable = node.allocatable.clone();
    }
}

/// Has the claim register again, with the node that the provider has put in the place of its own.
fn move_to(pass: &mut Pass, claim: &Arc<Claim>, successor: &Node) {
    let now = pass.now;
    pass.report(Report::NodeReplaced { claim: claim.id.clone(), node: successor.name.clone() });
    save(pass, claim, |claim| {
        let status = &mut claim.status;
        (status.provider_id, status.node_name) = (successor.provider_id.clone(), None);
        for condition in [&mut status.registered, &mut status.initialized] {
            set_waiting(condition, "NodeReplaced", "the provider has replaced the node", now);
        }
    });
}

fn true_labels(keys: &[&str]) -> Labels {
    keys.iter().map(|key| ((*key).into(), "true".into())).collect()
}

fn registration_timeout(pending_for: Option<SignedDuration>) -> SignedDuration {
    (pending_for.unwrap_or_default() + REGISTRATION_AFTER_PENDING).clamp(REGISTRATION_TIMEOUT, LONGEST_REGISTRATION)
}

/// What keeps the node from counting as initialized: a condition's reason and message.
fn obstacle(store: &Store, claim: &Claim, node: &Node) -> Option<(&'static str, String)> {
    let is_startup = |taint: &&_| claim.template.startup_taints.iter().any(|startup| startup.is_same(taint));
    let is_missing = |name: &&str| *name != keys::STORAGE && store.devices.allocatable(node).get(name) == 0;
    if !node.ready {
        Some(("NodeNotReady", "the node is not Ready".to_owned()))
    } else if let Some(taint) = node.taints.iter().find(is_startup) {
        Some(("StartupTaintsExist", format!("the node still has startup taint {taint}")))
    } else if let Some(taint) = node.taints.iter().find(|taint| taint.is_transient()) {
        Some(("KnownEphemeralTaintsExist", format!("the node still has taint {taint}")))
    } else if let Some(driver) = devices::awaited_driver(store, claim, &node.name) {
        Some(("DevicesNotPublished", format!("driver {driver} has not published the node's devices yet")))
    } else {
        let missing = claim.requests.iter().map(|(name, _)| name).find(is_missing)?;
        Some(("ResourceNotRegistered", format!("the node does not advertise {missing} yet")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_instance_still_has_time_for_its_node() {
        for (pending_for, timeout) in [(None, 15), (Some(2), 15), (Some(16), 21), (Some(29), 30)] {
            assert_eq!(registration_timeout(pending_for.map(SignedDuration::from_mins)).as_mins(), timeout);
        }
    }
}
