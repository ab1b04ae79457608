//! Some plans work only in one order of binding. A pod's spread may count the pods of other workloads, and once those
//! are bound, the zone of its slot may have too many. Such other pods wait until it is bound.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{NodeInfo, Reservations};
use crate::model::{LabelSource, PodSet, Shape, Spread, keys};
use crate::rules::spread;

/// A pod, and the node on which it has a slot.
#[derive(Clone, Copy)]
struct Slot<'a> {
    shape: &'a Shape,
    info: &'a NodeInfo,
}

impl Reservations {
    /// The shapes of the unbound pods whose spread a pod of this shape could spoil.
    pub fn shapes_that_count(&self, shape: &Shape) -> Vec<&Arc<Shape>> {
        let unbound = self.unbound.by_shape().map(|(other, ..)| other);
        unbound.filter(|other| spreads_over(other, shape).next().is_some()).collect()
    }

    /// Whether a pod would shut one of `other` out of a slot on `their_node` if it were bound to `node` now. If each
    /// would do that to the other, one of the two shapes always goes first.
    pub fn must_wait_for(&self, (shape, node): (&Shape, &NodeInfo), (other, their_node): (&Shape, &NodeInfo)) -> bool {
        let (own, theirs) = (Slot { shape, info: node }, Slot { shape: other, info: their_node });
        let goes_first = (shape.priority, shape.key) > (other.priority, other.key);
        self.shuts_out(own, theirs) && !(goes_first && self.shuts_out(theirs, own))
    }

    /// Whether binding `first` now would leave `second` unable to bind, both at once and when all slots are filled.
    fn shuts_out(&self, first: Slot, second: Slot) -> bool {
        spreads_over(second.shape, first.shape).any(|constraint| {
            let included = spread::included_nodes(second.shape, constraint);
            let domain_of = |info: &'_ NodeInfo| {
                info.node.label(&constraint.topology_key).filter(|_| included.admits(&info.node)).map(str::to_owned)
            };
            let Some(domain) = domain_of(first.info).filter(|it| Some(it) == domain_of(second.info).as_ref()) else {
                return false;
            };
            let selects = |shape: &Shape| spread::selects(&constraint.selector, &second.shape.namespace, shape);
            let count = |pods: &PodSet| if selects(&pods.shape) { pods.count } else { 0 };
            let mut counts = BTreeMap::<_, (u32, u32)>::from([(domain.clone(), (1, 0))]);
            for (info, domain) in self.nodes.all().filter_map(|(_, info)| Some((info, domain_of(info)?))) {
                let (at_once, in_the_end) = counts.entry(domain).or_default();
                *at_once += info.bound.staying.iter().chain(info.assumed.iter()).map(count).sum::<u32>();
                *in_the_end += info.present_and_awaited().map(count).sum::<u32>();
            }
            let most = |of: fn(&(u32, u32)) -> u32| {
                spread::global_minimum(counts.values().map(of), constraint.min_domains)
                    .saturating_add(constraint.max_skew)
            };
            let (at_once, in_the_end) = counts[&domain];
            at_once + u32::from(selects(second.shape)) > most(|it| it.0) && in_the_end > most(|it| it.1)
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
