//! A cluster whose nodes are the machines of the stand-in's agent pools.

use k8s_openapi::api::core::v1::Node;
use serde_json::{Value, json};
use tenon::model::keys;
use tenon::sim::{Behaviour, Cloud};
use tokio::net::TcpListener;

use crate::azure::{Azure, SignIn, node_name, provider_id};
use crate::support::resources::condition;
use crate::support::{Options, World, chart};

const FINALIZER: &str = "karpenter.sh/termination";

pub struct Stage {
    pub azure: Azure,
    pub world: World,
}

impl Stage {
    /// Without the extender, since AKS does not let its scheduler be configured.
    pub async fn new() -> Self {
        let (azure, world) =
            (Azure::start().await, World::without_tenon(Options { extender: false, ..Options::default() }).await);
        world.control_plane().apply(&chart::roles("provider=aks")).await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let kubelets = Cloud::start(listener, Behaviour::default(), Some(world.client())).unwrap();
        azure.adjust(|it| it.kubelets = Some(kubelets));
        Self { azure, world }
    }

    /// Azure's libraries log all that they can, so that any secret would show.
    pub async fn start_tenon(&mut self, sign_in: SignIn) {
        let log_level = "--log-level=info,azure=trace,typespec_client_core=trace";
        self.world.start_tenon_with(|command| self.azure.configure(command, sign_in).arg(log_level)).await;
    }

    /// Each with a node that keeps the tests' pods off.
    pub async fn add_pools<const N: usize>(&self, pools: [(&str, &Value); N]) {
        for (name, properties) in pools {
            let mut properties = properties.clone();
            properties["nodeTaints"] = json!(["sku=gpu:NoSchedule"]);
            self.azure.adjust(|it| {
                it.add_pool(name, properties);
                it.boot(name, 0);
            });
            self.node(name, 0).await;
        }
    }

    /// Leaves a NodeClaim and the node of the pool of its name as gpu-provisioner does.
    pub async fn mark_as_fulfilled(&self, name: &str) {
        let (node, labels) = (node_name(name, 0), json!({keys::REGISTERED: "true", keys::INITIALIZED: "true"}));
        self.world.patch_node(&node, json!({"metadata": {"finalizers": [FINALIZER], "labels": labels}})).await;
        let conditions = ["Launched", "Registered", "Initialized", "Ready"].map(|name| {
            json!({"type": name, "status": "True", "reason": name, "lastTransitionTime": "2026-01-01T00:00:00Z"})
        });
        let status = json!({"providerID": provider_id(name, 0), "nodeName": node, "conditions": conditions});
        let patch = json!({"metadata": {"finalizers": [FINALIZER]}, "status": status}).to_string();
        let command = ["patch", "nodeclaim", name, "--type=merge", "--patch", &patch];
        self.world.kubectl(&command).await;
        self.world.kubectl(&[&command[..], &["--subresource=status"]].concat()).await;
    }

    /// As Azure does with a spare machine, and then the cloud's controller with its Node.
    pub async fn take_away(&self, pool: &str, index: u32) {
        self.azure.adjust(|it| it.shut_down(pool, |other| other == index));
        self.world.delete("node", &node_name(pool, index)).await;
    }

    pub fn pools_in(&self, state: &str) -> usize {
        self.azure.adjust(|it| it.pools.values().filter(|pool| pool["provisioningState"] == state).count())
    }

    pub async fn claim(&self, kind: &str, name: &str) -> Value {
        self.world.object_that(kind, name, "exists", |_| true).await
    }

    /// Waits until the claim is Ready with this machine of this pool.
    pub async fn ready(&self, kind: &str, name: &str, pool: &str, index: u32) -> Value {
        let is_ready = |claim: &Value| {
            condition(claim, "Ready")["status"] == "True"
                && claim["status"]["providerID"] == provider_id(pool, index)
                && claim["status"]["nodeName"] == node_name(pool, index)
        };
        self.world.object_that(kind, name, &format!("is ready with machine {index} of {pool}"), is_ready).await
    }

    pub async fn node(&self, pool: &str, index: u32) -> Node {
        self.world.node_that(&node_name(pool, index), "exists", |_| true).await
    }

    /// Waits until the app's one pod runs.
    pub async fn host_of(&self, app: &str) -> Node {
        self.world.node(&self.world.host_of(app).await).await.unwrap()
    }
}
