//! The NodePool.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{DURATION_OR_NEVER_PATTERN, DURATION_PATTERN, Disruption, NodeClassRef, default_expiry};
use crate::api::karpenter::expression::{self, Expressions};
use crate::api::karpenter::status::StoredCondition;
use crate::api::karpenter::syntax::{self, Place};
use crate::api::karpenter::template::{self, Constraints, MOST_WEIGHT, Taints};
use crate::api::meta::StringMap;
use crate::api::quantity::ResourceList;
use crate::api::{Error, Within, ensure};
use crate::model::{Generation, NodeTemplate, Pool, keys};

const MOST_LABELS: usize = 100;

/// The nodes that may be launched, and when they are removed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "karpenter.sh",
    version = "v1",
    kind = "NodePool",
    category = "karpenter",
    status = "NodePoolStatus",
    doc = "A pool of nodes that are launched for pending pods, or kept at a fixed count.",
    scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.nodes"),
    printcolumn(name = "NodeClass", type_ = "string", json_path = ".spec.template.spec.nodeClassRef.name"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight", priority = "1"),
    printcolumn(name = "CPU", type_ = "string", json_path = ".status.resources.cpu", priority = "1"),
    printcolumn(name = "Memory", type_ = "string", json_path = ".status.resources.memory", priority = "1")
)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.replicas) == has(oldSelf.replicas)", "fieldPath": ".replicas",
        "message": "cannot be added to or removed from an existing pool"},
    {"rule": "!has(self.replicas) || !has(self.weight)", "fieldPath": ".weight",
        "message": "cannot be set with replicas"},
    {"rule": "!has(self.replicas) || !has(self.limits) || self.limits.all(name, name == 'nodes')",
        "fieldPath": ".limits", "message": "only nodes can be limited with replicas"},
]))]
pub struct NodePoolSpec {
    pub template: Template,
    #[serde(default)]
    pub disruption: Disruption,
    /// Caps on the summed capacity of the pool's nodes, and under `nodes` on their count.
    pub limits: Option<ResourceList>,
    /// Heavier pools are tried first. Unset counts as 0.
    #[schemars(range(min = 1, max = MOST_WEIGHT))]
    pub weight: Option<i32>,
    /// Keeps this many nodes, whatever the demand.
    #[schemars(range(min = 0))]
    pub replicas: Option<i64>,
}

/// What each node is to be.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    pub metadata: Option<TemplateMetadata>,
    pub spec: NodeSpec,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Put on every node. Pods may select them.
    #[schemars(extend("maxProperties" = MOST_LABELS))]
    pub labels: Option<StringMap>,
    /// Put on every node.
    pub annotations: Option<StringMap>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeSpec {
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.group == oldSelf.group && self.kind == oldSelf.kind",
        "message": "group and kind cannot be changed",
    }]))]
    pub node_class_ref: NodeClassRef,
    /// The values that a node's labels may take.
    #[schemars(required, transform = expression::v1_schema)]
    pub requirements: Expressions,
    /// Put on every node. Only pods that tolerate them get a node from this pool.
    pub taints: Taints,
    /// Put on every node for something else to lift. Pods need not tolerate them.
    pub startup_taints: Taints,
    /// The age at which a node is drained and deleted, or Never.
    #[serde(default = "default_expiry")]
    #[schemars(pattern(DURATION_OR_NEVER_PATTERN))]
    pub expire_after: String,
    /// How long a drain may take before pods are deleted regardless. Unset is for ever.
    #[schemars(pattern(DURATION_PATTERN))]
    pub termination_grace_period: Option<String>,
}

/// What the pool has launched, and whether it can launch more.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolStatus {
    /// The summed capacity of the pool's nodes.
    pub resources: Option<ResourceList>,
    /// How many nodes the pool has.
    #[schemars(extend("default" = 0))]
    pub nodes: Option<i64>,
    pub conditions: Option<Vec<StoredCondition>>,
    /// Not written.
    pub node_class_observed_generation: Option<i64>,
}

impl NodePoolSpec {
    pub fn to_model(&self) -> Result<Pool, Error> {
        let (disruption, empty_ttl) = self.disruption.to_model().within("disruption")?;
        let mut pool = Pool {
            template: self.template.to_model().within("template")?,
            limits: template::limits(self.limits.as_ref()).within("limits")?,
            weight: template::weight(self.weight, MOST_WEIGHT)?,
            empty_ttl,
            disruption,
            ..Pool::default()
        };
        if let Some(replicas) = self.replicas {
            ensure(replicas >= 0, "replicas", "must not be negative")?;
            ensure(self.weight.is_none(), "weight", "cannot be set with replicas")?;
            ensure(
                pool.limits.keys().all(|name| name == keys::NODES),
                "limits",
                "only nodes can be limited with replicas",
            )?;
            pool.replicas = Some(replicas.try_into().unwrap_or(u32::MAX));
            (pool.empty_ttl, pool.disruption.consolidation) = (None, None);
        }
        Ok(pool)
    }
}

impl Template {
    fn to_model(&self) -> Result<NodeTemplate, Error> {
        let mut node = self.spec.to_model().within("spec")?;
        if let Some(TemplateMetadata { labels, annotations }) = &self.metadata {
            template::add_metadata(&mut node, labels, annotations, Generation::V1).within("metadata")?;
            ensure(
                node.labels.len() <= MOST_LABELS,
                "metadata.labels",
                format_args!("may have at most {MOST_LABELS}"),
            )?;
        }
        let NodeClassRef { group, kind, name } = &self.spec.node_class_ref;
        let periods =
            [node.termination.expire_after, node.termination.grace_period].map(|set| set.map(|it| it.as_secs()));
        node.fingerprint = Some(template::fingerprint(&node, json!([group, kind, name, periods])));
        let class_label = format!("{group}/{}", kind.to_lowercase());
        if syntax::qualified_name(&class_label).and(syntax::label_value(name)).is_ok() {
            node.labels.insert(class_label.into(), name.into());
        }
        Ok(node)
    }
}

impl NodeSpec {
    fn to_model(&self) -> Result<NodeTemplate, Error> {
        let constraints = Constraints {
            requirements: &self.requirements,
            taints: &self.taints,
            startup_taints: &self.startup_taints,
        };
        constraints.check(Place::Pool(Generation::V1))?;
        self.node_class_ref.check().within("nodeClassRef")?;
        let mut node = constraints.to_model()?;
        node.settings.class = Some((&self.node_class_ref).into());
        node.termination = super::termination(&self.expire_after, self.termination_grace_period.as_deref())?;
        Ok(node)
    }
}
