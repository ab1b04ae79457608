//! A kubelet's duties to its Node: register it, report its status and renew its Lease. It also publishes the node's
//! devices, as their drivers would.

use std::convert::Infallible;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::resource::v1::ResourceSlice;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference, Time};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use super::{Behaviour, Health};
use crate::api::device::DeviceDocument;
use crate::api::quantity::from_resources;
use crate::api::taint::Taint;
use crate::model::{DeviceSet, Labels, Name, Resources};

const HEARTBEAT: Duration = Duration::from_secs(10);
const LEASE_SECONDS: u32 = 40;
/// Kubernetes' limit.
const DEVICES_PER_SLICE: usize = 128;
const RETRY: Duration = Duration::from_secs(1);

/// What a machine knows of itself when it boots.
pub struct Hardware {
    pub name: Name,
    pub provider_id: Name,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub devices: Vec<DeviceSet>,
}

pub struct Kubelet {
    nodes: Api<Node>,
    leases: Api<Lease>,
    slices: Api<ResourceSlice>,
    /// Its labels and devices are those not yet published. Like a real kubelet, this one restores no label.
    hardware: Hardware,
    behaviour: watch::Receiver<Behaviour>,
    health: watch::Receiver<Health>,
    reported: Option<(Health, Time)>,
    node: Option<OwnerReference>,
}

impl Kubelet {
    pub fn new(
        client: Client,
        hardware: Hardware,
        behaviour: watch::Receiver<Behaviour>,
        health: watch::Receiver<Health>,
    ) -> Self {
        let (nodes, leases) = (Api::all(client.clone()), Api::namespaced(client.clone(), "kube-node-lease"));
        Self { nodes, leases, slices: Api::all(client), hardware, behaviour, health, reported: None, node: None }
    }

    /// Ends when the sender of its health is dropped.
    pub async fn run(mut self) {
        let mut power = self.health.clone();
        tokio::select! {
            biased;
            _ = power.wait_for(|_| false) => {}
            _ = self.serve() => {}
        }
    }

    async fn serve(&mut self) -> Result<Infallible, watch::error::RecvError> {
        let boot_delay = self.behaviour.borrow().boot_delay;
        sleep(boot_delay).await;
        self.behaviour.wait_for(|it| !it.hold_pending && !it.hold_boot).await?;
        let mut failing = false;
        loop {
            // A Node that was deleted stays deleted: a kubelet registers once.
            let error = self.report().await.err().filter(
                |error| !matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.is_not_found()),
            );
            if let Some(error) = error.as_ref().filter(|_| !failing) {
                warn!(node = %self.hardware.name, "the kubelet cannot report and keeps trying: {error}");
            }
            failing = error.is_some();
            tokio::select! {
                () = sleep(if failing { RETRY } else { HEARTBEAT }) => {}
                changed = self.behaviour.changed() => changed?,
                changed = self.health.changed() => changed?,
            }
        }
    }

    async fn report(&mut self) -> anyhow::Result<()> {
        let health = *self.health.borrow_and_update();
        let (status, labels) = (self.status(health), self.labels_due());
        let name = self.hardware.name.as_str();
        if self.node.is_none() {
            self.node = self.register(&labels, status).await?.owner_ref(&());
        } else {
            if !labels.is_empty() {
                let patch = Patch::Merge(json!({"metadata": {"labels": labels}}));
                self.nodes.patch(name, &PatchParams::default(), &patch).await?;
            }
            self.nodes
                .patch_status(name, &PatchParams::default(), &Patch::Strategic(json!({"status": status})))
                .await?;
        }
        self.hardware.labels.retain(|key, _| !labels.contains_key(key));
        if health != Health::Unreachable {
            self.renew_lease().await?;
        }
        if !self.behaviour.borrow().hold_devices {
            self.publish_devices().await?;
        }
        Ok(())
    }

    async fn publish_devices(&mut self) -> kube::Result<()> {
        let node = &self.hardware.name;
        for (driver, sets) in self.hardware.devices.iter().into_group_map_by(|it| &it.device.driver) {
            let each = sets.into_iter().flat_map(|set| vec![json!(DeviceDocument::from(set)); set.count as usize]);
            let device = |(index, it): (usize, Value)| json!({"name": format!("device-{index}"), "attributes": it["attributes"], "capacity": it["capacity"]});
            let devices = each.enumerate().map(device).collect_vec();
            let pool =
                json!({"name": node, "generation": 1, "resourceSliceCount": devices.len().div_ceil(DEVICES_PER_SLICE)});
            for (index, devices) in devices.chunks(DEVICES_PER_SLICE).enumerate() {
                let name = format!("{node}-{driver}-{index}");
                let slice = json!({
                    "apiVersion": "resource.k8s.io/v1",
                    "kind": "ResourceSlice",
                    "metadata": {"name": name, "ownerReferences": [self.node]},
                    "spec": {"driver": driver, "nodeName": node, "pool": pool, "devices": devices},
                });
                self.slices.patch(&name, &PatchParams::apply("driver").force(), &Patch::Apply(slice)).await?;
            }
        }
        self.hardware.devices.clear();
        Ok(())
    }

    async fn register(&self, labels: &Labels, status: Value) -> anyhow::Result<Node> {
        let Hardware { name, provider_id, taints, .. } = &self.hardware;
        let node = serde_json::from_value(json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"providerID": provider_id, "taints": taints},
            "status": status,
        }))?;
        Ok(match self.nodes.create(&PostParams::default(), &node).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => self.nodes.get(name).await?,
            outcome => outcome?,
        })
    }

    async fn renew_lease(&self) -> kube::Result<Lease> {
        let name = &self.hardware.name;
        let now = MicroTime(Timestamp::now());
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name, "ownerReferences": [self.node]},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now},
        });
        self.leases.patch(name, &PatchParams::apply("kubelet").force(), &Patch::Apply(lease)).await
    }

    fn labels_due(&self) -> Labels {
        let mut labels = self.hardware.labels.clone();
        labels.retain(|key, _| !self.behaviour.borrow().withheld_labels.contains(key));
        labels
    }

    /// Equal from one heartbeat to the next, so that watchers hear only of changes.
    fn status(&mut self, health: Health) -> Value {
        self.reported.take_if(|(reported, _)| *reported != health);
        let (_, since) = self.reported.get_or_insert_with(|| (health, Time(Timestamp::now())));
        let (status, reason) = match health {
            Health::Ready => ("True", "KubeletReady"),
            Health::NotReady => ("False", "KubeletNotReady"),
            Health::Unreachable => ("Unknown", "NodeStatusUnknown"),
        };
        let behaviour = self.behaviour.borrow();
        let advertised = |resources: &Resources| {
            let shown = |name: &str| behaviour.withheld_resources.iter().all(|withheld| withheld != name);
            from_resources(&resources.iter().filter(|(name, amount)| *amount > 0 && shown(name)).collect())
        };
        json!({
            "capacity": advertised(&self.hardware.capacity),
            "allocatable": advertised(&self.hardware.allocatable),
            "conditions": [{
                "type": "Ready",
                "status": status,
                "reason": reason,
                "lastHeartbeatTime": since,
                "lastTransitionTime": since,
            }],
        })
    }
}
