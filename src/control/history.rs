//! Stores the leader's decisions and costs, and reads them back for any replica.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;
use jiff::{Span, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use tracing::warn;

use super::Context;
use super::retry::Retry;
use super::tick::until_tick;
use crate::api::history::{self, Day};
use crate::report::history::Search;
use crate::state::{State, off_thread};

/// The least time between two writes, and so the most that a leader can lose when it is killed.
const WRITE_EVERY: Duration = Duration::from_secs(20);
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A leader that stops gives its last write this long.
const LAST_WRITE_LIMIT: Duration = Duration::from_secs(2);
const CONCURRENT_READS: usize = 4;

/// Runs for one term of leadership. While nothing is decided and the cost stays the same, it writes once a day.
pub(super) async fn keep(context: Arc<Context>) {
    context.state.journal().last_cost = None;
    let mut retry = Retry::default();
    loop {
        let is_idle = matches!(retry.after("store the history", store_next(&context).await), Ok(false));
        tokio::time::sleep(if is_idle { until_tick(CHECK_EVERY) } else { WRITE_EVERY }).await;
    }
}

/// For a leader that is about to resign.
pub(super) async fn store_the_rest(context: &Context) {
    let store_all = async {
        while store_next(context).await? {}
        anyhow::Ok(())
    };
    if !matches!(tokio::time::timeout(LAST_WRITE_LIMIT, store_all).await, Ok(Ok(()))) {
        warn!("the last decisions could not be stored in the history");
    }
}

/// Returns whether there was anything to store.
async fn store_next(context: &Context) -> anyhow::Result<bool> {
    let next = context.state.journal().next_to_store(fastrand::u64(..), Timestamp::now());
    let Some((date, news)) = next else { return Ok(false) };
    store(context, date, news).await?;
    context.state.journal().being_stored = None;
    Ok(true)
}

async fn store(Context { kube, .. }: &Context, date: Date, news: Day) -> anyhow::Result<()> {
    let api = Api::<ConfigMap>::default_namespaced(kube.client.clone());
    let (name, id) = (history::config_map_name(date), news.last_write);
    let stored = kube.call_opt(api.get(&name)).await?;
    let extend = move || {
        let old = stored.as_ref().and_then(|it| readable(it, date)).unwrap_or_default();
        let mut day = old.clone();
        day.append(news);
        let is_news = day != old && old.last_write != id;
        let version = stored.and_then(|it| it.resource_version());
        is_news.then(|| Day { last_write: id, ..day }.into_config_map(date, version)).transpose()
    };
    if let Some(new) = off_thread(extend).await? {
        kube.call(api.patch_metadata(&name, &PatchParams::apply("tenon").force(), &Patch::Apply(new))).await?;
    }
    Ok(())
}

/// A day that somebody has damaged must not hide the others, or keep the next decisions from being stored.
fn readable(stored: &ConfigMap, date: Date) -> Option<Day> {
    let unreadable = |error: &anyhow::Error| warn!("ConfigMap {} cannot be read: {error:#}", stored.name_any());
    Day::read(stored, date).inspect_err(unreadable).ok().flatten()
}

/// Has the search take in what this replica has not stored yet.
pub fn search_unsaved(state: &State, search: &mut Search) {
    let unsaved = state.journal().unsaved.clone();
    unsaved.into_values().rev().for_each(|day| search.take_in(day));
}

/// Has the search take in the stored days, of which only a few are in memory at a time.
pub async fn search_stored(client: &Client, search: &mut Search, now: Timestamp) -> anyhow::Result<()> {
    let read = |date: Date| {
        let (api, name) = (Api::<ConfigMap>::default_namespaced(client.clone()), history::config_map_name(date));
        async move {
            let stored = api.get_opt(&name).await.with_context(|| format!("cannot read ConfigMap {name}"))?;
            anyhow::Ok(off_thread(move || readable(&stored?, date)).await)
        }
    };
    let dates = history::date_of(now).series(Span::new().days(-1)).take(history::DAYS as usize);
    let mut days = pin!(stream::iter(dates).map(read).buffered(CONCURRENT_READS));
    while let Some(day) = days.try_next().await? {
        let Some(day) = day else { continue };
        search.take_in(day);
        if !search.needs_more() {
            break;
        }
    }
    Ok(())
}
