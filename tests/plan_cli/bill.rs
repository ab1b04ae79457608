//! The total holds all that the input would cost, and the report names what it does not hold.

use serde_json::json;

use crate::support::{CATALOG, cpu, deployment, object, plan, plan_with, run, tenon_plan, workload};

fn autoscaler(kind: &str, name: &str, least: u32, most: u32) -> String {
    let spec = format!("scaleTargetRef: {{kind: {kind}, name: {name}}}, minReplicas: {least}, maxReplicas: {most}");
    object("autoscaling/v2", "HorizontalPodAutoscaler", &format!("name: {name}"), &format!("spec: {{{spec}}}"))
}

fn custom(kind: &str, spec: &str) -> String {
    let spec = spec.replace("TEMPLATE", &format!("template: {{spec: {{{}}}}}", cpu("100m")));
    object("example.com/v1", kind, "name: web", &format!("spec: {{{spec}}}"))
}

fn node_pool(key: &str, value: &str) -> String {
    let class = "nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}";
    let requirements = format!("requirements: [{{key: {key}, operator: In, values: [{value}]}}]");
    let spec = format!("spec: {{template: {{spec: {{{class}, {requirements}}}}}}}");
    object("karpenter.sh/v1", "NodePool", "name: main", &spec)
}

#[test]
fn an_autoscalers_minimum_is_priced_and_its_peak_on_request() {
    let (web, autoscaler) = (deployment("web", 1, &cpu("100m")), autoscaler("Deployment", "web", 3, 7));
    let (least, peak) =
        (plan(&[&web, &autoscaler]), plan_with(&["--catalog", CATALOG, "--peak"], &[&autoscaler, &web]));
    assert_eq!([&least, &peak].map(|it| it.pods_on("nodes").len()), [3, 7]);
    assert!(least.json()["leftOut"].to_string().contains("--peak"), "{least:#?}");
    assert_eq!(peak.json()["leftOut"], json!([]));
}

#[test]
fn a_custom_kind_is_priced_if_it_says_how_many_pods_it_runs() {
    let cases = [
        (custom("Rollout", "replicas: 4, TEMPLATE"), 4),
        (custom("PyTorchJob", "runPolicy: {suspend: true}, workers: {replicas: 4, TEMPLATE}"), 0),
        (custom("UnitedDeployment", "replicas: 6, template: {spec: {replicas: 6, TEMPLATE}}"), 6),
        (custom("RayCluster", "head: {TEMPLATE}, workers: [{replicas: 2, TEMPLATE}, {replicas: 3, TEMPLATE}]"), 6),
        (custom("JobSet", "replicatedJobs: [{replicas: 2, template: {spec: {parallelism: 4, TEMPLATE}}}]"), 8),
        (custom("Rollout", "replicas: 1, TEMPLATE") + "\n" + &autoscaler("Rollout", "web", 5, 5), 5),
        (custom("Rollout", "replicas: 2, workloadRef: {kind: Deployment, name: api}"), 2),
    ];
    for (input, pods) in cases {
        let run = plan(&[&input, &deployment("api", 0, &cpu("100m"))]);
        assert_eq!((run.pods_on("nodes").len(), run.json()["leftOut"].take()), (pods, json!([])), "{input}");
    }
}

#[test]
fn a_custom_kind_is_priced_at_the_ends_of_its_own_range_and_once_in_a_dump() {
    let owner = "ownerReferences: [{apiVersion: example.com/v1, kind: Rollout, name: web, uid: u, controller: true}]";
    let offspring = workload("ReplicaSet", &format!("web-1, {owner}"), "replicas: 3", &cpu("100m"));
    let offspring = offspring.replace(&format!("app: web-1, {owner}"), "app: web");
    let cases = [
        (custom("RayCluster", "workers: [{minReplicas: 2, maxReplicas: 5, numOfHosts: 2, TEMPLATE}]"), [4, 10]),
        (
            [custom("Rollout", "replicas: 3, TEMPLATE"), offspring, autoscaler("Rollout", "web", 3, 8)].join("\n"),
            [3, 8],
        ),
    ];
    for (input, expected) in cases {
        let runs = [plan(&[&input]), plan_with(&["--catalog", CATALOG, "--peak"], &[&input])];
        assert_eq!(runs.map(|run| run.pods_on("nodes").len()), expected, "{input}");
    }
}

#[test]
fn the_running_pods_of_a_rollout_count_once_towards_its_peak() {
    let owned_by = |kind: &str, name: &str| {
        format!("ownerReferences: [{{apiVersion: v1, kind: {kind}, name: {name}, uid: u, controller: true}}]")
    };
    let spec = format!("spec: {{replicas: 1, template: {{spec: {{{}}}}}}}", cpu("100m"));
    let replica_set = object("apps/v1", "ReplicaSet", &format!("name: web-1, {}", owned_by("Rollout", "web")), &spec);
    let metadata = format!("name: a, labels: {{rollouts-pod-template-hash: '1'}}, {}", owned_by("ReplicaSet", "web-1"));
    let pod = object("v1", "Pod", &metadata, &format!("spec: {{{}}}", cpu("100m")));
    let (rollout, autoscaler) = (custom("Rollout", "replicas: 1, TEMPLATE"), autoscaler("Rollout", "web", 1, 8));
    let run = plan_with(&["--catalog", CATALOG, "--peak"], &[&rollout, &replica_set, &pod, &autoscaler]);
    assert_eq!(run.pods_on("nodes").len(), 8);
}

#[test]
fn the_table_names_what_was_left_out() {
    let cron_job = custom("CronJob", "jobTemplate: {spec: {parallelism: 9, TEMPLATE}}");
    let input = [cron_job, custom("Database", "size: 3"), custom("Service", "TEMPLATE"), custom("PodMonitor", "")];
    let table = run(&mut tenon_plan(&["-f", "-", "--catalog", CATALOG]), &input.join("\n")).stdout;
    let names = ["1 pod on", "CronJob default/web", "Database", "Service default/web", "PodMonitor"];
    assert_eq!(names.map(|name| table.contains(name)), [true, true, true, true, false], "{table}");
}

#[test]
fn a_null_label_or_annotation_is_an_empty_one() {
    let spec = format!("spec: {{{}}}", cpu("1"));
    let run = plan(&[&object("v1", "Pod", "name: web, annotations: {checksum: null}, labels: {tier: null}", &spec)]);
    assert_eq!(run.pods_on("nodes"), ["web"]);
}

#[test]
fn a_daemon_set_costs_what_its_real_pods_request() {
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: u, controller: true}]";
    let real = object("v1", "Pod", &format!("name: a, {owner}"), &format!("spec: {{nodeName: n1, {}}}", cpu("1500m")));
    let node = object("v1", "Node", "name: n1", "status: {capacity: {cpu: 2, pods: 30}}");
    let (agent, web) = (workload("DaemonSet", "agent", "", &cpu("100m")), deployment("web", 1, &cpu("1")));
    assert_eq!(plan(&[&agent, &web]).types(), ["small"]);
    assert_eq!(plan(&[&agent, &web, &node, &real]).types(), ["large"]);
}

#[test]
fn the_cost_of_each_node_is_shown_apart_from_the_prices() {
    let web = deployment("web", 1, &cpu("1"));
    let report = plan_with(&["--catalog", CATALOG, "--node-cost", "0.025"], &[&web]).json();
    assert_eq!(["costPerHour", "nodeCostPerHour", "totalPerHour"].map(|it| &report[it]), [0.1, 0.025, 0.125]);
    plan_with(&["--node-cost", "-1"], &[&web]).refuses("must be a price by the hour");
    plan_with(&["--spread-premium", "much"], &[&web]).refuses("must be a percentage");
}

#[test]
fn a_node_class_sets_the_size_and_the_cost_of_the_disk() {
    let spec = "spec: {role: r, amiSelectorTerms: [{alias: al2023@latest}], subnetSelectorTerms: [{tags: {a: b}}], \
        securityGroupSelectorTerms: [{tags: {a: b}}], \
        blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 365Gi, volumeType: gp3}}]}";
    let class = object("karpenter.k8s.aws/v1", "EC2NodeClass", "name: default", spec);
    let build = deployment("build", 1, "containers: [{name: main, resources: {requests: {ephemeral-storage: 30Gi}}}]");
    let pool = node_pool("node.kubernetes.io/instance-type", "m5.large");
    let without = plan_with(&[], &[&pool, &build]);
    assert!(without.code == 1 && without.json()["leftOut"].to_string().contains("node classes"), "{without:#?}");
    assert_eq!(plan_with(&[], &[&pool, &class, &build]).json()["nodeCostPerHour"], 0.04);
}

#[test]
fn a_label_that_describes_a_machine_is_translated_or_matches_nothing() {
    let with = |key, value| plan_with(&[], &[&node_pool(key, value), &deployment("web", 1, &cpu("1"))]);
    assert!(with("eks.amazonaws.com/instance-family", "c6i").types()[0].starts_with("c6i."));
    let reason = with("karpenter.azure.com/sku-family", "D").first_reason();
    assert!(reason.contains("karpenter.azure.com/sku-family"), "{reason}");
    let not_burstable = node_pool("karpenter.azure.com/sku-family", "B").replace("In", "NotIn");
    let reason = plan_with(&[], &[&not_burstable, &deployment("web", 1, &cpu("1"))]).first_reason();
    assert!(reason.contains("sku-family NotIn [B], since that label describes the machine"), "{reason}");
    with("karpenter.k8s.aws/instance-catgory", "c").refuses("did you mean karpenter.k8s.aws/instance-category?");
    with("karpenter.k8s.aws/colour", "red").says("no provider that has the label karpenter.k8s.aws/colour");
}
