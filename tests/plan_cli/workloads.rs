//! Pods are planned as their controllers and the API server would create them.

use crate::support::{cpu, deployment, object, plan, provisioner, workload};

const ZONE: &str = "topology.kubernetes.io/zone";

#[test]
fn each_kind_creates_its_pods() {
    let pod = cpu("100m");
    let run = plan(&[
        &workload("Deployment", "one", "", &pod),
        &workload("ReplicaSet", "set", "replicas: 2", &pod),
        &workload("ReplicationController", "old", "replicas: 1", &pod),
        &workload("StatefulSet", "db", "replicas: 2, ordinals: {start: 5}", &pod),
        &workload("Job", "job", "parallelism: 9, completions: 2", &pod),
        &workload("Job", "later", "suspend: true", &pod),
        &workload("DaemonSet", "agent", "", &pod),
        &object("v1", "Pod", "name: solo, namespace: team", &format!("spec: {{{pod}}}")),
        &object("v1", "Pod", "name: gated", &format!("spec: {{{pod}, schedulingGates: [{{name: quota}}]}}")),
        &object("v1", "Pod", "name: check, annotations: {helm.sh/hook: test}", &format!("spec: {{{pod}}}")),
        &object("batch.volcano.sh/v1alpha1", "Job", "name: other", "spec: {}"),
        &object("v1", "Service", "name: web", ""),
    ]);
    assert_eq!(
        run.pods_on("nodes"),
        ["db-5", "db-6", "job-0", "job-1", "old-0", "one-0", "set-0", "set-1", "team/solo"]
    );
    assert_eq!(run.code, 0);
    run.says("whose operators may create pods: Job");
    run.says("skipped these kinds: Service");
    run.says("ask for no pods: default/later");
    run.says("scheduling gate: default/gated");
    run.says("skipped Helm tests: default/check");
}

#[test]
fn a_daemon_set_takes_room_on_each_new_node() {
    let web = deployment("web", 1, &cpu("2"));
    assert_eq!(plan(&[&web]).nodes(), ["small/a"]);
    assert_eq!(plan(&[&web, &workload("DaemonSet", "agent", "", &cpu("1m"))]).nodes(), ["large/a"]);
}

#[test]
fn a_missing_request_comes_from_the_limit_and_then_from_a_limit_range() {
    let cases = [
        ("limits: {cpu: 3}", "default", "", "large/a"),
        ("", "default", "defaultRequest: {cpu: 3}", "large/a"),
        ("", "default", "default: {cpu: 3}", "large/a"),
        ("", "default", "max: {cpu: 3}, min: {cpu: 1}", "large/a"),
        ("", "default", "default: {cpu: 3}, defaultRequest: {cpu: 1}", "small/a"),
        ("limits: {cpu: 1}", "default", "defaultRequest: {cpu: 3}", "small/a"),
        ("requests: {cpu: 1}", "default", "defaultRequest: {cpu: 3}", "small/a"),
        ("", "other", "defaultRequest: {cpu: 3}", "small/a"),
    ];
    for (resources, namespace, limit, node) in cases {
        let web = deployment("web", 1, &format!("containers: [{{name: main, resources: {{{resources}}}}}]"));
        let spec = format!("spec: {{limits: [{{type: Container, {limit}}}]}}");
        let range = object("v1", "LimitRange", &format!("name: range, namespace: {namespace}"), &spec);
        assert_eq!(plan(&[&web, &range]).nodes(), [node], "{resources} with {limit}");
    }
}

#[test]
fn ports_on_the_host_network_clash() {
    let pod = "containers: [{name: main, ports: [{containerPort: 80}]}]";
    assert_eq!(plan(&[&deployment("web", 3, pod)]).nodes().len(), 1);
    assert_eq!(plan(&[&deployment("web", 3, &format!("hostNetwork: true, {pod}"))]).nodes().len(), 3);
}

#[test]
fn a_runtime_class_adds_overhead_a_selector_and_tolerations() {
    let scheduling =
        format!("scheduling: {{nodeSelector: {{{ZONE}: b}}, tolerations: [{{key: kata, operator: Exists}}]}}");
    let class = object(
        "node.k8s.io/v1",
        "RuntimeClass",
        "name: kata",
        &format!("overhead: {{podFixed: {{cpu: 1}}}}, {scheduling}"),
    );
    let pool = provisioner("vms", "taints: [{key: kata, effect: NoSchedule}]");
    let pod = format!("runtimeClassName: kata, {}", cpu("2"));
    assert_eq!(plan(&[&deployment("web", 1, &pod), &class, &pool]).nodes(), ["large/b"]);
    plan(&[&deployment("web", 1, &pod)]).says("taken to change nothing: RuntimeClass kata");

    let conflict = plan(&[&deployment("web", 2, &format!("nodeSelector: {{{ZONE}: a}}, {pod}")), &class, &pool]);
    assert_eq!((conflict.code, conflict.unplaced().len()), (1, 2));
    assert!(conflict.first_reason().ends_with("zone=a, but its RuntimeClass kata requires b"), "{conflict:?}");
}

#[test]
fn priority_classes_decide_who_gets_a_limited_pool() {
    let class =
        |name: &str, fields: &str| object("scheduling.k8s.io/v1", "PriorityClass", &format!("name: {name}"), fields);
    for (default, loser) in [(5, "plain-0"), (50, "named-0")] {
        let run = plan(&[
            &provisioner("default", "limits: {resources: {cpu: 2}}"),
            &deployment("plain", 1, &cpu("2")),
            &deployment("named", 1, &format!("priorityClassName: ten, {}", cpu("2"))),
            &class("ten", "value: 10"),
            &class("usual", &format!("value: {default}, globalDefault: true")),
        ]);
        assert_eq!(run.unplaced(), [loser]);
    }
}

#[test]
fn a_namespace_can_name_its_pool() {
    let namespace = object("v1", "Namespace", "name: default, labels: {karpenter.sh/provisioner-name: light}", "");
    let run = plan(&[
        &provisioner("heavy", "weight: 9"),
        &provisioner("light", ""),
        &namespace,
        &deployment("web", 1, &cpu("1")),
    ]);
    assert_eq!(run.json()["nodes"][0]["pool"], "light");
}

#[test]
fn a_stateful_sets_pods_follow_their_volumes() {
    let db = workload(
        "StatefulSet",
        "db",
        "replicas: 2, volumeClaimTemplates: [{metadata: {name: data}, spec: {}}]",
        &cpu("2"),
    );
    let topology = format!("allowedTopologies: [{{matchLabelExpressions: [{{key: {ZONE}, values: [b]}}]}}]");
    let metadata = "name: disk, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}";
    let class =
        object("storage.k8s.io/v1", "StorageClass", metadata, &format!("provisioner: disk.example, {topology}"));
    let claim = object("v1", "PersistentVolumeClaim", "name: data-db-1", "spec: {volumeName: old}");
    let volume = object("v1", "PersistentVolume", &format!("name: old, labels: {{{ZONE}: a}}"), "spec: {}");

    let alone = plan(&[&db]);
    assert_eq!(alone.nodes(), ["small/a", "small/a"]);
    alone.says("taken to attach anywhere: a default StorageClass");
    assert_eq!(plan(&[&db, &class]).nodes(), ["small/b", "small/b"]);
    let mixed = plan(&[&db, &class, &claim, &volume]).json();
    assert_eq!([&mixed["nodes"][1]["zone"], &mixed["nodes"][1]["pods"][0]], ["a", "default/db-1"]);

    let scratch = format!("volumes: [{{name: tmp, ephemeral: {{volumeClaimTemplate: {{spec: {{}}}}}}}}], {}", cpu("2"));
    assert_eq!(plan(&[&deployment("web", 2, &scratch), &class]).nodes(), ["small/b", "small/b"]);
}

#[test]
fn a_pools_kubelet_settings_change_what_fits() {
    let web = deployment("web", 4, &cpu("500m"));
    let cases = [
        ("", 1),
        ("maxPods: 1", 4),
        ("podsPerCore: 1", 2),
        ("kubeReserved: {cpu: 500m}", 2),
        ("systemReserved: {cpu: 100m}", 2),
    ];
    for (kubelet, nodes) in cases {
        let pool = provisioner("default", &format!("kubeletConfiguration: {{{kubelet}}}"));
        assert_eq!(plan(&[&web, &pool]).types(), vec!["small"; nodes], "{kubelet}");
    }
    let hungry = deployment("web", 1, "containers: [{name: main, resources: {requests: {memory: 4Gi}}}]");
    let pool = provisioner("default", "kubeletConfiguration: {evictionHard: {memory.available: 5%}}");
    assert_eq!(plan(&[&hungry, &pool]).nodes(), ["large/a"]);
}
