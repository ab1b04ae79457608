//! Requests to the real HTTPS server, whose state has watched the samples and reserved room for their pod.

#![no_main]

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use axum::body::Body;
use axum::http::Uri;
use jiff::Timestamp;
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, json};
use tenon::certs::{Credentials, Current, Keyring};
use tenon::cluster::Cluster;
use tenon::decide::{Action, Answer, Config, Outcome, Read};
use tenon::server::Server;
use tenon::state::State;
use tenon::store::Event;
use tenon::watch;
use tenon_fuzz::{SAMPLES, varied};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

const ADMITTED: [&str; 7] =
    ["pods", "nodes", "nodepools", "provisioners", "nodeclaims", "nodeoverlays", "capacitybuffers"];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static SERVER: LazyLock<(reqwest::Client, String)> = LazyLock::new(|| RUNTIME.block_on(start()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok((route, body)) = request(&mut Unstructured::new(bytes)) else { return };
    let (client, url) = &*SERVER;
    RUNTIME.block_on(async {
        let answer = client.post(format!("{url}/{route}")).body(body).send().await.unwrap();
        assert!(!answer.status().is_server_error(), "{answer:?}");
        answer.bytes().await.unwrap();
    });
});

fn request(input: &mut Unstructured<'_>) -> Result<(&'static str, Vec<u8>)> {
    let route =
        *input.choose(&["filter", "select", "prioritize", "preempt", "mutate", "mutate-binding", "validate"])?;
    let (pod, victims) = (&SAMPLES["pods"], json!({"a": {"Pods": [{"UID": "v"}], "NumPDBViolations": 0}}));
    let sample = match route {
        _ if input.ratio(1, 16)? => return Ok((route, input.arbitrary()?)),
        "preempt" => json!({"Pod": pod, "NodeNameToVictims": null, "NodeNameToMetaVictims": victims}),
        "mutate" | "validate" => review(&SAMPLES[*input.choose(&ADMITTED)?]),
        "mutate-binding" => review(
            &json!({"apiVersion": "v1", "kind": "Binding", "metadata": pod["metadata"], "target": {"name": "a"}}),
        ),
        _ if input.arbitrary()? => json!({"Pod": pod, "Nodes": null, "NodeNames": ["a", "unknown"]}),
        _ => json!({"Pod": pod, "Nodes": {"items": [SAMPLES["nodes"]]}, "NodeNames": null}),
    };
    Ok((route, varied(&sample, input)?.to_string().into_bytes()))
}

fn review(object: &Value) -> Value {
    let api_version = object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = json!({"group": group, "version": version, "kind": object["kind"]});
    json!({"request": {
        "uid": "1", "kind": kind, "operation": "CREATE", "namespace": "default", "dryRun": false,
        "object": object, "oldObject": null,
    }})
}

/// Lists the sample of each kind, and never has news.
async fn api_server(uri: Uri) -> Body {
    if uri.query().is_some_and(|query| query.contains("watch=true")) {
        return Body::from_stream(futures::stream::pending::<std::result::Result<String, Infallible>>());
    }
    let items = Vec::from_iter(uri.path().rsplit('/').next().and_then(|plural| SAMPLES.get(plural)));
    json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string().into()
}

async fn start() -> (reqwest::Client, String) {
    let state = Arc::new(State::new(Config::default()));
    let client = kube::Client::new(axum::Router::new().fallback(api_server), "default");
    let (serves, defaults): (watch::Serves, watch::Defaults) = (Arc::new(|_| true), Arc::new(|_| {}));
    tokio::spawn(futures::future::join_all(watch::watch_all(&state, &client, &serves, &defaults)));
    while !state.read(|cluster| cluster.view().may_act()) {
        tokio::task::yield_now().await;
    }
    state.change(reserve);

    let (keyring, tls) = (Keyring::new(&["127.0.0.1".into()], Timestamp::now()).unwrap(), Current::default());
    tls.set(Credentials { server: keyring.server, client_authorities: None }).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let server = Server {
        state,
        tls: Arc::new(tls),
        client,
        provider: Default::default(),
        leader_client: Default::default(),
        pod_metrics: false,
    };
    tokio::spawn(server.run(listener, None, Default::default()));
    let authority = reqwest::Certificate::from_pem(keyring.authorities.cert.as_bytes()).unwrap();
    (reqwest::Client::builder().no_proxy().http1_only().tls_certs_only([authority]).build().unwrap(), url)
}

/// Leads until a plan has reserved room for the pending pods. Its claims are never created.
fn reserve(cluster: &mut Cluster, now: Timestamp) {
    let catalog = tenon::api::decode::<tenon::cloud::http::CatalogDocument>(&SAMPLES["catalog"]).unwrap();
    for settings in cluster.view().store.wanted_catalogs() {
        cluster.apply(Event::Catalog(Box::new(settings), Ok(catalog.to_model().unwrap())), now);
    }
    assert!(cluster.view().store.pools.valid().count() == 2 && !cluster.view().reservations.pending().is_empty());
    cluster.begin_leading(0, now);
    while !cluster.view().reservations.pending().is_empty() {
        let now = cluster.next_due().unwrap().max(now);
        let job = cluster.poll(now).unwrap();
        for action in job.sequences.into_iter().flatten() {
            let answer = match action {
                Action::Compute(work) => Answer::Computed(Box::new(work.run())),
                Action::Read(Read::Claims) => Answer::Claims(Ok(Arc::default())),
                Action::Read(Read::MayBind) => Answer::MayBind(Ok(true)),
                Action::Read(Read::Learned) => Answer::Learned(Ok(Default::default())),
                Action::Read(Read::Headroom { buffer, .. }) => {
                    Answer::Headroom(buffer.uid, Ok(Err("no source".into())))
                }
                _ => continue,
            };
            cluster.record(&job.task, Outcome::Answered(answer), now);
        }
        cluster.finish(&job.task, now);
    }
}
