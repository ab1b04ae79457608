//! What would happen if some nodes went: their pods are planned again, by the planner that launched them.

use std::collections::BTreeSet;

use super::{Candidate, DisruptionInput, Exit};
use crate::model::{HostId, Plan, PodSet, Price, ShapeKey, Snapshot};
use crate::plan::{WorkLimit, provision};

/// Plans the removal of one set of nodes after another, against the same input.
pub(super) struct Trials<'a> {
    pub input: &'a DisruptionInput,
    /// Hosts that take no pods, beyond those that the input's snapshot has closed.
    pub deferred: BTreeSet<HostId>,
    /// The hosts that mostly run Jobs, while the pool's load moves. A pod that is moved beside a Job would keep that
    /// node from running empty, or would soon be moved again.
    transient: BTreeSet<&'a HostId>,
}

/// The shapes whose pods would have nowhere to go, and why.
pub(super) struct Unschedulable {
    pub shapes: BTreeSet<ShapeKey>,
    pub reason: String,
}

impl<'a> Trials<'a> {
    pub fn new(input: &'a DisruptionInput, deferred: BTreeSet<HostId>) -> Self {
        let transient =
            input.snapshot.hosts.iter().filter(|host| input.outlook.is_some() && host.is_mostly_transient());
        Self { input, deferred, transient: transient.map(|host| &host.id).collect() }
    }

    pub fn plan(
        &self,
        victims: &[&Candidate],
        work_limit: WorkLimit,
        most_useful_cost: Option<Price>,
    ) -> Result<Plan, Unschedulable> {
        let plan = provision(&Snapshot { most_useful_cost, ..self.without(victims) }, work_limit);
        match plan.unplaced.first() {
            None => Ok(plan),
            Some(first) => Err(Unschedulable {
                shapes: plan.unplaced.iter().map(|unplaced| unplaced.pods.shape.key).collect(),
                reason: format!("some of its pods would have nowhere to go: {}", first.reason),
            }),
        }
    }

    /// What the plan costs: its new nodes, and the empty ones that it keeps from being deleted.
    pub fn cost(&self, plan: &Plan) -> Price {
        plan.cost() + plan.placements.iter().filter_map(|it| self.input.idle.get(&it.host).copied()).sum()
    }

    fn without(&self, victims: &[&Candidate]) -> Snapshot {
        let reschedulable_pods = || victims.iter().flat_map(|candidate| candidate.reschedulable_pods());
        let surging: BTreeSet<_> =
            reschedulable_pods().filter(|it| it.exit == Exit::Surge).map(|it| it.pod.shape.key).collect();
        let headroom = victims.iter().flat_map(|candidate| candidate.headroom.iter().cloned());
        let going: BTreeSet<_> = victims.iter().map(|candidate| candidate.host()).collect();
        let is_to_save_money = victims.iter().all(|candidate| candidate.outdated.is_none());
        let mut snapshot = self.input.snapshot.clone();
        snapshot.pending = PodSet::merged(reschedulable_pods().map(|it| PodSet::one(&it.pod.shape)).chain(headroom));
        for state in snapshot.pools.iter_mut().filter(|state| state.pool.id == self.input.pool.id) {
            let budget = |it: &&Candidate| {
                snapshot.policy.objective.spread_budget(it.cost()).amount() - it.spread_premium.amount()
            };
            state.spread_budget_left -= victims.iter().map(budget).sum::<i64>();
            // A move that is to save money spends no more than its new nodes' own share on spread.
            if is_to_save_money {
                state.spread_budget_left = state.spread_budget_left.min(0);
            }
        }
        snapshot.hosts.retain_mut(|host| {
            let is_spared = is_to_save_money && self.transient.contains(&host.id);
            host.open &= !is_spared && !self.deferred.contains(&host.id);
            !going.contains(&host.id) || host.vacate(|shape| surging.contains(&shape.key))
        });
        snapshot
    }
}
