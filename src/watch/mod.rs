//! The kinds that Tenon watches, and the [`Event`] that each object becomes.

mod follow;
mod source;

use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, ReplicationController};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, ResourceExt};

use self::follow::{Reading, Watches};
use crate::api::daemon_set::DaemonSetObject;
use crate::api::lease::Steering;
use crate::api::node::NodeObject;
use crate::api::pod::PodObject;
use crate::api::replicas::ReplicasObject;
use crate::api::volume::{ClaimObject, ClassObject, CsiNodeObject, VolumeObject};
use crate::api::{self, availability, device, provisioning_request};
use crate::model::{ClassRef, Generation, Name, Pool, PoolId};
use crate::state::State;
use crate::store::{Attachment, Event, InvalidPool, Kind, PodOwner, Seen, StoredBuffer, StoredOverlay, StoredPool};

/// Whether the provider reads a node class. Pools and claims of any other class are left out of the Store.
pub type Serves = Arc<dyn Fn(&ClassRef) -> bool + Send + Sync>;
/// Adds what the provider assumes of a pool.
pub type Defaults = Arc<dyn Fn(&mut Pool) + Send + Sync>;

/// One endless task for each kind.
pub fn watch_all(
    state: &Arc<State>,
    client: &Client,
    serves: &Serves,
    defaults: &Defaults,
) -> Vec<BoxFuture<'static, ()>> {
    let (mut watches, client) = (Watches::new(state), || client.clone());
    let event = |event| Ok(Some(event));
    watches.add(Kind::Pod, Api::all(client()), move |_, it: &PodObject| event(Event::Pod(it.to_model()?)));
    watches.add(Kind::Node, Api::all(client()), move |_, it: &NodeObject| event(Event::Node(Seen::node(it)?)));
    watches.add(Kind::DaemonSet, Api::all(client()), move |uid, it: &DaemonSetObject| {
        event(Event::DaemonSet(uid, Arc::new(it.to_model()?)))
    });
    watches.add(Kind::Namespace, Api::all(client()), move |name, it: &Namespace| {
        event(Event::Namespace(name, it.labels().iter().map(|(key, value)| (key.into(), value.into())).collect()))
    });
    watch_storage(&mut watches, &client());
    watch_workloads(&mut watches, &client());
    watch_devices_and_requests(&mut watches, &client());
    watch_leases(&mut watches, &client());

    let custom = |resource: ApiResource| Api::<DynamicObject>::all_with(client(), &resource);
    watches.add(Kind::Overlay, custom(api::overlay::resource()), move |name, it| {
        event(Event::Overlay(name, Box::new(StoredOverlay { overlay: api::overlay::read(it), status: status(it) })))
    });
    watches.add(Kind::Buffer, custom(api::buffer::resource()), |uid, it| Ok(read_buffer(uid, it)));
    for (kind, resource) in api::pod_group::resources() {
        watches.add(Kind::PodGroup(kind), custom(resource), move |key, it| {
            Ok(api::pod_group::minimum(kind, it).map(|minimum| Event::PodGroup(key, kind, minimum)))
        });
    }
    for &generation in api::GENERATIONS {
        let (serves, serves_too, defaults) = (serves.clone(), serves.clone(), defaults.clone());
        watches.add(Kind::Pool(generation), custom(api::pool::resource(generation)), move |_, it| {
            Ok(read_pool(generation, it, &serves, &defaults))
        });
        watches.add(Kind::Claim(generation), custom(api::claim::resource(generation)), move |_, it| {
            read_claim(generation, it, &serves_too)
        });
    }
    watches.into_tasks()
}

fn watch_storage(watches: &mut Watches, client: &Client) {
    let (event, client) = (|event| Ok(Some(event)), || client.clone());
    watches.add(Kind::VolumeClaim, Api::all(client()), move |key, it: &ClaimObject| {
        event(Event::VolumeClaim(key, it.to_summary()))
    });
    watches.add(Kind::Volume, Api::all(client()), move |name, it: &VolumeObject| {
        event(Event::Volume(name, it.to_summary()?))
    });
    watches.add(Kind::StorageClass, Api::all(client()), move |name, it: &ClassObject| {
        event(Event::StorageClass(name, it.to_summary()))
    });
    watches.add(Kind::CsiNode, Api::all(client()), move |node, it: &CsiNodeObject| {
        event(Event::CsiNode(node, it.to_summary()))
    });
    watches.add(Kind::VolumeAttachment, Api::all(client()), move |name, it: &VolumeAttachment| {
        let volume = it.spec.source.persistent_volume_name.as_ref().map_or_else(|| name.clone(), Name::from);
        event(Event::VolumeAttachment(name, Attachment { node: it.spec.node_name.as_str().into(), volume }))
    });
}

fn watch_workloads(watches: &mut Watches, client: &Client) {
    let all = |resource: ApiResource| Api::<ReplicasObject>::all_with(client.clone(), &resource);
    watches.add(Kind::PodBudget, Api::all(client.clone()), |key, it: &PodDisruptionBudget| {
        Ok(Some(Event::PodBudget(key, availability::read_budget(it)?)))
    });
    watches.add(Kind::Deployment, all(ApiResource::erase::<Deployment>(&())), |key, it| {
        Ok(Some(Event::Deployment(key, it.to_model())))
    });
    for (kind, resource) in [
        (Kind::ReplicaSet, ApiResource::erase::<ReplicaSet>(&())),
        (Kind::StatefulSet, ApiResource::erase::<StatefulSet>(&())),
        (Kind::ReplicationController, ApiResource::erase::<ReplicationController>(&())),
    ] {
        watches.add(kind, all(resource), move |uid, it| {
            let revision_of = it.controller().filter(|_| kind == Kind::ReplicaSet);
            Ok((!it.is_empty()).then(|| Event::PodOwner(uid, PodOwner { kind, replicas: it.to_model(), revision_of })))
        });
    }
}

fn watch_devices_and_requests(watches: &mut Watches, client: &Client) {
    let all = |resource: ApiResource| Api::<DynamicObject>::all_with(client.clone(), &resource);
    for kind in device::Kind::ALL {
        watches.add(Kind::Device(kind), all(kind.resource()), move |key, it| {
            Ok(kind.read(it)?.map(|object| Event::Device(key, Box::new(object))))
        });
    }
    watches.add(Kind::ProvisioningRequest, all(provisioning_request::resource()), |key, it| {
        Ok(provisioning_request::read(it)?.map(|request| Event::ProvisioningRequest(key, Arc::new(request))))
    });
    watches.add(Kind::PodTemplate, all(provisioning_request::template_resource()), |key, it| {
        Ok(Some(Event::PodTemplate(key, provisioning_request::read_template(it))))
    });
}

fn watch_leases(watches: &mut Watches, client: &Client) {
    let own = || Api::<Lease>::default_namespaced(client.clone());
    let spec_of = |lease: &Lease| Box::new(Lease { spec: lease.spec.clone(), ..Lease::default() });
    watches.add(Kind::KarpenterLease, Api::all(client.clone()), move |namespace, it| {
        Ok(Some(Event::KarpenterLease(namespace, spec_of(it))))
    });
    watches.add(Kind::SchedulerLease, own(), move |_, it| Ok(Some(Event::SchedulerLease(spec_of(it)))));
    watches.add(Kind::SteeringLease, own(), |_, it| Ok(Some(Event::SteeringLease(Steering::read(it)?.into()))));
}

fn status(object: &DynamicObject) -> serde_json::Value {
    object.data["status"].clone()
}

/// `None` for a buffer that is another controller's.
fn read_buffer(uid: Name, object: &DynamicObject) -> Option<Event> {
    let (namespace, name) = (object.namespace().unwrap_or_default().into(), object.name_any().into());
    let buffer = api::buffer::read(object).transpose()?;
    Some(Event::Buffer(uid, Box::new(StoredBuffer { namespace, name, buffer, status: status(object) })))
}

fn read_pool(generation: Generation, object: &DynamicObject, serves: &Serves, defaults: &Defaults) -> Option<Event> {
    match api::pool::read(generation, object) {
        Ok(mut pool) => {
            defaults(&mut pool);
            let is_served = pool.template.settings.class.iter().all(&**serves);
            is_served.then(|| Event::Pool(StoredPool { pool: Arc::new(pool), status: status(object) }))
        }
        Err(error) => api::pool::class_of(object).iter().all(&**serves).then(|| {
            Event::InvalidPool(
                PoolId { name: object.name_any().into(), generation },
                InvalidPool { error, status: status(object) },
            )
        }),
    }
}

fn read_claim(generation: Generation, object: &DynamicObject, serves: &Serves) -> Reading {
    let seen = Seen::claim(generation, object)?;
    Ok(seen.object.template.settings.class.iter().all(&**serves).then_some(Event::Claim(seen)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn pools_and_claims_of_another_provider_are_left_out() {
        let serves: Serves = Arc::new(|class| class.group.as_deref() == Some("ours"));
        let object = |spec: Value| serde_json::from_value(json!({"metadata": {"name": "a"}, "spec": spec})).unwrap();
        let pool = |spec| read_pool(Generation::V1, &object(spec), &serves, &(Arc::new(|_: &mut Pool| {}) as Defaults));
        for (group, is_kept) in [("ours", true), ("theirs", false)] {
            let node = json!({"requirements": [], "nodeClassRef": {"group": group, "kind": "Class", "name": "a"}});
            assert_eq!(matches!(pool(json!({"template": {"spec": node}})), Some(Event::Pool(_))), is_kept);
            assert_eq!(
                matches!(pool(json!({"template": {"spec": node}, "weight": 0})), Some(Event::InvalidPool(..))),
                is_kept
            );
            assert_eq!(read_claim(Generation::V1, &object(node), &serves).unwrap().is_some(), is_kept);
        }
    }
}
