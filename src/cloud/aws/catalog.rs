//! What a class can launch, and how much of each instance type is left for pods.

use std::collections::{BTreeMap, HashSet};

use itertools::{Itertools, iproduct};
use serde_json::Value;

use super::machine_type::MachineType;
use super::prices::Prices;
use super::{extra_costs, images, keys as aws, reservations, template};
use crate::api::ec2::{Class, Family, Findings};
use crate::cloud::kubelet::KubeletSettings;
use crate::model::{Catalog, InstanceType, Labels, Name, Offering, OfferingId, Resources, keys};

/// What firmware and kernel take of the nominal memory, in thousandths. A real node's figure replaces the estimate.
const MEMORY_LOST: i64 = 75;
/// Graviton's kernel sets this aside for devices.
const ARM_MEMORY_LOST_MIB: i64 = 64;
/// What the images reserve of the first CPUs, in millicores. Each further CPU adds 2.5.
const RESERVED_OF_FIRST_CPUS: [i64; 4] = [60, 10, 5, 5];
const MEMORY_EVICTION_MIB: i64 = 100;

/// The instance types of a region, and the pairs of type and zone on offer.
#[derive(Debug, Default)]
pub struct Range {
    pub region: Name,
    pub types: BTreeMap<Name, MachineType>,
    pub offered: HashSet<(Name, Name)>,
}

pub struct Sizing<'a> {
    class: &'a Class,
    kubelet: KubeletSettings,
    max_pods: Option<i64>,
    has_public_address: bool,
}

impl<'a> Sizing<'a> {
    pub fn new(class: &'a Class) -> anyhow::Result<Self> {
        let kubelet = KubeletSettings::read(Some(&Value::Object(class.kubelet.clone())))?;
        let max_pods = class.kubelet.get("maxPods").and_then(Value::as_i64).filter(|pods| *pods > 0);
        Ok(Self { class, kubelet, max_pods, has_public_address: class.public_address == Some(true) })
    }

    /// Before `podsPerCore`, which the kubelet applies itself.
    pub fn max_pods(&self, machine: &MachineType) -> i64 {
        self.max_pods.unwrap_or_else(|| self.addressable_pods(machine))
    }

    fn addressable_pods(&self, machine: &MachineType) -> i64 {
        let efa_only = self.class.options.efa_only_interfaces().filter(|it| it.network_card_index == 0).count();
        machine.addressable_pods(i64::from(self.class.reserved_enis) + efa_only as i64)
    }

    /// A class that lists its interfaces gets those and no others.
    fn devices(&self, machine: &MachineType) -> Resources {
        let mut devices = machine.devices();
        if !self.class.options.interfaces.is_empty() {
            devices.set(aws::EFA, self.class.options.efa_only_interfaces().count() as i64);
        }
        devices
    }

    /// Without offerings.
    pub fn instance_type(&self, machine: &MachineType, region: &str) -> anyhow::Result<InstanceType> {
        let nominal_mib = machine.memory_mib - if machine.arch == "arm64" { ARM_MEMORY_LOST_MIB } else { 0 };
        let memory_mib = nominal_mib * (1000 - MEMORY_LOST) / 1000;
        let disks = template::disks(self.class, 0);
        let disk = match self.class.uses_local_disks && machine.nvme_gb > 0 {
            true => machine.nvme_gb * 1_000_000_000,
            false => i64::from(template::pod_disk_gib(self.class.family, &disks)) << 30,
        };
        // Amazon Linux sizes its reserve before it reads `maxPods`.
        let reserved_for = match self.class.family {
            Family::Bottlerocket => self.max_pods(machine),
            _ => machine.addressable_pods(0),
        };
        let first_cpus = RESERVED_OF_FIRST_CPUS.iter().take(machine.cpus.try_into().unwrap_or(0));
        let reserved_cpu = first_cpus.sum::<i64>() + (machine.cpus - 4).max(0) * 5 / 2;
        let sizes = [
            (keys::CPU, machine.cpus * 1000, reserved_cpu),
            (keys::MEMORY, memory_mib << 20, (255 + 11 * reserved_for + MEMORY_EVICTION_MIB) << 20),
            (keys::EPHEMERAL_STORAGE, disk, (1 << 30) + disk / 10),
            (keys::PODS, self.addressable_pods(machine), 0),
        ];
        let mut labels = machine.labels();
        labels.insert(keys::REGION.into(), region.into());
        labels.extend(self.class.is_dedicated.then(|| (keys::TENANCY.into(), keys::DEDICATED.into())));
        let attachable = u32::try_from(machine.ebs_attachments - disks.len().max(1) as i64).ok();
        self.kubelet.apply(&InstanceType {
            name: machine.name.clone(),
            labels,
            capacity: Resources::from_iter(sizes.map(|(name, all, _)| (name, all))) + &self.devices(machine),
            allocatable: Resources::from_iter(sizes.map(|(name, all, held)| (name, (all - held).max(0))))
                + &self.devices(machine),
            attach_limits: attachable.map(|limit| (aws::EBS_DRIVER.into(), limit)).into_iter().collect(),
            devices: machine.published_devices(),
            extra_costs: extra_costs::of(self.class, machine, self.has_public_address),
            offerings: Vec::new(),
        })
    }
}

/// The types that one of the class's images suits, in the zones where it has a subnet.
pub fn build(
    class: &Class,
    findings: &Findings,
    range: &Range,
    prices: &Prices,
    is_available: impl Fn(&OfferingId) -> bool,
) -> anyhow::Result<Catalog> {
    let by_subnets = findings.subnets.iter().any(|subnet| subnet.gives_public_addresses);
    let sizing = Sizing { has_public_address: class.public_address.unwrap_or(by_subnets), ..Sizing::new(class)? };
    let zones = findings.subnets.iter().map(|subnet| (&subnet.zone, &subnet.zone_id)).sorted().dedup().collect_vec();
    let group = findings.placement_group.as_ref();
    let mut types = Vec::new();
    for machine in range.types.values().filter(|machine| can_launch(class, findings, machine)) {
        let zones =
            zones.iter().filter(|(zone, _)| range.offered.contains(&(machine.name.clone(), zone.as_str().into())));
        let mut instance_type = sizing.instance_type(machine, &range.region)?;
        instance_type.labels.extend(group.map(|group| (aws::PLACEMENT_GROUP.into(), group.id.as_str().into())));
        let priced =
            iproduct!([keys::ON_DEMAND, keys::SPOT], zones.clone()).filter_map(|(capacity_type, (zone, id))| {
                Some(Offering {
                    price: prices.of(machine, zone, capacity_type)?,
                    zone: zone.as_str().into(),
                    capacity_type: capacity_type.into(),
                    labels: zone_labels(zone, id),
                    available: true,
                    ..Offering::default()
                })
            });
        let reserved = iproduct!(&findings.reservations, zones.clone()).filter(|(it, (zone, _))| {
            it.instance_type == machine.name && it.availability_zone == **zone && it.is_dedicated == class.is_dedicated
        });
        for mut offering in
            priced.chain(reserved.map(|(it, (zone, id))| reservations::offering(it, zone_labels(zone, id))))
        {
            offering.available &= is_available(&instance_type.offering_id(&offering))
                && group.and_then(|group| group.zone.as_ref()).is_none_or(|zone| *zone == offering.zone);
            instance_type.offerings.push(offering);
        }
        if !machine.supports(&class.options, group) {
            instance_type.offerings.iter_mut().for_each(|offering| offering.available = false);
        }
        // One that only lacks a price or an option stays listed, or its nodes would drift.
        if zones.count() > 0 {
            types.push(instance_type);
        }
    }
    Ok(types.into())
}

fn can_launch(class: &Class, findings: &Findings, machine: &MachineType) -> bool {
    (class.launch_template.is_some() || images::suiting(&findings.images, machine).is_some())
        // Amazon Linux 2023 does not boot on the first Graviton.
        && !(class.family == Family::Al2023 && machine.name.starts_with("a1."))
}

fn zone_labels(zone: &str, id: &str) -> Labels {
    Labels::from([(aws::ZONE_ID.into(), id.into()), (aws::EBS_ZONE.into(), zone.into())])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::ec2::Disk;
    use crate::cloud::aws::table;

    #[test]
    fn the_class_decides_what_is_allocatable() {
        let with = |family, kubelet: Value| Class {
            family,
            kubelet: kubelet.as_object().unwrap().clone(),
            ..Class::default()
        };
        let disk = |device: &str, size| Disk { device: device.into(), size_gib: Some(size), ..Disk::default() };
        let disks =
            |family| Class { family, disks: vec![disk("/dev/xvda", 10), disk("/dev/xvdb", 100)], ..Class::default() };
        let local = Class { uses_local_disks: true, ..Class::default() };
        // Memory in MiB, pods, and disk in GiB.
        let cases = [
            ("m5.large", Class::default(), (6903, 29, 17)),
            ("m5.large", with(Family::Al2023, json!({"maxPods": 110})), (6903, 110, 17)),
            ("m5.large", with(Family::Bottlerocket, json!({"maxPods": 110})), (6012, 110, 17)),
            ("m5.large", with(Family::Al2023, json!({"podsPerCore": 4})), (6903, 8, 17)),
            ("m5.large", with(Family::Al2023, json!({"kubeReserved": {"memory": "1000Mi"}})), (6477, 29, 17)),
            ("m5.large", disks(Family::Al2023), (6903, 29, 8)),
            ("m5.large", disks(Family::Bottlerocket), (6903, 29, 89)),
            ("m5.large", local.clone(), (6903, 29, 17)),
            ("m5.large", Class { reserved_enis: 1, ..Class::default() }, (6903, 20, 17)),
            ("m5d.large", local, (6903, 29, 61)),
        ];
        for (name, class, expected) in cases {
            let room = Sizing::new(&class).unwrap().instance_type(table::find(name).unwrap(), "").unwrap().allocatable;
            assert_eq!((room.memory >> 20, room.pods, room.get(keys::EPHEMERAL_STORAGE) >> 30), expected, "{class:?}");
        }
    }
}
