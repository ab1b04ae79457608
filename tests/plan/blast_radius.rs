//! How plans keep the replicas of a workload apart, and what they spend on that.

use tenon::model::keys::{HOSTNAME, ZONE};
use tenon::model::{Price, Snapshot};

use crate::cluster::{Outcome, cluster, host, instance_type, planned, pool};
use crate::pods::pods;

fn with_premium(percent: u32, mut snapshot: Snapshot) -> Outcome {
    snapshot.policy.objective.spread_premium = percent * 100;
    planned(&snapshot)
}

/// Two replicas fit one `whole` node, or a `half` each.
fn pair(half_price: f64) -> Snapshot {
    let types = [instance_type("half", 2, 8, half_price), instance_type("whole", 4, 16, 1.0)];
    cluster([pool("p").types(types)], [pods("web", 2, 2000)])
}

#[test]
fn no_workload_sits_on_one_node_or_in_one_zone_when_parting_it_is_free() {
    let apps = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let outcome = with_premium(0, cluster([pool("p")], apps.map(|app| pods(app, 2, 2000))));
    assert_eq!(outcome.types(), ["large"; 2]);
    assert!(apps.iter().all(|app| outcome.by_node(app) == [1, 1] && !outcome.by_zone(app).contains(&2)));
}

#[test]
fn parting_replicas_may_cost_the_spread_premium_and_no_more() {
    for (percent, half_price, nodes) in [(3, 0.514, 2), (3, 0.516, 1), (10, 0.54, 2), (0, 0.5, 2), (0, 0.501, 1)] {
        assert_eq!(with_premium(percent, pair(half_price)).types().len(), nodes, "{percent}% at {half_price}");
    }
}

#[test]
fn a_plan_states_its_premium() {
    let premium: Price = planned(&pair(0.51)).0.launches.iter().map(|launch| launch.spread_premium).sum();
    assert_eq!(premium, Price(20_000));
}

#[test]
fn the_premium_is_for_the_pool_in_total() {
    for (left, half_price, nodes) in [(100_000, 0.55, 2), (-20_000, 0.51, 1)] {
        let mut snapshot = pair(half_price);
        snapshot.pools[0].spread_budget_left = left;
        assert_eq!(planned(&snapshot).types().len(), nodes, "with {left} left");
    }
}

#[test]
fn no_node_holds_over_a_third_of_a_large_workload_and_no_zone_over_half() {
    let types = [instance_type("medium", 4, 16, 0.2), instance_type("huge", 64, 256, 3.15)];
    let outcome = planned(&cluster([pool("p").types(types)], [pods("web", 64, 1000)]));
    assert!(outcome.by_node("web").iter().all(|count| *count <= 21), "{:?}", outcome.by_node("web"));
    assert!(outcome.by_zone("web").iter().all(|count| *count <= 32), "{:?}", outcome.by_zone("web"));
}

#[test]
fn a_workload_that_grows_gets_its_next_node_in_a_zone_that_it_lacks() {
    let web = || pods("web", 1, 2000);
    for (taken, expected) in [(["a", "b"], [0, 0, 1]), (["c", "a"], [0, 1, 0])] {
        let hosts = taken.map(|zone| host(zone, zone, 2, [web()])).into();
        let outcome = planned(&Snapshot { hosts, ..cluster([pool("p")], [web()]) });
        assert_eq!(outcome.by_zone("web"), expected);
    }
}

#[test]
fn the_pods_of_a_job_are_not_parted() {
    let job = pods("job", 2, 2000).with(|spec| spec.owner.as_mut().unwrap().kind = "Job".into());
    assert_eq!(planned(&Snapshot { pending: vec![job.build()], ..pair(0.501) }).types(), ["whole"]);
}

#[test]
fn a_workload_that_is_dear_to_part_does_not_keep_the_others_whole() {
    let types = [instance_type("only", 8, 64, 1.0)];
    let pinned = pods("pinned", 2, 4000).on(ZONE, &["a"]);
    let others = ["web", "api"].map(|app| pods(app, 2, 4000).on(ZONE, &["b"]));
    let outcome = planned(&cluster([pool("p").types(types)], others.into_iter().chain([pinned])));
    assert_eq!(["pinned", "web", "api"].map(|app| outcome.by_node(app)), [vec![2], vec![1, 1], vec![1, 1]]);
}

#[test]
fn a_pod_that_wants_to_be_beside_one_replica_does_not_keep_them_all_together() {
    let (names, pending) = (["n1", "n2", "n3"], [pods("web", 9, 100), pods("side", 1, 10).near(HOSTNAME, "web")]);
    let hosts = names.map(|name| host(name, name, 8, [])).into();
    let outcome = planned(&Snapshot { hosts, ..cluster([pool("p")], pending) });
    assert!(names.iter().all(|name| (2..=4).contains(&outcome.on_host(name, "web"))), "{:#?}", outcome.0);
}
