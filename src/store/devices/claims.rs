//! ResourceClaims, with an index by the pools that their devices come from.

use std::sync::Arc;

use super::Index;
use crate::api::device::{Allocation, PoolId, Requests, StoredClaim};
use crate::model::{Name, ShardedMap};
use crate::store::Change;

#[derive(Clone, Debug, Default)]
pub(super) struct ResourceClaims {
    /// By [`namespaced`](crate::store::namespaced).
    by_key: ShardedMap<Name, Arc<StoredClaim>>,
    by_pool: Index<PoolId>,
}

impl ResourceClaims {
    pub fn get(&self, key: &str) -> Option<&StoredClaim> {
        self.by_key.get(key).map(AsRef::as_ref)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Name> {
        self.by_key.keys()
    }

    pub fn requests(&self) -> impl Iterator<Item = &Requests> {
        self.by_key.values().filter_map(|claim| claim.requests.as_ref())
    }

    pub fn allocations_from(&self, pool: &PoolId) -> impl Iterator<Item = &Allocation> {
        self.by_pool.get(pool).filter_map(|key| self.get(key)?.allocation.as_ref())
    }

    pub fn set(&mut self, key: &Name, new: Option<StoredClaim>, changes: &mut Vec<Change>) {
        if self.get(key) == new.as_ref() {
            return;
        }
        if let Some(old) = self.by_key.remove(key) {
            pools(&old).for_each(|pool| self.by_pool.remove(pool, key));
        }
        // A burst allocates a claim for each pod, and that gives no other pod a better chance.
        changes.extend(new.as_ref().is_none_or(|claim| claim.requests.is_some()).then_some(Change::Supply));
        if let Some(new) = new {
            pools(&new).for_each(|pool| self.by_pool.insert(pool, key));
            self.by_key.insert(key.clone(), Arc::new(new));
        }
    }
}

fn pools(claim: &StoredClaim) -> impl Iterator<Item = &PoolId> {
    claim.allocation.iter().flat_map(|allocation| &allocation.devices).map(|(pool, _)| pool)
}
