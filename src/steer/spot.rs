//! Keeps a workload's share of pods off spot nodes.

use jiff::Timestamp;

use crate::model::timing::SCHEDULER_RETRY;
use crate::model::{Shape, Split, SpotShare, WorkloadId};
use crate::reserve::Reservations;

/// Whether this pod on a spot node would leave too few of its workload elsewhere. No pod waits for that for ever.
pub(super) fn must_avoid(
    reservations: &Reservations,
    shape: &Shape,
    uid: &str,
    waiting_since: Option<Timestamp>,
    now: Timestamp,
) -> bool {
    let has_waited_enough = waiting_since.is_some_and(|since| now.duration_since(since) > SCHEDULER_RETRY);
    let Some(mut share) = shape.split.filter(|_| !has_waited_enough).map(SpotShare::new) else { return false };
    let is_sibling = |other: &Shape| other.split.is_some() && WorkloadId::of(other) == WorkloadId::of(shape);

    let unbound = reservations.unbound.by_shape().filter(|(other, ..)| is_sibling(other)).map(|(.., pods)| pods);
    let unbound = unbound.sum::<u32>() + u32::from(!reservations.unbound.contains(shape.key, uid));
    let assumed_on_spot = reservations.assumed.iter().filter(|pod| pod.may_be_spot && is_sibling(&pod.shape));
    let assumed_on_spot = assumed_on_spot.count() as u32;
    share.add_unplaced(unbound.saturating_sub(assumed_on_spot));
    share.add_placed(assumed_on_spot, true);
    for (info, pods) in reservations.nodes.with_spot_share(is_sibling).filter(|(info, _)| info.node.stays()) {
        share.add_placed(pods, Split::is_spot(&info.node.labels));
    }
    share.room_on_spot() == 0
}
