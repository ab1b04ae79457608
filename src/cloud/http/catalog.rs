//! The catalog as providers send it and as `--catalog` files hold it.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::wire::null_as_default;
use crate::api::device::DeviceDocument;
use crate::api::quantity::{Quantity, ResourceList, from_resources, to_resources};
use crate::model::{Catalog, CpuCredits, ExtraCosts, InstanceType, Labels, Name, Offering, Price, keys};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CatalogDocument {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    class_revision: Option<Name>,
    #[serde(deserialize_with = "null_as_default")]
    items: Vec<TypeDocument>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TypeDocument {
    name: Name,
    #[serde(default, deserialize_with = "null_as_default")]
    labels: Labels,
    capacity: ResourceList,
    allocatable: ResourceList,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    attach_limits: BTreeMap<Name, u32>,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    devices: Vec<DeviceDocument>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_credits: Option<CreditsDocument>,
    #[serde(deserialize_with = "null_as_default")]
    offerings: Vec<OfferingDocument>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct CreditsDocument {
    baseline: Quantity,
    price: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfferingDocument {
    zone: Name,
    capacity_type: Name,
    price: f64,
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    labels: Labels,
    #[serde(skip_serializing_if = "Option::is_none")]
    available: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reservation: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u32>,
}

impl CatalogDocument {
    /// Fails with the instance type and the field that are wrong.
    pub fn to_model(&self) -> anyhow::Result<Catalog> {
        if let Some(name) = self.items.iter().map(|item| &item.name).duplicates().next() {
            bail!("instance type {name:?} is listed twice");
        }
        let types = self.items.iter().map(|it| it.to_model().with_context(|| format!("instance type {:?}", it.name)));
        Ok(Catalog { types: types.try_collect()?, class_revision: self.class_revision.clone(), ..Catalog::default() })
    }
}

impl TypeDocument {
    fn to_model(&self) -> anyhow::Result<InstanceType> {
        ensure!(!self.name.is_empty(), "the name is empty");
        let capacity = to_resources(&self.capacity).context("capacity")?;
        let allocatable = to_resources(&self.allocatable).context("allocatable")?;
        // Zero is a real answer: kubelet settings can reserve all that a small type has.
        for resource in [keys::CPU, keys::MEMORY, keys::PODS] {
            ensure!(self.allocatable.contains_key(resource), "allocatable: {resource} is missing");
        }
        if let Some((resource, _)) = allocatable.iter().find(|(name, amount)| *amount > capacity.get(name)) {
            bail!("allocatable: {resource} exceeds the capacity");
        }
        let mut repeated = self.offerings.iter().duplicates_by(|it| (&it.zone, &it.capacity_type, &it.reservation));
        if let Some(twice) = repeated.next() {
            bail!("{} in {} is offered twice", twice.capacity_type, twice.zone);
        }
        Ok(InstanceType {
            name: self.name.clone(),
            labels: self.labels.clone(),
            capacity,
            allocatable,
            attach_limits: self.attach_limits.clone(),
            devices: self.devices.iter().map(DeviceDocument::to_model).collect::<Result<_, _>>().context("devices")?,
            extra_costs: ExtraCosts {
                per_node: price(self.node_cost.unwrap_or(0.0)).context("nodeCost")?,
                cpu_credits: self
                    .cpu_credits
                    .as_ref()
                    .map(CreditsDocument::to_model)
                    .transpose()
                    .context("cpuCredits")?,
            },
            offerings: self.offerings.iter().map(OfferingDocument::to_model).try_collect()?,
        })
    }
}

impl CreditsDocument {
    fn to_model(&self) -> anyhow::Result<CpuCredits> {
        Ok(CpuCredits { baseline: self.baseline.amount(keys::CPU).context("baseline")?, price: price(self.price)? })
    }
}

fn price(hourly: f64) -> anyhow::Result<Price> {
    Price::from_hourly(hourly).with_context(|| format!("{hourly} is not a price"))
}

impl OfferingDocument {
    fn to_model(&self) -> anyhow::Result<Offering> {
        ensure!(!self.zone.is_empty() && !self.capacity_type.is_empty(), "an offering needs a zone and a capacityType");
        Ok(Offering {
            zone: self.zone.clone(),
            capacity_type: self.capacity_type.clone(),
            price: price(self.price)?,
            labels: self.labels.clone(),
            taints: Vec::new(),
            available: self.available.unwrap_or(true),
            reservation: self.reservation.clone().filter(|id| !id.is_empty()),
            count: self.count,
        })
    }
}

impl From<&Catalog> for CatalogDocument {
    fn from(catalog: &Catalog) -> Self {
        Self { class_revision: catalog.class_revision.clone(), items: catalog.types.iter().map_into().collect() }
    }
}

impl From<&InstanceType> for TypeDocument {
    fn from(instance_type: &InstanceType) -> Self {
        let ExtraCosts { per_node, cpu_credits } = instance_type.extra_costs;
        let mut allocatable = from_resources(&instance_type.allocatable);
        for resource in [keys::CPU, keys::MEMORY, keys::PODS] {
            allocatable.entry(resource.into()).or_insert_with(|| "0".into());
        }
        Self {
            name: instance_type.name.clone(),
            labels: instance_type.labels.clone(),
            capacity: from_resources(&instance_type.capacity),
            allocatable,
            attach_limits: instance_type.attach_limits.clone(),
            devices: instance_type.devices.iter().map_into().collect(),
            node_cost: (per_node.0 > 0).then(|| per_node.hourly()),
            cpu_credits: cpu_credits.map(|it| CreditsDocument {
                baseline: format!("{}m", it.baseline).as_str().into(),
                price: it.price.hourly(),
            }),
            offerings: instance_type.offerings.iter().map_into().collect(),
        }
    }
}

impl From<&Offering> for OfferingDocument {
    fn from(offering: &Offering) -> Self {
        Self {
            zone: offering.zone.clone(),
            capacity_type: offering.capacity_type.clone(),
            price: offering.price.hourly(),
            labels: offering.labels.clone(),
            available: (!offering.available).then_some(false),
            reservation: offering.reservation.clone(),
            count: offering.count,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn small() -> Value {
        json!({
            "name": "small",
            "labels": null,
            "nodeCost": 0.01,
            "cpuCredits": {"baseline": 0.4, "price": 0.05},
            "capacity": {"cpu": 2, "memory": "4Gi", "pods": "20"},
            "allocatable": {"cpu": "1900m", "memory": "3Gi", "pods": 20},
            "offerings": [
                {"zone": "a", "capacityType": "on-demand", "price": 0.1, "rack": "ignored"},
                {"zone": "b", "capacityType": "on-demand", "price": 1, "available": false, "labels": {"rack": "7"}},
                {"zone": "b", "capacityType": "reserved", "price": 0, "reservation": "r-1", "count": 2},
                {"zone": "b", "capacityType": "reserved", "price": 0, "reservation": "r-2", "count": 1},
            ],
        })
    }

    fn read(items: &[Value]) -> anyhow::Result<Catalog> {
        serde_json::from_value::<CatalogDocument>(json!({"items": items}))?.to_model()
    }

    #[test]
    fn optional_fields_survive_a_round_trip() {
        let catalog = read(&[small()]).unwrap();
        let offerings = catalog.types[0].offerings.iter().map(|it| (it.price.0, it.available, it.labels.len()));
        assert_eq!(offerings.collect_vec(), [(100_000, true, 0), (1_000_000, false, 1), (0, true, 0), (0, true, 0)]);
        assert_eq!(
            catalog.counted().map(|(id, count)| (id.reservation.unwrap(), count)).last(),
            Some(("r-2".into(), 1))
        );
        assert_eq!(CatalogDocument::from(&catalog).to_model().unwrap(), catalog);
    }

    #[test]
    fn a_mistake_is_named() {
        let cases = [
            ("/capacity/memory", json!("4GB"), "capacity: memory: \"4GB\" is not a quantity"),
            ("/allocatable", json!({"cpu": 1, "memory": 1}), "allocatable: pods is missing"),
            ("/allocatable/cpu", json!(3), "allocatable: cpu exceeds the capacity"),
            ("/offerings/0/price", json!(-1), "-1 is not a price"),
            ("/nodeCost", json!(-1), "nodeCost: -1 is not a price"),
            ("/cpuCredits/baseline", json!("half"), "cpuCredits: baseline"),
            ("/offerings/0/zone", json!(""), "an offering needs a zone"),
            ("/offerings/1/zone", json!("a"), "on-demand in a is offered twice"),
        ];
        for (field, value, cause) in cases {
            let mut item = small();
            *item.pointer_mut(field).unwrap() = value;
            let error = format!("{:#}", read(&[item]).unwrap_err());
            assert!(error.starts_with(&format!("instance type \"small\": {cause}")), "{error}");
        }
        assert_eq!(read(&[small(), small()]).unwrap_err().to_string(), "instance type \"small\" is listed twice");
    }
}
