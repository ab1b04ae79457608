//! Pods whose volumes come with the pod, or with the node.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use serde_json::{Value, json};
use tenon::model::keys::{HOSTNAME, ZONE};

use crate::support::manifest::{Manifest, object, pod};
use crate::support::resources::node_pool;
use crate::support::{NodeExt, PodExt, World};

const DRIVER: &str = "disk.example.com";

fn class(provisioner: &str) -> Manifest {
    let class = object("storage.k8s.io/v1", "StorageClass", "disks");
    class.with(json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}))
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "disks", "resources": {"requests": {"storage": "1Gi"}}})
}

fn volume(name: &str, key: &str, value: &str) -> Manifest {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    object("v1", "PersistentVolume", name).spec(json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "disks",
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }))
}

/// Makes a volume in the node's zone for the claim that the scheduler puts there, as the driver would.
async fn provision_on(world: &World, node: &str) {
    let is_selected = |it: &PersistentVolumeClaim| {
        it.annotations().get("volume.kubernetes.io/selected-node").is_some_and(|it| it == node)
    };
    let claim =
        world.eventually("a claim has its node", async || world.list().await.into_iter().find(is_selected)).await;
    let (node, uid) = (world.node(node).await.unwrap(), claim.uid().unwrap());
    let reference = json!({"namespace": "default", "name": claim.name_any(), "uid": uid});
    let source = json!({"csi": {"driver": DRIVER, "volumeHandle": uid}, "claimRef": reference});
    world.apply([volume(&uid, ZONE, node.label(ZONE).unwrap()).spec(source)]).await;
}

/// The scheduler may try a pod again before its own cache has the volume that woke it, and then leaves the pod alone
/// for five minutes. So the volumes are touched until all pods of `db` have a node.
async fn await_binding(world: &World) {
    let are_bound = async || {
        let touched = format!("touched={}", jiff::Timestamp::now());
        world.kubectl(&["annotate", "persistentvolumes", "--all", "--overwrite", &touched]).await;
        world.pods("db").await.iter().all(|pod| pod.node().is_some())
    };
    world.eventually("the pods are bound", are_bound).await;
}

#[tokio::test]
async fn an_ephemeral_volume_does_not_tie_its_pod_to_a_zone() {
    let world = World::start().await;
    let in_zone = |zone| {
        node_pool("default").node_spec(json!({"requirements": [{"key": ZONE, "operator": "In", "values": [zone]}]}))
    };
    let scratch =
        json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]});
    world.apply([class(DRIVER), in_zone("zone-a"), pod("web", "1").spec(scratch).replicas(1)]).await;
    provision_on(&world, &world.instance(0).await).await;
    let old = world.settled_host_of("web").await;

    world.apply([in_zone("zone-b")]).await;
    let new = world.instance(1).await;
    provision_on(&world, &new).await;
    world.released(&old).await;
    assert_eq!((world.host_of("web").await, world.launches()), (new, 2));
}

#[tokio::test]
async fn a_pool_gets_one_trial_for_local_disks_and_then_a_node_for_each_disk_that_is_needed() {
    let world = World::start().await;
    let claims = json!([{"metadata": {"name": "data"}, "spec": claim_spec()}]);
    let stateful =
        json!({"kind": "StatefulSet", "spec": {"podManagementPolicy": "Parallel", "volumeClaimTemplates": claims}});
    world.apply([class("kubernetes.io/no-provisioner"), pod("db", "100m").replicas(3).with(stateful)]).await;
    world.eventually("all pods exist", async || world.pods("db").await.len() == 3).await;
    world.apply([node_pool("default")]).await;
    world.event("db-", "waits to see whether its new node brings a volume of storage class disks").await;
    assert_eq!(world.launches(), 1);

    for nth in 0..3 {
        let node = world.instance(nth).await;
        world.apply([volume(&node, HOSTNAME, &node).spec(json!({"local": {"path": "/mnt/disk"}}))]).await;
    }
    await_binding(&world).await;
    world.running("db", 3).await;
    world.assert_launches(3).await;
}

#[tokio::test]
async fn a_pod_that_needs_two_local_disks_gets_its_trial() {
    let world = World::start().await;
    let claims = ["data", "log"].map(|name| json!({"metadata": {"name": name}, "spec": claim_spec()}));
    let stateful = json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": claims}});
    let database = pod("db", "100m").replicas(1).with(stateful);
    world.apply([class("kubernetes.io/no-provisioner"), node_pool("default"), database]).await;
    let node = world.instance(0).await;
    let disk = |name| volume(name, HOSTNAME, &node).spec(json!({"local": {"path": format!("/mnt/{name}")}}));
    world.apply(["first", "second"].map(disk)).await;
    await_binding(&world).await;
    assert_eq!(world.host_of("db").await, node);
}

#[tokio::test]
async fn a_pod_whose_local_disk_another_has_taken_gets_a_new_node_at_once() {
    let world = World::start().await;
    let claim = |name| object("v1", "PersistentVolumeClaim", name).spec(claim_spec());
    let using = |name| {
        pod(name, "100m").spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}))
    };
    world.apply([class("kubernetes.io/no-provisioner"), node_pool("default"), claim("db"), using("db")]).await;
    let node = world.instance(0).await;
    let reference = json!({"local": {"path": "/mnt/disk"}, "claimRef": {"namespace": "default", "name": "other"}});
    world.apply([claim("other"), volume(&node, HOSTNAME, &node).spec(reference)]).await;
    world.apply([using("other").spec(json!({"nodeName": node}))]).await;
    world.instance_count(2).await;
}
