//! HorizontalPodAutoscalers and KEDA's ScaledObjects, which overrule the replicas that a workload states.

use serde::Deserialize;

use crate::api::{Error, Within, ensure};
use crate::model::Name;

/// What KEDA takes for a ScaledObject that states no maximum.
const KEDA_MOST: u32 = 100;

#[derive(Deserialize)]
pub struct AutoscalerObject {
    kind: Name,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
    #[serde(alias = "minReplicaCount")]
    min_replicas: Option<u32>,
    #[serde(alias = "maxReplicaCount")]
    max_replicas: Option<u32>,
}

#[derive(Deserialize)]
struct Target {
    kind: Option<Name>,
    name: Name,
}

pub struct Autoscaler {
    /// The kind and name of a workload in the autoscaler's namespace.
    pub target: (Name, Name),
    pub least: u32,
    pub most: u32,
    /// Whether it also starts a workload that has been scaled to zero.
    pub scales_from_zero: bool,
}

impl AutoscalerObject {
    pub fn into_model(self) -> Result<Autoscaler, Error> {
        let (Spec { scale_target_ref: target, min_replicas, max_replicas }, is_keda) =
            (self.spec, self.kind == "ScaledObject");
        let least = min_replicas.unwrap_or(u32::from(!is_keda));
        let most = max_replicas
            .or(is_keda.then_some(KEDA_MOST))
            .ok_or_else(|| Error::new("spec.maxReplicas", "is missing"))?;
        ensure(least <= most, "", format_args!("the least number of replicas, {least}, is over the most, {most}"))
            .within("spec")?;
        let target = (target.kind.unwrap_or("Deployment".into()), target.name);
        Ok(Autoscaler { target, least, most, scales_from_zero: is_keda || least == 0 })
    }
}
