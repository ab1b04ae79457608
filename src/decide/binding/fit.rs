//! The scheduler's hard rules for one pod, against the real nodes. Neither the API server nor the kubelet checks them all.

use std::cell::OnceCell;
use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::{Bindings, volumes};
use crate::api::pod::DEFAULT_SCHEDULER;
use crate::decide::Config;
use crate::model::{Node, Pod, PodSet, Resources, Role, Shape, Spec};
use crate::reserve::{NodeInfo, Reservations};
use crate::rules::{self, AllowedDomains};
use crate::store::Store;

pub(super) struct Fit<'a> {
    config: &'a Config,
    store: &'a Store,
    reservations: &'a Reservations,
    pod: &'a Pod,
    /// The pod's shape with all of its labels, since the rules of other pods may select by any.
    labelled: &'a Shape,
    /// `None` inside if the pod's place depends on no pod on another node.
    domains: OnceCell<Option<AllowedDomains<'a>>>,
}

/// For [`Fit::new`].
pub(super) fn with_all_labels(pod: &Pod) -> Arc<Shape> {
    if pod.other_labels.is_empty() {
        return pod.shape.clone();
    }
    let others = pod.other_labels.iter().map(|(key, value)| ((*key).into(), value.clone()));
    let labels = pod.shape.labels.clone().into_iter().chain(others).collect();
    Arc::new(Shape::new(Spec { labels, ..pod.shape.spec().clone() }))
}

/// Whether Tenon may choose the pod's node. If the pod's scheduler has more to do than to bind it, that work holds only
/// for the node that the scheduler chose.
pub(super) fn may_be_placed(config: &Config, store: &Store, bindings: &Bindings, pod: &Pod) -> bool {
    let shape = &pod.shape;
    Reservations::awaits_binding(pod)
        && shape.role == Role::Workload
        && shape.scheduler == DEFAULT_SCHEDULER
        && !pod.needs_scheduler
        && !config.is_exempt(&shape.namespace)
        && !bindings.unbound.was_refused(&pod.uid)
        && volumes::are_bound(&store.storage, shape)
        && !volumes::are_exclusive(&store.storage, shape)
}

impl<'a> Fit<'a> {
    /// The pod must not be assumed anywhere.
    pub fn new(
        (config, store, reservations): (&'a Config, &'a Store, &'a Reservations),
        pod: &'a Pod,
        labelled: &'a Shape,
    ) -> Self {
        Self { config, store, reservations, pod, labelled, domains: OnceCell::new() }
    }

    /// The initialized nodes that have a slot for the pod, and to which it may be bound now.
    pub fn usable_slots(&self, bindings: &Bindings, now: Timestamp) -> Vec<&'a str> {
        let Self { store, pod: Pod { shape, .. }, .. } = *self;
        let unknown = bindings.unbound.all_in_flight().filter(|(uid, _)| store.pods.get(uid).is_none());
        let with_unknown_pods = unknown.map(|(_, binding)| &binding.node).collect_vec();
        let with_slot =
            self.reservations.nodes.reserved().filter(|(_, info)| info.node.working && info.has_slot(shape));
        let nodes = with_slot.filter_map(|(_, info)| Some((&**store.fleet.node(info.node.node_name.as_ref()?)?, info)));
        let usable = nodes.filter(|(node, info)| {
            info.node.open
                && node.is_working()
                && bindings.placements.is_known_to_kubelet(&node.name, now)
                && !with_unknown_pods.contains(&&node.name)
                && suits(shape, node)
                && volumes::are_served_by(&store.storage, shape, node)
                && self.has_room_on(node, info)
                && self.keeps_topology_on(node)
        });
        usable.map(|(node, _)| node.name.as_str()).collect()
    }

    /// Resources, host ports, attach limits and anti-affinity by hostname.
    pub fn has_room_on(&self, node: &Node, info: &NodeInfo) -> bool {
        let Self { store, labelled, .. } = *self;
        let present = || info.bound.all().chain(info.assumed.iter());
        let room = present().fold(node.allocatable.clone(), |room, pods| room - &pods.shape.requests.times(pods.count));
        let expected = self.expected_on(node, info, &room);
        let room = expected.iter().fold(room, |room, pods| room - &pods.shape.requests.times(pods.count));
        let neighbours = || present().chain(&expected);
        rules::copies_that_fit(labelled, &room, neighbours(), &store.namespaces) > 0
            && volumes::can_be_attached(&store.storage, labelled, node, neighbours().map(|pods| &*pods.shape))
    }

    /// Required spread, affinity, and anti-affinity over more than one node.
    pub fn keeps_topology_on(&self, node: &Node) -> bool {
        let Self { store, reservations, labelled, .. } = *self;
        let count = || {
            let nodes = store.fleet.nodes().filter_map(|node| {
                let (_, info) = reservations.nodes.named(&node.name)?;
                let staying = chain(info.bound.staying.iter(), info.assumed.iter()).map(|pods| (pods, false));
                Some((&**node, staying.chain(info.bound.terminating.iter().map(|pods| (pods, true)))))
            });
            AllowedDomains::new(labelled, nodes, &store.namespaces)
        };
        let domains = || AllowedDomains::matter(labelled, store.pods.shapes(), &store.namespaces).then(count);
        self.domains.get_or_init(domains).as_ref().is_none_or(|domains| domains.include(node))
    }

    /// The other pods for which a scheduler may be holding some of the node's `room`, and that the webhook cannot turn
    /// away: it does not see their bindings, or they could run nowhere else.
    fn expected_on(&self, node: &Node, info: &NodeInfo, room: &Resources) -> Vec<PodSet> {
        let Self { config, store, reservations, pod, .. } = *self;
        let is_other = |other: &&Pod| other.uid != pod.uid && !reservations.assumed.contains(&other.uid);
        let nominees = store.pods.nominated().filter(|(_, nominated)| **nominated == node.name).map(|(it, _)| it);
        let nominees = nominees.filter(|other| other.shape.priority >= pod.shape.priority).filter(is_other);

        let daemons = store.pods.awaiting(&node.name).map(|it| &**it).filter(is_other);
        let daemons = daemons.filter(|it| config.is_exempt(&it.shape.namespace)).map(|it| PodSet::one(&it.shape));
        let is_unstoppable =
            |shape: &Shape| config.is_exempt(&shape.namespace) || volumes::tie_to(&store.storage, shape, node);
        let workloads = reservations.unbound.by_shape().map(|(shape, ..)| shape);
        let workloads = workloads.filter(|shape| shape.key != pod.shape.key && is_unstoppable(shape));
        let workloads =
            workloads.map(|shape| PodSet { shape: shape.clone(), count: reservations.unassumed(shape.key) });
        let fitting = daemons.chain(workloads).filter(|pods| suits(&pods.shape, node)).map(|pods| {
            let copies = rules::copies_that_fit(&pods.shape, room, info.bound.all(), &store.namespaces);
            PodSet { count: pods.count.min(copies), ..pods }
        });
        nominees.map(|it| PodSet::one(&it.shape)).chain(fitting.filter(|pods| pods.count > 0)).collect()
    }
}

/// The node selector, required node affinity and taints.
fn suits(shape: &Shape, node: &Node) -> bool {
    rules::matches_node(shape, &*node.labels, Some(&node.name)) && rules::untolerated(shape, &node.taints).is_none()
}
