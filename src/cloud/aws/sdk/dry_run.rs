//! Calls that EC2 only checks, and does not carry out.

use aws_sdk_ec2::types::{IamInstanceProfileSpecification, ResourceType};

use super::{Sdk, fault, tagged, unless};
use crate::cloud::aws::fault::{CREATE_FLEET, Fault};
use crate::cloud::aws::fleet::{Choice, Request};
use crate::cloud::aws::instances::Tags;
use crate::cloud::aws::template::Template;

/// EC2 answers with an error even if the call would have succeeded.
fn verdict<T>(answer: Result<T, Fault>) -> Result<(), Fault> {
    unless(answer, &["DryRunOperation"]).map(drop)
}

impl Sdk {
    pub async fn may_create_template(&self, name: &str, template: &Template) -> Result<(), Fault> {
        verdict(
            self.template_call(name, template).dry_run(true).send().await.map_err(fault("ec2:CreateLaunchTemplate")),
        )
    }

    /// A fleet runs its instances with the caller's rights, which the dry run of a fleet does not check.
    pub async fn may_run_instance(&self, choice: &Choice, template: &Template, tags: &Tags) -> Result<(), Fault> {
        let kinds = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface];
        let profile = |name| IamInstanceProfileSpecification::builder().name(name).build();
        let call = self.ec2.run_instances().dry_run(true).min_count(1).max_count(1);
        let call = call
            .image_id(&template.image)
            .instance_type(choice.offering.instance_type.as_str().into())
            .subnet_id(&choice.subnet)
            .set_security_group_ids(Some(template.security_groups.clone()))
            .set_iam_instance_profile(template.instance_profile.as_ref().map(profile))
            .set_tag_specifications(Some(kinds.map(|kind| tagged(kind, tags)).into()));
        verdict(call.send().await.map_err(fault("ec2:RunInstances")))
    }

    pub async fn may_create_fleet(&self, request: &Request) -> Result<(), Fault> {
        verdict(self.fleet_call(request).dry_run(true).send().await.map_err(fault(CREATE_FLEET)))
    }

    pub async fn may_terminate(&self, id: &str) -> Result<(), Fault> {
        let call = self.ec2.terminate_instances().instance_ids(id).dry_run(true);
        verdict(call.send().await.map_err(fault("ec2:TerminateInstances")))
    }
}
