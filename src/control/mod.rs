//! All that one replica does with the API server and the cloud besides watching: the election, the executor while it
//! leads, and the few loops that every replica runs.

mod catalogs;
pub mod certificates;
mod costs;
mod election;
mod events;
mod executor;
mod fresh_plan;
pub mod history;
mod karpenter_lease;
mod kube_calls;
mod lease_deadline;
mod monitored;
mod observe;
mod pages;
mod retry;
mod steering;
mod tick;

use std::net::SocketAddr;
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
pub use self::karpenter_lease::may_run_karpenter;
use self::kube_calls::KubeCalls;
pub use self::kube_calls::{edit, only_uid, unless_gone};
use self::lease_deadline::LeaseDeadline;
use self::monitored::Monitored;
pub use self::pages::pages;
use crate::cloud::Provider;
use crate::cluster::Cluster;
use crate::model::Name;
use crate::state::State;
use crate::{certs, watch};

const READINESS_POLL: Duration = Duration::from_millis(50);

/// This replica's HTTPS server.
pub struct Endpoint {
    pub address: SocketAddr,
    pub tls: Arc<certs::Current>,
}

/// What every loop works with.
struct Context {
    state: Arc<State>,
    kube: KubeCalls,
    provider: Monitored,
    events: Events,
    endpoint: Endpoint,
    /// Bounds every task of the leader's.
    lease_deadline: LeaseDeadline,
}

/// The UID of `kube-system`, which no two clusters share. Waits for the API server.
pub async fn cluster_uid(client: &Client) -> Name {
    let namespaces = Api::<Namespace>::all(client.clone());
    // Not a kube error, so that an outage is reported: no watch runs yet that would.
    let read =
        || async { namespaces.get("kube-system").await.map_err(|error| anyhow!(retry::describe(&error.into()))) };
    retry::until_done("read the kube-system namespace", read).await.uid().unwrap_or_default().into()
}

/// Runs until `stop`, or fails if a loop dies.
///
/// `replica` tells this replica from every other that can be running, and stays the same when it restarts. `client` must
/// not retry, or an eviction that a budget refuses would hang.
pub async fn run(
    replica: &str,
    endpoint: Endpoint,
    state: Arc<State>,
    client: Client,
    provider: Arc<dyn Provider>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let serves: watch::Serves = Arc::new({
        let provider = provider.clone();
        move |class| provider.serves(class)
    });
    let defaults: watch::Defaults = Arc::new({
        let provider = provider.clone();
        move |pool| provider.add_defaults(pool)
    });
    let mut on_every_replica = watch::watch_all(&state, &client, &serves, &defaults);

    let (kube, lease_deadline) = (KubeCalls::new(client.clone()), LeaseDeadline::default());
    let (events, event_writer) = Events::new(kube.clone(), state.clone(), replica);
    let mut election = Election::new(client, replica, lease_deadline.clone());
    let provider = Monitored::new(provider, state.clone());
    let context = Arc::new(Context { state, kube, provider, events, endpoint, lease_deadline });
    on_every_replica.extend([
        catalogs::run(context.clone()).boxed(),
        costs::run(context.clone()).boxed(),
        fresh_plan::run(context.clone()).boxed(),
        steering::tick(context.clone()).boxed(),
    ]);
    // Nothing above this line writes, to the cluster or to the cloud.
    if context.state.read(|cluster| cluster.view().config.observes) {
        on_every_replica.push(observe::run(context.clone()).boxed());
        return stop.run_until_cancelled(supervise(on_every_replica)).await.map_or(Ok(()), Err);
    }
    on_every_replica.extend([
        event_writer.boxed(),
        karpenter_lease::run(context.clone()).boxed(),
        steering::wake_and_share(context.clone()).boxed(),
    ]);
    let outcome = tokio::select! {
        death = supervise(on_every_replica) => Err(death),
        death = lead_in_turns(&context, &mut election) => Err(death),
        () = stop.cancelled() => Ok(()),
    };
    if context.state.read(Cluster::is_leading) {
        history::store_the_rest(&context).await;
    }
    election.resign().await;
    outcome
}

async fn lead_in_turns(context: &Arc<Context>, election: &mut Election) -> anyhow::Error {
    let (state, deadline) = (&context.state, &context.lease_deadline);
    loop {
        while !state.read(|cluster| cluster.view().may_act()) {
            tokio::time::sleep(READINESS_POLL).await;
        }
        election.win().await;
        state.metrics.leader.set(1);
        state.change(|cluster, now| cluster.begin_leading(fastrand::u64(..), now));
        let loops = [
            executor::run(context.clone()).boxed(),
            provider_chores(context.clone()).boxed(),
            history::keep(context.clone()).boxed(),
            steering::advertise(context.clone()).boxed(),
        ];
        tokio::select! {
            death = supervise(loops.map(|work| deadline.bound(work).boxed()).into()) => return death,
            () = election.hold() => {}
        }
        state.change(Cluster::stop_leading);
        state.metrics.leader.set(0);
        state.metrics.unplaced_pods.set(0);
    }
}

async fn provider_chores(context: Arc<Context>) {
    let follow_news = async {
        loop {
            context.provider.news().await;
            context.state.change(Cluster::note_provider_news);
        }
    };
    tokio::select! { () = context.provider.lead() => {}, () = follow_news => {} }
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
