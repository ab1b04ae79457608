//! What a provider can launch.

use std::collections::BTreeMap;
use std::fmt;

use super::{DeviceSet, ExtraCosts, Labels, Name, Price, Resources, Taint};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    pub types: Vec<InstanceType>,
    /// How many instances the provider can run for this cluster at once, whatever their settings.
    pub most_instances: Option<u32>,
    /// Changes with every edit of the node class that bears on new nodes, if the provider can tell.
    pub class_revision: Option<Name>,
    /// Why the provider neither launches nor deletes for now. No node is disrupted meanwhile, since none could go.
    pub paused: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstanceType {
    pub name: Name,
    /// Beyond the instance-type label, which `name` implies.
    pub labels: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// How many volumes each CSI driver can attach. A driver that is not named has no known limit.
    pub attach_limits: BTreeMap<Name, u32>,
    /// What drivers for Dynamic Resource Allocation publish on such a node.
    pub devices: Vec<DeviceSet>,
    pub extra_costs: ExtraCosts,
    pub offerings: Vec<Offering>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offering {
    pub zone: Name,
    pub capacity_type: Name,
    pub price: Price,
    /// Beyond the zone and capacity-type labels.
    pub labels: Labels,
    /// The provider puts these on the node, whatever the pool says.
    pub taints: Vec<Taint>,
    pub available: bool,
    /// The capacity reservation that it launches into, or the MachineDeployment of Cluster API that it is cloned from. A
    /// type may have several in one zone.
    pub reservation: Option<Name>,
    /// How many of the cluster's instances it can have at once, whatever their pools.
    pub count: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OfferingId {
    pub instance_type: Name,
    pub zone: Name,
    pub capacity_type: Name,
    pub reservation: Option<Name>,
}

/// How many claims have, or may yet get, an instance of each offering that has a count.
pub type OfferingUsage = BTreeMap<OfferingId, u32>;

/// Offerings that ran out of capacity a moment ago, each with the provider's words.
pub type Shortages = BTreeMap<OfferingId, Name>;

impl From<Vec<InstanceType>> for Catalog {
    fn from(types: Vec<InstanceType>) -> Self {
        Self { types, ..Self::default() }
    }
}

impl Catalog {
    pub fn find(&self, id: &OfferingId) -> Option<(&InstanceType, &Offering)> {
        let instance_type = self.types.iter().find(|it| it.name == id.instance_type)?;
        let offering = instance_type
            .offerings
            .iter()
            .find(|it| it.zone == id.zone && it.capacity_type == id.capacity_type && it.reservation == id.reservation);
        Some((instance_type, offering?))
    }

    /// The offerings that have a count, with that count.
    pub fn counted(&self) -> impl Iterator<Item = (OfferingId, u32)> {
        self.types.iter().flat_map(|it| {
            it.offerings.iter().filter_map(|offering| offering.count.map(|count| (it.offering_id(offering), count)))
        })
    }
}

impl InstanceType {
    pub fn offering_id(&self, offering: &Offering) -> OfferingId {
        OfferingId {
            instance_type: self.name.clone(),
            zone: offering.zone.clone(),
            capacity_type: offering.capacity_type.clone(),
            reservation: offering.reservation.clone(),
        }
    }

    /// Whether it is bare metal or has accelerators. Such types are slow to boot or scarce, so they make poor fallbacks.
    pub fn is_specialized(&self) -> bool {
        self.name.contains("metal")
            || self.capacity.accelerators() > 0.0
            || self.devices.iter().any(|it| it.device.driver.starts_with("gpu."))
    }

    /// One of [`Self::node_labels`].
    pub fn node_label<'a>(&'a self, offering: &'a Offering, key: &str) -> Option<&'a Name> {
        match key {
            super::keys::INSTANCE_TYPE => Some(&self.name),
            super::keys::ZONE => Some(&offering.zone),
            super::keys::CAPACITY_TYPE => Some(&offering.capacity_type),
            _ => offering.labels.get(key).or_else(|| self.labels.get(key)),
        }
    }

    /// The labels that the provider puts on a node of this offering.
    pub fn node_labels(&self, offering: &Offering) -> Labels {
        let mut labels = self.labels.clone();
        labels.extend(offering.labels.clone());
        labels.extend(self.offering_id(offering).labels());
        labels
    }
}

impl OfferingId {
    /// One that is in no capacity reservation.
    pub fn new(instance_type: impl Into<Name>, zone: impl Into<Name>, capacity_type: impl Into<Name>) -> Self {
        let (instance_type, zone, capacity_type) = (instance_type.into(), zone.into(), capacity_type.into());
        Self { instance_type, zone, capacity_type, reservation: None }
    }

    pub fn labels(&self) -> Labels {
        Labels::from([
            (super::keys::INSTANCE_TYPE.into(), self.instance_type.clone()),
            (super::keys::ZONE.into(), self.zone.clone()),
            (super::keys::CAPACITY_TYPE.into(), self.capacity_type.clone()),
        ])
    }
}

impl fmt::Display for OfferingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.capacity_type, self.instance_type, self.zone)?;
        self.reservation.iter().try_for_each(|id| write!(f, " from {id}"))
    }
}
