//! What is known of the cluster and the cloud: facts, and indexes over them.
//!
//! [`Store::apply`] is the only way to change any of it, and says what has changed. Whatever grows with the cluster is
//! [`CopyOnWrite`], so a clone takes microseconds, and long work reads a clone while events go on.

mod apply;
mod catalogs;
mod daemons;
mod devices;
mod event;
mod fleet;
mod karpenter_leases;
mod learned;
mod lost_pods;
mod pod_groups;
mod pods;
mod pools;
mod requests;
mod storage;
#[cfg(test)]
mod tests;
mod totals;
mod unready;
mod watches;
mod workloads;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub use self::catalogs::{Catalogs, StoredOverlay};
pub use self::daemons::Daemons;
pub use self::devices::{Accelerators, Devices};
pub use self::event::{Change, Event, Kind, Seen, WatchState};
pub use self::fleet::Fleet;
pub use self::karpenter_leases::{KarpenterLease, KarpenterLeases};
pub use self::lost_pods::LostPods;
pub use self::pod_groups::PodGroups;
pub use self::pods::Pods;
pub use self::pools::{InvalidPool, Pools, StoredPool};
pub use self::requests::{Requests, UnknownPods};
pub use self::storage::{Attachment, ClassVolumes, Storage, namespaced};
pub use self::totals::{PoolTotal, PoolTotals, is_young};
pub use self::unready::UnreadyNodes;
pub use self::watches::Watches;
pub use self::workloads::{PodOwner, Workloads};
use crate::api;
pub use crate::api::learned::Learned;
use crate::model::{
    Buffer, Catalog, Claim, ClaimId, CopyOnWrite, ExtraCosts, Generation, InstanceType, Name, Namespaces, Node,
    OfferingId, Pool, Price, Settings, ShardedMap,
};
use crate::plan::afresh;

#[derive(Clone, Debug, Default)]
pub struct Store {
    pub watches: Watches,
    pub pods: Pods,
    pub lost_pods: LostPods,
    pub fleet: Fleet,
    pub pools: Pools,
    pub catalogs: Catalogs,
    pub workloads: Workloads,
    pub pod_groups: PodGroups,
    pub storage: Storage,
    pub devices: Devices,
    pub requests: Requests,
    pub totals: PoolTotals,
    pub unready: UnreadyNodes,
    pub karpenter_leases: KarpenterLeases,
    pub namespaces: Arc<Namespaces>,
    pub daemons: Daemons,
    /// By UID.
    pub buffers: CopyOnWrite<BTreeMap<Name, StoredBuffer>>,
    pub steering: api::lease::Steering,
    /// Until when the bundled kube-scheduler holds its Lease.
    second_scheduler_until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredBuffer {
    pub namespace: Name,
    pub name: Name,
    pub buffer: Result<Buffer, api::Error>,
    pub status: Value,
}

/// A claim with what belongs to it, at one moment.
#[derive(Clone, Debug)]
pub struct ClaimWithNode {
    pub claim: Arc<Claim>,
    pub node: Option<Arc<Node>>,
    /// The pool that owns the claim, if that still exists and is valid.
    pub pool: Option<Arc<Pool>>,
    /// When this replica last saw a workload pod come to the node or go.
    pub pods_changed_at: Option<Timestamp>,
}

impl Store {
    /// `dead_after` is how long an initialized node may be unready and still count as capacity.
    pub fn new(dead_after: SignedDuration) -> Self {
        Self { unready: UnreadyNodes::new(dead_after), ..Self::default() }
    }

    /// Whether Tenon may launch and remove on what the Store says: it is complete, and no Karpenter is at work.
    pub fn can_be_acted_on(&self) -> bool {
        self.watches.are_current() && !self.watches.lack_claims() && self.karpenter_leases.counting().is_none()
    }

    pub fn claim_with_node(&self, id: &ClaimId) -> Option<ClaimWithNode> {
        let claim = self.fleet.claim(id)?.clone();
        Some(ClaimWithNode {
            node: self.fleet.node_of(&claim).cloned(),
            pool: self.pools.of(&claim).cloned(),
            pods_changed_at: self.fleet.pods_changed_at(id),
            claim,
        })
    }

    /// What real nodes and pods have shown, as it is to be stored.
    pub fn learned(&self) -> Learned {
        Learned { types: self.catalogs.records.all().clone(), daemon_sets: self.daemons.learned() }
    }

    /// Whether claims of this kind were seen and not seen to go, or a node names one as its owner.
    pub fn uses_claim_kind(&self, generation: Generation) -> bool {
        self.fleet.claims().any(|claim| claim.id.generation == generation && claim.is_stored())
            || self.fleet.nodes().any(|node| node.claim_generation == Some(generation))
    }

    /// A pod's scheduler cannot be changed, so none is sent to the bundled kube-scheduler while that does not run.
    pub fn has_second_scheduler(&self, now: Timestamp) -> bool {
        self.second_scheduler_until.is_some_and(|until| now < until)
    }

    pub fn valid_buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.buffers.values().filter_map(|stored| stored.buffer.as_ref().ok())
    }

    /// Whether the provider has answered for every pool, one way or the other. A plan made sooner might pass over the
    /// heaviest.
    pub fn has_all_catalogs(&self) -> bool {
        self.pools.valid().all(|pool| self.catalogs.has_answer(&pool.template.settings))
    }

    /// The settings of pools, and of claims that are in flight or have no pool. Catalogs for any others are dropped.
    pub fn wanted_catalogs(&self) -> HashSet<Settings> {
        let claims =
            self.totals.unsettled().filter(|claim| !claim.status.initialized.is_done() || claim.pool.is_none());
        let templates = self.pools.valid().map(|pool| &pool.template).chain(claims.map(|claim| &claim.template));
        templates.map(|template| template.settings.clone()).collect()
    }

    /// What the claim costs by the hour, for limits, consolidation and reports alike. Until launch, that is the price of
    /// its dearest candidate.
    pub fn price(&self, claim: &Claim) -> Option<Price> {
        let catalog = self.catalog_of(claim)?;
        let listed = claim.possible_offerings().iter().filter_map(|id| Some(catalog.find(id)?.1.price)).max();
        listed.or_else(|| afresh::price(self.fleet.node_of(claim)?, catalog))
    }

    /// What the provider charges for the claim's instance type beyond its price, if the catalog lists that type.
    pub fn extra_costs(&self, claim: &Claim) -> Option<ExtraCosts> {
        let offering = claim.offering().or_else(|| claim.candidates.first().cloned())?;
        let listed = self.catalog_of(claim)?.types.iter().find(|it| it.name == offering.instance_type);
        listed.map(|instance_type| instance_type.extra_costs)
    }

    /// The catalog's entries for the instance types that the claim has, or may yet get.
    pub fn instance_types(&self, claim: &Claim) -> Vec<&InstanceType> {
        let find = |id: &OfferingId| self.catalog_of(claim)?.types.iter().find(|it| it.name == id.instance_type);
        claim.possible_offerings().iter().filter_map(find).collect()
    }

    fn catalog_of(&self, claim: &Claim) -> Option<&Catalog> {
        let by_pool = || self.catalogs.of_pool(self.pools.of(claim)?);
        self.catalogs.of_claim(claim, &self.pools).or_else(by_pool).map(|catalog| &**catalog)
    }

    /// The keys of the objects of this kind. Those that a new list lacks were deleted while nobody watched.
    pub fn keys(&self, kind: Kind) -> HashSet<Name> {
        fn of<V: Clone>(map: &ShardedMap<Name, V>) -> HashSet<Name> {
            map.keys().cloned().collect()
        }
        match kind {
            Kind::Pod => self.pods.all().map(|pod| pod.uid.clone()).collect(),
            Kind::Node => self.fleet.nodes().map(|node| node.name.clone()).collect(),
            // A claim that is still being created may be missing from the list.
            Kind::Claim(generation) => {
                let stored = self.fleet.claims().filter(|claim| claim.id.generation == generation && claim.is_stored());
                stored.map(|claim| claim.id.name.clone()).collect()
            }
            Kind::Pool(generation) => {
                self.pools.ids().filter(|id| id.generation == generation).map(|id| id.name.clone()).collect()
            }
            Kind::Overlay => self.catalogs.overlays().map(|(name, _)| name.clone()).collect(),
            Kind::Buffer => self.buffers.keys().cloned().collect(),
            Kind::DaemonSet => self.daemons.uids().cloned().collect(),
            Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::ReplicationController | Kind::PodBudget => {
                self.workloads.keys(kind)
            }
            Kind::PodGroup(kind) => self.pod_groups.keys(kind),
            Kind::Device(kind) => self.devices.keys(kind),
            Kind::ProvisioningRequest => self.requests.by_key.keys().cloned().collect(),
            Kind::PodTemplate => of(&self.requests.templates),
            Kind::Namespace => self.namespaces.keys().cloned().collect(),
            Kind::VolumeClaim => of(&self.storage.claims),
            Kind::Volume => of(&self.storage.volumes),
            Kind::StorageClass => of(&self.storage.classes),
            Kind::CsiNode => of(&self.storage.attach_limits),
            Kind::VolumeAttachment => of(&self.storage.attachments),
            Kind::KarpenterLease => self.karpenter_leases.namespaces().cloned().collect(),
            Kind::SchedulerLease => HashSet::from([api::lease::SCHEDULER.into()]),
            Kind::SteeringLease => HashSet::new(),
        }
    }
}
