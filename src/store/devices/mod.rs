//! The devices that nodes publish, and the classes and claims that ask for them.

mod accelerators;
mod claims;
mod slices;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::{Itertools, chain};

pub use self::accelerators::Accelerators;
use self::claims::ResourceClaims;
use self::slices::Slices;
use super::{Change, Fleet, Pods, namespaced};
use crate::api::device::{Class, Kind, Object, Requests};
use crate::model::{
    CopyOnWrite, DeviceClaim, DeviceRequest, DeviceSet, DynamicResources, HostDevices, Name, Node, ResourceClaim,
    ResourceClaimRef, Resources, Scheduling, Selector, Shape, ShardedMap,
};

#[derive(Clone, Debug, Default)]
pub struct Devices {
    pub slices: Slices,
    classes: CopyOnWrite<BTreeMap<Name, Class>>,
    /// By [`namespaced`].
    templates: ShardedMap<Name, Requests>,
    claims: ResourceClaims,
}

impl Devices {
    /// What these shapes' claims ask for. The devices of hosts are left for the caller to add.
    pub fn resolve<'a>(&self, shapes: impl Iterator<Item = &'a Shape>) -> DynamicResources {
        let mut resolved = DynamicResources::default();
        for shape in shapes {
            for reference in &shape.resource_claims {
                let key = (shape.namespace.clone(), reference.clone());
                resolved.claims.entry(key).or_insert_with(|| self.resolve_claim(&shape.namespace, reference));
            }
            for (resource, name, class) in self.extended_classes().filter(|it| shape.requests.get(it.0) > 0) {
                let amount = shape.requests.get(resource);
                let request = || DeviceRequest {
                    name: resource.clone(),
                    class: name.clone(),
                    selectors: class.selectors.clone(),
                    count: Some(amount.try_into().unwrap_or(u32::MAX)),
                    is_for_extended_resource: true,
                    ..DeviceRequest::default()
                };
                resolved
                    .extended
                    .entry((resource.clone(), amount))
                    .or_insert_with(|| DeviceClaim(vec![vec![request()]]));
            }
        }
        resolved
    }

    /// The devices that the node has published, and which of its pods have theirs.
    pub fn on_node(&self, node: &str, pods: &Pods) -> HostDevices {
        let (mut devices, mut consumers) = (HostDevices::default(), BTreeSet::new());
        for slice in self.slices.on_node(node) {
            let allocations = self.claims.allocations_from(&slice.pool).collect_vec();
            let exclusive = allocations.iter().flat_map(|it| &it.exclusive).filter(|(pool, _)| *pool == slice.pool);
            let taken: BTreeSet<_> = exclusive.map(|(_, name)| name).collect();
            for it in &slice.devices {
                let list =
                    if it.is_tainted || taken.contains(&it.name) { &mut devices.taken } else { &mut devices.free };
                list.push(DeviceSet { device: it.device.clone(), count: 1 });
            }
            consumers.extend(allocations.iter().flat_map(|it| &it.consumers).map(|consumer| &consumer.uid));
        }
        let staying = consumers.into_iter().filter_map(|uid| pods.get(uid)).filter(|pod| {
            pod.deleted_at.is_none()
                && pod.scheduling != Scheduling::Finished
                && pod.node().is_none_or(|own| own == node)
        });
        staying.for_each(|pod| *devices.served.entry(pod.shape.key).or_default() += 1);
        devices
    }

    /// The node's allocatable, with the extended resources that its devices provide in place of a device plugin.
    pub fn allocatable(&self, node: &Node) -> Resources {
        let devices = || self.slices.on_node(&node.name).flat_map(|slice| &slice.devices);
        let provided = self.extended_classes().map(|(resource, _, class)| {
            let matching = devices().filter(|it| Selector::all_pass(&class.selectors, &it.device) == Ok(true));
            (resource.as_str(), matching.count() as i64)
        });
        chain(provided, node.allocatable.iter()).collect()
    }

    /// The classes that claims and templates name, and that do not exist.
    pub fn missing_classes(&self) -> BTreeSet<&Name> {
        let claims = chain(self.templates.values(), self.claims.requests()).flatten();
        claims
            .flat_map(DeviceClaim::requests)
            .map(|it| &it.class)
            .filter(|it| !self.classes.contains_key(*it))
            .collect()
    }

    /// Each class that provides an extended resource, after the names of that resource and of the class.
    fn extended_classes(&self) -> impl Iterator<Item = (&Name, &Name, &Class)> {
        self.classes.iter().filter_map(|(name, class)| Some((class.extended_resource.as_ref()?, name, class)))
    }

    fn resolve_claim(&self, namespace: &str, reference: &ResourceClaimRef) -> Result<ResourceClaim, String> {
        let requests = match reference {
            ResourceClaimRef::Template(name) => self.templates.get(&namespaced(namespace, name)),
            ResourceClaimRef::Claim(name) => match self.claims.get(&namespaced(namespace, name)) {
                Some(claim) if claim.is_deleted => return Err("is being deleted".to_owned()),
                Some(claim) => match claim.allocation.as_ref().filter(|it| !self.slices.go_with_their_pod(it)) {
                    Some(kept) => return Ok(ResourceClaim { devices: None, node_terms: kept.node_terms.clone() }),
                    None => claim.requests.as_ref(),
                },
                None => None,
            },
        };
        let requests = requests.ok_or("does not exist")?.clone();
        let mut claim = requests.map_err(|field| format!("uses {field}, which Tenon does not model"))?;
        for request in claim.0.iter_mut().flatten() {
            let missing = || format!("names DeviceClass {}, which does not exist", request.class);
            let class = self.classes.get(&request.class).ok_or_else(missing)?;
            request.selectors.splice(..0, class.selectors.clone());
        }
        Ok(ResourceClaim { devices: Some(claim), node_terms: Vec::new() })
    }

    pub(super) fn set(&mut self, key: &Name, object: Object, fleet: &Fleet, changes: &mut Vec<Change>) {
        match object {
            Object::Class(class) => self.set_class(key, Some(class), fleet, changes),
            Object::Template(it) => changes.extend(self.templates.put(key, Some(it)).then_some(Change::Supply)),
            Object::Claim(claim) => self.claims.set(key, Some(claim), changes),
            Object::Slice(slice) => self.slices.set(key, Some(slice), fleet, changes),
        }
    }

    pub(super) fn delete(&mut self, kind: Kind, key: &Name, fleet: &Fleet, changes: &mut Vec<Change>) {
        match kind {
            Kind::Class => self.set_class(key, None, fleet, changes),
            Kind::Template => changes.extend(self.templates.put(key, None).then_some(Change::Supply)),
            Kind::Claim => self.claims.set(key, None, changes),
            Kind::Slice => self.slices.set(key, None, fleet, changes),
        }
    }

    pub(super) fn keys(&self, kind: Kind) -> HashSet<Name> {
        match kind {
            Kind::Class => self.classes.keys().cloned().collect(),
            Kind::Template => self.templates.keys().cloned().collect(),
            Kind::Claim => self.claims.keys().cloned().collect(),
            Kind::Slice => self.slices.keys().cloned().collect(),
        }
    }

    fn set_class(&mut self, name: &Name, new: Option<Class>, fleet: &Fleet, changes: &mut Vec<Change>) {
        if self.classes.get(name) == new.as_ref() {
            return;
        }
        if chain(self.classes.get(name), &new).any(|class| class.extended_resource.is_some()) {
            changes.extend(self.slices.nodes().sorted().map(|node| Change::Host(fleet.host_of(node))));
        }
        self.classes.remove(name);
        self.classes.extend(new.map(|class| (name.clone(), class)));
        changes.push(Change::Supply);
    }
}

/// The names of the objects that belong to each key.
#[derive(Clone, Debug)]
struct Index<K>(ShardedMap<K, BTreeSet<Name>>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(ShardedMap::default())
    }
}

impl<K: Clone + Eq + std::hash::Hash> Index<K> {
    fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a Name> + use<'a, K> {
        self.0.get(key).into_iter().flatten()
    }

    fn insert(&mut self, key: &K, name: &Name) {
        self.0.entry(key.clone()).or_default().insert(name.clone());
    }

    fn remove(&mut self, key: &K, name: &Name) {
        if self.0.get_mut(key).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.0.remove(key);
        }
    }
}
