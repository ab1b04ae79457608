//! Keeps a workload's share of pods off spot nodes, by planning that share as pods that rule spot out.

use std::collections::BTreeMap;

use super::stand_in::{StandIns, stand_in};
use crate::model::{Host, Plan, PodSet, Requirement, Snapshot, Split, SpotShare, WorkloadId, keys};

/// Has `place` plan the pending pods that must be on demand as pods of a shape that rules spot out.
pub fn keep_shares_off_spot(snapshot: &Snapshot, place: impl FnOnce(&Snapshot) -> Plan) -> Plan {
    let (mut pending, mut stand_ins, mut owed) = (Vec::new(), StandIns::default(), owed_to_on_demand(snapshot));
    if owed.is_empty() {
        return place(snapshot);
    }
    for PodSet { shape, count } in &snapshot.pending {
        let mut pinned = 0;
        if let Some(owed) = owed.get_mut(&WorkloadId::of(shape)).filter(|_| shape.split.is_some()) {
            pinned = (*owed).min(*count);
            *owed -= pinned;
            let on_demand = stand_in(shape).requiring(keys::CAPACITY_TYPE, Requirement::none_of([keys::SPOT]));
            let shape = stand_ins.add(shape, on_demand, "its on-demand minimum rules out spot");
            pending.push(PodSet { shape, count: pinned });
        }
        pending.push(PodSet { shape: shape.clone(), count: count - pinned });
    }
    stand_ins.plan(snapshot, pending, place)
}

/// How many more pods of each workload with a split must go to nodes that are not spot.
fn owed_to_on_demand(snapshot: &Snapshot) -> BTreeMap<WorkloadId<'_>, u32> {
    let mut shares = BTreeMap::new();
    for PodSet { shape, count } in &snapshot.pending {
        if let Some(split) = shape.split {
            shares.entry(WorkloadId::of(shape)).or_insert(SpotShare::new(split)).add_unplaced(*count);
        }
    }
    for host in snapshot.hosts.iter().filter(|host| host.open) {
        for PodSet { shape, count } in host.pods.iter().filter(|pods| pods.shape.split.is_some()) {
            if let Some(share) = shares.get_mut(&WorkloadId::of(shape)) {
                share.add_placed(*count, may_be_spot(host));
            }
        }
    }
    shares
        .into_iter()
        .map(|(workload, share)| (workload, share.owed_off_spot()))
        .filter(|(_, owed)| *owed > 0)
        .collect()
}

fn may_be_spot(host: &Host) -> bool {
    let is_undecided = host.node_name.is_none() && !host.labels.contains_key(keys::CAPACITY_TYPE);
    is_undecided || Split::is_spot(&host.labels)
}
