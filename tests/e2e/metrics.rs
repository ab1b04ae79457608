//! The series that Karpenter's dashboards read, and Tenon's own dashboard and alerts.

use std::io::read_to_string;
use std::process::Command;

use flate2::read::GzDecoder;
use itertools::Itertools;
use serde_json::{Value, json};
use tenon::sim::{Port, Process};

use crate::support::manifest::pod;
use crate::support::resources::node_pool;
use crate::support::{Options, World};

const ALERTS: &str = include_str!("../../manifests/chart/alerts.yaml");

/// A real one, that scrapes Tenon every second.
struct Prometheus {
    port: Port,
    _process: Process,
}

impl Prometheus {
    fn scraping(world: &World) -> Self {
        let (plane, port) = (world.control_plane(), Port::reserve().unwrap());
        let job = json!({
            "job_name": "tenon", "scheme": "https", "scrape_interval": "1s", "honor_labels": true,
            "tls_config": {"ca_file": plane.certs().ca},
            "static_configs": [{"targets": [world.tenon().url.trim_start_matches("https://")]}],
        });
        let config = plane.folder().join("prometheus.json");
        std::fs::write(&config, json!({"scrape_configs": [job]}).to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.arg("--config.file").arg(config).arg("--storage.tsdb.path").arg(plane.folder().join("samples"));
        command.arg(format!("--web.listen-address={}", port.address()));
        Self { _process: plane.spawn("prometheus", &mut command).unwrap(), port }
    }

    /// Only an observer has a possible saving, so that query need only be valid.
    async fn has_data_for_the_dashboard(&self, world: &World, is_due: impl Fn(&str) -> bool) {
        let dashboard: Value =
            serde_json::from_str(include_str!("../../manifests/chart/dashboards/tenon.json")).unwrap();
        let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|it| it["targets"].as_array().unwrap());
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        for query in targets.map(|target| target["expr"].as_str().unwrap()).filter(|query| is_due(query)) {
            let has_data = async || {
                let asked = client.get(format!("{}/api/v1/query", self.port.url("http")));
                let answer = asked.query(&[("query", query.replace("$__rate_interval", "1m"))]).send().await.ok()?;
                let series = answer.json::<Value>().await.ok()?["data"]["result"].as_array()?.len();
                (series > 0 || query.contains("possible_saving")).then_some(())
            };
            world.eventually(&format!("Prometheus has data for {query}"), has_data).await;
        }
    }
}

#[test]
fn each_alert_fires_when_it_should_and_not_before() {
    let output = Command::new("promtool").args(["test", "rules", "tests/data/alerts.yaml"]).output().unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Waits for a series of this name that has all these labels, and passes the test.
async fn series(world: &World, name: &str, labels: &[(&str, &str)], test: impl Fn(f64) -> bool) {
    let is_it = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        series.split('{').next() == Some(&format!("karpenter_{name}"))
            && labels.iter().all(|(key, value)| series.contains(&format!("{key}=\"{value}\"")))
            && test(value.parse().unwrap())
    };
    world
        .eventually(&format!("{name} {labels:?} is as expected"), async || {
            world.tenon().metrics().await.unwrap().lines().any(is_it)
        })
        .await;
}

#[tokio::test]
async fn are_compressed_only_for_a_client_that_takes_gzip() {
    let world = World::start().await;
    for (accepted, is_compressed) in [("zstd, gzip", true), ("gzip;q=0", false), ("identity", false)] {
        let answer = world.tenon().get("/metrics").header("accept-encoding", accepted).send().await.unwrap();
        assert_eq!(answer.headers().contains_key("content-encoding"), is_compressed, "{accepted}");
        let body = &*answer.bytes().await.unwrap();
        let text = if is_compressed { read_to_string(GzDecoder::new(body)) } else { read_to_string(body) }.unwrap();
        assert!(text.contains("\ntenon_leader ") && text.ends_with("# EOF\n"), "{text}");
    }
}

#[tokio::test]
async fn follow_a_node_from_launch_to_removal_and_are_all_documented() {
    let world = World::with(Options { flags: vec!["--pod-metrics"], ..Options::default() }).await;
    let prometheus = Prometheus::scraping(&world);
    let pool = node_pool("default").spec(json!({"limits": {"cpu": 10}}));
    world.apply([pool, pod("agent", "250m").on_every_node()]).await;
    world.condition("nodepools", "default", "Ready", "Ready").await;
    world.apply([pod("web", "1")]).await;
    let node = world.host_of("web").await;

    let pool = ("nodepool", "default");
    let cpu = [pool, ("resource_type", "cpu")];
    let of_node = [pool, ("resource_type", "cpu"), ("node_name", &node), ("instance_type", "small")];
    let expected: [(&str, &[_], f64); 15] = [
        ("nodepools_cost_total", &[pool], 0.1),
        ("nodepools_allowed_disruptions", &[pool, ("reason", "Empty")], 1.0),
        ("cluster_utilization_percent", &[("resource_type", "cpu")], 62.5),
        ("cloudprovider_instance_type_cpu_cores", &[("instance_type", "large")], 8.0),
        ("scheduler_unschedulable_pods_count", &[], 0.0),
        ("pods_bound_duration_seconds_count", &[], 2.0),
        ("nodes_allocatable", &of_node, 2.0),
        ("nodes_total_pod_requests", &of_node, 1.25),
        ("nodes_total_daemon_requests", &of_node, 0.25),
        ("nodepools_usage", &cpu, 2.0),
        ("nodepools_limit", &cpu, 10.0),
        ("nodes_created_total", &[pool], 1.0),
        ("pods_state", &[pool, ("name", "web"), ("phase", "Running")], 1.0),
        ("pods_startup_duration_seconds_count", &[], 2.0),
        ("cloudprovider_instance_type_offering_price_estimate", &[("instance_type", "large")], 0.36),
    ];
    for (name, labels, value) in expected {
        series(&world, name, labels, |found| found == value).await;
    }
    world.apply([pod("huge", "100")]).await;
    series(&world, "pods_unbound_time_seconds", &[("name", "huge")], |found| found > 0.0).await;
    prometheus.has_data_for_the_dashboard(&world, |query| !query.contains("disrupted")).await;
    world.delete("pod", "web").await;
    series(&world, "nodes_terminated_total", &[pool], |found| found == 1.0).await;
    series(&world, "nodes_termination_duration_seconds", &[pool, ("quantile", "0.99")], |found| found > 0.0).await;
    let empty = ("reason", "empty");
    series(&world, "nodeclaims_disrupted_total", &[pool, empty], |found| found == 1.0).await;
    series(&world, "voluntary_disruption_decisions_total", &[empty, ("decision", "delete")], |found| found == 1.0)
        .await;
    series(&world, "voluntary_disruption_eligible_nodes", &[empty], |found| found == 0.0).await;
    series(&world, "nodeclaims_termination_duration_seconds_count", &[pool], |found| found == 1.0).await;

    series(&world, "nodes_lifetime_duration_seconds_count", &[pool], |found| found == 1.0).await;
    prometheus.has_data_for_the_dashboard(&world, |query| query.contains("disrupted")).await;

    let text = world.tenon().metrics().await.unwrap();
    let words = ALERTS.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("tenon_") || word.starts_with("karpenter_")) {
        assert!(text.contains(&format!("# TYPE {name} ")), "an alert reads {name}, which is no series");
    }
    assert!(
        text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap().0).all_unique()
    );
    for name in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        let name = name.trim_end_matches("_seconds_sum").trim_end_matches("_seconds_count");
        assert!(include_str!("../../docs/metrics.md").contains(name), "{name} is not documented");
    }
}
