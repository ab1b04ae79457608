//! Which offers and existing nodes pass a pod's filter, and in which topology domains they lie.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use crate::model::{Price, Shape};
use crate::plan::ledger::{self, Charges};
use crate::plan::provision::context::Context;
use crate::plan::provision::offers::OfferSet;
use crate::rules::{Amounts, DomainsId, NodeDomains, NodeFilter, PodFilter, daemons};

/// The available offers of one pool weight that lie in the same domains.
pub struct OfferBucket<'a> {
    pub domains: NodeDomains<'a>,
    pub weight: i32,
    pub offers: OfferSet,
    /// The same offers, which are quicker to go through than a set over those of all pools.
    pub cheapest_first: Vec<usize>,
    /// Their rooms and costs in that order, without the repeats that zones and pools bring.
    pub rooms: Vec<(&'a Amounts, Price)>,
    /// For each pool, the least that any of its offers draws on each limit.
    pub least_charges: Vec<Charges>,
}

type Cache<K, V> = RefCell<BTreeMap<K, V>>;

type ExistingNodesByDomains<'a> = BTreeMap<NodeDomains<'a>, FixedBitSet>;

/// Filters offers and existing nodes, and sorts them by domain. It remembers the answers, since most shapes ask the
/// same.
pub struct FilterCache<'a> {
    context: &'a Context<'a>,
    offers: Cache<(NodeFilter<'a>, FixedBitSet), OfferSet>,
    offer_buckets: Cache<(OfferSet, Vec<DomainsId>), Rc<[OfferBucket<'a>]>>,
    existing_nodes: Cache<(NodeFilter<'a>, Vec<DomainsId>), Rc<ExistingNodesByDomains<'a>>>,
}

impl<'a> FilterCache<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self { context, offers: Cache::default(), offer_buckets: Cache::default(), existing_nodes: Cache::default() }
    }

    /// Those of `Offers::daemonset_lists` in which no DaemonSet's pod clashes with this pod.
    pub fn compatible_daemonsets(&self, shape: &Shape) -> FixedBitSet {
        let clashes = |daemon: &&Shape| daemons::clash(shape, daemon, &self.context.snapshot.namespaces).is_some();
        let lists = self.context.offers.daemonset_lists.iter().enumerate();
        lists.filter(|(_, daemonsets)| !daemonsets.iter().any(clashes)).map(|(index, _)| index).collect()
    }

    /// The offers that pass the filter and run one of these lists of DaemonSets, whether they are available or not.
    pub fn offers(&self, filter: &NodeFilter<'a>, daemonset_lists: &FixedBitSet) -> OfferSet {
        let select = || {
            self.context.offers.select(|offer| daemonset_lists.contains(offer.daemonsets) && filter.admits(&offer.node))
        };
        self.offers
            .borrow_mut()
            .entry((filter.clone(), daemonset_lists.clone()))
            .or_insert_with(|| select().into())
            .clone()
    }

    /// The existing nodes that suit the pod whatever other pods there are, by their domains.
    pub fn existing_nodes(&self, pod_filter: &PodFilter<'a>) -> Rc<ExistingNodesByDomains<'a>> {
        let Context { open_hosts, snapshot, topology, .. } = self.context;
        let divide = || {
            let mut existing_nodes = ExistingNodesByDomains::new();
            for (existing, (host, _)) in open_hosts.iter().enumerate() {
                if pod_filter.admit(&snapshot.hosts[*host], topology) {
                    let domains =
                        pod_filter.domains_ids.iter().map(|domains_id| topology.host_domain(*domains_id, *host));
                    existing_nodes.entry(domains.collect()).or_default().grow_and_insert(existing);
                }
            }
            Rc::new(existing_nodes)
        };
        let key = (pod_filter.nodes.clone(), pod_filter.domains_ids.clone());
        self.existing_nodes.borrow_mut().entry(key).or_insert_with(divide).clone()
    }

    pub fn offer_buckets(
        &self,
        filter: &NodeFilter<'a>,
        daemonset_lists: &FixedBitSet,
        domains_ids: &[DomainsId],
    ) -> Rc<[OfferBucket<'a>]> {
        let mut offer_buckets = self.offer_buckets.borrow_mut();
        let entry = offer_buckets.entry((self.offers(filter, daemonset_lists), domains_ids.to_vec()));
        entry.or_insert_with_key(|(offers, _)| self.divide(offers, domains_ids)).clone()
    }

    fn divide(&self, offers: &FixedBitSet, domains_ids: &[DomainsId]) -> Rc<[OfferBucket<'a>]> {
        let context = self.context;
        let mut offer_buckets = BTreeMap::<_, Vec<usize>>::new();
        for index in context.offers.worth_launching(offers) {
            let offer = &context.offers[index];
            let domains: NodeDomains =
                domains_ids.iter().map(|domains_id| context.topology.domain(*domains_id, &offer.node)).collect();
            let weight = context.snapshot.pools[offer.pool].pool.weight;
            offer_buckets.entry((domains, weight)).or_default().push(index);
        }
        let bucket = |((domains, weight), cheapest_first): ((NodeDomains<'a>, i32), Vec<usize>)| {
            let (mut set, mut least_charges) = (FixedBitSet::with_capacity(offers.len()), BTreeMap::new());
            for (index, offer) in cheapest_first.iter().map(|index| (*index, &context.offers[*index])) {
                set.insert(index);
                ledger::keep_least(
                    least_charges.entry(offer.pool).or_insert_with(|| offer.charges.clone()),
                    &offer.charges,
                );
            }
            let least_charges = least_charges.into_values().collect();
            let rooms = cheapest_first.iter().map(|index| (&context.offers[*index].room, context.offers[*index].cost));
            let rooms = rooms.unique_by(|(room, _)| &room[..]).collect();
            OfferBucket { domains, weight, offers: set.into(), cheapest_first, rooms, least_charges }
        };
        offer_buckets.into_iter().map(bucket).collect()
    }
}
