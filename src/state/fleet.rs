//! Nodes and claims, matched by provider ID.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use super::Cluster;
use crate::model::{Claim, ClaimId, CopyOnWrite, HostId, Labels, Name, Node, Pool};
use crate::steer::Fate;

#[derive(Clone, Debug, Default)]
pub(super) struct Fleet {
    pub nodes: CopyOnWrite<HashMap<Name, Arc<Node>>>,
    pub claims: CopyOnWrite<BTreeMap<ClaimId, Arc<Claim>>>,
    node_by_provider_id: CopyOnWrite<HashMap<Name, Name>>,
    claim_by_provider_id: CopyOnWrite<HashMap<Name, ClaimId>>,
    pods_changed_at: CopyOnWrite<HashMap<ClaimId, Timestamp>>,
}

/// A claim with what belongs to it, at one moment.
#[derive(Clone, Debug)]
pub struct Machine {
    pub claim: Arc<Claim>,
    pub node: Option<Arc<Node>>,
    /// The pool that owns it, if that still exists.
    pub pool: Option<Arc<Pool>>,
    /// When this replica last saw a workload pod come or go.
    pub pods_changed_at: Option<Timestamp>,
}

impl Fleet {
    pub fn node_of(&self, claim: &Claim) -> Option<&Arc<Node>> {
        self.node_with(claim.status.provider_id.as_ref()?)
    }

    fn node_with(&self, provider_id: &str) -> Option<&Arc<Node>> {
        self.nodes.get(self.node_by_provider_id.get(provider_id)?)
    }

    fn claim_of(&self, node: &Node) -> Option<&ClaimId> {
        self.claim_by_provider_id.get(node.provider_id.as_ref()?)
    }

    /// A node that Tenon registered and whose claim is gone.
    fn is_orphan(&self, node: &Node) -> bool {
        node.finalized && node.instance_id.is_some() && self.claim_of(node).is_none()
    }

    pub fn own_hosts(&self) -> Vec<HostId> {
        let orphans = self.nodes.values().filter(|node| self.is_orphan(node));
        self.claims
            .keys()
            .cloned()
            .map(HostId::Claim)
            .chain(orphans.map(|node| HostId::Node(node.name.clone())))
            .collect()
    }

    pub fn note_pod_change(&mut self, host: &HostId, now: Timestamp) {
        if let HostId::Claim(id) = host {
            self.pods_changed_at.insert(id.clone(), now);
        }
    }
}

/// The same labels, whose keys take no memory of their own where `other` has them too.
fn sharing_keys(labels: &Labels, other: &Labels) -> Labels {
    let shared = |key| other.get_key_value(key).map_or(key, |(key, _)| key).clone();
    labels.iter().map(|(key, value)| (shared(key), value.clone())).collect()
}

impl Cluster {
    pub fn claims(&self) -> impl ExactSizeIterator<Item = &Arc<Claim>> {
        self.fleet.claims.values()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.fleet.nodes.values()
    }

    pub fn machine(&self, id: &ClaimId) -> Option<Machine> {
        let claim = self.fleet.claims.get(id)?.clone();
        Some(Machine {
            node: self.fleet.node_of(&claim).cloned(),
            pool: claim.pool.as_ref().and_then(|id| self.pools.get(id)).map(|stored| stored.pool.clone()),
            pods_changed_at: self.fleet.pods_changed_at.get(id).copied(),
            claim,
        })
    }

    pub fn claim_of(&self, node: &Node) -> Option<&Arc<Claim>> {
        self.fleet.claims.get(self.fleet.claim_of(node)?)
    }

    pub fn is_own(&self, host: &HostId) -> bool {
        match host {
            HostId::Claim(id) => self.fleet.claims.contains_key(id),
            HostId::Node(name) => self.orphan(name).is_some(),
        }
    }

    pub fn node_at(&self, host: &HostId) -> Option<&Arc<Node>> {
        self.fleet.nodes.get(self.board.site(host)?.node_name.as_ref()?)
    }

    pub fn node_with_provider_id(&self, provider_id: &str) -> Option<&Arc<Node>> {
        self.fleet.node_with(provider_id)
    }

    /// The node of this name, if Tenon registered it and its claim is gone.
    pub fn orphan(&self, name: &str) -> Option<&Arc<Node>> {
        self.fleet.nodes.get(name).filter(|node| self.fleet.is_orphan(node))
    }

    pub(super) fn set_node(&mut self, name: &str, node: Option<Node>) {
        if self.fleet.nodes.get(name).map(AsRef::as_ref) == node.as_ref() {
            return;
        }
        let old = self.fleet.nodes.remove(name);
        if let Some(provider_id) = old.as_ref().and_then(|old| old.provider_id.as_ref())
            && self.fleet.node_by_provider_id.get(provider_id).is_some_and(|holder| holder == name)
        {
            self.fleet.node_by_provider_id.remove(provider_id);
        }
        let new_claim = node.as_ref().and_then(|node| self.fleet.claim_of(node)).cloned();
        if let Some(mut node) = node {
            if let Some(other) = self.fleet.nodes.values().next() {
                node.labels = sharing_keys(&node.labels, &other.labels).into();
            }
            self.fleet.node_by_provider_id.extend(node.provider_id.clone().map(|id| (id, node.name.clone())));
            self.fleet.nodes.insert(node.name.clone(), Arc::new(node));
        }
        if let Some(id) =
            old.and_then(|old| self.fleet.claim_of(&old).cloned()).filter(|id| Some(id) != new_claim.as_ref())
        {
            self.refresh_claim(&id);
        }
        self.refresh_node(name);
    }

    pub(super) fn refresh_node(&mut self, name: &str) {
        let host = HostId::Node(name.into());
        let Some(node) = self.fleet.nodes.get(name).cloned() else {
            if self.board.site(&host).is_some() {
                self.forget_host(&host);
            }
            return;
        };
        if let Some(id) = self.fleet.claim_of(&node).cloned() {
            return self.refresh_claim(&id);
        }
        self.board.set_site(&host, self.unclaimed_site(&node));
        if self.fleet.is_orphan(&node) {
            self.touch(host);
        }
    }

    /// Takes in a claim from the watch, or one that is about to be created. An older version is ignored.
    pub fn set_claim(&mut self, mut claim: Claim) {
        let old = self.fleet.claims.get(&claim.id);
        if old.is_some_and(|old| old.version > claim.version) {
            return;
        }
        if old.is_some_and(|old| !old.uid.is_empty() && old.uid != claim.uid) {
            self.remove_claim(&claim.id);
        } else if self.is_leading()
            && claim.status.registered.is_done()
            && old.is_some_and(|old| !old.status.registered.is_done())
        {
            self.history.note_registration(&claim);
            claim.pool.iter().for_each(|pool| self.setbacks.note_registration(pool, true));
        }
        let id = claim.id.clone();
        let released = self.unlink_claim(&id);
        self.fleet.claim_by_provider_id.extend(claim.status.provider_id.clone().map(|provider| (provider, id.clone())));
        if !self.catalogs.knows(&claim.template.settings) {
            self.signals.settings.notify_one();
        }
        if let Some(other) = self.fleet.claims.values().next() {
            claim.template.labels = sharing_keys(&claim.template.labels, &other.template.labels);
        }
        self.fleet.claims.insert(id.clone(), Arc::new(claim));
        self.refresh_claim(&id);
        if let Some(node) = released.filter(|node| self.fleet.claim_of(node).is_none()) {
            self.refresh_node(&node.name);
        }
    }

    /// Takes in the API server's answer to a write, unless the claim has been seen to go since.
    pub fn set_written_claim(&mut self, claim: Claim) {
        if self.fleet.claims.contains_key(&claim.id) {
            self.set_claim(claim);
        }
    }

    pub fn remove_claim(&mut self, id: &ClaimId) {
        if let Some(claim) = self.fleet.claims.get(id).filter(|_| self.is_leading()) {
            let now = self.now();
            self.history.note_removal(claim, now);
        }
        let released = self.unlink_claim(id);
        self.fleet.pods_changed_at.remove(id);
        self.health.forget(id);
        self.dead_nodes.track(id, None, self.now());
        self.spare(id);
        self.forget_host(&HostId::Claim(id.clone()));
        if let Some(node) = released {
            self.refresh_node(&node.name);
        }
        self.supply_changed();
    }

    /// Forgets the claims that were counted in advance and that the API server has not confirmed.
    pub fn remove_unwritten_claims(&mut self) {
        for id in self.claims().filter(|claim| claim.uid.is_empty()).map(|claim| claim.id.clone()).collect_vec() {
            self.remove_claim(&id);
        }
    }

    /// Takes the claim out of the indexes, and returns the node that it had.
    fn unlink_claim(&mut self, id: &ClaimId) -> Option<Arc<Node>> {
        let claim = self.fleet.claims.remove(id)?;
        let provider_id = claim.status.provider_id.as_ref()?;
        self.fleet.claim_by_provider_id.remove(provider_id);
        self.fleet.node_with(provider_id).cloned()
    }

    pub(super) fn refresh_claim(&mut self, id: &ClaimId) {
        self.update_roster(id, self.now());
        let Some(Machine { claim, node, .. }) = self.machine(id) else { return };
        let (host, now) = (HostId::Claim(id.clone()), self.now());
        let has_learned = node.as_ref().is_some_and(|node| self.catalogs.learn(&claim, node));
        self.dead_nodes.track(id, node.as_deref().filter(|_| claim.status.initialized.is_done()), now);
        let site = self.claimed_site(&claim, node.as_deref(), now);
        if site.dead && self.board.site(&host).is_none_or(|old| !old.dead) {
            self.note_death(&claim, now);
        }
        self.board.set_site(&host, site);
        if let Some(node) = node {
            self.board.remove_site(&HostId::Node(node.name.clone()));
        }
        if let Some(reservations) = &claim.reservations {
            self.board.load(&host, reservations, now);
        }
        self.touch(host);
        if has_learned {
            self.catalogs_changed();
        }
    }

    /// Refreshes the claims whose room is still partly an estimate.
    pub(super) fn refresh_young_claims(&mut self) {
        let now = self.now();
        for id in self
            .unsettled_claims()
            .filter(|claim| super::site::is_young(claim, now))
            .map(|claim| claim.id.clone())
            .collect_vec()
        {
            self.refresh_claim(&id);
        }
    }

    /// Stops keeping room for DaemonSet pods that never came, notices dead nodes and drains that a pod no longer holds
    /// up, and forgets evictions that are over.
    pub fn age(&mut self, now: Timestamp) {
        self.workloads.forget_old(now);
        let expects_daemons = |claim: &Claim| {
            self.board.site(&HostId::Claim(claim.id.clone())).is_some_and(|site| !site.daemons.is_empty())
        };
        let is_grown = |claim: &Claim| !super::site::is_young(claim, now) && expects_daemons(claim);
        let is_freed = |claim: &Claim| {
            let site = self.board.site(&HostId::Claim(claim.id.clone()));
            claim.deleted_at.is_some()
                && site.is_some_and(|site| site.fate == Fate::Stays)
                && !self.is_drain_held(claim, self.fleet.node_of(claim).map(AsRef::as_ref), now)
        };
        let outdated = self.unsettled_claims().filter(|claim| is_grown(claim) || is_freed(claim));
        for id in outdated.map(|claim| claim.id.clone()).chain(self.newly_dead(now)).collect_vec() {
            self.refresh_claim(&id);
        }
        self.settle_grown_claims(now);
    }
}
