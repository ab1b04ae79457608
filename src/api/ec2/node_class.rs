//! The EC2NodeClass.

use itertools::Itertools;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::machine::{self, BlockDeviceMapping, MetadataOptions};
use super::options::{ConnectionTracking, CpuOptions, NetworkInterface, Options, PlacementGroupSelector};
use super::status::ClassStatus;
use super::{
    Class, Family, Filters, Identity, ImageSource, ReservationSelector, default_owners, filter, own_tags, tag_filter,
};
use crate::api::karpenter::v1alpha5::Kubelet;
use crate::api::meta::StringMap;
use crate::api::{Error, Within, each, ensure, json};

const MOST_RESERVATION_TERMS: usize = 30;

/// What the nodes are made from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "karpenter.k8s.aws",
    version = "v1",
    kind = "EC2NodeClass",
    root = "Ec2NodeClass",
    plural = "ec2nodeclasses",
    shortname = "ec2nc",
    shortname = "ec2ncs",
    category = "karpenter",
    status = "ClassStatus",
    doc = "The network, image and disks of a NodePool's EC2 instances.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Role", type_ = "string", json_path = ".spec.role", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct Ec2NodeClassSpec {
    /// Instances go in the subnets that any of these match.
    subnet_selector_terms: Option<Vec<SubnetTerm>>,
    /// Instances get all the groups that any of these match.
    security_group_selector_terms: Option<Vec<GroupTerm>>,
    /// Of the images that any of these match, the newest for each architecture is used.
    ami_selector_terms: Option<Vec<ImageTerm>>,
    /// AL2023, Bottlerocket, AL2 or Custom: the format of the user data. An alias implies it.
    ami_family: Option<String>,
    /// The IAM role of the nodes, for which an instance profile is made. Excludes `instanceProfile`.
    role: Option<String>,
    /// The name of an existing instance profile. Excludes `role`.
    instance_profile: Option<String>,
    /// Merged with what makes the node join, except in the Custom family.
    user_data: Option<String>,
    /// Put on instances, volumes, network interfaces, fleets and launch templates.
    tags: Option<StringMap>,
    block_device_mappings: Option<Vec<BlockDeviceMapping>>,
    metadata_options: Option<MetadataOptions>,
    detailed_monitoring: Option<bool>,
    /// Unset leaves it to the subnet.
    #[serde(rename = "associatePublicIPAddress")]
    associate_public_ip_address: Option<bool>,
    /// RAID0 puts the pods' ephemeral storage on the local NVMe disks.
    instance_store_policy: Option<String>,
    /// Passed to EC2 Fleet.
    context: Option<String>,
    kubelet: Option<Kubelet>,
    /// The capacity reservations and capacity blocks that any of these match are used before other capacity.
    capacity_reservation_selector_terms: Option<Vec<ReservationTerm>>,
    placement_group_selector: Option<PlacementGroupSelector>,
    /// Unset is one interface, or as many EFA interfaces as the type has if a pod asks for any.
    network_interfaces: Option<Vec<NetworkInterface>>,
    /// How many address prefixes each interface starts with.
    ip_prefix_count: Option<i32>,
    cpu_options: Option<CpuOptions>,
    connection_tracking: Option<ConnectionTracking>,
}

/// An ID, or an owner, match criteria and tags that must all match.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ReservationTerm {
    id: Option<String>,
    tags: Option<StringMap>,
    #[serde(rename = "ownerID")]
    owner_id: Option<String>,
    /// `open` or `targeted`.
    instance_match_criteria: Option<String>,
}

/// An ID, or tags that must all match. A value of `*` matches any.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct SubnetTerm {
    id: Option<String>,
    tags: Option<StringMap>,
}

/// An ID, or a name and tags that must all match.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct GroupTerm {
    id: Option<String>,
    name: Option<String>,
    tags: Option<StringMap>,
}

/// An alias, a parameter, an ID, or a name, owner and tags that must all match.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ImageTerm {
    /// Such as al2023@latest or bottlerocket@v1.50.0.
    alias: Option<String>,
    /// An SSM parameter that holds an image's ID.
    ssm_parameter: Option<String>,
    id: Option<String>,
    name: Option<String>,
    /// With a name, the default is `self` and `amazon`.
    owner: Option<String>,
    tags: Option<StringMap>,
}

impl Ec2NodeClassSpec {
    pub fn to_model(&self) -> Result<Class, Error> {
        let images = terms(&self.ami_selector_terms, ImageTerm::to_model).within("amiSelectorTerms")?;
        let subnet = |term: &SubnetTerm| filters(("subnet-id", &term.id), None, &term.tags);
        let group = |term: &GroupTerm| {
            filters(("group-id", &term.id), term.name.as_ref().map(|name| filter("group-name", [name])), &term.tags)
        };
        let policy = self.instance_store_policy.as_deref();
        ensure(policy.is_none_or(|policy| policy == "RAID0"), "instanceStorePolicy", "must be RAID0")?;
        self.kubelet.iter().try_for_each(Kubelet::check).within("kubelet")?;
        ensure(self.ip_prefix_count.is_none_or(|count| count >= 0), "ipPrefixCount", "must not be negative")?;
        Ok(Class {
            subnets: terms(&self.subnet_selector_terms, subnet).within("subnetSelectorTerms")?,
            security_groups: terms(&self.security_group_selector_terms, group).within("securityGroupSelectorTerms")?,
            family: self.family(&images)?,
            images,
            identity: self.identity()?,
            user_data: self.user_data.clone().unwrap_or_default(),
            tags: own_tags(&self.tags)?,
            disks: machine::disks(&self.block_device_mappings)?,
            metadata: MetadataOptions::complete(&self.metadata_options, 1).within("metadataOptions")?,
            detailed_monitoring: self.detailed_monitoring == Some(true),
            public_address: self.associate_public_ip_address,
            uses_local_disks: policy.is_some(),
            context: self.context.clone(),
            kubelet: json::encode(&self.kubelet).as_object().cloned().unwrap_or_default(),
            options: self.options().checked()?,
            ip_prefix_count: self.ip_prefix_count,
            reservations: self.reservations().within("capacityReservationSelectorTerms")?,
            ..Class::default()
        })
    }

    fn options(&self) -> Options {
        Options {
            placement_group: self.placement_group_selector.clone(),
            interfaces: self.network_interfaces.clone().unwrap_or_default(),
            nested_virtualization: self.cpu_options.as_ref().and_then(|it| it.nested_virtualization),
            connection_tracking: self.connection_tracking,
        }
    }

    fn reservations(&self) -> Result<Vec<ReservationSelector>, Error> {
        let selectors = each(&self.capacity_reservation_selector_terms, ReservationTerm::to_model)?;
        let is_few = selectors.len() <= MOST_RESERVATION_TERMS;
        ensure(is_few, "", format_args!("may have at most {MOST_RESERVATION_TERMS} terms"))?;
        Ok(selectors)
    }

    fn family(&self, images: &[ImageSource]) -> Result<Family, Error> {
        let stated = self.ami_family.as_deref().map(Family::parse).transpose().within("amiFamily")?;
        let aliased = images.iter().find_map(|source| match source {
            ImageSource::Alias { family, .. } => Some(*family),
            _ => None,
        });
        let Some(aliased) = aliased else {
            return stated.ok_or_else(|| Error::new("amiFamily", "is required unless an alias selects the images"));
        };
        ensure(images.len() == 1, "amiSelectorTerms", "an alias must be the only term")?;
        let family = stated.unwrap_or(aliased);
        ensure([aliased, Family::Custom].contains(&family), "amiFamily", "must be the alias's family, or Custom")?;
        Ok(family)
    }

    fn identity(&self) -> Result<Identity, Error> {
        match (&self.role, &self.instance_profile) {
            (Some(role), None) if !role.is_empty() => Ok(Identity::Role(role.clone())),
            (None, Some(profile)) if !profile.is_empty() => Ok(Identity::Profile(profile.clone())),
            _ => Err(Error::new("role", "set either this or instanceProfile")),
        }
    }
}

impl ImageTerm {
    fn to_model(&self) -> Result<ImageSource, Error> {
        let is_alone = json::encode(self).as_object().is_some_and(|fields| fields.len() == 1);
        if let Some(alias) = &self.alias {
            ensure(is_alone, "alias", "excludes the other fields")?;
            return parse_alias(alias).within("alias");
        }
        if let Some(name) = &self.ssm_parameter {
            ensure(is_alone, "ssmParameter", "excludes the other fields")?;
            return Ok(ImageSource::Parameter(name.clone()));
        }
        let name = self.name.as_ref().map(|name| filter("name", [name]));
        let filters = filters(("image-id", &self.id), name, &self.tags)?;
        let owners = self.owner.clone().map_or_else(|| default_owners(&filters), |owner| vec![owner]);
        Ok(ImageSource::Search { filters, owners })
    }
}

impl ReservationTerm {
    fn to_model(&self) -> Result<ReservationSelector, Error> {
        let criteria = self.instance_match_criteria.as_deref();
        let is_known = criteria.is_none_or(|it| ["open", "targeted"].contains(&it));
        ensure(is_known, "instanceMatchCriteria", "must be open or targeted")?;
        let criteria = criteria.map(|it| filter("instance-match-criteria", [it]));
        let mut filters = filters(("capacity-reservation-id", &self.id), criteria, &self.tags)?;
        ensure(self.id.is_none() || self.owner_id.is_none(), "id", "excludes the other fields")?;
        filters.extend(self.owner_id.as_ref().map(|owner| filter("owner-id", [owner])));
        Ok(self.id.clone().map_or(ReservationSelector::Search(filters), ReservationSelector::Id))
    }
}

fn parse_alias(alias: &str) -> Result<ImageSource, Error> {
    let is_version = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    let parts = alias.split_once('@').filter(|(_, version)| is_version(version));
    let (family, version) = parts.ok_or_else(|| Error::invalid(format!("{alias:?} is not like al2023@latest")))?;
    let family = Family::parse(family)?;
    ensure(family != Family::Custom, "", "AWS publishes no images for the Custom family")?;
    Ok(ImageSource::Alias { family, version: (version != "latest").then(|| version.to_owned()) })
}

fn terms<T, U>(terms: &Option<Vec<T>>, convert: impl FnMut(&T) -> Result<U, Error>) -> Result<Vec<U>, Error> {
    let terms = each(terms, convert)?;
    ensure(!terms.is_empty(), "", "needs at least one term")?;
    Ok(terms)
}

/// A term without filters would select everything in the account.
fn filters(
    (id_filter, id): (&str, &Option<String>),
    name: Option<(String, Vec<String>)>,
    tags: &Option<StringMap>,
) -> Result<Filters, Error> {
    let tags = tags.iter().flatten().map(|(key, value)| tag_filter(key, [value.as_str()]).within("tags"));
    let mut filters: Filters = tags.try_collect()?;
    filters.extend(name);
    ensure(id.is_none() || filters.is_empty(), "id", "excludes the other fields")?;
    filters.extend(id.as_ref().map(|id| filter(id_filter, [id])));
    ensure(!filters.is_empty(), "", "selects nothing: give an id or tags")?;
    Ok(filters)
}
