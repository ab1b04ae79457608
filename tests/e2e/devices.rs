//! Pods with ResourceClaims, whose devices the real scheduler allocates.

use itertools::Itertools;
use serde_json::json;
use tenon::model::{Catalog, InstanceType};

use crate::support::catalog::instance_type;
use crate::support::devices::{API, DRIVER, cards, class, one_card, template};
use crate::support::manifest::{object, pod};
use crate::support::resources::{condition, node_pool};
use crate::support::{Options, PodExt, World};

/// Besides a plain type, it has `one` with a small card, `two` with two small ones, and `large` with a large one.
async fn world_with_cards() -> World {
    let with = |name, price, devices| InstanceType { devices: vec![devices], ..instance_type(name, 4, 16, price) };
    let types =
        [with("one", 1.0, cards(1, 24, 0)), with("two", 1.8, cards(2, 24, 0)), with("large", 3.0, cards(1, 80, 0))];
    let mut options = Options::default();
    options.cloud.catalog = Catalog::from(types.into_iter().chain([instance_type("plain", 4, 16, 0.1)]).collect_vec());
    let world = World::with(options).await;
    world.apply([class(), template("any", one_card("true"))]).await;
    world
}

fn at_least(gib: u32) -> String {
    format!("device.capacity['{DRIVER}'].memory.compareTo(quantity('{gib}Gi')) >= 0")
}

#[tokio::test]
async fn nodes_wait_for_their_devices_are_bought_once_and_are_consolidated() {
    let mut world = world_with_cards().await;
    world.cloud().adjust(|cloud| cloud.hold_devices = true);
    world.apply([pod("infer", "500m").claiming("any").replicas(4)]).await;
    world.unschedulable("infer").await;
    world.apply([node_pool("default")]).await;
    world
        .eventually("both nodes wait for their devices", async || {
            let claims = world.stored("nodeclaims").await;
            claims.iter().filter(|it| condition(it, "Initialized")["reason"] == "DevicesNotPublished").count() == 2
        })
        .await;
    world.start_tenon().await;
    world.assert_launches(2).await;
    world.cloud().adjust(|cloud| cloud.hold_devices = false);
    world.running("infer", 4).await;
    world.assert_launches(2).await;
    assert_eq!(world.instance_types(), ["two", "two"]);
    let cost = world.report(&["cost"]).await;
    assert!(cost["workloadsPerHour"].as_f64().unwrap() > 3.2, "the pods pay for their cards: {cost}");

    world.scale("infer", 1).await;
    world.eventually("one small card is left", async || world.instance_types() == ["one"]).await;
    assert_eq!((world.host_of("infer").await, world.launches()), (world.instance(0).await, 3));
}

#[tokio::test]
async fn what_a_node_really_publishes_replaces_the_catalogs_devices_for_good() {
    let mut world = world_with_cards().await;
    world.cloud().adjust(|cloud| cloud.published_devices = Some(vec![cards(1, 40, 0)]));
    world.apply([node_pool("default"), template("large", one_card(&at_least(80)))]).await;
    world.apply([pod("train", "1").claiming("large")]).await;
    let reason = "has a device for its request gpu of DeviceClass gpu";
    world.event("train", reason).await;
    world.instance_count(0).await;
    world.object_that("configmaps", "tenon-learned", "has the card", |it| it.to_string().contains("40Gi")).await;

    world.start_tenon().await;
    world.apply([pod("again", "2").claiming("large")]).await;
    world.event("again", reason).await;
    world.assert_launches(1).await;
}

#[tokio::test]
async fn pods_share_a_claim_on_one_node_and_claims_that_cannot_be_served_buy_nothing() {
    let world = world_with_cards().await;
    let failing = one_card(&format!("device.attributes['{DRIVER}'].colour == 'red'"));
    let pool = json!({"name": "fabric", "generation": 1, "resourceSliceCount": 1});
    let fabric = json!({"driver": DRIVER, "allNodes": true, "pool": pool, "devices": [{"name": "far"}]});
    let without_memory = one_card(&format!("!has(device.capacity['{DRIVER}'].memory)"));
    world.apply([template("failing", failing), template("remote", without_memory), node_pool("default")]).await;
    world.apply([pod("failing", "1").claiming("failing"), pod("lost", "1").claiming("missing")]).await;
    world.event("failing", "a selector of its device request gpu fails: No such key: colour").await;
    world.explained("pod/lost", "its ResourceClaimTemplate missing does not exist").await;
    let slice = object(API, "ResourceSlice", "fabric").spec(fabric);
    world.apply([slice, pod("remote", "1").claiming("remote")]).await;
    world.event("remote", "devices that are not tied to one node, which Tenon does not model").await;
    world.assert_launches(0).await;
    world.kubectl(&["delete", "pod/failing", "pod/remote", "resourceslice/fabric"]).await;

    let shared = object(API, "ResourceClaim", "shared").spec(one_card("true"));
    world.apply([shared, pod("client", "1500m").sharing("shared").replicas(3)]).await;
    world.event("client", "it has to run where the devices of its ResourceClaim shared are").await;
    world
        .eventually("two pods run", async || {
            world.pods("client").await.iter().filter(|it| it.is_running()).count() == 2
        })
        .await;
    world.assert_launches(1).await;
    assert_eq!(world.instance_types(), ["one"]);
}
