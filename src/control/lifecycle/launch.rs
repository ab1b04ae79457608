//! From a claim to an instance.

use std::time::Duration;

use itertools::chain;
use jiff::{SignedDuration, Timestamp};
use tracing::{info, warn};

use super::{Next, Tender, set_waiting};
use crate::api::claim::NO_CAPACITY;
use crate::cloud::{self, LaunchRequest, Provider};
use crate::model::{Catalog, Claim, Condition, Effect, Instance, Labels, OfferingId, Shortages, Taint, keys};
use crate::plan;
use crate::state::LAUNCH_FAILED;

/// A planned claim that was refused stays this long for people to read. Its pods have moved on.
const REFUSAL_SHOWN_FOR: SignedDuration = SignedDuration::from_secs(30);
/// After this long without a clear answer, a planned claim makes way for other pools.
const UNANSWERED_LIMIT: SignedDuration = SignedDuration::from_secs(30);
/// A claim that stands alone has no other way to its node, so it is tried again and again.
const STANDALONE_RETRY: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);
const INSUFFICIENT_CAPACITY: &str = "InsufficientCapacity";

enum NoChoice {
    /// With the provider's words.
    Shortage(String),
    Other(String),
}

impl Tender {
    pub(super) async fn launch(&mut self, claim: &Claim) -> anyhow::Result<Next> {
        let settings = &claim.template.settings;
        let (catalog, failure) = {
            let cluster = self.context.state.lock();
            (cluster.claim_catalog(claim).cloned(), cluster.catalog_failure(settings).cloned())
        };
        let Some(catalog) = catalog else {
            if let Some(failure) = failure.filter(|_| claim.instance_id.is_none()) {
                self.report_unanswered(claim, &failure).await?;
            }
            return Ok(Next::Within(POLL));
        };
        if let Some(id) = &claim.instance_id {
            return self.follow(claim, id, &catalog).await;
        }
        if let Condition::Waiting { since, reason, message } = &claim.status.launched
            && reason == LAUNCH_FAILED
            && !claim.candidates.is_empty()
        {
            let due = *since + REFUSAL_SHOWN_FOR;
            if Timestamp::now() >= due {
                self.context.remove(claim, message).await?;
            }
            return Ok(Next::by(due));
        }

        let (candidates, chosen_labels) = match self.choose(claim, &catalog) {
            Ok(choice) => choice,
            Err(NoChoice::Shortage(cause)) => return self.report_shortage(claim, &cause).await,
            Err(NoChoice::Other(why)) => return self.report_failure(claim, &why).await,
        };
        let request = request_for(claim, candidates, &chosen_labels);
        match self.context.provider.launch(&request).await {
            Ok(instance) => {
                info!(claim = %claim.id, instance = %instance.id, "launched {}", instance.offering);
                self.record(claim, instance, &catalog, &chosen_labels).await
            }
            Err(error) => self.handle(error, claim, &request.candidates).await,
        }
    }

    /// What to ask the provider for: the plan's choice, or the cheapest that meet the claim.
    fn choose(&mut self, claim: &Claim, catalog: &Catalog) -> Result<(Vec<OfferingId>, Labels), NoChoice> {
        if !claim.candidates.is_empty() {
            return Ok((claim.candidates.clone(), Labels::new()));
        }
        let fulfil = |exhausted: &Shortages| plan::fulfil(&claim.template, &claim.requests, catalog, exhausted);
        let best = fulfil(&Shortages::new()).map_err(NoChoice::Other)?;
        let mut avoided = self.context.state.lock().setbacks.exhausted(Timestamp::now());
        avoided.extend(self.attempts.failed().clone());
        let why = match fulfil(&avoided) {
            Ok(choice) => return Ok((choice.candidates, choice.labels)),
            Err(_) if self.attempts.begin_next_round(Timestamp::now()) => return self.choose(claim, catalog),
            Err(why) => why,
        };
        let cause = avoided.get(&best.candidates[0]).map_or(why, ToString::to_string);
        // Whoever wrote the claim may give up for good on reading of a shortage.
        Err(if self.attempts.were_all_shortages() { NoChoice::Shortage(cause) } else { NoChoice::Other(cause) })
    }

    async fn handle(&mut self, error: cloud::Error, claim: &Claim, asked: &[OfferingId]) -> anyhow::Result<Next> {
        let (cause, is_planned) = (error.to_string(), !claim.candidates.is_empty());
        match error {
            cloud::Error::InsufficientCapacity(_) => {
                self.context.note_shortage(claim, asked, &cause);
                self.context.events.warn(claim, INSUFFICIENT_CAPACITY, &cause);
                if is_planned {
                    self.context.remove(claim, &cause).await.map(|()| Next::OnChange)
                } else {
                    // Dearer offerings may be left, and the next choice tells.
                    Ok(Next::After(Duration::ZERO))
                }
            }
            cloud::Error::Refused(_) => {
                self.context.note_failure(claim, &cause);
                self.report_failure(claim, &cause).await
            }
            cloud::Error::Unavailable(_) => {
                let now = Timestamp::now();
                let failing_for = now.duration_since(*self.launch_failing_since.get_or_insert(now));
                // If the provider cannot list either, it is away altogether and no other pool would do better.
                if is_planned && failing_for > UNANSWERED_LIMIT && self.find_instance(claim).await?.is_none() {
                    self.context.note_failure(claim, &cause);
                    return self.context.remove(claim, &cause).await.map(|()| Next::OnChange);
                }
                self.report_unanswered(claim, &cause).await?;
                Err(error.into())
            }
        }
    }

    /// The instance of a launch whose answer was lost.
    pub(super) async fn find_instance(&self, claim: &Claim) -> Result<Option<Instance>, cloud::Error> {
        let found = self.context.provider.list().await?.into_iter().find(|instance| instance.is_for(claim));
        Ok(found.map(|instance| self.context.identify(instance)))
    }

    async fn report_unanswered(&self, claim: &Claim, cause: &str) -> anyhow::Result<()> {
        self.save(claim, |claim| set_waiting(&mut claim.status.launched, "ProviderUnavailable", cause)).await
    }

    /// For a claim that stands alone. The launch's message is fixed, so the cause goes into the next condition.
    async fn report_shortage(&self, claim: &Claim, cause: &str) -> anyhow::Result<Next> {
        self.announce_failure(claim, NO_CAPACITY);
        self.save(claim, |claim| {
            set_waiting(&mut claim.status.launched, LAUNCH_FAILED, NO_CAPACITY);
            set_waiting(&mut claim.status.registered, INSUFFICIENT_CAPACITY, cause);
        })
        .await?;
        Ok(Next::After(STANDALONE_RETRY))
    }

    async fn report_failure(&self, claim: &Claim, why: &str) -> anyhow::Result<Next> {
        self.announce_failure(claim, why);
        self.save(claim, |claim| set_waiting(&mut claim.status.launched, LAUNCH_FAILED, why)).await?;
        Ok(if claim.candidates.is_empty() { Next::After(STANDALONE_RETRY) } else { Next::OnChange })
    }

    fn announce_failure(&self, claim: &Claim, why: &str) {
        if self.context.events.warn(claim, LAUNCH_FAILED, why) {
            warn!(claim = %claim.id, "cannot launch: {why}");
        }
    }
}

fn request_for(claim: &Claim, candidates: Vec<OfferingId>, chosen_labels: &Labels) -> LaunchRequest {
    let template = &claim.template;
    let unregistered = Taint::new(keys::UNREGISTERED_TAINT, Effect::NoExecute);
    LaunchRequest {
        token: claim.uid.clone(),
        claim: claim.id.name.clone(),
        settings: template.settings.clone(),
        annotations: template.annotations.clone(),
        labels: chain(chosen_labels.clone(), template.labels.clone()).collect(),
        taints: template.taints.clone(),
        startup_taints: chain(template.startup_taints.clone(), [unregistered]).collect(),
        resources: claim.requests.clone(),
        candidates,
    }
}
