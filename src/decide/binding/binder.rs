//! Binds unschedulable pods to their slots. The scheduler would choose other nodes, and may not even try again soon.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use super::Bindings;
use super::fit::{self, Fit};
use super::unbound::Sender;
use crate::decide::{Answer, Flow, Pass, Read, Requeue, Update, View, Write};
use crate::model::{Name, Pod, Shape};
use crate::reserve::{AssumedPod, Reservations};

/// The webhook's calls wait while the pods are chosen, and launches wait while they are written.
const PODS_AT_ONCE: usize = 32;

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
    let has_bound = has_work(pass.view, &pass.memory.bindings, pass.now) && bind(pass);
    // Otherwise the next tick looks for work again.
    Ok(Requeue::ON_CHANGE.or_by(has_bound.then_some(pass.now)).or_by(pass.memory.bindings.coverage.next_question()))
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

/// Returns whether it has bound any pod.
fn bind(pass: &mut Pass) -> bool {
    let view = pass.view;
    let shapes = shapes_with_ready_slots(&view.reservations).unique_by(|shape| shape.key);
    // Each pod must see those before it, and a decision cannot change the view.
    let (mut reservations, mut bound) = (view.reservations.clone(), 0);
    for shape in shapes.sorted_by_key(|shape| Reverse(shape.priority)) {
        for pod in view.reservations.unschedulable(shape.key).filter_map(|uid| view.store.pods.get(uid)) {
            if !fit::may_be_placed(&view.config, &view.store, &pass.memory.bindings, pod) {
                continue;
            }
            let Some(node) = slot_for(pass, &reservations, pod) else { break };
            let assumed = AssumedPod::admitted(&reservations, shape, &node);
            reservations.assume(pod.uid.clone(), assumed.clone());
            pass.update(Update::Assume(pod.uid.clone(), assumed));
            pass.memory.bindings.note_sent(&pod.uid, &node, Sender::Binder, pass.now);
            pass.independently(|pass| pass.write(Write::BindPod(pod.clone(), node)));
            bound += 1;
            if bound == PODS_AT_ONCE {
                return true;
            }
        }
    }
    bound > 0
}

fn slot_for(pass: &Pass, reservations: &Reservations, pod: &Pod) -> Option<Name> {
    let View { config, store, extender, .. } = pass.view;
    let labelled = fit::with_all_labels(pod);
    let slots = Fit::new((config, store, reservations), pod, &labelled).usable_slots(&pass.memory.bindings, pass.now);
    let choice =
        (!slots.is_empty()).then(|| extender.choose(reservations, pod, &slots, &store.namespaces, pass.now))?;
    choice.verdict.passed.first().copied().map(Name::from)
}

/// The shapes that have both an unschedulable pod and an open slot on a working node. One may come several times.
fn shapes_with_ready_slots(reservations: &Reservations) -> impl Iterator<Item = &Arc<Shape>> {
    let working = reservations.nodes.reserved().filter(|(_, info)| info.node.working);
    let shapes = working.flat_map(|(_, info)| info.open_slots.iter()).map(|slots| &slots.shape);
    shapes.filter(|shape| reservations.unschedulable(shape.key).next().is_some())
}
