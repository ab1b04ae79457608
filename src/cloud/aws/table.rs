//! The shipped table of instance types: the catalog of `tenon plan`, and the prices to fall back on.

use std::sync::LazyLock;

use anyhow::Context;
use jiff::civil::Date;

use super::catalog::Sizing;
use super::machine_type::MachineType;
use super::prices::Prices;
use crate::api::ec2::Class;
use crate::model::{Catalog, Offering, keys};

const REGION: &str = "us-east-1";
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

/// Sorted by name.
pub static TYPES: LazyLock<Vec<MachineType>> =
    LazyLock::new(|| parse(include_str!("instance-types.csv")).expect("the shipped table is well formed"));

pub fn parse(text: &str) -> csv::Result<Vec<MachineType>> {
    csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(text.as_bytes()).into_deserialize().collect()
}

pub fn find(name: &str) -> Option<&'static MachineType> {
    TYPES.binary_search_by(|row| row.name.as_str().cmp(name)).ok().map(|index| &TYPES[index])
}

/// The types under Amazon Linux 2023 with its default disk, each offered in three zones.
pub fn catalog<'a>(types: impl IntoIterator<Item = &'a MachineType>) -> Catalog {
    catalog_for(&Class::default(), types).expect("the default class has no setting to be wrong")
}

/// The same under this class. Fails if its kubelet settings cannot be read.
pub fn catalog_for<'a>(class: &Class, types: impl IntoIterator<Item = &'a MachineType>) -> anyhow::Result<Catalog> {
    let sizing = Sizing::new(class)?;
    let listed = |machine: &MachineType| {
        let mut instance_type = sizing.instance_type(machine, REGION)?;
        for capacity_type in [keys::ON_DEMAND, keys::SPOT] {
            instance_type.offerings.extend(ZONES.into_iter().filter_map(|zone| {
                Some(Offering {
                    zone: zone.into(),
                    capacity_type: capacity_type.into(),
                    price: Prices { is_dedicated: class.is_dedicated, ..Prices::default() }.of(
                        machine,
                        zone,
                        capacity_type,
                    )?,
                    available: true,
                    ..Offering::default()
                })
            }));
        }
        Ok(instance_type)
    };
    Ok(types
        .into_iter()
        .filter(|it| it.supports(&class.options, None))
        .map(listed)
        .collect::<anyhow::Result<Vec<_>>>()?
        .into())
}

/// A new table, of the types that have a price.
pub fn write(types: &[MachineType], prices: &Prices, region: &str, today: Date) -> anyhow::Result<String> {
    anyhow::ensure!(region == REGION, "the table is of {REGION}, and the region is {region}");
    let live = prices.on_demand.as_ref().context("there are no prices")?;
    let priced = |it: &MachineType| Some(MachineType { price: Some(live.get(&it.name)?.hourly()), ..it.clone() });
    let mut rows: Vec<_> = types.iter().filter_map(priced).collect();
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    let header = format!(
        "# Amazon EC2 instance types, with on-demand Linux prices in {REGION} (USD per hour). docs/aws.md says how to regenerate it.\n\
         # Hardware and prices: EC2's DescribeInstanceTypes and the Price List API, on {today}.\n\
         # pod_enis, kept from the table before: as published in github.com/aws/karpenter-provider-aws\n\
         # (Apache-2.0, Copyright Amazon.com, Inc. or its affiliates).\n"
    );
    let mut writer = csv::Writer::from_writer(header.into_bytes());
    rows.iter().try_for_each(|row| writer.serialize(row))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::http::CatalogDocument;

    #[test]
    fn the_table_is_sorted_and_makes_a_valid_catalog() {
        assert!(TYPES.is_sorted_by(|a, b| a.name < b.name));
        let catalog = catalog(TYPES.iter());
        assert_eq!(CatalogDocument::from(&catalog).to_model().unwrap(), catalog);
    }

    #[test]
    fn allocatable_agrees_with_the_published_figures() {
        let published = std::fs::read("tests/data/ec2-allocatable.csv").unwrap();
        let rows = csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(&*published).into_deserialize();
        let rows: Vec<(String, i64, i64, i64)> = rows.map(Result::unwrap).collect();
        let differs = |(name, millicpus, memory_mib, pods): &&(String, i64, i64, i64)| {
            let room = catalog(find(name)).types.remove(0).allocatable;
            (room.cpu, room.memory >> 20, room.pods) != (*millicpus, *memory_mib, *pods)
        };
        assert!(rows.len() > 300);
        assert_eq!(rows.iter().filter(differs).map(|row| row.0.as_str()).collect::<Vec<_>>(), [""; 0]);
    }
}
