//! `tenon serve --observe`.

use itertools::Itertools;
use serde_json::{Value, json};
use tenon::model::keys;
use tenon::sim::Hardware;

use crate::support::disruption::{tenant, thrifty, wasteful};
use crate::support::manifest::pod;
use crate::support::{Options, World, catalog, chart, labels};

async fn advice(world: &World, what: &str, test: impl Fn(&Value) -> bool) -> Value {
    world.eventually(what, async || Some(world.report(&["status"]).await["advice"].take()).filter(&test)).await
}

#[tokio::test]
async fn it_says_what_it_would_do_beside_other_autoscalers_and_writes_nothing() {
    let mut world = World::without_tenon(Options { flags: vec!["--observe"], ..Options::default() }).await;
    let large = catalog::standard().types.remove(2);
    let marks = [(keys::INSTANCE_TYPE, "large"), (keys::ZONE, "zone-a")];
    let (capacity, allocatable) = (large.capacity, large.allocatable);
    let (name, provider_id) = ("grouped".into(), "group://1".into());
    world.cloud().boot_guest(Hardware {
        name,
        provider_id,
        labels: labels(marks),
        taints: vec![],
        capacity,
        allocatable,
        devices: Vec::new(),
    });
    world.apply([wasteful("default"), pod("web", "500m").replicas(2)]).await;
    world.running("web", 2).await;

    // With the roles of an acting Tenon, so that nothing but the flag holds it back.
    world.start_tenon().await;
    world.apply([thrifty("default"), pod("big", "8").replicas(1)]).await;
    let said = advice(&world, "a launch is advised", |it| it["actions"][0].is_string()).await;
    assert_eq!(
        said["actions"],
        json!(["launch 1 on-demand large in zone-a from pool default for 1 pending pod(s), at $0.360/h"])
    );
    assert_eq!(
        json!([said["today"]["costPerHour"], said["repacked"]["costPerHour"], said["savingPerHour"]]),
        json!([0.36, 0.1, 0.26])
    );
    assert!(world.log().contains("would launch 1") && world.log().contains("saves up to $0.260/h"));
    let metrics = world.tenon().metrics().await.unwrap();
    assert!(metrics.contains("tenon_possible_saving_per_hour 0.26") && !metrics.contains("karpenter_"), "{metrics}");
    assert!(
        world.pods("big").await.iter().all(|pod| pod
            .metadata
            .labels
            .iter()
            .flatten()
            .all(|(key, _)| key != keys::NODE_POOL))
    );
    assert_no_write(&world, 0);
    assert_eq!((world.launches(), world.cloud().calls().lists), (0, 0));

    // Another autoscaler of claims has launched a node that is too large.
    world.scale("big", 0).await;
    world.running("big", 0).await;
    world.apply([wasteful("default")]).await;
    world.restart_with(vec![]).await;
    world.apply([tenant("default").replicas(2)]).await;
    world.running("default", 2).await;
    world
        .object_that("nodeclaims", &world.claim_of(&world.instance(0).await), "works", |it| {
            it["status"]["conditions"].to_string().contains(r#""reason":"Ready""#)
        })
        .await;
    world.stop_tenon().await;
    world.apply([thrifty("default"), crate::takeover::karpenters_lease("karpenter-0")]).await;
    world.control_plane().apply(&chart::roles("provider=http,observe=true")).await.unwrap();
    let (calls, writes) = (world.cloud().calls(), writes(&world).len());
    world.restart_with(vec!["--observe"]).await;
    let said = advice(&world, "a move is advised", |it| it["actions"][0].is_string()).await;
    assert!(said["actions"][0].as_str().unwrap().ends_with("with 1 new, saves $0.260/h"), "{said}");
    world.explained(&format!("node/{}", world.instance(0).await), "otherwise it would go").await;
    assert_no_write(&world, writes);
    assert_eq!((world.launches(), world.cloud().instances().len(), world.cloud().calls().lists), (1, 1, calls.lists));
    assert_eq!(world.command(&["doctor"]).await.code, 0);
}

fn writes(world: &World) -> Vec<String> {
    let audit = world.control_plane().audit();
    assert!(!audit.is_empty());
    let is_write = |call: &&Value| !["get", "list", "watch"].contains(&call["verb"].as_str().unwrap());
    audit.iter().filter(is_write).map(|call| format!("{} {}", call["verb"], call["requestURI"])).collect_vec()
}

fn assert_no_write(world: &World, since: usize) {
    assert_eq!(writes(world)[since..], [""; 0]);
}
