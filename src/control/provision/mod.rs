//! Turns pods that have no room into claims and reservations.

mod batch;
mod commit;
mod groups;
mod headroom;
mod replicas;
mod report;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout};

pub use self::batch::Batching;
pub(super) use self::commit::create;
pub(super) use self::headroom::restore as restore_headroom;
use self::report::Reporter;
use super::Context;
use super::beat::until_beat;
use super::retry::Retry;
use crate::model::{Plan, PodSet, Snapshot, Unplaced};
use crate::plan::{self, WorkLimit};
use crate::state::{Cluster, off_thread};

/// Slots also close in ways that give no signal.
const CHECK_EVERY: Duration = Duration::from_millis(500);
/// Pods that could not be placed get another try this often, or as soon as pools, catalogs or claims change.
const HOPELESS_RETRY: Duration = Duration::from_secs(10);

/// What the last plan could not place.
struct Leftover {
    pods: Vec<PodSet>,
    supply_revision: u64,
    at: Instant,
}

impl Leftover {
    fn new(unplaced: Vec<Unplaced>, supply_revision: u64) -> Self {
        let mut pods: Vec<_> = unplaced.into_iter().map(|unplaced| unplaced.pods).collect();
        pods.sort_by_key(|pods| pods.shape.key);
        Self { pods, supply_revision, at: Instant::now() }
    }

    /// Whether a new plan for these pods would come to the same.
    fn stands(&self, pending: &[PodSet], cluster: &Cluster) -> bool {
        self.pods == pending && self.supply_revision == cluster.supply_revision() && self.at.elapsed() <= HOPELESS_RETRY
    }
}

pub(super) async fn run(context: Arc<Context>) {
    let (mut retry, mut reporter) = (Retry::default(), Reporter::default());
    let (mut leftover, mut headroom_left, mut batch) = (None, None, None);
    let (mut scaling, mut refilling) = (Retry::default(), Retry::default());
    loop {
        timeout(until_beat(CHECK_EVERY), context.state.signals.demand.notified()).await.ok();
        // Static nodes come first, as pods may use them, and headroom last.
        if can_plan(&context.state.lock()) {
            scaling.pace("scale a static pool", replicas::keep(&context).await, Duration::ZERO).await;
        }
        if has_work(&context, leftover.as_ref()) {
            batch = Some(context.config.batching.gather(&context.state, batch).await);
            match retry.after("create a claim", provision(&context, &mut reporter).await) {
                Ok(left) => leftover = left,
                Err(pause) => tokio::time::sleep(pause).await,
            }
        }
        if can_plan(&context.state.lock()) {
            refilling.pace("keep headroom", headroom::refill(&context, &mut headroom_left).await, Duration::ZERO).await;
        }
    }
}

fn can_plan(cluster: &Cluster) -> bool {
    cluster.is_synced() && cluster.has_all_catalogs()
}

/// Plans for the snapshot that `look` takes. That comes back without its hosts, which take a while to drop.
async fn plan_off_thread(
    mut cluster: Cluster,
    look: impl FnOnce(&mut Cluster) -> Snapshot + Send + 'static,
) -> (Plan, Snapshot) {
    off_thread(move || {
        let snapshot = look(&mut cluster);
        drop(cluster);
        (plan::provision(&snapshot, WorkLimit::default()), Snapshot { hosts: Vec::new(), ..snapshot })
    })
    .await
}

/// Real pods may take the room of headroom.
fn without_headroom(cluster: &mut Cluster) -> Snapshot {
    let mut snapshot = cluster.snapshot(Timestamp::now());
    for host in &mut snapshot.hosts {
        host.pods.retain(|pods| !pods.shape.is_headroom());
    }
    snapshot
}

fn has_work(context: &Context, leftover: Option<&Leftover>) -> bool {
    let mut cluster = context.state.lock();
    let pending = cluster.pending(Timestamp::now());
    if pending.is_empty() {
        context.state.metrics.unplaced_pods.set(0);
        return false;
    }
    cluster.pools().next().is_some() && leftover.is_none_or(|left| !left.stands(&pending, &cluster))
}

async fn provision(context: &Context, reporter: &mut Reporter) -> anyhow::Result<Option<Leftover>> {
    let _turn = context.planning.lock().await;
    let (began, cluster) = (Instant::now(), context.state.copy_to_plan_on());
    if !can_plan(&cluster) {
        return Ok(None);
    }
    let supply_revision = cluster.supply_revision();
    let (plan, snapshot) = plan_off_thread(cluster, without_headroom).await;
    context.state.metrics.planning_seconds.observe(began.elapsed().as_secs_f64());

    let Some(claims) = context.state.lock().enter_plan(&snapshot, &plan, Timestamp::now()) else { return Ok(None) };
    reporter.report(context, &snapshot, &plan);
    create(context, claims).await?;
    groups::release(context, &plan.unplaced).await?;
    Ok(Some(Leftover::new(plan.unplaced, supply_revision)))
}
