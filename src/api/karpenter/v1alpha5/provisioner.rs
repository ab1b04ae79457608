//! The Provisioner.

use jiff::SignedDuration;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::TemplateRef;
use super::kubelet::Kubelet;
use crate::api::karpenter::expression::{self, Expressions};
use crate::api::karpenter::status::StoredCondition;
use crate::api::karpenter::syntax::Place;
use crate::api::karpenter::template::{self, Constraints, MOST_WEIGHT, Taints};
use crate::api::meta::StringMap;
use crate::api::quantity::ResourceList;
use crate::api::{Error, Within, duration, ensure, json};
use crate::model::{self, Disruption, Generation, NodeTemplate, Pool, Settings, keys};

/// The nodes that may be launched, and when they are removed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "karpenter.sh",
    version = "v1alpha5",
    kind = "Provisioner",
    category = "karpenter",
    status = "ProvisionerStatus",
    doc = "A pool of nodes that are launched for pending pods.",
    printcolumn(name = "Template", type_ = "string", json_path = ".spec.providerRef.name"),
    printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct ProvisionerSpec {
    /// Put on every node. Pods may select them.
    pub labels: Option<StringMap>,
    /// Put on every node.
    pub annotations: Option<StringMap>,
    /// Put on every node. Only pods that tolerate them get a node from this pool.
    pub taints: Taints,
    /// Put on every node for something else to lift. Pods need not tolerate them.
    pub startup_taints: Taints,
    /// The values that a node's labels may take.
    #[schemars(transform = expression::v1alpha5_schema)]
    pub requirements: Expressions,
    /// The provider's configuration object. Excludes `provider`.
    pub provider_ref: Option<TemplateRef>,
    /// The provider's configuration, inline. Excludes `providerRef`.
    #[schemars(with = "Option<Inline>")]
    pub provider: Option<serde_json::Map<String, Value>>,
    pub kubelet_configuration: Option<Kubelet>,
    pub limits: Option<Limits>,
    /// Heavier pools are tried first. Unset counts as 0.
    #[schemars(range(min = 1, max = MOST_WEIGHT))]
    pub weight: Option<i32>,
    /// The age at which a node is replaced. Unset is never.
    #[schemars(range(min = 0))]
    pub ttl_seconds_until_expired: Option<i64>,
    /// How long a node may be empty before it is removed. Unset is for ever.
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_empty: Option<i64>,
    pub consolidation: Option<Consolidation>,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
struct Inline {}

/// Stops launches. Lowering a limit removes no node.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// Caps on the summed capacity of the pool's nodes.
    pub resources: Option<ResourceList>,
}

/// Removing or replacing nodes when their pods can run for less.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Consolidation {
    /// If true, excludes `ttlSecondsAfterEmpty`.
    enabled: Option<bool>,
}

/// What the pool has launched.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisionerStatus {
    /// The summed capacity of the pool's nodes.
    pub resources: Option<ResourceList>,
    /// Not written.
    pub conditions: Option<Vec<StoredCondition>>,
    /// Not written.
    #[schemars(extend("format" = "date-time"))]
    pub last_scale_time: Option<String>,
}

impl ProvisionerSpec {
    pub fn to_model(&self) -> Result<Pool, Error> {
        let consolidates = self.consolidation.as_ref().is_some_and(|stated| stated.enabled == Some(true));
        let empty_ttl = seconds(self.ttl_seconds_after_empty).within("ttlSecondsAfterEmpty")?;
        ensure(
            !consolidates || empty_ttl.is_none(),
            "ttlSecondsAfterEmpty",
            "cannot be set with consolidation.enabled",
        )?;
        let limits = self.limits.as_ref().and_then(|limits| limits.resources.as_ref());
        Ok(Pool {
            template: self.template()?,
            limits: template::limits(limits).within("limits.resources")?,
            weight: template::weight(self.weight, MOST_WEIGHT)?,
            empty_ttl: empty_ttl.or(consolidates.then_some(SignedDuration::ZERO)),
            disruption: Disruption {
                consolidation: consolidates.then(model::Consolidation::default),
                replace_after: seconds(self.ttl_seconds_until_expired).within("ttlSecondsUntilExpired")?,
                ..Disruption::default()
            },
            ..Pool::default()
        })
    }

    /// Karpenter's AWS provider narrowed these labels unasked, so authors may count on a limit that is not written.
    pub fn warnings(&self) -> Vec<Error> {
        let is_stated = |key: &str| {
            self.labels.as_ref().is_some_and(|labels| labels.contains_key(key))
                || self.requirements.iter().flatten().any(|expression| keys::canonical(&expression.key) == key)
        };
        let open =
            [(keys::CAPACITY_TYPE, keys::SPOT), (keys::ARCH, "arm64")].into_iter().filter(|(key, _)| !is_stated(key));
        open.map(|(key, example)| {
            Error::new(
                "spec.requirements",
                format!("{key} is open, so {example} nodes may be launched, except by --provider aws"),
            )
        })
        .collect()
    }

    fn template(&self) -> Result<NodeTemplate, Error> {
        let constraints = Constraints {
            requirements: &self.requirements,
            taints: &self.taints,
            startup_taints: &self.startup_taints,
        };
        constraints.check(Place::Pool(Generation::V1Alpha5))?;
        let mut node = constraints.to_model()?;
        template::add_metadata(&mut node, &self.labels, &self.annotations, Generation::V1Alpha5)?;
        node.settings = self.settings()?;
        node.termination = super::termination();
        node.fingerprint = Some(template::fingerprint(&node, json!(node.settings.kubelet)));
        Ok(node)
    }

    fn settings(&self) -> Result<Settings, Error> {
        if let Some(reference) = &self.provider_ref {
            ensure(self.provider.is_none(), "provider", "cannot be set with providerRef")?;
            ensure(!reference.name.is_empty(), "providerRef.name", "must not be empty")?;
        }
        self.kubelet_configuration.iter().try_for_each(Kubelet::check).within("kubeletConfiguration")?;
        Ok(Settings {
            class: self.provider_ref.as_ref().map(Into::into),
            provider: self.provider.clone().map(Value::Object),
            kubelet: self.kubelet_configuration.as_ref().map(json::encode),
            ..Settings::default()
        })
    }
}

fn seconds(count: Option<i64>) -> Result<Option<SignedDuration>, Error> {
    ensure(count.is_none_or(|count| count >= 0), "", "must not be negative")?;
    Ok(count.map(duration::from_seconds))
}
