//! Nodes that must go whatever it costs: drifted, expired, interrupted or useless.

use serde_json::json;
use tenon::model::keys;
use tenon::sim::Health;

use crate::support::disruption::{DO_NOT_DISRUPT, tenant, wasteful, wasteful_provisioner};
use crate::support::manifest::{Manifest, object, pod};
use crate::support::resources::{class, node_pool};
use crate::support::{NodeExt, Options, World};

fn with_image(pool: Manifest, image: &str) -> Manifest {
    pool.spec(json!({"template": {"metadata": {"labels": {"image": image}}}}))
}

fn frozen(pool: Manifest) -> Manifest {
    pool.disruption(json!({"budgets": [{"nodes": "0"}]}))
}

#[tokio::test]
async fn a_rollout_whose_nodes_never_join_drains_nothing_and_a_good_one_goes_through() {
    let world = World::start().await;
    world.apply([with_image(wasteful("web"), "old"), tenant("web").replicas(1)]).await;
    let node = world.settled_host_of("web").await;
    let before = world.serving_on("web", &node).await;

    world.cloud().adjust(|cloud| cloud.boot_health = Health::NotReady);
    world.apply([with_image(wasteful("web"), "broken")]).await;
    world.condition("nodeclaims", &world.claim_of(&node), "Drifted", "NodePoolDrifted").await;
    let broken = world.instance(1).await;
    world.condition("nodeclaims", &world.claim_of(&broken), "Initialized", "NodeNotReady").await;
    world.assert_launches(2).await;

    world.cloud().adjust(|cloud| cloud.boot_health = Health::Ready);
    world.apply([with_image(wasteful("web"), "old")]).await;
    world.released(&broken).await;
    assert_eq!(world.serving_on("web", &node).await, before);

    world.apply([with_image(wasteful("web"), "new")]).await;
    world.released(&node).await;
    let successor = world.node(&world.host_of("web").await).await.unwrap();
    assert_eq!(successor.label("image"), Some("new"));
}

#[tokio::test]
async fn the_provider_reports_drift_and_a_pool_may_terminate_first() {
    let world = World::with(Options { flags: vec!["--replace-drifted"], ..Options::default() }).await;
    let scarce = wasteful("scarce").annotated("tenon.sh/terminate-first", "true").spec(json!({"limits": {"nodes": 1}}));
    world.apply([scarce, wasteful_provisioner("old"), tenant("scarce").replicas(1), tenant("old").replicas(1)]).await;
    let nodes = [world.settled_host_of("scarce").await, world.settled_host_of("old").await];
    nodes.iter().for_each(|node| world.cloud().drift(node, "ImageDrifted").unwrap());
    for (app, node) in ["scarce", "old"].into_iter().zip(&nodes) {
        world.released(node).await;
        world.host_of(app).await;
    }
    world.assert_launches(4).await;
}

#[tokio::test]
async fn expiry_asks_nobody_unless_the_pool_is_a_provisioner_or_opts_in() {
    let (world, apps) = (World::start().await, ["forceful", "graceful"]);
    let [forceful, graceful] = apps.map(|name| frozen(wasteful(name)).node_spec(json!({"expireAfter": "8s"})));
    let graceful = graceful.annotated("tenon.sh/graceful-expiry", "true");
    let old = wasteful_provisioner("old").spec(json!({"ttlSecondsUntilExpired": 8}));
    let protected = tenant("old").annotated(DO_NOT_DISRUPT, "true");
    world.apply([forceful, tenant("forceful")]).await;
    let first = world.instance(0).await;
    world.apply([graceful.clone(), old, tenant("graceful").replicas(1), protected.replicas(1)]).await;
    world.released(&first).await;
    world.delete("nodepool", "forceful").await;

    let (graceful_node, old_node) = (world.host_of("graceful").await, world.host_of("old").await);
    world.event(&graceful_node, "disruption budget").await;
    world.event(&old_node, DO_NOT_DISRUPT).await;
    world.apply([graceful.disruption(json!({"budgets": [{"nodes": "100%"}]}))]).await;
    world.kubectl(&["annotate", "pods", "--selector=app=old", &format!("{DO_NOT_DISRUPT}-")]).await;
    world.released(&graceful_node).await;
    world.released(&old_node).await;
}

#[tokio::test]
async fn a_pool_that_becomes_unreadable_does_not_turn_its_expiry_forceful() {
    let world = World::with(Options { webhooks: false, ..Options::default() }).await;
    let expiring = |name| frozen(wasteful(name)).node_spec(json!({"expireAfter": "5s"}));
    let graceful = |value| expiring("web").annotated("tenon.sh/graceful-expiry", value);
    world.apply([graceful("true"), tenant("web").replicas(1)]).await;
    let node = world.host_of("web").await;

    world.apply([graceful("yes"), expiring("younger"), tenant("younger")]).await;
    world.released(&world.instance(1).await).await;
    assert_eq!(world.host_of("web").await, node);
}

#[tokio::test]
async fn an_expired_node_stays_while_nothing_could_replace_it() {
    let world = World::start().await;
    let pool = wasteful("web").node_spec(json!({"expireAfter": "15s"}));
    let by_hand = object("karpenter.sh/v1", "NodeClaim", "by-hand")
        .spec(json!({"nodeClassRef": class(), "requirements": [], "expireAfter": "15s"}));
    world.apply([pool.clone(), tenant("web").replicas(1)]).await;
    let node = world.instance(0).await;
    let retired = json!([{"key": keys::INSTANCE_TYPE, "operator": "In", "values": ["retired"]}]);
    world.host_of("web").await;
    world.apply([pool.node_spec(json!({"requirements": retired})), by_hand]).await;
    let poolless = world.instance(1).await;
    world.event(&node, "expiry waits until its pool can replace it").await;
    world.event(&poolless, "nothing would replace it").await;
    assert_eq!(world.host_of("web").await, node);

    world.apply([wasteful("web")]).await;
    world.released(&node).await;
    assert!(world.node(&poolless).await.is_some_and(|node| node.metadata.deletion_timestamp.is_none()));
}

#[tokio::test]
async fn an_interruption_drains_and_launches_at_once_whatever_the_budget() {
    let world = World::start().await;
    world.apply([frozen(wasteful("web")), tenant("web").replicas(2)]).await;
    world.running("web", 2).await;
    let node = world.instance(0).await;

    world.cloud().adjust(|cloud| (cloud.hold_boot, cloud.hold_pod_shutdown) = (true, true));
    world.cloud().interrupt(&node).unwrap();
    world.instance(1).await;
    world.eventually("both pods are evicted", async || world.serving_on("web", &node).await.is_empty()).await;
    world.cloud().adjust(|cloud| (cloud.hold_boot, cloud.hold_pod_shutdown) = (false, false));
    world.running("web", 2).await;
    world.released(&node).await;
    world.assert_launches(2).await;
}

#[tokio::test]
async fn a_pool_whose_nodes_help_no_pod_makes_way_for_a_lighter_one() {
    let world = World::with(Options { flags: vec!["--repair-after=5s"], ..Options::default() }).await;
    let stuck = json!({"startupTaints": [{"key": "example.com/agent", "effect": "NoSchedule"}]});
    world.apply([node_pool("heavy").node_spec(stuck).spec(json!({"weight": 10})), node_pool("light")]).await;
    world.condition("nodepools", "heavy", "Ready", "Ready").await;
    world.apply([pod("web", "1")]).await;
    world.event("heavy", "futile: the node still has startup taint example.com/agent").await;
    let is_light = async || world.cloud().instances().iter().any(|instance| instance.claim.starts_with("light-"));
    world.eventually("the lighter pool launches", is_light).await;
}
