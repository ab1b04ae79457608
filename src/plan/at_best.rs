//! Whether pods that find no room now could ever find any.

use std::sync::Arc;

use super::{WorkLimit, provision};
use crate::model::{Labels, PodSet, Resources, Role, Shape, Snapshot, Spec};

/// Why the pods would have no room even if no other workload ran, every limit was unspent and every offering could be
/// had. `None` if they might. The snapshot must have all pools.
pub fn why_never(snapshot: &Snapshot, mut pods: Vec<PodSet>) -> Option<String> {
    // A pod with an affinity may wait for one that is still to come.
    for PodSet { shape, .. } in pods.iter_mut().filter(|pods| !pods.shape.affinity.is_empty()) {
        *shape = Arc::new(Shape::new(Spec { affinity: Vec::new(), ..shape.spec().clone() }));
    }
    // A volume may be on one node, for which no other can stand.
    let has_volumes = pods.iter().any(|pods| !pods.shape.volume_claims.is_empty());
    let mut best = Snapshot { pending: pods, usage: Resources::default(), ..snapshot.clone() };
    best.exhausted.clear();
    best.offering_usage.clear();
    for state in &mut best.pools {
        state.usage = Resources::default();
        let offerings = Arc::make_mut(&mut state.catalog).types.iter_mut().flat_map(|it| &mut it.offerings);
        offerings.for_each(|offering| offering.available = true);
    }
    // A pool's nodes stand for nothing more than what its unspent limits could launch.
    let is_replaceable = |labels: &Labels| {
        let mut pools = snapshot.pools.iter().map(|state| &state.pool).filter(|pool| pool.replicas.is_none());
        pools.any(|pool| labels.get(&pool.name_label) == Some(&pool.id.name))
    };
    best.hosts.retain(|host| has_volumes || !is_replaceable(&host.labels));
    for host in &mut best.hosts {
        host.pods.retain(|pods| pods.shape.role != Role::Workload);
        host.leaving.clear();
        host.barred.clear();
    }
    for devices in Arc::make_mut(&mut best.dynamic_resources).hosts.values_mut() {
        devices.free.append(&mut devices.taken);
    }
    provision(&best, WorkLimit::default()).unplaced.pop().map(|unplaced| unplaced.reason)
}
