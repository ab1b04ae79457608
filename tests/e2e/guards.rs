//! What keeps a node that could be cheaper, and what holds up its drain.

use serde_json::json;
use tenon::model::InstanceState;

use crate::support::disruption::{
    DO_NOT_DISRUPT, SAFE_TO_EVICT, tenant, thrifty, thrifty_provisioner, wasteful, wasteful_provisioner,
};
use crate::support::manifest::{disruption_budget, object};
use crate::support::{NodeExt, World};

/// Each app has a pool and a node of its own. Returns the nodes, once each has said why it stays.
async fn kept<const N: usize>(world: &World, reasons: [(&str, &str); N]) -> Vec<String> {
    let mut nodes = Vec::new();
    for (app, reason) in reasons {
        let node = world.host_of(app).await;
        world.event(&node, reason).await;
        nodes.push(node);
    }
    world.assert_launches(N).await;
    nodes
}

async fn all_released(world: &World, nodes: &[String]) {
    for node in nodes {
        world.released(node).await;
    }
}

#[tokio::test]
async fn do_not_disrupt_keeps_a_node_until_it_is_lifted_or_ends() {
    let (world, apps) = (World::start().await, ["on-pod", "timed", "on-node"]);
    world.apply(apps.map(wasteful)).await;
    let pods = [
        tenant("on-pod").annotated(DO_NOT_DISRUPT, "true"),
        tenant("timed").annotated(DO_NOT_DISRUPT, "1h"),
        tenant("on-node"),
    ];
    world.apply(pods.map(|pod| pod.replicas(1))).await;
    let marked = world.settled_host_of("on-node").await;
    world.kubectl(&["annotate", "node", &marked, &format!("{DO_NOT_DISRUPT}=true")]).await;
    world.apply(apps.map(thrifty)).await;
    let nodes = kept(&world, apps.map(|app| (app, DO_NOT_DISRUPT))).await;

    world.kubectl(&["annotate", "node", &marked, &format!("{DO_NOT_DISRUPT}-")]).await;
    world.kubectl(&["annotate", "pods", "--selector=app=on-pod", &format!("{DO_NOT_DISRUPT}-")]).await;
    world.kubectl(&["annotate", "pods", "--selector=app=timed", "--overwrite", &format!("{DO_NOT_DISRUPT}=1s")]).await;
    all_released(&world, &nodes).await;
}

#[tokio::test]
async fn a_running_job_and_cluster_autoscalers_annotations_keep_a_node() {
    const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
    let (world, apps) = (World::start().await, ["job", "unsafe", "on-completion", "on-node"]);
    let pods = [
        tenant("unsafe").annotated(SAFE_TO_EVICT, "false"),
        tenant("on-completion").annotated(SAFE_TO_EVICT, "on-completion"),
        tenant("on-node"),
    ];
    world
        .apply(apps.map(wasteful).into_iter().chain(pods.map(|pod| pod.replicas(1))).chain([tenant("job").once()]))
        .await;
    let marked = world.settled_host_of("on-node").await;
    world.kubectl(&["annotate", "node", &marked, &format!("{SCALE_DOWN_DISABLED}=true")]).await;
    world.apply(apps.map(thrifty)).await;
    let reasons = [
        ("job", "runs once"),
        ("unsafe", SAFE_TO_EVICT),
        ("on-completion", SAFE_TO_EVICT),
        ("on-node", SCALE_DOWN_DISABLED),
    ];
    let nodes = kept(&world, reasons).await;

    world.kubectl(&["annotate", "node", &marked, &format!("{SCALE_DOWN_DISABLED}-")]).await;
    world.kubectl(&["annotate", "pods", "--all", "--overwrite", &format!("{SAFE_TO_EVICT}=true")]).await;
    all_released(&world, &nodes).await;
}

#[tokio::test]
async fn the_older_marks_and_a_pod_without_a_controller_keep_a_provisioners_nodes() {
    let (world, apps) = (World::start().await, ["evict", "consolidate", "bare"]);
    world.apply(apps.map(wasteful_provisioner)).await;
    let marked = tenant("evict").annotated("karpenter.sh/do-not-evict", "true");
    world.apply([marked.replicas(1), tenant("consolidate").replicas(1), tenant("bare")]).await;
    let node = world.settled_host_of("consolidate").await;
    world.kubectl(&["annotate", "node", &node, "karpenter.sh/do-not-consolidate=true"]).await;
    world.apply(apps.map(thrifty_provisioner)).await;
    let reasons = [("evict", "do-not-evict"), ("consolidate", "do-not-consolidate"), ("bare", "no controller")];
    let nodes = kept(&world, reasons).await;

    world.kubectl(&["annotate", "pods", "--selector=app=evict", "karpenter.sh/do-not-evict-"]).await;
    world.kubectl(&["annotate", "node", &node, "karpenter.sh/do-not-consolidate-"]).await;
    world.delete("pod", "bare").await;
    all_released(&world, &nodes).await;
}

#[tokio::test]
async fn budgets_and_consolidate_after_keep_nodes_while_they_apply() {
    let (world, apps) = (World::start().await, ["reason", "window", "pdb", "recent"]);
    let strict = disruption_budget("pdb", 1).spec(json!({"minAvailable": null, "maxUnavailable": 0}));
    world.apply(apps.map(wasteful).into_iter().chain([strict]).chain(apps.map(|app| tenant(app).replicas(1)))).await;
    for app in apps {
        world.settled_host_of(app).await;
    }
    let none_for = |reason| thrifty("reason").disruption(json!({"budgets": [{"nodes": "0", "reasons": [reason]}]}));
    let none_at = |schedule| {
        thrifty("window").disruption(json!({"budgets": [{"nodes": "0", "schedule": schedule, "duration": "2h"}]}))
    };
    let patient = thrifty("recent").disruption(json!({"consolidateAfter": "1h"}));
    world.apply([none_for("Underutilized"), none_at("0 * * * *".to_owned()), thrifty("pdb"), patient]).await;
    let spent = "disruption budget";
    let reasons =
        [("reason", spent), ("window", spent), ("pdb", "PodDisruptionBudget pdb"), ("recent", "consolidateAfter")];
    let nodes = kept(&world, reasons).await;

    let far_hour = (jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
    world.apply([none_for("Drifted"), none_at(format!("0 {far_hour} * * *")), thrifty("recent")]).await;
    world.delete("poddisruptionbudget", "pdb").await;
    all_released(&world, &nodes).await;
}

#[tokio::test]
async fn a_protected_pod_that_lands_just_before_the_taint_cancels_the_removal() {
    const STALLED: &str = "stalled by the test";
    let world = World::start().await;
    world.apply([wasteful("web"), tenant("web").replicas(1)]).await;
    let node = world.settled_host_of("web").await;

    // Holds Tenon between its decision and the taint.
    world.forbid_updates("node", &node, STALLED).await;
    world.apply([thrifty("web")]).await;
    world.eventually("Tenon tries to taint the node", async || world.log().contains(STALLED)).await;

    world
        .apply([tenant("late").annotated(DO_NOT_DISRUPT, "true").spec(json!({"nodeName": node, "nodeSelector": null}))])
        .await;
    let before = world.serving_on("web", &node).await;
    world.delete("validatingadmissionpolicybinding", "forbid").await;
    world.event(&node, "default/late is annotated").await;
    world.node_that(&node, "is open again", |node| !node.has_taint("karpenter.sh/disrupted")).await;
    world.instance_count(1).await;
    assert_eq!(world.host_of("late").await, node);
    assert_eq!(world.serving_on("web", &node).await, before);
}

#[tokio::test]
async fn a_protected_pod_holds_a_drain_until_the_termination_grace_period() {
    let world = World::start().await;
    let bounded = wasteful("bounded").node_spec(json!({"terminationGracePeriod": "5s"}));
    let protected =
        |app| tenant(app).annotated(DO_NOT_DISRUPT, "true").spec(json!({"terminationGracePeriodSeconds": 1}));
    world
        .apply(
            [wasteful("endless"), bounded].into_iter().chain([protected("endless").replicas(1), protected("bounded")]),
        )
        .await;
    let (endless, bounded) = (world.settled_host_of("endless").await, world.settled_host_of("bounded").await);

    world.delete("nodeclaims", "--all").await;
    world.event(&endless, "is annotated karpenter.sh/do-not-disrupt").await;
    world.released(&bounded).await;
    world.event("bounded", "deadline").await;
    assert_eq!(world.host_of("endless").await, endless);
    world.replanned().await;
    assert_eq!(world.cloud().instances().len(), 1, "a pod that may run for days was given a replacement");
}

#[tokio::test]
async fn an_instance_is_deleted_only_once_its_volumes_have_detached() {
    let world = World::start().await;
    world.apply([wasteful("db"), tenant("db")]).await;
    let node = world.settled_host_of("db").await;
    let attachment =
        json!({"attacher": "disk.example.com", "nodeName": node, "source": {"persistentVolumeName": "data"}});
    world.apply([object("storage.k8s.io/v1", "VolumeAttachment", "data").spec(attachment)]).await;
    world.replanned().await;

    let claim = world.claim_of(&node);
    world.delete("nodeclaim", &claim).await;
    world.condition("nodeclaims", &claim, "VolumesDetached", "AwaitingVolumeDetachment").await;
    // The drain asks after the instance again on a later pass, by when it would have deleted it.
    let lookups = world.cloud().calls().lookups;
    world.eventually("the drain has looked again", async || world.cloud().calls().lookups > lookups).await;
    assert_eq!(world.cloud().instances()[0].state, InstanceState::Running);
    world.delete("volumeattachment", "data").await;
    world.released(&node).await;
}
