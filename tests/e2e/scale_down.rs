//! Deletion costs and the taint on deletion candidates, with the real ReplicaSet controller and server-side apply.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::json;
use tenon::api::deletion_cost;
use tenon::api::keys::OWN_DELETION_COST;
use tenon::model::keys::{DELETION_CANDIDATE_TAINT, INSTANCE_TYPE};

use crate::support::manifest::pod;
use crate::support::resources::node_pool;
use crate::support::{NodeExt, PodExt, World};

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// By the names of the pods that have one.
async fn costs(world: &World) -> BTreeMap<String, i32> {
    let live = world.pods("web").await.into_iter().filter(|pod| !pod.is_terminating());
    live.filter_map(|pod| Some((pod.name_any(), pod.annotations().get(COST)?.parse().unwrap()))).collect()
}

async fn searches(world: &World) -> String {
    let metrics = world.tenon().metrics().await.unwrap();
    metrics.lines().filter(|line| line.contains("decision_evaluation_duration_seconds_count")).collect()
}

/// Takes a replica away after each search, until Tenon has set deletion costs. Leaves Tenon stopped, so that they stay.
async fn shrink_until_steered(world: &mut World, replicas: &mut u32) {
    loop {
        let before = searches(world).await;
        *replicas -= 2;
        assert!(*replicas >= 4, "no deletion costs have been set");
        world.scale("web", *replicas).await;
        world.running("web", *replicas as usize).await;
        world.eventually("Tenon has searched", async || searches(world).await != before).await;
        if costs(world).await.len() >= 2 {
            world.stop_tenon().await;
            return;
        }
    }
}

#[tokio::test]
async fn a_replica_set_shrinks_in_tenons_order_and_uninstalling_takes_back_only_tenons_costs() {
    let (mut world, mut replicas) = (World::start().await, 24);
    let small = json!({"requirements": [{"key": INSTANCE_TYPE, "operator": "In", "values": ["small"]}]});
    let pool = node_pool("default").node_spec(small).annotated("tenon.sh/eviction-cost", "10000%");
    world.apply([pool, pod("web", "500m").replicas(replicas)]).await;
    world.running("web", replicas as usize).await;
    shrink_until_steered(&mut world, &mut replicas).await;
    assert!(world.nodes().await.iter().any(|node| node.has_taint(DELETION_CANDIDATE_TAINT)));

    let order = costs(&world).await.into_iter().sorted_by_key(|(_, cost)| *cost).map(|(name, _)| name).collect_vec();
    let first = world.pods("web").await.into_iter().find(|pod| pod.name_any() == order[0]).unwrap();
    world.scale("web", replicas - 1).await;
    let left = world.running("web", replicas as usize - 1).await;
    assert!(left.iter().all(|pod| pod.name_any() != order[0]));

    let pods = Api::<Pod>::default_namespaced(world.client());
    let refusal = async |pod: &Pod| {
        let (params, patch) = deletion_cost::patch(&pod.name_any(), &pod.uid().unwrap(), Some(-1));
        let Err(kube::Error::Api(status)) = pods.patch_metadata(&pod.name_any(), &params, &patch).await else {
            panic!("the deletion cost of {} is written", pod.name_any());
        };
        status.code
    };
    let users = left.iter().find(|pod| pod.name_any() == order[1]).unwrap();
    world.kubectl(&["annotate", "--overwrite", "pod", &order[1], &format!("{COST}=7")]).await;
    assert_eq!([refusal(users).await, refusal(&first).await], [409, 409]);

    let other = left.iter().find(|pod| pod.name_any() != order[1]).unwrap();
    let (params, patch) = deletion_cost::patch(&other.name_any(), &other.uid().unwrap(), Some(-1));
    pods.patch_metadata(&other.name_any(), &params, &patch).await.unwrap();
    let answer = world.command(&["uninstall", "--provider=http", "--nodes=release", "--yes"]).await;
    assert_eq!(answer.code, 0, "{}", answer.stderr);
    assert_eq!(costs(&world).await, [(order[1].clone(), 7)].into());
    assert!(world.pods("web").await.iter().all(|pod| !pod.annotations().contains_key(OWN_DELETION_COST)));
    assert!(world.nodes().await.iter().all(|node| !node.has_taint(DELETION_CANDIDATE_TAINT)));
}
