//! What has come of a pool's last consolidations.

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use crate::model::Price;
use crate::model::timing::median;

const REMEMBERED: usize = 5;
/// One saving that was bought back may have been bad luck.
const LEAST_SAVINGS: usize = 3;

/// Newest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Savings {
    /// What the pool cost at the last look.
    cost: Price,
    savings: VecDeque<Saving>,
    /// When each began, and when its claim was gone.
    drains: VecDeque<(Timestamp, Timestamp)>,
}

#[derive(Clone, Copy, Debug)]
struct Saving {
    at: Timestamp,
    /// Once the pool costs this much again, it has bought half of the saving back.
    ends_at_cost: Price,
    held_for: Option<SignedDuration>,
}

impl Savings {
    pub fn note_move(&mut self, saving: Price, now: Timestamp) {
        let ends_at_cost = Price(self.cost.0.saturating_sub(saving.0 / 2));
        self.savings.push_front(Saving { at: now, ends_at_cost, held_for: None });
        self.savings.truncate(REMEMBERED);
    }

    pub fn note_cost(&mut self, cost: Price, now: Timestamp) {
        self.cost = cost;
        for saving in self.savings.iter_mut().filter(|saving| cost >= saving.ends_at_cost) {
            saving.held_for.get_or_insert(now.duration_since(saving.at));
        }
    }

    pub fn note_drain(&mut self, since: Timestamp, now: Timestamp) {
        self.drains.push_front((since.min(now), now));
        self.drains.truncate(REMEMBERED);
    }

    /// How long the savings of the last `period` held, unless most of them still do.
    pub fn held_for(&self, period: SignedDuration, now: Timestamp) -> Option<SignedDuration> {
        let recent = self.savings.iter().filter(|saving| now.duration_since(saving.at) < period);
        let is_enough = recent.clone().count() >= LEAST_SAVINGS;
        let usual = median(recent.map(|saving| saving.held_for.unwrap_or(SignedDuration::MAX)));
        usual.filter(|time| is_enough && *time < SignedDuration::MAX)
    }

    /// How long the drains of the last `period` took. A slow one must not count for ever, since it may rule out the very
    /// moves that would show a faster one.
    pub fn drain_time(&self, period: SignedDuration, now: Timestamp) -> SignedDuration {
        let recent = self.drains.iter().filter(|(_, ended)| now.duration_since(*ended) < period);
        median(recent.map(|(began, ended)| ended.duration_since(*began))).unwrap_or_default()
    }
}
