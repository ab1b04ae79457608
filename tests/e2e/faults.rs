//! The world changes behind Tenon's back, or in the middle of its work.

use kube::ResourceExt;
use rustix::process::Signal;
use serde_json::json;
use tenon::sim::Hardware;

use crate::support::manifest::{pod, provisioner};
use crate::support::{NodeExt, PodExt, World, catalog, labels};

#[tokio::test]
async fn a_relist_finds_the_deletes_that_were_missed_and_a_name_that_is_now_anothers() {
    let mut world = World::start().await;
    world
        .apply([provisioner("default").spec(json!({"ttlSecondsAfterEmpty": 0})), pod("gone", "5"), pod("lost", "5")])
        .await;
    let (emptied, renamed) = (world.settled_host_of("gone").await, world.settled_host_of("lost").await);

    world.tenon().process.signal(Signal::STOP).unwrap();
    world.restart_api_server().await;
    world.kubectl(&["delete", "pod", "gone", "lost", "--force"]).await;
    world.cloud().vanish(&renamed).unwrap();
    world.patch_node(&renamed, json!({"metadata": {"finalizers": null}})).await;
    world.kubectl(&["delete", "node", &renamed]).await;
    let capacity = catalog::standard().types.remove(0).capacity;
    let (name, provider_id, allocatable) = (renamed.as_str().into(), "other://1".into(), capacity.clone());
    world.cloud().boot_guest(Hardware {
        name,
        provider_id,
        labels: labels([]),
        taints: vec![],
        capacity,
        allocatable,
        devices: vec![],
    });
    let newcomer = world.node_that(&renamed, "is back", |_| true).await;
    world.tenon().process.signal(Signal::CONT).unwrap();

    world.released(&emptied).await;
    world.eventually("no machine is left", async || world.machines().await.is_empty()).await;
    world.collected().await;
    let now = world.node(&renamed).await.unwrap();
    assert!(now.uid() == newcomer.uid() && now.finalizers().is_empty() && !now.is_cordoned(), "{now:?}");
    world.apply([pod("later", "1")]).await;
    assert_eq!((world.host_of("later").await, world.launches()), (renamed, 2));
}

#[tokio::test]
async fn a_pool_that_is_deleted_while_its_launches_are_unanswered_leaks_nothing() {
    let world = World::start().await;
    world.cloud().adjust(|cloud| (cloud.lose_launch_answers, cloud.hold_pending) = (true, true));
    world.apply([provisioner("default"), pod("web", "5").replicas(4)]).await;
    world.instance(0).await;
    world.delete("provisioner", "default").await;
    world.all_gone().await;
    world.collected().await;
    assert_eq!(world.cloud().instances().len(), 0);
}

#[tokio::test]
async fn a_burst_never_passes_a_limit_however_often_tenon_is_killed_in_it() {
    let mut world = World::start().await;
    world.cloud().adjust(|cloud| cloud.hold_boot = true);
    let pool = provisioner("default").spec(json!({"limits": {"resources": {"cpu": 48}}}));
    world.apply([pool, pod("web", "5").replicas(2)]).await;
    for (instances, replicas) in [(1, 4), (3, 12), (5, 20)] {
        world.instance(instances - 1).await;
        world.scale("web", replicas).await;
        world.start_tenon().await;
    }
    world.event("web", "limit").await;
    world.cloud().adjust(|cloud| cloud.hold_boot = false);
    let running = async || world.pods("web").await.iter().filter(|pod| pod.is_running()).count() == 6;
    world.eventually("the pods that fit run", running).await;
    world.assert_launches(6).await;
}

#[tokio::test]
async fn minutes_without_a_provider_and_then_empty_lists_cost_no_running_node() {
    let world = World::start().await;
    world.apply([provisioner("default"), pod("first", "2")]).await;
    let node = world.settled_host_of("first").await;
    world.cloud().adjust(|cloud| cloud.outage = true);
    world.apply([pod("second", "2")]).await;

    let began = std::time::Instant::now();
    while began.elapsed().as_secs() < 120 {
        let calls = world.cloud().calls().all;
        world.eventually("Tenon tries again", async || world.cloud().calls().all > calls).await;
    }
    world.cloud().adjust(|cloud| (cloud.outage, cloud.empty_lists) = (false, true));
    world.host_of("second").await;
    world.collected().await;
    assert!(world.node(&node).await.is_some_and(|it| it.metadata.deletion_timestamp.is_none()));
    assert_eq!((world.host_of("first").await, world.cloud().instances().len()), (node, 2));
}
