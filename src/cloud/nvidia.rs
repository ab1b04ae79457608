//! NVIDIA's GPUs, as its driver for Dynamic Resource Allocation publishes them.

use std::sync::Arc;

use crate::model::{Attribute, Device, DeviceSet};

const DRIVER: &str = "gpu.nvidia.com";

/// What can be known of a GPU before its node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    product_name: &'static str,
    architecture: &'static str,
    compute_capability: &'static str,
    /// What the card reports, which is often less than its nominal size.
    memory_mib: u32,
}

const fn gpu(name: &'static str, architecture: &'static str, compute_capability: &'static str, memory_mib: u32) -> Gpu {
    Gpu { product_name: name, architecture, compute_capability, memory_mib }
}

pub const V100_PCIE_16: Gpu = gpu("Tesla V100-PCIE-16GB", "Volta", "7.0.0", 16384);
pub const V100_SXM_16: Gpu = gpu("Tesla V100-SXM2-16GB", "Volta", "7.0.0", 16384);
pub const V100_SXM_32: Gpu = gpu("Tesla V100-SXM2-32GB", "Volta", "7.0.0", 32768);
pub const T4: Gpu = gpu("Tesla T4", "Turing", "7.5.0", 15360);
pub const T4G: Gpu = gpu("NVIDIA T4G", "Turing", "7.5.0", 15360);
pub const A10G: Gpu = gpu("NVIDIA A10G", "Ampere", "8.6.0", 23028);
pub const A100_SXM_40: Gpu = gpu("NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", 40960);
pub const A100_SXM_80: Gpu = gpu("NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0", 81920);
pub const A100_PCIE_80: Gpu = gpu("NVIDIA A100 80GB PCIe", "Ampere", "8.0.0", 81920);
pub const L4: Gpu = gpu("NVIDIA L4", "Ada Lovelace", "8.9.0", 23034);
pub const L40S: Gpu = gpu("NVIDIA L40S", "Ada Lovelace", "8.9.0", 46068);
pub const H100: Gpu = gpu("NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", 81559);
pub const H100_NVL: Gpu = gpu("NVIDIA H100 NVL", "Hopper", "9.0.0", 95830);
pub const H200: Gpu = gpu("NVIDIA H200", "Hopper", "9.0.0", 143_771);
pub const B200: Gpu = gpu("NVIDIA B200", "Blackwell", "10.0.0", 183_359);
pub const B300: Gpu = gpu("NVIDIA B300 SXM6 AC", "Blackwell", "10.3.0", 275_040);
pub const RTX_PRO_4500: Gpu = gpu("NVIDIA RTX PRO 4500 Blackwell Server Edition", "Blackwell", "12.0.0", 32623);
pub const RTX_PRO_6000: Gpu = gpu("NVIDIA RTX PRO 6000 Blackwell Server Edition", "Blackwell", "12.0.0", 97887);

/// The devices of a machine with so many GPUs. One whose model is not known has none until a real node publishes them.
pub fn devices(model: Option<Gpu>, count: u32) -> Vec<DeviceSet> {
    let Some(gpu) = model.filter(|_| count > 0) else { return Vec::new() };
    let text = |text: &str| Attribute::String(text.into());
    let attributes = [
        ("type", text("gpu")),
        ("productName", text(gpu.product_name)),
        ("brand", text(if gpu.architecture == "Volta" { "Tesla" } else { "Nvidia" })),
        ("architecture", text(gpu.architecture)),
        ("cudaComputeCapability", Attribute::Version(gpu.compute_capability.into())),
    ];
    let device = Device {
        driver: DRIVER.into(),
        attributes: attributes.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        capacity: [("memory".into(), format!("{}Mi", gpu.memory_mib).into())].into(),
        unmodelled: None,
    };
    vec![DeviceSet { device: Arc::new(device), count }]
}
