//! The server's snapshot of the input, with the two things that files tell differently from a watch.

use std::sync::Arc;

use super::inventory::Key;
use super::notes::Notes;
use super::pods::ExpectedPods;
use super::volumes::Storage;
use crate::decide::Inputs;
use crate::decide::planning::snapshot::snapshot_for;
use crate::model::{PodSet, Snapshot};

pub fn take(inputs: Inputs, pods: &ExpectedPods, storage: Storage, notes: &mut Notes) -> Snapshot {
    let mut pending = PodSet::merged(pods.pending().map(|pod| PodSet::one(&pod.shape)));
    pending.iter_mut().for_each(|pods| inputs.config.policy.add_default_spread(&mut pods.shape));
    let mut snapshot = snapshot_for(inputs, pending);

    // The server holds a pod back until its storage objects exist, which manifests seldom include.
    let claims = pods.shapes().flat_map(|shape| {
        shape.volume_claims.iter().map(|name| Key { namespace: shape.namespace.clone(), name: name.clone() })
    });
    snapshot.volumes = Arc::new(storage.resolve(claims, notes));

    // The server overlooks the taints of a node that is briefly unready. One reading does not show whether it recovers.
    for host in &mut snapshot.hosts {
        if let Some(node) = inputs.store.fleet.node_at(&host.id) {
            host.taints.clone_from(&node.taints);
        }
    }
    snapshot
}
