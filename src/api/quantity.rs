//! Kubernetes quantities such as `250m`, `1.5Gi` and `2e3`, and their conversion to integers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Error, Within};
use crate::model::{Name, Resources, keys};

/// A quantity as it was written, whether as a string or as a number. It is checked when it is converted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Quantity(Name);

pub type ResourceList = BTreeMap<String, Quantity>;

pub fn to_resources(list: &ResourceList) -> Result<Resources, Error> {
    to_amounts(list)
}

/// As [`to_resources`], into any collection: a map keeps the zeros, which matter in a limit.
pub fn to_amounts<C: FromIterator<(Name, i64)>>(list: &ResourceList) -> Result<C, Error> {
    list.iter().map(|(name, quantity)| Ok((name.into(), quantity.amount(name).within(name)?))).collect()
}

pub fn from_resources(resources: &Resources) -> ResourceList {
    resources.iter().map(|(name, amount)| (name.to_owned(), Quantity::of(name, amount))).collect()
}

impl Quantity {
    /// An amount of a resource, given in the units of [`Resources`].
    pub fn of(resource: &str, amount: i64) -> Self {
        Self(Resources::format(resource, amount).into())
    }

    /// In the units of [`Resources`], rounded up as kube-scheduler does and capped at `i64::MAX`.
    pub fn amount(&self, resource: &str) -> Result<i64, Error> {
        let (number, bits, exponent) = self.parts()?;
        if number < Decimal::ZERO {
            return Err(Error::invalid(format!("{} is negative", self.0.trim())));
        }
        let exponent = exponent.saturating_add(if resource == keys::CPU { 3 } else { 0 });
        let rounded = scaled(number, bits, exponent).and_then(|it| it.ceil().to_i64()).unwrap_or(i64::MAX);
        Ok(rounded.max((!number.is_zero()).into()))
    }

    /// The number that the quantity stands for, with its sign and fraction.
    pub fn value(&self) -> Result<Decimal, Error> {
        let (number, bits, exponent) = self.parts()?;
        scaled(number, bits, exponent).ok_or_else(|| Error::invalid(format!("{} is too large", self.0)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The number before the suffix, and the suffix's [`scale`].
    fn parts(&self) -> Result<(Decimal, u32, i32), Error> {
        let malformed = || Error::invalid(format!("{:?} is not a quantity such as 2, 250m or 1.5Gi", self.0));
        let text = self.0.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = text[..text.len() - suffix.len()].parse().map_err(|_| malformed())?;
        let (bits, exponent) = scale(suffix).ok_or_else(malformed)?;
        Ok((number, bits, exponent))
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let binary = BINARY.into_iter().zip((0..).step_by(10)).map(|(name, bits)| (name, (bits, 0)));
    let decimal = DECIMAL.into_iter().zip((-9..).step_by(3)).map(|(name, exponent)| (name, (0, exponent)));
    let named = binary.chain(decimal).find_map(|(name, scale)| (name == suffix).then_some(scale));
    named.or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))
}

/// `None` on overflow.
fn scaled(number: Decimal, bits: u32, exponent: i32) -> Option<Decimal> {
    if number.is_zero() {
        return Some(number);
    }
    let power = 10_i128.checked_pow(exponent.unsigned_abs());
    let power = power.and_then(|power| Decimal::try_from_i128_with_scale(power, 0).ok());
    let number = number.checked_mul(Decimal::from(1_u64 << bits))?;
    if exponent < 0 { Some(power.map_or(Decimal::ZERO, |power| number / power)) } else { number.checked_mul(power?) }
}

impl From<&str> for Quantity {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StringOrNumber)
    }
}

struct StringOrNumber;

impl de::Visitor<'_> for StringOrNumber {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 2, 250m or 1.5Gi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        Ok(text.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    /// The API server reads a key with no value as zero.
    fn visit_unit<E: de::Error>(self) -> Result<Quantity, E> {
        self.visit_u64(0)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "pattern": r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::decode;

    #[test]
    fn converts_every_notation_and_rounds_up() {
        let cases = [
            ("cpu", "2", 2000),
            ("cpu", "250m", 250),
            ("cpu", ".5", 500),
            ("cpu", "5.", 5000),
            ("cpu", "+1.0001", 1001),
            ("cpu", "1n", 1),
            ("cpu", "0e999", 0),
            ("memory", "1.5Gi", 3 << 29),
            ("memory", "129M", 129_000_000),
            ("memory", "129e6", 129_000_000),
            ("memory", "1E", 1_000_000_000_000_000_000),
            ("memory", "1E3", 1000),
            ("memory", "1500m", 2),
            ("memory", "1e-99", 1),
            ("memory", "8Ei", i64::MAX),
            ("memory", "1e99", i64::MAX),
        ];
        for (resource, text, amount) in cases {
            assert_eq!(Quantity::from(text).amount(resource), Ok(amount), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_quantity() {
        for text in ["", "Gi", ".", "1GB", "1gi", "1K", "1 Gi", "1.2.3", "1_000", "1e", "1e1.5", "--1", "１"] {
            let error = Quantity::from(text).amount("memory").unwrap_err();
            assert!(error.cause.contains("is not a quantity"), "{text}: {error}");
        }
        let negative = ResourceList::from([("cpu".into(), "-1".into())]);
        assert_eq!(to_resources(&negative).unwrap_err().to_string(), "cpu: -1 is negative");
    }

    #[test]
    fn numbers_read_as_strings_do_and_survive_a_round_trip() {
        let list = decode(&json!({"cpu": 0.1, "memory": "1Gi", "nvidia.com/gpu": 2, "pods": null})).unwrap();
        let written = from_resources(&to_resources(&list).unwrap());
        assert_eq!(json!(written), json!({"cpu": "100m", "memory": "1Gi", "nvidia.com/gpu": "2"}));
    }
}
