//! The instances that exist, and the rules for launching and deleting them.

use std::collections::BTreeMap;
use std::ops::Bound;

use axum::http::StatusCode;
use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::info;

use super::kubelet::{Hardware, Kubelet};
use super::server::Refusal;
use super::{Behaviour, Health};
use crate::cloud::http::wire::{self, INSUFFICIENT_CAPACITY};
use crate::cloud::kubelet::KubeletSettings;
use crate::model::{Catalog, InstanceState, Name, OfferingId, Price, keys};

const PAGE_SIZE: usize = 200;

pub struct Fleet {
    pub behaviour: watch::Sender<Behaviour>,
    pub records: Mutex<Records>,
    /// The cluster that machines join.
    cluster: Option<kube::Client>,
    /// Keeps IDs apart from those of an earlier run, whose Nodes may remain.
    id_prefix: u16,
}

#[derive(Default)]
pub struct Records {
    /// By ID, which is the order of launch.
    pub machines: BTreeMap<Name, Machine>,
    /// The kubelets of other clouds' machines, by node name.
    pub guests: BTreeMap<Name, watch::Sender<Health>>,
    pub calls: Calls,
}

/// Running totals.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calls {
    /// Every call, whatever came of it.
    pub all: usize,
    pub launch_attempts: usize,
    /// Instances made.
    pub launches: usize,
    pub lists: usize,
    /// Requests for one instance.
    pub lookups: usize,
}

pub struct Machine {
    pub instance: wire::Instance,
    pub price: Price,
    /// The kubelet stops when this is dropped.
    pub kubelet: Option<watch::Sender<Health>>,
}

impl Fleet {
    pub fn new(behaviour: Behaviour, cluster: Option<kube::Client>) -> Self {
        let behaviour = watch::Sender::new(behaviour);
        Self { behaviour, records: Mutex::default(), cluster, id_prefix: fastrand::u16(..) }
    }

    pub fn catalog(&self, settings: &wire::Settings) -> Result<Catalog, Refusal> {
        let behaviour = self.behaviour.borrow();
        let class = settings.class.as_ref().map(|class| &class.name);
        let barred = |name: &Name| behaviour.unlaunchable.iter().any(|pair| Some(&pair.0) == class && pair.1 == *name);
        let types = KubeletSettings::read(settings.kubelet.as_ref()).and_then(|kubelet| {
            behaviour.catalog.types.iter().filter(|it| !barred(&it.name)).map(|it| kubelet.apply(it)).try_collect()
        });
        Ok(Catalog {
            types: types.map_err(|error| Refusal::bad_request(format!("kubelet: {error:#}")))?,
            class_revision: behaviour.catalog.class_revision.clone(),
            ..Catalog::default()
        })
    }

    pub fn launch(&self, launch: wire::Launch) -> Result<wire::Instance, Refusal> {
        let mut records = self.records.lock();
        records.calls.launch_attempts += 1;
        let mut instances = records.machines.values().map(|machine| &machine.instance);
        if let Some(existing) = instances.find(|it| it.token == launch.token && it.cluster == launch.cluster) {
            return Ok(existing.clone());
        }
        let id = Name::from(format!("i-{:04x}{:06}", self.id_prefix, records.calls.launches + 1));
        let (offering, price, hardware) = self.choose(&id, &launch, &records)?;
        info!(%id, claim = %launch.claim, "launched {offering} at {price}");
        records.calls.launches += 1;

        let behaviour = self.behaviour.borrow();
        let health = self.start_kubelet(hardware, behaviour.boot_health);
        let instance = wire::Instance {
            id: id.clone(),
            provider_id: None,
            state: InstanceState::Pending,
            launched_at: Timestamp::now(),
            token: launch.token,
            cluster: launch.cluster,
            claim: launch.claim,
            offering: offering.into(),
            drifted: None,
        };
        let machine = records.machines.entry(id).or_insert(Machine { instance, price, kubelet: Some(health) });
        machine.advance(&behaviour);
        Ok(machine.instance.clone())
    }

    /// The kubelet stops when the sender is dropped.
    pub fn start_kubelet(&self, hardware: Hardware, health: Health) -> watch::Sender<Health> {
        let (sender, health) = watch::channel(health);
        if let Some(client) = self.cluster.clone() {
            tokio::spawn(Kubelet::new(client, hardware, self.behaviour.subscribe(), health).run());
        }
        sender
    }

    /// Takes the first candidate that can be had.
    fn choose(
        &self,
        id: &Name,
        launch: &wire::Launch,
        records: &Records,
    ) -> Result<(OfferingId, Price, Hardware), Refusal> {
        if launch.token.is_empty() || launch.candidates.is_empty() {
            return Err(Refusal::bad_request("a launch needs a token and at least one candidate"));
        }
        let catalog = self.catalog(&launch.settings)?;
        let behaviour = self.behaviour.borrow();
        if let Some(status) = behaviour.launch_failure(&launch.labels) {
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            return Err(Refusal::new(status, "LaunchFailed", "the simulated launch failed"));
        }
        let chosen = launch.candidates.iter().cloned().map_into().find_map(|candidate: OfferingId| {
            let (instance_type, offering) = catalog.find(&candidate)?;
            let mut own_labels = instance_type.node_labels(offering);
            own_labels.insert(keys::HOSTNAME.into(), id.clone());
            let mut labels = launch.labels.clone();
            labels.extend(own_labels.clone());
            let running = records.machines.values().filter(|it| candidate == it.instance.offering.clone().into());
            let has_room = offering.count.is_none_or(|count| running.count() < count as usize);
            (offering.available && has_room && !behaviour.is_sold_out(&labels)).then(|| {
                let bare = behaviour.ignore_launch_metadata;
                let asked_taints = launch.taints.iter().filter(|_| !bare).cloned();
                let hardware = Hardware {
                    name: id.clone(),
                    provider_id: provider_id(id),
                    labels: if bare { own_labels } else { labels },
                    taints: asked_taints.chain(behaviour.boot_taints.iter().map_into()).collect(),
                    capacity: instance_type.capacity.clone() - &behaviour.shortfall,
                    allocatable: instance_type.allocatable.clone() - &behaviour.shortfall,
                    devices: behaviour.published_devices.as_ref().unwrap_or(&instance_type.devices).clone(),
                };
                (candidate, offering.price, hardware)
            })
        });
        chosen.ok_or_else(|| Refusal::new(StatusCode::CONFLICT, INSUFFICIENT_CAPACITY, "no candidate can be had"))
    }

    pub fn list(&self, query: &wire::ListQuery) -> wire::InstancePage {
        let mut records = self.records.lock();
        records.calls.lists += 1;
        let shown = if self.behaviour.borrow().empty_lists { 0 } else { PAGE_SIZE };
        let after = query.resume.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let instances = records.machines.range::<str, _>((after, Bound::Unbounded)).map(|(_, it)| &it.instance);
        let items = instances.filter(|it| it.cluster == query.cluster).take(shown).cloned().collect_vec();
        wire::InstancePage { resume: items.get(PAGE_SIZE - 1).map(|last| last.id.to_string()), items }
    }

    pub fn get(&self, id: &str) -> Option<wire::Instance> {
        let mut records = self.records.lock();
        records.calls.lookups += 1;
        records.machines.get(id).map(|machine| machine.instance.clone())
    }

    /// Leaves the Node, as a cloud without a cloud controller manager does.
    pub fn delete(&self, id: &str) -> Option<wire::Instance> {
        let mut records = self.records.lock();
        let machine = records.machines.get_mut(id)?;
        machine.instance.state = InstanceState::Terminating;
        machine.kubelet = None;
        let instance = machine.instance.clone();
        if !machine.advance(&self.behaviour.borrow()) {
            info!(%id, "deleted");
            records.machines.remove(id);
        }
        Some(instance)
    }

    pub fn adjust(&self, change: impl FnOnce(&mut Behaviour)) {
        let mut records = self.records.lock();
        self.behaviour.send_modify(change);
        records.machines.retain(|_, machine| machine.advance(&self.behaviour.borrow()));
    }

    /// `None` if no kubelet of this cloud serves that node.
    pub fn health(&self, node: &str) -> Option<Health> {
        let records = self.records.lock();
        let kubelet = records.machines.get(node).and_then(|machine| machine.kubelet.as_ref());
        kubelet.or(records.guests.get(node)).map(|health| *health.borrow())
    }
}

impl Machine {
    /// Leaves a passing state unless that is held. Returns whether the machine still exists.
    fn advance(&mut self, behaviour: &Behaviour) -> bool {
        if self.instance.state == InstanceState::Pending && !behaviour.hold_pending {
            self.instance.state = InstanceState::Running;
            self.instance.provider_id = Some(provider_id(&self.instance.id));
        }
        self.instance.state != InstanceState::Terminating || behaviour.hold_termination
    }
}

fn provider_id(id: &str) -> Name {
    format!("sim://{id}").into()
}
