//! Takes in an event in two steps: first the fact, and then every index that depends on what changed.

use std::sync::Arc;

use itertools::{Itertools, chain};
use jiff::Timestamp;

use super::{Change, Event, Kind, Learned, Store, StoredBuffer, WatchState, is_young};
use crate::api::{GENERATIONS, lease};
use crate::model::{ClaimId, HostId, Name, Pod, PoolId, Role, Scheduling, Shape};

impl Store {
    pub fn apply(&mut self, event: Event, now: Timestamp) -> Vec<Change> {
        // Most events are of pods, which cannot make the Store fit to act on.
        let could_be_acted_on = matches!(event, Event::Pod(_)) || self.can_be_acted_on();
        let mut changes = Vec::new();
        self.take_in(event, &mut changes, now);
        self.update_indexes(&mut changes, now);
        if !could_be_acted_on && self.can_be_acted_on() {
            changes.push(Change::Resumed);
        }
        changes
    }

    fn take_in(&mut self, event: Event, changes: &mut Vec<Change>, now: Timestamp) {
        let mut note = |is_change: bool, change: Change| changes.extend(is_change.then_some(change));
        match event {
            Event::Pod(pod) => self.set_pod(&pod.uid.clone(), Some(pod), changes, now),
            Event::Node(seen) => self.fleet.see_node(seen, changes),
            Event::Claim(seen) => self.fleet.see_claim(seen, changes),
            Event::ClaimPlanned(claim) => self.fleet.set_claim(*claim, changes),
            Event::PlannedClaimsAbandoned => self.fleet.remove_unstored_claims(changes),
            Event::ClaimGone(id, uid) => self.fleet.see_claim_gone(&id, &uid, changes),
            Event::Pool(pool) => self.pools.set(&pool.pool.id.clone(), Some(Ok(pool)), changes),
            Event::InvalidPool(id, invalid) => self.pools.set(&id, Some(Err(invalid)), changes),
            Event::Overlay(name, overlay) => self.catalogs.set_overlay(&name, Some(*overlay), changes),
            Event::Catalog(settings, fetched) => {
                let is_first = self.catalogs.get(&settings).is_none() && fetched.is_ok();
                if self.may_need_node() {
                    self.catalogs.needed_at = now;
                }
                self.catalogs.set_fetched(*settings, fetched, changes);
                if is_first {
                    self.learn_from_all(changes, now);
                }
            }
            Event::Learned(Learned { types, daemon_sets }) => {
                self.catalogs.merge_records(types, now);
                self.daemons.merge(daemon_sets);
                self.note_daemons_changed(changes, now);
            }
            Event::InstanceDrifted(id) => {
                self.fleet.claim(&id).inspect(|claim| self.catalogs.note_drift(claim, changes));
            }
            Event::Buffer(uid, buffer) => self.set_buffer(&uid, Some(*buffer), changes),
            Event::DaemonSet(uid, shape) => self.set_daemon_set(&uid, Some(shape), changes, now),
            Event::Deployment(key, wanted) => note(self.workloads.set_deployment(&key, Some(wanted)), Change::Guards),
            Event::PodOwner(uid, owner) => note(self.workloads.set_pod_owner(&uid, Some(owner)), Change::Guards),
            Event::PodBudget(key, budget) => note(self.workloads.set_budget(&key, Some(budget)), Change::Guards),
            Event::PodGroup(key, kind, minimum) => note(self.pod_groups.set(kind, &key, Some(minimum)), Change::Supply),
            Event::Device(key, object) => self.devices.set(&key, *object, &self.fleet, changes),
            Event::ProvisioningRequest(key, request) => self.requests.set(&key, Some(request), changes),
            Event::PodTemplate(key, shape) => self.requests.set_template(&key, Some(shape), changes),
            Event::Namespace(name, labels) => {
                if self.namespaces.get(&name) != Some(&labels) {
                    self.requests.note_change(|request| request.namespace == name, changes);
                    Arc::make_mut(&mut self.namespaces).insert(name, labels);
                }
            }
            Event::VolumeClaim(key, claim) => note(self.storage.claims.put(&key, Some(claim)), Change::Supply),
            Event::Volume(name, volume) => note(self.storage.volumes.put(&name, Some(volume)), Change::Supply),
            Event::StorageClass(name, class) => note(self.storage.classes.put(&name, Some(class)), Change::Supply),
            Event::CsiNode(node, limits) => {
                note(self.storage.attach_limits.put(&node, Some(limits)), Change::Host(self.fleet.host_of(&node)));
            }
            Event::VolumeAttachment(name, attachment) => _ = self.storage.attachments.put(&name, Some(attachment)),
            Event::KarpenterLease(namespace, lease) => {
                self.karpenter_leases.set(&namespace, Some(&lease), self.watches.are_current(), now);
            }
            Event::KarpenterLeaseChecked(namespace, answer) => {
                self.karpenter_leases.note_check(&namespace, answer, now)
            }
            Event::SchedulerLease(lease) => self.second_scheduler_until = lease::live_until(&lease, now),
            Event::SteeringLease(steering) => {
                self.steering = *steering;
                changes.push(Change::ExtenderCalls);
            }
            Event::Deleted(kind, key) => self.delete(kind, &key, changes, now),
            Event::Watch(kind, state) => self.set_watch(kind, state, changes, now),
            Event::Tick => self.tick(changes, now),
        }
    }

    fn may_need_node(&self) -> bool {
        let is_pending = |pod: &Arc<Pod>| pod.scheduling == Scheduling::Unschedulable && pod.is_live_workload();
        self.requests.active().next().is_some() || self.pods.all().any(is_pending)
    }

    fn delete(&mut self, kind: Kind, key: &Name, changes: &mut Vec<Change>, now: Timestamp) {
        let mut note = |is_change: bool, change: Change| changes.extend(is_change.then_some(change));
        match kind {
            Kind::Pod => self.set_pod(key, None, changes, now),
            Kind::Node => self.fleet.see_node_deleted(key, changes),
            Kind::Claim(generation) => {
                self.fleet.see_claim_deleted(&ClaimId { name: key.clone(), generation }, changes)
            }
            Kind::Pool(generation) => self.pools.set(&PoolId { name: key.clone(), generation }, None, changes),
            Kind::Overlay => self.catalogs.set_overlay(key, None, changes),
            Kind::Buffer => self.set_buffer(key, None, changes),
            Kind::DaemonSet => self.set_daemon_set(key, None, changes, now),
            Kind::Deployment => note(self.workloads.set_deployment(key, None), Change::Guards),
            Kind::ReplicaSet | Kind::StatefulSet | Kind::ReplicationController => {
                note(self.workloads.set_pod_owner(key, None), Change::Guards);
            }
            Kind::PodBudget => note(self.workloads.set_budget(key, None), Change::Guards),
            Kind::PodGroup(kind) => note(self.pod_groups.set(kind, key, None), Change::Supply),
            Kind::Device(kind) => self.devices.delete(kind, key, &self.fleet, changes),
            Kind::ProvisioningRequest => self.requests.set(key, None, changes),
            Kind::PodTemplate => self.requests.set_template(key, None, changes),
            Kind::Namespace => drop(Arc::make_mut(&mut self.namespaces).remove(key)),
            Kind::VolumeClaim => note(self.storage.claims.put(key, None), Change::Supply),
            Kind::Volume => note(self.storage.volumes.put(key, None), Change::Supply),
            Kind::StorageClass => note(self.storage.classes.put(key, None), Change::Supply),
            Kind::CsiNode => note(self.storage.attach_limits.put(key, None), Change::Host(self.fleet.host_of(key))),
            Kind::VolumeAttachment => _ = self.storage.attachments.put(key, None),
            Kind::KarpenterLease => self.karpenter_leases.set(key, None, self.watches.are_current(), now),
            Kind::SchedulerLease => self.second_scheduler_until = None,
            Kind::SteeringLease => self.take_in(Event::SteeringLease(Default::default()), changes, now),
        }
    }

    fn set_pod(&mut self, uid: &str, pod: Option<Pod>, changes: &mut Vec<Change>, now: Timestamp) {
        if self.pods.get(uid) == pod.as_ref() {
            return;
        }
        let (old, new) = (self.pods.remove(uid), pod.map(|pod| self.pods.insert(pod)));
        self.lost_pods.note_pod(&self.pods, old.as_deref(), new.as_deref(), now);
        let node_at_work = |pod: &Option<Arc<Pod>>| pod.as_ref().filter(|it| it.is_live_workload())?.node().cloned();
        // The pods of the first list have not just come.
        if let (Some(node), None) | (None, Some(node)) = (node_at_work(&old), node_at_work(&new))
            && self.watches.have_been_current
        {
            self.fleet.note_pods_changed(&node, now);
        }
        if let Some(pod) = new.as_ref().filter(|pod| old.is_none() && pod.shape.role != Role::Workload) {
            self.learn_from_new_pod(pod, changes, now);
        }
        let awaited = chain(&old, &new).filter_map(|pod| pod.awaited_node.as_ref()).dedup();
        let hosts = awaited.map(|node| Change::Host(self.fleet.host_of(node))).collect_vec();
        changes.extend(chain([Change::Pod { old, new }], hosts));
    }

    fn set_daemon_set(&mut self, uid: &Name, pod: Option<Arc<Shape>>, changes: &mut Vec<Change>, now: Timestamp) {
        if self.daemons.set(uid, pod) {
            self.note_daemons_changed(changes, now);
        }
    }

    fn set_buffer(&mut self, uid: &Name, new: Option<StoredBuffer>, changes: &mut Vec<Change>) {
        let old = match new {
            Some(new) => self.buffers.insert(uid.clone(), new),
            None => self.buffers.remove(uid),
        };
        let is_edit = old.as_ref().map(|old| &old.buffer) != self.buffers.get(uid).map(|new| &new.buffer);
        changes.push(if is_edit { Change::Buffers } else { Change::Status });
    }

    fn set_watch(&mut self, kind: Kind, state: WatchState, changes: &mut Vec<Change>, now: Timestamp) {
        let were_current = self.watches.are_current();
        self.watches.set(kind, state, now);
        if !were_current {
            self.learn_from_all(changes, now);
        }
        if state != WatchState::Current {
            self.fleet.forget_versions(kind);
        }
        let is_missing = |it: &_| self.watches.is_unlisted(Kind::Claim(*it)) && self.uses_claim_kind(*it);
        self.watches.missing_claim_kind = GENERATIONS.iter().copied().find(is_missing);
    }

    fn tick(&mut self, changes: &mut Vec<Change>, now: Timestamp) {
        // Renewals are missed while a watch is behind, so no Lease lapses then.
        if self.watches.are_current() {
            self.karpenter_leases.forget_lapsed(now);
        }
        let aged = self.totals.no_longer_young(now).chain(self.unready.newly_dead(now));
        changes.extend(aged.map(|id| Change::Host(HostId::Claim(id.clone()))));
        let wanted = self.wanted_catalogs();
        self.catalogs.retain(|settings| wanted.contains(settings));
    }

    pub(super) fn note_daemons_changed(&mut self, changes: &mut Vec<Change>, now: Timestamp) {
        self.catalogs.invalidate();
        changes.extend(self.young_hosts(now).chain([Change::Supply, Change::Learned]));
    }

    /// The room of a young claim is partly an estimate, from its catalog and from the DaemonSets.
    fn young_hosts(&self, now: Timestamp) -> impl Iterator<Item = Change> {
        let young = self.totals.unsettled().filter(move |claim| is_young(claim, now));
        young.map(|claim| Change::Host(HostId::Claim(claim.id.clone())))
    }

    /// Brings everything that is derived up to date with these changes, and adds the changes that follow from them.
    fn update_indexes(&mut self, changes: &mut Vec<Change>, now: Timestamp) {
        let mut follow_ups = Vec::new();
        for change in &*changes {
            match change {
                Change::Host(HostId::Claim(id)) => self.index_claim(id, &mut follow_ups, now),
                Change::Claim { new: Some(claim), .. } if !self.catalogs.has_answer(&claim.template.settings) => {
                    follow_ups.push(Change::CatalogWanted);
                }
                Change::Pool(_) => {
                    self.catalogs.invalidate();
                    follow_ups.extend([Change::CatalogWanted, Change::Supply]);
                }
                _ => {}
            }
        }
        if self.catalogs.update(&self.pools, &self.daemons, &mut follow_ups, now) {
            follow_ups.extend(self.young_hosts(now));
        }
        changes.append(&mut follow_ups);
    }

    fn index_claim(&mut self, id: &ClaimId, changes: &mut Vec<Change>, now: Timestamp) {
        self.learn_from(id, changes, now);
        let claim = self.fleet.claim(id);
        let node = claim.and_then(|claim| self.fleet.node_of(claim)).map(AsRef::as_ref);
        self.totals.set(id, claim, node, now);
        if self.unready.track(id, claim.map(AsRef::as_ref).zip(node), now) {
            changes.push(Change::NodeDied(id.clone()));
        }
    }
}
