//! Compares the cloud with the cluster, and removes what has lost its counterpart.
//!
//! A list may be stale or wrong, so it only raises a suspicion. The proof is a 404 for the instance, or a live read of
//! the claims.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::TryStreamExt;
use futures::future::join_all;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use tracing::info;

use super::retry::Retry;
use super::{Context, pages};
use crate::api::{self, node_edit};
use crate::cloud::Provider;
use crate::model::{Claim, Instance, InstanceState, Name, Node};

const EVERY: Duration = Duration::from_secs(5);
/// A long list is dear to both sides, so the pause grows with it. It stays well within the notice of an interruption.
const PAUSE_PER_CLAIM: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// A whole list of claims would take more memory than the rest of the cluster.
const CLAIMS_PER_PAGE: u32 = 200;
/// A provider may not show an instance that it has only just launched.
const VISIBLE_AFTER: SignedDuration = SignedDuration::from_secs(10);
const ORPHAN_AGE: SignedDuration = SignedDuration::from_secs(30);
const CATCH_UP_POLL: Duration = Duration::from_millis(20);
const CATCH_UP_POLLS: u32 = 100;

pub(super) async fn run(context: Arc<Context>) {
    let mut retry = Retry::default();
    loop {
        context.until_synced().await;
        let pause = (PAUSE_PER_CLAIM * context.state.lock().claims().len() as u32).clamp(EVERY, LONGEST_PAUSE);
        retry.pace("collect garbage", collect(&context).await, pause).await;
    }
}

/// Gives the watch a moment to show the claims that the last leader wrote last. One that cannot be read never shows.
pub(super) async fn catch_up(context: &Context) -> anyhow::Result<()> {
    let mut unseen = live_claims(context).await?.unwrap_or_default().uids;
    for _ in 0..CATCH_UP_POLLS {
        for claim in context.state.lock().claims() {
            unseen.remove(&claim.uid);
        }
        if unseen.is_empty() {
            break;
        }
        tokio::time::sleep(CATCH_UP_POLL).await;
    }
    Ok(())
}

async fn collect(context: &Context) -> anyhow::Result<()> {
    // The cloud is listed first: a claim exists before its instance, so every instance listed has its claim by now.
    let instances = context.provider.list().await?;
    let (claims, orphan_nodes) = {
        let cluster = context.state.copy();
        if !cluster.is_synced() {
            return Ok(());
        }
        let orphan_nodes = cluster.nodes().filter(|node| !node.deleting && cluster.orphan(&node.name).is_some());
        (cluster.claims().cloned().collect_vec(), orphan_nodes.cloned().collect_vec())
    };
    let by_id: HashMap<_, _> = instances.iter().map(|instance| (&instance.id, instance)).collect();

    // A claim on trial outlives its instance.
    let mut checks = Vec::new();
    for claim in claims.iter().filter(|claim| claim.deleted_at.is_none() && !claim.is_retryable()) {
        let Some(id) = &claim.instance_id else { continue };
        let listed = by_id.get(id).copied();
        if let Some(instance) = listed {
            context.state.lock().set_provider_drift(&claim.id, instance.drifted.as_deref().map(condition_reason));
        }
        // A future for each of thousands of healthy claims would cost megabytes.
        if listed.is_none_or(|instance| !instance.state.is_viable()) {
            checks.push(check_claim(context, claim, id, listed));
        }
    }
    let mut outcomes = join_all(checks).await;
    for claim in claims.iter().filter(|claim| claim.deleted_at.is_some() && claim.status.disrupted.is_some()) {
        let instance = claim.instance_id.as_ref().and_then(|id| by_id.get(id));
        if instance.is_some_and(|instance| instance.state == InstanceState::Interrupted) {
            outcomes.push(hurry(context, claim).await);
        }
    }
    outcomes.push(remove_orphan_instances(context, &instances, &claims).await);
    for node in &orphan_nodes {
        if let Some(id) = node.instance_id.as_ref().filter(|id| !by_id.contains_key(id)) {
            outcomes.push(check_orphan_node(context, node, id).await);
        }
    }
    outcomes.into_iter().collect()
}

async fn check_claim(context: &Context, claim: &Claim, id: &str, listed: Option<&Instance>) -> anyhow::Result<()> {
    let now = Timestamp::now();
    let instance = match listed {
        Some(instance) => Some(instance.clone()),
        None if claim.status.launched.done_at().is_none_or(|at| now.duration_since(at) < VISIBLE_AFTER) => {
            return Ok(());
        }
        None => context.provider.get(id).await?,
    };
    let why = match &instance {
        Some(instance) if instance.state.is_viable() => return Ok(()),
        Some(instance) => instance.trouble(),
        None => "its instance is gone".to_owned(),
    };
    if instance.is_some_and(|instance| instance.state == InstanceState::Interrupted) {
        context.state.lock().setbacks.exhaust(claim.offering().as_slice(), &why, now);
    } else if !claim.status.registered.is_done() {
        context.note_shortage(claim, claim.offering().as_slice(), &why);
    }
    context.remove(claim, &why).await
}

async fn check_orphan_node(context: &Context, node: &Node, id: &str) -> anyhow::Result<()> {
    if context.provider.get(id).await?.is_some() {
        return Ok(());
    }
    info!(node = %node.name, "removing a node that has neither claim nor instance");
    context.kube.delete_node(node).await
}

/// Takes off the mark by which a drain takes its time.
async fn hurry(context: &Context, claim: &Claim) -> anyhow::Result<()> {
    let mut hurried = claim.clone();
    hurried.status.disrupted = None;
    context.kube.update_claim(claim, &hurried).await
}

/// A condition's reason must be one word that starts with a letter.
fn condition_reason(text: &str) -> Name {
    let is_word = text.len() < 100
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric());
    if is_word { text } else { "ProviderDrifted" }.into()
}

async fn remove_orphan_instances(
    context: &Context,
    instances: &[Instance],
    claims: &[Arc<Claim>],
) -> anyhow::Result<()> {
    let mut known = Roll::default();
    claims.iter().for_each(|claim| known.add(&claim.id.name, &claim.uid));
    let claimed_ids: HashSet<_> = claims.iter().filter_map(|claim| claim.instance_id.as_ref()).collect();
    let provider_ids: HashSet<_> = claims.iter().filter_map(|claim| claim.status.provider_id.as_ref()).collect();
    let is_suspect = |instance: &&Instance| {
        known.lacks_claim_of(instance)
            && instance.provider_id.as_ref().is_none_or(|id| !provider_ids.contains(id))
            && !claimed_ids.contains(&instance.id)
            && instance.state != InstanceState::Terminating
            && Timestamp::now().duration_since(instance.launched_at) > ORPHAN_AGE
    };
    let suspects = instances.iter().filter(is_suspect).collect_vec();
    if suspects.is_empty() {
        return Ok(());
    }
    let Some(live) = live_claims(context).await? else {
        bail!("there are instances, and no claim CRD is served that could account for them");
    };
    let orphans = suspects.into_iter().filter(|instance| live.lacks_claim_of(instance));
    join_all(orphans.map(|instance| remove_orphan(context, instance))).await.into_iter().collect()
}

async fn remove_orphan(context: &Context, instance: &Instance) -> anyhow::Result<()> {
    let mut nodes = context.labelled_nodes(&instance.id);
    let is_claimed = {
        let cluster = context.state.lock();
        nodes.extend(instance.provider_id.as_ref().and_then(|id| cluster.node_with_provider_id(id)).cloned());
        nodes.iter().any(|node| cluster.claim_of(node).is_some())
    };
    if is_claimed || nodes.iter().any(|node| node.deleting && node.finalized) {
        return Ok(());
    }
    info!(instance = %instance.id, "removing an instance that has no claim");
    match nodes.iter().find(|node| !node.deleting) {
        // Its pods are drained first, like any node's.
        Some(node) => {
            context.kube.edit_node(node, |node| node_edit::take_charge(node, &instance.id)).await?;
            context.kube.delete_node(node).await
        }
        None => Ok(context.provider.delete(&instance.id).await?),
    }
}

/// The claims that exist.
#[derive(Default)]
struct Roll {
    names: HashSet<Name>,
    uids: HashSet<Name>,
}

impl Roll {
    fn add(&mut self, name: &str, uid: &str) {
        self.names.insert(name.into());
        self.uids.insert(uid.into());
    }

    /// One that someone else launched, and did not leave to Tenon, needs no claim.
    fn lacks_claim_of(&self, instance: &Instance) -> bool {
        if instance.token.is_empty() {
            instance.inherited && !self.names.contains(&instance.claim)
        } else {
            !self.uids.contains(&instance.token)
        }
    }
}

/// Includes claims that cannot be read. `None` if no kind of claim is served, or one that is in use is not.
async fn live_claims(context: &Context) -> anyhow::Result<Option<Roll>> {
    let mut roll = None::<Roll>;
    for &generation in api::GENERATIONS {
        let claims = &context.kube.claims(generation);
        let mut pages = pin!(pages(CLAIMS_PER_PAGE, |params| async move { claims.list_metadata(&params).await }));
        loop {
            let page = match context.kube.call_opt(pages.try_next()).await? {
                Some(Some(page)) => page,
                None if context.state.copy().uses_claim_kind(generation) => return Ok(None),
                _ => break,
            };
            let roll = roll.get_or_insert_default();
            page.iter().for_each(|claim| roll.add(&claim.name_any(), &claim.uid().unwrap_or_default()));
        }
    }
    Ok(roll)
}
