//! The objects that one launch creates: a Machine, and the clones of its templates.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde_json::json;

use super::deployment::{ObjectTemplate, Template, TemplateMetadata};
use super::machine::{self, Reference};
use super::{Config, keys, kubeadm, management};
use crate::cloud::LaunchRequest;
use crate::model::{self, InstanceType, Labels, Offering};

pub struct Blueprint {
    pub machine: NewObject,
    /// The bootstrap config, if there is one, and then the infrastructure machine.
    pub clones: Vec<NewObject>,
}

#[derive(Clone, Debug)]
pub struct NewObject {
    pub kind: ApiResource,
    pub object: DynamicObject,
}

impl Blueprint {
    pub fn new(
        config: &Config,
        request: &LaunchRequest,
        template: &Template,
        (instance_type, offering): (&InstanceType, &Offering),
    ) -> Self {
        let (name, deployment) = (machine::name_for(request), &template.deployment);
        let shared = shared_metadata(template);
        let mut bootstrap = template.bootstrap.as_ref().map(|it| clone(it, &name, &shared));
        if let Some(NewObject { object, .. }) = bootstrap.as_mut().filter(|it| kubeadm::is_config(&it.kind)) {
            let taints = chain(&offering.taints, request.all_taints()).unique_by(|it| (&it.key, it.effect));
            let labels = first_labels(request, instance_type, offering);
            kubeadm::register_with(&mut object.data["spec"], &labels, &taints.cloned().collect_vec());
        }
        let infrastructure = clone(&template.infrastructure, &name, &shared);

        let mut spec = deployment.spec.template.spec.clone();
        (spec.cluster_name, spec.provider_id) = (config.cluster_object.clone(), None);
        spec.infrastructure_ref = infrastructure.reference();
        spec.bootstrap.config_ref = bootstrap.as_ref().map(NewObject::reference);
        let own = [
            (keys::CLUSTER, config.cluster.to_string()),
            (keys::CLAIM, request.claim.to_string()),
            (keys::TOKEN, request.token.to_string()),
            (keys::OFFERING, machine::write_offering(&instance_type.offering_id(offering))),
            (keys::REVISION, deployment.spec.revision()),
        ];
        let kind = management::kind("Machine");
        let mut object = DynamicObject::new(&name, &kind).data(json!({"spec": spec}));
        *object.labels_mut() = shared.labels;
        *object.annotations_mut() = chain(shared.annotations, own.map(|(key, value)| (key.into(), value))).collect();
        // Cluster API would add it a moment later, and a Machine that was deleted before that would seem gone too early.
        object.finalizers_mut().push(keys::MACHINE_FINALIZER.into());
        Self { machine: NewObject { kind, object }, clones: chain(bootstrap, [infrastructure]).collect() }
    }

    pub fn objects(&self) -> impl Iterator<Item = &NewObject> {
        chain([&self.machine], &self.clones)
    }
}

impl NewObject {
    /// A MachineSet adopts only Machines that have no controller, so each of Tenon's has its Cluster for one.
    pub fn controlled_by(mut self, kind: &str, owner: &ObjectMeta) -> Self {
        self.object.owner_references_mut().push(OwnerReference {
            api_version: management::kind(kind).api_version,
            kind: kind.into(),
            name: owner.name.clone().unwrap_or_default(),
            uid: owner.uid.clone().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: None,
        });
        self
    }

    fn reference(&self) -> Reference {
        Reference { api_group: self.kind.group.clone(), kind: self.kind.kind.clone(), name: self.object.name_any() }
    }
}

/// What the Machine and its clones all carry. The MachineDeployment must not count them among its own.
fn shared_metadata(Template { deployment, .. }: &Template) -> TemplateMetadata {
    let (mut metadata, selector) = (deployment.spec.template.metadata.clone(), &deployment.spec.selector);
    let by_expression = selector.match_expressions.iter().flatten().map(|it| it.key.as_str());
    let by_label = selector.match_labels.iter().flat_map(BTreeMap::keys).map(String::as_str);
    for key in chain!(by_label, by_expression, keys::MEMBERSHIP_LABELS) {
        metadata.labels.remove(key);
    }
    metadata.labels.insert(keys::CLUSTER_NAME.into(), deployment.spec.cluster_name.clone());
    metadata.labels.insert(keys::DEPLOYMENT.into(), deployment.name_any());
    metadata
}

fn clone(ObjectTemplate { object, makes }: &ObjectTemplate, name: &str, shared: &TemplateMetadata) -> NewObject {
    let content = &object.data["spec"]["template"];
    let spec = Some(&content["spec"]).filter(|it| it.is_object()).cloned().unwrap_or_else(|| json!({}));
    let own: TemplateMetadata = serde_json::from_value(content["metadata"].clone()).unwrap_or_default();
    let origin = [
        (keys::CLONED_FROM_NAME.into(), object.name_any()),
        (keys::CLONED_FROM_KIND.into(), format!("{}Template.{}", makes.kind, makes.group)),
    ];
    let mut object = DynamicObject::new(name, makes).data(json!({"spec": spec}));
    *object.labels_mut() = chain(own.labels, shared.labels.clone()).collect();
    *object.annotations_mut() = chain!(own.annotations, shared.annotations.clone(), origin).collect();
    NewObject { kind: makes.clone(), object }
}

/// The labels that the node is to have from its first moment. The kubelet knows its platform better than the catalog.
fn first_labels(request: &LaunchRequest, instance_type: &InstanceType, offering: &Offering) -> Labels {
    let mut labels = instance_type.node_labels(offering);
    labels.extend(request.labels.clone());
    labels.retain(|key, value| match key.as_str() {
        model::keys::ARCH | model::keys::OS => false,
        model::keys::ZONE => value != model::keys::NO_ZONE,
        _ => true,
    });
    labels
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::super::catalog;
    use super::super::deployment::tests::template;
    use super::*;

    #[test]
    fn a_machine_has_all_of_its_template_but_what_would_make_it_the_deployments() {
        let labels = json!({"pool": "a", "tier": "b", "cluster.x-k8s.io/deployment-name": "md"});
        let template = template(&json!({"spec": {
            "selector": {"matchLabels": {"pool": "a", keys::CLUSTER_NAME: "prod"}},
            "template": {"metadata": {"labels": labels}, "spec": {"deletion": {"nodeDrainTimeoutSeconds": 5}}},
        }}));
        let (namespace, cluster_object) = ("fleet".into(), "prod".into());
        let config = Config { cluster: "a".into(), namespace, cluster_object, provision_timeout: SignedDuration::MAX };
        let request = LaunchRequest { claim: "default-x".into(), token: "1".into(), ..LaunchRequest::default() };
        let it = catalog::instance_type(&template).unwrap();
        let blueprint = Blueprint::new(&config, &request, &template, (&it, &it.offerings[0]));

        let name = machine::name_for(&request);
        for NewObject { object, .. } in blueprint.objects() {
            assert_eq!(object.name_any(), name);
            assert_eq!(object.labels().keys().collect_vec(), [keys::CLUSTER_NAME, keys::DEPLOYMENT, "tier"]);
        }
        let spec = &blueprint.machine.object.data["spec"];
        assert_eq!((&spec["version"], &spec["deletion"]["nodeDrainTimeoutSeconds"]), (&json!("v1.34.3"), &json!(5)));
        let reference = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "SomeMachine", "name": name});
        assert_eq!(spec["infrastructureRef"], reference);
        let origin = &blueprint.clones[0].object.annotations()[keys::CLONED_FROM_KIND];
        assert_eq!(origin, "KubeadmConfigTemplate.bootstrap.cluster.x-k8s.io");
    }
}
