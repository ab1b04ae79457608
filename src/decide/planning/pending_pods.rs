//! When to plan for pods that have no room.

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::{Demand, snapshot};
use crate::decide::{Batching, Flow, Pass, PlanSummary, Report, Requeue, Task};
use crate::model::{CopyOnWrite, Name, Plan, PodGroup, PodSet, Unplaced};
use crate::reserve::Reservations;

/// Slots also close in ways that wake no task.
pub(super) const CHECK_EVERY: SignedDuration = SignedDuration::from_millis(500);
/// Pods that could not be placed get another try this often, or as soon as pools, catalogs or claims change.
const UNPLACED_RETRY: SignedDuration = SignedDuration::from_secs(10);

/// The quiet that a lone pod waits for. Each further pod adds as much, up to the idle duration.
const QUIET_PER_POD: SignedDuration = SignedDuration::from_millis(120);
/// So many pods pack within about a percent of any more, so they gain more from nodes that boot sooner.
const LARGE_BATCH: u64 = 250;
const BATCH_POLL: SignedDuration = SignedDuration::from_millis(20);

#[derive(Clone, Debug, Default)]
pub struct PendingPods {
    /// Counts pods that find no node, and pods that land wherever their scheduler likes.
    pub scheduling_events: u64,
    batch: Option<Batch>,
    /// When the last batch closed, and how many pods it had.
    last_batch: Option<(Timestamp, u64)>,
    leftover: Option<Leftover>,
}

impl PendingPods {
    pub fn is_batching(&self) -> bool {
        self.batch.is_some()
    }
}

/// A wait for more pods.
#[derive(Clone, Copy, Debug)]
struct Batch {
    opened_at: Timestamp,
    first: Queue,
    latest: Queue,
    last_event_at: Timestamp,
    pods: u64,
}

/// The waiting pods at one moment.
#[derive(Clone, Copy, Debug)]
struct Queue {
    scheduling_events: u64,
    unbound: u64,
    has_group: bool,
}

/// What the last plan could not place.
#[derive(Clone, Debug)]
pub(super) struct Leftover {
    pods: CopyOnWrite<Vec<PodSet>>,
    supply_revision: u64,
    at: Timestamp,
}

impl Leftover {
    pub fn new(unplaced: &[Unplaced], supply_revision: u64, now: Timestamp) -> Self {
        let pods = unplaced.iter().map(|unplaced| unplaced.pods.clone()).sorted_by_key(|pods| pods.shape.key);
        Self { pods: pods.collect_vec().into(), supply_revision, at: now }
    }

    /// Whether a new plan for these pods would come to the same.
    pub fn stands(&self, pods: &[PodSet], pass: &Pass) -> bool {
        *self.pods == pods
            && self.supply_revision == pass.memory.supply_revision
            && pass.now.duration_since(self.at) <= UNPLACED_RETRY
    }
}

pub fn decide(pass: &mut Pass) -> Flow {
    if let Some(batch) = pass.memory.pending_pods.batch {
        return Ok(gather(pass, batch));
    }
    // The task that plans wakes this one when it is done.
    if pass.memory.plans.has_pending_pods() {
        return Ok(Requeue::ON_CHANGE);
    }
    let pending = snapshot::pending(pass.inputs());
    if pending.is_empty() {
        if pass.memory.pending_pods.leftover.take().is_some() {
            pass.report(Report::NoPodsPending);
        }
        let Reservations { unbound, bookings, nodes, .. } = pass.reservations;
        let is_at_rest = unbound.is_empty() && bookings.is_empty() && nodes.disrupting().next().is_none();
        return Ok(if is_at_rest { Requeue::ON_CHANGE } else { pass.within(CHECK_EVERY) });
    }
    let is_hopeless = pass.memory.pending_pods.leftover.as_ref().is_some_and(|left| left.stands(&pending, pass));
    let has_use = pass.store.pools.valid().next().is_some() || !pass.reservations.bookings.is_empty();
    if is_hopeless || !has_use || !pass.store.has_all_catalogs() {
        return Ok(pass.within(CHECK_EVERY));
    }
    // A batch that opens right after the last is part of the same burst.
    let last = pass
        .memory
        .pending_pods
        .last_batch
        .filter(|(closed, _)| pass.now.duration_since(*closed) < pass.config.batching.idle * 2);
    let (first, pods) = (observe(pass), 1 + last.map_or(0, |(_, pods)| pods));
    Ok(gather(pass, Batch { opened_at: pass.now, first, latest: first, last_event_at: pass.now, pods }))
}

/// Keeps the batch open until pods have stopped coming, and then has them planned for.
fn gather(pass: &mut Pass, mut batch: Batch) -> Requeue {
    let (queue, now, batching) = (observe(pass), pass.now, pass.config.batching);
    // Pods that the scheduler has not tried yet are likely to be part of the same burst.
    if queue.scheduling_events > batch.latest.scheduling_events || queue.unbound > batch.latest.unbound {
        batch.last_event_at = now;
        batch.pods += queue.scheduling_events - batch.latest.scheduling_events;
    }
    batch.latest = queue;
    let quiet = batching.idle.min(QUIET_PER_POD.saturating_mul(batch.pods.try_into().unwrap_or(i32::MAX)));
    if now.duration_since(batch.last_event_at) < quiet
        && now.duration_since(batch.opened_at) < longest(batching, batch.first, queue)
    {
        pass.memory.pending_pods.batch = Some(batch);
        return pass.after(BATCH_POLL);
    }
    (pass.memory.pending_pods.batch, pass.memory.pending_pods.last_batch) = (None, Some((now, batch.pods)));
    super::submit(pass, Demand::PendingPods);
    Requeue::ON_CHANGE
}

fn observe(pass: &Pass) -> Queue {
    let unbound = &pass.reservations.unbound;
    Queue {
        scheduling_events: pass.memory.pending_pods.scheduling_events,
        unbound: unbound.total() as u64,
        has_group: unbound.by_shape().any(|(shape, ..)| PodGroup::of(shape).is_some()),
    }
}

/// How long a batch may stay open. A group gets all the time there is, since it is planned as the pods that exist by then.
fn longest(batching: Batching, first: Queue, now: Queue) -> SignedDuration {
    let newcomers = (now.scheduling_events - first.scheduling_events).max(now.unbound.saturating_sub(first.unbound));
    if newcomers < LARGE_BATCH || now.has_group { batching.max } else { batching.max / 2 }
}

pub(super) fn note_plan(
    pass: &mut Pass,
    plan: &Plan,
    unsteered: BTreeSet<Name>,
    began: Timestamp,
    supply_revision: u64,
) {
    pass.memory.pending_pods.leftover = Some(Leftover::new(&plan.unplaced, supply_revision, pass.now));
    pass.report(Report::PodsPlanned(Box::new(PlanSummary {
        new_nodes: plan.launches.len(),
        price: plan.price(),
        on_new_nodes: plan.launches.iter().flat_map(|launch| &launch.pods).map(|pods| pods.count).sum(),
        on_existing: plan.placements.iter().flat_map(|placement| &placement.pods).map(|pods| pods.count).sum(),
        unplaced: snapshot::why_unplaced(pass.inputs(), plan),
        unsteered,
        took: pass.now.duration_since(began),
    })));
    // The pods may have taken the room of headroom.
    pass.wake(Task::Headroom);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_new_pods_without_a_group_close_a_batch_early() {
        let batching = Batching { idle: SignedDuration::from_secs(1), max: SignedDuration::from_secs(10) };
        let first = Queue { scheduling_events: 1000, unbound: 1000, has_group: false };
        for (scheduling_events, unbound, has_group, seconds) in
            [(1020, 1020, false, 10), (1300, 1000, false, 5), (1020, 1300, false, 5), (1300, 1300, true, 10)]
        {
            let now = Queue { scheduling_events, unbound, has_group };
            assert_eq!(longest(batching, first, now).as_secs(), seconds, "{now:?}");
        }
    }
}
