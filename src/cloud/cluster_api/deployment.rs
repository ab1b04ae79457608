//! A MachineDeployment that serves as a template, and the templates that it names in turn.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, NotUsed, Object};
use serde::Deserialize;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::keys;
use super::machine::{Machine, MachineSpec};

pub type MachineDeployment = Object<DeploymentSpec, NotUsed>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentSpec {
    pub cluster_name: String,
    pub replicas: u32,
    pub selector: LabelSelector,
    pub template: MachineTemplate,
    /// Holds back rollouts.
    paused: bool,
    rollout: Rollout,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct MachineTemplate {
    pub metadata: TemplateMetadata,
    pub spec: MachineSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TemplateMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Rollout {
    after: Option<Timestamp>,
}

/// All that a Machine is made from.
#[derive(Clone, Debug)]
pub struct Template {
    pub deployment: MachineDeployment,
    pub infrastructure: ObjectTemplate,
    /// `None` if the Machines boot from a fixed Secret.
    pub bootstrap: Option<ObjectTemplate>,
}

/// Such as a KubeadmConfigTemplate.
#[derive(Clone, Debug)]
pub struct ObjectTemplate {
    pub object: DynamicObject,
    /// The kind of its clones, such as KubeadmConfig.
    pub makes: ApiResource,
}

/// Those that were given to Karpenter's provider, or if there are none, those that were given to cluster-autoscaler.
pub fn given_to_autoscaler(mut deployments: Vec<MachineDeployment>) -> Vec<MachineDeployment> {
    let is_member = |it: &MachineDeployment| it.labels().contains_key(keys::KARPENTER_MEMBER);
    let has_members = deployments.iter().any(is_member);
    deployments.retain(|it| if has_members { is_member(it) } else { it.annotations().contains_key(keys::MAX_SIZE) });
    deployments.retain(|it| it.metadata.deletion_timestamp.is_none());
    deployments
}

impl DeploymentSpec {
    /// A hash of what Cluster API itself replaces Machines for. Machines store it, so it must never be computed
    /// differently.
    pub fn revision(&self) -> String {
        let MachineSpec { version, failure_domain, infrastructure_ref, bootstrap, .. } = &self.template.spec;
        let references = [Some(infrastructure_ref), bootstrap.config_ref.as_ref()];
        let references = references.map(|it| it.map(|it| [&it.api_group, &it.kind, &it.name]));
        let hashed = json!([version, failure_domain, references, bootstrap.data_secret_name]);
        format!("v1-{:016x}", xxh3_64(hashed.to_string().as_bytes()))
    }
}

/// The reason for which a Machine of this MachineDeployment is out of date, if it is.
pub fn drift(deployment: &MachineDeployment, machine: &Machine, now: Timestamp) -> Option<&'static str> {
    let spec = &deployment.spec;
    let created_at = machine.creation_timestamp()?.0;
    if spec.paused || [deployment.annotations(), machine.annotations()].iter().any(|it| it.contains_key(keys::PAUSED)) {
        None
    } else if machine.annotations().get(keys::REVISION) != Some(&spec.revision()) {
        Some("MachineTemplateDrift")
    } else {
        spec.rollout.after.filter(|after| created_at < *after && *after <= now).map(|_| "RolloutRequested")
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::Value;

    use super::*;

    /// A MachineDeployment `md` for kubeadm, with the patch merged into it.
    pub fn template(patch: &Value) -> Template {
        let reference = |group: &str, kind: &str| json!({"apiGroup": group, "kind": kind, "name": "one"});
        let mut deployment = json!({
            "metadata": {"name": "md", "namespace": "fleet", "annotations": {
                format!("{}cpu", keys::CAPACITY): "4", format!("{}memory", keys::CAPACITY): "16000Mi",
            }},
            "spec": {"clusterName": "prod", "template": {"spec": {
                "clusterName": "prod",
                "version": "v1.34.3",
                "bootstrap": {"configRef": reference("bootstrap.cluster.x-k8s.io", "KubeadmConfigTemplate")},
                "infrastructureRef": reference("infrastructure.cluster.x-k8s.io", "SomeMachineTemplate"),
            }}},
        });
        json_patch::merge(&mut deployment, patch);
        let object_template = |group: &str, kind: &str| {
            let makes = ApiResource::from_gvk(&kube::api::GroupVersionKind::gvk(group, "v1beta2", kind));
            ObjectTemplate { object: DynamicObject::new("one", &makes).data(json!({})), makes }
        };
        Template {
            deployment: serde_json::from_value(deployment).unwrap(),
            infrastructure: object_template("infrastructure.cluster.x-k8s.io", "SomeMachine"),
            bootstrap: Some(object_template("bootstrap.cluster.x-k8s.io", "KubeadmConfig")),
        }
    }

    #[test]
    fn a_machine_drifts_for_what_cluster_api_would_replace_it_for() {
        let revision = template(&json!({})).deployment.spec.revision();
        assert_eq!(revision, "v1-0453ca120335f5e7");
        let metadata = json!({"creationTimestamp": "2027-01-01T00:00:00Z", "annotations": {keys::REVISION: revision}});
        let machine = serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap();
        let of_machines = |spec: Value| json!({"template": {"spec": spec}});
        let changed = Some("MachineTemplateDrift");
        for (spec, expected) in [
            (json!({"replicas": 3, "template": {"metadata": {"labels": {"a": "b"}}}}), None),
            (of_machines(json!({"deletion": {"nodeDrainTimeoutSeconds": 5}})), None),
            (of_machines(json!({"version": "v1.35.0"})), changed),
            (of_machines(json!({"failureDomain": "b"})), changed),
            (of_machines(json!({"infrastructureRef": {"name": "two"}})), changed),
            (of_machines(json!({"bootstrap": {"configRef": {"name": "two"}}})), changed),
            (json!({"paused": true, "template": {"spec": {"version": "v1.35.0"}}}), None),
            (json!({"rollout": {"after": "2026-12-31T00:00:00Z"}}), None),
            (json!({"rollout": {"after": "2027-01-02T00:00:00Z"}}), Some("RolloutRequested")),
            (json!({"rollout": {"after": "2027-01-04T00:00:00Z"}}), None),
        ] {
            let deployment = template(&json!({"spec": spec})).deployment;
            assert_eq!(drift(&deployment, &machine, "2027-01-03T00:00:00Z".parse().unwrap()), expected, "{spec}");
        }
    }

    #[test]
    fn cluster_autoscalers_groups_serve_only_where_karpenter_was_given_none() {
        let [plain, sized, member] = [
            json!({"name": "plain"}),
            json!({"name": "sized", "annotations": {keys::MAX_SIZE: "3"}}),
            json!({"name": "member", "labels": {keys::KARPENTER_MEMBER: ""}}),
        ]
        .map(|metadata| template(&json!({"metadata": metadata})).deployment);
        let names = |all: Vec<_>| given_to_autoscaler(all).iter().map(ResourceExt::name_any).collect::<Vec<_>>();
        assert_eq!(names(vec![plain.clone(), sized.clone()]), ["sized"]);
        assert_eq!(names(vec![plain, sized, member]), ["member"]);
    }
}
