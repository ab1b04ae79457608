//! What the region sells, and at what price.

use std::time::SystemTime;

use aws_sdk_ec2::types::{
    EbsOptimizedSupport, EphemeralNvmeSupport, InstanceTypeInfo, LocationType, NitroEnclavesSupport,
    SupportedAdditionalProcessorFeature, UsageClassType,
};
use aws_sdk_pricing::types::{Filter, FilterType};

use super::{PAGE_SIZE, Sdk, fault};
use crate::cloud::aws::catalog::Range;
use crate::cloud::aws::fault::Fault;
use crate::cloud::aws::machine_type::{self, Features, MachineType, label_value};
use crate::cloud::aws::{prices, table};
use crate::model::Name;

const SMALL_PAGE_SIZE: i32 = 100;

impl Sdk {
    pub async fn machine_types(&self) -> Result<Vec<MachineType>, Fault> {
        let pages = self.ec2.describe_instance_types().into_paginator().page_size(SMALL_PAGE_SIZE);
        let types = pages.items().send().try_collect().await.map_err(fault("ec2:DescribeInstanceTypes"))?;
        Ok(types.iter().filter_map(machine_type).collect())
    }

    pub async fn range(&self) -> Result<Range, Fault> {
        let types = self.machine_types().await?.into_iter().map(|it| (it.name.clone(), it)).collect();
        let call = self.ec2.describe_instance_type_offerings().location_type(LocationType::AvailabilityZone);
        let offerings = call.into_paginator().page_size(PAGE_SIZE).items().send().try_collect().await;
        let offerings = offerings.map_err(fault("ec2:DescribeInstanceTypeOfferings"))?;
        let offered =
            offerings.iter().filter_map(|it| Some((it.instance_type()?.as_str().into(), it.location()?.into())));
        Ok(Range { region: self.region.clone(), types, offered: offered.collect() })
    }

    pub async fn on_demand_prices(&self, is_dedicated: bool) -> Result<prices::OnDemand, Fault> {
        let mut all = prices::OnDemand::new();
        let tenancy = if is_dedicated { "Dedicated" } else { "Shared" };
        for (family, tenancy) in [("Compute Instance (bare metal)", "Dedicated"), ("Compute Instance", tenancy)] {
            let terms = [
                ("regionCode", self.region()),
                ("productFamily", family),
                ("tenancy", tenancy),
                ("operatingSystem", "Linux"),
                ("preInstalledSw", "NA"),
                ("capacitystatus", "Used"),
                ("marketoption", "OnDemand"),
            ];
            let filters = terms.map(|(field, value)| {
                let filter = Filter::builder().r#type(FilterType::TermMatch).field(field).value(value);
                filter.build().expect("every field is set")
            });
            let call = self.pricing.get_products().service_code("AmazonEC2").set_filters(Some(filters.into()));
            let products = call.into_paginator().page_size(SMALL_PAGE_SIZE).items().send().try_collect().await;
            all.extend(
                products.map_err(fault("pricing:GetProducts"))?.iter().filter_map(|it| prices::read_product(it)),
            );
        }
        Ok(all)
    }

    pub async fn spot_prices(&self) -> Result<prices::Spot, Fault> {
        let call = self.ec2.describe_spot_price_history().start_time(SystemTime::now().into());
        let call = call.product_descriptions("Linux/UNIX").product_descriptions("Linux/UNIX (Amazon VPC)");
        let history = call.into_paginator().page_size(PAGE_SIZE).items().send().try_collect().await;
        let mut history = history.map_err(fault("ec2:DescribeSpotPriceHistory"))?;
        history.sort_by_key(|entry| entry.timestamp().map(|at| at.secs()));
        let prices = history.iter().filter_map(|entry| {
            let key = (entry.instance_type()?.as_str().into(), entry.availability_zone()?.into());
            Some((key, prices::read_amount(entry.spot_price()?)?))
        });
        Ok(prices.collect())
    }
}

/// `None` for a type that cannot be a Linux node.
fn machine_type(info: &InstanceTypeInfo) -> Option<MachineType> {
    let count = |number: Option<i32>| i64::from(number.unwrap_or(0));
    let thousands = |number: f64| (number * 1000.0).round() as i64;
    let named = |name: Option<&str>| label_value(name.unwrap_or_default());
    let name = info.instance_type()?.as_str();
    let (processor, network, ebs) = (info.processor_info()?, info.network_info()?, info.ebs_info()?);
    let cards = network.network_cards();
    let card = cards.iter().find(|card| card.network_card_index() == network.default_network_card_index());
    let optimized =
        ebs.ebs_optimized_info().filter(|_| ebs.ebs_optimized_support() == Some(&EbsOptimizedSupport::Default));
    let nvme = info
        .instance_storage_info()
        .filter(|it| it.nvme_support().is_some_and(|it| *it != EphemeralNvmeSupport::Unsupported));
    let gpu = info.gpu_info().and_then(|it| it.gpus().first());
    let neuron = info.neuron_info().and_then(|it| it.neuron_devices().first());
    let (maker, accelerator, accelerators) =
        match (neuron, info.inference_accelerator_info().and_then(|it| it.accelerators().first())) {
            (Some(it), _) => (Some("aws"), it.name(), it.count()),
            (None, Some(it)) => (it.manufacturer(), it.name(), it.count()),
            (None, None) => (None, None, None),
        };
    let shipped = table::find(name);
    Some(MachineType {
        name: name.into(),
        arch: processor.supported_architectures().iter().find_map(|it| machine_type::architecture(it.as_str()))?.into(),
        cpus: info.v_cpu_info()?.default_v_cpus()?.into(),
        memory_mib: info.memory_info()?.size_in_mib()?,
        hypervisor: info.hypervisor().map(|it| Name::from(it.as_str())).unwrap_or_default(),
        cpu_manufacturer: named(processor.manufacturer()),
        cpu_mhz: processor.sustained_clock_speed_in_ghz().map_or(0, thousands),
        interfaces: card
            .and_then(|it| it.maximum_network_interfaces())
            .or(network.maximum_network_interfaces())?
            .into(),
        addresses_per_interface: network.ipv4_addresses_per_interface()?.into(),
        pod_enis: shipped.map_or(0, |it| it.pod_enis),
        efa_interfaces: count(network.efa_info().and_then(|it| it.maximum_efa_interfaces())),
        network_mbps: thousands(cards.iter().filter_map(|it| it.baseline_bandwidth_in_gbps()).sum()),
        encrypts_in_transit: network.encryption_in_transit_supported() == Some(true),
        ebs_mbps: count(optimized.and_then(|it| it.maximum_bandwidth_in_mbps())),
        ebs_attachments: count(ebs.maximum_ebs_attachments()),
        nvme_gb: nvme.and_then(|it| it.total_size_in_gb()).unwrap_or(0),
        enclaves: info.nitro_enclaves_support() == Some(&NitroEnclavesSupport::Supported),
        gpu_manufacturer: named(gpu.and_then(|it| it.manufacturer())),
        gpu_name: named(gpu.and_then(|it| it.name())),
        gpus: count(gpu.and_then(|it| it.count())),
        gpu_memory_mib: count(gpu.and_then(|it| it.memory_info()?.size_in_mib())),
        accelerator_manufacturer: named(maker),
        accelerator_name: named(accelerator),
        accelerators: count(accelerators),
        neuron_cores: count(accelerators) * count(neuron.and_then(|it| it.core_info()?.count())),
        on_demand: info.supported_usage_classes().contains(&UsageClassType::OnDemand),
        spot: info.supported_usage_classes().contains(&UsageClassType::Spot),
        price: shipped.and_then(|it| it.price),
        features: Some(features(info)),
    })
}

fn features(info: &InstanceTypeInfo) -> Features {
    let cards = info.network_info().into_iter().flat_map(|it| it.network_cards());
    let strategies = info.placement_group_info().into_iter().flat_map(|it| it.supported_strategies());
    let mut of_processor = info.processor_info().into_iter().flat_map(|it| it.supported_features());
    Features {
        interfaces_by_card: cards
            .filter_map(|it| it.network_card_index().zip(it.maximum_network_interfaces()))
            .collect(),
        placement_strategies: strategies.map(|it| it.as_str().to_owned()).collect(),
        has_nested_virtualization: of_processor
            .any(|it| *it == SupportedAdditionalProcessorFeature::NestedVirtualization),
    }
}
