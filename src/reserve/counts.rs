//! Pods counted by shape.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{PodSet, Resources, Shape, ShapeKey};

#[derive(Clone, Debug, Default)]
pub struct PodCounts {
    by_shape: BTreeMap<ShapeKey, PodSet>,
    requests: Resources,
}

impl PodCounts {
    pub fn add(&mut self, shape: &Arc<Shape>, count: u32) {
        if count > 0 {
            self.by_shape.entry(shape.key).or_insert_with(|| PodSet { shape: shape.clone(), count: 0 }).count += count;
            self.requests += &shape.requests.times(count);
        }
    }

    /// Takes away so many pods of the shape, or all that there are.
    pub fn remove(&mut self, shape: &Shape, count: u32) {
        let Some(demand) = self.by_shape.get_mut(&shape.key) else { return };
        let count = count.min(demand.count);
        demand.count -= count;
        self.requests -= &shape.requests.times(count);
        if demand.count == 0 {
            self.by_shape.remove(&shape.key);
        }
    }

    pub fn count(&self, key: ShapeKey) -> u32 {
        self.by_shape.get(&key).map_or(0, |demand| demand.count)
    }

    pub fn shape(&self, key: ShapeKey) -> Option<&Arc<Shape>> {
        self.by_shape.get(&key).map(|demand| &demand.shape)
    }

    pub fn iter(&self) -> impl Iterator<Item = &PodSet> {
        self.by_shape.values()
    }

    pub fn to_vec(&self) -> Vec<PodSet> {
        self.iter().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.by_shape.is_empty()
    }

    pub fn requests(&self) -> &Resources {
        &self.requests
    }
}
