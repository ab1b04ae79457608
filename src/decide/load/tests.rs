use std::sync::Arc;

use jiff::SignedDuration;

use super::*;
use crate::model::fixtures::replica;
use crate::model::{PodSet, Replicas, Shape};
use crate::store::{Event, Kind, PodOwner};

/// The same load is run at both, to show that no rule depends on the clock.
const STEPS: [SignedDuration; 2] = [SignedDuration::from_secs(10), SignedDuration::from_mins(20)];

fn at(step: SignedDuration, steps: i32) -> Timestamp {
    Timestamp::UNIX_EPOCH + step * steps
}

/// One pool, whose one workload has had these numbers of pods, one step apart.
fn loads(step: SignedDuration, counts: &[u32]) -> Loads {
    let (shape, mut history) = (Arc::new(Shape::new(replica("web", 1, 1000, 1024))), History::default());
    for (nth, count) in (0..).zip(counts) {
        history.changes.note([(0, PodSet { shape: shape.clone(), count: *count })].into(), at(step, nth));
    }
    Loads([(PoolId::default(), history.into())].into())
}

#[test]
fn a_load_moves_once_it_has_changed_three_times_by_more_than_noise() {
    let cases: [(&str, &[u32], &str); 6] = [
        ("steady", &[100; 6], "still"),
        ("up and down", &[100, 200, 80, 80], "still"),
        ("noise", &[100, 101, 100, 101, 100, 101, 100], "still"),
        ("noise that adds up", &[100, 99, 98, 97, 96, 95, 94], "moves"),
        ("falling", &[100, 95, 90, 85], "moves"),
        ("rising", &[100, 105, 110, 115], "rises"),
    ];
    for (step, (name, counts, expected)) in STEPS.into_iter().cartesian_product(cases) {
        let outlook = loads(step, counts).outlook(&PoolId::default(), at(step, counts.len() as i32 - 1));
        let found = outlook.map_or("still", |it| if it.fills_room_in.is_some() { "rises" } else { "moves" });
        assert_eq!(found, expected, "{name}, every {step:#}");
    }
}

#[test]
fn a_load_stands_still_after_twice_its_longest_quiet() {
    for step in STEPS {
        let loads = loads(step, &[100, 90, 81, 81, 81, 73]);
        let turnover = |steps| {
            loads.outlook(&PoolId::default(), at(step, steps)).map(|it| it.turnover.div_duration_f64(step).round())
        };
        assert_eq!([5, 10, 11].map(turnover), [Some(20.0), Some(45.0), None], "every {step:#}");
    }
}

#[test]
fn the_drains_that_follow_a_standstill_do_not_make_the_load_move_again() {
    let (step, pool, shape) = (STEPS[1], PoolId::default(), Arc::new(Shape::new(replica("web", 1, 1000, 1024))));
    for (is_draining, moves) in [(true, false), (false, true)] {
        let (mut loads, now) = (loads(step, &[100, 90, 81, 73]), at(step, 10));
        let pods = [(0, PodSet { shape: shape.clone(), count: 70 })].into();
        loads.0.get_mut(&pool).unwrap().note(Sample { pods, is_draining, ..Sample::default() }, now);
        assert_eq!(loads.outlook(&pool, now).is_some(), moves);
    }
}

#[test]
fn savings_count_as_short_once_most_of_them_have_been_bought_back() {
    let (mut savings, minute) = (Savings::default(), SignedDuration::from_mins(1));
    let mut save = |start: i32, is_bought_back: bool| {
        savings.note_cost(Price(1000 - 10 * start as u64), at(minute, start));
        savings.note_move(Price(100), at(minute, start));
        savings.note_cost(Price(if is_bought_back { 960 } else { 900 } - 10 * start as u64), at(minute, start + 2));
        savings.held_for(minute * 100, at(minute, start + 2))
    };
    let held = [(0, true), (10, true), (20, false), (30, false), (40, false)]
        .map(|(start, is_bought_back)| save(start, is_bought_back));
    assert_eq!(held, [None, None, Some(minute * 2), Some(minute * 2), None]);
}

#[test]
fn a_slow_drain_is_forgotten() {
    let (mut savings, minute) = (Savings::default(), SignedDuration::from_mins(1));
    savings.note_drain(at(minute, 0), at(minute, 40));
    assert_eq!([99, 100].map(|now| savings.drain_time(minute * 60, at(minute, now)).as_mins()), [40, 0]);
}

#[test]
fn a_workload_that_is_a_pod_short_has_not_changed_while_it_wants_as_many_as_before() {
    let shape = Arc::new(Shape::new(replica("web", 1, 1000, 1024)));
    let pods = |key, count| sample::Pods::from([(key, PodSet { shape: shape.clone(), count })]);
    let cases = [
        ("short", 4, pods(0, 3), true),
        ("gone", 4, [].into(), true),
        ("scaled", 3, pods(0, 3), false),
        ("resized", 4, pods(1, 4), false),
    ];
    for (name, wanted, now, is_unchanged) in cases {
        let (mut store, uid) = (Store::default(), shape.owner.as_ref().unwrap().uid.clone());
        let owner = PodOwner {
            kind: Kind::ReplicaSet,
            replicas: Replicas { wanted, ..Replicas::default() },
            revision_of: None,
        };
        store.apply(Event::PodOwner(uid, owner), Timestamp::UNIX_EPOCH);
        let samples = [(PoolId::default(), Sample { pods: now, ..Sample::default() })].into();
        assert_eq!(
            !Sample::unchanged(&samples, &PoolId::default(), &pods(0, 4), &store).is_empty(),
            is_unchanged,
            "{name}"
        );
    }
}
