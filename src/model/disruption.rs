//! What users say about when a node may be removed or replaced, and its pods evicted.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Effect, Name, Owner, PodSelector, Shape, Taint, keys};

/// A pool's terms for voluntary disruption. The default allows none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disruption {
    /// `None` leaves nodes that have pods alone.
    pub consolidation: Option<Consolidation>,
    /// The strictest one that applies holds. With none there is no cap.
    pub budgets: Vec<DisruptionBudget>,
    /// Nodes of this age are replaced as drifted ones are: the replacement first, and only if no pod objects.
    pub replace_after: Option<SignedDuration>,
    /// Whether drifted nodes are replaced without the operator opting in.
    pub replaces_drifted: bool,
    /// Whether [`TerminationPolicy::expire_after`] acts as `replace_after` does.
    pub expires_gracefully: bool,
    /// Whether an outdated node goes before its replacement comes, for capacity that cannot be had twice.
    pub terminates_first: bool,
    /// What consolidation charges for an eviction, as a percentage of what the pool's average pod costs. `None` is the
    /// default.
    pub eviction_cost: Option<u32>,
    /// Whether the user has forbidden Tenon to choose where ReplicaSets shrink and which nodes new pods avoid.
    pub leaves_scale_down_alone: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Consolidation {
    /// How long a node's pods must have stayed the same.
    pub after: SignedDuration,
    /// Whether a move's share of the pool's price must also outweigh its share of the pool's eviction cost.
    pub balanced: bool,
}

/// A cap on how many of a pool's nodes may be disrupted at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DisruptionBudget {
    pub nodes: BudgetSize,
    /// Empty stands for all.
    pub reasons: BTreeSet<DisruptionReason>,
    /// `None` is always.
    pub window: Option<Window>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetSize {
    Count(u32),
    /// Of the pool's initialized nodes, rounded up.
    Percent(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DisruptionReason {
    Empty,
    Drifted,
    Underutilized,
    Unhealthy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// When it opens: five cron fields or a name such as `@daily`, in UTC. The fields themselves are unchecked.
    pub schedule: String,
    pub duration: SignedDuration,
}

/// How a node's life ends. A claim keeps the terms that it was created with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TerminationPolicy {
    /// The node is replaced at this age, whatever the budgets and its pods say.
    pub expire_after: Option<SignedDuration>,
    /// How long a drain may take before pods are deleted regardless. `None` waits for ever.
    pub grace_period: Option<SignedDuration>,
    /// Keeps pods off a node that is being removed. `None` cordons it instead.
    pub taint: Option<Taint>,
    /// Whether `do-not-evict` on pods and `do-not-consolidate` on the node count.
    pub honors_legacy_marks: bool,
    /// Whether `do-not-disrupt` counts on DaemonSet pods too, and holds up a drain that has begun.
    pub waits_for_protected_pods: bool,
}

impl TerminationPolicy {
    /// The taint that a closed node has. A cordon shows as one too.
    pub fn closing_taint(&self) -> Taint {
        self.taint.clone().unwrap_or_else(|| Taint::new(keys::UNSCHEDULABLE_TAINT, Effect::NoSchedule))
    }

    /// Whether such a pod tolerates what closes the node, and so would come straight back if it were evicted.
    pub fn cannot_keep_off(&self, pod: &Shape) -> bool {
        let closing = self.closing_taint();
        pod.tolerations.iter().any(|toleration| toleration.tolerates(&closing))
    }
}

/// What a pod says about being evicted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Eviction {
    pub do_not_disrupt: Protection,
    /// See [`TerminationPolicy::honors_legacy_marks`].
    pub do_not_evict: bool,
    /// How long the pod takes to stop, at most.
    pub grace_period: SignedDuration,
    /// Its owner would rather have it evicted than have its successor start beside it.
    pub refuses_surge: bool,
    /// The ReplicaSet that Tenon took it out of, so that a successor would start.
    pub detached_from: Option<Owner>,
    /// Its `restartPolicy` is not `Always`, so an eviction throws its work away and may fail its Job.
    pub runs_once: bool,
    /// cluster-autoscaler's `safe-to-evict` annotation, where `on-completion` counts as false.
    pub safe_to_evict: Option<bool>,
    /// What evicting it costs, on the scale of a deletion cost, in whose place it counts.
    pub disruption_cost: Option<i32>,
}

impl Eviction {
    /// Whether the pod does run-once work that its owner has not given leave to restart.
    pub fn must_finish(&self) -> bool {
        self.runs_once && self.safe_to_evict != Some(true)
    }
}

/// A pod's `controller.kubernetes.io/pod-deletion-cost`. A ReplicaSet that shrinks deletes the lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeletionCost {
    #[default]
    Unset,
    /// Somebody else has set it, so it says what the pod's work is worth.
    Users(i32),
    Tenons(i32),
}

impl DeletionCost {
    pub fn users(self) -> Option<i32> {
        if let Self::Users(cost) = self { Some(cost) } else { None }
    }

    pub fn tenons(self) -> Option<i32> {
        if let Self::Tenons(cost) = self { Some(cost) } else { None }
    }
}

/// What a Deployment, ReplicaSet, StatefulSet or ReplicationController wants of its pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replicas {
    pub wanted: u32,
    /// The controller is replacing its pods, and so is using up what the workload can spare.
    pub is_rolling_out: bool,
    /// Its own rollouts run more pods than it wants, so two of them may run side by side.
    pub surges: bool,
    /// Why the API server refuses the controller's new pods, if it does.
    pub creation_failure: Option<CreationFailure>,
}

/// Why a controller cannot create a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreationFailure {
    /// A ResourceQuota is used up, so a pod that goes makes way for its successor.
    QuotaExceeded,
    Other,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodBudget {
    pub name: Name,
    pub selector: PodSelector,
    /// How many evictions it allows at present.
    pub disruptions_allowed: u32,
    /// Whether it would allow one with one more pod ready.
    pub allows_after_surge: bool,
    /// Whether it lets a pod go that is not ready.
    pub allows_unready: bool,
    /// Whether it wants every pod healthy, so that no amount of waiting lets a ready one go.
    pub needs_every_pod: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protection {
    #[default]
    None,
    Until(Timestamp),
    Always,
}

/// A finding about a claim, for as long as it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TrueCondition {
    pub since: Timestamp,
    pub reason: Name,
}
