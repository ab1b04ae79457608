//! Calls Tenon as the API server and kube-scheduler do for each new pod, and times the answers.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::ensure;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::replica::Replica;

/// The last does no work, so it shows what the connection and a busy machine cost.
pub const ROUTES: [&str; 5] = ["mutate", "filter", "prioritize", "select", "healthz"];
/// Twice kube-scheduler's default limit of 50 bindings a second.
const POD_EVERY: Duration = Duration::from_millis(10);

/// Has a thread of its own, so that the stand-ins do not delay it.
pub struct Caller {
    stop: CancellationToken,
    thread: JoinHandle<anyhow::Result<[Vec<Duration>; ROUTES.len()]>>,
}

impl Caller {
    /// Offers every node to each of `pods` in turn.
    pub fn start(replica: &Replica, cluster: &Cluster, pods: Vec<String>) -> anyhow::Result<Self> {
        let (client, url, nodes) = (replica.new_client()?, replica.url(), cluster.node_names.clone());
        let stop = CancellationToken::new();
        let calls = call_until(stop.clone(), client, url, pods, nodes);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { stop, thread: thread::spawn(move || runtime.block_on(calls)) })
    }

    /// How long each call to each of the [`ROUTES`] took, shortest first.
    pub fn finish(self) -> anyhow::Result<[Vec<Duration>; ROUTES.len()]> {
        self.stop.cancel();
        let mut times = self.thread.join().expect("the caller does not panic")?;
        times.iter_mut().for_each(|times| times.sort());
        Ok(times)
    }
}

async fn call_until(
    stop: CancellationToken,
    client: reqwest::Client,
    url: String,
    pods: Vec<String>,
    nodes: Vec<String>,
) -> anyhow::Result<[Vec<Duration>; ROUTES.len()]> {
    // Connecting is no part of a call.
    client.get(format!("{url}/healthz")).send().await?;
    let (names, mut times) = (json!(nodes).to_string(), [const { Vec::new() }; ROUTES.len()]);
    let mut ticks = tokio::time::interval(POD_EVERY);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    for (turn, pod) in pods.iter().cycle().take_while(|_| !stop.is_cancelled()).enumerate() {
        ticks.tick().await;
        let kind = r#"{"group":"","version":"v1","kind":"Pod"}"#;
        let review = format!(r#"{{"request":{{"uid":"{turn}","kind":{kind},"operation":"CREATE","object":{pod}}}}}"#);
        let arguments = format!(r#"{{"Pod":{pod},"Nodes":null,"NodeNames":{names}}}"#);
        let bodies = [review, arguments.clone(), arguments.clone(), arguments, String::new()];
        for ((route, body), times) in ROUTES.iter().zip(bodies).zip(&mut times) {
            let (method, began) = (if body.is_empty() { Method::GET } else { Method::POST }, Instant::now());
            let answer =
                client.request(method, format!("{url}/{route}")).body(body).send().await?.error_for_status()?;
            let answer = answer.bytes().await?;
            times.push(began.elapsed());
            // Reading every answer would take the processor from Tenon.
            if turn % 101 == 0 {
                check(route, &answer, nodes.len())?;
            }
        }
    }
    Ok(times)
}

fn check(route: &str, answer: &[u8], nodes: usize) -> anyhow::Result<()> {
    let is_sound = match route {
        "mutate" => serde_json::from_slice::<Value>(answer)?["response"]["patch"].is_string(),
        "filter" | "select" => {
            let answer = serde_json::from_slice::<Value>(answer)?;
            let refused = answer["FailedAndUnresolvableNodes"].as_object().map_or(0, |refused| refused.len());
            answer["NodeNames"][0].is_string() || refused == nodes
        }
        "prioritize" => serde_json::from_slice::<Vec<IgnoredAny>>(answer)?.len() == nodes,
        _ => answer == b"ok\n",
    };
    ensure!(is_sound, "/{route} answered {:.300}", String::from_utf8_lossy(answer));
    Ok(())
}
