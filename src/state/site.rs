//! What a node or claim will offer once it works.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::{SignedDuration, Timestamp};

use super::Cluster;
use crate::model::{Claim, Condition, InstanceType, Labels, Name, Node, Offering, Resources, Taint, keys};
use crate::plan::disrupt::{self, Cause};
use crate::rules;
use crate::steer::{Fate, Site};

/// The reason on a claim whose launch the provider has turned down, so that no pod should wait for it.
pub const LAUNCH_FAILED: &str = "LaunchFailed";
/// How long after initialization a node keeps room for DaemonSet pods that have not come.
const DAEMON_WAIT: SignedDuration = SignedDuration::from_mins(5);

pub(super) fn is_young(claim: &Claim, now: Timestamp) -> bool {
    claim.status.initialized.done_at().is_none_or(|at| now.duration_since(at) < DAEMON_WAIT)
}

impl Cluster {
    /// Nothing is expected of a node that is not Tenon's: it is taken as it is.
    pub(super) fn unclaimed_site(&self, node: &Node) -> Site {
        Site {
            node_name: Some(node.name.clone()),
            labels: with_hostname(node.labels.clone(), &node.name),
            taints: node.taints.clone(),
            allocatable: node.allocatable.clone(),
            attach_limits: self.storage.attach_limits(&node.name).cloned().unwrap_or_default(),
            daemons: Vec::new(),
            working: true,
            dead: false,
            fate: Fate::Stays,
            open: !node.deleting && !node.retiring,
        }
    }

    pub(super) fn claimed_site(&self, claim: &Claim, node: Option<&Node>, now: Timestamp) -> Site {
        let initialized = claim.status.initialized.is_done();
        let outcomes = self.outcomes(claim);
        let node_name = node.map(|node| node.name.clone());

        let mut labels = shared_labels(&outcomes);
        labels.extend(claim.template.labels.clone());
        if let Some(node) = node {
            labels.extend(Labels::clone(&node.labels));
        }
        // A node that has registered has all the labels of its claim, and one copy will do.
        let labels =
            node.map(|node| node.labels.clone()).filter(|own| **own == labels).unwrap_or_else(|| labels.into());
        let labels = with_hostname(labels, node_name.as_ref().unwrap_or(&claim.id.name));

        let dead = self.is_dead(&claim.id, now);
        let taints = match node {
            Some(node) if dead => node.taints.clone(),
            _ => lasting_taints(claim, node, &outcomes),
        };
        let estimate = outcomes.iter().map(|(it, _)| it.allocatable.clone()).reduce(|a, b| a.lower(&b));
        let estimate = estimate.unwrap_or_else(|| filled(&claim.status.allocatable, &claim.requests));
        let reported_limits = node.and_then(|node| self.storage.attach_limits(&node.name));
        let daemons = self.daemons.values().filter(|_| is_young(claim, now));
        let has_failed = matches!(&claim.status.launched, Condition::Waiting { reason, .. } if reason == LAUNCH_FAILED);
        Site {
            allocatable: match node {
                Some(node) if initialized => node.allocatable.clone(),
                Some(node) => filled(&node.allocatable, &estimate),
                None => estimate,
            },
            attach_limits: reported_limits.cloned().unwrap_or_else(|| least_attach_limits(&outcomes)),
            daemons: daemons
                .filter(|daemon| rules::runs_on(daemon, &*labels, node_name.as_deref(), &taints))
                .cloned()
                .collect(),
            working: initialized && node.is_some_and(Node::is_working),
            dead,
            open: claim.deleted_at.is_none() && !has_failed && node.is_none_or(|node| !node.deleting && !node.retiring),
            fate: self.fate(claim, node, now),
            node_name,
            labels,
            taints,
        }
    }

    /// Replicas that do not lead know of a move by the claim's condition.
    fn fate(&self, claim: &Claim, node: Option<&Node>, now: Timestamp) -> Fate {
        let is_chosen = self.moves.of(&claim.id).is_some();
        if claim.deleted_at.is_some() && self.is_drain_held(claim, node, now) {
            // A replacement would stand idle for as long as the pod runs.
            Fate::Stays
        } else if claim.deleted_at.is_some() || is_chosen && self.moves.is_released(&claim.id) {
            Fate::Going
        } else if self.moves.is_due(&claim.id) {
            Fate::Due
        } else if is_chosen || claim.status.disrupted.is_some() && !self.is_leading() {
            Fate::Chosen
        } else {
            Fate::Stays
        }
    }

    pub(super) fn is_drain_held(&self, claim: &Claim, node: Option<&Node>, now: Timestamp) -> bool {
        let terms = &claim.template.termination;
        let is_endless = terms.waits_for_protected_pods
            && terms.grace_period.is_none()
            && claim.drain_deadline.is_none()
            && !Cause::Unhealthy.has_chosen(claim);
        is_endless
            && node
                .is_some_and(|node| self.pods_on(&node.name).any(|pod| disrupt::protection(pod, terms, now).is_some()))
    }

    /// What the claim counts against limits: until launch, its largest candidate.
    pub(super) fn capacity_of(&self, claim: &Claim) -> Resources {
        let largest = self.outcomes(claim).iter().fold(Resources::default(), |most, (it, _)| most.upper(&it.capacity));
        let mut capacity = filled(&claim.status.capacity, &largest);
        capacity.set(keys::NODES, 1);
        capacity
    }

    /// The catalog entries that the claim may turn out to be. None are needed once the node speaks for itself.
    fn outcomes(&self, claim: &Claim) -> Vec<(&InstanceType, &Offering)> {
        let catalog = self.claim_catalog(claim).filter(|_| !claim.status.initialized.is_done());
        let Some(catalog) = catalog else { return Vec::new() };
        match claim.offering() {
            Some(launched) => catalog.find(&launched).into_iter().collect(),
            None => claim.candidates.iter().filter_map(|candidate| catalog.find(candidate)).collect(),
        }
    }
}

/// Startup taints are overlooked only until initialization; after that, a node that is briefly unready still counts.
fn lasting_taints(claim: &Claim, node: Option<&Node>, outcomes: &[(&InstanceType, &Offering)]) -> Vec<Taint> {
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

fn shared_labels(outcomes: &[(&InstanceType, &Offering)]) -> Labels {
    let each = outcomes.iter().map(|(instance_type, offering)| instance_type.node_labels(offering));
    let shared = each.reduce(|mut shared, labels| {
        shared.retain(|key, value| labels.get(key) == Some(value));
        shared
    });
    shared.unwrap_or_default()
}

fn least_attach_limits(outcomes: &[(&InstanceType, &Offering)]) -> BTreeMap<Name, u32> {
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
