//! How cheap plans are.

use std::collections::BTreeMap;

use fastrand::Rng;
use tenon::model::keys::{CPU, MEMORY};
use tenon::model::{CpuCredits, Price, Snapshot};

use crate::cluster::{cluster, instance_type, planned, pool};
use crate::pods::{Pods, pods};

/// Cuts whole nodes into pods, so that the least possible cost is known.
fn jigsaw(seed: u64, nodes: usize, grain: i64) -> (Vec<Pods>, Price) {
    let mut rng = Rng::with_seed(seed);
    let mut sizes = BTreeMap::<i64, u32>::new();
    for _ in 0..nodes {
        let mut left = 16_000 / grain;
        while left > 0 {
            let size = rng.i64(1..=9000 / grain).min(left);
            *sizes.entry(size * grain).or_default() += 1;
            left -= size;
        }
    }
    let apps = sizes.into_iter().map(|(size, count)| pods(&format!("app-{size}"), count, size));
    (apps.collect(), Price(nodes as u64 * 1_000_000))
}

#[test]
fn plans_come_close_to_a_known_optimum() {
    let types =
        [instance_type("half", 8, 32, 0.55), instance_type("whole", 16, 64, 1.0), instance_type("dear", 64, 256, 6.0)];
    // A few sizes, and then more sizes than the linear program has rows for.
    for (seed, nodes, grain) in [(1, 40, 500), (2, 100, 10)] {
        let (apps, optimum) = jigsaw(seed, nodes, grain);
        let price = planned(&cluster([pool("p").types(types.clone())], apps)).0.price();
        assert!(price.0 * 100 <= optimum.0 * 102, "{price} against {optimum}");
    }
}

#[test]
fn pods_of_opposite_proportions_share_a_balanced_node() {
    let types =
        [instance_type("cpu", 8, 8, 0.30), instance_type("memory", 2, 32, 0.30), instance_type("both", 8, 32, 0.40)];
    let pending = [pods("solver", 4, 7000).request(MEMORY, 4 << 30), pods("cache", 4, 1000).request(MEMORY, 28 << 30)];
    assert_eq!(planned(&cluster([pool("p").types(types)], pending)).types(), ["both"; 4]);
}

#[test]
fn machines_that_cost_nothing_are_still_not_wasted() {
    let types = [instance_type("small", 2, 8, 0.0), instance_type("large", 16, 64, 0.0)];
    assert_eq!(planned(&cluster([pool("p").types(types.clone())], [pods("web", 32, 1000)])).types(), ["large"; 2]);
    assert_eq!(planned(&cluster([pool("p").types(types)], [pods("web", 1, 1000)])).types(), ["small"]);
}

#[test]
fn of_two_plans_that_cost_the_same_the_one_with_fewer_nodes_wins() {
    let types = [instance_type("half", 2, 8, 0.5), instance_type("whole", 4, 16, 1.0)];
    let outcome = planned(&cluster([pool("p").types(types)], [pods("a", 1, 2000), pods("b", 1, 2000)]));
    assert_eq!(outcome.types(), ["whole"]);
}

#[test]
fn the_users_and_the_providers_cost_for_each_node_buy_fewer_nodes() {
    let types = |own: u64, providers: u64| {
        let mut types = [instance_type("half", 2, 8, 0.45), instance_type("whole", 4, 16, 1.0)];
        types.iter_mut().for_each(|it| it.extra_costs.per_node = Price(providers));
        let mut snapshot = cluster([pool("p").types(types)], [pods("a", 1, 2000), pods("b", 1, 2000)]);
        snapshot.policy.objective.node_cost = Price(own);
        planned(&snapshot).types().join(" ")
    };
    assert_eq!([types(60_000, 0), types(0, 60_000), types(60_000, 60_000)], ["half half", "half half", "whole"]);
}

#[test]
fn a_burstable_type_is_bought_only_for_pods_that_use_few_credits() {
    let mut burstable = instance_type("burstable", 2, 8, 0.08);
    burstable.extra_costs.cpu_credits = Some(CpuCredits { baseline: 600, price: Price(50_000) });
    let types = [burstable, instance_type("steady", 2, 8, 0.10)];
    let launch = |millicores| {
        let outcome = planned(&cluster([pool("p").types(types.clone())], [pods("web", 1, millicores)]));
        (outcome.types().join(" "), outcome.0.cost().0)
    };
    let expected = [("burstable", 80_000), ("burstable", 90_000), ("steady", 100_000)];
    assert_eq!([500, 800, 1900].map(launch), expected.map(|(name, cost)| (name.to_owned(), cost)));
}

#[test]
fn a_scheduler_that_will_not_follow_the_plan_gets_slack_unless_its_pods_are_all_alike() {
    let fullest = |pending: Vec<Pods>, unsteered: &str| {
        let snapshot = Snapshot { unsteered: [unsteered.into()].into(), ..cluster([pool("p")], pending) };
        planned(&snapshot).0.launches.iter().map(|it| it.requests.cpu * 100 / it.allocatable.cpu).max().unwrap()
    };
    let mixed = || vec![pods("large", 32, 1000), pods("small", 160, 200)];
    assert_eq!(fullest(mixed(), "another-scheduler"), 100);
    assert!((90..=96).contains(&fullest(mixed(), "default-scheduler")));
    assert_eq!(fullest(vec![pods("small", 320, 200)], "default-scheduler"), 100);
}

#[test]
fn a_limit_with_little_to_spare_leaves_no_pod_out() {
    let types = [instance_type("half", 8, 32, 0.55), instance_type("whole", 16, 64, 1.0)];
    let (apps, optimum) = jigsaw(1, 40, 500);
    let outcome = planned(&cluster([pool("p").types(types).limit(CPU, 41 * 16_000, 0)], apps));
    assert_eq!(outcome.0.unplaced, []);
    assert!(outcome.0.price().0 * 100 <= optimum.0 * 104, "{} against {optimum}", outcome.0.price());
}

#[test]
fn a_dearer_type_is_bought_if_only_that_keeps_within_a_limit() {
    let types = [instance_type("cheap", 8, 8, 0.2), instance_type("roomy", 2, 8, 0.3)];
    let hungry = [pods("cache", 6, 1000).request(MEMORY, 8 << 30)];
    assert_eq!(planned(&cluster([pool("p").types(types).limit(CPU, 12_000, 0)], hungry)).types(), ["roomy"; 6]);
}
