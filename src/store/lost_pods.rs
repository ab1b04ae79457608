//! The pods that controllers have lost and not yet replaced.
//!
//! A controller of a kind that Tenon does not watch never says how many pods it wants. The pods that it has, with those
//! that it has lost, are the best evidence. Every replica counts them, so that a new leader knows of earlier losses.

use std::collections::HashMap;

use super::{Pods, put};
use crate::model::{CopyOnWrite, Name, Pod};

#[derive(Clone, Debug, Default)]
pub struct LostPods {
    /// By the controller's UID. Controllers that lack no pod are left out.
    by_owner: CopyOnWrite<HashMap<Name, u32>>,
}

impl LostPods {
    pub fn of_owner(&self, owner: &str) -> u32 {
        self.by_owner.get(owner).copied().unwrap_or(0)
    }

    /// Takes in a pod's creation, change or deletion, which `pods` has already.
    pub(super) fn note_pod(&mut self, pods: &Pods, old: Option<&Pod>, new: Option<&Pod>) {
        let Some(owner) = old.or(new).and_then(|pod| pod.shape.owner.as_ref()).map(|owner| &owner.uid) else { return };
        let has_left = old.is_some_and(Pod::is_live_workload) && !new.is_some_and(Pod::is_live_workload);
        let before = self.of_owner(owner);
        let after = if pods.of_owner(owner).next().is_none() {
            0
        } else if has_left && old.into_iter().chain(new).any(|pod| pod.is_disruption_target) {
            before + 1
        } else {
            // A new pod makes up for one. A pod that is deleted in the ordinary way shows that fewer are wanted.
            before.saturating_sub(u32::from(old.is_none() || has_left))
        };
        put(&mut self.by_owner, owner, Some(after).filter(|count| *count > 0));
    }
}
