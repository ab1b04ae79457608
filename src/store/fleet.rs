//! Nodes and claims, matched by provider ID.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::{Change, Kind, Seen};
use crate::model::{Claim, ClaimId, CopyOnWrite, HostId, Labels, Name, Node, PoolId, ShardedMap};

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    nodes: CopyOnWrite<HashMap<Name, Arc<Node>>>,
    claims: CopyOnWrite<BTreeMap<ClaimId, Arc<Claim>>>,
    node_by_provider_id: CopyOnWrite<HashMap<Name, Name>>,
    claim_by_provider_id: CopyOnWrite<HashMap<Name, ClaimId>>,
    pods_changed_at: ShardedMap<ClaimId, Timestamp>,
    /// The newest resource version that has been seen of each claim and node.
    versions: CopyOnWrite<HashMap<HostId, u64>>,
}

impl Fleet {
    pub fn claims(&self) -> impl ExactSizeIterator<Item = &Arc<Claim>> {
        self.claims.values()
    }

    pub fn claims_of<'a>(&'a self, pool: &'a PoolId) -> impl Iterator<Item = &'a Arc<Claim>> {
        self.claims().filter(move |claim| claim.pool.as_ref() == Some(pool))
    }

    pub fn claim(&self, id: &ClaimId) -> Option<&Arc<Claim>> {
        self.claims.get(id)
    }

    /// In no particular order.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Arc<Node>> {
        self.nodes.values()
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.get(name)
    }

    pub fn node_with(&self, provider_id: &str) -> Option<&Arc<Node>> {
        self.nodes.get(self.node_by_provider_id.get(provider_id)?)
    }

    pub fn node_of(&self, claim: &Claim) -> Option<&Arc<Node>> {
        self.node_with(claim.status.provider_id.as_ref()?)
    }

    pub fn node_at(&self, host: &HostId) -> Option<&Arc<Node>> {
        match host {
            HostId::Claim(id) => self.node_of(self.claim(id)?),
            HostId::Node(name) => self.node(name),
        }
    }

    pub fn claim_of(&self, node: &Node) -> Option<&Arc<Claim>> {
        self.claims.get(self.claim_by_provider_id.get(node.provider_id.as_ref()?)?)
    }

    /// A node that has a claim goes by that claim's ID.
    pub fn host_of(&self, node: &Name) -> HostId {
        let claim = self.node(node).and_then(|node| self.claim_of(node));
        claim.map_or_else(|| HostId::Node(node.clone()), |claim| HostId::Claim(claim.id.clone()))
    }

    /// The node of this name, if Tenon registered it and its claim is gone.
    pub fn orphan(&self, name: &str) -> Option<&Arc<Node>> {
        self.node(name).filter(|node| node.finalized && node.instance_id.is_some() && self.claim_of(node).is_none())
    }

    /// Whether the host is Tenon's to look after: a claim, or an orphaned node.
    pub fn is_own(&self, host: &HostId) -> bool {
        match host {
            HostId::Claim(id) => self.claims.contains_key(id),
            HostId::Node(name) => self.orphan(name).is_some(),
        }
    }

    pub fn own_hosts(&self) -> impl Iterator<Item = HostId> {
        let orphans = self.nodes.keys().filter(|name| self.orphan(name).is_some()).sorted();
        chain(self.claims.keys().cloned().map(HostId::Claim), orphans.cloned().map(HostId::Node))
    }

    pub(super) fn pods_changed_at(&self, id: &ClaimId) -> Option<Timestamp> {
        self.pods_changed_at.get(id).copied()
    }

    pub(super) fn note_pods_changed(&mut self, node: &Name, now: Timestamp) {
        if let HostId::Claim(id) = self.host_of(node) {
            self.pods_changed_at.insert(id, now);
        }
    }

    pub(super) fn see_node(&mut self, seen: Seen<Node>, changes: &mut Vec<Change>) {
        let name = seen.object.name.clone();
        let is_known = self.node(&name).is_some_and(|old| old.uid == seen.object.uid);
        if (is_known || !seen.is_answer) && self.is_newest(HostId::Node(name.clone()), seen.resource_version) {
            self.set_node(&name, Some(*seen.object), changes);
        }
    }

    pub(super) fn see_node_deleted(&mut self, name: &Name, changes: &mut Vec<Change>) {
        self.versions.remove(&HostId::Node(name.clone()));
        self.set_node(name, None, changes);
    }

    pub(super) fn see_claim(&mut self, seen: Seen<Claim>, changes: &mut Vec<Change>) {
        let id = seen.object.id.clone();
        if (self.claims.contains_key(&id) || !seen.is_answer)
            && self.is_newest(HostId::Claim(id), seen.resource_version)
        {
            self.set_claim(*seen.object, changes);
        }
    }

    pub(super) fn see_claim_deleted(&mut self, id: &ClaimId, changes: &mut Vec<Change>) {
        self.versions.remove(&HostId::Claim(id.clone()));
        self.remove_claim(id, changes);
    }

    /// Whatever the watch shows of the claim before its deletion is older, and must not bring it back.
    pub(super) fn see_claim_gone(&mut self, id: &ClaimId, uid: &Name, changes: &mut Vec<Change>) {
        if self.claim(id).is_some_and(|claim| claim.uid == *uid) {
            self.versions.insert(HostId::Claim(id.clone()), u64::MAX);
            self.remove_claim(id, changes);
        }
    }

    /// A new list is believed whatever its versions are, which go back when etcd is restored.
    pub(super) fn forget_versions(&mut self, kind: Kind) {
        let kind_of = |host: &HostId| match host {
            HostId::Claim(id) => Kind::Claim(id.generation),
            HostId::Node(_) => Kind::Node,
        };
        if matches!(kind, Kind::Claim(_) | Kind::Node) {
            self.versions.retain(|host, _| kind_of(host) != kind);
        }
    }

    fn is_newest(&mut self, object: HostId, version: u64) -> bool {
        let newest = self.versions.entry(object).or_default();
        *newest = version.max(*newest);
        version == *newest
    }

    fn set_node(&mut self, name: &Name, node: Option<Node>, changes: &mut Vec<Change>) {
        if self.node(name).map(AsRef::as_ref) == node.as_ref() {
            return;
        }
        let old_host = self.host_of(name);
        if let Some(provider_id) = self.nodes.remove(name).and_then(|old| old.provider_id.clone())
            && self.node_by_provider_id.get(&provider_id) == Some(name)
        {
            self.node_by_provider_id.remove(&provider_id);
        }
        if let Some(mut node) = node {
            if let Some(other) = self.nodes.values().next() {
                node.labels = sharing_keys(&node.labels, &other.labels).into();
            }
            self.node_by_provider_id.extend(node.provider_id.clone().map(|id| (id, name.clone())));
            self.nodes.insert(name.clone(), Arc::new(node));
        }
        changes.extend([old_host, self.host_of(name)].into_iter().dedup().map(Change::Host));
    }

    pub(super) fn set_claim(&mut self, mut claim: Claim, changes: &mut Vec<Change>) {
        match self.claim(&claim.id) {
            Some(old) if **old == claim => return,
            Some(old) if old.is_stored() && old.uid != claim.uid => self.remove_claim(&claim.id, changes),
            _ => {}
        }
        if let Some(other) = self.claims.values().next() {
            claim.template.labels = sharing_keys(&claim.template.labels, &other.template.labels);
        }
        self.replace_claim(&claim.id.clone(), Some(Arc::new(claim)), changes);
    }

    pub(super) fn remove_unstored_claims(&mut self, changes: &mut Vec<Change>) {
        for id in self.claims().filter(|claim| !claim.is_stored()).map(|claim| claim.id.clone()).collect_vec() {
            self.remove_claim(&id, changes);
        }
    }

    fn remove_claim(&mut self, id: &ClaimId, changes: &mut Vec<Change>) {
        if self.claims.contains_key(id) {
            self.pods_changed_at.remove(id);
            self.replace_claim(id, None, changes);
            changes.push(Change::Supply);
        }
    }

    fn replace_claim(&mut self, id: &ClaimId, new: Option<Arc<Claim>>, changes: &mut Vec<Change>) {
        let old = match &new {
            Some(new) => self.claims.insert(id.clone(), new.clone()),
            None => self.claims.remove(id),
        };
        let [old_provider_id, new_provider_id] = [&old, &new].map(|claim| claim.as_ref()?.status.provider_id.clone());
        changes.extend([Change::Claim { old, new }, Change::Host(HostId::Claim(id.clone()))]);
        if old_provider_id != new_provider_id {
            if let Some(provider_id) = &old_provider_id {
                self.claim_by_provider_id.remove(provider_id);
            }
            self.claim_by_provider_id.extend(new_provider_id.clone().map(|provider_id| (provider_id, id.clone())));
            let nodes = chain(old_provider_id, new_provider_id).filter_map(|it| self.node_with(&it));
            changes.extend(nodes.map(|node| Change::Host(HostId::Node(node.name.clone()))));
        }
    }
}

/// The same labels, whose keys take no memory of their own where `other` has them too.
fn sharing_keys(labels: &Labels, other: &Labels) -> Labels {
    let shared = |key| other.get_key_value(key).map_or(key, |(key, _)| key).clone();
    labels.iter().map(|(key, value)| (shared(key), value.clone())).collect()
}
