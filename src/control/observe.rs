//! Plans as the leader would, and only says what came of it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::info;

use super::Context;
use crate::api::report::Advice;
use crate::cluster::{Cluster, ClusterCopy};
use crate::report::{self, Observation};
use crate::state::off_thread;

const EVERY: Duration = Duration::from_secs(2);
/// After a round, the loop pauses this many times as long.
const PAUSE_FACTOR: u32 = 20;

pub(super) async fn run(context: Arc<Context>) {
    loop {
        let began = Instant::now();
        let is_complete = |it: &ClusterCopy| it.view.store.watches.are_current() && it.view.store.has_all_catalogs();
        if let Some(cluster) = Some(context.state.change(Cluster::copy_to_plan_on)).filter(is_complete) {
            let Observation { advice, refusals, stays } = off_thread(move || report::observe(cluster.inputs())).await;
            context.state.journal().refusals = refusals;
            context.state.journal().stays = stays;
            publish(&context, advice);
        }
        sleep(EVERY.max(began.elapsed() * PAUSE_FACTOR)).await;
    }
}

fn publish(context: &Context, advice: Advice) {
    context.state.metrics.possible_saving.set(advice.saving_per_hour);
    let said = context.state.journal().advice.replace(advice.clone()).unwrap_or_default();
    for action in advice.actions.iter().filter(|action| !said.actions.contains(action)) {
        info!("would {action}");
    }
    if advice.summary() != said.summary() {
        info!("{}", advice.summary());
    }
}
