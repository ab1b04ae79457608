//! Today's build takes a cluster over from the released one, which `tests/upgrade/live` builds for these tests.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tenon::api::keys::RELEASED_FROM;
use tenon::sim::Port;

use crate::support::disruption::{tenant, thrifty, wasteful, wasteful_provisioner};
use crate::support::{Options, PodExt, World, leads};

fn released_build() -> PathBuf {
    std::env::var_os("TENON_TEST_RELEASED").expect("TENON_TEST_RELEASED is set, as tests/upgrade/live sees to").into()
}

fn todays_build() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_tenon"))
}

/// Waits until the released build has three things half done, each in the pool of that name.
///
/// `launch` has a second instance that is booting for a pending pod. `move` has a replacement node that is booting.
/// `surge` has its replacement node, where the single replica's replacement pod is not yet ready.
async fn left_in_the_middle() -> World {
    let world = World::with(Options { program: released_build(), ..Options::default() }).await;
    world.apply([wasteful_provisioner("launch"), wasteful("move"), wasteful("surge")]).await;
    world.apply([tenant("launch").needing("cpu", "5").replicas(1)]).await;
    world.apply([tenant("move").replicas(2), tenant("surge").replicas(1)]).await;
    world.running("move", 2).await;
    world.settled_host_of("launch").await;
    world.settled_host_of("surge").await;

    world.cloud().adjust(|cloud| cloud.hold_pod_start = true);
    world.apply([thrifty("surge")]).await;
    let are_both_bound = async || world.pods("surge").await.iter().filter_map(Pod::node).count() == 2;
    world.eventually("the replacement pod is bound", are_both_bound).await;
    world.cloud().adjust(|cloud| cloud.hold_boot = true);
    world.apply([thrifty("move")]).await;
    world.scale("launch", 2).await;
    world.instance(5).await;
    world
}

/// The steps of the changelog that come before the new replicas.
async fn prepare_upgrade(world: &mut World) {
    world.use_program(todays_build());
    let answer = world.command(&["install-crds", "--provider", "http"]).await;
    assert_eq!(answer.code, 0, "{}", answer.stderr);
    world.control_plane().apply(&world.sandbox().registration("webhooks").await.unwrap()).await.unwrap();
}

fn instance_ids(world: &World) -> Vec<String> {
    world.cloud().instances().iter().map(|instance| instance.id.to_string()).collect()
}

/// Lets machines boot and pods start, and checks that all three things end on the instances that were launched for them.
async fn assert_all_is_finished(world: &World) {
    world.replanned().await;
    let single = world.pods("surge").await.into_iter().find(|pod| pod.annotations().contains_key(RELEASED_FROM));
    assert!(single.is_some_and(|pod| pod.is_running()), "the single replica went before its replacement was ready");
    let launched = instance_ids(world);
    assert_eq!((launched.len(), world.launches()), (6, 6));
    let mut replaced = Vec::new();
    for app in ["move", "surge"] {
        replaced.extend(
            world.pods(app).await.iter().filter(|pod| pod.is_running()).map(|pod| pod.node().unwrap().to_owned()),
        );
    }

    world.cloud().adjust(|cloud| (cloud.hold_boot, cloud.hold_pod_start) = (false, false));
    for node in &replaced {
        world.released(node).await;
    }
    for (app, replicas) in [("launch", 2), ("move", 2), ("surge", 1)] {
        world.running(app, replicas).await;
    }
    world.assert_launches(6).await;
    assert_eq!(instance_ids(world), launched.into_iter().filter(|id| !replaced.contains(id)).collect_vec());
    let drifted = r#"--output=jsonpath={.items[*].status.conditions[?(@.status=="True")].type}"#;
    assert!(!world.kubectl(&["get", "nodeclaims,machines", drifted]).await.contains("Drifted"));
}

#[tokio::test]
#[ignore = "needs the released build"]
async fn a_launch_a_move_and_a_surge_are_finished_after_the_released_leader_is_killed() {
    let mut world = left_in_the_middle().await;
    world.kill_tenon();
    prepare_upgrade(&mut world).await;
    world.start_tenon().await;
    assert_all_is_finished(&world).await;
}

#[tokio::test]
#[ignore = "needs the released build"]
async fn either_build_can_lead_while_the_other_stands_by() {
    let mut world = left_in_the_middle().await;
    prepare_upgrade(&mut world).await;
    let port = Port::reserve().unwrap();
    let new_replica = world.standby(&port).await;
    world.assert_launches(6).await;
    assert!(leads(world.tenon()).await && !leads(&new_replica).await);

    // The scheduler and the API server go on calling a released replica, while a new one leads.
    world.stop_tenon().await;
    world.eventually("the new replica leads", async || leads(&new_replica).await).await;
    world.use_program(&released_build());
    world.start_tenon().await;
    assert_all_is_finished(&world).await;

    world.stop_tenon().await;
    world.use_program(todays_build());
    world.start_tenon().await;
    world.scale("launch", 3).await;
    world.running("launch", 3).await;
    world.assert_launches(7).await;
}
