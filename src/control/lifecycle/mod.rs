//! Takes each claim from launch to release. Every host has a task of its own, so that none waits for another.

mod adopt;
mod attempts;
mod drain;
mod emptiness;
mod join;
mod labelled;
mod launch;
mod pending;
mod retire;
mod terminate;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::info;

pub(super) use self::adopt::Directory;
use self::attempts::Attempts;
use super::Context;
use super::retry::Retry;
use crate::api::node_edit;
use crate::model::{Claim, Condition, HostId, Instance, Name, Node, OfferingId};
use crate::state::Machine;

/// An edit of a pool can call for a write to each of its claims. Those that wait for a turn take no memory, and hold up
/// no launch.
const ROUTINE_STEPS_AT_ONCE: usize = 64;

/// When to look at a host again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    OnChange,
    /// On a change, or else after this long.
    Within(Duration),
    /// After this long and no sooner.
    After(Duration),
    /// The host is gone.
    Never,
}

impl Next {
    /// Whichever comes sooner.
    fn min(self, other: Self) -> Self {
        match (self, other) {
            (Self::Within(ours), Self::Within(theirs)) => Self::Within(ours.min(theirs)),
            (Self::OnChange, next) | (next, _) => next,
        }
    }

    fn by(deadline: Timestamp) -> Self {
        Self::Within(deadline.duration_since(Timestamp::now()).try_into().unwrap_or_default())
    }
}

pub(super) async fn run(context: Arc<Context>) {
    let mut wakers = HashMap::<HostId, Arc<Notify>>::new();
    let (mut tenders, turns) = (JoinSet::new(), Arc::new(Semaphore::new(ROUTINE_STEPS_AT_ONCE)));
    context.state.lock().track_hosts(true);
    loop {
        tokio::select! {
            () = context.state.signals.hosts.notified() => {}
            Some(ended) = tenders.join_next() => {
                let host = ended.unwrap_or_else(|error: tokio::task::JoinError| std::panic::resume_unwind(error.into_panic()));
                wakers.remove(&host);
                // Another host of that name may have come while the task was ending.
                let mut cluster = context.state.lock();
                if cluster.is_own(&host) {
                    cluster.touch(host);
                }
            }
        }
        for host in context.state.lock().take_changed_hosts() {
            let waker = wakers.entry(host).or_insert_with_key(|host| {
                let waker = Arc::<Notify>::default();
                tenders.spawn(
                    context.tenure.bound(Tender::new(context.clone(), host.clone()).run(waker.clone(), turns.clone())),
                );
                waker
            });
            waker.notify_one();
        }
    }
}

/// Looks after one host. What it remembers only saves work; all that matters is on the objects.
struct Tender {
    context: Arc<Context>,
    host: HostId,
    /// Of the claim or node that the fields below are about.
    uid: Name,
    launch_failing_since: Option<Timestamp>,
    /// The instance that has failed the claim, until it is gone.
    discarded: Option<Instance>,
    attempts: Attempts,
    /// When the provider last said that it was still at work on the instance.
    pending_at: Option<Timestamp>,
    /// The emptiness timer's start, which the watch may not have echoed yet.
    empty_since: Option<Timestamp>,
    /// Whether the disruption loop has been told that the node's repair is due.
    is_repair_due: bool,
    termination: terminate::Progress,
}

impl Tender {
    fn new(context: Arc<Context>, host: HostId) -> Self {
        Self {
            context,
            host,
            uid: Name::default(),
            launch_failing_since: None,
            discarded: None,
            attempts: Attempts::default(),
            pending_at: None,
            empty_since: None,
            is_repair_due: false,
            termination: Default::default(),
        }
    }

    async fn run(mut self, changed: Arc<Notify>, turns: Arc<Semaphore>) -> HostId {
        let (mut retry, act) = (Retry::default(), format!("look after {}", self.host));
        changed.notified().await;
        loop {
            let turn = if self.is_in_service() { Some(turns.acquire().await) } else { None };
            self.context.until_synced().await;
            // A step's future is large, and most hosts are between steps.
            let outcome = Box::pin(self.step()).await;
            drop(turn);
            match retry.after(&act, outcome).unwrap_or_else(Next::After) {
                Next::OnChange => changed.notified().await,
                Next::Within(limit) => drop(timeout(limit, changed.notified()).await),
                Next::After(pause) => sleep(pause).await,
                Next::Never => return self.host,
            }
        }
    }

    /// Such a host's steps are routine, and never wait for the provider.
    fn is_in_service(&self) -> bool {
        let HostId::Claim(id) = &self.host else { return false };
        self.context.state.lock().machine(id).is_some_and(|Machine { claim, .. }| {
            claim.instance_id.is_some() && claim.status.initialized.is_done() && claim.deleted_at.is_none()
        })
    }

    async fn step(&mut self) -> anyhow::Result<Next> {
        let (machine, orphan) = {
            let cluster = self.context.state.lock();
            match &self.host {
                HostId::Claim(id) => (cluster.machine(id), None),
                HostId::Node(name) => (None, cluster.orphan(name).cloned()),
            }
        };
        // A new object of the same name must not inherit the end of a drain.
        let uid = machine.as_ref().map(|it| &it.claim.uid).or(orphan.as_ref().map(|node| &node.uid));
        if let Some(uid) = uid.filter(|uid| **uid != self.uid) {
            *self = Self { uid: uid.clone(), ..Self::new(self.context.clone(), self.host.clone()) };
        }
        match (machine, orphan) {
            (Some(machine), _) => self.tend(&machine).await,
            (_, Some(node)) if node.deleting => self.terminate_orphan(&node).await,
            (_, Some(_)) => Ok(Next::OnChange),
            (None, None) => Ok(Next::Never),
        }
    }

    async fn tend(&mut self, machine: &Machine) -> anyhow::Result<Next> {
        let Machine { claim, node, .. } = machine;
        if claim.uid.is_empty() {
            return Ok(Next::OnChange);
        }
        if let Some(next) = self.adopt(machine).await? {
            return Ok(next);
        }
        if self.is_a_copy(claim) {
            return self.save(claim, |claim| claim.instance_id = None).await.map(|()| Next::OnChange);
        }
        if claim.deleted_at.is_some() {
            return self.terminate(machine).await;
        }
        if !claim.finalized {
            self.context.kube.edit_claim(claim, node_edit::add_finalizer).await?;
            return Ok(Next::OnChange);
        }
        if let Some(node) = node.as_ref().filter(|node| node.deleting) {
            match self.context.successor(claim) {
                // The claim moves on once this one is gone. Sooner, it would be left an orphan that ends the instance.
                Some(_) => self.context.kube.edit_node(node, node_edit::remove_finalizer).await?,
                None => self.context.remove(claim, "its node is being deleted").await?,
            }
            return Ok(Next::OnChange);
        }
        if !claim.status.launched.is_done() || claim.status.provider_id.is_none() {
            return self.launch(claim).await;
        }
        let for_health = self.report_health(machine);
        let Some(for_expiry) = self.end_if_useless(machine).await? else { return Ok(Next::OnChange) };
        let next = match node {
            None => self.await_node(claim).await?,
            Some(node) if !claim.status.initialized.is_done() => self.join(claim, node).await?,
            Some(node) => self.maintain(machine, node).await?,
        };
        Ok(next.min(for_health).min(for_expiry))
    }

    /// A claim that was exported, renamed and applied has no status, and still names the instance of the original.
    fn is_a_copy(&self, claim: &Claim) -> bool {
        let is_original =
            |other: &Arc<Claim>| other.instance_id == claim.instance_id && other.status.launched.is_done();
        claim.instance_id.is_some()
            && !claim.status.launched.is_done()
            && self.context.state.lock().claims().any(|other| other.id != claim.id && is_original(other))
    }

    async fn maintain(&mut self, machine: &Machine, node: &Node) -> anyhow::Result<Next> {
        if self.follow_move(&machine.claim, node).await? {
            return Ok(Next::OnChange);
        }
        self.restore_marks(&machine.claim, node).await?;
        self.count_emptiness(machine, node).await?;
        let findings = self.record_findings(machine, node).await?;
        Ok(self.reap_if_due(machine, node).await?.min(findings))
    }

    /// Stores what `change` does to the claim, and with it the claim's current reservations.
    async fn save(&self, claim: &Claim, change: impl FnOnce(&mut Claim)) -> anyhow::Result<()> {
        let mut changed = claim.clone();
        let held = self.context.state.lock().board.reservations(&self.host);
        // Slots that pods trade away change the targets often, and are not worth a write.
        if held.as_ref().map(|held| held.since) != claim.reservations.as_ref().map(|stored| stored.since) {
            changed.reservations = held;
        }
        change(&mut changed);
        if changed == *claim { Ok(()) } else { self.context.kube.update_claim(claim, &changed).await }
    }
}

/// Keeps the time at which the wait began.
fn set_waiting(stage: &mut Condition, reason: &str, message: impl Into<String>) {
    let since = if let Condition::Waiting { since, .. } = stage { *since } else { Timestamp::now() };
    *stage = Condition::Waiting { since, reason: reason.into(), message: message.into() };
}

impl Context {
    /// Starts a claim's termination. `why` completes "it is removed because".
    pub(super) async fn remove(&self, claim: &Claim, why: &str) -> anyhow::Result<()> {
        self.kube.delete_claim(claim).await?;
        info!(claim = %claim.id, node = claim.status.node_name.as_deref(), "removing: {why}");
        self.events.tell(claim, "Removing", why);
        Ok(())
    }

    /// These offerings gave the claim no working instance.
    pub(super) fn note_shortage(&self, claim: &Claim, offerings: &[OfferingId], cause: &str) {
        let (setbacks, now) = (&mut self.state.lock().setbacks, Timestamp::now());
        setbacks.exhaust(offerings, cause, now);
        if let Some(pool) = &claim.pool {
            setbacks.note_shortage(pool, cause.to_owned(), claim.created_at, now);
        }
    }

    /// The claim's node helped no pod, and the pool's next one probably would not either.
    fn note_futile(&self, machine: &Machine, cause: &str) {
        if let Some(pool) = &machine.pool {
            let cause = format!("a launch was futile: {cause}");
            self.events.warn(&**pool, "FutileLaunch", &cause);
            self.state.lock().setbacks.note_futile(&pool.id, cause, machine.claim.created_at, Timestamp::now());
        }
    }

    /// The claim failed in a way that its pool's next one probably would too.
    fn note_failure(&self, claim: &Claim, cause: &str) {
        if let Some(pool) = &claim.pool {
            self.state.lock().setbacks.note_failure(pool, cause.to_owned(), claim.created_at, Timestamp::now());
        }
    }
}
