//! Taking an EKS cluster over with Karpenter's IAM role, and leaving it so that Karpenter can take it back.

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tenon::model::keys;

use crate::support::{CLUSTER, Launch, QUEUE, ROLES, World};

const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
const KARPENTERS_PROFILE: &str = "prod_1234567890";
const FLAGS: [&str; 2] = ["--interruption-queue", QUEUE];

#[tokio::test(flavor = "multi_thread")]
async fn a_preflight_changes_nothing_and_a_takeover_replaces_nothing() {
    let mut world = World::new().await;
    world.use_karpenters_crds().await;
    world.account.adjust(|it| (it.has_karpenters_policy, it.keeps_instances) = (true, true));
    let adopted = as_karpenter_left_it(&mut world).await;
    the_preflight_names_what_would_do_harm(&world).await;

    world.apply(lease("", Timestamp::UNIX_EPOCH)).await;
    let is_adopted = async || {
        world.list(CLAIMS).await.pop().filter(|it| it["metadata"]["annotations"]["tenon.sh/instance-id"] == adopted.id)
    };
    world.eventually("the claim is adopted", is_adopted).await;
    let launched = grown_to(&world, 2).await;
    assert_eq!(launched.data("IamInstanceProfile.Name"), KARPENTERS_PROFILE);
    assert!(world.account.launches().iter().all(|it| !it.is_terminated));
    karpenters_collector_would_end_nothing(&world).await;

    // The new role needs a profile, which Karpenter's policy allows only with its tags.
    world.patch("ec2nodeclass/default", json!({"spec": {"role": ROLES[1]}})).await;
    let is_replaced = async || world.account.launches()[0].is_terminated.then_some(());
    world.eventually("the edit of the class has replaced the adopted node", is_replaced).await;
    assert!(world.account.launches().last().unwrap().data("IamInstanceProfile.Name").starts_with("tenon-"));
}

fn lease(holder: &str, renewed: Timestamp) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "karpenter-leader-election", "namespace": "kube-system"},
        "spec": {"holderIdentity": holder, "renewTime": format!("{renewed:.6}"), "leaseDurationSeconds": 600},
    })
}

/// Returns the newest instance.
async fn grown_to(world: &World, replicas: usize) -> Launch {
    world.deploy(replicas as u32).await;
    let running = async || world.list("/api/v1/pods?fieldSelector=status.phase%3DRunning").await.len();
    world.eventually("all pods run", async || (running().await == replicas).then_some(())).await;
    let launches = world.account.launches();
    assert_eq!(launches.len(), replicas);
    launches.last().unwrap().clone()
}

/// Tenon launches a node, and then all that is Tenon's is taken off its claim and its instance.
async fn as_karpenter_left_it(world: &mut World) -> Launch {
    let profile = ("InstanceProfileName", KARPENTERS_PROFILE);
    world.account.moto().query("iam", "CreateInstanceProfile", &[profile]).await;
    world.account.moto().query("iam", "AddRoleToInstanceProfile", &[profile, ("RoleName", ROLES[0])]).await;
    let disruption = json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m"});
    world.apply_example(json!({}), json!({"disruption": disruption})).await;
    let status = json!({"status": {"instanceProfile": KARPENTERS_PROFILE}}).to_string();
    world.kubectl(&["patch", "ec2nodeclass/default", "--subresource=status", "--type=merge", "--patch", &status]).await;
    world.start_tenon(&FLAGS).await;
    let launch = grown_to(world, 1).await;
    world.kubectl(&["wait", "--for=condition=Ready", "nodeclaims", "--all"]).await;

    world.apply(lease("karpenter-0", Timestamp::now())).await;
    world.start_tenon(&FLAGS).await;
    world.account.adjust(|it| it.launches[0].tags.retain(|key, _| !key.starts_with("tenon.sh/")));
    let claim = world.list(CLAIMS).await.remove(0);
    let annotations = claim["metadata"]["annotations"].as_object().unwrap().keys();
    let removed: Value =
        annotations.filter(|key| key.starts_with("tenon.sh/")).map(|key| (key.clone(), Value::Null)).collect();
    let name = claim["metadata"]["name"].as_str().unwrap();
    world.patch(&format!("nodeclaim/{name}"), json!({"metadata": {"annotations": removed}})).await;
    launch
}

async fn the_preflight_names_what_would_do_harm(world: &World) {
    let says = async |passes: bool, words: &str| {
        let look = async || {
            let (has_passed, said) = world.preflight().await;
            (has_passed == passes && said.contains(words)).then_some(())
        };
        world.eventually(&format!("the preflight says {words:?}"), look).await;
    };
    let objects = async || [world.list(CLAIMS).await, world.list(CLASSES).await, world.list("/api/v1/nodes").await];
    let specs = async || {
        objects().await.concat().into_iter().map(|it| json!([it["spec"], it["metadata"]["annotations"]])).collect_vec()
    };
    let (before, calls_before) = (specs().await, world.account.calls("").len());
    says(true, "it can launch with class default").await;
    world.account.adjust(|it| it.denied = vec!["ec2:TerminateInstances"]);
    says(false, "ec2:TerminateInstances: UnauthorizedOperation").await;
    world.account.adjust(|it| it.denied.clear());
    assert_eq!(specs().await, before);

    let selecting = async |alias| {
        world.patch("ec2nodeclass/default", json!({"spec": {"amiSelectorTerms": [{"alias": alias}]}})).await
    };
    selecting("al2023@v20260801").await;
    says(false, "1 node(s) would drift (AMIDrift)").await;
    selecting("al2023@latest").await;
    says(true, "it can launch").await;

    let calls = world.account.calls("").split_off(calls_before);
    let reads = |action: &str| [":Describe", ":Get", ":List"].iter().any(|verb| action.contains(verb));
    let others = calls.iter().filter(|call| !reads(&call.action));
    let others = others.map(|call| (call.action.as_str(), call.is_dry_run())).sorted().dedup().collect_vec();
    let dry_runs = ["ec2:CreateFleet", "ec2:CreateLaunchTemplate", "ec2:RunInstances", "ec2:TerminateInstances"];
    assert_eq!(others, dry_runs.map(|action| (action, true)));
}

/// That collector lists the instances with three tags, and ends each whose provider ID no claim of an EC2NodeClass has.
/// Karpenter takes a claim whose instance it does not list for lost, and its drift check needs the claim's image.
async fn karpenters_collector_would_end_nothing(world: &World) {
    let is_kept = |launch: &Launch, claims: &[Value]| {
        claims.iter().any(|claim| {
            claim["spec"]["nodeClassRef"]["kind"] == "EC2NodeClass"
                && claim["status"]["providerID"] == format!("aws:///{}/{}", launch.zone, launch.id)
                && claim["status"]["imageID"] == launch.data("ImageId")
        })
    };
    let launches = world.account.launches();
    for tags in launches.iter().map(|launch| &launch.tags) {
        let listed_by = [keys::NODE_POOL, "karpenter.k8s.aws/ec2nodeclass", "eks:eks-cluster-name"];
        assert_eq!(listed_by.map(|key| tags[key].as_str()), ["default", "default", CLUSTER]);
    }
    let all_are_kept = async || {
        let claims = world.list(CLAIMS).await;
        launches.iter().all(|launch| is_kept(launch, &claims)).then_some(())
    };
    world.eventually("each instance has a claim that Karpenter takes for its own", all_are_kept).await;
}
