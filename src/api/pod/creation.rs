//! What the API server adds to a pod as it stores it, for planning pods that do not exist yet.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use serde::Deserialize;

use super::PodObject;
use crate::api::meta::{self, StringMap, nullable};
use crate::api::quantity::{self, ResourceList};
use crate::api::volume::ClaimObject;
use crate::api::{Error, Within};
use crate::model::{Effect, Name, keys};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PriorityClass {
    value: i32,
    #[serde(default, deserialize_with = "nullable")]
    global_default: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct RuntimeClass {
    #[serde(default, deserialize_with = "nullable")]
    overhead: Overhead,
    #[serde(default, deserialize_with = "nullable")]
    scheduling: RuntimeScheduling,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Overhead {
    pod_fixed: Option<ResourceList>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuntimeScheduling {
    node_selector: Option<StringMap>,
    tolerations: Option<Vec<Toleration>>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LimitRange {
    #[serde(default, deserialize_with = "nullable")]
    spec: LimitRangeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct LimitRangeSpec {
    limits: Option<Vec<Limit>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Limit {
    r#type: String,
    min: Option<ResourceList>,
    max: Option<ResourceList>,
    default: Option<ResourceList>,
    default_request: Option<ResourceList>,
}

/// The objects that the API server's admission plugins consult.
#[derive(Debug, Default)]
pub struct Defaults {
    priorities: BTreeMap<Name, PriorityClass>,
    runtimes: BTreeMap<Name, RuntimeClass>,
    /// Requests for containers that state none, by namespace and then by LimitRange.
    requests: BTreeMap<Name, BTreeMap<Name, ResourceList>>,
}

impl Defaults {
    pub fn add_priority_class(&mut self, name: Name, class: PriorityClass) {
        self.priorities.insert(name, class);
    }

    pub fn add_runtime_class(&mut self, name: Name, class: RuntimeClass) -> Result<(), Error> {
        check(&class.overhead.pod_fixed).within("overhead.podFixed")?;
        self.runtimes.insert(name, class);
        Ok(())
    }

    pub fn add_limit_range(&mut self, namespace: Name, name: Name, range: LimitRange) -> Result<(), Error> {
        let mut requests = ResourceList::new();
        let limits = range.spec.limits.into_iter().flatten().enumerate();
        for (index, limit) in limits.filter(|(_, limit)| limit.r#type == "Container") {
            // Each stands in for the next, where that is missing.
            let lists = [
                ("min", limit.min),
                ("max", limit.max),
                ("default", limit.default),
                ("defaultRequest", limit.default_request),
            ];
            for (field, list) in lists {
                check(&list).within(format_args!("spec.limits[{index}].{field}"))?;
                requests.extend(list.into_iter().flatten());
            }
        }
        self.requests.entry(namespace).or_default().insert(name, requests);
        Ok(())
    }

    /// The classes that a pod names and that are not known here, each with its kind.
    pub fn missing_classes(&self, pod: &PodObject) -> impl Iterator<Item = String> {
        let priority = meta::non_empty(pod.spec.priority_class_name.as_deref())
            .filter(|name| pod.spec.critical_priority().is_none() && !self.priorities.contains_key(name));
        let runtime =
            meta::non_empty(pod.spec.runtime_class_name.as_deref()).filter(|name| !self.runtimes.contains_key(name));
        let priority = priority.map(|name| format!("PriorityClass {name}"));
        priority.into_iter().chain(runtime.map(|name| format!("RuntimeClass {name}")))
    }

    /// Fails with the reason if the API server would refuse the pod.
    pub fn apply(&self, namespace: &str, pod: &mut PodObject) -> Result<(), String> {
        for requests in self.requests.get(namespace).into_iter().flat_map(BTreeMap::values) {
            pod.default_requests(requests);
        }
        pod.spec.priority = self.priority(pod).or(pod.spec.priority);
        pod.tolerate_outages();
        let Some((name, runtime)) =
            pod.spec.runtime_class_name.as_deref().and_then(|it| self.runtimes.get_key_value(it))
        else {
            return Ok(());
        };
        pod.spec.overhead.clone_from(&runtime.overhead.pod_fixed);
        pod.spec.tolerations.get_or_insert_default().extend(runtime.scheduling.tolerations.iter().flatten().cloned());
        let mut selector = runtime.scheduling.node_selector.iter().flatten();
        selector.try_for_each(|(key, value)| pod.select_nodes(key, value, &format!("RuntimeClass {name}")))
    }

    /// Of several default classes, the lowest counts.
    fn priority(&self, pod: &PodObject) -> Option<i32> {
        match meta::non_empty(pod.spec.priority_class_name.as_deref()) {
            Some(name) => self.priorities.get(&name).map(|class| class.value),
            None => self.priorities.values().filter(|class| class.global_default).map(|class| class.value).min(),
        }
    }
}

fn check(list: &Option<ResourceList>) -> Result<(), Error> {
    list.iter().try_for_each(|list| quantity::to_resources(list).map(drop))
}

impl PodObject {
    /// Adds to the node selector on behalf of `source`, unless the pod selects another value.
    pub fn select_nodes(&mut self, key: &str, value: &str, source: &str) -> Result<(), String> {
        let own = self.spec.node_selector.get_or_insert_default().entry(key.into()).or_insert_with(|| value.into());
        if own == value { Ok(()) } else { Err(format!("it selects {key}={own}, but its {source} requires {value}")) }
    }

    /// The template of each generic ephemeral volume's claim, by the volume's name.
    pub fn ephemeral_claims(&self) -> impl Iterator<Item = (&str, &ClaimObject)> {
        self.spec.volumes.iter().flatten().filter_map(|volume| {
            Some((volume.name.as_deref()?, volume.ephemeral.as_ref()?.volume_claim_template.as_ref()?))
        })
    }

    /// Puts a claim in the place of any volume of this name, as the StatefulSet controller does.
    pub fn mount_claim(&mut self, volume: &str, claim: &str) {
        let source = super::core::PersistentVolumeClaimVolumeSource { claim_name: claim.into(), read_only: None };
        let volumes = self.spec.volumes.get_or_insert_default();
        volumes.retain(|other| other.name.as_deref() != Some(volume));
        volumes.push(super::Volume {
            name: Some(volume.into()),
            persistent_volume_claim: Some(source),
            ephemeral: None,
            inline_disk: None,
        });
    }

    pub fn has_containers(&self) -> bool {
        self.spec.containers.as_ref().is_some_and(|containers| !containers.is_empty())
    }

    /// A container's own limit comes first, since that is copied to its request before any plugin runs.
    fn default_requests(&mut self, defaults: &ResourceList) {
        for container in self.spec.containers.iter_mut().chain(&mut self.spec.init_containers).flatten() {
            let stated = container.resources.get_or_insert_default();
            for (resource, amount) in defaults {
                if !stated.limits.as_ref().is_some_and(|limits| limits.contains_key(resource)) {
                    stated.requests.get_or_insert_default().entry(resource.clone()).or_insert_with(|| amount.clone());
                }
            }
        }
    }

    fn tolerate_outages(&mut self) {
        let effect = Effect::NoExecute.as_str();
        let covers = |field: &Option<String>, wanted| field.as_deref().is_none_or(|it| it.is_empty() || it == wanted);
        let tolerations = self.spec.tolerations.get_or_insert_default();
        for key in [keys::NOT_READY_TAINT, keys::UNREACHABLE_TAINT] {
            if !tolerations.iter().any(|own| covers(&own.key, key) && covers(&own.effect, effect)) {
                let (key, operator, effect) = (Some(key.into()), Some("Exists".into()), Some(effect.into()));
                tolerations.push(Toleration { key, operator, effect, ..Toleration::default() });
            }
        }
    }
}
