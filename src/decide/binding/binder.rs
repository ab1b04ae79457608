//! Binds unschedulable pods to their slots. The scheduler would choose other nodes, and may not even try again soon.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::Bindings;
use super::fit::{self, Fit};
use super::unbound::Sender;
use crate::decide::{Answer, Flow, Pass, Read, Requeue, Update, View, Write};
use crate::model::Shape;
use crate::reserve::{AssumedPod, Reservations};

/// The webhook's calls wait while the pods are chosen, and launches wait while they are written.
const PODS_AT_ONCE: usize = 32;
/// Between batches that bind nothing, so that the lock is mostly free.
const FRUITLESS_PAUSE: SignedDuration = SignedDuration::from_millis(100);

/// Whether the binder may have a pod to bind.
pub fn has_work(view: &View, bindings: &Bindings, now: Timestamp) -> bool {
    bindings.coverage.allows_placing(now)
        && view.steers_by_binding(now)
        && shapes_with_ready_slots(&view.reservations).next().is_some()
}

pub(in crate::decide) fn decide(pass: &mut Pass) -> Flow {
    if !pass.config.may_bind() {
        return Ok(Requeue::ON_CHANGE);
    }
    note_refusals(pass);
    if pass.memory.bindings.coverage.next_question().is_some_and(|at| at <= pass.now) {
        let is_granted =
            pass.ask(Read::MayBind, |it| if let Answer::MayBind(reply) = it { Some(reply) } else { None })?;
        pass.memory.bindings.coverage.note_right(is_granted, pass.now);
    }
    let mut next_batch = None;
    if has_work(pass.view, &pass.memory.bindings, pass.now) {
        let has_bound = bind(pass);
        let goes_on = pass.memory.bindings.next_shape.map(|_| pass.now + FRUITLESS_PAUSE);
        next_batch = if has_bound { Some(pass.now) } else { goes_on };
    }
    // Otherwise the next tick looks for work again.
    Ok(Requeue::ON_CHANGE.or_by(next_batch).or_by(pass.memory.bindings.coverage.next_question()))
}

/// Writes the event that the scheduler would have written. After a redirect, its own names the wrong node.
pub(in crate::decide) fn announce(pass: &mut Pass) -> Flow {
    let unannounced = &mut pass.memory.bindings.unannounced;
    let count = unannounced.len().min(PODS_AT_ONCE);
    for (pod, instead_of) in unannounced.drain(..count).collect_vec() {
        let Some(node) = pod.node() else { continue };
        let instead = instead_of.map(|chosen| format!(", instead of {chosen}")).unwrap_or_default();
        let note =
            format!("Successfully assigned {} to {node}, where Tenon had reserved room{instead}", pod.reference());
        pass.independently(|pass| pass.write(Write::AnnounceBinding(pod, note)));
    }
    Ok(Requeue::ON_CHANGE.or_by(pass.memory.bindings.has_unannounced().then_some(pass.now)))
}

fn note_refusals(pass: &mut Pass) {
    let refused = pass.answers.extract_if(.., |it| matches!(it, Answer::BindingRefused { .. })).collect_vec();
    for answer in refused {
        let Answer::BindingRefused { pod, is_forbidden } = answer else { continue };
        pass.memory.bindings.unbound.note_failed(&pod, pass.now);
        if is_forbidden {
            pass.memory.bindings.coverage.doubt_right();
        }
        pass.update(Update::ForgetAssumed(pod));
    }
}

/// Tries a batch of pods, highest priority first, and returns whether it has bound any. Pods that cannot be bound yet do
/// not keep the others from their turn, since the next batch goes on behind them.
fn bind(pass: &mut Pass) -> bool {
    let view = pass.view;
    let shapes = shapes_with_ready_slots(&view.reservations).unique_by(|shape| shape.key);
    let mut shapes = shapes.sorted_by_key(|shape| (Reverse(shape.priority), shape.key)).collect_vec();
    let next_shape = pass.memory.bindings.next_shape.take();
    let tried = shapes.iter().position(|shape| Some(shape.key) == next_shape).unwrap_or(0);
    shapes.rotate_left(tried);
    // Each pod must see those before it, and a decision cannot change the view.
    let (mut reservations, mut attempts, mut has_bound) = (view.reservations.clone(), 0, false);
    for shape in shapes {
        for pod in view.reservations.unschedulable(shape.key).filter_map(|uid| view.store.pods.get(uid)) {
            let bindings = &mut pass.memory.bindings;
            if attempts == PODS_AT_ONCE {
                bindings.next_shape = Some(shape.key);
                return has_bound;
            } else if !fit::may_be_placed(&view.config, &view.store, bindings, pod) {
                continue;
            }
            attempts += 1;
            let labelled = fit::with_all_labels(pod);
            let slot = Fit::new(view, &reservations, bindings, pod, &labelled).best_slot(pass.now).cloned();
            let Some(node) = slot else { break };
            bindings.note_sent(&pod.uid, &node, Sender::Binder, pass.now);
            let assumed = AssumedPod { is_tenons: true, ..AssumedPod::admitted(&reservations, shape, &node) };
            reservations.assume(pod.uid.clone(), assumed.clone());
            pass.update(Update::Assume(pod.uid.clone(), assumed));
            pass.independently(|pass| pass.write(Write::BindPod(pod.clone(), node)));
            has_bound = true;
        }
    }
    has_bound
}

/// The shapes that have both an unschedulable pod and an open slot on a working node. One may come several times.
fn shapes_with_ready_slots(reservations: &Reservations) -> impl Iterator<Item = &Arc<Shape>> {
    let working = reservations.nodes.reserved().filter(|(_, info)| info.node.working);
    let shapes = working.flat_map(|(_, info)| info.open_slots.iter()).map(|slots| &slots.shape);
    shapes.filter(|shape| reservations.unschedulable(shape.key).next().is_some())
}
