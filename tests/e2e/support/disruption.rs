//! Nodes that are too large for their pods, and ways to see what became of them.

use kube::ResourceExt;
use serde_json::{Value, json};
use tenon::model::keys;

use super::manifest::{Manifest, object, pod, provisioner};
use super::resources::node_pool;
use super::{PodExt, World};

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Pools of both generations put this label on their nodes, with the pool's name.
const POOL: &str = "example.com/pool";

fn types(types: &[&str]) -> Value {
    json!({"requirements": [{"key": keys::INSTANCE_TYPE, "operator": "In", "values": types}]})
}

/// A NodePool that launches `large` nodes and leaves them alone.
pub fn wasteful(name: &str) -> Manifest {
    node_pool(name)
        .node_spec(types(&["large"]))
        .spec(json!({"template": {"metadata": {"labels": {POOL: name}}}, "disruption": {"consolidateAfter": "Never"}}))
}

/// The same pool, once it may consolidate onto `small` nodes.
pub fn thrifty(name: &str) -> Manifest {
    wasteful(name).node_spec(types(&["small", "large"])).disruption(json!({"consolidateAfter": "0s"}))
}

pub fn wasteful_provisioner(name: &str) -> Manifest {
    provisioner(name).spec(types(&["large"])).spec(json!({"labels": {POOL: name}}))
}

pub fn thrifty_provisioner(name: &str) -> Manifest {
    wasteful_provisioner(name).spec(types(&["small", "large"])).spec(json!({"consolidation": {"enabled": true}}))
}

/// A small pod for the pool of the same name.
pub fn tenant(name: &str) -> Manifest {
    pod(name, "500m").selecting(POOL, name)
}

impl Manifest {
    /// Merges into a NodePool's `spec.disruption`.
    pub fn disruption(self, disruption: Value) -> Self {
        self.spec(json!({"disruption": disruption}))
    }

    pub fn annotated(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }
}

impl World {
    /// Waits until the app's one pod runs on an initialized node, and returns the node's name.
    pub async fn settled_host_of(&self, app: &str) -> String {
        let node = self.host_of(app).await;
        self.node_that(&node, "is initialized", |node| node.labels().contains_key(keys::INITIALIZED)).await;
        node
    }

    /// The names of the app's pods that run on the node.
    pub async fn serving_on(&self, app: &str, node: &str) -> Vec<String> {
        let pods = self.pods(app).await.into_iter().filter(|pod| pod.is_running() && pod.node() == Some(node));
        pods.map(|pod| pod.name_any()).collect()
    }

    pub async fn forbid_updates(&self, kind: &str, name: &str, message: &str) {
        self.forbid("UPDATE", &format!("{kind}s"), name, message).await;
        let probe = ["label", kind, name, "probe=1", "--dry-run=server"];
        self.eventually("the policy holds", async || self.control_plane().kubectl(&probe, "").await.is_err()).await;
    }

    pub async fn forbid_eviction(&self, pod: &str, message: &str) {
        self.forbid("CREATE", "pods/eviction", pod, message).await;
        let path = format!("/api/v1/namespaces/default/pods/{pod}/eviction?dryRun=All");
        let (probe, eviction) = (["create", "--raw", &path, "--filename=-"], object("policy/v1", "Eviction", pod));
        let is_refused = async || {
            let outcome = self.control_plane().kubectl(&probe, &eviction.0.to_string()).await;
            outcome.is_err_and(|error| format!("{error:#}").contains(message))
        };
        self.eventually("the policy holds", is_refused).await;
    }

    /// By an admission policy and a binding, both named `forbid`.
    async fn forbid(&self, operation: &str, resource: &str, name: &str, message: &str) {
        let group = "admissionregistration.k8s.io/v1";
        let rule = json!({
            "apiGroups": [""], "apiVersions": ["v1"], "operations": [operation],
            "resources": [resource], "resourceNames": [name],
        });
        let refusal = json!({"expression": "false", "message": message});
        let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [refusal]});
        let binding = json!({"policyName": "forbid", "validationActions": ["Deny"]});
        let binding = object(group, "ValidatingAdmissionPolicyBinding", "forbid").spec(binding);
        self.apply([object(group, "ValidatingAdmissionPolicy", "forbid").spec(policy), binding]).await;
    }

    pub fn claim_of(&self, node: &str) -> String {
        self.cloud().instances().iter().find(|instance| instance.id == node).unwrap().claim.to_string()
    }
}
