//! Decides what to launch for pending pods, in five stages.
//!
//! 1. `offers` lists every node that the pools could launch.
//! 2. `first_fit` places the pods one shape at a time, through the rules: on existing nodes first, then on new ones.
//!    That settles pools, topology domains, preferences and limits, and yields a valid `draft`.
//! 3. `repack` hands the new nodes' pods to `pack`, which knows only sizes and prices, and checks what comes back.
//! 4. `spread` has the packer part each workload's replicas, within the budget for that.
//! 5. `launch` picks each node's candidate offerings, and `explain` says what stopped the pods that are left.
//!
//! Around these, `split` and `pod_groups` add what workloads ask for beyond the scheduler's rules,
//! `exclusive_volumes` leaves out pods that cannot run together, and `shared_devices` ties together those that must.
//! `limits` packs tighter where a limit would leave pods out. `ahead` plans again for a load that moves.
//! `pools` reuses stages 1 and 5 where there are no pods to place.

mod ahead;
mod context;
mod draft;
mod exclusive_volumes;
mod explain;
mod first_fit;
mod launch;
mod limits;
mod offers;
mod pod_groups;
pub mod pools;
mod repack;
mod shared_devices;
mod split;
mod spread;
mod stand_in;

use std::collections::BTreeMap;

pub use self::ahead::provision_ahead;
use self::context::Context;
use self::draft::Draft;
pub(super) use self::launch::SPOT_TYPES;
use self::offers::{Offers, slack};
use super::WorkLimit;
use crate::model::{BlastRadius, Plan, Price, Snapshot};
use crate::rules::{Dimensions, Preference, Topology};

const MOST_REPACKS: usize = 3;
/// How much of the work limit is kept for spreading replicas, if a shape has several pods, and otherwise.
const SPREAD_WORK_PERCENT: u64 = 50;
const LEAST_SPREAD_WORK_PERCENT: u64 = 15;

/// Finds room for the snapshot's pending pods.
pub fn provision(snapshot: &Snapshot, mut work_limit: WorkLimit) -> Plan {
    work_limit.steps = work_limit.steps.min(snapshot.policy.most_steps.unwrap_or(u64::MAX));
    pod_groups::whole_or_not_at_all(snapshot, |snapshot| {
        exclusive_volumes::one_pod_each(snapshot, |snapshot| {
            shared_devices::keep_sharers_together(snapshot, |snapshot| {
                split::keep_shares_off_spot(snapshot, |snapshot| place(snapshot, &mut work_limit))
            })
        })
    })
}

fn place(snapshot: &Snapshot, work_limit: &mut WorkLimit) -> Plan {
    if snapshot.pending.is_empty() {
        return Plan::default();
    }
    let mut strategy = Strategy { heeds_preferences: true, leaves_slack: false };
    let Outcome { mut plan, preferences_may_crowd_out } = attempt(snapshot, strategy, work_limit);
    if preferences_may_crowd_out {
        let without_preferences = Strategy { heeds_preferences: false, ..strategy };
        let other = attempt(snapshot, without_preferences, work_limit).plan;
        if unplaced_by_priority(&other, snapshot) < unplaced_by_priority(&plan, snapshot) {
            (plan, strategy) = (other, without_preferences);
        }
    }
    if slack::is_called_for(&plan, snapshot) {
        let with_slack = attempt(snapshot, Strategy { leaves_slack: true, ..strategy }, work_limit).plan;
        if unplaced_by_priority(&with_slack, snapshot) <= unplaced_by_priority(&plan, snapshot)
            && slack::is_worth(with_slack.cost(), plan.cost())
        {
            plan = with_slack;
        }
    }
    plan
}

/// The choices that differ between attempts at one plan.
#[derive(Clone, Copy, Default)]
struct Strategy {
    heeds_preferences: bool,
    leaves_slack: bool,
}

struct Outcome {
    plan: Plan,
    /// Whether some pods have preferences, while a pod went without a node that would have suited it. A plan that drops
    /// all preferences may then place more pods.
    preferences_may_crowd_out: bool,
}

fn attempt(snapshot: &Snapshot, strategy: Strategy, work_limit: &mut WorkLimit) -> Outcome {
    let dimensions = Dimensions::new(snapshot);
    let topology = Topology::new(snapshot);
    let label_choices = offers::label_choices(snapshot, &topology);
    let offers = Offers::new(snapshot, &label_choices, &dimensions, strategy);
    let context = Context::new(snapshot, &dimensions, &topology, &offers, strategy);

    // A node for one pod can add a domain to another's spread. If so, plan again with that domain in sight.
    let mut expected = Vec::new();
    loop {
        let (mut draft, spread_premiums) = fill(&context, &expected, work_limit);
        match launch::launches(&mut draft, &spread_premiums) {
            Ok(launches) => {
                let plan = Plan {
                    launches,
                    placements: draft.placements(),
                    unplaced: explain::all(&draft),
                    ..Plan::default()
                };
                let mut preferences = context.pending.iter().flat_map(|it| &it.pod_data.preferences);
                let has_preferences = preferences.any(|it| *it != Preference::RoomForFollowers);
                return Outcome {
                    plan,
                    preferences_may_crowd_out: has_preferences && first_fit::has_crowded_out(&draft),
                };
            }
            Err(offer) => expected.push(offer),
        }
    }
}

/// How many pods of each priority have no place, highest first, so that less is better.
fn unplaced_by_priority(plan: &Plan, snapshot: &Snapshot) -> Vec<u32> {
    let mut counts: BTreeMap<_, u32> = snapshot.pending.iter().map(|pods| (pods.shape.priority, 0)).collect();
    plan.unplaced.iter().for_each(|it| *counts.entry(it.pods.shape.priority).or_default() += it.pods.count);
    counts.into_values().rev().collect()
}

/// The first four stages. Returns the draft, and what each pool spends in it on a smaller blast radius.
fn fill<'a>(context: &'a Context<'a>, expected: &[usize], work_limit: &mut WorkLimit) -> (Draft<'a>, Vec<Price>) {
    // The packing does not depend on the spread premium, so that the premium is measured from one and the same plan.
    let has_replicas = context.pending.iter().any(|it| it.pods.count > 1 && BlastRadius::applies_to(&it.pods.shape));
    let for_spread =
        work_limit.steps / 100 * if has_replicas { SPREAD_WORK_PERCENT } else { LEAST_SPREAD_WORK_PERCENT };
    work_limit.steps -= for_spread;
    let draft = first_fit::draft(context, expected, &context.offers.ledger);
    let mut draft = limits::pack_tighter(&draft, expected, *work_limit).unwrap_or_else(|| repacked(draft, work_limit));
    work_limit.steps += for_spread;
    let is_useful = context.snapshot.most_useful_cost.is_none_or(|most| draft.least_cost() <= most);
    let spread_premiums = if is_useful { spread::apply(&mut draft, work_limit) } else { Vec::new() };
    first_fit::place_all(&mut draft);
    (draft, spread_premiums)
}

/// Runs repacking and first fit in turn. Repacking leaves gaps and frees some of a limit, which pods that were left
/// over may then take.
fn repacked<'a>(mut draft: Draft<'a>, work_limit: &mut WorkLimit) -> Draft<'a> {
    for _ in 0..MOST_REPACKS {
        repack::repack(&mut draft, work_limit);
        if !first_fit::place_all(&mut draft) {
            break;
        }
    }
    draft
}
