//! What is printed.

use serde_json::json;

use crate::support::{CATALOG, cpu, deployment, plan, provisioner, run, tenon_plan};

#[test]
fn the_json_form_is_the_documented_one() {
    let run = plan(&[&provisioner("main", ""), &deployment("web", 1, &cpu("1")), &deployment("big", 1, &cpu("99"))]);
    let node = json!({"pool": "main", "instanceType": "small", "zone": "a", "capacityType": "on-demand",
        "price": 0.1, "pods": ["default/web-0"]});
    let unschedulable = json!({"pod": "default/big-0", "reason": run.first_reason()});
    let expected = json!({"costPerHour": 0.1, "nodeCostPerHour": 0.0, "cpuCreditsPerHour": 0.0, "totalPerHour": 0.1,
        "spreadPremiumPerHour": 0.0, "nodes": [node], "existingNodes": [], "unschedulable": [unschedulable],
        "leftOut": []});
    assert_eq!((run.code, run.json(), run.stderr.as_str()), (1, expected, ""));
}

#[test]
fn the_table_shows_use_cost_and_the_obstacle_in_each_pool() {
    let input = [
        provisioner("main", ""),
        provisioner("special", "taints: [{key: reserved, effect: NoSchedule}]"),
        deployment("db", 2, "containers: [{name: main, resources: {requests: {cpu: 7500m, memory: 4Gi}}}]"),
        deployment("web", 1, &cpu("1")),
        deployment("big", 11, &cpu("99")),
    ];
    let run = run(&mut tenon_plan(&["-f", "-", "--catalog", CATALOG]), &input.join("\n"));
    let expected = "\
POOL   INSTANCE TYPE  ZONE  CAPACITY   NODES  PODS  CPU  MEMORY  PER HOUR  PER MONTH
main   large          b     on-demand      1     1  94%     25%    $0.370    $270.10
main   large          a     on-demand      1     1  94%     25%    $0.360    $262.80
main   small          a     on-demand      1     1  50%      0%    $0.100     $73.00
TOTAL                                      3     3  89%     22%    $0.830    $605.90

3 pods on 3 new nodes: $0.830 an hour, $605.90 a month.
Of that, keeping replicas apart costs $0.010 an hour, $7.30 a month.

11 pods cannot be placed.
  default/big-0, default/big-1 and 9 more
";
    let reason = run.stdout.strip_prefix(expected).unwrap_or_else(|| panic!("{}", run.stdout));
    assert!(["main", "cpu", "special", "reserved"].iter().all(|word| reason.contains(word)), "{reason}");
}

#[test]
fn a_default_pool_and_catalog_are_announced() {
    let run = run(&mut tenon_plan(&["-f", "-", "-o", "json"]), &deployment("web", 1, &cpu("1")));
    run.says("the built-in one is used");
    run.says("a default one is used, which may launch any on-demand amd64 non-burstable Nitro instance type");
    let node = &run.json()["nodes"][0];
    assert_eq!([&node["pool"], &node["capacityType"]], ["default", "on-demand"]);
    assert!(!node["instanceType"].as_str().unwrap().starts_with('t'), "{node}");
}

#[test]
fn a_reader_that_stops_early_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = run(tenon_plan(&["-f", "-", "--catalog", CATALOG]).stdout(writer), &deployment("web", 1, &cpu("1")));
    assert_eq!(run.code, 0, "{run:?}");
}
