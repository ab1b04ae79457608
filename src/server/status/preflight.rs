//! Asks the provider and the API server what a preflight needs to know. Nothing here changes anything.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use futures::future::join_all;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;

use crate::api;
use crate::api::report::Check;
use crate::cloud::{Error, Provider};
use crate::cluster::Cluster;
use crate::control::unless_gone;
use crate::model::{Generation, Name};
use crate::report::preflight::{self, Answers};
use crate::server::Shared;
use crate::server::body::Rejection;
use crate::state::off_thread;

/// Shorter than the command line waits.
const CALL_LIMIT: Duration = Duration::from_secs(20);

pub(super) async fn run(server: Shared) -> Result<Json<Vec<Check>>, Rejection> {
    let unready = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"));
    let provider = server.provider.get().ok_or_else(|| unready("the cluster has not been read yet"))?;
    let cluster = server.state.copy();
    if !cluster.view.store.has_all_catalogs() {
        return Err(unready("the provider has not answered for every pool yet"));
    }
    let trials = off_thread(move || preflight::trial_launches(cluster.inputs())).await;
    let dry_runs =
        trials.iter().map(|(pool, request)| async { (pool.clone(), in_time(provider.dry_run(request)).await) });
    let (instances, dry_runs, unserved_pools) =
        tokio::join!(in_time(provider.list()), join_all(dry_runs), unserved_pools(&server.client, provider));
    let unserved_pools = unserved_pools.map_err(|error| unready(&format!("cannot list the NodePools: {error}")))?;
    let answers = Answers { instances, dry_runs: dry_runs.into_iter().collect(), unserved_pools };
    let cluster = server.state.change(Cluster::copy_to_plan_on);
    Ok(Json(off_thread(move || preflight::preflight(cluster.inputs(), &answers)).await))
}

async fn in_time<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(CALL_LIMIT, call).await.unwrap_or_else(|_| Err(Error::Unavailable("it does not answer in time".into())))
}

/// The watches pass over these.
async fn unserved_pools(client: &Client, provider: &Arc<dyn Provider>) -> kube::Result<Vec<Name>> {
    let pools = Api::<DynamicObject>::all_with(client.clone(), &api::pool::resource(Generation::V1));
    let pools = unless_gone(pools.list(&ListParams::default()).await)?.into_iter().flatten();
    let unserved = pools.filter(|pool| api::pool::class_of(pool).is_some_and(|class| !provider.serves(&class)));
    Ok(unserved.map(|pool| pool.name_any().into()).collect())
}
