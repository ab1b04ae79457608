//! What is kept of one Node.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Generation, Labels, Name, Resources, Taint};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: Name,
    pub uid: Name,
    pub provider_id: Option<Name>,
    pub labels: Arc<Labels>,
    /// Includes `node.kubernetes.io/unschedulable` while the node is cordoned.
    pub taints: Vec<Taint>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub created_at: Timestamp,
    pub ready: bool,
    /// When the Ready condition took its present value, if the node reports that.
    pub ready_changed_at: Option<Timestamp>,
    pub deleting: bool,
    /// Has the termination finalizer.
    pub finalized: bool,
    /// The instance behind it, noted at registration. Marks the node as Tenon's even if its claim is lost.
    pub instance_id: Option<Name>,
    /// When the emptiness timer started.
    pub empty_since: Option<Timestamp>,
    /// Tenon cordoned it to remove it, and may still change its mind.
    pub closed_for_removal: bool,
    /// Has the soft taint by which Tenon lets a node run empty. It is not among `taints`, since no node is to be bought
    /// to avoid it.
    pub is_deletion_candidate: bool,
    /// The annotation, if it has one, that keeps it out of all voluntary disruption.
    pub protected_by: Option<&'static str>,
    /// Annotated against consolidation only; see `TerminationPolicy::honors_legacy_marks`.
    pub do_not_consolidate: bool,
    /// Annotated against being replaced for its health.
    pub do_not_repair: bool,
    /// The API of the claim that its owner references name.
    pub claim_generation: Option<Generation>,
}

impl Node {
    /// Whether it is Ready, and free of the taints that say otherwise.
    pub fn is_working(&self) -> bool {
        self.ready && !self.taints.iter().any(Taint::is_transient)
    }
}
