//! Why a node or a pod has gone, from the history. Decisions come newest first.

use crate::api::report::{Decision, Explanation};

/// The last decision to remove the node. Consolidation gives its reason when the drain begins, and not when it ends.
fn removal<'a>(decisions: impl Iterator<Item = &'a Decision>) -> Option<&'a Decision> {
    let mut steps = decisions.filter(|it| ["Removing", "Draining", "DrainCalledOff"].contains(&&*it.reason));
    let last = steps.next().filter(|it| it.reason != "DrainCalledOff")?;
    Some(steps.next().filter(|earlier| earlier.reason == "Draining" && last.reason == "Removing").unwrap_or(last))
}

/// `None` if the history knows nothing of it.
pub fn explain_gone_node(name: &str, decisions: &[Decision]) -> Option<Explanation> {
    let last = decisions.first()?;
    let launch = decisions
        .iter()
        .find(|it| it.reason == "Launching")
        .map(|it| format!("pool {} launched {} at {:.0}", it.pool.as_deref().unwrap_or_default(), it.message, it.time));
    let reason = match removal(decisions.iter()) {
        Some(it) => format!("Tenon began to remove it at {:.0}: {}", it.time, it.message),
        None => format!("the history has no decision to remove it, so somebody else may have, after {:.0}", last.time),
    };
    let origin = launch.unwrap_or_else(|| "its launch is not in the history".to_owned());
    Some(Explanation {
        object: format!("Node/{name}"),
        state: "Gone".into(),
        origin: Some(origin),
        reason,
        until: None,
    })
}

/// Why the pod of this decision was made to leave. `on_node` are the decisions on its node.
pub fn why_evicted(eviction: &Decision, on_node: &[Decision]) -> String {
    let cause = removal(on_node.iter().filter(|it| it.time <= eviction.time));
    let cause = cause.map_or("somebody deleted that node or its claim", |it| &it.message);
    let act = if eviction.reason == "Evicted" { "evicted it from" } else { "took it off" };
    format!("Tenon {act} node {} at {:.0}: {cause}", eviction.node.as_deref().unwrap_or_default(), eviction.time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_removal_that_went_through_gives_the_reason() {
        for (newest_first, expected) in [
            (&["Removing", "Draining", "DrainCalledOff", "Draining"][..], Some("1")),
            (&["Removing", "DrainCalledOff", "Draining"], Some("0")),
            (&["FailedDraining", "Draining"], Some("1")),
            (&["DrainCalledOff", "Draining", "Launching"], None),
        ] {
            let decision = |(at, reason): (usize, &&str)| Decision {
                reason: (*reason).into(),
                message: at.to_string(),
                ..Decision::default()
            };
            let decisions: Vec<_> = newest_first.iter().enumerate().map(decision).collect();
            assert_eq!(removal(decisions.iter()).map(|it| &*it.message), expected, "{newest_first:?}");
        }
    }
}
