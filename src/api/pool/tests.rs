use jiff::SignedDuration;
use serde_json::json;

use super::*;
use crate::api::{convert, decode};
use crate::model::{BudgetSize, DisruptionReason, Labels, Resources};

const PROVISIONER: &str = include_str!("../../../manifests/examples/provisioner.yaml");
const NODE_POOL: &str = include_str!("../../../manifests/examples/nodepool.yaml");

/// The example of a generation, which sets nearly every field, with a merge patch applied to its spec.
pub fn example(generation: Generation, patch: Value) -> DynamicObject {
    let text = if generation == Generation::V1 { NODE_POOL } else { PROVISIONER };
    let mut object: DynamicObject = serde_saphyr::from_str(text).unwrap();
    json_patch::merge(&mut object.data["spec"], &patch);
    object
}

fn bare(generation: Generation, spec: Value) -> DynamicObject {
    DynamicObject::new("bare", &resource(generation)).data(json!({"spec": spec}))
}

fn bare_node_pool(mut spec: Value) -> Pool {
    let class = json!({"group": "example.com", "kind": "Class", "name": "small"});
    spec["template"] = json!({"spec": {"requirements": [], "nodeClassRef": class}});
    read(Generation::V1, &bare(Generation::V1, spec)).unwrap()
}

#[test]
fn the_generations_have_opposite_defaults() {
    let old = read(Generation::V1Alpha5, &bare(Generation::V1Alpha5, Value::Null)).unwrap();
    assert_eq!((old.empty_ttl, &old.disruption), (None, &Default::default()));
    assert_eq!((old.template.termination.expire_after, &old.template.termination.taint), (None, &None));
    assert_eq!(old.template.labels, Labels::from([("karpenter.sh/provisioner-name".into(), "bare".into())]));

    let new = bare_node_pool(json!({"disruption": null}));
    assert_eq!((new.empty_ttl, new.disruption.consolidation), (Some(SignedDuration::ZERO), Some(Default::default())));
    assert_eq!((new.disruption.budgets[0].nodes, new.disruption.replaces_drifted), (BudgetSize::Percent(10), true));
    assert_eq!(new.template.termination.expire_after, Some(SignedDuration::from_hours(720)));
    assert_eq!(new.template.termination.taint.unwrap().to_string(), "karpenter.sh/disrupted:NoSchedule");
    assert_eq!(json!(new.template.labels), json!({"karpenter.sh/nodepool": "bare", "example.com/class": "small"}));
}

#[test]
fn policy_and_delay_decide_what_is_removed() {
    let cases = [
        (json!({"disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1m30s"}}), Some(90), None),
        (json!({"disruption": {"consolidationPolicy": "Balanced", "consolidateAfter": "1h"}}), Some(3600), Some(true)),
        (json!({"disruption": {"consolidateAfter": "Never"}}), None, None),
        (json!({"replicas": 0}), None, None),
    ];
    for (spec, empty_seconds, balanced) in cases {
        let pool = bare_node_pool(spec.clone());
        assert_eq!(pool.empty_ttl.map(|ttl| ttl.as_secs()), empty_seconds, "{spec}");
        assert_eq!(pool.disruption.consolidation.map(|terms| terms.balanced), balanced, "{spec}");
    }
}

#[test]
fn the_examples_are_read_whole() {
    let old = read_strictly(Generation::V1Alpha5, &example(Generation::V1Alpha5, json!({}))).unwrap();
    assert_eq!((old.weight, old.limits["cpu"], old.limits["nvidia.com/gpu"]), (10, 1_000_000, 0));
    assert_eq!(old.disruption.replace_after, Some(SignedDuration::from_hours(720)));
    assert_eq!(json!(old.template.settings.class), json!({"group": "example.com", "kind": "Class", "name": "default"}));
    assert_eq!(old.template.settings.kubelet.unwrap()["imageGCHighThresholdPercent"], 85);

    let new = read_strictly(Generation::V1, &example(Generation::V1, json!({}))).unwrap();
    assert_eq!(json!(new.template.min_values), json!({"topology.kubernetes.io/zone": 2}));
    assert_eq!(new.template.termination.grace_period, Some(SignedDuration::from_hours(1)));
    let office_hours = &new.disruption.budgets[1];
    assert_eq!(office_hours.reasons, [DisruptionReason::Drifted, DisruptionReason::Underutilized].into());
    assert_eq!(office_hours.window.as_ref().unwrap().duration, SignedDuration::from_hours(8));
}

#[test]
fn every_invalid_pool_is_refused_with_its_field() {
    let cases: Vec<Value> = serde_saphyr::from_str(include_str!("../../../tests/data/invalid-pools.yaml")).unwrap();
    for case in cases {
        let generation = if case["kind"] == "NodePool" { Generation::V1 } else { Generation::V1Alpha5 };
        let error = read_strictly(generation, &example(generation, case["spec"].clone())).map(drop).unwrap_err();
        assert_eq!(error.field, case["field"], "{error}");
    }
}

#[test]
fn labels_that_only_look_restricted_are_allowed() {
    let labels = json!({"labels": {"kubernetes.io/arch": "arm64", "a.node-restriction.kubernetes.io/b": ""}});
    let alias = json!({"requirements": [{"key": "beta.kubernetes.io/os", "operator": "In", "values": ["linux"]}]});
    let role =
        json!({"template": {"metadata": {"labels": {"node-role.kubernetes.io/db": "", "mykarpenter.sh/a": "b"}}}});
    for (generation, patch) in [(Generation::V1Alpha5, labels), (Generation::V1Alpha5, alias), (Generation::V1, role)] {
        assert_eq!(read(generation, &example(generation, patch)).err(), None);
    }
}

/// Fingerprints are stored on claims. If these change, change their version too, or every node will drift.
#[test]
fn fingerprints_are_stable() {
    let fingerprint = |&generation| read(generation, &example(generation, json!({}))).unwrap().template.fingerprint;
    assert_eq!(
        GENERATIONS.iter().filter_map(fingerprint).collect::<Vec<_>>(),
        [2568396727593223340, 12168706814813504353]
    );
}

#[test]
fn a_status_is_written_once_and_keeps_what_others_wrote() {
    let foreign = json!({"type": "NodeRegistrationHealthy", "status": "True"});
    for &generation in GENERATIONS {
        let mut stored = json!({"status": {"resources": {"nvidia.com/gpu": "1"}, "conditions": [foreign]}});
        let usage = Resources::from_iter([("cpu", 4000), ("nodes", 2)]);
        let patch =
            status_patch(generation, &stored["status"], Observed { usage: usage.clone(), ..Default::default() })
                .unwrap();
        json_patch::merge(&mut stored, &patch);
        let status = &stored["status"];
        assert_eq!((&status["resources"]["cpu"], &status["resources"]["nvidia.com/gpu"]), (&json!("4"), &Value::Null));
        assert_eq!(status["conditions"][0], foreign);
        assert_eq!(status_patch(generation, status, Observed { usage: usage.clone(), ..Default::default() }), None);
    }
}

#[test]
fn a_node_pool_is_ready_unless_it_has_a_fault() {
    let truths = |patch: Option<Value>| {
        let conditions: Vec<Value> = decode(&patch.unwrap()["status"]["conditions"]).unwrap();
        conditions
            .iter()
            .map(|each| format!("{}={}", each["type"], each["status"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    let (usage, error) = (Resources::default(), Error::invalid("bad"));
    let healthy = status_patch(Generation::V1, &Value::Null, Observed { usage: usage.clone(), ..Default::default() });
    assert_eq!(healthy.as_ref().unwrap()["status"]["resources"]["nodes"], "0");
    assert_eq!(truths(healthy), ["ValidationSucceeded=True", "NodeClassReady=True", "Ready=True"]);
    let faulty = |fault| {
        truths(status_patch(Generation::V1, &Value::Null, Observed { fault: Some(fault), ..Observed::default() }))
    };
    assert_eq!(faulty(Fault::NodeClass("no")), ["ValidationSucceeded=True", "NodeClassReady=False", "Ready=False"]);
    assert_eq!(faulty(Fault::Invalid(&error)), ["ValidationSucceeded=False", "NodeClassReady=Unknown", "Ready=False"]);
}

#[test]
fn a_converted_provisioner_launches_and_removes_the_same() {
    let policies = [
        json!({}),
        json!({"ttlSecondsAfterEmpty": null, "ttlSecondsUntilExpired": null}),
        json!({"ttlSecondsAfterEmpty": null, "consolidation": {"enabled": true}}),
    ];
    for policy in policies {
        let provisioner = example(Generation::V1Alpha5, policy);
        let converted = convert::to_node_pool(&provisioner, None).unwrap();
        let old = read(Generation::V1Alpha5, &provisioner).unwrap();
        let new = read_strictly(Generation::V1, &decode(&converted.node_pool).unwrap()).unwrap();
        let launches = |Pool { template: node, limits, weight, .. }: Pool| {
            (
                node.requirements,
                node.taints,
                node.startup_taints,
                node.annotations,
                node.labels["team"].clone(),
                limits,
                weight,
            )
        };
        assert_eq!((new.empty_ttl, new.disruption.consolidation), (old.empty_ttl, old.disruption.consolidation));
        assert_eq!(new.template.termination.expire_after, old.disruption.replace_after);
        let caps: Vec<_> = new.disruption.budgets.iter().map(|budget| (budget.nodes, budget.reasons.first())).collect();
        assert_eq!(caps, [(BudgetSize::Percent(100), None), (BudgetSize::Count(0), Some(&DisruptionReason::Drifted))]);
        assert_eq!(launches(new), launches(old));
        assert_eq!(converted.warnings[0].field, "spec.kubeletConfiguration");
    }
}

#[test]
fn two_late_registrations_make_a_node_pool_unhealthy_and_leave_it_ready() {
    let cases: [(&[bool], &str); 4] =
        [(&[], "Unknown"), (&[false], "Unknown"), (&[false, true], "True"), (&[true, false, true, false], "False")];
    for (registrations, expected) in cases {
        let observed = Observed { registrations: Some(registrations), ..Observed::default() };
        let patch = status_patch(Generation::V1, &Value::Null, observed).unwrap();
        let conditions = patch["status"]["conditions"].as_array().unwrap();
        let truth = |name: &str| &conditions.iter().find(|it| it["type"] == name).unwrap()["status"];
        assert_eq!([truth("NodeRegistrationHealthy"), truth("Ready")], [expected, "True"]);
    }
}

#[test]
fn the_eviction_cost_is_a_whole_percentage() {
    let read_with = |text: &str| {
        let mut object = bare(Generation::V1Alpha5, Value::Null);
        object.metadata.annotations = Some([(keys::EVICTION_COST.to_owned(), text.to_owned())].into());
        read(Generation::V1Alpha5, &object).map(|pool| pool.disruption.eviction_cost).map_err(|it| it.to_string())
    };
    for (text, percent) in [("0%", 0), ("40%", 40), (" 40 %\n", 40), ("10000%", 10_000)] {
        assert_eq!(read_with(text), Ok(Some(percent)), "{text:?}");
    }
    for text in ["", "40", "0.4", "2.5%", "-1%", "10001%"] {
        let refusal = read_with(text).unwrap_err();
        assert!(refusal.contains("tenon.sh/eviction-cost") && refusal.contains("whole percentage"), "{refusal}");
    }
}
