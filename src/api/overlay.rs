//! The NodeOverlay, `karpenter.sh/v1alpha1`.

use kube::CustomResource;
use kube::api::{ApiResource, DynamicObject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::karpenter::expression::{self, Expression, Expressions};
use super::karpenter::status::{READY, StoredCondition, Truth, VALID};
use super::karpenter::template;
use super::quantity::ResourceList;
use super::{Error, Within, decode, each, ensure, json, meta};
use crate::model::{Name, Overlay, Price, PriceChange, keys};

const MOST_WEIGHT: i32 = 10_000;

/// Which offerings are corrected, and how.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "karpenter.sh",
    version = "v1alpha1",
    kind = "NodeOverlay",
    plural = "nodeoverlays",
    shortname = "overlays",
    category = "karpenter",
    status = "NodeOverlayStatus",
    doc = "A correction to the prices or resources in the provider's catalog.",
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight", priority = "1")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.price) || !has(self.priceAdjustment)",
    "fieldPath": ".priceAdjustment",
    "message": "cannot be set with price",
}]))]
pub struct NodeOverlaySpec {
    /// Selects offerings by the labels that their nodes would have.
    #[schemars(required, length(max = 100), transform = expression::without_min_values)]
    requirements: Expressions,
    /// Replaces the price for an hour.
    #[schemars(pattern(r"^[0-9]+(\.[0-9]+)?$"))]
    price: Option<String>,
    /// A signed amount or percentage that is added to the price, such as +0.05 or -10%.
    #[schemars(pattern(r"^[+-][0-9]*\.?[0-9]+%?$"))]
    price_adjustment: Option<String>,
    /// Extended resources that the nodes will advertise.
    capacity: Option<ResourceList>,
    /// Where overlays overlap, the heaviest alone applies. Unset counts as 0.
    #[schemars(range(min = 1, max = MOST_WEIGHT))]
    weight: Option<i32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NodeOverlayStatus {
    conditions: Option<Vec<StoredCondition>>,
}

pub fn resource() -> ApiResource {
    ApiResource::erase::<NodeOverlay>(&())
}

pub fn read(object: &DynamicObject) -> Result<Overlay, Error> {
    let overlay = json::part::<NodeOverlaySpec>(object, "spec")?.to_model().within("spec")?;
    Ok(Overlay { name: meta::name(&object.metadata), ..overlay })
}

/// `clashing` is the overlay that it clashes with. `None` if `stored` says all this already.
pub fn status_patch(stored: &Value, error: Option<&Error>, clashing: Option<&Name>) -> Option<Value> {
    let (truth, reason, message) = match (error, clashing) {
        (Some(error), _) => (Truth::False, "RuntimeValidation", error.to_string()),
        (_, Some(clashing)) => {
            (Truth::False, "Conflict", format!("overlay {clashing} has the same weight and sets the same thing"))
        }
        _ => (Truth::True, "", String::new()),
    };
    let old: NodeOverlayStatus = decode(stored).unwrap_or_default();
    let mut new = old.clone();
    for name in [VALID, READY] {
        StoredCondition::set(new.conditions.get_or_insert_default(), name, truth, reason, &message);
    }
    json::status_patch(&old, &new)
}

impl NodeOverlaySpec {
    fn to_model(&self) -> Result<Overlay, Error> {
        expression::check_count(&self.requirements).within("requirements")?;
        each(&self.requirements, check_expression).within("requirements")?;
        let capacity = template::limits(self.capacity.as_ref()).within("capacity")?;
        for name in [keys::CPU, keys::MEMORY, keys::EPHEMERAL_STORAGE, keys::PODS] {
            ensure(!capacity.contains_key(name), name, "is not an extended resource").within("capacity")?;
        }
        let price = match (&self.price, &self.price_adjustment) {
            (None, None) => None,
            (Some(price), None) => Some(PriceChange::Set(amount(price).within("price")?)),
            (None, Some(change)) => Some(adjustment(change).within("priceAdjustment")?),
            (Some(_), Some(_)) => return Err(Error::new("priceAdjustment", "cannot be set with price")),
        };
        Ok(Overlay {
            requirements: expression::to_requirements(&self.requirements).within("requirements")?,
            price,
            capacity: capacity.into_iter().collect(),
            weight: template::weight(self.weight, MOST_WEIGHT)?,
            ..Overlay::default()
        })
    }
}

fn check_expression(expression: &Expression) -> Result<(), Error> {
    expression.check_syntax()?;
    ensure(
        expression.operator != "NotIn" || !expression.values().is_empty(),
        "values",
        "NotIn needs at least one value",
    )
}

fn amount(text: &str) -> Result<Price, Error> {
    let plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let price = text.parse().ok().filter(|_| plain).and_then(Price::from_hourly);
    price.ok_or_else(|| Error::invalid(format!("{text:?} is not a decimal number below a billion")))
}

fn adjustment(text: &str) -> Result<PriceChange, Error> {
    let size = text.strip_prefix(['+', '-']).ok_or_else(|| Error::invalid("must start with + or -"))?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let millionths = sign * amount(size.strip_suffix('%').unwrap_or(size))?.0.cast_signed();
    if !size.ends_with('%') {
        return Ok(PriceChange::Add(millionths));
    }
    ensure(millionths >= -100_000_000, "", "must not be below -100%")?;
    Ok(PriceChange::Scale(millionths / 100))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn overlay(mut spec: Value) -> Result<Overlay, Error> {
        spec["requirements"] = json!([{"key": "size", "operator": "Gte", "values": ["2"]}]);
        read(&DynamicObject::new("o", &resource()).data(json!({"spec": spec})))
    }

    #[test]
    fn a_price_is_set_or_adjusted_and_stays_above_zero() {
        let cases = [
            ("price", "0.5", 0.5),
            ("priceAdjustment", "+.25", 2.25),
            ("priceAdjustment", "-3", 0.0),
            ("priceAdjustment", "-12.5%", 1.75),
            ("priceAdjustment", "-100%", 0.0),
            ("priceAdjustment", "+150%", 5.0),
        ];
        for (field, value, hourly) in cases {
            let change = overlay(json!({field: value})).unwrap().price.unwrap();
            assert_eq!(change.apply(Price(2_000_000)).hourly(), hourly, "{value}");
        }
    }

    #[test]
    fn refusals_name_the_field() {
        let cases = [
            (json!({"price": "1", "priceAdjustment": "+1"}), "spec.priceAdjustment: cannot be set with price"),
            (json!({"price": "1e3"}), "spec.price: \"1e3\" is not a decimal"),
            (json!({"priceAdjustment": "10%"}), "spec.priceAdjustment: must start with"),
            (json!({"priceAdjustment": "-101%"}), "spec.priceAdjustment: must not be below"),
            (json!({"capacity": {"cpu": 1}}), "spec.capacity.cpu: is not an extended resource"),
            (json!({"weight": 10_001}), "spec.weight: must be from 1 to 10000"),
        ];
        for (spec, expected) in cases {
            let error = overlay(spec).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
