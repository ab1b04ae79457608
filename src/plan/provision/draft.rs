//! A plan in the making. It obeys the rules and the limits at every step.

use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::context::Context;
use super::first_fit::filter_cache::FilterCache;
use super::offers::{Offer, Offers};
use crate::model::{Placement, PodSet, Price, keys};
use crate::plan::ledger::{Charges, Ledger};
use crate::rules::{Amounts, NodeCounts, Occupancy, PodFilter, TopologyCounts};

pub struct Draft<'a> {
    pub context: &'a Context<'a>,
    pub filter_cache: FilterCache<'a>,
    pub topology_counts: TopologyCounts<'a>,
    pub ledger: Ledger,
    /// How many pods of each of [`Context::pending`] have no place yet.
    pub waiting: Vec<u32>,
    /// For each of them, whether first fit has tried it and left some of its pods over.
    pub was_left_over: Vec<bool>,
    /// The order in which first fit tries them.
    pub order: Vec<usize>,
    /// What the plan adds to each of [`Context::open_hosts`].
    pub existing_nodes: Vec<ExistingNode>,
    pub nodes: Vec<NewNode>,
    /// The indexes of `nodes`, by the weight of their pool.
    nodes_by_weight: BTreeMap<i32, Vec<usize>>,
}

/// What the plan adds to a node that exists or is in flight.
pub struct ExistingNode {
    pub load: Amounts,
    pub occupancy: Occupancy,
    /// The counts of the pods that were there before.
    pub occupancy_before: Occupancy,
    pub pods: Vec<(Rc<ResolvedShape>, u32)>,
}

/// A pending shape whose pool weight, domains and preferences are settled. Any of `places` will do for its pods, so the
/// packer may move them between such nodes without asking the rules.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResolvedShape {
    pub pending: usize,
    pub node_counts: NodeCounts,
    /// Indexes of offers or, for pods on existing nodes, of [`Draft::existing_nodes`].
    pub places: Rc<FixedBitSet>,
    /// Whether the pods are on their node for the sake of another pod there.
    pub has_hostname_affinity: bool,
}

impl ResolvedShape {
    pub fn new(pending: usize, pod_filter: &PodFilter, places: Rc<FixedBitSet>) -> Rc<Self> {
        let (node_counts, has_hostname_affinity) = (pod_filter.node_counts.clone(), pod_filter.has_hostname_affinity());
        Rc::new(Self { pending, node_counts, places, has_hostname_affinity })
    }
}

/// A node to launch. It changes to a larger, more expensive offer as pods join.
pub struct NewNode {
    pub offer: usize,
    /// The offers that all the node's pods accept. Some may be too small for them.
    pub offers: FixedBitSet,
    pub load: Amounts,
    pub occupancy: Occupancy,
    pub pods: Vec<(Rc<ResolvedShape>, u32)>,
    /// Whether its zone has been chosen for the sake of its pods' blast radius.
    pub keeps_zone: bool,
    /// An upper bound on the room of the `offers` that limits allow, to turn pods away quickly. It is computed once a
    /// pod has failed to fit.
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
    pub fn new(context: &'a Context<'a>, expected: &[usize], ledger: Ledger) -> Self {
        let mut topology_counts = TopologyCounts::new(context.topology, &context.snapshot.hosts);
        expected.iter().for_each(|offer| topology_counts.expect(&context.offers[*offer].node));
        let existing = |(host, room): &(usize, Amounts)| {
            let occupancy = context.topology.occupancy(&context.snapshot.hosts[*host]);
            ExistingNode { load: room.zeroed(), occupancy_before: occupancy.clone(), occupancy, pods: Vec::new() }
        };
        Self {
            context,
            filter_cache: FilterCache::new(context),
            topology_counts,
            ledger,
            was_left_over: vec![false; context.pending.len()],
            order: (0..context.pending.len()).collect(),
            waiting: context.pending.iter().map(|it| it.pods.count).collect(),
            existing_nodes: context.open_hosts.iter().map(existing).collect(),
            nodes: Vec::new(),
            nodes_by_weight: BTreeMap::new(),
        }
    }

    /// How many pods of each priority have no place, highest first, so that less is better.
    pub fn waiting_by_priority(&self) -> Vec<u32> {
        let counts = self.context.pending.iter().zip(&self.waiting).map(|(it, count)| (it.pods.shape.priority, *count));
        counts.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) }).map(|it| it.1).collect()
    }

    /// The indexes of the new nodes whose pools have this weight.
    pub fn nodes_of_weight(&self, weight: i32) -> &[usize] {
        self.nodes_by_weight.get(&weight).map_or(&[], Vec::as_slice)
    }

    /// Replaces the new nodes by others for the same pods. `ledger` must have paid for them.
    pub fn set_nodes(&mut self, nodes: Vec<NewNode>, ledger: Ledger) {
        (self.nodes, self.nodes_by_weight, self.ledger) = (Vec::new(), BTreeMap::new(), ledger);
        nodes.into_iter().for_each(|node| self.push_node(node));
    }

    fn push_node(&mut self, node: NewNode) {
        let weight = self.context.snapshot.pools[self.context.offers[node.offer].pool].pool.weight;
        self.nodes_by_weight.entry(weight).or_default().push(self.nodes.len());
        self.nodes.push(node);
    }

    /// How many pods of the shape an empty new node would hold, up to `wanted`, if each needs room of this size.
    pub fn fit_alone(&self, resolved: &ResolvedShape, size: &Amounts, wanted: u32) -> Option<Fit> {
        let wanted = Occupancy::default().room_for(&resolved.node_counts, wanted);
        let search = Search { size, load: &size.zeroed(), wanted, ledger: &self.ledger, paid: &Charges::new() };
        search.among(|| resolved.places.ones(), self.context.offers)
    }

    /// The same for pods that join one of the draft's new nodes.
    pub fn fit_on(&mut self, node: usize, resolved: &ResolvedShape, size: &Amounts, wanted: u32) -> Option<Fit> {
        let (node, offers) = (&mut self.nodes[node], self.context.offers);
        if !node.may_hold(size) || node.offers.is_disjoint(&resolved.places) {
            return None;
        }
        let wanted = node.occupancy.room_for(&resolved.node_counts, wanted);
        let search = Search { size, load: &node.load, wanted, ledger: &self.ledger, paid: &offers[node.offer].charges };
        let fit = search.among(|| node.offers.ones().filter(|offer| resolved.places.contains(*offer)), offers);
        if fit.is_none() && wanted > 0 && node.max_room.is_none() {
            node.forget_outgrown(offers.all.len(), offers);
            let paid = &offers[node.offer].charges;
            let allowed =
                node.offers.ones().filter(|offer| self.ledger.overdrawn(&offers[*offer].charges, paid).is_none());
            node.max_room = Some(allowed.fold(size.zeroed(), |most, offer| most.upper(&offers[offer].room)));
        }
        fit
    }

    /// Adds pods to one of the draft's new nodes, or to a further one if `node` is `None`.
    pub fn add(&mut self, node: Option<usize>, resolved: &Rc<ResolvedShape>, fit: Fit) {
        let (offers, size) = (self.context.offers, &self.context.pending[resolved.pending].pod_data.size);
        let index = node.unwrap_or(self.nodes.len());
        match node {
            Some(node) => self.ledger.refund(&offers[self.nodes[node].offer].charges),
            None => self.push_node(NewNode::new(fit.offer, offers)),
        }
        self.ledger.pay(&offers[fit.offer].charges);
        let node = &mut self.nodes[index];
        node.offer = fit.offer;
        node.add(resolved, size, fit.count);
        node.forget_outgrown(fit.offer, offers);
    }

    /// What the new nodes cost without any CPU credits.
    pub fn least_cost(&self) -> Price {
        let objective = &self.context.snapshot.policy.objective;
        self.nodes.iter().map(|node| self.context.offers[node.offer].node.cost(objective, 0)).sum()
    }

    pub fn placements(&self) -> Vec<Placement> {
        let used =
            self.context.open_hosts.iter().zip(&self.existing_nodes).filter(|(_, existing)| !existing.pods.is_empty());
        let placement = |((host, _), existing): (&(usize, Amounts), &ExistingNode)| {
            let host = &self.context.snapshot.hosts[*host];
            let added_credits = self.context.cpu_credits(host).map(|credits| {
                let (before, added) = (host.requested_cpu(), self.context.dimensions.amount(keys::CPU, &existing.load));
                Price(credits.cost(before.saturating_add(added)).0 - credits.cost(before).0)
            });
            let (pods, cpu_credits) = (self.pod_sets(&existing.pods), added_credits.unwrap_or_default());
            Placement { host: host.id.clone(), pods, cpu_credits }
        };
        used.map(placement).collect()
    }

    pub fn pod_sets(&self, pods: &[(Rc<ResolvedShape>, u32)]) -> Vec<PodSet> {
        let shape = |resolved: &ResolvedShape| self.context.pending[resolved.pending].pods.shape.clone();
        PodSet::merged(pods.iter().map(|(resolved, count)| PodSet { shape: shape(resolved), count: *count }))
    }
}

impl ExistingNode {
    pub fn add(&mut self, resolved: &Rc<ResolvedShape>, size: &Amounts, count: u32) {
        self.load.add(size, count.into());
        self.occupancy.add(&resolved.node_counts, count);
        add_pods(&mut self.pods, resolved, count);
    }

    /// Takes off all that the plan has added.
    pub fn clear(&mut self) {
        if !self.pods.is_empty() {
            (self.load, self.occupancy, self.pods) = (self.load.zeroed(), self.occupancy_before.clone(), Vec::new());
        }
    }
}

fn add_pods(pods: &mut Vec<(Rc<ResolvedShape>, u32)>, resolved: &Rc<ResolvedShape>, count: u32) {
    match pods.last_mut() {
        Some((last, total)) if last == resolved => *total += count,
        _ => pods.push((resolved.clone(), count)),
    }
}

impl NewNode {
    pub fn new(offer: usize, offers: &Offers) -> Self {
        let mut all = FixedBitSet::with_capacity(offers.all.len());
        all.insert_range(..);
        let load = offers[offer].room.zeroed();
        Self {
            offer,
            offers: all,
            load,
            occupancy: Occupancy::default(),
            pods: Vec::new(),
            keeps_zone: false,
            max_room: None,
        }
    }

    pub fn add(&mut self, resolved: &Rc<ResolvedShape>, size: &Amounts, count: u32) {
        self.offers.intersect_with(&resolved.places);
        self.load.add(size, count.into());
        self.occupancy.add(&resolved.node_counts, count);
        self.max_room = None;
        add_pods(&mut self.pods, resolved, count);
    }

    /// False if the node is known to have no room for a pod of this size.
    pub fn may_hold(&self, size: &Amounts) -> bool {
        self.max_room.as_ref().is_none_or(|max_room| size.fits_beside(&self.load, max_room))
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
