//! What sweeps do to slots and to assumed pods.

use super::*;

#[test]
fn a_deleted_pod_frees_its_slot_and_the_refused_pod_is_woken_once() {
    let mut fixture = Fixture::with([node("a", 4)]);
    let planned = fixture.planned(&shape("web", 3), "a");
    let stranger = fixture.pending(&shape("stranger", 3));
    assert!(fixture.filter(&stranger, &["a"]).is_empty());
    assert_eq!(fixture.wake(1), []);
    fixture.reservations.update_pod(Some(&planned), None, at(1));
    assert_eq!(fixture.sweep(1..2), [Notice::Changed(host("a"))]);
    assert!(!fixture.reservations.is_in_use(&host("a")));
    assert_eq!(fixture.wake(2), [stranger.reference()]);
    assert_eq!(fixture.wake(3), []);
}

#[test]
fn a_pod_does_not_wait_for_its_booting_node_while_room_is_free() {
    let mut fixture = Fixture::with([ExpectedNode { working: false, ..node("booting", 4) }, node("free", 4)]);
    let pod = fixture.planned(&shape("web", 1), "booting");
    assert_eq!(fixture.filter(&pod, &["free"]), ["free"]);
    fixture.bind(&pod, "free", 0);
    fixture.sweep(1..2);
    assert!(!fixture.reservations.is_in_use(&host("booting")));
}

#[test]
fn a_slot_expires_a_minute_after_the_scheduler_has_refused_its_working_node_and_bars_its_shape() {
    let mut fixture = Fixture::with([ExpectedNode { working: false, ..node("a", 4) }]);
    let pod = fixture.planned(&shape("web", 1), "a");
    assert_eq!(fixture.sweep(0..600), []);
    fixture.reservations.set_node(&host("a"), Some(node("a", 4)));
    fixture.reservations.update_pod(Some(&pod), Some(&Pod { verdict: 1, ..pod.clone() }), at(600));
    assert_eq!(fixture.sweep(600..650), []);
    assert_eq!(fixture.sweep(650..670), [expired("a")]);
    assert_eq!(fixture.pending_count(), 1);
    assert!(fixture.reservations.nodes.hosts().all(|host| host.barred.contains(&pod.shape.key)));
    fixture.sweep(1000..1001);
    assert!(fixture.reservations.nodes.hosts().all(|host| host.barred.is_empty()));
}

#[test]
fn a_stored_copy_does_not_revive_expired_reservations() {
    let mut fixture = Fixture::with([node("a", 4)]);
    fixture.planned(&shape("web", 1), "a");
    let stored = fixture.reservations.to_store(&host("a")).unwrap();
    fixture.sweep(0..70);
    fixture.reservations.load(&host("a"), &stored, at(70));
    assert_eq!(fixture.reservations.to_store(&host("a")), None);
}

#[test]
fn a_later_plan_does_not_make_a_refusal_from_before_the_boot_count() {
    let mut fixture = Fixture::with([ExpectedNode { working: false, ..node("a", 4) }]);
    fixture.planned(&shape("web", 1), "a");
    fixture.sweep(0..60);
    fixture.reservations.set_node(&host("a"), Some(node("a", 4)));
    let later = shape("later", 1);
    fixture.pending(&later);
    fixture.reservations.reserve(&host("a"), &[PodSet::one(&later)], at(60));
    assert_eq!(fixture.sweep(60..200), []);
}

#[test]
fn an_undeclared_taint_is_named_once_and_waited_for_a_while() {
    let taint = Taint::new("cni.example.com/starting", Effect::NoSchedule);
    let mut fixture = Fixture::with([ExpectedNode { taints: vec![taint.clone()], ..node("a", 4) }]);
    fixture.planned(&shape("web", 1), "a");
    assert_eq!(fixture.sweep(0..300), [Notice::Blocked(host("a"), taint)]);
    assert_eq!(fixture.sweep(300..400), [expired("a")]);
}

#[test]
fn a_pod_stays_assumed_while_older_ones_are_being_bound() {
    let mut fixture = Fixture::with([node("a", 9)]);
    let pods = [(); 4].map(|()| fixture.pending(&shape("web", 1)));
    for pod in &pods {
        fixture.filter(pod, &["a"]);
    }
    for (pod, second) in pods.iter().zip([8, 16, 24]) {
        fixture.bind(pod, "a", second);
        fixture.sweep(second..second + 8);
        assert_eq!(fixture.pending_count(), 0);
    }
    fixture.sweep(80..81);
    assert_eq!(fixture.pending_count(), 0);
    fixture.sweep(90..91);
    assert_eq!(fixture.pending_count(), 1);
}

#[test]
fn pods_of_a_chosen_host_keep_slots_open_and_those_of_a_going_one_are_pending() {
    let mut fixture = Fixture::with([node("old", 4), node("new", 4)]);
    let web = shape("web", 1);
    let pod = fixture.pending(&web);
    fixture.bind(&pod, "old", 0);
    for (disruption, pending) in [(DisruptionPhase::Chosen, 0), (DisruptionPhase::Draining, 1)] {
        fixture.reservations.set_node(&host("old"), Some(ExpectedNode { disruption, ..node("old", 4) }));
        assert_eq!(fixture.pending_count(), pending);
    }
    fixture.reservations.reserve(&host("new"), &[PodSet { shape: web, count: 1 }], at(0));
    assert_eq!(fixture.pending_count(), 0);
    assert_eq!(fixture.sweep(0..600), []);
    assert!(fixture.reservations.is_in_use(&host("new")));
}

#[test]
fn a_successor_with_an_ephemeral_volume_of_its_own_gets_its_predecessors_room() {
    let with_volume = |claim: &str| Arc::new(Shape::new(Spec { volume_claims: vec![claim.into()], ..spec("web", 1) }));
    let mut fixture = moving(&with_volume("web-1-scratch"), DisruptionPhase::Draining);
    let old =
        Pod { scheduling: Scheduling::Bound("old".into()), ..fixtures::pod("pod-1", &with_volume("web-1-scratch")) };
    fixture.reservations.update_pod(Some(&old), Some(&Pod { deleted_at: Some(at(30)), ..old.clone() }), at(0));
    fixture.sweep(0..1);
    let stranger = Arc::new(Shape::new(Spec { owner: None, ..spec("other", 1) }));
    let [stranger, successor] = [stranger, with_volume("web-2-scratch")].map(|shape| fixture.pending(&shape));
    assert_eq!(fixture.filter(&stranger, &["new"]), [""; 0]);
    assert_eq!(fixture.filter(&successor, &["new"]), ["new"]);
}

#[test]
fn the_time_in_which_tenon_could_not_act_does_not_count_against_a_slot() {
    let mut fixture = Fixture::with([node("a", 4)]);
    fixture.planned(&shape("web", 1), "a");
    fixture.reservations.excuse_unused_slots(at(600));
    assert_eq!(fixture.sweep(600..650), []);
    assert_eq!(fixture.sweep(650..670), [expired("a")]);
}

#[test]
fn a_slot_outlasts_a_scheduler_that_has_not_tried_its_pod_again_but_not_for_ever() {
    let mut fixture = Fixture::with([ExpectedNode { working: false, ..node("a", 4) }]);
    fixture.planned(&shape("web", 1), "a");
    fixture.sweep(0..100);
    fixture.reservations.set_node(&host("a"), Some(node("a", 4)));
    assert_eq!(fixture.sweep(100..450), []);
    assert_eq!(fixture.sweep(450..470), [expired("a")]);
}

#[test]
fn a_slot_outlasts_late_bindings_of_earlier_pods_and_not_those_of_later_ones() {
    for (come_later, notices) in [(false, vec![]), (true, vec![expired("a")])] {
        let mut fixture = Fixture::with([node("a", 4), node("b", 9)]);
        fixture.planned(&shape("web", 1), "a");
        let mut seen = Vec::new();
        for second in (0..600).step_by(30) {
            let pod = fixture.pending(&shape("other", 0));
            fixture.reservations.update_pod(Some(&pod), Some(&pod), at(if come_later { second } else { 0 }));
            fixture.bind(&pod, "b", second);
            seen.extend(fixture.sweep(second..second + 30));
        }
        assert_eq!(seen, notices);
    }
}

fn numbered(id: &str) -> Arc<Shape> {
    let mut spec = spec("exec", 1);
    spec.labels.insert("id".into(), id.into());
    Arc::new(Shape::new(spec))
}

#[test]
fn a_successor_waits_until_the_watch_has_shown_that_its_predecessor_has_left() {
    let mut fixture = moving(&numbered("1"), DisruptionPhase::Draining);
    fixture.reservations.set_node(&host("free"), Some(node("free", 4)));
    fixture.sweep(0..1);
    let successor = fixtures::pod("2", &numbered("2"));
    assert_eq!(fixture.filter(&successor, &["free", "new"]), [""; 0]);
    let old = Pod { scheduling: Scheduling::Bound("old".into()), ..fixtures::pod("pod-1", &numbered("1")) };
    fixture.reservations.update_pod(Some(&old), None, at(1));
    assert_eq!(fixture.filter(&successor, &["free", "new"]), ["new"]);
}

#[test]
fn a_successor_with_a_label_of_its_own_inherits_the_slot_whether_the_watch_or_the_scheduler_tells_first() {
    for is_watched_first in [true, false] {
        let mut fixture = moving(&numbered("1"), DisruptionPhase::Draining);
        fixture.reservations.set_node(&host("free"), Some(node("free", 4)));
        let old = Pod { scheduling: Scheduling::Bound("old".into()), ..fixtures::pod("pod-1", &numbered("1")) };
        fixture.reservations.update_pod(Some(&old), None, at(1));
        let successor =
            if is_watched_first { fixture.pending(&numbered("2")) } else { fixtures::pod("2", &numbered("2")) };
        assert_eq!(fixture.pending_count(), 0);
        assert_eq!(fixture.filter(&successor, &["free", "new"]), ["new"]);
    }
}

fn expired(node: &str) -> Notice {
    Notice::Expired(host(node), vec![PodSet::one(&shape("web", 1))])
}

/// One pod on `old`, with room for it on `new`.
fn moving(shape: &Arc<Shape>, disruption: DisruptionPhase) -> Fixture {
    let mut fixture = Fixture::with([ExpectedNode { disruption, ..node("old", 2) }, node("new", 1)]);
    let pod = fixture.planned(shape, "new");
    fixture.bind(&pod, "old", 0);
    fixture
}

#[test]
fn room_for_a_pod_that_is_slow_to_leave_does_not_expire() {
    let mut fixture = moving(&shape("web", 1), DisruptionPhase::Draining);
    (0..3600).step_by(30).for_each(|second| drop(fixture.reservations.sweep(at(second))));
    assert!(fixture.reservations.is_awaited(&host("new")));
    assert_eq!(fixture.pending_count(), 0);
}

#[test]
fn room_on_a_node_that_boots_outlasts_the_wait_for_a_slow_provider_and_then_expires() {
    let mut fixture = Fixture::with([ExpectedNode { working: false, ..node("slow", 1) }]);
    fixture.planned(&shape("web", 1), "slow");
    for (minutes, is_held) in [(31, true), (36, false)] {
        fixture.reservations.sweep(at(60 * minutes));
        assert_eq!(fixture.reservations.is_awaited(&host("slow")), is_held, "after {minutes} minutes");
    }
}

#[test]
fn a_pod_that_lands_on_a_chosen_node_gets_room_once_the_move_is_due() {
    for (disruption, lacking) in [(DisruptionPhase::Chosen, 0), (DisruptionPhase::RoomReady, 1)] {
        let mut fixture = moving(&shape("web", 1), disruption);
        let late = fixture.pending(&shape("late", 1));
        fixture.bind(&late, "old", 0);
        assert_eq!(fixture.pending_count(), lacking);
    }
}
