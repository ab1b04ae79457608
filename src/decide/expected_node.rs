//! What a node or claim will offer once it works, and whether it is to stay.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::claim::LAUNCH_FAILED;
use super::disruption::Moves;
use crate::model::{Claim, Condition, HostId, InstanceType, Labels, Name, Node, Offering, Resources, Taint, keys};
use crate::plan::disrupt::{self, Cause};
use crate::reserve::{DisruptionPhase, ExpectedNode};
use crate::rules;
use crate::store::{Store, is_young};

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
        allocatable: node.allocatable.clone(),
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
    let daemons = store.daemons.values().filter(|_| is_young(claim, now));
    let daemons = daemons.filter(|daemon| rules::runs_on(daemon, &*labels, node_name.as_deref(), &taints));
    let has_failed = matches!(&claim.status.launched, Condition::Waiting { reason, .. } if reason == LAUNCH_FAILED);
    ExpectedNode {
        allocatable: match node {
            Some(node) if initialized => node.allocatable.clone(),
            Some(node) => filled(&node.allocatable, &estimate),
            None => estimate,
        },
        attach_limits: reported_limits.cloned().unwrap_or_else(|| least_attach_limits(&outcomes)),
        daemons: daemons.cloned().collect(),
        working: initialized && node.is_some_and(Node::is_working),
        open: claim.deleted_at.is_none()
            && !has_failed
            && node.is_none_or(|node| !node.deleting && !node.closed_for_removal),
        disruption: DisruptionPhase::Undisrupted,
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
        _ if claim.deleted_at.is_some() && is_drain_endless(store, claim, node, now) => DisruptionPhase::Undisrupted,
        _ if claim.deleted_at.is_some() => DisruptionPhase::Draining,
        Some(moves) => moves.phase_of(&claim.id),
        // Replicas that do not lead know of a move by the claim's condition.
        None if claim.status.disrupted.is_some() => DisruptionPhase::Chosen,
        None => DisruptionPhase::Undisrupted,
    }
}

/// Whether a protected pod holds up the node's drain, and no deadline will end that.
fn is_drain_endless(store: &Store, claim: &Claim, node: Option<&Node>, now: Timestamp) -> bool {
    let terms = &claim.template.termination;
    let has_deadline =
        terms.grace_period.is_some() || claim.drain_deadline.is_some() || Cause::Unhealthy.has_chosen(claim);
    let mut pods = node.into_iter().flat_map(|node| store.pods.on_node(&node.name));
    terms.waits_for_protected_pods && !has_deadline && pods.any(|pod| disrupt::protection(pod, terms, now).is_some())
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
