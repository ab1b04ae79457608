//! JSON documents as the API server treats them, where `null` is the same as absent.

use json_patch::PatchOperation;
use kube::api::DynamicObject;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Error, Within, decode};

/// A top-level part of an object, such as `spec`. One that is absent reads as an empty one.
pub fn part<T: DeserializeOwned>(object: &DynamicObject, name: &str) -> Result<T, Error> {
    decode(&stated(&object.data[name])).within(name)
}

/// Leaves out every field that is not set.
pub fn encode(value: &impl Serialize) -> Value {
    stated(&json!(value))
}

fn stated(value: &Value) -> Value {
    if value.is_null() { json!({}) } else { without_nulls(value) }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// The merge patch for the status subresource, or `None` if the status would not change.
pub fn status_patch<T: Serialize>(old: &T, new: &T) -> Option<Value> {
    merge_patch(&encode(old), &encode(new)).map(|status| json!({"status": status}))
}

/// The merge patch that turns `old` into `new`, or `None` if they are equal.
pub fn merge_patch(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let change = |key, value| merge_patch(old.get(key).unwrap_or(&Value::Null), value);
    let changed = new.iter().filter_map(|(key, value)| Some((key.clone(), change(key, value)?)));
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then(|| patch.into())
}

/// How a spec differs from what Tenon understood of it.
fn differences(written: &Value, understood: &Value) -> impl Iterator<Item = PatchOperation> + use<> {
    json_patch::diff(&stated(written), understood).0.into_iter()
}

/// `written`, with the fields that only `understood` has.
pub fn with_defaults(written: &Value, understood: &Value) -> Result<Value, Error> {
    let additions = differences(written, understood).filter(|change| matches!(change, PatchOperation::Add(_)));
    let mut defaulted = stated(written);
    json_patch::patch(&mut defaulted, &additions.collect::<Vec<_>>()).map_err(Error::invalid)?;
    Ok(defaulted)
}

/// Refuses a field that only `written` has, as `kubectl apply` would.
pub fn refuse_unknown(written: &Value, understood: &Value) -> Result<(), Error> {
    let Some(unknown) = differences(written, understood).find(|change| matches!(change, PatchOperation::Remove(_)))
    else {
        return Ok(());
    };
    let steps: Vec<_> = unknown.path().tokens().map(|token| token.decoded().into_owned()).collect();
    Err(steps.into_iter().rev().fold(Error::invalid("unknown field"), |error, step| match step.parse::<usize>() {
        Ok(index) => error.within(format_args!("[{index}]")),
        Err(_) => error.within(step),
    }))
}

/// The paths of the fields that were written and are not understood.
pub fn unknown_fields(written: &Value, understood: &Value) -> Vec<String> {
    let removed = differences(written, understood).filter_map(|change| match change {
        PatchOperation::Remove(unknown) => Some(unknown.path),
        _ => None,
    });
    removed.map(|path| path.as_str().trim_start_matches('/').replace('/', ".")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_patch_holds_only_what_changed() {
        let old = json!({"same": {"a": 1}, "gone": 1, "map": {"kept": 1, "gone": 2}, "list": [1, 2]});
        let new = json!({"same": {"a": 1}, "new": {"a": 1}, "map": {"kept": 1}, "list": [1]});
        let expected = json!({"gone": null, "new": {"a": 1}, "map": {"gone": null}, "list": [1]});
        assert_eq!(merge_patch(&old, &new), Some(expected));
        assert_eq!(merge_patch(&new, &new), None);
    }
}
