//! What kubelets, the node controllers and the garbage collector do to Node objects.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, NodeCondition, Taint};
use kube::ResourceExt;
use serde_json::json;
use tenon::model::Resources;
use tenon::store::{Event, Kind};

use super::World;
use super::api_server::{delete, is_deleted, stored_time};
use super::cloud::Machine;
use super::volumes::DRIVER;
use crate::secs;

/// How long the node controller waits for a kubelet's heartbeat.
const MONITOR_GRACE: SignedDuration = secs(45);
const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

pub fn step(world: &mut World) {
    let now = world.now;
    world.cloud.machines.retain(|_, machine| machine.ends_at.is_none_or(|at| now < at));
    for machine in world.cloud.machines.values_mut() {
        if machine.registers_at.take_if(|at| *at <= now).is_some() {
            world.api.create_node(new_node(machine, now), now);
            let (name, limits) = (&machine.instance.id, [(DRIVER.into(), world.setup.attach_limit)].into());
            world.api.publish(Kind::CsiNode, name, Some(Event::CsiNode(name.clone(), limits)));
        }
    }
    let (mut changes, mut garbage) = (Vec::new(), Vec::new());
    for (name, node) in &world.api.nodes {
        let machine = world.cloud.machines.get(name);
        let status = match machine {
            Some(machine)
                if machine.is_up(now) && node.creation_timestamp().unwrap().0 + world.setup.delays.ready <= now =>
            {
                Some("True")
            }
            Some(machine) if machine.is_up(now) || now < machine.down.unwrap().0 + MONITOR_GRACE => None,
            _ => Some("Unknown"),
        };
        changes.extend(status.filter(|status| ready(node).status != *status).map(|status| (name.clone(), status)));
        let has_lost_owner =
            node.owner_references().iter().any(|owner| !world.api.claims.contains_key(owner.name.as_str()));
        garbage.extend((!is_deleted(node) && (machine.is_none() || has_lost_owner)).then(|| name.clone()));
    }
    for (name, status) in changes {
        world.note(format!("{name} has Ready={status}"));
        world.api.edit_node(&name, |node| set_ready(node, status, now));
    }
    garbage.iter().for_each(|name| world.api.edit_node(name, delete(now)));
}

fn ready(node: &Node) -> &NodeCondition {
    &node.status.as_ref().unwrap().conditions.as_ref().unwrap()[0]
}

pub fn is_ready(node: &Node) -> bool {
    ready(node).status == "True"
}

/// Since when the node controller has not heard from the node.
pub fn unreachable_since(node: &Node) -> Option<Timestamp> {
    Some(ready(node)).filter(|it| it.status == "Unknown").map(|it| it.last_transition_time.as_ref().unwrap().0)
}

fn taints(node: &Node) -> &[Taint] {
    node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
}

pub fn has_taint(node: &Node, key: &str) -> bool {
    taints(node).iter().any(|taint| taint.key == key)
}

/// Whether no taint keeps pods off the node.
pub fn is_open(node: &Node) -> bool {
    taints(node).iter().all(|taint| taint.effect == PREFER_NO_SCHEDULE)
}

pub fn has_soft_taint(node: &Node) -> bool {
    taints(node).iter().any(|taint| taint.effect == PREFER_NO_SCHEDULE)
}

fn set_ready(node: &mut Node, status: &str, now: Timestamp) {
    let (type_, last_transition_time) = ("Ready".into(), Some(stored_time(now)));
    let condition = NodeCondition { type_, status: status.into(), last_transition_time, ..NodeCondition::default() };
    node.status.get_or_insert_default().conditions = Some(vec![condition]);
    let taints = node.spec.get_or_insert_default().taints.get_or_insert_default();
    taints.retain(|taint| taint.key != NOT_READY && taint.key != UNREACHABLE);
    let added: &[_] = match status {
        "True" => &[],
        "False" => &[(NOT_READY, "NoSchedule")],
        _ => &[(UNREACHABLE, "NoSchedule"), (UNREACHABLE, "NoExecute")],
    };
    taints.extend(added.iter().map(|(key, effect)| Taint {
        key: (*key).into(),
        effect: (*effect).into(),
        ..Taint::default()
    }));
}

fn new_node(machine: &Machine, now: Timestamp) -> Node {
    let amounts = |it: &Resources| json!({"cpu": format!("{}m", it.cpu), "memory": it.memory.to_string(), "pods": it.pods.to_string()});
    let taints =
        machine.taints.iter().map(|taint| json!({"key": taint.key, "effect": taint.effect.as_str()})).collect_vec();
    let mut node = serde_json::from_value(json!({
        "metadata": {"name": machine.instance.id, "labels": machine.labels},
        "spec": {"providerID": machine.instance.provider_id, "taints": taints},
        "status": {"capacity": amounts(&machine.capacity), "allocatable": amounts(&machine.allocatable)},
    }))
    .unwrap();
    set_ready(&mut node, "False", now);
    node
}
