//! What the extender and the binding webhook cost kube-scheduler: `cargo bench --bench scheduler`.
//! Arguments name the cases to run by their numbers.
//!
//! On a real control plane, each scheduler starts with a full queue, and is timed from its first binding to its last.

use std::time::{Duration, Instant};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, ListParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use serde_json::{Value, json};
use tenon::model::keys;
use tenon::sim::{Behaviour, Sandbox, Setup, catalog};
use tokio::time::{sleep, timeout};

const NODES: usize = 500;
const WORKLOADS: usize = 100;
const ROUNDS: usize = 3;
const CREATIONS_AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_mins(3);

/// The scheduler's limit on its calls to the API server, and how many pods it takes to time that.
#[derive(Clone, Copy)]
struct RateLimit {
    qps: u32,
    burst: u32,
    pods: usize,
}

const DEFAULT: RateLimit = RateLimit { qps: 50, burst: 100, pods: 600 };
const RAISED: RateLimit = RateLimit { qps: 500, burst: 500, pods: 2000 };

/// Each with the percentage of nodes to score, whether it has the extender, and whether it has the webhook.
const CASES: [(&str, RateLimit, Option<u32>, bool, bool); 8] = [
    ("the default sample, alone", DEFAULT, None, false, false),
    ("the default sample, with the webhook", DEFAULT, None, false, true),
    ("the default sample, alone", RAISED, None, false, false),
    ("the default sample, with the webhook", RAISED, None, false, true),
    ("the default sample, with the extender", RAISED, None, true, false),
    ("every node, alone", RAISED, Some(100), false, false),
    ("every node, with the extender", RAISED, Some(100), true, false),
    ("every node, with both", RAISED, Some(100), true, true),
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    // Pods that started would take the processor for their status updates.
    let cloud = Behaviour { catalog: catalog::built_in(), hold_pod_start: true, ..Behaviour::default() };
    let setup = Setup { program: env!("CARGO_BIN_EXE_tenon").into(), cloud, extender: true, webhooks: true };
    let sandbox = Sandbox::start(setup).await?;
    let tenon = sandbox.serve(&[])?;
    tenon.ready().await?;
    sandbox.control_plane.apply(&static_pool().to_string()).await?;
    timeout(PATIENCE, all_initialized(sandbox.control_plane.client())).await??;

    println!("{NODES} nodes; pods a second in {ROUNDS} rounds");
    let extenders = sandbox.scheduler_config().await?["extenders"].take();
    let webhooks = sandbox.registration("webhooks").await?;
    let asked: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    for index in if asked.is_empty() { (0..CASES.len()).collect() } else { asked } {
        let (label, limit, percentage, has_extender, has_webhook) = *CASES.get(index).context("no such case")?;
        if has_webhook {
            sandbox.control_plane.apply(&webhooks).await?;
        } else {
            sandbox.control_plane.kubectl(&["delete", "--ignore-not-found", "--filename=-"], &webhooks).await?;
        }
        let config = json!({
            "clientConnection": {"qps": limit.qps, "burst": limit.burst},
            "percentageOfNodesToScore": percentage,
            "extenders": has_extender.then_some(&extenders),
        });
        // Tenon remembers by its name whether a scheduler calls the extender.
        let (name, mut rates) = (format!("timed-{index}"), Vec::new());
        for _ in 0..ROUNDS {
            rates.push(timeout(PATIENCE, pods_per_second(&sandbox, &name, config.clone(), limit.pods)).await??);
        }
        println!("  {index}: {:>4} calls a second, {label:<40}{rates:.1?}", limit.qps);
    }
    Ok(())
}

fn static_pool() -> Value {
    let node = json!({
        "nodeClassRef": {"group": "example.com", "kind": "Class", "name": "default"},
        "requirements": [{"key": keys::INSTANCE_TYPE, "operator": "In", "values": ["m5.2xlarge"]}],
    });
    json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "default"},
        "spec": {"replicas": NODES, "template": {"spec": node}},
    })
}

async fn all_initialized(client: Client) -> kube::Result<()> {
    let (nodes, initialized) = (Api::<Node>::all(client), ListParams::default().labels(keys::INITIALIZED));
    while nodes.list_metadata(&initialized).await?.items.len() < NODES {
        sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

async fn pods_per_second(sandbox: &Sandbox, name: &str, config: Value, count: usize) -> anyhow::Result<f64> {
    let pods = &Api::<Pod>::default_namespaced(sandbox.control_plane.client());
    let create =
        |index| async move { anyhow::Ok(pods.create(&Default::default(), &pod(index, name)?).await.map(drop)?) };
    stream::iter(0..count).map(create).buffer_unordered(CREATIONS_AT_ONCE).try_collect::<()>().await?;

    let scheduler = sandbox.control_plane.start_named_scheduler(name, config)?;
    let bound = watcher(pods.clone(), watcher::Config::default().fields("spec.nodeName!=")).applied_objects();
    let times: Vec<_> = bound.map_ok(|_| Instant::now()).take(count).try_collect().await?;
    drop(scheduler);

    pods.delete_collection(&DeleteParams::default().grace_period(0), &ListParams::default()).await?;
    Ok((count - 1) as f64 / (times[count - 1] - times[0]).as_secs_f64())
}

fn pod(index: usize, scheduler: &str) -> serde_json::Result<Pod> {
    let container =
        json!({"name": "main", "image": "none", "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}});
    serde_json::from_value(json!({
        "metadata": {"name": format!("pod-{index}"), "labels": {"app": format!("app-{}", index % WORKLOADS)}},
        "spec": {"schedulerName": scheduler, "containers": [container]},
    }))
}
