//! Days in a hostile cluster, on a virtual clock and from a seed. `docs/simulator.md` says how to run more of them.
//!
//! Two replicas run Tenon's real Store, reservations, decisions and planner. `world` models Kubernetes and the cloud,
//! `script` says what befalls them, and `promises` checks what Tenon does, with no code of Tenon's.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod batch;
mod calls;
mod cases;
mod day;
mod describe;
mod promises;
mod replica;
mod replicas;
mod script;
mod tally;
mod timers;
mod trace;
mod week;
mod world;

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;
use jiff::SignedDuration;

use self::day::Day;
use self::script::Script;
use self::tally::Tally;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CI_SEEDS: Range<u64> = 20..24;
/// A debug build takes about twenty times as long, so CI packs a day's disturbances into fewer hours.
const CI_HOURS: i64 = 6;

const fn secs(seconds: i64) -> SignedDuration {
    SignedDuration::from_secs(seconds)
}

const fn mins(minutes: i64) -> SignedDuration {
    SignedDuration::from_mins(minutes)
}

/// The seeds, and how many hours each day has.
fn days() -> (Range<u64>, i64) {
    let Ok(text) = std::env::var("TENON_TEST_DAYS") else { return (CI_SEEDS, CI_HOURS) };
    let (from, to) = text.split_once("..").expect("TENON_TEST_DAYS is a range of seeds, such as 0..1000");
    (from.parse().unwrap()..to.parse().unwrap(), 24)
}

#[test]
fn every_promise_holds_for_a_day_and_then_the_cluster_stands_still() {
    let (seeds, hours) = days();
    let (next, outcomes) = (AtomicU64::new(seeds.start), Mutex::new(Vec::new()));
    let live_days = || {
        while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed)) {
            let outcome = Day::new(Script::new(seed, hours)).run();
            outcome.as_ref().inspect_err(|failure| eprintln!("\n{failure}")).ok();
            outcomes.lock().unwrap().push(outcome.map_err(|_| seed));
        }
    };
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(live_days))));

    let (days, failed): (Vec<Tally>, Vec<u64>) = outcomes.into_inner().unwrap().into_iter().partition_result();
    let count = days.len() as u64;
    let total: Tally = days.into_iter().sum();
    eprintln!("{count} days kept every promise, with {total:?}");
    assert!(failed.is_empty(), "these seeds broke a promise: {failed:?}");
    assert!(total.moves >= 10 * count && total.evictions >= 50 * count, "the days tested too little");
}
