//! Keeps a current catalog for every pool. All replicas do, as the pod webhook needs them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::Context;
use super::retry::Retry;
use super::tick::until_tick;
use crate::cloud::Provider;
use crate::model::Settings;
use crate::store::Event;

/// Prices and availability change.
const REFRESH_EVERY: Duration = Duration::from_secs(60);
const CHECK_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Schedule {
    next_fetch: Option<Instant>,
    retry: Retry,
}

pub(super) async fn run(context: Arc<Context>) {
    let mut schedules = HashMap::<Settings, Schedule>::new();
    loop {
        let (wanted, catalogs) =
            context.state.read(|it| (it.view().store.wanted_catalogs(), it.view().store.catalogs.clone()));
        // The Store drops a catalog that nothing wants, even for a moment.
        schedules.retain(|settings, _| wanted.contains(settings) && catalogs.has_answer(settings));
        drop(catalogs);
        for settings in wanted {
            schedules.entry(settings).or_default();
        }
        let due =
            schedules.iter_mut().filter(|(_, schedule)| schedule.next_fetch.is_none_or(|at| at <= Instant::now()));
        join_all(due.map(|(settings, schedule)| fetch(&context, settings, schedule))).await;
        timeout(until_tick(CHECK_EVERY), context.state.catalog_wanted.notified()).await.ok();
    }
}

async fn fetch(context: &Context, settings: &Settings, schedule: &mut Schedule) {
    let fetched = context.provider.catalog(settings).await;
    let outcome = fetched.as_ref().map(drop).map_err(|error| error.clone().into());
    let pause = schedule.retry.after("list instance types", outcome).err().unwrap_or(REFRESH_EVERY);
    schedule.next_fetch = Some(Instant::now() + pause);
    context.state.apply(Event::Catalog(Box::new(settings.clone()), fetched.map_err(|error| error.to_string())));
}
