//! A pod's life once it is bound: it starts, stops and ends, or is lost with its node.

use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use tenon::model::{self, Name, Phase, Scheduling, Shape};

use super::workloads::Controller;
use super::{Fault, World, devices, nodes, volumes};
use crate::{mins, secs};

pub const GRACE_PERIOD: SignedDuration = secs(120);
/// The default toleration of an unreachable node.
const TOLERATES_UNREACHABLE_FOR: SignedDuration = mins(5);

#[derive(Clone)]
pub struct Pod {
    /// What Tenon sees of the pod.
    pub seen: model::Pod,
    pub app: usize,
    pub revision: u32,
    pub created_at: Timestamp,
    /// When the pod's containers are ready, once it is bound.
    pub started_at: Option<Timestamp>,
    /// When they exit, as a Job's or a deleted pod's do.
    pub exits_at: Option<Timestamp>,
    /// When Tenon took the pod out of its ReplicaSet.
    pub detached_at: Option<Timestamp>,
    /// The one node that a DaemonSet's pod may go to.
    pub meant_for: Option<Name>,
}

impl Pod {
    pub fn node(&self) -> Option<&Name> {
        if let Scheduling::Bound(node) = &self.seen.scheduling { Some(node) } else { None }
    }

    pub fn deletion_cost(&self) -> i32 {
        self.seen.deletion_cost.users().or(self.seen.deletion_cost.tenons()).unwrap_or(0)
    }

    pub fn is_live(&self) -> bool {
        self.seen.deleted_at.is_none()
    }

    pub fn is_serving(&self) -> bool {
        self.is_live() && self.seen.ready
    }
}

pub fn bind(world: &mut World, uid: &str, node: &Name) {
    volumes::provide(world, uid, world.cloud.machines.get(node).map(|machine| machine.zone));
    let (app, now) = (world.api.pods[uid].app, world.now);
    if world.apps[app].claims_gpu {
        devices::allocate(world, uid, node);
    }
    if !world.apps[app].controller.is_per_node() {
        world.bindings.waits.push(now.duration_since(world.api.pods[uid].created_at));
    }
    let takes =
        if world.has(Fault::SlowStart(app)) { secs(world.rng.i64(100..400)) } else { world.apps[app].starts_in };
    let never_ready_until = world.faults.end_of(|fault| fault == Fault::NeverReady(app));
    // A pod that never turns ready either crashes, or has an image that cannot be pulled.
    let phase = if never_ready_until > now && world.rng.bool() { Phase::Pending } else { Phase::Running };
    let runs_for =
        (world.apps[app].controller == Controller::Job).then(|| secs(world.rng.i64(world.apps[app].runs_for.clone())));
    world.api.edit_pod(uid, |pod| {
        (pod.seen.scheduling, pod.seen.phase, pod.seen.awaited_node) = (Scheduling::Bound(node.clone()), phase, None);
        (pod.started_at, pod.exits_at) = (Some(never_ready_until.max(now + takes)), runs_for.map(|time| now + time));
    });
}

/// Deletes the pod with its grace period.
pub fn delete(world: &mut World, uid: &Name) {
    let (pod, now) = (&world.api.pods[uid], world.now);
    if pod.node().is_none() {
        world.api.remove_pod(uid);
    } else if pod.is_live() {
        let takes = if world.has(Fault::SlowStop(pod.app)) {
            GRACE_PERIOD
        } else {
            secs(world.rng.i64(world.setup.delays.pod_stop.clone()))
        };
        world
            .api
            .edit_pod(uid, |pod| (pod.seen.deleted_at, pod.exits_at) = (Some(now + GRACE_PERIOD), Some(now + takes)));
    }
}

/// The eviction API, preemption and the controllers that clear a failed node all set this condition before they delete.
pub fn mark_disruption_target(world: &mut World, uid: &str) {
    world.api.edit_pod(uid, |pod| pod.seen.is_disruption_target = true);
}

/// Deletes the pod for somebody other than Tenon.
pub fn delete_by_others(world: &mut World, uid: &Name) {
    world.apps[world.api.pods[uid].app].disturbed_at = world.now;
    delete(world, uid);
}

/// What Tenon's patch of the pod's labels and owner comes to.
pub fn detach(world: &mut World, uid: &str) {
    let now = world.now;
    world.api.edit_pod(uid, |pod| {
        let mut spec = pod.seen.shape.spec().clone();
        spec.labels.remove("pod-template-hash");
        pod.seen.eviction.detached_from = spec.owner.take();
        (pod.seen.shape, pod.detached_at) = (Arc::new(Shape::new(spec)), Some(now));
    });
}

pub fn reattach(world: &mut World, uid: &str) {
    world.api.edit_pod(uid, |pod| {
        let mut spec = pod.seen.shape.spec().clone();
        spec.labels.insert("pod-template-hash".into(), format!("r{}", pod.revision).into());
        spec.owner = pod.seen.eviction.detached_from.take().or(spec.owner);
        (pod.seen.shape, pod.detached_at) = (Arc::new(Shape::new(spec)), None);
    });
}

enum Change {
    Ready(bool),
    Evict,
    Complete,
    Remove,
}

pub fn step(world: &mut World) {
    let changes =
        world.api.pods.values().filter_map(|pod| Some((pod.seen.uid.clone(), pod.app, next_change(world, pod)?)));
    for (uid, app, change) in changes.collect_vec() {
        if matches!(change, Change::Evict | Change::Remove) && world.api.pods[&uid].is_live() {
            mark_disruption_target(world, &uid);
        }
        match change {
            Change::Ready(is_ready) => {
                world.api.edit_pod(&uid, |pod| (pod.seen.ready, pod.seen.phase) = (is_ready, Phase::Running))
            }
            Change::Evict if world.setup.force_deletes => world.api.remove_pod(&uid),
            Change::Evict => delete(world, &uid),
            Change::Complete => {
                world.apps[app].wanted = world.apps[app].wanted.saturating_sub(1);
                world.api.remove_pod(&uid);
            }
            Change::Remove => {
                let was_serving = world.api.pods[&uid].is_serving();
                world.api.remove_pod(&uid);
                if !was_serving {
                    continue;
                }
            }
        }
        if !matches!(change, Change::Ready(true)) {
            world.apps[app].disturbed_at = world.now;
        }
    }
}

fn next_change(world: &World, pod: &Pod) -> Option<Change> {
    let (name, now) = (pod.node()?, world.now);
    let Some(node) = world.api.nodes.get(name) else { return Some(Change::Remove) };
    if let Some(since) = nodes::unreachable_since(node) {
        let is_evicted =
            pod.is_live() && !world.apps[pod.app].controller.is_per_node() && since + TOLERATES_UNREACHABLE_FOR <= now;
        return if pod.seen.ready { Some(Change::Ready(false)) } else { is_evicted.then_some(Change::Evict) };
    }
    let has_passed = |at: Option<Timestamp>| at.is_some_and(|at| at <= now);
    let change = if has_passed(pod.exits_at) {
        if pod.is_live() { Change::Complete } else { Change::Remove }
    } else {
        (!pod.seen.ready && pod.is_live() && has_passed(pod.started_at)).then_some(Change::Ready(true))?
    };
    world.cloud.machines.get(name)?.is_up(now).then_some(change)
}
