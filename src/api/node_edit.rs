//! The changes that Tenon makes to a Node. Each may be repeated.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, Node};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};

use super::keys;
use crate::model::keys::{
    DELETION_CANDIDATE_TAINT, DISRUPTED_TAINT, EXCLUDE_FROM_LOAD_BALANCERS, REGISTERED, UNREGISTERED_TAINT,
    is_kept_by_kubernetes,
};
use crate::model::{Claim, Effect, Labels, Taint};

/// The value that Karpenter gives the label, by which it is told from one that a user has set.
const EXCLUDED_BY: &str = "karpenter";
const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";

/// Gives the node what its claim asks for, and opens it to pods. This happens once, so lifted taints stay lifted.
pub fn register(node: &mut Node, claim: &Claim) {
    if node.labels().contains_key(REGISTERED) && !has_taint(node, |taint| taint.key == UNREGISTERED_TAINT) {
        return;
    }
    // A node that still has the taint from its launch got the startup taints then, and may have shed some already.
    let booted_with_taints = has_taint(node, |taint| taint.key == UNREGISTERED_TAINT);
    let startup = claim.template.startup_taints.iter().filter(|_| !booted_with_taints);
    if node.labels().get(DO_NOT_SYNC_TAINTS).is_none_or(|value| value != "true") {
        for taint in claim.template.taints.iter().chain(startup) {
            add_taint(node, taint);
        }
    }
    remove_taint(node, UNREGISTERED_TAINT);
    let mut labels = claim.template.labels.clone();
    labels.retain(|key, _| !is_kept_by_kubernetes(key) || !node.labels().contains_key(key.as_str()));
    set_labels(node, &labels);
    node.labels_mut().insert(REGISTERED.into(), "true".into());
    node.annotations_mut().extend(claim.template.annotations.clone());
    if let Some(instance_id) = &claim.instance_id {
        take_charge(node, instance_id);
    }
    if !node.owner_references().iter().any(|owner| owner.uid == claim.uid) {
        let kind = super::claim::resource(claim.id.generation);
        node.owner_references_mut().push(OwnerReference {
            api_version: kind.api_version,
            kind: kind.kind,
            name: claim.id.name.to_string(),
            uid: claim.uid.to_string(),
            block_owner_deletion: Some(true),
            controller: None,
        });
    }
}

/// Marks the node as Tenon's, so that deleting it drains it and ends its instance.
pub fn take_charge(node: &mut Node, instance_id: &str) {
    node.annotations_mut().insert(keys::INSTANCE_ID.into(), instance_id.into());
    add_finalizer(node);
}

/// Leaves a node that works without Tenon, and that outlives its claim.
pub fn release(node: &mut Node) {
    remove_finalizer(node);
    if let Some(owners) = &mut node.metadata.owner_references {
        owners.retain(|owner| super::claim::generation_of(&owner.api_version, &owner.kind).is_none());
    }
    let is_disrupted = has_taint(node, |taint| taint.key == DISRUPTED_TAINT);
    reopen(node, is_disrupted.then(|| Taint::new(DISRUPTED_TAINT, Effect::NoSchedule)).as_ref());
    remove_taint(node, UNREGISTERED_TAINT);
    set_deletion_candidate(node, false);
}

pub(super) fn deletion_candidate() -> Taint {
    Taint::new(DELETION_CANDIDATE_TAINT, Effect::PreferNoSchedule)
}

pub fn set_deletion_candidate(node: &mut Node, is_candidate: bool) {
    if is_candidate {
        add_taint(node, &deletion_candidate());
    } else {
        remove_taint(node, DELETION_CANDIDATE_TAINT);
    }
}

/// The API server accepts no new finalizer on an object that is being deleted.
pub fn add_finalizer(object: &mut impl Resource) {
    if object.meta().deletion_timestamp.is_none() && !object.finalizers().iter().any(|held| held == keys::FINALIZER) {
        object.finalizers_mut().push(keys::FINALIZER.into());
    }
}

pub fn remove_finalizer(object: &mut impl Resource) {
    if let Some(finalizers) = &mut object.meta_mut().finalizers {
        finalizers.retain(|held| held != keys::FINALIZER);
    }
}

pub fn set_labels(node: &mut Node, labels: &Labels) {
    node.labels_mut().extend(labels.iter().map(|(key, value)| (key.to_string(), value.to_string())));
}

pub fn remove_labels(node: &mut Node, keys: &[&str]) {
    node.labels_mut().retain(|key, _| !keys.contains(&key.as_str()));
}

pub fn set_empty_since(node: &mut Node, since: Option<Timestamp>) {
    match since {
        Some(since) => node.annotations_mut().insert(keys::EMPTINESS_TIMESTAMP.into(), format!("{since:.3}")),
        None => node.metadata.annotations.as_mut().and_then(|all| all.remove(keys::EMPTINESS_TIMESTAMP)),
    };
}

/// Keeps new pods off with this taint, or else with a cordon. Returns whether the node was open before.
fn close(node: &mut Node, taint: Option<&Taint>) -> bool {
    match taint {
        Some(taint) => add_taint(node, taint),
        None => node.spec.get_or_insert_default().unschedulable.replace(true) != Some(true),
    }
}

/// Closes the node in a way that [`reopen`] undoes. Somebody else's cordon stays theirs.
pub fn close_for_removal(node: &mut Node, taint: Option<&Taint>) {
    if close(node, taint) {
        node.annotations_mut().insert(keys::RETIRING.into(), "true".into());
    }
}

pub fn reopen(node: &mut Node, taint: Option<&Taint>) {
    if node.metadata.annotations.as_mut().and_then(|all| all.remove(keys::RETIRING)).is_some() {
        node.labels_mut().retain(|key, value| key != EXCLUDE_FROM_LOAD_BALANCERS || value != EXCLUDED_BY);
        match taint {
            Some(taint) => remove_taint(node, &taint.key),
            None => node.spec.get_or_insert_default().unschedulable = None,
        }
    }
}

/// Closes the node for good, to pods and to load balancers.
pub fn begin_drain(node: &mut Node, taint: Option<&Taint>) {
    close(node, taint);
    exclude_from_load_balancers(node);
}

pub fn exclude_from_load_balancers(node: &mut Node) {
    node.labels_mut().insert(EXCLUDE_FROM_LOAD_BALANCERS.into(), EXCLUDED_BY.into());
}

fn has_taint(node: &Node, is_it: impl Fn(&core::Taint) -> bool) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(is_it)
}

/// Returns whether it is new.
fn add_taint(node: &mut Node, taint: &Taint) -> bool {
    let is_new = !has_taint(node, |held| held.key == taint.key && held.effect == taint.effect.as_str());
    if is_new {
        node.spec.get_or_insert_default().taints.get_or_insert_default().push(core::Taint {
            key: taint.key.to_string(),
            value: (!taint.value.is_empty()).then(|| taint.value.to_string()),
            effect: taint.effect.as_str().into(),
            time_added: None,
        });
    }
    is_new
}

fn remove_taint(node: &mut Node, key: &str) {
    if let Some(taints) = node.spec.as_mut().and_then(|spec| spec.taints.as_mut()) {
        taints.retain(|taint| taint.key != key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::keys::{INSTANCE_TYPE, ZONE};

    #[test]
    fn registration_overrules_no_label_that_the_kubelet_or_the_cloud_has_set() {
        let (mut node, mut claim) = (Node::default(), Claim::default());
        node.labels_mut().extend([ZONE, "team"].map(|key| (key.into(), "node's".into())));
        claim.template.labels.extend([ZONE, INSTANCE_TYPE, "team"].map(|key| (key.into(), "claim's".into())));
        register(&mut node, &claim);
        assert_eq!([ZONE, INSTANCE_TYPE, "team"].map(|key| &node.labels()[key]), ["node's", "claim's", "claim's"]);
    }
}
