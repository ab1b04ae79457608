//! The status of a pool. Every patch is a merge patch for the whole object, to be sent to its status subresource.

use serde_json::Value;

use crate::api::karpenter::status::{READY, StoredCondition, Truth, VALID};
use crate::api::karpenter::v1::NodePoolStatus;
use crate::api::karpenter::v1alpha5::ProvisionerStatus;
use crate::api::quantity::{self, Quantity};
use crate::api::{Error, decode, json};
use crate::model::{Generation, Resources, keys};

const CLASS_READY: &str = "NodeClassReady";
const REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";
const ALWAYS_LISTED: [&str; 5] = [keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE, keys::NODES];

#[derive(Default)]
pub struct Observed<'a> {
    pub usage: Resources,
    pub fault: Option<Fault<'a>>,
    /// Whether each of its latest claims registered in time. `None` if this process has seen none, and no edit.
    pub registrations: Option<&'a [bool]>,
}

/// Why a pool launches nothing.
pub enum Fault<'a> {
    Invalid(&'a Error),
    /// The provider refuses the pool's settings, for this reason.
    NodeClass(&'a str),
}

/// Whether the usage in a pool's status includes the nodes that are being deleted.
pub fn reports_deleting(generation: Generation) -> bool {
    generation == Generation::V1Alpha5
}

/// `None` if `stored` says all this already.
pub fn status_patch(generation: Generation, stored: &Value, observed: Observed<'_>) -> Option<Value> {
    let Observed { usage, fault, registrations } = observed;
    let mut resources = quantity::from_resources(&usage);
    let (old, new) = match generation {
        Generation::V1Alpha5 => {
            let old: ProvisionerStatus = decode(stored).unwrap_or_default();
            resources.remove(keys::NODES);
            let resources = (!resources.is_empty()).then_some(resources);
            (json::encode(&old), json::encode(&ProvisionerStatus { resources, ..old }))
        }
        Generation::V1 => {
            let old: NodePoolStatus = decode(stored).unwrap_or_default();
            resources.extend(ALWAYS_LISTED.map(|name| (name.to_owned(), Quantity::of(name, usage.get(name)))));
            let mut conditions = conditions(old.conditions.clone().unwrap_or_default(), fault);
            registrations.inspect(|registrations| judge_registrations(&mut conditions, registrations));
            let conditions = Some(conditions);
            let nodes = Some(usage.get(keys::NODES));
            (json::encode(&old), json::encode(&NodePoolStatus { resources: Some(resources), nodes, conditions, ..old }))
        }
    };
    json::status_patch(&old, &new)
}

fn judge_registrations(conditions: &mut Vec<StoredCondition>, registrations: &[bool]) {
    let (truth, reason) = match registrations.iter().filter(|in_time| !**in_time).count() {
        2.. => (Truth::False, "RegistrationFailed"),
        _ if registrations.contains(&true) => (Truth::True, ""),
        _ => (Truth::Unknown, "AwaitingReconciliation"),
    };
    StoredCondition::set(conditions, REGISTRATION_HEALTHY, truth, reason, "");
}

fn conditions(mut conditions: Vec<StoredCondition>, fault: Option<Fault<'_>>) -> Vec<StoredCondition> {
    let failed = fault.map(|fault| match fault {
        Fault::Invalid(error) => (VALID, "NodePoolValidationFailed", error.to_string()),
        Fault::NodeClass(why) => (CLASS_READY, "NodeClassNotReady", why.to_owned()),
    });
    for name in [VALID, CLASS_READY, READY] {
        let (truth, reason, message) = match &failed {
            Some((failed, reason, message)) if [*failed, READY].contains(&name) => (Truth::False, *reason, &**message),
            Some(_) if name == CLASS_READY => (Truth::Unknown, "NodePoolValidationFailed", ""),
            _ => (Truth::True, "", ""),
        };
        StoredCondition::set(&mut conditions, name, truth, reason, message);
    }
    conditions
}
