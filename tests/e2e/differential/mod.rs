//! Tenon's plans against the real kube-scheduler, on generated clusters that mix all the rules.
//!
//! Every pod that the first plan places must bind with no second launch. A pod that Tenon leaves over must stay
//! pending when every node that the pools offer is added to the cluster. No binding may break a hard rule.
//!
//! `TENON_TEST_SEEDS=0..500` runs more cases, and `TENON_TEST_SEEDS=7..8` one again.

mod case;
mod claims;
mod dice;
mod fleet;
mod recorder;
mod referee;
mod rules;
mod trial;

use std::ops::Range;

use serde_json::json;
use tenon::sim::Behaviour;

use self::case::Case;
use self::trial::{Outcome, Trial};
use crate::support::manifest::object;
use crate::support::{Options, World, devices};

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("TENON_TEST_SEEDS") else { return usual };
    let (start, end) = text.split_once("..").expect("TENON_TEST_SEEDS is a range such as 0..500");
    start.parse().unwrap()..end.parse().unwrap()
}

#[tokio::test]
async fn the_scheduler_agrees_with_every_plan_through_the_extender() {
    // Pods also bind while Tenon is down, which must not be read as a missing extender.
    let options = Options { flags: vec!["--steering=on"], webhooks: false, ..Options::default() };
    assert_eq!(compare(options, seeds(0..30)).await, 0);
}

/// A volume that waits for its pod is made where the scheduler chooses, before any binding. No webhook can make that
/// follow a plan, so these cases have their volumes from the start. For the same reason they have no device claims.
#[tokio::test]
async fn the_scheduler_agrees_with_every_plan_by_binding() {
    assert!(compare(Options { extender: false, ..Options::default() }, seeds(30..40)).await > 0);
}

/// Returns how many pods Tenon has bound or redirected.
async fn compare(mut options: Options, seeds: Range<u64>) -> usize {
    options.cloud = Behaviour { catalog: fleet::catalog(), ..Behaviour::default() };
    options.flags.push("--batch-idle-duration=20ms");
    let has_extender = options.extender;
    let mut world = World::without_tenon(options).await;
    let urgent = json!({"value": 100, "preemptionPolicy": "Never"});
    world.apply([object("scheduling.k8s.io/v1", "PriorityClass", rules::URGENT).with(urgent), devices::class()]).await;

    let (mut failed, mut placed) = (Vec::new(), 0);
    for seed in seeds {
        match Trial::run(&mut world, &Case::generate(seed, has_extender)).await {
            Ok(Outcome { pods, with_devices, launches, left_over, placed_by_tenon }) => {
                eprintln!(
                    "seed {seed}: {pods} pods, {with_devices} bound with devices, {launches} launches, {left_over} left over, {placed_by_tenon} placed by Tenon"
                );
                placed += placed_by_tenon;
            }
            Err(error) => {
                eprintln!("seed {seed} FAILED: {error:#}");
                failed.push(seed);
            }
        }
    }
    assert!(failed.is_empty(), "the scheduler disagreed for seeds {failed:?}");
    placed
}
