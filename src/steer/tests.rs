use std::sync::Arc;

use jiff::Timestamp;

use super::*;
use crate::model::*;

fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_000_000 + seconds).unwrap()
}

fn spec(app: &str, cpu: i64) -> Spec {
    let requests = [("cpu", cpu), ("pods", 1)].into_iter().collect();
    Spec {
        owner: Some(Owner::default()),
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

fn site(name: &str, cpu: i64) -> Site {
    Site {
        node_name: Some(name.into()),
        allocatable: [("cpu", cpu), ("pods", 10)].into_iter().collect(),
        working: true,
        open: true,
        ..Site::default()
    }
}

fn in_zone(zone: &str, site: Site) -> Site {
    Site { labels: Arc::new(Labels::from([(keys::ZONE.into(), zone.into())])), ..site }
}

fn host(name: &str) -> HostId {
    HostId::Node(name.into())
}

#[derive(Default)]
struct Scene {
    board: Board,
    pods: u32,
}

impl Scene {
    fn with(sites: impl IntoIterator<Item = Site>) -> Self {
        let mut scene = Self::default();
        for site in sites {
            scene.board.set_site(&host(site.node_name.as_ref().unwrap()), site);
        }
        scene
    }

    fn pending(&mut self, shape: &Arc<Shape>) -> Pod {
        self.pods += 1;
        let name = Name::from(format!("pod-{}", self.pods));
        let pod = Pod {
            uid: name.clone(),
            name,
            shape: shape.clone(),
            scheduling: Scheduling::Unschedulable,
            deleted_at: None,
            critical: false,
            ready: false,
            phase: Phase::Pending,
            eviction: Eviction::default().into(),
        };
        self.board.update_pod(None, Some(&pod), at(0));
        pod
    }

    fn planned(&mut self, shape: &Arc<Shape>, node: &str) -> Pod {
        let pod = self.pending(shape);
        self.board.reserve(&host(node), &[PodSet { shape: shape.clone(), count: 1 }], at(0));
        pod
    }

    fn bind(&mut self, pod: &Pod, node: &str, seconds: i64) {
        let bound = Pod { scheduling: Scheduling::Bound(node.into()), ..pod.clone() };
        self.board.update_pod(Some(pod), Some(&bound), at(seconds));
    }

    fn filter<'a>(&mut self, pod: &Pod, offered: &[&'a str]) -> Vec<&'a str> {
        self.board.filter(pod, offered, &Namespaces::new(), at(0)).passed
    }

    fn wake(&mut self, seconds: i64) -> Vec<PodRef> {
        let pods = self.board.pods_to_wake(&Namespaces::new(), at(seconds));
        pods.iter().for_each(|(shape, pod)| self.board.note_woken(*shape, pod));
        pods.into_iter().map(|(_, pod)| pod).collect()
    }

    fn pending_count(&mut self) -> u32 {
        self.board.pending().iter().map(|demand| demand.count).sum()
    }

    fn sweep(&mut self, seconds: std::ops::Range<i64>) -> Vec<Notice> {
        seconds.flat_map(|second| self.board.sweep(at(second))).collect()
    }
}

#[test]
fn each_slot_is_granted_once_however_often_a_pod_asks() {
    let mut scene = Scene::with([site("a", 4), site("b", 4), site("free", 4)]);
    let web = shape("web", 1);
    let (first, second) = (scene.planned(&web, "a"), scene.planned(&web, "b"));
    assert_eq!(scene.filter(&first, &["free", "b", "a"]), ["a"]);
    assert_eq!(scene.filter(&first, &["free", "b", "a"]), ["a"]);
    assert_eq!(scene.filter(&second, &["free", "b", "a"]), ["b"]);
    assert_eq!(scene.pending_count(), 0);
}

#[test]
fn a_stranger_gets_unheld_nodes_then_spare_room_then_nothing() {
    let mut scene = Scene::with([site("held", 4), site("free", 4)]);
    scene.planned(&shape("web", 3), "held");
    let [first, second] = [(); 2].map(|()| scene.pending(&shape("stranger", 1)));
    assert_eq!(scene.filter(&first, &["held", "free", "unknown"]), ["free", "unknown"]);
    assert_eq!(scene.filter(&first, &["held"]), ["held"]);
    let verdict = scene.board.filter(&second, &["held"], &Namespaces::new(), at(0));
    assert_eq!(verdict, Verdict { passed: vec![], refused: vec![("held", Refusal::Reserved)] });
}

#[test]
fn a_higher_priority_takes_reserved_room_and_the_loser_is_pending_again() {
    let mut scene = Scene::with([site("a", 4)]);
    scene.planned(&shape("web", 3), "a");
    let urgent = scene.pending(&Arc::new(Shape::new(Spec { priority: 9, ..spec("urgent", 3) })));
    assert_eq!(scene.filter(&urgent, &["a"]), ["a"]);
    assert_eq!(scene.board.pending(), [PodSet { shape: shape("web", 3), count: 1 }]);
}

#[test]
fn a_higher_priority_waits_a_while_for_its_own_node_before_it_displaces_a_pod() {
    let mut scene = Scene::with([site("a", 4), Site { working: false, ..site("booting", 4) }]);
    scene.planned(&shape("web", 3), "a");
    let urgent = scene.planned(&Arc::new(Shape::new(Spec { priority: 9, ..spec("urgent", 3) })), "booting");
    assert!(scene.filter(&urgent, &["a"]).is_empty());
    assert_eq!(scene.pending_count(), 0);
    assert_eq!(scene.wake(121), [urgent.reference()]);
    assert_eq!(scene.board.filter(&urgent, &["a"], &Namespaces::new(), at(121)).passed, ["a"]);
}

#[test]
fn an_expected_daemon_holds_its_room_and_always_passes() {
    let daemon = Arc::new(Shape::new(Spec { role: Role::Daemon, owner: Some(Owner::default()), ..spec("cni", 2) }));
    let mut scene = Scene::with([Site { daemons: vec![daemon.clone()], ..site("a", 4) }]);
    let (big, small, agent) =
        (scene.pending(&shape("big", 3)), scene.pending(&shape("small", 2)), scene.pending(&daemon));
    assert!(scene.filter(&big, &["a"]).is_empty());
    assert_eq!(scene.filter(&agent, &["a"]), ["a"]);
    scene.bind(&agent, "a", 0);
    assert_eq!(scene.filter(&small, &["a"]), ["a"]);
}

#[test]
fn a_node_that_is_leaving_is_refused_and_loses_its_slots() {
    let mut scene = Scene::with([site("a", 4)]);
    let pod = scene.planned(&shape("web", 1), "a");
    scene.board.set_site(&host("a"), Site { open: false, ..site("a", 4) });
    assert_eq!(scene.board.filter(&pod, &["a"], &Namespaces::new(), at(0)).refused, [("a", Refusal::Leaving)]);
    assert_eq!(scene.pending_count(), 1);
}

#[test]
fn a_pod_whose_slot_no_sample_holds_is_woken_only_so_often_and_preempts_nobody() {
    let names: Vec<_> = (0..100).map(|index| format!("node-{index}")).collect();
    let sample: Vec<_> = names.iter().map(String::as_str).collect();
    let mut scene = Scene::with(sample.iter().chain([&"missed"]).map(|name| site(name, 4)));
    for name in &sample {
        scene.planned(&shape("other", 3), name);
    }
    let pod = scene.planned(&shape("web", 3), "missed");
    let mut wakes = 0;
    for _ in 0..100 {
        assert!(scene.filter(&pod, &sample).is_empty());
        wakes += scene.wake(0).len() as u32;
        assert!(scene.board.vetoes_preemption(&pod, at(0)));
    }
    assert_eq!(wakes, super::refusals::MOST_SAMPLES);
}

#[test]
fn a_deleted_pod_frees_its_slot_and_the_refused_pod_is_woken_once() {
    let mut scene = Scene::with([site("a", 4)]);
    let planned = scene.planned(&shape("web", 3), "a");
    let stranger = scene.pending(&shape("stranger", 3));
    assert!(scene.filter(&stranger, &["a"]).is_empty());
    assert_eq!(scene.wake(1), []);
    scene.board.update_pod(Some(&planned), None, at(1));
    assert_eq!(scene.sweep(1..2), [Notice::Changed(host("a"))]);
    assert!(!scene.board.is_in_use(&host("a")));
    assert_eq!(scene.wake(2), [stranger.reference()]);
    assert_eq!(scene.wake(3), []);
}

#[test]
fn a_pod_does_not_wait_for_its_booting_node_while_room_is_free() {
    let mut scene = Scene::with([Site { working: false, ..site("booting", 4) }, site("free", 4)]);
    let pod = scene.planned(&shape("web", 1), "booting");
    assert_eq!(scene.filter(&pod, &["free"]), ["free"]);
    scene.bind(&pod, "free", 0);
    scene.sweep(1..2);
    assert!(!scene.board.is_in_use(&host("booting")));
}

#[test]
fn a_spread_pod_trades_its_slot_only_within_its_zone_and_waits_only_so_long() {
    let booting = |name, zone| in_zone(zone, Site { working: false, ..site(name, 4) });
    let mut scene = Scene::with([booting("new-1", "one"), booting("new-2", "two"), in_zone("one", site("old", 4))]);
    let web = spread_over_zones("web");
    let (first, second) = (scene.planned(&web, "new-1"), scene.planned(&web, "new-2"));
    assert_eq!(scene.filter(&first, &["old"]), ["old"]);
    assert_eq!(scene.board.filter(&second, &["old"], &Namespaces::new(), at(1)).refused, [("old", Refusal::OffPlan)]);
    assert_eq!(scene.board.filter(&second, &["old"], &Namespaces::new(), at(301)).passed, ["old"]);
}

#[test]
fn an_unused_slot_expires_from_when_the_node_works_and_bars_its_shape() {
    let mut scene = Scene::with([Site { working: false, ..site("a", 4) }]);
    let pod = scene.planned(&shape("web", 1), "a");
    assert_eq!(scene.sweep(0..600), []);
    scene.board.set_site(&host("a"), site("a", 4));
    assert_eq!(scene.sweep(600..650), []);
    assert_eq!(scene.sweep(650..670), [Notice::Expired(host("a"), 1)]);
    assert_eq!(scene.pending_count(), 1);
    assert!(scene.board.hosts().all(|host| host.barred.contains(&pod.shape.key)));
    scene.sweep(1000..1001);
    assert!(scene.board.hosts().all(|host| host.barred.is_empty()));
}

#[test]
fn a_stored_copy_does_not_revive_expired_reservations() {
    let mut scene = Scene::with([site("a", 4)]);
    scene.planned(&shape("web", 1), "a");
    let stored = scene.board.reservations(&host("a")).unwrap();
    scene.sweep(0..70);
    scene.board.load(&host("a"), &stored, at(70));
    assert_eq!(scene.board.reservations(&host("a")), None);
}

#[test]
fn an_undeclared_taint_is_named_once_and_waited_for_a_while() {
    let taint = Taint::new("cni.example.com/starting", Effect::NoSchedule);
    let mut scene = Scene::with([Site { taints: vec![taint.clone()], ..site("a", 4) }]);
    scene.planned(&shape("web", 1), "a");
    assert_eq!(scene.sweep(0..300), [Notice::Blocked(host("a"), taint)]);
    assert_eq!(scene.sweep(300..400), [Notice::Expired(host("a"), 1)]);
}

#[test]
fn a_grant_lasts_while_older_grants_are_being_bound() {
    let mut scene = Scene::with([site("a", 9)]);
    let pods = [(); 4].map(|()| scene.pending(&shape("web", 1)));
    for pod in &pods {
        scene.filter(pod, &["a"]);
    }
    for (pod, second) in pods.iter().zip([8, 16, 24]) {
        scene.bind(pod, "a", second);
        scene.sweep(second..second + 8);
        assert_eq!(scene.pending_count(), 0);
    }
    scene.sweep(40..41);
    assert_eq!(scene.pending_count(), 1);
}

#[test]
fn only_a_preemption_that_follows_a_refusal_is_vetoed() {
    let mut scene = Scene::with([site("a", 4)]);
    scene.planned(&shape("web", 3), "a");
    let stranger = scene.pending(&shape("stranger", 3));
    assert!(!scene.board.vetoes_preemption(&stranger, at(0)));
    scene.filter(&stranger, &["a"]);
    assert!(scene.board.vetoes_preemption(&stranger, at(0)));
    assert!(!scene.board.vetoes_preemption(&stranger, at(1)), "this attempt never reached the filter");
}

#[test]
fn scores_favour_full_nodes_but_not_one_node_for_all_replicas() {
    let mut scene = Scene::with([site("empty", 8), site("busy", 8), site("sibling", 8)]);
    for (shape, node) in [(shape("other", 4), "busy"), (shape("other", 6), "sibling"), (shape("web", 1), "sibling")] {
        let pod = scene.pending(&shape);
        scene.bind(&pod, node, 0);
    }
    let (plain, choosy) = (scene.pending(&shape("web", 1)), scene.pending(&spread_over_zones("choosy")));
    let scores = scene.board.prioritize(&plain, &["busy", "empty", "sibling"]);
    assert!(scores.is_sorted_by(|a, b| a > b), "{scores:?}");
    assert_eq!(scene.board.prioritize(&choosy, &["busy", "empty", "sibling"]), [0, 0, 0]);
}

#[test]
fn pods_seen_before_their_node_count_on_it() {
    let mut scene = Scene::default();
    let pod = scene.pending(&shape("web", 1));
    scene.bind(&pod, "a", 0);
    scene.board.set_site(&host("a"), site("a", 4));
    let claim = HostId::Claim(ClaimId::default());
    scene.board.set_site(&claim, site("a", 4));
    scene.board.remove_site(&host("a"));
    assert!(scene.board.is_in_use(&claim));
    assert_eq!(scene.board.host_of("a"), Some(&claim));
}

#[test]
fn pods_that_cannot_be_evicted_are_kept_together() {
    let mut scene = Scene::with([site("busy", 8), site("pinned", 8)]);
    let other = scene.pending(&shape("other", 6));
    scene.bind(&other, "busy", 0);
    let plain = scene.pending(&shape("web", 1));
    let protected = Pod { eviction: Eviction { do_not_evict: true, ..Eviction::default() }.into(), ..plain.clone() };
    let pin = Pod { shape: shape("pin", 1), scheduling: Scheduling::Bound("pinned".into()), ..protected.clone() };
    scene.board.update_pod(None, Some(&pin), at(0));
    let scores = |scene: &Scene, pod| scene.board.prioritize(pod, &["busy", "pinned"]);
    assert!(scores(&scene, &plain).is_sorted_by(|a, b| a > b));
    assert!(scores(&scene, &protected).is_sorted_by(|a, b| a < b));
    scene.board.update_pod(Some(&pin), None, at(0));
    assert!(scores(&scene, &protected).is_sorted_by(|a, b| a > b));
}

#[test]
fn a_node_scores_low_just_while_it_has_all_of_a_workload() {
    let mut scene = Scene::with([site("a", 8), site("b", 8)]);
    let (web, newcomer) = (shape("web", 1), scene.pending(&shape("web", 1)));
    let on = |node: &str| Pod { shape: web.clone(), scheduling: Scheduling::Bound(node.into()), ..newcomer.clone() };
    let steps = [
        (None, Some("a"), [true, false]),
        (None, Some("a"), [true, false]),
        (None, Some("b"), [false, false]),
        (Some("a"), Some("b"), [false, false]),
        (Some("a"), None, [false, true]),
    ];
    for (from, to, is_low) in steps {
        scene.board.update_pod(from.map(on).as_ref(), to.map(on).as_ref(), at(0));
        let scores = scene.board.prioritize(&newcomer, &["a", "b"]);
        assert_eq!([scores[0] == 1, scores[1] == 1], is_low, "{from:?} to {to:?}: {scores:?}");
    }
}

#[test]
fn pods_of_a_chosen_host_keep_slots_open_and_those_of_a_going_one_are_pending() {
    let mut scene = Scene::with([site("old", 4), site("new", 4)]);
    let web = shape("web", 1);
    let pod = scene.pending(&web);
    scene.bind(&pod, "old", 0);
    for (fate, pending) in [(Fate::Chosen, 0), (Fate::Going, 1)] {
        scene.board.set_site(&host("old"), Site { fate, ..site("old", 4) });
        assert_eq!(scene.pending_count(), pending);
    }
    scene.board.reserve(&host("new"), &[PodSet { shape: web, count: 1 }], at(0));
    assert_eq!(scene.pending_count(), 0);
    assert_eq!(scene.sweep(0..600), []);
    assert!(scene.board.is_in_use(&host("new")));
}

#[test]
fn a_split_keeps_pods_off_spot_but_not_for_ever() {
    let labels = Arc::new(Labels::from([(keys::CAPACITY_TYPE.into(), keys::SPOT.into())]));
    let mut scene = Scene::with([Site { labels, ..site("spot", 9) }, site("steady", 9)]);
    let web = Arc::new(Shape::new(Spec { split: Some(Split::Percent(50)), ..spec("web", 1) }));
    let pods = [(); 3].map(|()| scene.pending(&web));
    assert_eq!(scene.filter(&pods[0], &["spot", "steady"]), ["spot", "steady"]);
    assert_eq!(scene.filter(&pods[1], &["spot", "steady"]), ["steady"], "the first may have gone to spot");
    scene.bind(&pods[0], "spot", 0);
    let mut ask = |seconds| scene.board.filter(&pods[2], &["spot"], &Namespaces::new(), at(seconds));
    assert_eq!(ask(0).refused, [("spot", Refusal::Spot)]);
    assert_eq!(ask(299).refused, [("spot", Refusal::Spot)]);
    assert_eq!(ask(301).passed, ["spot"]);
}

#[test]
fn headroom_keeps_a_node_in_use_and_gives_way_to_any_pod() {
    let mut scene = Scene::with([site("a", 4)]);
    let spare = [PodSet { shape: shape("spare", 2), count: 2 }];
    scene.board.hold_headroom(&host("a"), &spare);
    assert!(scene.board.is_in_use(&host("a")));
    assert_eq!(scene.board.hosts().next().unwrap().pods, spare);

    let pod = scene.pending(&shape("web", 1));
    assert_eq!(scene.filter(&pod, &["a"]), ["a"]);
    scene.bind(&pod, "a", 0);
    assert_eq!(scene.board.trim_headroom(&spare, &Namespaces::new()).0[0].count, 1);
    scene.board.set_site(&host("a"), Site { fate: Fate::Chosen, ..site("a", 4) });
    assert_eq!(scene.board.trim_headroom(&spare, &Namespaces::new()).0, spare);
}

#[test]
fn headroom_is_in_doubt_while_the_scheduler_binds_a_pod_to_a_node_of_its_choice() {
    let mut scene = Scene::with([site("a", 4), site("b", 4)]);
    scene.board.hold_headroom(&host("a"), &[PodSet { shape: shape("spare", 2), count: 2 }]);
    let pod = scene.pending(&shape("web", 1));
    assert!(!scene.board.may_lose_headroom());
    assert_eq!(scene.filter(&pod, &["a", "b"]), ["a", "b"]);
    assert!(scene.board.may_lose_headroom());
    scene.bind(&pod, "a", 0);
    assert!(!scene.board.may_lose_headroom());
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
    let booting = Site { working: false, ..in_zone("a", site("booting", 1)) };
    let mut scene = Scene::with([booting, in_zone("a", site("near", 1)), in_zone("b", site("far", 1))]);
    scene.planned(&planned, "booting");
    let pod = scene.pending(&left_over);
    assert_eq!(scene.filter(&pod, &["far"]), [""; 0]);
    assert_eq!(scene.filter(&pod, &["far", "near"]), ["near"]);
}

/// One pod on `old`, with room for it on `new`.
fn moving(shape: &Arc<Shape>, fate: Fate) -> Scene {
    let mut scene = Scene::with([Site { fate, ..site("old", 2) }, site("new", 1)]);
    let pod = scene.planned(shape, "new");
    scene.bind(&pod, "old", 0);
    scene
}

#[test]
fn room_for_a_pod_that_is_slow_to_leave_does_not_expire() {
    let mut scene = moving(&shape("web", 1), Fate::Going);
    (0..3600).step_by(30).for_each(|second| drop(scene.board.sweep(at(second))));
    assert!(scene.board.is_awaited(&host("new")));
    assert_eq!(scene.pending_count(), 0);
}

#[test]
fn room_on_a_node_that_boots_outlasts_the_wait_for_a_slow_provider_and_then_expires() {
    let mut scene = Scene::with([Site { working: false, ..site("slow", 1) }]);
    scene.planned(&shape("web", 1), "slow");
    for (minutes, is_held) in [(31, true), (36, false)] {
        scene.board.sweep(at(60 * minutes));
        assert_eq!(scene.board.is_awaited(&host("slow")), is_held, "after {minutes} minutes");
    }
}

#[test]
fn a_pod_that_lands_on_a_chosen_node_gets_room_once_the_move_is_due() {
    for (fate, lacking) in [(Fate::Chosen, 0), (Fate::Due, 1)] {
        let mut scene = moving(&shape("web", 1), fate);
        let late = scene.pending(&shape("late", 1));
        scene.bind(&late, "old", 0);
        assert_eq!(scene.pending_count(), lacking);
    }
}

#[test]
fn a_successor_with_an_ephemeral_volume_of_its_own_gets_its_predecessors_room() {
    let with_volume = |claim: &str| Arc::new(Shape::new(Spec { volume_claims: vec![claim.into()], ..spec("web", 1) }));
    let mut scene = moving(&with_volume("web-1-scratch"), Fate::Going);
    scene.sweep(0..1);
    let stranger = Arc::new(Shape::new(Spec { owner: None, ..spec("other", 1) }));
    let [stranger, successor] = [stranger, with_volume("web-2-scratch")].map(|shape| scene.pending(&shape));
    assert_eq!(scene.filter(&stranger, &["new"]), [""; 0]);
    assert_eq!(scene.filter(&successor, &["new"]), ["new"]);
}
