//! Cards for a catalog, and the objects by which pods ask for them.

use serde_json::{Value, json};
use tenon::api::decode;
use tenon::api::device::DeviceDocument;
use tenon::model::DeviceSet;

use super::manifest::{Manifest, object};

pub const DRIVER: &str = "gpu.example.com";
pub const API: &str = "resource.k8s.io/v1";

pub fn cards(count: u32, gib: u32, numa: u32) -> DeviceSet {
    let attributes = json!({"numa": {"int": numa}, "compute": {"version": format!("{}.0.0", gib / 10)}});
    let capacity = json!({"memory": {"value": format!("{gib}Gi")}});
    let written = json!({"driver": DRIVER, "count": count, "attributes": attributes, "capacity": capacity});
    decode::<DeviceDocument>(&written).unwrap().to_model().unwrap()
}

/// The class `gpu`, of all cards.
pub fn class() -> Manifest {
    object(API, "DeviceClass", "gpu").spec(json!({"selectors": selectors(&format!("device.driver == '{DRIVER}'"))}))
}

pub fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// A claim's spec that asks for one card which passes the selector.
pub fn one_card(expression: &str) -> Value {
    let exactly = json!({"deviceClassName": "gpu", "selectors": selectors(expression)});
    json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}})
}

pub fn template(name: &str, spec: Value) -> Manifest {
    object(API, "ResourceClaimTemplate", name).spec(json!({"spec": spec}))
}

impl Manifest {
    /// Gives this pod a claim of its own from the template.
    pub fn claiming(self, template: &str) -> Self {
        self.spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}))
    }

    /// Has this pod use the ResourceClaim.
    pub fn sharing(self, claim: &str) -> Self {
        self.spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}))
    }
}
