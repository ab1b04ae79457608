//! Spare room for a scheduler that does not call the extender.
//!
//! Such a scheduler scatters small pods over the new nodes, and then the last large ones fit nowhere. Planning again
//! for those costs less than enough slack to strand none, so the slack is only what saves most of the waiting.

use itertools::Itertools;

use crate::model::{Plan, Price, Resources, Snapshot};

const SPARE_PERCENT: i64 = 4;
/// The most that slack may add to a plan's price. Slack that pushes pods onto much larger nodes is not worth having.
const MOST_PREMIUM_PERCENT: u64 = 10;

/// Whether the plan needs slack. On one node, or with pods of one size, there is no wrong way to scatter the pods.
pub fn is_called_for(plan: &Plan, snapshot: &Snapshot) -> bool {
    let pods = plan.launches.iter().flat_map(|launch| &launch.pods);
    let unsteered = pods.filter(|pods| snapshot.unsteered.contains(&pods.shape.scheduler));
    plan.launches.len() > 1 && !unsteered.map(|pods| &pods.shape.requests).all_equal()
}

pub fn leave(mut room: Resources) -> Resources {
    room.cpu -= room.cpu.saturating_mul(SPARE_PERCENT) / 100;
    room.memory -= room.memory.saturating_mul(SPARE_PERCENT) / 100;
    room
}

pub fn is_worth(with_slack: Price, tight: Price) -> bool {
    with_slack.0.saturating_sub(tight.0) <= tight.0 / 100 * MOST_PREMIUM_PERCENT
}
