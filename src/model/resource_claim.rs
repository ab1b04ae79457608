//! What a pod's ResourceClaims ask of a node.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::{Device, DeviceSet, HostId, Name, NodeTerm, ShapeKey};

/// An entry of a pod's `resourceClaims`, which names an object in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum ResourceClaimRef {
    /// Each pod gets a claim of its own from this ResourceClaimTemplate.
    Template(Name),
    /// All pods that name this ResourceClaim share its devices.
    Claim(Name),
}

/// The devices and claims of a snapshot. It is empty unless some pod has a claim.
#[derive(Clone, Debug, Default)]
pub struct DynamicResources {
    /// By namespace and reference. An error says why no node can help the claim's pods.
    pub claims: BTreeMap<(Name, ResourceClaimRef), Result<ResourceClaim, String>>,
    /// The claim that the scheduler makes for so much of an extended resource, on a node where devices provide that.
    pub extended: BTreeMap<(Name, i64), DeviceClaim>,
    pub hosts: BTreeMap<HostId, HostDevices>,
    /// The published devices that have a feature which Tenon does not model, to name that in a reason.
    pub unmodelled: Vec<Arc<Device>>,
}

#[derive(Clone, Debug, Default)]
pub struct ResourceClaim {
    /// What a node must have for the claim. `None` if the claim is allocated and keeps its devices.
    pub devices: Option<DeviceClaim>,
    /// Where the devices that it keeps can be used. One term must match, if there are any.
    pub node_terms: Vec<NodeTerm>,
}

/// A claim's requests, each as its alternatives in the order of preference.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceClaim(pub Vec<Vec<DeviceRequest>>);

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceRequest {
    pub name: Name,
    pub class: Name,
    /// In a snapshot, the selectors of the class come first.
    pub selectors: Vec<Selector>,
    /// `None` asks for all matching devices of the node.
    pub count: Option<u32>,
    /// Whether the request may have devices that are in use, and leaves them to others.
    pub admin_access: bool,
    /// The claim's `matchAttribute` constraints that cover this request, each with its index.
    pub match_attributes: Vec<(usize, Name)>,
    /// Whether a node without such devices meets the request, since its device plugin may provide the resource.
    pub is_for_extended_resource: bool,
}

#[derive(Clone, Debug, Default)]
pub struct HostDevices {
    pub free: Vec<DeviceSet>,
    /// Allocated or tainted.
    pub taken: Vec<DeviceSet>,
    /// How many of the host's pods of each shape have their devices already.
    pub served: BTreeMap<ShapeKey, u32>,
}

/// A CEL expression over a device. Selectors are equal if their expressions are.
#[derive(Clone)]
pub struct Selector {
    expression: Name,
    evaluate: Arc<Evaluate>,
}

type Evaluate = dyn Fn(&Arc<Device>) -> Result<bool, Name> + Send + Sync;

impl ResourceClaimRef {
    /// The ResourceClaim's name, unless each pod gets its own.
    pub fn shared(&self) -> Option<&Name> {
        match self {
            Self::Claim(name) => Some(name),
            Self::Template(_) => None,
        }
    }
}

impl fmt::Display for ResourceClaimRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Template(name) => write!(f, "ResourceClaimTemplate {name}"),
            Self::Claim(name) => write!(f, "ResourceClaim {name}"),
        }
    }
}

impl DeviceClaim {
    /// Every alternative of every request.
    pub fn requests(&self) -> impl Iterator<Item = &DeviceRequest> {
        self.0.iter().flatten()
    }
}

impl DeviceRequest {
    /// An error says why a selector gives no answer.
    pub fn selects(&self, device: &Arc<Device>) -> Result<bool, Name> {
        Selector::all_pass(&self.selectors, device)
    }
}

impl Selector {
    pub fn new(
        expression: impl Into<Name>,
        evaluate: impl Fn(&Arc<Device>) -> Result<bool, Name> + Send + Sync + 'static,
    ) -> Self {
        Self { expression: expression.into(), evaluate: Arc::new(evaluate) }
    }

    pub fn by_driver(driver: Name) -> Self {
        Self::new(format!("device.driver == {driver:?}"), move |device| Ok(device.driver == driver))
    }

    /// Stops at the first selector that does not pass, as the scheduler does. A later one may fail on such a device.
    pub fn all_pass(selectors: &[Self], device: &Arc<Device>) -> Result<bool, Name> {
        selectors.iter().map(|it| (it.evaluate)(device)).find(|verdict| *verdict != Ok(true)).unwrap_or(Ok(true))
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.expression, f)
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.expression == other.expression
    }
}

impl Eq for Selector {}

impl PartialOrd for Selector {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Selector {
    fn cmp(&self, other: &Self) -> Ordering {
        self.expression.cmp(&other.expression)
    }
}
