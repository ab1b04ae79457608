//! The CapacityBuffer, `autoscaling.x-k8s.io/v1beta1`.

use std::sync::Arc;

use kube::CustomResource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::controller::{DEPLOYMENT, REPLICA_SET, STATEFUL_SET};
use super::karpenter::status::{StoredCondition, Truth};
use super::karpenter::template;
use super::pod::PodObject;
use super::quantity::ResourceList;
use super::{Error, Within, decode, ensure, json, meta, pool};
use crate::model::{Buffer, BufferSource, Labels, PodSet};

const ACTIVE_CAPACITY: &str = "buffer.x-k8s.io/active-capacity";
const MOST_PODS: u32 = 10_000;
const WORKLOAD_GROUP: &str = "apps";
const WORKLOAD_KINDS: [&str; 3] = [DEPLOYMENT, STATEFUL_SET, REPLICA_SET];

/// The shape of the pods that room is kept for, and how many.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "autoscaling.x-k8s.io",
    version = "v1beta1",
    kind = "CapacityBuffer",
    namespaced,
    shortname = "cb",
    category = "autoscaling",
    status = "CapacityBufferStatus",
    doc = "Room that is kept for pods which do not exist yet.",
    printcolumn(name = "Strategy", type_ = "string", json_path = ".spec.provisioningStrategy"),
    printcolumn(name = "PodTemplate", type_ = "string", json_path = ".status.podTemplateRef.name"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "ConditionsType", type_ = "string", json_path = ".status.conditions[*].type"),
    printcolumn(name = "ConditionsStatus", type_ = "string", json_path = ".status.conditions[*].status"),
    printcolumn(name = "ConditionsReason", type_ = "string", json_path = ".status.conditions[*].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.podTemplateRef) || !has(self.scalableRef)", "fieldPath": ".scalableRef",
        "message": "cannot be set with podTemplateRef"},
    {"rule": "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)", "fieldPath": ".podTemplateRef",
        "message": "needs replicas or limits"},
]))]
pub struct CapacityBufferSpec {
    /// How the room is held.
    #[serde(default = "default_strategy")]
    provisioning_strategy: String,
    pod_template_ref: Option<PodTemplateRef>,
    scalable_ref: Option<ScalableRef>,
    /// A number of pods. With `percentage`, the larger count applies.
    replicas: Option<u32>,
    /// A share of the workload's replicas, rounded up.
    percentage: Option<u32>,
    /// Caps on the summed requests. Alone, they are filled.
    limits: Option<ResourceList>,
}

/// A PodTemplate in the buffer's namespace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct PodTemplateRef {
    #[schemars(length(min = 1))]
    name: String,
}

/// A Deployment, StatefulSet or ReplicaSet in the buffer's namespace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ScalableRef {
    api_group: Option<String>,
    kind: String,
    #[schemars(length(min = 1))]
    name: String,
}

/// The room that is being kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityBufferStatus {
    replicas: Option<u32>,
    pod_template_ref: Option<PodTemplateRef>,
    pod_template_generation: Option<i64>,
    provisioning_strategy: Option<String>,
    conditions: Option<Vec<StoredCondition>>,
}

fn default_strategy() -> String {
    ACTIVE_CAPACITY.to_owned()
}

pub fn resource() -> ApiResource {
    ApiResource::erase::<CapacityBuffer>(&())
}

/// `None` for a buffer whose strategy is another controller's.
pub fn read(object: &DynamicObject) -> Result<Option<Buffer>, Error> {
    let spec: CapacityBufferSpec = json::part(object, "spec")?;
    if spec.provisioning_strategy != ACTIVE_CAPACITY {
        return Ok(None);
    }
    Ok(Some(Buffer {
        namespace: meta::namespace(&object.metadata),
        name: meta::name(&object.metadata),
        uid: meta::uid(&object.metadata),
        source: spec.source().within("spec")?,
        replicas: spec.replicas,
        percentage: spec.percentage,
        limits: template::limits(spec.limits.as_ref()).within("spec.limits")?,
    }))
}

/// The kind and name of the object that has the buffer's pod template.
pub fn source(buffer: &Buffer) -> (ApiResource, &str) {
    let (group, kind, name) = match &buffer.source {
        BufferSource::PodTemplate(name) => ("", "PodTemplate", name),
        BufferSource::Workload { kind, name } => (WORKLOAD_GROUP, kind.as_str(), name),
    };
    (ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)), name)
}

/// The pods that the buffer keeps room for, given its [`source`].
pub fn headroom(buffer: &Buffer, source: &DynamicObject, namespace_labels: &Labels) -> Result<PodSet, Error> {
    let (template, replicas) = match buffer.source {
        BufferSource::PodTemplate(_) => (&source.data["template"], None),
        BufferSource::Workload { .. } => (&source.data["spec"]["template"], decode(&source.data["spec"]["replicas"])?),
    };
    let mut pod: PodObject = decode(template)?;
    pod.metadata.namespace = Some(buffer.namespace.to_string());
    for (label, pool) in pool::name_labels().filter_map(|label| namespace_labels.get_key_value(label)) {
        pod.select_nodes(label, pool, "namespace").map_err(Error::invalid)?;
    }
    let shape = buffer.shape(&pod.shape()?);
    let count = buffer.size(&shape.requests, replicas.unwrap_or(0));
    ensure(count <= MOST_PODS, "", format_args!("a buffer holds at most {MOST_PODS} pods, not {count}"))?;
    Ok(PodSet { shape: Arc::new(shape), count })
}

pub enum Observed {
    Unusable(String),
    /// `ready` counts the room on nodes that work. `obstacle` says why no node is coming for the rest.
    Kept {
        wanted: u32,
        ready: u32,
        obstacle: Option<String>,
    },
}

/// `None` if `stored` says all this already.
pub fn status_patch(stored: &Value, buffer: Option<&Buffer>, observed: Observed) -> Option<Value> {
    let old: CapacityBufferStatus = decode(stored).unwrap_or_default();
    let mut conditions = old.conditions.clone().unwrap_or_default();
    let (replicas, (truth, reason, message)) = match observed {
        Observed::Unusable(why) => (None, (Truth::False, "NotReadyForProvisioning", why)),
        Observed::Kept { wanted, ready, obstacle } => (
            Some(wanted),
            match wanted {
                0 => (Truth::False, "BufferEmpty", String::new()),
                _ if ready >= wanted => (Truth::True, "FitsExistingCapacity", String::new()),
                _ => (Truth::False, "RequiresNewCapacity", obstacle.unwrap_or_default()),
            },
        ),
    };
    match replicas {
        Some(_) => StoredCondition::set(&mut conditions, "ReadyForProvisioning", Truth::True, "", ""),
        None => StoredCondition::set(&mut conditions, "ReadyForProvisioning", truth, reason, &message),
    }
    StoredCondition::set(&mut conditions, "Provisioning", truth, reason, &message);
    let new = CapacityBufferStatus {
        replicas,
        pod_template_ref: buffer.and_then(|buffer| match &buffer.source {
            BufferSource::PodTemplate(name) => Some(PodTemplateRef { name: name.to_string() }),
            BufferSource::Workload { .. } => None,
        }),
        pod_template_generation: None,
        provisioning_strategy: Some(default_strategy()),
        conditions: Some(conditions),
    };
    json::status_patch(&old, &new)
}

impl CapacityBufferSpec {
    fn source(&self) -> Result<BufferSource, Error> {
        match (&self.pod_template_ref, &self.scalable_ref) {
            (None, None) => Err(Error::invalid("needs podTemplateRef or scalableRef")),
            (Some(_), Some(_)) => Err(Error::new("scalableRef", "cannot be set with podTemplateRef")),
            (Some(PodTemplateRef { name }), None) => {
                ensure(self.replicas.is_some() || self.limits.is_some(), "podTemplateRef", "needs replicas or limits")?;
                Ok(BufferSource::PodTemplate(name.into()))
            }
            (None, Some(ScalableRef { api_group, kind, name })) => {
                let known = WORKLOAD_KINDS.contains(&kind.as_str());
                ensure(known, "scalableRef.kind", format_args!("must be one of {}", WORKLOAD_KINDS.join(", ")))?;
                let is_built_in = meta::non_empty(api_group.as_deref()).is_none_or(|group| group == WORKLOAD_GROUP);
                ensure(is_built_in, "scalableRef.apiGroup", format_args!("must be {WORKLOAD_GROUP}"))?;
                Ok(BufferSource::Workload { kind: kind.into(), name: name.into() })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Resources;

    fn buffer(spec: Value) -> Result<Option<Buffer>, Error> {
        read(&DynamicObject::new("b", &resource()).data(json!({"spec": spec})))
    }

    #[test]
    fn the_size_is_the_larger_count_within_the_limits() {
        let requests = Resources::from_iter([("cpu", 2000)]);
        let cases = [
            (json!({"replicas": 2, "percentage": 10}), 3),
            (json!({"replicas": 5, "percentage": 10}), 5),
            (json!({"replicas": 5, "limits": {"cpu": 9, "memory": "1Gi"}}), 4),
            (json!({"limits": {"cpu": 20}}), 10),
            (json!({"limits": {"memory": "1Gi"}}), 0),
        ];
        for (mut spec, size) in cases {
            spec["scalableRef"] = json!({"kind": "Deployment", "name": "web"});
            assert_eq!(buffer(spec.clone()).unwrap().unwrap().size(&requests, 21), size, "{spec}");
        }
    }

    #[test]
    fn a_buffer_needs_one_source_unless_it_is_not_ours() {
        let (template, job) = (json!({"name": "t"}), json!({"kind": "Job", "name": "j"}));
        let field = |spec| buffer(spec).unwrap_err().field;
        assert_eq!(field(json!({"replicas": 1})), "spec");
        assert_eq!(field(json!({"podTemplateRef": template})), "spec.podTemplateRef");
        assert_eq!(field(json!({"podTemplateRef": template, "scalableRef": job})), "spec.scalableRef");
        assert_eq!(field(json!({"scalableRef": job})), "spec.scalableRef.kind");
        let foreign = json!({"apiGroup": "example.com", "kind": "Deployment", "name": "d"});
        assert_eq!(field(json!({"scalableRef": foreign})), "spec.scalableRef.apiGroup");
        assert_eq!(buffer(json!({"provisioningStrategy": "example.com/standby"})), Ok(None));
    }
}
