//! Object metadata: reading it cheaply, and the questions that every kind asks of it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::{Deserialize, Deserializer};

use super::keys;
use crate::model::{Labels, Name};

pub type StringMap = BTreeMap<String, String>;

/// Skips `managedFields`, which is often half of an object.
pub fn slim<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Slim {
        name: Option<String>,
        generate_name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        labels: Option<StringMap>,
        annotations: Option<StringMap>,
        owner_references: Option<Vec<OwnerReference>>,
        finalizers: Option<Vec<String>>,
    }
    let slim: Slim = nullable(deserializer)?;
    Ok(ObjectMeta {
        name: slim.name,
        generate_name: slim.generate_name,
        namespace: slim.namespace,
        uid: slim.uid,
        resource_version: slim.resource_version,
        generation: slim.generation,
        creation_timestamp: slim.creation_timestamp,
        deletion_timestamp: slim.deletion_timestamp,
        labels: slim.labels,
        annotations: slim.annotations,
        owner_references: slim.owner_references,
        finalizers: slim.finalizers,
        ..ObjectMeta::default()
    })
}

/// Reads `null` as the default, as the API server does.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub fn name(meta: &ObjectMeta) -> Name {
    meta.name.as_deref().unwrap_or_default().into()
}

/// A manifest that names no namespace goes to `default`.
pub fn namespace(meta: &ObjectMeta) -> Name {
    meta.namespace.as_deref().unwrap_or("default").into()
}

pub fn uid(meta: &ObjectMeta) -> Name {
    meta.uid.as_deref().unwrap_or_default().into()
}

pub fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn is_finalized(meta: &ObjectMeta) -> bool {
    meta.finalizers.iter().flatten().any(|finalizer| finalizer == keys::FINALIZER)
}

pub fn to_labels(map: Option<&StringMap>) -> Labels {
    map.into_iter().flatten().map(|(key, value)| (key.into(), value.into())).collect()
}

/// Go writes a string that is not set as an empty one.
pub fn non_empty(text: Option<&str>) -> Option<Name> {
    text.filter(|text| !text.is_empty()).map(Name::from)
}

/// The annotations that the object's author meant, without what kubectl and Karpenter note about the object.
pub fn own_annotations(meta: &ObjectMeta) -> StringMap {
    const NOTES: [&str; 4] = [
        "kubectl.kubernetes.io/last-applied-configuration",
        "karpenter.sh/provisioner-hash",
        "karpenter.sh/nodepool-hash",
        "karpenter.sh/nodepool-hash-version",
    ];
    let mut annotations = meta.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| !NOTES.contains(&key.as_str()));
    annotations
}
