//! NodePools and Provisioners.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::Change;
use crate::api;
use crate::model::{Claim, CopyOnWrite, Pool, PoolId};

#[derive(Clone, Debug, Default)]
pub struct Pools(CopyOnWrite<BTreeMap<PoolId, Result<StoredPool, InvalidPool>>>);

#[derive(Clone, Debug)]
pub struct StoredPool {
    pub pool: Arc<Pool>,
    /// The status as the API server has it.
    pub status: Value,
}

/// The pool's owner no longer wants the old terms, and the new ones are unknown, so it launches and removes nothing.
#[derive(Clone, Debug)]
pub struct InvalidPool {
    pub error: api::Error,
    /// The status as the API server has it.
    pub status: Value,
}

impl Pools {
    pub fn get(&self, id: &PoolId) -> Option<&Arc<Pool>> {
        Some(&self.0.get(id)?.as_ref().ok()?.pool)
    }

    pub fn of(&self, claim: &Claim) -> Option<&Arc<Pool>> {
        self.get(claim.pool.as_ref()?)
    }

    pub fn valid(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.0.values().flatten().map(|stored| &stored.pool)
    }

    pub fn all(&self) -> impl Iterator<Item = (&PoolId, &Result<StoredPool, InvalidPool>)> {
        self.0.iter()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &PoolId> {
        self.0.keys()
    }

    pub(super) fn set(&mut self, id: &PoolId, new: Option<Result<StoredPool, InvalidPool>>, changes: &mut Vec<Change>) {
        let old = self.get(id).cloned();
        match new {
            Some(new) => self.0.insert(id.clone(), new),
            None => self.0.remove(id),
        };
        changes.push(if old.as_ref() == self.get(id) { Change::Status } else { Change::Pool(id.clone()) });
    }
}
