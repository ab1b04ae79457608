//! Kinds of other projects, such as Argo's Rollout, whose objects hold the templates of the pods that they create.

use serde_json::{Value, json};

/// A pod template, and how many pods are made from it.
pub struct PodSource<'a> {
    /// Tells the sources of one object apart. It is empty for the template that is straight under `spec`.
    pub suffix: String,
    pub replicas: u64,
    holder: &'a Value,
}

pub enum Found<'a> {
    Nothing,
    /// The object has pod templates, but does not say how many pods run at once, as a CronJob does not.
    Uncounted,
    Sources(Vec<PodSource<'a>>),
}

/// A template straight under `spec` counts as a Deployment's does. Those that lie deeper count only if one of them has
/// a number of replicas, since policies and schedules hold templates too, and run no pod from them.
pub fn find(object: &Value) -> Found<'_> {
    let mut found = Vec::new();
    walk(&object["spec"], "", None, &mut found);
    if found.is_empty() {
        Found::Nothing
    } else if has_template(&object["spec"]) || found.iter().any(|(.., replicas)| replicas.is_some()) {
        let source = |(holder, suffix, replicas): (_, _, Option<u64>)| PodSource {
            suffix,
            replicas: replicas.unwrap_or(1),
            holder,
        };
        Found::Sources(found.into_iter().map(source).collect())
    } else {
        Found::Uncounted
    }
}

impl PodSource<'_> {
    /// An object of the same kind as `object` that has just this template, in the form of a built-in controller.
    pub fn to_controller(&self, object: &Value) -> Value {
        let mut metadata = object["metadata"].clone();
        metadata["name"] = format!("{}{}", metadata["name"].as_str().unwrap_or_default(), self.suffix).into();
        let (template, claims) = (&self.holder["template"], &self.holder["volumeClaimTemplates"]);
        let spec = json!({"replicas": self.replicas, "parallelism": self.replicas, "template": template, "volumeClaimTemplates": claims});
        json!({"kind": object["kind"], "metadata": metadata, "spec": spec})
    }
}

fn has_template(value: &Value) -> bool {
    value["template"]["spec"]["containers"].is_array()
}

/// Numbers of replicas multiply on the way down, as a JobSet's Jobs and their parallelism do.
fn walk<'a>(value: &'a Value, suffix: &str, outer: Option<u64>, found: &mut Vec<(&'a Value, String, Option<u64>)>) {
    let own = ["replicas", "parallelism"].into_iter().find_map(|field| value[field].as_u64());
    let replicas = outer.into_iter().chain(own).reduce(u64::saturating_mul);
    if has_template(value) {
        return found.push((value, suffix.to_owned(), replicas));
    }
    let mut descend = |inner| {
        let suffix = format!("-{}", found.len());
        walk(inner, &suffix, replicas, found);
    };
    match value {
        Value::Object(fields) => fields.values().for_each(&mut descend),
        Value::Array(items) => items.iter().for_each(&mut descend),
        _ => {}
    }
}
