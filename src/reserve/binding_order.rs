//! Some plans work only in one order of binding. A pod's spread may count the pods of other workloads, and once those
//! are bound, the zone of its slot may have too many. Such other pods wait until it is bound. So do pods without a slot
//! that would keep it out of its zone by anti-affinity.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::chain;

use super::{NodeInfo, Reservations};
use crate::model::{HostId, LabelSource, Name, Namespaces, PodSet, Shape, Spread, keys};
use crate::rules::{self, pod_affinity, spread};

/// A pod's shape, and the node on which it has a slot.
type Slot<'a> = (&'a Shape, &'a NodeInfo);

impl Reservations {
    /// The shapes of the unbound pods whose spread a pod of this shape could spoil.
    pub fn shapes_that_count(&self, shape: &Shape) -> Vec<&Arc<Shape>> {
        let unbound = self.unbound.by_shape().map(|(other, ..)| other);
        unbound.filter(|other| spreads_over(other, shape).next().is_some()).collect()
    }

    /// The slots of at least this priority that a pod of this shape could spoil, each with the topology key by which it
    /// could. The pod is about to go where it has no slot, so no plan has allowed for it.
    pub fn slots_at_risk<'a>(
        &'a self,
        shape: &'a Shape,
        priority: i32,
        namespaces: &Namespaces,
    ) -> Vec<(&'a Name, &'a NodeInfo)> {
        let repelling = |pod: &'a Shape, other: &'a Shape| rules::repelling_keys(pod, other, namespaces);
        let unbound = self.unbound.by_shape().map(|(other, ..)| &**other);
        let at_risk = unbound.filter(|other| other.key != shape.key && other.priority >= priority).flat_map(|other| {
            let by_hostname = other.spread.iter().filter(|it| {
                it.required
                    && it.topology_key == keys::HOSTNAME
                    && spread::selects(&it.selector, &other.namespace, shape)
            });
            let spreads = spreads_over(other, shape).chain(by_hostname).map(|it| &it.topology_key);
            let keys = chain!(repelling(shape, other), repelling(other, shape), spreads);
            keys.flat_map(|key| self.nodes.with_slots_for(other.key).map(move |(_, info)| (key, info)))
        });
        at_risk.collect()
    }

    /// A slot of the pod's own shape that no other pod of it could take, were this one bound to that node.
    pub fn slot_forfeited_on(&self, info: &NodeInfo, shape: &Shape, namespaces: &Namespaces) -> Option<&HostId> {
        let mut terms = shape.anti_affinity.iter().filter(|term| pod_affinity::selects(term, shape, namespaces));
        terms.find_map(|term| {
            let domain = info.node.label(&term.topology_key)?;
            let mut slots = self.nodes.with_slots_for(shape.key);
            slots.find(|(_, other)| other.node.label(&term.topology_key) == Some(domain)).map(|(host, _)| host)
        })
    }

    /// Whether filling the first slot now would shut a pod out of the second. If each would do that to the other, one
    /// of the two shapes always goes first.
    pub fn must_wait_for(&self, own @ (shape, _): Slot, theirs @ (other, _): Slot) -> bool {
        let goes_first = (shape.priority, shape.key) > (other.priority, other.key);
        self.shuts_out(own, theirs) && !(goes_first && self.shuts_out(theirs, own))
    }

    /// Whether binding `first` now would keep a pod of `second` from its slot, even once the other domains have all
    /// their pods, although it could bind otherwise.
    fn shuts_out<'a>(&'a self, (first, first_node): Slot<'a>, (second, second_node): Slot<'a>) -> bool {
        spreads_over(second, first).any(|constraint| {
            let included = spread::included_nodes(second, constraint);
            let domain_of =
                |info: &'a NodeInfo| info.node.label(&constraint.topology_key).filter(|_| included.admits(&info.node));
            let Some(domain) = domain_of(first_node).filter(|it| Some(*it) == domain_of(second_node)) else {
                return false;
            };
            let selects = |shape: &Shape| spread::selects(&constraint.selector, &second.namespace, shape);
            let count = |pods: &PodSet| if selects(&pods.shape) { pods.count } else { 0 };
            let (mut bound, mut slots, mut elsewhere) = (0, 0, BTreeMap::<_, u32>::new());
            for (info, other) in self.nodes.all().filter_map(|(_, info)| Some((info, domain_of(info)?))) {
                if other == domain {
                    bound += info.bound.staying.iter().chain(info.assumed.iter()).map(count).sum::<u32>();
                    slots += info.open_slots.count(second.key);
                } else {
                    *elsewhere.entry(other).or_default() += info.present_and_awaited().map(count).sum::<u32>();
                }
            }
            let minimum = spread::global_minimum(elsewhere.into_values().chain([u32::MAX]), constraint.min_domains);
            let (most, each) = (minimum.saturating_add(constraint.max_skew), u32::from(selects(second)));
            bound + each <= most && bound + 1 + each * slots > most
        })
    }
}

/// The required spreads of `shape` that count the pods of `other`, and that do not bind those too. Spread by hostname is
/// planned so that it holds in any order.
pub(super) fn spreads_over<'a>(shape: &'a Shape, other: &'a Shape) -> impl Iterator<Item = &'a Spread> {
    shape.spread.iter().filter(move |it| {
        it.required
            && it.topology_key != keys::HOSTNAME
            && spread::selects(&it.selector, &shape.namespace, other)
            && !(other.spread.contains(it) && other.node_terms == shape.node_terms)
    })
}
