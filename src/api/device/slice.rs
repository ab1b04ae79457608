//! ResourceSlices, and the devices of a catalog, which are written in the same way.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::api::quantity::Quantity;
use crate::api::{Error, Within, ensure, json};
use crate::model::{Attribute, Device, DeviceFeature, DeviceSet, Name};

/// The most devices of one entry in a catalog. Sums of such counts then stay far from overflowing.
const MOST_DEVICES: u32 = 4096;

/// A driver's pool of devices, which has nothing to do with a NodePool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId {
    pub driver: Name,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    pub pool: PoolId,
    /// Only the slices of a pool's highest generation count.
    pub generation: i64,
    /// How many slices the pool has in this generation.
    pub slice_count: usize,
    /// `None` if the devices are not tied to one node.
    pub node: Option<Name>,
    pub devices: Vec<PublishedDevice>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublishedDevice {
    pub name: Name,
    pub device: Arc<Device>,
    pub is_tainted: bool,
}

/// An entry of an instance type's `devices`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceDocument {
    driver: Name,
    count: u32,
    attributes: Option<BTreeMap<Name, Attribute>>,
    capacity: Option<BTreeMap<Name, Capacity>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Capacity {
    value: Quantity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SliceSpec {
    driver: Name,
    pool: Pool,
    node_name: Option<Name>,
    #[serde(default)]
    devices: Vec<StoredDevice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pool {
    name: Name,
    #[serde(default)]
    generation: i64,
    resource_slice_count: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StoredDevice {
    name: Name,
    attributes: BTreeMap<Name, StoredAttribute>,
    capacity: BTreeMap<Name, Capacity>,
    taints: Vec<DeviceTaint>,
    consumes_counters: Vec<IgnoredAny>,
    allow_multiple_allocations: bool,
}

/// Newer versions of Kubernetes also have lists, which are left out.
#[derive(Deserialize)]
#[serde(untagged)]
enum StoredAttribute {
    Known(Attribute),
    Other(IgnoredAny),
}

#[derive(Deserialize)]
struct DeviceTaint {
    effect: Name,
}

pub(super) fn read(object: &DynamicObject) -> Result<Slice, Error> {
    let SliceSpec { driver, pool, node_name, devices } = json::part(object, "spec")?;
    let node = node_name.filter(|name| !name.is_empty());
    let publish = |it: StoredDevice| {
        let features = [
            (node.is_none(), DeviceFeature::NetworkAttached),
            (!it.consumes_counters.is_empty(), DeviceFeature::Partitionable),
            (it.allow_multiple_allocations, DeviceFeature::ConsumableCapacity),
        ];
        let known = |(name, attribute)| match attribute {
            StoredAttribute::Known(attribute) => Some((name, attribute)),
            StoredAttribute::Other(_) => None,
        };
        let device = Device {
            driver: driver.clone(),
            attributes: it.attributes.into_iter().filter_map(known).collect(),
            capacity: as_text(&it.capacity),
            unmodelled: features.into_iter().find_map(|(has, feature)| has.then_some(feature)),
        };
        let is_tainted = it.taints.iter().any(|taint| ["NoSchedule", "NoExecute"].contains(&&*taint.effect));
        PublishedDevice { name: it.name, device: Arc::new(device), is_tainted }
    };
    Ok(Slice {
        devices: devices.into_iter().map(publish).collect(),
        pool: PoolId { driver, name: pool.name },
        generation: pool.generation,
        slice_count: pool.resource_slice_count,
        node,
    })
}

fn as_text(capacity: &BTreeMap<Name, Capacity>) -> BTreeMap<Name, Name> {
    capacity.iter().map(|(name, it)| (name.clone(), it.value.as_str().into())).collect()
}

impl DeviceDocument {
    pub fn to_model(&self) -> Result<DeviceSet, Error> {
        let (attributes, capacity) =
            (self.attributes.clone().unwrap_or_default(), self.capacity.clone().unwrap_or_default());
        ensure(!self.driver.is_empty(), "driver", "is empty")?;
        ensure((1..=MOST_DEVICES).contains(&self.count), "count", format_args!("must be from 1 to {MOST_DEVICES}"))?;
        for (name, it) in &capacity {
            it.value.value().within(format_args!("capacity.{name}.value"))?;
        }
        for (name, attribute) in &attributes {
            if let Attribute::Version(text) = attribute {
                let field = format_args!("attributes.{name}.version");
                ensure(semver::Version::parse(text).is_ok(), field, format_args!("{text:?} is not like 1.2.3"))?;
            }
        }
        let device = Device { driver: self.driver.clone(), attributes, capacity: as_text(&capacity), unmodelled: None };
        Ok(DeviceSet { device: Arc::new(device), count: self.count })
    }
}

impl From<&DeviceSet> for DeviceDocument {
    fn from(DeviceSet { device, count }: &DeviceSet) -> Self {
        let capacity = device.capacity.iter().map(|(name, it)| (name.clone(), Capacity { value: it.as_str().into() }));
        Self {
            driver: device.driver.clone(),
            count: *count,
            attributes: Some(device.attributes.clone()),
            capacity: Some(capacity.collect()),
        }
    }
}
