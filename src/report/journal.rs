//! What this replica has lately decided and found. It is only ever shown, and is lost when the process ends, apart from
//! what the leader has moved into the history.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;

use crate::api::history::{self, CostStep, Day};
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
    /// What is still to go into the history.
    pub unsaved: BTreeMap<Date, Day>,
    /// The last cost that was noted for the history.
    pub last_cost: Option<CostStep>,
    /// The last caller that the extender turned away, and why.
    pub(super) stranger: Option<(Timestamp, String)>,
}

impl Journal {
    pub fn note(&mut self, news: Day, now: Timestamp) {
        self.unsaved.entry(history::date_of(now)).or_default().append(news);
        if self.unsaved.len() > MOST_UNSAVED_DAYS {
            self.unsaved.pop_first();
        }
    }

    pub fn note_cost(&mut self, step: CostStep) {
        if self.last_cost.as_ref().is_none_or(|last| last.by_pool != step.by_pool) {
            self.note(Day { costs: vec![step.clone()], ..Day::default() }, step.time);
            self.last_cost = Some(step);
        }
    }

    pub fn note_stranger(&mut self, why: String, now: Timestamp) {
        self.stranger = Some((now, why));
    }
}
