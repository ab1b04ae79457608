//! Weights, limits, labels and candidates.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon::model::keys::{CAPACITY_TYPE, CPU, HOSTNAME, NO_ZONE, NODES, ON_DEMAND, RESERVED, SPOT, ZONE};
use tenon::model::{Effect, InstanceType, Offering, Price, Requirement, Shortages, Snapshot};

use crate::cluster::{cluster, instance_type, planned, pool, with_tainted_spot};
use crate::pods::pods;

#[test]
fn weight_beats_price_until_the_heavier_pool_is_full() {
    let heavy = pool("heavy").weight(10).types([instance_type("dear", 4, 16, 9.0)]).limit(CPU, 12_000, 4000);
    let outcome = planned(&cluster([pool("light"), heavy], [pods("web", 10, 1000)]));
    assert_eq!(["heavy", "light"].map(|pool| outcome.in_pool(pool, "web")), [8, 2]);
}

#[test]
fn among_equal_weights_the_cheaper_pool_is_used_as_far_as_its_limit_goes() {
    let cheap = pool("cheap").types([instance_type("cheap", 4, 16, 0.01)]).limit(NODES, 2, 0);
    let outcome = planned(&cluster([pool("any"), cheap], [pods("web", 24, 1000)]));
    assert_eq!(["cheap", "any"].map(|pool| outcome.in_pool(pool, "web")), [8, 16]);
}

#[test]
fn a_pool_that_is_out_of_capacity_gives_way() {
    let only = instance_type("scarce", 4, 16, 0.1);
    let exhausted: Shortages = only.offerings.iter().map(|it| (only.offering_id(it), "over quota".into())).collect();
    let heavy = || pool("heavy").weight(100).types([only.clone()]);
    let plan =
        |pools: Vec<_>| planned(&Snapshot { exhausted: exhausted.clone(), ..cluster(pools, [pods("web", 1, 500)]) });
    assert_eq!(plan(vec![heavy(), pool("light").weight(10)]).in_pool("light", "web"), 1);
    assert_eq!(
        plan(vec![heavy()]).reason(),
        "pool heavy: every offering that suits it is out of capacity (over quota)"
    );
}

#[test]
fn an_offering_with_a_taint_of_its_own_is_only_for_pods_that_tolerate_it() {
    let mixed = || pool("p").types([with_tainted_spot(instance_type("only", 4, 16, 0.3))]);
    let capacity_types = |pods| {
        let launch = planned(&cluster([mixed()], [pods])).0.launches.remove(0);
        launch.candidates.into_iter().map(|it| it.capacity_type).collect::<BTreeSet<_>>()
    };
    assert_eq!(capacity_types(pods("web", 1, 500)), [ON_DEMAND.into()].into());
    assert_eq!(capacity_types(pods("batch", 1, 500).tolerate("spot")), [SPOT.into()].into());

    let only_spot = mixed().require(CAPACITY_TYPE, Requirement::one_of([SPOT]));
    let outcome = planned(&cluster([only_spot], [pods("web", 1, 500)]));
    assert!(outcome.reason().starts_with("pool p: it does not tolerate the taint spot:NoSchedule, which the provider"));
}

#[test]
fn the_providers_limit_on_instances_spans_the_pools_and_counts_every_claim() {
    for (claims, launched) in [(0, 3), (2, 1), (3, 0)] {
        let web = pods("web", 5, 100).away_from(HOSTNAME, "web");
        let mut snapshot = cluster([pool("a"), pool("b")], [web]);
        snapshot.pools.iter_mut().for_each(|state| Arc::make_mut(&mut state.catalog).most_instances = Some(3));
        snapshot.usage.set(NODES, claims);
        let outcome = planned(&snapshot);
        assert_eq!(outcome.types().len(), launched);
        assert!(outcome.reason().starts_with("pool a: a node for it would exceed the provider's limit of 3 nodes"));
    }
}

#[test]
fn a_soft_taint_sends_pods_elsewhere_if_there_is_anywhere_else() {
    let reluctant = || pool("reluctant").weight(10).taint("x", Effect::PreferNoSchedule);
    assert_eq!(planned(&cluster([reluctant(), pool("p")], [pods("web", 1, 500)])).in_pool("p", "web"), 1);
    assert_eq!(planned(&cluster([reluctant()], [pods("web", 1, 500)])).in_pool("reluctant", "web"), 1);
}

#[test]
fn a_node_limit_counts_claims_in_flight_and_is_named_the_same_each_time() {
    for (in_flight, launched) in [(0, 3), (2, 1), (3, 0), (4, 0)] {
        let web = pods("web", 5, 100).away_from(HOSTNAME, "web");
        let outcome = planned(&cluster([pool("p").limit(NODES, 3, in_flight)], [web]));
        assert_eq!(outcome.types().len(), launched);
        assert_eq!(outcome.reason(), "pool p: a node for it would exceed the limit of 3 nodes");
    }
}

#[test]
fn higher_priority_is_served_first_when_a_limit_binds() {
    let pending =
        [pods("batch", 4, 2000), pods("urgent", 6, 1000).priority(10), pods("hopeless", 1, 99_000).priority(20)];
    let outcome = planned(&cluster([pool("p").limit(CPU, 8000, 0)], pending));
    assert_eq!(["urgent", "batch"].map(|app| outcome.unplaced(app)), [0, 3]);
}

#[test]
fn a_label_that_the_pool_leaves_open_is_set_as_pods_ask() {
    let open = pool("p").require("team", Requirement::exists()).require("rank", Requirement::at_least(3));
    let outcome = planned(&cluster(
        [open],
        [pods("x", 1, 100).on("team", &["x"]), pods("y", 1, 100).on("team", &["y"]), pods("any", 1, 100)],
    ));
    let labels: BTreeSet<_> =
        outcome.0.launches.iter().map(|it| (it.labels["team"].as_str(), it.labels["rank"].as_str())).collect();
    assert_eq!((labels, outcome.types().len()), ([("x", "3"), ("y", "3")].into(), 2));
}

fn many_types(step: f64) -> Vec<InstanceType> {
    (0..40).map(|index| instance_type(&format!("t{index:02}"), 4, 16, 1.0 + step * f64::from(index))).collect()
}

#[test]
fn candidates_come_cheapest_first_and_keep_the_zone() {
    let outcome = planned(&cluster([pool("p").types(many_types(0.25))], [pods("web", 1, 500).on(ZONE, &["b"])]));
    let candidates = outcome.0.launches[0].candidates.iter().map(ToString::to_string).collect::<Vec<_>>();
    assert_eq!(candidates, ["t00", "t01", "t02", "t03", "t04"].map(|it| format!("on-demand {it} in b")));

    let outcome = planned(&cluster([pool("p").types(many_types(0.01))], [pods("web", 1, 500)]));
    assert_eq!(outcome.0.launches[0].candidates.len(), 60);
}

#[test]
fn a_spot_launch_gets_enough_types_to_choose_from() {
    let mut types = many_types(0.2);
    types.iter_mut().flat_map(|it| &mut it.offerings).for_each(|it| it.capacity_type = SPOT.into());
    let outcome = planned(&cluster([pool("p").types(types)], [pods("web", 1, 500)]));
    assert_eq!(outcome.0.launches[0].candidates.iter().map(|it| &it.instance_type).collect::<BTreeSet<_>>().len(), 15);
}

#[test]
fn nodes_that_could_go_anywhere_go_to_different_zones() {
    assert_eq!(planned(&cluster([pool("p")], [pods("web", 6, 16_000)])).by_zone("web"), [2, 2, 2]);
}

/// With a reservation of three machines in its first zone.
fn reserved(mut it: InstanceType) -> InstanceType {
    let first = it.offerings[0].clone();
    it.offerings.push(Offering { capacity_type: RESERVED.into(), price: Price(0), count: Some(3), ..first });
    it
}

#[test]
fn a_count_spans_the_pools_and_counts_the_claims_in_flight() {
    let only = reserved(instance_type("only", 4, 16, 0.3));
    let id = only.offering_id(only.offerings.last().unwrap());
    for (in_flight, expected) in [(0, 3), (2, 1), (3, 0), (4, 0)] {
        let pools = ["a", "b"].map(|name| pool(name).types([only.clone()]));
        let offering_usage = [(id.clone(), in_flight)].into();
        let plan = planned(&Snapshot { offering_usage, ..cluster(pools, [pods("web", 6, 3000)]) }).0;
        let may_take_one = plan.launches.iter().filter(|launch| launch.candidates.contains(&id)).collect::<Vec<_>>();
        assert_eq!((plan.launches.len(), may_take_one.len()), (6, expected), "with {in_flight} in flight");
        assert!(may_take_one.iter().all(|launch| launch.candidates[0] == id));
    }
}

#[test]
fn a_pool_of_reserved_machines_alone_stops_at_their_count() {
    let types = [reserved(instance_type("only", 4, 16, 0.3))];
    let only_reserved = pool("p").types(types).require(CAPACITY_TYPE, Requirement::one_of([RESERVED]));
    let outcome = planned(&cluster([only_reserved], [pods("web", 5, 3000)]));
    assert_eq!((outcome.in_pool("p", "web"), outcome.unplaced("web")), (3, 2));
}

#[test]
fn no_spot_candidate_costs_more_than_the_cheapest_on_demand() {
    let types =
        [instance_type("plain", 4, 16, 0.2), instance_type("near", 4, 16, 0.3), instance_type("metal", 96, 384, 5.0)];
    let types = types.map(with_tainted_spot).map(|mut it| {
        it.offerings.iter_mut().for_each(|offering| offering.taints.clear());
        it
    });
    let launch = planned(&cluster([pool("p").types(types)], [pods("web", 1, 500)])).0.launches.remove(0);
    let spot = launch.candidates.iter().filter(|it| it.capacity_type == SPOT).map(|it| it.instance_type.as_str());
    assert_eq!(spot.collect::<BTreeSet<_>>(), ["near", "plain"].into());
}

#[test]
fn a_node_in_no_zone_is_a_last_resort_and_no_further_zone_to_spread_over() {
    let mut only = instance_type("only", 4, 16, 0.3);
    let zonal: Shortages = only.offerings.iter().map(|it| (only.offering_id(it), "none left".into())).collect();
    only.offerings.push(Offering { zone: NO_ZONE.into(), ..only.offerings[0].clone() });
    let in_no_zone = |exhausted: Shortages, web| {
        let snapshot = Snapshot { exhausted, ..cluster([pool("p").types([only.clone()])], [web]) };
        planned(&snapshot).on_offerings("web", |it| it.zone == NO_ZONE)
    };
    let web = || pods("web", 8, 3000);
    assert_eq!(in_no_zone(Shortages::new(), web()), 0);
    assert_eq!(in_no_zone(Shortages::new(), web().spread(ZONE)), 0);
    assert_eq!(in_no_zone(Shortages::new(), web().on(ZONE, &[NO_ZONE])), 8);
    assert_eq!(in_no_zone(zonal, web()), 8);
}
