//! Plans as the leader would, and only says what came of it.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::Context;
use crate::api::report::{Advice, Fleet};
use crate::model::{Plan, Price, Snapshot};
use crate::plan::{self, WorkLimit, afresh, disrupt};
use crate::state::off_thread;

const EVERY: Duration = Duration::from_secs(2);
/// After a round, the loop rests this many times as long.
const REST_FACTOR: u32 = 20;

pub(super) async fn run(context: Arc<Context>) {
    loop {
        let began = Instant::now();
        let is_ready = {
            let cluster = context.state.lock();
            cluster.watches_are_current() && cluster.has_all_catalogs()
        };
        if is_ready {
            publish(&context, advise(&context).await);
        }
        sleep(EVERY.max(began.elapsed() * REST_FACTOR)).await;
    }
}

async fn advise(context: &Context) -> Advice {
    let now = Timestamp::now();
    context.state.lock().age(now);
    let mut cluster = context.state.copy_to_plan_on();
    let (for_pending, repacked, going) = off_thread(move || {
        // No scheduler calls an observer, but they would call Tenon.
        let snapshot = Snapshot { unsteered: Default::default(), ..cluster.snapshot(now) };
        let mut going = cluster.replaceable();
        drop(cluster);
        (plan::provision(&snapshot, WorkLimit::default()), afresh::replace(&snapshot, &mut going), going)
    })
    .await;
    let refusals = context.state.lock().refusals(&for_pending, Timestamp::now());
    context.state.journal().refusals = refusals.into_iter().collect();

    let today: Price = going.values().map(|host| host.price).sum();
    Advice {
        actions: launches(&for_pending).into_iter().chain(moves(context).await).collect(),
        today: Fleet { nodes: going.len(), cost_per_hour: today.hourly() },
        repacked: Fleet { nodes: repacked.launches.len(), cost_per_hour: repacked.price().hourly() },
        saving_per_hour: Price(today.0.saturating_sub(repacked.price().0)).hourly(),
    }
}

fn launches(plan: &Plan) -> Vec<String> {
    let alike = plan.launches.iter().into_group_map_by(|launch| (&launch.pool, &launch.candidates[0]));
    let sentences = alike.into_iter().map(|((pool, offering), launches)| {
        let pods: u32 = launches.iter().flat_map(|launch| &launch.pods).map(|pods| pods.count).sum();
        let price: Price = launches.iter().map(|launch| launch.price).sum();
        format!("launch {} {offering} from pool {pool} for {pods} pending pod(s), at {price}", launches.len())
    });
    sentences.sorted().collect()
}

/// The next move in each pool.
async fn moves(context: &Context) -> Vec<String> {
    let pools = context.state.lock().pools().map(|stored| stored.pool.clone()).collect_vec();
    let mut sentences = Vec::new();
    for pool in pools {
        let (mut cluster, surveyed, now) = (context.state.copy(), pool.clone(), Timestamp::now());
        let survey = move || cluster.may_disrupt(&surveyed, now).then(|| cluster.survey(&surveyed, now));
        let Some(mut survey) = off_thread(survey).await else { continue };
        survey.snapshot.unsteered.clear();
        let mut decision = off_thread(move || disrupt::decide(&survey)).await;
        if let Some(next) = decision.next {
            sentences.push(format!(
                "remove {} from pool {}: {}",
                next.victims.iter().join(", "),
                pool.id,
                next.summary
            ));
            let why = format!("Tenon only observes; otherwise it would go: {}", next.summary);
            decision.stays.extend(next.victims.into_iter().map(|victim| (victim, why.clone())));
        }
        context.state.journal().stays.insert(pool.id.clone(), decision.stays);
    }
    sentences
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
