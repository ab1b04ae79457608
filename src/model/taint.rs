//! Taints and tolerations.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute].into_iter().find(|effect| effect.as_str() == text)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: Name,
    /// Empty if the taint has no value.
    pub value: Name,
    pub effect: Effect,
}

impl Taint {
    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: Name::default(), effect }
    }

    /// A node holds one taint per key and effect.
    pub fn is_same(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }

    /// Whether Kubernetes, Cluster API or Tenon lifts this taint as soon as the node works.
    pub fn is_transient(&self) -> bool {
        [keys::NOT_READY_TAINT, keys::UNREACHABLE_TAINT, keys::UNINITIALIZED_TAINT, keys::UNREGISTERED_TAINT]
            .contains(&self.key.as_str())
            || self.key == keys::CLUSTER_API_UNINITIALIZED_TAINT
            || self.key.starts_with(keys::READINESS_TAINTS)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{separator}{}:{}", self.key, self.value, self.effect.as_str())
    }
}

impl FromStr for Taint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once(':').and_then(|(rest, effect)| Some((rest, Effect::parse(effect)?)));
        let (rest, effect) = parts.ok_or_else(|| format!("{text:?} is not a taint such as key=value:NoSchedule"))?;
        let (key, value) = rest.split_once('=').unwrap_or((rest, ""));
        Ok(Self { key: key.into(), value: value.into(), effect })
    }
}

/// A field that is `None` matches anything; a `value` of `None` is the operator `Exists`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Toleration {
    pub key: Option<Name>,
    pub value: Option<Name>,
    pub effect: Option<Effect>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}
