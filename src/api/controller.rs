//! Deployments, ReplicaSets, ReplicationControllers, StatefulSets and Jobs, and the pods that they create.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use serde::Deserialize;
use smol_str::format_smolstr;

use super::meta::{self, nullable};
use super::pod::PodObject;
use super::volume::ClaimObject;
use super::{Error, Within};
use crate::model::{Name, keys};

pub const DEPLOYMENT: &str = "Deployment";
pub const REPLICA_SET: &str = "ReplicaSet";
pub const STATEFUL_SET: &str = "StatefulSet";
pub const JOB: &str = "Job";
/// On a Deployment's ReplicaSets and pods; it also ends the name of the ReplicaSet. Services do not select by it.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
const REVISION: &str = "deployment.kubernetes.io/revision";

/// The fields of all five kinds.
#[derive(Clone, Debug, Deserialize)]
pub struct ControllerObject {
    kind: Name,
    #[serde(deserialize_with = "meta::slim")]
    pub metadata: ObjectMeta,
    spec: Spec,
    #[serde(default, deserialize_with = "nullable")]
    status: Status,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    template: PodObject,
    replicas: Option<u32>,
    #[serde(default, deserialize_with = "nullable")]
    ordinals: Ordinals,
    #[serde(default, deserialize_with = "nullable")]
    volume_claim_templates: Vec<ClaimObject>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    #[serde(default, deserialize_with = "nullable")]
    suspend: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Ordinals {
    start: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Status {
    succeeded: Option<u32>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl ControllerObject {
    pub fn validate(&self) -> Result<(), Error> {
        if !self.spec.template.has_containers() {
            return Err(Error::new("spec.template.spec.containers", "must list at least one container"));
        }
        self.spec.template.check_annotations().within("spec.template")?;
        self.spec.template.shape().map(drop).within("spec.template")
    }

    /// How many pods it wants to be running.
    pub fn wanted(&self) -> u32 {
        if self.metadata.deletion_timestamp.is_some() {
            0
        } else if self.kind == JOB {
            self.wanted_by_job()
        } else {
            self.spec.replicas.unwrap_or(1)
        }
    }

    /// The field that [`Self::wanted`] comes from.
    pub fn count_field(&self) -> &'static str {
        if self.kind == JOB { "spec.parallelism" } else { "spec.replicas" }
    }

    fn wanted_by_job(&self) -> u32 {
        let mut conditions = self.status.conditions.iter().flatten().filter(|condition| condition.status == "True");
        let ended =
            conditions.any(|it| matches!(&*it.r#type, "Complete" | "SuccessCriteriaMet" | "Failed" | "FailureTarget"));
        let (parallelism, succeeded) = (self.spec.parallelism.unwrap_or(1), self.status.succeeded.unwrap_or(0));
        match self.spec.completions {
            _ if ended || self.spec.suspend => 0,
            Some(completions) => parallelism.min(completions.saturating_sub(succeeded)),
            // A work queue is empty once any pod has succeeded.
            None if succeeded > 0 => 0,
            None => parallelism,
        }
    }

    pub fn first_ordinal(&self) -> u64 {
        self.spec.ordinals.start.unwrap_or(0).into()
    }

    /// The same controller once something has scaled it.
    pub fn with_replicas(mut self, replicas: u32) -> Self {
        self.spec.replicas = Some(replicas);
        self
    }

    /// Another controller with the same template.
    pub fn renamed(self, kind: &Name, name: &str) -> Self {
        let metadata =
            ObjectMeta { name: Some(name.into()), namespace: self.metadata.namespace, ..ObjectMeta::default() };
        Self { kind: kind.clone(), metadata, ..self }
    }

    /// The kind and name of what controls it in turn, as a Deployment does a ReplicaSet.
    pub fn owner(&self) -> Option<(&str, &str)> {
        let mut owners = self.metadata.owner_references.iter().flatten();
        owners.find(|owner| owner.controller == Some(true)).map(|owner| (&*owner.kind, &*owner.name))
    }

    /// For a Deployment's ReplicaSet: its place in the Deployment's history, and its template's hash.
    pub fn revision(&self) -> Option<(u64, Name)> {
        let hash = self.spec.template.metadata.labels.as_ref()?.get(TEMPLATE_HASH)?;
        Some((meta::annotation(&self.metadata, REVISION).and_then(|it| it.parse().ok()).unwrap_or(0), hash.into()))
    }

    /// What all its pods have in common. `hash` is that of a Deployment's newest ReplicaSet, if it has one.
    pub fn template(&self, hash: Option<&str>) -> PodObject {
        let (namespace, name) = (meta::namespace(&self.metadata), meta::name(&self.metadata));
        let uid = self.metadata.uid.clone().unwrap_or_else(|| format!("{}.{namespace}.{name}", self.kind));
        let own_hash = format!("{:x}", xxhash_rust::xxh3::xxh3_64(uid.as_bytes()));
        let hash = hash.unwrap_or(&own_hash);
        let (mut kind, mut owner) = (self.kind.to_string(), name.to_string());
        let added = match self.kind.as_str() {
            DEPLOYMENT => {
                (kind, owner) = (REPLICA_SET.into(), format!("{name}-{hash}"));
                vec![(TEMPLATE_HASH, hash)]
            }
            STATEFUL_SET => vec![(crate::model::keys::REVISION_HASH, hash)],
            JOB => vec![
                ("job-name", name.as_str()),
                ("batch.kubernetes.io/job-name", &name),
                ("controller-uid", &uid),
                ("batch.kubernetes.io/controller-uid", &uid),
            ],
            _ => Vec::new(),
        };
        let mut pod = self.spec.template.clone();
        let labels = pod.metadata.labels.get_or_insert_default();
        for (key, value) in added {
            labels.entry(key.into()).or_insert_with(|| value.into());
        }
        pod.metadata.namespace = Some(namespace.into());
        let owner = OwnerReference { kind, name: owner, uid, controller: Some(true), ..OwnerReference::default() };
        pod.metadata.owner_references = Some(vec![owner]);
        pod
    }

    /// Whether its pods differ from each other in more than their names.
    pub fn has_distinct_pods(&self) -> bool {
        self.kind == STATEFUL_SET || self.spec.template.ephemeral_claims().next().is_some()
    }

    /// Makes one pod of a [`Self::template`], and gives the claims that are created for it.
    pub fn individualize(&self, pod: &mut PodObject, name: &str, ordinal: u64) -> Vec<(Name, &ClaimObject)> {
        pod.metadata.name = Some(name.into());
        if self.kind == STATEFUL_SET {
            pod.metadata
                .labels
                .get_or_insert_default()
                .extend([(keys::POD_NAME.into(), name.into()), (keys::POD_INDEX.into(), ordinal.to_string())]);
        }
        let claims = self.spec.volume_claim_templates.iter().map(|template| {
            let volume = meta::name(&template.metadata);
            let claim = format_smolstr!("{volume}-{name}");
            pod.mount_claim(&volume, &claim);
            (claim, template)
        });
        claims.collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::decode;

    #[test]
    fn a_job_runs_as_many_pods_as_it_has_work_for() {
        let cases = [
            (json!({}), json!({}), 1),
            (json!({"parallelism": 5}), json!({}), 5),
            (json!({"completions": 5}), json!({}), 1),
            (json!({"parallelism": 5, "completions": 3}), json!({}), 3),
            (json!({"parallelism": 5, "completions": 9}), json!({"succeeded": 7}), 2),
            (json!({"parallelism": 5}), json!({"succeeded": 1}), 0),
            (json!({"parallelism": 5, "suspend": true}), json!({}), 0),
            (json!({}), json!({"conditions": [{"type": "Failed", "status": "True"}]}), 0),
            (json!({}), json!({"conditions": [{"type": "Failed", "status": "False"}]}), 1),
        ];
        for (mut spec, status, wanted) in cases {
            spec["template"] = json!({});
            let job = json!({"kind": "Job", "metadata": {}, "spec": spec, "status": status});
            assert_eq!(decode::<ControllerObject>(&job).unwrap().wanted(), wanted, "{job}");
        }
    }
}
