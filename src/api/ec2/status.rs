//! The status of a class: what its selectors found, and whether nodes can be made from it.

use kube::api::DynamicObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::karpenter::status::{READY, StoredCondition, Truth};
use crate::api::{decode, json};
use crate::model::{Name, Requirements};

const ALL_APPLIED: &str = "AllFieldsApplied";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub subnets: Vec<Subnet>,
    pub security_groups: Vec<SecurityGroup>,
    /// An instance type gets the first that suits it.
    pub images: Vec<Image>,
    pub instance_profile: Option<String>,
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
    /// Ready, and AllFieldsApplied, which names the fields that have no effect.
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
pub fn status_patch(object: &DynamicObject, readiness: &Readiness, ignored: &[String]) -> Option<Value> {
    let old: ClassStatus = decode(&object.data["status"]).unwrap_or_default();
    let mut conditions = old.conditions.clone().unwrap_or_default();
    let (found, truth, reason, message) = match readiness {
        Readiness::Ready(findings) => (findings.into(), Truth::True, "", ""),
        Readiness::Unusable(why) => (ClassStatus::default(), Truth::False, "NotUsable", why.as_str()),
        Readiness::Unknown(why) => (old.clone(), Truth::Unknown, "ProviderUnavailable", why.as_str()),
    };
    StoredCondition::set(&mut conditions, READY, truth, reason, message);
    if ignored.is_empty() {
        StoredCondition::set(&mut conditions, ALL_APPLIED, Truth::True, "", "");
    } else {
        let message = format!("Tenon does not act on {}", ignored.join(", "));
        StoredCondition::set(&mut conditions, ALL_APPLIED, Truth::False, "FieldsIgnored", &message);
    }
    for condition in conditions.iter_mut().filter(|it| [READY, ALL_APPLIED].contains(&it.r#type.as_str())) {
        condition.observed_generation = object.metadata.generation;
    }
    let new = ClassStatus { conditions: Some(conditions), ..found };
    json::merge_patch(&json::encode(&old), &json::encode(&new)).map(|status| json!({"status": status}))
}

impl From<&Findings> for ClassStatus {
    fn from(findings: &Findings) -> Self {
        Self {
            subnets: Some(findings.subnets.clone()),
            security_groups: Some(findings.security_groups.clone()),
            amis: Some(findings.images.iter().map(Into::into).collect()),
            instance_profile: findings.instance_profile.clone(),
            conditions: None,
        }
    }
}
