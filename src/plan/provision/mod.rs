//! Decides what to launch for pending pods, in four stages.
//!
//! 1. `offers` lists every node that the pools could launch.
//! 2. `first_fit` places the pods one shape at a time, through the rules: on existing nodes first, then on new ones.
//!    That settles pools, topology domains, preferences and limits, and yields a valid `draft`.
//! 3. `repack` hands the new nodes' pods to `pack`, which knows only sizes and prices, and checks what comes back.
//! 4. `launch` picks each node's candidate offerings, and `explain` says what stopped the pods that are left.
//!
//! Around these, `split` and `pod_groups` add what workloads ask for beyond the scheduler's rules. `pools` reuses
//! stages 1 and 4 where there are no pods to place.

mod context;
mod draft;
mod explain;
mod first_fit;
mod launch;
mod offers;
mod pod_groups;
pub mod pools;
mod repack;
mod split;

use std::collections::BTreeMap;

use self::context::Context;
use self::draft::Draft;
pub(super) use self::launch::SPOT_TYPES;
use self::offers::{Offers, slack};
use super::WorkLimit;
use crate::model::{Plan, Snapshot};
use crate::rules::{Dimensions, Topology};

/// Finds room for the snapshot's pending pods.
pub fn provision(snapshot: &Snapshot, mut work_limit: WorkLimit) -> Plan {
    work_limit.steps = work_limit.steps.min(snapshot.policy.most_steps.unwrap_or(u64::MAX));
    pod_groups::whole_or_not_at_all(snapshot, |snapshot| {
        let (snapshot, on_demand_shapes) = split::divide(snapshot);
        on_demand_shapes.restore(place(&snapshot, &mut work_limit))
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
            && slack::is_worth(with_slack.price(), plan.price())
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
    let dimensions = Dimensions::new(snapshot.pending.iter().map(|pods| &*pods.shape), &snapshot.volumes);
    let topology = Topology::new(snapshot);
    let label_choices = offers::label_choices(snapshot, &topology);
    let offers = Offers::new(snapshot, &label_choices, &dimensions, strategy);
    let context = Context::new(snapshot, &dimensions, &topology, &offers, strategy);

    // A node for one pod can add a domain to another's spread. If so, plan again with that domain in sight.
    let mut expected = Vec::new();
    loop {
        let mut draft = Draft::new(&context, &expected);
        fill(&mut draft, work_limit);
        match launch::launches(&mut draft) {
            Ok(launches) => {
                let plan = Plan { launches, placements: draft.placements(), unplaced: explain::all(&draft) };
                let has_preferences = context.pending.iter().any(|it| !it.pod_data.preferences.is_empty());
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

/// Runs first fit and repacking in turn. Repacking leaves gaps and frees some of a limit, which pods that were left
/// over may then take.
fn fill(draft: &mut Draft, work_limit: &mut WorkLimit) {
    const MOST_REPACKS: usize = 3;
    first_fit::place_all(draft);
    for _ in 0..MOST_REPACKS {
        repack::repack(draft, work_limit);
        if !first_fit::place_all(draft) {
            break;
        }
    }
}
