//! The status of a class: what its selectors found, and whether nodes can be made from it.

use jiff::Timestamp;
use kube::api::DynamicObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::karpenter::status::{READY, StoredCondition, Truth};
use crate::api::{cannot_honour, decode, json};
use crate::model::{Name, Requirements};

const ALL_APPLIED: &str = "AllFieldsApplied";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub subnets: Vec<Subnet>,
    pub security_groups: Vec<SecurityGroup>,
    /// An instance type gets the first that suits it.
    pub images: Vec<Image>,
    pub instance_profile: Option<String>,
    pub reservations: Vec<Reservation>,
    pub placement_group: Option<PlacementGroup>,
}

/// An active capacity reservation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Reservation {
    pub id: String,
    pub instance_type: String,
    pub availability_zone: String,
    #[serde(rename = "ownerID")]
    pub owner_id: String,
    pub instance_match_criteria: String,
    /// `default` or `capacity-block`.
    pub reservation_type: String,
    pub interruptible: bool,
    #[schemars(with = "Option<String>")]
    pub end_time: Option<Timestamp>,
    /// `active`, or `expiring` for a capacity block whose nodes are being drained.
    pub state: String,
    #[serde(skip)]
    pub is_dedicated: bool,
    /// How many instances this cluster can have in it: those that it has, and those that nobody has.
    #[serde(skip)]
    pub count: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlacementGroup {
    pub id: String,
    /// `cluster`, `partition` or `spread`.
    pub strategy: String,
    /// The one zone of a cluster placement group that has instances.
    pub zone: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
    #[serde(default, rename = "zoneID")]
    pub zone_id: String,
    #[serde(skip)]
    pub gives_public_addresses: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecurityGroup {
    pub id: String,
    #[serde(default)]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    pub id: String,
    pub name: String,
    /// What the labels of an instance type must meet.
    pub requirements: Requirements,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready(Findings),
    /// For this reason, which is the user's to mend.
    Unusable(String),
    /// AWS does not answer.
    Unknown(String),
}

/// What the selectors found.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClassStatus {
    subnets: Option<Vec<Subnet>>,
    security_groups: Option<Vec<SecurityGroup>>,
    amis: Option<Vec<Ami>>,
    instance_profile: Option<String>,
    capacity_reservations: Option<Vec<Reservation>>,
    /// Ready, and AllFieldsApplied, which names the fields that Tenon cannot honour.
    conditions: Option<Vec<StoredCondition>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct Ami {
    id: String,
    name: Option<String>,
    /// The instance types that it is used for.
    requirements: Vec<AmiRequirement>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct AmiRequirement {
    key: String,
    operator: String,
    values: Option<Vec<String>>,
}

impl From<&Image> for Ami {
    fn from(image: &Image) -> Self {
        let requirements = image.requirements.iter().flat_map(|(key, requirement)| {
            requirement.expressions().into_iter().map(|(operator, values)| AmiRequirement {
                key: key.to_string(),
                operator: operator.to_owned(),
                values: (!values.is_empty()).then(|| values.iter().map(Name::to_string).collect()),
            })
        });
        Self { id: image.id.clone(), name: Some(image.name.clone()), requirements: requirements.collect() }
    }
}

/// A merge patch for the status subresource, or `None` if the object says all this already.
pub fn status_patch(object: &DynamicObject, readiness: &Readiness, unsupported: &[String]) -> Option<Value> {
    let old: ClassStatus = decode(&object.data["status"]).unwrap_or_default();
    let mut conditions = old.conditions.clone().unwrap_or_default();
    let (found, truth, reason, message) = match readiness {
        Readiness::Ready(findings) => (findings.into(), Truth::True, "", ""),
        Readiness::Unusable(why) => {
            // Nothing else records which profile Karpenter made for the class.
            let kept = ClassStatus { instance_profile: old.instance_profile.clone(), ..ClassStatus::default() };
            (kept, Truth::False, "NotUsable", why.as_str())
        }
        Readiness::Unknown(why) => (old.clone(), Truth::Unknown, "ProviderUnavailable", why.as_str()),
    };
    StoredCondition::set(&mut conditions, READY, truth, reason, message);
    if matches!(readiness, Readiness::Ready(findings) if !findings.reservations.is_empty()) {
        StoredCondition::set(&mut conditions, "CapacityReservationsReady", Truth::True, "", "");
    }
    if unsupported.is_empty() {
        StoredCondition::set(&mut conditions, ALL_APPLIED, Truth::True, "", "");
    } else {
        let message = cannot_honour(unsupported);
        StoredCondition::set(&mut conditions, ALL_APPLIED, Truth::False, "FieldsIgnored", &message);
    }
    for condition in conditions.iter_mut().filter(|it| [READY, ALL_APPLIED].contains(&it.r#type.as_str())) {
        condition.observed_generation = object.metadata.generation;
    }
    let new = ClassStatus { conditions: Some(conditions), ..found };
    json::status_patch(&old, &new)
}

impl From<&Findings> for ClassStatus {
    fn from(findings: &Findings) -> Self {
        Self {
            subnets: Some(findings.subnets.clone()),
            security_groups: Some(findings.security_groups.clone()),
            amis: Some(findings.images.iter().map(Into::into).collect()),
            instance_profile: findings.instance_profile.clone(),
            capacity_reservations: Some(findings.reservations.clone()).filter(|all| !all.is_empty()),
            conditions: None,
        }
    }
}
