//! Why a pod has no node.

use itertools::Itertools;

use super::assets::Asset;
use super::{Journal, why_standing_by};
use crate::api::report::Explanation;
use crate::api::{lease, pool};
use crate::cluster::ClusterCopy;
use crate::decide::Inputs;
use crate::model::{HostDevices, HostId, Name, NodeTerm, Pod, Role, Scheduling, Shape};
use crate::rules::devices::{self, Allocator, Shortfall};
use crate::store::Store;

pub fn explain_pod(cluster: &ClusterCopy, journal: &Journal, namespace: &str, name: &str) -> Option<Explanation> {
    let pod = cluster.view.store.pods.all().find(|pod| pod.name == name && pod.shape.namespace == namespace)?;
    let (state, reason) = match &pod.scheduling {
        Scheduling::Finished => ("Finished", "it has ended, and holds no room".to_owned()),
        _ if pod.deleted_at.is_some() => ("Terminating", "it is being deleted".to_owned()),
        Scheduling::Bound(node) => ("Bound", format!("it is on node {node}")),
        Scheduling::Gated => {
            ("Pending", "a scheduling gate holds it, and no node is bought until that is lifted".into())
        }
        Scheduling::Nominated(node) => ("Pending", format!("preemption is making room for it on node {node}")),
        Scheduling::Queued | Scheduling::Unschedulable => ("Pending", why_unbound(cluster, journal, pod)),
    };
    Some(Explanation {
        object: format!("Pod/{}", pod.reference()),
        state: state.into(),
        origin: None,
        reason,
        until: None,
    })
}

pub(super) fn why_unbound(cluster: &ClusterCopy, journal: &Journal, pod: &Pod) -> String {
    let (Inputs { store, reservations, memory, now, .. }, shape) = (cluster.inputs(), &pod.shape);
    if shape.role != Role::Workload {
        return "it is meant for one node, so no new node can help it".to_owned();
    }
    if shape.scheduler == lease::SCHEDULER && !store.has_second_scheduler(now) {
        return format!("its scheduler, {}, is not running", shape.scheduler);
    }
    match reservations.assumed.get(&pod.uid) {
        Some(assumed) if assumed.is_tenons => return "Tenon is binding it to its reserved room".to_owned(),
        Some(_) => return "the scheduler has been given a node for it, and is binding it".to_owned(),
        None => {}
    }
    let why = why_without_room(cluster, journal, pod);
    match memory.bindings.denial(&pod.uid) {
        Some(denial) => format!("{why}; the node that the scheduler chose was denied: {}", denial.message()),
        None => why,
    }
}

fn why_without_room(cluster: &ClusterCopy, journal: &Journal, pod: &Pod) -> String {
    let (Inputs { config, store, reservations, memory, now, .. }, shape) = (cluster.inputs(), &pod.shape);
    let refusal = journal.refusals.get(&shape.key).filter(|_| pod.scheduling == Scheduling::Unschedulable);
    let hosts = reservations.nodes.with_slots_for(shape.key).map(|(host, _)| host).collect_vec();
    if let Some(first) = hosts.first() {
        // Pods of a shape are alike, and any of them may take a slot.
        let others = Some(hosts.len() - 1).filter(|others| *others > 0).map(|n| format!("; and on {n} more node(s)"));
        let rest = refusal.map(|why| format!("; for some of them no node can be launched: {why}"));
        let more = others.into_iter().chain(rest).join("");
        return format!("room for such pods is reserved on {}{more}", awaited_host(store, first));
    }
    if let Some(why) = why_claims_fail(store, pod).filter(|_| pod.scheduling == Scheduling::Queued) {
        why
    } else if pod.scheduling == Scheduling::Queued {
        format!("{} has not found it unschedulable, and only such pods get a new node", shape.scheduler)
    } else if let Some(why) = why_standing_by(cluster) {
        why
    } else if store.pools.valid().next().is_none() {
        "there is no valid NodePool or Provisioner to launch a node from".to_owned()
    } else if let Some(missing) = missing_pools(store, shape) {
        format!(
            "it selects pool {missing}, which does not exist; there is {}",
            store.pools.all().map(|it| it.0).join(", ")
        )
    } else if memory.backoff.unused_by.is_paused(&shape.key, now) {
        "the scheduler left the last node for such pods unused, so they get none for a while".to_owned()
    } else if let Some(why) = refusal {
        format!("no node can be launched: {why}")
    } else if config.observes {
        "Tenon only observes; otherwise it would plan room for it".to_owned()
    } else {
        "it waits for the next plan".to_owned()
    }
}

/// The pools that the pod selects by name, if it can run in no other and none of them exists.
fn missing_pools(store: &Store, shape: &Shape) -> Option<String> {
    let missing_in = |term: &NodeTerm| {
        pool::name_labels().find_map(|label| {
            let exists = |name: &Name| {
                store
                    .pools
                    .all()
                    .any(|(id, _)| id.name == *name && store.pools.get(id).is_none_or(|it| it.name_label == label))
            };
            let names = term.labels.get(label)?.listed().filter(|names| !names.iter().any(exists))?;
            Some(names.iter().map(|name| format!("{name} by the label {label}")).join(" or "))
        })
    };
    let missing: Vec<_> = shape.node_terms.iter().map(missing_in).collect::<Option<_>>()?;
    Some(missing.into_iter().unique().join(" or ")).filter(|names| !names.is_empty())
}

/// The scheduler does not call a pod unschedulable if one of its claims is missing, or a selector fails on some node.
fn why_claims_fail(store: &Store, pod: &Pod) -> Option<String> {
    let resources = store.devices.resolve([&*pod.shape].into_iter());
    let claims = match devices::claims_of(&pod.shape, &resources) {
        Ok(claims) => Some(claims).filter(|claims| !claims.is_empty())?,
        Err(why) => return Some(why),
    };
    let shortfalls = store.fleet.nodes().filter_map(|node| {
        let HostDevices { free, taken, .. } = store.devices.on_node(&node.name, &store.pods);
        Allocator::new(&free, &taken).allocate(&claims).err()
    });
    shortfalls.filter(|it| matches!(it, Shortfall::Selector { .. })).min().map(|it| it.to_string())
}

fn awaited_host(store: &Store, host: &HostId) -> String {
    let Some(asset) = Asset::at(store, host) else { return host.to_string() };
    let name = asset.node.map_or_else(|| format!("claim {host}"), |node| format!("node {}", node.name));
    let offering = asset.offering().map(|offering| format!(" ({offering})")).unwrap_or_default();
    let wait = asset.claim.and_then(|claim| super::nodes::start_up(claim)).map(|wait| format!(", where {wait}"));
    format!("{name}{offering}{}", wait.unwrap_or_default())
}
