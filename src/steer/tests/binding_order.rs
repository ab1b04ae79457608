//! How `filter` keeps a pod from spoiling the places that are planned for others.

use super::*;

/// Its pods must be in the zone of some other pod.
fn sociable(app: &str) -> Arc<Shape> {
    let together = AffinityTerm {
        topology_key: keys::ZONE.into(),
        selector: Some(Requirements::default()),
        namespaces: [Name::default()].into(),
        namespace_selector: None,
    };
    Arc::new(Shape::new(Spec { affinity: vec![together], ..spec(app, 1) }))
}

#[test]
fn a_pod_without_a_slot_does_not_lead_its_companions_off_their_plan() {
    let together = AffinityTerm {
        topology_key: keys::ZONE.into(),
        selector: Some(Requirements::default()),
        namespaces: [Name::default()].into(),
        namespace_selector: None,
    };
    let [planned, left_over] =
        ["first", "second"].map(|app| Arc::new(Shape::new(Spec { affinity: vec![together.clone()], ..spec(app, 1) })));
    let booting = ExpectedNode { working: false, ..in_zone("a", node("booting", 1)) };
    let mut fixture = Fixture::with([booting, in_zone("a", node("near", 1)), in_zone("b", node("far", 1))]);
    fixture.planned(&planned, "booting");
    let pod = fixture.pending(&left_over);
    assert_eq!(fixture.filter(&pod, &["far"]), [""; 0]);
    assert_eq!(fixture.filter(&pod, &["far", "near"]), ["near"]);
}

#[test]
fn a_pod_keeps_to_the_zone_of_its_booting_slot_if_others_are_planned_to_follow_it_there() {
    let booting = ExpectedNode { working: false, ..in_zone("a", node("booting", 2)) };
    let mut fixture = Fixture::with([booting, in_zone("a", node("near", 1)), in_zone("b", node("far", 1))]);
    let mut affinity = sociable("").affinity.clone();
    affinity[0].selector = Some(Requirements::from_iter([("app", Requirement::one_of(["wanted"]))]));
    fixture.planned(&Arc::new(Shape::new(Spec { affinity, ..spec("follower", 1) })), "booting");
    let wanted = fixture.planned(&shape("wanted", 1), "booting");
    assert_eq!(fixture.ask(&wanted, &["far"], 0).refused, [("far", Refusal::OffPlan)]);
    assert_eq!(fixture.filter(&wanted, &["far", "near"]), ["near"]);
}

#[test]
fn pods_that_are_wanted_in_several_places_do_not_wait_for_those_that_want_them() {
    let mut fixture = Fixture::with([in_zone("a", node("a", 2)), in_zone("b", node("b", 2))]);
    let leaders = ["a", "b"].map(|node| {
        fixture.planned(&sociable(node), node);
        fixture.planned(&shape("wanted", 1), node)
    });
    assert_eq!(leaders.map(|pod| fixture.filter(&pod, &["a", "b"])), [["a"], ["b"]]);
}

#[test]
fn a_pod_that_a_group_wants_waits_until_the_first_of_that_group_has_its_node() {
    let group = sociable("group");
    let mut fixture = Fixture::with([in_zone("a", node("near", 2)), in_zone("b", node("far", 1))]);
    let (first, _) = (fixture.planned(&group, "near"), fixture.planned(&group, "near"));
    let wanted = fixture.planned(&shape("wanted", 1), "far");
    assert_eq!(fixture.ask(&wanted, &["far"], 0).refused, [("far", Refusal::OffPlan)]);
    fixture.bind(&first, "near", 0);
    assert_eq!(fixture.wake(1), [wanted.reference()]);
    assert_eq!(fixture.filter(&wanted, &["far"]), ["far"]);
}

#[test]
fn a_pod_without_a_slot_keeps_out_of_the_zone_of_a_slot_whose_pod_it_repels() {
    let nodes = [in_zone("a", node("reserved", 1)), in_zone("a", node("beside", 8)), in_zone("b", node("apart", 8))];
    let mut fixture = Fixture::with(nodes);
    let anti_affinity = sociable("").affinity.clone();
    let stranger = fixture.pending(&Arc::new(Shape::new(Spec { anti_affinity, ..spec("stranger", 1) })));
    fixture.planned(&shape("web", 1), "reserved");
    assert_eq!(fixture.ask(&stranger, &["beside"], 0).refused, [("beside", Refusal::OutOfTurn)]);
    assert_eq!(fixture.filter(&stranger, &["beside", "apart"]), ["apart"]);
}

#[test]
fn a_pod_with_room_coming_spoils_no_slot_of_a_lower_priority() {
    let booting = ExpectedNode { working: false, ..node("booting", 1) };
    let mut fixture = Fixture::with([in_zone("a", node("reserved", 2)), in_zone("b", booting)]);
    let anti_affinity = sociable("").affinity.clone();
    fixture.planned(&Arc::new(Shape::new(Spec { anti_affinity, ..spec("loner", 1) })), "reserved");
    let urgent = fixture.planned(&Arc::new(Shape::new(Spec { priority: 1, ..spec("urgent", 1) })), "booting");
    assert_eq!(fixture.ask(&urgent, &["reserved"], 0).refused, [("reserved", Refusal::OutOfTurn)]);
}

#[test]
fn a_pod_gives_up_the_slot_from_which_it_repels_its_siblings() {
    let booting = ExpectedNode { working: false, ..node("booting", 1) };
    let mut fixture = Fixture::with([in_zone("a", node("roomy", 2)), in_zone("a", booting)]);
    let mut anti_affinity = sociable("").affinity.clone();
    anti_affinity[0].selector = Some(Requirements::from_iter([("app", Requirement::one_of(["loner"]))]));
    let loner = Arc::new(Shape::new(Spec { anti_affinity, ..spec("loner", 1) }));
    fixture.planned(&shape("other", 1), "roomy");
    let (first, _) = (fixture.planned(&loner, "booting"), fixture.pending(&loner));
    assert_eq!(fixture.filter(&first, &["roomy"]), ["roomy"]);
    fixture.bind(&first, "roomy", 0);
    assert_eq!(fixture.pending_count(), 1, "the second has no slot left");
}

#[test]
fn a_pod_waits_for_one_whose_spread_it_would_break() {
    let mut fixture = Fixture::with([in_zone("a", node("a", 8)), in_zone("b", node("b", 8))]);
    let selector = Some(Requirements::from_iter([("app", Requirement::exists())]));
    let spread = Spread { required: true, selector, ..spread_over_zones("").spread[0].clone() };
    let counts_all = Arc::new(Shape::new(Spec { spread: vec![spread], ..spec("counts-all", 1) }));
    let (first, second) = (fixture.planned(&counts_all, "a"), fixture.planned(&shape("counted", 1), "a"));
    assert_eq!(fixture.ask(&second, &["a"], 0).refused, [("a", Refusal::OutOfTurn)]);
    assert_eq!(fixture.filter(&first, &["a"]), ["a"]);
    fixture.bind(&first, "a", 0);
    assert_eq!(fixture.wake(1).len(), 1);
    assert_eq!(fixture.filter(&second, &["a"]), ["a"]);
}

#[test]
fn a_pod_waits_for_all_the_slots_that_it_would_spoil_and_for_none_that_is_spoilt_already() {
    for (bound, slots, waits) in [(0, 1, false), (0, 2, true), (1, 1, true), (2, 1, false)] {
        let mut fixture = Fixture::with([in_zone("a", node("a", 8)), in_zone("b", node("b", 8))]);
        let selector = Some(Requirements::from_iter([("app", Requirement::exists())]));
        let spread = Spread { required: true, max_skew: 2, selector, ..spread_over_zones("").spread[0].clone() };
        let counts_all = Arc::new(Shape::new(Spec { spread: vec![spread], ..spec("counts-all", 1) }));
        for _ in 0..bound {
            let pod = fixture.pending(&shape("running", 1));
            fixture.bind(&pod, "a", 0);
        }
        (0..slots).for_each(|_| drop(fixture.planned(&counts_all, "a")));
        let counted = fixture.planned(&shape("counted", 1), "a");
        assert_eq!(fixture.filter(&counted, &["a"]).is_empty(), waits, "{bound} bound, {slots} slots");
    }
}
