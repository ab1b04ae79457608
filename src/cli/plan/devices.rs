//! The input's DeviceClasses, ResourceClaims, templates and slices.

use std::collections::BTreeMap;

use kube::api::DynamicObject;

use super::inventory::Key;
use super::notes::Notes;
use crate::api::Error;
use crate::api::device::{Class, Kind, Object};
use crate::model::{Name, Selector};
use crate::store::{Event, Store, namespaced};

/// By kind, and by the key that the Store has for the object.
#[derive(Default)]
pub struct Devices(BTreeMap<(Kind, Name), Object>);

impl Devices {
    pub fn add(&mut self, kind: Kind, Key { namespace, name }: Key, object: &DynamicObject) -> Result<(), Error> {
        let Some(mut object) = kind.read(object)? else { return Ok(()) };
        if let Object::Claim(claim) = &mut object {
            let consumers = claim.allocation.iter_mut().flat_map(|allocation| &mut allocation.consumers);
            consumers.for_each(|consumer| consumer.uid = pod_uid(&namespace, &consumer.name));
        }
        let key = if matches!(kind, Kind::Template | Kind::Claim) { namespaced(&namespace, &name) } else { name };
        self.0.insert((kind, key), object);
        Ok(())
    }

    pub fn into_events(self) -> impl Iterator<Item = Event> {
        self.0.into_iter().map(|((_, key), object)| Event::Device(key, Box::new(object)))
    }
}

/// The UID by which claims know a pod here, since those in the input may be missing or repeated.
pub fn pod_uid(namespace: &str, name: &str) -> Name {
    namespaced(namespace, name)
}

/// A driver's chart installs its classes, so manifests seldom include them. Drivers name their main class after
/// themselves.
pub fn assumed_classes(store: &Store, notes: &mut Notes) -> Vec<Event> {
    let assume = |name: &Name| {
        notes.about(name, "took these DeviceClasses, which the input lacks, to select the driver of the same name");
        let class = Class { selectors: vec![Selector::by_driver(name.clone())], extended_resource: None };
        Event::Device(name.clone(), Box::new(Object::Class(class)))
    };
    store.devices.missing_classes().into_iter().map(assume).collect()
}
