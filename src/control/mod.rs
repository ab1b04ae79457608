//! The loops that act on the cluster and the cloud.

mod beat;
mod buffers;
mod catalogs;
pub mod certificates;
mod collect;
mod costs;
mod disrupt;
mod election;
mod events;
mod lessons;
mod lifecycle;
mod monitored;
mod observe;
mod pages;
mod pool_status;
mod provision;
mod retry;
mod rivalry;
mod steering;
mod tenure;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::election::Election;
use self::events::Events;
use self::monitored::Monitored;
pub use self::pages::pages;
pub use self::provision::Batching;
pub use self::rivalry::may_run_karpenter;
use self::tenure::Tenure;
use self::writes::Writes;
pub use self::writes::{edit, only_uid, unless_gone};
use crate::cloud::Provider;
use crate::model::Name;
use crate::state::{self, State};

pub struct Config {
    /// Tells this replica from every other that can be running, and stays the same when it restarts.
    pub seat: String,
    pub batching: Batching,
}

/// What every loop works with.
struct Context {
    config: Config,
    state: Arc<State>,
    kube: Writes,
    provider: Monitored,
    events: Events,
    /// Bounds every task of the leader's.
    tenure: Tenure,
    /// Held from a snapshot until its plan is written, so that two plans never spend the same room or limit.
    planning: tokio::sync::Mutex<()>,
    directory: lifecycle::Directory,
}

impl Context {
    async fn until_synced(&self) {
        while !self.state.lock().is_synced() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

/// The UID of `kube-system`, which no two clusters share. Waits for the API server.
pub async fn cluster_uid(client: &Client) -> Name {
    let namespaces = Api::<Namespace>::all(client.clone());
    // Not a kube error, so that an outage is reported: no watch runs yet that would.
    let read =
        || async { namespaces.get("kube-system").await.map_err(|error| anyhow!(retry::describe(&error.into()))) };
    retry::until_done("read the kube-system namespace", read).await.uid().unwrap_or_default().into()
}

/// Runs until `stop`, or fails if a loop dies. `client` must not retry, or an eviction that a budget refuses would hang.
pub async fn run(
    config: Config,
    state: Arc<State>,
    client: Client,
    provider: Arc<dyn Provider>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let kube = Writes::new(client.clone(), state.clone());
    let (events, event_writer) = Events::new(kube.clone(), state.clone(), &config.seat);
    let serves: state::Serves = Arc::new({
        let provider = provider.clone();
        move |class| provider.serves(class)
    });
    let defaults: state::Defaults = Arc::new({
        let provider = provider.clone();
        move |pool| provider.add_defaults(pool)
    });
    let provider = Monitored::new(provider, state.clone());
    let tenure = Tenure::default();
    let mut election = Election::new(client.clone(), &config.seat, tenure.clone());
    let context = Arc::new(Context {
        config,
        state,
        kube,
        provider,
        events,
        tenure,
        directory: Default::default(),
        planning: Default::default(),
    });

    let mut on_every_replica = state::watch_all(&context.state, &client, &serves, &defaults);
    on_every_replica.extend([catalogs::run(context.clone()).boxed(), costs::run(context.clone()).boxed()]);
    // Nothing above this line writes, to the cluster or to the cloud.
    if context.state.lock().observes {
        on_every_replica.push(observe::run(context.clone()).boxed());
        return stop.run_until_cancelled(supervise(on_every_replica)).await.map_or(Ok(()), Err);
    }
    on_every_replica.extend([
        event_writer.boxed(),
        rivalry::run(context.clone()).boxed(),
        steering::sweep(context.clone()).boxed(),
        steering::wake_and_share(context.clone()).boxed(),
    ]);
    let outcome = tokio::select! {
        death = supervise(on_every_replica) => Err(death),
        death = lead_in_turns(&context, &mut election) => Err(death),
        () = stop.cancelled() => Ok(()),
    };
    election.resign().await;
    outcome
}

async fn lead_in_turns(context: &Arc<Context>, election: &mut Election) -> anyhow::Error {
    loop {
        context.until_synced().await;
        election.win().await;
        context.state.metrics.leader.set(1);
        tokio::select! {
            death = context.tenure.bound(lead(context)) => return death,
            () = election.hold() => {}
        }
        context.state.metrics.leader.set(0);
        context.state.metrics.unplaced_pods.set(0);
        let mut cluster = context.state.lock();
        cluster.track_hosts(false);
        cluster.forget_moves();
        cluster.remove_unwritten_claims();
    }
}

async fn lead(context: &Arc<Context>) -> anyhow::Error {
    retry::until_done("catch up with the last leader", || async {
        lessons::load(context).await?;
        collect::catch_up(context).await?;
        provision::restore_headroom(context).await
    })
    .await;
    let loops = [
        provision::run(context.clone()).boxed(),
        lifecycle::run(context.clone()).boxed(),
        disrupt::run(context.clone()).boxed(),
        collect::run(context.clone()).boxed(),
        buffers::run(context.clone()).boxed(),
        pool_status::run(context.clone()).boxed(),
        lessons::save(context.clone()).boxed(),
        provider_chores(context.clone()).boxed(),
    ];
    supervise(loops.map(|work| context.tenure.bound(work).boxed()).into()).await
}

async fn provider_chores(context: Arc<Context>) {
    context.provider.lead().await;
}

/// Returns only if one of these endless loops ends, so that the process does not live on healthy and idle.
async fn supervise(loops: Vec<BoxFuture<'static, ()>>) -> anyhow::Error {
    match loops.into_iter().collect::<JoinSet<()>>().join_next().await {
        Some(Err(panic)) => anyhow!(panic).context("a loop died"),
        _ => anyhow!("a loop ended"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::off_thread;

    #[tokio::test]
    async fn a_loop_that_ends_or_whose_planner_panics_is_fatal_however_well_the_others_do() {
        let healthy = || std::future::pending().boxed();
        assert_eq!(supervise(vec![healthy(), async {}.boxed()]).await.to_string(), "a loop ended");
        let death = supervise(vec![healthy(), off_thread(|| panic!("a broken plan")).boxed()]).await;
        assert!(format!("{death:#}").contains("a broken plan"), "{death:#}");
    }
}
