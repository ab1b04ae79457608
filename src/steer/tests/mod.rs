mod expiry;

use std::sync::Arc;

use jiff::Timestamp;

use super::*;
use crate::model::*;
use crate::reserve::{DisruptionPhase, ExpectedNode, Notice, headroom};

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_000_000 + seconds).unwrap()
}

fn spec(app: &str, cpu: i64) -> Spec {
    let requests = [("cpu", cpu), ("pods", 1)].into_iter().collect();
    Spec {
        owner: Some(Owner { name: app.into(), ..Owner::default() }),
        labels: Labels::from([("app".into(), app.into())]),
        requests,
        ..Spec::default()
    }
}

fn shape(app: &str, cpu: i64) -> Arc<Shape> {
    Arc::new(Shape::new(spec(app, cpu)))
}

fn spread_over_zones(app: &str) -> Arc<Shape> {
    let spread = Spread {
        topology_key: keys::ZONE.into(),
        max_skew: 1,
        min_domains: 1,
        required: false,
        selector: Some(Requirements::default()),
        honors_node_affinity: true,
        honors_taints: false,
    };
    Arc::new(Shape::new(Spec { spread: vec![spread], ..spec(app, 1) }))
}

fn node(name: &str, cpu: i64) -> ExpectedNode {
    ExpectedNode {
        node_name: Some(name.into()),
        allocatable: [("cpu", cpu), ("pods", 10)].into_iter().collect(),
        working: true,
        open: true,
        ..ExpectedNode::default()
    }
}

fn in_zone(zone: &str, node: ExpectedNode) -> ExpectedNode {
    ExpectedNode { labels: Arc::new(Labels::from([(keys::ZONE.into(), zone.into())])), ..node }
}

fn host(name: &str) -> HostId {
    HostId::Node(name.into())
}

#[derive(Default)]
struct Fixture {
    reservations: Reservations,
    extender: Extender,
    pods: u32,
}

impl Fixture {
    fn with(nodes: impl IntoIterator<Item = ExpectedNode>) -> Self {
        let mut fixture = Self::default();
        for node in nodes {
            fixture.reservations.set_node(&host(node.node_name.as_ref().unwrap()), Some(node));
        }
        fixture
    }

    fn pending(&mut self, shape: &Arc<Shape>) -> Pod {
        self.pods += 1;
        let name = Name::from(format!("pod-{}", self.pods));
        let pod = Pod { scheduling: Scheduling::Unschedulable, ..fixtures::pod(&name, shape) };
        self.reservations.update_pod(None, Some(&pod), at(0));
        pod
    }

    fn planned(&mut self, shape: &Arc<Shape>, node: &str) -> Pod {
        let pod = self.pending(shape);
        self.reservations.reserve(&host(node), &[PodSet { shape: shape.clone(), count: 1 }], at(0));
        pod
    }

    fn bind(&mut self, pod: &Pod, node: &str, seconds: i64) {
        let bound = Pod { scheduling: Scheduling::Bound(node.into()), ..pod.clone() };
        self.reservations.update_pod(Some(pod), Some(&bound), at(seconds));
    }

    fn filter<'a>(&mut self, pod: &Pod, offered: &[&'a str]) -> Vec<&'a str> {
        self.ask(pod, offered, 0).passed
    }

    fn ask<'a>(&mut self, pod: &Pod, offered: &[&'a str], seconds: i64) -> Verdict<'a> {
        self.extender.filter(&mut self.reservations, pod, offered, &Namespaces::new(), at(seconds))
    }

    fn pending_pods(&mut self) -> Vec<PodSet> {
        self.reservations.match_slots_to_pods();
        self.reservations.pending()
    }

    fn lacking_headroom(&self, wanted: &[PodSet]) -> Vec<PodSet> {
        headroom::compare(&self.reservations, wanted, &Namespaces::new()).lacking
    }

    fn wake(&mut self, seconds: i64) -> Vec<PodRef> {
        let pods = self.extender.pods_to_wake(&self.reservations, &Namespaces::new(), at(seconds));
        pods.iter().for_each(|(shape, pod)| self.extender.refusals.note_woken(*shape, pod));
        pods.into_iter().map(|(_, pod)| pod).collect()
    }

    fn pending_count(&mut self) -> u32 {
        self.pending_pods().iter().map(|pods| pods.count).sum()
    }

    fn sweep(&mut self, seconds: std::ops::Range<i64>) -> Vec<Notice> {
        seconds.flat_map(|second| self.reservations.sweep(at(second))).collect()
    }
}

#[test]
fn each_slot_is_granted_once_however_often_a_pod_asks() {
    let mut fixture = Fixture::with([node("a", 4), node("b", 4), node("free", 4)]);
    let web = shape("web", 1);
    let (first, second) = (fixture.planned(&web, "a"), fixture.planned(&web, "b"));
    assert_eq!(fixture.filter(&first, &["free", "b", "a"]), ["a"]);
    assert_eq!(fixture.filter(&first, &["free", "b", "a"]), ["a"]);
    assert_eq!(fixture.filter(&second, &["free", "b", "a"]), ["b"]);
    assert_eq!(fixture.pending_count(), 0);
}

#[test]
fn a_stranger_gets_unheld_nodes_then_spare_room_then_nothing() {
    let mut fixture = Fixture::with([node("held", 4), node("free", 4)]);
    fixture.planned(&shape("web", 3), "held");
    let [first, second] = [(); 2].map(|()| fixture.pending(&shape("stranger", 1)));
    assert_eq!(fixture.filter(&first, &["held", "free", "unknown"]), ["free", "unknown"]);
    assert_eq!(fixture.filter(&first, &["held"]), ["held"]);
    let verdict = fixture.ask(&second, &["held"], 0);
    assert_eq!(verdict, Verdict { passed: vec![], refused: vec![("held", Refusal::Reserved)] });
}

#[test]
fn a_pod_with_volumes_needs_a_slot_to_join_others_that_have_some() {
    let mut fixture = Fixture::with([node("held", 4)]);
    let with_volume = |name: &str| Arc::new(Shape::new(Spec { volume_claims: vec![name.into()], ..spec("db", 1) }));
    fixture.planned(&with_volume("data-0"), "held");
    let [with, without] = [with_volume("data-1"), shape("web", 1)].map(|shape| fixture.pending(&shape));
    assert_eq!(fixture.ask(&with, &["held"], 0).refused, [("held", Refusal::Reserved)]);
    assert_eq!(fixture.filter(&without, &["held"]), ["held"]);
}

#[test]
fn a_higher_priority_takes_reserved_room_and_the_loser_is_pending_again() {
    let mut fixture = Fixture::with([node("a", 4)]);
    fixture.planned(&shape("web", 3), "a");
    let urgent = fixture.pending(&Arc::new(Shape::new(Spec { priority: 9, ..spec("urgent", 3) })));
    assert_eq!(fixture.filter(&urgent, &["a"]), ["a"]);
    assert_eq!(fixture.pending_pods(), [PodSet { shape: shape("web", 3), count: 1 }]);
}

#[test]
fn a_higher_priority_displaces_no_pod_while_its_spread_has_a_node_coming_for_only_some_of_its_pods() {
    let mut fixture = Fixture::with([node("a", 4), ExpectedNode { working: false, ..node("booting", 4) }]);
    fixture.planned(&shape("web", 4), "a");
    let urgent = Arc::new(Shape::new(Spec { priority: 9, ..spread_over_zones("urgent").spec().clone() }));
    fixture.planned(&urgent, "booting");
    let other = fixture.pending(&urgent);
    assert!(fixture.filter(&other, &["a"]).is_empty());
}

#[test]
fn a_higher_priority_waits_a_while_for_its_own_node_before_it_displaces_a_pod() {
    let mut fixture = Fixture::with([node("a", 4), ExpectedNode { working: false, ..node("booting", 4) }]);
    fixture.planned(&shape("web", 3), "a");
    let urgent = fixture.planned(&Arc::new(Shape::new(Spec { priority: 9, ..spec("urgent", 3) })), "booting");
    assert!(fixture.filter(&urgent, &["a"]).is_empty());
    assert_eq!(fixture.pending_count(), 0);
    assert_eq!(fixture.wake(121), [urgent.reference()]);
    assert_eq!(fixture.ask(&urgent, &["a"], 121).passed, ["a"]);
}

#[test]
fn an_expected_daemon_holds_its_room_and_always_passes() {
    let daemon = Arc::new(Shape::new(Spec { role: Role::Daemon, owner: Some(Owner::default()), ..spec("cni", 2) }));
    let mut fixture = Fixture::with([ExpectedNode { daemons: vec![daemon.clone()], ..node("a", 4) }]);
    let (big, small, agent) =
        (fixture.pending(&shape("big", 3)), fixture.pending(&shape("small", 2)), fixture.pending(&daemon));
    assert!(fixture.filter(&big, &["a"]).is_empty());
    assert_eq!(fixture.filter(&agent, &["a"]), ["a"]);
    fixture.bind(&agent, "a", 0);
    assert_eq!(fixture.filter(&small, &["a"]), ["a"]);
}

#[test]
fn a_node_that_is_leaving_is_refused_and_loses_its_slots() {
    let mut fixture = Fixture::with([node("a", 4)]);
    let pod = fixture.planned(&shape("web", 1), "a");
    fixture.reservations.set_node(&host("a"), Some(ExpectedNode { open: false, ..node("a", 4) }));
    assert_eq!(fixture.ask(&pod, &["a"], 0).refused, [("a", Refusal::Leaving)]);
    assert_eq!(fixture.pending_count(), 1);
}

#[test]
fn a_pod_whose_slot_no_sample_holds_is_woken_only_so_often_and_preempts_nobody() {
    let names: Vec<_> = (0..100).map(|index| format!("node-{index}")).collect();
    let sample: Vec<_> = names.iter().map(String::as_str).collect();
    let mut fixture = Fixture::with(sample.iter().chain([&"missed"]).map(|name| node(name, 4)));
    for name in &sample {
        fixture.planned(&shape("other", 3), name);
    }
    let pod = fixture.planned(&shape("web", 3), "missed");
    let mut wakes = 0;
    for _ in 0..100 {
        assert!(fixture.filter(&pod, &sample).is_empty());
        wakes += fixture.wake(0).len() as u32;
        assert!(fixture.extender.refusals.vetoes_preemption(&pod, at(0)));
    }
    assert_eq!(wakes, super::refusals::MOST_SAMPLES);
}

#[test]
fn a_spread_pod_trades_its_slot_only_within_its_zone_and_waits_only_so_long() {
    let booting = |name, zone| in_zone(zone, ExpectedNode { working: false, ..node(name, 4) });
    let mut fixture = Fixture::with([booting("new-1", "one"), booting("new-2", "two"), in_zone("one", node("old", 4))]);
    let web = spread_over_zones("web");
    let (first, second) = (fixture.planned(&web, "new-1"), fixture.planned(&web, "new-2"));
    assert_eq!(fixture.filter(&first, &["old"]), ["old"]);
    assert_eq!(fixture.ask(&second, &["old"], 1).refused, [("old", Refusal::OffPlan)]);
    assert_eq!(fixture.ask(&second, &["old"], 301).passed, ["old"]);
}

#[test]
fn only_a_preemption_that_follows_a_refusal_is_vetoed() {
    let mut fixture = Fixture::with([node("a", 4)]);
    fixture.planned(&shape("web", 3), "a");
    let stranger = fixture.pending(&shape("stranger", 3));
    assert!(!fixture.extender.refusals.vetoes_preemption(&stranger, at(0)));
    fixture.filter(&stranger, &["a"]);
    assert!(fixture.extender.refusals.vetoes_preemption(&stranger, at(0)));
    assert!(!fixture.extender.refusals.vetoes_preemption(&stranger, at(1)), "this attempt never reached the filter");
}

#[test]
fn scores_favour_full_nodes_but_not_one_node_for_all_replicas() {
    let mut fixture = Fixture::with([node("empty", 8), node("busy", 8), node("sibling", 8)]);
    for (shape, node) in [(shape("other", 4), "busy"), (shape("other", 6), "sibling"), (shape("web", 1), "sibling")] {
        let pod = fixture.pending(&shape);
        fixture.bind(&pod, node, 0);
    }
    let (plain, choosy) = (fixture.pending(&shape("web", 1)), fixture.pending(&spread_over_zones("choosy")));
    let scores = prioritize(&fixture.reservations, &Objective::default(), &plain, &["busy", "empty", "sibling"]);
    assert!(scores.is_sorted_by(|a, b| a > b), "{scores:?}");
    assert_eq!(
        prioritize(&fixture.reservations, &Objective::default(), &choosy, &["busy", "empty", "sibling"]),
        [0, 0, 0]
    );
}

#[test]
fn pods_seen_before_their_node_count_on_it() {
    let mut fixture = Fixture::default();
    let pod = fixture.pending(&shape("web", 1));
    fixture.bind(&pod, "a", 0);
    fixture.reservations.set_node(&host("a"), Some(node("a", 4)));
    let claim = HostId::Claim(ClaimId::default());
    fixture.reservations.set_node(&claim, Some(node("a", 4)));
    fixture.reservations.set_node(&host("a"), None);
    assert!(fixture.reservations.is_in_use(&claim));
    assert_eq!(fixture.reservations.nodes.host_of("a"), Some(&claim));
}

#[test]
fn pods_that_cannot_be_evicted_are_kept_together() {
    let mut fixture = Fixture::with([node("busy", 8), node("pinned", 8)]);
    let other = fixture.pending(&shape("other", 6));
    fixture.bind(&other, "busy", 0);
    let plain = fixture.pending(&shape("web", 1));
    let protected = Pod { eviction: Eviction { do_not_evict: true, ..Eviction::default() }.into(), ..plain.clone() };
    let pin = Pod { shape: shape("pin", 1), scheduling: Scheduling::Bound("pinned".into()), ..protected.clone() };
    fixture.reservations.update_pod(None, Some(&pin), at(0));
    let scores =
        |fixture: &Fixture, pod| prioritize(&fixture.reservations, &Objective::default(), pod, &["busy", "pinned"]);
    assert!(scores(&fixture, &plain).is_sorted_by(|a, b| a > b));
    assert!(scores(&fixture, &protected).is_sorted_by(|a, b| a < b));
    fixture.reservations.update_pod(Some(&pin), None, at(0));
    assert!(scores(&fixture, &protected).is_sorted_by(|a, b| a > b));
}

#[test]
fn a_node_scores_low_just_while_it_has_all_of_a_workload() {
    let mut fixture = Fixture::with([node("a", 8), node("b", 8)]);
    let (web, newcomer) = (shape("web", 1), fixture.pending(&shape("web", 1)));
    let on = |node: &str| Pod { shape: web.clone(), scheduling: Scheduling::Bound(node.into()), ..newcomer.clone() };
    let steps = [
        (None, Some("a"), [true, false]),
        (None, Some("a"), [true, false]),
        (None, Some("b"), [false, false]),
        (Some("a"), Some("b"), [false, false]),
        (Some("a"), None, [false, true]),
    ];
    for (from, to, is_low) in steps {
        fixture.reservations.update_pod(from.map(on).as_ref(), to.map(on).as_ref(), at(0));
        let scores = prioritize(&fixture.reservations, &Objective::default(), &newcomer, &["a", "b"]);
        assert_eq!([scores[0] == 1, scores[1] == 1], is_low, "{from:?} to {to:?}: {scores:?}");
    }
}

#[test]
fn a_split_keeps_pods_off_spot_but_not_for_ever() {
    let labels = Arc::new(Labels::from([(keys::CAPACITY_TYPE.into(), keys::SPOT.into())]));
    let mut fixture = Fixture::with([ExpectedNode { labels, ..node("spot", 9) }, node("steady", 9)]);
    let web = Arc::new(Shape::new(Spec { split: Some(Split::Percent(50)), ..spec("web", 1) }));
    let pods = [(); 3].map(|()| fixture.pending(&web));
    assert_eq!(fixture.filter(&pods[0], &["spot", "steady"]), ["spot", "steady"]);
    assert_eq!(fixture.filter(&pods[1], &["spot", "steady"]), ["steady"], "the first may have gone to spot");
    fixture.bind(&pods[0], "spot", 0);
    let mut ask = |seconds| fixture.ask(&pods[2], &["spot"], seconds);
    assert_eq!(ask(0).refused, [("spot", Refusal::Spot)]);
    assert_eq!(ask(299).refused, [("spot", Refusal::Spot)]);
    assert_eq!(ask(301).passed, ["spot"]);
}

#[test]
fn headroom_keeps_a_node_in_use_and_gives_way_to_any_pod() {
    let mut fixture = Fixture::with([node("a", 4)]);
    let spare = [PodSet { shape: shape("spare", 2), count: 2 }];
    fixture.reservations.add_headroom(&host("a"), &spare);
    assert!(fixture.reservations.is_in_use(&host("a")));
    assert_eq!(fixture.reservations.nodes.hosts().next().unwrap().pods, spare);

    let pod = fixture.pending(&shape("web", 1));
    assert_eq!(fixture.filter(&pod, &["a"]), ["a"]);
    fixture.bind(&pod, "a", 0);
    assert_eq!(fixture.lacking_headroom(&spare)[0].count, 1);
    fixture
        .reservations
        .set_node(&host("a"), Some(ExpectedNode { disruption: DisruptionPhase::Chosen, ..node("a", 4) }));
    assert_eq!(fixture.lacking_headroom(&spare), spare);
}

#[test]
fn headroom_is_in_doubt_while_the_scheduler_binds_a_pod_to_a_node_of_its_choice() {
    let mut fixture = Fixture::with([node("a", 4), node("b", 4)]);
    fixture.reservations.add_headroom(&host("a"), &[PodSet { shape: shape("spare", 2), count: 2 }]);
    let pod = fixture.pending(&shape("web", 1));
    assert!(!headroom::may_be_taken(&fixture.reservations));
    assert_eq!(fixture.filter(&pod, &["a", "b"]), ["a", "b"]);
    assert!(headroom::may_be_taken(&fixture.reservations));
    fixture.bind(&pod, "a", 0);
    assert!(!headroom::may_be_taken(&fixture.reservations));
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

#[test]
fn a_node_or_zone_that_has_its_share_of_a_workload_scores_lower() {
    let zones = [("crowded", "a"), ("beside", "a"), ("apart", "b"), ("third", "c")];
    let mut fixture = Fixture::with(zones.map(|(name, zone)| in_zone(zone, node(name, 8))));
    let on_nodes = [("web", "crowded"); 2].into_iter().chain(["beside", "apart", "third"].map(|it| ("web", it)));
    for (app, node) in on_nodes.chain([("other", "beside"), ("other", "apart")]) {
        let pod = fixture.pending(&shape(app, 2));
        fixture.bind(&pod, node, 0);
    }
    let sixth = fixture.pending(&shape("web", 2));
    let scores = |spread_premium| {
        let objective = Objective { spread_premium, ..Objective::default() };
        prioritize(&fixture.reservations, &objective, &sixth, &["crowded", "beside", "apart", "third"])
    };
    assert_eq!(scores(300), [1, 5, 8, 6]);
    assert_eq!(scores(0), [7, 7, 8, 6], "without a premium, a fuller node still wins");
}

#[test]
fn an_idle_node_of_a_pool_is_not_kept_just_to_part_two_replicas() {
    let labels = Arc::new(Labels::from([(keys::NODE_POOL.into(), "default".into())]));
    let mut fixture = Fixture::with([node("sibling", 8), ExpectedNode { labels, ..node("idle", 8) }]);
    let (first, second) = (fixture.pending(&shape("web", 1)), fixture.pending(&shape("web", 1)));
    fixture.bind(&first, "sibling", 0);
    assert_eq!(prioritize(&fixture.reservations, &Objective::default(), &second, &["sibling", "idle"]), [1, 0]);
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
