//! The answers that draw on the history or on a fresh plan, and not on memory alone.

use std::time::Duration;

use axum::Json;
use axum::extract::{self, Path};
use axum::http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;

use crate::api::history::KEPT_FOR;
use crate::api::report::{Decision, Explanation, History, Status};
use crate::api::spending::Spending;
use crate::control::history::{search_stored, search_unsaved};
use crate::report;
use crate::report::history::{Query, Search};
use crate::server::body::Rejection;
use crate::server::{Server, Shared};
use crate::state::off_thread;

const STATUS_DECISIONS: usize = 100;
const STATUS_SPAN: SignedDuration = SignedDuration::from_hours(24);
/// For the decisions on one node.
const NODE_DECISIONS: usize = 1000;
const HISTORY_LIMIT: Duration = Duration::from_secs(20);
/// The status must come also while the API server is away, which is when it is needed most.
const STATUS_HISTORY_LIMIT: Duration = Duration::from_secs(5);
/// After this long, the last fresh plan has to do.
const FRESH_PLAN_WAIT: Duration = Duration::from_millis(1500);

/// An observer stores nothing, and so has only what is in its memory.
async fn read_stored(server: &Server, search: &mut Search, limit: Duration) -> Result<(), Rejection> {
    if server.observes() {
        return Ok(());
    }
    let outcome = timeout(limit, search_stored(&server.client, search, Timestamp::now())).await;
    let outcome = outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("the API server does not answer in time")));
    outcome.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, format!("the history: {error:#}\n")))
}

/// Also returns whether the stored days could be read.
async fn recall(server: &Server, query: Query, limit: Duration) -> (Search, Result<(), Rejection>) {
    let mut search = Search::new(query);
    search_unsaved(&server.state, &mut search);
    let outcome = read_stored(server, &mut search, limit).await;
    (search, outcome)
}

async fn decisions(server: &Server, query: Query) -> Result<Vec<Decision>, Rejection> {
    let (search, outcome) = recall(server, query, HISTORY_LIMIT).await;
    outcome.map(|()| search.finish(Timestamp::now()).decisions)
}

fn on_node(node: &str) -> Query {
    Query { node: Some(node.into()), without_pods: true, limit: NODE_DECISIONS, ..Query::default() }
}

/// Leaves out what the leader has not stored yet, so that every replica says the same.
pub(super) async fn history(
    server: Shared,
    extract::Query(query): extract::Query<Query>,
) -> Result<Json<History>, Rejection> {
    let mut search = Search::new(query);
    if server.observes() {
        search_unsaved(&server.state, &mut search);
    }
    read_stored(&server, &mut search, HISTORY_LIMIT).await?;
    Ok(Json(search.finish(Timestamp::now())))
}

pub(super) async fn status(server: Shared) -> Status {
    let (now, state) = (Timestamp::now(), server.state.clone());
    let query = Query { since: now - STATUS_SPAN, without_pods: true, limit: STATUS_DECISIONS, ..Query::default() };
    let (status, (search, _)) =
        tokio::join!(off_thread(move || state.report(report::status)), recall(&server, query, STATUS_HISTORY_LIMIT));
    Status { cost_history: search.costs_since(now - STATUS_SPAN), decisions: search.finish(now).decisions, ..status }
}

pub(super) async fn spending(server: Shared) -> Spending {
    let (state, answered) = (server.state.clone(), server.state.fresh_plan_answered.notified());
    state.fresh_plan_wanted.notify_one();
    let query = Query { since: Timestamp::now() - KEPT_FOR, ..Query::default() };
    let (spending, (search, outcome), _) = tokio::join!(
        off_thread(move || report::spending(state.copy().inputs())),
        recall(&server, query, STATUS_HISTORY_LIMIT),
        timeout(FRESH_PLAN_WAIT, answered),
    );
    let fresh_plan = server.state.journal().fresh_plan.clone();
    Spending { savings: outcome.ok().filter(|()| !server.observes()).map(|()| search.savings), fresh_plan, ..spending }
}

pub(super) async fn pod(
    server: Shared,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Json<Explanation>, Rejection> {
    let missing = format!("there is no pod {name} in namespace {namespace}, and the history has no eviction of one\n");
    let (object, state) = (format!("Pod/{namespace}/{name}"), server.state.clone());
    let explain = move || state.report(|cluster, journal| report::explain_pod(cluster, journal, &namespace, &name));
    let present = off_thread(explain).await;
    if let Some(present) = present.clone().filter(|it| it.state != "Terminating") {
        return Ok(Json(present));
    }
    let own = decisions(&server, Query { object: Some(object.clone()), limit: 1, ..Query::default() }).await?;
    let Some(eviction) = own.first().filter(|it| it.reason != "SurgeUndone") else {
        return present.map(Json).ok_or((StatusCode::NOT_FOUND, missing));
    };
    let on_node = decisions(&server, on_node(eviction.node.as_deref().unwrap_or_default())).await?;
    let state = present.map_or_else(|| "Gone".into(), |it| it.state);
    Ok(Json(Explanation { object, state, origin: None, reason: report::why_evicted(eviction, &on_node), until: None }))
}

pub(super) async fn node(server: Shared, Path(name): Path<String>) -> Result<Json<Explanation>, Rejection> {
    let (state, wanted) = (server.state.clone(), name.clone());
    let explanation = match off_thread(move || {
        state.report(|cluster, journal| report::explain_node(cluster, journal, &wanted))
    })
    .await
    {
        Some(present) => Some(present),
        None => report::explain_gone_node(&name, &decisions(&server, on_node(&name)).await?),
    };
    explanation
        .map(Json)
        .ok_or((StatusCode::NOT_FOUND, format!("there is no node or claim {name}, and the history has none\n")))
}

pub(super) async fn pool(server: Shared, Path(name): Path<String>) -> Result<Json<Explanation>, Rejection> {
    let missing = (StatusCode::NOT_FOUND, format!("there is no pool {name} that this provider serves\n"));
    let explain = move || server.state.report(|cluster, journal| report::explain_pool(cluster, journal, &name));
    off_thread(explain).await.map(Json).ok_or(missing)
}
