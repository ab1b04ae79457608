//! The devices that drivers publish for Dynamic Resource Allocation.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Name;

/// What a selector can see of a device. `tenon-learned` stores this type and the others here.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub driver: Name,
    /// A name without a domain and a slash is in the driver's domain, here and in `capacity`.
    pub attributes: BTreeMap<Name, Attribute>,
    /// Quantities, as they were written.
    pub capacity: BTreeMap<Name, Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmodelled: Option<DeviceFeature>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    String(Name),
    /// A semantic version.
    Version(Name),
}

/// A feature for which Tenon cannot tell how many claims a device serves, and so counts on it for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeviceFeature {
    Partitionable,
    ConsumableCapacity,
    NetworkAttached,
}

/// So many devices that are alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceSet {
    pub device: Arc<Device>,
    pub count: u32,
}

impl Device {
    /// The domain and the rest of one of the device's attribute or capacity names.
    pub fn qualify<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.driver, name))
    }

    /// `name` has a domain.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        let in_own_domain = || self.attributes.get(name.strip_prefix(self.driver.as_str())?.strip_prefix('/')?);
        self.attributes.get(name).or_else(in_own_domain)
    }
}

impl fmt::Display for DeviceFeature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Partitionable => "partitionable devices (consumesCounters)",
            Self::ConsumableCapacity => "consumable capacity (allowMultipleAllocations)",
            Self::NetworkAttached => "devices that are not tied to one node",
        })
    }
}
