//! Moves to a cheaper fleet: room first, each pod once, and no workload without a ready pod.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::support::disruption::{SAFE_TO_EVICT, tenant, thrifty, thrifty_provisioner, wasteful, wasteful_provisioner};
use crate::support::manifest::{Manifest, disruption_budget, pod};
use crate::support::resources::condition;
use crate::support::{PodExt, World};

#[tokio::test]
async fn several_nodes_become_fewer_and_each_pod_moves_once() {
    let world = World::start().await;
    let apart = json!({"labelSelector": {"matchLabels": {"app": "pin"}}, "topologyKey": "kubernetes.io/hostname"});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}});
    world.apply([wasteful_provisioner("default"), pod("pin", "1").spec(apart).replicas(3)]).await;
    for (index, pin) in world.running("pin", 3).await.iter().enumerate() {
        // Cordoning the others is the only way to choose a node without binding the pod to it for good.
        world.kubectl(&["cordon", "--selector=kubernetes.io/os"]).await;
        world.kubectl(&["uncordon", pin.node().unwrap()]).await;
        world.apply([pod("web", "1").replicas(index as u32 + 1)]).await;
        world.running("web", index + 1).await;
    }
    world.kubectl(&["uncordon", "--selector=kubernetes.io/os"]).await;
    world.scale("pin", 0).await;
    world.running("pin", 0).await;

    world.apply([thrifty_provisioner("default")]).await;
    world.eventually("two small nodes are left", async || world.instance_types() == ["small", "small"]).await;
    world.running("web", 3).await;
    world.event("default", "moving 3 pod(s) from 3 node(s), with 2 new, saves $0.880/h").await;
    world.assert_launches(5).await;
    assert_eq!(world.events("web-").await.len(), 3);
    assert_eq!(world.warnings(), [""; 0]);
}

#[tokio::test]
async fn nothing_is_evicted_for_a_replacement_that_fails() {
    let world = World::start().await;
    world.apply([wasteful("web"), tenant("web").replicas(1)]).await;
    let node = world.settled_host_of("web").await;
    let before = world.serving_on("web", &node).await;

    world.cloud().adjust(|cloud| cloud.hold_boot = true);
    world.apply([thrifty("web")]).await;
    let replacement = world.instance(1).await;
    world.cloud().fail(&replacement).unwrap();
    world.event("web", "called off: its replacement").await;
    world.released(&replacement).await;
    assert_eq!(world.serving_on("web", &node).await, before);
    assert_eq!(world.pods("web").await.len(), 1);
}

#[tokio::test]
async fn a_single_replica_serves_until_its_successor_is_ready_also_across_a_crash() {
    let mut world = World::start().await;
    world.apply([wasteful("web"), tenant("web").replicas(1), disruption_budget("web", 1)]).await;
    let node = world.settled_host_of("web").await;
    let before = world.serving_on("web", &node).await;

    world.cloud().adjust(|cloud| cloud.hold_pod_start = true);
    world.apply([thrifty("web")]).await;
    let is_successor = |pod: &Pod| pod.node().is_some_and(|name| name != node);
    world.eventually("a successor is bound", async || world.pods("web").await.iter().any(is_successor)).await;
    world.delete("poddisruptionbudget", "web").await;
    let says_why =
        |claim: &_| condition(claim, "Drained")["message"].to_string().contains("until its replacement pod is ready");
    world.start_tenon().await;
    world.object_that("nodeclaims", &world.claim_of(&node), "says why its drain waits", says_why).await;
    assert_eq!(world.serving_on("web", &node).await, before);

    world.cloud().adjust(|cloud| cloud.hold_pod_start = false);
    world.released(&node).await;
    world.host_of("web").await;
    world.assert_launches(2).await;
    assert_eq!(world.list::<Deployment>().await[0].metadata.generation, Some(1));
}

#[tokio::test]
async fn replicas_leave_one_by_one_and_a_single_one_goes_down_only_if_its_owner_allows_that() {
    let (world, apps) = (World::start().await, ["pair", "refusing", "safe", "budgeted", "recreate", "locked"]);
    let recreated = |pod: Manifest| pod.replicas(1).spec(json!({"strategy": {"type": "Recreate"}}));
    let workloads = [
        tenant("pair").replicas(2),
        tenant("refusing").annotated("tenon.sh/surge", "false").replicas(1),
        recreated(tenant("safe").annotated(SAFE_TO_EVICT, "true")),
        recreated(tenant("budgeted")),
        disruption_budget("budgeted", 0),
        recreated(tenant("recreate")),
        tenant("locked").replicas(1),
    ];
    world.apply(apps.map(wasteful).into_iter().chain(workloads)).await;
    let node = world.running("pair", 2).await[0].node().unwrap().to_owned();
    let mut singles = Vec::new();
    for app in &apps[1..] {
        singles.push(world.settled_host_of(app).await);
    }
    let [allowed @ .., recreate, locked] = &singles[..] else { unreachable!() };
    world.forbid_updates("pod", &world.serving_on("locked", locked).await[0], "no edits").await;

    world.cloud().adjust(|cloud| cloud.hold_pod_start = true);
    world.apply(apps.map(thrifty)).await;
    for single in allowed {
        world.released(single).await;
    }
    for (app, node) in [("recreate", recreate), ("locked", locked)] {
        world.event(node, "is a single replica").await;
        assert_eq!(world.serving_on(app, node).await.len(), 1);
    }
    world.event(&node, "1 of 2 replicas ready").await;
    assert_eq!(world.serving_on("pair", &node).await.len(), 1);

    world.cloud().adjust(|cloud| cloud.hold_pod_start = false);
    world.released(&node).await;
    world.running("pair", 2).await;
}
