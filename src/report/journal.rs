//! What this replica has lately decided and found. It is only ever shown, and is lost when the process ends, apart from
//! what the leader has moved into the history.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;

use crate::api::history::{CostStep, Day, KEPT_FOR, date_of};
use crate::api::report::Advice;
use crate::api::spending::FreshPlan;
use crate::model::{ClaimId, Name, PoolId, ShapeKey};

/// For a replica that cannot store its history, such as an observer.
const MOST_UNSAVED_DAYS: usize = 2;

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
    pub fresh_plan: Option<FreshPlan>,
    /// What is still to go into the history. It outlives a lost Lease, since this replica may lead again.
    pub unsaved: BTreeMap<Date, Day>,
    /// The part of that which is being stored. It stays here until the write has succeeded.
    pub being_stored: Option<(Date, Day)>,
    /// The last cost that was noted for the history.
    pub last_cost: Option<CostStep>,
    /// The last caller that the extender turned away, and why.
    pub(super) stranger: Option<(Timestamp, String)>,
}

impl Journal {
    pub fn note(&mut self, news: Day, now: Timestamp) {
        self.unsaved.entry(date_of(now)).or_default().append(news);
        if self.unsaved.len() > MOST_UNSAVED_DAYS {
            self.unsaved.pop_first();
        }
    }

    pub fn note_cost(&mut self, step: CostStep) {
        // A cost that stays the same is noted once a day, or it would be forgotten with the day on which it changed.
        let is_same = |last: &CostStep| last.by_pool == step.by_pool && date_of(last.time) == date_of(step.time);
        if !self.last_cost.as_ref().is_some_and(is_same) {
            self.note(Day { costs: vec![step.clone()], ..Day::default() }, step.time);
            self.last_cost = Some(step);
        }
    }

    /// What to store next. It keeps the `id` of its first attempt, so that a write whose answer was lost is not doubled.
    pub fn next_to_store(&mut self, id: u64, now: Timestamp) -> Option<(Date, Day)> {
        // The ConfigMap of such a day belongs to a later one by now.
        let is_kept = |date: &Date| *date >= date_of(now - KEPT_FOR);
        self.unsaved.retain(|date, _| is_kept(date));
        let next = self.being_stored.take().filter(|(date, _)| is_kept(date));
        self.being_stored =
            next.or_else(|| self.unsaved.pop_first().map(|(date, day)| (date, Day { last_write: id, ..day })));
        self.being_stored.clone()
    }

    pub fn note_stranger(&mut self, why: String, now: Timestamp) {
        self.stranger = Some((now, why));
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn at(hour: i64) -> Timestamp {
        Timestamp::constant(3600 * hour, 0)
    }

    #[test]
    fn a_steady_cost_is_noted_once_a_day() {
        let mut journal = Journal::default();
        (0..48).for_each(|hour| journal.note_cost(CostStep { time: at(hour), by_pool: [("a".into(), 1.0)].into() }));
        assert_eq!(
            journal.unsaved.values().flat_map(|day| &day.costs).map(|it| it.time).collect_vec(),
            [at(0), at(24)]
        );
    }

    #[test]
    fn a_write_is_repeated_unchanged_until_it_succeeds_or_its_day_is_too_old() {
        let mut journal = Journal::default();
        let next = |journal: &mut Journal, id, hour| {
            journal.next_to_store(id, at(hour)).map(|(_, day)| (day.last_write, day.omitted))
        };
        journal.note(Day { omitted: 1, ..Day::default() }, at(0));
        assert_eq!(next(&mut journal, 7, 0), Some((7, 1)));
        journal.note(Day { omitted: 2, ..Day::default() }, at(1));
        assert_eq!(next(&mut journal, 8, 1), Some((7, 1)));
        journal.being_stored = None;
        assert_eq!(next(&mut journal, 9, 1), Some((9, 2)));
        assert_eq!(next(&mut journal, 9, 24 * 31), None);
    }
}
