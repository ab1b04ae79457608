//! An Azure subscription with one AKS cluster, on loopback: Resource Manager, sign-in and the price list.

mod machines;
mod range;
mod routes;
mod specification;
mod subscription;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum_server::tls_rustls::RustlsConfig;
use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;
use tenon::cloud::aks::{AksProvider, Config, Identity, Proof};
use tenon::cloud::{LaunchRequest, Provider};
use tenon::model::{Instance, OfferingId, keys};
use tokio::task::JoinSet;

pub use self::machines::{node_name, provider_id};
pub use self::subscription::{Call, Mishap, Obstacle, Subscription};

pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000001";
pub const GROUP: &str = "platform(eu)";
pub const MANAGED_CLUSTER: &str = "aks-prod";
pub const NODE_GROUP: &str = "MC_platform_aks-prod_eastus";
pub const LOCATION: &str = "eastus";
/// Tenon's `--cluster-name`.
pub const CLUSTER: &str = "prod";

pub const TENANT: &str = "00000000-0000-0000-0000-000000000002";
pub const CLIENT: &str = "00000000-0000-0000-0000-000000000003";
pub const CLIENT_SECRET: &str = "secret&of=the+client";
pub const FEDERATED_TOKEN: &str = "token.of.the-service-account";
pub const IDENTITY_HEADER: &str = "header-of-the-managed-identity";
pub const ACCESS_TOKEN: &str = "token-for-resource-manager";

/// Generous, since it only bounds a test that fails.
const PATIENCE: Duration = Duration::from_secs(60);
const PACE: Duration = Duration::from_millis(20);

pub struct Azure {
    pub url: String,
    pub ca_file: PathBuf,
    subscription: Arc<Mutex<Subscription>>,
    folder: TempDir,
    _server: JoinSet<()>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignIn {
    WorkloadIdentity,
    ClientSecret,
    ManagedIdentity,
}

impl Azure {
    /// The cluster has the system pool `system`.
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let certs = tenon::certs::create(folder.path(), &["127.0.0.1".into()], Duration::from_hours(1)).unwrap();
        std::fs::write(folder.path().join("token"), FEDERATED_TOKEN).unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap().into_std().unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let subscription = Arc::new(Mutex::new(Subscription::new(&url)));
        let tls = RustlsConfig::from_pem_file(&certs.cert, &certs.key).await.unwrap();
        let service = routes::router(subscription.clone()).into_make_service();
        let mut server = JoinSet::new();
        server.spawn(async { axum_server::from_tcp_rustls(listener, tls).unwrap().serve(service).await.unwrap() });
        Self { url, ca_file: certs.ca, subscription, folder, _server: server }
    }

    /// Takes effect at once: whatever was held and no longer is goes on.
    pub fn adjust<T>(&self, change: impl FnOnce(&mut Subscription) -> T) -> T {
        let mut subscription = self.subscription.lock();
        let outcome = change(&mut subscription);
        subscription.advance();
        outcome
    }

    /// Its properties.
    pub fn pool(&self, name: &str) -> Option<Value> {
        self.subscription.lock().pools.get(name).cloned()
    }

    pub fn pool_names(&self) -> Vec<String> {
        self.subscription.lock().pools.keys().cloned().collect()
    }

    /// Those with this method whose path ends so.
    pub fn calls(&self, method: &str, ending: &str) -> Vec<Call> {
        let calls = &self.subscription.lock().calls;
        calls.iter().filter(|call| call.method == method && call.path.ends_with(ending)).cloned().collect()
    }

    /// The size in each request to create this pool.
    pub fn sizes_asked(&self, pool: &str) -> Vec<Value> {
        self.calls("PUT", &format!("/{pool}")).iter().map(|call| call.body["properties"]["vmSize"].clone()).collect()
    }

    pub fn config(&self) -> Config {
        let proof = Proof::Secret(CLIENT_SECRET.into());
        Config {
            cluster: CLUSTER.into(),
            subscription: SUBSCRIPTION.into(),
            resource_group: GROUP.into(),
            managed_cluster: MANAGED_CLUSTER.into(),
            identity: Identity::Application {
                authority: self.url.clone(),
                tenant: TENANT.into(),
                client: CLIENT.into(),
                proof,
            },
            endpoint: self.url.parse().unwrap(),
            prices_url: format!("{}/prices", self.url).parse().unwrap(),
            ca_file: Some(self.ca_file.clone()),
            sizes: None,
            pace: PACE,
        }
    }

    /// With no memory of any other, as after a crash.
    pub fn provider(&self) -> AksProvider {
        self.provider_with(|_| {})
    }

    pub fn provider_with(&self, change: impl FnOnce(&mut Config)) -> AksProvider {
        let mut config = self.config();
        change(&mut config);
        // Only an AKSNodeClass is read from the cluster, and the tests that have one run Tenon on a real control plane.
        let no_cluster = kube::Config::new(format!("{}/no-cluster", self.url).parse().unwrap());
        AksProvider::new(config, no_cluster.try_into().unwrap()).unwrap()
    }

    /// Points a `tenon serve` at this subscription and at no other, with the variables of gpu-provisioner.
    pub fn configure<'a>(&self, command: &'a mut Command, sign_in: SignIn) -> &'a mut Command {
        let prefixes = ["AZURE_", "ARM_", "IDENTITY_", "IMDS_", "MSI_", "DEPLOYMENT_MODE"];
        for (name, _) in std::env::vars_os() {
            if prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        command.args(["--provider=aks", "--cluster-name", CLUSTER, "--provider-url", &self.url]);
        command.args(["--aks-prices-url", &format!("{}/prices", self.url), "--provider-ca-file"]).arg(&self.ca_file);
        command.envs([
            ("ARM_SUBSCRIPTION_ID", SUBSCRIPTION),
            ("ARM_RESOURCE_GROUP", GROUP),
            ("AZURE_CLUSTER_NAME", MANAGED_CLUSTER),
            ("LOCATION", LOCATION),
            ("AZURE_AUTHORITY_HOST", &self.url),
            ("AZURE_TENANT_ID", TENANT),
            ("AZURE_CLIENT_ID", CLIENT),
            // With these two, a managed identity asks here and not at the metadata address.
            ("IDENTITY_ENDPOINT", &format!("{}/identity", self.url)),
            ("IDENTITY_HEADER", IDENTITY_HEADER),
        ]);
        match sign_in {
            SignIn::WorkloadIdentity => command.env("AZURE_FEDERATED_TOKEN_FILE", self.folder.path().join("token")),
            SignIn::ClientSecret => command.env("AZURE_CLIENT_SECRET", CLIENT_SECRET),
            SignIn::ManagedIdentity => command.env("ARM_USE_MANAGED_IDENTITY_EXTENSION", "true"),
        }
    }
}

/// On demand.
pub fn offering(size: &str, zone: &str) -> OfferingId {
    OfferingId::new(size, zone, keys::ON_DEMAND)
}

/// For a small machine.
pub fn request(claim: &str) -> LaunchRequest {
    let candidates = vec![offering("Standard_D2s_v5", "eastus-1")];
    LaunchRequest { token: format!("uid-{claim}").into(), claim: claim.into(), candidates, ..Default::default() }
}

/// Polls until there is a value.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = look().await {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(PACE).await;
    }
}

/// Waits until the instance is no longer what it is now, and returns what it has become.
pub async fn next_state(provider: &AksProvider, instance: &Instance) -> Option<Instance> {
    let changed = async || {
        let now = provider.get(&instance.id).await.unwrap();
        now.as_ref().is_none_or(|now| now.state != instance.state).then_some(now)
    };
    eventually(&format!("{} is no longer {:?}", instance.id, instance.state), changed).await
}
