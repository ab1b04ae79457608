//! Instance types, from what a MachineDeployment and its infrastructure template say to cluster-autoscaler.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use itertools::{Itertools, chain};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

use super::deployment::{MachineDeployment, Template};
use super::{keys as annotations, kubeadm};
use crate::api::quantity::{Quantity, ResourceList, to_resources};
use crate::api::{self, syntax};
use crate::cloud::kubelet::KubeletSettings;
use crate::model::{Attribute, Device, DeviceSet, InstanceType, Labels, Name, Offering, Price, Resources, Taint, keys};

const DEFAULT_PODS: i64 = 110;
/// The kernel and the hypervisor keep some of a machine's memory. Real nodes correct this.
const MEMORY_OVERHEAD_PERMILLE: i64 = 75;
/// The kubelet's default thresholds for eviction.
const MEMORY_HELD_BACK: i64 = 100 << 20;
const DISK_HELD_BACK_PERCENT: i64 = 10;
const MOST_GPUS: u32 = 4096;
/// Cluster API copies a Machine's labels in these domains, and in their subdomains, to its Node.
const NODE_LABEL_DOMAINS: [&str; 2] = ["node-restriction.kubernetes.io", "node.cluster.x-k8s.io"];
const NODE_ROLE_DOMAIN: &str = "node-role.kubernetes.io";

/// By the hour, for a template that has no price. It makes one large machine cheaper than two of half its size.
const PRICE_OF_MACHINE: f64 = 0.01;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateStatus {
    capacity: ResourceList,
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeInfo {
    architecture: Option<Name>,
    operating_system: Option<Name>,
}

/// The value of the instance-type label that the MachineDeployment states, or else its own name.
pub fn type_name(deployment: &MachineDeployment) -> Name {
    let mut labels = entries(deployment, "labels").filter_map(|entry| entry.split_once('='));
    let stated = labels.find(|(key, _)| keys::canonical(key) == keys::INSTANCE_TYPE);
    stated.map_or_else(|| deployment.name_any().into(), |(_, name)| name.into())
}

/// The type has one offering, whose `reservation` names the MachineDeployment.
pub fn instance_type(template: &Template) -> anyhow::Result<InstanceType> {
    let deployment = &template.deployment;
    let status = &template.infrastructure.object.data["status"];
    let status: Option<TemplateStatus> = api::decode(status).context("the status of its infrastructure template")?;
    let TemplateStatus { capacity, node_info } = status.unwrap_or_default();
    let nominal = size(deployment, &capacity)?;

    let mut labels = labels(deployment)?;
    let mut take = |key: &str, default: Option<Name>, fallback: &str| {
        labels.remove(key).or(default).unwrap_or_else(|| fallback.into())
    };
    let failure_domain = deployment.spec.template.spec.failure_domain.as_deref();
    let zone =
        take(keys::ZONE, failure_domain.filter(|it| syntax::label_value(it).is_ok()).map(Name::from), keys::NO_ZONE);
    let capacity_type = take(keys::CAPACITY_TYPE, None, keys::ON_DEMAND);
    let platform = Labels::from([
        (keys::ARCH.into(), take(keys::ARCH, node_info.architecture, "amd64")),
        (keys::OS.into(), take(keys::OS, node_info.operating_system, "linux")),
    ]);
    labels.remove(keys::INSTANCE_TYPE);
    labels.extend(platform.clone());

    let devices = devices(deployment)?;
    let offering = Offering {
        zone,
        capacity_type,
        price: stated_price(deployment)?.unwrap_or_else(|| price_by_size(&nominal, &devices)),
        labels,
        taints: taints(deployment)?,
        available: true,
        reservation: Some(deployment.name_any().into()),
        count: room(deployment)?,
    };
    let listed = InstanceType {
        name: type_name(deployment),
        labels: platform,
        attach_limits: attach_limits(deployment)?,
        devices,
        offerings: vec![offering],
        ..with_default_overhead(nominal)
    };
    Ok(with_kubelet_flags(template, &listed).unwrap_or(listed))
}

/// Makes one type of those that have the same name. Where their sizes differ, the smaller counts.
pub fn merge(types: Vec<InstanceType>) -> Vec<InstanceType> {
    let by_name = types.into_iter().into_group_map_by(|it| it.name.clone());
    by_name
        .into_values()
        .filter_map(|same| same.into_iter().reduce(merge_two))
        .sorted_by_key(|it| it.name.clone())
        .collect()
}

fn merge_two(mut merged: InstanceType, other: InstanceType) -> InstanceType {
    if merged.offerings.is_empty() || other.offerings.is_empty() {
        return if merged.offerings.is_empty() { other } else { merged };
    }
    merged.capacity = merged.capacity.lower(&other.capacity);
    merged.allocatable = merged.allocatable.lower(&other.allocatable);
    merged.devices.retain(|it| other.devices.contains(it));
    for (driver, limit) in other.attach_limits {
        merged.attach_limits.entry(driver).and_modify(|known| *known = limit.min(*known)).or_insert(limit);
    }
    merged.offerings.extend(other.offerings);
    merged
}

fn described<'a>(deployment: &'a MachineDeployment, name: &str) -> Option<&'a str> {
    let value = deployment.annotations().get(&format!("{}{name}", annotations::CAPACITY))?;
    Some(value.trim()).filter(|value| !value.is_empty())
}

fn entries<'a>(deployment: &'a MachineDeployment, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    described(deployment, name).unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

fn annotation_name(name: &str) -> String {
    format!("the annotation {}{name}", annotations::CAPACITY)
}

/// The annotations count before the template's status.
fn size(deployment: &MachineDeployment, from_status: &ResourceList) -> anyhow::Result<Resources> {
    let mut size = to_resources(from_status).context("status.capacity of its infrastructure template")?;
    let standard = [
        ("cpu", keys::CPU),
        ("memory", keys::MEMORY),
        ("ephemeral-disk", keys::EPHEMERAL_STORAGE),
        ("maxPods", keys::PODS),
    ];
    for (name, resource) in chain(standard, described(deployment, "gpu-type").map(|resource| ("gpu-count", resource))) {
        if let Some(text) = described(deployment, name) {
            size.set(resource, Quantity::from(text).amount(resource).with_context(|| annotation_name(name))?);
        }
    }
    if size.pods == 0 {
        size.pods = DEFAULT_PODS;
    }
    let advice = format!("set the annotations {0}cpu and {0}memory", annotations::CAPACITY);
    ensure!(size.cpu > 0 && size.memory > 0, "the size of its machines is not known: {advice}");
    ensure!(size.memory > 2 * MEMORY_HELD_BACK, "{} bytes are too little memory; is the unit missing?", size.memory);
    Ok(size)
}

fn with_default_overhead(mut capacity: Resources) -> InstanceType {
    capacity.memory -= capacity.memory / 1000 * MEMORY_OVERHEAD_PERMILLE;
    let (mut allocatable, disk) = (capacity.clone(), capacity.get(keys::EPHEMERAL_STORAGE));
    allocatable.memory -= MEMORY_HELD_BACK;
    allocatable.set(keys::EPHEMERAL_STORAGE, disk - disk / 100 * DISK_HELD_BACK_PERCENT);
    InstanceType { capacity, allocatable, ..InstanceType::default() }
}

/// `None` if a flag cannot be read, as one that cloud-init fills in. The first real node then tells.
fn with_kubelet_flags(template: &Template, listed: &InstanceType) -> Option<InstanceType> {
    let config = template.bootstrap.as_ref().filter(|it| kubeadm::is_config(&it.makes))?;
    let settings = kubeadm::kubelet_settings(&config.object.data["spec"]["template"]["spec"]);
    KubeletSettings::read(Some(&settings)).ok()?.apply(listed).ok()
}

fn labels(deployment: &MachineDeployment) -> anyhow::Result<Labels> {
    let reaches_node = |key: &str| {
        let domain = key.split('/').next().unwrap_or_default();
        let is_within =
            |parent: &&str| domain.strip_suffix(parent).is_some_and(|it| it.is_empty() || it.ends_with('.'));
        domain == NODE_ROLE_DOMAIN || NODE_LABEL_DOMAINS.iter().any(is_within)
    };
    let of_machines = deployment.spec.template.metadata.labels.iter().filter(|(key, _)| reaches_node(key));
    let mut labels: Labels = of_machines.map(|(key, value)| (key.into(), value.into())).collect();
    for entry in entries(deployment, "labels") {
        let read = || {
            let (key, value) = entry.split_once('=').with_context(|| format!("{entry:?} is not KEY=VALUE"))?;
            syntax::qualified_name(key).and(syntax::label_value(value))?;
            anyhow::Ok((keys::canonical(key).into(), value.into()))
        };
        labels.extend([read().with_context(|| annotation_name("labels"))?]);
    }
    Ok(labels)
}

/// Those that stay on the node.
fn taints(deployment: &MachineDeployment) -> anyhow::Result<Vec<Taint>> {
    let read = |entry: &str| {
        let taint: Taint = entry.parse().map_err(anyhow::Error::msg)?;
        syntax::qualified_name(&taint.key).and(syntax::label_value(&taint.value))?;
        anyhow::Ok(taint)
    };
    let stated: Vec<_> =
        entries(deployment, "taints").map(read).try_collect().with_context(|| annotation_name("taints"))?;
    let of_machines = deployment.spec.template.spec.other_fields.get("taints").and_then(Value::as_array);
    let lasting = of_machines.into_iter().flatten().filter(|it| it["propagation"] == "Always");
    let lasting = lasting.filter_map(|it| api::decode::<api::taint::Taint>(it).ok()).map(|it| Taint::from(&it));
    Ok(chain(stated, lasting).filter(|it| !it.is_transient()).unique_by(|it| (it.key.clone(), it.effect)).collect())
}

fn attach_limits(deployment: &MachineDeployment) -> anyhow::Result<BTreeMap<Name, u32>> {
    let read = |entry: &str| {
        let limit =
            entry.split_once('=').and_then(|(driver, limit)| Some((driver.trim().into(), limit.trim().parse().ok()?)));
        limit.with_context(|| format!("{}: {entry:?} is not DRIVER=NUMBER", annotation_name("csi-driver")))
    };
    entries(deployment, "csi-driver").map(read).collect()
}

/// As to cluster-autoscaler, a GPU has only the attribute `type` until a real node has published it.
fn devices(deployment: &MachineDeployment) -> anyhow::Result<Vec<DeviceSet>> {
    let (Some(driver), Some(count)) = (described(deployment, "dra-driver"), described(deployment, "gpu-count")) else {
        return Ok(Vec::new());
    };
    let count = count.parse().ok().filter(|count| *count <= MOST_GPUS);
    let count = count.with_context(|| format!("{} is no number up to {MOST_GPUS}", annotation_name("gpu-count")))?;
    let attributes = [("type".into(), Attribute::String("gpu".into()))].into();
    let device = Arc::new(Device { driver: driver.into(), attributes, capacity: BTreeMap::new(), unmodelled: None });
    Ok(Vec::from_iter((count > 0).then_some(DeviceSet { device, count })))
}

/// The MachineDeployment's own replicas count against its maximum size.
fn room(deployment: &MachineDeployment) -> anyhow::Result<Option<u32>> {
    let Some(text) = deployment.annotations().get(annotations::MAX_SIZE) else { return Ok(None) };
    let most = text.trim().parse::<u32>().ok();
    let most = most.with_context(|| format!("the annotation {}: {text:?} is not a count", annotations::MAX_SIZE))?;
    Ok(Some(most.saturating_sub(deployment.spec.replicas)))
}

fn stated_price(deployment: &MachineDeployment) -> anyhow::Result<Option<Price>> {
    let read = |text: &String| {
        let price = text.trim().parse().ok().and_then(Price::from_hourly);
        price.with_context(|| format!("the annotation {}: {text:?} is not a price such as 0.5", annotations::PRICE))
    };
    deployment.annotations().get(annotations::PRICE).map(read).transpose()
}

fn price_by_size(size: &Resources, devices: &[DeviceSet]) -> Price {
    let mut size = size.clone();
    if size.accelerators() == 0.0 {
        size.set("devices/gpu", devices.iter().map(|it| i64::from(it.count)).sum());
    }
    Price::from_hourly(PRICE_OF_MACHINE + size.typical_price()).unwrap_or(Price(u64::MAX))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::deployment::tests::template;
    use super::*;

    /// A name without a slash is one of cluster-autoscaler's for the capacity.
    fn annotated(pairs: &[(&str, &str)]) -> Template {
        let full =
            |name: &str| if name.contains('/') { name.into() } else { format!("{}{name}", annotations::CAPACITY) };
        let annotations: BTreeMap<String, _> = pairs.iter().map(|(name, value)| (full(name), value)).collect();
        template(&json!({"metadata": {"annotations": annotations}}))
    }

    #[test]
    fn the_annotations_count_before_the_templates_status_and_kubelet_flags_before_both() {
        let mut template = annotated(&[("memory", ""), ("gpu-type", "nvidia.com/gpu"), ("gpu-count", "2")]);
        let status = json!({"capacity": {"cpu": "8", "memory": "8000Mi"}, "nodeInfo": {"architecture": "arm64"}});
        template.infrastructure.object.data = json!({"status": status});
        let it = instance_type(&template).unwrap();
        assert_eq!(it.allocatable.to_string(), "cpu=4, memory=7300Mi, pods=110, nvidia.com/gpu=2");
        assert_eq!((&*it.name, &*it.labels[keys::ARCH], &*it.offerings[0].zone), ("md", "arm64", keys::NO_ZONE));
        assert_eq!(it.offerings[0].price, Price::from_hourly(0.01 + 4.0 * 0.03 + 7.8125 * 0.004 + 2.0).unwrap());

        let flags =
            json!([{"name": "kube-reserved", "value": "cpu=1, memory=300Mi"}, {"name": "max-pods", "value": "9"}]);
        let spec = json!({"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": flags}}});
        template.bootstrap.as_mut().unwrap().object.data = json!({"spec": {"template": {"spec": spec}}});
        let it = instance_type(&template).unwrap();
        assert_eq!(it.allocatable.to_string(), "cpu=3, memory=7000Mi, pods=9, nvidia.com/gpu=2");
    }

    #[test]
    fn an_offering_has_the_labels_taints_price_and_room_of_its_deployment() {
        let labels = "team=a, node.kubernetes.io/instance-type=big,topology.kubernetes.io/zone=z,";
        let mut template = annotated(&[
            ("labels", labels),
            ("taints", "gpu=yes:NoSchedule, karpenter.sh/unregistered:NoExecute"),
            ("csi-driver", "disk.example.com=25"),
            ("dra-driver", "gpu.nvidia.com"),
            ("gpu-count", "2"),
            (annotations::PRICE, " 0.50"),
            (annotations::MAX_SIZE, "10"),
        ]);
        template.deployment.spec.replicas = 3;
        let of_machines = [("node.cluster.x-k8s.io", "x"), ("example.com/other", "y")];
        template.deployment.spec.template.metadata.labels = of_machines.map(|(a, b)| (a.into(), b.into())).into();
        let it = instance_type(&template).unwrap();
        let offering = &it.offerings[0];
        assert_eq!(it.offering_id(offering).to_string(), "on-demand big in z from md");
        assert_eq!(offering.labels.keys().join(" "), "kubernetes.io/arch kubernetes.io/os node.cluster.x-k8s.io team");
        assert_eq!(offering.taints.iter().join(","), "gpu=yes:NoSchedule");
        assert_eq!((offering.price.hourly(), offering.count), (0.5, Some(7)));
        assert_eq!((it.attach_limits["disk.example.com"], it.devices[0].count), (25, 2));
    }

    #[test]
    fn a_bad_annotation_is_named() {
        for (name, value, expected) in [
            ("cpu", "", "is not known"),
            ("cpu", "four", "kubernetes.io/cpu"),
            ("memory", "16", "is the unit missing?"),
            ("labels", "team", "is not KEY=VALUE"),
            ("labels", "team=a --other-flag", "is not a label value"),
            ("taints", "gpu=yes", "kubernetes.io/taints"),
            ("csi-driver", "disk", "is not DRIVER=NUMBER"),
            (annotations::PRICE, "$1", "is not a price"),
            (annotations::MAX_SIZE, "-1", "is not a count"),
        ] {
            let error = format!("{:#}", instance_type(&annotated(&[(name, value)])).unwrap_err());
            assert!(error.contains(expected), "{name}: {error}");
        }
    }

    #[test]
    fn deployments_of_one_type_are_its_offerings() {
        let of = |cpu| instance_type(&annotated(&[("cpu", cpu)])).unwrap();
        let unusable = InstanceType { name: "md".into(), ..InstanceType::default() };
        let [merged] = &merge(vec![unusable.clone(), of("8"), unusable, of("6")])[..] else { panic!("not one type") };
        assert_eq!((merged.allocatable.cpu, merged.offerings.len()), (6000, 2));
    }
}
