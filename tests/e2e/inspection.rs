//! `tenon status`, `explain` and `doctor`, and the status page.

use reqwest::StatusCode;
use serde_json::json;

use crate::support::World;
use crate::support::disruption::{SAFE_TO_EVICT, tenant, thrifty};
use crate::support::manifest::{object, pod, provisioner};

/// The page as headless Chromium has built it.
async fn rendered(url: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = tokio::process::Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    let output = chromium.args(["--dump-dom", url]).kill_on_drop(true).output().await;
    let output = output.expect("chromium is on PATH, as tests/run sees to");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn pods_and_nodes_are_explained_through_their_lives_and_drawn_with_their_names_as_text() {
    let world = World::start().await;
    world.apply([pod("web", "1500m")]).await;
    world.explained("pod/web", "there is no valid NodePool").await;

    world.cloud().adjust(|cloud| cloud.hold_boot = true);
    let capped = provisioner("capped").spec(json!({"limits": {"resources": {"cpu": 0}}}));
    world.apply([capped, thrifty("default"), pod("huge", "100")]).await;
    let waiting = world.explained("pod/web", "the node has not registered yet").await;
    assert!(waiting["reason"].as_str().unwrap().contains("on-demand small in zone-"), "{waiting}");
    world.explained("pod/huge", "no node can be launched").await;
    let refused = world.command(&["explain", "pod/huge"]).await.stdout;
    assert!(
        refused.starts_with("Pod/default/huge: Pending")
            && refused.contains("pool capped")
            && refused.contains("pool default"),
        "{refused}"
    );

    world.cloud().adjust(|cloud| cloud.hold_boot = false);
    let node = world.settled_host_of("web").await;
    let subject = format!("node/{node}");
    let kept = world.explained(&subject, "pod default/web has no controller").await;
    assert!(kept["origin"].as_str().unwrap().ends_with("for 1 pod(s) without a controller in default"), "{kept}");
    world.event("default-", "for 1 pod(s) without a controller").await;

    let hostile = r#""><img id="injected" src=x><script>document.title='owned'</script>"#;
    let owner =
        json!([{"apiVersion": "example.com/v1", "kind": "Job", "name": hostile, "uid": "1", "controller": true}]);
    let owned = tenant("default").with(json!({"metadata": {"ownerReferences": owner}}));
    world.apply([owned.needing("memory", "5Gi").annotated(SAFE_TO_EVICT, "true")]).await;
    let second = world.settled_host_of("default").await;
    world.explained(&format!("node/{second}"), "no cheaper fleet").await;

    let status = world.report(&["status"]).await;
    let pool = &status["pools"][1];
    assert_eq!(json!([pool["name"], pool["nodes"], pool["pods"], pool["costPerHour"]]), json!(["default", 2, 2, 0.46]));
    assert_eq!(pool["cpu"], json!({"requested": 2.0, "allocatable": 10.0}));
    assert_eq!(status["pending"][0]["example"], "default/huge");
    let table = world.command(&["status"]).await.stdout;
    assert!(table.contains("2 node(s): $0.460 an hour") && table.contains(&node) && table.contains("75%"), "{table}");
    let missing = world.command(&["explain", "pod/web", "--namespace=../x y"]).await;
    assert!(missing.code == 2 && missing.stderr.contains("no pod web in namespace ../x y"), "{}", missing.stderr);

    let url = world.tenon().status.url("http");
    let page = rendered(&url).await;
    for expected in [
        "<title>Tenon</title>",
        "width: 75.00%",
        "default/huge",
        "no node can be launched",
        "Launching",
        "<svg",
        "&lt;img id=",
    ] {
        assert!(page.contains(expected), "{expected} is not in:\n{page}");
    }
    assert!(!page.contains(r#"id="injected" src="x""#), "{page}");
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let narrowed = http.get(&url).query(&[("search", "SMALL zone-")]).send().await.unwrap().text().await.unwrap();
    assert!(narrowed.contains("1 of 2") && narrowed.contains("pod default/web has no controller"), "{narrowed}");
    let echoed = http.get(&url).query(&[("search", hostile)]).send().await.unwrap().text().await.unwrap();
    assert!(!echoed.contains("<script>"), "{echoed}");
    assert_eq!(http.get(&url).header("host", "rebound.example").send().await.unwrap().status(), StatusCode::FORBIDDEN);
    assert_eq!(http.post(&url).send().await.unwrap().status(), StatusCode::METHOD_NOT_ALLOWED);
}

#[tokio::test]
async fn the_doctor_names_each_fault_with_its_fix() {
    let mut world = World::start().await;
    world.diagnosed("pools", "failed").await;
    world.apply([provisioner("default"), pod("web", "1")]).await;
    world.host_of("web").await;
    let healthy = world.command(&["doctor"]).await;
    assert!(healthy.code == 0 && healthy.stdout.lines().all(|line| line.starts_with("ok")), "{}", healthy.stdout);
    assert!(healthy.stdout.contains("default-scheduler called it"), "{}", healthy.stdout);

    world.cloud().adjust(|cloud| cloud.outage = true);
    let no_bundle = r#"[{"op": "remove", "path": "/webhooks/1/clientConfig/caBundle"}]"#;
    world.kubectl(&["patch", "mutatingwebhookconfiguration", "tenon", "--type=json", "-p", no_bundle]).await;
    world.revoke("pods/eviction").await;
    let opt_in = json!({"metadata": {"labels": {"tenon.sh/scheduler": "true"}}});
    world.apply([object("v1", "Namespace", "default").with(opt_in)]).await;
    let faults = [
        ("provider", "503"),
        ("webhooks", "no answer"),
        ("rbac", "Tenon may not: create pods --subresource eviction"),
        ("second scheduler", "nobody holds the Lease"),
    ];
    for (name, cause) in faults {
        let check = world.diagnosed(name, "failed").await;
        assert!(check["message"].as_str().unwrap().contains(cause) && check["fix"].is_string(), "{check}");
    }
    world.kill_tenon();
    let gone = world.command(&["doctor"]).await;
    assert!(gone.code == 1 && gone.stdout.contains("no running pod"), "{}", gone.stdout);
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(tenon uninstall --n) COMP_CWORD=2
        _tenon tenon --n uninstall; echo "${COMPREPLY[@]}""#;
    let output = std::process::Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_tenon")]).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "--nodes\n");
}
