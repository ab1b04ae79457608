use super::*;
use crate::api::pool::tests::example;
use crate::model::Generation;
use crate::model::keys::{NODE_POOL, PROVISIONER_NAME};

/// Has the Provisioner `default`, which serves every pod without a node selector, and the NodePool `default`.
struct Known;

impl Cluster for Known {
    fn warning_for(&self, _: Edit) -> Option<String> {
        None
    }

    fn own_namespace(&self) -> Option<&str> {
        Some("tenon")
    }

    fn namespace_labels(&self, namespace: &str) -> Option<Labels> {
        let (key, value) = if namespace == "routed" { ("tenon.sh/scheduler", "true") } else { (NODE_POOL, "default") };
        (namespace != "open").then(|| Labels::from([(key.into(), value.into())]))
    }

    fn serving_pool(&self, shape: &Shape) -> Option<Arc<Pool>> {
        self.pool_named(PROVISIONER_NAME, "default").filter(|_| shape.node_terms.is_empty())
    }

    fn pool_named(&self, label: &str, name: &str) -> Option<Arc<Pool>> {
        let generation = if label == NODE_POOL { Generation::V1 } else { Generation::V1Alpha5 };
        (name == "default").then(|| Arc::new(pool::read(generation, &example(generation, json!({}))).unwrap()))
    }

    fn has_second_scheduler(&self) -> bool {
        true
    }

    fn claim_labels(&self, node: &Node) -> Option<Labels> {
        node.provider_id.as_ref().map(|_| Labels::from([(NODE_POOL.into(), "default".into())]))
    }
}

fn review(namespace: &str, object: &Value, old: Option<&Value>) -> Review<'static> {
    let api_version = object["apiVersion"].as_str().unwrap_or("v1");
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let request = json!({
        "uid": "u", "kind": {"group": group, "version": version, "kind": object["kind"].as_str().unwrap_or("Pod")},
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "namespace": namespace, "object": object, "oldObject": old,
    });
    serde_json::from_str(json!({"request": request}).to_string().leak()).unwrap()
}

/// The object as it would be stored, or the reason for the denial.
fn admitted(namespace: &str, mut object: Value) -> Result<Value, String> {
    let response = mutate(review(namespace, &object, None), &Known).unwrap().0["response"].take();
    if let Some(patch) = response["patch"].as_str() {
        let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
    }
    if response["allowed"] == true { Ok(object) } else { Err(decode(&response["status"]["message"]).unwrap()) }
}

fn owned_by(kind: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": "o", "uid": "u", "controller": true}])
}

fn requiring(operator: &str, name: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": NODE_POOL, "operator": operator, "values": [name]}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    json!({"spec": {"affinity": {"nodeAffinity": required}}})
}

#[test]
fn a_label_of_the_webhooks_is_marked_as_such_beside_the_pods_own_annotations() {
    let (own, mark) = (json!({"team": "a"}), crate::api::keys::POOL_LABELLED);
    let from_template =
        json!({"labels": {NODE_POOL: "old"}, "ownerReferences": owned_by("ReplicaSet"), "annotations": own});
    for (metadata, annotations) in [
        (json!({}), json!({mark: "true"})),
        (json!({"annotations": own}), json!({"team": "a", mark: "true"})),
        (from_template, own.clone()),
    ] {
        assert_eq!(admitted("open", json!({"metadata": metadata})).unwrap()["metadata"]["annotations"], annotations);
    }
}

#[test]
fn a_pod_is_labelled_with_the_pool_that_would_serve_it() {
    let stale = json!({NODE_POOL: "old", "app": "web"});
    let cases = [
        (json!({}), json!({PROVISIONER_NAME: "default"})),
        (json!({"metadata": {"labels": stale}}), json!({PROVISIONER_NAME: "default", "app": "web"})),
        (json!({"spec": {"nodeSelector": {NODE_POOL: "default"}}}), json!({NODE_POOL: "default"})),
        (requiring("In", "default"), json!({NODE_POOL: "default"})),
        (json!({"spec": {"nodeSelector": {NODE_POOL: "absent"}}}), Value::Null),
        (json!({"spec": {"nodeSelector": {"disk": "tape"}}}), Value::Null),
    ];
    for (pod, labels) in cases {
        let stored = admitted("open", pod.clone()).unwrap();
        assert_eq!((&stored["metadata"]["labels"], &stored["spec"]), (&labels, &pod["spec"]), "{pod}");
        assert_eq!(admitted("open", stored.clone()), Ok(stored));
    }
}

#[test]
fn a_label_that_a_controller_may_select_by_is_not_changed() {
    let pod = json!({"metadata": {"labels": {PROVISIONER_NAME: "old"}, "ownerReferences": owned_by("ReplicaSet")}});
    assert_eq!(admitted("open", pod.clone()), Ok(pod));
}

#[test]
fn a_labelled_namespace_holds_its_pods_to_its_pool() {
    let stored = admitted("held", json!({"spec": {"nodeSelector": {"disk": "ssd"}}})).unwrap();
    assert_eq!(stored["spec"]["nodeSelector"], json!({"disk": "ssd", NODE_POOL: "default"}));
    assert_eq!(stored["metadata"]["labels"], json!({NODE_POOL: "default"}));
    assert!(admitted("held", requiring("NotIn", "other")).is_ok());

    let denied = [
        (json!({"spec": {"nodeSelector": {NODE_POOL: "other"}}}), "spec.nodeSelector"),
        (json!({"spec": {"nodeSelector": {PROVISIONER_NAME: "default"}}}), "spec.nodeSelector"),
        (requiring("NotIn", "default"), "spec.affinity.nodeAffinity"),
    ];
    for (pod, field) in denied {
        let reason = format!("{field}: rules out karpenter.sh/nodepool=default, the only pool of namespace held");
        assert_eq!(admitted("held", pod), Err(reason));
    }
}

#[test]
fn system_pods_and_unreadable_ones_are_left_alone() {
    let cases = [
        ("kube-system", json!({})),
        ("tenon", json!({})),
        ("held", json!({"metadata": {"ownerReferences": owned_by("DaemonSet")}})),
        ("held", json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})),
        ("held", json!({"spec": {"nodeName": "n"}})),
        ("held", json!({"spec": {"containers": 7}})),
        ("held", json!([])),
    ];
    for (namespace, pod) in cases {
        assert_eq!(admitted(namespace, pod.clone()), Ok(pod));
    }
}

#[test]
fn only_a_node_with_a_claim_gains_labels() {
    let node = |id| json!({"kind": "Node", "metadata": {"labels": {"a": "b"}}, "spec": {"providerID": id}});
    assert_eq!(admitted("", node("sim://1")).unwrap()["metadata"]["labels"], json!({"a": "b", NODE_POOL: "default"}));
    assert_eq!(admitted("", node("")), Ok(node("")));
}

#[test]
fn defaults_are_added_and_nothing_else_is_rewritten() {
    let edit = json!({"disruption": {"consolidateAfter": null}, "newer": 1});
    let mut pool = json!(example(Generation::V1, edit));
    let stored = admitted("", pool.clone());
    pool["spec"]["disruption"]["consolidateAfter"] = json!("0s");
    assert_eq!(stored, Ok(pool));
}

#[test]
fn an_invalid_pool_is_denied_unless_its_spec_stays() {
    let pool = |edit| json!(example(Generation::V1Alpha5, edit));
    let response = |object, old| validate(review("", object, old), &Known).unwrap().0["response"].take();
    let (valid, invalid, open) = (pool(json!({})), pool(json!({"weight": 0})), pool(json!({"requirements": null})));
    assert_eq!(response(&valid, None), json!({"uid": "u", "allowed": true}));
    assert_eq!(response(&invalid, Some(&valid))["status"]["message"], "spec.weight: must be from 1 to 100");
    assert_eq!(response(&invalid, Some(&invalid))["allowed"], true);
    assert!(response(&open, None)["warnings"][0].as_str().unwrap().contains("spot nodes may be launched"));
}

#[test]
fn a_near_miss_of_a_providers_label_is_denied_only_when_an_edit_brings_it_in() {
    let pool = |key: &str, weight: u32| {
        let requirements = json!([{"key": key, "operator": "Exists"}]);
        json!(example(Generation::V1Alpha5, json!({"weight": weight, "requirements": requirements})))
    };
    let response = |object: Value, old: Option<Value>| {
        validate(review("", &object, old.as_ref()), &Known).unwrap().0["response"].take()
    };
    let (real, misspelt) = ("karpenter.k8s.aws/instance-category", "karpenter.k8s.aws/instance-catgory");
    for old in [None, Some(pool(real, 1))] {
        let message = response(pool(misspelt, 1), old)["status"]["message"].take();
        assert!(message.as_str().unwrap().ends_with(&format!("did you mean {real}?")), "{message}");
    }
    for (key, old) in [(misspelt, Some(pool(misspelt, 1))), ("karpenter.k8s.aws/instance-colour", None)] {
        let response = response(pool(key, 2), old);
        assert!(response["allowed"] == true && response["warnings"].to_string().contains(key), "{response}");
    }
}

#[test]
fn an_object_that_is_nested_too_deeply_to_read_is_denied() {
    let spec = (0..200).fold(json!(1), |inner, _| json!([inner]));
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "spec": spec});
    let response = validate(review("", &pool, None), &Known).unwrap().0["response"].take();
    assert!(response["status"]["message"].as_str().unwrap().contains("recursion limit"), "{response}");
}

#[test]
fn only_a_workloads_pod_that_names_no_scheduler_of_its_own_goes_to_the_second() {
    let cases = [
        ("routed", json!({"spec": {"schedulerName": "default-scheduler"}}), json!("tenon-scheduler")),
        ("routed", json!({"spec": {"schedulerName": "volcano"}}), json!("volcano")),
        ("routed", json!({"spec": {"nodeName": "n"}}), Value::Null),
        ("routed", json!({"metadata": {"ownerReferences": owned_by("DaemonSet")}, "spec": {}}), Value::Null),
        ("open", json!({"spec": {}}), Value::Null),
    ];
    for (namespace, pod, scheduler) in cases {
        assert_eq!(admitted(namespace, pod.clone()).unwrap()["spec"]["schedulerName"], scheduler, "{pod}");
    }
}
