//! The messages of the provider protocol, for its client and its server alike.

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::api::quantity::{ResourceList, from_resources};
use crate::api::taint::Taint;
use crate::cloud::LaunchRequest;
use crate::model::{self, InstanceState, Labels, Name, OfferingId};

/// With status 409, the only proof that a launch made no instance.
pub const INSUFFICIENT_CAPACITY: &str = "InsufficientCapacity";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Class {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Name>,
    pub name: Name,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub token: Name,
    pub cluster: Name,
    pub claim: Name,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub taints: Vec<Taint>,
    #[serde(default)]
    pub resources: ResourceList,
    pub candidates: Vec<Candidate>,
    #[serde(flatten)]
    pub settings: Settings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub instance_type: Name,
    pub zone: Name,
    pub capacity_type: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub id: Name,
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<Name>,
    #[serde(with = "State")]
    pub state: InstanceState,
    pub launched_at: Timestamp,
    #[serde(default, deserialize_with = "null_as_default")]
    pub token: Name,
    pub cluster: Name,
    #[serde(default, deserialize_with = "null_as_default")]
    pub claim: Name,
    #[serde(flatten)]
    pub offering: Candidate,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drifted: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "InstanceState", rename_all = "lowercase")]
enum State {
    Pending,
    Running,
    Failed,
    Interrupted,
    Terminating,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ListQuery {
    pub cluster: Name,
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub resume: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InstancePage {
    /// Required, so that some other JSON document is never taken for "no instances".
    #[serde(deserialize_with = "null_as_default")]
    pub items: Vec<Instance>,
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub resume: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

/// Go writes an empty slice or map as `null`.
pub(super) fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl Launch {
    pub fn new(cluster: &Name, request: &LaunchRequest) -> Self {
        Self {
            token: request.token.clone(),
            cluster: cluster.clone(),
            claim: request.claim.clone(),
            labels: request.labels.clone(),
            taints: request.all_taints().map_into().collect(),
            resources: from_resources(&request.resources),
            candidates: request.candidates.iter().cloned().map_into().collect(),
            settings: (&request.settings).into(),
        }
    }
}

impl From<&model::Settings> for Settings {
    fn from(settings: &model::Settings) -> Self {
        let model::Settings { class, provider, kubelet, .. } = settings.clone();
        let class = class.map(|class| Class { group: class.group, kind: class.kind, name: class.name });
        Self { class, provider, kubelet }
    }
}

impl From<OfferingId> for Candidate {
    fn from(OfferingId { instance_type, zone, capacity_type, reservation }: OfferingId) -> Self {
        Self { instance_type, zone, capacity_type, reservation }
    }
}

impl From<Candidate> for OfferingId {
    fn from(Candidate { instance_type, zone, capacity_type, reservation }: Candidate) -> Self {
        Self { instance_type, zone, capacity_type, reservation: reservation.filter(|id| !id.is_empty()) }
    }
}

impl From<Instance> for model::Instance {
    fn from(instance: Instance) -> Self {
        Self {
            id: instance.id,
            provider_id: instance.provider_id.filter(|id| !id.is_empty()),
            state: instance.state,
            launched_at: instance.launched_at,
            token: instance.token,
            claim: instance.claim,
            offering: instance.offering.into(),
            drifted: instance.drifted.filter(|reason| !reason.is_empty()),
            ..Self::default()
        }
    }
}
