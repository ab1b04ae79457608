//! Plain data that every other layer speaks. No I/O, no clock, and no Kubernetes types.

mod backoff;
mod buffer;
mod catalog;
mod claim;
mod copy_on_write;
mod device;
mod disruption;
#[cfg(test)]
pub mod fixtures;
mod instance;
pub mod keys;
mod node;
mod objective;
mod outlook;
mod overlay;
mod plan;
mod pod;
mod pod_group;
mod policy;
mod pool;
mod price;
mod provisioning_request;
mod requirement;
mod resource_claim;
mod resources;
mod shape;
mod sharded_map;
mod snapshot;
mod taint;
pub mod timing;
mod unavailable;
mod volume;

use std::collections::BTreeMap;

pub use backoff::Backoff;
pub use buffer::{Buffer, BufferSource};
pub use catalog::{Catalog, InstanceType, Offering, OfferingId, OfferingUsage, Shortages};
pub use claim::{Claim, ClaimId, ClaimStatus, Condition, ReservedPods, Stall};
pub use copy_on_write::CopyOnWrite;
pub use device::{Attribute, Device, DeviceFeature, DeviceSet};
pub use disruption::{
    BudgetSize, Consolidation, CreationFailure, DeletionCost, Disruption, DisruptionBudget, DisruptionReason, Eviction,
    PodBudget, Protection, Replicas, TerminationPolicy, TrueCondition, Window,
};
pub use instance::{Failure, Instance, InstanceState};
pub use node::Node;
pub use objective::{BlastRadius, CpuCredits, ExtraCosts, Objective};
pub use outlook::Outlook;
pub use overlay::{Overlay, PriceChange};
pub use plan::{Launch, Placement, Plan, Unplaced};
pub use pod::{Phase, Pod, PodRef, Scheduling};
pub use pod_group::{GroupKind, PodGroup};
pub use policy::{Policy, Split, SpotShare, WorkloadId};
pub use pool::{ClassRef, Generation, NodeTemplate, Pool, PoolId, Settings};
pub use price::Price;
pub use provisioning_request::{ProvisioningClass, ProvisioningRequest, RequestProgress};
pub use requirement::{LabelSource, Requirement, Requirements};
pub use resource_claim::{
    DeviceClaim, DeviceRequest, DynamicResources, HostDevices, ResourceClaim, ResourceClaimRef, Selector,
};
pub use resources::Resources;
pub use shape::{AffinityTerm, HostPort, NodeTerm, Owner, PodSelector, Role, Shape, ShapeKey, Spec, Spread, Weighted};
pub use sharded_map::ShardedMap;
pub use snapshot::{Host, HostId, Namespaces, PodSet, PoolState, Snapshot};
pub use taint::{Effect, Taint, Toleration};
pub use unavailable::UnavailableOfferings;
pub use volume::{Access, Volume, Volumes, local_class, local_driver};

/// A short string that is cheap to clone: an object's name, a label's key or its value.
pub type Name = smol_str::SmolStr;

pub type Labels = BTreeMap<Name, Name>;

pub type Annotations = BTreeMap<String, String>;
