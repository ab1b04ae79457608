//! The topology domains that a plan has chosen for a pod, from which the extender must not let it or others stray.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::model::timing::SCHEDULER_RETRY;
use crate::model::{HostId, LabelSource, Name, Namespaces, Shape};
use crate::reserve::{NodeInfo, Reservations};
use crate::rules::daemons::attracts;

pub type Hosts<'a> = Vec<(&'a HostId, &'a NodeInfo)>;

pub fn is_planned_within(info: &NodeInfo, period: SignedDuration, now: Timestamp) -> bool {
    info.reservation.as_ref().is_some_and(|reservation| now.duration_since(reservation.since) < period)
}

/// The topology domains in which a plan has put a pod's slots.
pub struct PlannedSpread<'a> {
    keys: BTreeSet<&'a Name>,
    slots: Hosts<'a>,
}

impl<'a> PlannedSpread<'a> {
    /// A pod stays true to its slots' domains while some of them are on a booting node. Those are the domains of its own
    /// rules, and of the affinity of the pods that are planned to follow it there.
    pub fn new(
        reservations: &'a Reservations,
        shape: &'a Shape,
        slots: Hosts<'a>,
        namespaces: &Namespaces,
        now: Timestamp,
    ) -> Option<Self> {
        let is_booting = |info: &NodeInfo| !info.node.working && is_planned_within(info, SCHEDULER_RETRY, now);
        if !slots.iter().any(|(_, info)| is_booting(info)) {
            return None;
        }
        let mut keys = shape.topology_keys();
        for (follower, ..) in reservations.unbound.by_shape().filter(|(other, ..)| attracts(shape, other, namespaces)) {
            let is_shared = |key: &&Name| {
                let mut theirs =
                    reservations.nodes.with_slots_for(follower.key).filter_map(|(_, it)| it.node.label(key));
                theirs.any(|domain| slots.iter().any(|(_, own)| own.node.label(key) == Some(domain)))
            };
            keys.extend(follower.affinity.iter().map(|term| &term.topology_key).filter(is_shared));
        }
        (!keys.is_empty()).then_some(Self { keys, slots })
    }

    /// The first of some pods that want one another may go anywhere, and a plan may count on that. Until one of them
    /// has its node, any other pod that they want would draw them all to its own domain. These are the places of all
    /// such pods that want one of this shape.
    pub fn of_followers(
        reservations: &'a Reservations,
        shape: &Shape,
        namespaces: &Namespaces,
        now: Timestamp,
    ) -> Vec<Self> {
        let would_follow = |other: &&Arc<Shape>| {
            !other.affinity.is_empty()
                && other.key != shape.key
                && !reservations.nodes.has_pods_of(other.key)
                && reservations.assumed.count(other.key) == 0
                && [shape, other].iter().all(|wanted| attracts(wanted, other, namespaces))
        };
        let planned = |follower: &'a Arc<Shape>| {
            let slots = reservations.nodes.with_slots_for(follower.key);
            let slots: Hosts = slots.filter(|(_, info)| is_planned_within(info, SCHEDULER_RETRY, now)).collect();
            let planned = Self { keys: follower.affinity.iter().map(|term| &term.topology_key).collect(), slots };
            // If the plan puts them beside a pod that they want and that needs no such start, they will follow that one.
            let leads = |it: &Shape| it.affinity != follower.affinity && attracts(it, follower, namespaces);
            let has_leader = reservations.nodes.all().any(|(_, info)| {
                planned.slot_beside(info).is_some() && info.present_and_awaited().any(|pods| leads(&pods.shape))
            });
            (!planned.slots.is_empty() && !has_leader).then_some(planned)
        };
        reservations.unbound.by_shape().map(|(shape, ..)| shape).filter(would_follow).filter_map(planned).collect()
    }

    /// A slot in the same domains as this node, which the pod can give up for it.
    pub fn slot_beside(&self, info: &NodeInfo) -> Option<&'a HostId> {
        let is_beside =
            |slot: &NodeInfo| self.keys.iter().all(|key| slot.node.labels.get(*key) == info.node.labels.get(*key));
        let beside = self.slots.iter().filter(|(_, slot)| is_beside(slot));
        beside.min_by_key(|(_, slot)| slot.node.working).map(|(id, _)| *id)
    }
}
