//! Everything together: a control plane set up for Tenon, a simulated cloud, and `tenon serve`.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use reqwest::Certificate;
use tokio::net::TcpListener;

use super::process::{self, Port, Process};
use super::{Behaviour, Cloud, ControlPlane};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Setup {
    /// The `tenon` binary.
    pub program: PathBuf,
    pub cloud: Behaviour,
    pub extender: bool,
    pub webhooks: bool,
}

pub struct Sandbox {
    pub cloud: Cloud,
    pub control_plane: ControlPlane,
    /// The `tenon` binary that commands and new replicas run.
    pub program: PathBuf,
    /// Where the scheduler and the API server call Tenon.
    port: Port,
    /// Tenon's, if it is not the administrator's.
    kubeconfig: Option<PathBuf>,
    https: reqwest::Client,
}

/// One `tenon serve`, killed when this is dropped.
pub struct Replica {
    pub process: Process,
    pub url: String,
    pub status: Port,
    https: reqwest::Client,
}

impl Sandbox {
    /// Installs what `tenon manifests` prints, as a user would. No replica runs yet.
    pub async fn start(setup: Setup) -> anyhow::Result<Self> {
        let control_plane = ControlPlane::start().await?;
        let cloud = Cloud::start(TcpListener::bind("127.0.0.1:0").await?, setup.cloud, Some(control_plane.client()))?;
        let authority = Certificate::from_pem(&std::fs::read(&control_plane.certs().ca)?)?;
        let https =
            reqwest::Client::builder().tls_certs_only([authority]).no_proxy().timeout(REQUEST_TIMEOUT).build()?;
        let mut sandbox =
            Self { cloud, control_plane, program: setup.program, port: Port::reserve()?, kubeconfig: None, https };

        let mut manifests = vec![process::run(sandbox.tenon(&["manifests", "crds"]), "").await?];
        if setup.webhooks {
            manifests.push(sandbox.registration("webhooks").await?);
        }
        sandbox.control_plane.apply(&manifests.join("\n---\n")).await?;
        let scheduler_config = if setup.extender { Some(sandbox.scheduler_config().await?) } else { None };
        sandbox.control_plane.start_controllers(scheduler_config).await?;
        Ok(sandbox)
    }

    /// Applies these roles, and runs later replicas as the ServiceAccount `tenon` in `default`, which they must define.
    pub async fn confine(&mut self, roles: &str) -> anyhow::Result<()> {
        self.control_plane.apply(roles).await?;
        self.kubeconfig = Some(self.control_plane.kubeconfig_of("default", "tenon").await?);
        Ok(())
    }

    /// Starts the replica that the cluster calls.
    pub fn serve(&self, flags: &[&str]) -> anyhow::Result<Replica> {
        self.serve_on(&self.port, flags)
    }

    /// Replicas that follow each other on one port share a log.
    pub fn serve_on(&self, port: &Port, flags: &[&str]) -> anyhow::Result<Replica> {
        let provider = ["--provider", "http", "--provider-url", self.cloud.url()];
        self.launch(port, |command| self.with_certificate(command).args(provider).args(flags))
    }

    /// Starts the replica that the cluster calls, with whatever provider `configure` gives it.
    pub fn serve_with(&self, configure: impl FnOnce(&mut Command) -> &mut Command) -> anyhow::Result<Replica> {
        self.launch(&self.port, |command| configure(self.with_certificate(command)))
    }

    /// Starts a replica that has only its addresses, and what `configure` gives it.
    pub fn launch(&self, port: &Port, configure: impl FnOnce(&mut Command) -> &mut Command) -> anyhow::Result<Replica> {
        let status = Port::reserve()?;
        let [https, plain] = [port, &status].map(|port| port.address().to_string());
        let mut command = self.tenon(&["serve", "--listen", &https, "--status-listen", &plain]);
        configure(command.envs(self.kubeconfig.iter().map(|path| ("KUBECONFIG", path))));
        let process = self.control_plane.spawn(&format!("tenon-{}", port.address().port()), &mut command)?;
        Ok(Replica { process, url: port.url("https"), status, https: self.https.clone() })
    }

    fn with_certificate<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let certs = self.control_plane.certs();
        command.arg("--tls-cert").arg(&certs.cert).arg("--tls-key").arg(&certs.key)
    }

    /// The KubeSchedulerConfiguration that `tenon manifests` prints for this cluster.
    pub async fn scheduler_config(&self) -> anyhow::Result<serde_json::Value> {
        Ok(serde_saphyr::from_str(&self.registration("scheduler-config").await?)?)
    }

    /// What `tenon manifests` prints under this name for this cluster.
    pub async fn registration(&self, manifest: &str) -> anyhow::Result<String> {
        let mut command = self.tenon(&["manifests", manifest, "--url", &self.port.url("https"), "--ca-file"]);
        command.arg(&self.control_plane.certs().ca);
        process::run(command, "").await
    }

    /// Without the caller's `TENON_*` variables, which are meant for some real cluster.
    pub fn tenon(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"TENON_")) {
            command.env_remove(name);
        }
        command
    }
}

impl Replica {
    pub fn get(&self, path: &str) -> reqwest::RequestBuilder {
        self.https.get(format!("{}{path}", self.url))
    }

    pub fn post(&self, path: &str) -> reqwest::RequestBuilder {
        self.https.post(format!("{}{path}", self.url))
    }

    pub async fn metrics(&self) -> reqwest::Result<String> {
        self.get("/metrics").send().await?.error_for_status()?.text().await
    }

    pub async fn ready(&self) -> anyhow::Result<()> {
        let ready = async || self.get("/readyz").send().await.is_ok_and(|answer| answer.status().is_success());
        self.process.wait_for("/readyz", ready).await
    }
}
