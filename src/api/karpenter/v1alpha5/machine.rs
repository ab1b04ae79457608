//! The Machine.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TemplateRef;
use super::kubelet::Kubelet;
use crate::api::karpenter::expression::{self, Expressions};
use crate::api::karpenter::status::ClaimStatus;
use crate::api::karpenter::syntax::Place;
use crate::api::karpenter::template::{self, ClaimResources, Constraints, Taints};
use crate::api::{Error, Within, decode, json};
use crate::model::{Claim, Generation, NodeTemplate, Settings};

/// The node that is wanted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "karpenter.sh",
    version = "v1alpha5",
    kind = "Machine",
    category = "karpenter",
    status = "ClaimStatus",
    doc = "A request for one node. Deleting it drains the node and deletes the instance.",
    printcolumn(name = "Type", type_ = "string", json_path = r".metadata.labels.node\.kubernetes\.io/instance-type"),
    printcolumn(name = "Zone", type_ = "string", json_path = r".metadata.labels.topology\.kubernetes\.io/zone"),
    printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeName"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Capacity",
        type_ = "string",
        json_path = r".metadata.labels.karpenter\.sh/capacity-type",
        priority = "1"
    ),
    printcolumn(
        name = "Provisioner",
        type_ = "string",
        json_path = r".metadata.labels.karpenter\.sh/provisioner-name",
        priority = "1"
    ),
    printcolumn(name = "Template", type_ = "string", json_path = ".spec.machineTemplateRef.name", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct MachineSpec {
    /// The values that the node's labels may take.
    #[schemars(transform = expression::v1alpha5_schema)]
    requirements: Expressions,
    resources: Option<ClaimResources>,
    /// Put on the node when it registers.
    taints: Taints,
    /// Put on the node for something else to lift. The node is initialized only once they are gone.
    startup_taints: Taints,
    machine_template_ref: Option<TemplateRef>,
    kubelet: Option<Kubelet>,
}

impl MachineSpec {
    pub fn check(&self) -> Result<(), Error> {
        self.constraints().check(Place::Claim(Generation::V1Alpha5))?;
        self.kubelet.iter().try_for_each(Kubelet::check).within("kubelet")
    }

    pub fn to_model(&self) -> Result<Claim, Error> {
        let settings = Settings {
            class: self.machine_template_ref.as_ref().map(Into::into),
            kubelet: self.kubelet.as_ref().map(json::encode),
            ..Settings::default()
        };
        Ok(Claim {
            template: NodeTemplate { settings, termination: super::termination(), ..self.constraints().to_model()? },
            requests: ClaimResources::to_model(self.resources.as_ref())?,
            ..Claim::default()
        })
    }

    pub fn from_model(claim: &Claim) -> Self {
        let node = &claim.template;
        Self {
            requirements: Some(expression::from_template(node, Generation::V1Alpha5)),
            resources: Some((&claim.requests).into()),
            taints: template::from_taints(&node.taints),
            startup_taints: template::from_taints(&node.startup_taints),
            machine_template_ref: node.settings.class.as_ref().map(Into::into),
            kubelet: node.settings.kubelet.as_ref().and_then(|kubelet| decode(kubelet).ok()),
        }
    }

    fn constraints(&self) -> Constraints<'_> {
        Constraints { requirements: &self.requirements, taints: &self.taints, startup_taints: &self.startup_taints }
    }
}
