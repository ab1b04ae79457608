//! What may not last. Time counts against Tenon only while it has a leader, and nothing that it cannot help stands in
//! its way.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use tenon::api::keys::DRAINING_SINCE;
use tenon::model::Name;
use tenon::report;

use super::acts::{cannot_be_spared, cpus_of_pool, is_outdated, working};
use super::{Kept, broken, is_near_limit};
use crate::mins;
use crate::replica::Replica;
use crate::world::api_server::is_deleted;
use crate::world::pods::Pod;
use crate::world::volumes::Volume;
use crate::world::workloads::Controller;
use crate::world::{FOREIGN, Fault, HAND_WRITTEN, World, nodes, workloads};

/// The time for which an offering is avoided, and then two boots.
const PENDING_LIMIT: SignedDuration = mins(7);
/// A node that will never work shows only by the registration timeout, which is followed by a backoff.
const DUD_SHOWS_AFTER: SignedDuration = mins(20);
const CLOSED_LIMIT: SignedDuration = mins(1);
const LEAK_LIMIT: SignedDuration = mins(3);
const DETACHED_LIMIT: SignedDuration = mins(32);
const IDLE_LIMIT: SignedDuration = mins(30);
/// The wait for pods that run once, and then a slow drain.
const DRAIN_LIMIT: SignedDuration = mins(120);
/// The wait for a successor to turn ready, and then for a pod to stop.
const STALL_LIMIT: SignedDuration = mins(14);
const UNEXPLAINED_LIMIT: SignedDuration = mins(2);

#[derive(Default)]
pub struct Waits {
    /// By promise and subject: since when that has been amiss without an excuse.
    since: BTreeMap<(u8, String), Timestamp>,
    /// When Tenon was last unable to act.
    hindered_at: Timestamp,
}

struct Wait {
    promise: u8,
    what: String,
    limit: SignedDuration,
    subjects: Vec<Name>,
}

impl Waits {
    pub fn check(&mut self, world: &World, leader: Option<&Replica>) -> Kept {
        let now = world.now;
        let hinders = |fault| {
            matches!(fault, Fault::Throttling | Fault::LostAnswers | Fault::FailingWrites | Fault::ClaimsUnserved)
        };
        let leader = leader.filter(|it| it.cluster.view().store.watches.are_current());
        if leader.is_none() || now < world.faults.end_of(hinders) {
            self.hindered_at = now;
        }
        let Some(leader) = leader.filter(|_| now.as_second() % 15 == 0) else { return Ok(()) };
        let mut earlier = std::mem::take(&mut self.since);
        for Wait { promise, what, limit, subjects } in
            chain!(of_pods(world, leader), of_nodes(world), of_request(world))
        {
            let key = (promise, what);
            let since = earlier.remove(&key).unwrap_or(now).max(self.hindered_at);
            if now.duration_since(since) > limit {
                return broken(promise, format!("for over {limit:#}, {}", key.1), subjects);
            }
            self.since.insert(key, since);
        }
        Ok(())
    }
}

/// Whether a node that is launched for the pod now would come to work.
fn could_be_served(world: &World, pod: &Pod) -> bool {
    let members = || world.api.pods.values().filter(|other| other.app == pod.app && other.is_live()).count();
    world.apps[pod.app].volume != Some(Volume::Local)
        && world.apps[pod.app].group_size.is_none_or(|size| members() >= size as usize)
        && could_launch(world, world.zone_of(pod))
}

/// Whether a node that is launched now, in this zone or in any, would come to work.
fn could_launch(world: &World, zone: Option<usize>) -> bool {
    let is_open = |zone| world.launches_in(zone) && !world.has(Fault::SilentZone(zone));
    zone.map_or_else(|| (0..3).any(is_open), is_open)
        && !world.has(Fault::NoOfferings)
        && !world.scheduler.has_backlog(world.now)
        && !is_near_limit(world)
        && world.cloud.duds.is_none_or(|(first, last)| last + DUD_SHOWS_AFTER + backoff_after(first, last) < world.now)
}

/// The backoff from duds doubles up to an hour, and so grows with the time for which they have kept coming.
fn backoff_after(first: Timestamp, last: Timestamp) -> SignedDuration {
    (last.duration_since(first) / 2).min(mins(60))
}

/// Whether a disturbance keeps the app's pods from being replaced by ready ones, or seems to.
fn is_stuck(world: &World, app: usize) -> bool {
    [Fault::NeverReady(app), Fault::NoNewPods(app), Fault::SlowStart(app)].into_iter().any(|fault| world.has(fault))
        || world.now < world.apps[app].looks_short_until
}

fn of_pods(world: &World, leader: &Replica) -> Vec<Wait> {
    let mut waits = Vec::new();
    for pod in world.api.pods.values().filter(|pod| pod.meant_for.is_none()) {
        let (name, app) = (&pod.seen.name, world.apps[pod.app].name);
        let mut wait = |promise, what: &str, limit| {
            let subjects = [app, name].into_iter().chain(pod.node().map(Name::as_str)).map_into().collect();
            waits.push(Wait { promise, what: format!("{name} ({}) {what}", pod.seen.uid), limit, subjects });
        };
        if pod.node().is_none() {
            if world.scheduler.refused_since.contains_key(&pod.seen.uid) && could_be_served(world, pod) {
                wait(1, "is refused the nodes that it fits on", PENDING_LIMIT);
            }
            if could_be_served(world, pod) {
                wait(2, "is pending", PENDING_LIMIT);
            }
            if pod.created_at + UNEXPLAINED_LIMIT < world.now {
                let explained = report::explain_pod(&leader.cluster.copy(world.now), &leader.journal, "default", name);
                if explained.is_none_or(|it| it.reason.contains("waits for the next plan")) {
                    wait(9, "is pending with no reason given", UNEXPLAINED_LIMIT);
                }
            }
        } else if pod.detached_at.is_some() && pod.is_live() {
            wait(3, "is out of its ReplicaSet", DETACHED_LIMIT);
        } else if pod.is_live() && pod.node().is_some_and(|node| node == FOREIGN) && !pod.seen.other_labels.is_empty() {
            wait(9, "is labelled with a pool that it does not run in", UNEXPLAINED_LIMIT);
        }
    }
    waits
}

fn of_request(world: &World) -> Option<Wait> {
    let job = world.queue.job.as_ref().filter(|job| job.is_waiting() && could_launch(world, None))?;
    // At worst each pod needs a node of 4 CPUs.
    let is_within_limit = cpus_of_pool(world) + 4 * job.pods as i64 <= world.setup.cpu_limit;
    let (what, subjects) =
        (format!("request {} is not met", job.request_name()), vec![world.apps[job.app].name.into()]);
    is_within_limit.then_some(Wait { promise: 2, what, limit: PENDING_LIMIT, subjects })
}

fn of_nodes(world: &World) -> Vec<Wait> {
    let mut waits = Vec::new();
    let workload_pods = world.api.pods.values().filter(|pod| !world.apps[pod.app].controller.is_per_node());
    let by_node = workload_pods.filter_map(|pod| Some((pod.node()?, pod))).into_group_map();
    // Nodes that are unready or drain for a good reason use up the pool's budget for a good reason.
    let has_unready = !world.api.nodes.values().all(nodes::is_ready);
    for (id, machine) in
        world.cloud.machines.iter().filter(|(id, it)| *id != FOREIGN && it.instance.claim != HAND_WRITTEN)
    {
        let mut wait = |promise, what: &str, limit| {
            waits.push(Wait {
                promise,
                what: format!("{id} {what}"),
                limit,
                subjects: vec![id.clone(), machine.instance.claim.clone()],
            });
        };
        let (node, pods) = (world.api.nodes.get(id), by_node.get(id).map_or(&[][..], Vec::as_slice));
        let is_held =
            |pod: &&Pod| world.apps[pod.app].is_protected || is_stuck(world, pod.app) || !could_be_served(world, pod);
        match world.api.claims.get(&machine.instance.claim) {
            None if pods.is_empty() => wait(4, "runs without a claim", LEAK_LIMIT),
            None => {}
            Some(claim) if is_deleted(claim) && (pods.iter().any(is_held) || world.has(Fault::ZeroBudget)) => {}
            Some(claim) if is_deleted(claim) => wait(6, "is being removed", DRAIN_LIMIT),
            Some(claim) if claim.annotations().contains_key(DRAINING_SINCE) => {
                wait(6, &format!("is drained to save money, with {} pods left", pods.len()), STALL_LIMIT);
            }
            Some(_) => {
                if node.is_some_and(|node| nodes::has_taint(node, "karpenter.sh/disrupted")) {
                    wait(1, "is closed, and not being drained", CLOSED_LIMIT);
                }
                if pods.is_empty() && node.is_some_and(nodes::is_ready) && !has_unready {
                    wait(6, "stands empty", IDLE_LIMIT);
                }
            }
        }
    }
    waits
}

/// Whether the pod cannot go until its workload has another replica, for which the pool's limit leaves no room. Tenon
/// may not break the limit, a PodDisruptionBudget or promise 3, so a deleted node stays for as long as that lasts.
pub fn is_held_by_limit(world: &World, pod: &Pod) -> bool {
    let has_pending = || world.api.pods.values().any(|other| other.app == pod.app && other.node().is_none());
    let is_voluntary = pod.seen.ready && pod.node().is_some_and(|node| working(world, node).is_some());
    // A StatefulSet creates no successor while an earlier pod is pending.
    let is_needed = || cannot_be_spared(world, pod) || world.apps[pod.app].controller == Controller::StatefulSet;
    is_near_limit(world) && has_pending() && (!workloads::budget_allows(world, pod) || is_voluntary && is_needed())
}

pub fn check_is_settled(world: &World) -> Kept {
    let is_full = is_near_limit(world);
    let is_whole =
        |pod: &&Pod| world.apps[pod.app].group_size.is_none_or(|size| world.apps[pod.app].wanted >= size as usize);
    let mut pods = world.api.pods.values().filter(is_whole);
    if let Some(pod) = pods.find(|pod| (!pod.is_serving() || pod.detached_at.is_some()) && !is_full) {
        return broken(2, format!("{} does not serve in the end", pod.seen.name), [world.apps[pod.app].name]);
    }
    for (name, claim) in &world.api.claims {
        let machine = world.cloud.machines.values().find(|machine| machine.instance.token == claim.uid().unwrap());
        let is_hand_written = name == HAND_WRITTEN;
        let is_in_order = machine.is_some_and(|machine| {
            let is_recent = machine.down.is_some() || !is_outdated(world, machine);
            machine.is_up(world.now) && (is_recent || is_hand_written || is_full)
        });
        let is_held = machine.is_some_and(|machine| {
            let pods = world.api.pods.values().filter(|pod| pod.node() == Some(&machine.instance.id));
            let workloads = pods.filter(|pod| !world.apps[pod.app].controller.is_per_node());
            workloads.map(|pod| is_held_by_limit(world, pod)).all_equal_value() == Ok(true)
        });
        if is_deleted(claim) && !is_held || !is_in_order && !is_hand_written {
            let subjects = [name].into_iter().chain(machine.map(|it| &it.instance.id)).cloned();
            return broken(6, format!("{name} is still to be removed or replaced in the end"), subjects);
        }
    }
    Ok(())
}
