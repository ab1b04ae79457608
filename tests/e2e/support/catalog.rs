//! A catalog small enough to work out the right plan by eye.
//!
//! | Type | CPUs | Memory | Per hour |
//! |---|---|---|---|
//! | `small` | 2 | 4Gi | 0.10 |
//! | `medium` | 4 | 8Gi | 0.19 |
//! | `large` | 8 | 16Gi | 0.36 |
//! | `gpu`, with one GPU | 4 | 16Gi | 1.00 |
//!
//! All of the capacity is allocatable. Each type takes 30 pods and is offered on demand in every zone.

use tenon::model::{Catalog, InstanceType, Offering, Price, Resources, keys};

use super::labels;

pub const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];
pub const GPU: &str = "nvidia.com/gpu";

pub fn standard() -> Catalog {
    let mut gpu = instance_type("gpu", 4, 16, 1.0);
    gpu.capacity.set(GPU, 1);
    gpu.allocatable.set(GPU, 1);
    let plain = [("small", 2, 4, 0.10), ("medium", 4, 8, 0.19), ("large", 8, 16, 0.36)];
    let plain = plain.map(|(name, cpus, gib, price)| instance_type(name, cpus, gib, price));
    Catalog { types: plain.into_iter().chain([gpu]).collect(), ..Catalog::default() }
}

pub fn instance_type(name: &str, cpus: i64, memory_gib: i64, price: f64) -> InstanceType {
    let capacity = Resources::from_iter([(keys::CPU, cpus * 1000), (keys::MEMORY, memory_gib << 30), (keys::PODS, 30)]);
    let offerings = ZONES.map(|zone| Offering {
        zone: zone.into(),
        capacity_type: keys::ON_DEMAND.into(),
        price: Price::from_hourly(price).unwrap(),
        available: true,
        ..Offering::default()
    });
    InstanceType {
        name: name.into(),
        labels: labels([(keys::ARCH, "amd64"), (keys::OS, "linux")]),
        allocatable: capacity.clone(),
        capacity,
        offerings: offerings.into(),
        ..InstanceType::default()
    }
}
