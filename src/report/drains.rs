//! What a drain waits for, and what would end the wait.

use super::nodes::waiting_for;
use crate::decide::Inputs;
use crate::decide::disruption::{evictions, health};
use crate::model::{Pod, Role};
use crate::plan::disrupt::{self, Pace, Step};
use crate::store::ClaimWithNode;

pub(super) struct Wait {
    pub why: String,
    /// Completes "the wait ends when". `None` if it ends by itself.
    pub until: Option<String>,
}

/// For a claim that is leaving.
pub(super) fn wait(inputs: Inputs, it @ ClaimWithNode { claim, node, .. }: &ClaimWithNode) -> Wait {
    let pace = if claim.deleted_at.is_none() { Pace::Consolidating } else { health::pace(it, inputs.now) };
    let pods = node.iter().flat_map(|node| inputs.store.pods.on_node(&node.name));
    let pods = pods.filter(|pod| pod.deleted_at.is_none() && pod.shape.role != Role::Mirror);
    let holds: Vec<_> = pods.filter_map(|pod| Some((pod, hold(inputs, it, pod, pace)?))).collect();
    let Some((pod, (why, remedy))) =
        holds.iter().min_by_key(|(pod, _)| pod.reference()).filter(|_| !claim.status.drained.is_done())
    else {
        let why = waiting_for([&claim.status.drained, &claim.status.volumes_detached], "its drain is under way");
        return Wait { why: why.unwrap_or_else(|| "its instance is terminating".to_owned()), until: None };
    };
    let others =
        Some(holds.len() - 1).filter(|count| *count > 0).map(|count| format!("; {count} more pod(s) wait too"));
    let limit = match claim.drain_deadline {
        Some(deadline) => format!("at {deadline:.0} the pod is deleted anyway"),
        None if claim.deleted_at.is_none() => "if that takes long, consolidation gives the node back".to_owned(),
        None => "the node has no terminationGracePeriod, so nothing else ends the wait".to_owned(),
    };
    Wait {
        why: format!("pod {} {why}{}", pod.reference(), others.unwrap_or_default()),
        until: Some(format!("{remedy}, or the pod is deleted; {limit}")),
    }
}

/// The end of a sentence about the pod, and what would let it go.
fn hold(
    inputs: Inputs,
    ClaimWithNode { claim, .. }: &ClaimWithNode,
    pod: &Pod,
    pace: Pace,
) -> Option<(String, String)> {
    let (store, policy) = (inputs.store, &claim.template.termination);
    let protection = disrupt::protection(pod, policy, inputs.now).filter(|_| policy.waits_for_protected_pods);
    if let Some(annotation) = protection {
        return Some((format!("is annotated {annotation}"), "that annotation is removed or runs out".to_owned()));
    }
    let step = pod.is_live_workload().then(|| evictions::next_drain_step(inputs, pod, policy, pace))?;
    let budget = evictions::eviction_objection(store, pod).filter(|_| !matches!(step, Step::Surge { .. }));
    let (why, remedy) = match (budget, step) {
        (Some(why), _) if evictions::waits_for_budget(store, pod) => (why, "more of that budget's pods are ready"),
        (Some(why), _) if store.workloads.budgets_over(pod).len() > 1 => (why, "only one budget selects the pod"),
        (Some(why), _) => (why, "that budget is loosened, or its workload outgrows a minAvailable that is a number"),
        (None, Step::Spare(why)) if pod.eviction.must_finish() => (why, "the pod has finished"),
        (None, Step::Spare(why)) => (why, "its workload can start another pod"),
        (None, Step::Wait(why)) if !evictions::is_under_way(inputs, pod) => {
            (why, "its workload's other pods are ready")
        }
        _ => return None,
    };
    Some((why, remedy.to_owned()))
}
