//! Runs one case on a cluster, and leaves the cluster as it was.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::future::join_all;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tenon::model::keys;
use tokio::time::{Instant, sleep};

use super::case::{Case, volume_for};
use super::fleet::{Offer, Pool, csi_node};
use super::recorder::Recorder;
use crate::support::manifest::{Manifest, object, pod};
use crate::support::{NodeExt, PodExt, World, devices};

/// Only bounds a case that fails, and ends before the nodes that have no kubelet are found to be silent.
const PATIENCE: Duration = Duration::from_secs(30);
/// Most conditions list every pod, which takes CPU time from the cluster that is waited for.
const POLL_INTERVAL: Duration = Duration::from_millis(150);
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// A pod that fits nowhere, whose event proves that there has been a plan.
const WITNESS: &str = "witness";
/// In the line that Tenon logs for each plan.
const NEW_NODES: &str = " new_nodes=";

pub struct Outcome {
    pub pods: usize,
    /// How many pods with a device claim were bound.
    pub with_devices: usize,
    pub launches: usize,
    pub left_over: usize,
    /// How many pods Tenon has bound or redirected.
    pub placed_by_tenon: usize,
}

pub struct Trial<'a> {
    world: &'a mut World,
    case: &'a Case,
    earlier_launches: usize,
    earlier_log: usize,
}

impl<'a> Trial<'a> {
    pub async fn run(world: &'a mut World, case: &'a Case) -> anyhow::Result<Outcome> {
        let mut trial = Self { earlier_launches: world.launches(), earlier_log: world.log().len(), world, case };
        let outcome = match trial.compare().await {
            Err(error) => Err(anyhow::anyhow!("{error:#}\n{}", trial.describe().await)),
            outcome => outcome,
        };
        trial.clear().await;
        outcome
    }

    async fn compare(&mut self) -> anyhow::Result<Outcome> {
        // Tenon starts once all the pods are pending, so that its first plan covers them all.
        self.set_up().await?;
        self.world.cloud().adjust(|cloud| cloud.hold_boot = true);
        let recorder = Recorder::start(self.world).await;
        self.world.start_tenon().await;
        let (launches, left_over) = self.first_plan().await?;
        self.boot(launches).await?;
        self.until("every planned pod is bound", async || {
            self.launches() > launches || self.unbound().await.len() <= left_over
        })
        .await?;
        let in_all = self.nodes_after_another_plan().await?;
        ensure!(in_all == launches, "the first plan had {launches} nodes, but it took {in_all}");
        recorder.finish(self.world).await.check()?;
        let metrics = self.world.tenon().metrics().await?;
        let placed = ["\ntenon_bound_pods_total ", "verdict=\"redirected\"} "].map(|it| number_after(&metrics, it));
        self.world.stop_tenon().await;
        let has_devices = |pod: &&Pod| pod.node().is_some() && !json!(pod.spec)["resourceClaims"].is_null();
        let with_devices = self.list::<Pod>().await.iter().filter(has_devices).count();
        self.offer_every_node().await?;
        Ok(Outcome {
            pods: self.case.pods.len(),
            with_devices,
            launches,
            left_over,
            placed_by_tenon: placed.into_iter().flatten().sum(),
        })
    }

    async fn set_up(&self) -> anyhow::Result<()> {
        let Case { namespaces, pools, daemons, storage, claims, device_claims, pods, existing, .. } = self.case;
        let for_admins = json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
        self.apply(namespaces.iter().map(|name| object("v1", "Namespace", name).with(for_admins.clone()))).await;
        let accounts = namespaces.iter().map(|name| in_namespace(object("v1", "ServiceAccount", "default"), name));
        self.apply(accounts.chain(storage.iter().cloned()).chain(pools.iter().map(Pool::manifest))).await;
        self.apply(daemons.iter().map(|daemon| daemon.manifest(&namespaces[0]))).await;
        self.add_nodes("existing", existing).await?;
        self.apply(claims.iter().chain(device_claims).cloned()).await;
        self.until("the claims that name a volume are bound", async || {
            let is_waiting =
                |claim: &Value| claim["spec"]["volumeName"].is_string() && claim["status"]["phase"] != "Bound";
            !self.list::<PersistentVolumeClaim>().await.iter().any(|claim| is_waiting(&json!(claim)))
        })
        .await?;
        self.apply([witness(0)]).await;
        self.world.unschedulable(&format!("{WITNESS}-0")).await;
        self.submit(pods.iter().cloned()).await
    }

    /// How many nodes it launches, and how many pods it leaves over.
    async fn first_plan(&self) -> anyhow::Result<(usize, usize)> {
        self.until("Tenon has planned", async || self.log().contains(&format!("{WITNESS}-0"))).await?;
        let launches = number_after(&self.log(), NEW_NODES).unwrap_or(0);
        let metrics = self.world.tenon().metrics().await?;
        let unplaced = number_after(&metrics, "\ntenon_unplaced_pods ").context("the metric is missing")?;
        Ok((launches, unplaced - 1))
    }

    /// A node is named after its instance, and its attach limit must be known before any pod gets there.
    async fn boot(&self, launches: usize) -> anyhow::Result<()> {
        self.until("the planned nodes are launched", async || self.launches() >= launches).await?;
        self.apply(self.world.cloud().instances().iter().map(|instance| csi_node(&instance.id))).await;
        self.world.cloud().adjust(|cloud| cloud.hold_boot = false);
        Ok(())
    }

    /// How many nodes all the plans so far have asked for. A plan is logged before its witness is.
    async fn nodes_after_another_plan(&self) -> anyhow::Result<usize> {
        self.apply([witness(1)]).await;
        self.until("Tenon has planned again", async || self.log().contains(&format!("{WITNESS}-1"))).await?;
        Ok(self.log().lines().filter_map(|line| number_after(line, NEW_NODES)).sum())
    }

    /// The left-over pods are taken away meanwhile, so that the scheduler sees them with all the nodes at once.
    async fn offer_every_node(&self) -> anyhow::Result<()> {
        let left_over = self.unbound().await;
        if left_over.is_empty() {
            return Ok(());
        }
        for pod in &left_over {
            let pods = Api::<Pod>::namespaced(self.world.client(), &pod.namespace().unwrap());
            pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)).await?;
        }
        self.add_nodes("offered", &self.case.pools.iter().flat_map(Pool::offers).collect_vec()).await?;
        let names = left_over.iter().map(ResourceExt::name_any).collect_vec();
        self.submit(
            self.case.pods.iter().filter(|pod| names.iter().any(|name| pod.0["metadata"]["name"] == **name)).cloned(),
        )
        .await?;
        let bound = names.len() - self.unbound().await.len();
        ensure!(bound == 0, "the scheduler bound {bound} of the pods that Tenon left over: {names:?}");
        Ok(())
    }

    /// Returns once their DaemonSet pods are bound and the scheduler knows that they are ready.
    async fn add_nodes(&self, group: &str, offers: &[Offer]) -> anyhow::Result<()> {
        if offers.is_empty() {
            return Ok(());
        }
        let prefix = format!("{}-{group}", self.case.name);
        let names = (0..offers.len()).map(|n| format!("{prefix}-{n}")).collect_vec();
        self.apply(names.iter().zip(offers).map(|(name, offer)| offer.slice(name))).await;
        self.apply(names.iter().zip(offers).flat_map(|(name, offer)| [csi_node(name), offer.node(name)])).await;
        let daemon_pods =
            offers.iter().cartesian_product(&self.case.daemons).filter(|(offer, it)| it.runs_on(offer)).count();
        self.until("the added nodes are ready", async || {
            let pods = self.list::<Pod>().await;
            pods.iter().filter_map(PodExt::node).filter(|node| node.starts_with(&prefix)).count() == daemon_pods
                && !self.world.nodes().await.iter().any(|node| node.has_taint(keys::NOT_READY_TAINT))
        })
        .await?;

        // The scheduler learns of nodes in order. This last one is in no domain, and has room for one pod.
        let marker = format!("{prefix}-marker");
        let node = object("v1", "Node", &marker).with(json!({"status": {"capacity": {"pods": "1"}}}));
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [marker]}]});
        let pinned =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
        self.apply([
            node,
            pod(&marker, "0").spec(json!({"affinity": pinned, "tolerations": [{"operator": "Exists"}]})),
        ])
        .await;
        self.until("the scheduler has seen the nodes", async || self.world.pods(&marker).await[0].node().is_some())
            .await
    }

    /// Returns once the scheduler has tried each of them.
    async fn submit(&self, pods: impl Iterator<Item = Manifest>) -> anyhow::Result<()> {
        self.apply(pods).await;
        self.until("the scheduler has tried every pod", async || self.unbound().await.iter().all(Pod::is_unschedulable))
            .await
    }

    /// Plays the CSI driver while it waits.
    async fn until(&self, what: &str, condition: impl AsyncFn() -> bool) -> anyhow::Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !condition().await {
            if Instant::now() > deadline {
                bail!("gave up waiting until {what}");
            }
            self.provision_volumes().await;
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn provision_volumes(&self) {
        if self.case.claims.is_empty() {
            return;
        }
        for claim in self.list::<PersistentVolumeClaim>().await {
            if let Some(node) = claim.annotations().get(SELECTED_NODE)
                && claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_none())
            {
                let node: Node = self.world.node(node).await.unwrap();
                self.apply([volume_for(&json!(claim), node.label(keys::ZONE).unwrap())]).await;
            }
        }
    }

    fn launches(&self) -> usize {
        self.world.launches() - self.earlier_launches
    }

    fn log(&self) -> String {
        self.world.log().split_off(self.earlier_log)
    }

    async fn unbound(&self) -> Vec<Pod> {
        let pods = self.list::<Pod>().await.into_iter();
        pods.filter(|pod| pod.node().is_none() && pod.owner_references().is_empty()).collect()
    }

    /// In the case's namespaces.
    async fn list<K>(&self) -> Vec<K>
    where
        K: kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>,
        K: Clone + std::fmt::Debug + serde::de::DeserializeOwned,
    {
        let mut objects = Vec::new();
        for namespace in &self.case.namespaces {
            objects.extend(Api::namespaced(self.world.client(), namespace).list(&ListParams::default()).await.unwrap());
        }
        objects
    }

    fn api(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match namespace {
            Some(namespace) => Api::namespaced_with(self.world.client(), namespace, &resource),
            None => Api::all_with(self.world.client(), &resource),
        }
    }

    /// All at once, and without the cost of starting kubectl.
    async fn apply(&self, manifests: impl IntoIterator<Item = Manifest>) {
        let creations = manifests.into_iter().map(async |Manifest(value)| {
            let object: DynamicObject = serde_json::from_value(value).unwrap();
            let types = object.types.as_ref().unwrap();
            let namespace = object.namespace().or_else(|| (types.kind == "Pod").then(|| "default".into()));
            match self
                .api(&types.api_version, &types.kind, namespace.as_deref())
                .create(&Default::default(), &object)
                .await
            {
                Err(kube::Error::Api(status)) if status.is_already_exists() => {}
                outcome => drop(outcome.unwrap()),
            }
        });
        join_all(creations).await;
    }

    async fn describe(&self) -> String {
        let mut lines = vec![self.log()];
        for machine in self.world.machines().await {
            lines.push(format!(
                "{} {} {}",
                machine["metadata"]["name"], machine["status"]["nodeName"], machine["metadata"]["annotations"]
            ));
        }
        lines.extend(self.case.pools.iter().map(|pool| format!("{pool:?}")));
        for node in self.world.nodes().await {
            lines.push(format!("{} {} {}", node.name_any(), json!(node.labels()), json!(node.spec)["taints"]));
        }
        let pods = self.list::<Pod>().await;
        for pod in &pods {
            let refusal = || json!(pod.status)["conditions"][0]["message"].to_string();
            lines.push(format!("{}: {}", pod.name_any(), pod.node().map_or_else(refusal, String::from)));
        }
        let apps = self.case.pods.iter().unique_by(|pod| pod.0["metadata"]["labels"].to_string());
        lines.extend(apps.map(|pod| format!("{} {}", pod.0["metadata"], pod.0["spec"])));
        lines.extend(self.case.device_claims.iter().map(|it| it.0.to_string()));
        lines.join("\n")
    }

    /// Namespaces and volumes stay, since no later case refers to them.
    async fn clear(&mut self) {
        if self.world.replica().is_some() {
            self.world.stop_tenon().await;
        }
        for instance in self.world.cloud().instances() {
            self.world.cloud().vanish(&instance.id).unwrap();
        }
        let namespaces = || self.case.namespaces.iter().map(String::as_str).chain(["default"]);
        let namespaced = |version, kind| namespaces().map(|it| self.api(version, kind, Some(it))).collect_vec();
        let karpenter = ["Machine", "Provisioner"].map(|kind| self.api("karpenter.sh/v1alpha5", kind, None));
        let everything = itertools::chain!(
            namespaced("apps/v1", "DaemonSet"),
            namespaced("v1", "Pod"),
            [self.api("v1", "Node", None), self.api(devices::API, "ResourceSlice", None)],
            karpenter
        );
        for api in everything {
            api.delete_collection(&DeleteParams::background().grace_period(0), &ListParams::default()).await.unwrap();
            let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
            for object in api.list(&ListParams::default()).await.unwrap() {
                match api.patch(&object.name_any(), &PatchParams::default(), &release).await {
                    Err(kube::Error::Api(status)) if status.is_not_found() => {}
                    outcome => drop(outcome.unwrap()),
                }
            }
        }
    }
}

/// Each has a shape of its own, so that Tenon reports each.
fn witness(number: u8) -> Manifest {
    pod(&format!("{WITNESS}-{number}"), "1M")
}

fn in_namespace(manifest: Manifest, namespace: &str) -> Manifest {
    manifest.with(json!({"metadata": {"namespace": namespace}}))
}

fn number_after(text: &str, prefix: &str) -> Option<usize> {
    text.split_once(prefix)?.1.split_whitespace().next()?.parse().ok()
}
