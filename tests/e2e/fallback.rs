//! When a launch fails, pods still get a node.

use serde_json::json;
use tenon::model::keys::{INSTANCE_TYPE, PROVISIONER_NAME, ZONE};
use tenon::sim::Behaviour;

use crate::support::manifest::{pod, provisioner};
use crate::support::{NodeExt, World, labels};

#[tokio::test]
async fn a_sold_out_offering_gives_way_to_the_next_best() {
    let world = World::start().await;
    world.cloud().adjust(|cloud| cloud.sold_out = vec![labels([(INSTANCE_TYPE, "small")]), labels([(ZONE, "zone-a")])]);
    world.apply([provisioner("default"), pod("web", "1")]).await;
    let node = world.node(&world.host_of("web").await).await.unwrap();
    assert_eq!(world.instance_types(), ["medium"]);
    assert_ne!(node.label(ZONE), Some("zone-a"));
    world.eventually("no failed machine is left", async || world.machines().await.len() == 1).await;
}

#[tokio::test]
async fn offerings_that_are_sold_out_are_avoided_and_the_pod_is_told() {
    let world = World::start().await;
    world.cloud().adjust(|cloud| cloud.sold_out = vec![labels([(INSTANCE_TYPE, "large")])]);
    world.apply([provisioner("default"), pod("big", "6")]).await;
    world.event("big", "capacity").await;
    world.eventually("no machine is left", async || world.machines().await.is_empty()).await;
    world.replanned().await;
    let attempts = world.cloud().calls().launch_attempts;
    assert!(attempts <= 3, "{attempts} attempts for three offerings");

    world.apply([pod("another", "7")]).await;
    world.event("another", "capacity").await;
    world.replanned().await;
    assert_eq!(world.cloud().calls().launch_attempts, attempts);
}

async fn falls_back_to_the_lighter_pool(fault: impl FnOnce(&mut Behaviour)) {
    let world = World::start().await;
    world.cloud().adjust(fault);
    let pool = |name, weight, instance_type| {
        let only_type = json!({"key": INSTANCE_TYPE, "operator": "In", "values": [instance_type]});
        provisioner(name).spec(json!({"weight": weight, "requirements": [only_type]}))
    };
    world.apply([pool("preferred", 100, "small"), pool("spare", 10, "medium")]).await;
    world.replanned().await;
    world.apply([pod("web", "1")]).await;
    let node = world.node(&world.host_of("web").await).await.unwrap();
    assert_eq!(node.label(PROVISIONER_NAME), Some("spare"));
    let calls = world.cloud().calls();
    assert_eq!(calls.launches, 1);
    assert!((2..20).contains(&calls.launch_attempts), "retries back off: {calls:?}");
}

#[tokio::test]
async fn a_pool_without_capacity_gives_way_to_a_lighter_one() {
    falls_back_to_the_lighter_pool(|cloud| cloud.sold_out = vec![labels([(PROVISIONER_NAME, "preferred")])]).await;
}

#[tokio::test]
async fn a_pool_over_its_quota_gives_way_to_a_lighter_one() {
    falls_back_to_the_lighter_pool(|cloud| {
        cloud.failing_launches = vec![(labels([(PROVISIONER_NAME, "preferred")]), 403)]
    })
    .await;
}

#[tokio::test]
async fn a_pool_whose_launches_fail_for_no_known_reason_gives_way_to_a_lighter_one() {
    falls_back_to_the_lighter_pool(|cloud| {
        cloud.failing_launches = vec![(labels([(PROVISIONER_NAME, "preferred")]), 500)]
    })
    .await;
}

#[tokio::test]
async fn an_instance_that_fails_is_deleted_and_replaced() {
    let world = World::start().await;
    world.cloud().adjust(|cloud| cloud.hold_boot = true);
    world.apply([provisioner("default"), pod("web", "1")]).await;
    let failed = world.instance(0).await;
    world.cloud().fail(&failed).unwrap();
    world.cloud().adjust(|cloud| cloud.hold_boot = false);
    assert_ne!(world.host_of("web").await, failed);
    world.eventually("the failed instance is deleted", async || world.cloud().instances().len() == 1).await;
}

#[tokio::test]
async fn a_far_dearer_fallback_waits_for_the_cheap_offering_and_says_so() {
    let world = World::start().await;
    world.cloud().adjust(|cloud| cloud.sold_out = vec![labels([(INSTANCE_TYPE, "small")])]);
    let types = json!({"key": INSTANCE_TYPE, "operator": "In", "values": ["small", "gpu"]});
    world.apply([provisioner("default").spec(json!({"requirements": [types]})), pod("web", "1")]).await;
    world.event("web", "it waits up to 1m for on-demand small").await;
    world.cloud().adjust(|cloud| cloud.sold_out.clear());
    world.host_of("web").await;
    assert_eq!(world.instance_types(), ["small"]);
}

#[tokio::test]
async fn a_zone_without_capacity_holds_back_neither_a_spread_nor_its_pool() {
    let world = World::start().await;
    world.cloud().adjust(|cloud| cloud.sold_out = vec![labels([(ZONE, "zone-a")])]);
    let selector = json!({"matchLabels": {"app": "web"}});
    let spread =
        json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    let web = pod("web", "2").spec(json!({"topologySpreadConstraints": [spread]})).replicas(6);
    world.apply([provisioner("default"), pod("pinned", "1").selecting(ZONE, "zone-a"), web]).await;
    world.running("web", 6).await;
    let told = world.events("web-").await;
    assert!(told.iter().all(|note| !note.contains("is paused")), "{told:#?}");
}
