//! What a class refers to, and the cluster that its nodes join.

use aws_sdk_ec2::types::{CapacityReservation, CapacityReservationTenancy};
use jiff::Timestamp;

use super::{PAGE_SIZE, Sdk, fault, from_tags, text, to_filters, unless};
use crate::api::ec2::{
    Filters, PlacementGroup, PlacementGroupSelector, Reservation, ReservationSelector, SecurityGroup, Subnet,
};
use crate::cloud::aws::fault::Fault;
use crate::cloud::aws::images::Described;
use crate::cloud::aws::reservations::Listed;
use crate::cloud::aws::user_data::Cluster;

impl Sdk {
    /// Each with its free addresses.
    pub async fn subnets(&self, filters: &Filters) -> Result<Vec<(Subnet, i32)>, Fault> {
        let pages = self.ec2.describe_subnets().set_filters(to_filters(filters)).into_paginator().page_size(PAGE_SIZE);
        let subnets = pages.items().send().try_collect().await.map_err(fault("ec2:DescribeSubnets"))?;
        let subnets = subnets.iter().map(|it| {
            let (zone, zone_id) = (text(it.availability_zone()), text(it.availability_zone_id()));
            let gives_public_addresses = it.map_public_ip_on_launch() == Some(true);
            (
                Subnet { id: text(it.subnet_id()), zone, zone_id, gives_public_addresses },
                it.available_ip_address_count().unwrap_or(0),
            )
        });
        Ok(subnets.collect())
    }

    pub async fn security_groups(&self, filters: &Filters) -> Result<Vec<SecurityGroup>, Fault> {
        let pages = self.ec2.describe_security_groups().set_filters(to_filters(filters)).into_paginator();
        let groups = pages.page_size(PAGE_SIZE).items().send().try_collect().await;
        let groups = groups.map_err(fault("ec2:DescribeSecurityGroups"))?;
        Ok(groups.iter().map(|it| SecurityGroup { id: text(it.group_id()), name: text(it.group_name()) }).collect())
    }

    /// Those that can be launched.
    pub async fn images(&self, filters: &Filters, owners: &[String]) -> Result<Vec<Described>, Fault> {
        let mut filters = filters.clone();
        filters.push(("state".into(), vec!["available".into()]));
        let call = self.ec2.describe_images().set_filters(to_filters(&filters)).include_deprecated(true);
        let pages =
            call.set_owners((!owners.is_empty()).then(|| owners.to_vec())).into_paginator().page_size(PAGE_SIZE);
        let images = pages.items().send().try_collect().await.map_err(fault("ec2:DescribeImages"))?;
        let has_passed = |time: &str| time.parse().is_ok_and(|time: Timestamp| time < Timestamp::now());
        let images = images.iter().map(|it| Described {
            id: text(it.image_id()),
            name: text(it.name()),
            architecture: text(it.architecture().map(|it| it.as_str())),
            created: text(it.creation_date()),
            deprecated: it.deprecation_time().is_some_and(has_passed),
            tags: from_tags(it.tags()),
        });
        Ok(images.collect())
    }

    /// Those that are active.
    pub async fn reservations(&self, selector: &ReservationSelector) -> Result<Vec<Listed>, Fault> {
        let (ids, mut filters) = match selector {
            ReservationSelector::Id(id) => (Some(vec![id.clone()]), Filters::new()),
            ReservationSelector::Search(filters) => (None, filters.clone()),
        };
        filters.push(("state".into(), vec!["active".into()]));
        let call = self.ec2.describe_capacity_reservations().set_capacity_reservation_ids(ids);
        let found = call.set_filters(to_filters(&filters)).into_paginator().items().send().try_collect().await;
        // One that has ended is forgotten after a while.
        let found = unless(
            found.map_err(fault("ec2:DescribeCapacityReservations")),
            &["InvalidCapacityReservationId.NotFound"],
        )?;
        Ok(found.iter().flatten().map(listed).collect())
    }

    /// With its name, by which its instances are found. `None` if there is no such group that is available.
    pub async fn placement_group(
        &self,
        selector: &PlacementGroupSelector,
    ) -> Result<Option<(PlacementGroup, String)>, Fault> {
        let call = self
            .ec2
            .describe_placement_groups()
            .set_filters(to_filters(&vec![("state".into(), vec!["available".into()])]));
        let call = call.set_group_names(selector.name.clone().map(|name| vec![name]));
        let answer = call.set_group_ids(selector.id.clone().map(|id| vec![id])).send().await;
        let answer = unless(answer.map_err(fault("ec2:DescribePlacementGroups")), &["InvalidPlacementGroup.Unknown"])?;
        Ok(answer.as_ref().and_then(|answer| answer.placement_groups().first()).map(|it| {
            let strategy = text(it.strategy().map(|it| it.as_str()));
            (PlacementGroup { id: text(it.group_id()), strategy, zone: None }, text(it.group_name()))
        }))
    }

    pub async fn parameter(&self, name: &str) -> Result<Option<String>, Fault> {
        let answer = self.ssm.get_parameter().name(name).send().await.map_err(fault("ssm:GetParameter"));
        Ok(unless(answer, &["ParameterNotFound"])?.and_then(|answer| answer.parameter?.value))
    }

    /// `None` if EKS has no such cluster, or it is still being made.
    pub async fn cluster(&self, name: &str) -> Result<Option<Cluster>, Fault> {
        let answer = self.eks.describe_cluster().name(name).send().await.map_err(fault("eks:DescribeCluster"));
        Ok(unless(answer, &["ResourceNotFoundException"])?.and_then(|answer| {
            let cluster = answer.cluster?;
            let network = cluster.kubernetes_network_config;
            Some(Cluster {
                name: name.to_owned(),
                endpoint: cluster.endpoint?,
                authority: cluster.certificate_authority?.data?,
                service_range: network.and_then(|it| it.service_ipv6_cidr.or(it.service_ipv4_cidr)),
                dns_service: None,
                version: cluster.version?,
            })
        }))
    }
}

fn listed(it: &CapacityReservation) -> Listed {
    let count = |instances: Option<i32>| instances.and_then(|count| count.try_into().ok()).unwrap_or(0);
    let reservation = Reservation {
        id: text(it.capacity_reservation_id()),
        instance_type: text(it.instance_type()),
        availability_zone: text(it.availability_zone()),
        owner_id: text(it.owner_id()),
        instance_match_criteria: text(it.instance_match_criteria().map(|it| it.as_str())),
        reservation_type: it.reservation_type().map_or("default", |it| it.as_str()).to_owned(),
        interruptible: it.interruptible() == Some(true),
        end_time: it.end_date().and_then(|end| Timestamp::from_second(end.secs()).ok()),
        state: text(it.state().map(|it| it.as_str())),
        is_dedicated: it.tenancy() == Some(&CapacityReservationTenancy::Dedicated),
        count: count(it.available_instance_count()),
    };
    Listed { reservation, total: count(it.total_instance_count()) }
}
