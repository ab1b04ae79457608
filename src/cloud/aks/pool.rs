//! An agent pool as Azure describes it: whose it is, and what it is as an instance.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{keys as azure, name};
use crate::model::{Failure, Instance, InstanceState, Name, OfferingId, keys};

/// A failed upgrade also leaves a pool `Failed`, while its node may work. So in an older pool the node decides.
const CREATED_WITHIN: SignedDuration = SignedDuration::from_hours(1);
const DELETING: &str = "Deleting";

type Map = Option<BTreeMap<Name, Option<Name>>>;

#[derive(Clone, Debug, Deserialize)]
pub struct AgentPool {
    pub name: Name,
    properties: Properties,
    /// Why its creation failed. Only the operation tells, and only the process that began it knows that.
    #[serde(skip)]
    pub failure: Option<Failure>,
    /// The operation that creates it has not been seen to end.
    #[serde(skip)]
    pub is_awaited: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Properties {
    count: Option<u32>,
    vm_size: Name,
    max_pods: Option<u32>,
    mode: Name,
    provisioning_state: Name,
    power_state: Option<PowerState>,
    availability_zones: Option<Vec<Name>>,
    scale_set_priority: Option<Name>,
    #[serde(rename = "vnetSubnetID")]
    subnet: Option<Name>,
    #[serde(rename = "podSubnetID")]
    pod_subnet: Option<Name>,
    tags: Map,
    node_labels: Map,
}

#[derive(Clone, Debug, Deserialize)]
struct PowerState {
    code: Option<Name>,
}

/// The settings of a system pool that depend on the cluster's network, and so suit any new pool.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub max_pods: Option<u32>,
    pub subnet: Option<Name>,
    pub pod_subnet: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    Tenon,
    /// For a NodeClaim of KAITO's. It collects these, so Tenon does.
    GpuProvisioner,
    /// For some other claim. It leaves these alone once the claim is gone, and they may still be in use.
    GpuProvisionerUncollected,
}

impl AgentPool {
    /// `None` for a pool that Tenon must not touch.
    pub fn maker(&self, cluster: &str) -> Option<Maker> {
        let has = |key: &str| entry(&self.properties.node_labels, key).is_some();
        let is_kaitos = azure::KAITO_OWNERS.into_iter().any(has);
        if self.is_system() {
            None
        } else if let Some(tagged) = self.tag(azure::CLUSTER_TAG) {
            // A copy of a pool has its tags, but another name.
            let is_original = self.tag(azure::CLAIM_TAG).is_some_and(|claim| name::of_claim(claim) == self.name);
            (tagged == cluster && is_original).then_some(Maker::Tenon)
        } else if is_kaitos && has(keys::NODE_POOL) {
            Some(Maker::GpuProvisioner)
        } else {
            let is_marked = is_kaitos || has(azure::MACHINE_TYPE) || has(azure::EARLY_MACHINE_TYPE);
            let had_claim = has(keys::NODE_POOL) || has(keys::PROVISIONER_NAME);
            (is_marked && had_claim).then_some(Maker::GpuProvisionerUncollected)
        }
    }

    pub fn to_instance(&self, cluster: &str, location: &str, now: Timestamp) -> Option<Instance> {
        let maker = self.maker(cluster)?;
        let own_tag = |key| self.tag(key).filter(|_| maker == Maker::Tenon).cloned();
        let state = self.state(now);
        let unexplained = || Failure {
            message: format!("agent pool {} is in the state {}", self.name, self.properties.provisioning_state),
            is_shortage: false,
        };
        Some(Instance {
            id: self.name.clone(),
            provider_id: None,
            state,
            launched_at: self.launched_at().unwrap_or_default(),
            token: own_tag(azure::TOKEN_TAG).unwrap_or_default(),
            claim: own_tag(azure::CLAIM_TAG).unwrap_or_else(|| self.name.clone()),
            offering: self.offering(location),
            failure: (state == InstanceState::Failed).then(|| self.failure.clone().unwrap_or_else(unexplained)),
            inherited: maker == Maker::GpuProvisioner,
            ..Instance::default()
        })
    }

    pub fn is_changing(&self) -> bool {
        self.is_in("Creating") || self.is_deleting()
    }

    pub fn is_deleting(&self) -> bool {
        self.is_in(DELETING)
    }

    pub fn mark_deleting(&mut self) {
        self.properties.provisioning_state = DELETING.into();
    }

    /// `None` unless it is a system pool.
    pub fn network(&self) -> Option<Network> {
        let Properties { max_pods, subnet, pod_subnet, .. } = &self.properties;
        self.is_system().then(|| Network {
            max_pods: *max_pods,
            subnet: subnet.clone(),
            pod_subnet: pod_subnet.clone(),
        })
    }

    /// The name of its AKSNodeClass, and that class's fingerprint when the pool was made.
    pub fn class(&self) -> Option<(&Name, &Name)> {
        self.tag(azure::CLASS_TAG).zip(self.tag(azure::CLASS_HASH_TAG))
    }

    fn state(&self, now: Timestamp) -> InstanceState {
        let properties = &self.properties;
        let is_new = self.launched_at().is_some_and(|at| now.duration_since(at) < CREATED_WITHIN);
        let is_stopped = properties.power_state.as_ref().is_some_and(|it| it.code.as_deref() == Some("Stopped"));
        if self.is_deleting() {
            InstanceState::Terminating
        } else if self.is_awaited || self.is_in("Creating") {
            InstanceState::Pending
        } else if self.failure.is_some() || is_new && (self.is_in("Failed") || self.is_in("Canceled")) {
            InstanceState::Failed
        } else if self.is_spot() && self.is_in("Succeeded") && properties.count == Some(0) && !is_stopped {
            InstanceState::Interrupted
        } else {
            InstanceState::Running
        }
    }

    fn offering(&self, location: &str) -> OfferingId {
        let zone = self.properties.availability_zones.iter().flatten().next();
        let capacity_type = if self.is_spot() { keys::SPOT } else { keys::ON_DEMAND };
        OfferingId::new(self.properties.vm_size.clone(), zone_label(location, zone.map(Name::as_str)), capacity_type)
    }

    fn launched_at(&self) -> Option<Timestamp> {
        let by_label = || {
            let text = entry(&self.properties.node_labels, azure::CREATED_AT)?;
            Offset::UTC.to_timestamp(DateTime::strptime("%Y-%m-%dT%H-%M-%SZ", text.as_str()).ok()?).ok()
        };
        self.tag(azure::LAUNCHED_AT_TAG).and_then(|text| text.parse().ok()).or_else(by_label)
    }

    fn is_system(&self) -> bool {
        self.properties.mode.eq_ignore_ascii_case("System")
    }

    fn is_spot(&self) -> bool {
        self.properties.scale_set_priority.as_ref().is_some_and(|priority| priority.eq_ignore_ascii_case("Spot"))
    }

    fn is_in(&self, state: &str) -> bool {
        self.properties.provisioning_state.eq_ignore_ascii_case(state)
    }

    fn tag(&self, key: &str) -> Option<&Name> {
        entry(&self.properties.tags, key)
    }
}

/// Azure's zone `1` is `eastus-1` on a node.
pub fn zone_label(location: &str, zone: Option<&str>) -> Name {
    zone.map_or(keys::NO_ZONE.into(), |zone| format!("{location}-{zone}").into())
}

/// The reverse of [`zone_label`].
pub fn availability_zone(label: &str) -> Option<&str> {
    label.rsplit_once('-').map(|(_, zone)| zone)
}

fn entry<'a>(map: &'a Map, key: &str) -> Option<&'a Name> {
    map.as_ref()?.get(key)?.as_ref()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const WORKSPACE: &str = azure::KAITO_OWNERS[0];

    fn pool(properties: &Value) -> AgentPool {
        serde_json::from_value(json!({"name": "ws1", "properties": properties})).unwrap()
    }

    fn tags(cluster: &str, claim: &str) -> Value {
        json!({azure::CLUSTER_TAG: cluster, azure::CLAIM_TAG: claim, azure::LAUNCHED_AT_TAG: "2026-01-01T00:00:00Z"})
    }

    #[test]
    fn only_pools_that_tenon_or_gpu_provisioner_made_have_a_maker() {
        let kaitos = json!({WORKSPACE: "w", keys::NODE_POOL: "kaito"});
        let uncollected = Some(Maker::GpuProvisionerUncollected);
        let cases = [
            (json!({"tags": tags("prod", "ws1")}), Some(Maker::Tenon)),
            (json!({"tags": tags("prod", "ws1"), "mode": "System"}), None),
            (json!({"tags": tags("prod", "ws2")}), None),
            (json!({"tags": tags("staging", "ws1"), "nodeLabels": kaitos}), None),
            (json!({"tags": null, "nodeLabels": kaitos}), Some(Maker::GpuProvisioner)),
            (json!({"nodeLabels": kaitos, "mode": "System"}), None),
            (json!({"nodeLabels": {WORKSPACE: "w", keys::PROVISIONER_NAME: "default"}}), uncollected),
            (json!({"nodeLabels": {azure::MACHINE_TYPE: "gpu", keys::NODE_POOL: "kaito"}}), uncollected),
            (json!({"nodeLabels": {WORKSPACE: "w"}}), None),
            (json!({"nodeLabels": {keys::NODE_POOL: "default"}, "tags": {"team": null}}), None),
        ];
        for (properties, expected) in cases {
            assert_eq!(pool(&properties).maker("prod"), expected, "{properties}");
        }
    }

    #[test]
    fn a_pool_fails_only_while_it_is_new_and_a_spot_pool_without_a_machine_was_evicted() {
        let evicted = json!({"scaleSetPriority": "Spot", "count": 0});
        let stopped = json!({"scaleSetPriority": "Spot", "count": 0, "powerState": {"code": "Stopped"}});
        let cases = [
            ("Creating", 5, &evicted, InstanceState::Pending),
            ("Succeeded", 5, &json!({"count": 1}), InstanceState::Running),
            ("Upgrading", 5, &json!({}), InstanceState::Running),
            ("Failed", 5, &json!({}), InstanceState::Failed),
            ("Canceled", 5, &json!({}), InstanceState::Failed),
            ("Failed", 90, &json!({}), InstanceState::Running),
            ("Deleting", 5, &json!({}), InstanceState::Terminating),
            ("Succeeded", 90, &evicted, InstanceState::Interrupted),
            ("Succeeded", 90, &stopped, InstanceState::Running),
        ];
        for (state, minutes, more, expected) in cases {
            let mut properties = json!({"tags": tags("prod", "ws1"), "provisioningState": state});
            json_patch::merge(&mut properties, more);
            let pool = pool(&properties);
            let now = pool.launched_at().unwrap() + SignedDuration::from_mins(minutes);
            assert_eq!(pool.state(now), expected, "{properties} after {minutes} minutes");
        }
    }

    #[test]
    fn a_pool_of_gpu_provisioner_is_known_by_its_name_and_dated_by_its_label() {
        let labels = json!({WORKSPACE: "w", keys::NODE_POOL: "kaito", azure::CREATED_AT: "2026-03-04T05-06-07Z"});
        let pool = pool(&json!({"nodeLabels": labels, "vmSize": "Standard_NC6s_v3"}));
        let instance = pool.to_instance("prod", "eastus", Timestamp::UNIX_EPOCH).unwrap();
        assert_eq!((instance.token.as_str(), instance.claim.as_str(), instance.inherited), ("", "ws1", true));
        assert_eq!(instance.launched_at.to_string(), "2026-03-04T05:06:07Z");
        assert_eq!(instance.offering.to_string(), "on-demand Standard_NC6s_v3 in 0");
    }
}
