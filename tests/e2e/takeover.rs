//! Taking a cluster over from Karpenter, and handing it back.

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon::model::keys;

use crate::support::manifest::{Manifest, object, pod};
use crate::support::resources::{class, condition, node_pool};
use crate::support::{Options, PodExt, World};

const FINALIZER: &str = "karpenter.sh/termination";

pub fn karpenters_lease(holder: &str) -> Manifest {
    let spec =
        json!({"holderIdentity": holder, "renewTime": format!("{:.6}", Timestamp::now()), "leaseDurationSeconds": 600});
    let lease = object("coordination.k8s.io/v1", "Lease", "karpenter-leader-election");
    lease.with(json!({"metadata": {"namespace": "kube-system"}})).spec(spec)
}

/// An instance with no token of Tenon's, old enough to be collected.
async fn foreign_instance(world: &World, cluster: &str, name: &str) -> String {
    let labels = json!({keys::NODE_POOL: "default", keys::REGISTERED: "true", keys::INITIALIZED: "true"});
    let candidate = json!({"instanceType": "small", "zone": "zone-a", "capacityType": "on-demand"});
    let launch = json!({"token": name, "cluster": cluster, "claim": name, "labels": labels, "candidates": [candidate]});
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let answer = http.post(format!("{}/v1/instances", world.cloud().url())).json(&launch).send().await.unwrap();
    let id = answer.json::<Value>().await.unwrap()["id"].as_str().unwrap().to_owned();
    world.cloud().disown(&id).unwrap();
    world.cloud().backdate(&id, Timestamp::UNIX_EPOCH).unwrap();
    world.node_that(&id, "exists", |_| true).await;
    id
}

/// A node with its claim, as Karpenter leaves them.
async fn karpenters_node(world: &World, cluster: &str, name: &str) -> String {
    let id = foreign_instance(world, cluster, name).await;
    world.patch_node(&id, json!({"metadata": {"finalizers": [FINALIZER]}})).await;
    let pool_uid = &world.stored("nodepools").await[0]["metadata"]["uid"];
    let mut labels = world.node(&id).await.unwrap().labels().clone();
    labels.retain(|key, _| ![keys::HOSTNAME, keys::REGISTERED, keys::INITIALIZED].contains(&key.as_str()));
    let metadata = json!({
        "labels": labels,
        "annotations": {"karpenter.sh/nodepool-hash": "123", "karpenter.sh/nodepool-hash-version": "v3"},
        "finalizers": [FINALIZER],
        "ownerReferences": [{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "default", "uid": pool_uid}],
    });
    let claim = object("karpenter.sh/v1", "NodeClaim", name).with(json!({"metadata": metadata}));
    world.apply([claim.spec(json!({"nodeClassRef": class(), "requirements": []}))]).await;
    let conditions = ["Launched", "Registered", "Initialized", "Ready"].map(|name| {
        json!({"type": name, "status": "True", "reason": name, "message": "", "lastTransitionTime": "2024-01-01T00:00:00Z"})
    });
    let status = json!({"status": {"providerID": format!("sim://{id}"), "nodeName": id, "conditions": conditions}});
    world
        .kubectl(&["patch", "nodeclaim", name, "--subresource=status", "--type=merge", "-p", &status.to_string()])
        .await;
    id
}

#[tokio::test]
async fn waits_for_karpenter_adopts_its_nodes_and_stands_by_when_it_returns() {
    let mut world = World::without_tenon(Options { flags: vec!["--cluster-name=prod"], ..Options::default() }).await;
    let policy = json!({"disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1h"}});
    world.start_tenon().await;
    world.apply([karpenters_lease("karpenter-0"), node_pool("default").spec(policy)]).await;
    world.event("default", "Karpenter (karpenter-0) holds the Lease kube-system/karpenter-leader-election").await;
    let adopted = karpenters_node(&world, "prod", "adopted").await;
    let unlisted = karpenters_node(&world, "elsewhere", "unlisted").await;
    let unclaimed = foreign_instance(&world, "prod", "unclaimed").await;
    let resident = pod("resident", "2").selecting(keys::HOSTNAME, &adopted);
    world.apply([resident, pod("waiting", "4")]).await;
    let resident = world.running("resident", 1).await.remove(0);
    world.unschedulable("waiting").await;

    // A replica that starts while Karpenter runs stands by too.
    world.start_tenon().await;
    let said = async || world.warnings().iter().filter(|line| line.contains("scale Karpenter to zero")).count() == 2;
    world.eventually("the new replica has said why it waits", said).await;
    assert_eq!((world.launches(), world.stored("nodeclaims").await.len()), (3, 2));

    world.apply([karpenters_lease("").spec(json!({"renewTime": "2024-01-01T00:00:00.000000Z"}))]).await;
    world.host_of("waiting").await;
    let is_adopted = |claim: &Value| claim["metadata"]["annotations"]["tenon.sh/instance-id"] == adopted;
    world.object_that("nodeclaims", "adopted", "names its instance", is_adopted).await;
    world.event("unlisted", "lists no instance").await;
    world.delete("nodeclaim", "unlisted").await;
    world.collected().await;
    world.assert_launches(4).await;
    assert_eq!(world.cloud().instances().len(), 4);
    assert!(world.node(&unlisted).await.is_some() && world.node(&unclaimed).await.is_some());
    let now = world.pods("resident").await.remove(0);
    assert!(now.uid() == resident.uid() && now.is_running());
    let claim = world.object_that("nodeclaims", "adopted", "names its instance", is_adopted).await;
    assert_eq!(condition(&claim, "Drifted"), &Value::Null);
    assert_eq!(claim["metadata"]["annotations"]["karpenter.sh/nodepool-hash"], "123");

    world.apply([karpenters_lease("karpenter-1")]).await;
    world.event("default", "karpenter-1").await;
    world.delete("nodeclaim", "adopted").await;
    world.apply([pod("later", "8")]).await;
    world.unschedulable("later").await;
    assert!(world.launches() == 4 && world.pods("resident").await[0].is_running());
    world.kubectl(&["delete", "lease", "--namespace=kube-system", "karpenter-leader-election"]).await;
    world.event("default", "may be restarting").await;
    world.released(&adopted).await;
    world.host_of("later").await;
}
