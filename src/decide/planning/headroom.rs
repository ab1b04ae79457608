//! Keeps the headroom that CapacityBuffers ask for.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::SignedDuration;

use super::Demand;
use super::pending_pods::{CHECK_EVERY, Leftover};
use crate::decide::{Action, Answer, Flow, Inputs, Pass, Read, Report, Requeue, Stop, Task, Update, devices};
use crate::model::{Buffer, Name, Plan, PodSet, ShapeKey};
use crate::reserve::headroom::{self, Comparison};

/// Buffers are few, so their sources are polled and not watched.
const REFRESH_EVERY: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Headroom {
    /// By the buffer's UID: the pods that it stands for, or why they are not known.
    pub wanted: BTreeMap<Name, Result<PodSet, String>>,
    /// Why the last plan found no room for some headroom.
    pub obstacles: BTreeMap<ShapeKey, String>,
    leftover: Option<Leftover>,
}

pub fn decide(pass: &mut Pass) -> Flow {
    let Comparison { lacking, trimmed } = compare(pass.inputs());
    let has_changed = !trimmed.is_empty() || lacking.is_empty() && !pass.memory.headroom.obstacles.is_empty();
    trimmed.into_iter().for_each(|(host, kept)| pass.update(Update::SetHeadroom(host, kept)));
    if has_changed {
        pass.wake(Task::Statuses);
    }
    // Pods come first, as they may take the room of headroom.
    let must_wait = pass.memory.pending_pods.is_batching()
        || pass.memory.plans.has(|demand| matches!(demand, Demand::PendingPods | Demand::Headroom { .. }));
    if lacking.is_empty() {
        pass.memory.headroom.obstacles.clear();
    } else if !must_wait && pass.memory.headroom.leftover.as_ref().is_none_or(|left| !left.stands(&lacking, pass)) {
        super::submit(pass, Demand::Headroom { pods: lacking, may_launch: true });
    }
    let is_unused = pass.memory.headroom.wanted.is_empty() && pass.reservations.nodes.with_headroom().next().is_none();
    Ok(if is_unused { Requeue::ON_CHANGE } else { pass.within(CHECK_EVERY) })
}

/// Looks up the pods that each buffer stands for.
pub fn read_buffers(pass: &mut Pass) -> Flow {
    let (store, answers) = (pass.store, std::mem::take(pass.answers));
    if answers.is_empty() && store.valid_buffers().next().is_some() {
        for buffer in store.valid_buffers() {
            let namespace_labels = store.namespaces.get(&buffer.namespace).cloned().unwrap_or_default();
            let read = Read::Headroom { buffer: Box::new(buffer.clone()), namespace_labels };
            pass.independently(|pass| pass.act(Action::Read(read)));
        }
        return Err(Stop::Asked);
    }
    let (wanted, mut outcome) = (&mut pass.memory.headroom.wanted, Ok(()));
    for answer in answers {
        if let Answer::Headroom(uid, reply) = answer {
            outcome = outcome.and(reply.map(|pods| drop(wanted.insert(uid, pods))));
        }
    }
    wanted.retain(|uid, _| store.buffers.get(uid).is_some_and(|stored| stored.buffer.is_ok()));
    let next = if wanted.is_empty() { Requeue::ON_CHANGE } else { pass.within(REFRESH_EVERY) };
    pass.wake(Task::Headroom);
    pass.wake(Task::Statuses);
    outcome.map(|()| next).map_err(Stop::Failed)
}

pub fn compare(inputs @ Inputs { store, reservations, memory, .. }: Inputs) -> Comparison {
    let wanted = memory.headroom.wanted.values().flatten().cloned().collect_vec();
    headroom::compare(reservations, &wanted, &store.namespaces, |host, pods, kept| {
        devices::room_for(inputs, host, pods, kept)
    })
}

/// Whether headroom is lacking that no plan has yet failed to place, a pod may be about to take some, or a buffer's
/// source has not been read.
pub fn is_being_placed(inputs: Inputs) -> bool {
    let obstacles = &inputs.memory.headroom.obstacles;
    let is_unread = |buffer: &Buffer| !inputs.memory.headroom.wanted.contains_key(&buffer.uid);
    inputs.store.valid_buffers().any(is_unread)
        || headroom::may_be_taken(inputs.reservations)
        || compare(inputs).lacking.iter().any(|it| !obstacles.contains_key(&it.shape.key))
}

pub(super) fn note_plan(pass: &mut Pass, plan: &Plan, supply_revision: u64) {
    if !plan.launches.is_empty() {
        pass.report(Report::CapacityPlanned {
            purpose: "headroom",
            new_nodes: plan.launches.len(),
            price: plan.price(),
        });
    }
    pass.memory.headroom.obstacles = plan.unplaced.iter().map(|it| (it.pods.shape.key, it.reason.clone())).collect();
    pass.memory.headroom.leftover = Some(Leftover::new(&plan.unplaced, supply_revision, pass.now));
    pass.wake(Task::Statuses);
}
