//! A plan in the making. It obeys the rules and the limits at every step.

use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::context::Context;
use super::first_fit::filter_cache::FilterCache;
use super::offers::{Offer, OfferSet, Offers};
use crate::model::{Placement, PodSet};
use crate::plan::ledger::{Charges, Ledger};
use crate::rules::{Amounts, NodeCounts, Occupancy, TopologyCounts};

pub struct Draft<'a> {
    pub context: &'a Context<'a>,
    pub filter_cache: FilterCache<'a>,
    pub topology_counts: TopologyCounts<'a>,
    pub ledger: Ledger,
    /// How many pods of each of [`Context::pending`] have no place yet.
    pub waiting: Vec<u32>,
    /// What the plan adds to each of [`Context::open_hosts`].
    pub existing_nodes: Vec<ExistingNode>,
    pub nodes: Vec<NewNode>,
}

/// What the plan adds to a node that exists or is in flight.
pub struct ExistingNode {
    pub load: Amounts,
    pub occupancy: Occupancy,
    /// How many pods are added, by index into [`Context::pending`].
    pub pods: BTreeMap<usize, u32>,
}

/// A pending shape whose pool weight, domains and preferences are settled. Any of `offers` will do for its pods, so the
/// packer may move them between such nodes without asking the rules.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResolvedShape {
    pub pending: usize,
    pub node_counts: NodeCounts,
    pub offers: OfferSet,
}

/// A node to launch. It changes to a larger, more expensive offer as pods join.
pub struct NewNode {
    pub offer: usize,
    /// The offers that all the node's pods accept. Some may be too small for them.
    pub offers: FixedBitSet,
    pub load: Amounts,
    pub occupancy: Occupancy,
    pub pods: Vec<(Rc<ResolvedShape>, u32)>,
    /// An upper bound on the room of `offers`, to turn pods away quickly. It is computed once a pod has failed to fit.
    max_room: Option<Amounts>,
}

/// `count` more pods fit on a node if it is launched as `offer`.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub offer: usize,
    pub count: u32,
}

impl<'a> Draft<'a> {
    /// A draft with no pod placed. The domains of the `expected` offers count for spread from the start.
    pub fn new(context: &'a Context<'a>, expected: &[usize]) -> Self {
        let mut topology_counts = TopologyCounts::new(context.topology, &context.snapshot.hosts);
        expected.iter().for_each(|offer| topology_counts.expect(&context.offers[*offer].node));
        let existing = |(host, room): &(usize, Amounts)| ExistingNode {
            load: room.zeroed(),
            occupancy: context.topology.occupancy(&context.snapshot.hosts[*host]),
            pods: BTreeMap::new(),
        };
        Self {
            context,
            filter_cache: FilterCache::new(context),
            topology_counts,
            ledger: context.offers.ledger.clone(),
            waiting: context.pending.iter().map(|it| it.pods.count).collect(),
            existing_nodes: context.open_hosts.iter().map(existing).collect(),
            nodes: Vec::new(),
        }
    }

    /// How many pods of the shape an empty new node would hold, up to `wanted`.
    pub fn fit_alone(&self, resolved: &ResolvedShape, wanted: u32) -> Option<Fit> {
        let size = &self.context.pending[resolved.pending].pod_data.size;
        let wanted = Occupancy::default().room_for(&resolved.node_counts, wanted);
        let search = Search { size, load: &size.zeroed(), wanted, ledger: &self.ledger, paid: &Charges::new() };
        search.among(|| resolved.offers.ones(), self.context.offers)
    }

    /// How many pods of the shape can join one of the draft's new nodes, up to `wanted`.
    pub fn fit_on(&mut self, node: usize, resolved: &ResolvedShape, wanted: u32) -> Option<Fit> {
        let (node, offers) = (&mut self.nodes[node], self.context.offers);
        let size = &self.context.pending[resolved.pending].pod_data.size;
        if node.max_room.as_ref().is_some_and(|max_room| !size.fits_beside(&node.load, max_room))
            || node.offers.is_disjoint(&resolved.offers)
        {
            return None;
        }
        let wanted = node.occupancy.room_for(&resolved.node_counts, wanted);
        let search = Search { size, load: &node.load, wanted, ledger: &self.ledger, paid: &offers[node.offer].charges };
        let fit = search.among(|| node.offers.ones().filter(|offer| resolved.offers.contains(*offer)), offers);
        if fit.is_none() && wanted > 0 && node.max_room.is_none() {
            node.forget_outgrown(offers.all.len(), offers);
            node.max_room = Some(node.offers.ones().fold(size.zeroed(), |most, offer| most.upper(&offers[offer].room)));
        }
        fit
    }

    /// Adds pods to one of the draft's new nodes, or to a further one if `node` is `None`.
    pub fn add(&mut self, node: Option<usize>, resolved: &Rc<ResolvedShape>, fit: Fit) {
        let (offers, size) = (self.context.offers, &self.context.pending[resolved.pending].pod_data.size);
        let index = node.unwrap_or(self.nodes.len());
        match node {
            Some(node) => self.ledger.refund(&offers[self.nodes[node].offer].charges),
            None => self.nodes.push(NewNode::new(fit.offer, offers)),
        }
        self.ledger.pay(&offers[fit.offer].charges);
        let node = &mut self.nodes[index];
        node.offer = fit.offer;
        node.add(resolved, size, fit.count);
        node.forget_outgrown(fit.offer, offers);
    }

    pub fn placements(&self) -> Vec<Placement> {
        let used =
            self.context.open_hosts.iter().zip(&self.existing_nodes).filter(|(_, existing)| !existing.pods.is_empty());
        let placement = |((host, _), existing): (&(usize, Amounts), &ExistingNode)| Placement {
            host: self.context.snapshot.hosts[*host].id.clone(),
            pods: self.pod_sets(&existing.pods),
        };
        used.map(placement).collect()
    }

    pub fn pod_sets(&self, counts: &BTreeMap<usize, u32>) -> Vec<PodSet> {
        let shape = |pending: usize| self.context.pending[pending].pods.shape.clone();
        counts.iter().map(|(pending, count)| PodSet { shape: shape(*pending), count: *count }).collect()
    }
}

impl NewNode {
    pub fn new(offer: usize, offers: &Offers) -> Self {
        let mut all = FixedBitSet::with_capacity(offers.all.len());
        all.insert_range(..);
        let load = offers[offer].room.zeroed();
        Self { offer, offers: all, load, occupancy: Occupancy::default(), pods: Vec::new(), max_room: None }
    }

    pub fn add(&mut self, resolved: &Rc<ResolvedShape>, size: &Amounts, count: u32) {
        self.offers.intersect_with(&resolved.offers);
        self.load.add(size, count.into());
        self.occupancy.add(&resolved.node_counts, count);
        self.max_room = None;
        match self.pods.last_mut() {
            Some((last, total)) if last == resolved => *total += count,
            _ => self.pods.push((resolved.clone(), count)),
        }
    }

    /// Drops the offers before `end` that are too small, so that later searches skip them.
    fn forget_outgrown(&mut self, end: usize, offers: &Offers) {
        let outgrown = self.offers.ones().take_while(|offer| *offer < end);
        let outgrown: Vec<_> = outgrown.filter(|offer| !self.load.fits_in(&offers[*offer].room)).collect();
        outgrown.into_iter().for_each(|offer| self.offers.remove(offer));
    }
}

/// Looks for the offer that holds the most pods beside `load`, and of those the cheapest.
struct Search<'s> {
    size: &'s Amounts,
    load: &'s Amounts,
    wanted: u32,
    ledger: &'s Ledger,
    /// What the node draws on the ledger so far.
    paid: &'s Charges,
}

impl Search<'_> {
    fn among<I: Iterator<Item = usize>>(&self, candidates: impl Fn() -> I, offers: &Offers) -> Option<Fit> {
        let holds = |offer: &Offer| self.size.copies_beside(self.load, &offer.room, self.wanted);
        let mut most_within_min_values = BTreeMap::new();
        let mut best: Option<Fit> = None;
        for offer in candidates() {
            let found = best.map_or(0, |fit| fit.count);
            if found == self.wanted {
                break;
            }
            let mut count = holds(&offers[offer]);
            if count > found && offers.has_min_values(offer) {
                let most = most_within_min_values.entry((offers[offer].pool, offers[offer].node.chosen));
                count = count.min(*most.or_insert_with(|| offers.most_within_min_values(offer, candidates(), holds)));
            }
            if count > found && self.ledger.overdrawn(&offers[offer].charges, self.paid).is_none() {
                best = Some(Fit { offer, count });
            }
        }
        best
    }
}
