//! From a claim's candidates to one instance.

use std::time::Instant;

use futures::FutureExt;
use futures::future::try_join_all;
use jiff::Timestamp;

use super::AwsProvider;
use crate::cloud::aws::fault::{self, Cause, Fault};
use crate::cloud::aws::fleet::{self, Answer, Place, Request};
use crate::cloud::aws::instances::Described;
use crate::cloud::aws::template::PREFIX;
use crate::cloud::{Error, LaunchRequest, refusal};
use crate::model::Instance;

impl AwsProvider {
    pub(super) async fn launch_anew(&self, request: &LaunchRequest) -> Result<Instance, Error> {
        let order = self.order(request).await?;
        let class_name = request.settings.class.as_ref().map_or("", |class| &class.name);
        self.profiles.ensure(class_name, &order.class, &order.resolved.findings).await?;
        let mut shortage =
            Error::InsufficientCapacity("the class has no image, reservation or free subnet for any candidate".into());
        for round in fleet::rounds(&request.candidates) {
            let shortages = self.memory.lock().shortages.clone();
            let Some((fleet, templates)) = order.fleet(&round, &shortages).map_err(refusal)? else { continue };
            try_join_all(templates.iter().map(|(name, template)| self.templates.ensure(name, template))).await?;
            match self.request_fleet(&request.token, fleet).boxed().await {
                Err(error @ Error::InsufficientCapacity(_)) => shortage = error,
                outcome => return outcome,
            }
        }
        Err(shortage)
    }

    async fn request_fleet(&self, uid: &str, mut fleet: Request) -> Result<Instance, Error> {
        let answer = loop {
            fleet.client_token = self.memory.lock().tokens.current(uid, Instant::now());
            let outcome = self.sdk.create_fleet(&fleet).await;
            if !self.memory.lock().tokens.note(uid, &outcome, Instant::now()) {
                break outcome
                    .unwrap_or_else(|fault| Answer { instance: None, errors: vec![(fault, Place::default())] });
            }
        };
        for (fault, place) in &answer.errors {
            let shortages = &mut self.memory.lock().shortages;
            fleet.choices_at(place).for_each(|choice| shortages.note(fault.cause(), choice, Instant::now()));
        }
        let Some((id, place)) = &answer.instance else {
            let faults = answer.errors.into_iter().map(|(fault, _)| self.excuse(fault, &fleet));
            return Err(fault::verdict(faults));
        };
        // If the answer leaves the zone open, the next attempt finds the instance by its tag.
        let chosen: Vec<_> = fleet.choices_at(place).collect();
        let [choice] = chosen[..] else { return Err(Error::Busy(format!("EC2 does not say what {id} is"))) };
        let launched = Described {
            id: id.into(),
            launched_at: Timestamp::now(),
            offering: choice.offering.clone(),
            image: choice.image.clone(),
            tags: fleet.tags.clone(),
            ..Described::default()
        };
        let instance = launched.to_model();
        self.memory.lock().sightings.launched(&instance, Instant::now());
        Ok(instance)
    }

    /// Marks as passing a refusal that the next attempt will not meet.
    fn excuse(&self, fault: Fault, fleet: &Request) -> Fault {
        let is_passing = match fault.cause() {
            Cause::TemplateGone if fleet.choices.iter().all(|choice| choice.template.starts_with(PREFIX)) => {
                fleet.choices.iter().for_each(|choice| self.templates.note_gone(&choice.template));
                true
            }
            Cause::Refusal => {
                fault.message.to_lowercase().contains("instance profile") && self.profiles.may_be_unknown_to_ec2()
            }
            _ => false,
        };
        Fault { is_passing: fault.is_passing || is_passing, ..fault }
    }
}
