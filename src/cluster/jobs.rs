//! The leader's turn of work: decide a task, hand out its actions, and take in what came of them.

use jiff::Timestamp;

use super::{Cluster, Failed};
use crate::decide::{Action, Outcome, Task, Update, claim};
use crate::model::HostId;

/// What one decision asks for. Its task is not decided again before [`Cluster::finish`].
#[derive(Debug)]
pub struct Job {
    pub task: Task,
    /// To be performed side by side, each in order, and each outcome given to [`Cluster::record`].
    pub sequences: Vec<Vec<Action>>,
}

impl Cluster {
    /// When [`Self::poll`] will have a job, unless something happens first.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.term.as_ref()?.queue.next_due().filter(|_| self.view.may_act())
    }

    /// Decides the task that has been due for longest.
    pub fn poll(&mut self, now: Timestamp) -> Option<Job> {
        let term = self.term.as_mut().filter(|_| self.view.may_act())?;
        let is_routine = |task: &Task| matches!(task, Task::Host(host) if claim::is_in_service(&self.view.store, host));
        let (task, mut answers) = term.queue.pop(now, is_routine)?;
        if task.reads_slots(&term.memory) {
            self.view.reservations.match_slots_to_pods();
        }
        let decision = task.decide(&self.view, &mut term.memory, &mut answers, now);
        term.queue.note_decision(&task, decision.next, answers);
        self.update(decision.updates, now);
        Some(Job { task, sequences: decision.sequences })
    }

    /// Returns whether the action's sequence goes on.
    pub fn record(&mut self, task: &Task, outcome: Outcome, now: Timestamp) -> bool {
        let Some(term) = &mut self.term else { return false };
        let goes_on = matches!(outcome, Outcome::Written(_) | Outcome::Answered(_));
        match outcome {
            Outcome::Written(Some(event)) => drop(self.apply(event, now)),
            Outcome::Answered(answer) | Outcome::NotWritten(Some(answer)) => term.queue.note_answer(task, answer),
            Outcome::Failed(failure) => term.queue.note_failure(task, failure),
            Outcome::Written(None) | Outcome::NotWritten(None) => {}
        }
        goes_on
    }

    /// To be called when all of a job's sequences have ended.
    pub fn finish(&mut self, task: &Task, now: Timestamp) -> Option<Failed> {
        self.term.as_mut()?.queue.finish(task, now)
    }

    fn update(&mut self, updates: Vec<Update>, now: Timestamp) {
        // A move's pods must be known to need room before room is reserved for them, or their slots would not open.
        let moved = self.term.as_mut().map(|term| term.memory.moves.take_changed()).unwrap_or_default();
        for host in moved.iter().cloned().map(HostId::Claim) {
            self.refresh_host(&host, now);
            self.wake_host(&host, now);
        }
        if !moved.is_empty() {
            self.view.reservations.match_slots_to_pods();
        }
        for update in updates {
            match (update, &mut self.term) {
                (Update::Store(event), _) => drop(self.apply(event, now)),
                (Update::Reserve(host, pods), _) => {
                    let (headroom, real): (Vec<_>, Vec<_>) = pods.into_iter().partition(|it| it.shape.is_headroom());
                    self.view.reservations.add_headroom(&host, &headroom);
                    self.view.reservations.reserve(&host, &real, now);
                    self.wake_host(&host, now);
                }
                (Update::SetHeadroom(host, kept), _) => {
                    self.view.reservations.set_headroom(&host, kept);
                    self.wake_host(&host, now);
                }
                (Update::DropSlots(host, shape), _) => {
                    self.view.reservations.drop_slots(&host, shape);
                    self.wake_host(&host, now);
                }
                (Update::EndReservationIfUnwanted(host), _) => self.view.reservations.end_if_unwanted(&host),
                (Update::Assume(uid, pod), _) => self.view.reservations.assume(uid, pod),
                (Update::ForgetAssumed(uid), _) => self.view.reservations.forget_assumed(&uid),
                (Update::Wake(task), Some(term)) => term.queue.wake(task, now),
                (Update::WakeAll, Some(term)) => term.wake_all(&self.view.store, now),
                (Update::Wake(_) | Update::WakeAll, None) => {}
            }
        }
    }
}
