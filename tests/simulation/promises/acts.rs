//! What Tenon may never do.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::DynamicObject;
use tenon::cluster::Job;
use tenon::decide::{Action, Report, Write};
use tenon::model::{Claim, Name, Price};
use tenon::plan::disrupt::Cause;

use super::{Kept, broken};
use crate::replica::LONGEST_LAG;
use crate::world::api_server::is_deleted;
use crate::world::cloud::Machine;
use crate::world::pods::Pod;
use crate::world::workloads::{self, Controller};
use crate::world::{FOREIGN, Fault, HAND_WRITTEN, World, nodes};
use crate::{mins, secs};

/// Tenon cannot know of what happened less than this long ago.
const UNSEEN_FOR: SignedDuration = LONGEST_LAG.saturating_add(secs(3));
/// How long a drain for drift or expiry waits for pods that run once.
const RUN_ONCE_WAIT: SignedDuration = mins(60);

pub fn check_job(world: &World, job: &Job) -> Kept {
    for (action, next) in
        job.sequences.iter().flat_map(|actions| actions.iter().enumerate().map(|(at, it)| (it, actions.get(at + 1))))
    {
        match action {
            Action::Write(Write::DeleteClaim(claim)) if !matches!(next, Some(Action::Report(Report::Removing(_, why))) if !why.is_empty()) =>
            {
                return broken(
                    9,
                    format!("{} is removed without a reason", claim.id),
                    [&claim.id.name].map(Name::clone),
                );
            }
            Action::Report(Report::MoveBegun { cause: Cause::Underutilized, claims, summary, .. }) => {
                let machines = claims.iter().filter_map(|id| machine_of(world, &id.name));
                let saved: Price = machines.map(|machine| world.cloud.price(&machine.instance.offering)).sum();
                let created = job.sequences.iter().flatten().filter_map(|action| match action {
                    Action::Write(Write::CreateClaim(claim, _)) => Some(world.cloud.price(&claim.candidates[0])),
                    _ => None,
                });
                if created.sum::<Price>() >= saved {
                    return broken(
                        8,
                        format!("a move saves nothing: {summary}"),
                        claims.iter().map(|id| id.name.clone()),
                    );
                }
            }
            Action::Report(Report::MoveBegun { cause: Cause::ExpiredByForce, claims, .. })
                if is_known_to_have_no_offerings(world) =>
            {
                return broken(
                    5,
                    "a node is to go for its age, although none can be launched".into(),
                    claims.iter().map(|id| id.name.clone()),
                );
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn check_write(world: &World, write: &Write) -> Kept {
    match write {
        Write::EditNode(node, _) | Write::DeleteNode(node) if node.name == FOREIGN => {
            broken(4, "a foreign node is touched".into(), [FOREIGN])
        }
        Write::DeleteInstance(id) if id == FOREIGN => broken(4, "a foreign instance is terminated".into(), [FOREIGN]),
        Write::SetDeletionCost(pod, Some(_))
            if pod.deletion_cost.users().is_some() || pod.node().is_some_and(|it| it == FOREIGN) =>
        {
            broken(4, format!("{} gets a deletion cost that is not Tenon's to set", pod.name), [pod.name.clone()])
        }
        Write::DeleteNode(node) => check_claim_is_deleted(world, &node.name),
        Write::DeleteInstance(id) => check_claim_is_deleted(world, id).and_then(|()| check_is_drained(world, id)),
        Write::DeleteClaim(claim) => check_is_replaceable(world, claim),
        Write::EvictPod(pod) | Write::DeletePod { pod, .. } => {
            let is_refused = |pod: &Pod| matches!(write, Write::EvictPod(_)) && !workloads::budget_allows(world, pod);
            world
                .api
                .pods
                .get(&pod.uid)
                .filter(|pod| pod.is_live() && !is_refused(pod))
                .map_or(Ok(()), |pod| check_eviction(world, pod))
        }
        _ => Ok(()),
    }
}

pub fn check_instances(world: &World) -> Kept {
    // Only a launch can break these, so they are looked at when there has just been one.
    let machines = || world.cloud.machines.values();
    let Some(newest) = machines().next_back().filter(|it| world.now <= it.instance.launched_at + secs(1)) else {
        return Ok(());
    };
    if let Some(claim) = machines().map(|it| &it.instance.claim).duplicates().next() {
        return broken(4, format!("{claim} has two instances"), [claim.clone()]);
    }
    if let Some(offering) = world.cloud.overbooked() {
        return broken(7, format!("{offering} has more instances than its count"), [newest.instance.id.clone()]);
    }
    if cpus_of_pool(world) > world.setup.cpu_limit {
        return broken::<Name>(
            7,
            format!("{} brings the pool to {} CPUs", newest.instance.id, cpus_of_pool(world)),
            [],
        );
    }
    Ok(())
}

pub fn cpus_of_pool(world: &World) -> i64 {
    let own = world.cloud.machines.values().filter(|it| it.instance.id != FOREIGN && it.instance.claim != HAND_WRITTEN);
    own.map(|machine| machine.capacity.cpu / 1000).sum()
}

fn machine_of<'a>(world: &'a World, claim: &str) -> Option<&'a Machine> {
    world.cloud.machines.values().find(|machine| machine.instance.claim == claim)
}

fn workload_pods_on<'a>(world: &'a World, node: &'a str) -> impl Iterator<Item = &'a Pod> {
    let pods = world.api.pods.values().filter(move |pod| pod.node().is_some_and(|it| it == node));
    pods.filter(|pod| !world.apps[pod.app].controller.is_per_node())
}

/// The machine, if it works and nobody but Tenon wants it gone.
pub fn working<'a>(world: &'a World, node: &str) -> Option<&'a Machine> {
    let has_worked_lately = |machine: &Machine| machine.down.is_none_or(|(_, until)| until < world.now - mins(5));
    let is_ready = world.api.nodes.get(node).is_some_and(nodes::is_ready);
    world.cloud.machines.get(node).filter(|machine| is_ready && !machine.is_doomed && has_worked_lately(machine))
}

/// Whether the node has drifted, has expired or has been unhealthy, and so may go for another reason than its price.
pub fn is_outdated(world: &World, machine: &Machine) -> bool {
    let Some(claim) = world.api.claims.get(&machine.instance.claim) else { return true };
    machine.labels.get("image").is_some_and(|image| *image != world.pool_edited_at.as_second().to_string())
        || expiry(claim).is_some_and(|at| at <= world.now)
        || machine.down.is_some()
}

pub fn expiry(claim: &DynamicObject) -> Option<Timestamp> {
    let lifetime: SignedDuration = claim.data["spec"]["expireAfter"].as_str()?.parse().ok()?;
    Some(claim.creation_timestamp()?.0 + lifetime)
}

fn check_claim_is_deleted(world: &World, node: &Name) -> Kept {
    let claim = world.cloud.machines.get(node).and_then(|machine| world.api.claims.get(&machine.instance.claim));
    match claim.filter(|claim| !is_deleted(*claim)) {
        Some(claim) => {
            broken(5, format!("{node} is deleted, although its claim stands"), [node.clone(), claim.name_any().into()])
        }
        None => Ok(()),
    }
}

fn check_is_drained(world: &World, node: &Name) -> Kept {
    match working(world, node)
        .and_then(|_| workload_pods_on(world, node).find(|pod| pod.started_at.is_some_and(|at| at <= world.now)))
    {
        Some(pod) => broken(3, format!("{node} is terminated under {}", pod.seen.name), [node.clone()]),
        None => Ok(()),
    }
}

fn check_is_replaceable(world: &World, claim: &Claim) -> Kept {
    let Some(node) = claim.instance_id.as_ref().filter(|id| working(world, id).is_some()) else { return Ok(()) };
    let requested = |node| {
        workload_pods_on(world, node).filter(|pod| pod.is_live()).map(|pod| world.apps[pod.app].millicpus).sum::<i64>()
    };
    let others = world.api.nodes.iter().filter(|(name, other)| *name != node && nodes::is_open(other));
    let room = || {
        others
            .filter_map(|(name, _)| Some(world.cloud.machines.get(name)?.allocatable.cpu - requested(name)))
            .sum::<i64>()
    };
    if claim.id.name == HAND_WRITTEN || is_known_to_have_no_offerings(world) && requested(node) > room() {
        return broken(
            5,
            format!("{node} works and is removed, although nothing can replace it"),
            [node.clone(), claim.id.name.clone()],
        );
    }
    Ok(())
}

fn check_eviction(world: &World, pod: &Pod) -> Kept {
    let (app, node) = (&world.apps[pod.app], pod.node().unwrap());
    let fail = |promise, what: String| {
        broken(promise, format!("{} is evicted from {node}, {what}", pod.seen.name), [node.as_str(), app.name])
    };
    if node == FOREIGN {
        return fail(4, "which is not Tenon's".into());
    }
    let Some(machine) = working(world, node).filter(|_| !app.controller.is_per_node()) else { return Ok(()) };
    let claim = world.api.claims.get(&machine.instance.claim);
    let is_consolidated = claim.is_some_and(|claim| !is_deleted(claim));
    let saves_money = is_consolidated || !is_outdated(world, machine) && !machine.has_lacked_room;
    let deleted_at = claim.and_then(|claim| claim.metadata.deletion_timestamp.as_ref());
    if app.is_protected {
        return fail(3, "although it is annotated do-not-disrupt".into());
    }
    if app.group_size.is_some() && is_consolidated {
        return fail(3, "which moves a part of its gang to save money".into());
    }
    if app.controller == Controller::Job {
        let has_waited = !saves_money && deleted_at.is_some_and(|at| at.0 + RUN_ONCE_WAIT <= world.now);
        return if has_waited { Ok(()) } else { fail(3, "and its work is lost".into()) };
    }
    let is_unseen = pod.started_at.unwrap().max(app.disturbed_at) + UNSEEN_FOR > world.now;
    if !pod.seen.ready || is_unseen {
        return Ok(());
    }
    let left = serving_beside(world, pod);
    let is_blocked = world.has(Fault::FullQuota(pod.app)) || world.has(Fault::NoNewPods(pod.app));
    if cannot_be_spared(world, pod) {
        fail(3, format!("which leaves {left} of {} replicas ready", app.wanted))
    } else if left > 0 || app.wanted == 0 {
        Ok(())
    } else if app.controller == Controller::Deployment && !is_blocked {
        fail(3, "although its successor could have started first".into())
    } else if saves_money && !app.has_budget {
        fail(3, "which takes its workload down to save money".into())
    } else {
        Ok(())
    }
}

/// Whether evicting the pod would leave under three quarters of its workload ready.
pub fn cannot_be_spared(world: &World, pod: &Pod) -> bool {
    let app = &world.apps[pod.app];
    let wanted = if app.controller == Controller::Operator { app.wanted.min(app.most_pods) } else { app.wanted };
    wanted.saturating_sub(serving_beside(world, pod)) > (wanted / 4).max(1)
}

/// How many other pods of the pod's app serve.
fn serving_beside(world: &World, pod: &Pod) -> usize {
    let siblings = world.api.pods.values().filter(|other| other.app == pod.app && other.seen.uid != pod.seen.uid);
    siblings.filter(|other| other.is_serving()).count()
}

/// Whether Tenon has had time to fetch a catalog that says so.
fn is_known_to_have_no_offerings(world: &World) -> bool {
    let unanswered_until = world.faults.end_of(|fault| matches!(fault, Fault::Throttling | Fault::LostAnswers));
    world.has_had_for(Fault::NoOfferings, mins(3)) && unanswered_until + mins(3) < world.now
}
