//! The workloads, their controllers, and their PodDisruptionBudgets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tenon::api::daemon_set::DaemonSetObject;
use tenon::api::pod::PodObject;
use tenon::api::{availability, decode};
use tenon::model::{Name, Replicas};
use tenon::store::{Event, Kind, PodOwner};

use super::api_server::is_deleted;
use super::pods::{self, GRACE_PERIOD, Pod};
use super::{Fault, World, ZONES, nodes};
use crate::mins;
use crate::script::MIDNIGHT;

const PROGRESS_DEADLINE: SignedDuration = mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    Deployment,
    RecreateDeployment,
    /// With `OrderedReady`.
    StatefulSet,
    Job,
    /// A custom controller that gives each pod a label of its own.
    Operator,
    DaemonSet,
}

pub struct App {
    pub name: &'static str,
    pub controller: Controller,
    pub peak: usize,
    pub millicpus: i64,
    pub mib: i64,
    pub starts_in: SignedDuration,
    pub priority: i32,
    pub zone: Option<usize>,
    pub is_one_per_node: bool,
    pub is_protected: bool,
    /// A PodDisruptionBudget with `maxUnavailable: 1`.
    pub has_budget: bool,
    pub wanted: usize,
    pub revision: u32,
    /// When something other than Tenon last made the app less available.
    pub disturbed_at: Timestamp,
    pub status: Status,
}

/// What the app's controllers keep between two steps.
#[derive(Default)]
pub struct Status {
    /// A Deployment's ReplicaSets: the replicas of each revision.
    replica_sets: BTreeMap<u32, usize>,
    progressed_at: Timestamp,
    published: BTreeMap<(Kind, Name), Published>,
}

#[derive(Clone, PartialEq)]
enum Published {
    Replicas(Replicas),
    Budget { healthy: usize, desired: usize, max_unavailable: usize },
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
            wanted,
            revision,
            disturbed_at: MIDNIGHT,
            status,
        }
    }

    fn owner(&self, revision: u32) -> (&'static str, String) {
        match self.controller {
            Controller::Deployment | Controller::RecreateDeployment => {
                ("ReplicaSet", format!("{}-r{revision}", self.name))
            }
            Controller::StatefulSet => ("StatefulSet", self.name.into()),
            Controller::Job => ("Job", self.name.into()),
            Controller::Operator => ("Cluster", self.name.into()),
            Controller::DaemonSet => ("DaemonSet", self.name.into()),
        }
    }

    fn manifest(&self, name: &str, uid: &str, revision: u32) -> Value {
        let (kind, owner) = self.owner(revision);
        let requests = json!({"cpu": format!("{}m", self.millicpus), "memory": format!("{}Mi", self.mib)});
        let mut pod = json!({
            "metadata": {
                "name": name, "namespace": "default", "uid": uid, "labels": {"app": self.name},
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
            Controller::DaemonSet => {}
        }
        if let Some(zone) = self.zone {
            pod["spec"]["nodeSelector"] = json!({"topology.kubernetes.io/zone": ZONES[zone]});
        }
        if self.is_one_per_node {
            let term =
                json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": self.name}}});
            pod["spec"]["affinity"] =
                json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        if self.is_protected {
            pod["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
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
        let orders = match app.controller {
            Controller::Deployment | Controller::RecreateDeployment => reconcile_deployment(app, &pods, now),
            Controller::StatefulSet => reconcile_stateful_set(app, &pods),
            Controller::Job | Controller::Operator => keep(app.wanted, 0, &pods),
            Controller::DaemonSet => Orders::default(),
        };
        (orders, pods.len(), statuses(app, &pods, is_frozen, now))
    };
    let decided = world.apps.iter_mut().zip(by_app).map(decide).collect_vec();
    for (app, (orders, existing, statuses)) in decided.into_iter().enumerate() {
        publish(world, app, statuses);
        orders.delete.iter().for_each(|uid| pods::delete_by_others(world, uid));
        let quota =
            if world.has(Fault::FullQuota(app)) { world.apps[app].wanted.saturating_sub(existing) } else { usize::MAX };
        for (revision, ordinal) in
            orders.create.into_iter().take(if world.has(Fault::NoNewPods(app)) { 0 } else { quota })
        {
            create(world, app, revision, ordinal);
        }
    }
    run_daemon_set(world);
}

fn create(world: &mut World, index: usize, revision: u32, ordinal: Option<usize>) -> Name {
    let (app, serial) = (&world.apps[index], world.api.version);
    let name = format!("{}-{}", app.owner(revision).1, ordinal.map_or(serial, |ordinal| ordinal as u64));
    let seen =
        decode::<PodObject>(&app.manifest(&name, &format!("pod-{serial}"), revision)).unwrap().to_model().unwrap();
    let uid = seen.uid.clone();
    world.api.put_pod(Pod {
        seen,
        app: index,
        revision,
        created_at: world.now,
        started_at: None,
        exits_at: None,
        detached_at: None,
    });
    uid
}

/// As a ReplicaSet does, which scales away the pods first that have come least far.
fn keep(replicas: usize, revision: u32, pods: &[&Pod]) -> Orders {
    let live = || pods.iter().filter(|pod| pod.is_live() && pod.revision == revision && pod.detached_at.is_none());
    let count = live().count();
    let surplus = live()
        .take_while(|_| count > replicas)
        .sorted_by_key(|pod| Reverse((pod.seen.ready, pod.node().is_some())))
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

/// Its pods tolerate no taint of Tenon's, so a drain evicts them.
fn run_daemon_set(world: &mut World) {
    let (index, app) = (world.apps.len() - 1, world.apps.last().unwrap());
    if world.api.get(Kind::DaemonSet, app.name).is_none() {
        let metadata = json!({"name": app.name, "namespace": "default", "uid": app.name});
        let template = json!({"metadata": {"labels": {"app": app.name}}, "spec": app.manifest("", "", 0)["spec"]});
        let daemon_set: DaemonSetObject =
            decode(&json!({"metadata": metadata, "spec": {"template": template}})).unwrap();
        world.api.publish(
            Kind::DaemonSet,
            &app.name.into(),
            Some(Event::DaemonSet(app.name.into(), Arc::new(daemon_set.to_model().unwrap()))),
        );
    }
    let served = world.api.pods.values().filter(|pod| pod.app == index).filter_map(Pod::node).collect_vec();
    let open = world.api.nodes.iter().filter(|(_, node)| nodes::taints(node).is_empty() && !is_deleted(*node));
    for node in open.map(|(name, _)| name).filter(|name| !served.contains(name)).cloned().collect_vec() {
        let uid = create(world, index, 0, None);
        pods::bind(world, &uid, &node);
    }
}

/// Whether the eviction API lets the pod go.
pub fn budget_allows(world: &World, pod: &Pod) -> bool {
    let app = &world.apps[pod.app];
    let healthy = world.api.pods.values().filter(|other| other.app == pod.app && other.is_serving()).count();
    let desired = app.wanted.saturating_sub(usize::from(!world.has(Fault::ZeroBudget)));
    !app.has_budget || !pod.is_live() || healthy > desired || !pod.seen.ready && healthy >= desired && desired > 0
}

fn statuses(app: &App, pods: &[&Pod], is_frozen: bool, now: Timestamp) -> BTreeMap<(Kind, Name), Published> {
    let replicas = |wanted: usize, is_rolling_out, surges| {
        Published::Replicas(Replicas { wanted: wanted as u32, is_rolling_out, surges })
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
        let (healthy, max_unavailable) = (pods.iter().filter(|pod| pod.is_serving()).count(), usize::from(!is_frozen));
        all.insert(
            (Kind::PodBudget, key),
            Published::Budget { healthy, desired: app.wanted.saturating_sub(max_unavailable), max_unavailable },
        );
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
            Published::Budget { healthy, desired, max_unavailable } => {
                let budget = json!({
                    "metadata": {"name": name},
                    "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": name}}},
                    "status": {"currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": healthy.saturating_sub(desired), "expectedPods": healthy},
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
