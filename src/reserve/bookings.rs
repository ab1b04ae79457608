//! The room that ProvisioningRequests have booked.
//!
//! A booking counts as pods that wait for room, so they are planned for and get slots like any others. Each consumer
//! that comes takes the place of one such pod, and inherits its slot.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};

use super::{PodCounts, Reservations};
use crate::model::{Name, Pod, PodSet, Scheduling, Shape, ShapeKey};

#[derive(Clone, Debug, Default)]
pub struct Bookings {
    /// By the request's namespace and name, with a slash between them.
    by_request: BTreeMap<Name, Booking>,
    /// The booked pods of all requests whose consumers have not come.
    pub(super) awaited: PodCounts,
}

#[derive(Clone, Debug)]
pub struct Booking {
    pub pods: Vec<PodSet>,
    /// The UIDs of the pods that have taken the place of a booked one.
    pub consumers: BTreeSet<Name>,
}

impl Bookings {
    pub fn get(&self, request: &str) -> Option<&Booking> {
        self.by_request.get(request)
    }

    pub fn is_empty(&self) -> bool {
        self.by_request.is_empty()
    }

    /// How many booked pods of this shape no consumer has come for.
    pub fn awaited(&self, key: ShapeKey) -> u32 {
        self.awaited.count(key)
    }

    /// The request's key and the booked shape whose place the pod can take, if it is a consumer that has taken none.
    fn place_for(&self, pod: &Pod) -> Option<(Name, &PodSet)> {
        let request = Name::from(format!("{}/{}", pod.shape.namespace, pod.shape.consumes.as_ref()?));
        let booking = self.get(&request).filter(|it| !it.consumers.contains(&pod.uid))?;
        let open = booking.pods.iter().filter(|booked| self.awaited(booked.shape.key) > 0);
        Some((request, open.max_by_key(|booked| likeness(&booked.shape, &pod.shape))?))
    }
}

/// A consumer does not say which of the request's pod sets it belongs to, and admission may have added to its requests.
fn likeness(booked: &Shape, consumer: &Shape) -> impl Ord + use<> {
    (
        booked.resource_claims == consumer.resource_claims,
        booked.requests == consumer.requests,
        booked.labels.iter().all(|(key, value)| consumer.labels.get(key) == Some(value)),
        booked.node_terms == consumer.node_terms,
        booked.requests.fits_in(&consumer.requests).then(|| booked.requests.clone()),
    )
}

impl Reservations {
    /// Books room for these pods in place of what the request had. With none, its booking ends. Returns whether that
    /// is a change, after which the caller has to tell of the consumers that exist.
    pub fn set_booking(&mut self, request: &Name, pods: Vec<PodSet>) -> bool {
        if self.bookings.get(request).map_or(pods.is_empty(), |booking| booking.pods == pods) {
            return false;
        }
        let Bookings { by_request, awaited } = &mut *self.bookings;
        let old = by_request.remove(request).map(|booking| booking.pods).unwrap_or_default();
        old.iter().for_each(|pods| awaited.remove(&pods.shape, pods.count));
        pods.iter().for_each(|pods| awaited.add(&pods.shape, pods.count));
        let keys = chain(&old, &pods).map(|pods| pods.shape.key).collect_vec();
        by_request.extend((!pods.is_empty()).then(|| (request.clone(), Booking { pods, consumers: BTreeSet::new() })));
        let hosts = self.nodes.reserved().filter(|(_, info)| keys.iter().any(|key| info.unfilled(*key) > 0));
        hosts.map(|(id, _)| id.clone()).collect_vec().iter().for_each(|id| self.edit(id, |_| ()));
        true
    }

    /// Lets the pod take the place of a booked one, if it consumes a request that has any left.
    pub fn note_consumer(&mut self, pod: &Pod) {
        let place = self.bookings.place_for(pod).filter(|_| pod.scheduling != Scheduling::Gated);
        let Some((request, booked)) = place.map(|(request, booked)| (request, booked.shape.clone())) else { return };
        let Bookings { by_request, awaited } = &mut *self.bookings;
        by_request.entry(request).and_modify(|booking| _ = booking.consumers.insert(pod.uid.clone()));
        awaited.remove(&booked, 1);
        if Self::awaits_binding(pod) {
            self.hand_down_slot(booked.key, pod);
        }
    }
}
