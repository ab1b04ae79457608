//! A value whose clones cost nothing until one of them changes.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// Clones share the value. Borrowing it mutably copies it first, if a clone still exists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CopyOnWrite<T>(Arc<T>);

impl<T> From<T> for CopyOnWrite<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for CopyOnWrite<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for CopyOnWrite<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

impl<T: Clone + Ord> CopyOnWrite<BTreeSet<T>> {
    /// Inserts or removes the item, and copies the set only if that changes it.
    pub fn include(&mut self, item: &T, is_included: bool) {
        match (self.contains(item), is_included) {
            (false, true) => drop(self.insert(item.clone())),
            (true, false) => drop(self.remove(item)),
            _ => {}
        }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> CopyOnWrite<HashMap<K, V>> {
    /// Removes the key, and copies the map only if that changes it.
    pub fn forget(&mut self, key: &K) -> Option<V> {
        self.contains_key(key).then(|| self.remove(key))?
    }
}
