//! The pods that run on every node: those of DaemonSets, and static ones.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;
use tenon::api::daemon_set::DaemonSetObject;
use tenon::api::decode;
use tenon::model::Name;
use tenon::store::{Event, Kind};

use super::api_server::is_deleted;
use super::workloads::{self, App, Controller};
use super::{FOREIGN, World, nodes, pods};

/// None of the pods tolerates a taint of Tenon's, so a drain evicts those that it can.
pub fn step(world: &mut World) {
    let wanted = world.apps.iter().positions(|app| app.controller.is_per_node() && app.wanted > 0);
    // A kubelet starts its static pods before it is given any other.
    for index in wanted.sorted_by_key(|index| world.apps[*index].controller != Controller::Kubelet) {
        let (app, controller) = (&world.apps[index], world.apps[index].controller);
        if controller != Controller::Kubelet && world.api.get(Kind::DaemonSet, app.name).is_none() {
            world.api.publish(Kind::DaemonSet, &app.name.into(), Some(daemon_set(app)));
        }
        let is_late = controller == Controller::LateDaemonSet;
        // Taints keep no static pod off a node.
        let admits = if controller == Controller::Kubelet { nodes::is_ready } else { nodes::is_open };
        let is_wanted_on = |name: &Name| {
            let is_open = world.api.nodes.get(name).is_some_and(|it| admits(it) && !is_deleted(it));
            is_open && !(is_late && name == FOREIGN)
        };
        let own = || world.api.pods.values().filter(|pod| pod.app == index);
        let served = own().filter_map(|pod| pod.meant_for.as_ref()).collect_vec();
        let lacking =
            world.api.nodes.keys().filter(|name| !served.contains(name) && is_wanted_on(name)).cloned().collect_vec();
        let unwanted = own().filter(|pod| pod.node().is_none() && !pod.meant_for.iter().all(is_wanted_on));
        for uid in unwanted.map(|pod| pod.seen.uid.clone()).collect_vec() {
            world.api.remove_pod(&uid);
        }
        for node in lacking {
            let uid = workloads::create(world, index, 0, None, Some(&node));
            if !is_late {
                pods::bind(world, &uid, &node);
            }
        }
    }
}

fn daemon_set(app: &App) -> Event {
    let mut spec = app.manifest("", "", 0)["spec"].take();
    if app.has_default_requests {
        spec["containers"][0]["resources"] = json!({});
    }
    let metadata = json!({"name": app.name, "namespace": app.namespace(), "uid": app.name});
    let template = json!({"metadata": {"labels": {"app": app.name}}, "spec": spec});
    let object: DaemonSetObject = decode(&json!({"metadata": metadata, "spec": {"template": template}})).unwrap();
    Event::DaemonSet(app.name.into(), Arc::new(object.to_model().unwrap()))
}
