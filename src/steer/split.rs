//! Keeps a workload's share of pods off spot nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Board;
use super::sweep::PATIENCE;
use crate::model::{CopyOnWrite, Name, Shape, ShapeKey, Split, WorkloadId};

/// Where the pods that have a split are bound, so that no call has to search every node for them.
#[derive(Clone, Debug, Default)]
pub(super) struct Splits(BTreeMap<ShapeKey, Whereabouts>);

#[derive(Clone, Debug)]
struct Whereabouts {
    shape: Arc<Shape>,
    by_node: CopyOnWrite<BTreeMap<Name, u32>>,
}

impl Splits {
    pub fn count(&mut self, shape: &Arc<Shape>, node: &Name, present: bool) {
        let new = || Whereabouts { shape: shape.clone(), by_node: CopyOnWrite::default() };
        let by_node = &mut self.0.entry(shape.key).or_insert_with(new).by_node;
        let pods = by_node.remove(node).unwrap_or(0).saturating_add_signed(if present { 1 } else { -1 });
        if pods > 0 {
            by_node.insert(node.clone(), pods);
        } else if by_node.is_empty() {
            self.0.remove(&shape.key);
        }
    }
}

impl Board {
    /// Whether this pod on a spot node would leave too few of its workload elsewhere. No pod waits for that for ever.
    pub(super) fn must_avoid_spot(&self, shape: &Shape, uid: &str, now: Timestamp) -> bool {
        let Some(split) = shape.split else { return false };
        if self.kept_off_spot.get(uid).is_some_and(|since| now.duration_since(*since) > PATIENCE) {
            return false;
        }
        let is_sibling = |other: &Shape| other.split.is_some() && WorkloadId::of(other) == WorkloadId::of(shape);
        let unbound = self.waiting.values().filter(|waiting| is_sibling(&waiting.shape));
        let unseen = self.waiting.get(&shape.key).is_none_or(|waiting| !waiting.pods.contains_key(uid));
        let mut replicas = unbound.map(|waiting| waiting.pods.len() as u32).sum::<u32>() + u32::from(unseen);
        let mut on_spot =
            self.grants.iter().filter(|grant| grant.may_be_spot && is_sibling(&grant.shape)).count() as u32;
        for (node, here) in self.splits.0.values().filter(|it| is_sibling(&it.shape)).flat_map(|it| it.by_node.iter()) {
            if let Some((_, room)) = self.room_on(node).filter(|(_, room)| room.site.stays()) {
                replicas += here;
                on_spot += if Split::is_spot(&room.site.labels) { *here } else { 0 };
            }
        }
        on_spot >= split.most_on_spot(replicas)
    }

    pub(super) fn is_spot(&self, node: &str) -> bool {
        self.glance(node).is_some_and(|glance| glance.is_spot)
    }
}
