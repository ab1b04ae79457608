//! Settings that several commands share, and those that Karpenter has too.

use anyhow::{Context, ensure};

use crate::api::quantity::Quantity;
use crate::model::{Name, Policy, Price, keys};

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

    /// What to do when too few instance types suit a pod to meet a pool's minValues
    #[arg(long, env = variable("TENON_MIN_VALUES_POLICY"), value_name = "POLICY", default_value = "Strict", ignore_case = true)]
    min_values_policy: MinValues,

    /// Whether plans heed preferred affinity and soft spread
    #[arg(long, env = variable("TENON_PREFERENCE_POLICY"), value_name = "POLICY", default_value = "Respect", ignore_case = true)]
    preference_policy: Preferences,
}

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
            most_steps: None,
            limits: self.limits.iter().cloned().collect(),
            relaxes_min_values: self.min_values_policy == MinValues::BestEffort,
            ignores_preferences: self.preference_policy == Preferences::Ignore,
        }
    }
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
