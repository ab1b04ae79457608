//! Compares the fleet with a fresh plan when somebody asks for that, and never often enough to load the replica.

use std::sync::Arc;

use tokio::time::Instant;

use super::Context;
use crate::cluster::Cluster;
use crate::report;
use crate::state::off_thread;

/// A plan stands for this many times as long as it took to make.
const PAUSE_FACTOR: u32 = 100;

pub(super) async fn run(context: Arc<Context>) {
    let (state, mut not_before) = (&context.state, Instant::now());
    loop {
        state.fresh_plan_wanted.notified().await;
        let began = Instant::now();
        let is_known = |it: &Cluster| it.view().store.watches.have_been_current && it.view().store.has_all_catalogs();
        if began >= not_before && state.read(is_known) {
            let cluster = state.change(Cluster::copy_to_plan_on);
            let plan = off_thread(move || report::fresh_plan(cluster.inputs())).await;
            state.journal().fresh_plan = Some(plan);
            not_before = began + began.elapsed() * PAUSE_FACTOR;
        }
        state.fresh_plan_answered.notify_waiters();
    }
}
