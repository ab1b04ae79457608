//! The scheduler's hard rules for one pod, against the real nodes. Neither the API server nor the kubelet checks them all.

use std::cell::OnceCell;
use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::{Bindings, volumes};
use crate::api::pod::DEFAULT_SCHEDULER;
use crate::decide::{Config, View};
use crate::model::{Name, Node, Pod, PodSet, Resources, Role, Shape, Spec};
use crate::reserve::{NodeInfo, Reservations};
use crate::rules::{self, AllowedDomains};
use crate::store::Store;

pub(super) struct Fit<'a> {
    view: &'a View,
    /// The view's, or a copy that has the binder's latest pods too.
    reservations: &'a Reservations,
    bindings: &'a Bindings,
    pod: &'a Pod,
    /// The pod's shape with all of its labels, since the rules of other pods may select by any.
    labelled: &'a Shape,
    /// `None` inside if the pod's place depends on no pod on another node.
    domains: OnceCell<Option<AllowedDomains<'a>>>,
    /// The shapes of the unbound pods that the webhook may be unable to turn away from some node.
    unstoppable: OnceCell<Vec<&'a Arc<Shape>>>,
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
        view: &'a View,
        reservations: &'a Reservations,
        bindings: &'a Bindings,
        pod: &'a Pod,
        labelled: &'a Shape,
    ) -> Self {
        Self { view, reservations, bindings, pod, labelled, domains: OnceCell::new(), unstoppable: OnceCell::new() }
    }

    /// The nodes that have a slot for the pod, and that the scheduler would offer to the extender, best first.
    pub fn slots(&self) -> impl Iterator<Item = (&'a Node, &'a NodeInfo)> {
        let Self { view: View { store, .. }, reservations, pod: Pod { shape, .. }, .. } = *self;
        let with_slot = reservations.nodes.reserved().map(|(_, info)| info);
        let with_slot = with_slot.filter(|info| info.node.open && info.has_slot(shape));
        let nodes = with_slot.filter_map(|info| Some((&**store.fleet.node(info.node.node_name.as_ref()?)?, info)));
        nodes.sorted_by_key(|(_, info)| info.slot_rank(shape.key)).filter(move |(node, info)| {
            node.is_working()
                && suits(shape, node)
                && self.keeps_topology_on(node)
                && volumes::are_within_reach(&store.storage, shape, *node)
                && self.has_room_on(node, info)
        })
    }

    /// The best of those that is initialized, to which the extender would send the pod, and to which it may be bound now.
    pub fn best_slot(&self, now: Timestamp) -> Option<&'a Name> {
        let Self { view: View { store, extender, .. }, reservations, bindings, pod, .. } = *self;
        let unknown = bindings.unbound.all_in_flight().filter(|(uid, _)| store.pods.get(uid).is_none());
        let with_unknown_pods = unknown.map(|(_, binding)| &binding.node).collect_vec();
        let usable = self.slots().find(|(node, info)| {
            info.node.working
                && bindings.recent_changes.is_known_to_kubelet(&node.name, now)
                && !self.expects_daemon_pod_on(node, info)
                && !with_unknown_pods.contains(&&node.name)
                && !volumes::await_limit(&store.storage, &pod.shape, node, &info.node)
                && !extender.choose(reservations, pod, &[&node.name], &store.namespaces, now).verdict.passed.is_empty()
        });
        usable.map(|(node, _)| &node.name)
    }

    /// Whether a DaemonSet's pod is about to come to a node that has only just opened. The webhook may not see that pod's
    /// binding, and admission may make the pod larger than the room that is kept for its template. The watch shows the
    /// node's static pods before it, and no template tells of those.
    fn expects_daemon_pod_on(&self, node: &Node, info: &NodeInfo) -> bool {
        let is_unseen = |daemon: &Shape| self.view.config.is_exempt(&daemon.namespace) && suits(daemon, node);
        info.missing_daemons.iter().any(|pods| is_unseen(&pods.shape))
            && self.bindings.recent_changes.may_have_opened(&node.name, None)
    }

    /// Resources, host ports, attach limits and anti-affinity by hostname.
    pub fn has_room_on(&self, node: &Node, info: &NodeInfo) -> bool {
        let Self { view: View { store, .. }, labelled, .. } = *self;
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
        let Self { view: View { store, .. }, reservations, labelled, .. } = *self;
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
        let Self { view: View { config, store, .. }, reservations, bindings, pod, .. } = *self;
        let is_other = |other: &&Pod| other.uid != pod.uid && !reservations.assumed.contains(&other.uid);
        let nominees = store.pods.nominated().filter(|(_, nominated)| **nominated == node.name).map(|(it, _)| it);
        let nominees = nominees.filter(|other| other.shape.priority >= pod.shape.priority).filter(is_other);

        let daemons = store.pods.awaiting(&node.name).map(|it| &**it).filter(is_other);
        let daemons = daemons.filter(|it| config.is_exempt(&it.shape.namespace)).map(|it| PodSet::one(&it.shape));
        let unstoppable = self.unstoppable.get_or_init(|| {
            let others = reservations.unbound.by_shape().map(|(shape, ..)| shape).filter(|it| it.key != pod.shape.key);
            others.filter(|it| config.is_exempt(&it.namespace) || volumes::may_tie(&store.storage, it)).collect()
        });
        let workloads = unstoppable.iter().map(|shape| {
            let (key, unassumed) = (shape.key, reservations.unassumed(shape.key));
            let count = if volumes::tie_to(&store.storage, shape, node) {
                unassumed
            } else if !config.is_exempt(&shape.namespace) {
                0
            } else if bindings.recent_changes.may_have_opened(&node.name, reservations.unbound.refused_at(key)) {
                unassumed
            } else {
                unassumed.saturating_sub(reservations.unschedulable(key).count() as u32)
            };
            PodSet { shape: Arc::clone(shape), count }
        });
        let fitting = daemons.chain(workloads).filter(|pods| suits(&pods.shape, node)).map(|pods| {
            let copies = rules::copies_that_fit(&pods.shape, room, info.bound.all(), &store.namespaces);
            PodSet { count: pods.count.min(copies), ..pods }
        });
        nominees.map(|it| PodSet::one(&it.shape)).chain(fitting.filter(|pods| pods.count > 0)).collect()
    }
}

/// The node selector, required node affinity and taints.
fn suits(shape: &Shape, node: &Node) -> bool {
    rules::runs_on(shape, node, Some(&node.name), &node.taints)
}
