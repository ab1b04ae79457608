//! The kinds that Tenon watches, and where each is kept.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};

use super::buffers::BufferMirror;
use super::overlays::OverlayMirror;
use super::rivals::RivalMirror;
use super::second_scheduler::SchedulerMirror;
use super::watch::{Mirror, Watch};
use super::{Cluster, State, StoredPool};
use crate::api::daemon_set::DaemonSetObject;
use crate::api::node::NodeObject;
use crate::api::pod::PodObject;
use crate::api::volume::{
    ClaimObject, ClaimSummary, ClassObject, ClassSummary, CsiNodeObject, VolumeObject, VolumeSummary,
};
use crate::api::{self, Error, keys, lease};
use crate::model::{Claim, ClaimId, ClassRef, Generation, Labels, Name, Node, Pod, PoolId, Shape};

/// Whether the provider reads a node class. Pools and claims of any other class are not mirrored.
pub type Serves = Arc<dyn Fn(&ClassRef) -> bool + Send + Sync>;
/// Adds what the provider assumes of a pool.
pub type Defaults = Arc<dyn Fn(&mut crate::model::Pool) + Send + Sync>;

/// One endless task for each kind.
pub fn watch_all(
    state: &Arc<State>,
    client: &Client,
    serves: &Serves,
    defaults: &Defaults,
) -> Vec<BoxFuture<'static, ()>> {
    let client = || client.clone();
    let own_leases = || Api::default_namespaced(client());
    let (overlays, buffers) = (api::overlay::resource(), api::buffer::resource());
    let mut watches = vec![
        Watch::new(state, "pods", Api::all(client()), Pods).run().boxed(),
        Watch::new(state, "nodes", Api::all(client()), Nodes).run().boxed(),
        Watch::new(state, "daemonsets", Api::all(client()), Daemons).run().boxed(),
        Watch::new(state, "namespaces", Api::all(client()), Namespaces).run().boxed(),
        Watch::new(state, "persistentvolumeclaims", Api::all(client()), VolumeClaims).run().boxed(),
        Watch::new(state, "persistentvolumes", Api::all(client()), Volumes).run().boxed(),
        Watch::new(state, "storageclasses", Api::all(client()), Classes).run().boxed(),
        Watch::new(state, "csinodes", Api::all(client()), CsiNodes).run().boxed(),
        Watch::new(state, lease::STEERING, own_leases(), Calls).only(lease::STEERING).run().boxed(),
        Watch::new(state, lease::SCHEDULER, own_leases(), SchedulerMirror).only(lease::SCHEDULER).run().boxed(),
        Watch::new(state, lease::KARPENTER, Api::all(client()), RivalMirror).only(lease::KARPENTER).run().boxed(),
        Watch::new(state, &overlays.plural, Api::all_with(client(), &overlays), OverlayMirror).run().boxed(),
        Watch::new(state, &buffers.plural, Api::all_with(client(), &buffers), BufferMirror).run().boxed(),
    ];
    watches.extend(super::mirror_guards::watch(state, &client()));
    watches.extend(super::controllers::watch(state, &client()));
    for &generation in api::GENERATIONS {
        let (pools, claims) = (api::pool::resource(generation), api::claim::resource(generation));
        watches.extend([
            Watch::new(
                state,
                &pools.plural,
                Api::all_with(client(), &pools),
                Pools(generation, serves.clone(), defaults.clone()),
            )
            .run()
            .boxed(),
            Watch::new(state, &claims.plural, Api::all_with(client(), &claims), Claims(generation, serves.clone()))
                .run()
                .boxed(),
        ]);
    }
    watches
}

/// Whether that changed anything.
pub(super) fn put<T: PartialEq>(map: &mut HashMap<Name, T>, key: &Name, value: Option<T>) -> bool {
    let old = match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    };
    old.as_ref() != map.get(key)
}

struct Pods;

impl Mirror for Pods {
    type Object = PodObject;
    type Summary = Pod;

    fn key(&self, pod: &PodObject) -> Name {
        pod.uid().unwrap_or_default().into()
    }

    fn read(&self, pod: &PodObject) -> Result<Pod, Error> {
        pod.to_model()
    }

    fn store(&self, cluster: &mut Cluster, uid: &Name, pod: Option<Pod>) {
        cluster.set_pod(uid, pod);
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.pods.uids().cloned().collect()
    }
}

struct Nodes;

impl Mirror for Nodes {
    type Object = NodeObject;
    type Summary = Node;

    fn read(&self, node: &NodeObject) -> Result<Node, Error> {
        node.to_model()
    }

    fn store(&self, cluster: &mut Cluster, name: &Name, node: Option<Node>) {
        cluster.set_node(name, node);
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.fleet.nodes.keys().cloned().collect()
    }
}

struct Daemons;

impl Mirror for Daemons {
    type Object = DaemonSetObject;
    type Summary = Shape;

    fn key(&self, daemon: &DaemonSetObject) -> Name {
        daemon.uid().unwrap_or_default().into()
    }

    fn read(&self, daemon: &DaemonSetObject) -> Result<Shape, Error> {
        daemon.to_model()
    }

    fn store(&self, cluster: &mut Cluster, uid: &Name, shape: Option<Shape>) {
        cluster.set_daemon(uid, shape);
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.daemons.keys().cloned().collect()
    }
}

struct Namespaces;

impl Mirror for Namespaces {
    type Object = Namespace;
    type Summary = Labels;

    fn read(&self, namespace: &Namespace) -> Result<Labels, Error> {
        Ok(namespace.labels().iter().map(|(key, value)| (key.into(), value.into())).collect())
    }

    fn store(&self, cluster: &mut Cluster, name: &Name, labels: Option<Labels>) {
        cluster.set_namespace(name, labels);
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.namespaces.keys().cloned().collect()
    }
}

struct VolumeClaims;

impl Mirror for VolumeClaims {
    type Object = ClaimObject;
    type Summary = ClaimSummary;

    fn read(&self, claim: &ClaimObject) -> Result<ClaimSummary, Error> {
        Ok(claim.to_summary())
    }

    fn store(&self, cluster: &mut Cluster, key: &Name, claim: Option<ClaimSummary>) {
        if put(&mut cluster.storage.claims, key, claim) {
            cluster.supply_changed();
        }
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.storage.claims.keys().cloned().collect()
    }
}

struct Volumes;

impl Mirror for Volumes {
    type Object = VolumeObject;
    type Summary = VolumeSummary;

    fn read(&self, volume: &VolumeObject) -> Result<VolumeSummary, Error> {
        volume.to_summary()
    }

    fn store(&self, cluster: &mut Cluster, name: &Name, volume: Option<VolumeSummary>) {
        if put(&mut cluster.storage.volumes, name, volume) {
            cluster.supply_changed();
        }
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.storage.volumes.keys().cloned().collect()
    }
}

struct Classes;

impl Mirror for Classes {
    type Object = ClassObject;
    type Summary = ClassSummary;

    fn read(&self, class: &ClassObject) -> Result<ClassSummary, Error> {
        Ok(class.to_summary())
    }

    fn store(&self, cluster: &mut Cluster, name: &Name, class: Option<ClassSummary>) {
        if put(&mut cluster.storage.classes, name, class) {
            cluster.supply_changed();
        }
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.storage.classes.keys().cloned().collect()
    }
}

struct CsiNodes;

impl Mirror for CsiNodes {
    type Object = CsiNodeObject;
    type Summary = BTreeMap<Name, u32>;

    fn read(&self, node: &CsiNodeObject) -> Result<Self::Summary, Error> {
        Ok(node.to_summary())
    }

    fn store(&self, cluster: &mut Cluster, node: &Name, limits: Option<Self::Summary>) {
        if put(&mut cluster.storage.attach_limits, node, limits) {
            cluster.refresh_node(node);
        }
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster.storage.attach_limits.keys().cloned().collect()
    }
}

struct Calls;

impl Mirror for Calls {
    type Object = Lease;
    type Summary = BTreeMap<Name, Timestamp>;

    fn read(&self, lease: &Lease) -> Result<Self::Summary, Error> {
        let calls = lease.annotations().get(keys::EXTENDER_CALLS).map_or("{}", String::as_str);
        serde_json::from_str(calls).map_err(|error| Error::new(keys::EXTENDER_CALLS, error))
    }

    fn store(&self, cluster: &mut Cluster, _: &Name, calls: Option<Self::Summary>) {
        cluster.detection.note_shared(calls.unwrap_or_default());
    }

    fn stored_keys(&self, _: &Cluster) -> HashSet<Name> {
        HashSet::new()
    }
}

struct Pools(Generation, Serves, Defaults);

impl Mirror for Pools {
    type Object = DynamicObject;
    type Summary = StoredPool;

    fn read(&self, object: &DynamicObject) -> Result<StoredPool, Error> {
        let mut pool = api::pool::read(self.0, object)?;
        (self.2)(&mut pool);
        Ok(StoredPool { pool: Arc::new(pool), status: object.data["status"].clone() })
    }

    fn store(&self, cluster: &mut Cluster, name: &Name, pool: Option<StoredPool>) {
        let id = PoolId { name: name.clone(), generation: self.0 };
        cluster.invalid_pools.remove(&id);
        cluster.set_pool(&id, pool.filter(|it| it.pool.template.settings.class.iter().all(&*self.1)));
    }

    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        cluster
            .pools
            .keys()
            .chain(cluster.invalid_pools.keys())
            .filter(|id| id.generation == self.0)
            .map(|id| id.name.clone())
            .collect()
    }

    /// Its owner no longer wants the old terms, and the new ones are unknown: it launches and removes nothing.
    fn on_unreadable(&self, cluster: &mut Cluster, object: &DynamicObject, error: &Error) {
        let id = PoolId { name: object.name_any().into(), generation: self.0 };
        self.store(cluster, &id.name, None);
        if api::pool::class_of(object).iter().all(&*self.1) {
            cluster.invalid_pools.insert(id, (error.clone(), object.data["status"].clone()));
        }
    }
}

struct Claims(Generation, Serves);

impl Mirror for Claims {
    type Object = DynamicObject;
    type Summary = Claim;

    /// Their instances run on.
    const OUTLIVES_ITS_KIND: bool = true;

    fn read(&self, object: &DynamicObject) -> Result<Claim, Error> {
        api::claim::read(self.0, object)
    }

    fn store(&self, cluster: &mut Cluster, name: &Name, claim: Option<Claim>) {
        let id = ClaimId { name: name.clone(), generation: self.0 };
        match claim.filter(|claim| claim.template.settings.class.iter().all(&*self.1)) {
            Some(claim) => cluster.set_claim(claim),
            None if cluster.fleet.claims.contains_key(&id) => cluster.remove_claim(&id),
            None => {}
        }
    }

    /// A claim that is still being created may be missing from the list.
    fn stored_keys(&self, cluster: &Cluster) -> HashSet<Name> {
        let written = cluster.claims().filter(|claim| claim.id.generation == self.0 && !claim.uid.is_empty());
        written.map(|claim| claim.id.name.clone()).collect()
    }

    fn set_listed(&self, cluster: &mut Cluster, is_listed: bool) {
        let unserved = &mut cluster.claim_kinds.unserved;
        if is_listed {
            unserved.remove(&self.0)
        } else {
            unserved.insert(self.0)
        };
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn take_in<M: Mirror<Object = DynamicObject>>(mirror: &M, cluster: &mut Cluster, name: &str, spec: Value) {
        let object = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
        match mirror.read(&object) {
            Ok(summary) => mirror.store(cluster, &name.into(), Some(summary)),
            Err(error) => mirror.on_unreadable(cluster, &object, &error),
        }
    }

    #[test]
    fn pools_and_claims_of_another_provider_are_not_mirrored() {
        let serves: Serves = Arc::new(|class| class.group.as_deref() == Some("ours"));
        let (pools, claims) = (Pools(Generation::V1, serves.clone(), Arc::new(|_| {})), Claims(Generation::V1, serves));
        let mut cluster = Cluster::default();
        for group in ["ours", "theirs"] {
            let node = json!({"requirements": [], "nodeClassRef": {"group": group, "kind": "Class", "name": "a"}});
            take_in(&pools, &mut cluster, group, json!({"template": {"spec": node}}));
            take_in(&pools, &mut cluster, &format!("bad-{group}"), json!({"template": {"spec": node}, "weight": 0}));
            take_in(&claims, &mut cluster, group, node);
        }
        assert_eq!(pools.stored_keys(&cluster), HashSet::from(["ours".into(), "bad-ours".into()]));
        assert_eq!(cluster.claims().map(|claim| claim.id.name.as_str()).collect::<Vec<_>>(), ["ours"]);
    }
}
