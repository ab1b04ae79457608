//! Sorts the places that a pod could go into buckets by topology domain. Which node of a bucket the pod takes makes no
//! difference to any count beyond that node, so spread and affinity are checked once for each bucket.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::filter_cache::OfferBucket;
use crate::model::{Host, Price, Shape};
use crate::plan::provision::draft::{Draft, ResolvedShape};
use crate::rules::{NodeDomains, PodFilter, Preference, daemons};

/// Where the pods of one shape may go, with one set of their preferences kept.
pub struct DomainBuckets<'a> {
    pub pod_filter: PodFilter<'a>,
    pub buckets: Vec<DomainBucket<'a>>,
    /// The domains in which a node could be launched for the pod if it had no preferences. They count for its spread.
    pub launchable_domains: Vec<NodeDomains<'a>>,
}

/// Existing nodes, or offers of one pool weight, that lie in the same topology domains.
pub struct DomainBucket<'a> {
    pub domains: NodeDomains<'a>,
    pub places: Places,
}

pub enum Places {
    /// The existing nodes that are left to try, by index into [`Draft::existing_nodes`].
    Hosts(VecDeque<usize>),
    NewNodes {
        resolved: Rc<ResolvedShape>,
        weight: i32,
        /// The price of the cheapest offer that holds one pod.
        price: Price,
        /// The first of the draft's new nodes to try. Those before it have no room for the pod.
        next: usize,
    },
}

impl Places {
    /// The order in which buckets are tried: existing nodes before new ones and heavier pools before lighter ones, and
    /// only then by price.
    pub fn rank(&self) -> (Option<Reverse<i32>>, Price) {
        match self {
            Self::Hosts(_) => (None, Price::default()),
            Self::NewNodes { weight, price, .. } => (Some(Reverse(*weight)), *price),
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
        let pod_filter = pod_data.pod_filter(kept, context.topology);
        let pod_filter = if daemon_meets_affinity { pod_filter.without_required_affinity() } else { pod_filter };

        let suits = |host: &Host| !daemon_meets_affinity || host.pods.iter().any(|pods| attracts(&pods.shape));
        let mut buckets = host_buckets(draft, pending, &pod_filter, suits);
        for bucket in filter_cache.offer_buckets(&pod_filter.nodes, &daemonset_lists, &pod_filter.domains_ids).iter() {
            let Some(cheapest) = bucket.offers.ones().find(|it| pod_data.size.fits_in(&context.offers[*it].room))
            else {
                continue;
            };
            let resolved = Rc::new(ResolvedShape {
                pending,
                node_counts: pod_filter.node_counts.clone(),
                offers: bucket.offers.clone(),
            });
            let places =
                Places::NewNodes { resolved, weight: bucket.weight, price: context.offers[cheapest].price(), next: 0 };
            buckets.push(DomainBucket { domains: bucket.domains.clone(), places });
        }

        let can_be_had = |bucket: &&OfferBucket| {
            let mut offers = bucket.offers.ones().map(|offer| &context.offers[offer]);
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
}

fn host_buckets<'a>(
    Draft { context, existing_nodes, filter_cache, .. }: &Draft<'a>,
    pending: usize,
    pod_filter: &PodFilter<'a>,
    suits: impl Fn(&Host) -> bool,
) -> Vec<DomainBucket<'a>> {
    let pod_data = &context.pending[pending].pod_data;
    let has_room = |existing: &usize| {
        let (index, room) = &context.open_hosts[*existing];
        let host = &context.snapshot.hosts[*index];
        pod_data.size.fits_beside(&existing_nodes[*existing].load, room)
            && !host.barred.contains(&pod_data.shape.key)
            && suits(host)
    };
    let bucket = |(domains, admitted): (&NodeDomains<'a>, &FixedBitSet)| {
        let existing_nodes: VecDeque<_> = admitted.ones().filter(has_room).collect();
        (!existing_nodes.is_empty())
            .then(|| DomainBucket { domains: domains.clone(), places: Places::Hosts(existing_nodes) })
    };
    filter_cache.existing_nodes(pod_filter).iter().filter_map(bucket).collect()
}
