//! A pool of nodes that Tenon may launch: a Provisioner or a NodePool.

use std::collections::BTreeMap;
use std::fmt;

use jiff::SignedDuration;
use serde::Serialize;

use super::{Annotations, Disruption, Labels, Name, Requirements, Taint, TerminationPolicy, keys};

/// Which of Karpenter's APIs an object is written in. It tells objects of one name apart and says where to write;
/// only `api` looks inside it. What the APIs mean differently is in fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    #[default]
    V1Alpha5,
    V1,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId {
    pub name: Name,
    pub generation: Generation,
}

impl fmt::Display for PoolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    pub id: PoolId,
    pub uid: Name,
    /// The label that names this pool on nodes and pods. `template.labels` holds it too.
    pub name_label: Name,
    pub template: NodeTemplate,
    /// Caps on summed node capacity, in the units of `Resources`. Zero is a cap; a resource not named has none.
    pub limits: BTreeMap<Name, i64>,
    /// Heavier pools are tried first.
    pub weight: i32,
    /// How long a node may be empty before it is removed. `None` keeps it.
    pub empty_ttl: Option<SignedDuration>,
    pub disruption: Disruption,
    /// Makes the pool static: it keeps this many nodes, and launches none for pending pods.
    pub replicas: Option<u32>,
    pub deleting: bool,
}

/// What a pool asks of its nodes, and a claim of its one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeTemplate {
    /// Put on the node. Each also acts as a requirement.
    pub labels: Labels,
    pub annotations: Annotations,
    pub requirements: Requirements,
    /// How many distinct values of each of these labels a launch's candidates must offer.
    pub min_values: BTreeMap<Name, u32>,
    pub taints: Vec<Taint>,
    /// Pods need not tolerate these; something else lifts them before the node counts as initialized.
    pub startup_taints: Vec<Taint>,
    pub settings: Settings,
    pub termination: TerminationPolicy,
    /// A hash of what, once edited in a pool, makes its nodes drift. A claim that Tenon did not plan has none.
    pub fingerprint: Option<u64>,
}

impl NodeTemplate {
    /// As in Karpenter, a template that allows both tenancies gets the default one.
    pub fn requires_dedicated_tenancy(&self) -> bool {
        let admits = |value| {
            self.labels.get(keys::TENANCY).is_none_or(|label| label == value)
                && self.requirements.get(keys::TENANCY).is_none_or(|it| it.admits(Some(value)))
        };
        admits(keys::DEDICATED) && !admits(keys::DEFAULT_TENANCY)
    }
}

/// What the provider needs to know, and Tenon passes on unread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<ClassRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<serde_json::Value>,
    /// In the form of a Provisioner's `kubeletConfiguration`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<serde_json::Value>,
    /// See [`NodeTemplate::requires_dedicated_tenancy`].
    #[serde(skip)]
    pub is_dedicated: bool,
}

/// The provider's configuration object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct ClassRef {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Name>,
    /// Providers are not told; it is kept so that a claim names the class as its pool did.
    #[serde(skip)]
    pub version: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Name>,
    pub name: Name,
}
