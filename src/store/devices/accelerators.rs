//! Which pods hold a node's GPUs and other accelerators through ResourceClaims, for dividing the node's price.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::Devices;
use crate::model::{ShapeKey, keys};
use crate::store::Pods;

#[derive(Default)]
pub struct Accelerators {
    pub published: f64,
    /// How many the pods of each shape hold together. The pods of a shared claim hold equal parts of it.
    pub held: HashMap<ShapeKey, f64>,
}

impl Devices {
    pub fn accelerators_on(&self, node: &str, pods: &Pods) -> Accelerators {
        let mut accelerators = Accelerators::default();
        for slice in self.slices.on_node(node) {
            // Drivers are named like the extended resources: gpu.nvidia.com, neuron.aws.com.
            let is_accelerator =
                |driver: &str| driver.split('.').next().is_some_and(|it| keys::ACCELERATORS.contains(&it));
            let names: BTreeSet<_> =
                slice.devices.iter().filter(|it| is_accelerator(&it.device.driver)).map(|it| &it.name).collect();
            accelerators.published += names.len() as f64;
            for allocation in self.claims.allocations_from(&slice.pool) {
                let count = allocation
                    .exclusive
                    .iter()
                    .filter(|(pool, name)| *pool == slice.pool && names.contains(name))
                    .count();
                let holders = allocation.consumers.iter().filter_map(|consumer| pods.get(&consumer.uid)).collect_vec();
                for pod in &holders {
                    *accelerators.held.entry(pod.shape.key).or_default() += count as f64 / holders.len() as f64;
                }
            }
        }
        accelerators
    }
}
