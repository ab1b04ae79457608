//! Decides what to launch. A snapshot and a work budget go in; the same input always gives the same plan.
//!
//! 1. `offers` lists every node that the pools could launch.
//! 2. `seat` places the pods one shape at a time, through the rules: on hosts first, then on new nodes. That settles
//!    pools, topology domains, preferences and limits, and yields a valid `draft`.
//! 3. `repack` hands the new nodes' pods to `pack`, which knows only sizes and prices, and checks what comes back.
//! 4. `launch` picks each node's candidates, and `explain` says what stopped the pods that are left.
//!
//! Around these, `split` and `groups` add what workloads ask for beyond the scheduler's rules.

pub mod afresh;
pub mod disrupt;
mod draft;
mod explain;
mod fulfil;
mod groups;
mod lanes;
mod launch;
mod ledger;
mod offers;
mod overlay;
mod pack;
mod prospect;
mod repack;
mod replenish;
mod scene;
mod seat;
mod serving;
mod slack;
mod split;
mod variety;

use std::collections::BTreeMap;

pub use fulfil::{Fulfilment, fulfil};
pub use overlay::apply_overlays;
pub use replenish::replenish;
pub use serving::{serving_pool, why_no_offering};

use self::draft::Draft;
use self::offers::Offers;
use self::scene::Scene;
use crate::model::{Plan, Snapshot};
use crate::rules::{Dimensions, Topology};

/// How much work may go into making a plan cheaper. The plan is valid whatever the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// A step is about one comparison of a pod with a node.
    pub steps: u64,
}

impl Default for Budget {
    /// Thirty times as much saves less than one percent more.
    fn default() -> Self {
        Self { steps: 7_000_000 }
    }
}

/// Finds room for the snapshot's pending pods.
pub fn provision(snapshot: &Snapshot, mut budget: Budget) -> Plan {
    groups::whole_or_not_at_all(snapshot, |snapshot| {
        let (snapshot, stand_ins) = split::divide(snapshot);
        stand_ins.restore(place(&snapshot, &mut budget))
    })
}

fn place(snapshot: &Snapshot, budget: &mut Budget) -> Plan {
    if snapshot.pending.is_empty() {
        return Plan::default();
    }
    let mut style = Style { heeds_preferences: true, leaves_slack: false };
    let Outcome { mut plan, preferences_may_crowd_out } = attempt(snapshot, style, budget);
    if preferences_may_crowd_out {
        let frugal = Style { heeds_preferences: false, ..style };
        let other = attempt(snapshot, frugal, budget).plan;
        if shortfall(&other, snapshot) < shortfall(&plan, snapshot) {
            (plan, style) = (other, frugal);
        }
    }
    if slack::is_called_for(&plan, snapshot) {
        let roomy = attempt(snapshot, Style { leaves_slack: true, ..style }, budget).plan;
        if shortfall(&roomy, snapshot) <= shortfall(&plan, snapshot) && slack::is_worth(roomy.price(), plan.price()) {
            plan = roomy;
        }
    }
    plan
}

#[derive(Clone, Copy, Default)]
struct Style {
    heeds_preferences: bool,
    leaves_slack: bool,
}

struct Outcome {
    plan: Plan,
    /// Some pods had their preferences met, while others went without a node that would have suited them.
    preferences_may_crowd_out: bool,
}

fn attempt(snapshot: &Snapshot, style: Style, budget: &mut Budget) -> Outcome {
    let dimensions = Dimensions::new(snapshot.pending.iter().map(|pods| &*pods.shape), &snapshot.volumes);
    let topology = Topology::new(snapshot);
    let label_choices = offers::label_choices(snapshot, &topology);
    let offers = Offers::new(snapshot, &label_choices, &dimensions, style);
    let scene = Scene::new(snapshot, &dimensions, &topology, &offers, style);

    // A node for one pod can add a domain to another's spread. If so, plan again with that domain in sight.
    let mut expected = Vec::new();
    loop {
        let mut draft = Draft::new(&scene, &expected);
        fill(&mut draft, budget);
        match launch::launches(&mut draft) {
            Ok(launches) => {
                let plan = Plan { launches, placements: draft.placements(), unplaced: explain::all(&draft) };
                let has_preferences = scene.pending.iter().any(|it| !it.needs.preferences.is_empty());
                return Outcome { plan, preferences_may_crowd_out: has_preferences && seat::has_crowded_out(&draft) };
            }
            Err(upsetting) => expected.push(upsetting),
        }
    }
}

/// How many pods of each priority have no place, highest first, so that less is better.
fn shortfall(plan: &Plan, snapshot: &Snapshot) -> Vec<u32> {
    let mut counts: BTreeMap<_, u32> = snapshot.pending.iter().map(|pods| (pods.shape.priority, 0)).collect();
    plan.unplaced.iter().for_each(|it| *counts.entry(it.pods.shape.priority).or_default() += it.pods.count);
    counts.into_values().rev().collect()
}

/// Repacking leaves gaps and frees some of a limit, which pods that were left over may then take.
fn fill(draft: &mut Draft, budget: &mut Budget) {
    const MOST_REPACKS: usize = 3;
    seat::seat_all(draft);
    for _ in 0..MOST_REPACKS {
        repack::repack(draft, budget);
        if !seat::seat_all(draft) {
            break;
        }
    }
}
