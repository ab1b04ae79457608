//! A NodePool's `spec.disruption`.

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DURATION_OR_NEVER_PATTERN, is_number, period, period_or_never};
use crate::api::{Error, Within, each, ensure};
use crate::model::{self, BudgetSize, Consolidation, DisruptionReason, Window};

const MOST_BUDGETS: usize = 50;
const NAMED_SCHEDULES: [&str; 7] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];

/// When nodes that work may be removed or replaced.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Disruption {
    /// Which nodes are consolidated. Balanced also weighs the saving against the evictions.
    pub consolidation_policy: Policy,
    /// How long a node's pods must have stayed the same. Never keeps empty nodes too.
    #[schemars(pattern(DURATION_OR_NEVER_PATTERN))]
    pub consolidate_after: String,
    /// Caps on how many nodes are disrupted at once. The strictest one that applies holds.
    #[schemars(length(max = MOST_BUDGETS))]
    pub budgets: Option<Vec<Budget>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Policy {
    WhenEmpty,
    WhenEmptyOrUnderutilized,
    Balanced,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.schedule) == has(self.duration)",
    "message": "schedule and duration come together or not at all",
}]))]
pub struct Budget {
    /// A count, or a percentage of the pool's nodes, which is rounded up.
    #[schemars(pattern("^([0-9]+|([0-9]{1,2}|100)%)$"))]
    pub nodes: String,
    /// The kinds of disruption that are capped. Unset is all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasons: Option<Vec<Reason>>,
    /// When the budget starts to apply, as a cron schedule in UTC. Unset is always.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^\s*(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|\S+(\s+\S+){4})\s*$"))]
    pub schedule: Option<String>,
    /// How long it then applies, in hours and minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^([0-9]+h|[0-9]+m|[0-9]+h[0-9]+m)(0s)?$"))]
    pub duration: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    Empty,
    Drifted,
    Underutilized,
    Unhealthy,
}

impl Default for Disruption {
    fn default() -> Self {
        Self {
            consolidation_policy: Policy::WhenEmptyOrUnderutilized,
            consolidate_after: "0s".to_owned(),
            budgets: Some(vec![Budget::default()]),
        }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self { nodes: "10%".to_owned(), reasons: None, schedule: None, duration: None }
    }
}

impl Disruption {
    /// With how long a node may be empty.
    pub fn to_model(&self) -> Result<(model::Disruption, Option<SignedDuration>), Error> {
        let after = period_or_never(&self.consolidate_after).within("consolidateAfter")?;
        let budgets = each(&self.budgets, Budget::to_model).within("budgets")?;
        ensure(budgets.len() <= MOST_BUDGETS, "budgets", format_args!("may have at most {MOST_BUDGETS} entries"))?;
        let consolidation = after
            .filter(|_| self.consolidation_policy != Policy::WhenEmpty)
            .map(|after| Consolidation { after, balanced: self.consolidation_policy == Policy::Balanced });
        Ok((model::Disruption { consolidation, budgets, replaces_drifted: true, ..Default::default() }, after))
    }
}

impl Budget {
    fn to_model(&self) -> Result<model::DisruptionBudget, Error> {
        let malformed = || Error::new("nodes", format!("{:?} is not a count, or a percentage up to 100%", self.nodes));
        let reasons = self.reasons.iter().flatten().map(|reason| match reason {
            Reason::Empty => DisruptionReason::Empty,
            Reason::Drifted => DisruptionReason::Drifted,
            Reason::Underutilized => DisruptionReason::Underutilized,
            Reason::Unhealthy => DisruptionReason::Unhealthy,
        });
        Ok(model::DisruptionBudget {
            nodes: self.size().ok_or_else(malformed)?,
            reasons: reasons.collect(),
            window: self.window()?,
        })
    }

    fn size(&self) -> Option<BudgetSize> {
        match self.nodes.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(BudgetSize::Percent),
            None => is_number(&self.nodes).then(|| BudgetSize::Count(self.nodes.parse().unwrap_or(u32::MAX))),
        }
    }

    fn window(&self) -> Result<Option<Window>, Error> {
        let (schedule, duration) = match (&self.schedule, &self.duration) {
            (None, None) => return Ok(None),
            (Some(_), None) => return Err(Error::new("duration", "is required with schedule")),
            (None, Some(_)) => return Err(Error::new("schedule", "is required with duration")),
            (Some(schedule), Some(duration)) => (schedule.trim(), period(duration).within("duration")?),
        };
        let is_cron = NAMED_SCHEDULES.contains(&schedule) || schedule.split_whitespace().count() == 5;
        ensure(is_cron, "schedule", format_args!("{schedule:?} is not five cron fields, or a name such as @daily"))?;
        ensure(duration.as_secs() % 60 == 0, "duration", "must be whole minutes")?;
        Ok(Some(Window { schedule: schedule.to_owned(), duration }))
    }
}
