//! Finds the set of nodes whose removal saves the most, net of the evictions that it takes.
//!
//! Nodes are ranked by the money that they waste per pod. The removal of ever more nodes from the top of the ranking is
//! planned, and the best such set is then improved one node at a time. The nodes that are left out are good enough.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::fair_price::FairPrices;
use super::trial::{Trials, Unschedulable};
use super::{Candidate, CandidatePod, Cause, Command, DisruptionInput, Exit};
use crate::model::{ClaimId, DisruptionReason, Launch, Name, Plan, Price, Split, keys};
use crate::plan::WorkLimit;
use crate::plan::provision::SPOT_TYPES;

/// Evicting an ordinary pod is worth this share of what the pool's average pod costs to run.
const EVICTION_SHARE: f64 = 0.2;
/// A new node must save this share of its own price, so that like is never swapped for like.
const LAUNCH_SHARE: f64 = 0.03;
/// A pod whose workload goes down while it moves counts as this many.
const DOWNTIME_WEIGHT: f64 = 4.0;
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

pub(super) fn choose(
    input: &DisruptionInput,
    mut ranked: Vec<&Candidate>,
    stays: &mut BTreeMap<ClaimId, String>,
) -> Option<Command> {
    let allowed = *input.allowed.get(&DisruptionReason::Underutilized).filter(|_| !ranked.is_empty())? as usize;
    let fair = FairPrices::new(input);
    ranked.sort_by_cached_key(|candidate| {
        let waste = candidate.price.unwrap_or_default().0 as f64 - fair.of(candidate);
        (-(waste / disruption_cost(&[candidate]).max(0.1)) as i64, &candidate.claim.id)
    });
    let not_worth_it = "no cheaper fleet saves enough to be worth the evictions";
    stays.extend(ranked.iter().map(|candidate| (candidate.claim.id.clone(), not_worth_it.to_owned())));

    let mut search = Search::new(input);
    let target = search.run(ranked, stays);
    // A scheduler that does not follow the plan might put a pod on a node of a later round.
    let mut reschedulable_pods = target.iter().flat_map(|candidate| candidate.reschedulable_pods());
    let may_stray =
        reschedulable_pods.any(|candidate_pod| input.snapshot.unsteered.contains(&candidate_pod.pod.shape.scheduler));
    let rounds = if may_stray { 1 } else { MOST_ROUNDS };
    let most = allowed.saturating_mul(rounds).min(MOST_VICTIMS);
    if target.len() <= most {
        return finish(&search.trials, &target);
    }
    let (now, later) = target.split_at(most);
    stays.extend(later.iter().map(|candidate| (candidate.claim.id.clone(), "it is next in line".to_owned())));
    // If the first part saves nothing by itself, its pods may use the nodes that are next in line after all.
    finish(&Trials::new(input, later.iter().map(|candidate| candidate.host()).collect()), now)
        .or_else(|| finish(&search.trials, now))
}

/// Plans the removal of these nodes with full effort, and returns the command if it saves enough.
pub(super) fn finish(trials: &Trials, victims: &[&Candidate]) -> Option<Command> {
    let cost_model = CostModel::new(trials.input);
    let outcomes = [trial_work_limit(victims), WorkLimit::default()]
        .map(|work_limit| cost_model.gain(trials, victims, work_limit).ok());
    let (_, plan) =
        outcomes.into_iter().flatten().filter(|(gain, _)| *gain > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let saving = Price(price_of(victims).0.saturating_sub(trials.price(&plan).0));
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
        plan,
    })
}

fn trial_work_limit(victims: &[&Candidate]) -> WorkLimit {
    let pods = victims.iter().flat_map(|candidate| candidate.reschedulable_pods()).count().max(10) as u64;
    WorkLimit { steps: MOST_TRIAL_STEPS.min(TRIAL_STEPS_PER_PAIR * pods * pods) }
}

struct Search<'a> {
    trials: Trials<'a>,
    cost_model: CostModel,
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
    fn run(&mut self, mut ranked: Vec<&'a Candidate>, stays: &mut BTreeMap<ClaimId, String>) -> Vec<&'a Candidate> {
        let mut settled = 0;
        while settled < ranked.len() && self.trials_left > 0 {
            let length = ranked.len().min(settled + 1 + settled / 3);
            match self.consider(ranked[..length].to_vec()) {
                Ok(()) => settled = length,
                // The shorter prefix had room for all its pods, so the fault lies with a node that was added.
                Err(unschedulable) => {
                    let added = (settled..length).find(|index| ranked[*index].holds_any(&unschedulable.shapes));
                    stays.insert(ranked.remove(added.unwrap_or(settled)).claim.id.clone(), unschedulable.reason);
                }
            }
        }
        let cut = self.best.len();
        for index in (0..ranked.len()).sorted_by_key(|index| index.abs_diff(cut)).take(self.trials_left) {
            let is_chosen = |candidate: &Candidate| self.best.iter().any(|chosen| std::ptr::eq(*chosen, candidate));
            let toggled =
                ranked.iter().enumerate().filter(|(other, candidate)| is_chosen(candidate) != (*other == index));
            self.consider(toggled.map(|(_, candidate)| *candidate).collect()).ok();
        }
        std::mem::take(&mut self.best)
    }

    fn consider(&mut self, victims: Vec<&'a Candidate>) -> Result<(), Unschedulable> {
        self.trials_left = self.trials_left.saturating_sub(1);
        let (gain, _) = self.cost_model.gain(&self.trials, &victims, trial_work_limit(&victims))?;
        if gain > self.best_gain {
            (self.best, self.best_gain) = (victims, gain);
        }
        Ok(())
    }
}

/// Puts savings and evictions in the same unit, that of [`Price`].
struct CostModel {
    eviction: f64,
}

impl CostModel {
    fn new(input: &DisruptionInput) -> Self {
        let candidates = input.candidates.iter().collect_vec();
        let pods = candidates.iter().flat_map(|candidate| candidate.reschedulable_pods()).count().max(1) as f64;
        let fair = FairPrices::new(input);
        let usual = EVICTION_SHARE * candidates.iter().map(|candidate| fair.of(candidate)).sum::<f64>() / pods;
        // `Balanced` asks that a command's share of the pool's price be at least half its share of the pool's
        // disruption cost.
        let is_balanced = input.pool.disruption.consolidation.is_some_and(|it| it.balanced);
        let balanced = if is_balanced {
            0.5 * price_of(&candidates).0 as f64 / disruption_cost(&candidates).max(1.0)
        } else {
            0.0
        };
        Self { eviction: usual.max(balanced) }
    }

    /// What removing these nodes saves, net of the evictions, with the plan for their pods.
    fn gain(
        &self,
        trials: &Trials,
        victims: &[&Candidate],
        work_limit: WorkLimit,
    ) -> Result<(f64, Plan), Unschedulable> {
        let mut plan = trials.plan(victims, work_limit)?;
        let (before, after) = (price_of(victims).0 as f64, trials.price(&plan).0 as f64);
        let margin = before - after * (1.0 + LAUNCH_SHARE) - self.eviction * disruption_cost(victims);
        // Whichever offerings the provider picks, the command must still be worth it.
        let leeway = 1.0 + margin.max(0.0) / (plan.price().0 as f64).max(1.0);
        let swaps_spot = plan.launches.len() >= victims.len()
            && victims.iter().any(|candidate| Split::is_spot(&candidate.node.labels));
        let is_sound = plan.launches.iter_mut().all(|launch| narrow(trials.input, launch, leeway, swaps_spot));
        Ok((if is_sound { margin } else { f64::MIN }, plan))
    }
}

/// Drops the launch's offerings that cost more than `leeway` times the planned price, and returns whether enough are
/// left.
fn narrow(input: &DisruptionInput, launch: &mut Launch, leeway: f64, swaps_spot: bool) -> bool {
    let Some(pool) = input.snapshot.pools.iter().find(|state| state.pool.id == launch.pool) else { return false };
    let listed = launch.candidates.iter().filter_map(|offering| pool.catalog.find(offering));
    let kept = listed.filter(|(_, offering)| offering.price.0 as f64 <= launch.price.0 as f64 * leeway).collect_vec();
    launch.candidates = kept.iter().map(|(instance_type, offering)| instance_type.offering_id(offering)).collect();

    // With few types to fall back on, swapping spot for cheaper spot ends on the one most often reclaimed.
    let spot_types = launch.candidates.iter().filter(|it| it.capacity_type == keys::SPOT).map(|it| &it.instance_type);
    let starts_with_spot = launch.candidates.first().is_some_and(|first| first.capacity_type == keys::SPOT);
    let offers_enough = |(key, least): (&Name, &u32)| {
        let values =
            kept.iter().filter_map(|(instance_type, offering)| instance_type.node_labels(offering).remove(key));
        // The provider has no choice in a label that Tenon sets, so `minValues` does not apply to it.
        launch.labels.contains_key(key) || values.unique().count() >= *least as usize
    };
    !kept.is_empty()
        && (!swaps_spot || !starts_with_spot || spot_types.unique().count() >= SPOT_TYPES)
        && (launch.lacks_variety && input.snapshot.policy.relaxes_min_values
            || pool.pool.template.min_values.iter().all(offers_enough))
}

fn price_of(candidates: &[&Candidate]) -> Price {
    candidates.iter().filter_map(|candidate| candidate.price).sum()
}

/// The disruption cost of evicting these nodes' pods, where an ordinary pod counts as one.
fn disruption_cost(candidates: &[&Candidate]) -> f64 {
    let of = |CandidatePod { pod, exit, .. }: &CandidatePod| {
        let stated =
            f64::from(pod.eviction.deletion_cost) / 2f64.powi(27) + f64::from(pod.shape.priority) / 2f64.powi(25);
        (1.0 + stated).clamp(0.0, 10.0) * if *exit == Exit::Downtime { DOWNTIME_WEIGHT } else { 1.0 }
    };
    candidates.iter().flat_map(|candidate| candidate.reschedulable_pods()).map(of).sum()
}
