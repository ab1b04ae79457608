//! One claim, at most one instance, none leaked; and doubt deletes nothing.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tenon::cloud::Provider;

use crate::provider::{client, request};
use crate::support::manifest::{pod, provisioner};
use crate::support::resources::node_pool;
use crate::support::{Options, World};

const CLUSTER: &str = "prod";

async fn world() -> World {
    World::with(Options { flags: vec!["--cluster-name", CLUSTER], ..Options::default() }).await
}

/// An instance that no claim knows.
async fn stray(world: &World, cluster: &str, age: SignedDuration) -> String {
    let token = format!("{cluster}-{age}");
    let id = client(world.cloud().url(), cluster).launch(&request(&token, &["small"])).await.unwrap().id;
    world.node_that(&id, "registers", |_| true).await;
    // An old instance whose node Tenon has not seen would be ended without it.
    let count = format!("\nkarpenter_cluster_state_node_count {}\n", world.cloud().instances().len());
    let has_seen = async || world.tenon().metrics().await.unwrap().contains(&count);
    world.eventually("Tenon has seen the node", has_seen).await;
    world.cloud().backdate(&id, Timestamp::now() - age).unwrap();
    id.into()
}

#[tokio::test]
async fn a_claim_whose_instance_vanished_goes_with_its_node() {
    let world = world().await;
    world.apply([provisioner("default"), pod("web", "1").replicas(1)]).await;
    let node = world.host_of("web").await;
    world.cloud().vanish(&node).unwrap();
    world.released(&node).await;
}

#[tokio::test]
async fn an_interrupted_instance_is_drained_and_its_pod_moves() {
    let world = world().await;
    world.apply([provisioner("default"), pod("web", "1").replicas(1)]).await;
    let node = world.host_of("web").await;
    world.cloud().interrupt(&node).unwrap();
    world.released(&node).await;
    assert_ne!(world.host_of("web").await, node);
}

#[tokio::test]
async fn an_instance_without_a_claim_goes_with_its_node_unless_it_is_another_clusters() {
    let world = world().await;
    let foreign = stray(&world, "staging", SignedDuration::from_hours(1)).await;
    let orphan = stray(&world, CLUSTER, SignedDuration::from_hours(1)).await;
    world.released(&orphan).await;
    world.collected().await;
    assert_eq!(world.instance(0).await, foreign);
    let node = world.node(&foreign).await.unwrap();
    assert_eq!((node.metadata.deletion_timestamp, node.metadata.finalizers), (None, None));
}

#[tokio::test]
async fn an_empty_list_or_an_outage_deletes_nothing() {
    let world = world().await;
    world.apply([provisioner("default"), pod("web", "1")]).await;
    let node = world.host_of("web").await;
    world.cloud().backdate(&node, Timestamp::now() - SignedDuration::from_hours(1)).unwrap();
    let lookups = world.cloud().calls().lookups;
    world.cloud().adjust(|cloud| cloud.empty_lists = true);
    world.eventually("Tenon checks its suspicion", async || world.cloud().calls().lookups > lookups).await;
    world.collected().await;

    world.cloud().adjust(|cloud| cloud.outage = true);
    let calls = world.cloud().calls().all;
    world.eventually("a call has failed", async || world.cloud().calls().all > calls).await;
    world.replanned().await;
    assert_eq!(world.machines().await[0]["metadata"]["deletionTimestamp"], json!(null));
    assert_eq!((world.host_of("web").await, world.launches()), (node, 1));
}

#[tokio::test]
async fn a_claim_kind_that_is_no_longer_served_deletes_nothing_also_after_a_restart() {
    let mut world = world().await;
    world.apply([node_pool("default"), pod("web", "1").replicas(1)]).await;
    let node = world.settled_host_of("web").await;
    world.cloud().backdate(&node, Timestamp::now() - SignedDuration::from_hours(1)).unwrap();
    let serve = async |world: &World, served: bool| {
        let patch = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": served}]).to_string();
        world.kubectl(&["patch", "crd", "nodeclaims.karpenter.sh", "--type=json", "--patch", &patch]).await;
    };
    serve(&world, false).await;
    let is_doubted = async |world: &World| {
        let says_so = |check: &Value| check["message"].to_string().contains("does not serve nodeclaims");
        world
            .eventually("the doctor names the kind", async || says_so(&world.diagnosed("watches", "failed").await))
            .await
    };
    is_doubted(&world).await;
    world.start_tenon().await;
    is_doubted(&world).await;

    serve(&world, true).await;
    world.diagnosed("watches", "ok").await;
    world.collected().await;
    assert_eq!(world.host_of("web").await, node);
    world.assert_launches(1).await;
}

#[tokio::test]
async fn a_kill_between_the_launch_and_its_record_leaks_nothing() {
    let mut world = world().await;
    world.cloud().adjust(|cloud| (cloud.lose_launch_answers, cloud.hold_boot) = (true, true));
    world.apply([provisioner("default"), pod("web", "1")]).await;
    let instance = world.instance(0).await;
    world.kill_tenon();
    assert_eq!(world.machines().await[0]["status"]["providerID"], json!(null));

    world.cloud().adjust(|cloud| (cloud.lose_launch_answers, cloud.hold_boot) = (false, false));
    world.start_tenon().await;
    assert_eq!(world.host_of("web").await, instance);
    assert_eq!(world.launched_machine().await["status"]["providerID"], format!("sim://{instance}"));
    world.assert_launches(1).await;
}

#[tokio::test]
async fn a_claim_that_is_deleted_before_its_launch_was_recorded_leaks_nothing() {
    let world = world().await;
    world.cloud().adjust(|cloud| (cloud.lose_launch_answers, cloud.hold_boot) = (true, true));
    world.apply([provisioner("default"), pod("web", "1")]).await;
    world.instance(0).await;
    world.delete("provisioner", "default").await;
    world.all_gone().await;
}
