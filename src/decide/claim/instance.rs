//! From an instance to its provider ID. That can take minutes, and the instance may fail meanwhile.

use std::sync::Arc;
use std::{mem, slice};

use itertools::chain;
use jiff::Timestamp;

use super::launch::{self, LaunchMemory, POLL};
use super::{labelled, register, save, set_waiting};
use crate::decide::backoff::Mishap;
use crate::decide::{Flow, Pass, Requeue, Write};
use crate::model::{Claim, Condition, Instance, InstanceState, Labels, Name};

pub(super) fn follow(pass: &mut Pass, claim: &Arc<Claim>, memory: &mut LaunchMemory) -> Flow {
    let has_catalog = pass.store.catalogs.of_claim(claim, &pass.store.pools).is_some();
    let Some(id) = claim.instance_id.as_ref().filter(|_| has_catalog) else { return Ok(pass.within(POLL)) };
    let now = pass.now;
    Ok(match pass.instance(id)? {
        Some(instance) if claim.is_retryable() && !instance.state.is_viable() => discard(pass, claim, instance, memory),
        Some(instance) => record(pass, claim, instance, Labels::new(), memory),
        None if claim.is_retryable() => start_over(pass, claim, id, memory),
        // The garbage collector knows how long an instance may take to show.
        None => {
            save(pass, claim, |claim| mark_launched(claim, now));
            pass.after(POLL)
        }
    })
}

/// Writes on the claim what the provider says of its instance. `labels` are those that it was launched with.
pub(super) fn record(
    pass: &mut Pass,
    claim: &Arc<Claim>,
    instance: Instance,
    labels: Labels,
    memory: &mut LaunchMemory,
) -> Requeue {
    let (is_pending, now) = (instance.state == InstanceState::Pending, pass.now);
    memory.pending_at = is_pending.then_some(now).or(memory.pending_at);
    // An instance can fail though its node has come, so a claim stays retryable as long as the provider is at work.
    let provider_id = if is_pending && claim.is_retryable() {
        instance.provider_id.clone()
    } else {
        labelled::provider_id(pass.config, pass.store, &instance)
    };
    let (Instance { id, offering, image, .. }, is_identified) = (instance, provider_id.is_some());
    let listed = pass.store.catalogs.of_claim(claim, &pass.store.pools).and_then(|catalog| catalog.find(&offering));
    save(pass, claim, |claim| {
        (claim.instance_id, claim.capacity_reservation) = (Some(id), offering.reservation.clone());
        claim.status.image_id = image.or(claim.status.image_id.take());
        claim.status.provider_id = provider_id.or(claim.status.provider_id.take());
        let own = chain(labels, mem::take(&mut claim.template.labels));
        // A label is a requirement, and so would tie the next launch to this offering.
        (claim.template.labels, claim.candidates) = if claim.is_retryable() {
            (own.collect(), vec![offering.clone()])
        } else {
            let providers = listed.map(|(instance_type, offering)| instance_type.node_labels(offering));
            (chain!(providers.unwrap_or_default(), own, offering.labels()).collect(), Vec::new())
        };
        if let Some((instance_type, _)) = listed {
            claim.status.capacity = instance_type.capacity.clone();
            claim.status.allocatable = instance_type.allocatable.clone();
        }
        mark_launched(claim, now);
    });
    if is_identified {
        return Requeue::ON_CHANGE;
    }
    register::time_out(pass, claim, memory);
    pass.after(POLL)
}

/// Ends an instance that will give the claim no node.
fn discard(pass: &mut Pass, claim: &Arc<Claim>, instance: Instance, memory: &mut LaunchMemory) -> Requeue {
    if instance.state != InstanceState::Terminating {
        launch::show_failure(pass, claim, &instance.trouble());
        pass.write(Write::DeleteInstance(instance.id.clone()));
        memory.discarded = Some(Box::new(instance));
    }
    pass.after(POLL)
}

/// This is safe also if the instance only does not show yet, since the next launch has the same token.
fn start_over(pass: &mut Pass, claim: &Arc<Claim>, id: &Name, memory: &mut LaunchMemory) -> Requeue {
    // The failure counts from now, as the deletion may have taken longer than an offering is avoided.
    if let Some(discarded) = memory.discarded.take() {
        memory.attempts.note(&discarded, pass.now);
        if discarded.may_show_shortage() {
            pass.note_failure(claim, Mishap::Shortage, slice::from_ref(&discarded.offering), &discarded.trouble());
        }
    }
    labelled::delete_nodes(pass, id);
    save(pass, claim, |claim| {
        (claim.instance_id, claim.capacity_reservation, claim.candidates) = (None, None, Vec::new());
        (claim.status.capacity, claim.status.allocatable) = Default::default();
    });
    Requeue::ON_CHANGE
}

fn mark_launched(claim: &mut Claim, now: Timestamp) {
    if !claim.status.launched.is_done() {
        claim.status.launched = Condition::Done(now);
        for condition in [&mut claim.status.registered, &mut claim.status.initialized] {
            set_waiting(condition, "NodeNotFound", "the node has not registered yet", now);
        }
    }
}
