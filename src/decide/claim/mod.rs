//! A claim's life, from launch to termination.
//!
//! The [`Phase`] is read off the claim and its node, so a new leader goes on wherever the last one stopped. What
//! [`HostMemory`] holds only saves work, or a wait.

mod adopt;
mod attempts;
mod consolidating;
mod drain;
mod emptiness;
mod instance;
pub(super) mod labelled;
mod launch;
mod progress;
mod register;
mod removal;
mod running;
mod terminate;
mod unused;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::launch::request_for;
pub(super) use self::unused::remove_unwanted;
pub use self::unused::{UnusedNode, note_expired_slots};
use super::{Flow, Inputs, NodeEdit, Pass, Requeue, Write};
use crate::api;
use crate::model::{Catalog, Claim, Condition, HostId, Node, OfferingUsage};
use crate::store::{ClaimWithNode, Store};

/// The reason on a claim whose launch the provider has turned down, so that no pod should wait for it.
pub const LAUNCH_FAILED: &str = "LaunchFailed";

/// Where a claim stands. `docs/architecture.md` draws the transitions.
#[derive(Debug)]
enum Phase<'a> {
    /// A plan has asked for the claim, and the API server does not have it yet.
    Planned,
    /// The claim was exported, renamed and applied. It has no status, and still names the instance of the original.
    Copied,
    /// Somebody else wrote the claim, and it needs the finalizer before it gets an instance.
    Unfinalized,
    /// The claim has no instance.
    Launching,
    /// The provider is at work on the instance, which has no provider ID yet.
    AwaitingProviderId,
    /// The instance has no node.
    Registering,
    Initializing(&'a Arc<Node>),
    Running(&'a Arc<Node>),
    /// Consolidation drains the node, and may still give it back.
    Consolidating(&'a Arc<Node>),
    /// Somebody has deleted the node, so the claim has to follow.
    NodeDeleted(&'a Arc<Node>),
    Terminating,
}

impl<'a> Phase<'a> {
    fn of(ClaimWithNode { claim, node, .. }: &'a ClaimWithNode, store: &Store) -> Self {
        let status = &claim.status;
        match node {
            _ if !claim.is_stored() => Self::Planned,
            _ if is_a_copy(claim, store) => Self::Copied,
            _ if claim.deleted_at.is_some() => Self::Terminating,
            _ if !claim.finalized => Self::Unfinalized,
            Some(node) if node.deleting => Self::NodeDeleted(node),
            _ if !status.launched.is_done() || status.provider_id.is_none() => {
                if claim.instance_id.is_some() {
                    Self::AwaitingProviderId
                } else {
                    Self::Launching
                }
            }
            None => Self::Registering,
            Some(node) if !status.initialized.is_done() => Self::Initializing(node),
            Some(node) if claim.draining_since.is_some() => Self::Consolidating(node),
            Some(node) => Self::Running(node),
        }
    }
}

/// What the leader remembers of one claim or orphaned node between passes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostMemory {
    launch: launch::LaunchMemory,
    /// Whether the search for moves has been told that the node's repair is due.
    is_repair_due: bool,
    /// Why the node is to go although it has never been used.
    unused: Option<String>,
    last_look: Option<removal::LastLook>,
    termination: terminate::Termination,
}

/// Whether the host's passes are routine, and never wait for the provider.
pub fn is_in_service(store: &Store, host: &HostId) -> bool {
    let HostId::Claim(id) = host else { return false };
    let claim = store.fleet.claim(id);
    claim.is_some_and(|it| it.instance_id.is_some() && it.status.initialized.is_done() && !it.is_leaving())
}

/// For each offering to which one of these catalogs gives a count: how many claims have it, or may yet get it.
pub fn offering_usage<'a>(inputs: Inputs, catalogs: impl Iterator<Item = &'a Catalog>) -> OfferingUsage {
    let mut usage: OfferingUsage = catalogs.flat_map(Catalog::counted).map(|(id, _)| (id, 0)).collect();
    if usage.is_empty() {
        return usage;
    }
    for claim in inputs.store.fleet.claims() {
        let mut possible = claim.possible_offerings();
        if possible.is_empty() {
            let memory = inputs.memory.hosts.get(&HostId::Claim(claim.id.clone()));
            possible.extend(memory.into_iter().flat_map(|it| &it.launch.asked).cloned());
        }
        for offering in possible {
            usage.entry(offering).and_modify(|used| *used += 1);
        }
    }
    usage
}

pub(super) fn decide(pass: &mut Pass, host: &HostId) -> Flow {
    let mut memory = pass.memory.hosts.forget(host).unwrap_or_default();
    let next = match host {
        HostId::Claim(id) => pass.store.claim_with_node(id).map(|it| decide_claim(pass, &it, &mut memory)),
        HostId::Node(name) => {
            let deleted = pass.store.fleet.orphan(name).filter(|node| node.deleting);
            deleted.map(|node| terminate::orphan(pass, node, &mut memory.termination))
        }
    };
    if next.is_some() && memory != HostMemory::default() {
        pass.memory.hosts.insert(host.clone(), memory);
    }
    next.unwrap_or_else(|| {
        pass.answers.clear();
        Ok(Requeue::ON_CHANGE)
    })
}

fn decide_claim(pass: &mut Pass, it: &ClaimWithNode, memory: &mut HostMemory) -> Flow {
    let claim = &it.claim;
    // An instance that has been launched is recorded, whatever has become of its claim meanwhile.
    if let Some(next) = launch::take_answer(pass, claim, &mut memory.launch).or_else(|| adopt::decide(pass, it).map(Ok))
    {
        return next;
    }
    match Phase::of(it, pass.store) {
        Phase::Planned => {}
        Phase::Copied => save(pass, claim, |claim| claim.instance_id = None),
        Phase::Unfinalized => pass.write(Write::AddClaimFinalizer(claim.clone())),
        Phase::Launching => return launch::decide(pass, claim, &mut memory.launch),
        Phase::AwaitingProviderId => return instance::follow(pass, claim, &mut memory.launch),
        Phase::Registering => {
            return unused::unless_removed(pass, it, memory, |pass, memory| {
                register::await_node(pass, claim, &memory.launch)
            });
        }
        Phase::Initializing(node) => {
            return unused::unless_removed(pass, it, memory, |pass, _| Ok(register::initialize(pass, claim, node)));
        }
        Phase::Running(node) => {
            (memory.launch, memory.termination) = Default::default();
            return unused::unless_removed(pass, it, memory, |pass, memory| running::decide(pass, it, node, memory));
        }
        Phase::Consolidating(node) => return consolidating::decide(pass, it, node, &mut memory.termination.drain),
        // The claim moves on once this node is gone. Sooner, the node would be left an orphan that ends the instance.
        Phase::NodeDeleted(node) if labelled::successor(pass, claim).is_some() => {
            pass.edit_node(node, NodeEdit::RemoveFinalizer)
        }
        Phase::NodeDeleted(_) => pass.remove(claim, "its node is being deleted"),
        Phase::Terminating => return terminate::decide(pass, it, &mut memory.termination),
    }
    Ok(Requeue::ON_CHANGE)
}

fn is_a_copy(claim: &Claim, store: &Store) -> bool {
    let is_original = |other: &Arc<Claim>| {
        other.id != claim.id && other.instance_id == claim.instance_id && other.status.launched.is_done()
    };
    claim.instance_id.is_some() && !claim.status.launched.is_done() && store.fleet.claims().any(is_original)
}

/// Stores what `change` does to the claim, and with it the claim's current reservation.
pub(super) fn save(pass: &mut Pass, claim: &Arc<Claim>, change: impl FnOnce(&mut Claim)) {
    let mut new = Box::new(Claim::clone(claim));
    let reserved = pass.reservations.to_store(&HostId::Claim(claim.id.clone()));
    // Pods that swap slots change the targets often, which is not worth a write.
    if reserved.as_ref().map(|it| it.since) != claim.reservations.as_ref().map(|stored| stored.since) {
        new.reservations = reserved;
    }
    change(&mut new);
    // Not every field is stored in both APIs.
    if *new != **claim
        && (api::claim::metadata_patch(claim, &new).is_some() || api::claim::status_patch(claim, &new).is_some())
    {
        pass.write(Write::UpdateClaim { old: claim.clone(), new });
    }
}

/// Keeps the time at which the wait began.
fn set_waiting(condition: &mut Condition, reason: &str, message: impl Into<String>, now: Timestamp) {
    let since = if let Condition::Waiting { since, .. } = condition { *since } else { now };
    *condition = Condition::Waiting { since, reason: reason.into(), message: message.into() };
}

/// Keeps the time at which the condition was first met.
fn set_done(condition: &mut Condition, now: Timestamp) {
    *condition = Condition::Done(condition.done_at().unwrap_or(now));
}
