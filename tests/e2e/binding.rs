//! Steering a scheduler that calls no extender, by the binder and the webhook on `pods/binding`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{EvictParams, PostParams};
use kube::{Api, ResourceExt};
use rustix::process::Signal;
use serde_json::json;
use tenon::model::keys::INSTANCE_TYPE;
use tenon::sim::{Port, Replica};

use crate::support::manifest::{Manifest, object, pod, provisioner};
use crate::support::resources::condition;
use crate::support::{NodeExt, Options, PodExt, World, chart};

fn without_extender() -> Options {
    Options { extender: false, ..Options::default() }
}

/// Fills this many nodes of eight CPUs exactly. By itself the scheduler would put a small pod on each, and strand the big.
async fn run_tight_burst(world: &World, nodes: usize) {
    let apps = [("small", 4, nodes), ("big", 8, nodes / 2)];
    for (name, cpus, count) in apps {
        world.apply([pod(name, &cpus.to_string()).replicas(count as u32)]).await;
        world.eventually("its pods exist", async || world.pods(name).await.len() == count).await;
        world.unschedulable(name).await;
    }
    let only_large = json!({"key": INSTANCE_TYPE, "operator": "In", "values": ["large"]});
    world.apply([provisioner("default").spec(json!({"requirements": [only_large]}))]).await;
    let mut taken = BTreeMap::<_, u32>::new();
    for (name, cpus, count) in apps {
        for pod in world.running(name, count).await {
            *taken.entry(pod.node().unwrap().to_owned()).or_default() += cpus;
        }
    }
    assert!(taken.values().all(|cpus| *cpus <= 8), "{taken:?}");
}

/// The sum of the series that start so.
async fn count(replica: &Replica, series: &str) -> u32 {
    let metrics = replica.metrics().await.unwrap();
    let lines = metrics.lines().filter(|line| line.starts_with(series));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum()
}

async fn placed(replica: &Replica) -> u32 {
    count(replica, "tenon_bound_pods").await
        + count(replica, "tenon_reviewed_bindings_total{verdict=\"redirected\"").await
}

async fn steered_by(world: &World, way: &str) {
    let is_so = async || world.report(&["status"]).await["steeredBy"] == way;
    world.eventually(&format!("the scheduler is steered by {way}"), is_so).await;
}

/// A cluster that calls a replica which does not lead, and the leader with its port.
async fn behind_a_standby() -> (World, Replica, Port) {
    let (mut world, port) = (World::without_tenon(without_extender()).await, Port::reserve().unwrap());
    let leader = world.standby(&port).await;
    world.eventually("it leads", async || count(&leader, "tenon_leader").await == 1).await;
    world.start_tenon().await;
    (world, leader, port)
}

/// A pod that asks for no room, and runs on the node with this name.
fn pinned(name: &str, node: &str) -> Manifest {
    pod(name, "0").selecting("kubernetes.io/hostname", node)
}

#[tokio::test]
async fn a_tight_plan_is_followed_though_the_api_server_calls_a_replica_that_does_not_lead() {
    const NODES: usize = 12;
    let (world, leader, _port) = behind_a_standby().await;
    run_tight_burst(&world, NODES).await;
    world.assert_launches(NODES).await;

    // Denials alone may be enough here, so the next test is the one in which Tenon must place a pod.
    assert!(count(&leader, "tenon_reviewed_bindings").await as usize >= NODES + NODES / 2);
    steered_by(&world, "binding").await;
    let diagnosis = world.report(&["doctor", "--status-url", &leader.status.url("http")]).await;
    assert!(diagnosis["healthy"] == true && diagnosis.to_string().contains("steers by binding"), "{diagnosis:#}");
}

/// Kubernetes does not promise that a webhook may change a Binding's target.
#[tokio::test]
async fn the_successor_of_an_evicted_pod_is_sent_to_its_slot_past_an_emptier_node() {
    let (world, leader, _port) = behind_a_standby().await;
    world.apply([provisioner("default"), pod("web", "1500m").replicas(1)]).await;
    let old = world.host_of("web").await;
    steered_by(&world, "binding").await;

    // A policy holds the eviction back until the replacement works, and a node that the scheduler prefers has joined.
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"], "operations": ["CREATE"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    let admission = |kind| object("admissionregistration.k8s.io/v1", kind, "hold");
    let binding = json!({"policyName": "hold", "validationActions": ["Deny"]});
    world
        .apply([
            admission("ValidatingAdmissionPolicy").spec(policy),
            admission("ValidatingAdmissionPolicyBinding").spec(binding),
        ])
        .await;
    let (pods, name) = (Api::<Pod>::default_namespaced(world.client()), world.pods("web").await[0].name_any());
    let dry_run =
        EvictParams { post_options: PostParams { dry_run: true, ..PostParams::default() }, ..EvictParams::default() };
    world.eventually("the policy holds", async || pods.evict(&name, &dry_run).await.is_err()).await;
    world.delete("node", &old).await;
    let replacement = world.instance(1).await;
    world.node_that(&replacement, "is initialized", |node| node.label("karpenter.sh/initialized").is_some()).await;
    let room = json!({"cpu": "64", "pods": "10"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    let vast = json!({"metadata": {"labels": {"kubernetes.io/hostname": "vast"}}, "status": status});
    world.apply([object("v1", "Node", "vast").with(vast), pinned("scout", "vast")]).await;
    world.eventually("the scheduler knows the node", async || world.pods("scout").await[0].node().is_some()).await;

    world.delete("validatingadmissionpolicybinding", "hold").await;
    world.released(&old).await;
    assert_eq!(world.host_of("web").await, replacement);
    world.event("web-", "instead of vast").await;
    assert!(placed(&leader).await > 0);
    let successor = world.pods("web").await[0].metadata.name.clone();
    let is_tenons = |event: &Event| {
        event.reporting_component.as_deref() == Some("tenon") && event.involved_object.name == successor
    };
    let scheduled = async || {
        world.list::<Event>().await.into_iter().filter(is_tenons).find(|it| it.reason.as_deref() == Some("Scheduled"))
    };
    let event = world.eventually("Tenon says where a pod went", scheduled).await;
    let pods = world.list::<Pod>().await;
    let pod = pods.iter().find(|pod| pod.metadata.name == event.involved_object.name).unwrap();
    assert!(event.message.unwrap().contains(&format!("default/{} to {}", pod.name_any(), pod.node().unwrap())));
    assert_eq!(event.action.as_deref(), Some("Binding"));
}

#[tokio::test]
async fn a_new_node_waits_a_while_for_its_daemon_set_pods_so_that_none_preempts() {
    let world = World::with(without_extender()).await;
    let quota = object("v1", "ResourceQuota", "no-pods").spec(json!({"hard": {"pods": "1"}}));
    // The quota's controller can miss a pod that was created just before the quota.
    world.apply([quota]).await;
    world.object_that("resourcequotas", "no-pods", "is in force", |it| it["status"]["used"]["pods"] == "0").await;
    world.apply([pod("web", "1")]).await;
    world.object_that("resourcequotas", "no-pods", "is full", |it| it["status"]["used"]["pods"] == "1").await;
    let agent = pod("agent", "100m").spec(json!({"tolerations": [{"operator": "Exists"}]})).on_every_node();
    world.apply([agent, provisioner("default")]).await;
    let name = world.instance(0).await;
    let joined = world.node_that(&name, "has joined", |_| true).await.creation_timestamp().unwrap().0;
    // The DaemonSet's pod never comes, and the wait for it ends.
    world.host_of("web").await;
    // The pod may be bound before the condition is written.
    let is_registered = async || {
        Some(condition(&world.launched_machine().await, "MachineRegistered").clone())
            .filter(|it| it["status"] == "True")
    };
    let registered = world.eventually("the machine is registered", is_registered).await;
    let registered: Timestamp = serde_json::from_value(registered["lastTransitionTime"].clone()).unwrap();
    assert!(registered.duration_since(joined).as_secs() >= 15);
}

#[tokio::test]
async fn with_tenon_hung_and_then_dead_in_the_middle_of_a_burst_old_and_new_pods_are_bound() {
    let mut world = World::with(without_extender()).await;
    world.apply([provisioner("default"), pod("first", "2")]).await;
    let node = world.host_of("first").await;

    // The second node is kept for a pod that no scheduler serves, so two others are denied its room and wait for a third.
    let status =
        json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    world.apply([pod("absent", "4").spec(json!({"schedulerName": "nobody"}))]).await;
    world.kubectl(&["patch", "pod", "absent", "--subresource=status", "--patch", &status.to_string()]).await;
    let reserved = world.instance(1).await;
    world.node_that(&reserved, "is initialized", |node| node.label("karpenter.sh/initialized").is_some()).await;
    world.cloud().adjust(|cloud| cloud.hold_boot = true);
    world.apply([pod("older", "2").replicas(2)]).await;
    let is_denied = |pod: &Pod| json!(pod.status).to_string().contains("reserved for other pods");
    world
        .eventually("the pods are denied", async || {
            world.pods("older").await.iter().filter(|it| is_denied(it)).count() == 2
        })
        .await;
    world.instance(2).await;
    world
        .explained(&format!("pod/{}", world.pods("older").await[0].name_any()), "was denied: node(s) have their room")
        .await;

    world.tenon().process.signal(Signal::STOP).unwrap();
    world.apply([pinned("while-hung", &node)]).await;
    world.host_of("while-hung").await;
    assert!(world.running("older", 2).await.iter().all(|pod| pod.node() == Some(&reserved)));
    world.kill_tenon();
    world.apply([pinned("while-dead", &node)]).await;
    world.host_of("while-dead").await;
    assert!(world.nodes().await.iter().all(|node| !node.is_cordoned() && json!(node.spec)["taints"].is_null()));
}

#[tokio::test]
async fn without_the_right_the_webhook_or_leave_to_bind_tenon_places_no_pod_and_says_why() {
    let mut world = World::without_tenon(without_extender()).await;
    world.revoke("pods/binding").await;
    world.start_tenon().await;
    run_tight_burst(&world, 4).await;
    steered_by(&world, "slack").await;
    assert!(world.diagnosed("binding", "warning").await["message"].to_string().contains("may not create pods/binding"));
    assert_eq!(
        world.diagnosed("extender", "failed").await["message"],
        "default-scheduler binds pods without calling it"
    );
    assert_eq!(
        placed(world.tenon()).await + count(world.tenon(), "tenon_reviewed_bindings_total{verdict=\"denied\"").await,
        0
    );

    let node = world.nodes().await[0].name_any();
    world.control_plane().apply(&chart::roles("provider=http")).await.unwrap();
    for (flags, way) in [(vec!["--binding=off"], "slack"), (vec![], "binding")] {
        world.restart_with(flags).await;
        world.replanned().await;
        world.apply([pinned(way, &node)]).await;
        steered_by(&world, way).await;
    }
    world.kubectl(&["delete", "mutatingwebhookconfiguration", "tenon"]).await;
    world.apply([pinned("unseen", &node).replicas(1)]).await;
    world
        .eventually("a binding gets past the webhook", async || {
            world.delete("pods", "--selector=app=unseen").await;
            world.report(&["status"]).await["steeredBy"] == "slack"
        })
        .await;
    assert!(world.diagnosed("binding", "warning").await["message"].to_string().contains("did not pass through"));
}
