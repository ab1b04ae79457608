//! Stands in for the executor: performs each of Tenon's actions on the modelled API server and cloud.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use tenon::api::{self, node_edit};
use tenon::decide::{Action, Answer, ClaimList, Failure, Outcome, Read, Reply, Report, StatusOf, Write};
use tenon::model::{Claim, DeletionCost, Generation, Node, Pod};
use tenon::report::Journal;
use tenon::store::{Event, Kind};

use crate::describe;
use crate::world::api_server::{CLAIMS, delete};
use crate::world::{Fault, World, bindings, cloud, pods, queue, workloads};

fn refusal<T>(code: u16, message: &str) -> Reply<T> {
    Err(Failure::Api { code, message: message.into() })
}

/// `None` for a report, which has no outcome.
pub fn perform(world: &mut World, journal: &mut Journal, action: Action) -> Option<Outcome> {
    Some(Outcome::Answered(match action {
        Action::Write(it) => {
            let result = write(world, &it);
            describe::write(&it)
                .filter(|_| result.is_ok())
                .into_iter()
                .for_each(|text| world.note(format!("Tenon {text}")));
            return Some(it.outcome(result));
        }
        Action::Read(it) => read(world, it),
        Action::Launch(request) => {
            let launched = cloud::call(world, |world| cloud::launch(world, &request));
            Answer::Launch(request, launched)
        }
        Action::Compute(work) => Answer::Computed(Box::new(work.run())),
        Action::Reach(milestone) => Answer::Reached(milestone),
        Action::Report(report) => {
            describe::report(&report).into_iter().for_each(|text| world.note(format!("Tenon says: {text}")));
            match report {
                Report::PodsPlanned(it) => {
                    journal.refusals = it.unplaced.into_iter().map(|(pods, why)| (pods.shape.key, why)).collect()
                }
                Report::Searched { pool, stays, reasoning, .. } => {
                    journal.stays.insert(pool.id.clone(), stays);
                    journal.reasoning.insert(pool.id.clone(), reasoning);
                }
                _ => {}
            }
            return None;
        }
    }))
}

fn write(world: &mut World, write: &Write) -> Reply<Option<Event>> {
    if let Write::DeleteInstance(id) = write {
        let terminate = |world: &mut World| {
            cloud::terminate(world, id);
            Ok(None)
        };
        return Ok(cloud::call(world, terminate)?);
    }
    // The executor repeats the creation of a claim, so that fails far less often.
    let one_in = if matches!(write, Write::CreateClaim(..)) { 60 } else { 6 };
    match world.has(Fault::FailingWrites).then(|| world.rng.u32(..one_in)) {
        Some(0)
            if !matches!(
                write,
                Write::CreateClaim(..) | Write::EvictPod(_) | Write::DetachPod(_) | Write::BindPod(..)
            ) =>
        {
            refusal(409, "conflict")
        }
        Some(0 | 1) => refusal(503, "unavailable"),
        Some(2) => write_to_api_server(world, write).and(Err(Failure::Unreachable("timed out".into()))),
        _ => write_to_api_server(world, write),
    }
}

fn write_to_api_server(world: &mut World, write: &Write) -> Reply<Option<Event>> {
    let now = world.now;
    match write {
        Write::CreateClaim(..) if world.has(Fault::ClaimsUnserved) => return refusal(404, "not found"),
        Write::CreateClaim(claim, pool) => {
            world.api.create_claim(api::claim::create(claim, pool), now);
            return Ok(world.api.get(CLAIMS, &claim.id.name).map(in_answer));
        }
        Write::UpdateClaim { old, new } => {
            return Ok(edit_claim(world, old, |claim| {
                let mut object = json!(claim);
                api::claim::metadata_patch(old, new).inspect(|patch| json_patch::merge(&mut object, patch));
                api::claim::status_patch(old, new).inspect(|patch| json_patch::patch(&mut object, patch).unwrap());
                *claim = serde_json::from_value(object).unwrap();
            }));
        }
        Write::AddClaimFinalizer(claim) => return Ok(edit_claim(world, claim, node_edit::add_finalizer)),
        Write::RemoveClaimFinalizer(claim) => return Ok(edit_claim(world, claim, node_edit::remove_finalizer)),
        Write::DeleteClaim(claim) => return Ok(edit_claim(world, claim, delete(now))),
        Write::EditNode(node, edit) if exists(world, node) => {
            world.api.edit_node(&node.name, |node| edit.apply(node));
            return Ok(world.api.get(Kind::Node, &node.name).map(in_answer));
        }
        Write::DeleteNode(node) if exists(world, node) => world.api.edit_node(&node.name, delete(now)),
        Write::EditNode(..) | Write::DeleteNode(_) | Write::DeleteInstance(_) => {}
        Write::EvictPod(pod)
        | Write::DetachPod(pod)
        | Write::ReattachPod(pod)
        | Write::LabelPod(pod, _)
        | Write::SetDeletionCost(pod, _)
        | Write::DeletePod { pod, .. }
            if !world.api.pods.contains_key(&pod.uid) =>
        {
            return refusal(404, "not found");
        }
        Write::EvictPod(pod) if !workloads::budget_allows(world, &world.api.pods[&pod.uid]) => {
            return refusal(429, "the pod's disruption budget forbids it");
        }
        Write::EvictPod(pod) => {
            pods::mark_disruption_target(world, &pod.uid);
            pods::delete(world, &pod.uid);
        }
        Write::DeletePod { pod, .. } => pods::delete(world, &pod.uid),
        Write::DetachPod(pod) if world.api.pods[&pod.uid].detached_at.is_some() => {}
        Write::DetachPod(pod) => pods::detach(world, &pod.uid),
        Write::ReattachPod(pod) => pods::reattach(world, &pod.uid),
        Write::LabelPod(pod, labels) => world.api.edit_pod(&pod.uid, |pod| {
            pod.seen.other_labels = labels.iter().filter_map(|(key, value)| Some((*key, value.clone()?))).collect();
        }),
        Write::SetDeletionCost(pod, _) if world.api.pods[&pod.uid].seen.deletion_cost.users().is_some() => {
            return refusal(409, "another manager owns the field");
        }
        Write::SetDeletionCost(pod, cost) => world
            .api
            .edit_pod(&pod.uid, |pod| pod.seen.deletion_cost = cost.map_or(DeletionCost::Unset, DeletionCost::Tenons)),
        Write::BindPod(pod, node) => bindings::by_tenon(world, &pod.uid, node)?,
        Write::AnnounceBinding(..) => {}
        Write::PatchStatus(StatusOf::Request { name, .. }, patch) => queue::patch_status(world, name, patch)?,
        Write::PatchStatus(_, patch) => world.api.patch_pool(patch),
        Write::StoreLearned(learned) => world.api.learned.clone_from(learned),
    }
    Ok(None)
}

fn exists(world: &World, node: &Node) -> bool {
    world.api.nodes.get(&node.name).is_some_and(|stored| stored.uid().unwrap() == node.uid)
}

fn edit_claim(world: &mut World, claim: &Claim, edit: impl FnOnce(&mut DynamicObject)) -> Option<Event> {
    let gone = Event::ClaimGone(claim.id.clone(), claim.uid.clone());
    if world.has(Fault::ClaimsUnserved) {
        return Some(gone);
    }
    world.api.edit_claim(&claim.id.name, edit);
    Some(world.api.get(CLAIMS, &claim.id.name).map_or(gone, in_answer))
}

fn in_answer(event: &Event) -> Event {
    match event.clone() {
        Event::Claim(seen) => Event::Claim(seen.in_answer()),
        Event::Node(seen) => Event::Node(seen.in_answer()),
        other => other,
    }
}

fn read(world: &mut World, read: Read) -> Answer {
    match read {
        Read::Instance(id) => {
            let instance = cloud::call(world, |world| Ok(world.cloud.machines.get(&id).map(|it| it.instance.clone())));
            Answer::Instance(id, instance.map_err(Into::into))
        }
        Read::Instances => {
            let instances =
                cloud::call(world, |world| Ok(world.cloud.machines.values().map(|it| it.instance.clone()).collect()));
            Answer::Instances(instances.map_err(Into::into))
        }
        Read::Node(name) => Answer::Node(Ok(match world.api.get(Kind::Node, &name) {
            Some(Event::Node(seen)) => Some(seen.object.clone()),
            _ => None,
        })),
        Read::PodsOn(node) => {
            let pods = world.api.pods.values().filter(|pod| pod.node() == Some(&node));
            Answer::Pods(Ok(pods.map(|pod| Pod::clone(&pod.seen)).collect()))
        }
        Read::Claims => {
            let mut list = ClaimList::default();
            if world.has(Fault::ClaimsUnserved) {
                list.unserved.push(Generation::V1);
            } else {
                world.api.claims.iter().for_each(|(name, claim)| list.add(name, &claim.uid().unwrap()));
            }
            Answer::Claims(Ok(Arc::new(list)))
        }
        Read::Learned => Answer::Learned(Ok(world.api.learned.clone())),
        Read::MayBind => Answer::MayBind(Ok(world.setup.passes_bindings)),
        Read::Headroom { .. } => unreachable!("the world has no CapacityBuffer"),
    }
}
