//! From an instance to its provider ID. That can take minutes, and the instance may fail meanwhile.

use std::time::Duration;

use itertools::chain;
use jiff::Timestamp;
use tracing::warn;

use super::{Next, Tender, set_waiting};
use crate::cloud::Provider;
use crate::model::{Catalog, Claim, Condition, Instance, InstanceState, Labels};
use crate::state::LAUNCH_FAILED;

const POLL: Duration = Duration::from_secs(1);

impl Tender {
    pub(super) async fn follow(&mut self, claim: &Claim, id: &str, catalog: &Catalog) -> anyhow::Result<Next> {
        match self.context.provider.get(id).await? {
            Some(instance) if claim.is_retryable() && !instance.state.is_viable() => {
                self.discard(claim, instance).await
            }
            Some(instance) => self.record(claim, instance, catalog, &Labels::new()).await,
            None if claim.is_retryable() => self.start_over(claim, id).await,
            // The collector knows how long an instance may take to show.
            None => self.save(claim, mark_launched).await.map(|()| Next::After(POLL)),
        }
    }

    pub(super) async fn record(
        &mut self,
        claim: &Claim,
        instance: Instance,
        catalog: &Catalog,
        chosen: &Labels,
    ) -> anyhow::Result<Next> {
        let is_pending = instance.state == InstanceState::Pending;
        self.pending_at = is_pending.then(Timestamp::now).or(self.pending_at);
        // An instance can fail though its node has come, so the trial lasts as long as the provider's work.
        let Instance { id, provider_id, offering, .. } =
            if is_pending && claim.is_retryable() { instance } else { self.context.identify(instance) };
        let (listed, is_identified) = (catalog.find(&offering), provider_id.is_some());
        self.save(claim, |claim| {
            claim.instance_id = Some(id);
            claim.status.provider_id = provider_id.or(claim.status.provider_id.take());
            let own = chain(chosen.clone(), std::mem::take(&mut claim.template.labels));
            // A label is a requirement, and so would tie the next launch to this offering.
            (claim.template.labels, claim.candidates) = if claim.is_retryable() {
                (own.collect(), vec![offering.clone()])
            } else {
                let providers = listed.map(|(instance_type, offering)| instance_type.node_labels(offering));
                (chain!(providers.unwrap_or_default(), own, offering.labels()).collect(), Vec::new())
            };
            if let Some((instance_type, _)) = listed {
                claim.status.capacity = instance_type.capacity.clone();
                claim.status.allocatable = instance_type.allocatable.clone();
            }
            mark_launched(claim);
        })
        .await?;
        if is_identified {
            return Ok(Next::OnChange);
        }
        self.time_registration(claim).await.map(|_| Next::After(POLL))
    }

    /// Ends an instance that will give the claim no node.
    async fn discard(&mut self, claim: &Claim, instance: Instance) -> anyhow::Result<Next> {
        if instance.state != InstanceState::Terminating {
            let why = instance.trouble();
            if self.context.events.warn(claim, LAUNCH_FAILED, &why) {
                warn!(claim = %claim.id, "{} is given up: {why}", instance.offering);
            }
            self.save(claim, |claim| set_waiting(&mut claim.status.launched, LAUNCH_FAILED, why)).await?;
            self.context.provider.delete(&instance.id).await?;
            self.discarded = Some(instance);
        }
        Ok(Next::After(POLL))
    }

    /// Safe also if the instance only does not show yet, since the token gives it again.
    async fn start_over(&mut self, claim: &Claim, id: &str) -> anyhow::Result<Next> {
        // From now, as the deletion may have taken longer than an offering is avoided.
        if let Some(discarded) = self.discarded.take() {
            self.attempts.note(&discarded, Timestamp::now());
            if discarded.may_show_shortage() {
                self.context.note_shortage(claim, std::slice::from_ref(&discarded.offering), &discarded.trouble());
            }
        }
        self.context.remove_labelled_nodes(id).await?;
        self.save(claim, |claim| {
            (claim.instance_id, claim.candidates) = (None, Vec::new());
            (claim.status.capacity, claim.status.allocatable) = Default::default();
        })
        .await?;
        Ok(Next::OnChange)
    }
}

fn mark_launched(claim: &mut Claim) {
    if !claim.status.launched.is_done() {
        claim.status.launched = Condition::Done(Timestamp::now());
        for stage in [&mut claim.status.registered, &mut claim.status.initialized] {
            set_waiting(stage, "NodeNotFound", "the node has not registered yet");
        }
    }
}
