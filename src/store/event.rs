//! What goes into the [`Store`](super::Store), and what it says has changed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DynamicObject, ObjectMeta};

use super::{Attachment, InvalidPool, Learned, PodOwner, StoredBuffer, StoredOverlay, StoredPool};
use crate::api::node::NodeObject;
use crate::api::provisioning_request::StoredRequest;
use crate::api::volume::{ClaimSummary, ClassSummary, VolumeSummary};
use crate::api::{self, device, lease};
use crate::model::{
    Catalog, Claim, ClaimId, Generation, GroupKind, HostId, Labels, Name, Node, Pod, PodBudget, PoolId, Replicas,
    Settings, Shape,
};

/// A kind of object that Tenon watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Pod,
    Node,
    Claim(Generation),
    Pool(Generation),
    Overlay,
    Buffer,
    DaemonSet,
    Deployment,
    ReplicaSet,
    StatefulSet,
    ReplicationController,
    PodBudget,
    PodGroup(GroupKind),
    Device(device::Kind),
    ProvisioningRequest,
    PodTemplate,
    Namespace,
    VolumeClaim,
    Volume,
    StorageClass,
    CsiNode,
    VolumeAttachment,
    KarpenterLease,
    SchedulerLease,
    SteeringLease,
}

impl Kind {
    /// Whether objects of this kind go by their UID in the Store. Those of other kinds go by their name.
    pub fn is_keyed_by_uid(self) -> bool {
        matches!(self, Self::Pod | Self::DaemonSet | Self::Buffer) || self.is_pod_owner()
    }

    /// Whether only the Leases of one name are watched.
    pub fn is_lease(self) -> bool {
        matches!(self, Self::KarpenterLease | Self::SchedulerLease | Self::SteeringLease)
    }

    /// Whether Tenon goes on without this kind if its role may not list it.
    pub fn is_optional(self) -> bool {
        self.is_pod_owner()
            || matches!(self, Self::PodGroup(_) | Self::Device(_) | Self::ProvisioningRequest | Self::PodTemplate)
    }

    /// Whether this is a controller that owns its pods directly, and says how many it wants.
    pub fn is_pod_owner(self) -> bool {
        matches!(self, Self::ReplicaSet | Self::StatefulSet | Self::ReplicationController)
    }
}

/// The plural by which the API server knows the kind, or the name of the one Lease that is watched.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Claim(generation) => return f.write_str(&api::claim::resource(generation).plural),
            Self::Pool(generation) => return f.write_str(&api::pool::resource(generation).plural),
            Self::PodGroup(kind) => {
                let mut resources = api::pod_group::resources().filter(|it| it.0 == kind);
                return resources.try_for_each(|(_, it)| write!(f, "{}.{}", it.plural, it.group));
            }
            Self::Device(kind) => return f.write_str(&kind.resource().plural),
            Self::ProvisioningRequest => "provisioningrequests",
            Self::PodTemplate => "podtemplates",
            Self::Pod => "pods",
            Self::Node => "nodes",
            Self::Overlay => "nodeoverlays",
            Self::Buffer => "capacitybuffers",
            Self::DaemonSet => "daemonsets",
            Self::Deployment => "deployments",
            Self::ReplicaSet => "replicasets",
            Self::StatefulSet => "statefulsets",
            Self::ReplicationController => "replicationcontrollers",
            Self::PodBudget => "poddisruptionbudgets",
            Self::Namespace => "namespaces",
            Self::VolumeClaim => "persistentvolumeclaims",
            Self::Volume => "persistentvolumes",
            Self::StorageClass => "storageclasses",
            Self::CsiNode => "csinodes",
            Self::VolumeAttachment => "volumeattachments",
            Self::KarpenterLease => lease::KARPENTER,
            Self::SchedulerLease => lease::SCHEDULER,
            Self::SteeringLease => lease::STEERING,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchState {
    /// The kind is being listed, or the watch has failed.
    Behind,
    Current,
    /// The API server does not serve the kind, or the kind is optional and Tenon's role may not list it.
    Unlisted,
}

/// A claim or a node as it was seen. Both the watch and the answers to Tenon's own writes show these, in any order.
#[derive(Clone, Debug)]
pub struct Seen<T> {
    pub object: Box<T>,
    pub resource_version: u64,
    /// The answer to a write may be late, so it does not bring back an object that has been seen to go.
    pub is_answer: bool,
}

impl Seen<Claim> {
    pub fn claim(generation: Generation, object: &DynamicObject) -> Result<Self, api::Error> {
        Ok(Self::new(api::claim::read(generation, object)?, &object.metadata))
    }
}

impl Seen<Node> {
    pub fn node(object: &NodeObject) -> Result<Self, api::Error> {
        Ok(Self::new(object.to_model()?, &object.metadata))
    }
}

impl<T> Seen<T> {
    /// The API server counts the resource versions of one kind upwards, in decimal.
    fn new(object: T, metadata: &ObjectMeta) -> Self {
        let resource_version = metadata.resource_version.as_ref().and_then(|it| it.parse().ok()).unwrap_or_default();
        Self { object: Box::new(object), resource_version, is_answer: false }
    }

    pub fn in_answer(self) -> Self {
        Self { is_answer: true, ..self }
    }
}

/// Something that has come to be known. Where a variant starts with a [`Name`], that is the object's key: its UID if
/// [`Kind::is_keyed_by_uid`], and otherwise its name, after its namespace and a slash if it has one.
#[derive(Clone, Debug)]
pub enum Event {
    Pod(Pod),
    Node(Seen<Node>),
    Claim(Seen<Claim>),
    Pool(StoredPool),
    InvalidPool(PoolId, InvalidPool),
    Overlay(Name, Box<StoredOverlay>),
    Buffer(Name, Box<StoredBuffer>),
    DaemonSet(Name, Arc<Shape>),
    Deployment(Name, Replicas),
    PodOwner(Name, PodOwner),
    PodBudget(Name, PodBudget),
    /// A PodGroup's minimum.
    PodGroup(Name, GroupKind, u32),
    Device(Name, Box<device::Object>),
    ProvisioningRequest(Name, Arc<StoredRequest>),
    PodTemplate(Name, Result<Arc<Shape>, api::Error>),
    Namespace(Name, Labels),
    VolumeClaim(Name, ClaimSummary),
    Volume(Name, VolumeSummary),
    StorageClass(Name, ClassSummary),
    /// A node's attach limits, by CSI driver.
    CsiNode(Name, BTreeMap<Name, u32>),
    VolumeAttachment(Name, Attachment),
    /// A Lease of Karpenter's name, with its namespace as the key.
    KarpenterLease(Name, Box<Lease>),
    SchedulerLease(Box<Lease>),
    SteeringLease(Box<lease::Steering>),
    /// The object with this key is gone, or is none that Tenon follows.
    Deleted(Kind, Name),
    Watch(Kind, WatchState),

    /// A claim that is about to be created. It counts from now on, so that the next plan does not buy it again.
    ClaimPlanned(Box<Claim>),
    /// The planned claims that the API server has not confirmed will not be created.
    PlannedClaimsAbandoned,
    /// The answer to a write has shown that the claim with this UID is gone.
    ClaimGone(ClaimId, Name),
    /// What the provider can launch with these settings, or why it does not say.
    Catalog(Box<Settings>, Result<Catalog, String>),
    /// What earlier leaders have stored of what real nodes and pods have shown.
    Learned(Learned),
    /// The provider has said that the claim's class would no longer launch such an instance.
    InstanceDrifted(ClaimId),
    /// Whether an account of this namespace may write claims, or why that is not known.
    KarpenterLeaseChecked(Name, Result<bool, String>),
    /// Time has passed.
    Tick,
}

/// What an [`Event`] has changed.
#[derive(Clone, Debug)]
pub enum Change {
    Pod {
        old: Option<Arc<Pod>>,
        new: Option<Arc<Pod>>,
    },
    Claim {
        old: Option<Arc<Claim>>,
        new: Option<Arc<Claim>>,
    },
    /// The host has come or gone, or something has changed that bears on what it will be.
    Host(HostId),
    /// The claim's node has been unready for too long to count as capacity.
    NodeDied(ClaimId),
    /// The pool has been created, edited or deleted.
    Pool(PoolId),
    /// A pod that could not be placed deserves another try.
    Supply,
    /// PodDisruptionBudgets or controllers may now say something else about evicting a pod.
    Guards,
    /// A pool or a claim needs a catalog that has not been fetched.
    CatalogWanted,
    /// Something that real nodes or pods have shown, and that is worth storing.
    Learned,
    Buffers,
    /// The ProvisioningRequest with this key, or the pods that it stands for.
    Request(Name),
    /// The stored status of a pool, an overlay or a buffer.
    Status,
    ExtenderCalls,
    /// The Store can be acted on again, after it could not.
    Resumed,
}
