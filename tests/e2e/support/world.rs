//! One test's own cluster, cloud and Tenon.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use itertools::Itertools;
use jiff::Timestamp;
use tenon::sim::{Behaviour, Cloud, ControlPlane, Port, Replica, Sandbox, Setup};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::manifest::Manifest;
use super::wait::PROBE;
use super::{catalog, chart};

/// Waits for a turn to run a control plane. More of them at once would only make each slow.
pub async fn cluster_slot() -> SemaphorePermit<'static> {
    static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
        Semaphore::new(std::thread::available_parallelism().map_or(2, |cores| 5 * cores.get().min(8) / 2))
    });
    SLOTS.acquire().await.unwrap()
}

pub async fn leads(replica: &Replica) -> bool {
    replica.metrics().await.unwrap().contains("\ntenon_leader 1")
}

/// A real control plane, a simulated cloud inside the test, and the real `tenon serve` as a child process, which has
/// only the rights that the chart grants.
///
/// ```ignore
/// let world = World::start().await;
/// world.apply([provisioner("default"), pod("web", "1").replicas(3)]).await;
/// world.running("web", 3).await;
/// world.replanned().await;
/// assert_eq!(world.launches(), 1);
/// ```
///
/// A test that fails prints Tenon's log.
pub struct World {
    tenon: Option<Replica>,
    /// The log outlives the replica.
    log: Option<PathBuf>,
    sandbox: Sandbox,
    flags: Vec<&'static str>,
    /// A call of Tenon's that is forbidden from this time on fails the test.
    audited_since: Timestamp,
    _slot: SemaphorePermit<'static>,
}

pub struct Options {
    /// By default the standard catalog, and machines that boot at once.
    pub cloud: Behaviour,
    pub extender: bool,
    pub webhooks: bool,
    /// More flags for `tenon serve`.
    pub flags: Vec<&'static str>,
    /// The `tenon` binary that sets the cluster up and serves it.
    pub program: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        let cloud = Behaviour { catalog: catalog::standard(), ..Behaviour::default() };
        Self { cloud, extender: true, webhooks: true, flags: vec![], program: env!("CARGO_BIN_EXE_tenon").into() }
    }
}

impl World {
    pub async fn start() -> Self {
        Self::with(Options::default()).await
    }

    pub async fn with(options: Options) -> Self {
        let mut world = Self::without_tenon(options).await;
        world.start_tenon().await;
        world
    }

    pub async fn without_tenon(Options { cloud, extender, webhooks, flags, program }: Options) -> Self {
        let _slot = cluster_slot().await;
        let setup = Setup { program, cloud, extender, webhooks };
        static ROLES: LazyLock<String> = LazyLock::new(|| chart::roles("provider=http"));
        let mut sandbox = Sandbox::start(setup).await.unwrap();
        sandbox.confine(&ROLES).await.unwrap();
        Self { tenon: None, log: None, sandbox, flags, audited_since: Timestamp::MIN, _slot }
    }

    /// Kills the replica that runs, if any, and waits until a new one is ready.
    pub async fn start_tenon(&mut self) {
        self.kill_tenon();
        self.await_replica(self.sandbox.serve(&self.flags).unwrap()).await;
    }

    /// The same, with whatever provider `configure` gives it.
    pub async fn start_tenon_with(&mut self, configure: impl FnOnce(&mut Command) -> &mut Command) {
        self.kill_tenon();
        self.await_replica(self.sandbox.serve_with(configure).unwrap()).await;
    }

    async fn await_replica(&mut self, replica: Replica) {
        self.log = Some(replica.process.log_path().to_owned());
        self.tenon.insert(replica).ready().await.unwrap();
    }

    pub async fn restart_with(&mut self, flags: Vec<&'static str>) {
        self.flags = flags;
        self.start_tenon().await;
    }

    /// Replicas that start from now on run this binary.
    pub fn use_program(&mut self, program: &Path) {
        self.sandbox.program = program.to_owned();
    }

    /// With SIGKILL.
    pub fn kill_tenon(&mut self) {
        self.tenon = None;
    }

    /// With SIGTERM, after which Tenon must exit cleanly.
    pub async fn stop_tenon(&mut self) {
        let status = self.tenon.take().unwrap().process.terminate().await.unwrap();
        assert!(status.success(), "tenon serve ended with {status}");
    }

    /// A further replica, which may lead but which the scheduler and the API server do not call.
    pub async fn standby(&self, port: &Port) -> Replica {
        let replica = self.sandbox.serve_on(port, &self.flags).unwrap();
        replica.ready().await.unwrap();
        replica
    }

    pub fn tenon(&self) -> &Replica {
        self.replica().expect("Tenon is running")
    }

    pub fn replica(&self) -> Option<&Replica> {
        self.tenon.as_ref()
    }

    /// Across restarts.
    pub fn log(&self) -> String {
        self.log.as_ref().map(|path| std::fs::read_to_string(path).unwrap()).unwrap_or_default()
    }

    /// The lines of the log at the levels WARN and ERROR, less those that `replanned` causes.
    pub fn warnings(&self) -> Vec<String> {
        let is_warning = |line: &&str| matches!(line.split_whitespace().nth(1), Some("WARN" | "ERROR"));
        self.log().lines().filter(is_warning).filter(|line| !line.contains(PROBE)).map_into().collect()
    }

    pub fn cloud(&self) -> &Cloud {
        &self.sandbox.cloud
    }

    /// How many instances the cloud has made so far.
    pub fn launches(&self) -> usize {
        self.cloud().calls().launches
    }

    /// The types of the instances that exist, oldest first.
    pub fn instance_types(&self) -> Vec<String> {
        self.cloud().instances().into_iter().map(|instance| instance.offering.instance_type.into()).collect()
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn control_plane(&self) -> &ControlPlane {
        &self.sandbox.control_plane
    }

    pub async fn restart_api_server(&mut self) {
        chart::assert_nothing_was_forbidden(self.control_plane(), self.audited_since);
        self.sandbox.control_plane.restart_api_server().await.unwrap();
        // It forbids calls until it has read the roles, so only those of its start are excused.
        let can_watch =
            ["auth", "can-i", "watch", "pods", "--all-namespaces", "--as=system:serviceaccount:default:tenon"];
        self.eventually("the roles count", async || self.control_plane().kubectl(&can_watch, "").await.is_ok()).await;
        self.excuse_forbidden_calls();
    }

    pub fn excuse_forbidden_calls(&mut self) {
        self.audited_since = Timestamp::now();
    }

    pub fn client(&self) -> kube::Client {
        self.control_plane().client()
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.control_plane().kubectl(arguments, "").await.unwrap()
    }

    /// In order, with server-side apply. For YAML, or to see an error, use `control_plane().apply`.
    pub async fn apply(&self, manifests: impl IntoIterator<Item = Manifest>) {
        self.control_plane().apply(&manifests.into_iter().map(|manifest| manifest.0).join("\n")).await.unwrap();
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The end of Tenon's log:\n{}", self.log().lines().tail(200).join("\n"));
        } else {
            chart::assert_nothing_was_forbidden(self.control_plane(), self.audited_since);
        }
    }
}
