//! Device claims in manifests and in a dump of a cluster.

use crate::support::{cpu, deployment, object, plan_with, provisioner};

const EXAMPLE: &str = include_str!("../../manifests/examples/devices.yaml");
const RESOURCE: &str = "resource.k8s.io/v1";

fn template(class: &str) -> String {
    let requests = format!("[{{name: gpu, exactly: {{deviceClassName: {class}}}}}]");
    object(
        RESOURCE,
        "ResourceClaimTemplate",
        "name: one",
        &format!("spec: {{spec: {{devices: {{requests: {requests}}}}}}}"),
    )
}

fn claiming() -> String {
    format!("{}, resourceClaims: [{{name: gpu, resourceClaimTemplateName: one}}]", cpu("1"))
}

fn gpu_pool() -> String {
    let families = "{key: karpenter.k8s.aws/instance-family, operator: In, values: [g4dn, g6e, m5]}";
    provisioner("default", &format!("requirements: [{families}]"))
}

#[test]
fn the_built_in_catalog_prices_claims_for_nvidias_gpus() {
    let run = plan_with(&[], &[&gpu_pool(), EXAMPLE]);
    assert_eq!((run.code, run.types()), (0, vec!["g6e.xlarge".to_owned(); 4]), "{run:#?}");
}

#[test]
fn a_class_that_the_input_lacks_selects_the_driver_of_its_name() {
    let run = plan_with(&[], &[&gpu_pool(), &template("gpu.nvidia.com"), &deployment("infer", 1, &claiming())]);
    assert_eq!(run.types(), ["g4dn.xlarge"]);
    run.says("to select the driver of the same name: gpu.nvidia.com");
}

#[test]
fn a_running_pod_takes_one_of_its_nodes_devices_and_no_more() {
    let room = "{cpu: 8, memory: 8Gi, pods: 9}";
    let node = object("v1", "Node", "name: node", &format!("status: {{capacity: {room}, allocatable: {room}}}"));
    let pool = "pool: {name: node, generation: 1, resourceSliceCount: 1}";
    let slice =
        format!("spec: {{driver: a.io, nodeName: node, {pool}, devices: [{{name: x}}, {{name: w}}, {{name: z}}]}}");
    let allocation = "allocation: {devices: {results: [{request: gpu, driver: a.io, pool: node, device: x}]}}";
    let run = plan_with(
        &[],
        &[
            &gpu_pool(),
            &node,
            &template("a.io"),
            &object(RESOURCE, "ResourceSlice", "name: s", &slice),
            &object("v1", "Pod", "name: old, uid: u", &format!("spec: {{nodeName: node, {}}}", claiming())),
            &object(
                RESOURCE,
                "ResourceClaim",
                "name: old-gpu, annotations: {resource.kubernetes.io/pod-claim-name: gpu}",
                &format!("spec: {{}}, status: {{{allocation}, reservedFor: [{{resource: pods, name: old, uid: u}}]}}"),
            ),
            &deployment("new", 3, &claiming()),
        ]
        .map(String::as_str),
    );
    assert_eq!((run.pods_on("existingNodes").len(), run.unplaced().len()), (2, 1), "{run:#?}");
}
