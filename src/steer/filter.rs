//! The answer to `filter`.
//!
//! The extender never learns which of the nodes that it passes the scheduler picks. So an answer that touches a node
//! with reserved room is that node alone, and Tenon can assume the pod there. In order, a pod gets:
//!
//! 1. a slot of its shape, once the pods that must be bound before it are;
//! 2. every node on which nothing is reserved, unless that would break a spread that its own slots are part of;
//! 3. the fullest node that has room to spare beside its reservation;
//! 4. nothing, with a reason for each node.
//!
//! `select` narrows the second answer to one node.

use std::cell::LazyCell;
use std::collections::BinaryHeap;
use std::iter;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::planned_spread::{Hosts, PlannedSpread, is_planned_within};
use super::prioritize::fullness_with;
use crate::model::timing::SCHEDULER_RETRY;
use crate::model::{HostId, Namespaces, Shape};
use crate::reserve::{DisruptionPhase, NodeInfo, NodeKey, NodeSummary, Reservations};
use crate::rules;

/// How long a pod waits for its own slot before it takes the room of a lower priority. Nodes of one plan boot moments
/// apart, and a pod that is displaced from the first would need yet another.
const WAIT_FOR_OWN_SLOT: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verdict<'a> {
    pub passed: Vec<&'a str>,
    /// The nodes that did not pass. Filled only when nothing passed, since only then does the scheduler show reasons.
    pub refused: Vec<(&'a str, Refusal)>,
}

impl<'a> Verdict<'a> {
    pub fn pass(passed: Vec<&'a str>) -> Self {
        Self { passed, refused: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Leaving,
    Reserved,
    OffPlan,
    Undecided,
    OutOfTurn,
    Spot,
}

impl Refusal {
    /// Constant, because the scheduler retries at once whenever a pod's reasons change. Free of `%`, because it
    /// uses them as format strings.
    pub fn message(self) -> &'static str {
        match self {
            Self::Leaving => "node(s) are about to be removed by Tenon",
            Self::Reserved => "node(s) have their room reserved for other pods by Tenon",
            Self::OffPlan => "node(s) would break the spread that Tenon is launching a node for",
            Self::Undecided => "node(s) wait for Tenon to see which evicted pod this one replaces",
            Self::OutOfTurn => "node(s) wait for another pod, which this one would shut out, to be bound first",
            Self::Spot => "node(s) are spot, and the workload has too few pods on other nodes",
        }
    }
}

pub struct Choice<'a> {
    pub verdict: Verdict<'a>,
    /// The host, if the pod is sent to just one.
    pub host: Option<HostId>,
    /// The host whose slot the pod gives up for that.
    pub swapped_from: Option<HostId>,
}

impl<'a> Choice<'a> {
    fn of_scheduler(verdict: Verdict<'a>) -> Self {
        Self { verdict, host: None, swapped_from: None }
    }

    fn refusing(offered: &[Offered<'a, '_>], why: Refusal) -> Self {
        Self::of_scheduler(Verdict {
            passed: Vec::new(),
            refused: offered.iter().map(|(name, _)| (*name, why)).collect(),
        })
    }

    fn only(name: &'a str, host: &HostId, swapped_from: Option<&HostId>) -> Self {
        Self { verdict: Verdict::pass(vec![name]), host: Some(host.clone()), swapped_from: swapped_from.cloned() }
    }
}

/// A node that the scheduler offers, with its summary if Tenon knows the node.
type Offered<'n, 'a> = (&'n str, Option<&'a NodeSummary>);
type Slot<'n, 'a> = (&'n str, (&'a HostId, &'a NodeInfo));

/// One pod that asks for a node.
pub(super) struct Filter<'a> {
    pub reservations: &'a Reservations,
    pub shape: &'a Shape,
    pub uid: &'a str,
    pub namespaces: &'a Namespaces,
    pub avoids_spot: bool,
    pub now: Timestamp,
}

impl<'a> Filter<'a> {
    pub fn choose<'n>(&self, offered: &[&'n str]) -> Choice<'n> {
        let summary = |name: &&'n str| (*name, self.reservations.nodes.summary(NodeKey::of(name)));
        let mut offered: Vec<Offered> = offered.iter().map(summary).collect();
        let spot: Vec<_> =
            offered.extract_if(.., |(_, it)| self.avoids_spot && it.is_some_and(|it| it.is_spot)).collect();
        let groups = PlannedSpread::of_followers(self.reservations, self.shape, self.namespaces, self.now);
        let leads_astray = |name| {
            let info = self.reservations.nodes.named(name).map(|(_, info)| info);
            info.is_some_and(|info| groups.iter().any(|group| group.slot_beside(info).is_none()))
        };
        let astray: Vec<_> = offered.extract_if(.., |(name, _)| !groups.is_empty() && leads_astray(name)).collect();
        let mut slots = self.slots_among(&offered).peekable();
        if slots.peek().is_some() {
            return self.first_in_turn(slots, &offered);
        }

        // The pod is woken as soon as the watch has caught up with the scheduler.
        if self.reservations.may_be_early_successor(self.shape, self.uid) {
            return Choice::refusing(&offered, Refusal::Undecided);
        }

        let own_slots = self.slots_elsewhere();
        let is_recent = |info: &NodeInfo| is_planned_within(info, WAIT_FOR_OWN_SLOT, self.now);
        // Of pods that depend on one another's places, only as many as have slots may be able to run at all.
        let has_room_coming = own_slots.iter().any(|(_, info)| is_recent(info))
            || self.reservations.nodes.with_slots_for(self.shape.key).any(|(_, info)| is_recent(info))
                && !self.shape.topology_keys().is_empty();
        let priority = if has_room_coming { i32::MIN } else { self.shape.priority };
        let untimely = self.take_those_that_spoil_a_slot(&mut offered, priority);
        let spread = PlannedSpread::new(self.reservations, self.shape, own_slots, self.namespaces, self.now);
        if spread.is_none() {
            let unreserved = offered.iter().filter(|(_, summary)| summary.is_none_or(|it| it.is_open_to_all));
            let passed: Vec<_> = unreserved.map(|(name, _)| *name).collect();
            if !passed.is_empty() {
                return Choice::of_scheduler(Verdict::pass(passed));
            }
        }

        let mut choice = self.spare_room_among(&offered, priority, spread.as_ref());
        if choice.verdict.passed.is_empty() {
            choice.verdict.refused.extend(spot.into_iter().map(|(name, _)| (name, Refusal::Spot)));
            choice.verdict.refused.extend(astray.into_iter().map(|(name, _)| (name, Refusal::OffPlan)));
            choice.verdict.refused.extend(untimely.into_iter().map(|(name, _)| (name, Refusal::OutOfTurn)));
        }
        choice
    }

    /// Takes out the nodes from which the pod, which has no slot on them, could shut another out of its own.
    fn take_those_that_spoil_a_slot<'n>(
        &self,
        offered: &mut Vec<Offered<'n, 'a>>,
        priority: i32,
    ) -> Vec<Offered<'n, 'a>> {
        let at_risk = self.reservations.slots_at_risk(self.shape, priority, self.namespaces).into_iter();
        let recent = at_risk.filter(|(_, info)| is_planned_within(info, SCHEDULER_RETRY, self.now));
        let domains = recent.filter_map(|(key, info)| info.node.labels.get_key_value(key)).unique().collect_vec();
        let spoils = |name: &str| {
            let labels = self.reservations.nodes.named(name).map(|(_, info)| &info.node.labels);
            labels.is_some_and(|labels| domains.iter().any(|(key, value)| labels.get(*key) == Some(value)))
        };
        offered.extract_if(.., |(name, _)| !domains.is_empty() && spoils(name)).collect()
    }

    /// The pod's slots, best first.
    fn slots_among<'n>(&self, offered: &[Offered<'n, 'a>]) -> impl Iterator<Item = Slot<'n, 'a>> + use<'n, 'a> {
        let Shape { key, .. } = *self.shape;
        let reserved = offered.iter().filter(|(_, summary)| summary.is_some_and(|it| it.may_have_slots));
        let reserved = reserved.filter_map(|(name, _)| Some((*name, self.reservations.nodes.named(name)?)));
        let with_slot = reserved.filter(|(_, (_, info))| info.has_slot(self.shape));
        with_slot.sorted_unstable_by_key(|(_, (id, info))| (info.slot_rank(key), *id))
    }

    /// The first of the slots that the pod can take without shutting another pod out of its own.
    fn first_in_turn<'n>(
        &self,
        mut slots: impl Iterator<Item = Slot<'n, 'a>>,
        offered: &[Offered<'n, 'a>],
    ) -> Choice<'n> {
        let reservations = self.reservations;
        let their_slots = reservations
            .shapes_that_count(self.shape)
            .into_iter()
            .flat_map(|other| reservations.nodes.with_slots_for(other.key).map(move |(_, info)| (&**other, info)));
        let their_slots =
            their_slots.filter(|(_, info)| is_planned_within(info, SCHEDULER_RETRY, self.now)).collect_vec();
        let is_in_turn =
            |info| !their_slots.iter().any(|theirs| reservations.must_wait_for((self.shape, info), *theirs));
        match slots.find(|(_, (_, info))| is_in_turn(info)) {
            Some((name, (host, _))) => Choice::only(name, host, None),
            None => Choice::refusing(offered, Refusal::OutOfTurn),
        }
    }

    /// The hosts that the plan meant for this pod, none of which the scheduler has offered.
    fn slots_elsewhere(&self) -> Hosts<'a> {
        let Self { reservations, shape, uid, namespaces, .. } = *self;
        let own: Hosts = reservations.nodes.with_slots_for(shape.key).collect();
        let pods = reservations.unassumed(shape.key) + u32::from(!reservations.unbound.contains(shape.key, uid));
        // With more pods than slots, the others fill them all without this one.
        if !own.is_empty() && pods <= own.iter().map(|(_, info)| info.open_slots.count(shape.key)).sum() {
            return own;
        }
        // The first of some pods that want one another may go anywhere, and the rest must follow. So one without a
        // slot keeps to where the others have theirs.
        let is_wanted = |other: &Shape| rules::daemons::attracts(other, shape, namespaces);
        if shape.affinity.is_empty() || !is_wanted(shape) {
            return Vec::new();
        }
        let reserved = reservations.nodes.reserved();
        reserved.filter(|(_, info)| info.open_slots.iter().any(|slots| is_wanted(&slots.shape))).collect()
    }

    /// The fullest node that may take the pod without a slot, or else why each may not.
    fn spare_room_among<'n>(
        &self,
        offered: &[Offered<'n, 'a>],
        priority: i32,
        spread: Option<&PlannedSpread>,
    ) -> Choice<'n> {
        let nodes = &self.reservations.nodes;
        let has_usable_slot = LazyCell::new(|| nodes.with_slots_for(self.shape.key).any(|(_, info)| info.node.working));
        let refusal = |info: &NodeInfo| {
            if !info.node.open || info.node.disruption != DisruptionPhase::Undisrupted && *has_usable_slot {
                Some(Refusal::Leaving)
            } else if info.is_reserved() && !info.can_spare(self.shape, priority, self.namespaces) {
                Some(Refusal::Reserved)
            } else if spread.is_some_and(|spread| spread.slot_beside(info).is_none()) {
                Some(Refusal::OffPlan)
            } else {
                None
            }
        };
        let fullness = fullness_with(nodes, self.shape);
        let known = offered.iter().filter_map(|(name, summary)| Some((*name, (*summary)?)));
        let mut ranked: BinaryHeap<_> = known
            .map(|(name, it)| ((it.is_undisrupted, !it.is_deletion_candidate), fullness(name, it), name))
            .collect();
        let mut best_first = iter::from_fn(|| ranked.pop()).filter_map(|(.., name)| Some((name, nodes.named(name)?)));
        if let Some((name, (id, info))) = best_first.find(|(_, (_, info))| refusal(info).is_none()) {
            let forfeited = || self.reservations.slot_forfeited_on(info, self.shape, self.namespaces);
            return Choice::only(name, id, spread.and_then(|spread| spread.slot_beside(info)).or_else(forfeited));
        }
        let reason = |name| nodes.named(name).and_then(|(_, info)| refusal(info)).unwrap_or(Refusal::OffPlan);
        let refused = offered.iter().map(|(name, _)| (*name, reason(name))).collect();
        Choice::of_scheduler(Verdict { passed: Vec::new(), refused })
    }
}
