//! Starting a single replica's successor first ends either finished or undone.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use tenon::api::keys::RELEASED_FROM;

use crate::support::disruption::{DO_NOT_DISRUPT, tenant, thrifty, wasteful};
use crate::support::manifest::{disruption_budget, object};
use crate::support::{NodeExt, PodExt, World};

fn is_detached(pod: &Pod) -> bool {
    pod.annotations().contains_key(RELEASED_FROM)
}

#[tokio::test]
async fn a_detached_pod_goes_back_when_its_node_stays_and_goes_with_its_deployment_even_without_tenon() {
    let (mut world, apps) = (World::start().await, ["kept", "scaled", "deleted"]);
    world.apply(apps.into_iter().flat_map(|app| [wasteful(app), tenant(app).replicas(1)])).await;
    let mut nodes = Vec::new();
    for app in apps {
        nodes.push(world.settled_host_of(app).await);
    }
    let before = world.pods("kept").await.remove(0);
    world.cloud().adjust(|cloud| cloud.hold_pod_start = true);
    world.apply(apps.map(thrifty)).await;
    for app in apps {
        world
            .eventually("a successor is bound", async || {
                world.pods(app).await.iter().filter_map(Pod::node).count() == 2
            })
            .await;
    }

    world.kill_tenon();
    world.delete("deployment", "deleted").await;
    world.running("deleted", 0).await;
    world.apply([disruption_budget("scaled", 1)]).await;
    world.scale("scaled", 0).await;
    world.kubectl(&["annotate", "node", &nodes[0], &format!("{DO_NOT_DISRUPT}=true")]).await;

    world.start_tenon().await;
    world.running("scaled", 0).await;
    let after = world.running("kept", 1).await.remove(0);
    assert!(after.uid() == before.uid() && !is_detached(&after));
    assert_eq!((after.labels(), after.owner_references()), (before.labels(), before.owner_references()));
    world.node_that(&nodes[0], "is open again", |node| !node.has_taint("karpenter.sh/disrupted")).await;
    world.instance_count(1).await;
}

#[tokio::test]
async fn under_a_full_quota_and_a_budget_the_pod_is_put_back_and_then_evicted() {
    let world = World::start().await;
    let budget = disruption_budget("solo", 0).spec(json!({"minAvailable": null, "maxUnavailable": 1}));
    let quota = object("v1", "ResourceQuota", "one").spec(json!({"hard": {"pods": "1"}}));
    world.apply([wasteful("solo"), tenant("solo").replicas(1), budget]).await;
    let node = world.settled_host_of("solo").await;
    world.apply([quota]).await;
    world.object_that("resourcequota", "one", "is used up", |it| it["status"]["used"]["pods"] == "1").await;
    world.apply([thrifty("solo")]).await;

    world.event("solo-", "it is back in its ReplicaSet").await;
    world.released(&node).await;
    world.host_of("solo").await;
    assert_eq!((world.instance_types(), world.launches()), (vec!["small".to_owned()], 2));
}
