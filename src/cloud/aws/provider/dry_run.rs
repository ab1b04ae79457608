//! Checks the rights that a launch and a termination need, and changes nothing.

use futures::FutureExt;

use super::AwsProvider;
use super::order::Order;
use crate::cloud::aws::fleet::{Request, Shortages};
use crate::cloud::aws::keys as aws;
use crate::cloud::aws::template::Template;
use crate::cloud::{Error, LaunchRequest, refusal};
use crate::model::keys;

impl AwsProvider {
    /// Returns what could not be checked, and what is missing without being an error.
    pub(super) async fn check_rights(&self, request: &LaunchRequest) -> Result<Vec<String>, Error> {
        let order = self.order(request).await?;
        let round: Vec<_> = request.candidates.iter().take(1).collect();
        let fleet = order.fleet(&round, &Shortages::default()).map_err(refusal)?;
        let (fleet, templates) =
            fleet.ok_or_else(|| Error::Refused("its class has no subnet with a free address".into()))?;
        let mut notes = Vec::new();
        match templates.into_iter().next() {
            Some((name, template)) => {
                self.sdk.may_create_template(&name, &template).boxed().await?;
                notes.extend(self.check_instance(&order, &fleet, template).boxed().await?);
                notes.extend(self.check_fleet(fleet).boxed().await?);
            }
            None => self.sdk.may_create_fleet(&fleet).boxed().await?,
        }
        match self.own_instances(None).await?.first() {
            Some(instance) => self.sdk.may_terminate(&instance.id).boxed().await?,
            None => notes.push("there is no instance on which to check ec2:TerminateInstances".into()),
        }
        match &self.config.interruption_queue {
            Some(name) => drop(self.sdk.queue_url(name).await?),
            None => notes.push("there is no --interruption-queue, so an interrupted node would not be drained".into()),
        }
        Ok(notes)
    }

    async fn check_instance(
        &self,
        order: &Order<'_>,
        fleet: &Request,
        mut template: Template,
    ) -> Result<Option<String>, Error> {
        let mut note = None;
        if let Some(role) = self.profiles.role_of_own_profile(&order.class, &order.resolved.findings)
            && self.sdk.profile(&self.profiles.own_name(role)).await?.is_none()
        {
            template.instance_profile = None;
            note =
                Some(format!("Tenon would make an instance profile for role {role}, and IAM has no dry run for that"));
        }
        self.sdk.may_run_instance(&fleet.choices[0], &template, &fleet.tags).await?;
        Ok(note)
    }

    /// A fleet needs a launch template that exists, so one of the cluster's stands in for Tenon's.
    async fn check_fleet(&self, mut fleet: Request) -> Result<Option<String>, Error> {
        let pool_tag = if fleet.tags.contains_key(keys::NODE_POOL) { keys::NODE_POOL } else { keys::PROVISIONER_NAME };
        let of_a_pool = ("tag-key".into(), vec![pool_tag.into()]);
        let ours =
            vec![(format!("tag:{}", aws::cluster_tag(&self.config.cluster)), vec![aws::OWNED.into()]), of_a_pool];
        let Some((name, _)) = self.sdk.templates(&ours).await?.pop() else {
            return Ok(Some("there is no launch template with which to check ec2:CreateFleet".into()));
        };
        fleet.choices[0].template = name;
        self.sdk.may_create_fleet(&fleet).await?;
        Ok(None)
    }
}
