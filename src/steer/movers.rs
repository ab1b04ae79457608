//! Pods on hosts that are to be removed. Their successors do not exist yet, but keep slots open as unbound pods do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::tally::Tally;
use super::{Board, Fate};
use crate::model::{HostId, PodSet, ShapeKey};

#[derive(Clone, Debug, Default)]
pub(super) struct Movers {
    /// On hosts that are chosen or going, terminating ones included.
    pub all: Tally,
    /// Those on hosts that are going, which need room whether or not a plan made it.
    pub going: Tally,
    /// The same, and those on hosts that are due to go.
    pub needy: Tally,
}

/// How many slots of each shape working hosts have left, after the pods that are already on the move.
pub struct Vacancies(BTreeMap<ShapeKey, u32>);

fn recreated(tally: &Tally) -> impl Iterator<Item = &PodSet> {
    tally.iter().filter(|pods| pods.shape.is_recreated())
}

impl Board {
    pub(super) fn count_movers(&mut self) {
        let mut movers = Movers::default();
        for room in self.doomed.iter().filter_map(|id| self.rooms.get(id)) {
            for PodSet { shape, count } in recreated(&room.occupants.staying) {
                movers.all.add(shape, *count);
                movers.going.add(shape, if room.site.fate == Fate::Going { *count } else { 0 });
                movers.needy.add(shape, if room.site.fate == Fate::Chosen { 0 } else { *count });
            }
            recreated(&room.occupants.leaving).for_each(|pods| movers.all.add(&pods.shape, pods.count));
        }
        self.movers = Arc::new(movers);
    }

    /// Ends the host's reservations if no pod wants them any more. Returns whether it is then unused.
    pub fn release_unneeded(&mut self, id: &HostId) -> bool {
        self.match_slots_to_pods();
        if let Some(room) = self.rooms.get_mut(id).filter(|room| room.open.is_empty()) {
            room.hold = None;
            self.recount(id);
        }
        !self.is_in_use(id)
    }

    /// Whether any slot that the pods of these hosts may take is on a host that would not take them yet.
    pub fn awaits_booting_room(&self, mut hosts: impl Iterator<Item = HostId>) -> bool {
        let awaited: BTreeSet<_> = self.open_slots(false).map(|slots| slots.shape.key).collect();
        hosts.any(|id| self.movers_on(&id).any(|pods| awaited.contains(&pods.shape.key)))
    }

    /// As of the last [`Board::refresh_slots`].
    pub fn vacancies(&self) -> Vacancies {
        let mut slots = BTreeMap::<_, u32>::new();
        self.open_slots(true).for_each(|open| *slots.entry(open.shape.key).or_default() += open.count);
        for (key, count) in &mut slots {
            *count = count.saturating_sub(self.movers.going.count(*key) + self.ungranted(*key));
        }
        Vacancies(slots)
    }

    /// Takes a vacancy for each of this host's pods, or none if there are too few.
    pub fn take_vacancies(&self, id: &HostId, Vacancies(left): &mut Vacancies) -> bool {
        let rest = |pods: &PodSet| Some((pods.shape.key, left.get(&pods.shape.key)?.checked_sub(pods.count)?));
        let rests: Option<Vec<_>> = self.movers_on(id).map(rest).collect();
        rests.map(|rests| left.extend(rests)).is_some()
    }

    fn movers_on(&self, id: &HostId) -> impl Iterator<Item = &PodSet> {
        self.rooms.get(id).into_iter().flat_map(|room| recreated(&room.occupants.staying))
    }

    /// Those that their pods could take now, or else those that they could not.
    fn open_slots(&self, ready: bool) -> impl Iterator<Item = &PodSet> {
        let rooms = self.active_rooms();
        rooms.flat_map(move |(_, room)| room.open.iter().filter(move |slots| room.takes_now(&slots.shape) == ready))
    }
}
