//! Reading and editing what is in the cluster.

use std::fmt::Debug;

use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tenon::model::Labels;

use super::World;

pub fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.map(|(key, value)| (key.into(), value.into())).into()
}

impl World {
    /// From every namespace, sorted by name.
    pub async fn list<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned>(&self) -> Vec<K> {
        Api::all(self.client()).list(&ListParams::default()).await.unwrap().items
    }

    pub async fn nodes(&self) -> Vec<Node> {
        self.list().await
    }

    pub async fn node(&self, name: &str) -> Option<Node> {
        Api::all(self.client()).get_opt(name).await.unwrap()
    }

    /// Those with the label `app: <app>`.
    pub async fn pods(&self, app: &str) -> Vec<Pod> {
        Api::all(self.client()).list(&ListParams::default().labels(&format!("app={app}"))).await.unwrap().items
    }

    /// As JSON, so that tests see the stored format and not Tenon's reading of it.
    pub async fn machines(&self) -> Vec<Value> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("karpenter.sh", "v1alpha5", "Machine"));
        let machines = Api::<DynamicObject>::all_with(self.client(), &kind).list(&ListParams::default()).await;
        machines.unwrap().iter().map(|machine| json!(machine)).collect()
    }

    /// The messages of Tenon's events about objects whose names start with `prefix`.
    pub async fn events(&self, prefix: &str) -> Vec<String> {
        let events = self.list::<Event>().await.into_iter().filter(|event| {
            event.reporting_component.as_ref().is_some_and(|component| component.contains("tenon"))
                && event.involved_object.name.as_ref().is_some_and(|name| name.starts_with(prefix))
        });
        events.filter_map(|event| event.message).collect()
    }

    /// A JSON merge patch.
    pub async fn patch_node(&self, name: &str, patch: Value) {
        Api::<Node>::all(self.client()).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// Returns without waiting for the object to go.
    pub async fn delete(&self, kind: &str, name: &str) {
        self.kubectl(&["delete", "--wait=false", kind, name]).await;
    }

    pub async fn scale(&self, deployment: &str, replicas: u32) {
        self.kubectl(&["scale", "deployment", deployment, &format!("--replicas={replicas}")]).await;
    }

    /// Takes Tenon's rights on a resource out of its ClusterRole.
    pub async fn revoke(&self, resource: &str) {
        let mut role = self.object_that("clusterroles", "tenon", "exists", |_| true).await;
        let rules = role["rules"].as_array_mut().unwrap();
        rules.iter_mut().for_each(|rule| rule["resources"].as_array_mut().unwrap().retain(|it| it != resource));
        rules.retain(|rule| rule["resources"] != json!([]));
        self.control_plane().kubectl(&["replace", "--filename=-"], &role.to_string()).await.unwrap();
    }

    pub async fn untaint(&self, node: &str, key: &str) {
        self.kubectl(&["taint", "node", node, &format!("{key}-")]).await;
    }
}

pub trait NodeExt {
    fn label(&self, key: &str) -> Option<&str>;
    fn has_taint(&self, key: &str) -> bool;
    fn is_cordoned(&self) -> bool;
}

impl NodeExt for Node {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    fn has_taint(&self, key: &str) -> bool {
        self.spec.iter().flat_map(|spec| &spec.taints).flatten().any(|taint| taint.key == key)
    }

    fn is_cordoned(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
    }
}

pub trait PodExt {
    fn node(&self) -> Option<&str>;
    fn is_terminating(&self) -> bool;
    fn is_unschedulable(&self) -> bool;
    /// Ready, and not terminating.
    fn is_running(&self) -> bool;
}

impl PodExt for Pod {
    fn node(&self) -> Option<&str> {
        self.spec.as_ref()?.node_name.as_deref()
    }

    fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn is_unschedulable(&self) -> bool {
        has_condition(self, "PodScheduled", "False")
    }

    fn is_running(&self) -> bool {
        !self.is_terminating() && has_condition(self, "Ready", "True")
    }
}

fn has_condition(pod: &Pod, condition: &str, status: &str) -> bool {
    pod.status.iter().flat_map(|it| &it.conditions).flatten().any(|it| it.type_ == condition && it.status == status)
}
