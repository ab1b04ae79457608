//! What a management cluster holds before Tenon comes, and pools that use it.

use serde_json::{Value, json};

use super::controllers::resource;
use crate::support::manifest::{Manifest, object};

pub const NAMESPACE: &str = "fleet";
pub const CLUSTER: &str = "prod";
pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
pub const PRICE: &str = "cluster.x-k8s.io/machine-current-price";

pub fn in_fleet(kind: &str, name: &str) -> Manifest {
    object(&resource(kind).api_version, kind, name).with(json!({"metadata": {"namespace": NAMESPACE}}))
}

/// Takes any object, and says as a provider's CRD does which version keeps Cluster API's contract.
pub fn open_crd(kind: &str) -> Manifest {
    let it = resource(kind);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let subresources = if kind.ends_with("Template") { json!({}) } else { json!({"status": {}}) };
    let version =
        json!({"name": it.version, "served": true, "storage": true, "schema": schema, "subresources": subresources});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{}.{}", it.plural, it.group))
        .with(json!({"metadata": {"labels": {"cluster.x-k8s.io/v1beta2": it.version}}}))
        .spec(json!({"group": it.group, "scope": "Namespaced", "names": {"kind": kind, "plural": it.plural}, "versions": [version]}))
}

fn reference(kind: &str, name: &str) -> Value {
    json!({"apiGroup": resource(kind).group, "kind": kind, "name": name})
}

/// With a Machine of its control plane, without which Cluster API neither drains nor deletes nodes.
pub fn cluster() -> [Manifest; 3] {
    let labels = json!({CLUSTER_LABEL: CLUSTER, "cluster.x-k8s.io/control-plane": ""});
    let registration = json!({"kubeletExtraArgs": [{"name": "node-labels", "value": "rack=1"}]});
    [
        in_fleet("Cluster", CLUSTER).spec(json!({"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443}})),
        in_fleet("Machine", "control-plane").with(json!({"metadata": {"labels": labels}})).spec(json!({
            "clusterName": CLUSTER,
            "bootstrap": {"dataSecretName": "none"},
            "infrastructureRef": reference("SimMachine", "control-plane"),
        })),
        in_fleet("KubeadmConfigTemplate", "worker")
            .spec(json!({"template": {"spec": {"joinConfiguration": {"nodeRegistration": registration}}}})),
    ]
}

/// An infrastructure template, whose status tells its size, and its MachineDeployment as cluster-autoscaler takes it.
/// The outcome is `works`, `fails` or `hangs`.
pub fn template(name: &str, cpus: u32, outcome: &str, annotations: &Value) -> [Manifest; 2] {
    let labels = json!({CLUSTER_LABEL: CLUSTER, "cluster.x-k8s.io/deployment-name": name});
    let machine = json!({
        "clusterName": CLUSTER,
        "version": "v1.34.3",
        "bootstrap": {"configRef": reference("KubeadmConfigTemplate", "worker")},
        "infrastructureRef": reference("SimMachineTemplate", name),
    });
    let template = json!({"metadata": {"labels": labels}, "spec": machine});
    [
        in_fleet("SimMachineTemplate", name)
            .spec(json!({"template": {"spec": {"cpus": cpus, "outcome": outcome}}}))
            .with(json!({"status": {"capacity": {"cpu": cpus.to_string(), "memory": format!("{}Gi", 2 * cpus)}}})),
        in_fleet("MachineDeployment", name)
            .spec(json!({"clusterName": CLUSTER, "replicas": 0, "selector": {"matchLabels": labels}, "template": template}))
            .spec(json!({"template": {"metadata": {"labels": {"tier": "workers"}}}}))
            .annotated(MAX_SIZE, "10")
            .with(json!({"metadata": {"annotations": annotations}})),
    ]
}

/// Would adopt each of Tenon's Machines that it could, and delete it as one too many.
pub fn greedy_machine_set() -> Manifest {
    let [_, deployment] = template("small", 2, "works", &json!({}));
    let selector = json!({"matchLabels": {"tier": "workers"}});
    object("cluster.x-k8s.io/v1beta2", "MachineSet", "greedy")
        .with(json!({"metadata": {"namespace": NAMESPACE, "labels": {CLUSTER_LABEL: CLUSTER}}}))
        .spec(json!({"clusterName": CLUSTER, "replicas": 0, "selector": selector, "template": deployment.0["spec"]["template"]}))
}

pub fn of_default_class(pool: Manifest) -> Manifest {
    let class = json!({"group": "karpenter.cluster.x-k8s.io", "kind": "ClusterAPINodeClass", "name": "default"});
    pool.node_spec(json!({"nodeClassRef": class}))
}
