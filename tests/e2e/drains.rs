//! A drain takes from a workload no more than it can spare, and in the right order.

use itertools::Itertools;
use serde_json::json;

use crate::support::disruption::{tenant, wasteful};
use crate::support::manifest::{Manifest, object};
use crate::support::resources::condition;
use crate::support::{Options, PodExt, World};

/// The pool, edited so that its nodes have drifted.
fn drifted(name: &str) -> Manifest {
    wasteful(name).spec(json!({"template": {"metadata": {"labels": {"image": "new"}}}}))
}

/// Waits until all the app's pods run on one node, and returns that node.
async fn only_host(world: &World, app: &str, replicas: usize) -> String {
    world.running(app, replicas).await.iter().filter_map(PodExt::node).all_equal_value().unwrap().to_owned()
}

/// Starts six replicas that cannot be created again, as their service account is gone, and returns their node.
async fn start_irreplaceable_pods(world: &World, app: &str) -> String {
    let pods = tenant(app).spec(json!({"serviceAccountName": app})).replicas(6);
    world.apply([wasteful(app), object("v1", "ServiceAccount", app), pods]).await;
    let node = only_host(world, app, 6).await;
    world.delete("serviceaccount", app).await;
    node
}

#[tokio::test]
async fn a_drain_counts_the_replicas_that_are_wanted_and_says_what_it_waits_for() {
    let (world, apps) = (World::start().await, ["stuck", "ordered", "rolling"]);
    let ordered = tenant("ordered").replicas(8).with(json!({"kind": "StatefulSet"}));
    world.apply([wasteful("ordered"), wasteful("rolling"), ordered, tenant("rolling").replicas(8)]).await;
    let stuck = start_irreplaceable_pods(&world, "stuck").await;
    let (ordered, rolling) = (only_host(&world, "ordered", 8).await, only_host(&world, "rolling", 8).await);

    world.cloud().adjust(|cloud| cloud.hold_pod_start = true);
    world.kubectl(&["rollout", "restart", "deployment/rolling"]).await;
    world.eventually("the rollout stands still", async || world.serving_on("rolling", &rolling).await.len() == 6).await;
    world.apply(apps.map(drifted)).await;
    world.event(&stuck, "5 of 6 replicas ready").await;
    world.event(&ordered, "6 of 8 replicas ready").await;
    world.event(&rolling, "while its controller replaces or removes pods").await;
    let says_why = |claim: &_| condition(claim, "Drained")["message"].to_string().contains("5 of 6 replicas ready");
    world.object_that("nodeclaims", &world.claim_of(&stuck), "says why its drain waits", says_why).await;
    for (app, node, left) in [("stuck", &stuck, 5), ("ordered", &ordered, 6), ("rolling", &rolling, 6)] {
        assert_eq!(world.serving_on(app, node).await.len(), left, "{app}");
    }

    world.cloud().adjust(|cloud| cloud.hold_pod_start = false);
    world.apply([object("v1", "ServiceAccount", "stuck")]).await;
    // An edit ends the ReplicaSet controller's backoff.
    world.kubectl(&["annotate", "replicasets", "--selector=app=stuck", "example.com/edited=true"]).await;
    for node in [stuck, ordered, rolling] {
        world.released(&node).await;
    }
}

#[tokio::test]
async fn without_the_right_to_watch_controllers_a_drain_counts_the_pods_that_it_evicted() {
    let mut world = World::without_tenon(Options::default()).await;
    for resource in ["replicasets", "statefulsets", "replicationcontrollers"] {
        world.revoke(resource).await;
    }
    world.start_tenon().await;
    let node = start_irreplaceable_pods(&world, "stuck").await;
    world.apply([drifted("stuck")]).await;
    world.event(&node, "5 of 6 replicas ready").await;
    assert_eq!(world.serving_on("stuck", &node).await.len(), 5);

    let rbac = world.diagnosed("rbac", "failed").await;
    assert!(rbac["message"].as_str().unwrap().contains("watch replicasets.apps"), "{rbac}");
    world.excuse_forbidden_calls();
}

#[tokio::test]
async fn a_pod_that_tolerates_the_closing_taint_is_evicted_last_and_once() {
    let world = World::start().await;
    let tolerating = tenant("web").with(json!({
        "metadata": {"name": "tolerating", "labels": {"app": "tolerating"}},
        "spec": {"tolerations": [{"operator": "Exists"}]},
    }));
    world.apply([wasteful("web"), tenant("web").replicas(1)]).await;
    let node = world.settled_host_of("web").await;
    let pinned = tolerating.selecting("kubernetes.io/hostname", &node);
    world.apply([pinned.replicas(2)]).await;
    world.running("tolerating", 2).await;

    world.cloud().adjust(|cloud| cloud.hold_pod_shutdown = true);
    world.delete("node", &node).await;
    world.event("web-", "is being removed").await;
    world.replanned().await;
    assert_eq!(world.serving_on("tolerating", &node).await.len(), 2);

    world.cloud().adjust(|cloud| cloud.hold_pod_shutdown = false);
    world.released(&node).await;
    let evictions = world.events("tolerating-").await.into_iter().filter(|note| note.contains("is being removed"));
    assert_eq!(evictions.count(), 2);
}
