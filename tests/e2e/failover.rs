//! Tenon, its provider or the API server goes away.

use std::time::Instant;

use rustix::process::Signal;
use serde_json::{Value, json};
use tenon::sim::Port;

use crate::support::manifest::{object, pod, provisioner};
use crate::support::{Options, World, leads};

#[tokio::test]
async fn pods_are_admitted_and_scheduled_while_tenon_is_down() {
    let mut world = World::start().await;
    world.apply([provisioner("default"), pod("web", "500m")]).await;
    let node = world.host_of("web").await;
    world.kill_tenon();
    world.apply([pod("cni", "100m").on_every_node(), pod("later", "500m")]).await;
    assert_eq!([world.host_of("cni").await, world.host_of("later").await], [node.as_str(); 2]);
}

#[tokio::test]
async fn a_standby_takes_over_a_burst_without_buying_it_again() {
    let mut world = World::start().await;
    world.eventually("the first replica leads", async || leads(world.tenon()).await).await;
    let port = Port::reserve().unwrap();
    let _standby = world.standby(&port).await;
    // The leader dies with instances launched that no claim knows of.
    world.cloud().adjust(|cloud| (cloud.hold_boot, cloud.lose_launch_answers) = (true, true));
    world.apply([provisioner("default"), pod("web", "5").replicas(6)]).await;
    world.instance(0).await;
    world.kill_tenon();
    world.cloud().adjust(|cloud| (cloud.hold_boot, cloud.lose_launch_answers) = (false, false));
    world.scale("web", 8).await;
    world.running("web", 8).await;
    world.assert_launches(8).await;
}

#[tokio::test]
async fn a_paused_leader_wakes_to_do_nothing_and_follows_only_when_its_successor_resigns() {
    let world = World::with(Options { extender: false, webhooks: false, ..Options::default() }).await;
    world.apply([provisioner("default"), pod("first", "5"), pod("huge", "500")]).await;
    world.host_of("first").await;
    // It is paused between two attempts at a launch, and the next is overdue when it wakes.
    world.cloud().adjust(|cloud| cloud.failing_launches = vec![(Default::default(), 503)]);
    world.apply([pod("abandoned", "5")]).await;
    let is_failing = async || world.machines().await.iter().any(|it| it.to_string().contains("ProviderUnavailable"));
    world.eventually("a launch has failed", is_failing).await;
    let (paused, port) = (world.tenon(), Port::reserve().unwrap());
    paused.process.signal(Signal::STOP).unwrap();
    world.delete("pod", "abandoned").await;
    let unlaunched = world.machines().await.into_iter().find(|it| it["status"]["providerID"].is_null()).unwrap();
    world.delete("machine", unlaunched["metadata"]["name"].as_str().unwrap()).await;
    world.cloud().adjust(|cloud| cloud.failing_launches.clear());

    let successor = world.standby(&port).await;
    world.apply([pod("second", "5")]).await;
    world.host_of("second").await;
    world.eventually("the abandoned claim is gone", async || world.machines().await.len() == 2).await;
    paused.process.signal(Signal::CONT).unwrap();
    world.eventually("it has noticed", async || world.log().contains("no longer leading")).await;
    world.assert_launches(2).await;
    assert!(!leads(paused).await && leads(&successor).await);
    assert!(paused.metrics().await.unwrap().contains("\ntenon_unplaced_pods 0"));

    assert!(successor.process.terminate().await.unwrap().success());
    let holder = world.kubectl(&["get", "lease", "tenon-leader", "--output=jsonpath={.spec.holderIdentity}"]).await;
    assert!(!holder.contains(&port.address().to_string()), "the Lease was not released: {holder}");
    world.apply([pod("third", "5")]).await;
    world.host_of("third").await;
    world.assert_launches(3).await;
}

#[tokio::test]
async fn a_provider_that_is_away_is_reported_once_and_retried_with_backoff() {
    let world = World::start().await;
    world.apply([provisioner("default"), pod("first", "2")]).await;
    world.host_of("first").await;

    world.cloud().adjust(|cloud| cloud.outage = true);
    let (before, began) = (world.cloud().calls().all, Instant::now());
    world.apply([pod("second", "2")]).await;
    world.eventually("three calls have failed", async || world.cloud().calls().all >= before + 3).await;
    world.replanned().await;
    // The launch, the collector and the catalog each take six calls to reach a pause of over 7 s.
    let most = 3 * (6 + began.elapsed().as_secs() as usize / 7);
    assert!(world.cloud().calls().all <= before + most, "{:?}", world.cloud().calls());

    world.cloud().adjust(|cloud| cloud.outage = false);
    world.host_of("second").await;
    assert_eq!(world.warnings().len(), 1, "{:#?}", world.warnings());
    world.assert_launches(2).await;
}

#[tokio::test]
async fn a_provider_that_is_away_from_the_start_only_delays_the_launch() {
    let world = World::start().await;
    world.cloud().adjust(|cloud| cloud.outage = true);
    world.apply([provisioner("default"), pod("web", "1")]).await;
    world.event("web", "provider").await;
    world.cloud().adjust(|cloud| cloud.outage = false);
    world.host_of("web").await;
    let [outage, pod] = world.warnings().try_into().unwrap();
    assert!(outage.contains("503") && pod.contains("default/web"), "{outage}\n{pod}");
}

#[tokio::test]
async fn an_api_server_that_is_away_is_reported_once_and_work_resumes() {
    let mut world = World::start().await;
    world.apply([provisioner("default"), pod("first", "2")]).await;
    world.host_of("first").await;
    world.replanned().await;

    world.control_plane().stop_api_server();
    world.eventually("Tenon says so", async || !world.warnings().is_empty()).await;
    assert!(world.tenon().get("/healthz").send().await.unwrap().status().is_success());
    world.restart_api_server().await;

    world.apply([pod("second", "2")]).await;
    world.host_of("second").await;
    world.assert_launches(2).await;
    // A server that is starting forbids calls for a moment, which is too short to be taken for a missing right.
    let warnings = world.warnings();
    assert!(warnings.len() <= 2, "the outage, and perhaps the lost lease: {warnings:#?}");
}

#[tokio::test]
async fn each_kind_that_may_not_be_listed_is_named_once_and_work_resumes() {
    let mut world = World::start().await;
    let role =
        |rules: &Value| object("rbac.authorization.k8s.io/v1", "ClusterRole", "tenon").with(json!({"rules": rules}));
    let all = world.object_that("clusterroles", "tenon", "exists", |_| true).await["rules"].take();
    let fewer = all.as_array().unwrap().iter().filter(|rule| rule["apiGroups"][0] != "storage.k8s.io").cloned();
    // A watch that is open outlives its right.
    world.apply([role(&fewer.collect())]).await;
    world.restart_api_server().await;

    let mentions = || {
        let refusals = ["storageclasses", "csinodes", "volumeattachments"]
            .map(|kind| format!("{kind}.storage.k8s.io is forbidden"));
        refusals.map(|refusal| world.warnings().iter().filter(|line| line.contains(&refusal)).count())
    };
    world.eventually("Tenon names them all", async || !mentions().contains(&0)).await;
    world.apply([role(&all), provisioner("default"), pod("web", "1")]).await;
    world.host_of("web").await;
    assert_eq!(mentions(), [1; 3], "{:#?}", world.warnings());
    world.excuse_forbidden_calls();
}
