//! The ClusterAPINodeClass of Karpenter's Cluster API provider.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ApiResource, DynamicObject};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::class_status::Status;
use super::{Error, Within, json, selector};
use crate::model::{ClassRef, Requirements};

pub const KIND: &str = "ClusterAPINodeClass";

/// Which MachineDeployments serve as templates.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "karpenter.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "ClusterAPINodeClass",
    root = "ClusterApiNodeClass",
    plural = "clusterapinodeclasses",
    shortname = "capinc",
    shortname = "capincs",
    category = "karpenter",
    status = "Status",
    doc = "Selects the MachineDeployments that a NodePool's Machines are cloned from.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct Class {
    scalable_resource_selector: Option<LabelSelector>,
}

pub fn resource() -> ApiResource {
    ApiResource::erase::<ClusterApiNodeClass>(&())
}

pub fn serves(class: &ClassRef) -> bool {
    class.kind.as_deref().is_none_or(|kind| kind == KIND)
}

/// What the labels of a MachineDeployment must meet.
pub fn read(object: &DynamicObject) -> Result<Requirements, Error> {
    let class: Class = json::part(object, "spec")?;
    selector::label_selector(&class.scalable_resource_selector.unwrap_or_default())
        .within("spec.scalableResourceSelector")
}

/// Karpenter's CRD allows a class without a `spec`.
pub fn crd() -> Value {
    let mut crd = json::encode(&ClusterApiNodeClass::crd());
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = Value::Array(Vec::new());
    crd
}
