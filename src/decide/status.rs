//! Keeps the status of pools, overlays and buffers current.

use itertools::chain;
use jiff::SignedDuration;
use serde_json::Value;

use super::computation::Work;
use super::planning::snapshot;
use super::{Computed, Flow, Inputs, Pass, Requeue, StatusOf, Write};
use crate::api::{self, buffer, pool};
use crate::model::PodSet;
use crate::reserve::headroom;

/// In a burst the usage of a pool changes with every claim, and one write a second is enough.
const PAUSE: SignedDuration = SignedDuration::from_secs(1);

pub(super) fn decide(pass: &mut Pass) -> Flow {
    let Some(Computed::Statuses(patches)) = pass.take_computed() else { return pass.compute(Work::Statuses) };
    for (object, patch) in patches {
        pass.independently(|pass| pass.write(Write::PatchStatus(object, patch)));
    }
    Ok(Requeue { not_before: Some(pass.now + PAUSE), at_latest: None })
}

/// One patch for each object whose status is out of date.
pub(super) fn patches(inputs: Inputs) -> Vec<(StatusOf, Value)> {
    chain!(of_pools(inputs), of_overlays(inputs), of_buffers(inputs)).collect()
}

fn of_pools(Inputs { store, memory, .. }: Inputs) -> impl Iterator<Item = (StatusOf, Value)> {
    let usage =
        snapshot::usage(store, |claim| claim.deleted_at.is_none() || pool::reports_deleting(claim.id.generation));
    store.pools.all().filter_map(move |(id, stored)| {
        let (status, fault) = match stored {
            Ok(stored) => {
                let settings = Some(&stored.pool.template.settings).filter(|it| store.catalogs.has_answer(it))?;
                (&stored.status, store.catalogs.failure(settings).map(|why| pool::Fault::NodeClass(why)))
            }
            Err(invalid) => (&invalid.status, Some(pool::Fault::Invalid(&invalid.error))),
        };
        let usage = usage.get(id).cloned().unwrap_or_default();
        let state = pool::Observed { usage, fault, registrations: memory.backoff.registrations(id) };
        Some((StatusOf::Pool(id.clone()), pool::status_patch(id.generation, status, state)?))
    })
}

fn of_overlays(Inputs { store, .. }: Inputs) -> impl Iterator<Item = (StatusOf, Value)> {
    store.catalogs.overlays().filter_map(|(name, stored)| {
        let clashing = store.catalogs.conflicts().get(name);
        let patch = api::overlay::status_patch(&stored.status, stored.overlay.as_ref().err(), clashing)?;
        Some((StatusOf::Overlay(name.clone()), patch))
    })
}

fn of_buffers(Inputs { store, reservations, memory, .. }: Inputs) -> impl Iterator<Item = (StatusOf, Value)> {
    store.buffers.iter().filter_map(|(uid, stored)| {
        let state = match (&stored.buffer, memory.headroom.wanted.get(uid)) {
            (Err(error), _) => buffer::Observed::Unusable(error.to_string()),
            (Ok(_), wanted) => match wanted? {
                Err(why) => buffer::Observed::Unusable(why.clone()),
                Ok(PodSet { shape, count }) => buffer::Observed::Kept {
                    wanted: *count,
                    ready: headroom::ready(reservations, shape),
                    obstacle: memory.headroom.obstacles.get(&shape.key).cloned(),
                },
            },
        };
        let patch = buffer::status_patch(&stored.status, stored.buffer.as_ref().ok(), state)?;
        Some((StatusOf::Buffer { namespace: stored.namespace.clone(), name: stored.name.clone() }, patch))
    })
}
