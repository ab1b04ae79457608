//! Reaches a replica's status port: by its URL, or through the API server as `kubectl port-forward` does.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, StatusCode, header};
use futures::future::join_all;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use reqwest::Url;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api::manifests::CONTROLLER_SELECTOR;
use crate::api::report::Role;
use crate::cli::connect;

/// The name of the container's port.
const STATUS_PORT: &str = "status";
const TIMEOUT: Duration = Duration::from_secs(30);

pub enum Replica {
    At(Url),
    InPod { client: Client, namespace: String, name: String, port: u16 },
}

pub fn status_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http");
    url.context("must be a URL that starts with http://, with the address of --status-listen")
}

impl Replica {
    /// The leader or, failing that, any that answers.
    pub async fn best(url: Option<&Url>) -> anyhow::Result<Self> {
        let mut replicas = Self::all(url).await?;
        replicas.swap_remove(0).map(|(replica, _)| replica)
    }

    /// At least one. Those that know the most come first, and those that do not answer last.
    pub async fn all(url: Option<&Url>) -> anyhow::Result<Vec<anyhow::Result<(Self, Role)>>> {
        let replicas = match url {
            Some(url) => vec![Self::At(url.clone())],
            None => Self::in_cluster(connect().await?).await?,
        };
        let with_role = async |replica: Self| {
            let role = replica.get(&["role"]).await?;
            Ok((replica, role))
        };
        let mut answers = join_all(replicas.into_iter().map(with_role)).await;
        answers.sort_by_key(|answer| (answer.is_err(), matches!(answer, Ok((_, Role::Standby)))));
        Ok(answers)
    }

    async fn in_cluster(client: Client) -> anyhow::Result<Vec<Self>> {
        let running = ListParams::default().labels(CONTROLLER_SELECTOR).fields("status.phase=Running");
        let pods = Api::<Pod>::all(client.clone()).list(&running).await.context("cannot look for Tenon's pods")?;
        let reach = |pod: &Pod| {
            let mut ports = pod.spec.as_ref()?.containers.iter().flat_map(|it| it.ports.iter().flatten());
            let port = ports.find(|port| port.name.as_deref() == Some(STATUS_PORT))?.container_port.try_into().ok()?;
            Some(Self::InPod { client: client.clone(), namespace: pod.namespace()?, name: pod.name_any(), port })
        };
        let replicas: Vec<_> = pods.iter().filter_map(reach).collect();
        ensure!(
            !replicas.is_empty(),
            "no running pod has the labels {CONTROLLER_SELECTOR}; if Tenon runs outside the cluster, give --status-url"
        );
        let mut namespaces: Vec<_> = pods.iter().filter_map(ResourceExt::namespace).collect();
        namespaces.dedup();
        // Anybody can put labels on a pod of their own.
        ensure!(
            namespaces.len() == 1,
            "pods in {} claim to be Tenon; forward the status port of the right one, and give --status-url",
            namespaces.join(" and ")
        );
        Ok(replicas)
    }

    /// Each segment is escaped.
    pub async fn get<T: DeserializeOwned>(&self, segments: &[&str]) -> anyhow::Result<T> {
        self.ask(segments, &()).await
    }

    pub async fn ask<T: DeserializeOwned>(&self, segments: &[&str], query: &impl Serialize) -> anyhow::Result<T> {
        let query = serde_urlencoded::to_string(query)?;
        let answer =
            tokio::time::timeout(TIMEOUT, self.fetch(segments, &query)).await.unwrap_or_else(|late| Err(late.into()));
        let (status, body) = answer.with_context(|| format!("cannot reach {self}"))?;
        if status != StatusCode::OK {
            bail!("{self} answers {status}: {}", super::printable(String::from_utf8_lossy(&body).trim()));
        }
        serde_json::from_slice(&body).with_context(|| format!("cannot read the answer of {self}"))
    }

    async fn fetch(&self, segments: &[&str], query: &str) -> anyhow::Result<(StatusCode, Bytes)> {
        let under = |mut url: Url| {
            url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(segments);
            url.set_query(Some(query).filter(|query| !query.is_empty()));
            url
        };
        match self {
            Self::At(url) => {
                let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
                let answer = client.get(under(url.clone())).send().await?;
                Ok((answer.status(), answer.bytes().await?))
            }
            Self::InPod { client, namespace, name, port } => {
                let pods = Api::<Pod>::namespaced(client.clone(), namespace);
                let mut forwarder = pods.portforward(name, &[*port]).await?;
                let stream = forwarder.take_stream(*port).context("the port was not forwarded")?;
                let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
                tokio::spawn(connection);
                let url = under(Url::parse("http://localhost")?);
                let request = Request::get(url.as_str().trim_start_matches("http://localhost"))
                    .header(header::HOST, "localhost")
                    .body(Body::empty())?;
                let answer = sender.send_request(request).await?;
                Ok((answer.status(), to_bytes(Body::new(answer.into_body()), usize::MAX).await?))
            }
        }
    }
}

impl std::fmt::Display for Replica {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::At(url) => write!(f, "Tenon at {url}"),
            Self::InPod { name, .. } => write!(f, "Tenon in pod {name}"),
        }
    }
}
