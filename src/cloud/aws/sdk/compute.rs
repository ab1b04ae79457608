//! Launch templates, fleets and instances.

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::operation::create_launch_template::builders::CreateLaunchTemplateFluentBuilder;
use aws_sdk_ec2::types::{
    self as ec2, CapacityReservationPreference, DefaultTargetCapacityType, FleetLaunchTemplateConfigRequest,
    FleetLaunchTemplateOverridesRequest, FleetLaunchTemplateSpecificationRequest, FleetOnDemandAllocationStrategy,
    FleetReservationType, FleetType, InstanceLifecycleType, LaunchTemplateAndOverridesResponse, OnDemandOptionsRequest,
    ReservedCapacityOptionsRequest, ResourceType, SpotAllocationStrategy, SpotOptionsRequest,
    TargetCapacitySpecificationRequest,
};
use itertools::Itertools;
use jiff::Timestamp;

use super::{PAGE_SIZE, Sdk, fault, from_tags, launch_template, tagged, text, timestamp, to_filters, unless};
use crate::api::ec2::Filters;
use crate::cloud::aws::fault::{CREATE_FLEET, Fault};
use crate::cloud::aws::fleet::{Answer, Market, Place, Request};
use crate::cloud::aws::instances::Described;
use crate::cloud::aws::template::Template;
use crate::model::{Name, OfferingId, keys};

const TEMPLATE_PAGE_SIZE: i32 = 200;

impl Sdk {
    /// Succeeds if it exists.
    pub async fn create_template(&self, name: &str, template: &Template) -> Result<(), Fault> {
        self.pace.templates.acquire_one().await;
        let answer = self.template_call(name, template).send().await.map_err(fault("ec2:CreateLaunchTemplate"));
        unless(answer, &["InvalidLaunchTemplateName.AlreadyExistsException"]).map(drop)
    }

    pub(super) fn template_call(&self, name: &str, template: &Template) -> CreateLaunchTemplateFluentBuilder {
        let call = self.ec2.create_launch_template().launch_template_name(name);
        let call = call.launch_template_data(launch_template::data(template));
        call.tag_specifications(tagged(ResourceType::LaunchTemplate, &template.tags))
    }

    /// Each name with the time of creation.
    pub async fn templates(&self, filters: &Filters) -> Result<Vec<(String, Timestamp)>, Fault> {
        let pages = self.ec2.describe_launch_templates().set_filters(to_filters(filters)).into_paginator();
        let templates = pages.page_size(TEMPLATE_PAGE_SIZE).items().send().try_collect().await;
        let templates = templates.map_err(fault("ec2:DescribeLaunchTemplates"))?;
        Ok(templates.iter().map(|it| (text(it.launch_template_name()), timestamp(it.create_time()))).collect())
    }

    pub async fn delete_template(&self, name: &str) -> Result<(), Fault> {
        let answer = self.ec2.delete_launch_template().launch_template_name(name).send().await;
        unless(answer.map_err(fault("ec2:DeleteLaunchTemplate")), &["InvalidLaunchTemplateName.NotFoundException"])
            .map(drop)
    }

    pub(super) fn fleet_call(&self, request: &Request) -> CreateFleetFluentBuilder {
        let call = self.ec2.create_fleet().r#type(FleetType::Instant).client_token(&request.client_token);
        let (call, capacity_type) = match request.market {
            Market::Spot => {
                let options =
                    SpotOptionsRequest::builder().allocation_strategy(SpotAllocationStrategy::PriceCapacityOptimized);
                (call.spot_options(options.build()), DefaultTargetCapacityType::Spot)
            }
            Market::OnDemand => {
                let options =
                    OnDemandOptionsRequest::builder().allocation_strategy(FleetOnDemandAllocationStrategy::Prioritized);
                (call.on_demand_options(options.build()), DefaultTargetCapacityType::OnDemand)
            }
            Market::CapacityBlock => (call, DefaultTargetCapacityType::CapacityBlock),
            Market::InterruptibleReservation => {
                let options = ReservedCapacityOptionsRequest::builder()
                    .reservation_types(FleetReservationType::InterruptibleCapacityReservation);
                (call.reserved_capacity_options(options.build()), DefaultTargetCapacityType::ReservedCapacity)
            }
        };
        let target = TargetCapacitySpecificationRequest::builder().total_target_capacity(1);
        let kinds = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface, ResourceType::Fleet];
        call.target_capacity_specification(target.default_target_capacity_type(capacity_type).build())
            .set_tag_specifications(Some(kinds.map(|kind| tagged(kind, &request.tags)).into()))
            .set_launch_template_configs(Some(fleet_configs(request)))
            .set_context(request.context.clone())
    }

    pub async fn create_fleet(&self, request: &Request) -> Result<Answer, Fault> {
        self.pace.fleets.acquire_one().await;
        let answer = self.fleet_call(request).send().await.map_err(fault(CREATE_FLEET))?;
        let instance = answer.instances().iter().find_map(|it| {
            let echoed = place(it.launch_template_and_overrides());
            let place = Place {
                instance_type: it.instance_type().map(|it| it.as_str().to_owned()).or(echoed.instance_type),
                subnet: echoed.subnet.or_else(|| it.subnet_id().map(str::to_owned)),
            };
            Some((it.instance_ids().first()?.clone(), place))
        });
        let errors = answer.errors().iter().map(|it| {
            let (code, message) = (text(it.error_code()), text(it.error_message()));
            (
                Fault { action: CREATE_FLEET, code, message, is_passing: false },
                place(it.launch_template_and_overrides()),
            )
        });
        Ok(Answer { instance, errors: errors.collect() })
    }

    pub async fn instances(&self, filters: &Filters) -> Result<Vec<Described>, Fault> {
        let pages =
            self.ec2.describe_instances().set_filters(to_filters(filters)).into_paginator().page_size(PAGE_SIZE);
        let reservations = pages.items().send().try_collect().await.map_err(fault("ec2:DescribeInstances"))?;
        Ok(reservations.iter().flat_map(|it| it.instances()).map(described).collect())
    }

    /// The same, for the lookup that each launch makes.
    pub async fn instances_of_claim(&self, filters: &Filters) -> Result<Vec<Described>, Fault> {
        self.pace.lookups_by_token.acquire_one().await;
        self.instances(filters).await
    }

    pub async fn instance(&self, id: &str) -> Result<Option<Described>, Fault> {
        self.pace.lookups_by_id.acquire_one().await;
        Ok(self.instances(&vec![("instance-id".into(), vec![id.to_owned()])]).await?.pop())
    }

    /// Whether EC2 knew the instance.
    pub async fn terminate(&self, id: &str) -> Result<bool, Fault> {
        self.pace.terminations.acquire_one().await;
        let answer = self.ec2.terminate_instances().instance_ids(id).send().await;
        Ok(unless(answer.map_err(fault("ec2:TerminateInstances")), &["InvalidInstanceID.NotFound"])?.is_some())
    }
}

fn fleet_configs(request: &Request) -> Vec<FleetLaunchTemplateConfigRequest> {
    let config = |template: &String| {
        let ranked = request.choices.iter().zip(0_u32..).filter(|(choice, _)| choice.template == *template);
        let overrides = ranked.map(|(choice, rank)| {
            FleetLaunchTemplateOverridesRequest::builder()
                .instance_type(choice.offering.instance_type.as_str().into())
                .subnet_id(&choice.subnet)
                .set_priority((request.market == Market::OnDemand).then_some(rank.into()))
                .build()
        });
        let named =
            FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(template).version("$Latest");
        let config = FleetLaunchTemplateConfigRequest::builder().launch_template_specification(named.build());
        config.set_overrides(Some(overrides.collect())).build()
    };
    request.choices.iter().map(|choice| &choice.template).unique().map(config).collect()
}

fn place(echo: Option<&LaunchTemplateAndOverridesResponse>) -> Place {
    let overrides = echo.and_then(|echo| echo.overrides());
    Place {
        instance_type: overrides.and_then(|it| it.instance_type()).map(|it| it.as_str().to_owned()),
        subnet: overrides.and_then(|it| it.subnet_id()).map(str::to_owned),
    }
}

fn described(instance: &ec2::Instance) -> Described {
    let is_spot = instance.instance_lifecycle() == Some(&InstanceLifecycleType::Spot);
    // An instance that EC2 has matched to an open reservation by itself is not counted against that.
    let preference = instance.capacity_reservation_specification().and_then(|it| it.capacity_reservation_preference());
    let is_targeted = preference == Some(&CapacityReservationPreference::CapacityReservationsOnly);
    let reservation = instance.capacity_reservation_id().filter(|_| is_targeted).map(Name::from);
    let capacity_type = match reservation {
        Some(_) => keys::RESERVED,
        None if is_spot => keys::SPOT,
        None => keys::ON_DEMAND,
    };
    Described {
        id: text(instance.instance_id()).into(),
        state: text(instance.state().and_then(|state| state.name()).map(|name| name.as_str())),
        launched_at: timestamp(instance.launch_time()),
        offering: OfferingId {
            instance_type: text(instance.instance_type().map(|it| it.as_str())).into(),
            zone: text(instance.placement().and_then(|it| it.availability_zone())).into(),
            capacity_type: capacity_type.into(),
            reservation,
        },
        image: text(instance.image_id()),
        subnet: text(instance.subnet_id()),
        security_groups: instance.security_groups().iter().map(|group| text(group.group_id())).collect(),
        profile_arn: text(instance.iam_instance_profile().and_then(|profile| profile.arn())),
        tags: from_tags(instance.tags()),
    }
}
