//! The nodes of a case: the catalog, generated pools, and every node that those pools offer.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::iproduct;
use serde_json::{Value, json};
use tenon::api::device::DeviceDocument;
use tenon::api::quantity::from_resources;
use tenon::model::{Catalog, InstanceType, Labels, keys};

use super::dice::Dice;
use crate::support::catalog::{GPU, ZONES, instance_type};
use crate::support::devices::{self, cards};
use crate::support::labels;
use crate::support::manifest::{Manifest, object, provisioner};

pub const TYPES: [&str; 4] = ["small", "arm", "large", "gpu"];
/// On every node, as a number.
pub const CORES: &str = "example.com/cores";
/// A topology key whose values only pools can give.
pub const RACK: &str = "example.com/rack";
pub const RACKS: [&str; 2] = ["r1", "r2"];
/// The key of a label and of a taint.
pub const TEAM: &str = "example.com/team";
pub const TEAMS: [&str; 2] = ["red", "blue"];
pub const DRIVER: &str = "disk.example.com";
pub const ATTACH_LIMIT: u32 = 2;

pub fn catalog() -> Catalog {
    let shapes = [(2, 4, 6, 0.10), (4, 8, 12, 0.16), (8, 16, 20, 0.36), (4, 16, 12, 1.0)];
    let types = TYPES.into_iter().zip(shapes).map(|(name, (cpus, gib, pods, price))| {
        let mut it = instance_type(name, cpus, gib, price);
        it.capacity.pods = pods;
        it.capacity.ephemeral_storage = (5 * cpus) << 30;
        it.capacity.set(GPU, if name == "gpu" { 2 } else { 0 });
        it.allocatable = it.capacity.clone();
        it.attach_limits = BTreeMap::from([(DRIVER.into(), ATTACH_LIMIT)]);
        it.devices = match name {
            "arm" => vec![cards(1, 24, 0)],
            "gpu" => vec![cards(2, 80, 0), cards(2, 80, 1)],
            "large" => vec![cards(2, 24, 0), cards(1, 40, 0), cards(1, 40, 1)],
            _ => Vec::new(),
        };
        it.labels
            .extend(labels([(CORES, &cpus.to_string()), (keys::ARCH, if name == "arm" { "arm64" } else { "amd64" })]));
        it
    });
    Catalog { types: types.collect(), ..Catalog::default() }
}

#[derive(Debug)]
pub struct Pool {
    name: String,
    weight: u32,
    types: Vec<&'static str>,
    zones: Vec<&'static str>,
    racks: Vec<&'static str>,
    team: Option<&'static str>,
    tainted: bool,
}

/// One node that a pool could launch.
#[derive(Clone, Debug)]
pub struct Offer {
    pub labels: Labels,
    pub taints: Vec<Value>,
    pub instance_type: InstanceType,
}

impl Pool {
    pub fn generate(rng: &mut Rng, name: String) -> Self {
        let team = rng.chance(50).then(|| rng.pick(&TEAMS));
        Self {
            name,
            weight: rng.pick(&[1, 1, 50]),
            types: if rng.chance(70) { TYPES.into() } else { rng.some_of(&TYPES) },
            zones: if rng.chance(70) { ZONES.into() } else { rng.some_of(&ZONES) },
            racks: if rng.chance(60) { rng.some_of(&RACKS) } else { Vec::new() },
            team,
            tainted: team.is_some() && rng.chance(40),
        }
    }

    pub fn manifest(&self) -> Manifest {
        let lists = [
            (keys::INSTANCE_TYPE, &self.types),
            (keys::ZONE, &self.zones),
            (RACK, &self.racks),
            (keys::ARCH, &vec!["amd64", "arm64"]),
        ];
        let listed = lists.into_iter().filter(|(_, values)| !values.is_empty());
        let requirements: Value =
            listed.map(|(key, values)| json!({"key": key, "operator": "In", "values": values})).collect();
        provisioner(&self.name).spec(json!({
            "weight": self.weight,
            "requirements": requirements,
            "labels": self.team.map(|team| json!({TEAM: team})),
            "taints": self.taints(),
        }))
    }

    pub fn offers(&self) -> Vec<Offer> {
        let types = catalog().types.into_iter().filter(|it| self.types.contains(&it.name.as_str()));
        let racks = if self.racks.is_empty() { vec![None] } else { self.racks.iter().copied().map(Some).collect() };
        let offers = iproduct!(types, &self.zones, racks).map(|(instance_type, zone, rack)| {
            let offering = instance_type.offerings.iter().find(|offering| offering.zone == *zone).unwrap();
            let mut labels = instance_type.node_labels(offering);
            let own = [(RACK, rack), (TEAM, self.team)].into_iter();
            labels.extend(own.filter_map(|(key, value)| Some((key.into(), value?.into()))));
            Offer { labels, taints: self.taints(), instance_type }
        });
        offers.collect()
    }

    fn taints(&self) -> Vec<Value> {
        self.tainted.then(|| json!({"key": TEAM, "value": self.team, "effect": "NoSchedule"})).into_iter().collect()
    }
}

impl Offer {
    /// A ready Node that belongs to no pool.
    pub fn node(&self, name: &str) -> Manifest {
        let room = from_resources(&self.instance_type.allocatable);
        object("v1", "Node", name).with(json!({"metadata": {"labels": self.labels}})).with(json!({
            "metadata": {"labels": {keys::HOSTNAME: name}},
            "spec": {"taints": self.taints},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        }))
    }

    pub fn slice(&self, node: &str) -> Manifest {
        let each =
            self.instance_type.devices.iter().flat_map(|it| vec![json!(DeviceDocument::from(it)); it.count as usize]);
        let device = |(index, it): (usize, Value)| json!({"name": format!("card-{index}"), "attributes": it["attributes"], "capacity": it["capacity"]});
        object(devices::API, "ResourceSlice", node).spec(json!({
            "driver": devices::DRIVER,
            "nodeName": node,
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
            "devices": each.enumerate().map(device).collect::<Value>(),
        }))
    }
}

pub fn csi_node(node: &str) -> Manifest {
    let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": ATTACH_LIMIT}});
    object("storage.k8s.io/v1", "CSINode", node).spec(json!({"drivers": [driver]}))
}
