//! Finds the set of nodes whose removal saves the most, net of the evictions that it takes.
//!
//! Nodes are ranked by the money that they waste per pod. Ever longer runs from the top are planned away, and the best
//! run is then improved one node at a time. What is left out is the part of today's fleet that is good enough.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::fair_price::FairPrices;
use super::trial::{Stuck, Trials};
use super::{Cause, Exit, Member, Move, Resident, Survey};
use crate::model::{ClaimId, DisruptionReason, Launch, Name, Plan, Price, Split, keys};
use crate::plan::Budget;
use crate::plan::launch::SPOT_TYPES;

/// Evicting an ordinary pod is worth this share of what the pool's average pod costs to run.
const EVICTION_SHARE: f64 = 0.2;
/// A new node must save this share of its own price, so that like is never swapped for like.
const LAUNCH_SHARE: f64 = 0.03;
/// A pod whose workload goes down while it moves counts as this many.
const DOWNTIME_WEIGHT: f64 = 4.0;
/// Replacements are paid for from the start, so a move takes no more than this many rounds of the budget.
const MOST_ROUNDS: usize = 10;
const MOST_VICTIMS: usize = 200;
/// A trial's budget grows with the square of its pods, as the work of packing them does.
const TRIAL_STEPS_PER_PAIR: u64 = 100;
const MOST_TRIAL_STEPS: u64 = 3_000_000;
/// Trials times hosts, which bounds a pass on a large cluster.
const SEARCH_WORK: usize = 40_000;
const MOST_TRIALS: usize = 200;

pub(super) fn choose(survey: &Survey, mut ranked: Vec<&Member>, stays: &mut BTreeMap<ClaimId, String>) -> Option<Move> {
    let allowed = *survey.allowed.get(&DisruptionReason::Underutilized).filter(|_| !ranked.is_empty())? as usize;
    let fair = FairPrices::new(survey);
    ranked.sort_by_cached_key(|member| {
        let waste = member.price.unwrap_or_default().0 as f64 - fair.of(member);
        (-(waste / weight(&[member]).max(0.1)) as i64, &member.claim.id)
    });
    let not_worth_it = "no cheaper fleet saves enough to be worth the evictions";
    stays.extend(ranked.iter().map(|member| (member.claim.id.clone(), not_worth_it.to_owned())));

    let mut search = Search::new(survey);
    let target = search.run(ranked, stays);
    // A scheduler that does not follow the plan might put a pod on a node of a later round.
    let mut movers = target.iter().flat_map(|member| member.movers());
    let may_stray = movers.any(|mover| survey.snapshot.unsteered.contains(&mover.pod.shape.scheduler));
    let rounds = if may_stray { 1 } else { MOST_ROUNDS };
    let most = allowed.saturating_mul(rounds).min(MOST_VICTIMS);
    if target.len() <= most {
        return finish(&search.trials, &target);
    }
    let (now, later) = target.split_at(most);
    stays.extend(later.iter().map(|member| (member.claim.id.clone(), "it is next in line".to_owned())));
    // If the first part saves nothing by itself, its pods may use the nodes that are next in line after all.
    finish(&Trials::new(survey, later.iter().map(|member| member.host()).collect()), now)
        .or_else(|| finish(&search.trials, now))
}

/// Plans these victims away with full effort, if that is worth it.
pub(super) fn finish(trials: &Trials, victims: &[&Member]) -> Option<Move> {
    let scales = Scales::new(trials.survey);
    let outcomes = [trial_budget(victims), Budget::default()].map(|budget| scales.weigh(trials, victims, budget).ok());
    let (_, plan) =
        outcomes.into_iter().flatten().filter(|(gain, _)| *gain > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let saving = Price(price_of(victims).0.saturating_sub(trials.price(&plan).0));
    let pods = victims.iter().flat_map(|member| member.movers()).count();
    Some(Move {
        cause: Cause::Underutilized,
        summary: format!(
            "moving {pods} pod(s) from {} node(s), with {} new, saves {saving}",
            victims.len(),
            plan.launches.len()
        ),
        victims: victims.iter().map(|member| member.claim.id.clone()).collect(),
        deferred: trials.deferred.clone(),
        goes_first: false,
        plan,
    })
}

fn trial_budget(victims: &[&Member]) -> Budget {
    let pods = victims.iter().flat_map(|member| member.movers()).count().max(10) as u64;
    Budget { steps: MOST_TRIAL_STEPS.min(TRIAL_STEPS_PER_PAIR * pods * pods) }
}

struct Search<'a> {
    trials: Trials<'a>,
    scales: Scales,
    trials_left: usize,
    best: Vec<&'a Member>,
    best_gain: f64,
}

impl<'a> Search<'a> {
    fn new(survey: &'a Survey) -> Self {
        let trials_left = (SEARCH_WORK / survey.snapshot.hosts.len().max(1)).clamp(20, MOST_TRIALS);
        let trials = Trials::new(survey, BTreeSet::new());
        Self { trials, scales: Scales::new(survey), trials_left, best: Vec::new(), best_gain: 0.0 }
    }

    /// The victims, in the order of `ranked`.
    fn run(&mut self, mut ranked: Vec<&'a Member>, stays: &mut BTreeMap<ClaimId, String>) -> Vec<&'a Member> {
        let mut settled = 0;
        while settled < ranked.len() && self.trials_left > 0 {
            let length = ranked.len().min(settled + 1 + settled / 3);
            match self.consider(ranked[..length].to_vec()) {
                Ok(()) => settled = length,
                // The shorter run had room for all, so the fault lies with a node that was added.
                Err(stuck) => {
                    let added = (settled..length).find(|index| ranked[*index].holds_any(&stuck.shapes));
                    stays.insert(ranked.remove(added.unwrap_or(settled)).claim.id.clone(), stuck.reason);
                }
            }
        }
        let cut = self.best.len();
        for index in (0..ranked.len()).sorted_by_key(|index| index.abs_diff(cut)).take(self.trials_left) {
            let is_chosen = |member: &Member| self.best.iter().any(|chosen| std::ptr::eq(*chosen, member));
            let toggled = ranked.iter().enumerate().filter(|(other, member)| is_chosen(member) != (*other == index));
            self.consider(toggled.map(|(_, member)| *member).collect()).ok();
        }
        std::mem::take(&mut self.best)
    }

    fn consider(&mut self, victims: Vec<&'a Member>) -> Result<(), Stuck> {
        self.trials_left = self.trials_left.saturating_sub(1);
        let (gain, _) = self.scales.weigh(&self.trials, &victims, trial_budget(&victims))?;
        if gain > self.best_gain {
            (self.best, self.best_gain) = (victims, gain);
        }
        Ok(())
    }
}

/// Puts savings and evictions in the same unit, that of [`Price`].
struct Scales {
    eviction: f64,
}

impl Scales {
    fn new(survey: &Survey) -> Self {
        let members = survey.members.iter().collect_vec();
        let pods = members.iter().flat_map(|member| member.movers()).count().max(1) as f64;
        let fair = FairPrices::new(survey);
        let usual = EVICTION_SHARE * members.iter().map(|member| fair.of(member)).sum::<f64>() / pods;
        // `Balanced` asks that a move's share of the pool's price be at least half its share of the pool's weight.
        let is_balanced = survey.pool.disruption.consolidation.is_some_and(|it| it.balanced);
        let balanced = if is_balanced { 0.5 * price_of(&members).0 as f64 / weight(&members).max(1.0) } else { 0.0 };
        Self { eviction: usual.max(balanced) }
    }

    /// What the move gains, with its plan.
    fn weigh(&self, trials: &Trials, victims: &[&Member], budget: Budget) -> Result<(f64, Plan), Stuck> {
        let mut plan = trials.plan(victims, budget)?;
        let (before, after) = (price_of(victims).0 as f64, trials.price(&plan).0 as f64);
        let margin = before - after * (1.0 + LAUNCH_SHARE) - self.eviction * weight(victims);
        // Whichever candidates the provider picks, the move must still be worth it.
        let leeway = 1.0 + margin.max(0.0) / (plan.price().0 as f64).max(1.0);
        let swaps_spot =
            plan.launches.len() >= victims.len() && victims.iter().any(|member| Split::is_spot(&member.node.labels));
        let is_sound = plan.launches.iter_mut().all(|launch| narrow(trials.survey, launch, leeway, swaps_spot));
        Ok((if is_sound { margin } else { f64::MIN }, plan))
    }
}

/// Drops the candidates that are too dear, and returns whether enough are left.
fn narrow(survey: &Survey, launch: &mut Launch, leeway: f64, swaps_spot: bool) -> bool {
    let Some(pool) = survey.snapshot.pools.iter().find(|state| state.pool.id == launch.pool) else { return false };
    let listed = launch.candidates.iter().filter_map(|candidate| pool.catalog.find(candidate));
    let kept = listed.filter(|(_, offering)| offering.price.0 as f64 <= launch.price.0 as f64 * leeway).collect_vec();
    launch.candidates = kept.iter().map(|(instance_type, offering)| instance_type.offering_id(offering)).collect();

    // With few types to fall back on, swapping spot for cheaper spot ends on the one most often reclaimed.
    let spot_types = launch.candidates.iter().filter(|it| it.capacity_type == keys::SPOT).map(|it| &it.instance_type);
    let starts_with_spot = launch.candidates.first().is_some_and(|first| first.capacity_type == keys::SPOT);
    let offers_enough = |(key, least): (&Name, &u32)| {
        let values =
            kept.iter().filter_map(|(instance_type, offering)| instance_type.node_labels(offering).remove(key));
        // A label that Tenon picks is no choice of the provider's.
        launch.labels.contains_key(key) || values.unique().count() >= *least as usize
    };
    !kept.is_empty()
        && (!swaps_spot || !starts_with_spot || spot_types.unique().count() >= SPOT_TYPES)
        && (launch.lacks_variety && survey.snapshot.policy.relaxes_min_values
            || pool.pool.template.min_values.iter().all(offers_enough))
}

fn price_of(members: &[&Member]) -> Price {
    members.iter().filter_map(|member| member.price).sum()
}

/// How much moving these nodes' pods disrupts, in ordinary pods.
fn weight(members: &[&Member]) -> f64 {
    let of = |Resident { pod, exit, .. }: &Resident| {
        let stated =
            f64::from(pod.eviction.deletion_cost) / 2f64.powi(27) + f64::from(pod.shape.priority) / 2f64.powi(25);
        (1.0 + stated).clamp(0.0, 10.0) * if *exit == Exit::Downtime { DOWNTIME_WEIGHT } else { 1.0 }
    };
    members.iter().flat_map(|member| member.movers()).map(of).sum()
}
