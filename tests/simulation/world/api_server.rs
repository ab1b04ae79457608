//! The stored objects, and the watch events that their changes give.
//!
//! Claims, nodes and the pool are kept as Kubernetes has them and read with Tenon's readers, so that a new leader knows
//! only what was really written.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use tenon::api;
use tenon::model::{Generation, Name};
use tenon::store::{Event, Kind, Learned, Seen, StoredPool};

use super::pods::Pod;

pub const CLAIMS: Kind = Kind::Claim(Generation::V1);

#[derive(Default)]
pub struct ApiServer {
    /// By UID.
    pub pods: BTreeMap<Name, Pod>,
    pub nodes: BTreeMap<Name, Node>,
    pub claims: BTreeMap<Name, DynamicObject>,
    pub learned: Learned,
    /// The events that have not been sent to the replicas yet.
    pub news: Vec<(Kind, Event)>,
    /// Counts every change.
    pub version: u64,
    pool: Value,
    /// The last event of every object that exists.
    latest: BTreeMap<Kind, BTreeMap<Name, Event>>,
}

/// The API server keeps whole seconds.
pub fn stored_time(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap())
}

pub fn is_deleted(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

impl ApiServer {
    /// `None` deletes the object.
    pub fn publish(&mut self, kind: Kind, key: &Name, event: Option<Event>) {
        let objects = self.latest.entry(kind).or_default();
        match &event {
            Some(event) => objects.insert(key.clone(), event.clone()),
            None => objects.remove(key),
        };
        self.version += 1;
        self.news.push((kind, event.unwrap_or_else(|| Event::Deleted(kind, key.clone()))));
    }

    pub fn list(&self, kind: Kind) -> BTreeMap<Name, Event> {
        self.latest.get(&kind).cloned().unwrap_or_default()
    }

    pub fn get(&self, kind: Kind, key: &str) -> Option<&Event> {
        self.latest.get(&kind)?.get(key)
    }

    pub fn apply_pool(&mut self, annotations: &[(&str, &str)], spec: Value) {
        let annotations = BTreeMap::from_iter(annotations.iter().copied());
        self.pool["spec"] = spec;
        self.patch_pool(&json!({"metadata": {"name": "default", "uid": "pool", "annotations": annotations}}));
    }

    pub fn patch_pool(&mut self, patch: &Value) {
        json_patch::merge(&mut self.pool, patch);
        let pool = api::pool::read(Generation::V1, &serde_json::from_value(self.pool.clone()).unwrap()).unwrap();
        let stored = StoredPool { pool: Arc::new(pool), status: self.pool["status"].clone() };
        self.publish(Kind::Pool(Generation::V1), &"default".into(), Some(Event::Pool(stored)));
    }

    pub fn put_pod(&mut self, pod: Pod) {
        self.publish(Kind::Pod, &pod.seen.uid, Some(Event::Pod(pod.seen.clone())));
        self.pods.insert(pod.seen.uid.clone(), pod);
    }

    pub fn edit_pod(&mut self, uid: &str, edit: impl FnOnce(&mut Pod)) {
        let mut pod = self.pods.remove(uid).unwrap();
        edit(&mut pod);
        self.put_pod(pod);
    }

    pub fn remove_pod(&mut self, uid: &Name) {
        self.pods.remove(uid);
        self.publish(Kind::Pod, uid, None);
    }

    pub fn create_claim(&mut self, mut claim: DynamicObject, now: Timestamp) {
        self.stamp_new(&mut claim.metadata, now);
        self.put_claim(claim);
    }

    pub fn edit_claim(&mut self, name: &str, edit: impl FnOnce(&mut DynamicObject)) {
        if let Some(edited) = edited(self.claims.get(name), edit) {
            self.put_claim(edited);
        }
    }

    pub fn create_node(&mut self, mut node: Node, now: Timestamp) {
        self.stamp_new(&mut node.metadata, now);
        self.put_node(node);
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        if let Some(edited) = edited(self.nodes.get(name), edit) {
            self.put_node(edited);
        }
    }

    fn put_claim(&mut self, mut claim: DynamicObject) {
        let (name, stays) = self.stamp(&mut claim);
        self.publish(CLAIMS, &name, stays.then(|| Event::Claim(Seen::claim(Generation::V1, &claim).unwrap())));
        if stays {
            self.claims.insert(name, claim)
        } else {
            self.claims.remove(&name)
        };
    }

    fn put_node(&mut self, mut node: Node) {
        let (name, stays) = self.stamp(&mut node);
        self.publish(
            Kind::Node,
            &name,
            stays.then(|| Event::Node(Seen::node(&api::decode(&json!(node)).unwrap()).unwrap())),
        );
        if stays {
            self.nodes.insert(name, node)
        } else {
            self.publish(Kind::CsiNode, &name, None);
            self.nodes.remove(&name)
        };
    }

    fn stamp_new(&self, metadata: &mut ObjectMeta, now: Timestamp) {
        (metadata.uid, metadata.creation_timestamp) = (Some(format!("uid-{}", self.version)), Some(stored_time(now)));
    }

    /// Returns the object's name, and whether it goes on existing.
    fn stamp(&self, object: &mut impl Resource) -> (Name, bool) {
        object.meta_mut().resource_version = Some(self.version.to_string());
        (object.name_any().into(), !is_deleted(object) || !object.finalizers().is_empty())
    }
}

/// An edit that deletes the object once it has no finalizer.
pub fn delete<K: Resource>(now: Timestamp) -> impl FnOnce(&mut K) {
    move |object| _ = object.meta_mut().deletion_timestamp.get_or_insert(stored_time(now))
}

/// `None` if there is no object, or the edit changes nothing.
fn edited<K: Clone + PartialEq>(object: Option<&K>, edit: impl FnOnce(&mut K)) -> Option<K> {
    let mut edited = object?.clone();
    edit(&mut edited);
    Some(edited).filter(|edited| Some(edited) != object)
}
