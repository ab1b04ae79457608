//! The files under `tests/data/stored/`, and the events that today's readers make of them.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tenon::api::daemon_set::DaemonSetObject;
use tenon::api::pod::PodObject;
use tenon::api::replicas::ReplicasObject;
use tenon::api::{self, learned};
use tenon::cloud::http::{CatalogDocument, wire};
use tenon::model::{Catalog, Name};
use tenon::store::{Event, Kind, PodOwner, Seen, StoredPool, namespaced};

/// A cluster and its cloud at one moment.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub recorded_at: Timestamp,
    pub objects: Vec<Value>,
    pub instances: wire::InstancePage,
}

impl Recording {
    pub const ALL: [&str; 4] = ["launch", "move-chosen", "move-closed", "surge"];

    pub fn open(name: &str) -> Self {
        read_file(name)
    }
}

pub fn read_file<T: DeserializeOwned>(name: &str) -> T {
    let path = format!("{}/tests/data/stored/f25427f/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

pub fn catalog() -> Catalog {
    read_file::<CatalogDocument>("catalog").to_model().unwrap()
}

/// The watches read the real clock, so this stands in for them and calls the same readers.
pub fn event(object: &Value) -> Event {
    try_event(object).unwrap_or_else(|error| panic!("{} {}: {error:#}", object["kind"], object["metadata"]["name"]))
}

fn try_event(object: &Value) -> anyhow::Result<Event> {
    let dynamic: DynamicObject = api::decode(object)?;
    let (api_version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let (name, uid) = (dynamic.name_any(), Name::from(dynamic.uid().unwrap()));
    if let Some(generation) = api::claim::generation_of(api_version, kind) {
        return Ok(Event::Claim(Seen::claim(generation, &dynamic)?));
    }
    if let Some(generation) = api::pool::generation_of(api_version, kind) {
        let pool = Arc::new(api::pool::read(generation, &dynamic)?);
        return Ok(Event::Pool(StoredPool { pool, status: object["status"].clone() }));
    }
    let replicas = || api::decode::<ReplicasObject>(object);
    let owner = |kind, revision_of| replicas().map(|it| PodOwner { kind, replicas: it.to_model(), revision_of });
    Ok(match kind {
        "Pod" => Event::Pod(api::decode::<PodObject>(object)?.to_model()?),
        "Node" => Event::Node(Seen::node(&api::decode(object)?)?),
        "DaemonSet" => Event::DaemonSet(uid, Arc::new(api::decode::<DaemonSetObject>(object)?.to_model()?)),
        "Deployment" => Event::Deployment(namespaced(&dynamic.namespace().unwrap(), &name), replicas()?.to_model()),
        "ReplicaSet" => Event::PodOwner(uid, owner(Kind::ReplicaSet, replicas()?.controller())?),
        "StatefulSet" => Event::PodOwner(uid, owner(Kind::StatefulSet, None)?),
        "Namespace" => Event::Namespace(name.into(), api::decode(&object["metadata"]["labels"])?),
        "ConfigMap" if name == learned::CONFIG_MAP => Event::Learned(learned::read(&api::decode(object)?)?),
        "Lease" if name == api::lease::STEERING => {
            Event::SteeringLease(api::lease::Steering::read(&api::decode(object)?)?.into())
        }
        _ => anyhow::bail!("nothing reads it"),
    })
}
