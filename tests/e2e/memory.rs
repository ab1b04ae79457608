//! What a request may cost in memory, and that the largest real ones still get their answers.

use std::collections::BTreeMap;

use futures::future::join_all;
use itertools::Itertools;
use reqwest::StatusCode;
use serde_json::{Value, json};

use crate::support::World;
use crate::support::manifest::pod;

const EXTENDER: [&str; 4] = ["/filter", "/select", "/prioritize", "/preempt"];

async fn post(world: &World, route: &str, body: String) -> reqwest::Result<(StatusCode, String)> {
    let answer = world.tenon().post(route).body(body).send().await?;
    Ok((answer.status(), answer.text().await?))
}

fn review(api_version: &str, kind: &str, object: &str) -> String {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = json!({"group": group, "version": version, "kind": kind});
    format!(r#"{{"request": {{"uid": "u", "kind": {kind}, "operation": "CREATE", "object": {object}}}}}"#)
}

fn list(item: &str, count: usize) -> String {
    format!("[{}{item}]", format!("{item},").repeat(count - 1))
}

fn peak_mib(world: &World) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", world.tenon().process.id())).unwrap();
    status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
}

#[tokio::test]
async fn a_body_that_would_take_too_much_is_refused_with_the_limit_named() {
    let world = World::start().await;
    let containers = format!(r#"{{"spec": {{"containers": {}}}}}"#, list("{}", 1_500_000));
    let selector: BTreeMap<_, _> = (0..1000).map(|n| (format!("k{n}"), "v")).collect();
    let terms = vec![json!({"matchExpressions": [{"key": "a", "operator": "Exists"}]}); 1000];
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    let volumes = vec![json!({"name": "v", "ephemeral": {}}); 1000];
    let pods = [
        (containers.clone(), "32 MiB once decoded"),
        (format!("\"{}\"", "x".repeat(33 << 20)), "32 MiB once decoded"),
        (json!({"spec": {"nodeSelector": selector, "affinity": affinity}}).to_string(), "limit of 50000"),
        (json!({"metadata": {"name": "n".repeat(1 << 20)}, "spec": {"volumes": volumes}}).to_string(), "317 bytes"),
    ];
    let mut cases = Vec::new();
    for (route, (pod, limit)) in EXTENDER.into_iter().cartesian_product(pods) {
        cases.push((route, format!(r#"{{"Pod": {pod}}}"#), limit));
    }
    let nested = format!(r#"{{"spec": {{"a": {}}}}}"#, list(r#"{"":{"":{"":{"":0}}}}"#, 50_000));
    cases.extend([
        ("/filter", format!(r#"{{"Pod": {{}}, "NodeNames": {}}}"#, list("\"\"", 2_000_000)), "32 MiB once decoded"),
        ("/mutate", review("v1", "Pod", &containers), "32 MiB once decoded"),
        ("/mutate", review("v1", "Node", &nested), "16 MiB once decoded"),
        ("/mutate", review("karpenter.sh/v1", "NodePool", &nested), "16 MiB once decoded"),
        ("/validate", review("karpenter.sh/v1", "NodePool", &nested), "16 MiB once decoded"),
    ]);
    for (route, body, limit) in cases {
        let (status, text) = post(&world, route, body).await.unwrap();
        assert!(status.is_client_error() && text.contains(limit), "{route}: {status}: {text:.200}");
    }
    join_all((0..20).map(|_| post(&world, "/filter", format!(r#"{{"Pod": {containers}}}"#)))).await;
    assert!(peak_mib(&world) < 512, "{} MiB", peak_mib(&world));
}

#[tokio::test]
async fn the_largest_pod_is_answered_with_5000_names_or_whole_nodes() {
    let world = World::start().await;
    let names =
        (0..5000).map(|n| format!("ip-10-0-{}-{}.eu-central-1.compute.internal", n / 250, n % 250)).collect_vec();
    let terms = json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": names}]}]);
    let mut large = pod("large", "1").spec(json!({
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
    }));
    let variables =
        (0..12_000).map(|n| json!({"name": format!("SERVICE_{n}"), "value": "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q"}));
    large.0["spec"]["containers"][0]["env"] = variables.collect();
    let create = ["create", "--validate=false", "--output=json", "--show-managed-fields", "--filename=-"];
    let stored = world.control_plane().kubectl(&create, &large.0.to_string()).await.unwrap();
    let stored: Value = serde_json::from_str(&stored).unwrap();

    let images = vec![json!({"names": ["registry.example.com/team/app:1.2.3"], "sizeBytes": 1}); 50];
    let nodes =
        names.iter().map(|name| json!({"metadata": {"name": name}, "status": {"images": images}})).collect_vec();
    let victims = json!({"Pods": vec![json!({"UID": "6f1f7c1e-2f0b-4d0c-9d6e-3a1b2c3d4e5f"}); 110]});
    let victims: BTreeMap<_, _> = names.iter().take(500).map(|name| (name, &victims)).collect();
    let cases = [
        ("/filter", json!({"Pod": stored, "NodeNames": names}).to_string()),
        ("/filter", json!({"Pod": stored, "Nodes": {"items": nodes}}).to_string()),
        ("/prioritize", json!({"Pod": stored, "Nodes": {"items": nodes}}).to_string()),
        ("/preempt", json!({"Pod": stored, "NodeNameToMetaVictims": victims}).to_string()),
        ("/mutate", review("v1", "Pod", &stored.to_string())),
    ];
    for (route, body) in cases {
        let (status, text) = post(&world, route, body).await.unwrap();
        assert!(status.is_success() && (route == "/mutate" || text.contains(&names[499])), "{route}: {text:.200}");
    }
}
