//! What NodePools, overlays, flags and workloads add to the scheduler's rules.

use itertools::Itertools;

use crate::support::{CATALOG, Run, cpu, deployment, object, plan, run, tenon_plan, workload};

fn node_pool(name: &str, requirements: &str, more: &str) -> String {
    let template =
        format!("{{spec: {{nodeClassRef: {{group: a.io, kind: A, name: a}}, requirements: [{requirements}]}}}}");
    object("karpenter.sh/v1", "NodePool", &format!("name: {name}"), &format!("spec: {{template: {template}, {more}}}"))
}

fn overlay(name: &str, instance_type: &str, spec: &str) -> String {
    let selected = format!("{{key: node.kubernetes.io/instance-type, operator: In, values: [{instance_type}]}}");
    let spec = format!("spec: {{requirements: [{selected}], {spec}}}");
    object("karpenter.sh/v1alpha1", "NodeOverlay", &format!("name: {name}"), &spec)
}

fn plan_with(flags: &[&str], documents: &[&str]) -> Run {
    run(tenon_plan(&["-f", "-", "--catalog", CATALOG, "-o", "json"]).args(flags), &documents.join("\n"))
}

/// A Deployment of 2-CPU pods with more in their metadata.
fn marked(name: &str, replicas: u32, metadata: &str) -> String {
    let template = format!("template: {{metadata: {{{metadata}}}, spec: {{{}}}}}", cpu("2"));
    object("apps/v1", "Deployment", &format!("name: {name}"), &format!("spec: {{replicas: {replicas}, {template}}}"))
}

#[test]
fn min_values_keeps_nodes_small_enough_to_have_alternatives() {
    let pool = node_pool("varied", "{key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}", "");
    let web = deployment("web", 4, &cpu("2"));
    assert_eq!(plan(&[&node_pool("any", "", ""), &web]).nodes(), ["large/a"]);
    assert_eq!(plan(&[&pool, &web]).types(), ["small"; 4]);

    let big = deployment("big", 1, &cpu("4"));
    let reason = plan(&[&pool, &big]).first_reason();
    assert!(reason.contains("fewer than 2 values of node.kubernetes.io/instance-type"), "{reason}");
    assert_eq!(plan_with(&["--min-values-policy=BestEffort"], &[&pool, &big]).nodes(), ["large/a"]);
}

#[test]
fn a_static_pool_launches_nothing_for_pods() {
    let run = plan(&[&node_pool("fixed", "", "replicas: 2"), &deployment("web", 1, &cpu("1"))]);
    assert_eq!(run.first_reason(), "pool fixed: it keeps a fixed number of nodes");
}

#[test]
fn the_heaviest_overlay_sets_the_price_and_a_tie_is_left_out() {
    let web = deployment("web", 1, &cpu("1"));
    let (cheap, dear) = (overlay("cheap", "large", "price: '0.05'"), overlay("dear", "large", "priceAdjustment: +50%"));
    assert_eq!(plan(&[&web, &cheap]).json()["costPerHour"], 0.05);
    let heavy = overlay("heavy", "large", "priceAdjustment: -75%, weight: 5");
    assert_eq!(plan(&[&web, &cheap, &heavy]).json()["costPerHour"], 0.09);
    let tie = plan(&[&web, &cheap, &dear]);
    assert_eq!(tie.nodes(), ["small/a"]);
    tie.says("cheap (with dear)");
}

#[test]
fn an_overlay_adds_a_resource() {
    let pods = deployment("fuse", 2, "containers: [{name: main, resources: {limits: {a.io/fuse: 1}}}]");
    assert_eq!(plan(&[&pods]).code, 1);
    assert_eq!(plan(&[&pods, &overlay("fuse", "large", "capacity: {a.io/fuse: 2}")]).nodes(), ["large/a"]);
}

#[test]
fn the_clusters_limits_hold_over_all_pools() {
    let documents = [&*node_pool("a", "", ""), &node_pool("b", "", ""), &deployment("web", 3, &cpu("8"))];
    for (limits, placed, named) in
        [("nodes=2", 2, "2 nodes"), ("cpu=15,memory=1Ti", 1, "15 cpu"), ("cost=0.72", 2, "$0.720/h")]
    {
        let run = plan_with(&["--limits", limits], &documents);
        assert_eq!(run.nodes().len(), placed, "{limits}");
        assert!(run.first_reason().contains(&format!("the cluster's limit of {named}")), "{run:?}");
    }
    for (limits, cause) in
        [("cpus=1", "is none of"), ("cpu", "NAME=AMOUNT"), ("cost=-1", "the cost"), ("cpu=x", "cpu=x")]
    {
        plan_with(&["--limits", limits], &documents).refuses(cause);
    }
}

#[test]
fn karpenters_variables_count_unless_tenons_are_set() {
    let term =
        "{weight: 1, preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]}}";
    let affinity = format!("affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    let web = deployment("web", 1, &format!("{}, {affinity}", cpu("1")));
    let nodes = |variables: &[(&str, &str)]| {
        run(tenon_plan(&["-f", "-", "--catalog", CATALOG, "-o", "json"]).envs(variables.iter().copied()), &web).nodes()
    };
    assert_eq!(nodes(&[]), ["small/b"]);
    assert_eq!(nodes(&[("PREFERENCE_POLICY", "Ignore")]), ["small/a"]);
    assert_eq!(nodes(&[("PREFERENCE_POLICY", "Ignore"), ("TENON_PREFERENCE_POLICY", "Respect")]), ["small/b"]);
}

#[test]
fn a_split_keeps_its_share_of_pods_off_spot() {
    let capacity_types = "{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}";
    let plan_split = |share: &str, requirements: &str| {
        let web = marked("web", 10, &format!("annotations: {{tenon.sh/min-on-demand: '{share}'}}"));
        run(&mut tenon_plan(&["-f", "-", "-o", "json"]), &[node_pool("any", requirements, ""), web].join("\n"))
    };
    for (share, least) in [("0", 0), ("3", 3), ("45%", 5), ("99", 10)] {
        let plan = plan_split(share, capacity_types).json();
        let nodes = plan["nodes"].as_array().unwrap().iter().filter(|node| node["capacityType"] == "on-demand");
        let on_demand: usize = nodes.map(|node| node["pods"].as_array().unwrap().len()).sum();
        assert!((least..=least + 2).contains(&on_demand), "{share}: {plan}");
    }
    let spot_only = plan_split("3", "{key: karpenter.sh/capacity-type, operator: In, values: [spot]}");
    assert_eq!(spot_only.unplaced().len(), 3);
    assert!(spot_only.first_reason().starts_with("its on-demand minimum rules out spot"), "{spot_only:?}");
    plan_split("120%", capacity_types).refuses("tenon.sh/min-on-demand");
}

#[test]
fn a_group_with_a_size_is_priced_only_when_it_is_whole() {
    let group = |size: &str| {
        let metadata = format!("labels: {{tenon.sh/group: a}}, annotations: {{tenon.sh/group-size: '{size}'}}");
        plan(&[&node_pool("any", "", ""), &marked("train", 3, &metadata)])
    };
    assert!(group("5").first_reason().contains("waits for 2 more pod(s)"));
    assert_eq!(group("3").pods_on("nodes").len(), 3);
    group("many").refuses("tenon.sh/group-size");
}

#[test]
fn a_group_that_cannot_be_had_whole_leaves_its_room_to_one_that_can() {
    let group = |name: &str, replicas| marked(name, replicas, &format!("labels: {{tenon.sh/group: {name}}}"));
    let pool = node_pool("small", "", "limits: {cpu: 8}");
    for (fits, too_big) in [("a", "b"), ("b", "a")] {
        let run = plan(&[&pool, &group(fits, 3), &group(too_big, 6)]);
        assert_eq!(run.pods_on("nodes"), (0..3).map(|n| format!("{fits}-{n}")).collect_vec());
        assert!(run.first_reason().contains("limit of 8 cpu"), "{run:?}");
    }
    assert_eq!(plan(&[&pool, &group("alone", 6)]).unplaced().len(), 6);
    assert_eq!(plan(&[&pool, &workload("Job", "loose", "parallelism: 6", &cpu("2"))]).unplaced().len(), 2);
}
