//! The status port: a page, and what the command line asks for. It is plain HTTP, and listens on loopback only.

mod checks;
mod filter;
mod page;
mod preflight;
mod questions;

use std::net::IpAddr;
use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, Request};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use jiff::Timestamp;

use self::filter::Filter;
use self::page::Page;
use super::body::Rejection;
use super::{Server, Shared};
use crate::report;
use crate::state::off_thread;

/// The page has no script and loads nothing.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

pub(super) fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/", get(page))
        .route("/role", get(async |server: Shared| Json(report::role(&server.state.copy()))))
        .route("/status", get(status))
        .route("/checks", get(async |server: Shared| Json(checks::run(&server).await)))
        .route("/preflight", get(preflight::run))
        .route("/pods/{namespace}/{name}", get(questions::pod))
        .route("/nodes/{name}", get(questions::node))
        .route("/pools/{name}", get(questions::pool))
        .route("/history", get(questions::history))
        .route("/cost", get(async |server: Shared| Json(questions::spending(server).await)))
        .layer(middleware::from_fn(only_by_a_local_name))
        .with_state(server)
}

/// A web page can point a name of its own at 127.0.0.1, and would then be allowed to read the answers.
async fn only_by_a_local_name(request: Request, next: Next) -> Response {
    let asked = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local = asked.is_some_and(|asked| {
        let address = asked.host().trim_matches(['[', ']']).parse::<IpAddr>();
        asked.host() == "localhost" || address.is_ok_and(|address| address.is_loopback())
    });
    if is_local { next.run(request).await } else { (StatusCode::FORBIDDEN, "ask for localhost\n").into_response() }
}

async fn status(server: Shared) -> Response {
    let status = questions::status(server).await;
    off_thread(move || Json(status).into_response()).await
}

async fn page(server: Shared, Query(filter): Query<Filter>) -> Result<impl IntoResponse, Rejection> {
    let (status, spending) = tokio::join!(questions::status(server.clone()), questions::spending(server.clone()));
    let render = move || {
        let page = Page::new(&status, &spending, &filter, Timestamp::now());
        let explain = |name| server.state.report(|cluster, journal| report::explain_node(cluster, journal, name));
        Page { explanation: page.only_node().and_then(explain), ..page }.render()
    };
    let html = off_thread(render).await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")))?;
    Ok(([(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY)], Html(html)))
}
