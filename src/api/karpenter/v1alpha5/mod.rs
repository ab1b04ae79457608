//! `karpenter.sh/v1alpha5`: Provisioner and Machine.

mod kubelet;
mod machine;
mod provisioner;

pub use kubelet::Kubelet;
pub use machine::{Machine, MachineSpec};
pub use provisioner::{Provisioner, ProvisionerSpec, ProvisionerStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::meta;
use crate::model::{ClassRef, TerminationPolicy};

/// Names the provider's configuration object.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateRef {
    api_version: Option<String>,
    kind: Option<String>,
    name: String,
}

impl From<&TemplateRef> for ClassRef {
    fn from(reference: &TemplateRef) -> Self {
        let api_version = reference.api_version.as_deref().unwrap_or_default();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group: meta::non_empty(Some(group)),
            version: meta::non_empty(Some(version)),
            kind: meta::non_empty(reference.kind.as_deref()),
            name: reference.name.as_str().into(),
        }
    }
}

impl From<&ClassRef> for TemplateRef {
    fn from(class: &ClassRef) -> Self {
        let parts: Vec<_> = [class.group.as_deref(), class.version.as_deref()].into_iter().flatten().collect();
        Self {
            api_version: (!parts.is_empty()).then(|| parts.join("/")),
            kind: class.kind.as_deref().map(str::to_owned),
            name: class.name.to_string(),
        }
    }
}

fn termination() -> TerminationPolicy {
    TerminationPolicy { honors_legacy_marks: true, ..TerminationPolicy::default() }
}
