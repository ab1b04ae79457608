//! The API server's `pods/binding`, with the webhook in front of it and the kubelet behind it.

use jiff::{SignedDuration, Timestamp};
use tenon::cluster::Cluster;
use tenon::decide::binding::Verdict;
use tenon::decide::{Failure, Reply};
use tenon::model::Name;

use super::{Fault, World, pods, scheduler};

#[derive(Default)]
pub struct Bindings {
    /// When a scheduler's binding last got past the leader.
    pub unreviewed_at: Timestamp,
    /// Each pod that was bound to a node that had no room for it, with that node and whether the leader had its say.
    pub overfilled: Vec<(Name, Name, bool)>,
    /// How long each pod of a workload has waited for its binding.
    pub waits: Vec<SignedDuration>,
    pub by_tenon: u64,
    pub redirected: u64,
    pub denied: u64,
}

fn refusal(code: u16, message: &str) -> Failure {
    Failure::Api { code, message: message.into() }
}

/// A binding of the scheduler's. `leader` is `None` if no replica leads.
pub fn by_scheduler(world: &mut World, leader: Option<&mut Cluster>, uid: &Name, node: &Name) -> Reply<()> {
    let leader = leader.filter(|_| world.setup.passes_bindings && !world.has(Fault::WebhookUnreachable));
    let Some(verdict) = leader.map(|leader| leader.review_binding(uid, node, world.now)) else {
        world.bindings.unreviewed_at = world.now;
        return create(world, uid, node, false);
    };
    match verdict {
        Verdict::Allow => create(world, uid, node, true),
        Verdict::Redirect(slot) => {
            world.bindings.redirected += 1;
            create(world, uid, &slot, true)
        }
        Verdict::Deny(why) => {
            world.bindings.denied += 1;
            Err(refusal(409, why.message()))
        }
    }
}

pub fn by_tenon(world: &mut World, uid: &Name, node: &Name) -> Reply<()> {
    assert!(world.setup.passes_bindings, "Tenon binds a pod without the right to");
    create(world, uid, node, true).inspect(|()| world.bindings.by_tenon += 1)
}

fn create(world: &mut World, uid: &Name, node: &Name, is_reviewed: bool) -> Reply<()> {
    let pod = world.api.pods.get(uid).ok_or_else(|| refusal(404, "not found"))?;
    if pod.node().is_some() {
        return Err(refusal(409, "the pod is already assigned"));
    }
    let (name, app, overfills) = (pod.seen.name.clone(), pod.app, scheduler::overfills(world, pod, node));
    world.note(format!("{name} is bound to {node}"));
    if overfills {
        // The kubelet fails the pod for good, and its controller makes another.
        world.bindings.overfilled.push((name, node.clone(), is_reviewed));
        world.apps[app].disturbed_at = world.now;
        world.api.remove_pod(uid);
    } else {
        pods::bind(world, uid, node);
    }
    Ok(())
}
