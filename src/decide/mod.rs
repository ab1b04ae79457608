//! When to act. A decision is a function from the [`View`], the leader's [`Memory`] and the time to [`Action`]s.
//!
//! Nothing here does I/O or reads a clock. A [`Task`] that needs to know something from outside asks for it, and is
//! decided again, from the top, once the answer has come. So the server and the simulation run the very same code.

mod action;
pub mod backoff;
pub mod binding;
pub mod claim;
mod collect;
mod computation;
mod devices;
pub mod disruption;
mod expected_node;
mod learned;
mod load;
mod memory;
mod pass;
pub mod planning;
pub mod pod_labels;
mod report;
mod scale_down;
mod start;
mod status;
mod view;

use std::fmt;

pub use self::action::{Action, Answer, Failure, Milestone, NodeEdit, Outcome, Read, Reply, StatusOf, Write};
pub use self::collect::{ClaimList, Survey};
pub use self::computation::{Computation, Computed};
pub use self::expected_node::expected_node;
pub use self::memory::Memory;
pub use self::pass::{Decision, Requeue, Stop, Update};
use self::pass::{Flow, Pass};
pub use self::report::{PlanSummary, Report, Subject};
pub use self::view::{Batching, Binding, Config, Inputs, Steering, View};
use crate::model::HostId;

/// One of the leader's jobs. Each is decided when something that it depends on changes, and never twice at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    /// Catches up with the last leader. Nothing else is decided before that.
    Start,
    StaticNodes,
    PendingPods,
    Headroom,
    /// Plans for one demand after another, and creates the claims.
    Plan,
    /// Looks for nodes to consolidate or replace.
    Search,
    Moves,
    /// Chooses the nodes that are to run empty, and the pods that ReplicaSets delete first.
    ScaleDown,
    Collect,
    Buffers,
    /// Writes the conditions of ProvisioningRequests.
    Requests,
    Statuses,
    Learned,
    /// Corrects the pool-name label of pods that have come to run in another pool.
    PodLabels,
    /// Binds unschedulable pods to their slots, if the scheduler calls no extender.
    Bind,
    /// Writes the `Scheduled` events of the pods that Tenon has bound or redirected.
    AnnounceBindings,
    /// Takes a claim, or an orphaned node, through its life.
    Host(HostId),
}

impl Task {
    /// The tasks of which there is one each, but for [`Self::ScaleDown`], which has to wait for a search to wake it.
    pub const SINGLE: [Self; 15] = [
        Self::Start,
        Self::StaticNodes,
        Self::PendingPods,
        Self::Headroom,
        Self::Plan,
        Self::Search,
        Self::Moves,
        Self::Collect,
        Self::Buffers,
        Self::Requests,
        Self::Statuses,
        Self::Learned,
        Self::PodLabels,
        Self::Bind,
        Self::AnnounceBindings,
    ];

    /// `answers` holds what the task has asked for in its present pass, and the refusals of its earlier writes.
    pub fn decide(
        &self,
        view: &View,
        memory: &mut Memory,
        answers: &mut Vec<Answer>,
        now: jiff::Timestamp,
    ) -> Decision {
        let pass = &mut Pass::new(view, memory, answers, now);
        let flow = match self {
            Self::Start => start::decide(pass),
            Self::Plan => planning::decide(pass),
            _ if !pass.memory.start.is_over() => Ok(Requeue::ON_CHANGE),
            Self::StaticNodes => planning::static_nodes::decide(pass),
            Self::PendingPods => planning::pending_pods::decide(pass),
            Self::Headroom => planning::headroom::decide(pass),
            Self::Search => disruption::search::decide(pass),
            Self::Moves => disruption::moves::decide(pass),
            Self::ScaleDown => scale_down::decide(pass),
            Self::Collect => collect::decide(pass),
            Self::Buffers => planning::headroom::read_buffers(pass),
            Self::Requests => planning::requests::decide(pass),
            Self::Statuses => status::decide(pass),
            Self::Learned => learned::decide(pass),
            Self::PodLabels => pod_labels::decide(pass),
            Self::Bind => binding::binder::decide(pass),
            Self::AnnounceBindings => binding::binder::announce(pass),
            Self::Host(host) => claim::decide(pass, host),
        };
        pass.finish(flow)
    }

    /// Whether the slots must be matched to the pods before the task is decided.
    pub fn reads_slots(&self, memory: &Memory) -> bool {
        match self {
            Self::PendingPods => !memory.pending_pods.is_batching() && !memory.plans.has_pending_pods(),
            Self::Plan => memory.plans.is_busy(),
            Self::Search => memory.search.is_under_way() && !memory.plans.has_move(),
            Self::Moves => !memory.moves.is_empty(),
            _ => false,
        }
    }
}

/// What the task does, to follow the word "cannot".
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Start => "catch up with the last leader",
            Self::StaticNodes => "scale a static pool",
            Self::PendingPods => "plan for pending pods",
            Self::Headroom => "keep headroom",
            Self::Plan => "create a claim",
            Self::Search => "start a move",
            Self::Moves => "undo a move",
            Self::ScaleDown => "steer a scale-down",
            Self::Collect => "collect garbage",
            Self::Buffers => "read a buffer's pod template",
            Self::Requests => "answer a ProvisioningRequest",
            Self::Statuses => "write a status",
            Self::Learned => "store what nodes have shown",
            Self::PodLabels => "correct a pod's pool label",
            Self::Bind => "bind a pod",
            Self::AnnounceBindings => "write a binding's event",
            Self::Host(host) => return write!(f, "look after {host}"),
        })
    }
}
