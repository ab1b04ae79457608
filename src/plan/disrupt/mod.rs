//! Decides which nodes to remove or replace, and how fast their pods may leave.
//!
//! A [`Survey`] of one pool goes in. Out comes at most one [`Move`], and a reason for every node that stays.

mod budgets;
mod consolidate;
mod fair_price;
mod guards;
mod pace;
mod replace;
#[cfg(test)]
mod tests;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

pub use self::budgets::{BUDGET_IS_SPENT, allowance, may_repair};
pub use self::guards::{annotated, objection, overrides_pods, protection};
pub use self::pace::{Exit, Pace, Shortfall, Step, Workload};
use self::trial::Trials;
use crate::model::{
    Claim, ClaimId, Demand, DisruptionReason, HostId, Node, Plan, Pod, Pool, Price, ShapeKey, Snapshot,
};

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub now: Timestamp,
    /// Hosts that should take no moved pods are closed.
    pub snapshot: Snapshot,
    pub pool: Arc<Pool>,
    /// The pool's initialized nodes that are not on their way out.
    pub members: Vec<Member>,
    /// How many more nodes the budgets let go at this moment, for each reason but emptiness.
    pub allowed: BTreeMap<DisruptionReason, u32>,
    /// Hosts that hold nothing. They would be reaped, so moving pods to one is as dear as launching it.
    pub idle: BTreeMap<HostId, Price>,
    /// Whether any of the pool's nodes boots or drains, or the pool cannot launch.
    pub is_in_flux: bool,
    /// Why the pool can launch no node at all, as the end of a sentence.
    pub why_irreplaceable: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub claim: Arc<Claim>,
    pub node: Arc<Node>,
    /// `None` if the catalog no longer lists it.
    pub price: Option<Price>,
    /// DaemonSet pods included, terminating ones not.
    pub pods: Vec<Resident>,
    pub headroom: Vec<Demand>,
    /// Whether pods are on their way to it.
    pub awaited: bool,
    /// Since when no workload pod has come or gone.
    pub quiet_since: Timestamp,
    /// Set if it is to be replaced whatever that costs.
    pub outdated: Option<Cause>,
}

#[derive(Clone, Debug)]
pub struct Resident {
    pub pod: Arc<Pod>,
    pub exit: Exit,
    /// Why PodDisruptionBudgets do not let it go at present.
    pub budget_objection: Option<String>,
    /// Whether its owner lets consolidation evict it even if it is a single replica.
    pub allows_downtime: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// By the timer of a pool that does not consolidate. It takes no move.
    Empty,
    Underutilized,
    Drifted,
    /// Expired in the way that is guarded as drift is.
    Expired,
    /// Past a NodePool's `expireAfter`.
    ExpiredByForce,
    Unhealthy,
}

/// Nodes to remove, and where their pods are to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub cause: Cause,
    pub victims: Vec<ClaimId>,
    /// Nodes that a later move will remove, and so must not take these pods.
    pub deferred: BTreeSet<HostId>,
    /// Whether the victims go before their replacements come. The plan is then empty.
    pub goes_first: bool,
    pub plan: Plan,
    /// What it is for, with the saving.
    pub summary: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub next: Option<Move>,
    /// For nodes that the pool's policy would remove, or might.
    pub stays: BTreeMap<ClaimId, String>,
}

impl Cause {
    /// Expiry that respects budgets is a kind of drift to them. `None` if no budget applies.
    pub fn budget_reason(self) -> Option<DisruptionReason> {
        match self {
            Self::Empty => Some(DisruptionReason::Empty),
            Self::Underutilized => Some(DisruptionReason::Underutilized),
            Self::Drifted | Self::Expired => Some(DisruptionReason::Drifted),
            Self::ExpiredByForce => None,
            Self::Unhealthy => Some(DisruptionReason::Unhealthy),
        }
    }

    /// Whether the node is at fault, and not its price.
    pub fn is_outdated(self) -> bool {
        !matches!(self, Self::Empty | Self::Underutilized)
    }

    /// Whether a node is chosen whatever its pods and annotations say. Those have had their say before a node counts
    /// as unhealthy.
    pub fn asks_nobody(self) -> bool {
        matches!(self, Self::ExpiredByForce | Self::Unhealthy)
    }

    /// Whether the claim's condition names this cause for its removal.
    pub fn has_chosen(self, claim: &Claim) -> bool {
        claim.status.disrupted.as_ref().is_some_and(|chosen| chosen.reason == self.as_str())
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Underutilized => "Underutilized",
            Self::Drifted => "Drifted",
            Self::Expired | Self::ExpiredByForce => "Expired",
            Self::Unhealthy => "Unhealthy",
        }
    }
}

impl Survey {
    /// How many more nodes may go for this cause at this moment.
    fn allowed_for(&self, cause: Cause) -> usize {
        cause.budget_reason().map_or(usize::MAX, |reason| self.allowed.get(&reason).map_or(0, |count| *count as usize))
    }
}

impl Member {
    fn host(&self) -> HostId {
        HostId::Claim(self.claim.id.clone())
    }

    /// The pods that would need room elsewhere.
    fn movers(&self) -> impl Iterator<Item = &Resident> {
        self.pods.iter().filter(|resident| resident.pod.shape.is_recreated())
    }

    fn holds_any(&self, shapes: &BTreeSet<ShapeKey>) -> bool {
        let movers = self.movers().map(|resident| resident.pod.shape.key);
        movers.chain(self.headroom.iter().map(|pods| pods.shape.key)).any(|key| shapes.contains(&key))
    }
}

/// Outdated nodes come first, since consolidating around them would move pods twice.
pub fn decide(survey: &Survey) -> Decision {
    let mut stays = BTreeMap::<ClaimId, String>::new();
    let mut candidates = |cause_of: &dyn Fn(&Member) -> Option<Cause>| {
        let judged = survey.members.iter().filter_map(|member| Some((member, cause_of(member)?)));
        let eligible = judged.filter(|(member, cause)| {
            let why = guards::why_not(survey, member, *cause);
            why.map(|why| stays.insert(member.claim.id.clone(), why)).is_none()
        });
        eligible.map(|(member, _)| member).collect_vec()
    };
    let outdated = candidates(&|member| member.outdated);
    let consolidates = survey.pool.disruption.consolidation.is_some();
    // A node with nothing to move is for the emptiness timer.
    let has_work = |member: &Member| {
        !member.headroom.is_empty() || member.pods.iter().any(|resident| resident.pod.is_live_workload())
    };
    let others = candidates(&|member| {
        (consolidates && member.outdated.is_none() && has_work(member)).then_some(Cause::Underutilized)
    });
    let next =
        replace::choose(survey, outdated, &mut stays).or_else(|| consolidate::choose(survey, others, &mut stays));
    for victim in next.iter().flat_map(|next| &next.victims) {
        stays.remove(victim);
    }
    Decision { next, stays }
}

/// The same move planned again on a newer survey, if it still stands.
pub fn confirm(survey: &Survey, chosen: &Move) -> Option<Move> {
    let find = |id: &ClaimId| survey.members.iter().find(|member| member.claim.id == *id);
    let victims: Vec<_> = chosen.victims.iter().map(find).collect::<Option<_>>()?;
    if victims.iter().any(|member| guards::why_not(survey, member, chosen.cause).is_some()) {
        return None;
    }
    if chosen.cause.is_outdated() {
        replace::choose(survey, victims, &mut BTreeMap::new())
    } else {
        consolidate::finish(&Trials::new(survey, chosen.deferred.clone()), &victims)
    }
}
