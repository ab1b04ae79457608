//! What a decision asks the executor to do, and what comes of it.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde_json::Value;

use super::pod_labels::PoolLabels;
use super::{ClaimList, Computation, Computed, Report};
use crate::api::{self, node_edit};
use crate::cloud::{self, LaunchRequest};
use crate::model::{Buffer, Claim, ClaimId, Instance, Labels, Name, Node, Pod, PodSet, Pool, PoolId, Taint};
use crate::store::{Event, Learned};

#[derive(Debug)]
pub enum Action {
    Write(Write),
    Read(Read),
    Launch(Box<LaunchRequest>),
    /// Work that takes too long to be done while the scheduler waits.
    Compute(Box<Computation>),
    /// Tells the task that the actions before this one have succeeded.
    Reach(Milestone),
    Report(Report),
}

/// Each write may be repeated, and names its object by UID, so that it never hits another of the same name.
#[derive(Clone, Debug)]
pub enum Write {
    CreateClaim(Box<Claim>, Arc<Pool>),
    /// Writes what differs between the two.
    UpdateClaim {
        old: Arc<Claim>,
        new: Box<Claim>,
    },
    AddClaimFinalizer(Arc<Claim>),
    RemoveClaimFinalizer(Arc<Claim>),
    DeleteClaim(Arc<Claim>),
    EditNode(Arc<Node>, NodeEdit),
    DeleteNode(Arc<Node>),
    EvictPod(Pod),
    /// Takes the pod out of its ReplicaSet, which then starts its successor.
    DetachPod(Pod),
    /// Puts a detached pod back into its ReplicaSet.
    ReattachPod(Pod),
    LabelPod(Pod, PoolLabels),
    /// `None` takes Tenon's deletion cost back.
    SetDeletionCost(Pod, Option<i32>),
    /// With the name of the node.
    BindPod(Pod, Name),
    /// The pod's `Scheduled` event, with its note.
    AnnounceBinding(Pod, String),
    DeletePod {
        pod: Pod,
        grace_seconds: u32,
    },
    DeleteInstance(Name),
    /// A merge patch.
    PatchStatus(StatusOf, Value),
    StoreLearned(Learned),
}

#[derive(Clone, Debug)]
pub enum StatusOf {
    Pool(PoolId),
    Overlay(Name),
    Buffer { namespace: Name, name: Name },
    Request { namespace: Name, name: Name },
}

/// Where a variant has a taint, `None` stands for a cordon.
#[derive(Clone, Debug)]
pub enum NodeEdit {
    Register(Arc<Claim>),
    /// Sets labels. With an instance's ID, also marks the node as Tenon's.
    Mark {
        labels: Labels,
        instance_id: Option<Name>,
    },
    RemoveLabels(&'static [&'static str]),
    SetEmptySince(Option<Timestamp>),
    SetDeletionCandidate(bool),
    /// Keeps new pods off, in a way that `Reopen` undoes.
    Close(Option<Taint>),
    /// For a node that has been closed. `Reopen` undoes this too.
    ExcludeFromLoadBalancers,
    Reopen(Option<Taint>),
    /// Closes the node for good, and keeps it from going before its drain has ended.
    BeginDrain(Option<Taint>),
    RemoveFinalizer,
}

/// A question to the API server or the provider themselves, for when what the watches show is not proof enough.
#[derive(Clone, Debug)]
pub enum Read {
    Instance(Name),
    Instances,
    Node(Name),
    PodsOn(Name),
    Claims,
    Learned,
    /// Whether Tenon has the right to bind pods.
    MayBind,
    /// The pods that a buffer stands for.
    Headroom {
        buffer: Box<Buffer>,
        namespace_labels: Labels,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// With the node's UID, like the next.
    NodeClosed(Name),
    DrainBegun(Name),
    InstanceDeleted(Name),
    LearnedStored(Box<Learned>),
}

pub type Reply<T> = Result<T, Failure>;

#[derive(Debug)]
pub enum Answer {
    Instance(Name, Reply<Option<Instance>>),
    Instances(Reply<Arc<[Instance]>>),
    Node(Reply<Option<Box<Node>>>),
    Pods(Reply<Vec<Pod>>),
    Claims(Reply<Arc<ClaimList>>),
    Learned(Reply<Learned>),
    MayBind(Reply<bool>),
    /// With the buffer's UID. The inner error says what is wrong with the buffer or its source.
    Headroom(Name, Reply<Result<PodSet, String>>),
    Launch(Box<LaunchRequest>, Result<Instance, cloud::Error>),
    Computed(Box<Computed>),
    Reached(Milestone),
    /// The API server will not let the pod be evicted, or be taken out of its ReplicaSet.
    PodRefused {
        pod: Pod,
        forbids_detaching: bool,
        message: String,
    },
    ClaimRefused(ClaimId, String),
    /// With the pod's UID.
    BindingRefused {
        pod: Name,
        is_forbidden: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{message}")]
    Api { code: u16, message: String },
    /// The API server gave no answer, so the call may have taken effect.
    #[error("{0}")]
    Unreachable(String),
    #[error(transparent)]
    Provider(#[from] cloud::Error),
    #[error(transparent)]
    Unreadable(#[from] api::Error),
    #[error("{0}")]
    Other(String),
}

/// What came of one action.
#[derive(Debug)]
pub enum Outcome {
    /// With what the answer showed of a claim or a node, which counts at once, before the watch echoes it.
    Written(Option<Event>),
    Answered(Answer),
    /// The write did not happen, for a reason that is no error. The actions after it are left out.
    NotWritten(Option<Answer>),
    /// The actions after it are left out, and the task is tried again after a pause.
    Failed(Failure),
}

impl Write {
    /// Tells the answers that are part of ordinary life from errors.
    pub fn outcome(self, result: Reply<Option<Event>>) -> Outcome {
        let (code, message) = match result {
            Ok(event) => return Outcome::Written(event),
            Err(Failure::Api { code, message }) => (code, message),
            Err(failure) => return Outcome::Failed(failure),
        };
        let refused = |pod, forbids_detaching, message| Some(Answer::PodRefused { pod, forbids_detaching, message });
        Outcome::NotWritten(match (self, code) {
            (Self::EvictPod(_) | Self::DetachPod(_) | Self::ReattachPod(_) | Self::DeletePod { .. }, 404 | 409)
            | (Self::LabelPod(..), 400 | 403 | 404 | 422)
            | (Self::PatchStatus(StatusOf::Request { .. }, _), 409)
            | (Self::SetDeletionCost(..), 404 | 409 | 422)
            | (Self::AnnounceBinding(..), ..429) => None,
            // The pod is gone or has been bound, perhaps to the same node, and the watch is about to show which.
            (Self::BindPod(..), 404 | 409) => None,
            (Self::BindPod(pod, _), ..=429) => Some(Answer::BindingRefused { pod: pod.uid, is_forbidden: code == 403 }),
            (Self::DetachPod(pod), 400 | 403 | 422) => refused(pod, true, message),
            // A budget answers 429, two budgets over one pod 500, and an admission policy any 4xx. Each may change.
            (Self::EvictPod(pod) | Self::DetachPod(pod), 400..=500) => refused(pod, false, message),
            (Self::CreateClaim(claim, _), ..429) => Some(Answer::ClaimRefused(claim.id, message)),
            _ => return Outcome::Failed(Failure::Api { code, message }),
        })
    }
}

impl NodeEdit {
    pub fn apply(&self, node: &mut core::Node) {
        match self {
            Self::Register(claim) => node_edit::register(node, claim),
            Self::Mark { labels, instance_id } => {
                node_edit::set_labels(node, labels);
                instance_id.iter().for_each(|id| node_edit::take_charge(node, id));
            }
            Self::RemoveLabels(keys) => node_edit::remove_labels(node, keys),
            Self::SetEmptySince(since) => node_edit::set_empty_since(node, *since),
            Self::SetDeletionCandidate(is_candidate) => node_edit::set_deletion_candidate(node, *is_candidate),
            Self::Close(taint) => node_edit::close_for_removal(node, taint.as_ref()),
            Self::ExcludeFromLoadBalancers => node_edit::exclude_from_load_balancers(node),
            Self::Reopen(taint) => node_edit::reopen(node, taint.as_ref()),
            Self::BeginDrain(taint) => {
                node_edit::add_finalizer(node);
                node_edit::begin_drain(node, taint.as_ref());
            }
            Self::RemoveFinalizer => node_edit::remove_finalizer(node),
        }
    }
}

impl Answer {
    /// Whether the task has yet to take note of this when its pass ends. The other answers are stale by then.
    pub fn outlives_its_pass(&self) -> bool {
        matches!(self, Self::PodRefused { .. } | Self::ClaimRefused(..) | Self::BindingRefused { .. })
    }
}

impl Failure {
    /// The watches and the provider's monitor each report an outage once, for everyone.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_)) || matches!(self, Self::Provider(error) if error.is_passing())
    }
}
