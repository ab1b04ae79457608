//! kube-scheduler: it filters, asks the extender, scores, binds, and preempts for a pod that fits nowhere.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use tenon::cluster::Cluster;
use tenon::model::{Name, Scheduling};
use tenon::store::{Event, Kind};

use super::pods::{self, Pod};
use super::volumes::{self, Volume};
use super::{Fault, World, bindings, devices, nodes};
use crate::{mins, secs};

/// A pod that found no node is tried again after this long, even if nothing has changed.
const RETRY_ANYWAY: SignedDuration = mins(5);
const BACKOFF: SignedDuration = secs(4);
/// How long a slow scheduler takes for each binding.
const SLOW_BINDING: SignedDuration = secs(12);

/// Stands for the words of a denial in a pod's condition.
const DENIED: u32 = u32::MAX;

#[derive(Default)]
pub struct Scheduler {
    /// By pod UID: when the pod last found no node, and whether anything has happened since that might help it.
    failed: BTreeMap<Name, (Timestamp, bool)>,
    /// Pods that have been given a node, each with the time at which its binding lands.
    binding: VecDeque<(Name, Name, Timestamp)>,
    /// When the last of the late bindings lands.
    late_until: Timestamp,
    /// By pod UID: since when the extender has refused the pod all of the nodes that it fits on.
    pub refused_since: BTreeMap<Name, Timestamp>,
}

impl Scheduler {
    pub fn note(&mut self, event: &Event) {
        if matches!(event, Event::Node(_) | Event::Device(..) | Event::Deleted(Kind::Pod | Kind::Node, _)) {
            self.failed.values_mut().for_each(|(_, may_succeed)| *may_succeed = true);
        }
    }

    /// Whether any binding is late. Until it lands, nobody but the scheduler knows which room it takes.
    pub fn has_backlog(&self, now: Timestamp) -> bool {
        !self.binding.is_empty() && now <= self.late_until
    }

    /// Whether the pod has been given a node, and only its binding is late.
    fn is_binding(&self, uid: &str) -> bool {
        self.binding.iter().any(|(other, ..)| other == uid)
    }

    /// For a pod that has been edited.
    pub fn retry(&mut self, uid: &str) {
        self.failed.remove(uid);
    }
}

/// `extender` is `None` if the scheduler calls none, or no replica answers.
pub fn step(world: &mut World, mut extender: Option<&mut Cluster>) {
    let (scheduler, pods, now) = (&mut world.scheduler, &world.api.pods, world.now);
    scheduler.failed.retain(|uid, _| pods.contains_key(uid));
    scheduler.refused_since.retain(|uid, _| pods.contains_key(uid));
    scheduler.binding.retain(|(uid, ..)| pods.contains_key(uid));
    let is_due = |pod: &&Pod| {
        let failed = scheduler.failed.get(&pod.seen.uid);
        failed.is_none_or(|(at, may_succeed)| *at + if *may_succeed { BACKOFF } else { RETRY_ANYWAY } <= now)
            && !scheduler.is_binding(&pod.seen.uid)
    };
    let queue = pods.values().filter(|pod| pod.node().is_none()).filter(is_due).cloned();
    for pod in queue.sorted_by_key(|pod| (Reverse(world.apps[pod.app].priority), pod.created_at)) {
        schedule(world, &pod, extender.as_deref_mut());
    }
}

/// Sends the bindings that are due. `leader` is `None` if no replica leads.
pub fn bind(world: &mut World, mut leader: Option<&mut Cluster>) {
    let now = world.now;
    while let Some((uid, node, _)) = world.scheduler.binding.pop_front_if(|(.., at)| *at <= now) {
        let Err(why) = bindings::by_scheduler(world, leader.as_deref_mut(), &uid, &node) else { continue };
        let Some(pod) = world.api.pods.get(&uid).filter(|pod| pod.node().is_none()).cloned() else { continue };
        world.note(format!("{} is denied {node}: {why}", pod.seen.name));
        world.scheduler.failed.insert(uid.clone(), (now, true));
        if pod.seen.verdict != DENIED {
            world
                .api
                .edit_pod(&uid, |pod| (pod.seen.scheduling, pod.seen.verdict) = (Scheduling::Unschedulable, DENIED));
        }
    }
}

fn schedule(world: &mut World, pod: &Pod, mut extender: Option<&mut Cluster>) {
    let (uid, now, by_node) = (&pod.seen.uid, world.now, pods_by_node(world, pod));
    let zones = zones_within_skew(world, pod, &by_node);
    let fitting = by_node
        .iter()
        .filter(|(node, _)| world.cloud.machines.get(*node).is_some_and(|machine| zones.contains(&machine.zone)))
        .filter_map(|(node, others)| Some((node.clone(), free_share(world, pod, node, others)?)))
        .collect_vec();
    let mut passed = fitting.iter().map(|(node, _)| node.as_str()).collect_vec();
    if let Some(cluster) = extender.as_mut().filter(|_| !passed.is_empty()) {
        passed = cluster.select(&pod.seen, passed, now).passed;
    }
    // The scheduler's own scores prefer a node without a soft taint, and then the emptiest.
    let passed = fitting.iter().filter(|(node, _)| passed.contains(&node.as_str()));
    let best = passed.max_by_key(|(node, free)| (!nodes::has_soft_taint(&world.api.nodes[node]), free));
    let best = best.map(|(node, _)| node.clone());
    if let Some(node) = best {
        // The scheduler has the pod's volume made before it binds, so the volume stays even if the binding is denied.
        volumes::provide(world, uid, Some(world.cloud.machines[&node].zone));
        let after = world.scheduler.binding.back().map_or(now, |(.., at)| now.max(*at));
        let at = if world.has(Fault::SlowScheduler) { after + SLOW_BINDING } else { after };
        if at > now + secs(1) {
            world.scheduler.late_until = at;
        }
        // Tenon's binder gets its chance meanwhile, and its watch shows the pod, as the webhook would wait for.
        let at = if world.setup.passes_bindings { at.max(now + secs(1)) } else { at };
        world.scheduler.binding.push_back((uid.clone(), node, at));
        world.scheduler.refused_since.remove(uid);
        return;
    }
    world.scheduler.failed.insert(uid.clone(), (now, false));
    if fitting.is_empty() {
        world.scheduler.refused_since.remove(uid);
    } else {
        world.scheduler.refused_since.entry(uid.clone()).or_insert(now);
    }
    let is_vetoed = extender.is_some_and(|cluster| cluster.vetoes_preemption(&pod.seen, now));
    let nominated =
        if is_vetoed || pod.meant_for.is_some() || world.apps[pod.app].claims_gpu { None } else { preempt(world, pod) };
    let scheduling = nominated.map_or(Scheduling::Unschedulable, Scheduling::Nominated);
    // The scheduler's message counts the nodes that each of its reasons applies to.
    let open = world.api.nodes.values().filter(|node| nodes::is_open(node)).count();
    let verdict = (world.api.nodes.len() << 16 | open << 8 | fitting.len()) as u32;
    if pod.seen.scheduling != scheduling {
        world.note(format!("{} is {scheduling:?}", pod.seen.name));
    }
    if (&pod.seen.scheduling, pod.seen.verdict) != (&scheduling, verdict) {
        world.api.edit_pod(uid, |pod| (pod.seen.scheduling, pod.seen.verdict) = (scheduling, verdict));
    }
    if let Some(machine) = pod.meant_for.as_ref().and_then(|node| world.cloud.machines.get_mut(node)) {
        machine.has_lacked_room = true;
    }
}

/// The zones in which the pod would keep its app's spread. A zone without a node does not count.
fn zones_within_skew(world: &World, pod: &Pod, by_node: &BTreeMap<Name, Vec<&Pod>>) -> Vec<usize> {
    let is_counted = |other: &&&Pod| world.apps[pod.app].is_spread && other.app == pod.app && other.is_live();
    let counts = by_node.iter().filter_map(|(node, others)| {
        Some((world.cloud.machines.get(node)?.zone, others.iter().filter(is_counted).count()))
    });
    counts
        .into_grouping_map()
        .sum()
        .into_iter()
        .min_set_by_key(|(_, count)| *count)
        .into_iter()
        .map(|it| it.0)
        .collect()
}

/// Deletes the fewest pods of lower priority that make room, and returns their node.
fn preempt(world: &mut World, pod: &Pod) -> Option<Name> {
    let priority = |pod: &Pod| world.apps[pod.app].priority;
    let victims_on = |(node, mut others): (Name, Vec<&Pod>)| {
        let mut victims = Vec::new();
        others.retain(|other| other.is_live() || priority(other) >= priority(pod));
        others.sort_by_key(|other| Reverse((world.apps[other.app].controller.is_per_node(), priority(other))));
        while free_share(world, pod, &node, &others).is_none() {
            let is_lower =
                |other: &&Pod| priority(other) < priority(pod) && !world.apps[other.app].controller.is_per_node();
            victims.push(others.pop().filter(|other| is_lower(other) && other.node().is_some())?.seen.uid.clone());
        }
        Some((node, victims))
    };
    let by_node = pods_by_node(world, pod).into_iter();
    let is_nominated = |node: &Name| pod.seen.scheduling == Scheduling::Nominated(node.clone());
    let useful = by_node.filter_map(victims_on).filter(|(node, victims)| !victims.is_empty() || is_nominated(node));
    let (node, victims) = useful.min_by_key(|(_, victims)| victims.len())?;
    for uid in &victims {
        pods::mark_disruption_target(world, uid);
        pods::delete_by_others(world, uid);
    }
    Some(node)
}

/// For every node, the pods that take room there as far as this pod is concerned.
fn pods_by_node<'a>(world: &'a World, pod: &Pod) -> BTreeMap<Name, Vec<&'a Pod>> {
    let mut by_node: BTreeMap<_, _> = world.api.nodes.keys().map(|node| (node.clone(), Vec::new())).collect();
    for other in world.api.pods.values().filter(|other| other.seen.uid != pod.seen.uid) {
        let binding =
            || world.scheduler.binding.iter().find(|(uid, ..)| *uid == other.seen.uid).map(|(_, node, _)| node);
        let nominated = match &other.seen.scheduling {
            Scheduling::Nominated(node) if world.apps[other.app].priority >= world.apps[pod.app].priority => Some(node),
            _ => None,
        };
        if let Some(pods) = other.node().or_else(binding).or(nominated).and_then(|node| by_node.get_mut(node)) {
            pods.push(other);
        }
    }
    by_node
}

/// Whether a kubelet would refuse the pod beside those that are bound to its node, or a rule that only the scheduler
/// checks would be broken.
pub fn overfills(world: &World, pod: &Pod, node: &Name) -> bool {
    let others = world.api.pods.values().filter(|other| other.node() == Some(node)).collect_vec();
    world.cloud.machines.contains_key(node) && room_left(world, pod, node, &others).is_none()
}

/// The percentage of the node's CPU that is left with the pod on it. `None` if the pod cannot go there.
fn free_share(world: &World, pod: &Pod, node: &str, others: &[&Pod]) -> Option<i64> {
    room_left(world, pod, node, others).filter(|_| nodes::is_open(&world.api.nodes[node]))
}

/// The same without regard to taints, which may come at any moment.
fn room_left(world: &World, pod: &Pod, node: &str, others: &[&Pod]) -> Option<i64> {
    let (app, machine) = (&world.apps[pod.app], world.cloud.machines.get(node)?);
    let apps = || others.iter().map(|other| &world.apps[other.app]).chain([app]);
    let free = machine.allocatable.cpu - apps().map(|it| it.millicpus).sum::<i64>();
    let attached = || apps().filter(|it| it.volume.is_some()).count();
    let fits = free >= 0
        && apps().map(|it| it.mib << 20).sum::<i64>() <= machine.allocatable.memory
        && (others.len() as i64) < machine.allocatable.pods
        && pod.meant_for.as_ref().is_none_or(|only| only == node)
        && world.zone_of(pod).is_none_or(|zone| zone == machine.zone)
        && app.volume.is_none_or(|volume| volume != Volume::Local && attached() <= world.setup.attach_limit as usize)
        && (!app.claims_gpu || apps().filter(|it| it.claims_gpu).count() as u32 <= devices::published_on(world, node))
        && !(app.is_one_per_node && others.iter().any(|other| other.app == pod.app));
    fits.then_some(100 * free / machine.allocatable.cpu)
}
