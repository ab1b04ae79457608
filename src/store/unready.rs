//! Tenon's nodes that do not work, since when, and whether that has lasted too long for them to count as capacity.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::timing::REGISTRATION_TIMEOUT;
use crate::model::{Claim, ClaimId, CopyOnWrite, Node, keys};

#[derive(Clone, Debug, Default)]
pub struct UnreadyNodes {
    dead_after: SignedDuration,
    by_claim: CopyOnWrite<BTreeMap<ClaimId, Unready>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Unready {
    /// The node's own record will not do, since it starts anew between NotReady and Unknown.
    since: Timestamp,
    dies_at: Timestamp,
    is_dead: bool,
}

impl UnreadyNodes {
    pub(super) fn new(dead_after: SignedDuration) -> Self {
        Self { dead_after, ..Self::default() }
    }

    pub fn since(&self, id: &ClaimId) -> Option<Timestamp> {
        self.by_claim.get(id).map(|unready| unready.since)
    }

    /// Whether the claim's node has been unready for too long to count as capacity.
    pub fn is_dead(&self, id: &ClaimId) -> bool {
        self.by_claim.get(id).is_some_and(|unready| unready.is_dead)
    }

    pub fn is_empty(&self) -> bool {
        self.by_claim.is_empty()
    }

    pub(super) fn newly_dead(&self, now: Timestamp) -> impl Iterator<Item = &ClaimId> {
        let has_died = move |unready: &Unready| !unready.is_dead && now >= unready.dies_at;
        self.by_claim.iter().filter(move |(_, unready)| has_died(unready)).map(|(id, _)| id)
    }

    /// Without a node, the claim is forgotten. Returns whether a node that has worked has just come to count as dead.
    ///
    /// A node that has yet to initialize has as long as it had to register. Repair normally removes it then, but may be
    /// withheld, and pods must not wait for such a node for good.
    pub(super) fn track(&mut self, id: &ClaimId, claim_and_node: Option<(&Claim, &Node)>, now: Timestamp) -> bool {
        let old = self.by_claim.get(id).copied();
        // The node is labelled before the claim's status is written, and may die before that write succeeds.
        let has_worked = claim_and_node.is_some_and(|(claim, node)| {
            claim.status.initialized.is_done() || node.labels.get(keys::INITIALIZED).is_some_and(|it| it == "true")
        });
        let node = claim_and_node.map(|(_, node)| node);
        let new = node.filter(|node| if has_worked { !node.is_working() } else { !node.ready }).map(|node| {
            let reported = node.ready_changed_at.filter(|_| !node.ready);
            let since = old.map(|old| old.since).into_iter().chain(reported).fold(now, Timestamp::min);
            let dies_at =
                since.saturating_add(if has_worked { self.dead_after } else { REGISTRATION_TIMEOUT }).unwrap_or(now);
            Unready { since, dies_at, is_dead: now >= dies_at }
        });
        match new {
            _ if new == old => {}
            Some(new) => drop(self.by_claim.insert(id.clone(), new)),
            None => drop(self.by_claim.remove(id)),
        }
        has_worked && new.is_some_and(|new| new.is_dead) && old.is_none_or(|old| !old.is_dead)
    }
}
