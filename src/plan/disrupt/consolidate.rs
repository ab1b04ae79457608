//! Finds the set of nodes whose removal saves the most, net of the evictions that it takes.
//!
//! Nodes are ranked by the money that they waste per pod. The removal of ever more nodes from the top of the ranking is
//! planned, and the best such set is then improved one node at a time. The nodes that are left out are good enough.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::cost_model::{CostModel, Gain, cost_of, disruption_cost};
use super::trial::{Trials, Unschedulable};
use super::{Candidate, Cause, Command, Decision, DisruptionInput};
use crate::model::{DisruptionReason, Price};
use crate::plan::WorkLimit;

/// Replacements are paid for from the start, so a command removes at most this many times what the disruption budget
/// allows at once.
const MOST_ROUNDS: usize = 10;
const MOST_VICTIMS: usize = 200;
/// A trial's work limit grows with the square of its pods, as the work of packing them does.
const TRIAL_STEPS_PER_PAIR: u64 = 100;
const MOST_TRIAL_STEPS: u64 = 3_000_000;
/// The most trials times hosts in one search, which bounds its time on a large cluster.
const SEARCH_WORK: usize = 40_000;
const MOST_TRIALS: usize = 200;

pub(super) const NOT_WORTH_IT: &str = "no cheaper fleet saves enough to be worth the evictions";

/// Notes in `decision` why each of the other nodes stays.
pub(super) fn choose(input: &DisruptionInput, mut ranked: Vec<&Candidate>, decision: &mut Decision) -> Option<Command> {
    let allowed = *input.allowed.get(&DisruptionReason::Underutilized).filter(|_| !ranked.is_empty())? as usize;
    let mut search = Search::new(input);
    ranked.sort_by_cached_key(|candidate| {
        let waste = candidate.cost().0 as f64 - search.cost_model.fair_prices.of(candidate);
        (-(waste / disruption_cost(&[candidate]).max(0.1)) as i64, &candidate.claim.id)
    });
    for candidate in &ranked {
        decision.stays.insert(candidate.claim.id.clone(), NOT_WORTH_IT.to_owned());
        decision
            .reasoning
            .insert(candidate.claim.id.clone(), search.cost_model.payback.reasoning(candidate, None, false));
    }
    ranked.retain(|candidate| !search.cost_model.payback.rules_out(candidate));
    let target = search.run(ranked, decision);
    // A scheduler that does not follow the plan might put a pod on a node of a later round.
    let mut reschedulable_pods = target.iter().flat_map(|candidate| candidate.reschedulable_pods());
    let may_stray =
        reschedulable_pods.any(|candidate_pod| input.snapshot.unsteered.contains(&candidate_pod.pod.shape.scheduler));
    let rounds = if may_stray { 1 } else { MOST_ROUNDS };
    let most = allowed.saturating_mul(rounds).min(MOST_VICTIMS);
    if target.len() <= most {
        return finish(&search.cost_model, &search.trials, &target);
    }
    let (now, later) = target.split_at(most);
    decision.stays.extend(later.iter().map(|candidate| (candidate.claim.id.clone(), "it is next in line".to_owned())));
    // If the first part saves nothing by itself, its pods may use the nodes that are next in line after all.
    finish(&search.cost_model, &Trials::new(input, later.iter().map(|candidate| candidate.host()).collect()), now)
        .or_else(|| finish(&search.cost_model, &search.trials, now))
}

/// Plans the removal of these nodes with full effort, and returns the command if it saves enough.
pub(super) fn finish<'a>(
    cost_model: &CostModel<'a>,
    trials: &Trials<'a>,
    victims: &[&'a Candidate],
) -> Option<Command> {
    if victims.is_empty() {
        return None;
    }
    let outcomes = [trial_work_limit(victims), WorkLimit::default()]
        .map(|work_limit| cost_model.gain(trials, victims, work_limit).ok());
    // The search has charged for the blast radius of the whole set, of which these nodes may be only the first part.
    let saving_money = outcomes.into_iter().flatten().filter(|(gain, _)| gain.before_spread > 0.0);
    let (_, plan) = saving_money.max_by(|a, b| a.0.net().total_cmp(&b.0.net()))?;
    let saving = Price(cost_of(victims).0.saturating_sub(trials.cost(&plan).0));
    let pods = victims.iter().flat_map(|candidate| candidate.reschedulable_pods()).count();
    Some(Command {
        cause: Cause::Underutilized,
        summary: format!(
            "moving {pods} pod(s) from {} node(s), with {} new, saves {saving}",
            victims.len(),
            plan.launches.len()
        ),
        victims: victims.iter().map(|candidate| candidate.claim.id.clone()).collect(),
        deferred: trials.deferred.clone(),
        goes_first: false,
        saving,
        plan,
    })
}

fn trial_work_limit(victims: &[&Candidate]) -> WorkLimit {
    let pods = victims.iter().flat_map(|candidate| candidate.reschedulable_pods()).count().max(10) as u64;
    WorkLimit { steps: MOST_TRIAL_STEPS.min(TRIAL_STEPS_PER_PAIR * pods * pods) }
}

struct Search<'a> {
    trials: Trials<'a>,
    cost_model: CostModel<'a>,
    trials_left: usize,
    best: Vec<&'a Candidate>,
    best_gain: f64,
}

impl<'a> Search<'a> {
    fn new(input: &'a DisruptionInput) -> Self {
        let trials_left = (SEARCH_WORK / input.snapshot.hosts.len().max(1)).clamp(20, MOST_TRIALS);
        let trials = Trials::new(input, BTreeSet::new());
        Self { trials, cost_model: CostModel::new(input), trials_left, best: Vec::new(), best_gain: 0.0 }
    }

    /// Finds the best set of nodes to remove, in the order of `ranked`.
    fn run(&mut self, mut ranked: Vec<&'a Candidate>, decision: &mut Decision) -> Vec<&'a Candidate> {
        let mut settled = 0;
        while settled < ranked.len() && self.trials_left > 0 {
            let length = ranked.len().min(settled + 1 + settled / 3);
            match self.consider(ranked[..length].to_vec(), decision) {
                Ok(()) => settled = length,
                // The shorter prefix had room for all its pods, so the fault lies with a node that was added.
                Err(unschedulable) => {
                    let added = (settled..length).find(|index| ranked[*index].holds_any(&unschedulable.shapes));
                    decision
                        .stays
                        .insert(ranked.remove(added.unwrap_or(settled)).claim.id.clone(), unschedulable.reason);
                }
            }
        }
        let cut = self.best.len();
        for index in (0..ranked.len()).sorted_by_key(|index| index.abs_diff(cut)).take(self.trials_left) {
            let is_chosen = |candidate: &Candidate| self.best.iter().any(|chosen| std::ptr::eq(*chosen, candidate));
            let toggled =
                ranked.iter().enumerate().filter(|(other, candidate)| is_chosen(candidate) != (*other == index));
            self.consider(toggled.map(|(_, candidate)| *candidate).collect(), decision).ok();
        }
        std::mem::take(&mut self.best)
    }

    fn consider(&mut self, victims: Vec<&'a Candidate>, decision: &mut Decision) -> Result<(), Unschedulable> {
        self.trials_left = self.trials_left.saturating_sub(1);
        let (gain, plan) = self.cost_model.gain(&self.trials, &victims, trial_work_limit(&victims))?;
        if let [victim] = victims.as_slice() {
            let saving = Price(victim.cost().0.saturating_sub(self.trials.cost(&plan).0));
            let reasoning = self.cost_model.payback.reasoning(victim, Some(saving), !plan.launches.is_empty());
            decision.reasoning.insert(victim.claim.id.clone(), reasoning);
        }
        if let ([victim], Gain { before_spread, crowded: Some((workload, _)) }) = (victims.as_slice(), &gain)
            && *before_spread > 0.0
            && gain.net() <= 0.0
        {
            let saving = Price(*before_spread as u64);
            let why = format!("it keeps the replicas of {workload} apart, which costs {saving} of the spread premium");
            decision.stays.insert(victim.claim.id.clone(), why);
        }
        if gain.net() > self.best_gain {
            (self.best, self.best_gain) = (victims, gain.net());
        }
        Ok(())
    }
}
