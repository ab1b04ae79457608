//! Where Tenon has lately bound or redirected pods.
//!
//! A scheduler chooses a node from its own cache, which lacks Tenon's pods until its watch shows them. Its binding may
//! then wait for minutes behind its rate limit. So such a choice has to be checked again. Any other is left alone: the
//! scheduler knows its rules better than Tenon does.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::Name;

/// At its default rate limit, a scheduler binds the pods of the largest cluster in less than this.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(1);
/// How long a scheduler's watch may take to show a binding.
const SCHEDULER_LAG: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Placements {
    /// By node: when Tenon last placed a pod there.
    by_node: HashMap<Name, Timestamp>,
    latest: Option<Timestamp>,
    /// Until when the last leader may have placed pods, on any node.
    inherited: Option<Timestamp>,
}

impl Placements {
    pub(super) fn new(inherited: Option<Timestamp>) -> Self {
        Self { inherited, ..Self::default() }
    }

    pub(super) fn note(&mut self, node: &Name, now: Timestamp) {
        self.by_node.insert(node.clone(), now);
        self.latest = Some(now);
    }

    /// The scheduler has counted the denied pod on its node meanwhile, and may have spread others accordingly.
    pub(super) fn note_denial(&mut self, now: Timestamp) {
        self.latest = Some(now);
    }

    /// Whether a scheduler may have been unaware of a pod that Tenon placed on this node, or with `None` on any.
    /// `chosen_after` is a time before which the scheduler cannot have made its choice, if one is known.
    pub(super) fn may_have_missed(&self, node: Option<&str>, chosen_after: Option<Timestamp>) -> bool {
        let placed = node.map_or(self.latest, |node| self.by_node.get(node).copied()).max(self.inherited);
        placed.is_some_and(|placed| chosen_after.is_none_or(|chosen| chosen.duration_since(placed) < SCHEDULER_LAG))
    }

    pub(super) fn forget_old(&mut self, now: Timestamp) {
        let is_kept = |at: &Timestamp| now.duration_since(*at) < KEPT_FOR;
        self.by_node.retain(|_, at| is_kept(at));
        (self.latest, self.inherited) = (self.latest.filter(is_kept), self.inherited.filter(is_kept));
    }
}
