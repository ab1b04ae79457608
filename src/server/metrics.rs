//! The answer to a scrape.

use std::io::{self, BufWriter, Write};

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::sync::Semaphore;

use super::Shared;
use crate::report::Scrape;
use crate::state::off_thread;

/// Anyone may scrape, and each scrape takes a thread and a copy of the cluster.
static TURNS: Semaphore = Semaphore::const_new(2);

pub(super) async fn scrape(server: Shared, headers: HeaderMap) -> Response {
    let mut codings =
        headers.get_all(header::ACCEPT_ENCODING).iter().flat_map(|it| it.to_str()).flat_map(|it| it.split(','));
    let takes_gzip = codings.any(|coding| coding.trim() == "gzip");
    let turn = TURNS.acquire().await;
    let answer = move || {
        // The work goes on when a caller hangs up, so the turn goes with it.
        let _turn = turn;
        let scrape = server.state.metrics.collect(&server.state.copy(), server.pod_metrics);
        let kind = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
        if takes_gzip {
            let body = compressed(&scrape).expect("a vector takes any write");
            (kind, [(header::CONTENT_ENCODING, "gzip")], body).into_response()
        } else {
            (kind, scrape.to_string()).into_response()
        }
    };
    off_thread(answer).await
}

/// The text for 5,000 nodes is about 15 MB, so it is compressed as it is written.
fn compressed(scrape: &Scrape) -> io::Result<Vec<u8>> {
    let mut out = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    write!(out, "{scrape}")?;
    out.into_inner()?.finish()
}
