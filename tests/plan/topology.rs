//! Rules among pods: spread, affinity and anti-affinity.

use tenon::model::keys::{CAPACITY_TYPE, HOSTNAME, NODES, PROVISIONER_NAME, SPOT, ZONE};
use tenon::model::{Effect, Host, Offering, Requirement, Requirements, Snapshot, Taint, Weighted};

use crate::cluster::{cluster, host, labels, planned, pool, standard_types};
use crate::pods::{Pods, pod_term, pods, selector};

#[test]
fn spread_evens_out_what_is_running_but_not_what_is_terminating() {
    let web = |count| pods("web", count, 1000).spread(ZONE);
    let hosts = vec![host("n1", "a", 2, [web(2)]), Host { leaving: vec![web(2).build()], ..host("n2", "b", 2, []) }];
    assert_eq!(planned(&Snapshot { hosts, ..cluster([pool("p")], [web(4)]) }).by_zone("web"), [0, 2, 2]);
}

#[test]
fn domains_of_a_pool_that_the_pod_cannot_use_do_not_count() {
    let a = pool("a").taint("a", Effect::NoSchedule).require("cell", Requirement::one_of(["0"]));
    let b = pool("b").require("cell", Requirement::one_of((1..=9).map(|cell| cell.to_string())));
    let web = pods("web", 6, 500).tolerate("a").on(PROVISIONER_NAME, &["a"]);
    let outcome = planned(&cluster([a, b], [web.spread_with("cell", |it| it.honors_taints = true)]));
    assert_eq!(outcome.in_pool("a", "web"), 6);
}

#[test]
fn a_tainted_pool_scales_from_zero_over_its_zones() {
    let web = pods("web", 6, 500).tolerate("a").on(PROVISIONER_NAME, &["a"]).spread_with(ZONE, |it| it.min_domains = 3);
    let outcome = planned(&cluster([pool("a").taint("a", Effect::NoSchedule)], [web]));
    assert_eq!(outcome.by_zone("web"), [2, 2, 2]);
}

#[test]
fn too_few_domains_hold_each_to_the_skew() {
    let web = pods("web", 5, 500).spread_with(ZONE, |it| it.min_domains = 3);
    let outcome = planned(&cluster([pool("p").zones(&["a", "b"])], [web]));
    assert_eq!(outcome.by_zone("web"), [1, 1, 0]);
    assert!(outcome.reason().ends_with("spread over topology.kubernetes.io/zone (maxSkew 1, minDomains 3)"));
}

#[test]
fn a_tainted_node_makes_a_domain_unless_taints_are_honoured() {
    let placed = |honors_taints| {
        let tainted = Host { taints: vec![Taint::new("x", Effect::NoSchedule)], ..host("n1", "c", 2, []) };
        let web = pods("web", 4, 500).spread_with(ZONE, |it| it.honors_taints = honors_taints);
        planned(&Snapshot { hosts: vec![tainted], ..cluster([pool("p").zones(&["a", "b"])], [web]) }).by_zone("web")
    };
    assert_eq!([placed(false), placed(true)], [[1, 1, 0], [2, 2, 0]]);
}

#[test]
fn a_node_for_another_pod_does_not_open_a_domain_that_would_block_a_spread() {
    let pools = || [pool("p").zones(&["b"]), pool("q").taint("q", Effect::NoSchedule).zones(&["a", "b"])];
    let (web, job) = (pods("web", 3, 500).spread(ZONE), pods("job", 1, 100).tolerate("q"));

    let free = planned(&cluster(pools(), [web.clone(), job.clone().on(PROVISIONER_NAME, &["q"])]));
    assert_eq!((free.by_zone("web"), free.by_zone("job")), ([0, 3, 0], [0, 1, 0]));

    let forced = planned(&cluster(pools(), [web, job.on(ZONE, &["a"])]));
    assert_eq!((forced.by_zone("web"), forced.unplaced("web")), ([0, 1, 0], 2));
}

#[test]
fn a_spread_counts_pods_that_do_not_have_it() {
    let tier = |pods: Pods| pods.with(|it| it.labels.extend(labels(&[("tier", "front")])));
    let web = tier(pods("web", 4, 900)).spread_with(ZONE, |it| it.selector = selector("tier", "front"));
    let outcome = planned(&cluster([pool("p")], [web, tier(pods("old", 2, 100)).on(ZONE, &["a"])]));
    assert_eq!(outcome.by_zone("web"), [0, 2, 2]);
}

#[test]
fn spread_holds_over_two_keys_at_once() {
    let mut types = standard_types();
    for it in &mut types {
        let spot = it.offerings.iter().map(|it| Offering { capacity_type: SPOT.into(), ..it.clone() });
        it.offerings.extend(spot.collect::<Vec<_>>());
    }
    let outcome =
        planned(&cluster([pool("p").types(types)], [pods("web", 12, 500).spread(ZONE).spread(CAPACITY_TYPE)]));
    assert_eq!(outcome.by_zone("web"), [4, 4, 4]);
    assert_eq!(outcome.on_offerings("web", |it| it.capacity_type == SPOT), 6);
}

#[test]
fn soft_spread_by_hostname_is_worth_three_nodes_and_uses_those_that_exist() {
    let web = || [pods("web", 6, 100).rather_spread(HOSTNAME)];
    assert_eq!(planned(&cluster([pool("p")], web())).by_node("web"), [2; 3]);
    let limited = planned(&cluster([pool("p").limit(NODES, 2, 0)], web()));
    assert_eq!((limited.types().len(), limited.unplaced("web")), (2, 0));

    let names = ["n1", "n2", "n3", "n4", "n5", "n6"];
    let hosts = names.map(|name| host(name, "a", 2, [])).into();
    let outcome = planned(&Snapshot { hosts, ..cluster([pool("p")], web()) });
    assert_eq!(names.map(|name| outcome.on_host(name, "web")), [1; 6]);
}

#[test]
fn a_pod_goes_to_a_zone_that_its_follower_can_use() {
    let hosts = vec![host("spare", "b", 4, [])];
    let pending = [pods("db", 1, 1000), pods("web", 1, 500).near(ZONE, "db").on(ZONE, &["c"])];
    let outcome = planned(&Snapshot { hosts, ..cluster([pool("p")], pending) });
    assert_eq!(["db", "web"].map(|app| outcome.by_zone(app)), [[0, 0, 1]; 2]);
}

#[test]
fn a_pod_goes_to_a_node_that_holds_its_followers_too() {
    let hosts = vec![host("tight", "a", 2, [])];
    let pending = [pods("db", 1, 2000), pods("web", 2, 1000).near(HOSTNAME, "db")];
    assert_eq!(planned(&Snapshot { hosts, ..cluster([pool("p")], pending) }).types(), ["medium"]);
}

#[test]
fn a_preference_never_costs_another_pod_its_place() {
    let term = pod_term(HOSTNAME, "job");
    let web = pods("web", 1, 500).with(|it| it.preferred_anti_affinity.push(Weighted { weight: 1, term }));
    let nodes = |limit| planned(&cluster([pool("p").limit(NODES, limit, 0)], [web.clone(), pods("job", 1, 100)]));
    assert_eq!(nodes(2).types().len(), 2);
    assert_eq!(nodes(1).0.unplaced, []);

    let wasteful = pods("wasteful", 4, 200).rather_spread(HOSTNAME);
    let outcome = planned(&cluster(
        [pool("p").limit(NODES, 3, 0)],
        [wasteful.on(ZONE, &["a"]), pods("job", 1, 100).on(ZONE, &["b"])],
    ));
    assert_eq!(outcome.0.unplaced, []);
}

#[test]
fn anti_affinity_binds_in_both_directions() {
    let hosts = vec![
        host("n1", "a", 8, [pods("db", 1, 100).away_from(ZONE, "web")]),
        host("n2", "b", 8, [pods("job", 1, 100)]),
    ];
    let web = pods("web", 2, 100).away_from(ZONE, "job");
    assert_eq!(planned(&Snapshot { hosts, ..cluster([pool("p")], [web]) }).by_zone("web"), [0, 0, 2]);
}

#[test]
fn a_term_reaches_other_namespaces_only_by_selecting_them() {
    let on_host = |namespace_selector| {
        let db = pods("db", 1, 100).with(|it| it.namespace = "data".into());
        let web = pods("web", 1, 100)
            .away_from(HOSTNAME, "db")
            .with(|it| it.anti_affinity[0].namespace_selector = namespace_selector);
        planned(&Snapshot { hosts: vec![host("n1", "a", 8, [db])], ..cluster([pool("p")], [web]) }).on_host("n1", "web")
    };
    assert_eq!([on_host(None), on_host(Some(Requirements::default()))], [1, 0]);
}

#[test]
fn pods_that_want_one_another_are_planned_together() {
    let cache = pods("cache", 3, 200).away_from(HOSTNAME, "cache");
    let web = pods("web", 3, 1500).away_from(HOSTNAME, "web").near(HOSTNAME, "cache");
    let outcome = planned(&cluster([pool("p")], [web, cache, pods("job", 40, 1000)]));
    assert_eq!((outcome.by_node("web"), outcome.0.unplaced.len()), (vec![1, 1, 1], 0));
}

#[test]
fn a_group_that_must_share_a_node_does_not_start_where_only_some_fit() {
    let snapshot = cluster([pool("p")], [pods("ring", 4, 1000).near(HOSTNAME, "ring")]);
    assert_eq!(planned(&Snapshot { hosts: vec![host("n1", "a", 2, [])], ..snapshot }).by_node("ring"), [4]);
}

#[test]
fn affinity_to_a_daemon_is_met_by_a_node_that_runs_it() {
    let daemons = vec![pods("agent", 1, 100).on(ZONE, &["c"]).daemon()];
    let snapshot = cluster([pool("p")], [pods("web", 2, 100).near(HOSTNAME, "agent")]);
    assert_eq!(planned(&Snapshot { daemons, ..snapshot }).by_zone("web"), [0, 0, 2]);
}

#[test]
fn a_soft_spread_over_several_workloads_uses_the_nodes_that_exist() {
    let (apps, names) = (["a", "b", "c", "d", "e", "f"], ["n1", "n2", "n3"]);
    let sharing = |app| {
        let spread =
            pods(app, 1, 100).spread_with(HOSTNAME, |it| (it.required, it.selector) = (false, selector("tier", "x")));
        spread.with(|spec| drop(spec.labels.insert("tier".into(), "x".into())))
    };
    let hosts = names.map(|name| host(name, "a", 8, [])).into();
    let outcome = planned(&Snapshot { hosts, ..cluster([pool("p")], apps.map(sharing)) });
    assert_eq!(names.map(|name| apps.iter().map(|app| outcome.on_host(name, app)).sum::<u32>()), [2; 3]);
}

#[test]
fn every_pod_is_placed_that_can_follow_another() {
    let (web, side) = (|count| pods("web", count, 1000), |count, key| pods("side", count, 900).near(key, "web"));
    let cases = [
        ("a chain of nodes", vec![web(1), side(1, HOSTNAME), pods("last", 1, 800).near(HOSTNAME, "side")]),
        ("a chain of zones", vec![web(1), side(1, ZONE), pods("last", 1, 800).near(ZONE, "side").on(ZONE, &["c"])]),
        ("one to a node", vec![web(3), side(3, HOSTNAME).away_from(HOSTNAME, "side")]),
        ("one to a zone", vec![web(3), side(3, ZONE).away_from(ZONE, "side")]),
        ("spread over zones", vec![web(3), side(6, ZONE).spread(ZONE)]),
    ];
    for (name, pending) in cases {
        let hosts = vec![host("spare", "b", 2, []), host("tiny", "a", 0, []), host("tinier", "c", 0, [])];
        assert_eq!(planned(&Snapshot { hosts, ..cluster([pool("p")], pending) }).0.unplaced, [], "{name}");
    }
}

#[test]
fn a_group_that_no_node_holds_gets_the_largest() {
    let group = [pods("web", 20, 1000).near(HOSTNAME, "web")];
    let outcome = planned(&Snapshot { hosts: vec![host("tiny", "a", 1, [])], ..cluster([pool("p")], group) });
    assert_eq!(outcome.by_node("web"), [16]);
}

#[test]
fn a_pod_on_a_node_without_the_topology_key_does_not_keep_its_group_from_starting() {
    let racked = || pool("p").require("rack", Requirement::one_of(["1"]));
    let hosts = || vec![host("rackless", "a", 1, [pods("web", 1, 1000)])];
    let unplaced = |web: Pods| planned(&Snapshot { hosts: hosts(), ..cluster([racked()], [web]) }).unplaced("web");
    let web = || pods("web", 2, 1000).near("rack", "web");
    assert_eq!([unplaced(web()), unplaced(web().near(ZONE, "web"))], [0, 2]);
}
