//! Turns each [`Report`] into events, log lines and metrics.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;
use tracing::{info, warn};

use super::moves::MoveTally;
use crate::api::keys::PURPOSE;
use crate::control::Context;
use crate::decide::{PlanSummary, Report, Subject};
use crate::model::{ClaimId, Name, PodSet, Pool};
use crate::report::history::STAYING;

/// The other pods or nodes get theirs after a later plan or search.
const EVENTS_AT_ONCE: usize = 200;

#[derive(Default)]
pub(super) struct Reporter {
    /// The schedulers of which it has been said that they do not call the extender.
    unsteered: Mutex<BTreeSet<Name>>,
    moves: Mutex<MoveTally>,
}

impl Reporter {
    pub fn report(&self, context: &Context, report: Report) {
        let (events, metrics) = (&context.events, &context.state.metrics);
        match report {
            Report::Normal(subject, reason, note) => {
                if let (true, Subject::Pod(pod), "Evicted") = (events.tell(&subject, reason, &note), &subject, reason) {
                    let fleet = context.state.read(|cluster| cluster.view().store.fleet.clone());
                    let claim = pod.node().and_then(|node| fleet.claim_of(fleet.node(node)?));
                    metrics.karpenter.count_drained_pod(claim.map(AsRef::as_ref));
                }
            }
            Report::Warning(subject, reason, note) => drop(events.warn(&subject, reason, &note)),
            Report::Problem(subject, reason, note) => {
                if events.warn(&subject, reason, &note) {
                    warn!(object = subject.name(), reason, "{note}");
                }
            }
            Report::Staying(node, why) => drop(events.tell(&Subject::Node(node), STAYING, &why)),

            Report::PodsPlanned(summary) => self.report_plan(context, *summary),
            Report::NoPodsPending => drop(metrics.unplaced_pods.set(0)),
            Report::CapacityPlanned { purpose, new_nodes, price } => info!(new_nodes, %price, "planned {purpose}"),
            Report::ClaimCreated(claim) => {
                metrics.karpenter.count_created(&claim);
                if let Some((best, purpose)) = claim.likely_offering().zip(claim.template.annotations.get(PURPOSE)) {
                    events.tell(&Subject::Claim(claim.clone()), "Launching", &format!("{best} for {purpose}"));
                }
            }
            Report::Launched { claim, instance, offering } => info!(%claim, %instance, "launched {offering}"),
            Report::Adopted { claim, instance } => info!(%claim, %instance, "adopted"),
            Report::Initialized { claim, node } => info!(%claim, %node, "initialized"),
            Report::NodeReplaced { claim, node } => info!(%claim, %node, "its instance has another node now"),
            Report::Removing(claim, why) => {
                info!(claim = %claim.id, node = claim.status.node_name.as_deref(), "removing: {why}");
                events.tell(&Subject::Claim(claim), "Removing", &why);
            }
            Report::Disrupted(claim, cause) => self.moves.lock().note_disrupted(&context.state, &claim, cause),
            Report::Terminated(claim) => {
                info!(claim = %claim.id, "terminated");
                metrics.karpenter.count_terminated(&claim, Timestamp::now());
                self.moves.lock().forget(&claim.id);
            }
            Report::RemovingOrphanedInstance(instance) => info!(%instance, "removing an instance that has no claim"),
            Report::RemovingOrphanedNode(node) => info!(%node, "removing a node that has neither claim nor instance"),
            Report::UnclaimedInstances(ids) => {
                let mut journal = context.state.journal();
                for instance in ids.iter().filter(|id| !journal.unclaimed.contains(id)) {
                    warn!(%instance, "an instance of this cluster has no claim; Tenon did not launch it, and leaves it running");
                }
                journal.unclaimed = ids;
            }

            Report::Searched { pool, stays, reasoning, has_changed, took } => {
                context.state.journal().reasoning.insert(pool.id.clone(), reasoning);
                metrics.karpenter.decision_seconds.observe(took.as_secs_f64());
                report_stays(context, &pool, stays, has_changed);
            }
            Report::MoveBegun { pool, cause, claims, has_replacements, saving, summary } => {
                info!(pool = %pool.id, victims = %claims.iter().join(","), "{summary}");
                self.moves.lock().note_begun(&context.state, &pool.id, cause, claims, has_replacements, saving);
                events.tell_each_time(&Subject::Pool(pool), "Disrupting", &summary);
            }
            Report::MoveCalledOff(pool, why) => {
                info!(pool = %pool.id, "{why}");
                self.moves.lock().note_called_off(&context.state, &pool.id);
                events.warn(&Subject::Pool(pool), "DisruptionCalledOff", &why);
            }
        }
    }

    fn report_plan(&self, context: &Context, summary: PlanSummary) {
        let PlanSummary { new_nodes, price, on_new_nodes, on_existing, unplaced, unsteered, took } = summary;
        context.state.metrics.karpenter.planning_seconds.observe(took.as_secs_f64());
        for scheduler in unsteered.into_iter().filter(|it| self.unsteered.lock().insert(it.clone())) {
            info!(%scheduler, "this scheduler does not call the extender and is not steered by binding, so plans for its pods leave slack");
        }
        if on_new_nodes + on_existing > 0 {
            info!(new_nodes, %price, on_new_nodes, on_existing, "planned pods");
        }
        report_unplaced(context, &unplaced);
    }
}

/// The same pods are planned again and again, so only a reason that is new goes into the log.
fn report_unplaced(Context { state, events, .. }: &Context, unplaced: &[(PodSet, String)]) {
    state.metrics.unplaced_pods.set(unplaced.iter().map(|(pods, _)| i64::from(pods.count)).sum());
    let reasons = unplaced.iter().map(|(pods, reason)| (pods.shape.key, reason.clone())).collect();
    let (said, view) = (std::mem::replace(&mut state.journal().refusals, reasons), state.copy().view);
    let mut events_left = EVENTS_AT_ONCE;
    for (PodSet { shape, count }, reason) in unplaced {
        let pods = || view.reservations.unschedulable(shape.key).filter_map(|uid| view.store.pods.get(uid));
        if let Some(example) = pods().next().filter(|_| said.get(&shape.key) != Some(reason)) {
            warn!(pods = count, example = %example.reference(), "no node can be launched: {reason}");
        }
        // Pods of a shape are alike, so any of them may be one that is left over.
        let told = pods().filter(|pod| events.warn(&Subject::Pod((*pod).clone()), "FailedScheduling", reason));
        events_left -= told.take(events_left).count();
    }
}

/// While the cluster stands still, only a reason that is new is worth a write.
fn report_stays(
    Context { state, events, .. }: &Context,
    pool: &Pool,
    stays: BTreeMap<ClaimId, String>,
    has_changed: bool,
) {
    let said = state.journal().stays.insert(pool.id.clone(), stays.clone()).unwrap_or_default();
    let fleet = state.copy().view.store.fleet;
    let news = stays.iter().filter(|(id, why)| has_changed || said.get(id) != Some(why));
    let nodes = news.filter_map(|(id, why)| Some((Subject::Node(fleet.node_of(fleet.claim(id)?)?.clone()), why)));
    nodes.filter(|(node, why)| events.tell(node, STAYING, why)).take(EVENTS_AT_ONCE).count();
}
