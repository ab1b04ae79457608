//! Everything that is known of the cluster, and the changes to pods, pools and DaemonSets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::buffers::Buffers;
use super::catalogs::Catalogs;
use super::claim_kinds::ClaimKinds;
use super::controllers::Controllers;
use super::dead_nodes::DeadNodes;
use super::fleet::Fleet;
use super::health::{Health, Upkeep};
use super::history::History;
use super::moves::Moves;
use super::overlays::Overlays;
use super::pods::Pods;
use super::rivals::Rival;
use super::roster::Roster;
use super::setbacks::Setbacks;
use super::storage::Storage;
use super::workloads::Workloads;
use super::{Signals, Steering};
use crate::api;
use crate::model::{CopyOnWrite, HostId, Labels, Name, Namespaces, Pod, Policy, Pool, PoolId, Role, Scheduling, Shape};
use crate::steer::{Board, Detection};

/// Whatever grows with the cluster is [`CopyOnWrite`], so a clone takes microseconds.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub board: Board,
    pub detection: Detection,
    pub setbacks: Setbacks,
    pub upkeep: Upkeep,
    /// Whether Tenon only says what it would do.
    pub observes: bool,
    pub(super) health: CopyOnWrite<Health>,
    pub(super) dead_nodes: DeadNodes,
    pub(super) history: CopyOnWrite<History>,
    pub(super) moves: Moves,
    pub(super) workloads: Workloads,
    pub(super) controllers: Controllers,
    pub policy: Policy,
    pub(super) pods: Pods,
    pub(super) fleet: Fleet,
    pub(super) roster: Roster,
    pub(super) catalogs: Catalogs,
    pub(super) storage: Storage,
    pub(super) pools: CopyOnWrite<BTreeMap<PoolId, StoredPool>>,
    /// With the status that the API server has.
    pub(super) invalid_pools: BTreeMap<PoolId, (api::Error, Value)>,
    pub(super) overlays: Overlays,
    pub(super) buffers: Buffers,
    /// By namespace.
    pub(super) rivals: BTreeMap<Name, Rival>,
    pub(super) second_scheduler_until: Option<Timestamp>,
    /// By UID.
    pub(super) daemons: BTreeMap<Name, Arc<Shape>>,
    pub(super) namespaces: Arc<Namespaces>,
    pub(super) steering: Steering,
    /// By the watch's name: whether it is up to date.
    pub(super) watches: BTreeMap<String, bool>,
    pub(super) claim_kinds: ClaimKinds,
    pub(super) broken_watches: usize,
    has_synced: bool,
    /// `None` while nothing reads them.
    changed_hosts: Option<BTreeSet<HostId>>,
    stirrings: u64,
    supply_revision: u64,
    pub(super) fleet_revision: u64,
    pub(super) signals: Arc<Signals>,
    /// Stands in for the system's clock.
    pub(super) virtual_time: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct StoredPool {
    pub pool: Arc<Pool>,
    /// As the API server has it.
    pub status: Value,
}

impl Cluster {
    pub(super) fn new(steering: Steering, signals: Arc<Signals>) -> Self {
        Self { steering, signals, ..Self::default() }
    }

    /// For changes that come without a time.
    pub(super) fn now(&self) -> Timestamp {
        self.virtual_time.unwrap_or_else(Timestamp::now)
    }

    /// Whether every watch is up to date, no Karpenter is at work, and Tenon is to act.
    /// Without that, nothing is launched, removed or refused.
    pub fn is_synced(&self) -> bool {
        self.watches_are_current() && !self.misses_claim_kind() && self.rival().is_none() && !self.observes
    }

    pub fn watches_are_current(&self) -> bool {
        !self.watches.is_empty() && self.watches.values().all(|current| *current)
    }

    /// Whether the watches ever were.
    pub fn has_synced(&self) -> bool {
        self.has_synced
    }

    pub(super) fn set_watch(&mut self, name: &str, current: bool) {
        let was_current = self.watches.insert(name.to_owned(), current) == Some(true);
        let missed_claim_kind = self.misses_claim_kind();
        self.look_for_missing_claim_kind();
        if (!was_current || missed_claim_kind && !self.misses_claim_kind()) && self.watches_are_current() {
            self.has_synced = true;
            self.resume();
        }
    }

    pub(super) fn resume(&mut self) {
        self.touch_all_hosts();
        self.supply_changed();
    }

    /// Counts what a batch should wait out: pods that find no node, and pods that land wherever their scheduler likes.
    pub fn stirrings(&self) -> u64 {
        self.stirrings
    }

    /// Changes whenever a pod that could not be placed deserves another try.
    pub fn supply_revision(&self) -> u64 {
        self.supply_revision
    }

    /// Changes whenever consolidation or replacement might come out differently.
    pub fn fleet_revision(&self) -> u64 {
        self.fleet_revision
    }

    /// Has the disruption loop look again, for something that the passing of time has changed.
    pub fn reconsider_disruption(&mut self) {
        self.fleet_revision += 1;
    }

    pub(super) fn supply_changed(&mut self) {
        self.fleet_revision += 1;
        self.supply_revision += 1;
        self.signals.demand.notify_one();
    }

    /// Asks the lifecycle loop to look at this host.
    pub fn touch(&mut self, host: HostId) {
        self.fleet_revision += 1;
        if let Some(changed) = &mut self.changed_hosts {
            changed.insert(host);
            self.signals.hosts.notify_one();
        }
    }

    /// Starts or stops collecting the hosts that change. At the start, all count as changed.
    pub fn track_hosts(&mut self, on: bool) {
        self.changed_hosts = on.then(BTreeSet::new);
        self.history.forget_starting_pods();
        self.touch_all_hosts();
    }

    pub(super) fn is_leading(&self) -> bool {
        self.changed_hosts.is_some()
    }

    fn touch_all_hosts(&mut self) {
        for host in self.fleet.own_hosts() {
            self.touch(host);
        }
    }

    pub fn take_changed_hosts(&mut self) -> BTreeSet<HostId> {
        self.changed_hosts.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn forget_host(&mut self, host: &HostId) {
        self.board.remove_site(host);
        self.touch(host.clone());
    }

    pub fn namespaces(&self) -> &Arc<Namespaces> {
        &self.namespaces
    }

    pub(super) fn set_namespace(&mut self, name: &str, labels: Option<Labels>) {
        if self.namespaces.get(name) != labels.as_ref() {
            let namespaces = Arc::make_mut(&mut self.namespaces);
            match labels {
                Some(labels) => namespaces.insert(name.into(), labels),
                None => namespaces.remove(name),
            };
        }
    }

    pub fn pod(&self, uid: &str) -> Option<&Pod> {
        self.pods.get(uid)
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        self.pods.on_node(node).map(AsRef::as_ref)
    }

    pub(super) fn set_pod(&mut self, uid: &str, pod: Option<Pod>) {
        if self.pods.get(uid) == pod.as_ref() {
            return;
        }
        let now = self.now();
        let old = self.pods.remove(uid);
        let new = pod.map(|pod| self.pods.insert(pod));
        let was_granted = self.board.has_grant(uid);
        let (old, new) = (old.as_deref(), new.as_deref());
        self.board.update_pod(old, new, now);
        if self.is_leading() {
            self.history.note_pod(uid, old.is_none(), new, now);
        }

        self.note_pod_of_workload(old, new);

        let before = old.map(|pod| &pod.scheduling);
        match new {
            Some(pod) if before == Some(&pod.scheduling) => {}
            Some(pod @ Pod { scheduling: Scheduling::Unschedulable, .. }) if pod.is_live_workload() => {
                self.stirrings += 1;
                self.signals.demand.notify_one();
            }
            Some(Pod { scheduling: Scheduling::Bound(_), shape, .. }) if before.is_some() && !was_granted => {
                self.detection.note_binding(&shape.scheduler, now);
                self.stirrings += u64::from(shape.role == Role::Workload && before == Some(&Scheduling::Unschedulable));
            }
            _ => {}
        }

        let is_at_work = |pod: Option<&Pod>| pod.is_some_and(|pod| pod.is_live_workload() && pod.node().is_some());
        let node = new.into_iter().chain(old).find_map(Pod::node);
        if let Some(host) = node.and_then(|node| self.board.host_of(node)).cloned() {
            if self.has_synced && is_at_work(old) != is_at_work(new) {
                self.fleet.note_pod_change(&host, now);
            }
            if self.is_own(&host) {
                self.touch(host);
            }
        }
    }

    pub fn pools(&self) -> impl Iterator<Item = &StoredPool> {
        self.pools.values()
    }

    pub(super) fn set_pool(&mut self, id: &PoolId, new: Option<StoredPool>) {
        let old = match new {
            Some(new) => self.pools.insert(id.clone(), new),
            None => self.pools.remove(id),
        };
        if old.map(|old| old.pool).as_ref() != self.pools.get(id).map(|new| &new.pool) {
            // The first sight of a pool is no edit, and leaves what the last leader reported.
            if self.has_synced {
                self.setbacks.forgive(id);
            }
            self.catalogs_changed();
            self.signals.settings.notify_one();
            self.touch_all_hosts();
            self.supply_changed();
        }
    }

    pub(super) fn set_daemon(&mut self, uid: &str, shape: Option<Shape>) {
        if self.daemons.get(uid).map(AsRef::as_ref) != shape.as_ref() {
            match shape {
                Some(shape) => self.daemons.insert(uid.into(), Arc::new(shape)),
                None => self.daemons.remove(uid),
            };
            self.refresh_young_claims();
            self.supply_changed();
        }
    }
}
