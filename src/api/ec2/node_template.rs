//! The AWSNodeTemplate, whose spec is also that of a Provisioner's inline `provider`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::machine::{self, BlockDeviceMapping, MetadataOptions};
use super::status::ClassStatus;
use super::{Class, Family, Filters, Identity, ImageSource, default_owners, filter, own_tags, tag_filter};
use crate::api::meta::StringMap;
use crate::api::{Error, Within, ensure, json};

const OWNERS: &str = "aws::owners";

/// What the nodes are made from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "karpenter.k8s.aws",
    version = "v1alpha1",
    kind = "AWSNodeTemplate",
    root = "AwsNodeTemplate",
    plural = "awsnodetemplates",
    category = "karpenter",
    status = "ClassStatus",
    doc = "The network, image and disks of a Provisioner's EC2 instances.",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct AwsNodeTemplateSpec {
    /// Tags that must all match, or `aws::ids`. Commas separate the values to choose from.
    subnet_selector: Option<StringMap>,
    /// As `subnetSelector`.
    security_group_selector: Option<StringMap>,
    /// As `subnetSelector`, and also `aws::name` and `aws::owners`. Unset is the family's latest images.
    ami_selector: Option<StringMap>,
    /// AL2, the default, AL2023, Bottlerocket or Custom.
    ami_family: Option<String>,
    /// Unset is Tenon's `--default-instance-profile`.
    instance_profile: Option<String>,
    /// The name of a launch template of your own, which decides all but subnets and tags.
    launch_template: Option<String>,
    /// Merged with what makes the node join, except in the Custom family.
    user_data: Option<String>,
    /// Put on instances, volumes, network interfaces, fleets and launch templates.
    tags: Option<StringMap>,
    block_device_mappings: Option<Vec<BlockDeviceMapping>>,
    metadata_options: Option<MetadataOptions>,
    detailed_monitoring: Option<bool>,
    /// Passed to EC2 Fleet.
    context: Option<String>,
}

impl AwsNodeTemplateSpec {
    pub fn to_model(&self) -> Result<Class, Error> {
        let placed = Class {
            subnets: vec![filters(&self.subnet_selector, "subnet-id").within("subnetSelector")?],
            tags: own_tags(&self.tags)?,
            context: self.context.clone(),
            ..Class::default()
        };
        if self.launch_template.is_some() {
            let used = ["launchTemplate", "subnetSelector", "tags", "context"];
            let stated = json::encode(self);
            let fields = stated.as_object().into_iter().flat_map(|fields| fields.keys());
            let unsupported = fields.filter(|field| !used.contains(&field.as_str())).cloned().collect();
            return Ok(Class {
                launch_template: self.launch_template.clone(),
                family: Family::Custom,
                unsupported,
                ..placed
            });
        }
        let family = self.ami_family.as_deref().map_or(Ok(Family::Al2), Family::parse).within("amiFamily")?;
        Ok(Class {
            security_groups: vec![filters(&self.security_group_selector, "group-id").within("securityGroupSelector")?],
            family,
            images: vec![self.images(family).within("amiSelector")?],
            image_tags_constrain: true,
            identity: self.instance_profile.clone().map_or(Identity::Unstated, Identity::Profile),
            user_data: self.user_data.clone().unwrap_or_default(),
            disks: machine::disks(&self.block_device_mappings)?,
            metadata: MetadataOptions::complete(&self.metadata_options, 2).within("metadataOptions")?,
            detailed_monitoring: self.detailed_monitoring == Some(true),
            ..placed
        })
    }

    fn images(&self, family: Family) -> Result<ImageSource, Error> {
        let Some(mut selector) = self.ami_selector.clone().filter(|selector| !selector.is_empty()) else {
            ensure(family != Family::Custom, "", "is required in the Custom family")?;
            return Ok(ImageSource::Alias { family, version: None });
        };
        let owners = selector.remove(OWNERS);
        let filters = filters(&Some(selector), "image-id")?;
        let owners = owners.map_or_else(|| default_owners(&filters), |owners| split(&owners).map(Into::into).collect());
        Ok(ImageSource::Search { filters, owners })
    }
}

fn filters(selector: &Option<StringMap>, id_filter: &str) -> Result<Filters, Error> {
    let filters = selector.iter().flatten().map(|(key, value)| match key.as_str() {
        "aws-ids" | "aws::ids" => Ok(filter(id_filter, split(value))),
        "aws::name" if id_filter == "image-id" => Ok(filter("name", [value])),
        _ => tag_filter(key, split(value)),
    });
    let filters = filters.collect::<Result<Filters, _>>()?;
    ensure(!filters.is_empty(), "", "is required, with tags or aws::ids")?;
    Ok(filters)
}

fn split(values: &str) -> impl Iterator<Item = &str> {
    values.split(',').map(str::trim)
}
