//! The NodeClaim.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DURATION_OR_NEVER_PATTERN, DURATION_PATTERN, NodeClassRef, default_expiry};
use crate::api::karpenter::expression::{self, Expressions};
use crate::api::karpenter::status::ClaimStatus;
use crate::api::karpenter::syntax::Place;
use crate::api::karpenter::template::{self, ClaimResources, Constraints, Taints};
use crate::api::{Error, Within, duration};
use crate::model::{Claim, ClassRef, Generation};

/// The node that is wanted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "karpenter.sh",
    version = "v1",
    kind = "NodeClaim",
    category = "karpenter",
    status = "ClaimStatus",
    doc = "A request for one node. Deleting it drains the node and deletes the instance.",
    printcolumn(name = "Type", type_ = "string", json_path = r".metadata.labels.node\.kubernetes\.io/instance-type"),
    printcolumn(name = "Capacity", type_ = "string", json_path = r".metadata.labels.karpenter\.sh/capacity-type"),
    printcolumn(name = "Zone", type_ = "string", json_path = r".metadata.labels.topology\.kubernetes\.io/zone"),
    printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeName"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "ImageID", type_ = "string", json_path = ".status.imageID", priority = "1"),
    printcolumn(name = "ID", type_ = "string", json_path = ".status.providerID", priority = "1"),
    printcolumn(
        name = "NodePool",
        type_ = "string",
        json_path = r".metadata.labels.karpenter\.sh/nodepool",
        priority = "1"
    ),
    printcolumn(name = "NodeClass", type_ = "string", json_path = ".spec.nodeClassRef.name", priority = "1"),
    printcolumn(
        name = "Drifted",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Drifted")].status"#,
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot be changed"}]))]
pub struct NodeClaimSpec {
    node_class_ref: NodeClassRef,
    /// The values that the node's labels may take.
    #[schemars(required, transform = expression::v1_schema)]
    requirements: Expressions,
    resources: Option<ClaimResources>,
    /// Put on the node when it registers.
    taints: Taints,
    /// Put on the node for something else to lift. The node is initialized only once they are gone.
    startup_taints: Taints,
    /// The age at which the node is drained and deleted, or Never.
    #[serde(default = "default_expiry")]
    #[schemars(pattern(DURATION_OR_NEVER_PATTERN))]
    expire_after: String,
    /// How long a drain may take before pods are deleted regardless. Unset is for ever.
    #[schemars(pattern(DURATION_PATTERN))]
    termination_grace_period: Option<String>,
}

impl NodeClaimSpec {
    pub fn check(&self) -> Result<(), Error> {
        self.constraints().check(Place::Claim(Generation::V1))?;
        self.node_class_ref.check().within("nodeClassRef")
    }

    pub fn to_model(&self) -> Result<Claim, Error> {
        let mut template = self.constraints().to_model()?;
        template.settings.class = Some((&self.node_class_ref).into());
        template.termination = super::termination(&self.expire_after, self.termination_grace_period.as_deref())?;
        Ok(Claim { template, requests: ClaimResources::to_model(self.resources.as_ref())?, ..Claim::default() })
    }

    pub fn from_model(claim: &Claim) -> Self {
        let node = &claim.template;
        Self {
            node_class_ref: node.settings.class.as_ref().unwrap_or(&ClassRef::default()).into(),
            requirements: Some(expression::from_template(node, Generation::V1)),
            resources: Some((&claim.requests).into()),
            taints: template::from_taints(&node.taints),
            startup_taints: template::from_taints(&node.startup_taints),
            expire_after: super::format_or_never(node.termination.expire_after),
            termination_grace_period: node.termination.grace_period.map(duration::format),
        }
    }

    fn constraints(&self) -> Constraints<'_> {
        Constraints { requirements: &self.requirements, taints: &self.taints, startup_taints: &self.startup_taints }
    }
}
