//! Gangs: groups of pods with a minimum.

use tenon::model::{GroupKind, PodGroup, Snapshot, keys};

use crate::cluster::{cluster, host, instance_type, planned, pool};
use crate::pods::{Pods, pod_term, pods, selector};

/// Each needs a node of its own.
fn workers(count: u32) -> Pods {
    pods("worker", count, 1500).with(|spec| spec.pod_group = Some((GroupKind::Volcano, "train".into())))
}

fn gang(pending: u32, running: u32, minimum: Option<u32>, most_nodes: i64) -> Snapshot {
    let pool = pool("p").types([instance_type("small", 2, 8, 0.1)]).limit(keys::CPU, most_nodes * 2000, 0);
    let group = PodGroup::of(&workers(1).spec).unwrap();
    Snapshot {
        hosts: (0..running).map(|number| host(&format!("n{number}"), "a", 2, [workers(1)])).collect(),
        group_minimums: minimum.map(|minimum| (group, minimum)).into_iter().collect(),
        ..cluster([pool], [workers(pending)])
    }
}

#[test]
fn a_gang_gets_nodes_only_if_its_minimum_exists_and_fits() {
    for (pending, running, minimum, most_nodes, launches, reason) in [
        (3, 0, Some(4), 9, 0, "waits for 1 more pod(s)"),
        (3, 1, Some(4), 9, 3, ""),
        (4, 0, Some(4), 3, 0, "gets room for 4 pods or none"),
        (3, 1, Some(4), 2, 0, "gets room for 4 pods or none"),
        (6, 0, Some(4), 5, 5, "limit"),
        (4, 0, None, 3, 3, "limit"),
    ] {
        let outcome = planned(&gang(pending, running, minimum, most_nodes));
        let case = format!("{pending} pending, {running} running, {minimum:?}, {most_nodes} nodes");
        assert_eq!(
            (outcome.types().len() as u32, outcome.unplaced("worker")),
            (launches, pending - launches),
            "{case}"
        );
        assert_eq!(!outcome.0.failed_groups.is_empty(), reason.contains("or none"), "{case}");
        assert!(reason.is_empty() || outcome.reason().contains(reason), "{case}: {}", outcome.reason());
    }
}

#[test]
fn a_group_that_asks_for_one_zone_gets_the_one_that_suits_all_its_pods() {
    let together = |pods: Pods| {
        pods.with(|spec| {
            spec.labels.insert(keys::GROUP.into(), "train".into());
            spec.affinity.push(pod_term(keys::ZONE, ""));
            spec.affinity[0].selector = selector(keys::GROUP, "train");
        })
    };
    for (index, zone) in ["a", "b", "c"].into_iter().enumerate() {
        let pending = [pods("worker", 4, 3000), pods("launcher", 1, 500).on(keys::ZONE, &[zone])].map(together);
        let outcome = planned(&cluster([pool("p")], pending));
        assert_eq!((outcome.by_zone("worker")[index], outcome.by_zone("launcher")[index]), (4, 1), "{zone}");
    }
}
