//! Looks for nodes to consolidate or replace, starts the moves, and sees them through.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::beat::until_beat;
use super::events::STAYING;
use super::retry::Retry;
use super::{Context, provision};
use crate::model::{ClaimId, HostId, Pool, Snapshot};
use crate::plan::disrupt::{self, Command, DisruptionInput};
use crate::state::{Undone, off_thread};

const ADVANCE_EVERY: Duration = Duration::from_millis(100);
/// Advancing a large move keeps the scheduler waiting, so the loop then rests this many times as long.
const ADVANCE_REST_FACTOR: u32 = 200;
const SLOWEST_ADVANCE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A scale-down or a rollout is planned for once it is over, or its pods would move twice.
const QUIET: Duration = Duration::from_secs(3);
/// A busy cluster is never quiet.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Time alone changes things too: budgets open, protections end, nodes age.
const LOOK_AGAIN: Duration = Duration::from_secs(60);
/// After a search, the loop rests this many times as long.
const REST_FACTOR: u32 = 5;
/// The same while nothing changes.
const IDLE_REST_FACTOR: u32 = 200;
const EVENTS_PER_PASS: usize = 200;

pub(super) async fn run(context: Arc<Context>) {
    tokio::join!(look(&context), advance(&context));
}

async fn look(context: &Context) {
    let (mut retry, mut took) = (Retry::default(), Duration::ZERO);
    let mut searched = None;
    loop {
        let revision = worth_a_look(context, searched, LOOK_AGAIN.max(took * IDLE_REST_FACTOR)).await;
        let began = Instant::now();
        let pools = context.state.lock().pools().map(|stored| stored.pool.clone()).collect_vec();
        let mut is_complete = true;
        for pool in pools {
            is_complete &=
                retry.after("start a move", consider(context, &pool, searched != Some(revision)).await) == Ok(true);
        }
        (searched, took) = (is_complete.then_some(revision), began.elapsed());
        sleep(took * REST_FACTOR).await;
    }
}

/// Waits until the cluster has changed and come to rest, or `at_latest` has passed. Returns its revision.
async fn worth_a_look(context: &Context, searched: Option<u64>, at_latest: Duration) -> u64 {
    let revision = || context.state.lock().fleet_revision();
    let began = Instant::now();
    while Some(revision()) == searched && began.elapsed() < at_latest {
        sleep(until_beat(LOOK_EVERY)).await;
    }
    let (began, mut seen) = (Instant::now(), (revision(), Instant::now()));
    while seen.1.elapsed() < QUIET && began.elapsed() < LONGEST_WAIT {
        sleep(LOOK_EVERY).await;
        if revision() != seen.0 {
            seen = (revision(), Instant::now());
        }
    }
    seen.0
}

/// Returns whether the pool needs no further look until something changes.
async fn consider(context: &Context, pool: &Arc<Pool>, has_changed: bool) -> anyhow::Result<bool> {
    let began = Instant::now();
    let Some(decision) = with_survey(context, pool, |survey| disrupt::decide(&survey)).await else { return Ok(false) };
    let Some(decision) = decision else { return Ok(true) };
    context.state.metrics.decision_seconds.observe(began.elapsed().as_secs_f64());
    explain(context, pool, decision.stays, has_changed);
    let Some(chosen) = decision.next else { return Ok(true) };

    let _turn = context.planning.lock().await;
    let confirm = move |fresh: DisruptionInput| {
        Some((disrupt::confirm(&fresh, &chosen)?, Snapshot { hosts: Vec::new(), ..fresh.snapshot }))
    };
    let Some(Some(Some((chosen, snapshot)))) = with_survey(context, pool, confirm).await else { return Ok(false) };
    let Some(claims) = context.state.lock().enter_plan(&snapshot, &chosen.plan, Timestamp::now()) else {
        return Ok(false);
    };
    let replacements = claims.iter().map(|(claim, _)| claim.id.clone()).collect();
    context.state.lock().begin_move(&pool.id, &chosen, replacements, Timestamp::now());
    announce(context, pool, &chosen);
    provision::create(context, claims).await.map(|()| true)
}

/// `None` if this is no time to survey the pool, and then `None` if no move could come of it.
async fn with_survey<T: Send + 'static>(
    context: &Context,
    pool: &Arc<Pool>,
    judge: impl FnOnce(DisruptionInput) -> T + Send + 'static,
) -> Option<Option<T>> {
    let (mut cluster, pool, now) = (context.state.copy_to_plan_on(), pool.clone(), Timestamp::now());
    if !cluster.is_synced() || !cluster.has_all_catalogs() || cluster.is_paused(&pool, now) {
        return None;
    }
    let survey = move || cluster.may_disrupt(&pool, now).then(move || cluster.survey(&pool, now));
    Some(off_thread(move || survey().map(judge)).await)
}

fn announce(context: &Context, pool: &Pool, chosen: &Command) {
    info!(pool = %pool.id, victims = %chosen.victims.iter().join(","), "{}", chosen.summary);
    context.events.tell(pool, "Disrupting", &chosen.summary);
    context.state.metrics.count_decision(chosen.cause, chosen.victims.len(), !chosen.plan.launches.is_empty());
}

/// While the cluster stands still, only a reason that is new is worth a write.
fn explain(context: &Context, pool: &Pool, stays: BTreeMap<ClaimId, String>, has_changed: bool) {
    let said = context.state.journal().stays.insert(pool.id.clone(), stays.clone()).unwrap_or_default();
    let cluster = context.state.copy();
    let news = stays.iter().filter(|(id, why)| has_changed || said.get(id) != Some(why));
    let nodes = news.filter_map(|(id, why)| Some((cluster.machine(id)?.node?, why)));
    nodes.filter(|(node, why)| context.events.tell(&**node, STAYING, why)).take(EVENTS_PER_PASS).count();
}

async fn advance(context: &Context) {
    let (mut retry, mut took) = (Retry::default(), Duration::ZERO);
    loop {
        let least = if context.state.lock().has_moves() { ADVANCE_EVERY } else { until_beat(LOOK_EVERY) };
        sleep(least.max(took * ADVANCE_REST_FACTOR).min(SLOWEST_ADVANCE)).await;
        context.until_synced().await;
        let began = Instant::now();
        let undone = context.state.lock().advance_moves(Timestamp::now());
        took = began.elapsed();
        for undone in undone {
            retry.after("undo a move", undo(context, undone).await).ok();
        }
    }
}

async fn undo(context: &Context, Undone { pool, why, unused }: Undone) -> anyhow::Result<()> {
    let note = format!("a move was called off: {why}");
    if let Some(pool) = pool {
        info!(pool = %pool.id, "{note}");
        context.events.warn(&*pool, "DisruptionCalledOff", &note);
    }
    // Claims that are still being created have no UID to delete them by.
    let _turn = context.planning.lock().await;
    let mut removals = Vec::new();
    for id in unused {
        // The plan that had the turn, or the scheduler, may have put pods on it since.
        let claim = {
            let cluster = context.state.lock();
            cluster.machine(&id).filter(|_| !cluster.board.is_in_use(&HostId::Claim(id))).map(|it| it.claim)
        };
        if let Some(claim) = claim.filter(|claim| claim.deleted_at.is_none()) {
            removals.push(context.remove(&claim, &note).await);
        }
    }
    removals.into_iter().collect()
}
