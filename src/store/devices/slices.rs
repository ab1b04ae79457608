//! ResourceSlices, of which only those count that make up a complete pool.

use std::sync::Arc;

use itertools::{Itertools, chain};

use super::Index;
use crate::api::device::{Allocation, PoolId, Slice};
use crate::model::{Device, Name, ShardedMap};
use crate::store::{Change, Fleet};

#[derive(Clone, Debug, Default)]
pub struct Slices {
    by_name: ShardedMap<Name, Arc<Slice>>,
    by_pool: Index<PoolId>,
    by_node: Index<Name>,
}

impl Slices {
    /// The node's slices that are part of a complete pool.
    pub fn on_node(&self, node: &str) -> impl Iterator<Item = &Slice> {
        self.all_on(node).filter(|slice| self.complete_generation(&slice.pool) == Some(slice.generation))
    }

    /// Whether the driver has a pool on the node, and all its pools there are complete.
    pub fn has_published(&self, node: &str, driver: &str) -> bool {
        let mut own = self.all_on(node).filter(|slice| slice.pool.driver == driver).peekable();
        own.peek().is_some() && own.all(|slice| self.complete_generation(&slice.pool).is_some())
    }

    /// Whether the node's slices say in full, and in terms that Tenon models, which claims the node can serve.
    pub fn are_conclusive(&self, node: &str) -> bool {
        self.all_on(node).all(|slice| {
            self.complete_generation(&slice.pool).is_some()
                && slice.devices.iter().all(|it| it.device.unmodelled.is_none())
        })
    }

    /// Those of one slice for each driver. They only serve to name a feature in a reason.
    pub fn unmodelled_devices(&self) -> Vec<Arc<Device>> {
        fn unmodelled(slice: &Slice) -> impl Iterator<Item = &Arc<Device>> {
            slice.devices.iter().map(|it| &it.device).filter(|device| device.unmodelled.is_some())
        }
        let slices = self.by_name.iter().filter(|(_, slice)| unmodelled(slice).next().is_some());
        let first = slices.into_grouping_map_by(|(_, slice)| &slice.pool.driver).min_by_key(|_, (name, _)| *name);
        first.into_values().flat_map(|(_, slice)| unmodelled(slice)).cloned().collect()
    }

    /// Whether the devices are a node's own and at most one pod has them. The claim is then allocated anew for that
    /// pod's successor. With more pods, those that remain would keep it from being freed.
    pub(super) fn go_with_their_pod(&self, allocation: &Allocation) -> bool {
        let is_local = |pool: &PoolId| self.of_pool(pool).all(|slice| slice.node.is_some());
        allocation.consumers.len() <= 1
            && allocation.consumers.iter().all(|consumer| consumer.is_pod)
            && allocation.devices.iter().all(|(pool, _)| is_local(pool))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Name> {
        self.by_name.keys()
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.by_node.0.keys()
    }

    pub(super) fn set(&mut self, name: &Name, new: Option<Slice>, fleet: &Fleet, changes: &mut Vec<Change>) {
        if self.by_name.get(name).map(AsRef::as_ref) == new.as_ref() {
            return;
        }
        let (old, new) = (self.by_name.remove(name), new.map(Arc::new));
        if let Some(old) = &old {
            self.by_pool.remove(&old.pool, name);
            old.node.iter().for_each(|node| self.by_node.remove(node, name));
        }
        if let Some(new) = &new {
            self.by_pool.insert(&new.pool, name);
            new.node.iter().for_each(|node| self.by_node.insert(node, name));
            self.by_name.insert(name.clone(), new.clone());
        }
        let pools = chain(&old, &new).flat_map(|slice| self.of_pool(&slice.pool));
        let nodes = chain(old.as_deref(), pools).filter_map(|slice| slice.node.as_ref()).unique();
        changes.extend(nodes.map(|node| Change::Host(fleet.host_of(node))).chain([Change::Supply]));
    }

    fn all_on(&self, node: &str) -> impl Iterator<Item = &Slice> {
        self.by_node.get(&node.into()).filter_map(|name| self.by_name.get(name)).map(AsRef::as_ref)
    }

    fn of_pool(&self, pool: &PoolId) -> impl Iterator<Item = &Slice> {
        self.by_pool.get(pool).filter_map(|name| self.by_name.get(name)).map(AsRef::as_ref)
    }

    /// The pool's highest generation, once all its slices are there.
    fn complete_generation(&self, pool: &PoolId) -> Option<i64> {
        let newest = self.of_pool(pool).max_set_by_key(|slice| slice.generation);
        newest.first().filter(|first| first.slice_count <= newest.len()).map(|first| first.generation)
    }
}
