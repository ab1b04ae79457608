//! Kinds of other projects, such as Argo's Rollout, whose objects hold the templates of the pods that they create.

use serde_json::{Value, json};

/// A template under one of these fields is for pods that are made later, or now and then.
const DEFERRING_FIELDS: [&str; 4] = ["jobTemplate", "jobTargetRef", "schedule", "rules"];
/// Objects of such kinds only lend their templates to others.
const LENDING_KINDS: [&str; 3] = ["Template", "Runtime", "Policy"];
/// How the names of common groups and kinds end whose objects never stand for pods.
const PODLESS_GROUPS: [&str; 5] = [".k8s.io", "karpenter.sh", "cert-manager.io", "networking.istio.io", "secrets.io"];
const PODLESS_KINDS: [&str; 7] = ["Monitor", "Rule", "Policy", "Route", "Secret", "Binding", "NodeClass"];
const ENDING_CONDITIONS: [&str; 4] = ["Succeeded", "Complete", "Completed", "Failed"];
const KNATIVE: &str = "autoscaling.knative.dev/";

/// A pod template, and how many pods are made from it.
pub struct PodSource<'a> {
    /// Tells the sources of one object apart. It is empty for the template that is straight under `spec`.
    pub suffix: String,
    /// `None` if the object does not say, and one pod is assumed.
    pub replicas: Option<u64>,
    /// How far the object's own autoscaler may raise them.
    pub most: Option<u64>,
    holder: &'a Value,
}

pub enum Found<'a> {
    Nothing,
    /// The object has pod templates, but does not say how many pods run at once, as a CronJob does not.
    Uncounted,
    Sources(Vec<PodSource<'a>>),
}

/// Whether an object of this kind, which has no pod template, might yet make some operator create pods.
pub fn may_create_pods(group: &str, kind: &str) -> bool {
    group.contains('.')
        && !PODLESS_GROUPS.iter().any(|ending| group.ends_with(ending))
        && !PODLESS_KINDS.iter().any(|ending| kind.ends_with(ending))
}

/// A template straight under `spec` counts as a Deployment's does. Those that lie deeper count only if one of them has
/// a number of replicas, since policies and schedules hold templates too, and run no pod from them.
pub fn find(object: &Value) -> Found<'_> {
    let (spec, kind, mut found) = (&object["spec"], object["kind"].as_str().unwrap_or_default(), Vec::new());
    walk(PodSource { suffix: String::new(), replicas: None, most: None, holder: spec }, &mut found);
    let is_deferred = DEFERRING_FIELDS.iter().any(|field| !spec[field].is_null())
        || LENDING_KINDS.iter().any(|ending| kind.ends_with(ending));
    if found.is_empty() {
        Found::Nothing
    } else if is_deferred || !has_template(spec) && found.iter().all(|source| source.replicas.is_none()) {
        Found::Uncounted
    } else if is_idle(object) {
        Found::Sources(found.into_iter().map(|it| PodSource { replicas: Some(0), most: None, ..it }).collect())
    } else {
        Found::Sources(found)
    }
}

impl PodSource<'_> {
    /// An object of the same kind as `object` that has just this template, in the form of a built-in controller.
    pub fn to_controller(&self, object: &Value, replicas: u64) -> Value {
        let mut metadata = object["metadata"].clone();
        metadata["name"] = format!("{}{}", metadata["name"].as_str().unwrap_or_default(), self.suffix).into();
        let (template, claims) = (&self.holder["template"], &self.holder["volumeClaimTemplates"]);
        let spec = json!({"replicas": replicas, "parallelism": replicas,
            "template": template, "volumeClaimTemplates": claims});
        json!({"kind": object["kind"], "metadata": metadata, "spec": spec})
    }

    /// Takes in the numbers that the holder states. Replicas are multiplied by the pods that each stands for, as a
    /// JobSet's Jobs are by their parallelism.
    fn counted(self) -> Self {
        let holder = self.holder;
        let annotations = &holder["template"]["metadata"]["annotations"];
        let knative = |names: [&str; 2]| {
            names.iter().find_map(|name| annotations[format!("{KNATIVE}{name}")].as_str()?.parse::<u64>().ok())
        };
        let least = holder["minReplicas"].as_u64().or_else(|| knative(["min-scale", "minScale"]));
        let replicas = self.replicas.or(holder["replicas"].as_u64().max(least));
        let most = self.most.or(holder["maxReplicas"].as_u64()).or_else(|| knative(["max-scale", "maxScale"]));
        let each = ["parallelism", "numOfHosts"].into_iter().find_map(|field| holder[field].as_u64());
        let replicas = replicas.into_iter().chain(each).reduce(u64::saturating_mul);
        Self { replicas, most: most.map(|most| most.saturating_mul(each.unwrap_or(1))), ..self }
    }
}

fn has_template(value: &Value) -> bool {
    value["template"]["spec"]["containers"].is_array()
}

/// Whether the object is suspended or has ended.
fn is_idle(object: &Value) -> bool {
    let has_ended = |it: &Value| it["status"] == "True" && ENDING_CONDITIONS.iter().any(|ending| it["type"] == *ending);
    object["spec"]["suspend"] == true
        || object["spec"]["runPolicy"]["suspend"] == true
        || object["status"]["conditions"].as_array().into_iter().flatten().any(has_ended)
}

fn walk<'a>(outer: PodSource<'a>, found: &mut Vec<PodSource<'a>>) {
    let source = outer.counted();
    if has_template(source.holder) {
        return found.push(source);
    }
    let mut descend = |holder| walk(PodSource { suffix: format!("-{}", found.len()), holder, ..source }, found);
    match source.holder {
        Value::Object(fields) => fields.values().for_each(&mut descend),
        Value::Array(items) => items.iter().for_each(&mut descend),
        _ => {}
    }
}
