//! A launch template in EC2's terms.

use aws_sdk_ec2::types::{
    CapacityReservationPreference, CapacityReservationTarget, ConnectionTrackingSpecificationRequest,
    LaunchTemplateBlockDeviceMappingRequest, LaunchTemplateCapacityReservationSpecificationRequest,
    LaunchTemplateCpuOptionsRequest, LaunchTemplateEbsBlockDeviceRequest,
    LaunchTemplateIamInstanceProfileSpecificationRequest, LaunchTemplateInstanceMarketOptionsRequest,
    LaunchTemplateInstanceMetadataOptionsRequest,
    LaunchTemplateInstanceNetworkInterfaceSpecificationRequest as InterfaceRequest, LaunchTemplatePlacementRequest,
    LaunchTemplateTagSpecificationRequest, LaunchTemplatesMonitoringRequest, MarketType,
    NestedVirtualizationSpecification, RequestLaunchTemplateData, ResourceType, Tenancy,
};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::to_tags;
use crate::api::ec2::{ConnectionTracking, Disk, InterfaceType, Switch};
use crate::cloud::aws::fleet::Market;
use crate::cloud::aws::template::{Placement, ReservationUse, Template};

const EFA_ONLY: &str = "efa-only";

pub(super) fn data(template: &Template) -> RequestLaunchTemplateData {
    let metadata = LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .set_http_endpoint(template.metadata.http_endpoint.as_deref().map(Into::into))
        .set_http_protocol_ipv6(template.metadata.http_protocol_ipv6.as_deref().map(Into::into))
        .set_http_put_response_hop_limit(template.metadata.http_put_response_hop_limit)
        .set_http_tokens(template.metadata.http_tokens.as_deref().map(Into::into))
        // Where an account's default turns this on, EC2 refuses tag keys that have a slash.
        .instance_metadata_tags("disabled".into());
    let profile =
        LaunchTemplateIamInstanceProfileSpecificationRequest::builder().set_name(template.instance_profile.clone());
    // A fleet cannot tag its spot requests.
    let spot_tags = LaunchTemplateTagSpecificationRequest::builder().resource_type(ResourceType::SpotInstancesRequest);
    let interfaces = interfaces(template);
    RequestLaunchTemplateData::builder()
        .image_id(&template.image)
        .set_user_data((!template.user_data.is_empty()).then(|| BASE64_STANDARD.encode(&template.user_data)))
        .iam_instance_profile(profile.build())
        .set_block_device_mappings(
            (!template.disks.is_empty()).then(|| template.disks.iter().map(block_device).collect()),
        )
        .metadata_options(metadata.build())
        .monitoring(LaunchTemplatesMonitoringRequest::builder().enabled(template.detailed_monitoring).build())
        .set_tag_specifications(
            (template.market == Market::Spot).then(|| vec![spot_tags.set_tags(to_tags(&template.tags)).build()]),
        )
        .set_placement(placement(&template.placement))
        .set_cpu_options(template.options.nested_virtualization.map(cpu_options))
        .set_capacity_reservation_specification(reservation(&template.reservation))
        .set_instance_market_options(market_options(template.market))
        // With interfaces, EC2 takes the groups only on them.
        .set_security_group_ids(interfaces.is_none().then(|| template.security_groups.clone()))
        .set_network_interfaces(interfaces)
        .build()
}

/// `None` where EC2's one default interface will do.
fn interfaces(template: &Template) -> Option<Vec<InterfaceRequest>> {
    let Template { options, ipv6, public_address, ip_prefix_count, efa_interfaces, .. } = template;
    let interface = |card: i32, device: i32, kind: Option<&str>| {
        let (is_primary, has_addresses) = ((card, device) == (0, 0), kind != Some(EFA_ONLY));
        let prefixes = ip_prefix_count.filter(|_| has_addresses);
        InterfaceRequest::builder()
            .network_card_index(card)
            .device_index(device)
            .set_groups(Some(template.security_groups.clone()))
            .set_interface_type(kind.map(Into::into))
            .set_associate_public_ip_address(public_address.filter(|_| is_primary))
            .set_ipv6_address_count((*ipv6 && has_addresses).then_some(1))
            // A load balancer cannot have an instance without one as an IPv6 target.
            .set_primary_ipv6((*ipv6 && has_addresses).then_some(true))
            .set_ipv4_prefix_count(prefixes.filter(|_| !ipv6))
            .set_ipv6_prefix_count(prefixes.filter(|_| *ipv6))
            .set_connection_tracking_specification(options.connection_tracking.filter(|_| has_addresses).map(tracking))
            .delete_on_termination(true)
            .build()
    };
    if !options.interfaces.is_empty() {
        let kind = |it| if it == InterfaceType::EfaOnly { EFA_ONLY } else { "interface" };
        let listed = options.interfaces.iter();
        Some(
            listed.map(|it| interface(it.network_card_index, it.device_index, Some(kind(it.interface_type)))).collect(),
        )
    } else if *efa_interfaces > 0 {
        Some((0..*efa_interfaces).map(|card| interface(card, card.min(1), Some("efa"))).collect())
    } else {
        let is_special =
            *ipv6 || public_address.is_some() || ip_prefix_count.is_some() || options.connection_tracking.is_some();
        is_special.then(|| vec![interface(0, 0, None)])
    }
}

fn tracking(timeouts: ConnectionTracking) -> ConnectionTrackingSpecificationRequest {
    ConnectionTrackingSpecificationRequest::builder()
        .set_tcp_established_timeout(timeouts.tcp_established_timeout)
        .set_udp_stream_timeout(timeouts.udp_stream_timeout)
        .set_udp_timeout(timeouts.udp_timeout)
        .build()
}

fn placement(placement: &Placement) -> Option<LaunchTemplatePlacementRequest> {
    let request = LaunchTemplatePlacementRequest::builder()
        .set_group_id(placement.group_id.clone())
        .set_partition_number(placement.partition)
        .set_tenancy(placement.is_dedicated.then_some(Tenancy::Dedicated));
    (*placement != Placement::default()).then(|| request.build())
}

fn cpu_options(nested_virtualization: Switch) -> LaunchTemplateCpuOptionsRequest {
    let nested = match nested_virtualization {
        Switch::Enabled => NestedVirtualizationSpecification::Enabled,
        Switch::Disabled => NestedVirtualizationSpecification::Disabled,
    };
    LaunchTemplateCpuOptionsRequest::builder().nested_virtualization(nested).build()
}

fn reservation(reservation: &ReservationUse) -> Option<LaunchTemplateCapacityReservationSpecificationRequest> {
    let request = LaunchTemplateCapacityReservationSpecificationRequest::builder();
    let request = match reservation {
        ReservationUse::Open => return None,
        ReservationUse::None => request.capacity_reservation_preference(CapacityReservationPreference::None),
        ReservationUse::Only(id) => request
            .capacity_reservation_preference(CapacityReservationPreference::CapacityReservationsOnly)
            .capacity_reservation_target(CapacityReservationTarget::builder().capacity_reservation_id(id).build()),
    };
    Some(request.build())
}

fn market_options(market: Market) -> Option<LaunchTemplateInstanceMarketOptionsRequest> {
    let market_type = match market {
        Market::OnDemand | Market::Spot => return None,
        Market::CapacityBlock => MarketType::CapacityBlock,
        Market::InterruptibleReservation => MarketType::InterruptibleCapacityReservation,
    };
    Some(LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(market_type).build())
}

fn block_device(disk: &Disk) -> LaunchTemplateBlockDeviceMappingRequest {
    let ebs = LaunchTemplateEbsBlockDeviceRequest::builder()
        .set_volume_size(disk.size_gib)
        .set_volume_type(disk.ebs.volume_type.as_deref().map(Into::into))
        .set_iops(disk.ebs.iops)
        .set_throughput(disk.ebs.throughput)
        .set_encrypted(disk.ebs.encrypted)
        .set_kms_key_id(disk.ebs.kms_key_id.clone())
        .set_snapshot_id(disk.ebs.snapshot_id.clone())
        .set_volume_initialization_rate(disk.ebs.volume_initialization_rate)
        .set_delete_on_termination(disk.ebs.delete_on_termination);
    LaunchTemplateBlockDeviceMappingRequest::builder().device_name(&disk.device).ebs(ebs.build()).build()
}
