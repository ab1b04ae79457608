//! Ordinary days at their real length, for what consolidation saves and what it costs in evictions.

mod cases;
mod loads;

use fastrand::Rng;
use itertools::Itertools;

use self::loads::Load;
use crate::day::Day;
use crate::mins;
use crate::script::{MIDNIGHT, Script, Setup};
use crate::world::cloud::Types;

const SEED: u64 = 1;
const DAYS: i64 = 7;
/// A debug build takes about twenty times as long, so CI runs only the start of each week.
const CI_MINUTES: i64 = 10;
const CI_EVICTION_COST: &str = "20%";
/// Far less than the default, or a week with many searches would take too long.
const PLANNING_STEPS: u64 = 100_000;

fn start(load: Load, planning_steps: u64, pool_annotations: &'static [(&str, &str)]) -> Day {
    let is_listed =
        |name: &str| ["c6a.", "m6a.", "r6a."].iter().any(|it| name.starts_with(it)) && name.ends_with("large");
    let setup = Setup {
        cpu_limit: 100_000,
        has_strangers: false,
        has_standby: false,
        planning_steps,
        types: Types::Ec2(is_listed),
        pool_annotations,
        ..Setup::CALM
    };
    let mut rng = Rng::with_seed(SEED);
    let (apps, events) = load.script(DAYS, &mut rng);
    let events = events.into_iter().map(|(after, event)| (MIDNIGHT + after, event)).collect();
    Day::new(Script { seed: SEED, end: MIDNIGHT + mins(DAYS * 24 * 60), rng, setup, apps, events })
}

/// `TENON_TEST_WEEK` lists the eviction costs to run whole weeks with. `docs/benchmarks.md` has what that prints.
#[test]
fn every_promise_holds_for_a_week_of_each_load() {
    let (costs, minutes, steps) = match std::env::var("TENON_TEST_WEEK") {
        Ok(costs) => (&*costs.leak(), DAYS * 24 * 60, PLANNING_STEPS),
        Err(_) => (CI_EVICTION_COST, CI_MINUTES, Setup::CALM.planning_steps),
    };
    for (cost, load) in costs.split(',').cartesian_product(Load::ALL) {
        let mut week = start(load, steps, vec![("tenon.sh/eviction-cost", cost)].leak());
        let (world, tally) = week.quietly_until(mins(minutes));
        let waits = &world.bindings.waits;
        assert!(waits.len() > 100, "{load:?} runs too few pods to show anything");
        println!(
            "{load:?} at {cost}: ${:.0}, {} evictions, {} launches, {} marks; {} pods waited {:.1} s on average",
            tally.dollars,
            tally.evictions,
            tally.launches,
            tally.marks,
            waits.len(),
            waits.iter().map(|wait| wait.as_secs_f64()).sum::<f64>() / waits.len() as f64
        );
    }
}
