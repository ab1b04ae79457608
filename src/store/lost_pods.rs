//! The pods that controllers have lost and not yet replaced.
//!
//! A controller of a kind that Tenon does not watch never says how many pods it wants. The pods that it has, with those
//! that it has lost, are the best evidence. Every replica counts them, so that a new leader knows of earlier losses.

use jiff::{SignedDuration, Timestamp};

use super::Pods;
use crate::model::{Name, Pod, ShardedMap};

/// A controller may have replaced a pod before it went, or want no replacement. That must not hold up drains for good.
const COUNTED_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Default)]
pub struct LostPods {
    /// By the controller's UID: how many pods it lacks, and when it last lost one. Those that lack none are left out.
    by_owner: ShardedMap<Name, (u32, Timestamp)>,
}

impl LostPods {
    pub fn of_owner(&self, owner: &str, now: Timestamp) -> u32 {
        self.by_owner.get(owner).filter(|(_, at)| now.duration_since(*at) < COUNTED_FOR).map_or(0, |(count, _)| *count)
    }

    /// Takes in a pod's creation, change or deletion, which `pods` has already.
    pub(super) fn note_pod(&mut self, pods: &Pods, old: Option<&Pod>, new: Option<&Pod>, now: Timestamp) {
        let Some(owner) = old.or(new).and_then(|pod| pod.shape.owner.as_ref()).map(|owner| &owner.uid) else { return };
        let has_left = old.is_some_and(Pod::is_live_workload) && !new.is_some_and(Pod::is_live_workload);
        let lost = if pods.of_owner(owner).next().is_none() {
            None
        } else if has_left && old.into_iter().chain(new).any(|pod| pod.is_disruption_target) {
            Some((self.of_owner(owner, now) + 1, now))
        } else {
            // A new pod makes up for one. A pod that is deleted in the ordinary way shows that fewer are wanted.
            self.by_owner.get(owner).map(|(count, at)| (count - u32::from(old.is_none() || has_left), *at))
        };
        self.by_owner.put(owner, lost.filter(|(count, _)| *count > 0));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Shape;
    use crate::model::fixtures::{pod, replica};
    use crate::store::{Event, Kind, Store};

    #[test]
    fn only_a_disruption_is_a_loss_and_it_counts_until_a_new_pod_comes_or_for_a_day() {
        let (shape, now) = (Arc::new(Shape::new(replica("db", 1, 1, 1))), Timestamp::UNIX_EPOCH);
        let mut store = Store::default();
        for (name, is_disruption_target) in [("stays", false), ("scaled", false), ("lost", true), ("lost too", true)] {
            store.apply(Event::Pod(Pod { is_disruption_target, ..pod(name, &shape) }), now);
        }
        let deleted = |name: &str| Event::Deleted(Kind::Pod, name.into());
        let events = [deleted("scaled"), deleted("lost"), deleted("lost too"), Event::Pod(pod("new", &shape))];
        let counts = events.map(|event| {
            store.apply(event, now);
            store.lost_pods.of_owner("db-1", now)
        });
        assert_eq!((counts, store.lost_pods.of_owner("db-1", now + COUNTED_FOR)), ([0, 1, 2, 1], 0));
    }
}
