//! `tenon serve` as a child process, seen from outside.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;
use tenon::certs;
use tenon::sim::{Group, Port, Process};

use crate::nodes::CLUSTER;

/// Go's HTTP/2 client, which kube-scheduler and the API server use, lets this much be in flight.
const WINDOW_BYTES: u32 = 4 << 20;

pub struct Replica {
    pub process: Process,
    port: Port,
    status: Port,
    authority: reqwest::Certificate,
    https: reqwest::Client,
    _group: Group,
}

/// The text of `/metrics`.
pub struct Metrics(String);

impl Replica {
    pub fn start(api_server: SocketAddr, provider: SocketAddr) -> anyhow::Result<Self> {
        let (group, port, status) = (Group::new()?, Port::reserve()?, Port::reserve()?);
        let files = certs::create(group.folder(), &["127.0.0.1".into()], Duration::from_hours(1))?;
        let kubeconfig = group.folder().join("kubeconfig");
        let config = json!({
            "clusters": [{"name": CLUSTER, "cluster": {"server": format!("http://{api_server}")}}],
            "contexts": [{"name": CLUSTER, "context": {"cluster": CLUSTER}}],
            "current-context": CLUSTER,
        });
        fs::write(&kubeconfig, config.to_string())?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
        command.env_clear().env("KUBECONFIG", kubeconfig);
        command.args(["serve", "--provider", "http", "--provider-url", &format!("http://{provider}")]);
        command.args(["--cluster-name", CLUSTER, "--listen", &port.address().to_string()]);
        command.args(["--status-listen", &status.address().to_string()]);
        // Short enough that the planner can be kept busy.
        command.args(["--batch-max-duration", "40ms"]);
        command.arg("--tls-cert").arg(&files.cert).arg("--tls-key").arg(&files.key);
        let authority = reqwest::Certificate::from_pem(&fs::read(&files.ca)?)?;
        let https = client(&authority)?;
        Ok(Self { process: group.spawn("tenon", &mut command)?, port, status, authority, https, _group: group })
    }

    pub fn url(&self) -> String {
        self.port.url("https")
    }

    /// With a connection of its own.
    pub fn new_client(&self) -> reqwest::Result<reqwest::Client> {
        client(&self.authority)
    }

    pub async fn is_ready(&self) -> bool {
        self.https.get(format!("{}/readyz", self.url())).send().await.is_ok_and(|it| it.status().is_success())
    }

    /// What `tenon` prints, with these arguments, of this replica.
    pub async fn ask(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_tenon"));
        let output =
            command.env_clear().env("TENON_STATUS_URL", self.status.url("http")).args(arguments).output().await?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub async fn metrics(&self) -> anyhow::Result<Metrics> {
        let as_prometheus = self.https.get(format!("{}/metrics", self.url())).header("accept-encoding", "gzip");
        let body = as_prometheus.send().await?.error_for_status()?.bytes().await?;
        Ok(Metrics(std::io::read_to_string(flate2::read::GzDecoder::new(&*body))?))
    }

    /// `field` is `VmRSS` for the present, or `VmHWM` for the most so far.
    pub fn resident_mib(&self, field: &str) -> anyhow::Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix(field)).context("no such field")?;
        Ok(line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>()? / 1024.0)
    }

    pub fn cpu_seconds(&self) -> anyhow::Result<f64> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.id()))?;
        let user_and_system = stat.split(' ').skip(13).take(2).map(str::parse::<f64>);
        Ok(user_and_system.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }
}

fn client(authority: &reqwest::Certificate) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder().tls_certs_only([authority.clone()]).no_proxy().http2_prior_knowledge();
    builder.http2_initial_stream_window_size(WINDOW_BYTES).http2_initial_connection_window_size(WINDOW_BYTES).build()
}

impl Metrics {
    /// Of all the series with this name.
    pub fn sum(&self, name: &str) -> f64 {
        let series = self.0.lines().filter_map(|line| line.strip_prefix(name)).filter(|it| it.starts_with([' ', '{']));
        series.filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }

    /// How many observations a histogram has gained since `earlier`, and their sum.
    pub fn since(&self, earlier: &Self, histogram: &str) -> (f64, f64) {
        let gain = |name: String| self.sum(&name) - earlier.sum(&name);
        (gain(format!("{histogram}_count")), gain(format!("{histogram}_sum")))
    }
}
