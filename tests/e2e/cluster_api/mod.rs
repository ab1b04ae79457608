//! `tenon serve --provider cluster-api`, and that provider alone.

mod controllers;
mod objects;
mod stage;
mod webhooks;

use std::process::Command;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use tenon::cloud::cluster_api::{ClusterApiProvider, Config};
use tenon::cloud::{Error, Provider};
use tenon::model::{Settings, keys};

use self::objects::{CLUSTER, MAX_SIZE, NAMESPACE, PRICE, of_default_class, template};
use self::stage::Stage;
use self::webhooks::Obstacle;
use crate::conformance::{self, Cloud};
use crate::support::disruption::{tenant, thrifty, wasteful};
use crate::support::manifest::{Manifest, pod};
use crate::support::{NodeExt, chart};

const EXAMPLE: &str = include_str!("../../../manifests/cluster-api/nodepool.yaml");

fn small_and_large() -> [[Manifest; 2]; 2] {
    [template("small", 2, "works", &json!({})), template("large", 8, "works", &json!({}))]
}

fn cloned_from(machine: &DynamicObject) -> &str {
    &machine.labels()["tenon.sh/machine-deployment"]
}

impl Cloud for Stage {
    async fn provider(&self, cluster: &str) -> impl Provider {
        let (namespace, cluster_object) = (NAMESPACE.into(), CLUSTER.into());
        let config =
            Config { cluster: cluster.into(), namespace, cluster_object, provision_timeout: SignedDuration::MAX };
        ClusterApiProvider::new(config, self.management().client(), self.world.client())
    }

    fn sell_out(&self, instance_type: &str) {
        let mut kubectl = Command::new(self.management().kubectl_path());
        kubectl.env("KUBECONFIG", self.management().kubeconfig()).env("NO_PROXY", "127.0.0.1");
        kubectl.args(["annotate", "--overwrite", "--namespace", NAMESPACE, "machinedeployment", instance_type]);
        assert!(kubectl.arg(format!("{MAX_SIZE}=0")).output().unwrap().status.success());
    }
}

#[tokio::test]
async fn conforms_and_mistakes_neither_a_bad_template_nor_a_moved_cluster_for_a_loss() {
    let stage = Stage::self_managed(small_and_large()).await;
    conformance::check(&stage).await;

    let provider = stage.provider("prod").await;
    stage.edit("MachineDeployment", "large", json!({"metadata": {"annotations": {PRICE: "cheap"}}})).await;
    let types = provider.catalog(&Settings::default()).await.unwrap().types;
    assert_eq!(types.iter().map(|it| (&*it.name, it.offerings.len())).collect_vec(), [("large", 0), ("small", 1)]);
    let checks = provider.checks(true).await;
    assert!(
        checks
            .iter()
            .any(|it| it.message.contains(r#"large: the annotation cluster.x-k8s.io/machine-current-price: "cheap""#)),
        "{checks:?}"
    );

    // As `clusterctl move` does.
    let id = provider.list().await.unwrap().remove(0).id;
    stage.edit("Cluster", CLUSTER, json!({"spec": {"paused": true}})).await;
    stage.controllers.api("Machine").delete(&id, &Default::default()).await.unwrap();
    stage.edit("Machine", &id, json!({"metadata": {"finalizers": null}})).await;
    assert!(matches!(provider.get(&id).await, Err(Error::Busy(_))) && provider.list().await.is_err());
    stage.controllers.api("Cluster").delete(CLUSTER, &Default::default()).await.unwrap();
    assert!(provider.get(&id).await.is_err());
}

#[tokio::test]
async fn machines_are_launched_consolidated_rolled_and_replaced_but_not_while_paused() {
    let mut stage = Stage::self_managed(small_and_large()).await;
    let taints = json!([{"key": "team", "value": "a", "effect": "NoSchedule"}]);
    let labels = json!({"template": {"metadata": {"labels": {"node-role.kubernetes.io/worker": ""}}}});
    let dressed = |pool: Manifest| of_default_class(pool).node_spec(json!({"taints": taints})).spec(labels.clone());
    let tolerating = |pod: Manifest| pod.spec(json!({"tolerations": [{"key": "team", "operator": "Exists"}]}));
    stage.world.control_plane().apply(EXAMPLE).await.unwrap();
    stage.world.delete("nodepool", "default").await;
    stage.start_tenon(&[]).await;
    stage.world.apply([dressed(wasteful("web")), tolerating(tenant("web")).replicas(1)]).await;

    let first = stage.runs_on("web", "is large", |it| cloned_from(it) == "large").await;
    let (labels, taints) = stage.controllers.registrations.lock()[0].clone();
    assert_eq!([keys::NODE_POOL, "rack"].map(|key| &labels[key]), ["web", "1"]);
    assert_eq!([&taints[0]["key"], &taints[1]["key"]], ["team", keys::UNREGISTERED_TAINT]);
    let node = stage.world.node(&first.name_any()).await.unwrap();
    assert!(
        !labels.contains_key("node-role.kubernetes.io/worker")
            && node.label("node-role.kubernetes.io/worker").is_some()
    );
    let owners = first.owner_references().iter().map(|it| (&*it.kind, it.controller)).collect_vec();
    assert_eq!(owners, [("Cluster", Some(true))]);
    stage.world.condition("clusterapinodeclasses", "default", "Ready", "Ready").await;
    let checks = stage.world.report(&["doctor"]).await["checks"].take();
    let own = checks.as_array().unwrap().iter().filter(|it| it["name"].as_str().unwrap().starts_with("cluster-api"));
    assert_eq!(own.map(|it| &it["result"]).collect_vec(), ["ok"; 3], "{checks}");

    stage.world.apply([dressed(thrifty("web"))]).await;
    stage.runs_on("web", "is small", |it| cloned_from(it) == "small").await;

    stage.edit("MachineDeployment", "small", json!({"spec": {"template": {"spec": {"version": "v1.34.4"}}}})).await;
    let upgraded = stage.runs_on("web", "is upgraded", |it| it.data["spec"]["version"] == "v1.34.4").await;

    stage.controllers.api("Machine").delete(&upgraded.name_any(), &Default::default()).await.unwrap();
    let successor = stage.runs_on("web", "is a successor", |it| it.uid() != upgraded.uid()).await;

    let conditions = ["HealthCheckSucceeded", "OwnerRemediated"].map(|name| {
        json!({"type": name, "status": "False", "reason": "Unhealthy", "message": "", "lastTransitionTime": Timestamp::now()})
    });
    stage.controllers.set_status("Machine", &successor, json!({"conditions": conditions})).await.unwrap();
    let healthy = stage.runs_on("web", "is healthy", |it| it.uid() != successor.uid()).await;

    // A replica reads the catalog when it starts, and then only once a minute.
    stage.edit("Cluster", CLUSTER, json!({"spec": {"paused": true}})).await;
    stage.start_tenon(&[]).await;
    stage.world.scale("web", 0).await;
    stage.world.apply([tolerating(pod("late", "6"))]).await;
    stage.world.event("late", "launches nothing while Cluster prod is paused").await;
    stage.world.delete("pod", "late").await;
    stage.world.running("web", 0).await;
    stage.world.replanned().await;
    stage
        .world
        .explained(&format!("node/{}", healthy.name_any()), "no node is removed while Cluster prod is paused")
        .await;
    assert!(!stage.world.node(&healthy.name_any()).await.unwrap().has_taint(keys::DISRUPTED_TAINT));
    stage.edit("Cluster", CLUSTER, json!({"spec": {"paused": false}})).await;
    stage.start_tenon(&[]).await;
    stage.settled(0).await;
    assert_eq!(stage.controllers.registrations.lock().len(), 5);
}

#[tokio::test]
async fn a_kill_at_any_write_to_a_separate_management_cluster_leaks_and_doubles_nothing() {
    let mut stage = Stage::managed_from_afar([template("small", 2, "works", &json!({MAX_SIZE: "3"}))]).await;
    let obstacle = Obstacle::start(stage.management()).await;
    let is_heeded = async || {
        stage.edit("Machine", "control-plane", json!({"metadata": {"annotations": {"at": Timestamp::now()}}})).await;
        obstacle.is_called()
    };
    stage.world.eventually("the webhook is heeded", is_heeded).await;
    stage.world.control_plane().apply(EXAMPLE).await.unwrap();
    stage
        .world
        .kubectl(&[
            "patch",
            "nodepool",
            "default",
            "--type=merge",
            r#"--patch={"spec":{"disruption":{"consolidateAfter":"0s","consolidationPolicy":"WhenEmpty"}}}"#,
        ])
        .await;
    stage.start_tenon(&[]).await;

    let kill_when_held = async |stage: &mut Stage| {
        stage.world.eventually("Tenon has come to that write", async || obstacle.has_held()).await;
        stage.world.kill_tenon();
        obstacle.hold(None);
        stage.start_tenon(&[]).await;
    };
    for (index, write) in ["CREATE machines", "CREATE kubeadmconfigs", "CREATE simmachines"].into_iter().enumerate() {
        obstacle.hold(Some(write));
        stage.world.apply([pod(&format!("app-{index}"), "1500m")]).await;
        kill_when_held(&mut stage).await;
        stage.world.settled_host_of(&format!("app-{index}")).await;
        stage.settled(index + 1).await;
    }
    stage.world.apply([pod("beyond", "1500m")]).await;
    stage.world.event("beyond", "would exceed the count of 3").await;
    stage.world.delete("pod", "beyond").await;
    for (index, write) in ["UPDATE machines", "DELETE machines"].into_iter().enumerate() {
        obstacle.hold(Some(write));
        stage.world.delete("pod", &format!("app-{index}")).await;
        kill_when_held(&mut stage).await;
        stage.settled(2 - index).await;
    }
    assert_eq!(stage.controllers.registrations.lock().len(), 3);
    chart::assert_nothing_was_forbidden(stage.management(), Timestamp::MIN);
}

#[tokio::test]
async fn a_template_that_fails_or_never_comes_gives_way_to_the_next() {
    let priced = |outcome, price| template(outcome, 2, outcome, &json!({PRICE: price}));
    let mut stage =
        Stage::self_managed([priced("fails", "0.100"), priced("hangs", "0.101"), priced("works", "0.102")]).await;
    stage.world.control_plane().apply(EXAMPLE).await.unwrap();
    stage.start_tenon(&["--cluster-api-provision-timeout=20s"]).await;
    stage.world.apply([pod("web", "1")]).await;
    stage.runs_on("web", "works", |it| cloned_from(it) == "works").await;
    let log = stage.world.log();
    assert!(log.contains("the datastore is full") && log.contains("was not provisioned within 20s"), "{log}");
}
