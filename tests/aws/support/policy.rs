//! Tenon's IAM policy and Karpenter's, as far as a test can hold calls to them: actions, and the tags of a request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::Value;

use super::{CLUSTER, Call};

/// What AWS checks on its own account during a launch, and when it makes an instance profile.
pub const IMPLIED: [&str; 4] = ["ec2:CreateTags", "ec2:RunInstances", "iam:PassRole", "iam:TagInstanceProfile"];

static STATEMENTS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let policy = include_str!("../../../docs/aws-iam-policy.json").replace("${CLUSTER_NAME}", CLUSTER);
    serde_json::from_str::<Value>(&policy).unwrap()["Statement"].as_array().unwrap().clone()
});

fn actions_of(statement: &Value) -> impl Iterator<Item = &str> {
    statement["Action"].as_array().unwrap().iter().map(|action| action.as_str().unwrap())
}

pub fn actions() -> BTreeSet<&'static str> {
    STATEMENTS.iter().flat_map(actions_of).collect()
}

pub fn allows(call: &Call) -> bool {
    let statements: Vec<_> =
        STATEMENTS.iter().filter(|it| actions_of(it).any(|action| action == call.action)).collect();
    let conditions = statements.iter().filter_map(|it| it["Condition"]["StringEquals"].as_object()).flatten();
    let mut required =
        conditions.filter_map(|(key, value)| Some((key.strip_prefix("aws:RequestTag/")?, value.as_str()?)));
    let is_on_everything = |(key, value): (&str, &str)| {
        let tagged = call.tags();
        !tagged.is_empty() && tagged.values().all(|tags| tags.get(key).is_some_and(|it| it == value))
    };
    !statements.is_empty() && required.all(is_on_everything)
}

/// The conditions of the policy that Karpenter's getting-started guide creates, on the calls that Tenon makes.
pub fn karpenters_allows(call: &Call) -> bool {
    let has = |tags: &BTreeMap<String, String>, more: &[&str]| {
        tags.get(&format!("kubernetes.io/cluster/{CLUSTER}")).is_some_and(|it| it == "owned")
            && tags.get("eks:eks-cluster-name").is_some_and(|it| it == CLUSTER)
            && more.iter().all(|key| tags.contains_key(*key))
    };
    match call.action.as_str() {
        "ec2:CreateFleet" | "ec2:RunInstances" | "ec2:CreateLaunchTemplate" => {
            let tagged = call.tags();
            !tagged.is_empty() && tagged.values().all(|tags| has(tags, &["karpenter.sh/nodepool"]))
        }
        "iam:CreateInstanceProfile" => {
            has(&call.profile_tags(), &["karpenter.k8s.aws/ec2nodeclass", "topology.kubernetes.io/region"])
        }
        action => actions().contains(action),
    }
}
