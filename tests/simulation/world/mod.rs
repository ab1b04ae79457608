//! Kubernetes and the cloud, as far as Tenon can tell them from the real ones.

pub mod api_server;
pub mod bindings;
pub mod cloud;
pub mod daemons;
pub mod devices;
pub mod nodes;
pub mod pods;
pub mod queue;
pub mod scheduler;
pub mod volumes;
pub mod workloads;

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tenon::model::InstanceState;

use self::api_server::ApiServer;
use self::cloud::{Cloud, Machine};
use self::scheduler::Scheduler;
use self::workloads::App;
use crate::script::{Event, MIDNIGHT, Setup};
use crate::trace::Trace;
use crate::{describe, mins};
use kube::ResourceExt;

pub const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];
/// A node that is not Tenon's, and the ID of its instance.
pub const FOREIGN: &str = "foreign";
/// A claim that a user wrote, and that no pool would replace.
pub const HAND_WRITTEN: &str = "hand-written";

pub struct World {
    pub now: Timestamp,
    pub rng: Rng,
    pub setup: Setup,
    pub api: ApiServer,
    pub cloud: Cloud,
    pub apps: Vec<App>,
    pub claims: volumes::Claims,
    pub devices: devices::Devices,
    pub queue: queue::Queue,
    pub scheduler: Scheduler,
    pub bindings: bindings::Bindings,
    pub faults: Faults,
    pub trace: Trace,
    /// When the pool's template was last edited.
    pub pool_edited_at: Timestamp,
}

/// A disturbance that lasts. A number stands for an app or a zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    SlowScheduler,
    SlowStart(usize),
    SlowStop(usize),
    NeverReady(usize),
    /// An admission webhook refuses the app's pods.
    NoNewPods(usize),
    /// The app may have no more pods than it wants.
    FullQuota(usize),
    /// Every PodDisruptionBudget has `maxUnavailable: 0`.
    ZeroBudget,
    Throttling,
    /// Calls to the cloud take effect, and their answers are lost.
    LostAnswers,
    DryZone(usize),
    /// Its machines stop, and the cloud refuses to launch there.
    DeadZone(usize),
    /// The cloud launches instances there that never come to work.
    SilentZone(usize),
    /// Half of the new instances never become a working node.
    Duds,
    /// A third of the new nodes have a fifth less memory than others of their type.
    OddNodes,
    /// The catalog lists every offering as unavailable.
    NoOfferings,
    WatchLag,
    FailingWrites,
    /// The API server that the scheduler talks to cannot reach the binding webhook.
    WebhookUnreachable,
    /// The API server answers 404 for NodeClaims, which still exist.
    ClaimsUnserved,
}

/// For each fault that there has been: when it last began, and when it ends.
#[derive(Default)]
pub struct Faults(BTreeMap<Fault, (Timestamp, Timestamp)>);

impl Faults {
    pub fn begin(&mut self, fault: Fault, lasts: SignedDuration, now: Timestamp) {
        let (since, until) = self.0.get(&fault).copied().filter(|(_, until)| now < *until).unwrap_or((now, now));
        self.0.insert(fault, (since, until.max(now + lasts)));
    }

    /// When the last of such faults ended, or will.
    pub fn end_of(&self, is_such: impl Fn(Fault) -> bool) -> Timestamp {
        self.0.iter().filter(|(fault, _)| is_such(**fault)).map(|(_, (_, until))| *until).max().unwrap_or(MIDNIGHT)
    }
}

impl World {
    pub fn new(setup: Setup, apps: Vec<App>, rng: Rng) -> Self {
        let (api, claims, devices, queue, scheduler, bindings, faults, trace) = Default::default();
        let cloud = Cloud::new(&setup);
        let mut world = Self {
            now: MIDNIGHT,
            rng,
            setup,
            api,
            cloud,
            apps,
            claims,
            devices,
            queue,
            scheduler,
            bindings,
            faults,
            trace,
            pool_edited_at: MIDNIGHT,
        };
        world.apply_pool();
        volumes::add_classes(&mut world);
        if world.setup.has_batch_work {
            devices::add_class_and_template(&mut world);
        }
        if world.setup.has_strangers {
            world.add_strangers();
        }
        world
    }

    fn add_strangers(&mut self) {
        cloud::add_foreign_instance(self);
        let spec = json!({
            "nodeClassRef": class(),
            "requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}],
            "taints": [{"key": "dedicated", "effect": "NoSchedule"}],
            "expireAfter": "5h",
        });
        let claim = json!({"metadata": {"name": HAND_WRITTEN}, "spec": spec});
        self.api.create_claim(serde_json::from_value(claim).unwrap(), MIDNIGHT);
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.0.get(&fault).is_some_and(|(_, until)| self.now < *until)
    }

    /// The only zone in which the pod can run, if there is one.
    pub fn zone_of(&self, pod: &pods::Pod) -> Option<usize> {
        self.apps[pod.app].zone.or_else(|| volumes::zone_of(self, pod))
    }

    pub fn launches_in(&self, zone: usize) -> bool {
        !self.has(Fault::DryZone(zone)) && !self.has(Fault::DeadZone(zone))
    }

    pub fn has_had_for(&self, fault: Fault, time: SignedDuration) -> bool {
        self.has(fault) && self.faults.0[&fault].0 + time <= self.now
    }

    pub fn note(&mut self, text: String) {
        self.trace.note(self.now, text);
    }

    pub fn undergo(&mut self, event: Event) {
        let own = self
            .cloud
            .machines
            .iter()
            .filter(|(id, it)| *id != FOREIGN && it.instance.claim != HAND_WRITTEN && it.ends_at.is_none());
        let (victim, now) = (self.rng.choice(own.map(|(id, _)| id.clone()).collect::<Vec<_>>()), self.now);
        let text = describe::event(self, event, victim.as_ref());
        if matches!(event, Event::Scale { .. } | Event::RollOut { .. }) {
            self.note(text)
        } else {
            self.trace.note_general(now, text)
        }
        match (event, victim.and_then(|id| self.cloud.machines.get_mut(&id))) {
            (Event::Scale { app, replicas }, _) if let Some(starts_after) = self.apps[app].queued => {
                queue::submit(self, app, replicas, starts_after);
            }
            (Event::Scale { app, replicas }, _) => {
                (self.apps[app].wanted, self.apps[app].disturbed_at) = (replicas, now);
            }
            (Event::RollOut { app }, _) => {
                (self.apps[app].revision, self.apps[app].disturbed_at) = (self.apps[app].revision + 1, now)
            }
            (Event::Begin(fault, lasts), _) => {
                self.faults.begin(fault, lasts, now);
                let in_dead_zone = self.cloud.machines.values_mut().filter(|it| fault == Fault::DeadZone(it.zone));
                in_dead_zone.for_each(|machine| machine.go_down(now + lasts, now));
            }
            (Event::EditClass { reserved_mib }, _) => self.cloud.reserve_memory(reserved_mib),
            (Event::EditPool, _) => self.apply_pool(),
            (Event::End, _) => {
                self.apps.iter_mut().filter(|app| app.is_protected).for_each(|app| app.wanted = 0);
                self.setup.expire_after_hours.take().inspect(|_| self.apply_pool());
            }
            (Event::BindLate { app }, _) => {
                let node = self.api.nodes.values().find(|node| api_server::is_deleted(*node)).unwrap().name_any();
                self.apps[app].wanted += 1;
                let uid = workloads::create(self, app, 0, None, None);
                pods::bind(self, &uid, &node.into());
            }
            (Event::AddUnusableVolume, _) => volumes::add_unusable(self),
            (Event::Interrupt, Some(machine)) => {
                (machine.instance.state, machine.ends_at, machine.is_doomed) =
                    (InstanceState::Interrupted, Some(now + mins(2)), true);
            }
            (Event::KillNode, Some(machine)) => machine.go_down(Timestamp::MAX, now),
            (Event::FlapNode(lasts), Some(machine)) => machine.go_down(now + lasts, now),
            (Event::DeleteNode, Some(machine)) => {
                machine.is_doomed = true;
                self.api.edit_node(&machine.instance.id, api_server::delete(now));
            }
            _ => {}
        }
        // A machine that is lost before its node has initialized is a dud like any other.
        let is_initialized =
            |id| self.api.nodes.get(id).is_some_and(|node| node.labels().contains_key("karpenter.sh/initialized"));
        let is_lost = |machine: &Machine| machine.is_doomed || machine.down.is_some_and(|(from, _)| from == now);
        if self.cloud.machines.iter().any(|(id, machine)| is_lost(machine) && id != FOREIGN && !is_initialized(id)) {
            self.cloud.note_dud(now);
        }
    }

    /// Stores the pool as the setup has it. Its nodes get a label with the time, so that all earlier ones drift.
    pub fn apply_pool(&mut self) {
        let setup = &self.setup;
        self.pool_edited_at = self.now;
        self.api.apply_pool(setup.pool_annotations, json!({
            "template": {
                "metadata": {"labels": {"image": self.now.as_second().to_string()}},
                "spec": {
                    "nodeClassRef": class(),
                    "requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": setup.capacity_types}],
                    "expireAfter": setup.expire_after_hours.map_or("Never".to_owned(), |hours| format!("{hours}h")),
                },
            },
            "limits": {"cpu": setup.cpu_limit},
            "disruption": {"consolidateAfter": setup.consolidate_after, "budgets": [{"nodes": setup.budget}]},
        }));
    }
}

fn class() -> serde_json::Value {
    json!({"group": "example.com", "kind": "NodeClass", "name": "default"})
}
