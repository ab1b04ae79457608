//! Nodes that stop working: their pods get others, and repair is as careful as any disruption.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tenon::model::keys;
use tenon::sim::Health;

use crate::support::disruption::{DO_NOT_DISRUPT, tenant, wasteful};
use crate::support::manifest::{disruption_budget, object, pod};
use crate::support::{NodeExt, World};

async fn make_unreachable(world: &World, node: &str) {
    world.cloud().set_health(node, Health::Unreachable).unwrap();
    world.node_that(node, "is unreachable", |node| node.has_taint("node.kubernetes.io/unreachable")).await;
}

/// Makes it look as if the node stopped answering so many seconds ago.
async fn kill(world: &World, node: &str, seconds_ago: i64) {
    make_unreachable(world, node).await;
    let since = Timestamp::now() - SignedDuration::from_secs(seconds_ago);
    let status = json!({"status": {"conditions": [{"type": "Ready", "lastTransitionTime": format!("{since:.0}")}]}});
    world.kubectl(&["patch", "node", node, "--subresource=status", "--patch", &status.to_string()]).await;
}

async fn zone_of(world: &World, node: &str) -> String {
    world.node(node).await.unwrap().label(keys::ZONE).unwrap().to_owned()
}

async fn is_being_removed(world: &World, node: &str) -> bool {
    let claim = world.object_that("nodeclaims", &world.claim_of(node), "exists", |_| true).await;
    claim["metadata"]["deletionTimestamp"] != Value::Null
}

#[tokio::test]
async fn a_dead_nodes_pods_are_bought_for_once_in_another_zone_and_a_second_death_is_backed_off() {
    let world = World::start().await;
    world.apply([wasteful("web"), tenant("web").replicas(1)]).await;
    let first = world.settled_host_of("web").await;
    make_unreachable(&world, &first).await;
    let evict = ["delete", "pods", "--selector=app=web", "--force"];
    world.kubectl(&evict).await;
    world.unschedulable("web").await;
    world.assert_launches(1).await;

    kill(&world, &first, 300).await;
    let second = world.settled_host_of("web").await;
    assert_ne!(zone_of(&world, &first).await, zone_of(&world, &second).await);
    world.assert_launches(2).await;

    kill(&world, &second, 150).await;
    world.event(&second, "too long to count as capacity").await;
    world.kubectl(&evict).await;
    world.event("web-", "the nodes that replaced dead ones have died too").await;
    world.assert_launches(2).await;
}

#[tokio::test]
async fn repair_launches_first_and_heeds_what_keeps_a_node() {
    let mut world = World::start().await;
    let apps = ["plain", "marked", "frozen", "local", "budgeted", "protected"];
    let frozen = wasteful("frozen").disruption(json!({"budgets": [{"nodes": "0", "reasons": ["Unhealthy"]}]}));
    let patient = |name| wasteful(name).node_spec(json!({"terminationGracePeriod": "168h"}));
    let pools =
        [wasteful("plain"), wasteful("marked"), frozen, wasteful("local"), patient("budgeted"), patient("protected")];
    let protect = |app| tenant(app).annotated(DO_NOT_DISRUPT, if app == "protected" { "true" } else { "false" });
    world.apply(pools.into_iter().chain(apps.map(|app| protect(app).replicas(1)))).await;
    let mut nodes = Vec::new();
    for app in apps {
        nodes.push(world.settled_host_of(app).await);
    }
    let [plain, marked, frozen, local, budgeted, protected] = &nodes[..] else { unreachable!() };

    world.kubectl(&["annotate", "node", marked, "karpenter.sh/do-not-repair=true"]).await;
    let here = json!([{"matchExpressions": [{"key": keys::HOSTNAME, "operator": "In", "values": [local]}]}]);
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let volume = object("v1", "PersistentVolume", "disk").spec(json!({
        "accessModes": modes, "capacity": size, "local": {"path": "/disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": here}},
    }));
    let claim = object("v1", "PersistentVolumeClaim", "data")
        .spec(json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": "disk"}));
    world.apply([volume, claim, disruption_budget("budgeted", 1)]).await;
    for node in &nodes {
        make_unreachable(&world, node).await;
    }

    // A drain that cannot end must not use up the budget that the repair needs.
    world
        .apply([tenant("plain")
            .with(json!({"metadata": {"name": "stuck", "labels": {"app": "stuck"}}}))
            .annotated(DO_NOT_DISRUPT, "true")
            .needing("cpu", "8")])
        .await;
    world.delete("node", &world.settled_host_of("stuck").await).await;

    world.cloud().adjust(|cloud| cloud.hold_boot = true);
    world.restart_with(vec!["--repair-after=1s"]).await;
    world.instance(apps.len() + 1).await;
    let kept = [(marked, "do-not-repair"), (frozen, "budget for Unhealthy nodes is 0"), (local, "local volume disk")];
    let held = [(budgeted, "PodDisruptionBudget budgeted"), (protected, DO_NOT_DISRUPT)];
    for (node, why) in kept.into_iter().chain(held) {
        world.event(node, why).await;
    }
    world.assert_launches(apps.len() + 2).await;
    assert!(!is_being_removed(&world, plain).await);
    world.cloud().adjust(|cloud| cloud.hold_boot = false);
    world.released(plain).await;

    world.restart_with(vec!["--repair-after=1s", "--repair-hold=1s"]).await;
    for (node, _) in held {
        world.released(node).await;
    }
    for (node, why) in kept {
        assert!(!is_being_removed(&world, node).await, "{why}");
    }
}

#[tokio::test]
async fn repair_stops_while_too_much_of_a_pool_is_unhealthy() {
    let mut world = World::start().await;
    world.apply([wasteful("default"), pod("one", "5").replicas(1), pod("two", "5").replicas(1)]).await;
    let nodes = [world.settled_host_of("one").await, world.settled_host_of("two").await];
    for node in &nodes {
        make_unreachable(&world, node).await;
    }
    world.restart_with(vec!["--repair-after=1s"]).await;
    world.event(&world.claim_of(&nodes[0]), "over 20 percent").await;
    world.assert_launches(2).await;

    world.cloud().set_health(&nodes[1], Health::Ready).unwrap();
    world.released(&nodes[0]).await;
    world.eventually("a replacement is launched", async || world.launches() > 2).await;
    assert_eq!(world.host_of("two").await, nodes[1]);
}
