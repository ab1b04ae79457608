//! What has just happened on nodes. The scheduler and the kubelets may not have caught up with it, or may be about to
//! act on it.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Name, Role, Shape};

/// A kubelet admits pods by its cached Node, and fails one for good over a label or a taint that it has not caught up with.
const KUBELET_LAG: SignedDuration = SignedDuration::from_secs(1);
/// A scheduler tries a waiting pod within this time of a change that may help it.
const SCHEDULER_BACKOFF: SignedDuration = SignedDuration::from_secs(15);

/// Each entry is kept for [`SCHEDULER_BACKOFF`].
#[derive(Clone, Debug, Default)]
pub struct RecentChanges {
    /// By node: when its labels or taints changed.
    edited: HashMap<Name, Timestamp>,
    /// By node: when a pod left it.
    freed: HashMap<Name, Timestamp>,
    /// By the UID of a DaemonSet: when one of its pods was last seen bound.
    daemons: HashMap<Name, Timestamp>,
}

impl RecentChanges {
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

    pub(super) fn forget_old(&mut self, now: Timestamp) {
        for changes in [&mut self.edited, &mut self.freed, &mut self.daemons] {
            changes.retain(|_, at| now.duration_since(*at) < SCHEDULER_BACKOFF);
        }
    }
}
