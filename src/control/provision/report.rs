//! Says what a plan decided: a log line for each decision, and an event for each pod that gets no node.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tracing::{info, warn};

use crate::control::Context;
use crate::model::{Name, Plan, PodSet, ShapeKey, Snapshot};

/// The other pods get theirs after later plans.
const EVENTS_PER_PLAN: usize = 200;

/// Remembers what it has said, since the same pods are planned again and again.
#[derive(Default)]
pub(super) struct Reporter {
    unplaced: BTreeSet<(ShapeKey, String)>,
    unsteered: BTreeSet<Name>,
}

fn count<'a>(pods: impl IntoIterator<Item = &'a PodSet>) -> u32 {
    pods.into_iter().map(|pods| pods.count).sum()
}

impl Reporter {
    pub fn report(&mut self, context: &Context, snapshot: &Snapshot, plan: &Plan) {
        for scheduler in &snapshot.unsteered {
            if self.unsteered.insert(scheduler.clone()) {
                info!(%scheduler, "this scheduler does not call the extender, so plans for its pods leave slack");
            }
        }
        let on_new_nodes = count(plan.launches.iter().flat_map(|launch| &launch.pods));
        let on_existing = count(plan.placements.iter().flat_map(|placement| &placement.pods));
        if on_new_nodes + on_existing > 0 {
            info!(new_nodes = plan.launches.len(), price = %plan.price(), on_new_nodes, on_existing, "planned pods");
        }
        self.report_unplaced(context, plan);
    }

    fn report_unplaced(&mut self, context: &Context, plan: &Plan) {
        context.state.metrics.unplaced_pods.set(count(plan.unplaced.iter().map(|unplaced| &unplaced.pods)).into());
        let cluster = context.state.copy();
        let reasons = cluster.refusals(plan, Timestamp::now());
        let said = std::mem::take(&mut self.unplaced);
        let mut events_left = EVENTS_PER_PLAN;
        for (unplaced, (_, reason)) in plan.unplaced.iter().zip(&reasons) {
            let PodSet { shape, count } = &unplaced.pods;
            let pods = || cluster.board.unschedulable(shape.key).filter_map(|uid| cluster.pod(uid));
            if let Some(example) = pods().next().filter(|_| !said.contains(&(shape.key, reason.clone()))) {
                warn!(pods = count, example = %example.reference(), "no node can be launched: {reason}");
            }
            // Pods of a shape are alike, so any of them may be one that is left over.
            let told = pods().filter(|pod| context.events.warn(*pod, "FailedScheduling", reason));
            events_left -= told.take(events_left).count();
        }
        self.unplaced = reasons.iter().cloned().collect();
        context.state.journal().refusals = reasons.into_iter().collect();
    }
}
