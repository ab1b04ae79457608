//! What a node or claim will offer once it works, and whether it is to stay.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::{SignedDuration, Timestamp};

use super::Inputs;
use super::claim::LAUNCH_FAILED;
use super::disruption::{Moves, daemon_room, evictions};
use crate::model::{
    Claim, Condition, HostId, InstanceType, Labels, Name, Node, Offering, Pod, Resources, Stall, Taint, keys,
};
use crate::plan::disrupt::{self, Cause};
use crate::reserve::{DisruptionPhase, ExpectedNode};
use crate::rules;
use crate::store::{Store, is_young};

/// A pod that a drain's deadline will delete gets its room this long before.
const TIME_TO_BOOT: SignedDuration = SignedDuration::from_mins(5);

type Outcomes<'a> = [(&'a InstanceType, &'a Offering)];

/// `None` if there is no such host. `moves` is `None` on a replica that does not lead.
pub fn expected_node(store: &Store, moves: Option<&Moves>, host: &HostId, now: Timestamp) -> Option<ExpectedNode> {
    match host {
        HostId::Claim(id) => {
            let claim = store.fleet.claim(id)?;
            let node = store.fleet.node_of(claim).map(AsRef::as_ref);
            let disruption = disruption_phase(store, moves, claim, node, now);
            Some(ExpectedNode { disruption, ..of_claim(store, claim, node, now) })
        }
        HostId::Node(name) => {
            store.fleet.node(name).filter(|node| store.fleet.claim_of(node).is_none()).map(|node| as_it_is(store, node))
        }
    }
}

/// Nothing is expected of a node that is not Tenon's.
fn as_it_is(store: &Store, node: &Node) -> ExpectedNode {
    ExpectedNode {
        node_name: Some(node.name.clone()),
        labels: with_hostname(node.labels.clone(), &node.name),
        taints: node.taints.clone(),
        allocatable: store.devices.allocatable(node),
        attach_limits: store.storage.attach_limits(&node.name).cloned().unwrap_or_default(),
        working: true,
        open: !node.deleting && !node.closed_for_removal,
        ..ExpectedNode::default()
    }
}

fn of_claim(store: &Store, claim: &Claim, node: Option<&Node>, now: Timestamp) -> ExpectedNode {
    let (initialized, dead) = (claim.status.initialized.is_done(), store.unready.is_dead(&claim.id));
    let outcomes = store.catalogs.outcomes(claim, &store.pools);
    let node_name = node.map(|node| node.name.clone());
    let labels = with_hostname(labels(claim, node, &outcomes), node_name.as_ref().unwrap_or(&claim.id.name));
    let taints = match node {
        Some(node) if dead => node.taints.clone(),
        _ => lasting_taints(claim, node, &outcomes),
    };
    let estimate = outcomes.iter().map(|(it, _)| it.allocatable.clone()).reduce(|a, b| a.lower(&b));
    let estimate = estimate.unwrap_or_else(|| filled(&claim.status.allocatable, &claim.requests));
    let reported_limits = node.and_then(|node| store.storage.attach_limits(&node.name));
    let daemons = store.daemons.all().filter(|_| is_young(claim, now));
    let daemons = daemons.filter(|daemon| rules::runs_on(daemon, &*labels, node_name.as_deref(), &taints));
    let awaited = node.into_iter().flat_map(|node| daemon_room::awaited(store, node)).map(|pod| &pod.shape);
    let has_failed = matches!(&claim.status.launched, Condition::Waiting { reason, .. } if reason == LAUNCH_FAILED);
    ExpectedNode {
        allocatable: match node {
            Some(node) if initialized => store.devices.allocatable(node),
            Some(node) => filled(&store.devices.allocatable(node), &estimate),
            None => estimate,
        },
        attach_limits: reported_limits.cloned().unwrap_or_else(|| least_attach_limits(&outcomes)),
        daemons: chain(daemons, awaited).unique_by(|shape| shape.owner.as_ref().map(|it| &it.uid)).cloned().collect(),
        working: initialized && node.is_some_and(Node::is_working),
        open: !claim.is_leaving() && !has_failed && node.is_none_or(|node| !node.deleting && !node.closed_for_removal),
        disruption: DisruptionPhase::Undisrupted,
        is_deletion_candidate: node.is_some_and(|node| node.is_deletion_candidate),
        dead,
        node_name,
        labels,
        taints,
    }
}

fn disruption_phase(
    store: &Store,
    moves: Option<&Moves>,
    claim: &Claim,
    node: Option<&Node>,
    now: Timestamp,
) -> DisruptionPhase {
    match moves {
        // A replacement would stand idle for as long as the pod runs.
        _ if claim.deleted_at.is_some() && is_drain_held(store, claim, node, now) => DisruptionPhase::Undisrupted,
        _ if claim.is_leaving() => DisruptionPhase::Draining,
        Some(moves) => moves.phase_of(&claim.id),
        // Replicas that do not lead know of a move by the claim's condition.
        None if claim.status.disrupted.is_some() => DisruptionPhase::Chosen,
        None => DisruptionPhase::Undisrupted,
    }
}

/// Whether the node's drain is stuck or a pod will hold it up, and no deadline is about to end that.
fn is_drain_held(store: &Store, claim: &Claim, node: Option<&Node>, now: Timestamp) -> bool {
    let terms = &claim.template.termination;
    let pods = || node.into_iter().flat_map(|node| store.pods.on_node(&node.name));
    let by_grace_period = claim.deleted_at.zip(terms.grace_period).and_then(|(at, period)| at.checked_add(period).ok());
    let is_deadline_near = claim.drain_deadline.or(by_grace_period).is_some_and(|deadline| {
        pods().any(|pod| deadline.duration_since(now) < pod.eviction.grace_period.saturating_add(TIME_TO_BOOT))
    });
    let holds = |pod: &Arc<Pod>| {
        terms.waits_for_protected_pods && disrupt::protection(pod, terms, now).is_some()
            || Cause::Empty.has_chosen(claim) && pod.is_live_workload() && pod.eviction.must_finish()
            || evictions::is_held_by_budget(store, pod, claim.status.disrupted.is_some())
    };
    !is_deadline_near && !Cause::Unhealthy.has_chosen(claim) && (claim.stall == Some(Stall::Stuck) || pods().any(holds))
}

/// A driver of which the host's pods, with those that have a slot there, need more volumes than its node can attach.
pub(super) fn exceeded_driver<'a>(Inputs { store, reservations, .. }: Inputs<'a>, host: &HostId) -> Option<&'a Name> {
    let info = reservations.nodes.get(host)?;
    let (node, pods) = (info.node.node_name.as_ref()?, || info.present_and_awaited().map(|pods| &*pods.shape));
    let awaits_volumes = info.open_slots.iter().any(|slots| !slots.shape.volume_claims.is_empty());
    let exceeded = awaits_volumes.then(|| store.storage.exceeded_driver(node, &pods().collect_vec()))??;
    let running = info.bound.staying.iter().map(|pods| &*pods.shape).collect_vec();
    store.storage.exceeded_driver(node, &running).is_none().then_some(exceeded)
}

fn labels(claim: &Claim, node: Option<&Node>, outcomes: &Outcomes) -> Arc<Labels> {
    let each = outcomes.iter().map(|(instance_type, offering)| instance_type.node_labels(offering));
    let shared = each.reduce(|mut shared, labels| {
        shared.retain(|key, value| labels.get(key) == Some(value));
        shared
    });
    let mut labels = shared.unwrap_or_default();
    labels.extend(claim.template.labels.clone());
    labels.extend(node.into_iter().flat_map(|node| Labels::clone(&node.labels)));
    // A node that has registered has all the labels of its claim, and one copy will do.
    node.map(|node| node.labels.clone()).filter(|own| **own == labels).unwrap_or_else(|| labels.into())
}

/// Startup taints are overlooked only until initialization. After that, a node that is briefly unready still counts.
fn lasting_taints(claim: &Claim, node: Option<&Node>, outcomes: &Outcomes) -> Vec<Taint> {
    let is_startup = |taint: &Taint| {
        !claim.status.initialized.is_done()
            && claim.template.startup_taints.iter().any(|startup| startup.is_same(taint))
    };
    let to_come = claim.template.taints.iter().filter(|_| node.is_none() || !claim.status.registered.is_done());
    let providers = outcomes.iter().filter(|_| node.is_none()).flat_map(|(_, offering)| &offering.taints);
    let present = node.into_iter().flat_map(|node| &node.taints);
    let all = chain!(present, to_come, providers);
    all.filter(|taint| !taint.is_transient() && !is_startup(taint)).unique().cloned().collect()
}

fn least_attach_limits(outcomes: &Outcomes) -> BTreeMap<Name, u32> {
    let limits = outcomes.iter().flat_map(|(instance_type, _)| instance_type.attach_limits.clone());
    limits.into_grouping_map().min().into_iter().collect()
}

fn with_hostname(mut labels: Arc<Labels>, name: &Name) -> Arc<Labels> {
    if !labels.contains_key(keys::HOSTNAME) {
        Arc::make_mut(&mut labels).insert(keys::HOSTNAME.into(), name.clone());
    }
    labels
}

/// What is reported, and the estimate for what is not yet, such as a GPU whose driver still loads.
fn filled(reported: &Resources, estimate: &Resources) -> Resources {
    chain(estimate.iter(), reported.iter()).collect()
}
