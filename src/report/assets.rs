//! Each node or claim as it is shown to people: what it costs, and how it stands.

use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use crate::api::history::CostStep;
use crate::api::report::NodeState;
use crate::model::{Claim, HostId, Node, OfferingId, PoolId, Price};
use crate::plan::afresh;
use crate::store::Store;

/// Has a claim, a node, or both.
pub(super) struct Asset<'a> {
    pub host: HostId,
    pub claim: Option<&'a Arc<Claim>>,
    pub node: Option<&'a Arc<Node>>,
}

/// What the nodes that have a price cost now.
pub fn cost_by_pool(store: &Store, now: Timestamp) -> CostStep {
    let pool = |asset: &Asset| asset.pool().map(|pool| pool.name.clone()).unwrap_or_default();
    let sums =
        Asset::all(store).filter_map(|asset| Some((pool(&asset), asset.price(store)?))).into_grouping_map().sum();
    CostStep { time: now, by_pool: sums.into_iter().map(|(pool, sum)| (pool, sum.hourly())).collect() }
}

impl<'a> Asset<'a> {
    pub fn all(store: &'a Store) -> impl Iterator<Item = Self> {
        let claimed = store.fleet.claims().map(|claim| HostId::Claim(claim.id.clone()));
        let others = store.fleet.nodes().filter(|node| store.fleet.claim_of(node).is_none());
        chain(claimed, others.map(|node| HostId::Node(node.name.clone()))).filter_map(|id| Self::at(store, &id))
    }

    pub fn at(store: &'a Store, host: &HostId) -> Option<Self> {
        let claim = if let HostId::Claim(id) = host { store.fleet.claim(id) } else { None };
        let node = store.fleet.node_at(host);
        (claim.is_some() || node.is_some()).then(|| Self { host: host.clone(), claim, node })
    }

    pub fn pool(&self) -> Option<&'a PoolId> {
        self.claim?.pool.as_ref()
    }

    pub fn offering(&self) -> Option<OfferingId> {
        self.claim?.likely_offering()
    }

    /// `None` also for a claim that has no instance yet.
    pub fn price(&self, store: &Store) -> Option<Price> {
        let launched = self.claim.filter(|claim| claim.offering().is_some() || self.node.is_some());
        let mut catalogs = store.pools.valid().filter_map(|pool| store.catalogs.of_pool(pool));
        launched
            .and_then(|claim| store.price(claim))
            .or_else(|| catalogs.find_map(|catalog| afresh::price(self.node?, catalog)))
    }

    pub fn state(&self) -> NodeState {
        let is_leaving = self.node.as_ref().is_some_and(|node| node.deleting || node.closed_for_removal);
        match (&self.claim, &self.node) {
            (claim, _) if is_leaving || claim.as_ref().is_some_and(|it| it.deleted_at.is_some()) => NodeState::Removing,
            (Some(claim), _) if !claim.status.launched.is_done() => NodeState::Launching,
            (Some(claim), _) if !claim.status.initialized.is_done() => NodeState::Starting,
            (_, Some(node)) if node.ready => NodeState::Ready,
            _ => NodeState::NotReady,
        }
    }
}
