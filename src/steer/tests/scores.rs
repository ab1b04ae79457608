//! What `prioritize` makes of each node.

use super::*;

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

fn select<'a>(fixture: &mut Fixture, pod: &Pod, offered: &[&'a str]) -> Vec<&'a str> {
    let pod = &Pod { scheduling: Scheduling::Queued, ..pod.clone() };
    let mut verdict = fixture.ask(pod, offered, 0);
    Extender::select(&mut fixture.reservations, &Objective::default(), pod, &mut verdict);
    verdict.passed
}

#[test]
fn a_deletion_candidate_gets_a_pod_only_if_no_other_node_is_offered() {
    let mut fixture =
        Fixture::with([node("empty", 8), ExpectedNode { is_deletion_candidate: true, ..node("going", 8) }]);
    let (resident, pod) = (fixture.pending(&shape("other", 6)), fixture.pending(&shape("web", 1)));
    fixture.bind(&resident, "going", 0);
    assert_eq!(select(&mut fixture, &pod, &["going", "empty"]), ["empty"]);
    assert_eq!(select(&mut fixture, &pod, &["going"]), ["going"]);
}

#[test]
fn select_spreads_a_burst_before_any_binding_shows_and_leaves_preferences_to_the_scheduler() {
    let (offered, web) = (["a", "b", "c"], shape("web", 1));
    for is_deletion_candidate in [false, true] {
        let mut fixture = Fixture::with(offered.map(|name| ExpectedNode { is_deletion_candidate, ..node(name, 8) }));
        let burst = [(); 6].map(|()| fixture.pending(&web));
        let chosen = burst.each_ref().map(|pod| select(&mut fixture, pod, &offered)).concat();
        assert_eq!(chosen, ["c", "c", "b", "b", "a", "a"]);
        let choosy = fixture.pending(&spread_over_zones("choosy"));
        assert_eq!(select(&mut fixture, &choosy, &offered), offered);
    }
}

#[test]
fn a_pod_that_another_extender_may_have_refused_keeps_all_of_its_nodes() {
    let mut fixture = Fixture::with([node("a", 8), node("b", 8)]);
    let unschedulable = fixture.pending(&shape("web", 1));
    let mut verdict = fixture.ask(&unschedulable, &["a", "b"], 0);
    Extender::select(&mut fixture.reservations, &Objective::default(), &unschedulable, &mut verdict);
    assert_eq!(verdict.passed, ["a", "b"]);
}
