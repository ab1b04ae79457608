//! Who spends what. This is the output of `tenon cost -o json`, to which fields may only be added. Costs are by the hour.

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::history::Savings;
use crate::model::{Name, Price};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    #[serde(flatten)]
    pub fleet: Parts,
    /// Dearest first, like the next two. Together they cost what the fleet's workloads do.
    pub namespaces: Vec<Spender>,
    pub workloads: Vec<Spender>,
    pub pools: Vec<PoolSpending>,
    /// The nodes whose price is not known, and whose pods therefore cost nothing here.
    pub unpriced_nodes: usize,
    /// Of the last 30 days. `None` if the history cannot be read.
    pub savings: Option<Savings>,
    /// `None` until one has been made.
    pub fresh_plan: Option<FreshPlan>,
}

/// The last three add up to the first.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parts {
    pub cost_per_hour: f64,
    pub workloads_per_hour: f64,
    /// With static pods.
    pub daemon_sets_per_hour: f64,
    pub idle_per_hour: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spender {
    pub namespace: Name,
    /// Such as `Deployment/web`. `None` stands for the whole namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    pub pods: u32,
    pub cost_per_hour: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PoolSpending {
    /// `None` for the nodes of no pool.
    pub name: Option<Name>,
    pub nodes: usize,
    #[serde(flatten)]
    pub parts: Parts,
}

/// How far the pools' nodes are from those that a plan would choose afresh for their pods.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FreshPlan {
    pub made_at: Timestamp,
    /// Of the nodes that the plan could replace, as they were then.
    pub today_per_hour: f64,
    /// What the plan would save.
    pub gap_per_hour: f64,
    /// The parts of the gap that guards keep open, dearest first.
    pub held_by: Vec<Hold>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub guard: Guard,
    /// How many budgets, pods, nodes or pools those are.
    pub count: usize,
    /// The dearest of them.
    pub examples: Vec<String>,
    pub cost_per_hour: f64,
}

/// What keeps consolidation from a node until somebody acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Guard {
    Pool,
    ProtectedNode,
    ProtectedPod,
    PodDisruptionBudget,
    UnmovablePod,
}

impl Guard {
    pub fn plural(self) -> &'static str {
        match self {
            Self::Pool => "pool(s) that do not consolidate",
            Self::ProtectedNode => "protected node(s)",
            Self::ProtectedPod => "protected pod(s)",
            Self::PodDisruptionBudget => "PodDisruptionBudget(s)",
            Self::UnmovablePod => "pod(s) that cannot be moved",
        }
    }
}

fn monthly(hourly: f64) -> String {
    format!("${:.2} a month", hourly * Price::HOURS_PER_MONTH)
}

impl Spending {
    /// What was saved, and what could still be, in sentences.
    pub fn findings(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if let Some(Savings { consolidation, empty_nodes }) = self.savings {
            sentences.push(format!(
                "In 30 days, consolidating {} node(s) took ${:.3} off the hourly cost, and removing {} empty one(s) ${:.3}.",
                consolidation.nodes, consolidation.per_hour, empty_nodes.nodes, empty_nodes.per_hour
            ));
        }
        match &self.fresh_plan {
            Some(plan) => sentences.extend(plan.findings()),
            None => sentences.push("The comparison with a fresh plan is not ready yet.".to_owned()),
        }
        if self.unpriced_nodes > 0 {
            sentences.push(format!("{} node(s) have no price, and are left out.", self.unpriced_nodes));
        }
        sentences
    }
}

impl FreshPlan {
    /// The part of the gap that no guard keeps open.
    pub fn unheld_per_hour(&self) -> f64 {
        let held: f64 = self.held_by.iter().map(|it| it.cost_per_hour).sum();
        Price::from_hourly(self.gap_per_hour - held).unwrap_or_default().hourly()
    }

    fn findings(&self) -> Vec<String> {
        let Self { made_at, today_per_hour, gap_per_hour, held_by } = self;
        if *gap_per_hour == 0.0 {
            return vec![format!("A fresh plan, made at {made_at:.0}, would be no cheaper.")];
        }
        let (percent, gap) = (100.0 * gap_per_hour / today_per_hour, monthly(*gap_per_hour));
        let mut sentences = vec![format!("A fresh plan, made at {made_at:.0}, would save {gap}, or {percent:.0}%.")];
        for Hold { guard, count, examples, cost_per_hour } in held_by {
            let (more, cost) = (if *count > examples.len() { " and more" } else { "" }, monthly(*cost_per_hour));
            sentences.push(format!("{count} {} cost {cost}: {}{more}.", guard.plural(), examples.iter().join(", ")));
        }
        if self.unheld_per_hour() > 0.0 {
            let rest = monthly(self.unheld_per_hour());
            sentences.push(format!(
                "No guard explains the other {rest}: there, consolidation is under way, waits, or is not worth its evictions."
            ));
        }
        sentences
    }
}
