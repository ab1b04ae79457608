//! Notes what the nodes cost, for the metrics and the history.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::Context;
use super::tick::until_tick;
use crate::cluster::Cluster;
use crate::report;
use crate::state::off_thread;

const EVERY: Duration = Duration::from_secs(1);
/// On a large cluster the sum takes a while, and the loop then pauses this many times as long.
const PAUSE_FACTOR: u32 = 1000;

pub(super) async fn run(context: Arc<Context>) {
    loop {
        let began = Instant::now();
        let known =
            Some(context.state.copy().view.store).filter(|it| it.watches.have_been_current && it.has_all_catalogs());
        if let Some(store) = known {
            let step = off_thread(move || report::cost_by_pool(&store, Timestamp::now())).await;
            context.state.metrics.cost_per_hour.set(step.total());
            if context.state.config.observes || context.state.read(Cluster::is_leading) {
                context.state.journal().note_cost(step);
            }
        }
        sleep((began.elapsed() * PAUSE_FACTOR).min(60 * EVERY)).await;
        sleep(until_tick(EVERY)).await;
    }
}
