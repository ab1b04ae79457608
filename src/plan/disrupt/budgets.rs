//! How many of a pool's nodes may be disrupted at once.

use chrono::DateTime;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;

use crate::model::{BudgetSize, DisruptionBudget, DisruptionReason, Window};

pub const BUDGET_IS_SPENT: &str = "its pool's disruption budget allows no more at present";
/// Repair stops beyond this share of unhealthy nodes: the fault is then probably not the nodes', and new ones would
/// suffer it too.
const UNHEALTHY_PERCENT: u32 = 20;

/// How many more nodes the budgets let go for this reason. `nodes` counts the pool's initialized nodes, and `disrupted`
/// those of them that are unready or on their way out.
pub fn allowance(
    budgets: &[DisruptionBudget],
    reason: DisruptionReason,
    nodes: u32,
    disrupted: u32,
    now: Timestamp,
) -> u32 {
    let applying = budgets.iter().filter(|budget| budget.reasons.is_empty() || budget.reasons.contains(&reason));
    let caps = applying.filter_map(|budget| match budget.window.as_ref().map_or(Some(true), |it| is_open(it, now)) {
        // Nobody knows what a broken schedule was meant to protect.
        None => Some(0),
        Some(false) => None,
        Some(true) => Some(match budget.nodes {
            BudgetSize::Count(count) => count,
            BudgetSize::Percent(percent) => share(nodes, percent.into()),
        }),
    });
    caps.min().map_or(u32::MAX, |cap| cap.saturating_sub(disrupted))
}

pub fn may_repair(nodes: u32, unhealthy: u32) -> bool {
    unhealthy <= share(nodes, UNHEALTHY_PERCENT)
}

fn share(nodes: u32, percent: u32) -> u32 {
    nodes.saturating_mul(percent).div_ceil(100)
}

/// Whether `now` is within the window, or `None` if its schedule cannot be read.
fn is_open(window: &Window, now: Timestamp) -> Option<bool> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    let schedule = parser.parse(&window.schedule.replace("@midnight", "@daily")).ok()?;
    let too_early = DateTime::from_timestamp(now.checked_sub(window.duration).ok()?.as_second(), 0)?;
    Some(schedule.find_next_occurrence(&too_early, false).is_ok_and(|hit| hit.timestamp() <= now.as_second()))
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::model::DisruptionReason::{Drifted, Empty};

    fn budget(nodes: BudgetSize) -> DisruptionBudget {
        DisruptionBudget { nodes, reasons: Default::default(), window: None }
    }

    #[test]
    fn the_strictest_budget_for_the_reason_holds() {
        let no_drift = DisruptionBudget { reasons: [Drifted].into(), ..budget(BudgetSize::Count(0)) };
        let budgets = [budget(BudgetSize::Percent(10)), budget(BudgetSize::Count(5)), no_drift];
        for (reason, nodes, disrupted, expected) in [
            (Empty, 1, 0, 1),
            (Empty, 11, 0, 2),
            (Empty, 11, 1, 1),
            (Empty, 11, 3, 0),
            (Empty, 900, 0, 5),
            (Drifted, 11, 0, 0),
        ] {
            assert_eq!(allowance(&budgets, reason, nodes, disrupted, Timestamp::UNIX_EPOCH), expected);
        }
        assert_eq!(allowance(&[], Empty, 5, 5, Timestamp::UNIX_EPOCH), u32::MAX);
    }

    #[test]
    fn a_window_runs_from_its_hit_until_just_before_its_end() {
        for (schedule, now, is_frozen) in [
            ("0 9 * * mon-fri", "2026-01-05T08:59:59Z", false),
            ("0 9 * * mon-fri", "2026-01-05T09:00:00Z", true),
            ("0 9 * * mon-fri", "2026-01-05T16:59:59Z", true),
            ("0 9 * * mon-fri", "2026-01-05T17:00:00Z", false),
            ("0 9 * * mon-fri", "2026-01-04T10:00:00Z", false),
            ("0 20 * * 0", "2026-01-05T01:00:00Z", true),
            ("0 0/12 * * *", "2026-01-05T21:00:00Z", false),
            ("@midnight", "2026-01-05T07:00:00Z", true),
            ("@midnight", "2026-01-05T09:00:00Z", false),
            ("@daily", "2026-01-05T09:00:00Z", false),
            ("61 9 * * *", "2026-01-05T01:00:00Z", true),
        ] {
            let window = Some(Window { schedule: schedule.into(), duration: SignedDuration::from_hours(8) });
            let freeze = [DisruptionBudget { window, ..budget(BudgetSize::Count(0)) }];
            assert_eq!(allowance(&freeze, Empty, 9, 0, now.parse().unwrap()) == 0, is_frozen, "{schedule} at {now}");
        }
    }

    #[test]
    fn repair_stops_above_a_fifth_rounded_up() {
        assert_eq!(
            [(1, 1), (2, 2), (10, 2), (10, 3), (11, 3)].map(|(nodes, bad)| may_repair(nodes, bad)),
            [true, false, true, false, true]
        );
    }
}
