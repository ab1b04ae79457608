//! Nodes carry their pool's name and the labels that it had at launch.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use tenon::model::keys::{INITIALIZED, INSTANCE_TYPE, PROVISIONER_NAME};

use crate::support::manifest::{Manifest, pod, provisioner};
use crate::support::{NodeExt, Options, World};

fn team_pool(team: &str) -> Manifest {
    provisioner("default").spec(json!({"labels": {"team": team}}))
}

#[tokio::test]
async fn a_node_is_created_with_its_labels_though_the_provider_drops_them() {
    let world = World::start().await;
    world.cloud().adjust(|cloud| (cloud.ignore_launch_metadata, cloud.hold_boot) = (true, true));
    world.apply([team_pool("a"), pod("web", "1")]).await;
    let provider_id = world.launched_machine().await["status"]["providerID"].clone();
    world.replanned().await;

    // A dry run shows what the webhook alone does.
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "spec": {"providerID": provider_id}});
    let arguments = ["create", "--dry-run=server", "--validate=false", "--filename=-", "--output=json"];
    let admitted = world.control_plane().kubectl(&arguments, &node.to_string()).await.unwrap();
    let labels = &serde_json::from_str::<serde_json::Value>(&admitted).unwrap()["metadata"]["labels"];
    assert_eq!([&labels[PROVISIONER_NAME], &labels["team"]], ["default", "a"]);
}

#[tokio::test]
async fn a_node_gets_its_labels_without_the_webhook_and_regains_them() {
    let world = World::with(Options { webhooks: false, ..Options::default() }).await;
    world.cloud().adjust(|cloud| cloud.ignore_launch_metadata = true);
    world.apply([team_pool("a"), pod("web", "1").selecting("team", "a").selecting(PROVISIONER_NAME, "default")]).await;
    let node = world.host_of("web").await;
    world.node_that(&node, "is initialized", |node| node.label(INITIALIZED).is_some()).await;

    world.patch_node(&node, json!({"metadata": {"labels": {"team": null, PROVISIONER_NAME: null}}})).await;
    let labelled =
        |node: &_| ["team", PROVISIONER_NAME].map(|key| NodeExt::label(node, key)) == [Some("a"), Some("default")];
    world.node_that(&node, "has its labels back", labelled).await;
    assert_eq!(world.launches(), 1);
}

#[tokio::test]
async fn a_node_that_registers_while_tenon_is_down_gets_the_labels_of_its_launch() {
    let mut world = World::start().await;
    world.cloud().adjust(|cloud| (cloud.ignore_launch_metadata, cloud.hold_boot) = (true, true));
    world.apply([team_pool("a"), pod("web", "1").selecting("team", "a")]).await;
    world.launched_machine().await;
    world.apply([team_pool("b")]).await;

    world.stop_tenon().await;
    world.cloud().adjust(|cloud| cloud.hold_boot = false);
    let name = world.cloud().instances()[0].id.clone();
    assert_eq!(world.node_that(&name, "registers", |_| true).await.label(PROVISIONER_NAME), None);

    world.start_tenon().await;
    assert_eq!(world.host_of("web").await, name);
    let node = world.node(&name).await.unwrap();
    assert_eq!(["team", PROVISIONER_NAME].map(|key| node.label(key)), [Some("a"), Some("default")]);
}

#[tokio::test]
async fn a_pools_labels_decide_which_pods_it_serves() {
    let world = World::start().await;
    let other = provisioner("other").spec(json!({"labels": {"team": "b"}, "weight": 50}));
    world.apply([team_pool("a"), other]).await;
    world.apply([pod("ours", "1").selecting("team", "a"), pod("nobodys", "1").selecting("team", "c")]).await;
    let node = world.node(&world.host_of("ours").await).await.unwrap();
    assert_eq!(node.label(PROVISIONER_NAME), Some("default"));
    world.event("nobodys", "team").await;
    world.replanned().await;
    assert_eq!(world.launches(), 1);
}

#[tokio::test]
async fn a_pod_is_labelled_with_the_cheapest_pool_and_then_with_the_one_that_it_runs_in() {
    let world = World::start().await;
    let only = |name, it| {
        provisioner(name).spec(json!({"requirements": [{"key": INSTANCE_TYPE, "operator": "In", "values": [it]}]}))
    };
    world.apply([only("big", "large"), only("cheap", "small"), pod("first", "5")]).await;
    let node = world.host_of("first").await;
    let label = |pod: &Pod| pod.labels().get(PROVISIONER_NAME).cloned();

    let gated = pod("guest", "1").spec(json!({"schedulingGates": [{"name": "example.com/wait"}]}));
    let templated = pod("templated", "1")
        .replicas(1)
        .spec(json!({"template": {"metadata": {"labels": {PROVISIONER_NAME: "own"}}}}));
    world.apply([templated, gated]).await;
    assert_eq!(label(&world.pods("guest").await[0]).unwrap(), "cheap");
    assert_eq!(world.host_of("templated").await, node);

    world.kubectl(&["patch", "pod", "guest", "--type=merge", r#"--patch={"spec": {"schedulingGates": null}}"#]).await;
    assert_eq!(world.host_of("guest").await, node);
    world.eventually("the label is true", async || label(&world.pods("guest").await[0]).unwrap() == "big").await;
    assert_eq!(label(&world.pods("templated").await[0]).unwrap(), "own");
}
