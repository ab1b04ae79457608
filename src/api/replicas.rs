//! Deployments, ReplicaSets, StatefulSets and ReplicationControllers, read only for how many pods they want.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::Resource;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::Deserialize;

use super::availability::is_zero;
use super::meta::{self, nullable};
use crate::model::{CreationFailure, Name, Replicas};

/// The fields of all four kinds. The pod template, which is most of such an object, is skipped.
#[derive(Clone, Debug, Deserialize)]
pub struct ReplicasObject {
    #[serde(default, deserialize_with = "meta::slim")]
    metadata: ObjectMeta,
    #[serde(default, deserialize_with = "nullable")]
    spec: Spec,
    #[serde(default, deserialize_with = "nullable")]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    paused: bool,
    /// A Deployment's.
    strategy: Option<Strategy>,
    /// A StatefulSet's.
    update_strategy: Option<Strategy>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Name,
    rolling_update: RollingUpdate,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<IntOrString>,
    partition: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: Option<i64>,
    replicas: u32,
    updated_replicas: u32,
    current_revision: Option<Name>,
    update_revision: Option<Name>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    r#type: Option<Name>,
    status: Option<Name>,
    reason: Option<Name>,
    message: Option<String>,
}

impl ReplicasObject {
    pub fn to_model(&self) -> Replicas {
        let max_surge = self.spec.strategy.as_ref().and_then(|strategy| strategy.rolling_update.max_surge.as_ref());
        Replicas {
            wanted: self.wanted(),
            is_rolling_out: self.is_rolling_out(),
            surges: max_surge.is_some_and(|surge| !is_zero(surge)),
            creation_failure: self.creation_failure(),
        }
    }

    /// Whether it neither has pods nor wants any, as the old revisions that a Deployment keeps.
    pub fn is_empty(&self) -> bool {
        self.wanted() == 0 && self.status.replicas == 0
    }

    /// The UID of the object that controls this one.
    pub fn controller(&self) -> Option<Name> {
        let mut owners = self.metadata.owner_references.iter().flatten();
        owners.find(|owner| owner.controller == Some(true)).map(|owner| owner.uid.as_str().into())
    }

    fn wanted(&self) -> u32 {
        if self.metadata.deletion_timestamp.is_some() { 0 } else { self.spec.replicas.unwrap_or(1) }
    }

    /// The condition's message is the API server's answer, and only its words tell a full quota from other refusals.
    fn creation_failure(&self) -> Option<CreationFailure> {
        let failure = self.status.conditions.iter().flatten().find(|it| {
            [&it.r#type, &it.status, &it.reason].map(Option::as_deref)
                == ["ReplicaFailure", "True", "FailedCreate"].map(Some)
        })?;
        let is_quota = failure.message.as_ref().is_some_and(|message| message.contains("exceeded quota"));
        Some(if is_quota { CreationFailure::QuotaExceeded } else { CreationFailure::Other })
    }

    /// A rollout that is paused, has stopped at its partition or is past its progress deadline deletes no more pods.
    fn is_rolling_out(&self) -> bool {
        let Self { metadata, spec, status } = self;
        // An edit that the controller has not seen yet may start a rollout.
        let is_edited = status.observed_generation < metadata.generation;
        match (&spec.strategy, &spec.update_strategy) {
            (Some(_), _) => {
                let mut reasons = status.conditions.iter().flatten().filter_map(|it| it.reason.as_deref());
                let has_failed = reasons.any(|reason| reason == "ProgressDeadlineExceeded");
                !spec.paused && (is_edited || status.updated_replicas < status.replicas && !has_failed)
            }
            (_, Some(Strategy { r#type, rolling_update })) if r#type == "RollingUpdate" => {
                let to_update = self.wanted().saturating_sub(rolling_update.partition);
                is_edited || status.current_revision != status.update_revision && status.updated_replicas < to_update
            }
            _ => false,
        }
    }
}

impl Resource for ReplicasObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::decode;

    #[test]
    fn a_rollout_lasts_while_its_controller_may_still_delete_pods() {
        let deployment = json!({"spec": {"replicas": 4, "strategy": {"type": "RollingUpdate"}},
            "status": {"replicas": 5, "updatedReplicas": 1}});
        let stateful_set = json!({"spec": {"replicas": 4, "updateStrategy": {"type": "RollingUpdate"}},
            "status": {"replicas": 4, "updatedReplicas": 1, "currentRevision": "a", "updateRevision": "b"}});
        let unseen_edit =
            json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1, "updatedReplicas": 5}});
        for (object, change, expected) in [
            (&deployment, json!({}), true),
            (&deployment, json!({"status": {"updatedReplicas": 5}}), false),
            (&deployment, json!({"spec": {"paused": true}}), false),
            (&deployment, json!({"status": {"conditions": [{"reason": "ProgressDeadlineExceeded"}]}}), false),
            (&deployment, unseen_edit.clone(), true),
            (&stateful_set, json!({}), true),
            (&stateful_set, json!({"status": {"currentRevision": "b"}}), false),
            (&stateful_set, json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 3}}}}), false),
            (&stateful_set, json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}), false),
            (&stateful_set, unseen_edit, true),
        ] {
            let mut object = object.clone();
            json_patch::merge(&mut object, &change);
            assert_eq!(decode::<ReplicasObject>(&object).unwrap().to_model().is_rolling_out, expected, "{object}");
        }
    }
}
