//! The connections to the API server break, although it stays up.

use std::sync::Arc;

use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::support::manifest::{pod, provisioner};
use crate::support::{Options, PodExt, World};

/// Starts Tenon behind a relay to the API server. While the returned switch is off, the relay drops every connection.
async fn start_behind_relay(world: &mut World) -> watch::Sender<bool> {
    let path = world.control_plane().kubeconfig_of("default", "tenon").await.unwrap();
    let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
    let (listener, server) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), &mut config["clusters"][0]["cluster"]["server"]);
    let api_server: Arc<str> = server.as_str().unwrap().trim_start_matches("https://").into();
    *server = format!("https://{}", listener.local_addr().unwrap()).into();
    let relayed = path.with_extension("relayed");
    std::fs::write(&relayed, config.to_string()).unwrap();

    let (switch, is_on) = watch::channel(true);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let (mut is_on, api_server) = (is_on.clone(), api_server.clone());
            tokio::spawn(async move {
                let relay = async {
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(&*api_server).await?).await
                };
                tokio::select! {
                    biased;
                    _ = is_on.wait_for(|is_on| !is_on) => {}
                    _ = relay => {}
                }
            });
        }
    });
    let provider = world.cloud().url().to_owned();
    world
        .start_tenon_with(|it| it.env("KUBECONFIG", relayed).args(["--provider", "http", "--provider-url", &provider]))
        .await;
    switch
}

/// How often Tenon has begun to read all pods of the cluster.
fn pod_lists(world: &World) -> usize {
    let is_list =
        |uri: &str| uri.starts_with("/api/v1/pods?") && uri.contains("limit=200") && !uri.contains("continue=");
    world.control_plane().audit().iter().filter(|call| is_list(call["requestURI"].as_str().unwrap())).count()
}

#[tokio::test]
async fn a_broken_watch_is_resumed_without_a_list_and_steering_goes_on_meanwhile() {
    let mut world = World::without_tenon(Options::default()).await;
    let switch = start_behind_relay(&mut world).await;
    let gated = serde_json::json!({"startupTaints": [{"key": "starting", "effect": "NoSchedule"}]});
    world.apply([provisioner("default").spec(gated), pod("planned", "2")]).await;
    let node = world.instance(0).await;
    world
        .node_that(&node, "is registered", |node| {
            kube::ResourceExt::labels(node).contains_key("karpenter.sh/registered")
        })
        .await;
    world.replanned().await;

    switch.send_replace(false);
    world.eventually("Tenon has noticed", async || world.log().contains("cannot watch the cluster")).await;
    let tolerating = serde_json::json!({"tolerations": [{"key": "starting", "operator": "Exists"}]});
    world.apply([pod("stranger", "2").spec(tolerating)]).await;
    let tried = async || world.pods("stranger").await.pop().filter(|it| it.is_unschedulable() || it.node().is_some());
    assert_eq!(world.eventually("the scheduler has tried the stranger", tried).await.node(), None);

    switch.send_replace(true);
    assert_ne!(world.host_of("stranger").await, node);
    assert_eq!(pod_lists(&world), 1);
}
