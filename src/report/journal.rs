//! What this replica has lately decided and found. It is only ever shown, and is lost when the process ends.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use crate::api::report::{Advice, Cost, Decision};
use crate::model::{ClaimId, Name, PoolId, Price, ShapeKey};

const DECISIONS: usize = 100;
const COSTS: usize = 1000;
const COSTS_KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Default)]
pub struct Journal {
    /// Why the last plan found no node for these pods.
    pub refusals: BTreeMap<ShapeKey, String>,
    /// Why the last search of each pool left its nodes.
    pub stays: BTreeMap<PoolId, BTreeMap<ClaimId, String>>,
    /// The figures by which it found some of them not worth consolidating.
    pub reasoning: BTreeMap<PoolId, BTreeMap<ClaimId, String>>,
    /// How the provider last answered each of the calls that read.
    pub provider: BTreeMap<&'static str, Result<(), String>>,
    /// The IDs of the instances that Tenon did not launch, and that no claim accounts for.
    pub unclaimed: Vec<Name>,
    pub advice: Option<Advice>,
    /// Newest first.
    pub(super) decisions: VecDeque<Decision>,
    pub(super) costs: VecDeque<Cost>,
    /// The last caller that the extender turned away, and why.
    pub(super) stranger: Option<(Timestamp, String)>,
}

impl Journal {
    pub fn note_decision(&mut self, decision: Decision) {
        self.decisions.truncate(DECISIONS - 1);
        self.decisions.push_front(decision);
    }

    pub fn note_stranger(&mut self, why: String, now: Timestamp) {
        self.stranger = Some((now, why));
    }

    pub fn note_cost(&mut self, cost: Price, now: Timestamp) {
        // The last one before the start of the day says what the day began with.
        while self.costs.get(1).is_some_and(|next| now.duration_since(next.time) > COSTS_KEPT_FOR) {
            self.costs.pop_front();
        }
        if self.costs.back().is_some_and(|last| last.cost_per_hour == cost.hourly()) {
            return;
        }
        self.costs.push_back(Cost { time: now, cost_per_hour: cost.hourly() });
        if self.costs.len() > COSTS {
            let gap_around = |at: &usize| self.costs[at + 1].time.duration_since(self.costs[at - 1].time);
            (1..COSTS).min_by_key(gap_around).and_then(|most_crowded| self.costs.remove(most_crowded));
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_cost_that_changes_all_the_time_is_kept_evenly_for_a_day() {
        let mut journal = Journal::default();
        for minute in 0..2 * 24 * 60 {
            journal.note_cost(Price(minute), Timestamp::from_second(60 * minute as i64).unwrap());
        }
        let minutes = journal.costs.iter().map(|cost| cost.time.as_second() / 60).collect_vec();
        assert_eq!((minutes.len(), minutes[COSTS - 1]), (COSTS, 2 * 24 * 60 - 1));
        assert!((24 * 60 - 5..24 * 60).contains(&minutes[0]), "{}", minutes[0]);
        assert!(minutes.iter().tuple_windows().all(|(earlier, later)| later - earlier <= 4));
    }
}
