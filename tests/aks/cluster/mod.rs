//! `tenon serve --provider aks` on a real control plane. One story, since each control plane costs seconds: Tenon takes
//! over from gpu-provisioner, and is killed while pools are created and again while they are deleted.

mod classes;
mod kaito;
mod mishaps;
mod stage;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon::model::keys;

use self::stage::Stage;
use crate::azure::{self, Mishap, Obstacle, SignIn, node_name, provider_id};
use crate::support::NodeExt;
use crate::support::manifest::{Manifest, pod};
use crate::support::resources::condition;

const GPU: &str = "nvidia.com/gpu";
const SPOT: &str = "kubernetes.azure.com/scalesetpriority";
const KAITO_GIVES_UP: &str = "all requested instance types were unavailable during launch";
const OVER_QUOTA: &str = "Standard_ND96asr_v4";

fn tolerating(taint: &str, pod: Manifest) -> Manifest {
    pod.spec(json!({"tolerations": [{"key": taint, "operator": "Exists"}]}))
}

fn gpu_pod(name: &str, gpus: &str) -> Manifest {
    tolerating(GPU, pod(name, "1").needing(GPU, gpus))
}

#[tokio::test]
async fn claims_and_pods_get_agent_pools_and_kills_leak_none() {
    let mut stage = Stage::new().await;
    stage.as_gpu_provisioner_left_it().await;
    stage.is_killed_while_creating().await;
    tokio::join!(
        stage.a_machine_becomes_a_ready_node(),
        stage.a_node_claim_keeps_up_with_the_nodes_of_its_pool(),
        stage.pods_get_the_cheapest_size_that_suits_them(),
        stage.a_failed_pool_gives_way_to_the_next_size(),
        stage.a_failure_that_is_no_shortage_does_not_make_kaito_give_up(),
        stage.a_quota_shows_on_the_claim_and_on_the_pod(),
        stage.pools_with_a_claim_are_adopted_and_leaked_ones_collected(),
    );
    stage.is_killed_while_deleting().await;
    stage.the_planner_knows_the_limit_on_pools().await;

    let sign_ins = stage.azure.adjust(|it| it.sign_ins.iter().copied().dedup().collect_vec());
    assert_eq!(sign_ins, [SignIn::WorkloadIdentity, SignIn::ClientSecret, SignIn::ManagedIdentity]);
    let log = stage.world.log();
    for secret in [azure::CLIENT_SECRET, azure::FEDERATED_TOKEN, azure::IDENTITY_HEADER, azure::ACCESS_TOKEN] {
        assert!(!log.contains(secret), "the log holds {secret}");
    }
}

impl Stage {
    async fn as_gpu_provisioner_left_it(&self) {
        let kaitos = json!({"nodeLabels": {"kaito.sh/workspace": "old", keys::NODE_POOL: "kaito"}});
        let tenons = json!({"tags": {
            "tenon.sh_cluster": azure::CLUSTER, "tenon.sh_claim": "leaked", "tenon.sh_claim-uid": "of-no-claim",
            "tenon.sh_launched-at": "2026-01-01T00:00:00Z",
        }});
        self.add_pools([("wsadopted", &kaitos), ("wsleaked", &kaitos), ("leaked", &tenons), ("theirs", &json!({}))])
            .await;
        self.world.apply([kaito::node_claim("wsadopted", &["Standard_D2s_v5"])]).await;
        self.mark_as_fulfilled("wsadopted").await;
    }

    async fn is_killed_while_creating(&mut self) {
        self.azure.adjust(|it| {
            it.holds_creation = true;
            it.mishaps = vec![("PUT", "/wsmachine", Mishap::Unanswered)];
            it.obstacles = vec![
                Obstacle::at_once(OVER_QUOTA, "ErrCode_InsufficientVCPUQuota"),
                Obstacle::at_once("Standard_D2ps_v5", "VMSizeNotSupported"),
                Obstacle::late("Standard_NC6s_v3", "ZonalAllocationFailed"),
                Obstacle::late("Standard_D4s_v5", "AllocationFailed"),
            ];
        });
        self.world.control_plane().apply(include_str!("../../../manifests/aks/nodepools.yaml")).await.unwrap();
        let claims = [
            kaito::machine("wsmachine", "Standard_NC12s_v3"),
            kaito::node_claim("wsclaim", &["Standard_NC24ads_A100_v4"]),
        ];
        self.world
            .apply(claims.into_iter().chain([gpu_pod("train", "1"), tolerating(SPOT, pod("batch", "1500m"))]))
            .await;
        self.start_tenon(SignIn::WorkloadIdentity).await;
        self.world.eventually("four pools are being created", async || self.pools_in("Creating") == 4).await;
        self.world.kill_tenon();
        assert_eq!(self.claim("machines", "wsmachine").await["metadata"]["annotations"], Value::Null);

        self.azure.adjust(|it| (0..2).for_each(|index| it.boot("wsclaim", index)));
        self.node("wsclaim", 0).await;
        self.node("wsclaim", 1).await;
        self.azure.adjust(|it| (it.holds_creation, it.mishaps) = (false, Vec::new()));
        self.start_tenon(SignIn::ClientSecret).await;
    }

    async fn a_machine_becomes_a_ready_node(&self) {
        let machine = self.ready("machines", "wsmachine", "wsmachine", 0).await;
        let node = self.node("wsmachine", 0).await;
        assert_eq!(machine["status"]["capacity"], json!(node.status.as_ref().unwrap().capacity));
        assert_eq!(["apps", "kaito.sh/machine-type"].map(|key| node.label(key)), [Some("llm"), Some("gpu")]);
        let pool = self.azure.pool("wsmachine").unwrap();
        let found = ["osDiskSizeGB", "osSKU", "nodeTaints", "scaleSetPriority"].map(|field| &pool[field]);
        assert_eq!(json!(found), json!([120, "Ubuntu", ["sku=gpu:NoSchedule"], null]));
        assert_eq!(self.azure.sizes_asked("wsmachine"), ["Standard_NC12s_v3"]);
    }

    async fn a_node_claim_keeps_up_with_the_nodes_of_its_pool(&self) {
        // By the time that another claim has come all the way, Tenon has seen both nodes and taken neither.
        self.ready("machines", "wsmachine", "wsmachine", 0).await;
        assert_eq!(self.claim("nodeclaims", "wsclaim").await["status"]["providerID"], Value::Null);
        self.take_away("wsclaim", 0).await;
        self.ready("nodeclaims", "wsclaim", "wsclaim", 1).await;

        self.azure.adjust(|it| it.boot("wsclaim", 2));
        self.node("wsclaim", 2).await;
        self.take_away("wsclaim", 1).await;
        let claim = self.ready("nodeclaims", "wsclaim", "wsclaim", 2).await;
        assert_eq!(claim["metadata"]["labels"][keys::ZONE], keys::NO_ZONE);
        assert_eq!(self.azure.pool("wsclaim").unwrap()["osSKU"], "AzureLinux");
        assert_eq!(self.azure.sizes_asked("wsclaim"), ["Standard_NC24ads_A100_v4"]);
    }

    async fn pods_get_the_cheapest_size_that_suits_them(&self) {
        let offering = |node: &Node| [keys::INSTANCE_TYPE, keys::CAPACITY_TYPE].map(|key| node.labels()[key].clone());
        assert_eq!(offering(&self.host_of("train").await), ["Standard_NC8as_T4_v3", "on-demand"]);
        let spot = self.host_of("batch").await;
        assert_eq!(offering(&spot), ["Standard_D2s_v5", "spot"]);
        assert!(spot.has_taint(SPOT));

        // It does not tolerate spot, and the pool of the size that it would best fit fails.
        self.world.apply([pod("web", "3")]).await;
        self.world.event("default-", "AllocationFailed: Azure's words on Standard_D4s_v5").await;
        assert_eq!(offering(&self.host_of("web").await), ["Standard_D8s_v5", "on-demand"]);
    }

    async fn a_failed_pool_gives_way_to_the_next_size(&self) {
        let (name, sizes) = ("too-long-for-a-pool", ["Standard_D2ps_v5", "Standard_NC6s_v3", "Standard_NC12s_v3"]);
        let startup = json!({"startupTaints": [{"key": "drivers", "effect": "NoSchedule"}]});
        self.world.apply([kaito::node_claim(name, &sizes).spec(startup)]).await;
        self.world.event(name, "ZonalAllocationFailed: Azure's words on Standard_NC6s_v3").await;
        self.world.condition("nodeclaims", name, "Initialized", "StartupTaintsExist").await;

        let claim = self.claim("nodeclaims", name).await;
        let pool = claim["metadata"]["annotations"]["tenon.sh/instance-id"].as_str().unwrap();
        assert_eq!(self.azure.sizes_asked(pool), sizes);
        assert_eq!(self.azure.pool(pool).unwrap()["nodeTaints"], json!(["sku=gpu:NoSchedule"]));
        self.world.untaint(&node_name(pool, 0), "drivers").await;
        let claim = self.ready("nodeclaims", name, pool, 0).await;
        assert_eq!(claim["metadata"]["labels"][keys::INSTANCE_TYPE], sizes[2]);
        let events = self.world.events(name).await;
        assert!(events.iter().all(|event| event != KAITO_GIVES_UP), "{events:?}");
    }

    async fn a_failure_that_is_no_shortage_does_not_make_kaito_give_up(&self) {
        let size = "Standard_NC24ads_A100_v4";
        self.azure.adjust(|it| it.obstacles.push(Obstacle::late(size, "VMExtensionError")));
        self.world.apply([kaito::node_claim("wsbroken", &[size])]).await;
        self.world.event("wsbroken", "VMExtensionError").await;
        let has_no_pool = |claim: &Value| claim["metadata"]["annotations"]["tenon.sh/instance-id"].is_null();
        self.world.object_that("nodeclaims", "wsbroken", "is rid of its pool", has_no_pool).await;
        self.world.replanned().await;
        let launched = self.world.condition("nodeclaims", "wsbroken", "Launched", "LaunchFailed").await;
        assert!(launched["status"] == "Unknown" && launched["message"].as_str().unwrap().contains("VMExtensionError"));
        self.world.delete("nodeclaim", "wsbroken").await;
    }

    async fn a_quota_shows_on_the_claim_and_on_the_pod(&self) {
        let words = format!("ErrCode_InsufficientVCPUQuota: Azure's words on {OVER_QUOTA}");
        self.world.apply([kaito::node_claim("wsquota", &[OVER_QUOTA]), gpu_pod("huge", "8")]).await;
        let launched = self.world.condition("nodeclaims", "wsquota", "Launched", "LaunchFailed").await;
        assert_eq!(launched["status"], "False");
        assert_eq!(launched["message"], KAITO_GIVES_UP);
        let claim = self.claim("nodeclaims", "wsquota").await;
        assert!(condition(&claim, "Registered")["message"].as_str().unwrap().ends_with(&words), "{claim}");
        self.world.event("huge", &words).await;
    }

    async fn pools_with_a_claim_are_adopted_and_leaked_ones_collected(&self) {
        let is_adopted = |claim: &Value| claim["metadata"]["annotations"]["tenon.sh/instance-id"] == "wsadopted";
        self.world.object_that("nodeclaims", "wsadopted", "names its pool", is_adopted).await;
        for pool in ["leaked", "wsleaked"] {
            let is_gone =
                async || self.azure.pool(pool).is_none() && self.world.node(&node_name(pool, 0)).await.is_none();
            self.world.eventually(&format!("{pool} is collected"), is_gone).await;
        }
        assert_eq!(self.claim("nodeclaims", "wsadopted").await["status"]["providerID"], provider_id("wsadopted", 0));
        assert!(
            self.azure.calls("PUT", "/wsadopted").is_empty() && self.azure.calls("DELETE", "/wsadopted").is_empty()
        );
    }

    async fn is_killed_while_deleting(&mut self) {
        self.world
            .eventually("only the pools of seven claims are left", async || self.azure.pool_names().len() == 2 + 7)
            .await;
        self.azure.adjust(|it| (it.holds_deletion, it.failing_deletions) = (true, 1));
        self.world.delete("pods", "--all").await;
        // A node that has appeared unnoticed goes with its pool.
        self.azure.adjust(|it| it.boot("wsmachine", 1));
        self.node("wsmachine", 1).await;
        self.world.delete("machines,nodeclaims", "--field-selector=metadata.name!=wsquota").await;
        self.world.eventually("seven pools are being deleted", async || self.pools_in("Deleting") == 7).await;
        self.world.kill_tenon();

        self.azure.adjust(|it| {
            it.holds_deletion = false;
            (0..97).for_each(|index| it.add_pool(&format!("theirs{index}"), json!({})));
        });
        self.start_tenon(SignIn::ManagedIdentity).await;
        let is_theirs = |name: &String| name == "system" || name.starts_with("theirs");
        let nothing_is_left = async || {
            self.azure.pool_names().iter().all(is_theirs)
                && self.world.nodes().await.iter().map(Node::name_any).eq([node_name("theirs", 0)])
                && self.world.stored("machines,nodeclaims").await.len() == 1
        };
        self.world.eventually("only what is not Tenon's is left", nothing_is_left).await;
        assert_eq!(self.azure.pool_names().len(), 99);
        assert!(self.node("theirs", 0).await.finalizers().is_empty());
    }

    /// The one pool that is left is for the claim that waits for quota.
    async fn the_planner_knows_the_limit_on_pools(&self) {
        self.world.apply([pod("late", "1")]).await;
        self.world.event("late", "a node for it would exceed the provider's limit of 1 nodes").await;
    }
}
