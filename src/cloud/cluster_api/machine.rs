//! A Machine, its name, and the instance that it stands for.

use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::{Config, keys};
use crate::cloud::LaunchRequest;
use crate::model::{Failure, Instance, InstanceState, OfferingId};

/// Most infrastructure providers make a Machine's name its hostname, which may have 63 characters.
const LONGEST_PREFIX: usize = 50;

pub type Machine = Object<MachineSpec, MachineStatus>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    pub cluster_name: String,
    pub bootstrap: Bootstrap,
    pub infrastructure_ref: Reference,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_domain: Option<String>,
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// A Machine gets these from its template as they are.
    #[serde(flatten)]
    pub other_fields: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bootstrap {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_ref: Option<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_secret_name: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    pub node_ref: Option<NodeReference>,
    conditions: Vec<Condition>,
    deprecated: Deprecated,
}

#[derive(Clone, Debug, Deserialize)]
pub struct NodeReference {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    message: String,
}

/// v1beta2 has no failures of its own, and shows here those that providers still report.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Deprecated {
    v1beta1: ReportedFailure,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReportedFailure {
    failure_reason: Option<String>,
    failure_message: Option<String>,
}

/// The same for every launch with one token. The bootstrap config and the infrastructure machine get it too.
pub fn name_for(request: &LaunchRequest) -> String {
    let prefix: String = request.claim.replace('.', "-").chars().take(LONGEST_PREFIX).collect();
    format!("{}-{:010x}", prefix.trim_end_matches('-'), xxh3_64(request.token.as_bytes()) >> 24)
}

/// Whether [`name_for`] could have made this ID. One that it could not must not get into a URL.
pub fn is_name(id: &str) -> bool {
    !id.is_empty() && id.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

pub fn write_offering(offering: &OfferingId) -> String {
    [&offering.instance_type, &offering.zone, &offering.capacity_type].iter().join("/")
}

/// Whether the Machine has had its time to be provisioned, and is not.
pub fn is_overdue(machine: &Machine, config: &Config, now: Timestamp) -> bool {
    let age = machine.creation_timestamp().map(|created| now.duration_since(created.0));
    machine.spec.provider_id.is_none() && age.is_some_and(|age| age > config.provision_timeout)
}

/// `None` if this installation of Tenon has not made the Machine.
pub fn to_instance(machine: &Machine, config: &Config, now: Timestamp) -> Option<Instance> {
    let annotation = |key: &str| machine.annotations().get(key).map(String::as_str);
    if annotation(keys::CLUSTER) != Some(&config.cluster) || machine.spec.cluster_name != config.cluster_object {
        return None;
    }
    let (instance_type, zone, capacity_type) = annotation(keys::OFFERING)?.split('/').collect_tuple()?;
    let reservation = Some(machine.labels().get(keys::DEPLOYMENT)?.into());
    let (launched_at, provider_id) = (machine.creation_timestamp()?.0, machine.spec.provider_id.as_ref());
    let is_overdue = is_overdue(machine, config, now);
    let status = machine.status.clone().unwrap_or_default();
    let failure = status.failure(provider_id.is_none()).or_else(|| is_overdue.then(|| status.timeout(config)));
    let failure = failure.filter(|_| annotation(keys::PAUSED).is_none());
    Some(Instance {
        id: machine.name_any().into(),
        provider_id: provider_id.map(Into::into),
        state: match (&machine.metadata.deletion_timestamp, &failure, provider_id) {
            (Some(_), ..) => InstanceState::Terminating,
            (_, Some(_), _) => InstanceState::Failed,
            (.., Some(_)) => InstanceState::Running,
            _ => InstanceState::Pending,
        },
        launched_at,
        token: annotation(keys::TOKEN)?.into(),
        claim: annotation(keys::CLAIM)?.into(),
        offering: OfferingId { reservation, ..OfferingId::new(instance_type, zone, capacity_type) },
        failure,
        ..Instance::default()
    })
}

impl MachineStatus {
    /// Cluster API has no common error for a lack of capacity, so any failure to provision counts as one.
    fn failure(&self, is_provisioning: bool) -> Option<Failure> {
        let ReportedFailure { failure_reason, failure_message } = &self.deprecated.v1beta1;
        // Nobody takes such a report back, so it says nothing of a node that has come all the same.
        let reported = failure_message.as_ref().or(failure_reason.as_ref()).filter(|_| self.node_ref.is_none());
        // A MachineHealthCheck leaves the deletion to the Machine's owner, and Tenon stands in for that. The request
        // stays when the node recovers.
        let unhealthy = self.complaint("OwnerRemediated").and(self.complaint("HealthCheckSucceeded"));
        let message =
            reported.cloned().or(unhealthy.map(|why| format!("a MachineHealthCheck asks for its deletion: {why}")))?;
        Some(Failure { message, is_shortage: is_provisioning })
    }

    fn timeout(&self, config: &Config) -> Failure {
        let sentence = format!("its Machine was not provisioned within {:#}", config.provision_timeout);
        let causes = ["BootstrapConfigReady", "InfrastructureReady"].into_iter().filter_map(|it| self.complaint(it));
        let message = [sentence.as_str()].into_iter().chain(causes.filter(|it| !it.is_empty())).join("; ");
        Failure { message, is_shortage: true }
    }

    /// The condition's message, if it is false.
    fn complaint(&self, name: &str) -> Option<&str> {
        self.conditions.iter().find(|it| it.r#type == name && it.status == "False").map(|it| it.message.as_str())
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use serde_json::json;

    use super::*;

    fn instance(patch: &Value, minutes: i64) -> Option<Instance> {
        let annotations =
            json!({keys::CLUSTER: "a", keys::CLAIM: "c", keys::TOKEN: "t", keys::OFFERING: "small/0/on-demand"});
        let metadata = json!({
            "name": "m", "labels": {keys::DEPLOYMENT: "md"}, "annotations": annotations,
            "creationTimestamp": Timestamp::UNIX_EPOCH,
        });
        let mut machine = json!({"metadata": metadata, "spec": {"clusterName": "prod"}});
        json_patch::merge(&mut machine, patch);
        let (namespace, cluster_object) = ("fleet".into(), "prod".into());
        let config =
            Config { cluster: "a".into(), namespace, cluster_object, provision_timeout: SignedDuration::from_mins(15) };
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
        to_instance(&serde_json::from_value(machine).unwrap(), &config, now)
    }

    #[test]
    fn a_machine_fails_when_its_provider_or_a_health_check_says_so_or_it_never_comes() {
        let condition = |name: &str| json!({"type": name, "status": "False", "message": "no host"});
        let reported = json!({"deprecated": {"v1beta1": {"failureReason": "CreateError"}}});
        let recovered = json!({"deprecated": reported["deprecated"], "nodeRef": {"name": "m"}});
        let waiting = json!({"conditions": [condition("InfrastructureReady")]});
        let provisioned = json!({"providerID": "some://m"});
        for (patch, minutes, state, message) in [
            (json!({"status": waiting}), 14, InstanceState::Pending, ""),
            (json!({"status": waiting}), 16, InstanceState::Failed, "not provisioned within 15m; no host"),
            (json!({"metadata": {"annotations": {keys::PAUSED: ""}}}), 16, InstanceState::Pending, ""),
            (json!({"status": reported}), 1, InstanceState::Failed, "CreateError"),
            (json!({"spec": provisioned, "status": waiting}), 60, InstanceState::Running, ""),
            (
                json!({"spec": provisioned, "status": {"conditions": [condition("OwnerRemediated")]}}),
                60,
                InstanceState::Running,
                "",
            ),
            (json!({"spec": provisioned, "status": recovered}), 60, InstanceState::Running, ""),
            (
                json!({"spec": provisioned, "status": {"conditions": (["OwnerRemediated", "HealthCheckSucceeded"].map(condition))}}),
                60,
                InstanceState::Failed,
                "MachineHealthCheck",
            ),
            (json!({"metadata": {"deletionTimestamp": Timestamp::UNIX_EPOCH}}), 1, InstanceState::Terminating, ""),
        ] {
            let found = instance(&patch, minutes).unwrap();
            assert!(found.state == state && found.failure.is_none() == message.is_empty(), "{patch}: {found:?}");
            assert!(found.failure.is_none_or(|it| it.message.contains(message)), "{patch}");
        }
    }

    #[test]
    fn a_machine_of_another_cluster_or_installation_is_no_instance() {
        assert_eq!(instance(&json!({"spec": {"clusterName": "staging"}}), 0), None);
        assert_eq!(instance(&json!({"metadata": {"annotations": {keys::CLUSTER: "b"}}}), 0), None);
    }

    #[test]
    fn every_claim_gets_a_hostname_of_its_own() {
        let name = |claim: &str, token: &str| {
            name_for(&LaunchRequest { claim: claim.into(), token: token.into(), ..LaunchRequest::default() })
        };
        let long = name(&"a.".repeat(120), "1");
        assert!(is_name(&long) && long.len() <= 63 && !long.contains("--"), "{long}");
        assert_ne!(name("default-x", "1"), name("default-x", "2"));
    }
}
