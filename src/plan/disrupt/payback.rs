//! Whether a move repays its cost in the time for which its saving is likely to last.
//!
//! An eviction is charged a share of what the pool's average pod costs over the pool's horizon. While the load stands
//! still, a saving lasts for all of that. While it moves, the saving lasts for only a part, and the time in which old and
//! new nodes overlap is taken off that part.

use itertools::Itertools;
use jiff::SignedDuration;

use super::cost_model::{cost_of, disruption_cost};
use super::fair_price::FairPrices;
use super::{Candidate, DisruptionInput};
use crate::model::{Price, timing};

/// In percent of what the pool's average pod costs.
const DEFAULT_EVICTION_COST: u32 = 20;
/// So that a pool without any waste divides by no zero.
const SHORTEST_SAVING: SignedDuration = SignedDuration::from_secs(1);

/// All amounts are in the unit of [`Price`], for as long as the saving lasts.
pub(super) struct Payback {
    /// The charge for evicting an ordinary pod.
    eviction: f64,
    /// How long a saving is likely to last. `None` while the load stands still.
    lasts: Option<SignedDuration>,
    boot_time: SignedDuration,
    drain_time: SignedDuration,
}

impl Payback {
    pub fn new(input: &DisruptionInput, fair: &FairPrices) -> Self {
        // Nodes that are paid for already would make evictions look free.
        let is_counted = |it: &&Candidate| input.left_beside(it).is_some();
        let are_all_counted = input.candidates.iter().all(|it| is_counted(&it));
        let candidates = input.candidates.iter().filter(|it| are_all_counted || !is_counted(it)).collect_vec();
        let pods = candidates.iter().flat_map(|candidate| candidate.reschedulable_pods()).count().max(1) as f64;
        let (cost, needed) = (cost_of(&candidates).0 as f64, candidates.iter().map(|it| fair.of(it)).sum::<f64>());
        let share = f64::from(input.pool.disruption.eviction_cost.unwrap_or(DEFAULT_EVICTION_COST)) / 100.0;
        let waste = cost / (needed - fair.idle_offerings).max(1.0) - 1.0;
        let lasts = input.outlook.map(|it| it.saving_lasts(waste).max(SHORTEST_SAVING));
        let times_as_dear =
            input.outlook.zip(lasts).map_or(1.0, |(it, lasts)| it.horizon().div_duration_f64(lasts).max(1.0));
        // `Balanced` asks that a command's share of the pool's price be at least half its share of the pool's
        // disruption cost.
        let is_balanced = input.pool.disruption.consolidation.is_some_and(|it| it.balanced);
        let balanced = if is_balanced { 0.5 * cost / disruption_cost(&candidates).max(1.0) } else { 0.0 };
        Self {
            eviction: balanced.max(share * needed / pods * times_as_dear),
            lasts,
            boot_time: boot_time(&candidates),
            drain_time: input.outlook.unwrap_or_default().drain_time,
        }
    }

    /// What removing these nodes is worth, before the cost of any that replace them.
    pub fn of_removing(&self, victims: &[&Candidate], has_replacements: bool) -> f64 {
        let overlap_share = self.lasts.map_or(0.0, |lasts| self.overlap(has_replacements).div_duration_f64(lasts));
        cost_of(victims).0 as f64 * (1.0 - overlap_share) - self.eviction * disruption_cost(victims)
    }

    /// Whether the node's evictions alone are charged more than the node costs, so that it improves no move.
    pub fn rules_out(&self, candidate: &Candidate) -> bool {
        self.of_removing(&[candidate], false) <= 0.0
    }

    /// The figures behind the verdict on one node. `saving` is `None` if its removal has not been planned.
    pub fn reasoning(&self, candidate: &Candidate, saving: Option<Price>, has_replacements: bool) -> String {
        let evictions = candidate.reschedulable_pods().count();
        let saving = saving.map_or(format!("at most {}", candidate.cost()), |saving| saving.to_string());
        let charge = Price((self.eviction * disruption_cost(&[candidate])) as u64);
        let Some(lasts) = self.lasts else {
            return format!("removing it would save {saving}, and its {evictions} eviction(s) are charged {charge}");
        };
        let (lasts, overlap) = (rounded(lasts), rounded(self.overlap(has_replacements)));
        format!(
            "removing it would save {saving} for about {lasts:#} as the load moves, less {overlap:#} until it is gone; \
             over that time its {evictions} eviction(s) are charged {charge}"
        )
    }

    /// How long the old nodes are still paid for.
    fn overlap(&self, has_replacements: bool) -> SignedDuration {
        self.drain_time + if has_replacements { self.boot_time } else { SignedDuration::ZERO }
    }
}

/// The median time that these nodes took from their claims to their initialization.
fn boot_time(candidates: &[&Candidate]) -> SignedDuration {
    let times = candidates
        .iter()
        .filter_map(|it| Some(it.claim.status.initialized.done_at()?.duration_since(it.claim.created_at)));
    timing::median(times).unwrap_or_default().max(SignedDuration::ZERO)
}

fn rounded(time: SignedDuration) -> SignedDuration {
    if time.as_mins() < 10 {
        SignedDuration::from_secs(time.as_secs())
    } else {
        SignedDuration::from_mins(time.as_mins())
    }
}
