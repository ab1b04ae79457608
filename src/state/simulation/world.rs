//! Kubernetes and the cloud. Each act of Tenon's is checked here against the guards, by code that it does not share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::apps::{self, App, Kind, Order};
use crate::model::fixtures::{self, instance_type};
use crate::model::{
    BudgetSize, Catalog, Claim, ClaimId, Condition, Consolidation, Disruption, DisruptionBudget, Name, Node, Pod,
    PodBudget, Pool, Protection, Replicas, Resources, Scheduling, Settings, Shape, Spec, TrueCondition, Window, keys,
};
use crate::plan::disrupt::Cause;
use crate::state::controllers::{self, PodOwner};
use crate::state::{Cluster, Machine, Steering, StoredPool};

const BUDGET_PERCENT: u8 = 20;
const FROZEN_HOURS: std::ops::Range<i64> = 14..16;
const CPU_LIMIT: i64 = 400_000;
const BOOT: SignedDuration = SignedDuration::from_secs(70);
const SHUTDOWN: SignedDuration = SignedDuration::from_secs(8);
const NOTICE: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Acts {
    pub launches: u32,
    pub removals: u32,
    pub moves: u32,
    pub evictions: u32,
    pub surges: u32,
}

pub struct World {
    pub cluster: Cluster,
    pub acts: Acts,
    rng: Rng,
    apps: Vec<App>,
    /// By UID: when it was created, and when it will be ready.
    pods: BTreeMap<Name, (Timestamp, Timestamp)>,
    pods_created: u32,
    interrupted: BTreeSet<Name>,
    last_change: (u64, Timestamp),
}

impl World {
    pub fn new(start: Timestamp, mut rng: Rng) -> Self {
        let mut cluster = Cluster::new(Steering::On, Arc::default());
        cluster.virtual_time = Some(start);
        cluster.set_watch("everything", true);
        cluster.track_hosts(true);
        let families = [("c", 2, 0.042), ("m", 4, 0.048), ("r", 8, 0.063)].into_iter().cartesian_product([2, 4, 8, 16]);
        let types = families.map(|((family, gib, price), cpus)| {
            instance_type(&format!("{family}{cpus}"), cpus, cpus * gib, price * cpus as f64 + 0.002)
        });
        cluster.set_catalog(Settings::default(), Ok(Catalog { types: types.collect(), most_instances: None }));
        let apps = apps::generate(&mut rng);

        let (acts, pods, interrupted) = Default::default();
        let mut world = Self { cluster, acts, rng, apps, pods, pods_created: 0, interrupted, last_change: (0, start) };
        world.store(pool());
        world
    }

    pub fn now(&self) -> Timestamp {
        self.cluster.now()
    }

    pub fn pool(&self) -> Arc<Pool> {
        self.cluster.pools().next().unwrap().pool.clone()
    }

    pub fn machines(&self) -> Vec<Machine> {
        self.cluster.claims().filter_map(|claim| self.cluster.machine(&claim.id)).collect()
    }

    fn all_pods(&self) -> Vec<Pod> {
        self.pods.keys().filter_map(|uid| self.cluster.pod(uid)).cloned().collect()
    }

    fn store(&mut self, pool: Pool) {
        self.cluster.set_pool(&pool.id.clone(), Some(StoredPool { pool: Arc::new(pool), status: Default::default() }));
    }

    fn put(&mut self, pod: Pod) {
        self.cluster.set_pod(&pod.uid.clone(), Some(pod));
    }

    /// A second while things happen, and longer when they have stopped.
    pub fn step(&mut self) {
        if self.cluster.fleet_revision() != self.last_change.0 {
            self.last_change = (self.cluster.fleet_revision(), self.now());
        }
        let is_calm = self.now().duration_since(self.last_change.1) > BOOT + SHUTDOWN;
        self.cluster.virtual_time = Some(self.now() + SignedDuration::from_secs(if is_calm { 30 } else { 1 }));
        self.machines().iter().for_each(|machine| self.run_machine(machine));
        self.run_controllers();
        self.all_pods().into_iter().for_each(|pod| self.run_pod(pod));
    }

    pub fn scale(&mut self, load: f64) {
        self.apps.iter_mut().for_each(|app| app.scale(load));
    }

    pub fn roll_out(&mut self) {
        let index = self.rng.usize(..self.apps.len());
        self.apps[index].roll_out();
    }

    pub fn change_image(&mut self) {
        let mut pool = Pool::clone(&self.pool());
        pool.template.fingerprint = Some(2);
        self.store(pool);
    }

    pub fn interrupt(&mut self) {
        let running = self.machines().into_iter().filter(|it| it.node.is_some() && it.claim.deleted_at.is_none());
        if let Some(Machine { claim, .. }) = self.rng.choice(running.collect_vec()) {
            self.interrupted.insert(claim.id.name.clone());
            self.cluster.set_claim(Claim { deleted_at: Some(self.now()), ..Claim::clone(&claim) });
        }
    }

    fn run_machine(&mut self, Machine { claim, node, .. }: &Machine) {
        let (mut claim, now) = (Claim::clone(claim), self.now());
        let name = claim.id.name.clone();
        if claim.uid.is_empty() {
            self.acts.launches += 1;
            let catalog = self.cluster.catalog(&Settings::default()).unwrap();
            let (listed, offering) = catalog.find(&claim.candidates[0]).unwrap();
            claim.template.labels.extend(listed.node_labels(offering));
            (claim.status.capacity, claim.status.allocatable) = (listed.capacity.clone(), listed.allocatable.clone());
            (claim.uid, claim.instance_id, claim.status.provider_id) = (name.clone(), Some(name.clone()), Some(name));
            (claim.candidates, claim.status.launched) = (Vec::new(), Condition::Done(now));
            self.cluster.set_claim(claim);
            assert!(self.cluster.claims().map(|it| it.status.capacity.cpu).sum::<i64>() <= CPU_LIMIT);
        } else if node.is_none() && now.duration_since(claim.created_at) >= BOOT {
            if self.rng.u32(..15) == 0 {
                return self.terminate(&claim);
            }
            let node = Node {
                name: name.clone(),
                provider_id: Some(name.clone()),
                labels: claim.template.labels.clone().into(),
                capacity: claim.status.capacity.clone(),
                allocatable: claim.status.allocatable.clone(),
                ready: true,
                ..Node::default()
            };
            self.cluster.set_node(&name, Some(node));
            (claim.status.registered, claim.status.initialized) = (Condition::Done(now), Condition::Done(now));
            self.cluster.set_claim(claim);
        } else if self.interrupted.contains(&name) && claim.deleted_at.is_some_and(|at| at + NOTICE <= now) {
            self.terminate(&claim);
        }
    }

    fn run_controllers(&mut self) {
        let (pods, now) = (self.all_pods(), self.now());
        for index in 0..self.apps.len() {
            self.publish_replicas(index);
            for order in self.apps[index].reconcile(&pods) {
                match order {
                    Order::Delete(pod) => self.put(Pod { deleted_at: Some(now + SHUTDOWN), ..pod }),
                    Order::Create(shape) => {
                        self.pods_created += 1;
                        let mut pod = fixtures::pod(&format!("pod-{:06}", self.pods_created), &shape);
                        if self.apps[index].kind == Kind::Protected {
                            pod.eviction.do_not_disrupt = Protection::Always;
                        }
                        self.pods.insert(pod.uid.clone(), (now, Timestamp::MAX));
                        self.put(pod);
                    }
                }
            }
        }
        for app in self.apps.iter().filter(|app| app.kind == Kind::Budgeted) {
            let (name, allows_eviction) = (Name::from(app.name.as_str()), self.ready(app) >= app.wanted());
            let budget =
                PodBudget { name: name.clone(), selector: app.selector(), allows_eviction, ..Default::default() };
            self.cluster.workloads.budgets.entry("default".into()).or_default().insert(name, budget);
        }
    }

    fn publish_replicas(&mut self, index: usize) {
        let (app, controllers) = (&self.apps[index], &mut self.cluster.controllers);
        let of = |wanted: usize| Replicas { wanted: wanted as u32, ..Replicas::default() };
        let replicas = Replicas { is_rolling_out: app.sets.len() > 1, surges: true, ..of(app.wanted()) };
        controllers.deployments.insert(format!("default/{}", app.name).into(), replicas);
        let current = |uid: &Name| app.sets.iter().find(|(shape, _)| shape.owner.as_ref().unwrap().uid == *uid);
        for uid in (1..=app.revision).map(|revision| Name::from(format!("{}-{revision}", app.name))) {
            let (kind, revision_of) = (controllers::Kind::ReplicaSet, Some(app.name.as_str().into()));
            let owner = current(&uid).map(|(_, wanted)| PodOwner { kind, replicas: of(*wanted), revision_of });
            controllers.set_pod_owner(&uid, owner);
        }
    }

    fn ready(&self, app: &App) -> usize {
        let pods = self.pods.keys().filter_map(|uid| self.cluster.pod(uid));
        pods.filter(|pod| app.has(pod) && pod.ready && pod.deleted_at.is_none()).count()
    }

    fn run_pod(&mut self, pod: Pod) {
        let (now, (created_at, ready_at)) = (self.now(), self.pods[&pod.uid]);
        if pod.deleted_at.is_some_and(|at| at <= now || pod.node().is_none()) {
            self.forget(&pod.uid);
        } else if pod.node().is_none() {
            assert!(now.duration_since(created_at) < LONGEST_WAIT, "{} has waited since {created_at}", pod.name);
            self.schedule(pod);
        } else if !pod.ready && ready_at <= now {
            self.put(Pod { ready: true, ..pod });
        }
    }

    fn forget(&mut self, uid: &Name) {
        self.pods.remove(uid);
        self.cluster.set_pod(uid, None);
    }

    /// Picks at random from what the extender lets through.
    fn schedule(&mut self, pod: Pod) {
        let fits = |node: &Node| {
            let here = self.cluster.pods_on(&node.name).collect_vec();
            let requests: Resources = here.iter().chain([&&pod]).map(|it| it.shape.requests.clone()).sum();
            let is_sibling = |other: &&Pod| other.shape.labels["app"] == pod.shape.labels["app"];
            requests.fits_in(&node.allocatable) && (pod.shape.anti_affinity.is_empty() || !here.iter().any(is_sibling))
        };
        let open = self.machines().into_iter().filter(|it| it.claim.deleted_at.is_none());
        let nodes = open.filter_map(|it| it.node).filter(|node| fits(node)).collect_vec();
        let (offered, now) = (nodes.iter().map(|node| node.name.as_str()).collect_vec(), self.now());
        let passed = if offered.is_empty() {
            offered
        } else {
            self.cluster.board.filter(&pod, &offered, &Default::default(), now).passed
        };
        let scheduling = self.rng.choice(passed).map_or(Scheduling::Unschedulable, |it| Scheduling::Bound(it.into()));
        self.pods.get_mut(&pod.uid).unwrap().1 = now + SignedDuration::from_secs(self.rng.i64(2..75));
        self.put(Pod { scheduling, ..pod });
    }

    /// `cause` is `None` for an empty node.
    pub fn remove_by_choice(&mut self, claim: &Claim, cause: Option<Cause>) {
        let now = self.now();
        assert!(!FROZEN_HOURS.contains(&(now.as_second() / 3600 % 24)), "{} was removed at {now}", claim.id);
        let nodes = self.machines().into_iter().filter(|it| it.node.is_some()).collect_vec();
        let going = nodes.iter().filter(|it| it.claim.deleted_at.is_some()).count();
        assert!(going < (nodes.len() * usize::from(BUDGET_PERCENT)).div_ceil(100), "over the budget at {now}");
        let mut pods = self.cluster.pods_on(&claim.id.name).filter(|pod| pod.deleted_at.is_none());
        assert!(pods.all(|pod| cause.is_some() && pod.eviction.do_not_disrupt == Protection::None), "at {now}");
        drop(pods);

        let mut claim = Claim { deleted_at: Some(now), ..claim.clone() };
        claim.status.disrupted = cause.map(|cause| TrueCondition { since: now, reason: cause.as_str().into() });
        self.acts.removals += 1;
        self.cluster.set_claim(claim);
    }

    pub fn remove_unused(&mut self, id: &ClaimId) {
        assert!(self.cluster.pods_on(&id.name).all(|pod| pod.deleted_at.is_some()), "{id} is in use");
        if let Some(machine) = self.cluster.machine(id) {
            self.terminate(&machine.claim);
        }
    }

    /// Returns whether the PodDisruptionBudget allowed it.
    pub fn evict(&mut self, pod: &Pod) -> bool {
        let app = self.apps.iter().find(|app| app.has(pod)).unwrap();
        if app.kind == Kind::Budgeted && pod.ready && self.ready(app) < app.wanted() {
            return false;
        }
        if pod.node().is_some_and(|node| !self.interrupted.contains(node)) {
            assert!(!pod.ready || self.ready(app) > 1, "{} lost its last ready pod at {}", app.name, self.now());
            let fewest = app.wanted() - (app.wanted() / 4).max(1);
            assert!(!pod.ready || self.ready(app) > fewest, "{} lost too many pods at {}", app.name, self.now());
            assert_ne!(app.kind, Kind::Protected);
        }
        self.acts.evictions += 1;
        self.put(Pod { deleted_at: Some(self.now() + SHUTDOWN), ..pod.clone() });
        true
    }

    /// Takes the pod out of its ReplicaSet.
    pub fn release(&mut self, pod: &Pod) {
        let mut released = pod.clone();
        released.eviction.released_from = pod.shape.owner.as_ref().map(|owner| owner.uid.clone());
        released.shape = Arc::new(Shape::new(Spec { owner: None, ..pod.shape.spec().clone() }));
        self.acts.surges += 1;
        self.put(released);
    }

    pub fn terminate(&mut self, claim: &Claim) {
        for pod in self.cluster.pods_on(&claim.id.name).cloned().collect_vec() {
            self.forget(&pod.uid);
        }
        self.cluster.set_node(&claim.id.name, None);
        self.cluster.remove_claim(&claim.id);
    }

    /// Every pod runs, no node is idle, and only a protected pod keeps a node on the old image.
    pub fn assert_is_settled(&self) {
        self.apps.iter().for_each(|app| assert_eq!(self.ready(app), app.wanted(), "{}", app.name));
        for Machine { claim, .. } in self.machines() {
            let pods = self.cluster.pods_on(&claim.id.name).collect_vec();
            let is_pinned = pods.iter().any(|pod| pod.eviction.do_not_disrupt == Protection::Always);
            assert!(!pods.is_empty() && claim.deleted_at.is_none(), "{} lingers", claim.id);
            assert!(is_pinned || claim.template.fingerprint == self.pool().template.fingerprint, "{} is old", claim.id);
        }
    }
}

fn pool() -> Pool {
    let budget = |nodes, window| DisruptionBudget { nodes, reasons: BTreeSet::new(), window };
    let freeze = Window {
        schedule: format!("0 {} * * *", FROZEN_HOURS.start),
        duration: SignedDuration::from_hours(FROZEN_HOURS.end - FROZEN_HOURS.start),
    };
    let after = SignedDuration::from_secs(30);
    let mut pool = Pool {
        limits: [(keys::CPU.into(), CPU_LIMIT)].into(),
        empty_ttl: Some(after),
        disruption: Disruption {
            consolidation: Some(Consolidation { after, balanced: false }),
            budgets: vec![
                budget(BudgetSize::Percent(BUDGET_PERCENT), None),
                budget(BudgetSize::Count(0), Some(freeze)),
            ],
            replaces_drifted: true,
            ..Disruption::default()
        },
        ..Pool::default()
    };
    pool.id.name = "pool".into();
    pool.template.fingerprint = Some(1);
    pool.template.termination.waits_for_protected_pods = true;
    pool
}
