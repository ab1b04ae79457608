//! Hands the slot of an evicted pod down to a successor of another shape.
//!
//! Most successors have their predecessor's shape, and so find its slot by themselves.

use std::sync::Arc;

use super::{PodCounts, Reservations};
use crate::model::{Pod, Shape, ShapeKey};

impl Reservations {
    /// Lets the pod have the slot of one that it succeeds, unless its own shape has enough slots.
    pub fn inherit_slot(&mut self, pod: &Pod) {
        let shape = &pod.shape;
        let departed = self.departed.iter().map(|pods| &pods.shape);
        let predecessors = departed.filter(|old| shape.succeeds(old) && self.unfilled(old.key) > 0);
        let Some(old) = predecessors.min_by_key(|old| old.volume_claims != shape.volume_claims).cloned() else {
            return;
        };
        if self.hand_down_slot(old.key, pod) {
            self.departed.remove(&old, 1);
        }
    }

    /// Turns a slot of the `old` shape into one for the pod, unless its own shape has enough. Returns whether it did.
    pub(super) fn hand_down_slot(&mut self, old: ShapeKey, pod: &Pod) -> bool {
        let key = pod.shape.key;
        if self.unfilled(key) >= self.unassumed(key) + u32::from(!self.unbound.contains(key, &pod.uid)) {
            return false;
        }
        let with_slot = self.nodes.reserved().filter(|(_, info)| info.unfilled(old) > 0);
        let best = with_slot.min_by_key(|(_, info)| (!info.node.working, info.open_slots.count(old) == 0));
        let Some(id) = best.map(|(id, _)| id.clone()) else { return false };
        self.edit(&id, |info| {
            let present = info.present(key);
            let targets = &mut info.reservation.as_mut()?.targets;
            *targets.get_mut(&old)? -= 1;
            *targets.entry(key).or_insert(present) += 1;
            Some(())
        });
        true
    }

    /// Whether drains are evicting pods, or have evicted some whose successors have not come.
    pub fn awaits_successors(&self) -> bool {
        !self.to_reschedule.in_need.is_empty() || !self.departed.is_empty()
    }

    /// Whether the watch has yet to tell of this pod, and may then show that it has a slot to inherit.
    pub fn may_be_early_successor(&self, shape: &Shape, uid: &str) -> bool {
        let mut leaving = self.to_reschedule.all.iter().map(|pods| &pods.shape);
        !self.unbound.contains(shape.key, uid)
            && self.to_reschedule.all.count(shape.key) == 0
            && leaving.any(|old| shape.succeeds(old) && self.unfilled(old.key) > 0)
    }

    /// Takes note of a pod that has stopped counting as its controller's, on a node that is being drained.
    pub(super) fn note_departure(&mut self, old: &Pod, new: Option<&Pod>) {
        let is_drained =
            || old.node().and_then(|it| self.nodes.named(it)).is_some_and(|(_, it)| it.node.is_disrupting());
        if old.departs_with(new) && old.shape.is_recreated() && is_drained() {
            self.departed.add(&old.shape, 1);
        }
    }

    /// A new pod of a departed one's own shape is its successor.
    pub(super) fn note_arrival(&mut self, pod: &Pod) {
        if self.departed.count(pod.shape.key) > 0 {
            self.departed.remove(&pod.shape, 1);
        } else if Self::awaits_binding(pod) {
            self.inherit_slot(pod);
        }
    }

    /// Forgets the departed pods that have left no slot to hand down.
    pub(super) fn forget_departed(&mut self) {
        if !self.departed.is_empty() {
            let mut kept = PodCounts::default();
            let keep = |shape: &Arc<Shape>, count: u32| count.min(self.unfilled(shape.key));
            self.departed.iter().for_each(|pods| kept.add(&pods.shape, keep(&pods.shape, pods.count)));
            self.departed = kept.into();
        }
    }

    fn unfilled(&self, key: ShapeKey) -> u32 {
        self.nodes.reserved().map(|(_, info)| info.unfilled(key)).sum()
    }
}
