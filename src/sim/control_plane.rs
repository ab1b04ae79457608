//! A real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::conditions::is_crd_established;
use kube::runtime::wait::Condition;
use kube::{Api, Client, Config};
use serde_json::{Value, json};

use super::binaries::{self, Binaries};
use super::process::{self, Group, Port, Process};
use crate::certs;

/// Those that bear on pods and nodes. The rest would only slow the start.
const CONTROLLERS: [&str; 18] = [
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbage-collector",
    "job",
    "namespace",
    "node-lifecycle",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "pod-garbage-collector",
    "replicaset",
    "resourceclaim",
    "resourcequota",
    "serviceaccount",
    "statefulset",
    "taint-eviction",
];
const CERTIFICATE_LIFETIME: Duration = Duration::from_hours(24 * 365);
const CLIENT_QPS: u32 = 500;
const AUDIT_LOG: &str = "audit.log";

/// Dropping it ends every process that it started and removes its folder.
pub struct ControlPlane {
    client: Client,
    controllers: Vec<Process>,
    api_server: Process,
    etcd: Process,
    site: Site,
}

/// What the processes are started from.
struct Site {
    binaries: Binaries,
    certs: certs::Files,
    kubeconfig: PathBuf,
    tokens: PathBuf,
    api_port: Port,
    etcd_port: Port,
    etcd_peer_port: Port,
    group: Group,
}

impl ControlPlane {
    /// Starts etcd and the API server.
    pub async fn start() -> anyhow::Result<Self> {
        let site = Site::prepare().await?;
        let kubeconfig = Kubeconfig::read_from(&site.kubeconfig)?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        config.default_retry = false;
        let etcd = site.etcd()?;
        // An API server that finds no etcd backs off for a whole second.
        etcd.wait_for("its port", async || tokio::net::TcpStream::connect(site.etcd_port.address()).await.is_ok())
            .await?;
        let plane =
            Self { client: config.try_into()?, controllers: vec![], api_server: site.api_server()?, etcd, site };
        plane.api_server_ready().await?;
        Ok(plane)
    }

    /// Starts the controller manager, and the scheduler with the given KubeSchedulerConfiguration or the default one.
    ///
    /// Apply CRDs first: the garbage collector looks for new kinds only every 30 s.
    pub async fn start_controllers(&mut self, scheduler_config: Option<Value>) -> anyhow::Result<()> {
        let definitions = Api::<CustomResourceDefinition>::all(self.client());
        let established = async || {
            let list = definitions.list(&Default::default()).await;
            list.is_ok_and(|list| list.iter().all(|crd| is_crd_established().matches_object(Some(crd))))
        };
        self.api_server.wait_for("the CRDs", established).await?;

        self.controllers.push(self.site.scheduler("kube-scheduler", &self.site.localized(scheduler_config))?);
        let manager = self.site.controller_manager()?;
        // No pod is admitted before its service account exists.
        let accounts = Api::<ServiceAccount>::default_namespaced(self.client());
        manager.wait_for("the default service account", async || accounts.get("default").await.is_ok()).await?;
        self.controllers.push(manager);
        Ok(())
    }

    pub fn stop_api_server(&self) {
        self.api_server.kill();
    }

    /// On the same port and with the same data.
    pub async fn restart_api_server(&mut self) -> anyhow::Result<()> {
        self.stop_api_server();
        self.api_server = self.site.api_server()?;
        self.api_server_ready().await
    }

    /// Fails if one of the processes has exited.
    pub fn check(&self) -> anyhow::Result<()> {
        [&self.etcd, &self.api_server].into_iter().chain(&self.controllers).try_for_each(Process::check)
    }

    /// An administrator's client, which retries nothing.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.site.kubeconfig
    }

    /// Valid for `127.0.0.1` and `localhost`.
    pub fn certs(&self) -> &certs::Files {
        &self.site.certs
    }

    /// Writes a kubeconfig for a ServiceAccount that exists.
    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> anyhow::Result<PathBuf> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        let issued = accounts.create_token_request(account, &Default::default(), &Default::default()).await?;
        let path = self.folder().join(format!("kubeconfig-{namespace}-{account}"));
        self.site.write_kubeconfig(&path, &issued.status.context("no token was issued")?.token, namespace)?;
        Ok(path)
    }

    /// The audit events of every call that a ServiceAccount has made.
    pub fn audit(&self) -> Vec<Value> {
        let log = fs::read(self.folder().join(AUDIT_LOG)).unwrap_or_default();
        serde_json::Deserializer::from_slice(&log).into_iter().map_while(Result::ok).collect()
    }

    /// Another kube-scheduler, with exactly this configuration.
    pub fn start_scheduler(&self, name: &str, config: &Value) -> anyhow::Result<Process> {
        self.site.scheduler(name, config)
    }

    /// Another kube-scheduler, for the pods that ask for `name`.
    pub fn start_named_scheduler(&self, name: &str, mut config: Value) -> anyhow::Result<Process> {
        config["profiles"] = json!([{"schedulerName": name}]);
        self.site.scheduler(name, &self.site.localized(Some(config)))
    }

    /// Holds the credentials and the logs.
    pub fn folder(&self) -> &Path {
        self.site.group.folder()
    }

    pub fn kubectl_path(&self) -> &Path {
        &self.site.binaries.kubectl
    }

    pub async fn kubectl(&self, arguments: &[&str], input: &str) -> anyhow::Result<String> {
        let mut command = Command::new(self.kubectl_path());
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.folder().join("cache")).args(arguments);
        process::run(command, input).await
    }

    pub async fn apply(&self, manifests: &str) -> anyhow::Result<()> {
        // Server-side apply refuses unknown fields by itself; validating as well would fetch the OpenAPI schema.
        let arguments = ["apply", "--server-side", "--force-conflicts", "--validate=false", "--filename=-"];
        self.kubectl(&arguments, manifests).await.map(drop)
    }

    /// Starts another server that ends with this cluster. Unless it has a kubeconfig, it gets the administrator's.
    pub fn spawn(&self, name: &str, command: &mut Command) -> anyhow::Result<Process> {
        if command.get_envs().all(|(variable, _)| variable != "KUBECONFIG") {
            command.env("KUBECONFIG", self.kubeconfig());
        }
        self.site.group.spawn(name, command.env("NO_PROXY", "127.0.0.1"))
    }

    async fn api_server_ready(&self) -> anyhow::Result<()> {
        let ready = async || {
            let request = axum::http::Request::get("/readyz").body(Vec::new()).expect("the path is valid");
            self.client.request_text(request).await.is_ok()
        };
        self.api_server.wait_for("/readyz", ready).await
    }
}

impl Site {
    async fn prepare() -> anyhow::Result<Self> {
        let binaries = binaries::find_or_install().await?;
        let group = Group::new()?;
        let site = Self {
            binaries,
            certs: certs::create(group.folder(), &["127.0.0.1".into(), "localhost".into()], CERTIFICATE_LIFETIME)?,
            kubeconfig: group.folder().join("kubeconfig"),
            tokens: group.folder().join("tokens.csv"),
            api_port: Port::reserve()?,
            etcd_port: Port::reserve()?,
            etcd_peer_port: Port::reserve()?,
            group,
        };
        let mut secret = [0; 16];
        rustls::crypto::aws_lc_rs::default_provider().secure_random.fill(&mut secret).map_err(rustls::Error::from)?;
        let token = format!("{:032x}", u128::from_ne_bytes(secret));
        fs::write(&site.tokens, format!("{token},admin,admin,system:masters\n"))?;
        site.write_kubeconfig(&site.kubeconfig, &token, "default")?;
        Ok(site)
    }

    fn write_kubeconfig(&self, path: &Path, token: &str, namespace: &str) -> std::io::Result<()> {
        let cluster = json!({"server": self.api_port.url("https"), "certificate-authority": self.certs.ca});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "user", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "user", "namespace": namespace}}],
            "current-context": "local",
        });
        fs::write(path, kubeconfig.to_string())
    }

    fn etcd(&self) -> anyhow::Result<Process> {
        let mut command = Command::new(&self.binaries.etcd);
        command.arg("--data-dir").arg(self.group.folder().join("etcd")).arg("--unsafe-no-fsync");
        command.args(["--listen-client-urls", &self.etcd_port.url("http")]);
        command.args(["--advertise-client-urls", &self.etcd_port.url("http")]);
        command.args(["--listen-peer-urls", &self.etcd_peer_port.url("http")]);
        // A lone member still waits out an election.
        command.args(["--heartbeat-interval=20", "--election-timeout=200"]);
        self.group.spawn("etcd", &mut command)
    }

    fn api_server(&self) -> anyhow::Result<Process> {
        let mut command = Command::new(&self.binaries.api_server);
        command.args(["--etcd-servers", &self.etcd_port.url("http")]);
        command.args(["--secure-port", &self.api_port.address().port().to_string()]);
        command.arg("--tls-cert-file").arg(&self.certs.cert).arg("--tls-private-key-file").arg(&self.certs.key);
        command.arg("--service-account-key-file").arg(&self.certs.cert);
        command.arg("--service-account-signing-key-file").arg(&self.certs.key);
        command.arg("--token-auth-file").arg(&self.tokens).args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--enable-priority-and-fairness=false",
        ]);
        let policy = self.group.folder().join("audit.json");
        let rule =
            json!({"level": "Metadata", "userGroups": ["system:serviceaccounts"], "omitStages": ["RequestReceived"]});
        fs::write(&policy, json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]}).to_string())?;
        command.arg("--audit-policy-file").arg(policy).arg("--audit-log-path").arg(self.group.folder().join(AUDIT_LOG));
        // Collecting garbage less often trades memory for a quicker start.
        self.group.spawn("kube-apiserver", command.env("GOGC", "300"))
    }

    fn controller_manager(&self) -> anyhow::Result<Process> {
        let mut command = Command::new(&self.binaries.controller_manager);
        command.arg("--kubeconfig").arg(&self.kubeconfig).args(["--secure-port=0", "--leader-elect=false"]);
        command.args([format!("--kube-api-qps={CLIENT_QPS}"), format!("--kube-api-burst={CLIENT_QPS}")]);
        command.args(["--controllers", &CONTROLLERS.map(|name| format!("{name}-controller")).join(",")]);
        self.group.spawn("kube-controller-manager", &mut command)
    }

    /// Makes a configuration one for a scheduler of this cluster that has no other replica.
    fn localized(&self, config: Option<Value>) -> Value {
        let mut local = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig, "qps": CLIENT_QPS, "burst": CLIENT_QPS},
            "leaderElection": {"leaderElect": false},
        });
        json_patch::merge(&mut local, &config.unwrap_or_else(|| json!({})));
        local
    }

    fn scheduler(&self, name: &str, config: &Value) -> anyhow::Result<Process> {
        let path = self.group.folder().join(format!("{name}.json"));
        fs::write(&path, config.to_string()).context("cannot write the scheduler's configuration")?;
        let mut command = Command::new(&self.binaries.scheduler);
        self.group.spawn(name, command.arg("--config").arg(path).arg("--secure-port=0"))
    }
}
