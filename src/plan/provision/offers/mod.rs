//! Every node that the pools could launch: a pool, an offering and a choice of labels, with the room that DaemonSets
//! leave on it.

mod burstable;
pub mod candidate_node;
pub mod min_values;
pub mod slack;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Index, Range};
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use self::candidate_node::CandidateNode;
use super::Strategy;
use crate::model::{Labels, Name, OfferingId, PoolState, Price, Requirements, Resources, Shape, Snapshot, keys};
use crate::plan::ledger::{Charges, Ledger};
use crate::rules::{Amounts, Dimensions, NodeLike, Topology, daemons};

/// A set of indexes into [`Offers::all`], which therefore iterates cheapest first.
pub type OfferSet = Rc<FixedBitSet>;

pub struct Offers<'a> {
    /// Every offer, cheapest first.
    pub all: Vec<Offer<'a>>,
    /// The distinct lists of DaemonSet pods that offers run. Offers share them, so that a pod is checked against each
    /// list only once.
    pub daemonset_lists: Vec<Vec<&'a Shape>>,
    /// What is left of each limit before the plan launches anything.
    pub ledger: Ledger,
    /// The limit behind each of the ledger's accounts, to name it in a reason.
    pub limits: Vec<Limit<'a>>,
    /// Whether `minValues` is a requirement, and not only best effort.
    pub enforces_min_values: bool,
}

pub struct Limit<'a> {
    pub resource: &'a str,
    most: i64,
    scope: Scope,
}

#[derive(Clone)]
enum Scope {
    Pool,
    Cluster,
    Provider,
    Offering(OfferingId),
}

impl fmt::Display for Limit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = match &self.scope {
            Scope::Pool => "",
            Scope::Cluster => "cluster's ",
            Scope::Provider => "provider's ",
            Scope::Offering(id) => return write!(f, "the count of {} for {id}", self.most),
        };
        match self.resource {
            keys::COST => write!(f, "the {scope}limit of {}", Price(self.most.unsigned_abs())),
            resource => write!(f, "the {scope}limit of {} {resource}", Resources::format(resource, self.most)),
        }
    }
}

/// A candidate node, with what the planner needs in order to fill it and to pay for it.
#[derive(Debug)]
pub struct Offer<'a> {
    pub pool: usize,
    pub node: CandidateNode<'a>,
    pub available: bool,
    /// All that the node costs when `room` is full.
    pub cost: Price,
    /// The DaemonSet pods that the node would run, as an index into [`Offers::daemonset_lists`].
    pub daemonsets: usize,
    /// What DaemonSets leave for other pods.
    pub room: Amounts,
    pub charges: Charges,
}

/// For each pool, the choices of labels that pending pods call for. A pool that none of them could use has none, and
/// neither has a static pool.
pub fn label_choices(snapshot: &Snapshot, topology: &Topology) -> Vec<Vec<Labels>> {
    let shapes = snapshot.pending.iter().map(|pods| &*pods.shape);
    let distinct: BTreeMap<_, _> =
        shapes.map(|it| ((&it.node_terms, &it.preferred_nodes, &it.tolerations), it)).collect();
    let spread_keys: BTreeSet<_> = topology.keys().collect();
    let choices = |PoolState { pool, catalog, .. }: &PoolState| {
        let mut served =
            distinct.values().filter(|shape| candidate_node::could_serve(&pool.template, shape)).peekable();
        if served.peek().is_none() || pool.replicas.is_some() {
            return Vec::new();
        }
        candidate_node::label_choices(
            &pool.template,
            catalog,
            served.flat_map(|shape| pod_requirements(shape)),
            &spread_keys,
        )
    };
    snapshot.pools.iter().map(choices).collect()
}

/// Each way of meeting the pod's node affinity, alone and with each of its preferences.
fn pod_requirements(shape: &Shape) -> Vec<Requirements> {
    let anything = Requirements::default();
    let required = shape.node_terms.iter().map(|term| &term.labels).pad_using(1, |_| &anything);
    let preferred = shape.preferred_nodes.iter().map(|it| &it.term.labels).chain([&anything]);
    required.cartesian_product(preferred).map(|(required, preferred)| required.and(preferred)).collect()
}

impl<'a> Offers<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        label_choices: &'a [Vec<Labels>],
        dimensions: &Dimensions,
        strategy: Strategy,
    ) -> Self {
        let mut offers = Self {
            all: Vec::new(),
            daemonset_lists: Vec::new(),
            ledger: Ledger::default(),
            limits: Vec::new(),
            enforces_min_values: !snapshot.policy.relaxes_min_values,
        };
        let most_instances = snapshot.pools.iter().filter_map(|state| state.catalog.most_instances).min();
        let providers = most_instances.map(|most| (keys::NODES, most.into()));
        let shared = offers
            .open_accounts(entries(&snapshot.policy.limits), &snapshot.usage, Scope::Cluster)
            .chain(offers.open_accounts(providers, &snapshot.usage, Scope::Provider));
        let by_offering = offers.open_offering_accounts(snapshot);
        let mut known_lists = BTreeMap::new();
        for (index, PoolState { pool, catalog, usage, .. }) in snapshot.pools.iter().enumerate() {
            let accounts = offers.open_accounts(entries(&pool.limits), usage, Scope::Pool).chain(shared.clone());
            for node in label_choices[index].iter().flat_map(|it| CandidateNode::all(&pool.template, it, catalog)) {
                let runs = |daemon: &usize| daemons::runs_on(&snapshot.daemons[*daemon], &node, None, node.taints());
                let running = (0..snapshot.daemons.len()).filter(runs).collect_vec();
                let (daemonsets, requests) = known_lists.entry(running).or_insert_with_key(|running| {
                    let daemonsets = running.iter().map(|daemon| &*snapshot.daemons[*daemon]).collect_vec();
                    let requests = total_requests(&daemonsets);
                    offers.daemonset_lists.push(daemonsets);
                    (offers.daemonset_lists.len() - 1, requests)
                });
                let it = node.instance_type;
                let overhead = daemons::overhead(requests, &it.allocatable);
                let free = if overhead.fits_in(&it.allocatable) {
                    it.allocatable.clone() - &overhead
                } else {
                    Resources::default()
                };
                let free = if strategy.leaves_slack { slack::leave(free) } else { free };
                let charge = |account: usize| match offers.limits[account].resource {
                    keys::NODES => 1,
                    keys::COST => node.offering.price.amount(),
                    resource => it.capacity.get(resource),
                };
                let counted = node.offering.count.and_then(|_| by_offering.get(&node.id()).copied());
                let charges = accounts.clone().chain(counted).map(|account| (account, charge(account)));
                let charges: Charges = charges.filter(|(_, amount)| *amount > 0).collect();
                for free in burstable::steps(free, overhead.cpu, &it.extra_costs) {
                    offers.all.push(Offer {
                        pool: index,
                        node,
                        available: node.is_available(&snapshot.exhausted),
                        cost: node.cost(&snapshot.policy.objective, overhead.cpu + free.cpu),
                        daemonsets: *daemonsets,
                        room: dimensions.room(&free, it, &offers.daemonset_lists[*daemonsets]),
                        charges: charges.clone(),
                    });
                }
            }
        }
        offers.all.sort_by_cached_key(|offer| (offer.rank(), &snapshot.pools[offer.pool].pool.id));
        offers
    }

    fn open_accounts(
        &mut self,
        limits: impl IntoIterator<Item = (&'a str, i64)>,
        usage: &Resources,
        scope: Scope,
    ) -> Range<usize> {
        let first = self.limits.len();
        for (resource, most) in limits {
            self.ledger.open(most.saturating_sub(usage.get(resource)));
            self.limits.push(Limit { resource, most, scope: scope.clone() });
        }
        first..self.limits.len()
    }

    /// One account for each offering that has a count, which all pools share.
    fn open_offering_accounts(&mut self, snapshot: &Snapshot) -> BTreeMap<OfferingId, usize> {
        let catalogs = snapshot.pools.iter().map(|state| &state.catalog).unique_by(|it| Arc::as_ptr(it));
        let counts = catalogs.flat_map(|catalog| catalog.counted()).into_grouping_map().min();
        let open = |(id, count): (OfferingId, u32)| {
            let used = snapshot.offering_usage.get(&id).copied().unwrap_or(0);
            self.limits.push(Limit { resource: keys::NODES, most: count.into(), scope: Scope::Offering(id.clone()) });
            (id, self.ledger.open(i64::from(count) - i64::from(used)))
        };
        counts.into_iter().sorted().map(open).collect()
    }

    pub fn select(&self, wanted: impl Fn(&Offer<'a>) -> bool) -> FixedBitSet {
        let mut set = FixedBitSet::with_capacity(self.all.len());
        set.extend(self.all.iter().positions(wanted));
        set
    }

    /// The available offers in the set, cheapest first. One in no zone is left out if its type can be had in a zone,
    /// since a spread would take "no zone" for a further zone, and a node there can attach no disk of a zone.
    pub fn worth_launching(&self, set: &FixedBitSet) -> Vec<usize> {
        let mut available = set.ones().filter(|index| self.all[*index].available).collect_vec();
        let has_zone = |index: &usize| self.all[*index].node.offering.zone != keys::NO_ZONE;
        if !available.iter().all(has_zone) {
            let kind = |index: &usize| {
                let Offer { pool, node, .. } = &self.all[*index];
                (*pool, &node.instance_type.name, &node.offering.capacity_type)
            };
            let in_zones: BTreeSet<_> = available.iter().copied().filter(has_zone).map(|it| kind(&it)).collect();
            available.retain(|index| has_zone(index) || !in_zones.contains(&kind(index)));
        }
        available
    }

    pub fn daemon_requests(&self, offer: &Offer) -> Resources {
        daemons::overhead(
            &total_requests(&self.daemonset_lists[offer.daemonsets]),
            &offer.node.instance_type.allocatable,
        )
    }
}

impl Offer<'_> {
    /// A sort key that puts the cheapest first.
    pub fn rank(&self) -> impl Ord + use<> {
        self.node.rank(self.cost)
    }

    /// Whether one claim can have both offers as candidates, which takes the same pool and the same labels.
    pub fn is_like(&self, other: &Self) -> bool {
        self.pool == other.pool && self.node.chosen == other.node.chosen
    }
}

impl<'a> Index<usize> for Offers<'a> {
    type Output = Offer<'a>;

    fn index(&self, offer: usize) -> &Offer<'a> {
        &self.all[offer]
    }
}

fn entries(limits: &BTreeMap<Name, i64>) -> impl Iterator<Item = (&str, i64)> {
    limits.iter().map(|(resource, most)| (resource.as_str(), *most))
}

fn total_requests(daemonsets: &[&Shape]) -> Resources {
    daemonsets.iter().map(|daemon| daemon.requests.clone()).sum()
}
