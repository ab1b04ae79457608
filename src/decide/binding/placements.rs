//! Where Tenon has lately bound or redirected pods, and what has just happened on nodes.
//!
//! A scheduler chooses a node from its own cache, which lacks Tenon's pods until its watch shows them. Its binding may
//! then wait for minutes behind its rate limit. So such a choice has to be checked again. Any other is left alone: the
//! scheduler knows its rules better than Tenon does.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Name, Role, Shape};

/// At its default rate limit, a scheduler binds the pods of the largest cluster in less than this.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(1);
/// How long a scheduler's watch may take to show a binding.
const SCHEDULER_LAG: SignedDuration = SignedDuration::from_secs(30);
/// A kubelet admits pods by its cached Node, and fails one for good over a label or a taint that it has not caught up with.
const KUBELET_LAG: SignedDuration = SignedDuration::from_secs(1);

/// A scheduler tries a waiting pod within this time of a change that may help it.
const SCHEDULER_BACKOFF: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, Default)]
pub struct Placements {
    /// By node: when Tenon last placed a pod there.
    by_node: HashMap<Name, Timestamp>,
    latest: Option<Timestamp>,
    /// Until when the last leader may have placed pods, on any node.
    inherited: Option<Timestamp>,
    /// By node: when its labels or taints changed, if that was a moment ago.
    edited: HashMap<Name, Timestamp>,
    /// By node: when a pod left it, if that was a moment ago.
    freed: HashMap<Name, Timestamp>,
    /// By the UID of a DaemonSet: when one of its pods was last seen bound, if that was a moment ago.
    daemons: HashMap<Name, Timestamp>,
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

    pub fn note_edit(&mut self, node: &Name, now: Timestamp) {
        self.edited.insert(node.clone(), now);
    }

    pub(super) fn note_bound(&mut self, pod: &Shape, now: Timestamp) {
        self.daemons.extend(pod.owner.as_ref().filter(|_| pod.role == Role::Daemon).map(|it| (it.uid.clone(), now)));
    }

    /// When a pod of this DaemonSet was last seen bound, if that was a moment ago.
    pub fn last_bound(&self, daemon: &Shape) -> Option<Timestamp> {
        self.daemons.get(&daemon.owner.as_ref()?.uid).copied()
    }

    pub(super) fn note_room_freed(&mut self, node: &Name, now: Timestamp) {
        self.freed.insert(node.clone(), now);
    }

    /// Whether a scheduler that last refused a pod at this time may now be about to bind it to this node.
    pub(super) fn may_have_opened(&self, node: &str, refused_at: Option<Timestamp>) -> bool {
        self.edited.get(node).max(self.freed.get(node)).is_some_and(|changed| Some(*changed) >= refused_at)
    }

    pub(super) fn is_known_to_kubelet(&self, node: &str, now: Timestamp) -> bool {
        self.edited.get(node).is_none_or(|at| now.duration_since(*at) >= KUBELET_LAG)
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
        for changes in [&mut self.edited, &mut self.freed, &mut self.daemons] {
            changes.retain(|_, at| now.duration_since(*at) < SCHEDULER_BACKOFF);
        }
    }
}
