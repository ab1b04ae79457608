//! The ProvisioningRequest, `autoscaling.x-k8s.io/v1`, and the PodTemplates that it names.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::CustomResource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::karpenter::status::{StoredCondition, Truth};
use super::pod::PodObject;
use super::{Error, Within, decode, ensure, json, meta};
use crate::model::{self, ProvisioningClass, RequestProgress, Shape};

const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";
const ATOMIC_SCALE_UP: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const VALID_UNTIL: &str = "ValidUntilSeconds";
/// How long a request may stay unmet unless it says otherwise, as with cluster-autoscaler.
const DEFAULT_VALIDITY: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Kubernetes supports no more pods in a cluster.
const MOST_PODS: u64 = 150_000;

const ACCEPTED: &str = "Accepted";
const PROVISIONED: &str = "Provisioned";
const FAILED: &str = "Failed";
const BOOKING_EXPIRED: &str = "BookingExpired";

/// The pods that need room, and how it is to be found.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "autoscaling.x-k8s.io",
    version = "v1",
    kind = "ProvisioningRequest",
    namespaced,
    shortname = "provreq",
    shortname = "provreqs",
    status = "ProvisioningRequestStatus",
    doc = "Asks for room for a set of pods, all of it or none, before the pods are created.",
    printcolumn(name = "Accepted", type_ = "string", json_path = ".status.conditions[?(@.type==\"Accepted\")].status"),
    printcolumn(
        name = "Provisioned",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Provisioned\")].status"
    ),
    printcolumn(name = "Failed", type_ = "string", json_path = ".status.conditions[?(@.type==\"Failed\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot be changed"}]))]
pub struct ProvisioningRequestSpec {
    #[schemars(length(min = 1, max = 32))]
    pod_sets: Vec<PodSet>,
    /// Tenon serves check-capacity.autoscaling.x-k8s.io and best-effort-atomic-scale-up.autoscaling.x-k8s.io.
    #[schemars(length(max = 253))]
    provisioning_class_name: String,
    /// Tenon reads ValidUntilSeconds, noRetry and processorInstance.
    #[schemars(extend("maxProperties" = 100, "additionalProperties" = {"type": "string", "maxLength": 255}))]
    parameters: Option<BTreeMap<String, String>>,
}

/// So many pods of one template.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PodSet {
    pod_template_ref: TemplateRef,
    #[schemars(range(min = 1))]
    count: u32,
}

/// A PodTemplate in the request's namespace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct TemplateRef {
    #[serde(default)]
    #[schemars(length(max = 253))]
    name: String,
}

/// How far the request has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisioningRequestStatus {
    conditions: Option<Vec<StoredCondition>>,
    /// For the classes of other autoscalers. Tenon writes none.
    provisioning_class_details: Option<BTreeMap<String, String>>,
}

/// A request as the API server has it.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredRequest {
    pub request: model::ProvisioningRequest,
    /// What is wrong with its spec.
    pub error: Option<Error>,
    conditions: Vec<StoredCondition>,
    resource_version: Option<String>,
}

/// What a request's conditions are to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observed {
    /// No plan has looked at the request yet.
    Accepted,
    /// With what the request waits for.
    NotProvisioned(String),
    Provisioned,
    /// With a reason in one word, and a message.
    Failed(&'static str, String),
    BookingConsumed,
    BookingTimedOut,
}

pub fn resource() -> ApiResource {
    ApiResource::erase::<ProvisioningRequest>(&())
}

pub fn template_resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "PodTemplate"))
}

/// The shape of a PodTemplate's pods.
pub fn read_template(object: &DynamicObject) -> Result<Arc<Shape>, Error> {
    let mut pod: PodObject = decode(&object.data["template"]).within("template")?;
    pod.metadata.namespace.clone_from(&object.metadata.namespace);
    // The name would go into those of ephemeral volumes, which no pod has yet.
    pod.metadata.name = None;
    pod.shape().map(Arc::new).within("template")
}

/// `None` for a request that is another autoscaler's to serve, or is being deleted.
pub fn read(object: &DynamicObject) -> Result<Option<StoredRequest>, Error> {
    let spec: ProvisioningRequestSpec = json::part(object, "spec")?;
    let class = match spec.provisioning_class_name.as_str() {
        _ if object.metadata.deletion_timestamp.is_some() => return Ok(None),
        ATOMIC_SCALE_UP => ProvisioningClass::AtomicScaleUp,
        CHECK_CAPACITY if spec.parameter("processorInstance").is_none() => {
            ProvisioningClass::CheckCapacity { retries: spec.parameter("noRetry") != Some("true") }
        }
        _ => return Ok(None),
    };
    let conditions = json::part::<ProvisioningRequestStatus>(object, "status")?.conditions.unwrap_or_default();
    let request = model::ProvisioningRequest {
        namespace: meta::namespace(&object.metadata),
        name: meta::name(&object.metadata),
        uid: meta::uid(&object.metadata),
        created_at: object.metadata.creation_timestamp.as_ref().map_or_else(Timestamp::default, |time| time.0),
        class,
        pod_sets: spec.pod_sets.iter().map(|it| (it.pod_template_ref.name.as_str().into(), it.count)).collect(),
        valid_for: spec.validity().unwrap_or(DEFAULT_VALIDITY),
        progress: progress(&conditions),
    };
    let (error, resource_version) = (spec.check().within("spec").err(), object.metadata.resource_version.clone());
    Ok(Some(StoredRequest { request, error, conditions, resource_version }))
}

/// Kueue reads the conditions in the same order.
fn progress(conditions: &[StoredCondition]) -> RequestProgress {
    let find = |name| conditions.iter().find(|it| it.r#type == name && it.status == Truth::True);
    match (find(FAILED).or(find("CapacityRevoked")), find(BOOKING_EXPIRED), find(PROVISIONED)) {
        (Some(_), ..) => RequestProgress::Failed,
        (_, Some(_), _) => RequestProgress::BookingExpired,
        (.., Some(it)) => RequestProgress::Provisioned(it.last_transition_time.unwrap_or_default()),
        _ => RequestProgress::Waiting,
    }
}

impl ProvisioningRequestSpec {
    fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.as_ref()?.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn validity(&self) -> Result<SignedDuration, Error> {
        let Some(text) = self.parameter(VALID_UNTIL) else { return Ok(DEFAULT_VALIDITY) };
        let seconds = text.parse::<u32>().map_err(|_| Error::invalid(format!("{text:?} is not a number of seconds")));
        seconds
            .map(|seconds| SignedDuration::from_secs(seconds.into()))
            .within(format_args!("parameters.{VALID_UNTIL}"))
    }

    fn check(&self) -> Result<(), Error> {
        let pods: u64 = self.pod_sets.iter().map(|it| u64::from(it.count)).sum();
        ensure(pods <= MOST_PODS, "podSets", format_args!("{pods} pods are over the limit of {MOST_PODS}"))?;
        self.validity().map(drop)
    }
}

impl StoredRequest {
    /// `None` if the conditions say this already. The patch fails if the request has changed since it was read, so that
    /// nobody takes back a verdict that Kueue may have acted on.
    pub fn status_patch(&self, observed: &Observed, now: Timestamp) -> Option<Value> {
        let mut conditions = self.conditions.clone();
        let mut set = |name, truth, reason, message: &str| {
            StoredCondition::set_at(&mut conditions, name, truth, reason, message, now);
        };
        let found = match self.request.class {
            ProvisioningClass::CheckCapacity { .. } => "CapacityIsFound",
            ProvisioningClass::AtomicScaleUp => "CapacityIsProvisioned",
        };
        set(ACCEPTED, Truth::True, ACCEPTED, "Tenon serves this request");
        match observed {
            Observed::Accepted => {}
            Observed::NotProvisioned(why) => set(PROVISIONED, Truth::False, "CapacityIsNotFound", why),
            Observed::Provisioned => set(PROVISIONED, Truth::True, found, "ready nodes keep room for all its pods"),
            Observed::Failed(reason, why) => {
                set(PROVISIONED, Truth::False, reason, why);
                set(FAILED, Truth::True, reason, why);
            }
            Observed::BookingConsumed => {
                set(BOOKING_EXPIRED, Truth::True, "CapacityBookingConsumed", "all its pods have taken their room");
            }
            Observed::BookingTimedOut => {
                set(BOOKING_EXPIRED, Truth::True, "CapacityReservationTimeExpired", "its room is no longer kept");
            }
        }
        let patch =
            || json!({"metadata": {"resourceVersion": self.resource_version}, "status": {"conditions": conditions}});
        (conditions != self.conditions).then(|| json::encode(&patch()))
    }
}
