//! Volume claims, and a driver that makes each volume in the zone of its pod's node.

use std::collections::BTreeMap;

use itertools::Itertools;
use tenon::api::volume::{ClaimSummary, ClassSummary, VolumeSummary};
use tenon::model::{Name, NodeTerm, Requirement, keys};
use tenon::store::{Event, Kind, namespaced};

use super::pods::Pod;
use super::{World, ZONES};

pub const DRIVER: &str = "disk.example.com";
/// What the catalog says. The driver may be set to fewer.
pub const LISTED_ATTACH_LIMIT: u32 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Volume {
    /// Each pod of a StatefulSet keeps its own.
    Persistent,
    /// It comes and goes with the pod.
    Ephemeral,
    /// Its class makes no volumes, and no node publishes one.
    Local,
}

/// By the claim's name: the zone of its volume, once it has one.
pub type Claims = BTreeMap<Name, Option<usize>>;

pub fn add_classes(world: &mut World) {
    for (name, driver) in [("disks", Some(DRIVER.into())), ("local", None)] {
        let class = ClassSummary { driver, waits_for_pod: true, ..ClassSummary::default() };
        world.api.publish(Kind::StorageClass, &name.into(), Some(Event::StorageClass(name.into(), class)));
    }
}

pub fn add_unusable(world: &mut World) {
    let volume = VolumeSummary { class: Some("local".into()), is_free: true, ..VolumeSummary::default() };
    world.api.publish(Kind::Volume, &"small".into(), Some(Event::Volume("small".into(), volume)));
}

/// The zone that the pod's volume ties it to.
pub fn zone_of(world: &World, pod: &Pod) -> Option<usize> {
    *world.claims.get(pod.seen.shape.volume_claims.first()?)?
}

/// Creates the pod's claim if there is none, and binds it if a node in this zone has been chosen for the pod.
pub fn provide(world: &mut World, uid: &str, zone: Option<usize>) {
    let pod = &world.api.pods[uid];
    let (Some(kind), Some(name)) = (world.apps[pod.app].volume, pod.seen.shape.volume_claims.first().cloned()) else {
        return;
    };
    if world.claims.get(&name).is_some_and(|known| known.is_some() || zone.is_none()) {
        return;
    }
    if let Some(zone) = zone {
        let labels = [(keys::ZONE, Requirement::one_of([ZONES[zone]]))].into_iter().collect();
        let (node_terms, driver) = (vec![NodeTerm { labels, name: None }], Some(DRIVER.into()));
        let volume = VolumeSummary { node_terms, driver, class: Some("disks".into()), ..VolumeSummary::default() };
        world.api.publish(Kind::Volume, &name, Some(Event::Volume(name.clone(), volume)));
    }
    let claim = ClaimSummary {
        volume: zone.map(|_| name.clone()),
        class: Some(if kind == Volume::Local { "local" } else { "disks" }.into()),
        ephemeral: kind == Volume::Ephemeral,
        ..ClaimSummary::default()
    };
    let key = namespaced("default", &name);
    world.api.publish(Kind::VolumeClaim, &key, Some(Event::VolumeClaim(key.clone(), claim)));
    world.claims.insert(name, zone);
}

/// Deletes the ephemeral volumes of pods that are gone.
pub fn step(world: &mut World) {
    let used = world.api.pods.values().flat_map(|pod| &pod.seen.shape.volume_claims).collect_vec();
    let is_garbage = |name: &Name| name.ends_with("-scratch") && !used.contains(&name);
    for (name, _) in world.claims.extract_if(.., |name, _| is_garbage(name)).collect_vec() {
        world.api.publish(Kind::VolumeClaim, &namespaced("default", &name), None);
        world.api.publish(Kind::Volume, &name, None);
    }
}
