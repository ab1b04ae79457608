//! What the extender and the binding webhook ask of a replica.

use jiff::Timestamp;

use super::{Cluster, ClusterCopy, Term};
use crate::api::lease::{Leader, SteeredBy};
use crate::decide::binding::{self, Review, binder};
use crate::decide::{Task, View};
use crate::model::{Name, Pod, PodRef, ShapeKey};
use crate::steer::{Extender, Verdict};

impl Cluster {
    /// Answers the scheduler's `filter`. A replica that may not steer lets everything through.
    pub fn filter<'a>(&mut self, pod: &Pod, offered: Vec<&'a str>, now: Timestamp) -> Verdict<'a> {
        self.note_call(&pod.shape.scheduler, now);
        if !self.view.may_steer(now) {
            return Verdict::pass(offered);
        }
        let View { store, reservations, extender, .. } = &mut self.view;
        extender.filter(reservations, pod, &offered, &store.namespaces, now)
    }

    /// Answers the scheduler's `filter` with the one best node, unless the pod has preferences of its own.
    pub fn select<'a>(&mut self, pod: &Pod, offered: Vec<&'a str>, now: Timestamp) -> Verdict<'a> {
        let mut verdict = self.filter(pod, offered, now);
        if self.view.may_steer(now) {
            Extender::select(&mut self.view.reservations, &self.view.config.policy.objective, pod, &mut verdict);
        }
        verdict
    }

    pub fn note_call(&mut self, scheduler: &Name, now: Timestamp) {
        if !self.view.config.observes {
            self.view.extender.detection.note_call(scheduler, now);
        }
    }

    /// Answers the scheduler's `preempt`.
    pub fn vetoes_preemption(&mut self, pod: &Pod, now: Timestamp) -> bool {
        self.view.extender.refusals.vetoes_preemption(pod, now)
    }

    /// A refused pod has been annotated, so that the scheduler tries it again.
    pub fn note_woken(&mut self, shape: ShapeKey, pod: &PodRef) {
        self.view.extender.refusals.note_woken(shape, pod);
    }

    /// Whether this replica's answer to a binding can be anything but to allow it.
    pub fn reviews_bindings(&self) -> bool {
        self.is_leading() && self.view.config.may_bind()
    }

    /// The replica to pass a binding on to, if that is another.
    pub fn leader_to_ask(&self) -> Option<&Leader> {
        self.view.store.steering.leader.as_ref().filter(|_| !self.is_leading() && self.view.config.may_bind())
    }

    /// Answers the binding webhook, for the pod with this UID.
    pub fn review_binding(&mut self, uid: &Name, node: &Name, now: Timestamp) -> binding::Verdict {
        let Some(term) = self.term.as_mut().filter(|_| self.view.config.may_bind()) else {
            return binding::Verdict::Allow;
        };
        Review { view: &mut self.view, bindings: &mut term.memory.bindings, uid, node, now }.answer()
    }

    /// What the leader should tell the other replicas. `None` on those.
    pub fn steered_by(&self, now: Timestamp) -> Option<SteeredBy> {
        self.term.as_ref().map(|term| binding::steered_by(self.view.inputs(&term.memory, now)))
    }
}

impl ClusterCopy {
    /// How the default scheduler is steered. A replica that does not lead has the leader's word for that.
    pub fn steered_by(&self) -> SteeredBy {
        match &self.view.store.steering.leader {
            _ if self.is_leading => binding::steered_by(self.inputs()),
            leader => leader.as_ref().map_or(SteeredBy::Unknown, |it| it.steered_by),
        }
    }
}

impl Term {
    /// The binder depends on too much to be woken by each change, so it is looked after on every tick.
    pub(super) fn tick_bindings(&mut self, view: &mut View, now: Timestamp) {
        let bindings = &mut self.memory.bindings;
        bindings.expire(&mut view.reservations, now);
        if binder::has_work(view, bindings, now) {
            self.queue.wake(Task::Bind, now);
        }
        if bindings.has_unannounced() {
            self.queue.wake(Task::AnnounceBindings, now);
        }
    }
}
