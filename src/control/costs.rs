//! Notes what the nodes cost, for the metrics and the status page.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::Context;
use super::tick::until_tick;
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
            let cost = off_thread(move || report::total_cost(&store)).await;
            context.state.metrics.cost_per_hour.set(cost.hourly());
            context.state.journal().note_cost(cost, Timestamp::now());
        }
        sleep((began.elapsed() * PAUSE_FACTOR).min(60 * EVERY)).await;
        sleep(until_tick(EVERY)).await;
    }
}
