//! Certificates change while Tenon runs, and only the scheduler may call the extender.

use std::cell::Cell;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use reqwest::{Certificate, Identity, StatusCode};
use serde_json::{Value, json};
use tenon::certs;
use tenon::model::keys;
use tenon::sim::{Group, Port};

use crate::support::installation::Installation;
use crate::support::manifest::{pod, provisioner};

/// Every call is a new handshake.
fn client(authorities: &[u8], identity: Option<Vec<u8>>) -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
    let builder = builder.tls_certs_only(Certificate::from_pem_bundle(authorities).unwrap());
    identity.iter().fold(builder, |builder, pem| builder.identity(Identity::from_pem(pem).unwrap())).build().unwrap()
}

async fn filter(client: &reqwest::Client, url: &str) -> reqwest::Result<StatusCode> {
    let question = json!({"Pod": pod("asked", "1").0, "NodeNames": ["a"]});
    Ok(client.post(format!("{url}/filter")).json(&question).send().await?.status())
}

#[tokio::test]
async fn the_authority_is_rotated_twice_under_load_and_no_call_fails() {
    let installation = Installation::new().await;
    let (world, other_port) = (&installation.world, Port::reserve().unwrap());
    let verbose = ["--log-level=trace,kube_runtime=info,hyper_util=info,h2=info"];
    let replicas =
        tokio::join!(installation.replica(&installation.service, &[]), installation.replica(&other_port, &verbose));
    let replicas = [replicas.0, replicas.1];
    let first = installation.secret().await;
    let scheduler = client(&first["ca.crt"], Some([&first["client.crt"][..], &first["client.key"]].concat()));

    world.apply([provisioner("default")]).await;
    let is_labelled = async || {
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        let trial: Pod = serde_json::from_value(pod("trial", "1").0).unwrap();
        let admitted = Api::default_namespaced(world.client()).create(&dry_run, &trial).await.unwrap();
        admitted.labels().contains_key(keys::PROVISIONER_NAME)
    };
    world.eventually("the webhook is called", is_labelled).await;

    let (is_over, rounds) = (Cell::new(false), Cell::new(0));
    let load = async {
        while !is_over.get() {
            assert!(is_labelled().await, "a call to the webhook failed");
            for replica in &replicas {
                assert_eq!(filter(&scheduler, &replica.url).await.unwrap(), StatusCode::OK);
            }
            rounds.set(rounds.get() + 1);
        }
    };
    let rotations = async {
        for _ in 0..2 {
            let old = installation.secret().await;
            world.kubectl(&["annotate", "--namespace=tenon", "secret/tenon-tls", "tenon.sh/rotate=now"]).await;
            let renewed = async || Some(installation.secret().await).filter(|new| new["ca.key"] != old["ca.key"]);
            let new = world.eventually("there is a new authority", renewed).await;
            let newest_only = client(new["ca.crt"].strip_suffix(&old["ca.crt"][..]).unwrap(), None);
            for replica in &replicas {
                world
                    .eventually("a replica serves by it", async || filter(&newest_only, &replica.url).await.is_ok())
                    .await;
            }
            world
                .eventually("every webhook has the bundle", async || {
                    let mutating = world.list::<MutatingWebhookConfiguration>().await.remove(0).webhooks.unwrap();
                    let validating = world.list::<ValidatingWebhookConfiguration>().await.remove(0).webhooks.unwrap();
                    let clients = mutating.into_iter().map(|it| it.client_config);
                    let mut clients = clients.chain(validating.into_iter().map(|it| it.client_config));
                    clients.all(|it| it.ca_bundle.is_some_and(|bundle| bundle.0 == new["ca.crt"]))
                })
                .await;
            let before = rounds.get();
            world.eventually("more calls are made", async || rounds.get() > before + 5).await;
        }
        is_over.set(true);
    };
    tokio::join!(load, rotations);

    let (last, log) = (installation.secret().await, replicas[1].process.log());
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["level"].is_string()));
    assert!(log.contains(r#""level":"TRACE""#) && log.contains("serving with renewed certificates"));
    let kubeconfig = std::fs::read(world.control_plane().folder().join("kubeconfig-tenon-tenon")).unwrap();
    let token = serde_json::from_slice::<Value>(&kubeconfig).unwrap()["users"][0]["user"]["token"].take();
    // Every token of this account starts alike, and so does every key once it is encoded for a Secret.
    let encoded = json!(k8s_openapi::ByteString(last["ca.key"].clone()));
    for secret in [&token.as_str().unwrap()[..40], &encoded.as_str().unwrap()[..32], "PRIVATE KEY"] {
        assert!(!log.contains(secret), "{secret} is in the log");
    }
}

fn joined(paths: [&Path; 2]) -> Option<Vec<u8>> {
    Some(paths.map(|path| std::fs::read(path).unwrap()).concat())
}

#[tokio::test]
async fn mounted_files_are_read_again_and_strangers_reach_all_but_the_extender() {
    let group = Group::new().unwrap();
    let [old, new] = ["old", "new"]
        .map(|name| certs::create(&group.folder().join(name), &["127.0.0.1".into()], Duration::from_hours(1)).unwrap());
    let [old_ca, new_ca] = [&old.ca, &new.ca].map(|path| std::fs::read(path).unwrap());
    let (port, nobody, kubeconfig) =
        (Port::reserve().unwrap(), Port::reserve().unwrap(), group.folder().join("kubeconfig"));
    let cluster = json!({"name": "none", "cluster": {"server": nobody.url("http")}});
    let contexts = json!([{"name": "none", "context": {"cluster": "none"}}]);
    std::fs::write(
        &kubeconfig,
        json!({"clusters": [cluster], "contexts": contexts, "current-context": "none"}).to_string(),
    )
    .unwrap();
    let mut serve = Command::new(env!("CARGO_BIN_EXE_tenon"));
    serve.env_clear().env("KUBECONFIG", kubeconfig).args([
        "serve",
        "--provider=http",
        "--provider-url",
        &nobody.url("http"),
    ]);
    serve.args(["--listen", &port.address().to_string()]);
    serve.arg("--tls-cert").arg(&old.cert).arg("--tls-key").arg(&old.key).arg("--client-ca").arg(&old.ca);
    let (tenon, url) = (group.spawn("tenon", &mut serve).unwrap(), port.url("https"));

    let scheduler = client(&old_ca, joined([&old.client_cert, &old.client_key]));
    tenon.wait_for("an answer", async || filter(&scheduler, &url).await.ok() == Some(StatusCode::OK)).await.unwrap();
    let strangers = [
        (None, "showed no client certificate"),
        (joined([&new.client_cert, &new.client_key]), "not trusted"),
        (joined([&old.cert, &old.key]), "not trusted"),
    ];
    for (identity, cause) in strangers {
        let stranger = client(&old_ca, identity);
        for route in ["filter", "select", "prioritize", "preempt"] {
            let answer = stranger.post(format!("{url}/{route}")).send().await.unwrap();
            assert_eq!(answer.status(), StatusCode::FORBIDDEN);
            assert!(answer.text().await.unwrap().contains(cause));
        }
        assert_eq!(stranger.get(format!("{url}/healthz")).send().await.unwrap().status(), StatusCode::OK);
        assert_eq!(stranger.post(format!("{url}/mutate")).send().await.unwrap().status(), StatusCode::BAD_REQUEST);
        assert_eq!(stranger.get(format!("{url}/status")).send().await.unwrap().status(), StatusCode::NOT_FOUND);
    }

    std::fs::copy(&new.cert, &old.cert).unwrap();
    tenon.wait_for("a complaint", async || tenon.log().contains("cannot use --tls-cert")).await.unwrap();
    assert_eq!(filter(&scheduler, &url).await.unwrap(), StatusCode::OK);
    std::fs::copy(&new.key, &old.key).unwrap();
    std::fs::copy(&new.ca, &old.ca).unwrap();
    let renewed = client(&new_ca, joined([&new.client_cert, &new.client_key]));
    tenon.wait_for("the new files", async || filter(&renewed, &url).await.ok() == Some(StatusCode::OK)).await.unwrap();
    let dismissed = client(&new_ca, joined([&old.client_cert, &old.client_key]));
    assert_eq!(filter(&dismissed, &url).await.unwrap(), StatusCode::FORBIDDEN);
}

#[test]
fn beyond_loopback_the_extender_needs_a_client_ca_or_leave_to_do_without() {
    let folder = tempfile::tempdir().unwrap();
    certs::create(folder.path(), &["127.0.0.1".into()], Duration::from_hours(1)).unwrap();
    // No machine has the address 192.0.2.1, and there is no kubeconfig, so every start ends with some error.
    let (refused, passed) = ("give --client-ca, or --allow-anonymous", "cannot listen");
    let files = "--tls-cert=tls.crt --tls-key=tls.key";
    let cases = [
        (format!("--listen=192.0.2.1:0 {files}"), refused),
        (format!("--listen=192.0.2.1:0 {files} --client-ca=ca.crt"), passed),
        (format!("--listen=192.0.2.1:0 {files} --allow-anonymous"), passed),
        (format!("--listen=192.0.2.1:0 {files} --observe"), passed),
        ("--listen=192.0.2.1:0 --tls-secret=tls --tls-host=tenon".into(), passed),
        (format!("--listen=127.0.0.1:0 {files}"), "cannot find a cluster"),
    ];
    for (flags, expected) in cases {
        let mut serve = Command::new(env!("CARGO_BIN_EXE_tenon"));
        serve.env_clear().env("KUBECONFIG", "none").env("TENON_ALLOW_ANONYMOUS", "false").current_dir(&folder);
        serve.args(["serve", "--provider=http", "--provider-url=http://127.0.0.1:1"]).args(flags.split(' '));
        let said = String::from_utf8(serve.output().unwrap().stderr).unwrap();
        assert!(said.contains(expected), "{flags}: {said}");
    }
}
