//! A hash map of which a change copies only a part.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};

use foldhash::fast::{FixedState, RandomState};

use super::CopyOnWrite;

const SHARDS: usize = 32;

/// For maps with an entry for each node, workload or pod. While a plan holds a clone, the first change of one large map
/// would copy all of it, and the scheduler would wait for milliseconds. A persistent map would spare that copy too, but
/// takes more memory for each entry.
#[derive(Clone, Debug)]
pub struct ShardedMap<K, V>(CopyOnWrite<[Shard<K, V>; SHARDS]>);

type Shard<K, V> = CopyOnWrite<HashMap<K, V, RandomState>>;

impl<K, V> Default for ShardedMap<K, V> {
    fn default() -> Self {
        Self(CopyOnWrite::default())
    }
}

fn shard_of(key: &(impl Hash + ?Sized)) -> usize {
    FixedState::default().hash_one(key) as usize % SHARDS
}

impl<K: Clone + Eq + Hash, V: Clone> ShardedMap<K, V> {
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0[shard_of(key)].get(key)
    }

    pub fn get_key_value<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<(&K, &V)>
    where
        K: Borrow<Q>,
    {
        self.0[shard_of(key)].get_key_value(key)
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    /// In no particular order, as are the keys and the values.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> + Clone {
        self.0.iter().flat_map(|shard| shard.iter())
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.iter().map(|(_, value)| value)
    }

    pub fn get_mut<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.0[shard_of(key)].get_mut(key)
    }

    pub fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        self.0[shard_of(&key)].entry(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.0[shard_of(&key)].insert(key, value);
    }

    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.0[shard_of(key)].remove(key)
    }

    /// Stores the value under the key, or with `None` removes it. Returns whether that changed anything, and copies
    /// nothing otherwise.
    pub fn put(&mut self, key: &K, value: Option<V>) -> bool
    where
        V: PartialEq,
    {
        let is_change = self.get(key) != value.as_ref();
        match value {
            _ if !is_change => {}
            Some(value) => self.insert(key.clone(), value),
            None => drop(self.remove(key)),
        }
        is_change
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_change_leaves_a_clone_as_it_was_and_copies_one_shard() {
        let mut map = ShardedMap::default();
        (0..1000).for_each(|key| map.insert(key, key));
        let clone = map.clone();
        let shared =
            |map: &ShardedMap<_, _>| (0..SHARDS).filter(|at| std::ptr::eq(&*map.0[*at], &*clone.0[*at])).count();

        assert!(!map.put(&7, Some(7)));
        assert_eq!(shared(&map), SHARDS);
        assert!(map.put(&7, None));
        assert_eq!((shared(&map), map.get(&7)), (SHARDS - 1, None));
        assert!(clone.values().copied().sorted().eq(0..1000));
    }
}
