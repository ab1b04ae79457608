//! The status of a node class that says only whether the class is usable.

use kube::api::DynamicObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::karpenter::status::{READY, StoredCondition, Truth};
use super::{Error, decode, json};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    conditions: Option<Vec<StoredCondition>>,
}

/// A merge patch for the status subresource, or `None` if the object says already whether it is ready.
pub fn patch(object: &DynamicObject, error: Option<Error>) -> Option<Value> {
    let old: Status = decode(&object.data["status"]).unwrap_or_default();
    let mut conditions = old.conditions.clone().unwrap_or_default();
    match error {
        None => StoredCondition::set(&mut conditions, READY, Truth::True, "", ""),
        Some(error) => StoredCondition::set(&mut conditions, READY, Truth::False, "NotUsable", &error.to_string()),
    }
    for condition in conditions.iter_mut().filter(|it| it.r#type == READY) {
        condition.observed_generation = object.metadata.generation;
    }
    let new = Status { conditions: Some(conditions) };
    json::status_patch(&old, &new)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_is_written_once() {
        let mut object = DynamicObject::new("default", &crate::api::aks::resource()).data(json!({}));
        let first = patch(&object, None).unwrap();
        assert_eq!(first["status"]["conditions"][0]["status"], "True");
        json_patch::merge(&mut object.data, &first);
        assert_eq!(patch(&object, None), None);
    }
}
