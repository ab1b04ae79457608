//! The answer to a scrape.

use std::io::{self, BufWriter, Write};

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::SignedDuration;
use tokio::sync::Semaphore;

use super::Shared;
use crate::api::spending::FreshPlan;
use crate::report::{Scrape, Sources};
use crate::state::{State, off_thread};

const FRESH_PLAN_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
const FRESH_PLAN_AFTER_CHANGE: SignedDuration = SignedDuration::from_mins(5);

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
        let scrape = collect(&server.state, server.pod_metrics);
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

/// A fresh plan is dear on a large cluster, so a scrape gets the last one, and asks for a new one only now and then.
fn collect(state: &State, with_pods: bool) -> Scrape {
    let cluster = &state.copy();
    let (fresh_plan, cost_changed_at) = {
        let journal = state.journal();
        (journal.fresh_plan.clone(), journal.last_cost.as_ref().map(|step| step.time))
    };
    let is_old = |plan: &FreshPlan| {
        let lifetime = if cost_changed_at > Some(plan.made_at) { FRESH_PLAN_AFTER_CHANGE } else { FRESH_PLAN_LIFETIME };
        cluster.now.duration_since(plan.made_at) > lifetime
    };
    if cluster.is_leading && fresh_plan.as_ref().is_none_or(is_old) {
        state.fresh_plan_wanted.notify_one();
    }
    state.metrics.collect(Sources { cluster, fresh_plan, with_pods })
}

/// The text for 5,000 nodes is about 15 MB, so it is compressed as it is written.
fn compressed(scrape: &Scrape) -> io::Result<Vec<u8>> {
    let mut out = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    write!(out, "{scrape}")?;
    out.into_inner()?.finish()
}
