//! What offerings cost: AWS's own figures where it gives them, and the table's where it does not.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::machine_type::MachineType;
use crate::model::{Name, Price, keys};

/// Stands in for spot prices, as a share of the on-demand price.
const SPOT_SHARE: f64 = 0.4;
/// Stands in for the prices of dedicated instances, as a multiple of the shared ones.
const DEDICATED_FACTOR: f64 = 1.1;

/// By instance type.
pub type OnDemand = HashMap<Name, Price>;
/// By instance type and zone.
pub type Spot = HashMap<(Name, Name), Price>;

/// `None` for a list that could not be had.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    pub on_demand: Option<Arc<OnDemand>>,
    pub spot: Option<Arc<Spot>>,
    /// Whether `on_demand` is of dedicated instances.
    pub is_dedicated: bool,
}

impl Prices {
    /// `None` if it is not for sale. A live list is not filled up from the table, whose currency may differ.
    pub fn of(&self, machine: &MachineType, zone: &str, capacity_type: &str) -> Option<Price> {
        let on_demand = match &self.on_demand {
            Some(live) => live.get(&machine.name).copied(),
            None => machine
                .price
                .and_then(|it| Price::from_hourly(if self.is_dedicated { it * DEDICATED_FACTOR } else { it })),
        };
        match (capacity_type == keys::SPOT, &self.spot) {
            (false, _) => on_demand.filter(|_| machine.on_demand),
            (true, _) if !machine.spot || self.is_dedicated && on_demand.is_none() => None,
            (true, Some(live)) => live.get(&(machine.name.clone(), zone.into())).copied(),
            (true, None) => Price::from_hourly(on_demand?.hourly() * SPOT_SHARE),
        }
    }
}

/// The price in one entry of the Price List API's answer. A price of zero marks a type that is sold otherwise.
pub fn read_product(entry: &str) -> Option<(Name, Price)> {
    let entry: Value = serde_json::from_str(entry).ok()?;
    let terms = entry["terms"]["OnDemand"].as_object()?.values();
    let dimensions = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|all| all.values());
    let amounts = dimensions.filter_map(|it| it["pricePerUnit"].as_object()).flat_map(|currencies| currencies.values());
    let price = amounts.filter_map(Value::as_str).find_map(read_amount)?;
    Some((entry["product"]["attributes"]["instanceType"].as_str()?.into(), price))
}

pub fn read_amount(text: &str) -> Option<Price> {
    Price::from_hourly(text.parse().ok()?).filter(|price| price.0 > 0)
}

/// The Price List API is served in a few regions only, each of which knows the prices of its whole partition.
pub fn api_region(region: &str) -> &'static str {
    match region.split('-').next() {
        Some("cn") => "cn-northwest-1",
        Some("eu") => "eu-central-1",
        Some("ap") => "ap-south-1",
        _ => "us-east-1",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_live_list_replaces_the_table() {
        let machine =
            MachineType { name: "m".into(), on_demand: true, spot: true, price: Some(1.0), ..MachineType::default() };
        let on_demand = |name: &str| Some(Arc::new(OnDemand::from([(name.into(), Price(500))])));
        let spot = |zone: &str| Some(Arc::new(Spot::from([(("m".into(), zone.into()), Price(70))])));
        let cases = [
            (Prices { is_dedicated: true, ..Prices::default() }, [Some(1_100_000), Some(440_000)]),
            (Prices { on_demand: on_demand("other"), spot: spot("a"), is_dedicated: true }, [None, None]),
            (Prices::default(), [Some(1_000_000), Some(400_000)]),
            (Prices { on_demand: on_demand("m"), spot: None, is_dedicated: false }, [Some(500), Some(200)]),
            (Prices { on_demand: on_demand("other"), spot: spot("a"), is_dedicated: false }, [None, Some(70)]),
            (Prices { on_demand: None, spot: spot("b"), is_dedicated: false }, [Some(1_000_000), None]),
        ];
        for (prices, expected) in cases {
            let of = |capacity_type| prices.of(&machine, "a", capacity_type).map(|price| price.0);
            assert_eq!([keys::ON_DEMAND, keys::SPOT].map(of), expected, "{prices:?}");
        }
    }

    #[test]
    fn a_product_without_a_real_price_is_left_out() {
        let entry = |amount| {
            let terms = json!({"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": {"pricePerUnit": {"CNY": amount}}}}}});
            json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": terms}).to_string()
        };
        assert_eq!(read_product(&entry("0.6780000000")), Some(("m5.large".into(), Price(678_000))));
        assert_eq!(read_product(&entry("0.0000000000")), None);
        assert_eq!(read_product("{}"), None);
    }
}
