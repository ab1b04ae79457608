//! Decides which nodes to remove or replace, and how fast their pods may leave.
//!
//! A [`DisruptionInput`] of one pool goes in. Out come at most one [`Command`] and a reason for each node that stays.

mod budgets;
mod consolidate;
mod cost_model;
mod fair_price;
mod guards;
mod pace;
mod payback;
mod replace;
#[cfg(test)]
mod tests;
mod trial;
mod waiting_drains;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

pub use self::budgets::{BUDGET_IS_SPENT, allowance, may_repair};
use self::cost_model::CostModel;
pub use self::guards::{annotated, kept_from_consolidation, never_consolidated, objection, overrides_pods, protection};
pub use self::pace::{Availability, Exit, Pace, Shortfall, Step, Undoing};
use self::trial::Trials;
use super::serving_pool;
use crate::model::{
    Catalog, Claim, ClaimId, DisruptionReason, HostId, Name, Node, Outlook, Plan, Pod, PodSet, Pool, Price, ShapeKey,
    Snapshot,
};

#[derive(Clone, Debug, Default)]
pub struct DisruptionInput {
    pub now: Timestamp,
    /// The cluster to plan in. Hosts that should take no evicted pods are closed.
    pub snapshot: Snapshot,
    pub pool: Arc<Pool>,
    /// The pool's initialized nodes that are not on their way out.
    pub candidates: Vec<Candidate>,
    /// The pool's nodes whose drain is held up, and whose pods therefore have no room elsewhere.
    pub held_drains: Vec<Candidate>,
    /// How many more nodes the budgets let go at this moment, for each reason but emptiness.
    pub allowed: BTreeMap<DisruptionReason, u32>,
    /// The empty hosts, with their costs. They would be deleted, so putting pods on one costs as much as launching it.
    pub idle: BTreeMap<HostId, Price>,
    /// Whether any of the pool's nodes boots or drains, or the pool cannot launch.
    pub is_in_flux: bool,
    /// Why the pool can launch no node at all, as the end of a sentence.
    pub why_irreplaceable: Option<String>,
    /// `None` while the pool's load stands still.
    pub outlook: Option<Outlook>,
}

/// A node that might be disrupted.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    pub claim: Arc<Claim>,
    pub node: Arc<Node>,
    /// The node's price, or `None` if the catalog no longer lists its offering.
    pub price: Option<Price>,
    /// What the node costs beyond its price, with the pods that it has.
    pub extra_cost: Price,
    /// What was spent on a smaller blast radius when it was launched.
    pub spread_premium: Price,
    /// The node's pods, with those of DaemonSets and without those that are terminating.
    pub pods: Vec<CandidatePod>,
    pub headroom: Vec<PodSet>,
    /// Whether room on the node is reserved for pods that have not been bound yet.
    pub awaited: bool,
    /// Since when no workload pod has come or gone.
    pub quiet_since: Timestamp,
    /// Why the node is to be replaced whatever that costs, if it is.
    pub outdated: Option<Cause>,
    /// Why consolidating the node now would gain nothing, if so. It may repeat a move that did not help, move the same
    /// pod again, or cost a ProvisioningRequest its room.
    pub why_futile: Option<String>,
}

#[derive(Clone, Debug)]
pub struct CandidatePod {
    pub pod: Arc<Pod>,
    pub exit: Exit,
    /// Why PodDisruptionBudgets do not let the pod go at present.
    pub budget_objection: Option<String>,
    /// Whether such an objection stands until somebody edits a budget.
    pub is_budget_lasting: bool,
    /// Whether the pod's owner lets consolidation evict it even if it is a single replica.
    pub allows_downtime: bool,
    /// Whether the pod belongs to a group that needs a minimum of pods to be of use.
    pub is_in_gang: bool,
    /// How many of its workload's ready pods may go before any successor has started.
    pub spare: u32,
    /// The name of its PodDisruptionBudget, and how many evictions that allows at present.
    pub budget: Option<(Name, u32)>,
}

/// Why a node is disrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The node has been empty for as long as its pool allows. No command is needed, as no pod has to go elsewhere.
    Empty,
    Underutilized,
    Drifted,
    /// The node has expired, and the same guards and budgets apply as for drift.
    Expired,
    /// The node is past a NodePool's `expireAfter`, which neither budgets nor annotations hold back.
    ExpiredByForce,
    Unhealthy,
}

/// Nodes to remove, and where their pods are to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub cause: Cause,
    pub victims: Vec<ClaimId>,
    /// Nodes that a later command will remove, and so must not take these pods.
    pub deferred: BTreeSet<HostId>,
    /// Whether the victims go before their replacements come. The plan is then empty.
    pub goes_first: bool,
    pub plan: Plan,
    /// What a consolidation saves.
    pub saving: Price,
    /// What the command is for, in words, with the saving.
    pub summary: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub next: Option<Command>,
    /// Why each node stays that the pool's policy would remove, or might.
    pub stays: BTreeMap<ClaimId, String>,
    /// The figures by which a node is not worth consolidating. They change with every search, so no event has them.
    pub reasoning: BTreeMap<ClaimId, String>,
}

impl Cause {
    /// The reason under which disruption budgets count this cause, or `None` if no budget applies. Expiry that respects
    /// budgets counts as drift.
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

    /// Whether a node is chosen whatever its pods and annotations say. For repair, those are checked earlier, before
    /// the node counts as unhealthy.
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

impl DisruptionInput {
    /// What the pool can launch, unless it launches nothing at present.
    fn catalog(&self) -> Option<&Catalog> {
        self.snapshot.pools.iter().find(|state| state.pool.id == self.pool.id).map(|state| &*state.catalog)
    }

    /// How many more instances of the node's offering there may be. `None` if that has no count.
    fn left_beside(&self, candidate: &Candidate) -> Option<u32> {
        let offering = candidate.claim.offering().filter(|it| self.snapshot.offering_usage.contains_key(it))?;
        self.snapshot.left_of(&offering, self.catalog()?)
    }

    /// Whether the pool is short of nodes already, so that a node which went first might not be replaced for its pods.
    fn is_short_of_nodes(&self) -> bool {
        let own = self.snapshot.pools.iter().filter(|state| state.pool.id == self.pool.id);
        let is_served = |shape| own.clone().any(|state| serving_pool(shape, std::slice::from_ref(state)).is_some());
        self.is_in_flux || self.snapshot.pending.iter().any(|pods| is_served(&pods.shape))
    }

    /// How many more nodes may go for this cause at this moment.
    fn allowed_for(&self, cause: Cause) -> usize {
        cause.budget_reason().map_or(usize::MAX, |reason| self.allowed.get(&reason).map_or(0, |count| *count as usize))
    }
}

impl Candidate {
    fn host(&self) -> HostId {
        HostId::Claim(self.claim.id.clone())
    }

    fn cost(&self) -> Price {
        self.price.unwrap_or_default() + self.extra_cost
    }

    /// The pods that would need room elsewhere.
    fn reschedulable_pods(&self) -> impl Iterator<Item = &CandidatePod> {
        self.pods.iter().filter(|candidate_pod| candidate_pod.pod.shape.is_recreated())
    }

    fn holds_any(&self, shapes: &BTreeSet<ShapeKey>) -> bool {
        let reschedulable_pods = self.reschedulable_pods().map(|candidate_pod| candidate_pod.pod.shape.key);
        reschedulable_pods.chain(self.headroom.iter().map(|pods| pods.shape.key)).any(|key| shapes.contains(&key))
    }
}

/// Chooses the pool's next command. Outdated nodes come first, since consolidating around them would evict pods twice.
pub fn decide(input: &DisruptionInput) -> Decision {
    let mut stays = BTreeMap::<ClaimId, String>::new();
    let mut candidates = |cause_of: &dyn Fn(&Candidate) -> Option<Cause>| {
        let judged = input.candidates.iter().filter_map(|candidate| Some((candidate, cause_of(candidate)?)));
        let eligible = judged.filter(|(candidate, cause)| {
            let why = guards::why_not(input, candidate, *cause);
            why.map(|why| stays.insert(candidate.claim.id.clone(), why)).is_none()
        });
        eligible.map(|(candidate, _)| candidate).collect_vec()
    };
    let outdated = candidates(&|candidate| candidate.outdated);
    let consolidates = input.pool.disruption.consolidation.is_some();
    // A node with no pod to reschedule is left to the emptiness timer.
    let has_work = |candidate: &Candidate| {
        !candidate.headroom.is_empty()
            || candidate.pods.iter().any(|candidate_pod| candidate_pod.pod.is_live_workload())
    };
    let others = candidates(&|candidate| {
        (consolidates && candidate.outdated.is_none() && has_work(candidate)).then_some(Cause::Underutilized)
    });
    let mut decision = Decision { next: replace::choose(input, outdated, &mut stays), stays, ..Decision::default() };
    if decision.next.is_none() {
        decision.next = consolidate::choose(input, others, &mut decision);
    }
    for victim in decision.next.iter().flat_map(|next| &next.victims) {
        decision.stays.remove(victim);
    }
    decision.reasoning.retain(|id, _| decision.stays.get(id).is_some_and(|why| why == consolidate::NOT_WORTH_IT));
    decision
}

/// Plans a command again on newer input, and returns the result if the command still stands.
pub fn confirm(input: &DisruptionInput, chosen: &Command) -> Option<Command> {
    let find = |id: &ClaimId| input.candidates.iter().find(|candidate| candidate.claim.id == *id);
    let victims: Vec<_> = chosen.victims.iter().map(find).collect::<Option<_>>()?;
    if victims.iter().any(|candidate| guards::why_not(input, candidate, chosen.cause).is_some()) {
        return None;
    }
    if chosen.cause.is_outdated() {
        replace::choose(input, victims, &mut BTreeMap::new())
    } else {
        consolidate::finish(&CostModel::new(input), &Trials::new(input, chosen.deferred.clone()), &victims)
    }
}
