//! An operator's questions: why, what if, what happened, and who spends what.

use itertools::Itertools;
use serde_json::{Value, json};
use tenon::cloud::http::CatalogDocument;
use tenon::model::keys;
use tenon::sim::Port;

use crate::support::disruption::{DO_NOT_DISRUPT, tenant, thrifty, wasteful};
use crate::support::manifest::{Manifest, disruption_budget, object, pod};
use crate::support::{World, catalog};

fn reasons(history: &Value) -> Vec<&str> {
    history["decisions"].as_array().unwrap().iter().rev().map(|it| it["reason"].as_str().unwrap()).collect()
}

fn sum(rows: &Value) -> f64 {
    rows.as_array().unwrap().iter().map(|row| row["costPerHour"].as_f64().unwrap()).sum()
}

#[tokio::test]
async fn a_consolidation_can_be_looked_up_on_any_replica_after_its_leader_was_killed() {
    let mut world = World::start().await;
    world.apply([wasteful("web"), tenant("web").replicas(2)]).await;
    let pods = world.running("web", 2).await;
    let (evicted, node) = (pods[0].metadata.name.clone().unwrap(), world.instance(0).await);
    world.apply([thrifty("web")]).await;
    let went = world.explained(&format!("node/{node}"), "Tenon began to remove it").await;
    let is_stored = async || reasons(&world.report(&["history", "--node", &node]).await).contains(&"Removing");
    world.eventually("the removal is in the history", is_stored).await;

    let port = Port::reserve().unwrap();
    let standby = world.standby(&port).await;
    let (before, url) = (world.report(&["history"]).await, standby.status.url("http"));
    assert_eq!(world.report(&["history", "--status-url", &url]).await["decisions"], before["decisions"]);
    world.kill_tenon();
    let ask = async |arguments: &[&str]| world.report(&[arguments, &["--status-url", &url]].concat()).await;
    world.eventually("the standby leads", async || ask(&["status"]).await["role"] == "leader").await;

    assert_eq!(ask(&["history"]).await["decisions"], before["decisions"]);
    assert_eq!(ask(&["explain", &format!("node/{node}")]).await, went);
    assert!(went["origin"].as_str().unwrap().contains("on-demand large"), "{went}");
    let why = ask(&["explain", &format!("pod/{evicted}")]).await["reason"].as_str().unwrap().to_owned();
    assert!(why.starts_with(&format!("Tenon evicted it from node {node}")) && why.contains("$0.260/h"), "{why}");
    assert_eq!(
        reasons(&ask(&["history", "--node", &node]).await),
        ["Launching", "Draining", "Evicted", "Evicted", "Removing"]
    );
    assert_eq!(
        reasons(&ask(&["history", "--workload=default/web"]).await).iter().filter(|it| **it == "Launching").count(),
        2
    );
    for narrowing in ["--pool=other", "--workload=other", "--until=1h"] {
        assert_eq!(reasons(&ask(&["history", narrowing]).await), [""; 0], "{narrowing}");
    }
    let cost = before["hours"].as_array().unwrap().last().unwrap()["costPerHour"].as_f64().unwrap();
    assert!((0.05..=0.46).contains(&cost), "{before}");
    assert_eq!(ask(&["cost"]).await["savings"]["consolidation"], json!({"nodes": 1, "perHour": 0.26}));
}

#[tokio::test]
async fn the_cost_adds_up_and_guards_are_named_for_what_they_cost_and_for_the_drains_they_hold() {
    let world = World::start().await;
    let elsewhere = |manifest: Manifest| manifest.with(json!({"metadata": {"namespace": "shop"}}));
    world
        .apply([
            object("v1", "Namespace", "shop"),
            object("v1", "ServiceAccount", "default").with(json!({"metadata": {"namespace": "shop"}})),
        ])
        .await;
    world.apply([wasteful("db"), wasteful("cart"), pod("agent", "250m").on_every_node()]).await;
    world
        .apply([tenant("db").annotated(DO_NOT_DISRUPT, "true").replicas(1), elsewhere(tenant("cart").replicas(2))])
        .await;
    world.apply([elsewhere(disruption_budget("cart", 2))]).await;
    let (db_node, _) = (world.settled_host_of("db").await, world.running("cart", 2).await);
    world.running("agent", 2).await;
    world.apply([thrifty("db"), thrifty("cart")]).await;

    let has_both = async || Some(world.report(&["cost"]).await).filter(|it| it["freshPlan"]["heldBy"][1].is_object());
    let cost = world.eventually("both guards are named", has_both).await;
    let rest = cost["daemonSetsPerHour"].as_f64().unwrap() + cost["idlePerHour"].as_f64().unwrap();
    for total in [sum(&cost["namespaces"]) + rest, sum(&cost["workloads"]) + rest, sum(&cost["pools"])] {
        assert!((total - 0.72).abs() < 1e-9, "{cost}");
    }
    let dearest = &cost["workloads"][0];
    assert_eq!(
        json!([dearest["namespace"], dearest["workload"], dearest["pods"]]),
        json!(["shop", "Deployment/cart", 2])
    );
    let holds = cost["freshPlan"]["heldBy"].as_array().unwrap();
    assert_eq!(
        holds.iter().map(|it| it["guard"].as_str().unwrap()).sorted().collect_vec(),
        ["podDisruptionBudget", "protectedPod"]
    );
    assert!(
        cost["freshPlan"]["gapPerHour"] == 0.52 && (sum(&cost["freshPlan"]["heldBy"]) - 0.52).abs() < 1e-5,
        "{cost}"
    );
    let table = world.command(&["cost"]).await.stdout;
    assert!(
        table.contains("(idle)") && table.contains("1 PodDisruptionBudget(s) cost $") && table.contains("shop/cart"),
        "{table}"
    );
    let csv = world.command(&["cost", "--by=pool", "--output=csv"]).await.stdout;
    assert!(
        csv.starts_with("pool,nodes,workloads,daemonsets,idle,per_hour,per_month\n") && csv.lines().count() == 3,
        "{csv}"
    );
    let metrics = world.tenon().metrics().await.unwrap();
    assert!(
        metrics.contains(r#"tenon_workload_cost_per_hour{namespace="shop",workload="Deployment/cart"}"#),
        "{metrics}"
    );

    world.explained("pool/db", "is annotated karpenter.sh/do-not-disrupt").await;
    world.apply([pod("lost", "1").selecting(keys::NODE_POOL, "carts")]).await;
    world
        .explained(
            "pod/lost",
            "selects pool carts by the label karpenter.sh/nodepool, which does not exist; there is cart, db",
        )
        .await;

    let cart_node = world.cloud().instances().into_iter().find(|it| it.id != db_node).unwrap().id;
    world.delete("nodeclaims", "--all").await;
    for (node, guard, remedy) in [
        (&*db_node, "is annotated karpenter.sh/do-not-disrupt", "that annotation is removed"),
        (&*cart_node, "is under PodDisruptionBudget cart", "that budget is loosened"),
    ] {
        let held = world.explained(&format!("node/{node}"), "it is being removed: pod ").await;
        assert!(
            held["reason"].as_str().unwrap().contains(guard) && held["until"].as_str().unwrap().starts_with(remedy),
            "{held}"
        );
    }
}

#[tokio::test]
async fn an_edit_shows_what_it_would_replace_before_it_is_applied() {
    let world = World::start().await;
    world
        .apply([
            wasteful("web"),
            tenant("web").replicas(2),
            wasteful("big"),
            tenant("big").needing("cpu", "6").replicas(1),
        ])
        .await;
    world.running("web", 2).await;
    let big_node = world.settled_host_of("big").await;
    let folder = world.control_plane().folder();
    let write = |name: &str, content: String| {
        std::fs::write(folder.join(name), content).unwrap();
        folder.join(name).to_str().unwrap().to_owned()
    };
    let catalog = write("catalog.json", json!(CatalogDocument::from(&catalog::standard())).to_string());
    let impact = async |edits: Vec<Manifest>| {
        let file = write(
            "edits.json",
            json!({"apiVersion": "v1", "kind": "List", "items": edits.into_iter().map(|it| it.0).collect_vec()})
                .to_string(),
        );
        world.report(&["plan", "--from-cluster", "--catalog", &catalog, "-f", &file]).await["edits"].take()
    };
    let figures = |it: &Value| {
        json!([
            it["driftedNodes"].as_array().unwrap().len(),
            it["movedPods"],
            it["costBeforePerHour"],
            it["costAfterPerHour"]
        ])
    };
    let only_small = |name| {
        wasteful(name)
            .node_spec(json!({"requirements": [{"key": keys::INSTANCE_TYPE, "operator": "In", "values": ["small"]}]}))
    };

    assert_eq!(figures(&impact(vec![wasteful("web").spec(json!({"weight": 5}))]).await), json!([0, 0, 0.72, 0.72]));
    let overlay = object("karpenter.sh/v1alpha1", "NodeOverlay", "deal")
        .spec(json!({"requirements": [], "priceAdjustment": "-50%"}));
    assert_eq!(figures(&impact(vec![overlay]).await), json!([0, 0, 0.72, 0.36]));
    let narrowed = impact(vec![only_small("web"), only_small("big")]).await;
    assert_eq!(figures(&narrowed), json!([2, 2, 0.72, 0.46]), "{narrowed}");
    let kept = narrowed["driftedNodes"].as_array().unwrap().iter().find(|it| it["isReplaced"] == false).unwrap();
    assert!(
        kept["name"] == *big_node && narrowed["couldNotRun"][0]["pod"].as_str().unwrap().starts_with("default/big-"),
        "{narrowed}"
    );

    let dry_run = async |pool: Manifest| {
        let arguments = ["apply", "--server-side", "--dry-run=server", "--warnings-as-errors", "--filename=-"];
        world.control_plane().kubectl(&arguments, &pool.0.to_string()).await.err().map(|error| format!("{error:#}"))
    };
    assert_eq!(dry_run(wasteful("web").spec(json!({"weight": 5}))).await, None);
    let relabelled = wasteful("web").spec(json!({"template": {"metadata": {"labels": {"team": "a"}}}}));
    for edit in [only_small("web"), relabelled] {
        let warning = dry_run(edit).await.unwrap();
        assert!(warning.contains("this edit will replace 1 node(s)"), "{warning}");
    }
    world.assert_launches(2).await;
}
