//! The machine sizes that the subscription may use: from Azure's Resource SKUs, or from the operator's list.

use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;

use crate::model::{Name, Price};

/// AKS takes no smaller machine.
const LEAST_CPUS: u16 = 2;
const LEAST_MEMORY_GIB: f64 = 3.5;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Size {
    pub name: Name,
    pub cpus: u16,
    #[serde(rename = "memoryGiB")]
    pub memory_gib: f64,
    #[serde(default)]
    pub gpus: u16,
    #[serde(default)]
    pub arch: Arch,
    /// With none, its pools are in no zone.
    #[serde(default)]
    pub zones: Vec<u8>,
    pub data_disks: Option<u32>,
    /// Only the Resource SKUs tell this.
    #[serde(skip)]
    pub has_accelerated_networking: Option<bool>,
    /// Per hour.
    pub price: f64,
    /// With none, there is no spot.
    pub spot_price: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    #[default]
    Amd64,
    Arm64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sizes(pub(super) Vec<Size>);

impl FromStr for Sizes {
    type Err = anyhow::Error;

    /// From a list in YAML or JSON.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let sizes: Vec<Size> = serde_saphyr::from_str(text)?;
        ensure!(!sizes.is_empty(), "the list is empty");
        if let Some(name) = sizes.iter().map(|size| &size.name).duplicates().next() {
            bail!("{name} is listed twice");
        }
        sizes.iter().try_for_each(|size| size.check().with_context(|| format!("size {:?}", size.name)))?;
        Ok(Self(sizes))
    }
}

impl Size {
    fn check(&self) -> anyhow::Result<()> {
        let is_plain = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        ensure!(is_plain && self.name.starts_with("Standard_"), "the name must be like Standard_D4s_v5");
        ensure!(self.cpus >= LEAST_CPUS, "cpus must be at least {LEAST_CPUS}");
        ensure!((LEAST_MEMORY_GIB..1e6).contains(&self.memory_gib), "memoryGiB must be at least {LEAST_MEMORY_GIB}");
        ensure!(self.zones.iter().all_unique() && !self.zones.contains(&0), "zones must be like [1, 2, 3]");
        match [self.price].into_iter().chain(self.spot_price).find(|it| Price::from_hourly(*it).is_none()) {
            Some(amount) => bail!("{amount} is not a price"),
            None => Ok(()),
        }
    }
}

/// One entry of the Resource SKUs.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sku {
    resource_type: Name,
    name: Name,
    location_info: Option<Vec<Place>>,
    capabilities: Option<Vec<Capability>>,
    restrictions: Option<Vec<Restriction>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Place {
    location: Name,
    zones: Option<Vec<Name>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Capability {
    name: Name,
    value: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Restriction {
    r#type: Name,
    /// Locations, for either type.
    values: Option<Vec<Name>>,
    restriction_info: Option<Place>,
}

impl Sku {
    /// `None` unless it is a machine that AKS can run here for this subscription. Its prices are estimates.
    pub fn to_size(&self, location: &str) -> Option<Size> {
        let is_here = |name: &Name| name.eq_ignore_ascii_case(location);
        let place = self.location_info.iter().flatten().find(|place| is_here(&place.location))?;
        let mut zones = place.zones.clone().unwrap_or_default();
        let applies = |it: &&Restriction| it.values.as_ref().is_none_or(|values| values.iter().any(is_here));
        for restriction in self.restrictions.iter().flatten().filter(applies) {
            let barred = restriction.restriction_info.as_ref().filter(|_| restriction.r#type == "Zone")?;
            zones.retain(|zone| !barred.zones.iter().flatten().contains(zone));
        }
        let mut size = Size {
            name: self.name.clone(),
            // Some sizes have cores switched off, for software that is licensed by the core.
            cpus: self.capability("vCPUsAvailable").or(self.capability("vCPUs"))?,
            memory_gib: self.capability("MemoryGB")?,
            gpus: self.capability("GPUs").unwrap_or(0),
            arch: if self.has("CpuArchitectureType", "Arm64") { Arch::Arm64 } else { Arch::Amd64 },
            zones: zones.iter().filter_map(|zone| zone.parse().ok()).sorted().collect(),
            data_disks: self.capability("MaxDataDiskCount"),
            has_accelerated_networking: Some(self.has("AcceleratedNetworkingEnabled", "True")),
            ..Size::default()
        };
        size.price = estimate(&size);
        size.spot_price = self.has("LowPriorityCapable", "True").then_some(size.price);
        (self.resource_type == "virtualMachines" && size.check().is_ok()).then_some(size)
    }

    fn capability<T: FromStr>(&self, name: &str) -> Option<T> {
        self.capabilities.iter().flatten().find(|it| it.name == name)?.value.parse().ok()
    }

    fn has(&self, name: &str, value: &str) -> bool {
        self.capability::<String>(name).is_some_and(|held| held.eq_ignore_ascii_case(value))
    }
}

/// On the high side, so that a size without a known price does not pass for a bargain.
fn estimate(size: &Size) -> f64 {
    0.1 * f64::from(size.cpus) + 0.01 * size.memory_gib + 15.0 * f64::from(size.gpus)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn size(patch: &Value) -> Option<Size> {
        let capabilities = [("vCPUs", "8"), ("vCPUsAvailable", "4"), ("MemoryGB", "3.5")];
        let mut sku = json!({
            "resourceType": "virtualMachines",
            "name": "Standard_E8-4s_v5",
            "locationInfo": [{"location": "EastUS", "zones": ["3", "1", "2"]}],
            "capabilities": capabilities.map(|(name, value)| json!({"name": name, "value": value})),
        });
        json_patch::merge(&mut sku, patch);
        serde_json::from_value::<Sku>(sku).unwrap().to_size("eastus")
    }

    #[test]
    fn restrictions_take_away_zones_or_the_whole_size() {
        let barred = |kind, location, zones: &[&str]| json!({"restrictions": [{"type": kind, "values": [location], "restrictionInfo": {"zones": zones}}]});
        let cases = [
            (json!({}), Some(vec![1, 2, 3])),
            (barred("Zone", "eastus", &["2"]), Some(vec![1, 3])),
            (barred("Zone", "eastus", &["1", "2", "3"]), Some(vec![])),
            (barred("Location", "eastus", &[]), None),
            (barred("Location", "westus", &[]), Some(vec![1, 2, 3])),
            (json!({"locationInfo": [{"location": "westus"}]}), None),
            (json!({"resourceType": "disks"}), None),
            (json!({"name": "Basic_A4"}), None),
            (json!({"capabilities": [{"name": "vCPUs", "value": "1"}, {"name": "MemoryGB", "value": "4"}]}), None),
        ];
        for (patch, zones) in cases {
            assert_eq!(size(&patch).map(|size| size.zones), zones, "{patch}");
        }
        assert_eq!(size(&json!({})).unwrap().cpus, 4);
    }

    #[test]
    fn a_mistake_in_the_list_is_named() {
        let good = "name: Standard_D2s_v5, cpus: 2, memoryGiB: 8, price: 0.1";
        let cases = [
            ("[]".to_owned(), "the list is empty"),
            (format!("[{{{good}}}, {{{good}}}]"), "Standard_D2s_v5 is listed twice"),
            (format!("[{{{good}, gpu: 1}}]"), "unknown field `gpu`"),
            (format!("[{{{good}, spotPrice: -1}}]"), "size \"Standard_D2s_v5\": -1 is not a price"),
            (format!("[{{{good}, zones: [1, 1]}}]"), "zones must be like"),
            ("[{name: Standard_D2s_v5, cpus: 2, price: 1}]".to_owned(), "missing field `memoryGiB`"),
            ("[{name: D2, cpus: 2, memoryGiB: 8, price: 1}]".to_owned(), "the name must be like"),
        ];
        for (text, cause) in cases {
            let error = format!("{:#}", text.parse::<Sizes>().unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
