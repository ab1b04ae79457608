//! The AKSNodeClass, as far as an agent pool can honour it.

use kube::api::{ApiResource, DynamicObject};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::class_status::Status;
use super::meta::StringMap;
use super::{Error, Within, cannot_honour, decode, ensure, json};

pub const KIND: &str = "AKSNodeClass";

/// What the agent pools are made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "karpenter.azure.com",
    version = "v1beta1",
    kind = "AKSNodeClass",
    root = "AksNodeClass",
    plural = "aksnodeclasses",
    shortname = "aksnc",
    category = "karpenter",
    status = "Status",
    doc = "The image, disk and subnet of a NodePool's agent pools.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct Class {
    /// From 30 to 2048. A claim that requests more storage gets more.
    #[serde(rename = "osDiskSizeGB")]
    pub os_disk_gib: Option<u32>,
    pub image_family: Option<ImageFamily>,
    /// From 10 to 250. Unset is as many as on the system pool.
    pub max_pods: Option<u32>,
    /// Put on the agent pools. Azure allows no `/` in a name, so that becomes `_`.
    pub tags: Option<StringMap>,
    /// Unset is the system pool's.
    #[serde(rename = "vnetSubnetID")]
    pub subnet: Option<String>,
    fips_mode: Option<FipsMode>,
    security: Option<Security>,
    gpu: Option<Gpu>,
}

/// The variants have the names of an agent pool's `osSKU`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ImageFamily {
    #[default]
    Ubuntu,
    Ubuntu2204,
    Ubuntu2404,
    AzureLinux,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum FipsMode {
    #[serde(rename = "FIPS")]
    Fips,
    Disabled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Security {
    encryption_at_host: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Gpu {
    /// Only Driver, with which AKS installs the GPU's driver.
    mode: Option<String>,
}

impl Class {
    pub fn is_fips(&self) -> bool {
        self.fips_mode == Some(FipsMode::Fips)
    }

    pub fn encrypts_at_host(&self) -> bool {
        self.security.as_ref().is_some_and(|security| security.encryption_at_host == Some(true))
    }

    fn check(&self) -> Result<(), Error> {
        ensure(self.os_disk_gib.is_none_or(|it| (30..=2048).contains(&it)), "osDiskSizeGB", "must be from 30 to 2048")?;
        ensure(self.max_pods.is_none_or(|it| (10..=250).contains(&it)), "maxPods", "must be from 10 to 250")?;
        let is_own_tag = self.tags.iter().flatten().any(|(name, _)| name.to_lowercase().starts_with("tenon.sh"));
        ensure(!is_own_tag, "tags", "names that start with tenon.sh are Tenon's")
    }
}

pub fn resource() -> ApiResource {
    ApiResource::erase::<AksNodeClass>(&())
}

/// A node that lacked what its class asks for would be a surprise, so a field that Tenon cannot honour is an error.
pub fn read(object: &DynamicObject) -> Result<Class, Error> {
    let written = json::encode(&object.data["spec"]);
    let class: Class = decode(&written).within("spec")?;
    class.check().within("spec")?;
    let mut unsupported = json::unknown_fields(&written, &json::encode(&class));
    if class.gpu.as_ref().and_then(|gpu| gpu.mode.as_deref()).is_some_and(|mode| mode != "Driver") {
        unsupported.push("gpu.mode".into());
    }
    if unsupported.is_empty() { Ok(class) } else { Err(Error::invalid(cannot_honour(&unsupported))) }
}

/// Fields that Tenon does not know are stored, so that every class can be applied and its status can name them.
pub fn crd() -> Value {
    let mut crd = json::encode(&AksNodeClass::crd());
    let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["x-kubernetes-preserve-unknown-fields"] = true.into();
    for open in ["security", "gpu"] {
        spec["properties"][open]["x-kubernetes-preserve-unknown-fields"] = true.into();
    }
    crd
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn class(spec: &Value) -> DynamicObject {
        DynamicObject::new("default", &resource()).data(json!({"spec": spec}))
    }

    #[test]
    fn a_field_that_cannot_be_honoured_is_named() {
        let cases = [
            (json!({"kubelet": {"podPidsLimit": 1}}), "Tenon cannot honour kubelet"),
            (json!({"security": {"trustedLaunch": {"vtpm": true}}}), "Tenon cannot honour security.trustedLaunch"),
            (json!({"gpu": {"mode": "None"}}), "Tenon cannot honour gpu.mode"),
            (json!({"osDiskSizeGB": 4096}), "spec.osDiskSizeGB: must be from 30 to 2048"),
            (json!({"imageFamily": "Windows2022"}), "spec.imageFamily: unknown variant `Windows2022`"),
            (json!({"tags": {"Tenon.sh/claim": "a"}}), "spec.tags: names that start with tenon.sh are Tenon's"),
        ];
        for (spec, cause) in cases {
            let error = read(&class(&spec)).unwrap_err().to_string();
            assert!(error.starts_with(cause), "{error}");
        }
    }
}
