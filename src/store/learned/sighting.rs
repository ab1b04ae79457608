//! When the Store looks at a node to learn from it, and what it sees.

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::{NODES_KEPT, devices, figures};
use crate::api::learned::{NodeRecord, Overhead};
use crate::model::{Claim, ClaimId, HostId, Name, Node, Pod, Role, keys};
use crate::rules;
use crate::store::{Change, Daemons, Store, is_young};

/// What one node shows at present.
pub struct Sighting {
    pub node: NodeRecord,
    pub overhead: Overhead,
    /// Whether the node has had all the time to get its pods, so that those which it lacks will not come.
    pub is_complete: bool,
}

impl Sighting {
    /// `None` if the node has not reported its figures, or is losing its pods.
    fn of(store: &Store, claim: &Claim, now: Timestamp) -> Option<Self> {
        let node = store.fleet.node_of(claim).filter(|node| node.allocatable.cpu > 0 && claim.deleted_at.is_none())?;
        let attach_limits = store.storage.attach_limits(&node.name).into_iter().flatten();
        Some(Self {
            node: NodeRecord {
                launched_at: claim.created_at,
                claim: claim.id.name.clone(),
                allocatable: figures(&node.allocatable),
                attach_limits: attach_limits.map(|(driver, limit)| (driver.clone(), (*limit).into())).collect(),
                devices: devices::published(store.devices.slices.on_node(&node.name)),
            },
            overhead: overhead(store, claim, node),
            is_complete: !is_young(claim, now) && node.is_working(),
        })
    }
}

fn overhead(store: &Store, claim: &Claim, node: &Node) -> Overhead {
    let pods = || chain(store.pods.on_node(&node.name), store.pods.awaiting(&node.name)).map(|pod| &pod.shape);
    let static_pods = pods().filter(|shape| shape.role == Role::Mirror).map(|shape| shape.requests.clone());
    let owners = pods().filter(|shape| shape.role == Role::Daemon).filter_map(|shape| shape.owner.as_ref());
    let is_unforeseen = |uid: &&Name| {
        let template = &claim.template;
        store.daemons.get(uid).is_some_and(|daemon| !rules::runs_on(daemon, &template.labels, None, &template.taints))
    };
    Overhead {
        static_pods: figures(&static_pods.sum()),
        daemon_sets: owners.map(|owner| &owner.uid).filter(is_unforeseen).cloned().collect(),
    }
}

impl Store {
    pub(in crate::store) fn learn_from_new_pod(&mut self, pod: &Pod, changes: &mut Vec<Change>, now: Timestamp) {
        let note = if self.watches.are_current() { Daemons::note_new_pod } else { Daemons::note_listed_pod };
        if let Some(owner) = pod.shape.owner.as_ref().filter(|_| pod.shape.role == Role::Daemon)
            && note(&mut self.daemons, &owner.uid, &pod.shape.requests)
        {
            self.note_daemons_changed(changes, now);
        }
        if let Some(HostId::Claim(id)) = pod.node().map(|node| self.fleet.host_of(node)) {
            self.learn_from(&id, changes, now);
        }
    }

    /// While a watch is behind, a node may seem to lack pods that it has.
    pub(in crate::store) fn learn_from(&mut self, id: &ClaimId, changes: &mut Vec<Change>, now: Timestamp) {
        if let Some(claim) = self.fleet.claim(id).filter(|_| self.watches.are_current()) {
            self.catalogs.learn(claim, Sighting::of(self, claim, now), changes, now);
        }
    }

    pub(in crate::store) fn learn_from_all(&mut self, changes: &mut Vec<Change>, now: Timestamp) {
        // Only the newest few nodes of each type teach anything, and the scheduler waits meanwhile.
        let claims = self.fleet.claims().take_while(|_| self.watches.are_current());
        let by_type = claims.into_group_map_by(|it| (it.pool.clone(), it.template.labels.get(keys::INSTANCE_TYPE)));
        let newest =
            by_type.into_values().flat_map(|it| it.into_iter().k_largest_by_key(NODES_KEPT, |it| it.created_at));
        for id in newest.map(|claim| claim.id.clone()).sorted() {
            self.learn_from(&id, changes, now);
        }
    }
}
