//! A real control plane and the real `tenon serve --provider aws`. Each instance gets a kubelet that acts on its user data.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tenon::api::taint::Taint;
use tenon::cloud::aws::table;
use tenon::model::{Labels, keys};
use tenon::sim::{Behaviour, Hardware, Replica, Sandbox, Setup};
use tokio::time::{Instant, sleep};

use super::{Account, CLUSTER, Launch, ROLES, chart};

/// Generous, since it only bounds a test that fails.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TENON: &str = env!("CARGO_BIN_EXE_tenon");

pub struct World {
    tenon: Option<Replica>,
    pub sandbox: Sandbox,
    pub account: Account,
    /// Without kubelets, instances get no nodes.
    pub has_kubelets: bool,
    booted: Mutex<HashSet<String>>,
}

impl World {
    pub async fn new() -> Self {
        let setup = Setup { program: TENON.into(), cloud: Behaviour::default(), extender: true, webhooks: true };
        let (sandbox, account) = tokio::join!(Sandbox::start(setup), Account::new());
        let mut sandbox = sandbox.unwrap();
        sandbox.confine(&chart::roles("provider=aws")).await.unwrap();
        let world = Self { tenon: None, sandbox, account, has_kubelets: true, booted: Mutex::default() };
        let crds = std::process::Command::new(TENON).args(["manifests", "crds", "--provider=aws"]).output().unwrap();
        world.apply(String::from_utf8(crds.stdout).unwrap()).await;
        world.kubectl(&["wait", "--for=condition=Established", "crd", "--all", "--timeout=120s"]).await;
        world
    }

    /// Lays Karpenter's CRDs over Tenon's, if `TENON_TEST_KARPENTER_CRDS` names their folder in a checkout of Karpenter.
    pub async fn use_karpenters_crds(&self) {
        if let Ok(folder) = std::env::var("TENON_TEST_KARPENTER_CRDS") {
            self.kubectl(&["apply", "--server-side", "--force-conflicts", "--filename", &folder]).await;
        }
    }

    /// The example pool and class, with these merged into their specs.
    pub async fn apply_example(&self, class: Value, pool: Value) {
        let example = std::fs::read_to_string("manifests/aws/nodepool.yaml").unwrap();
        self.apply(example.replace("${CLUSTER_NAME}", CLUSTER).replace("${NODE_ROLE}", ROLES[0])).await;
        self.patch("ec2nodeclass/default", json!({"spec": class})).await;
        self.patch("nodepool/default", json!({"spec": pool})).await;
    }

    /// Whether `tenon doctor --preflight` passes, and what it says.
    pub async fn preflight(&self) -> (bool, String) {
        let url = self.tenon.as_ref().unwrap().status.url("http");
        let command = self.sandbox.tenon(&["doctor", "--preflight", "--status-url", &url]);
        let output = tokio::process::Command::from(command).output().await.unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }

    /// Kills the one that runs, if any.
    pub async fn start_tenon(&mut self, flags: &[&str]) {
        self.tenon = None;
        let replica = self.sandbox.serve_with(|command| {
            self.account.configure(command).args(["--provider=aws", "--cluster-name", CLUSTER]).args(flags)
        });
        self.tenon.insert(replica.unwrap()).ready().await.unwrap();
    }

    /// Across restarts.
    pub fn log(&self) -> String {
        self.tenon.as_ref().map(|tenon| tenon.process.log()).unwrap_or_default()
    }

    pub async fn apply(&self, manifests: impl ToString) {
        self.sandbox.control_plane.apply(&manifests.to_string()).await.unwrap();
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.sandbox.control_plane.kubectl(arguments, "").await.unwrap()
    }

    pub async fn patch(&self, object: &str, patch: Value) {
        self.kubectl(&["patch", object, "--type=merge", "--patch", &patch.to_string()]).await;
    }

    /// The objects at a path of the API.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let request = axum::http::Request::get(path).body(Vec::new()).unwrap();
        let mut list: Value = self.sandbox.control_plane.client().request(request).await.unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// Polls until there is a value, and meanwhile boots and stops kubelets as instances come and go.
    pub async fn eventually<T>(&self, what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        loop {
            for launch in self.has_kubelets.then(|| self.account.launches()).into_iter().flatten() {
                if launch.is_terminated {
                    self.sandbox.cloud.shut_down_guest(&launch.id);
                } else if self.booted.lock().insert(launch.id.clone()) {
                    self.sandbox.cloud.boot_guest(Self::hardware(&launch));
                }
            }
            if let Some(value) = look().await {
                return value;
            }
            self.tenon.iter().for_each(|tenon| tenon.process.check().unwrap());
            if Instant::now() > deadline {
                let objects = self.kubectl(&["get", "karpenter,nodes,pods,events", "--output=wide"]).await;
                panic!("gave up waiting until {what}\n{objects}");
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Waits until the one pod of the Deployment `web` runs on an instance that passes the test.
    pub async fn host(&self, test: impl Fn(&Launch) -> bool) -> Launch {
        self.eventually("the pod runs where it should", async || {
            let [pod] = self.list("/api/v1/pods?labelSelector=app%3Dweb").await.try_into().ok()?;
            let host = self.account.launches().into_iter().find(|launch| pod["spec"]["nodeName"] == launch.id);
            host.filter(|host| pod["status"]["phase"] == "Running" && test(host))
        })
        .await
    }

    pub async fn deploy(&self, replicas: u32) {
        let container = json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}});
        let pod = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": pod});
        self.apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}))
            .await;
    }

    /// Waits until the one class at this path has a condition with this status, and returns the class and the message.
    pub async fn class_with(&self, path: &str, condition: &str, status: &str) -> (Value, String) {
        self.eventually(&format!("the class has {condition}={status}"), async || {
            let class = self.list(path).await.pop()?;
            let is_current = |it: &&Value| it["observedGeneration"] == class["metadata"]["generation"];
            let mut conditions = class["status"]["conditions"].as_array()?.iter().filter(is_current);
            let message = conditions.find(|it| it["type"] == condition && it["status"] == status)?["message"]
                .as_str()?
                .to_owned();
            Some((class, message))
        })
        .await
    }

    fn hardware(launch: &Launch) -> Hardware {
        let zone = launch.zone;
        let instance_type = table::catalog(table::find(&launch.instance_type)).types.remove(0);
        let (mut labels, taints) = registration(&launch.user_data());
        let from_the_cloud = [
            (keys::HOSTNAME, launch.id.as_str()),
            (keys::INSTANCE_TYPE, &launch.instance_type),
            (keys::ZONE, zone),
            (keys::ARCH, &instance_type.labels[keys::ARCH]),
            (keys::OS, "linux"),
        ];
        labels.extend(from_the_cloud.map(|(key, value)| (key.into(), value.into())));
        Hardware {
            name: launch.id.as_str().into(),
            provider_id: format!("aws:///{zone}/{}", launch.id).into(),
            labels,
            taints,
            capacity: instance_type.capacity,
            allocatable: instance_type.allocatable,
            devices: instance_type.devices,
        }
    }
}

/// The labels and taints that nodeadm or Bottlerocket would give the kubelet.
fn registration(user_data: &str) -> (Labels, Vec<Taint>) {
    if let Ok(settings) = user_data.parse::<toml::Table>() {
        let kubernetes = json!(settings)["settings"]["kubernetes"].take();
        let taints = kubernetes["node-taints"].as_object().unwrap().iter().flat_map(|(key, entries)| {
            let entries = entries.as_array().unwrap().iter().map(|it| it.as_str().unwrap().split_once(':').unwrap());
            entries.map(move |(value, effect)| json!({"key": key, "value": value, "effect": effect}))
        });
        return serde_json::from_value(json!([kubernetes["node-labels"], taints.collect_vec()])).unwrap();
    }
    let document = mailparse::parse_mail(user_data.as_bytes()).unwrap();
    let part = document.subparts.iter().rfind(|part| part.ctype.mimetype == "application/node.eks.aws").unwrap();
    let config: Value = serde_saphyr::from_str(&part.get_body().unwrap()).unwrap();
    let kubelet = &config["spec"]["kubelet"];
    let labels = kubelet["flags"][0].as_str().unwrap().strip_prefix("--node-labels=").unwrap().split(',');
    let labels = labels.map(|pair| pair.split_once('=').unwrap()).map(|(key, value)| (key.into(), value.into()));
    (labels.collect(), serde_json::from_value(kubelet["config"]["registerWithTaints"].clone()).unwrap())
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The end of Tenon's log:\n{}", self.log().lines().tail(100).join("\n"));
        } else {
            chart::assert_nothing_was_forbidden(&self.sandbox.control_plane, jiff::Timestamp::MIN);
        }
    }
}
