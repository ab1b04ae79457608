//! The quantities and semantic versions that Kubernetes adds to CEL.

use std::cmp::Ordering;
use std::sync::Arc;

use cel::extractors::{Arguments, This};
use cel::objects::Opaque;
use cel::{Context, DeclarationError, ExecutionError, Value};
use itertools::Itertools;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use semver::{BuildMetadata, Version};

use crate::api::quantity;

type Outcome<T = Value> = Result<T, ExecutionError>;
/// A function's name, and what it computes.
type Named<A, R> = (&'static str, fn(A) -> R);

#[derive(Debug, PartialEq, Eq)]
struct Quantity(Decimal);

/// Has no build metadata, which takes no part in comparisons.
#[derive(Debug, PartialEq, Eq)]
struct Semver(Version);

impl Opaque for Quantity {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Quantity"
    }
}

impl Opaque for Semver {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Semver"
    }
}

pub(super) fn declare(context: &mut Context) -> Result<(), DeclarationError> {
    context.add_function("quantity", |text: Arc<String>| quantity(&text))?;
    context.add_function("isQuantity", |text: Arc<String>| quantity(&text).is_ok())?;
    context.add_function("semver", |Arguments(arguments): Arguments| semver_from(&arguments))?;
    context.add_function("isSemver", |Arguments(arguments): Arguments| semver_from(&arguments).is_ok())?;

    let comparisons: [Named<Ordering, Value>; 3] = [
        ("compareTo", |order| Value::Int(order as i64)),
        ("isGreaterThan", |order| Value::Bool(order.is_gt())),
        ("isLessThan", |order| Value::Bool(order.is_lt())),
    ];
    for (name, result) in comparisons {
        context.add_function(name, move |This(a): This<Value>, b: Value| compare(name, &a, &b).map(result))?;
    }
    let of_quantity: [Named<Decimal, Option<Value>>; 4] = [
        ("sign", |it| Some(Value::Int(it.cmp(&Decimal::ZERO) as i64))),
        ("isInteger", |it| Some(Value::Bool(as_integer(it).is_some()))),
        ("asInteger", |it| as_integer(it).map(Value::Int)),
        ("asApproximateFloat", |it| it.to_f64().map(Value::Float)),
    ];
    for (name, result) in of_quantity {
        context.add_function(name, move |This(it): This<Value>| {
            result(cast::<Quantity>(name, &it)?.0).ok_or_else(|| out_of_range(name))
        })?;
    }
    for (name, sign) in [("add", Decimal::ONE), ("sub", Decimal::NEGATIVE_ONE)] {
        context.add_function(name, move |This(a): This<Value>, b: Value| -> Outcome {
            let b = if let Value::Int(number) = b { number.into() } else { cast::<Quantity>(name, &b)?.0 };
            let sum = cast::<Quantity>(name, &a)?.0.checked_add(b * sign).ok_or_else(|| out_of_range(name))?;
            Ok(Value::Opaque(Arc::new(Quantity(sum))))
        })?;
    }
    for (index, name) in ["major", "minor", "patch"].into_iter().enumerate() {
        context.add_function(name, move |This(it): This<Value>| {
            let Version { major, minor, patch, .. } = cast::<Semver>(name, &it)?.0;
            i64::try_from([major, minor, patch][index]).map_err(|_| out_of_range(name))
        })?;
    }
    Ok(())
}

pub(super) fn quantity(text: &str) -> Outcome {
    let value =
        quantity::Quantity::from(text).value().map_err(|why| ExecutionError::function_error("quantity", why))?;
    Ok(Value::Opaque(Arc::new(Quantity(value))))
}

pub(super) fn semver(text: &str) -> Outcome {
    let version = Version::parse(text).map_err(|why| ExecutionError::function_error("semver", why))?;
    Ok(Value::Opaque(Arc::new(Semver(Version { build: BuildMetadata::EMPTY, ..version }))))
}

/// A second argument of `true` allows a leading `v`, leading zeros, and no minor or patch number.
fn semver_from(arguments: &[Value]) -> Outcome {
    match arguments {
        [Value::String(text)] | [Value::String(text), Value::Bool(false)] => semver(text),
        [Value::String(text), Value::Bool(true)] => {
            let text = text.strip_prefix('v').unwrap_or(text);
            let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
            let plain = |part: &str| part.parse::<u64>().map_or_else(|_| part.to_owned(), |number| number.to_string());
            semver(&(numbers.split('.').pad_using(3, |_| "0").map(plain).join(".") + rest))
        }
        _ => Err(ExecutionError::function_error("semver", "takes a string, and optionally true or false")),
    }
}

fn compare(function: &str, a: &Value, b: &Value) -> Outcome<Ordering> {
    match cast::<Quantity>(function, a) {
        Ok(a) => Ok(a.0.cmp(&cast::<Quantity>(function, b)?.0)),
        Err(_) => Ok(cast::<Semver>(function, a)?.0.cmp(&cast::<Semver>(function, b)?.0)),
    }
}

fn cast<'a, T: Opaque>(function: &str, value: &'a Value) -> Outcome<&'a T> {
    let cast = if let Value::Opaque(opaque) = value { opaque.downcast_ref() } else { None };
    cast.ok_or_else(|| ExecutionError::function_error(function, format!("cannot take this {}", value.type_of())))
}

fn as_integer(number: Decimal) -> Option<i64> {
    number.to_i64().filter(|_| number.is_integer())
}

fn out_of_range(function: &str) -> ExecutionError {
    ExecutionError::function_error(function, "the result is out of range")
}
