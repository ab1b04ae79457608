//! Keeps a workload's share of pods off spot nodes, by planning that share as pods that rule spot out.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::stand_in::stand_in;
use crate::model::{
    Host, Plan, PodSet, Requirement, Shape, ShapeKey, Snapshot, Split, SpotShare, Unplaced, WorkloadId, keys,
};

/// The real shape behind each copy that was made to rule spot out, by the key of the copy.
#[derive(Default)]
pub struct OnDemandShapes(BTreeMap<ShapeKey, Arc<Shape>>);

/// Replaces the pending pods that must be on demand by pods of a shape that rules spot out.
pub fn divide(snapshot: &Snapshot) -> (Cow<'_, Snapshot>, OnDemandShapes) {
    let (mut pending, mut on_demand_shapes) = (Vec::new(), OnDemandShapes::default());
    let mut owed = owed_to_on_demand(snapshot);
    if owed.is_empty() {
        return (Cow::Borrowed(snapshot), on_demand_shapes);
    }
    for PodSet { shape, count } in &snapshot.pending {
        let mut pinned = 0;
        if let Some(owed) = owed.get_mut(&WorkloadId::of(shape)).filter(|_| shape.split.is_some()) {
            pinned = (*owed).min(*count);
            *owed -= pinned;
            let on_demand_shape = Arc::new(stand_in(shape, keys::CAPACITY_TYPE, Requirement::none_of([keys::SPOT])));
            on_demand_shapes.0.insert(on_demand_shape.key, shape.clone());
            pending.push(PodSet { shape: on_demand_shape, count: pinned });
        }
        pending.push(PodSet { shape: shape.clone(), count: count - pinned });
    }
    let mut divided = Snapshot { pending: PodSet::merged(pending), ..snapshot.clone() };
    for host in &mut divided.hosts {
        let barred = on_demand_shapes.0.iter().filter(|(_, real)| host.barred.contains(&real.key));
        host.barred.extend(barred.map(|(key, _)| *key).collect_vec());
    }
    (Cow::Owned(divided), on_demand_shapes)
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

impl OnDemandShapes {
    /// Puts the real shapes back into a plan that was made for the divided snapshot.
    pub fn restore(&self, mut plan: Plan) -> Plan {
        if self.0.is_empty() {
            return plan;
        }
        let real = |PodSet { shape, count }| PodSet { shape: self.0.get(&shape.key).cloned().unwrap_or(shape), count };
        let launched = plan.launches.iter_mut().map(|launch| &mut launch.pods);
        for pods in launched.chain(plan.placements.iter_mut().map(|placement| &mut placement.pods)) {
            *pods = PodSet::merged(pods.drain(..).map(real));
        }
        // If other pods of the shape are left over too, the split is not what stops them, and their reason is told.
        let (pinned, mut unplaced): (Vec<_>, Vec<_>) =
            plan.unplaced.into_iter().partition(|it| self.0.contains_key(&it.pods.shape.key));
        for Unplaced { pods, reason } in pinned {
            let pods = real(pods);
            match unplaced.iter_mut().find(|it| it.pods.shape.key == pods.shape.key) {
                Some(others) => others.pods.count += pods.count,
                None => {
                    unplaced.push(Unplaced { pods, reason: format!("its on-demand minimum rules out spot; {reason}") })
                }
            }
        }
        Plan { unplaced, ..plan }
    }
}
