//! Input that holds a running cluster, as `kubectl get -o yaml` prints one.

use crate::support::{cpu, deployment, object, plan, provisioner, workload};

fn node(name: &str, cpus: u32, spec: &str) -> String {
    let metadata = format!("name: {name}, labels: {{karpenter.sh/provisioner-name: default}}");
    object("v1", "Node", &metadata, &format!("spec: {{{spec}}}, status: {{capacity: {{cpu: {cpus}, pods: 30}}}}"))
}

fn owned_by(kind: &str, name: &str) -> String {
    format!("ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, uid: u, controller: true}}]")
}

/// Takes one CPU on the node `n1`.
fn running(name: &str, metadata: &str, phase: &str) -> String {
    let fields = format!("spec: {{nodeName: n1, {}}}, status: {{phase: {phase}}}", cpu("1"));
    object("v1", "Pod", &format!("name: {name}, uid: {name}, {metadata}"), &fields)
}

fn web_pod(name: &str, hash: &str, phase: &str) -> String {
    let owner = owned_by("ReplicaSet", &format!("web-{hash}"));
    running(name, &format!("labels: {{app: web, pod-template-hash: {hash}}}, {owner}"), phase)
}

fn web_replica_set(hash: &str, revision: u32, replicas: u32) -> String {
    let annotations = format!("annotations: {{deployment.kubernetes.io/revision: '{revision}'}}");
    let metadata = format!("name: web-{hash}, {annotations}, {}", owned_by("Deployment", "web"));
    let template = format!("metadata: {{labels: {{app: web, pod-template-hash: {hash}}}}}, spec: {{{}}}", cpu("1"));
    object("apps/v1", "ReplicaSet", &metadata, &format!("spec: {{replicas: {replicas}, template: {{{template}}}}}"))
}

#[test]
fn a_pod_counts_once_however_many_of_its_owners_are_listed() {
    let pods =
        [web_pod("p", "abc", "Running"), web_pod("q", "abc", "Running"), web_pod("r", "abc", "Failed")].join("\n");
    let (web, set, n1) = (deployment("web", 3, &cpu("1")), web_replica_set("abc", 1, 3), node("n1", 2, ""));
    assert_eq!(plan(&[&pods, &n1, &set, &web]).pods_on("nodes"), ["web-0"]);
    assert_eq!(plan(&[&pods, &n1, &web]).pods_on("nodes"), ["web-0"]);
    assert_eq!(plan(&[&pods, &n1, &set]).pods_on("nodes"), ["web-abc-0"]);
    assert_eq!(plan(&[&set, &web]).pods_on("nodes"), ["web-0", "web-1", "web-2"]);

    let without_nodes = plan(&[&pods, &set, &web]);
    assert_eq!(without_nodes.pods_on("nodes"), ["p", "q", "web-0"]);
    without_nodes.says("their pods are planned anew: n1");
}

#[test]
fn a_stateful_set_fills_its_gaps() {
    let db = workload("StatefulSet", "db", "replicas: 3", &cpu("1"));
    let run = plan(&[&db, &running("db-1", &owned_by("StatefulSet", "db"), "Running"), &node("n1", 1, "")]);
    assert_eq!(run.pods_on("nodes"), ["db-0", "db-2"]);
}

#[test]
fn new_pods_carry_the_newest_template_hash() {
    let term = "topologyKey: kubernetes.io/hostname, labelSelector: {}, matchLabelKeys: [pod-template-hash]";
    let apart =
        format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{term}}}]}}}}");
    let web = deployment("web", 2, &format!("{apart}, {}", cpu("1")));
    let cluster = [node("n1", 8, ""), web_pod("p", "old", "Running"), web_replica_set("old", 9, 1)].join("\n");
    assert_eq!(plan(&[&web, &cluster]).pods_on("nodes"), ["web-0"]);
    assert_eq!(plan(&[&web, &cluster, &web_replica_set("new", 10, 1)]).pods_on("existingNodes"), ["web-0"]);
}

#[test]
fn existing_nodes_take_what_they_have_room_for() {
    let (web, agent) = (deployment("web", 4, &cpu("1")), workload("DaemonSet", "agent", "", &cpu("1")));
    let (n1, agent_pod) = (node("n1", 4, ""), running("agent-x", &owned_by("DaemonSet", "agent"), "Running"));
    let leaving = running("old", "deletionTimestamp: '2026-01-01T00:00:00Z'", "Running");
    let cases: [(&[&str], usize); 7] = [
        (&[&n1], 4),
        (&[&n1, &running("done", "", "Succeeded")], 4),
        (&[&n1, &leaving], 3),
        (&[&n1, &agent], 3),
        (&[&n1, &agent, &agent_pod], 3),
        (&[&node("n1", 4, "unschedulable: true")], 0),
        (&[&node("n1", 4, "taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]")], 4),
    ];
    for (cluster, expected) in cases {
        let run = plan(&[cluster, &[&web]].concat());
        assert_eq!(
            (run.pods_on("existingNodes").len(), run.pods_on("nodes").len()),
            (expected, 4 - expected),
            "{cluster:?}"
        );
    }
    plan(&[&n1, &agent_pod]).says("keep no room for them: default/agent");
}

#[test]
fn a_pools_nodes_count_against_its_limits() {
    let pool = provisioner("default", "limits: {resources: {cpu: 4}}");
    let run = plan(&[&pool, &node("n1", 2, ""), &deployment("web", 3, &cpu("2"))]);
    assert_eq!((run.code, run.nodes().len(), run.unplaced().len()), (1, 1, 1));
    assert!(run.first_reason().contains("limit"), "{run:?}");
}

#[test]
fn an_unready_node_of_a_pool_takes_only_pods_that_tolerate_its_taint() {
    let since = "conditions: [{type: Ready, status: 'False', lastTransitionTime: '2020-01-01T00:00:00Z'}], capacity:";
    let n1 = node("n1", 4, "taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]");
    let tolerant = deployment("tolerant", 1, &format!("tolerations: [{{operator: Exists}}], {}", cpu("1")));
    for n1 in [n1.replace("capacity:", since), n1] {
        let run = plan(&[&n1, &tolerant, &deployment("web", 1, &cpu("1"))]);
        assert_eq!(run.pods_on("existingNodes"), ["tolerant-0"], "{n1}");
    }
}

#[test]
fn a_small_node_does_not_change_what_the_catalog_says_of_its_type() {
    let offering = "node.kubernetes.io/instance-type: small, topology.kubernetes.io/zone: a";
    let labels = format!("labels: {{{offering}, karpenter.sh/capacity-type: on-demand, ");
    let n1 = node("n1", 1, "").replace("labels: {", &labels);
    assert_eq!(plan(&[&n1, &deployment("web", 1, &cpu("2"))]).nodes(), ["small/a"]);
}

#[test]
fn pods_that_a_split_keeps_off_spot_still_spread_against_those_on_spot() {
    let labels = "name: n1, labels: {topology.kubernetes.io/zone: a, karpenter.sh/capacity-type: spot}";
    let spot = object("v1", "Node", labels, "status: {capacity: {cpu: 2, pods: 30}}");
    let spread = "maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule";
    let spec = format!(
        "{}, topologySpreadConstraints: [{{{spread}, labelSelector: {{matchLabels: {{app: web}}}}}}]",
        cpu("2")
    );
    let metadata = "labels: {app: web}, annotations: {tenon.sh/min-on-demand: '2'}";
    let template = format!("template: {{metadata: {{{metadata}}}, spec: {{{spec}}}}}");
    let web = object("apps/v1", "Deployment", "name: web", &format!("spec: {{replicas: 2, {template}}}"));
    let [p, q] = ["p", "q"].map(|name| running(name, "labels: {app: web}", "Running"));
    assert_eq!(plan(&[&spot, &p, &q, &web]).nodes(), ["small/b", "small/b"]);
}
