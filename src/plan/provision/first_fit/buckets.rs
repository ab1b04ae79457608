//! Sorts the places that a pod could go into buckets by topology domain. Which node of a bucket the pod takes makes no
//! difference to any count beyond that node, so spread and affinity are checked once for each bucket.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::filter_cache::OfferBucket;
use crate::model::{Host, Price, Shape, WorkloadId};
use crate::plan::provision::draft::{Draft, ResolvedShape};
use crate::rules::{Amounts, NodeDomains, PodFilter, Preference, SOFT_SPREAD_NODES, daemons};

/// Where the pods of one shape may go, with one set of their preferences kept.
pub struct DomainBuckets<'a> {
    pub pod_filter: PodFilter<'a>,
    pub buckets: Vec<DomainBucket<'a>>,
    /// The domains in which a node could be launched for the pod if it had no preferences. They count for its spread.
    pub launchable_domains: Vec<NodeDomains<'a>>,
}

/// Existing nodes, or offers of one pool weight, that lie in the same topology domains.
#[derive(Clone)]
pub struct DomainBucket<'a> {
    pub domains: NodeDomains<'a>,
    pub resolved: Rc<ResolvedShape>,
    pub places: Places,
}

#[derive(Clone)]
pub enum Places {
    /// The existing nodes that are left to try, by index into [`Draft::existing_nodes`].
    Hosts(VecDeque<usize>),
    NewNodes {
        weight: i32,
        /// The cost of the cheapest offer that holds one pod.
        cost: Price,
        /// False if limits rule out every further node.
        may_launch: bool,
        /// The first to try of the draft's new nodes of this weight. Those before it have no room for the pod.
        next: usize,
    },
}

impl Places {
    /// The order in which buckets are tried: existing nodes before new ones and heavier pools before lighter ones, and
    /// only then by cost.
    pub fn rank(&self) -> (Option<Reverse<i32>>, Price) {
        match self {
            Self::Hosts(_) => (None, Price::default()),
            Self::NewNodes { weight, cost, .. } => (Some(Reverse(*weight)), *cost),
        }
    }
}

impl<'a> DomainBuckets<'a> {
    pub fn new(draft: &Draft<'a>, pending: usize, kept: &[Preference<'a>]) -> Self {
        let Draft { context, filter_cache, .. } = draft;
        let pod_data = &context.pending[pending].pod_data;
        let (shape, required) = (pod_data.shape, pod_data.node_filter(&[]));
        let attracts = |other: &Shape| daemons::attracts(other, shape, &context.snapshot.namespaces);

        // A pod that wants to be near a DaemonSet's pod need only pick a node that runs it.
        let compatible = filter_cache.compatible_daemonsets(shape);
        let meeting_affinity: FixedBitSet = compatible
            .ones()
            .filter(|list| context.offers.daemonset_lists[*list].iter().any(|it| attracts(it)))
            .collect();
        let daemon_meets_affinity =
            !meeting_affinity.is_clear() && !filter_cache.offers(&required, &meeting_affinity).is_clear();
        let daemonset_lists = if daemon_meets_affinity { meeting_affinity } else { compatible };
        let filter_over = |nodes: u32| {
            let pod_filter = pod_data.pod_filter_over(nodes, kept, context.topology);
            if daemon_meets_affinity { pod_filter.without_required_affinity() } else { pod_filter }
        };
        let suits = |host: &Host| !daemon_meets_affinity || host.pods.iter().any(|pods| attracts(&pods.shape));
        let mut pod_filter = filter_over(SOFT_SPREAD_NODES);
        let mut buckets = host_buckets(draft, pending, &pod_filter, suits);

        // With enough nodes at hand, a soft spread by hostname uses them all, and is no reason to launch one.
        let has_soft_spread = kept.iter().any(|it| it.is_soft_hostname_spread(context.topology));
        let hosts = if has_soft_spread { count_hosts(draft, pending, &buckets) } else { 0 };
        if hosts > SOFT_SPREAD_NODES {
            pod_filter = filter_over(hosts);
            buckets = host_buckets(draft, pending, &pod_filter, suits);
        }
        let offer_buckets = filter_cache.offer_buckets(&pod_filter.nodes, &daemonset_lists, &pod_filter.domains_ids);
        for bucket in offer_buckets.iter().take_while(|_| hosts < SOFT_SPREAD_NODES) {
            let Some(&(_, cost)) = bucket.rooms.iter().find(|(room, _)| pod_data.size.fits_in(room)) else { continue };
            let may_launch = bucket.least_charges.iter().any(|charges| draft.ledger.affords(charges));
            buckets.push(DomainBucket {
                domains: bucket.domains.clone(),
                resolved: ResolvedShape::new(pending, &pod_filter, bucket.offers.clone()),
                places: Places::NewNodes { weight: bucket.weight, cost, may_launch, next: 0 },
            });
        }

        let can_be_had = |bucket: &&OfferBucket| {
            let mut offers = bucket.cheapest_first.iter().map(|offer| &context.offers[*offer]);
            offers.any(|offer| pod_data.size.fits_in(&offer.room) && draft.ledger.affords(&offer.charges))
                || draft.nodes.iter().any(|node| bucket.offers.contains(node.offer))
        };
        let offer_buckets = filter_cache.offer_buckets(&required, &daemonset_lists, &pod_filter.domains_ids);
        let launchable_domains = offer_buckets.iter().filter(|bucket| !bucket.domains.is_empty()).filter(can_be_had);
        Self {
            launchable_domains: launchable_domains.map(|bucket| bucket.domains.clone()).collect(),
            pod_filter,
            buckets,
        }
    }

    /// Whether a new node would suit the pod, limits and other pods aside.
    pub fn has_new_nodes(&self) -> bool {
        self.buckets.iter().any(|bucket| matches!(bucket.places, Places::NewNodes { .. }))
    }

    /// Drops the buckets in which limits leave no further node, and no new node has room of this size.
    pub fn drop_exhausted(&mut self, draft: &Draft, size: &Amounts) {
        self.buckets.retain(|bucket| match bucket.places {
            Places::NewNodes { weight, may_launch: false, .. } => {
                draft.nodes_of_weight(weight).iter().any(|node| draft.nodes[*node].may_hold(size))
            }
            _ => true,
        });
    }
}

/// How many existing nodes have room for the pod, or have a pod of its workload.
fn count_hosts(Draft { context, existing_nodes, .. }: &Draft, pending: usize, buckets: &[DomainBucket]) -> u32 {
    let workload = WorkloadId::of(context.pending[pending].pod_data.shape);
    let is_sibling = |shape: &Shape| WorkloadId::of(shape) == workload;
    let with_sibling = context.open_hosts.iter().zip(existing_nodes).positions(|((host, _), existing)| {
        context.snapshot.hosts[*host].pods.iter().any(|pods| is_sibling(&pods.shape))
            || existing.pods.iter().any(|(resolved, _)| is_sibling(context.pending[resolved.pending].pod_data.shape))
    });
    let with_room = buckets.iter().flat_map(|bucket| match &bucket.places {
        Places::Hosts(existing_nodes) => Some(existing_nodes.iter().copied()),
        Places::NewNodes { .. } => None,
    });
    with_room.flatten().chain(with_sibling).unique().count() as u32
}

fn host_buckets<'a>(
    Draft { context, existing_nodes, filter_cache, .. }: &Draft<'a>,
    pending: usize,
    pod_filter: &PodFilter<'a>,
    suits: impl Fn(&Host) -> bool,
) -> Vec<DomainBucket<'a>> {
    let pod_data = &context.pending[pending].pod_data;
    let bucket = |(domains, admitted): (&NodeDomains<'a>, &FixedBitSet)| {
        let (mut places, mut with_room) = (admitted.clone(), VecDeque::new());
        for existing in admitted.ones() {
            let (index, room) = &context.open_hosts[existing];
            let host = &context.snapshot.hosts[*index];
            if host.barred.contains(&pod_data.shape.key) || !suits(host) {
                places.remove(existing);
            } else if pod_data.size.fits_beside(&existing_nodes[existing].load, room) {
                with_room.push_back(existing);
            }
        }
        (!with_room.is_empty()).then(|| {
            places.grow(existing_nodes.len());
            let resolved = ResolvedShape::new(pending, pod_filter, places.into());
            DomainBucket { domains: domains.clone(), resolved, places: Places::Hosts(with_room) }
        })
    };
    filter_cache.existing_nodes(pod_filter).iter().filter_map(bucket).collect()
}
