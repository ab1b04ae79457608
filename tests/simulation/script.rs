//! What a seed stands for: how the cluster is set up, and what befalls it in a day.

use std::ops::Range;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use crate::world::cloud::Types;
use crate::world::volumes::{LISTED_ATTACH_LIMIT, Volume};
use crate::world::workloads::{App, Controller};
use crate::world::{Fault, ZONES};
use crate::{mins, secs};

pub const MIDNIGHT: Timestamp = Timestamp::constant(20_089 * 86_400, 0);
/// Besides those that bring each app up.
const WORKLOAD_CHANGES_PER_HOUR: usize = 4;
const DISTURBANCES: usize = 30;
const WITHOUT_RESERVED: [&[&str]; 2] = [&["on-demand"], &["on-demand", "spot"]];
const WITH_RESERVED: [&[&str]; 2] = [&["on-demand", "reserved"], &["on-demand", "spot", "reserved"]];

pub struct Script {
    pub seed: u64,
    pub end: Timestamp,
    pub rng: Rng,
    pub setup: Setup,
    pub apps: Vec<App>,
    pub events: Vec<(Timestamp, Event)>,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub scheduler_calls_extender: bool,
    /// Whether the binding webhook is installed, with the right to bind.
    pub passes_bindings: bool,
    pub capacity_types: &'static [&'static str],
    pub consolidate_after: &'static str,
    pub expire_after_hours: Option<i64>,
    pub budget: &'static str,
    pub cpu_limit: i64,
    /// How much of the memory that the catalog lists a node really has allocatable.
    pub delivered_percent: i64,
    /// How many volumes a node really attaches.
    pub attach_limit: u32,
    /// Whether a controller deletes the evicted pods of an unreachable node by force, so that the node looks empty.
    pub force_deletes: bool,
    /// Whether the cluster has a node that is not Tenon's, and a claim that a user wrote.
    pub has_strangers: bool,
    /// Whether the cloud has GPUs, and the API server serves device claims and ProvisioningRequests.
    pub has_batch_work: bool,
    /// Whether a second replica of Tenon stands by.
    pub has_standby: bool,
    /// The most work that goes into any one plan.
    pub planning_steps: u64,
    pub types: Types,
    pub delays: Delays,
    pub pool_annotations: &'static [(&'static str, &'static str)],
}

/// How long things take.
#[derive(Clone, Debug)]
pub struct Delays {
    /// In seconds: from a launch until the node registers.
    pub boot: Range<i64>,
    /// From then until the node is Ready.
    pub ready: SignedDuration,
    /// In seconds, like the next.
    pub pod_stop: Range<i64>,
    pub termination: Range<i64>,
    /// The longest that a launch takes to be answered, in milliseconds. A plan takes a third of that, a search twice.
    pub launch_call: i64,
}

impl Setup {
    /// A cluster with the default settings, in which nothing is odd.
    pub const CALM: Self = Self {
        scheduler_calls_extender: true,
        passes_bindings: false,
        capacity_types: &["on-demand"],
        consolidate_after: "0s",
        expire_after_hours: None,
        budget: "10%",
        cpu_limit: 600,
        delivered_percent: 100,
        attach_limit: LISTED_ATTACH_LIMIT,
        force_deletes: false,
        has_strangers: true,
        has_batch_work: false,
        has_standby: true,
        // A day has tens of thousands of trial plans, and how cheap a plan is matters to no promise.
        planning_steps: 2000,
        types: Types::Small,
        delays: Delays { boot: 30..90, ready: secs(8), pod_stop: 1..10, termination: 3..40, launch_call: 3000 },
        pool_annotations: &[],
    };
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Scale {
        app: usize,
        replicas: usize,
    },
    RollOut {
        app: usize,
    },
    Begin(Fault, SignedDuration),
    /// Changes a label of the pool's nodes, so that all drift.
    EditPool,
    /// Changes how much memory new nodes have allocatable, which the catalog shows.
    EditClass {
        reserved_mib: i64,
    },
    /// A volume of the class that makes none, which is tied to no node and too small for any claim.
    AddUnusableVolume,
    /// The app gets another pod, whose binding lands on a node that is being deleted.
    BindLate {
        app: usize,
    },
    Interrupt,
    KillNode,
    FlapNode(SignedDuration),
    DeleteNode,
    /// One watch of each replica breaks, and lists again.
    Relist,
    /// The leader is killed right after this many more of its writes, and is down for this long.
    Crash {
        after_writes: u32,
        down_for: SignedDuration,
    },
    RestartBoth,
    LoseLease,
    /// The day is over: nodes stop expiring, and the protected pod ends.
    End,
}

impl Script {
    pub fn new(seed: u64, hours: i64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let setup = Setup {
            scheduler_calls_extender: rng.bool(),
            passes_bindings: rng.u32(..4) > 0,
            capacity_types: rng.choice(if seed.is_multiple_of(3) { WITH_RESERVED } else { WITHOUT_RESERVED }).unwrap(),
            consolidate_after: rng.choice(["0s", "30s", "5m"]).unwrap(),
            expire_after_hours: rng.choice([None, Some(7), Some(15)]).unwrap(),
            budget: rng.choice(["10%", "10%", "30%"]).unwrap(),
            cpu_limit: if rng.u32(..4) == 0 { 130 } else { 600 },
            attach_limit: if rng.bool() { 2 } else { LISTED_ATTACH_LIMIT },
            force_deletes: seed % 2 == 1,
            has_batch_work: seed % 7 < 3,
            delivered_percent: if rng.bool() { 90 } else { 100 },
            ..Setup::CALM
        };
        let mut apps = apps(&mut rng);
        if setup.has_batch_work {
            apps.extend(batch_work(&mut rng));
        }
        let workloads = apps.len();
        let mut events = workload_changes(&apps, hours, &mut rng);
        apps.extend(daemons(&mut rng));
        let (changes, end) = (events.len(), MIDNIGHT + mins(60 * hours));
        while events.len() < changes + DISTURBANCES {
            // Soon after a change, so that it strikes in the middle of a launch, a move or a drain.
            let at = events[rng.usize(..changes)].0 + secs(rng.i64(0..150));
            let disturbance = disturbance(workloads, &mut rng);
            events.push((at, disturbance));
            if matches!(disturbance, Event::Begin(Fault::ClaimsUnserved, _)) && rng.bool() {
                events.push((at + secs(20), Event::RestartBoth));
            }
        }
        let late = (MIDNIGHT + secs(rng.i64(0..3600 * hours)), Event::Scale { app: apps.len() - 1, replicas: 1 });
        events.extend(rng.bool().then_some(late));
        events.push((end, Event::End));
        Self { seed, end, rng, setup, apps, events }
    }
}

fn apps(rng: &mut Rng) -> Vec<App> {
    let mut app = |name: &'static str, controller, peak: usize| {
        let millicpus = 250 * rng.i64(2..8);
        App::new(name, controller, peak, millicpus, millicpus * rng.i64(1..6), secs(rng.i64(3..40)))
    };
    vec![
        app("web", Controller::Deployment, 40),
        App { sets_deletion_costs: true, ..app("api", Controller::Deployment, 16) },
        App { priority: 1000, ..app("urgent", Controller::Deployment, 8) },
        App { priority: -10, ..app("filler", Controller::Deployment, 10) },
        App { has_budget: true, ..app("budgeted", Controller::Deployment, 12) },
        App { is_one_per_node: true, ..app("proxy", Controller::Deployment, 14) },
        App { zone: Some(0), ..app("zonal", Controller::Deployment, 4) },
        app("single", Controller::Deployment, 1),
        App { has_budget: true, ..app("lonely", Controller::Deployment, 1) },
        app("recreated", Controller::RecreateDeployment, 1),
        App { is_protected: true, ..app("notebook", Controller::Deployment, 1) },
        App { volume: Some(Volume::Persistent), ..app("database", Controller::StatefulSet, 12) },
        App { volume: Some(Volume::Ephemeral), ..app("cache", Controller::Deployment, 4) },
        app("batch", Controller::Job, 6),
        app("operated", Controller::Operator, 5),
    ]
}

fn batch_work(rng: &mut Rng) -> [App; 3] {
    let app = |name, controller, peak, millicpus| App::new(name, controller, peak, millicpus, 2 * millicpus, secs(10));
    [
        App { claims_gpu: true, ..app("inference", Controller::Deployment, 6, 1000) },
        App { group_size: Some(3), ..app("gang", Controller::Deployment, 5, 750) },
        App {
            queued: Some(secs(rng.i64(0..240))),
            claims_gpu: rng.bool(),
            ..app("training", Controller::Job, 5, 2500)
        },
    ]
}

/// What runs on every node once `wanted` is 1. The last comes only in the course of the day.
fn daemons(rng: &mut Rng) -> [App; 3] {
    let daemon = |name, controller, millicpus| App::new(name, controller, 1, millicpus, 128, secs(3));
    [
        App { wanted: 1, has_default_requests: rng.bool(), ..daemon("agent", Controller::DaemonSet, 100) },
        App { wanted: rng.usize(..2), ..daemon("kube-proxy", Controller::Kubelet, 100) },
        daemon("scanner", Controller::LateDaemonSet, 150),
    ]
}

/// The load follows the sun, give or take.
fn workload_changes(apps: &[App], hours: i64, rng: &mut Rng) -> Vec<(Timestamp, Event)> {
    let change = |index: usize| {
        let is_first = index < apps.len();
        let (app, second) = if is_first { (index, 0) } else { (rng.usize(..apps.len()), rng.i64(0..3600 * hours)) };
        let load = 0.7 - 0.25 * (second as f64 / 86_400.0 * std::f64::consts::TAU).cos() + 0.6 * (rng.f64() - 0.5);
        let rolls_out = !matches!(apps[app].controller, Controller::Job | Controller::Operator);
        let event = match rng.u32(..12) {
            0..3 if rolls_out && !is_first => Event::RollOut { app },
            3 if !is_first => Event::Scale { app, replicas: 0 },
            _ => Event::Scale { app, replicas: ((apps[app].peak as f64 * load).ceil() as usize).min(apps[app].peak) },
        };
        (MIDNIGHT + secs(second), event)
    };
    (0..apps.len() + WORKLOAD_CHANGES_PER_HOUR * hours as usize).map(change).collect()
}

fn disturbance(workloads: usize, rng: &mut Rng) -> Event {
    let (app, zone) = (rng.usize(..workloads), rng.usize(..ZONES.len()));
    let (short, long) = (secs(rng.i64(20..400)), mins(rng.i64(20..90)));
    let crash = Event::Crash { after_writes: rng.u32(..12), down_for: secs(rng.i64(2..60)) };
    let all = [
        Event::Begin(Fault::SlowScheduler, short * 2),
        Event::Begin(Fault::SlowStart(app), long),
        Event::Begin(Fault::SlowStop(app), long),
        Event::Begin(Fault::NeverReady(app), long),
        Event::Begin(Fault::NoNewPods(app), long),
        Event::Begin(Fault::FullQuota(app), long),
        Event::Begin(Fault::ZeroBudget, long),
        Event::Begin(Fault::Throttling, short),
        Event::Begin(Fault::LostAnswers, short),
        Event::Begin(Fault::DryZone(zone), long),
        Event::Begin(Fault::DeadZone(zone), long),
        Event::Begin(Fault::SilentZone(zone), long),
        Event::Begin(Fault::Duds, short),
        Event::Begin(Fault::OddNodes, short),
        Event::Begin(Fault::NoOfferings, long),
        Event::Begin(Fault::WatchLag, short * 2),
        Event::Begin(Fault::FailingWrites, short),
        Event::Begin(Fault::WebhookUnreachable, short),
        Event::Begin(Fault::ClaimsUnserved, short + mins(2)),
        Event::EditPool,
        Event::EditClass { reserved_mib: rng.i64(100..700) },
        Event::Interrupt,
        Event::KillNode,
        Event::FlapNode(short / 2),
        Event::DeleteNode,
        Event::Relist,
        crash,
        crash,
        crash,
        Event::LoseLease,
    ];
    rng.choice(all).unwrap()
}
