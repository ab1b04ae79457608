//! Settings that several commands share, and those that Karpenter has too.

use anyhow::{Context, ensure};

use crate::api::quantity::Quantity;
use crate::api::scheduler_config::default_spread;
use crate::model::{Name, Objective, Policy, Price, Spread, keys};

/// Tenon's variable, or Karpenter's if only that is set. Karpenter's has the same name without the prefix.
pub fn variable(own: &'static str) -> &'static str {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    own.strip_prefix("TENON_").filter(|_| !is_set(&own)).filter(is_set).unwrap_or(own)
}

#[derive(clap::Args)]
pub struct PolicyArgs {
    /// Caps on all pools together, such as `cpu=1000,nodes=80,cost=25.5`. The cost is per hour
    #[arg(long, env = "TENON_LIMITS", value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = limit)]
    limits: Vec<(Name, i64)>,

    /// What each node costs by the hour beyond the provider's bill, such as for agents that are licensed by the host
    #[arg(long, env = "TENON_NODE_COST", value_name = "PRICE", default_value = "0")]
    #[arg(value_parser = node_cost, allow_negative_numbers = true)]
    node_cost: Price,

    /// How much of a pool's cost may go on keeping each workload's replicas on several nodes and in several zones
    #[arg(long, env = "TENON_SPREAD_PREMIUM", value_name = "PERCENT", default_value = "3")]
    #[arg(value_parser = premium, allow_negative_numbers = true)]
    spread_premium: u32,

    /// What to do when too few instance types suit a pod to meet a pool's minValues
    #[arg(long, env = variable("TENON_MIN_VALUES_POLICY"), value_name = "POLICY", default_value = "Strict", ignore_case = true)]
    min_values_policy: MinValues,

    /// Whether plans heed preferred affinity and soft spread
    #[arg(long, env = variable("TENON_PREFERENCE_POLICY"), value_name = "POLICY", default_value = "Respect", ignore_case = true)]
    preference_policy: Preferences,

    /// kube-scheduler's default topology spread, as `podTopologySpread.defaultConstraints` in YAML or JSON
    #[arg(long, env = variable("TENON_SCHEDULER_CONFIG"), value_name = "CONFIG", value_parser = default_spread)]
    scheduler_config: Option<DefaultSpread>,
}

/// Under another name, so that clap takes it for one value and not for many.
type DefaultSpread = Vec<Spread>;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum MinValues {
    /// Do not use the pool
    Strict,
    /// Launch with the candidates that there are
    BestEffort,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum Preferences {
    Respect,
    Ignore,
}

impl PolicyArgs {
    pub fn to_model(&self) -> Policy {
        Policy {
            objective: Objective { node_cost: self.node_cost, spread_premium: self.spread_premium },
            default_spread: self.scheduler_config.clone().unwrap_or_default(),
            most_steps: None,
            limits: self.limits.iter().cloned().collect(),
            relaxes_min_values: self.min_values_policy == MinValues::BestEffort,
            ignores_preferences: self.preference_policy == Preferences::Ignore,
        }
    }
}

fn node_cost(text: &str) -> anyhow::Result<Price> {
    text.trim().parse().ok().and_then(Price::from_hourly).context("must be a price by the hour, such as 0.02")
}

/// In hundredths of a percent.
fn premium(text: &str) -> anyhow::Result<u32> {
    let percent = text.trim().trim_end_matches('%').parse().ok().filter(|it: &f64| (0.0..=1000.0).contains(it));
    Ok((percent.context("must be a percentage from 0 to 1000, such as 3")? * 100.0).round() as u32)
}

fn limit(text: &str) -> anyhow::Result<(Name, i64)> {
    const PLAIN: [&str; 6] = [keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE, keys::NODES, keys::COST];
    let (name, amount) = text.split_once('=').context("must be NAME=AMOUNT")?;
    let (name, amount) = (name.trim(), amount.trim());
    // A misspelt name would limit nothing.
    ensure!(
        PLAIN.contains(&name) || name.contains('/') || name.starts_with("hugepages-"),
        "{name:?} is none of {}, and no extended resource",
        PLAIN.join(", ")
    );
    let amount = if name == keys::COST {
        amount.parse().ok().and_then(Price::from_hourly).context("the cost must be a number such as 25.5")?.amount()
    } else {
        serde_json::from_value::<Quantity>(amount.into())?.amount(name)?
    };
    Ok((name.into(), amount))
}
