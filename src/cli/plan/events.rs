//! The input as the events that a server's watches would bring, fed to a [`Cluster`].

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;
use smol_str::format_smolstr;

use super::catalogs::Catalogs;
use super::inventory::Inventory;
use super::memory::Memory;
use super::notes::Notes;
use super::pods::{ExpectedPod, ExpectedPods, is_pod_of};
use super::{devices, pools};
use crate::cluster::{Cluster, ClusterCopy};
use crate::decide::Config;
use crate::model::{
    Catalog, Claim, ClaimId, ClaimStatus, ClassRef, Condition, CopyOnWrite, Eviction, Name, Namespaces, Node,
    NodeTemplate, OfferingId, Overlay, Phase, Pod, Policy, Pool, Scheduling, Settings, Shape, keys,
};
use crate::rules;
use crate::store::{Event, Seen, Store, StoredOverlay, StoredPool};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Pending pods are left out, since the snapshot takes them counted by shape, in far less memory.
pub fn feed(
    inventory: Inventory,
    pods: &ExpectedPods,
    catalogs: &Catalogs,
    policy: Policy,
    notes: &mut Notes,
) -> anyhow::Result<ClusterCopy> {
    // The braces free the rest of the inventory before the Store grows.
    let Inventory { pools, overlays, nodes, attach_limits, namespaces, devices, mut memory, .. } = { inventory };
    let mut feed = Feed::new(policy);
    feed.add_overlays(overlays);
    feed.add_pools(pools::usable(pools.into_values().collect(), catalogs.listed, notes), catalogs, notes)?;
    note_unused(feed.store(), notes);
    feed.add_namespaces(namespaces, pods);
    for daemon in &pods.daemons {
        let uid = daemon.owner.as_ref().map(|owner| owner.uid.clone()).unwrap_or_default();
        feed.apply(Event::DaemonSet(uid, Arc::clone(daemon)));
    }
    for (node, limits) in attach_limits {
        feed.apply(Event::CsiNode(node, limits));
    }
    devices.into_events().for_each(|event| feed.apply(event));
    devices::assumed_classes(feed.store(), notes).into_iter().for_each(|event| feed.apply(event));
    // Pods come before their nodes, so that a node's room is counted once and not for each pod.
    pods.admitted.iter().for_each(|pod| feed.add_if_bound(pod));
    for (name, mut node) in nodes {
        feed.add_missing_daemons(&mut node, &pods.daemons, &mut memory)
            .with_context(|| format!("the DaemonSet pods of Node {name}"))?;
        feed.add_node(node);
    }
    Ok(feed.cluster.copy(feed.now))
}

fn note_unused(store: &Store, notes: &mut Notes) {
    for (overlay, clashing) in store.catalogs.conflicts() {
        notes.about(format_args!("{overlay} (with {clashing})"), "left out overlays that clash at the same weight");
    }
    for pool in store.pools.valid().filter(|pool| pool.replicas.is_some()) {
        notes.about(&pool.id, "these pools are static, so only their nodes in the input take pods");
    }
}

struct Feed {
    cluster: Cluster,
    now: Timestamp,
    bound_pods: u64,
    /// Shared by all pods, since `tenon plan` heeds no protection against eviction.
    eviction: CopyOnWrite<Eviction>,
}

impl Feed {
    fn new(policy: Policy) -> Self {
        let cluster = Cluster::new(Config { observes: true, policy, ..Config::default() });
        Self { cluster, now: Timestamp::now(), bound_pods: 0, eviction: CopyOnWrite::default() }
    }

    fn store(&self) -> &Store {
        &self.cluster.view().store
    }

    fn apply(&mut self, event: Event) {
        self.cluster.apply(event, self.now);
    }

    fn add_overlays(&mut self, overlays: BTreeMap<Name, Overlay>) {
        for (name, overlay) in overlays {
            self.apply(Event::Overlay(name, Box::new(StoredOverlay { overlay: Ok(overlay), status: Value::Null })));
        }
    }

    /// The Store keeps a catalog for each distinct [`Settings`], and a copy of the settings in each claim. Only the
    /// class and the kubelet's settings bear on the catalog here, and they may be large, so a number stands for them.
    fn add_pools(&mut self, pools: Vec<Pool>, catalogs: &Catalogs, notes: &mut Notes) -> anyhow::Result<()> {
        let (mut numbers, mut by_settings) = (HashMap::new(), HashMap::new());
        for mut pool in pools {
            let (sizing, next) = (catalogs.sizing(&pool, notes), numbers.len());
            let name = format_smolstr!("{}", numbers.entry(sizing.clone()).or_insert(next));
            let group = pool.template.settings.class.take().and_then(|class| class.group);
            let class = ClassRef { name, group, ..ClassRef::default() };
            pool.template.settings = Settings { class: Some(class), ..Settings::default() };
            if let Entry::Vacant(entry) = by_settings.entry(pool.template.settings.clone()) {
                entry.insert(
                    catalogs.catalog(&sizing).with_context(|| format!("the kubelet settings of pool {}", pool.id))?,
                );
            }
            self.apply(Event::Pool(StoredPool { pool: Arc::new(pool), status: Value::Null }));
        }
        // Catalogs come last, since from then on every pool or overlay would have all overlays applied again.
        by_settings
            .into_iter()
            .for_each(|(settings, catalog)| self.apply(Event::Catalog(Box::new(settings), Ok(catalog))));
        Ok(())
    }

    /// Also those that only pods name. The API server gives each its name as a label.
    fn add_namespaces(&mut self, mut namespaces: Namespaces, pods: &ExpectedPods) {
        for shape in pods.shapes() {
            namespaces.entry(shape.namespace.clone()).or_default();
        }
        for (name, mut labels) in namespaces {
            labels.insert(NAMESPACE_NAME.into(), name.clone());
            self.apply(Event::Namespace(name, labels));
        }
    }

    fn add_if_bound(&mut self, pod: &ExpectedPod) {
        let Some(node) = &pod.node else { return };
        self.bound_pods += 1;
        // The input's UIDs may be missing or repeated. Rising ones are the cheapest for the Store to index.
        let mut uid = format_smolstr!("{:020}", self.bound_pods);
        if !pod.name.is_empty() && self.store().devices.slices.on_node(node).next().is_some() {
            uid = devices::pod_uid(&pod.shape.namespace, &pod.name);
        }
        self.apply(Event::Pod(Pod {
            scheduling: Scheduling::Bound(node.clone()),
            deleted_at: pod.leaving.then_some(self.now),
            ready: true,
            phase: Phase::Running,
            ..Pod::new(pod.name.clone(), uid, Arc::clone(&pod.shape), self.eviction.clone())
        }));
    }

    /// Binds the pods that the DaemonSet controller would create on the node. They may select it by its hostname.
    fn add_missing_daemons(
        &mut self,
        node: &mut Node,
        daemons: &[Arc<Shape>],
        memory: &mut Memory,
    ) -> anyhow::Result<()> {
        Arc::make_mut(&mut node.labels).entry(keys::HOSTNAME.into()).or_insert_with(|| node.name.clone());
        let missing = daemons.iter().filter(|daemon| {
            rules::runs_on(daemon, &*node.labels, Some(&node.name), &node.taints)
                && !self.store().pods.on_node(&node.name).any(|pod| is_pod_of(daemon, &pod.shape))
        });
        for shape in missing.cloned().collect_vec() {
            memory.keep_daemon_pod()?;
            let node = Some(node.name.clone());
            self.add_if_bound(&ExpectedPod { name: Name::default(), shape, node, leaving: false });
        }
        Ok(())
    }

    /// A node with a pool's label gets a claim, by which the Store counts it against limits.
    fn add_node(&mut self, node: Node) {
        let pool = self.store().pools.valid().find(|pool| pools::owns(pool, &node));
        let claim = pool.map(|pool| claim_for(&node, pool, self.store().catalogs.of_pool(pool)));
        let provider_id = claim.as_ref().and_then(|claim| claim.status.provider_id.clone());
        if let Some(claim) = claim {
            self.apply(Event::Claim(seen(claim)));
        }
        // Only its taints keep pods off an unready or cordoned node, so that no plan depends on the clock.
        self.apply(Event::Node(seen(Node { provider_id, ready_changed_at: None, closed_for_removal: false, ..node })));
    }
}

/// The claim is long initialized, so the node is taken as it is. It names no launched offering, so the catalog
/// stays as given. An offering with a count is its candidate, so that the node counts against it.
fn claim_for(node: &Node, pool: &Pool, catalog: Option<&Arc<Catalog>>) -> Claim {
    let is_its = |(id, _): &(OfferingId, u32)| {
        let reservation = node.labels.get(keys::CAPACITY_RESERVATION[0]);
        id.labels().iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && (reservation.is_none() || reservation == id.reservation.as_ref())
    };
    Claim {
        candidates: catalog.and_then(|it| it.counted().find(is_its)).map(|(id, _)| id).into_iter().collect(),
        id: ClaimId { name: node.name.clone(), generation: pool.id.generation },
        uid: node.name.clone(),
        pool: Some(pool.id.clone()),
        template: NodeTemplate { settings: pool.template.settings.clone(), ..NodeTemplate::default() },
        status: ClaimStatus {
            provider_id: Some(node.name.clone()),
            capacity: node.capacity.clone(),
            initialized: Condition::Done(Timestamp::UNIX_EPOCH),
            ..ClaimStatus::default()
        },
        ..Claim::default()
    }
}

fn seen<T>(object: T) -> Seen<T> {
    Seen { object: Box::new(object), resource_version: 0, is_answer: false }
}
