//! Room that is kept for pods which do not exist. It refuses no real pod, and gives way as soon as one comes.

use std::collections::BTreeMap;

use itertools::chain;

use super::Board;
use super::room::Room;
use super::tally::Tally;
use crate::model::{HostId, Namespaces, PodSet, Shape};
use crate::rules;

impl Board {
    pub fn hold_headroom(&mut self, id: &HostId, pods: &[PodSet]) {
        if let Some(room) = self.rooms.get_mut(id) {
            pods.iter().for_each(|pods| room.headroom.add(&pods.shape, pods.count));
            self.with_headroom.extend((!room.headroom.is_empty()).then(|| id.clone()));
        }
    }

    /// Lets go of the headroom that is not `wanted`, that pods have taken, or whose host is to go.
    /// Returns what is then lacking, and the hosts that let go of some.
    pub fn trim_headroom(&mut self, wanted: &[PodSet], namespaces: &Namespaces) -> (Vec<PodSet>, Vec<HostId>) {
        let mut lacking: BTreeMap<_, _> = wanted.iter().map(|pods| (pods.shape.key, pods.clone())).collect();
        let mut holders: Vec<_> = self.with_headroom.iter().cloned().collect();
        // Hosts that are there for headroom alone are the first to lose it, so that they can go.
        holders.sort_by_cached_key(|id| !self.rooms.get(id).is_some_and(|room| room.has_workload()));
        let mut trimmed = Vec::new();
        for id in holders {
            let Some(room) = self.rooms.get_mut(&id) else { continue };
            let mut kept = Tally::default();
            for PodSet { shape, count } in room.headroom.iter() {
                let Some(lacking) = lacking.get_mut(&shape.key) else { continue };
                let count = lacking.count.min(*count).min(room.spare_for(shape, &kept, namespaces));
                lacking.count -= count;
                kept.add(shape, count);
            }
            if kept.is_empty() {
                self.with_headroom.remove(&id);
            }
            if !kept.iter().eq(room.headroom.iter()) {
                room.headroom = kept;
                trimmed.push(id);
            }
        }
        (lacking.into_values().filter(|pods| pods.count > 0).collect(), trimmed)
    }

    /// Whether there is any, while the scheduler is binding a pod to a node of its own choice.
    pub fn may_lose_headroom(&self) -> bool {
        !self.with_headroom.is_empty() && self.grants.iter().any(|grant| grant.host.is_none())
    }

    pub fn headroom_on(&self, id: &HostId) -> Vec<PodSet> {
        self.rooms.get(id).into_iter().flat_map(|room| room.headroom.iter()).cloned().collect()
    }

    /// How much of this headroom is on nodes that work.
    pub fn ready_headroom(&self, shape: &Shape) -> u32 {
        let holders = self.with_headroom.iter().filter_map(|id| self.rooms.get(id));
        holders.filter(|room| room.site.working).map(|room| room.headroom.count(shape.key)).sum()
    }
}

impl Room {
    fn spare_for(&self, shape: &Shape, kept: &Tally, namespaces: &Namespaces) -> u32 {
        let mut others = chain!(self.occupants.staying.iter(), self.granted.iter(), self.open.iter());
        let is_shut = !self.site.is_capacity() || rules::untolerated(shape, &self.site.taints).is_some();
        if is_shut || others.any(|other| !rules::may_share_node(shape, &other.shape, namespaces)) {
            return 0;
        }
        let spare = self.free.clone() + self.occupants.leaving.requests() - self.open.requests() - kept.requests();
        shape.requests.copies_in(&spare)
    }
}
