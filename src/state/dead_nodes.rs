//! Nodes that have worked and no longer do: when they stop counting as capacity, and what their death says of the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::Cluster;
use crate::model::{Claim, ClaimId, CopyOnWrite, HostId, Name, Node, PoolId, keys};

/// Long enough for a kubelet or a machine to restart, and over before Kubernetes evicts the node's pods.
const DEAD_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// A node that dies this long after the last one is another matter. It spans the longest backoff.
const ONE_OUTAGE: SignedDuration = SignedDuration::from_hours(2);

#[derive(Clone, Debug, Default)]
pub(super) struct DeadNodes {
    /// For initialized claims whose nodes do not work. A node's own record starts anew between NotReady and Unknown.
    unready_since: CopyOnWrite<BTreeMap<ClaimId, Timestamp>>,
    /// For each pool: when its latest dead node turned unready, and in which zone.
    latest: BTreeMap<PoolId, (Timestamp, Name)>,
}

impl DeadNodes {
    /// To be called when a claim or its node has changed. Without a node, the claim is forgotten.
    pub fn track(&mut self, id: &ClaimId, initialized_node: Option<&Node>, now: Timestamp) {
        let known = self.unready_since.get(id).copied();
        let since = initialized_node.filter(|node| !node.is_working()).map(|node| {
            let reported = node.ready_changed_at.filter(|_| !node.ready);
            known.into_iter().chain(reported).fold(now, Timestamp::min)
        });
        match since {
            _ if since == known => None,
            Some(since) => self.unready_since.insert(id.clone(), since),
            None => self.unready_since.remove(id),
        };
    }
}

fn zone(claim: &Claim) -> Name {
    claim.template.labels.get(keys::ZONE).cloned().unwrap_or_default()
}

impl Cluster {
    /// Whether the claim's node has been unready for too long to count as capacity. One that is due for repair has.
    pub fn is_dead(&self, id: &ClaimId, now: Timestamp) -> bool {
        let limit = self.upkeep.repair_after.map_or(DEAD_AFTER, |after| after.min(DEAD_AFTER));
        self.dead_nodes.unready_since.get(id).is_some_and(|since| now.duration_since(*since) >= limit)
    }

    /// The claims whose nodes have died by the passing of time alone.
    pub(super) fn newly_dead(&self, now: Timestamp) -> Vec<ClaimId> {
        let counts = |id: &ClaimId| self.board.site(&HostId::Claim(id.clone())).is_some_and(|site| !site.dead);
        self.dead_nodes.unready_since.keys().filter(|id| self.is_dead(id, now) && counts(id)).cloned().collect()
    }

    /// Backs off if the nodes that were launched since the pool's last death are dying too: from the zone if it is
    /// the same one again, and otherwise from the pool. A death among many good launches is no outage.
    pub(super) fn note_death(&mut self, claim: &Claim, now: Timestamp) {
        let DeadNodes { unready_since, latest } = &mut self.dead_nodes;
        let Some((pool, &since)) = claim.pool.as_ref().zip(unready_since.get(&claim.id)) else { return };
        if claim.deleted_at.is_some() || latest.get(pool).is_some_and(|(last, _)| *last >= since) {
            return;
        }
        let Some((last, last_zone)) = latest.insert(pool.clone(), (since, zone(claim))) else { return };
        if claim.created_at < last || since.duration_since(last) > ONE_OUTAGE {
            return;
        }
        let suspect = Some(last_zone).filter(|it| *it == zone(claim));
        let launched_since = self.fleet.claims.values().filter(|other| {
            other.pool == claim.pool
                && other.created_at >= last
                && other.status.initialized.is_done()
                && suspect.as_ref().is_none_or(|it| *it == zone(other))
        });
        if are_half_unready(launched_since, unready_since) {
            self.setbacks.note_dying_replacements(pool, suspect, claim.created_at, now);
        }
    }

    /// The zones where at least half of Tenon's initialized nodes are unready. Launches try them last.
    pub(super) fn failing_zones(&self) -> BTreeSet<Name> {
        let unready_since = &*self.dead_nodes.unready_since;
        let initialized =
            self.claims().take_while(|_| !unready_since.is_empty()).filter(|it| it.status.initialized.is_done());
        let by_zone = initialized.into_group_map_by(|claim| zone(claim)).into_iter();
        by_zone
            .filter(|(_, claims)| are_half_unready(claims.iter().copied(), unready_since))
            .map(|(zone, _)| zone)
            .collect()
    }
}

fn are_half_unready<'a>(
    claims: impl Iterator<Item = &'a Arc<Claim>>,
    unready_since: &BTreeMap<ClaimId, Timestamp>,
) -> bool {
    claims.map(|claim| if unready_since.contains_key(&claim.id) { 1 } else { -1 }).sum::<i64>() >= 0
}
