//! What decisions tell people. The executor turns each into events, log lines and metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::SignedDuration;

use crate::model::{Claim, ClaimId, Name, Node, OfferingId, Pod, PodSet, Pool, Price};
use crate::plan::disrupt::Cause;

/// What an event is about.
#[derive(Clone, Debug)]
pub enum Subject {
    Claim(Arc<Claim>),
    Node(Arc<Node>),
    Pod(Pod),
    Pool(Arc<Pool>),
}

impl Subject {
    pub fn name(&self) -> &str {
        match self {
            Self::Claim(claim) => &claim.id.name,
            Self::Node(node) => &node.name,
            Self::Pod(pod) => &pod.name,
            Self::Pool(pool) => &pool.id.name,
        }
    }
}

#[derive(Debug)]
pub enum Report {
    /// An event of the type Normal, with its reason and its note.
    Normal(Subject, &'static str, String),
    /// An event of the type Warning.
    Warning(Subject, &'static str, String),
    /// A Warning that an operator has to act on, and that therefore goes into the log too.
    Problem(Subject, &'static str, String),
    /// Why a node that its pool's policy could remove stays.
    Staying(Arc<Node>, String),

    PodsPlanned(Box<PlanSummary>),
    NoPodsPending,
    /// Nodes are being launched for something other than pods, which `purpose` names in a word.
    CapacityPlanned {
        purpose: &'static str,
        new_nodes: usize,
        price: Price,
    },
    ClaimCreated(Arc<Claim>),
    Launched {
        claim: ClaimId,
        instance: Name,
        offering: OfferingId,
    },
    Adopted {
        claim: ClaimId,
        instance: Name,
    },
    Initialized {
        claim: ClaimId,
        node: Name,
    },
    /// The provider has put another node in the place of the claim's.
    NodeReplaced {
        claim: ClaimId,
        node: Name,
    },
    /// The text completes "it is removed because".
    Removing(Arc<Claim>, String),
    /// Tenon has chosen to remove the claim, for this cause.
    Disrupted(Arc<Claim>, Cause),
    Terminated(Arc<Claim>),
    RemovingOrphanedInstance(Name),
    RemovingOrphanedNode(Name),
    /// All instances that Tenon did not launch and that no claim accounts for. It leaves them alone.
    UnclaimedInstances(Vec<Name>),

    /// `has_changed` is false if the cluster has stood still since the last search.
    Searched {
        pool: Arc<Pool>,
        stays: BTreeMap<ClaimId, String>,
        reasoning: BTreeMap<ClaimId, String>,
        has_changed: bool,
        took: SignedDuration,
    },
    MoveBegun {
        pool: Arc<Pool>,
        cause: Cause,
        claims: Vec<ClaimId>,
        has_replacements: bool,
        saving: Price,
        summary: String,
    },
    MoveCalledOff(Arc<Pool>, String),
}

/// What one plan for pending pods came to.
#[derive(Debug)]
pub struct PlanSummary {
    pub new_nodes: usize,
    pub price: Price,
    pub on_new_nodes: u32,
    pub on_existing: u32,
    /// The pods that get no node, with the reason.
    pub unplaced: Vec<(PodSet, String)>,
    /// The schedulers that do not call the extender.
    pub unsteered: BTreeSet<Name>,
    pub took: SignedDuration,
}
