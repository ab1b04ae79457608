//! When a reservation ends.
//!
//! It ends when it is filled, or when the watch shows that it has failed: the scheduler has found no node for such a
//! pod although this one was there, and has passed the slots over for [`SLOT_IDLE_LIMIT`]. A scheduler that is only slow
//! shows neither. One that gives no verdict and binds nothing is waited for [`SCHEDULER_RETRY`] longer.
//!
//! A node that does not work yet, be it this one or another of the pods' group, or pods that are still to be evicted
//! or are only booked, excuse the slots for as long as that lasts. An undeclared taint, or a spread whose other nodes
//! still boot, excuses them for [`SCHEDULER_RETRY`].

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::binding_order::spreads_over;
use super::bindings::Bindings;
use super::node_info::NodeReservation;
use super::rescheduling::PodsToReschedule;
use super::{NodeInfo, Reservations, UnboundPods};
use crate::model::timing::{RESERVATION_LIFETIME, SCHEDULER_RETRY, SLOT_IDLE_LIMIT};
use crate::model::{HostId, PodGroup, PodSet, Shape, Taint};
use crate::rules;

/// How long a host counts as awaited between an evicted pod and its successor.
const SUCCESSOR_WAIT: SignedDuration = SignedDuration::from_secs(5);
/// How long plans keep a shape off a node where the scheduler left its slots unused.
const BARRED_FOR: SignedDuration = SCHEDULER_RETRY;
/// A taint that lasts less than this is not worth a warning.
const TAINT_GRACE: SignedDuration = SignedDuration::from_secs(5);
/// The scheduler sees that a node works, and may give its verdict, this long before Tenon has marked it initialized.
const VERDICT_LEAD: SignedDuration = SignedDuration::from_secs(10);
/// A new node's storage drivers start only once it is Ready, and until then it takes no pod with a volume.
const STORAGE_DRIVER_WAIT: SignedDuration = SignedDuration::from_mins(3);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The host's open slots have changed for want of pods, or its reservation is over.
    Changed(HostId),
    /// The scheduler left these slots unused, and their pods will be planned elsewhere.
    Expired(HostId, Vec<PodSet>),
    /// A taint that no plan knew of keeps the reserved pods away.
    Blocked(HostId, Taint),
}

/// What one sweep knows of the whole cluster.
pub(super) struct Expiry {
    now: Timestamp,
    unbound: UnboundPods,
    bindings: Bindings,
    to_reschedule: Arc<PodsToReschedule>,
    last_rescheduling: Timestamp,
    /// Whether any host with open slots does not work yet.
    has_booting_slots: bool,
    /// The shapes of such slots that have a spread.
    booting_spreads: Vec<Arc<Shape>>,
    /// The groups of such slots. A gang scheduler binds none of a group's pods until the last of its nodes works.
    booting_groups: BTreeSet<PodGroup>,
}

impl Expiry {
    pub fn at(reservations: &Reservations, now: Timestamp) -> Self {
        let booting = reservations.nodes.reserved().filter(|(_, info)| !info.node.working);
        let booting = booting.flat_map(|(_, info)| info.open_slots.iter()).map(|slots| &slots.shape).collect_vec();
        let with_spread = booting.iter().filter(|shape| !shape.spread.is_empty()).unique_by(|shape| shape.key);
        Self {
            now,
            unbound: reservations.unbound.clone(),
            bindings: reservations.bindings.clone(),
            to_reschedule: reservations.to_reschedule.clone(),
            last_rescheduling: reservations.last_rescheduling,
            has_booting_slots: !booting.is_empty(),
            booting_spreads: with_spread.map(|shape| Arc::clone(shape)).collect(),
            booting_groups: booting.iter().filter_map(|shape| PodGroup::of(shape)).collect(),
        }
    }

    pub fn update(&self, id: &HostId, info: &mut NodeInfo) -> Option<Notice> {
        info.barred.retain(|_, until| *until > self.now);
        let slots = || info.open_slots.iter().map(|slots| &slots.shape);
        let taint = slots().find_map(|shape| rules::untolerated(shape, &info.node.taints)).cloned();
        let awaits_creation = slots()
            .any(|shape| self.to_reschedule.all.count(shape.key) > 0 || shape.is_booked() && info.takes_now(shape));
        let is_booting = |shape: &Shape| PodGroup::of(shape).is_some_and(|it| self.booting_groups.contains(&it));
        let awaits_group = info.node.working && slots().any(|shape| is_booting(shape));
        // Matching selectors takes long, so that is done only as the excuse runs out.
        let is_due = info.reservation.as_ref().is_some_and(|it| self.age(it.excused_at) > SLOT_IDLE_LIMIT / 2);
        let is_counted = |shape: &Shape| self.booting_spreads.iter().any(|it| spreads_over(it, shape).next().is_some());
        let awaits_other_nodes = self.has_booting_slots
            && slots().any(|shape| !shape.topology_keys().is_empty() || is_due && is_counted(shape));

        let reservation = info.reservation.as_mut()?;
        if !info.node.working || awaits_creation || awaits_group {
            (reservation.usable_since, reservation.excused_at) = (self.now, self.now);
        } else if (taint.is_some() || awaits_other_nodes) && self.age(reservation.usable_since) < SCHEDULER_RETRY {
            reservation.excused_at = self.now;
        }
        if !info.node.working || awaits_group {
            reservation.booted_at = Some(self.now);
        }
        // Pods that are late, or their group's late node, are not the scheduler's fault, and would get the same room again.
        if (awaits_creation || awaits_group) && self.age(reservation.since) > RESERVATION_LIFETIME / 2 {
            reservation.since = self.now;
            return Some(Notice::Changed(id.clone()));
        }
        let is_filled = reservation.targets.iter().all(|(key, target)| info.bound.staying.count(*key) >= *target);
        let is_unused = self.age(reservation.excused_at) > SLOT_IDLE_LIMIT
            && slots().all(|shape| self.has_failed(reservation, shape, taint.is_some()));
        if is_filled || is_unused || self.age(reservation.since) > RESERVATION_LIFETIME {
            return Some(self.end(id, info));
        }
        if let Some(taint) = taint
            && !reservation.taint_reported
            && self.age(reservation.usable_since) > TAINT_GRACE
        {
            reservation.taint_reported = true;
            return Some(Notice::Blocked(id.clone(), taint));
        }
        self.track_awaited(&mut reservation.awaited_at, !info.open_slots.is_empty())
            .then(|| Notice::Changed(id.clone()))
    }

    /// Whether the scheduler has shown that it will not put such pods into their slots.
    fn has_failed(&self, reservation: &NodeReservation, shape: &Shape, is_tainted: bool) -> bool {
        let is_recent =
            |at: Timestamp| reservation.booted_at.is_none_or(|booted| booted.duration_since(at) < VERDICT_LEAD);
        let limit = if !is_tainted && !self.unbound.refused_at(shape.key).is_some_and(is_recent) {
            // A verdict in the same words as the last is not written, so silence may be a refusal too.
            SCHEDULER_RETRY + SLOT_IDLE_LIMIT
        } else if reservation.booted_at.is_some() && !shape.volume_claims.is_empty() {
            STORAGE_DRIVER_WAIT
        } else {
            SLOT_IDLE_LIMIT
        };
        self.bindings.passed_over_for(&shape.scheduler, reservation.excused_at, self.now) > limit
    }

    fn end(&self, id: &HostId, info: &mut NodeInfo) -> Notice {
        info.reservation = None;
        info.barred.extend(info.open_slots.iter().map(|slots| (slots.shape.key, self.now + BARRED_FOR)));
        if info.open_slots.is_empty() {
            Notice::Changed(id.clone())
        } else {
            Notice::Expired(id.clone(), info.open_slots.to_vec())
        }
    }

    /// Returns whether the host has begun or ceased to be awaited.
    fn track_awaited(&self, awaited_at: &mut Option<Timestamp>, has_open_slots: bool) -> bool {
        if has_open_slots {
            return awaited_at.replace(self.now).is_none();
        }
        awaited_at.take_if(|at| *at > self.last_rescheduling || self.age(*at) > SUCCESSOR_WAIT).is_some()
    }

    fn age(&self, since: Timestamp) -> SignedDuration {
        self.now.duration_since(since)
    }
}
