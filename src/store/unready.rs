//! Nodes that have worked and no longer do, and since when.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::{ClaimId, CopyOnWrite, Node};

#[derive(Clone, Debug, Default)]
pub struct UnreadyNodes {
    dead_after: SignedDuration,
    by_claim: CopyOnWrite<BTreeMap<ClaimId, Unready>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Unready {
    /// The node's own record will not do, since it starts anew between NotReady and Unknown.
    since: Timestamp,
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
        let has_died =
            move |unready: &Unready| !unready.is_dead && now.duration_since(unready.since) >= self.dead_after;
        self.by_claim.iter().filter(move |(_, unready)| has_died(unready)).map(|(id, _)| id)
    }

    /// Without an initialized node, the claim is forgotten. Returns whether the node has just come to count as dead.
    pub(super) fn track(&mut self, id: &ClaimId, initialized_node: Option<&Node>, now: Timestamp) -> bool {
        let old = self.by_claim.get(id).copied();
        let new = initialized_node.filter(|node| !node.is_working()).map(|node| {
            let reported = node.ready_changed_at.filter(|_| !node.ready);
            let since = old.map(|old| old.since).into_iter().chain(reported).fold(now, Timestamp::min);
            Unready { since, is_dead: now.duration_since(since) >= self.dead_after }
        });
        match new {
            _ if new == old => {}
            Some(new) => drop(self.by_claim.insert(id.clone(), new)),
            None => drop(self.by_claim.remove(id)),
        }
        new.is_some_and(|new| new.is_dead) && old.is_none_or(|old| !old.is_dead)
    }
}
