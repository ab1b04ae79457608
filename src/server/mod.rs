//! The HTTPS port for the extender, admission, health and metrics, and the loopback port for status.

mod admission;
mod binding;
mod body;
mod connections;
mod extender;
mod metrics;
mod status;

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::extract::{self, MatchedPath, Request};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use self::binding::LeaderClient;
use self::connections::ClientAuth;
use crate::cloud::Provider;
use crate::state::State;
use crate::{api, certs};

pub struct Server {
    pub state: Arc<State>,
    pub tls: Arc<certs::Current>,
    /// For the status port alone. The HTTPS routes answer from memory.
    pub client: kube::Client,
    /// For a preflight. It is set once the cluster's name is known.
    pub provider: Arc<OnceLock<Arc<dyn Provider>>>,
    pub leader_client: LeaderClient,
    /// Whether `/metrics` has a series for every pod.
    pub pod_metrics: bool,
}

type Shared = extract::State<Arc<Server>>;

impl Server {
    /// Serves until `stop`, and then lets the calls in progress finish.
    pub async fn run(self, https: TcpListener, status: Option<TcpListener>, stop: CancellationToken) {
        let server = Arc::new(self);
        if let Some(listener) = status {
            tokio::spawn(axum::serve(listener, status::router(server.clone())).into_future());
        }
        connections::serve(https, &server.tls, Self::router(server.clone()), connections::LIMITS, stop).await;
    }

    fn router(server: Arc<Self>) -> Router {
        Router::new()
            .route("/filter", post(extender::filter))
            .route("/select", post(extender::select))
            .route("/prioritize", post(extender::prioritize))
            .route("/preempt", post(extender::preempt))
            .route_layer(middleware::from_fn_with_state(server.clone(), turn_strangers_away))
            .route("/mutate", post(admission::mutate))
            .route(api::admission::binding::PATH, post(binding::mutate))
            .route(binding::FORWARDED_PATH, post(binding::forwarded))
            .route("/validate", post(admission::validate))
            .route_layer(middleware::from_fn_with_state(server.clone(), time))
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(metrics::scrape))
            .with_state(server)
    }
}

async fn turn_strangers_away(
    server: Shared,
    client_auth: Extension<ClientAuth>,
    request: Request,
    next: Next,
) -> Response {
    let Extension(ClientAuth(Err(why))) = client_auth else { return next.run(request).await };
    let refusal = format!("the caller may not use the extender: {why}\n");
    server.state.journal().note_stranger(why, jiff::Timestamp::now());
    (StatusCode::FORBIDDEN, refusal).into_response()
}

async fn time(server: Shared, route: MatchedPath, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let response = next.run(request).await;
    let seconds = &server.state.metrics.request_seconds;
    seconds.get_or_create(&[("route", route.as_str().to_owned())]).observe(began.elapsed().as_secs_f64());
    response
}

/// Stays ready through an outage of the API server, since validation still works and the rest passes through.
async fn ready(server: Shared) -> (StatusCode, &'static str) {
    if server.state.read(|cluster| cluster.view().store.watches.have_been_current) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the cluster has not been read yet\n")
    }
}
