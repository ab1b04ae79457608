//! The workloads, their controllers, and their PodDisruptionBudgets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tenon::api::keys::POOL_LABELLED;
use tenon::api::pod::PodObject;
use tenon::api::{availability, decode};
use tenon::model::{CreationFailure, Name, Phase, Replicas, keys};
use tenon::store::{Event, Kind, PodOwner};

use super::pods::{self, GRACE_PERIOD, Pod};
use super::volumes::{self, Volume};
use super::{Fault, World, ZONES, devices};
use crate::mins;
use crate::script::MIDNIGHT;

const PROGRESS_DEADLINE: SignedDuration = mins(10);
/// How long Tenon goes on expecting an operator to replace a pod that it has lost.
const LOST_PODS_COUNT_FOR: SignedDuration = mins(24 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    Deployment,
    RecreateDeployment,
    /// With `OrderedReady`.
    StatefulSet,
    Job,
    /// A custom controller that gives each pod a label of its own.
    Operator,
    /// Its pods come to a node before any other.
    DaemonSet,
    /// Its pods wait for the scheduler, and for room.
    LateDaemonSet,
    /// Runs a static pod.
    Kubelet,
}

impl Controller {
    pub fn is_per_node(self) -> bool {
        matches!(self, Self::DaemonSet | Self::LateDaemonSet | Self::Kubelet)
    }
}

pub struct App {
    pub name: &'static str,
    pub controller: Controller,
    pub peak: usize,
    pub millicpus: i64,
    pub mib: i64,
    pub starts_in: SignedDuration,
    /// How many seconds the pods of a Job take.
    pub runs_for: Range<i64>,
    pub priority: i32,
    pub zone: Option<usize>,
    pub volume: Option<Volume>,
    pub is_one_per_node: bool,
    /// A hard topology spread over the zones, with a `maxSkew` of 1.
    pub is_spread: bool,
    pub is_protected: bool,
    /// Whether its pods name no owner, as if somebody had created them by hand.
    pub is_bare: bool,
    /// Its pods belong to the one `tenon.sh/group` that there is, which has this size.
    pub group_size: Option<u32>,
    /// Whether each pod has a ResourceClaim for one GPU.
    pub claims_gpu: bool,
    /// For a Job that goes through the queue: how long after its ProvisioningRequest is met it starts.
    pub queued: Option<SignedDuration>,
    /// The ProvisioningRequest that its new pods name.
    pub consumes: Option<String>,
    /// Whether its owner gives every other pod a deletion cost.
    pub sets_deletion_costs: bool,
    /// A PodDisruptionBudget with `maxUnavailable: 1`.
    pub has_budget: bool,
    /// Whether the requests come from a LimitRange, and so are not in the template.
    pub has_default_requests: bool,
    pub wanted: usize,
    /// How many of those pods have existed at once. An operator shows in no other way how many it wants.
    pub most_pods: usize,
    /// An operator that is scaled down just when it lacks a pod never replaces it, like one that cannot create pods.
    pub looks_short_until: Timestamp,
    /// With this many pods, such an operator looks whole again.
    pub seems_to_want: usize,
    pub revision: u32,
    /// When something other than Tenon last made the app less available.
    pub disturbed_at: Timestamp,
    pub status: Status,
}

/// What the app's controllers keep between two steps.
#[derive(Default)]
pub struct Status {
    /// When the number of pods that the app wants last changed, and to what.
    pub scaled_at: Timestamp,
    scaled_to: usize,
    /// A Deployment's ReplicaSets: the replicas of each revision.
    replica_sets: BTreeMap<u32, usize>,
    progressed_at: Timestamp,
    creation_failure: Option<CreationFailure>,
    published: BTreeMap<(Kind, Name), Published>,
}

#[derive(Clone, PartialEq)]
enum Published {
    Replicas(Replicas),
    Budget(Budget),
}

#[derive(Clone, PartialEq)]
struct Budget {
    healthy: usize,
    desired: usize,
    expected: usize,
    max_unavailable: usize,
}

impl App {
    pub fn new(
        name: &'static str,
        controller: Controller,
        peak: usize,
        millicpus: i64,
        mib: i64,
        starts_in: SignedDuration,
    ) -> Self {
        let (priority, zone, is_one_per_node, is_protected, has_budget, wanted, revision, status) = Default::default();
        Self {
            name,
            controller,
            peak,
            millicpus,
            mib,
            starts_in,
            priority,
            zone,
            is_one_per_node,
            is_protected,
            has_budget,
            runs_for: 300..3000,
            is_spread: false,
            is_bare: false,
            sets_deletion_costs: false,
            group_size: None,
            claims_gpu: false,
            queued: None,
            consumes: None,
            has_default_requests: false,
            volume: None,
            wanted,
            most_pods: 0,
            looks_short_until: MIDNIGHT,
            seems_to_want: 0,
            revision,
            disturbed_at: MIDNIGHT,
            status,
        }
    }

    /// The pods that are bound without the scheduler are in the namespace that Tenon's webhook leaves out. Elsewhere,
    /// Tenon would take each of them for a sign that its webhook does not work, and stop steering by binding.
    pub fn namespace(&self) -> &'static str {
        if matches!(self.controller, Controller::DaemonSet | Controller::Kubelet) { "kube-system" } else { "default" }
    }

    fn owner(&self, revision: u32) -> (&'static str, String) {
        match self.controller {
            Controller::Deployment | Controller::RecreateDeployment => {
                ("ReplicaSet", format!("{}-r{revision}", self.name))
            }
            Controller::StatefulSet => ("StatefulSet", self.name.into()),
            Controller::Job => ("Job", self.name.into()),
            Controller::Operator => ("Cluster", self.name.into()),
            Controller::DaemonSet | Controller::LateDaemonSet => ("DaemonSet", self.name.into()),
            Controller::Kubelet => ("Node", self.name.into()),
        }
    }

    pub fn manifest(&self, name: &str, uid: &str, revision: u32) -> Value {
        let (kind, owner) = self.owner(revision);
        let requests = json!({"cpu": format!("{}m", self.millicpus), "memory": format!("{}Mi", self.mib)});
        let mut pod = json!({
            "metadata": {
                "name": name, "namespace": self.namespace(), "uid": uid, "labels": {"app": self.name},
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": true}],
            },
            "spec": {
                "priority": self.priority,
                "terminationGracePeriodSeconds": GRACE_PERIOD.as_secs(),
                "containers": [{"name": "main", "resources": {"requests": requests}}],
            },
        });
        match self.controller {
            Controller::Deployment | Controller::RecreateDeployment => {
                pod["metadata"]["labels"]["pod-template-hash"] = json!(format!("r{revision}"))
            }
            Controller::StatefulSet => {
                pod["metadata"]["labels"]["controller-revision-hash"] = json!(format!("r{revision}"))
            }
            Controller::Job => pod["spec"]["restartPolicy"] = json!("Never"),
            Controller::Operator => pod["metadata"]["labels"]["instance"] = json!(name),
            Controller::DaemonSet | Controller::LateDaemonSet | Controller::Kubelet => return pod,
        }
        if self.is_bare {
            pod["metadata"]["ownerReferences"] = json!([]);
        }
        // As Tenon's webhook does.
        pod["metadata"]["labels"][keys::NODE_POOL] = json!("default");
        if let Some(size) = self.group_size {
            pod["metadata"]["labels"][keys::GROUP] = json!("gang");
            pod["metadata"]["annotations"][tenon::api::keys::GROUP_SIZE] = json!(size.to_string());
        }
        pod["metadata"]["annotations"][POOL_LABELLED] = json!("true");
        if self.claims_gpu {
            pod["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimTemplateName": devices::TEMPLATE}]);
        }
        if let Some(request) = &self.consumes {
            pod["metadata"]["annotations"]["autoscaling.x-k8s.io/consume-provisioning-request"] = json!(request);
        }
        if let Some(zone) = self.zone {
            pod["spec"]["nodeSelector"] = json!({"topology.kubernetes.io/zone": ZONES[zone]});
        }
        pod["spec"]["volumes"] = match self.volume {
            None => Value::Null,
            Some(Volume::Ephemeral) => json!([{"name": "scratch", "ephemeral": {}}]),
            Some(_) => json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}]),
        };
        if self.is_one_per_node {
            let term =
                json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": self.name}}});
            pod["spec"]["affinity"] =
                json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        if self.is_spread {
            pod["spec"]["topologySpreadConstraints"] = json!([{
                "maxSkew": 1, "topologyKey": keys::ZONE, "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": {"app": self.name}},
            }]);
        }
        if self.is_protected {
            pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] = json!("true");
        }
        pod
    }
}

/// What a controller does in one step.
#[derive(Default)]
struct Orders {
    /// Each with its revision, and with its ordinal in a StatefulSet.
    create: Vec<(u32, Option<usize>)>,
    delete: Vec<Name>,
}

pub fn step(world: &mut World) {
    let mut by_app = vec![Vec::new(); world.apps.len()];
    world.api.pods.values().for_each(|pod| by_app[pod.app].push(pod));
    let (now, is_frozen) = (world.now, world.has(Fault::ZeroBudget));
    let decide = |(app, pods): (&mut App, Vec<&Pod>)| {
        if app.status.scaled_to != app.wanted {
            note_scaling(app, pods.iter().filter(|pod| pod.is_live()).count(), now);
        }
        let orders = match app.controller {
            Controller::Deployment | Controller::RecreateDeployment => reconcile_deployment(app, &pods, now),
            Controller::StatefulSet => reconcile_stateful_set(app, &pods),
            Controller::Job | Controller::Operator => keep(app.wanted, 0, &pods),
            Controller::DaemonSet | Controller::LateDaemonSet | Controller::Kubelet => Orders::default(),
        };
        (orders, pods.len(), statuses(app, &pods, is_frozen, now))
    };
    let decided = world.apps.iter_mut().zip(by_app).map(decide).collect_vec();
    for (app, (orders, existing, statuses)) in decided.into_iter().enumerate() {
        publish(world, app, statuses);
        orders.delete.iter().for_each(|uid| pods::delete_by_others(world, uid));
        let (room, failure) = if world.has(Fault::NoNewPods(app)) {
            (0, CreationFailure::Other)
        } else if world.has(Fault::FullQuota(app)) {
            (world.apps[app].wanted.saturating_sub(existing), CreationFailure::QuotaExceeded)
        } else {
            (usize::MAX, CreationFailure::Other)
        };
        world.apps[app].status.creation_failure = (orders.create.len() > room).then_some(failure);
        for (revision, ordinal) in orders.create.into_iter().take(room) {
            create(world, app, revision, ordinal, None);
        }
    }
}

/// For when the app's controller first sees that another number of pods is wanted.
fn note_scaling(app: &mut App, live: usize, now: Timestamp) {
    let (lost, deleted) = (app.most_pods.saturating_sub(live), live.saturating_sub(app.wanted));
    if app.controller == Controller::Operator && app.wanted < app.most_pods && deleted < lost {
        (app.looks_short_until, app.seems_to_want) = (now + LOST_PODS_COUNT_FOR, live + lost - 2 * deleted);
    }
    (app.most_pods, app.status.scaled_at, app.status.scaled_to) = (app.most_pods.min(app.wanted), now, app.wanted);
}

pub fn create(world: &mut World, index: usize, revision: u32, ordinal: Option<usize>, node: Option<&Name>) -> Name {
    let (app, serial) = (&world.apps[index], world.api.version);
    let name = format!("{}-{}", app.owner(revision).1, ordinal.map_or(serial, |ordinal| ordinal as u64));
    let mut manifest = app.manifest(&name, &format!("pod-{serial}"), revision);
    if let Some(node) = node {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        manifest["spec"]["affinity"] = json!({"nodeAffinity": required});
    }
    if app.sets_deletion_costs && serial % 2 == 0 {
        manifest["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"] = json!("7");
    }
    let seen = decode::<PodObject>(&manifest).unwrap().to_model().unwrap();
    let uid = seen.uid.clone();
    world.api.put_pod(Pod {
        seen,
        app: index,
        revision,
        created_at: world.now,
        started_at: None,
        exits_at: None,
        detached_at: None,
        meant_for: node.cloned(),
    });
    volumes::provide(world, &uid, None);
    let live = world.api.pods.values().filter(|pod| pod.app == index && pod.seen.deleted_at.is_none()).count();
    let app = &mut world.apps[index];
    app.most_pods = app.most_pods.max(live);
    if live >= app.seems_to_want {
        app.looks_short_until = app.looks_short_until.min(world.now);
    }
    uid
}

/// As a ReplicaSet does. It scales away the pods first that have come least far, then those with the lowest deletion
/// cost, those with the most replicas beside them, and the newest.
fn keep(replicas: usize, revision: u32, pods: &[&Pod]) -> Orders {
    let live = || pods.iter().filter(|pod| pod.is_live() && pod.revision == revision && pod.detached_at.is_none());
    let count = live().count();
    let surplus = live()
        .take_while(|_| count > replicas)
        .sorted_by_cached_key(|pod| {
            let beside = pods.iter().filter(|other| other.is_live() && other.node() == pod.node()).count();
            (Reverse((pod.seen.ready, pod.node().is_some(), pod.deletion_cost())), beside, pod.created_at)
        })
        .skip(replicas);
    Orders {
        create: vec![(revision, None); replicas.saturating_sub(count)],
        delete: surplus.map(|pod| pod.seen.uid.clone()).collect(),
    }
}

/// A rolling update has the default quarter of surge and of unavailable pods.
fn reconcile_deployment(app: &mut App, pods: &[&Pod], now: Timestamp) -> Orders {
    let (wanted, revision, before) = (app.wanted, app.revision, app.status.replica_sets.clone());
    let sets = &mut app.status.replica_sets;
    let mut newest = sets.remove(&revision).unwrap_or(0);
    let own = || pods.iter().filter(|pod| pod.detached_at.is_none());
    if sets.is_empty() {
        newest = wanted;
    } else if app.controller == Controller::RecreateDeployment {
        sets.values_mut().for_each(|replicas| *replicas = 0);
    } else {
        newest = wanted.min(newest.max((wanted + wanted.div_ceil(4)).saturating_sub(sets.values().sum())));
        let ready = |of: u32| own().filter(|pod| pod.revision == of && pod.is_serving()).count();
        let ready_in_all = ready(revision) + sets.iter().map(|(of, replicas)| ready(*of).min(*replicas)).sum::<usize>();
        let least_ready = wanted - wanted / 4;
        // Old pods that are not ready go first, but only as far as new ones make up for them.
        let mut unready = (sets.values().sum::<usize>() + ready(revision).min(newest)).saturating_sub(least_ready);
        let mut spare = ready_in_all.saturating_sub(least_ready);
        for (of, replicas) in sets.iter_mut() {
            let cleaned = replicas.saturating_sub(ready(*of)).min(unready);
            let scaled_down = (*replicas - cleaned).min(spare);
            (*replicas, unready, spare) = (*replicas - cleaned - scaled_down, unready - cleaned, spare - scaled_down);
        }
    }
    let is_recreated = app.controller == Controller::RecreateDeployment;
    sets.retain(|of, replicas| {
        *replicas > 0 || own().any(|pod| pod.revision == *of && (is_recreated || pod.is_live()))
    });
    sets.insert(revision, newest);
    if *sets != before {
        app.status.progressed_at = now;
    }
    sets.iter().map(|(of, replicas)| keep(*replicas, *of, pods)).fold(Orders::default(), |mut all, mut orders| {
        all.create.append(&mut orders.create);
        all.delete.append(&mut orders.delete);
        all
    })
}

fn reconcile_stateful_set(app: &App, pods: &[&Pod]) -> Orders {
    let ordinal = |pod: &Pod| pod.seen.name.rsplit('-').next().unwrap().parse::<usize>().unwrap();
    let by_ordinal: BTreeMap<_, _> = pods.iter().map(|pod| (ordinal(pod), *pod)).collect();
    for ordinal in 0..app.wanted {
        match by_ordinal.get(&ordinal) {
            None => return Orders { create: vec![(app.revision, Some(ordinal))], ..Orders::default() },
            Some(pod) if !pod.is_serving() => return Orders::default(),
            Some(_) => {}
        }
    }
    let next = by_ordinal.iter().rfind(|(ordinal, pod)| **ordinal >= app.wanted || pod.revision != app.revision);
    Orders {
        delete: Vec::from_iter(next.filter(|(_, pod)| pod.is_live()).map(|(_, pod)| pod.seen.uid.clone())),
        ..Orders::default()
    }
}

/// Whether the eviction API lets the pod go.
pub fn budget_allows(world: &World, pod: &Pod) -> bool {
    let app = &world.apps[pod.app];
    let pods = world.api.pods.values().filter(|other| other.app == pod.app).collect_vec();
    let Budget { healthy, desired, expected, .. } = budget(app, &pods, world.has(Fault::ZeroBudget));
    let is_exempt = !app.has_budget || !pod.is_live() || pod.seen.phase == Phase::Pending;
    is_exempt || expected > 0 && healthy > desired || !pod.seen.ready && healthy >= desired && desired > 0
}

/// The disruption controller finds out how many pods to expect from their controller, which a detached one lacks.
fn budget(app: &App, pods: &[&Pod], is_frozen: bool) -> Budget {
    let expected = if pods.iter().any(|pod| pod.detached_at.is_none()) { app.wanted } else { 0 };
    let (healthy, max_unavailable) = (pods.iter().filter(|pod| pod.is_serving()).count(), usize::from(!is_frozen));
    Budget { healthy, desired: expected.saturating_sub(max_unavailable), expected, max_unavailable }
}

fn statuses(app: &App, pods: &[&Pod], is_frozen: bool, now: Timestamp) -> BTreeMap<(Kind, Name), Published> {
    let replicas = |wanted: usize, is_rolling_out, surges| {
        // A StatefulSet has no condition for this.
        let creation_failure = app.status.creation_failure.filter(|_| app.controller != Controller::StatefulSet);
        Published::Replicas(Replicas { wanted: wanted as u32, is_rolling_out, surges, creation_failure })
    };
    let (mut all, key) = (BTreeMap::new(), Name::from(format!("default/{}", app.name)));
    match app.controller {
        Controller::Deployment | Controller::RecreateDeployment => {
            let is_rolling_out =
                app.status.replica_sets.len() > 1 && now < app.status.progressed_at + PROGRESS_DEADLINE;
            all.insert(
                (Kind::Deployment, key.clone()),
                replicas(app.wanted, is_rolling_out, app.controller == Controller::Deployment),
            );
            for (revision, wanted) in app.status.replica_sets.iter().filter(|(_, wanted)| **wanted > 0) {
                all.insert((Kind::ReplicaSet, app.owner(*revision).1.into()), replicas(*wanted, false, false));
            }
        }
        Controller::StatefulSet => {
            let is_rolling_out = pods.iter().any(|pod| pod.revision != app.revision);
            all.insert((Kind::StatefulSet, app.name.into()), replicas(app.wanted, is_rolling_out, false));
        }
        _ => {}
    }
    if app.has_budget {
        all.insert((Kind::PodBudget, key), Published::Budget(budget(app, pods, is_frozen)));
    }
    all
}

fn publish(world: &mut World, app: usize, new: BTreeMap<(Kind, Name), Published>) {
    let (name, old) = (world.apps[app].name, std::mem::take(&mut world.apps[app].status.published));
    old.keys().filter(|key| !new.contains_key(key)).for_each(|(kind, key)| world.api.publish(*kind, key, None));
    for ((kind, key), published) in new.iter().filter(|(key, published)| old.get(key) != Some(published)) {
        let event = match published.clone() {
            Published::Replicas(replicas) if *kind == Kind::Deployment => Event::Deployment(key.clone(), replicas),
            Published::Replicas(replicas) => Event::PodOwner(
                key.clone(),
                PodOwner { kind: *kind, replicas, revision_of: (*kind == Kind::ReplicaSet).then(|| name.into()) },
            ),
            Published::Budget(Budget { healthy, desired, expected, max_unavailable }) => {
                let allowed = if expected > 0 { healthy.saturating_sub(desired) } else { 0 };
                let budget = json!({
                    "metadata": {"name": name},
                    "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": name}}},
                    "status": {"currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": allowed, "expectedPods": expected},
                });
                Event::PodBudget(
                    key.clone(),
                    availability::read_budget(&serde_json::from_value(budget).unwrap()).unwrap(),
                )
            }
        };
        world.api.publish(*kind, key, Some(event));
    }
    world.apps[app].status.published = new;
}
