use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{AssumedPod, ExpectedNode, Notice, Reservations};
use crate::model::{ClaimId, Generation, GroupKind, HostId, Pod, PodSet, Scheduling, Shape, Spec, fixtures};

const START: Timestamp = Timestamp::constant(1_000_000, 0);

fn shape(app: &str, group: Option<&str>) -> Arc<Shape> {
    let pod_group = group.map(|name| (GroupKind::Volcano, name.into()));
    Arc::new(Shape::new(Spec { pod_group, ..fixtures::replica(app, 1, 1000, 100) }))
}

fn add_pod(reservations: &mut Reservations, name: &str, shape: &Arc<Shape>, scheduling: Scheduling) {
    reservations.update_pod(None, Some(&Pod { scheduling, ..fixtures::pod(name, shape) }), START);
}

#[test]
fn once_one_pod_of_a_group_is_refused_all_its_unbound_pods_are_pending() {
    let mut reservations = Reservations::default();
    let (worker, launcher) = (shape("worker", Some("train")), shape("launcher", Some("train")));
    add_pod(&mut reservations, "launcher", &launcher, Scheduling::Queued);
    add_pod(&mut reservations, "worker-0", &worker, Scheduling::Queued);
    add_pod(&mut reservations, "stranger", &shape("stranger", Some("other")), Scheduling::Queued);
    assert_eq!(reservations.pending(), []);
    add_pod(&mut reservations, "worker-1", &worker, Scheduling::Unschedulable);
    let expected = PodSet::merged([PodSet::one(&launcher), PodSet { shape: worker, count: 2 }]);
    assert_eq!(PodSet::merged(reservations.pending()), expected);
}

#[test]
fn a_groups_early_node_keeps_its_slots_while_another_boots() {
    for (group, has_expired) in [(Some("train"), false), (None, true)] {
        let (mut reservations, worker) = (Reservations::default(), shape("worker", group));
        for (name, working) in [("early", true), ("late", false)] {
            let (id, allocatable) = (HostId::Node(name.into()), fixtures::instance_type("m", 2, 4, 0.1).allocatable);
            let node = ExpectedNode { allocatable, working, open: true, ..ExpectedNode::default() };
            add_pod(&mut reservations, name, &worker, Scheduling::Unschedulable);
            reservations.set_node(&id, Some(node));
            reservations.reserve(&id, &[PodSet::one(&worker)], START);
        }
        let mut notices = (0..1800).flat_map(|second| reservations.sweep(START + SignedDuration::from_secs(second)));
        assert_eq!(notices.any(|notice| matches!(notice, Notice::Expired(..))), has_expired, "{group:?}");
    }
}

#[test]
fn pods_on_their_way_to_a_node_keep_their_room_when_it_loses_or_gains_its_claim() {
    let claim = HostId::Claim(ClaimId { name: "claim".into(), generation: Generation::V1 });
    let bare = HostId::Node("node".into());
    for (before, after, is_removed) in [(&claim, &bare, true), (&bare, &claim, false), (&claim, &claim, true)] {
        let (mut reservations, web) = (Reservations::default(), shape("web", None));
        let node = ExpectedNode { node_name: Some("node".into()), ..ExpectedNode::default() };
        reservations.set_node(before, Some(node.clone()));
        for uid in ["web-0", "web-1"] {
            reservations.assume(uid.into(), AssumedPod::admitted(&reservations, &web, "node"));
        }
        if is_removed {
            reservations.set_node(before, None);
        }
        reservations.set_node(after, Some(node));
        let counts = |reservations: &Reservations| {
            let on_all: u32 = reservations.nodes.all().map(|(_, info)| info.assumed.count(web.key)).sum();
            (reservations.nodes.named("node").unwrap().1.assumed.count(web.key), on_all)
        };
        assert_eq!(counts(&reservations), (2, 2), "from {before} to {after}");
        reservations.forget_assumed("web-0");
        assert_eq!(counts(&reservations), (1, 1), "from {before} to {after}");
    }
}
