//! Short ways to write manifests. Anything more is merged in as JSON.

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Manifest(pub Value);

pub fn object(api_version: &str, kind: &str, name: &str) -> Manifest {
    Manifest(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

pub fn provisioner(name: &str) -> Manifest {
    object("karpenter.sh/v1alpha5", "Provisioner", name).spec(json!({}))
}

/// Has the label `app: <name>`.
pub fn pod(name: &str, cpu: &str) -> Manifest {
    let container = json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}});
    object("v1", "Pod", name).with(json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}))
}

pub fn disruption_budget(app: &str, min_available: u32) -> Manifest {
    object("policy/v1", "PodDisruptionBudget", app)
        .spec(json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}}))
}

impl Manifest {
    /// Merges as a JSON merge patch does.
    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0, &patch);
        self
    }

    pub fn spec(self, spec: Value) -> Self {
        self.with(json!({"spec": spec}))
    }

    /// Makes this pod ask for a resource, as a request and a limit.
    pub fn needing(mut self, resource: &str, amount: &str) -> Self {
        let resources = json!({"requests": {resource: amount}, "limits": {resource: amount}});
        json_patch::merge(&mut self.0["spec"]["containers"][0]["resources"], &resources);
        self
    }

    /// Makes this pod select a node label.
    pub fn selecting(self, key: &str, value: &str) -> Self {
        self.spec(json!({"nodeSelector": {key: value}}))
    }

    /// A Deployment of this pod.
    pub fn replicas(self, replicas: u32) -> Self {
        self.workload("Deployment").spec(json!({"replicas": replicas}))
    }

    /// A Job of this pod, which fails if the pod does.
    pub fn once(self) -> Self {
        let job = self.spec(json!({"restartPolicy": "Never"})).workload("Job");
        job.with(json!({"apiVersion": "batch/v1", "spec": {"selector": null, "backoffLimit": 0}}))
    }

    /// A DaemonSet of this pod.
    pub fn on_every_node(self) -> Self {
        self.workload("DaemonSet")
    }

    fn workload(self, kind: &str) -> Self {
        let (metadata, spec) = (&self.0["metadata"], &self.0["spec"]);
        let template = json!({
            "metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]},
            "spec": spec,
        });
        object("apps/v1", kind, metadata["name"].as_str().unwrap()).with(json!({
            "metadata": {"namespace": metadata["namespace"]},
            "spec": {"selector": {"matchLabels": {"app": metadata["labels"]["app"]}}, "template": template},
        }))
    }
}
