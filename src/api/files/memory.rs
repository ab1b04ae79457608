//! About how much memory the values of a file take while they are read.

use serde_json::Value;

/// A value with its line, and as much again for a list that doubles as it grows.
const VALUE: usize = 200;
/// The first node of a map has room for eleven entries.
const MAPPING: usize = 800;
/// A list makes room for four items with its first.
const LIST: usize = 200;

/// Without the values inside it.
pub fn of(value: &Value) -> usize {
    VALUE
        + match value {
            Value::Object(_) => MAPPING,
            Value::Array(_) => LIST,
            Value::String(text) => text.len(),
            _ => 0,
        }
}

/// A key is kept with its value, and again with its line.
pub fn of_key(key: &str) -> usize {
    2 * key.len()
}
