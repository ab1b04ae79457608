//! Finds out whether a Lease is Karpenter's, and says when Tenon stands by for it and when it stops doing so.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::api::PostParams;
use kube::{Api, Client};
use tracing::{info, warn};

use super::tick::until_tick;
use super::{Context, pages};
use crate::api::claim_writers::BoundAccounts;
use crate::api::lease;
use crate::decide::Subject;
use crate::model::Name;
use crate::store::{Event, KarpenterLease};

const EVERY: Duration = Duration::from_millis(500);
const CHECK_EVERY: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const CONCURRENT_CHECKS: usize = 8;
const PAGE_SIZE: u32 = 500;

pub(super) async fn run(context: Arc<Context>) {
    tokio::join!(announce(&context), check(&context));
}

async fn announce(context: &Context) {
    let mut said = None;
    loop {
        tokio::time::sleep(until_tick(EVERY)).await;
        let counting = context.state.read(|cluster| cluster.view().store.karpenter_leases.counting().cloned());
        if counting.as_ref().is_some_and(KarpenterLease::is_unchecked) {
            continue;
        }
        let note = counting.map(|lease| {
            let advice = if lease.is_held() { "; scale Karpenter to zero to let it take over" } else { "" };
            format!("{lease}, so Tenon launches, removes and steers nothing{advice}")
        });
        match &note {
            _ if note == said => {}
            Some(note) => warn!("{note}"),
            None => info!("no Karpenter is running, so Tenon takes over"),
        }
        if let Some(note) = &note {
            for pool in context.state.copy().view.store.pools.valid() {
                context.events.warn(&Subject::Pool(pool.clone()), "KarpenterIsRunning", note);
            }
        }
        said = note;
    }
}

async fn check(context: &Context) {
    let client = &context.kube.client;
    loop {
        tokio::time::sleep(until_tick(CHECK_EVERY)).await;
        let namespaces = context.state.read(|cluster| cluster.view().store.karpenter_leases.to_check(Timestamp::now()));
        if namespaces.is_empty() {
            continue;
        }
        let accounts = &bound_accounts(client).await.map_err(describe);
        let check_one = |namespace: Name| async move {
            let answer = match accounts {
                Ok(accounts) => may_write_claims(client, accounts, &namespace).await.map_err(describe),
                Err(why) => Err(why.clone()),
            };
            context.state.apply(Event::KarpenterLeaseChecked(namespace, answer));
        };
        stream::iter(namespaces).for_each_concurrent(CONCURRENT_CHECKS, check_one).await;
    }
}

/// Whether a Lease of Karpenter's name in this namespace counts, for a command that asks once. It does in doubt.
pub async fn may_run_karpenter(client: &Client, namespace: &str) -> bool {
    let check = async { may_write_claims(client, &bound_accounts(client).await?, namespace).await };
    lease::KARPENTER_NAMESPACES.contains(&namespace) || check.await.unwrap_or(true)
}

async fn bound_accounts(client: &Client) -> kube::Result<BoundAccounts> {
    let (api, mut accounts) = (&Api::<ClusterRoleBinding>::all(client.clone()), BoundAccounts::default());
    let mut pages = pin!(pages(PAGE_SIZE, |params| async move { in_time(api.list(&params)).await }));
    while let Some(bindings) = pages.try_next().await? {
        bindings.into_iter().for_each(|binding| accounts.add(binding));
    }
    Ok(accounts)
}

async fn may_write_claims(client: &Client, accounts: &BoundAccounts, namespace: &str) -> kube::Result<bool> {
    for review in accounts.reviews(namespace) {
        let answer = in_time(Api::all(client.clone()).create(&PostParams::default(), &review)).await?;
        if answer.status.is_some_and(|status| status.allowed) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(|elapsed| kube::Error::Service(elapsed.into()))?
}

fn describe(error: kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message,
        other => other.to_string(),
    }
}
