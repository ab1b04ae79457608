//! Which devices a host has or is expected to publish, and whether they serve the pods that are on their way to it.

use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::Inputs;
use crate::api::keys::REQUESTED_DRIVERS;
use crate::model::{Claim, DeviceSet, DynamicResources, Host, HostDevices, HostId, Name, PodSet, Shape};
use crate::reserve::PodCounts;
use crate::rules::devices::{self, Allocator};
use crate::store::{Store, is_young};

/// What the planner has to know of devices, if any of these shapes has a claim.
pub fn dynamic_resources<'a>(
    Inputs { store, now, .. }: Inputs,
    shapes: impl Iterator<Item = &'a Shape> + Clone,
    hosts: &[Host],
) -> DynamicResources {
    if shapes.clone().all(|shape| shape.resource_claims.is_empty()) {
        return DynamicResources::default();
    }
    let hosts = hosts.iter().map(|host| (host.id.clone(), expected_on(store, &host.id, now)));
    DynamicResources {
        hosts: hosts.filter(|(_, it)| !it.free.is_empty() || !it.taken.is_empty()).collect(),
        unmodelled: store.devices.slices.unmodelled_devices(),
        ..store.devices.resolve(shapes)
    }
}

/// A driver that the claim's pods need, and that has not published all its devices on the node.
pub fn awaited_driver<'a>(store: &Store, claim: &'a Claim, node: &str) -> Option<&'a str> {
    let requested = claim.template.annotations.get(REQUESTED_DRIVERS)?.split(',').map(str::trim);
    // The pods may have accepted other drivers on other candidates.
    let launched = store.instance_types(claim);
    let is_expected = |driver: &str| launched.iter().all(|it| it.devices.iter().any(|it| it.device.driver == driver));
    requested.filter(|it| !it.is_empty()).find(|it| is_expected(it) && !store.devices.slices.has_published(node, it))
}

/// The shape of some pods that have a slot on the host, if its devices are too few for all that do.
pub fn slots_without_devices(inputs @ Inputs { store, reservations, .. }: Inputs, host: &HostId) -> Option<Arc<Shape>> {
    let info = reservations.nodes.get(host).filter(|info| info.node.working)?;
    let slots = info.open_slots.iter().find(|slots| !slots.shape.resource_claims.is_empty())?;
    let is_known = store.devices.slices.are_conclusive(info.node.node_name.as_ref()?);
    (is_known && spare(inputs, host, &PodCounts::default(), None).is_none()).then(|| slots.shape.clone())
}

/// Whether the devices that the node has published, and that are free now, would serve one such pod.
pub fn are_free_for(store: &Store, node: &str, shape: &Shape) -> bool {
    if shape.resource_claims.is_empty() {
        return true;
    }
    let (resources, HostDevices { free, taken, .. }) =
        (store.devices.resolve([shape].into_iter()), store.devices.on_node(node, &store.pods));
    devices::claims_of(shape, &resources).is_ok_and(|claims| Allocator::new(&free, &taken).allocate(&claims).is_ok())
}

/// How many of these pods would get their devices on the host, after its own pods and the headroom that it keeps.
pub fn room_for(inputs: Inputs, host: &HostId, pods: &PodSet, kept: &PodCounts) -> u32 {
    if pods.shape.resource_claims.is_empty() { pods.count } else { spare(inputs, host, kept, Some(pods)).unwrap_or(0) }
}

/// How many of the `further` pods get devices. `None` if not even the host's own pods and its `headroom` do.
fn spare(inputs: Inputs, host: &HostId, headroom: &PodCounts, further: Option<&PodSet>) -> Option<u32> {
    let Inputs { store, reservations, now, .. } = inputs;
    let own = PodSet::merged(chain(reservations.nodes.get(host)?.present_and_awaited(), headroom.iter()).cloned());
    let resources = store.devices.resolve(chain(&own, further).map(|pods| &*pods.shape));
    let HostDevices { free, taken, served } = &expected_on(store, host, now);
    let mut allocator = Allocator::new(free, taken);
    // The choosiest go first, since the plan has left them their devices whatever the order.
    let unserved = devices::unserved(&own, served, &resources).into_iter();
    let mut unserved =
        unserved.sorted_by_cached_key(|(claims, _)| allocator.clone().allocate_copies(claims, devices::MOST_COPIES));
    unserved.all(|(claims, count)| allocator.allocate_copies(&claims, count) == count).then(|| {
        let claims = further.and_then(|pods| Some((devices::claims_of(&pods.shape, &resources).ok()?, pods.count)));
        claims.map_or(0, |(claims, count)| allocator.allocate_copies(&claims, count))
    })
}

/// A new node is expected to have the catalog's devices of each driver that has not published yet.
fn expected_on(store: &Store, host: &HostId, now: Timestamp) -> HostDevices {
    let node = store.fleet.node_at(host).map(|node| &node.name);
    let mut devices = node.map(|node| store.devices.on_node(node, &store.pods)).unwrap_or_default();
    if let HostId::Claim(id) = host
        && let Some(claim) = store.fleet.claim(id).filter(|claim| is_young(claim, now))
        && let Ok(listed) = store.instance_types(claim).into_iter().map(|it| &it.devices).all_equal_value()
    {
        let has = |driver: &Name| chain(&devices.free, &devices.taken).any(|it| it.device.driver == *driver);
        let to_come: Vec<DeviceSet> = listed.iter().filter(|it| !has(&it.device.driver)).cloned().collect();
        devices.free.extend(to_come);
    }
    devices
}
