//! What a node on EC2 is made from: an EC2NodeClass, an AWSNodeTemplate or a Provisioner's inline `provider`.
//! All three become a [`Class`].

mod machine;
mod node_class;
mod node_template;
mod options;
mod status;
#[cfg(test)]
mod tests;

use kube::CustomResourceExt;
use kube::api::{ApiResource, DynamicObject};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::machine::{Disk, Ebs, MetadataOptions};
use self::node_class::{Ec2NodeClass, Ec2NodeClassSpec};
use self::node_template::{AwsNodeTemplate, AwsNodeTemplateSpec};
pub use self::options::{ConnectionTracking, InterfaceType, NetworkInterface, Options, PlacementGroupSelector, Switch};
pub use self::status::{Findings, Image, PlacementGroup, Readiness, Reservation, SecurityGroup, Subnet, status_patch};
use super::meta::StringMap;
use super::{Error, Within, decode, ensure, json};
use crate::model::ClassRef;

pub const GROUP: &str = "karpenter.k8s.aws";
/// On the classes that a Karpenter has used.
pub const KARPENTER_FINALIZER: &str = "karpenter.k8s.aws/termination";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    NodeClass,
    NodeTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Class {
    /// Whatever one of them matches is selected.
    pub subnets: Vec<Filters>,
    pub security_groups: Vec<Filters>,
    pub family: Family,
    pub images: Vec<ImageSource>,
    /// Whether an image's tags that are named like instance labels limit the types it is used for.
    pub image_tags_constrain: bool,
    pub identity: Identity,
    /// The user's own, which stands in for everything but subnets and tags.
    pub launch_template: Option<String>,
    pub user_data: String,
    pub tags: StringMap,
    /// Empty for the family's defaults.
    pub disks: Vec<Disk>,
    pub metadata: MetadataOptions,
    pub detailed_monitoring: bool,
    pub public_address: Option<bool>,
    /// Whether local disks, striped, hold the kubelet's data.
    pub uses_local_disks: bool,
    pub context: Option<String>,
    /// In the form of a Provisioner's `kubeletConfiguration`.
    pub kubelet: Map<String, Value>,
    pub options: Options,
    pub ip_prefix_count: Option<i32>,
    pub reservations: Vec<ReservationSelector>,
    /// The instance profile that the class's status names, which Karpenter may have made.
    pub profile_in_status: Option<String>,
    /// Not a field of the class: the pool's requirements ask for dedicated instances.
    pub is_dedicated: bool,
    /// Not a field of the class: how many of each instance's interfaces give no addresses to pods.
    pub reserved_enis: u8,
    /// The paths of the fields that were written and that Tenon cannot honour.
    pub unsupported: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ReservationSelector {
    Id(String),
    Search(Filters),
}

/// EC2's filters by name, all of which must match one of their values.
pub type Filters = Vec<(String, Vec<String>)>;

/// Decides the format of the user data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Family {
    Al2,
    #[default]
    Al2023,
    Bottlerocket,
    Custom,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ImageSource {
    /// The images that AWS publishes for a family. Without a version, the latest.
    Alias {
        family: Family,
        version: Option<String>,
    },
    Parameter(String),
    Search {
        filters: Filters,
        owners: Vec<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Identity {
    #[default]
    Unstated,
    Role(String),
    Profile(String),
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::NodeClass, Self::NodeTemplate];

    /// A Provisioner may leave out the group and the kind.
    pub fn of(reference: &ClassRef) -> Option<Self> {
        let named = |name: &str| Self::ALL.into_iter().find(|kind| kind.resource().kind == name);
        let kind = reference.kind.as_deref().map_or(Some(Self::NodeTemplate), named);
        kind.filter(|_| reference.group.as_ref().is_none_or(|group| group == GROUP))
    }

    pub fn resource(self) -> ApiResource {
        match self {
            Self::NodeClass => ApiResource::erase::<Ec2NodeClass>(&()),
            Self::NodeTemplate => ApiResource::erase::<AwsNodeTemplate>(&()),
        }
    }

    pub fn read(self, object: &DynamicObject) -> Result<Class, Error> {
        let spec = &object.data["spec"];
        let class = match self {
            Self::NodeClass => read(spec, Ec2NodeClassSpec::to_model),
            Self::NodeTemplate => read(spec, AwsNodeTemplateSpec::to_model),
        };
        let profile_in_status = object.data["status"]["instanceProfile"].as_str().map(str::to_owned);
        Ok(Class { profile_in_status, ..class.within("spec")? })
    }
}

/// A Provisioner's `provider`.
pub fn read_inline(provider: &Value) -> Result<Class, Error> {
    let mut provider = provider.clone();
    if let Some(fields) = provider.as_object_mut() {
        // Karpenter's webhook used to add these.
        fields.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind"));
    }
    read(&provider, AwsNodeTemplateSpec::to_model)
}

fn read<S: DeserializeOwned + Serialize>(
    spec: &Value,
    convert: fn(&S) -> Result<Class, Error>,
) -> Result<Class, Error> {
    let written = json::encode(spec);
    let understood: S = decode(&written)?;
    let mut class = convert(&understood)?;
    class.unsupported.extend(json::unknown_fields(&written, &json::encode(&understood)));
    class.unsupported.sort();
    Ok(class)
}

/// Fields that Tenon does not know are stored, so that every class can be applied and its status can name them.
pub fn crds() -> Vec<Value> {
    let mut crds = vec![json::encode(&Ec2NodeClass::crd()), json::encode(&AwsNodeTemplate::crd())];
    for crd in &mut crds {
        for open in ["spec", "spec/properties/kubelet"] {
            if let Some(schema) = crd.pointer_mut(&format!("/spec/versions/0/schema/openAPIV3Schema/properties/{open}"))
            {
                schema["x-kubernetes-preserve-unknown-fields"] = true.into();
            }
        }
    }
    crds
}

impl Family {
    /// `amiFamily` and aliases spell the names differently.
    fn parse(name: &str) -> Result<Self, Error> {
        match name.to_lowercase().as_str() {
            "al2" => Ok(Self::Al2),
            "al2023" => Ok(Self::Al2023),
            "bottlerocket" => Ok(Self::Bottlerocket),
            "custom" => Ok(Self::Custom),
            _ => Err(Error::invalid(format!("{name:?} is not supported: use AL2023, Bottlerocket, AL2 or Custom"))),
        }
    }
}

fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> (String, Vec<String>) {
    (name.to_owned(), values.into_iter().map(Into::into).collect())
}

fn tag_filter<'a>(key: &str, values: impl IntoIterator<Item = &'a str>) -> Result<(String, Vec<String>), Error> {
    let values: Vec<_> = values.into_iter().collect();
    ensure(!key.is_empty() && !values.contains(&""), "", "a tag's key and value must not be empty")?;
    Ok(if values == ["*"] { filter("tag-key", [key]) } else { filter(&format!("tag:{key}"), values) })
}

/// An image's name is anyone's to take, so only trusted owners count unless others are named.
fn default_owners(filters: &Filters) -> Vec<String> {
    let by_name = filters.iter().any(|(name, _)| name == "name");
    if by_name { vec!["self".into(), "amazon".into()] } else { Vec::new() }
}

/// Refuses the tags by which instances are recognised.
fn own_tags(tags: &Option<StringMap>) -> Result<StringMap, Error> {
    const PREFIXES: [&str; 3] = ["aws:", "kubernetes.io/cluster/", "tenon.sh/"];
    const KEYS: [&str; 5] = [
        "eks:eks-cluster-name",
        "karpenter.k8s.aws/ec2nodeclass",
        "karpenter.sh/nodeclaim",
        "karpenter.sh/nodepool",
        "karpenter.sh/provisioner-name",
    ];
    for key in tags.iter().flat_map(StringMap::keys) {
        let is_reserved = KEYS.contains(&key.as_str()) || PREFIXES.iter().any(|prefix| key.starts_with(prefix));
        ensure(!key.is_empty() && !is_reserved, "tags", format_args!("the key {key:?} is reserved"))?;
    }
    Ok(tags.clone().unwrap_or_default())
}
