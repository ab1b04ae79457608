//! The HTTP provider, against the simulated cloud and against servers that answer badly.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum_server::tls_rustls::RustlsConfig;
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tenon::cloud::http::{Config, HttpProvider};
use tenon::cloud::{Error, LaunchRequest, Provider};
use tenon::model::{ClassRef, Effect, InstanceState, OfferingId, Settings, Taint, keys};
use tenon::sim::{Cloud, Port};
use tokio::net::TcpListener;

use crate::conformance;
use crate::support::{Options, catalog, labels};

async fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

async fn simulated() -> (Cloud, HttpProvider) {
    let cloud = Cloud::start(listener().await, Options::default().cloud, None).unwrap();
    let provider = client(cloud.url(), "prod");
    (cloud, provider)
}

pub fn client(url: &str, cluster: &str) -> HttpProvider {
    HttpProvider::new(Config { url: url.into(), cluster: cluster.into(), ..Config::default() }).unwrap()
}

pub fn request(token: &str, types: &[&str]) -> LaunchRequest {
    let candidates = types.iter().map(|name| OfferingId::new(*name, catalog::ZONES[0], keys::ON_DEMAND));
    LaunchRequest { token: token.into(), claim: "claim".into(), candidates: candidates.collect(), ..Default::default() }
}

/// A server that gives one answer to everything, and keeps what it was asked.
struct Canned {
    url: String,
    calls: Arc<Mutex<Vec<(Uri, HeaderMap, String)>>>,
}

impl Canned {
    async fn answering(status: u16, body: impl ToString) -> Self {
        let listener = listener().await;
        let canned = Self { url: format!("http://{}", listener.local_addr().unwrap()), calls: Arc::default() };
        let (calls, answer) = (canned.calls.clone(), (StatusCode::from_u16(status).unwrap(), body.to_string()));
        let handler = async move |uri, headers, body| {
            calls.lock().push((uri, headers, body));
            answer
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        canned
    }

    fn client(&self) -> HttpProvider {
        client(&self.url, "prod")
    }
}

fn instance(id: &str, cluster: &str) -> Value {
    json!({
        "id": id, "providerID": "", "state": "pending", "launchedAt": "2026-01-01T01:00:00.5+01:00", "token": "t",
        "cluster": cluster, "claim": "claim", "instanceType": "small", "zone": "zone-a", "capacityType": "on-demand",
        "drifted": null, "rack": 7,
    })
}

impl conformance::Cloud for Cloud {
    async fn provider(&self, cluster: &str) -> impl Provider {
        client(self.url(), cluster)
    }

    fn sell_out(&self, instance_type: &str) {
        self.adjust(|cloud| cloud.sold_out.push(labels([(keys::INSTANCE_TYPE, instance_type)])));
    }
}

#[tokio::test]
async fn conforms() {
    conformance::check(&simulated().await.0).await;
}

#[tokio::test]
async fn one_token_gives_one_instance_for_as_long_as_it_exists() {
    let (cloud, provider) = simulated().await;
    cloud.adjust(|cloud| cloud.lose_launch_answers = true);
    assert!(matches!(provider.launch(&request("a", &["small"])).await, Err(Error::Unavailable(_))));
    cloud.adjust(|cloud| cloud.lose_launch_answers = false);
    let first = provider.launch(&request("a", &["large"])).await.unwrap();
    assert_eq!(first.offering.instance_type, "small");
    assert_eq!(provider.list().await.unwrap(), std::slice::from_ref(&first));

    for _ in 0..2 {
        provider.delete(&first.id).await.unwrap();
        assert_eq!(provider.get(&first.id).await, Ok(None));
    }
    assert_ne!(provider.launch(&request("a", &["small"])).await.unwrap().id, first.id);
}

#[tokio::test]
async fn every_state_of_an_instance_comes_through() {
    let (cloud, provider) = simulated().await;
    cloud.adjust(|cloud| (cloud.hold_pending, cloud.hold_termination) = (true, true));
    let launched = provider.launch(&request("a", &["small"])).await.unwrap();
    assert_eq!((launched.state, launched.provider_id), (InstanceState::Pending, None));
    let id = launched.id;
    let now = async || provider.get(&id).await.unwrap().unwrap();

    cloud.adjust(|cloud| cloud.hold_pending = false);
    assert_eq!(
        (now().await.state, now().await.provider_id),
        (InstanceState::Running, Some(format!("sim://{id}").into()))
    );
    cloud.drift(&id, "a newer image").unwrap();
    assert_eq!(now().await.drifted.as_deref(), Some("a newer image"));
    cloud.interrupt(&id).unwrap();
    assert_eq!(now().await.state, InstanceState::Interrupted);
    cloud.fail(&id).unwrap();
    assert_eq!(now().await.state, InstanceState::Failed);
    provider.delete(&id).await.unwrap();
    assert_eq!(now().await.state, InstanceState::Terminating);
    cloud.adjust(|cloud| cloud.hold_termination = false);
    assert_eq!(provider.get(&id).await, Ok(None));
}

#[tokio::test]
async fn a_launch_takes_the_first_candidate_that_can_be_had() {
    let (cloud, provider) = simulated().await;
    cloud.adjust(|cloud| cloud.sold_out = vec![labels([(keys::INSTANCE_TYPE, "small")])]);
    let launched = provider.launch(&request("a", &["unknown", "small", "large", "medium"])).await.unwrap();
    assert_eq!(launched.offering.instance_type, "large");
    assert!(matches!(provider.launch(&request("b", &["small"])).await, Err(Error::InsufficientCapacity(_))));
    assert!(matches!(provider.launch(&request("c", &[])).await, Err(Error::Refused(why)) if why.contains("candidate")));
    assert_eq!(cloud.calls().launches, 1);
}

#[tokio::test]
async fn the_catalog_depends_on_the_settings() {
    let (cloud, provider) = simulated().await;
    cloud.adjust(|cloud| cloud.unlaunchable = vec![("no-drivers".into(), "gpu".into())]);
    assert_eq!(provider.catalog(&Settings::default()).await.unwrap(), catalog::standard());
    let settings = Settings {
        class: Some(ClassRef { name: "no-drivers".into(), ..ClassRef::default() }),
        kubelet: Some(json!({"podsPerCore": 5})),
        ..Settings::default()
    };
    let types = provider.catalog(&settings).await.unwrap().types;
    let pods = types.iter().map(|it| (it.name.as_str(), it.allocatable.pods)).collect_vec();
    assert_eq!(pods, [("small", 10), ("medium", 20), ("large", 30)]);
}

#[tokio::test]
async fn a_list_follows_every_page() {
    let (cloud, provider) = simulated().await;
    for token in 0..450 {
        provider.launch(&request(&token.to_string(), &["small"])).await.unwrap();
    }
    assert_eq!(provider.list().await.unwrap(), cloud.instances());
    assert_eq!(cloud.calls().lists, 3);
}

#[tokio::test]
async fn another_clusters_instance_is_not_listed_deleted_or_taken_for_gone() {
    let (cloud, provider) = simulated().await;
    let foreign = client(cloud.url(), "staging").launch(&request("a", &["small"])).await.unwrap();
    assert!(matches!(provider.get(&foreign.id).await, Err(Error::Refused(why)) if why.contains("\"staging\"")));
    assert!(matches!(provider.delete(&foreign.id).await, Err(Error::Refused(_))));
    assert_eq!(cloud.instances(), [foreign]);

    let items = [instance("ours", "prod"), instance("theirs", "staging")];
    let listed = Canned::answering(200, json!({"items": items, "continue": ""})).await.client().list().await.unwrap();
    assert_eq!(listed.iter().map(|it| (it.id.as_str(), &it.provider_id)).collect_vec(), [("ours", &None)]);
}

#[tokio::test]
async fn a_launch_is_sent_as_documented() {
    let server = Canned::answering(200, instance("i-1", "prod")).await;
    let class =
        ClassRef { group: Some("g".into()), version: Some("v1".into()), kind: Some("K".into()), name: "n".into() };
    let launch = LaunchRequest {
        settings: Settings { class: Some(class), kubelet: Some(json!({"maxPods": 9})), ..Settings::default() },
        labels: labels([("team", "a")]),
        taints: vec![Taint::new("dedicated", Effect::NoSchedule)],
        resources: [("cpu", 1500)].into_iter().collect(),
        ..request("uid", &["small"])
    };
    server.client().launch(&launch).await.unwrap();
    let expected = json!({
        "token": "uid", "cluster": "prod", "claim": "claim", "labels": {"team": "a"},
        "taints": [{"key": "dedicated", "effect": "NoSchedule"}], "resources": {"cpu": "1500m"},
        "candidates": [{"instanceType": "small", "zone": "zone-a", "capacityType": "on-demand"}],
        "class": {"group": "g", "kind": "K", "name": "n"}, "kubelet": {"maxPods": 9},
    });
    assert_eq!(serde_json::from_str::<Value>(&server.calls.lock()[0].2).unwrap(), expected);
}

#[tokio::test]
async fn a_status_says_what_to_do_next() {
    let no_capacity = r#"{"code": "InsufficientCapacity", "message": "none left"}"#;
    let cases = [
        (409, no_capacity, Error::InsufficientCapacity("none left".into())),
        (409, r#"{"code": "Locked"}"#, Error::Refused("409 Conflict: Locked".into())),
        (403, "no quota\n", Error::Refused("403 Forbidden: no quota".into())),
        (429, "", Error::Busy("429 Too Many Requests".into())),
        (302, "", Error::Unavailable("302 Found".into())),
        (502, no_capacity, Error::Unavailable("502 Bad Gateway: InsufficientCapacity: none left".into())),
    ];
    for (status, body, expected) in cases {
        let server = Canned::answering(status, body).await;
        assert_eq!(server.client().launch(&request("a", &["small"])).await, Err(expected));
    }
    let closed = Port::reserve().unwrap();
    let outcome = client(&closed.url("http"), "prod").get("i-1").await;
    assert!(matches!(outcome, Err(Error::Unavailable(why)) if why.contains("Connection refused")));
}

#[tokio::test]
async fn a_doubtful_list_is_an_error_and_never_an_empty_one() {
    let mut unknown_state = instance("i-1", "prod");
    unknown_state["state"] = json!("hibernating");
    let cases = [
        (404, String::new(), "404 Not Found"),
        (200, "<html>Welcome</html>".into(), "malformed"),
        (200, "{}".into(), "missing field `items`"),
        (200, json!({"items": [unknown_state]}).to_string(), "items[0].state"),
        (200, json!({"items": [], "continue": "again"}).to_string(), "repeats a continue token"),
        (200, " ".repeat(65 << 20), "over 64 MiB"),
    ];
    for (status, body, cause) in cases {
        let error = Canned::answering(status, body).await.client().list().await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(Canned::answering(200, r#"{"items": null}"#).await.client().list().await, Ok(vec![]));
}

#[tokio::test]
async fn names_stay_text_in_a_url() {
    let server = Canned::answering(404, "").await;
    let provider = client(&format!("{}/cloud/", server.url), "a&cluster=b");
    provider.get("../rack 1/i?x").await.unwrap();
    provider.list().await.unwrap_err();
    for id in ["", ".", ".."] {
        assert!(matches!(provider.delete(id).await, Err(Error::Refused(_))));
    }
    assert_eq!(
        server.calls.lock().iter().map(|(uri, ..)| uri.to_string()).collect_vec(),
        ["/cloud/v1/instances/..%2Frack%201%2Fi%3Fx", "/cloud/v1/instances?cluster=a%26cluster%3Db"]
    );
}

#[tokio::test]
async fn the_token_is_read_for_every_call() {
    let server = Canned::answering(404, "").await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let config = Config { url: server.url.clone(), token_file: Some(file.path().into()), ..Config::default() };
    let error = HttpProvider::new(config.clone()).err().unwrap();
    assert!(format!("{error:#}").ends_with("it must hold one ASCII word"), "{error:#}");

    std::fs::write(&file, "\u{feff}first\r\n").unwrap();
    let provider = HttpProvider::new(config).unwrap();
    provider.get("i-1").await.unwrap();
    std::fs::write(&file, "second").unwrap();
    provider.get("i-1").await.unwrap();
    let sent = server.calls.lock().iter().map(|(_, headers, _)| headers["authorization"].clone()).collect_vec();
    assert_eq!(sent, ["Bearer first", "Bearer second"]);
}

#[tokio::test]
async fn only_the_given_authority_is_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let create = |name| tenon::certs::create(&folder.path().join(name), &["127.0.0.1".into()], Duration::from_hours(1));
    let (ours, other) = (create("ours").unwrap(), create("other").unwrap());
    let listener = listener().await.into_std().unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let tls = RustlsConfig::from_pem_file(&ours.cert, &ours.key).await.unwrap();
    tokio::spawn(axum_server::from_tcp_rustls(listener, tls).unwrap().serve(Router::new().into_make_service()));

    let trusting = |ca| HttpProvider::new(Config { url: url.clone(), ca_file: Some(ca), ..Config::default() });
    assert_eq!(trusting(ours.ca).unwrap().get("i-1").await, Ok(None));
    let outcome = trusting(other.ca).unwrap().get("i-1").await;
    assert!(matches!(outcome, Err(Error::Unavailable(why)) if why.contains("certificate")));
    assert!(format!("{:#}", trusting(ours.key).err().unwrap()).ends_with("it holds no PEM certificate"));
}
