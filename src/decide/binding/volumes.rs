//! What a pod's volume claims mean for binding it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::api::volume::{self, ClaimSummary, VolumeSummary};
use crate::model::{Name, Node, Shape, Volume};
use crate::reserve::ExpectedNode;
use crate::rules::{NodeFilter, NodeLike};
use crate::store::Storage;

/// Whether each of the pod's claims is bound to a volume that exists, so that no scheduler has anything to do for them.
pub(super) fn are_bound(storage: &Storage, pod: &Shape) -> bool {
    let is_usable = |(claim, volume): &(&ClaimSummary, &VolumeSummary)| {
        matches!(volume::resolve(claim, Some(volume), None), Volume::Usable { .. })
    };
    bound(storage, pod).filter(is_usable).count() == pod.volume_claims.len()
}

/// Whether the pod has a `ReadWriteOncePod` claim. Only the scheduler knows whether it is about to bind another pod of it.
pub(super) fn are_exclusive(storage: &Storage, pod: &Shape) -> bool {
    storage.claims_of(pod).any(|claim| claim.exclusive)
}

/// Whether [`tie_to`] could hold for any node.
pub(super) fn may_tie(storage: &Storage, pod: &Shape) -> bool {
    storage.claims_of(pod).any(|claim| claim.volume.is_none() && claim.selected_node.is_some())
        || bound(storage, pod).any(|(_, volume)| Storage::is_pinned(volume))
}

/// Whether a volume of the pod's is on this node alone, or is being made for it.
pub(super) fn tie_to(storage: &Storage, pod: &Shape, node: &Node) -> bool {
    storage.claims_of(pod).any(|claim| claim.volume.is_none() && claim.selected_node.as_ref() == Some(&node.name))
        || bound(storage, pod).any(|(_, volume)| Storage::is_local_to(volume, node))
}

/// Whether the node meets the node affinity of each of the pod's bound volumes.
pub(super) fn are_within_reach(storage: &Storage, pod: &Shape, node: &impl NodeLike) -> bool {
    let affinities = bound(storage, pod).map(|(_, volume)| volume.node_terms.as_slice()).collect();
    NodeFilter { affinities, ..NodeFilter::default() }.admits(node)
}

/// Whether the pod has a volume whose driver limits attachments, and has not yet said what the limit is on this node.
/// A new node's drivers take a while to start, and it could be given too many volumes before that.
pub(super) fn await_limit(storage: &Storage, pod: &Shape, node: &Node, expected: &ExpectedNode) -> bool {
    bound(storage, pod).filter_map(|(_, volume)| volume.driver.as_ref()).any(|driver| {
        let has_limit = |limits: &BTreeMap<Name, u32>| limits.contains_key(driver);
        !storage.attach_limits(&node.name).is_some_and(has_limit)
            && (has_limit(&expected.attach_limits) || storage.attach_limits.values().any(has_limit))
    })
}

/// Whether the node can attach the pod's volumes beside those of its other pods, and those that it has not yet detached.
pub(super) fn can_be_attached<'a>(
    storage: &'a Storage,
    pod: &Shape,
    node: &Node,
    neighbours: impl Iterator<Item = &'a Shape>,
) -> bool {
    let Some(limits) = storage.attach_limits(&node.name).filter(|_| !pod.volume_claims.is_empty()) else { return true };
    let attached = storage.attachments.values().filter(|it| it.node == node.name).map(|it| &it.volume);
    let of_pods = neighbours.flat_map(|it| storage.claims_of(it)).filter_map(|claim| claim.volume.as_ref());
    let in_use: BTreeSet<&Name> = attached.chain(of_pods).collect();
    let added = storage.claims_of(pod).filter_map(|claim| claim.volume.as_ref()).filter(|it| !in_use.contains(it));
    let driver = |name: &Name| storage.volumes.get(name)?.driver.as_ref();
    added.unique().filter_map(driver).counts().into_iter().all(|(of, added)| {
        let in_all = added + in_use.iter().filter(|name| driver(name) == Some(of)).count();
        limits.get(of).is_none_or(|limit| in_all <= *limit as usize)
    })
}

fn bound<'a>(storage: &'a Storage, pod: &'a Shape) -> impl Iterator<Item = (&'a ClaimSummary, &'a VolumeSummary)> {
    storage.claims_of(pod).filter_map(|claim| Some((claim, storage.volumes.get(claim.volume.as_ref()?)?)))
}
