//! What EC2 says of an instance type, and the labels and devices that follow from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::keys;
use crate::api::ec2::{NetworkInterface, Options, PlacementGroup, Switch};
use crate::cloud::nvidia;
use crate::model::{self, DeviceSet, Labels, Name, Resources};

/// Also a row of the shipped table. Zero and the empty name stand for what a type does not have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineType {
    pub name: Name,
    /// As Kubernetes spells it.
    pub arch: Name,
    pub cpus: i64,
    pub memory_mib: i64,
    pub hypervisor: Name,
    pub cpu_manufacturer: Name,
    pub cpu_mhz: i64,
    /// On the default network card, the only one that pods use.
    pub interfaces: i64,
    pub addresses_per_interface: i64,
    /// No API tells this, so it always comes from the table.
    pub pod_enis: i64,
    pub efa_interfaces: i64,
    pub network_mbps: i64,
    pub encrypts_in_transit: bool,
    pub ebs_mbps: i64,
    pub ebs_attachments: i64,
    pub nvme_gb: i64,
    pub enclaves: bool,
    pub gpu_manufacturer: Name,
    pub gpu_name: Name,
    pub gpus: i64,
    pub gpu_memory_mib: i64,
    pub accelerator_manufacturer: Name,
    pub accelerator_name: Name,
    pub accelerators: i64,
    pub neuron_cores: i64,
    pub on_demand: bool,
    pub spot: bool,
    /// On demand and per hour, as the table has it.
    pub price: Option<f64>,
    /// `None` in the table, which is taken to suit any class.
    #[serde(skip)]
    pub features: Option<Features>,
}

/// What only some classes need of an instance type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Features {
    /// How many interfaces each network card takes, by the card's index.
    pub interfaces_by_card: BTreeMap<i32, i32>,
    pub placement_strategies: Vec<String>,
    pub has_nested_virtualization: bool,
}

/// `None` for one that Linux nodes do not come in.
pub fn architecture(ec2_name: &str) -> Option<&'static str> {
    match ec2_name {
        "x86_64" => Some("amd64"),
        "arm64" => Some("arm64"),
        _ => None,
    }
}

/// A maker's or a device's name as a label value.
pub fn label_value(name: &str) -> Name {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase().into()
}

impl MachineType {
    /// Each interface keeps one address for itself, and two pods use the host's network.
    pub fn addressable_pods(&self, unusable_interfaces: i64) -> i64 {
        let interfaces = self.interfaces - unusable_interfaces;
        if interfaces > 0 { interfaces * (self.addresses_per_interface - 1) + 2 } else { 0 }
    }

    /// Whether EC2 launches the type with these options.
    pub fn supports(&self, options: &Options, placement_group: Option<&PlacementGroup>) -> bool {
        let by_features = |features: &Features| {
            let fits = |it: &NetworkInterface| {
                features.interfaces_by_card.get(&it.network_card_index).is_some_and(|most| it.device_index < *most)
            };
            options.interfaces.iter().all(fits)
                && placement_group.is_none_or(|group| features.placement_strategies.contains(&group.strategy))
                && (options.nested_virtualization != Some(Switch::Enabled) || features.has_nested_virtualization)
        };
        options.efa_only_interfaces().count() as i64 <= self.efa_interfaces
            && (options.connection_tracking.is_none() || self.hypervisor == "nitro")
            && self.features.as_ref().is_none_or(by_features)
    }

    pub fn labels(&self) -> Labels {
        let (family, size) = self.name.split_once('.').unwrap_or((&self.name, ""));
        let number = |amount: i64| if amount > 0 { amount.to_string() } else { String::new() };
        let gpus = if self.gpu_manufacturer.is_empty() { String::new() } else { self.gpus.to_string() };
        let described = [
            ("category", family.chars().take_while(char::is_ascii_alphabetic).collect()),
            ("family", family.to_owned()),
            ("generation", generation(family).to_owned()),
            ("size", size.to_owned()),
            ("capability-flex", family.contains("-flex").to_string()),
            ("cpu", number(self.cpus)),
            ("cpu-manufacturer", self.cpu_manufacturer.to_string()),
            ("cpu-sustained-clock-speed-mhz", number(self.cpu_mhz)),
            ("memory", number(self.memory_mib)),
            ("pods", number(self.addressable_pods(0))),
            ("local-nvme", number(self.nvme_gb)),
            ("ebs-bandwidth", number(self.ebs_mbps)),
            ("network-bandwidth", number(self.network_mbps)),
            ("encryption-in-transit-supported", self.encrypts_in_transit.to_string()),
            ("nitro-enclaves-supported", self.enclaves.to_string()),
            ("tenancy", "default".to_owned()),
            ("gpu-manufacturer", self.gpu_manufacturer.to_string()),
            ("gpu-name", self.gpu_name.to_string()),
            ("gpu-count", gpus),
            ("gpu-memory", number(self.gpu_memory_mib)),
            ("accelerator-manufacturer", self.accelerator_manufacturer.to_string()),
            ("accelerator-name", self.accelerator_name.to_string()),
            ("accelerator-count", number(self.accelerators)),
        ];
        let known = described.into_iter().filter(|(_, value)| !value.is_empty());
        // Empty on bare metal, which manifests rule out with `NotIn [""]`.
        let known = known.chain([("hypervisor", self.hypervisor.to_string())]);
        let mut labels: Labels =
            known.map(|(key, value)| (format!("{}{key}", keys::INSTANCE).into(), value.into())).collect();
        labels.extend([(model::keys::ARCH.into(), self.arch.clone()), (model::keys::OS.into(), "linux".into())]);
        labels.insert(keys::NITRO_SANDBOX.into(), self.enclaves.to_string().into());
        labels
    }

    /// The GPUs as NVIDIA's driver for Dynamic Resource Allocation publishes them.
    pub fn published_devices(&self) -> Vec<DeviceSet> {
        let model = match (self.gpu_name.as_str(), self.gpu_memory_mib >> 10) {
            ("v100", ..=16) => Some(nvidia::V100_SXM_16),
            ("v100", _) => Some(nvidia::V100_SXM_32),
            ("t4", _) => Some(nvidia::T4),
            ("t4g", _) => Some(nvidia::T4G),
            ("a10g", _) => Some(nvidia::A10G),
            ("a100", ..=40) => Some(nvidia::A100_SXM_40),
            ("a100", _) => Some(nvidia::A100_SXM_80),
            ("l4", _) => Some(nvidia::L4),
            ("l40s", _) => Some(nvidia::L40S),
            ("h100", _) => Some(nvidia::H100),
            ("h200", _) => Some(nvidia::H200),
            ("b200", _) => Some(nvidia::B200),
            ("b300", _) => Some(nvidia::B300),
            ("rtx-pro-4500", _) => Some(nvidia::RTX_PRO_4500),
            ("rtx-pro-server-6000", _) => Some(nvidia::RTX_PRO_6000),
            _ => None,
        };
        nvidia::devices(model, self.gpus.try_into().unwrap_or(0))
    }

    /// As their device plugins advertise them.
    pub fn devices(&self) -> Resources {
        let gpus_of = |maker: &str| if self.gpu_manufacturer == maker { self.gpus } else { 0 };
        Resources::from_iter([
            ("nvidia.com/gpu", gpus_of("nvidia")),
            ("amd.com/gpu", gpus_of("amd")),
            ("habana.ai/gaudi", gpus_of("habana")),
            ("aws.amazon.com/neuron", if self.neuron_cores > 0 { self.accelerators } else { 0 }),
            ("aws.amazon.com/neuroncore", self.neuron_cores),
            (keys::EFA, self.efa_interfaces),
            ("vpc.amazonaws.com/pod-eni", self.pod_enis),
        ])
    }
}

/// The first number, except that the 6 of `u-6tb1` is a memory size.
fn generation(family: &str) -> &str {
    let rest = family.strip_prefix("u-").and_then(|rest| rest.split_once("tb")).map_or(family, |(_, rest)| rest);
    rest.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::ec2::InterfaceType;
    use crate::cloud::aws::table;

    #[test]
    fn labels_describe_the_type() {
        let cases = [
            ("g4dn.xlarge", "gpu-name", Some("t4")),
            ("g4dn.xlarge", "gpu-memory", Some("16384")),
            ("g4dn.xlarge", "local-nvme", Some("125")),
            ("g4dn.xlarge", "network-bandwidth", Some("5000")),
            ("g4dn.xlarge", "generation", Some("4")),
            ("m5.large", "gpu-count", None),
            ("m5.large", "local-nvme", None),
            ("m5.metal", "hypervisor", Some("")),
            ("m7i-flex.large", "capability-flex", Some("true")),
            ("m7i-flex.large", "family", Some("m7i-flex")),
            ("inf2.xlarge", "category", Some("inf")),
            ("inf2.xlarge", "accelerator-name", Some("inferentia2")),
            ("u-6tb1.56xlarge", "category", Some("u")),
            ("u-6tb1.56xlarge", "generation", Some("1")),
            ("u7i-12tb.224xlarge", "generation", Some("7")),
        ];
        for (name, key, expected) in cases {
            let labels = table::find(name).unwrap().labels();
            assert_eq!(
                labels.get(format!("{}{key}", keys::INSTANCE).as_str()).map(Name::as_str),
                expected,
                "{name} {key}"
            );
        }
        assert_eq!(label_value("Radeon Pro V520 (rev. 2)"), "radeon-pro-v520-rev-2");
    }

    #[test]
    fn a_type_supports_the_options_that_it_has_the_hardware_for() {
        let features = Features {
            interfaces_by_card: [(0, 2)].into(),
            placement_strategies: vec!["spread".into()],
            has_nested_virtualization: false,
        };
        let machine = MachineType { features: Some(features), ..table::find("m5.large").unwrap().clone() };
        let with_interface = |network_card_index, device_index, interface_type| Options {
            interfaces: vec![NetworkInterface { network_card_index, device_index, interface_type }],
            ..Options::default()
        };
        let nested = |switch| Options { nested_virtualization: Some(switch), ..Options::default() };
        for (options, expected) in [
            (with_interface(0, 1, InterfaceType::Interface), true),
            (with_interface(0, 2, InterfaceType::Interface), false),
            (with_interface(1, 0, InterfaceType::Interface), false),
            (with_interface(0, 1, InterfaceType::EfaOnly), false),
            (nested(Switch::Enabled), false),
            (nested(Switch::Disabled), true),
        ] {
            assert_eq!(machine.supports(&options, None), expected, "{options:?}");
        }
        let groups =
            ["spread", "cluster"].map(|it| PlacementGroup { strategy: it.into(), ..PlacementGroup::default() });
        assert_eq!(groups.map(|group| machine.supports(&Options::default(), Some(&group))), [true, false]);
    }

    #[test]
    fn devices_have_their_plugins_names() {
        let devices = |name| table::find(name).unwrap().devices();
        assert_eq!(devices("g4dn.xlarge").to_string(), "nvidia.com/gpu=1, vpc.amazonaws.com/pod-eni=39");
        let neuron = devices("inf2.24xlarge");
        assert_eq!([neuron.get("aws.amazon.com/neuron"), neuron.get("aws.amazon.com/neuroncore")], [6, 12]);
        assert_eq!(devices("p5.48xlarge").get(keys::EFA), 32);
    }
}
