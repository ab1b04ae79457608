mod binding_order;
mod expiry;
mod scores;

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
        headroom::compare(&self.reservations, wanted, &Namespaces::new(), |_, pods, _| pods.count).lacking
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
