//! Stand-ins for what runs in a management cluster: Cluster API's Machine controller, the kubeadm bootstrap provider, and
//! an infrastructure provider whose machines are simulated kubelets.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tenon::model::{Labels, Resources, keys};
use tenon::sim::{Cloud, Hardware};

use super::objects::{CLUSTER, NAMESPACE};

/// Each with its group and version. The infrastructure provider is on an older version, as many are.
pub const KINDS: [(&str, &str, &str); 7] = [
    ("Cluster", "cluster.x-k8s.io", "v1beta2"),
    ("MachineDeployment", "cluster.x-k8s.io", "v1beta2"),
    ("Machine", "cluster.x-k8s.io", "v1beta2"),
    ("KubeadmConfigTemplate", "bootstrap.cluster.x-k8s.io", "v1beta2"),
    ("KubeadmConfig", "bootstrap.cluster.x-k8s.io", "v1beta2"),
    ("SimMachineTemplate", "infrastructure.cluster.x-k8s.io", "v1alpha3"),
    ("SimMachine", "infrastructure.cluster.x-k8s.io", "v1alpha3"),
];
const PAUSE: Duration = Duration::from_millis(200);

/// The labels and taints that a node has registered with.
pub type Registration = (Labels, Value);

pub struct Controllers {
    pub management: Client,
    pub workload: Client,
    pub kubelets: Cloud,
    /// False where Cluster API's own manager runs.
    pub plays_core: bool,
    pub registrations: Mutex<Vec<Registration>>,
}

pub fn resource(kind: &str) -> ApiResource {
    let (_, group, version) = KINDS.iter().find(|(name, ..)| *name == kind).unwrap();
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

impl Controllers {
    /// A call that fails is made again in the next round.
    pub async fn run(self: Arc<Self>) {
        loop {
            self.round().await.ok();
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.management.clone(), NAMESPACE, &resource(kind))
    }

    async fn round(&self) -> kube::Result<()> {
        if self.api("Cluster").get(CLUSTER).await?.data["spec"]["paused"] == true {
            return Ok(());
        }
        let list = async |kind| self.api(kind).list(&Default::default()).await.map(|list| list.items);
        let (machines, configs, sims) =
            (list("Machine").await?, list("KubeadmConfig").await?, list("SimMachine").await?);
        for machine in &machines {
            let is_owned =
                |it: &&DynamicObject| it.owner_references().iter().any(|it| Some(&it.uid) == machine.uid().as_ref());
            let (config, sim) = (configs.iter().find(is_owned), sims.iter().find(is_owned));
            if let Some(config) = config.filter(|it| it.data["status"].is_null()) {
                let status =
                    json!({"dataSecretName": config.name_any(), "initialization": {"dataSecretCreated": true}});
                self.set_status("KubeadmConfig", config, status).await?;
            }
            if let Some(sim) = sim {
                self.provide_infrastructure(machine, config, sim).await?;
            }
            match machine.metadata.deletion_timestamp {
                _ if !self.plays_core => {}
                Some(_) => self.take_down(machine, config, sim).await?,
                None => self.bring_up(machine, config, sim).await?,
            }
        }
        Ok(())
    }

    async fn provide_infrastructure(
        &self,
        machine: &DynamicObject,
        config: Option<&DynamicObject>,
        sim: &DynamicObject,
    ) -> kube::Result<()> {
        let (name, spec) = (sim.name_any(), &sim.data["spec"]);
        if sim.metadata.deletion_timestamp.is_some() {
            self.kubelets.shut_down_guest(&name);
            return self.patch("SimMachine", sim, json!({"metadata": {"finalizers": null}})).await;
        }
        let has_data = machine.data["spec"]["bootstrap"]["dataSecretName"].is_string();
        let Some(config) = config.filter(|_| has_data && sim.data["status"].is_null()) else { return Ok(()) };
        match spec["outcome"].as_str() {
            Some("hangs") => Ok(()),
            Some("fails") => {
                let status = json!({"failureReason": "CreateError", "failureMessage": "the datastore is full"});
                self.set_status("SimMachine", sim, status).await
            }
            _ => {
                if spec["providerID"].is_null() {
                    let hardware = hardware(&name, spec["cpus"].as_i64().unwrap(), &config.data["spec"]);
                    let finalizers = ["example.com/simulated"];
                    let patch =
                        json!({"metadata": {"finalizers": finalizers}, "spec": {"providerID": hardware.provider_id}});
                    self.patch("SimMachine", sim, patch).await?;
                    self.registrations.lock().push((hardware.labels.clone(), json!(hardware.taints)));
                    self.kubelets.boot_guest(hardware);
                }
                self.set_status("SimMachine", sim, json!({"initialization": {"provisioned": true}})).await
            }
        }
    }

    async fn bring_up(
        &self,
        machine: &DynamicObject,
        config: Option<&DynamicObject>,
        sim: Option<&DynamicObject>,
    ) -> kube::Result<()> {
        let (Some(config), Some(sim)) = (config, sim) else { return Ok(()) };
        let (spec, status, reported) = (&machine.data["spec"], &machine.data["status"], &sim.data["status"]);
        if spec["bootstrap"]["dataSecretName"].is_null() {
            let bootstrap = json!({"dataSecretName": config.data["status"]["dataSecretName"]});
            self.patch("Machine", machine, json!({"spec": {"bootstrap": bootstrap}})).await
        } else if reported["failureMessage"].is_string() {
            self.set_status("Machine", machine, json!({"deprecated": {"v1beta1": reported}})).await
        } else if spec["providerID"].is_null() && reported["initialization"]["provisioned"] == true {
            self.patch("Machine", machine, json!({"spec": {"providerID": sim.data["spec"]["providerID"]}})).await
        } else if spec["providerID"].is_string() && status["nodeRef"].is_null() {
            let (nodes, name) = (self.nodes(), machine.name_any());
            let mut node = nodes.get(&name).await?;
            let taints = node.spec.get_or_insert_default().taints.get_or_insert_default();
            taints.retain(|taint| taint.key != keys::CLUSTER_API_UNINITIALIZED_TAINT);
            nodes.replace(&name, &Default::default(), &node).await?;
            self.set_status("Machine", machine, json!({"nodeRef": {"name": name}})).await
        } else {
            Ok(())
        }
    }

    /// In Cluster API's order: the infrastructure, the bootstrap config, and then the node.
    async fn take_down(
        &self,
        machine: &DynamicObject,
        config: Option<&DynamicObject>,
        sim: Option<&DynamicObject>,
    ) -> kube::Result<()> {
        let (name, params) = (machine.name_any(), Default::default());
        if let Some(kind) = sim.map(|_| "SimMachine").or(config.map(|_| "KubeadmConfig")) {
            return self.api(kind).delete(&name, &params).await.map(drop);
        }
        if self.nodes().get_opt(&name).await?.is_some() {
            self.nodes().delete(&name, &params).await?;
        }
        self.patch("Machine", machine, json!({"metadata": {"finalizers": null}})).await
    }

    fn nodes(&self) -> Api<k8s_openapi::api::core::v1::Node> {
        Api::all(self.workload.clone())
    }

    async fn patch(&self, kind: &str, object: &DynamicObject, patch: Value) -> kube::Result<()> {
        self.api(kind).patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    }

    pub async fn set_status(&self, kind: &str, object: &DynamicObject, status: Value) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"status": status}));
        self.api(kind).patch_status(&object.name_any(), &PatchParams::default(), &patch).await.map(drop)
    }
}

/// As kubeadm would register it, from a KubeadmConfig's `spec`.
fn hardware(name: &str, cpus: i64, config: &Value) -> Hardware {
    let registration = &config["joinConfiguration"]["nodeRegistration"];
    let flag = registration["kubeletExtraArgs"].as_array().unwrap().iter().find(|it| it["name"] == "node-labels");
    let given = flag.unwrap()["value"].as_str().unwrap().split(',').map(|entry| entry.split_once('=').unwrap());
    let own = [(keys::HOSTNAME, name), (keys::ARCH, "amd64"), (keys::OS, "linux")];
    let mut taints = registration["taints"].as_array().unwrap().clone();
    taints.push(json!({"key": keys::CLUSTER_API_UNINITIALIZED_TAINT, "effect": "NoSchedule"}));
    let capacity = Resources::from_iter([(keys::CPU, cpus * 1000), (keys::MEMORY, cpus << 31), (keys::PODS, 110)]);
    Hardware {
        name: name.into(),
        provider_id: format!("sim://{name}").into(),
        labels: given.chain(own).map(|(key, value)| (key.into(), value.into())).collect(),
        taints: serde_json::from_value(taints.into()).unwrap(),
        allocatable: capacity.clone(),
        capacity,
        devices: Vec::new(),
    }
}
