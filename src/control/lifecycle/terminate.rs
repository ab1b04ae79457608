//! What the finalizer waits for: close the node, drain it, let its volumes go, end the instance, and release.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tracing::info;

use super::drain::{Drain, Terms};
use super::{Next, Tender, set_waiting};
use crate::api::node_edit;
use crate::cloud::Provider;
use crate::model::{Claim, Condition, InstanceState, Name, Node};
use crate::plan::disrupt::Cause;
use crate::state::Machine;

/// What a drain waits for happens on other nodes, and gives this one no signal.
const DRAIN_POLL: Duration = Duration::from_millis(250);
const PROVIDER_POLL: Duration = Duration::from_secs(2);
/// How often a drain checks that there is still an instance to drain.
const EXISTENCE_POLL: Duration = Duration::from_secs(5);
/// Kubernetes detaches by force after six minutes.
const DETACH_LIMIT: SignedDuration = SignedDuration::from_mins(6);

/// How far this process has come. Another would find out the same from the objects.
#[derive(Debug, Default)]
pub(super) struct Progress {
    closed: bool,
    /// When the provider last said that the instance exists.
    seen_at: Option<Instant>,
    drained_at: Option<Timestamp>,
    detaching: Option<Name>,
    instance_deleted: bool,
    drain: Drain,
}

impl Tender {
    pub(super) async fn terminate(&mut self, machine: &Machine) -> anyhow::Result<Next> {
        let claim = &machine.claim;
        if !claim.finalized {
            return Ok(Next::OnChange);
        }
        if claim.status.provider_id.is_none()
            && let Some(instance) = self.find_instance(claim).await?
            && (claim.instance_id.is_none() || instance.provider_id.is_some())
        {
            // Stored, so that a node which registers from here on is matched and goes too.
            let note = |claim: &mut Claim| {
                (claim.instance_id, claim.status.provider_id) = (Some(instance.id), instance.provider_id)
            };
            return self.save(claim, note).await.map(|()| Next::OnChange);
        }
        let retirement = claim.template.termination.clone();
        let by_grace_period =
            claim.deleted_at.zip(retirement.grace_period).and_then(|(at, period)| at.checked_add(period).ok());
        let by_repair = self.context.state.lock().repair_deadline(claim).filter(|_| Cause::Unhealthy.has_chosen(claim));
        let terms = Terms {
            deadline: claim.drain_deadline.or(by_grace_period.into_iter().chain(by_repair).min()),
            pace: machine.pace(),
            node_is_dead: machine.is_repairing_dead_node(),
            retirement,
        };
        self.termination.drained_at = self.termination.drained_at.or(claim.status.drained.done_at());

        if let Some(next) = self.take_down(machine.node.as_deref(), claim.instance_id.as_ref(), &terms).await? {
            return self.save(claim, |claim| self.termination.show(claim, &terms)).await.map(|()| next);
        }
        self.context.kube.edit_claim(claim, node_edit::remove_finalizer).await?;
        info!(claim = %claim.id, "terminated");
        let pool = claim.pool.as_ref().map(ToString::to_string).unwrap_or_default();
        let (metrics, tags) = (&self.context.state.metrics, [("nodepool", pool)]);
        metrics.claims_terminated.get_or_create(&tags).inc();
        let took = claim.deleted_at.map_or(0.0, |at| Timestamp::now().duration_since(at).as_secs_f64());
        metrics.claim_termination_seconds.get_or_create(&tags).observe(took);
        Ok(Next::OnChange)
    }

    pub(super) async fn terminate_orphan(&mut self, node: &Node) -> anyhow::Result<Next> {
        // An ID can be used again, and then the instance is not this node's.
        let is_claimed = self.context.state.lock().claims().any(|claim| claim.instance_id == node.instance_id);
        let id = node.instance_id.as_ref().filter(|_| !is_claimed);
        Ok(self.take_down(Some(node), id, &Terms::default()).await?.unwrap_or(Next::OnChange))
    }

    /// `None` once both are gone.
    async fn take_down(
        &mut self,
        node: Option<&Node>,
        id: Option<&Name>,
        terms: &Terms,
    ) -> anyhow::Result<Option<Next>> {
        let context = self.context.clone();
        // Asked first, so that the node is left alone if the provider says that the instance is somebody else's.
        let exists = match id {
            Some(id) => self.termination.instance_deleted || self.still_exists(id).await?,
            None => false,
        };
        if let Some(node) = node.filter(|_| !self.termination.closed) {
            let close = |node: &mut _| {
                node_edit::add_finalizer(node);
                node_edit::begin_drain(node, terms.retirement.taint.as_ref());
            };
            context.kube.edit_node(node, close).await?;
            context.kube.delete_node(node).await?;
            self.termination.closed = true;
        }
        // Without an instance no pod can stop in good order, so there is nothing to drain.
        if let Some(id) = id.filter(|_| exists) {
            if !self.termination.instance_deleted {
                if let Some(node) = node
                    && !self.vacate(node, terms).await?
                {
                    return Ok(Some(Next::Within(DRAIN_POLL)));
                }
                context.provider.delete(id).await?;
                self.termination.instance_deleted = true;
            }
            if let Some(instance) = context.provider.get(id).await? {
                // A deletion that was accepted can still fail.
                if instance.state != InstanceState::Terminating {
                    context.provider.delete(id).await?;
                }
                return Ok(Some(Next::After(PROVIDER_POLL)));
            }
        }
        if let Some(id) = id {
            context.remove_labelled_nodes(id).await?;
        }
        if let Some(node) = node {
            context.kube.edit_node(node, node_edit::remove_finalizer).await?;
        }
        Ok(None)
    }

    async fn still_exists(&mut self, id: &str) -> anyhow::Result<bool> {
        if self.termination.seen_at.is_none_or(|at| at.elapsed() > EXISTENCE_POLL) {
            self.termination.seen_at = self.context.provider.get(id).await?.map(|_| Instant::now());
        }
        Ok(self.termination.seen_at.is_some())
    }

    /// Returns whether the pods and their volumes have left, or the time for that is up.
    async fn vacate(&mut self, node: &Node, terms: &Terms) -> anyhow::Result<bool> {
        if self.termination.detaching.is_none() && !self.termination.drain.advance(&self.context, node, terms).await? {
            return Ok(false);
        }
        let now = Timestamp::now();
        let drained_at = *self.termination.drained_at.get_or_insert(now);
        let limit = terms.deadline.unwrap_or(drained_at + DETACH_LIMIT);
        let was_detaching = self.termination.detaching.is_some();
        self.termination.detaching =
            self.context.state.lock().detaching_volume(&node.name).filter(|_| now < limit && !terms.node_is_dead);
        // After a wait, the pods are looked at once more.
        Ok(self.termination.detaching.is_none() && !was_detaching)
    }
}

impl Progress {
    fn show(&self, claim: &mut Claim, terms: &Terms) {
        let finish = |stage: &mut Condition| *stage = Condition::Done(stage.done_at().unwrap_or_else(Timestamp::now));
        claim.drain_deadline = claim.drain_deadline.or(terms.deadline);
        let status = &mut claim.status;
        if self.drained_at.is_some() || self.instance_deleted {
            finish(&mut status.drained);
        } else {
            set_waiting(
                &mut status.drained,
                "Draining",
                self.drain.obstacle.as_deref().unwrap_or("pods are still on the node"),
            );
        }
        if let Some(volume) = &self.detaching {
            set_waiting(
                &mut status.volumes_detached,
                "AwaitingVolumeDetachment",
                format!("volume {volume} is still attached"),
            );
        } else if self.instance_deleted {
            finish(&mut status.volumes_detached);
            finish(&mut status.instance_terminating);
        }
    }
}
