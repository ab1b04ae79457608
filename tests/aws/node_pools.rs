//! The whole loop on EKS, from the example manifests.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::json;

use crate::support::{PLACEMENT_GROUP, PROFILE, QUEUE, ROLES, SECRET_KEY, World, image_id, policy};

const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
const CLASS: &str = "ec2nodeclass/default";
const SCRIPT: &str = "#!/bin/bash\necho \"$HOME\" 'join-password' > /etc/motd\n";
const FLAGS: [&str; 3] = ["--interruption-queue", QUEUE, "--log-level=info,tenon=debug"];

#[tokio::test(flavor = "multi_thread")]
async fn a_node_is_launched_interrupted_replaced_drifted_and_reaped() {
    let mut world = World::new().await;
    let class = json!({
        "userData": SCRIPT,
        "kubelet": {"maxPods": 20},
        "placementGroupSelector": {"name": PLACEMENT_GROUP.0},
        "capacityReservationSelectorTerms": [{"id": "cr-ended"}],
    });
    let only_when_empty = json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s"});
    world.apply_example(class, json!({"disruption": only_when_empty})).await;
    an_observer_only_reads(&mut world).await;
    world.start_tenon(&FLAGS).await;

    let profile = the_class_becomes_ready(&world).await;
    let first = a_pending_pod_gets_a_node(&world, &profile).await;
    let second = an_interrupted_node_is_replaced(&world, &first).await;
    a_new_image_replaces_the_node(&world, &second).await;

    world.deploy(0).await;
    world
        .eventually("no instance, node, claim or message is left", async || {
            let is_empty = world.list("/api/v1/nodes").await.is_empty() && world.list(CLAIMS).await.is_empty();
            (is_empty && world.account.running_instances().await.is_empty() && world.account.queue_length().await == 0)
                .then_some(())
        })
        .await;
    assert_eq!(world.account.launches().len(), 3);
    what_is_left_over_is_deleted(&mut world).await;

    let log = world.log();
    let warnings = log.lines().filter(|line| line.contains(" WARN ") || line.contains(" ERROR "));
    let is_expected = |line: &&str| line.contains("not JSON");
    assert_eq!(warnings.filter(|line| !is_expected(line)).collect_vec(), [""; 0]);
    assert!(!log.contains(SECRET_KEY) && !log.contains("join-password"));

    let calls = world.account.calls("");
    let needed: BTreeSet<_> = calls.iter().map(|call| call.action.as_str()).chain(policy::IMPLIED).collect();
    assert_eq!(needed, policy::actions(), "docs/aws-iam-policy.json allows what Tenon calls, and no more");
}

async fn an_observer_only_reads(world: &mut World) {
    world.deploy(1).await;
    world.start_tenon(&["--observe"]).await;
    world.eventually("it has planned", async || world.log().contains("would launch").then_some(())).await;
    let reads = |action: &String| [":Describe", ":Get", ":List"].iter().any(|verb| action.contains(verb));
    assert_eq!(world.account.calls("").into_iter().map(|call| call.action).find(|action| !reads(action)), None);
    world.deploy(0).await;
    world.eventually("the pod is gone", async || world.list("/api/v1/pods").await.is_empty().then_some(())).await;
}

/// Returns its instance profile.
async fn the_class_becomes_ready(world: &World) -> String {
    let (class, _) = world.class_with(CLASSES, "Ready", "True").await;
    let ids = |list: &str| {
        class["status"][list].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).sorted().collect_vec()
    };
    assert_eq!(ids("subnets"), world.account.subnets[..2].iter().sorted().collect_vec());
    assert_eq!(ids("securityGroups"), [&world.account.groups[0]]);
    assert_eq!(ids("amis"), ["standard", "standard-arm", "nvidia"].map(image_id));
    world.class_with(CLASSES, "AllFieldsApplied", "True").await;

    let profile = class["status"]["instanceProfile"].as_str().unwrap();
    assert_eq!(
        world.account.ask("iam:GetInstanceProfile", &[("InstanceProfileName", profile)], "RoleName").await,
        [ROLES[0]]
    );
    profile.to_owned()
}

/// Returns the instance's ID.
async fn a_pending_pod_gets_a_node(world: &World, profile: &str) -> String {
    world.deploy(1).await;
    let host = world.host(|_| true).await;
    assert_eq!(
        [host.fleet.field("Type"), host.fleet.capacity_type(), &host.instance_type],
        ["instant", "spot", "c5.large"]
    );
    assert!(
        host.fleet.overrides().iter().map(|[_, instance_type, _]| instance_type).unique().count() > 1,
        "it has fallbacks"
    );
    assert_eq!([host.data("ImageId"), host.data("IamInstanceProfile.Name")], [&image_id("standard"), profile]);
    assert_eq!(host.data("Placement.GroupId"), PLACEMENT_GROUP.1);
    let user_data = host.user_data();
    for part in
        [SCRIPT, r#""maxPods":20"#, r#""name":"prod""#, r#""cidr":"172.20.0.0/16""#, "karpenter.sh/unregistered"]
    {
        assert!(user_data.contains(part), "{part} is not in {user_data}");
    }

    let [claim] = world.list(CLAIMS).await.try_into().unwrap();
    let tags = &host.fleet.tags()["instance"];
    assert_eq!([&tags["karpenter.sh/nodepool"], &tags["karpenter.k8s.aws/ec2nodeclass"]], ["default"; 2]);
    assert_eq!(claim["metadata"]["uid"], tags["tenon.sh/claim-uid"]);
    let [node] = world.list("/api/v1/nodes").await.try_into().unwrap();
    assert_eq!(claim["status"]["providerID"], node["spec"]["providerID"]);
    let labels = &node["metadata"]["labels"];
    assert_eq!([&labels["karpenter.k8s.aws/instance-family"], &labels["karpenter.sh/registered"]], ["c5", "true"]);
    host.id
}

async fn an_interrupted_node_is_replaced(world: &World, id: &str) -> String {
    world.account.send("junk").await;
    world.account.interrupt("i-0123456789abcdef0").await;
    world.account.interrupt(id).await;
    let host = world.host(|host| host.id != id).await;
    let first = world.account.launches().remove(0);
    assert_ne!((&host.instance_type, &host.subnet), (&first.instance_type, &first.subnet), "that offering is avoided");
    only_runs(world, &host.id).await;
    host.id
}

async fn a_new_image_replaces_the_node(world: &World, id: &str) {
    world.patch(CLASS, json!({"spec": {"amiSelectorTerms": [{"alias": "al2023@v20260801"}]}})).await;
    let host = world.host(|host| host.id != id).await;
    assert_eq!(host.data("ImageId"), image_id("newer"));
    only_runs(world, &host.id).await;
}

async fn only_runs(world: &World, id: &str) {
    let is_alone = async || (world.account.running_instances().await == [id]).then_some(());
    world.eventually("the old instance is terminated", is_alone).await;
}

async fn what_is_left_over_is_deleted(world: &mut World) {
    world.patch(CLASS, json!({"spec": {"role": ROLES[1]}})).await;
    let (class, _) = world.class_with(CLASSES, "Ready", "True").await;
    let karpenters = [
        ("LaunchTemplateName", "karpenter.k8s.aws/1"),
        ("LaunchTemplateData.ImageId", "ami-1"),
        ("TagSpecification.1.ResourceType", "launch-template"),
        ("TagSpecification.1.Tag.1.Key", "kubernetes.io/cluster/prod"),
        ("TagSpecification.1.Tag.1.Value", "owned"),
    ];
    world.account.moto().query("ec2", "CreateLaunchTemplate", &karpenters).await;
    assert_eq!(world.account.calls("ec2:DeleteLaunchTemplate"), []);

    // A new leader tidies up at once.
    world.account.adjust(|it| it.backdates = true);
    world.start_tenon(&FLAGS).await;
    let in_use = [PROFILE, class["status"]["instanceProfile"].as_str().unwrap()];
    world
        .eventually("only the profiles in use are left", async || {
            (world.account.ask("iam:ListInstanceProfiles", &[], "InstanceProfileName").await == in_use).then_some(())
        })
        .await;
    assert_eq!(
        world.account.ask("ec2:DescribeLaunchTemplates", &[], "launchTemplateName").await,
        ["karpenter.k8s.aws/1"]
    );
}
