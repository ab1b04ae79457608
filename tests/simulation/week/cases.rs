//! Short stretches of a load that moves, each for one thing that Tenon does about it.

use fastrand::Rng;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;

use crate::day::Day;
use crate::script::{Event, MIDNIGHT, Script, Setup};
use crate::world::workloads::{App, Controller};
use crate::world::{World, nodes};
use crate::{mins, promises, secs};

const STEERING_OFF: &[(&str, &str)] = &[("tenon.sh/steer-scale-down", "false")];

fn web(wanted: usize) -> App {
    App { wanted, ..App::new("web", Controller::Deployment, wanted, 1900, 1024, secs(5)) }
}

/// The app has these replicas one after another, from the fifth minute on and two minutes apart.
fn stepping(setup: Setup, app: App, replicas: impl IntoIterator<Item = usize>, more: &[(i64, Event)]) -> Day {
    let steps = (5..).step_by(2).zip(replicas).map(|(minute, replicas)| (minute, Event::Scale { app: 0, replicas }));
    let events = steps.chain(more.iter().copied()).map(|(minute, event)| (MIDNIGHT + mins(minute), event)).collect();
    let setup = Setup { has_strangers: false, budget: "100%", ..setup };
    Day::new(Script { seed: 0, end: MIDNIGHT + mins(600), rng: Rng::with_seed(0), setup, apps: vec![app], events })
}

/// From 40 replicas on 10 nodes down to 16, in the 27th minute.
fn falling(setup: Setup, app: App, more: &[(i64, Event)]) -> Day {
    stepping(setup, app, (16..40).step_by(2).rev(), more)
}

fn with_cost(world: &World) -> usize {
    world.api.pods.values().filter(|pod| pod.is_live() && pod.seen.deletion_cost.tenons().is_some()).count()
}

#[test]
fn a_falling_load_empties_its_nodes_by_itself_and_the_marks_go_once_it_stands_still() {
    let evictions = [&[][..], STEERING_OFF].map(|pool_annotations| {
        let mut day = falling(Setup { pool_annotations, ..Setup::CALM }, web(40), &[]);
        let (world, tally) = day.until(mins(12));
        assert_eq!(promises::marked(world).is_some(), pool_annotations.is_empty());
        let before = tally.evictions;
        let (_, tally) = day.until(mins(29));
        assert!(tally.marks < 60, "{tally:?}");
        let while_falling = tally.evictions - before;
        let (world, _) = day.until(mins(45));
        let cpus: i64 = world.cloud.machines.values().map(|machine| machine.capacity.cpu / 1000).sum();
        assert_eq!((promises::marked(world), cpus), (None, 32));
        while_falling
    });
    assert!(evictions[0] * 2 < evictions[1], "{evictions:?}");
}

/// A new leader would read the mark as a sign that the load still moves.
#[test]
fn a_node_whose_drain_is_held_loses_its_mark_once_the_load_stands_still() {
    let mut day = falling(Setup::CALM, App { is_protected: true, ..web(40) }, &[(26, Event::DeleteNode); 30]);
    let (world, _) = day.until(mins(28));
    let is_held = |node: &&Node| node.metadata.deletion_timestamp.is_some();
    assert!(world.api.nodes.values().filter(is_held).any(nodes::has_soft_taint));
    let (world, _) = day.until(mins(50));
    assert!(world.api.nodes.values().filter(is_held).count() > 0);
    assert_eq!(promises::marked(world), None);
}

#[test]
fn a_workload_that_has_deletion_costs_of_its_own_gets_none() {
    let mut day = falling(Setup::CALM, App { sets_deletion_costs: true, ..web(40) }, &[]);
    let (world, _) = day.until(mins(16));
    assert!(world.api.nodes.values().any(nodes::has_soft_taint));
    assert_eq!(with_cost(world), 0);
}

#[test]
fn a_steered_scale_down_keeps_a_hard_spread() {
    let mut day = falling(Setup::CALM, App { is_spread: true, ..web(40) }, &[]);
    let mut skew_at = |minute| {
        let (world, _) = day.until(mins(minute));
        assert!(with_cost(world) > 0);
        let nodes = world.api.pods.values().filter(|pod| pod.is_live()).filter_map(|pod| pod.node());
        let (least, most) =
            nodes.counts_by(|node| world.cloud.machines[node].zone).into_values().minmax().into_option().unwrap();
        most - least
    };
    assert!([20, 24, 28].into_iter().all(|minute| skew_at(minute) <= 1));
}

#[test]
fn a_new_leader_goes_on_steering_a_scale_down() {
    let up = (28..=40).step_by(4);
    let mut day = stepping(Setup::CALM, web(24), up.chain((20..40).step_by(2).rev()), &[(20, Event::RestartBoth)]);
    let (world, _) = day.until(mins(20) + secs(50));
    assert!(with_cost(world) > 0 && world.api.nodes.values().any(nodes::has_soft_taint));
}

#[test]
fn a_pod_is_not_moved_again_soon_after_a_small_change() {
    let halves = App { millicpus: 950, ..web(64) };
    let mut day = stepping(Setup::CALM, halves, [52], &[(15, Event::Scale { app: 0, replicas: 46 })]);
    let (world, tally) = day.until(mins(14));
    let (moved_since, evictions) = (MIDNIGHT + mins(5), tally.evictions);
    let successor = world.api.pods.values().find(|pod| pod.created_at > moved_since).unwrap();
    let node = successor.node().unwrap().clone();
    assert!(evictions > 0);
    day.until(mins(30));
    let why = day.explain(&node);
    assert!(why.contains("is not moved again so soon"), "{why}");
    day.until(mins(70));
    let why = day.explain(&node);
    assert!(!why.contains("is not moved again so soon"), "{why}");
}
