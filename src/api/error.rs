//! What is wrong with an object, and where.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

/// Reads as `spec.taints[0].key: must not be empty`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The path from the value that was being read. Empty if that value itself is at fault.
    pub field: String,
    pub cause: String,
}

impl Error {
    pub fn new(field: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { field: field.to_string(), cause: cause.to_string() }
    }

    /// A fault in the value at hand, which the caller places with [`Error::within`].
    pub fn invalid(cause: impl fmt::Display) -> Self {
        Self::new("", cause)
    }

    /// The same fault, seen from the object that holds the value at `parent`.
    pub fn within(self, parent: impl fmt::Display) -> Self {
        let separator = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        Self { field: format!("{parent}{separator}{}", self.field), cause: self.cause }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.field.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{}", self.field, self.cause)
    }
}

impl std::error::Error for Error {}

/// [`Error::within`] for results.
pub trait Within {
    fn within(self, parent: impl fmt::Display) -> Self;
}

impl<T> Within for Result<T, Error> {
    fn within(self, parent: impl fmt::Display) -> Self {
        self.map_err(|error| error.within(parent))
    }
}

/// Refuses `field` with `cause` unless the condition holds.
pub fn ensure(holds: bool, field: impl fmt::Display, cause: impl fmt::Display) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::new(field, cause)) }
}

/// Converts every item of a list that may be absent, naming the index of the first that fails.
pub fn each<T, U>(items: &Option<Vec<T>>, mut convert: impl FnMut(&T) -> Result<U, Error>) -> Result<Vec<U>, Error> {
    items.iter().flatten().enumerate().map(|(index, item)| convert(item).within(format_args!("[{index}]"))).collect()
}

/// Why a node class with these fields is not ready.
pub fn cannot_honour(fields: &[String]) -> String {
    format!("Tenon cannot honour {}", fields.join(", "))
}

/// Deserializes, naming the field that does not fit.
pub fn decode<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.path().iter().next() {
        Some(_) => Error::new(error.path(), error.inner()),
        None => Error::invalid(error.inner()),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_grows_outwards() {
        let error = Error::invalid("is empty").within("key").within("[2]").within("taints").within("spec");
        assert_eq!(error.to_string(), "spec.taints[2].key: is empty");
    }

    #[test]
    fn a_value_of_the_wrong_type_is_named() {
        let error = decode::<BTreeMap<String, Vec<u8>>>(&json!({"ports": [1, "http"]})).within("spec").unwrap_err();
        assert_eq!(error.to_string(), r#"spec.ports[1]: invalid type: string "http", expected u8"#);
    }
}
