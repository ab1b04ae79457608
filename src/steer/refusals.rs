//! Pods that the filter turned away: the answer to `preempt`, and whom to wake.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::model::timing::REFUSAL_MEMORY;
use crate::model::{Name, Pod, PodRef, Shape, ShapeKey};
use crate::reserve::Reservations;

/// `preempt` follows `filter` within one scheduling cycle.
const ONE_CYCLE: SignedDuration = SignedDuration::from_secs(2);
/// Unless it is set to score every node, the scheduler may stop looking once it has found this many that fit.
const SMALLEST_SAMPLE: usize = 100;
/// A sample is at least a twentieth of the nodes, and starts where the last one ended. If twice twenty have missed a
/// slot, the scheduler does not want that node.
pub(super) const MOST_SAMPLES: u32 = 40;

#[derive(Clone, Debug, Default)]
pub struct Refusals(BTreeMap<ShapeKey, Refused>);

#[derive(Clone, Debug)]
struct Refused {
    shape: Arc<Shape>,
    /// The nodes that the scheduler last offered to a pod of this shape.
    offered: Arc<[Name]>,
    /// The refused pods, by UID.
    pods: BTreeMap<Name, RefusedPod>,
    /// How many of these pods have been woken since one was last let through.
    wakes: u32,
}

#[derive(Clone, Debug)]
struct RefusedPod {
    name: Name,
    at: Timestamp,
    vetoed: bool,
    woken: bool,
}

impl Refusals {
    pub fn note(&mut self, pod: &Pod, offered: &[&str], now: Timestamp) {
        let new = || Refused { shape: pod.shape.clone(), offered: Arc::default(), pods: BTreeMap::new(), wakes: 0 };
        let refused = self.0.entry(pod.shape.key).or_insert_with(new);
        refused.offered = offered.iter().copied().map_into().collect();
        refused
            .pods
            .insert(pod.uid.clone(), RefusedPod { name: pod.name.clone(), at: now, vetoed: false, woken: false });
    }

    pub fn forget(&mut self, shape: ShapeKey, uid: &str) {
        if let Some(refused) = self.0.get_mut(&shape)
            && refused.pods.remove(uid).is_some()
        {
            refused.wakes = 0;
        }
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.0.retain(|_, refused| {
            refused.pods.retain(|_, pod| now.duration_since(pod.at) < REFUSAL_MEMORY);
            !refused.pods.is_empty()
        });
    }

    /// Whether the scheduler wants to preempt for this pod only because Tenon has just refused it every node.
    pub fn vetoes_preemption(&mut self, pod: &Pod, now: Timestamp) -> bool {
        let refusal = self.0.get_mut(&pod.shape.key).and_then(|refused| refused.pods.get_mut(&pod.uid));
        refusal.is_some_and(|refusal| {
            !std::mem::replace(&mut refusal.vetoed, true) && now.duration_since(refusal.at) < ONE_CYCLE
        })
    }

    pub fn has_unwoken_pods(&self) -> bool {
        self.0.values().flat_map(|refused| refused.pods.values()).any(|pod| !pod.woken)
    }

    /// One pod of a shape is enough, since its binding wakes the rest. `would_pass` is asked with a pod's shape and UID,
    /// and the nodes that were last offered to it.
    pub(super) fn to_wake(
        &self,
        reservations: &Reservations,
        would_pass: impl Fn(&Shape, &str, &[&str]) -> bool,
    ) -> Vec<(ShapeKey, PodRef)> {
        let hopeful = |Refused { shape, offered, pods, wakes }: &Refused| {
            let (uid, pod) = pods.iter().find(|(_, pod)| !pod.woken)?;
            let offered: Vec<_> = offered.iter().map(Name::as_str).collect();
            let passes =
                offered.len() >= SMALLEST_SAMPLE && *wakes < MOST_SAMPLES && has_usable_slot(reservations, shape)
                    || would_pass(shape, uid, &offered);
            let pod = PodRef { namespace: shape.namespace.clone(), name: pod.name.clone(), uid: uid.clone() };
            passes.then_some((shape.key, pod))
        };
        self.0.values().filter_map(hopeful).collect()
    }

    /// The pod is not woken again unless it is refused again.
    pub fn note_woken(&mut self, shape: ShapeKey, pod: &PodRef) {
        if let Some(refused) = self.0.get_mut(&shape)
            && let Some(pod) = refused.pods.get_mut(&pod.uid)
        {
            pod.woken = true;
            refused.wakes += 1;
        }
    }
}

fn has_usable_slot(reservations: &Reservations, shape: &Shape) -> bool {
    let mut with_slots = reservations.nodes.with_slots_for(shape.key);
    with_slots.any(|(_, info)| info.takes_now(shape) && shape.requests.fits_in(&info.free))
}
