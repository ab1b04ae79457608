//! A cluster, and the management cluster that makes its machines.
//!
//! `docs/cluster-api.md` says how to put Cluster API's own CRDs and manager in the place of the stand-ins.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use itertools::Itertools;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use serde_json::{Value, json};
use tenon::sim::{Behaviour, Cloud, ControlPlane, Port, Process};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::controllers::{Controllers, KINDS};
use super::objects::{self, CLUSTER, CLUSTER_LABEL, NAMESPACE};
use super::webhooks;
use crate::support::manifest::{Manifest, object};
use crate::support::{Options, World, chart};

const VALUES: &str = "provider=cluster-api,clusterAPI.cluster=fleet/prod,clusterAPI.infrastructureKinds={SimMachine}";

pub struct Stage {
    pub controllers: Arc<Controllers>,
    _rounds: JoinSet<()>,
    _manager: Option<(Process, Port)>,
    /// The management cluster, if it is not the world's, and Tenon's kubeconfig for it.
    apart: Option<(ControlPlane, PathBuf)>,
    pub world: World,
}

impl Stage {
    pub async fn self_managed(templates: impl IntoIterator<Item = [Manifest; 2]>) -> Self {
        Self::new(false, templates).await
    }

    pub async fn managed_from_afar(templates: impl IntoIterator<Item = [Manifest; 2]>) -> Self {
        Self::new(true, templates).await
    }

    async fn new(is_apart: bool, templates: impl IntoIterator<Item = [Manifest; 2]>) -> Self {
        let world = World::without_tenon(Options::default()).await;
        assert_eq!(world.command(&["install-crds", "--provider=cluster-api"]).await.code, 0);
        world.control_plane().apply(&chart::roles(VALUES)).await.unwrap();
        let mut apart = None;
        if is_apart {
            let plane = ControlPlane::start().await.unwrap();
            plane.kubectl(&["create", "serviceaccount", "tenon"], "").await.unwrap();
            let kubeconfig = plane.kubeconfig_of("default", "tenon").await.unwrap();
            apart = Some((plane, kubeconfig));
        }
        let plane = apart.as_ref().map_or(world.control_plane(), |(plane, _)| plane);
        install_crds(plane).await;
        let role = chart::render("default", &["--set", VALUES, "--show-only=templates/cluster-api.yaml"]);
        let fleet = objects::cluster().into_iter().chain(templates.into_iter().flatten()).map(|it| it.0);
        let all = [object("v1", "Namespace", NAMESPACE).0].into_iter().chain(role).chain(fleet);
        plane.apply(&all.format("\n").to_string()).await.unwrap();

        let mut manager = None;
        if let Some(program) = std::env::var_os("TENON_TEST_CLUSTER_API_MANAGER") {
            manager = Some(start_manager(program, plane, &world).await);
        }
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let controllers = Arc::new(Controllers {
            management: plane.client(),
            workload: world.client(),
            kubelets: Cloud::start(listener, Behaviour::default(), Some(world.client())).unwrap(),
            plays_core: manager.is_none(),
            registrations: Default::default(),
        });
        let mut rounds = JoinSet::new();
        rounds.spawn(controllers.clone().run());
        Self { controllers, _rounds: rounds, _manager: manager, apart, world }
    }

    pub fn management(&self) -> &ControlPlane {
        self.apart.as_ref().map_or(self.world.control_plane(), |(plane, _)| plane)
    }

    pub async fn start_tenon(&mut self, flags: &[&str]) {
        let kubeconfig = self.apart.iter().map(|(_, path)| ("CLUSTER_API_KUBECONFIG", path));
        let provider = ["--provider=cluster-api", "--cluster-api-cluster=fleet/prod"];
        self.world.start_tenon_with(|command| command.args(provider).args(flags).envs(kubeconfig)).await;
    }

    /// The objects of this kind that Tenon has made.
    pub async fn made(&self, kind: &str) -> Vec<DynamicObject> {
        let params = ListParams::default().labels("tenon.sh/machine-deployment");
        self.controllers.api(kind).list(&params).await.unwrap().items
    }

    pub async fn edit(&self, kind: &str, name: &str, patch: Value) {
        self.controllers.api(kind).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// Waits until there are exactly so many Machines, each with its clones, its claim and its node.
    pub async fn settled(&self, count: usize) -> Vec<DynamicObject> {
        let has_settled = async || {
            let machines = self.made("Machine").await;
            let names = |objects: &[DynamicObject]| objects.iter().map(ResourceExt::name_any).collect_vec();
            let nodes = self.world.nodes().await.iter().map(ResourceExt::name_any).collect_vec();
            let others = [names(&self.made("KubeadmConfig").await), names(&self.made("SimMachine").await), nodes];
            let is_whole = others.iter().all(|it| *it == names(&machines));
            let claims = self.world.stored("nodeclaims").await.len();
            (is_whole && machines.len() == count && claims == count).then_some(machines)
        };
        self.world.eventually(&format!("{count} Machines are left, with all that belongs to them"), has_settled).await
    }

    /// Waits until the app's one pod runs on the only Machine, which passes the test.
    pub async fn runs_on(&self, app: &str, what: &str, test: impl Fn(&DynamicObject) -> bool) -> DynamicObject {
        let is_alone = async || matches!(&self.made("Machine").await[..], [only] if test(only));
        self.world.eventually(&format!("the only Machine {what}"), is_alone).await;
        let machine = self.settled(1).await.remove(0);
        assert_eq!(self.world.settled_host_of(app).await, machine.name_any());
        machine
    }
}

async fn install_crds(plane: &ControlPlane) {
    let published = std::env::var_os("TENON_TEST_CLUSTER_API_CRDS");
    let open = KINDS.iter().filter(|(kind, ..)| published.is_none() || kind.starts_with("Sim"));
    plane.apply(&open.map(|(kind, ..)| objects::open_crd(kind).0).join("\n")).await.unwrap();
    for folder in published.iter().flat_map(std::env::split_paths) {
        let folder = format!("--filename={}", folder.display());
        plane.kubectl(&["apply", "--server-side", &folder], "").await.unwrap();
        plane.kubectl(&["label", &folder, "cluster.x-k8s.io/v1beta2=v1beta2"], "").await.unwrap();
    }
    plane.kubectl(&["wait", "--for=condition=Established", "--all", "crd"], "").await.unwrap();
}

/// With its webhooks for Machines.
async fn start_manager(program: OsString, plane: &ControlPlane, world: &World) -> (Process, Port) {
    let kubeconfig = world.kubectl(&["config", "view", "--flatten"]).await;
    let secret = object("v1", "Secret", &format!("{CLUSTER}-kubeconfig"))
        .with(json!({"metadata": {"namespace": NAMESPACE, "labels": {CLUSTER_LABEL: CLUSTER}}, "stringData": {"value": kubeconfig}}));
    let (port, certs, mut command) = (Port::reserve().unwrap(), plane.certs(), Command::new(program));
    command.args(["--health-addr=0", "--diagnostics-address=0", "--webhook-cert-dir=/"]);
    command.arg(format!("--webhook-port={}", port.address().port()));
    command.arg("--webhook-cert-name").arg(&certs.cert).arg("--webhook-key-name").arg(&certs.key);
    let manager = plane.spawn("cluster-api", &mut command).unwrap();
    manager.wait_for("its webhooks", async || manager.log().contains("Serving webhook server")).await.unwrap();

    let operations = ["CREATE", "UPDATE"];
    let rule = json!({"apiGroups": ["cluster.x-k8s.io"], "apiVersions": ["v1beta2"], "operations": operations, "resources": ["machines"]});
    let hooks = [("Mutating", "mutate"), ("Validating", "validate")].map(|(kind, verb)| {
        let url = format!("{}/{verb}-cluster-x-k8s-io-v1beta2-machine", port.url("https"));
        webhooks::configuration(plane, kind, "machine", &url, &rule)
    });
    plane
        .apply(&hooks.into_iter().chain([secret, objects::greedy_machine_set()]).map(|it| it.0).join("\n"))
        .await
        .unwrap();
    (manager, port)
}
