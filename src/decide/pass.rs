//! One look at a task: what it may read, and what it has decided so far.

use std::mem;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::backoff::Mishap;
use super::computation::Work;
use super::{
    Action, Answer, ClaimList, Computation, Computed, Config, Failure, Inputs, Memory, Milestone, NodeEdit, Read,
    Reply, Report, Task, View, Write,
};
use crate::model::{Claim, HostId, Instance, Name, Node, OfferingId, Pod, PodSet, ShapeKey};
use crate::reserve::{AssumedPod, PodCounts, Reservations};
use crate::store::{Event, Store};

#[derive(Debug)]
pub struct Decision {
    /// Made to this replica's own state, before anything else is decided.
    pub updates: Vec<Update>,
    /// The sequences are performed side by side. Each is performed in order, and ends at its first failure.
    pub sequences: Vec<Vec<Action>>,
    pub next: Result<Requeue, Stop>,
}

#[derive(Debug)]
pub enum Update {
    Store(Event),
    /// Reserves room for the pods, and holds it for those that are headroom.
    Reserve(HostId, Vec<PodSet>),
    SetHeadroom(HostId, PodCounts),
    /// Takes back the host's slots for this shape, so that its pods are planned again.
    DropSlots(HostId, ShapeKey),
    EndReservationIfUnwanted(HostId),
    /// With the pod's UID, like the next.
    Assume(Name, AssumedPod),
    ForgetAssumed(Name),
    Wake(Task),
    WakeAll,
}

/// When to decide a task again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requeue {
    /// A change does not wake the task before this time.
    pub not_before: Option<Timestamp>,
    /// The task is woken at this time even if nothing changes.
    pub at_latest: Option<Timestamp>,
}

impl Requeue {
    pub const ON_CHANGE: Self = Self { not_before: None, at_latest: None };

    /// On a change, or else at this time.
    pub fn by(time: Timestamp) -> Self {
        Self { not_before: None, at_latest: Some(time) }
    }

    /// At this time and no sooner.
    pub fn at(time: Timestamp) -> Self {
        Self { not_before: Some(time), at_latest: Some(time) }
    }

    /// The same, but by this time at the latest.
    pub fn or_by(self, time: Option<Timestamp>) -> Self {
        Self { at_latest: self.at_latest.into_iter().chain(time).min(), ..self }
    }
}

/// Why a decision did not run to its end.
#[derive(Debug)]
pub enum Stop {
    /// It has asked for something, and is to be made again with the answer.
    Asked,
    /// It cannot go on after this failure, and is to be made again after a pause.
    Failed(Failure),
}

pub(super) type Flow<T = Requeue> = Result<T, Stop>;

pub(super) struct Pass<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub reservations: &'a Reservations,
    pub memory: &'a mut Memory,
    pub answers: &'a mut Vec<Answer>,
    pub now: Timestamp,
    pub view: &'a View,
    updates: Vec<Update>,
    sequence: Vec<Action>,
    other_sequences: Vec<Vec<Action>>,
}

impl<'a> Pass<'a> {
    pub fn new(view: &'a View, memory: &'a mut Memory, answers: &'a mut Vec<Answer>, now: Timestamp) -> Self {
        let View { config, store, reservations, .. } = view;
        let (updates, sequence, other_sequences) = Default::default();
        Self { config, store, reservations, memory, answers, now, view, updates, sequence, other_sequences }
    }

    pub fn finish(&mut self, next: Flow) -> Decision {
        let mut sequences = vec![mem::take(&mut self.sequence)];
        sequences.append(&mut self.other_sequences);
        sequences.retain(|sequence| !sequence.is_empty());
        Decision { updates: mem::take(&mut self.updates), sequences, next }
    }

    pub fn inputs(&self) -> Inputs<'_> {
        self.view.inputs(self.memory, self.now)
    }

    /// On a change, or else after this long.
    pub fn within(&self, time: SignedDuration) -> Requeue {
        Requeue::by(self.now + time)
    }

    /// After this long and no sooner.
    pub fn after(&self, pause: SignedDuration) -> Requeue {
        Requeue::at(self.now + pause)
    }

    pub fn update(&mut self, update: Update) {
        self.updates.push(update);
    }

    pub fn wake(&mut self, task: Task) {
        self.update(Update::Wake(task));
    }

    /// Adds an action, which is performed only if those before it have succeeded.
    pub fn act(&mut self, action: Action) {
        self.sequence.push(action);
    }

    pub fn write(&mut self, write: Write) {
        self.act(Action::Write(write));
    }

    pub fn report(&mut self, report: Report) {
        self.act(Action::Report(report));
    }

    pub fn edit_node(&mut self, node: &Arc<Node>, edit: NodeEdit) {
        self.write(Write::EditNode(node.clone(), edit));
    }

    /// Starts a claim's termination. `why` completes "it is removed because".
    pub fn remove(&mut self, claim: &Arc<Claim>, why: impl Into<String>) {
        self.write(Write::DeleteClaim(claim.clone()));
        self.report(Report::Removing(claim.clone(), why.into()));
    }

    /// Backs off from whatever is to blame for these offerings giving the claim no working node.
    pub fn note_failure(&mut self, claim: &Claim, mishap: Mishap, offerings: &[OfferingId], cause: &str) {
        self.memory.backoff.note_failure(self.store, claim, (mishap, offerings), cause, self.now);
    }

    /// What `decide` adds becomes a sequence of its own, which neither waits for the others nor fails with them.
    pub fn independently(&mut self, decide: impl FnOnce(&mut Self)) {
        let outer = mem::take(&mut self.sequence);
        decide(self);
        self.other_sequences.push(mem::replace(&mut self.sequence, outer));
    }

    pub fn has_reached(&self, milestone: &Milestone) -> bool {
        self.answers.iter().any(|answer| matches!(answer, Answer::Reached(reached) if reached == milestone))
    }

    /// Goes on once what `decide` adds has succeeded in this pass.
    pub fn confirm(&mut self, milestone: Milestone, decide: impl FnOnce(&mut Self)) -> Flow<()> {
        if self.has_reached(&milestone) {
            return Ok(());
        }
        decide(self);
        self.act(Action::Reach(milestone));
        Err(Stop::Asked)
    }

    /// Has the work done on a copy of the view and the memory. Its result comes as [`Self::take_computed`].
    pub fn compute(&mut self, work: Work) -> Flow {
        let computation = Computation::new(work, self.view.clone(), self.memory.clone(), self.now);
        self.act(Action::Compute(Box::new(computation)));
        Err(Stop::Asked)
    }

    pub fn take_computed(&mut self) -> Option<Computed> {
        match self.answers.extract_if(.., |answer| matches!(answer, Answer::Computed(_))).next()? {
            Answer::Computed(computed) => Some(*computed),
            _ => None,
        }
    }

    /// The answer that `find` picks out, if this pass has asked before. Otherwise asks.
    pub fn ask<T: Clone>(&mut self, read: Read, find: impl Fn(&Answer) -> Option<&Reply<T>>) -> Flow<T> {
        match self.answers.iter().find_map(find) {
            Some(reply) => reply.clone().map_err(Stop::Failed),
            None => {
                self.act(Action::Read(read));
                Err(Stop::Asked)
            }
        }
    }

    /// `None` proves that the instance is gone.
    pub fn instance(&mut self, id: &Name) -> Flow<Option<Instance>> {
        self.ask(Read::Instance(id.clone()), |answer| match answer {
            Answer::Instance(of, reply) if of == id => Some(reply),
            _ => None,
        })
    }

    pub fn instances(&mut self) -> Flow<Arc<[Instance]>> {
        self.ask(Read::Instances, |answer| if let Answer::Instances(reply) = answer { Some(reply) } else { None })
    }

    /// The node's pods as the API server has them, for the moment before something that cannot be undone.
    pub fn live_pods_on(&mut self, node: &Node) -> Flow<Vec<Pod>> {
        self.ask(
            Read::PodsOn(node.name.clone()),
            |answer| if let Answer::Pods(reply) = answer { Some(reply) } else { None },
        )
    }

    pub fn live_claims(&mut self) -> Flow<Arc<ClaimList>> {
        self.ask(Read::Claims, |answer| if let Answer::Claims(reply) = answer { Some(reply) } else { None })
    }
}
