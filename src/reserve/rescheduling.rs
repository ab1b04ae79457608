//! Pods on hosts that are to be removed. Their successors do not exist yet, but keep slots open as unbound pods do.

use std::collections::{BTreeMap, BTreeSet};

use super::{DisruptionPhase, Nodes, PodCounts, Reservations};
use crate::model::{HostId, PodSet, ShapeKey};

#[derive(Clone, Debug, Default)]
pub(super) struct PodsToReschedule {
    /// The pods on all hosts that are chosen or draining, terminating ones included.
    pub all: PodCounts,
    /// The pods that are still to be evicted from hosts that are draining.
    draining: PodCounts,
    /// The pods that must have a slot now: the draining ones, and those of moves whose room has been ready.
    pub in_need: PodCounts,
}

impl PodsToReschedule {
    pub fn on(nodes: &Nodes) -> Self {
        let mut pods = Self::default();
        for (_, info) in nodes.disrupting() {
            let phase = info.node.disruption;
            for PodSet { shape, count } in recreated(&info.bound.staying) {
                pods.all.add(shape, *count);
                pods.draining.add(shape, if phase == DisruptionPhase::Draining { *count } else { 0 });
                pods.in_need.add(shape, if phase == DisruptionPhase::Chosen { 0 } else { *count });
            }
            recreated(&info.bound.terminating)
                .for_each(|terminating| pods.all.add(&terminating.shape, terminating.count));
        }
        pods
    }
}

/// Whether any slot that the pods of these hosts may take is on a host that would not take them yet.
pub fn awaits_booting_room(reservations: &Reservations, mut hosts: impl Iterator<Item = HostId>) -> bool {
    let awaited: BTreeSet<_> = open_slots(&reservations.nodes, false).map(|slots| slots.shape.key).collect();
    hosts.any(|id| pods_on(&reservations.nodes, &id).any(|pods| awaited.contains(&pods.shape.key)))
}

/// How many slots of each shape working hosts have left, after the pods that are already on their way.
pub struct Vacancies<'a> {
    nodes: &'a Nodes,
    slots: BTreeMap<ShapeKey, u32>,
}

impl<'a> Vacancies<'a> {
    pub fn of(reservations: &'a Reservations) -> Self {
        let (nodes, mut slots) = (&reservations.nodes, BTreeMap::<_, u32>::new());
        open_slots(nodes, true).for_each(|open| *slots.entry(open.shape.key).or_default() += open.count);
        for (key, count) in &mut slots {
            let on_their_way = reservations.to_reschedule.draining.count(*key) + reservations.unassumed(*key);
            *count = count.saturating_sub(on_their_way);
        }
        Self { nodes, slots }
    }

    /// Takes a slot for each of this host's pods, or none if there are too few. Returns whether it took them.
    pub fn take_for(&mut self, id: &HostId) -> bool {
        let rest = |pods: &PodSet| Some((pods.shape.key, self.slots.get(&pods.shape.key)?.checked_sub(pods.count)?));
        let rests: Option<Vec<_>> = pods_on(self.nodes, id).map(rest).collect();
        rests.map(|rests| self.slots.extend(rests)).is_some()
    }
}

fn recreated(pods: &PodCounts) -> impl Iterator<Item = &PodSet> {
    pods.iter().filter(|pods| pods.shape.is_recreated())
}

fn pods_on<'a>(nodes: &'a Nodes, id: &HostId) -> impl Iterator<Item = &'a PodSet> + use<'a> {
    nodes.get(id).into_iter().flat_map(|info| recreated(&info.bound.staying))
}

/// The open slots that their pods could take now, or else those that they could not.
fn open_slots(nodes: &Nodes, are_usable: bool) -> impl Iterator<Item = &PodSet> {
    nodes.reserved().flat_map(move |(_, info)| {
        info.open_slots.iter().filter(move |slots| info.takes_now(&slots.shape) == are_usable)
    })
}
