//! A request for one node: a Machine or a NodeClaim.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;

use super::{Generation, Name, NodeTemplate, OfferingId, PoolId, Resources, ShapeKey, TrueCondition};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimId {
    pub name: Name,
    pub generation: Generation,
}

impl fmt::Display for ClaimId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    pub id: ClaimId,
    /// Empty until the API server has stored the claim.
    pub uid: Name,
    pub created_at: Timestamp,
    pub deleted_at: Option<Timestamp>,
    /// Has the termination finalizer.
    pub finalized: bool,
    /// The pool that owns it, by owner reference. A claim that somebody wrote by hand has none, whatever its labels say.
    pub pool: Option<PoolId>,
    /// `labels` are the claim's own, which gain the instance's at launch.
    /// `annotations` leave out Tenon's bookkeeping, which has fields here.
    pub template: NodeTemplate,
    /// The least that the node must provide.
    pub requests: Resources,
    /// What the plan allows the provider to launch, best first. Empty after launch, and if no plan wrote the claim.
    /// While the claim [is retryable](Self::is_retryable) and has an instance, that instance's offering.
    pub candidates: Vec<OfferingId>,
    pub reservations: Option<ReservedPods>,
    pub instance_id: Option<Name>,
    /// The capacity reservation that its instance runs in.
    pub capacity_reservation: Option<Name>,
    /// For an adopted instance: the [revision of its class](super::Instance::class_revision) at the time.
    pub class_revision: Option<Name>,
    /// When a drain stops waiting for pods and volumes.
    pub drain_deadline: Option<Timestamp>,
    /// Since when consolidation drains the node. The claim is deleted only afterwards, so the node can be given back.
    pub draining_since: Option<Timestamp>,
    pub stall: Option<Stall>,
    /// Whether the node goes before its replacement can come, so that no successor of its pods can start first.
    pub terminates_first: bool,
    pub status: ClaimStatus,
}

/// How badly a drain stands still.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stall {
    /// No pod has left for so long that empty nodes should not wait for this one.
    Slow,
    /// No pod is expected to leave soon, so none needs room elsewhere.
    Stuck,
}

impl Claim {
    /// Whether the claim has been deleted, or its node is being drained ahead of that.
    pub fn is_leaving(&self) -> bool {
        self.deleted_at.is_some() || self.draining_since.is_some()
    }

    /// Whether the API server has the claim. One that a plan has only just asked for counts before that.
    pub fn is_stored(&self) -> bool {
        !self.uid.is_empty()
    }

    /// Whether an instance that fails gives way to another for this same claim. No plan would write a successor to a
    /// claim that has no pool, so it is bound to no offering until its node is known.
    pub fn is_retryable(&self) -> bool {
        self.pool.is_none() && self.status.provider_id.is_none()
    }

    /// What was launched for it, or else is about to be.
    pub fn likely_offering(&self) -> Option<OfferingId> {
        self.offering().or_else(|| self.candidates.first().cloned())
    }

    /// What was launched for it, or else all that may be.
    pub fn possible_offerings(&self) -> Vec<OfferingId> {
        self.offering().map_or_else(|| self.candidates.clone(), |launched| vec![launched])
    }

    /// What was launched for it.
    pub fn offering(&self) -> Option<OfferingId> {
        if self.instance_id.is_none() && !self.status.launched.is_done() {
            return None;
        }
        let label = |key| self.template.labels.get(key).cloned();
        Some(OfferingId {
            instance_type: label(super::keys::INSTANCE_TYPE)?,
            zone: label(super::keys::ZONE)?,
            capacity_type: label(super::keys::CAPACITY_TYPE)?,
            reservation: self.capacity_reservation.clone(),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClaimStatus {
    pub provider_id: Option<Name>,
    pub node_name: Option<Name>,
    /// The catalog's figures from launch, and the Node's from registration.
    pub capacity: Resources,
    pub allocatable: Resources,
    pub launched: Condition,
    pub registered: Condition,
    pub initialized: Condition,
    /// When the node became empty, while its pool counts that.
    pub empty_since: Option<Timestamp>,
    pub image_id: Option<Name>,
    /// When a pod other than a DaemonSet's last came or went.
    pub last_pod_event: Option<Timestamp>,
    pub consolidatable: Option<TrueCondition>,
    pub drifted: Option<TrueCondition>,
    pub expired: Option<TrueCondition>,
    /// Why it was chosen for disruption.
    pub disrupted: Option<TrueCondition>,
    /// Whether the Node is what the catalog promised.
    pub consistent: Condition,
    pub drained: Condition,
    pub volumes_detached: Condition,
    pub instance_terminating: Condition,
}

/// One step of a claim's way to a working node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    /// Nothing has been reported.
    #[default]
    Unknown,
    Waiting {
        since: Timestamp,
        reason: Name,
        message: String,
    },
    Done(Timestamp),
}

impl Condition {
    pub fn done_at(&self) -> Option<Timestamp> {
        match self {
            Self::Done(at) => Some(*at),
            Self::Unknown | Self::Waiting { .. } => None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.done_at().is_some()
    }
}

/// "This node is to hold so many pods of each of these shapes", counting those already there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReservedPods {
    /// When a plan last added to them.
    pub since: Timestamp,
    pub targets: BTreeMap<ShapeKey, u32>,
}
