//! Tells each ProvisioningRequest, by its conditions, how its booking stands.
//!
//! The booked pods are planned with the pending ones. This only reads what came of that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::SignedDuration;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::pending_pods::CHECK_EVERY;
use super::{snapshot, static_nodes};
use crate::api::provisioning_request::{Observed, StoredRequest};
use crate::decide::{Flow, Inputs, Pass, Requeue, StatusOf, Task, Write, devices};
use crate::model::{
    CopyOnWrite, Name, Plan, PodGroup, PodSet, Pool, ProvisioningClass, ProvisioningRequest, RequestProgress, ShapeKey,
    Snapshot,
};
use crate::plan;
use crate::reserve::{Booking, Reservations};
use crate::store::{Kind, UnknownPods, namespaced};

/// How long room is kept once a request is provisioned, as with cluster-autoscaler.
const BOOKING: SignedDuration = SignedDuration::from_mins(10);
/// Some releases of Kueue create a request before its PodTemplates.
const TEMPLATE_WAIT: SignedDuration = SignedDuration::from_secs(30);

const MOST_JUDGED: usize = 8;

const NOT_FOUND: &str = "CapacityIsNotFound";
const INVALID: &str = "FailedToCreatePods";

/// By the request's UID: what the last plan that found it no room says of it.
pub type Verdicts = CopyOnWrite<BTreeMap<Name, Observed>>;

pub fn decide(pass: &mut Pass) -> Flow {
    let slots = Slots::of(pass.inputs());
    for stored @ StoredRequest { request, .. } in pass.store.requests.active() {
        if let Some(patch) = stored.status_patch(&observe(pass.inputs(), stored, &slots), pass.now) {
            let object = StatusOf::Request { namespace: request.namespace.clone(), name: request.name.clone() };
            pass.independently(|pass| pass.write(Write::PatchStatus(object, patch)));
        }
    }
    Ok(if pass.store.requests.active().next().is_some() { pass.after(CHECK_EVERY) } else { Requeue::ON_CHANGE })
}

/// The requests of which the next plan is to find out whether they could ever be met. That takes a plan for each, so only a
/// few have their turn, the new ones first.
pub(super) fn to_judge(inputs @ Inputs { store, memory, now, .. }: Inputs) -> BTreeSet<PodGroup> {
    // What its pods claim may be created a moment after the request.
    let may_be_early = |request: &ProvisioningRequest| {
        let claims = |pods: &PodSet| !pods.shape.resource_claims.is_empty() || !pods.shape.volume_claims.is_empty();
        now.duration_since(request.created_at) <= TEMPLATE_WAIT
            && booking(inputs, request).is_some_and(|booking| booking.pods.iter().any(claims))
    };
    let requests = store.requests.active().map(|stored| &stored.request);
    let waiting =
        requests.filter(|it| it.class == ProvisioningClass::AtomicScaleUp && it.progress == RequestProgress::Waiting);
    let turn = |it: &&ProvisioningRequest| {
        (memory.request_verdicts.contains_key(&it.uid), xxh3_64_with_seed(it.uid.as_bytes(), now.as_second() as u64))
    };
    waiting
        .filter(|it| !may_be_early(it))
        .k_smallest_by_key(MOST_JUDGED, turn)
        .map(ProvisioningRequest::group)
        .collect()
}

/// Why each of these requests that the plan has failed could never be met, if that is so.
pub(super) fn hopeless(snapshot: &Snapshot, plan: &Plan, judged: &BTreeSet<PodGroup>) -> BTreeMap<PodGroup, String> {
    let why_never = |group: &PodGroup| {
        let pods = snapshot.pending.iter().filter(|pods| PodGroup::of(&pods.shape).as_ref() == Some(group));
        Some((group.clone(), plan::why_never(snapshot, pods.cloned().collect())?))
    };
    plan.failed_groups.iter().filter(|it| judged.contains(it)).filter_map(why_never).collect()
}

/// Whether a plan with these pools has seen all that could serve a request later. It has not seen a pool that is paused
/// or invalid, nor the nodes that a static pool still lacks. A pool that is being deleted will serve nothing.
pub(super) fn has_seen_all_capacity(inputs: Inputs, seen: &[Arc<Pool>]) -> bool {
    let is_seen = |pool: &Arc<Pool>| seen.contains(pool) && static_nodes::to_launch(inputs, pool) == 0;
    inputs.store.pools.all().all(|(_, stored)| stored.as_ref().is_ok_and(|it| it.pool.deleting || is_seen(&it.pool)))
}

/// Takes note of the requests for which a plan has found too little room. A failure stands until it has been written.
pub(super) fn note_plan(pass: &mut Pass, plan: &Plan, failed: &BTreeSet<PodGroup>, never: &BTreeMap<PodGroup, String>) {
    if pass.reservations.bookings.is_empty() && pass.memory.request_verdicts.is_empty() {
        return;
    }
    let (inputs, slots) = (pass.inputs(), Slots::of(pass.inputs()));
    let reasons = snapshot::why_unplaced(inputs, plan).into_iter();
    let reasons: BTreeMap<_, _> = reasons.filter_map(|(pods, why)| Some((PodGroup::of(&pods.shape)?, why))).collect();
    let verdict = |request: &ProvisioningRequest| {
        let (group, booking) = (request.group(), booking(inputs, request)?);
        let why = reasons.get(&group).filter(|_| failed.contains(&group))?;
        let is_halfway = booking.pods.iter().any(|pods| slots.open.contains_key(&pods.shape.key));
        let lacks_room = || "the nodes that exist have too little room for its pods".to_owned();
        Some(match (request.class, never.get(&group)) {
            (ProvisioningClass::CheckCapacity { retries: true }, _) => Observed::NotProvisioned(lacks_room()),
            (ProvisioningClass::CheckCapacity { retries: false }, _) => Observed::Failed(NOT_FOUND, lacks_room()),
            _ if is_halfway => Observed::Failed(NOT_FOUND, format!("some of its nodes could not be had: {why}")),
            (_, Some(why)) => Observed::Failed(NOT_FOUND, format!("no pool could ever meet it: {why}")),
            (_, None) => Observed::NotProvisioned(why.clone()),
        })
    };
    let verdicts = inputs.store.requests.active().filter_map(|StoredRequest { request, .. }| {
        let earlier = inputs.memory.request_verdicts.get(&request.uid).filter(|it| matches!(it, Observed::Failed(..)));
        Some((request.uid.clone(), earlier.cloned().or_else(|| verdict(request))?))
    });
    pass.memory.request_verdicts = verdicts.collect::<BTreeMap<_, _>>().into();
    pass.wake(Task::Requests);
}

fn observe(inputs @ Inputs { store, memory, now, .. }: Inputs, stored: &StoredRequest, slots: &Slots) -> Observed {
    let (request, booking) = (&stored.request, booking(inputs, &stored.request));
    let age = now.duration_since(request.created_at);
    if let RequestProgress::Provisioned(at) = request.progress {
        return match booking {
            Some(booking) if slots.lacking(inputs, booking).awaited == 0 && are_bound(inputs, booking) => {
                Observed::BookingConsumed
            }
            _ if now.duration_since(at) >= BOOKING => Observed::BookingTimedOut,
            _ => Observed::Accepted,
        };
    }
    let waiting = match (booking, memory.request_verdicts.get(&request.uid)) {
        (_, Some(verdict)) => verdict.clone(),
        (Some(booking), None) => match slots.lacking(inputs, booking) {
            Lacking { unready: 0, .. } if are_bound(inputs, booking) => return Observed::Provisioned,
            Lacking { unplanned: 0, .. } => Observed::NotProvisioned("its nodes are starting".to_owned()),
            _ => Observed::Accepted,
        },
        (None, None) => match store.requests.pods(stored, &store.namespaces) {
            Err(UnknownPods::Invalid(why)) => Observed::Failed(INVALID, why),
            Err(UnknownPods::MissingTemplate(_)) if store.watches.is_unlisted(Kind::PodTemplate) => {
                Observed::NotProvisioned("Tenon's role may not list PodTemplates".to_owned())
            }
            Err(UnknownPods::MissingTemplate(name)) if age > TEMPLATE_WAIT => {
                Observed::Failed(INVALID, format!("PodTemplate {name} does not exist"))
            }
            _ => Observed::Accepted,
        },
    };
    let too_late = |why: Option<String>| {
        let sentence = format!("it was not met within {:#}", request.valid_for);
        Observed::Failed("Expired", [sentence].into_iter().chain(why).join(": "))
    };
    match waiting {
        Observed::NotProvisioned(why) if age > request.valid_for => too_late(Some(why)),
        Observed::Accepted if age > request.valid_for => too_late(None),
        waiting => waiting,
    }
}

fn booking<'a>(inputs: Inputs<'a>, request: &ProvisioningRequest) -> Option<&'a Booking> {
    inputs.reservations.bookings.get(&namespaced(&request.namespace, &request.name))
}

/// Whether none of the consumers that have come still waits for a node.
fn are_bound(Inputs { store, .. }: Inputs, booking: &Booking) -> bool {
    !booking.consumers.iter().filter_map(|uid| store.pods.get(uid)).any(Reservations::awaits_binding)
}

/// How many slots each booked shape has.
#[derive(Default)]
struct Slots {
    open: BTreeMap<ShapeKey, u32>,
    /// Those on nodes that would take the pods now.
    ready: BTreeMap<ShapeKey, u32>,
}

/// Counts of a booking's pods.
#[derive(Default)]
struct Lacking {
    /// Those whose consumer has not come.
    awaited: u32,
    /// Those of them that have no slot.
    unplanned: u32,
    /// Those of them that have no slot on a ready node.
    unready: u32,
}

impl Slots {
    fn of(Inputs { store, reservations, .. }: Inputs) -> Self {
        let mut slots = Self::default();
        for (_, info) in reservations.nodes.reserved().take_while(|_| !reservations.bookings.is_empty()) {
            for booked in info.open_slots.iter().filter(|it| it.shape.is_booked()) {
                *slots.open.entry(booked.shape.key).or_default() += booked.count;
                let has_devices = |node: &Name| devices::are_free_for(store, node, &booked.shape);
                let is_ready = info.takes_now(&booked.shape) && info.node.node_name.as_ref().is_some_and(has_devices);
                *slots.ready.entry(booked.shape.key).or_default() += booked.count * u32::from(is_ready);
            }
        }
        slots
    }

    fn lacking(&self, inputs: Inputs, booking: &Booking) -> Lacking {
        let mut lacking = Lacking::default();
        for key in booking.pods.iter().map(|pods| pods.shape.key) {
            let awaited = inputs.reservations.bookings.awaited(key);
            let beyond =
                |slots: &BTreeMap<ShapeKey, u32>| awaited.saturating_sub(slots.get(&key).copied().unwrap_or(0));
            lacking.awaited += awaited;
            lacking.unplanned += beyond(&self.open);
            lacking.unready += beyond(&self.ready);
        }
        lacking
    }
}
