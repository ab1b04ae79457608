//! A driver that publishes each node's GPUs some time after the node has come, and the claims that pods get for them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon::api::decode;
use tenon::api::device::{self, DeviceDocument};
use tenon::model::{DeviceSet, Name};
use tenon::store::{Event, Kind};

use super::World;
use crate::secs;

const DRIVER: &str = "gpu.example.com";
const DRIVER_STARTS_IN: SignedDuration = secs(25);
/// The ResourceClaimTemplate for one GPU.
pub const TEMPLATE: &str = "gpu";

#[derive(Default)]
pub struct Devices {
    /// The nodes whose GPUs are published.
    published: BTreeSet<Name>,
    /// By the UID of the pod that has it: a GPU's node and number.
    allocated: BTreeMap<Name, (Name, u32)>,
}

pub fn gpus(count: u32) -> Vec<DeviceSet> {
    vec![decode::<DeviceDocument>(&json!({"driver": DRIVER, "count": count})).unwrap().to_model().unwrap()]
}

/// How many GPUs the scheduler knows the node to have.
pub fn published_on(world: &World, node: &str) -> u32 {
    world.cloud.machines.get(node).filter(|_| world.devices.published.contains(node)).map_or(0, |machine| machine.gpus)
}

pub fn add_class_and_template(world: &mut World) {
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]);
    publish(world, device::Kind::Class, "gpu", Some(json!({"metadata": {}, "spec": {"selectors": selectors}})));
    let devices = json!({"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]});
    let template = json!({"metadata": {}, "spec": {"spec": {"devices": devices}}});
    publish(world, device::Kind::Template, &format!("default/{TEMPLATE}"), Some(template));
}

/// Gives the pod a GPU of the node, as the scheduler does just before it binds the pod.
pub fn allocate(world: &mut World, uid: &str, node: &Name) {
    release(world);
    let is_free = |number: &u32| !world.devices.allocated.values().contains(&(node.clone(), *number));
    let number = (0..).find(is_free).unwrap();
    world.devices.allocated.insert(uid.into(), (node.clone(), number));
    let result = json!({"request": "gpu", "driver": DRIVER, "pool": node, "device": format!("gpu-{number}")});
    let claim = json!({
        "metadata": {"annotations": {"resource.kubernetes.io/pod-claim-name": "gpu"}},
        "status": {"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"resource": "pods", "name": uid, "uid": uid}]},
    });
    publish(world, device::Kind::Claim, &format!("default/{uid}"), Some(claim));
}

pub fn step(world: &mut World) {
    release(world);
    for node in world.devices.published.extract_if(.., |node| !world.api.nodes.contains_key(node)).collect_vec() {
        publish(world, device::Kind::Slice, &node, None);
    }
    let due = world.api.nodes.iter().filter_map(|(name, node)| {
        let machine = world.cloud.machines.get(name).filter(|it| it.gpus > 0 && it.is_up(world.now))?;
        let has_started = node.creation_timestamp()?.0 + DRIVER_STARTS_IN <= world.now;
        (has_started && !world.devices.published.contains(name)).then(|| (name.clone(), machine.gpus))
    });
    for (node, gpus) in due.collect_vec() {
        let devices = (0..gpus).map(|number| json!({"name": format!("gpu-{number}")})).collect_vec();
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices});
        publish(world, device::Kind::Slice, &node, Some(json!({"metadata": {}, "spec": spec})));
        world.devices.published.insert(node);
    }
}

/// Deletes the claims of pods that are gone.
fn release(world: &mut World) {
    for (uid, _) in world.devices.allocated.extract_if(.., |uid, _| !world.api.pods.contains_key(uid)).collect_vec() {
        publish(world, device::Kind::Claim, &format!("default/{uid}"), None);
    }
}

fn publish(world: &mut World, kind: device::Kind, key: &str, object: Option<Value>) {
    let read = |object: Value| kind.read(&decode(&object).unwrap()).unwrap().unwrap();
    world.api.publish(Kind::Device(kind), &key.into(), object.map(|it| Event::Device(key.into(), Box::new(read(it)))));
}
