//! Headroom, the cluster's limits, the spot split and groups of pods.

use serde_json::json;
use tenon::model::{Offering, Price, keys};

use crate::support::catalog::GPU;
use crate::support::manifest::{object, pod, provisioner};
use crate::support::resources::node_pool;
use crate::support::{NodeExt, Options, PodExt, World, labels};

#[tokio::test]
async fn pods_take_headroom_at_once_and_it_is_refilled_kept_and_given_up() {
    let mut world = World::start().await;
    let source = json!({"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}, "replicas": 2});
    let buffer = object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "spare").spec(source);
    let small = json!({"requirements": [{"key": keys::INSTANCE_TYPE, "operator": "In", "values": ["small"]}]});
    world.apply([node_pool("default").node_spec(small), buffer]).await;
    let fault = world.condition("capacitybuffers", "spare", "Provisioning", "NotReadyForProvisioning").await;
    assert!(fault["message"].as_str().unwrap().contains("not found"), "{fault}");
    world.apply([pod("web", "2").replicas(0)]).await;
    world.condition("capacitybuffers", "spare", "Provisioning", "FitsExistingCapacity").await;
    world.assert_launches(2).await;

    // The third pod finds no working node, and takes the room that is on its way as headroom.
    world.cloud().adjust(|cloud| cloud.hold_boot = true);
    world.scale("web", 2).await;
    world.running("web", 2).await;
    world.instance_count(4).await;
    world.condition("capacitybuffers", "spare", "Provisioning", "RequiresNewCapacity").await;
    world.scale("web", 3).await;
    world.instance_count(5).await;
    world.cloud().adjust(|cloud| cloud.hold_boot = false);
    world.running("web", 3).await;
    world.condition("capacitybuffers", "spare", "Provisioning", "FitsExistingCapacity").await;

    world.start_tenon().await;
    world.assert_launches(5).await;
    assert_eq!(world.cloud().instances().len(), 5);
    world.delete("capacitybuffer", "spare").await;
    world.instance_count(3).await;
    assert_eq!(world.launches(), 5);
}

#[tokio::test]
async fn consolidation_shrinks_a_node_only_as_far_as_its_headroom_allows() {
    let world = World::start().await;
    world.apply([node_pool("default"), pod("batch", "8")]).await;
    let large = world.host_of("batch").await;
    let template = json!({"template": {"spec": pod("spare", "1").0["spec"]}});
    let source = json!({"podTemplateRef": {"name": "spare"}, "limits": {"cpu": 3}});
    world.patch_node(&large, json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}})).await;
    world.kubectl(&["delete", "pod", "batch"]).await;
    let buffer = object("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "spare").spec(source);
    world.apply([object("v1", "PodTemplate", "spare").with(template), buffer, pod("web", "500m").replicas(2)]).await;
    world.running("web", 2).await;
    world.condition("capacitybuffers", "spare", "Provisioning", "FitsExistingCapacity").await;

    world.patch_node(&large, json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": null}}})).await;
    world.released(&large).await;
    world.running("web", 2).await;
    world.condition("capacitybuffers", "spare", "Provisioning", "FitsExistingCapacity").await;
    world.replanned().await;
    let cpus = world.instance_types().into_iter().map(|name| if name == "small" { 2 } else { 4 });
    assert_eq!((cpus.sum::<u32>(), world.launches()), (4, 1 + world.instance_types().len()));
}

#[tokio::test]
async fn a_split_holds_against_free_spot_room_and_the_cost_limit_over_all_pools() {
    let mut options = Options { flags: vec!["--limits=cost=0.35"], ..Options::default() };
    for instance_type in &mut options.cloud.catalog.types {
        let on_demand = &instance_type.offerings[0];
        let spot =
            Offering { capacity_type: keys::SPOT.into(), price: Price(on_demand.price.0 / 3), ..on_demand.clone() };
        instance_type.offerings.push(spot);
    }
    let world = World::with(options).await;
    let calm = json!({"disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1h"}});
    world.apply([node_pool("a").spec(calm.clone()), node_pool("b").spec(calm), pod("base", "5")]).await;
    let spot = world.host_of("base").await;
    assert_eq!(world.node(&spot).await.unwrap().label(keys::CAPACITY_TYPE), Some(keys::SPOT));

    let split = |share: &str| json!({"metadata": {"annotations": {"tenon.sh/min-on-demand": share}}});
    world.apply([pod("web", "500m").with(split("2")).replicas(5)]).await;
    let pods = world.running("web", 5).await;
    assert!(pods.iter().filter(|pod| pod.node() != Some(&spot)).count() >= 2);
    let other = world.instance(1).await;
    assert_eq!(world.node(&other).await.unwrap().label(keys::CAPACITY_TYPE), Some(keys::ON_DEMAND));

    world.apply([pod("dear", "4").selecting(keys::CAPACITY_TYPE, keys::ON_DEMAND)]).await;
    world.event("dear", "the cluster's limit of $0.350/h").await;
    world.assert_launches(2).await;

    let refusal = world.control_plane().apply(&pod("bad", "1").with(split("most")).0.to_string()).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("tenon.sh/min-on-demand"), "{refusal:#}");
}

#[tokio::test]
async fn a_groups_nodes_are_released_when_the_rest_cannot_be_had() {
    let world = World::start().await;
    world
        .cloud()
        .adjust(|cloud| (cloud.hold_boot, cloud.sold_out) = (true, vec![labels([(keys::INSTANCE_TYPE, "gpu")])]));
    let in_group = || json!({"metadata": {"labels": {"tenon.sh/group": "training"}}});
    let driver = pod("driver", "2").selecting(keys::INSTANCE_TYPE, "small").with(in_group());
    let outsider = pod("outsider", "4").selecting(keys::INSTANCE_TYPE, "medium");
    world.apply([driver, pod("worker", "1").needing(GPU, "1").with(in_group()), outsider]).await;
    world.unschedulable("outsider").await;
    world.apply([provisioner("default")]).await;

    world.event("driver", "group training gets room for all its pods or none").await;
    world.eventually("only the outsider's instance is left", async || world.instance_types() == ["medium"]).await;
    world.assert_launches(2).await;
}

#[tokio::test]
async fn gangs_of_tenon_volcano_and_scheduler_plugins_get_nodes_only_when_they_are_whole() {
    let mut world = World::without_tenon(Options::default()).await;
    for (group, version) in [("scheduling.volcano.sh", "v1beta1"), ("scheduling.x-k8s.io", "v1alpha1")] {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let name = format!("podgroups.{group}");
        let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name).spec(json!({
            "group": group,
            "scope": "Namespaced",
            "names": {"plural": "podgroups", "kind": "PodGroup"},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        }));
        let approval = json!({"metadata": {"annotations": {"api-approved.kubernetes.io": "unapproved"}}});
        world.apply([crd.with(approval)]).await;
        world.kubectl(&["wait", "--for=condition=Established", &format!("crd/{name}")]).await;
        world.apply([object(&format!("{group}/{version}"), "PodGroup", "train").spec(json!({"minMember": 2}))]).await;
    }
    world.start_tenon().await;
    let gangs = [
        ("tenon", json!({"labels": {"tenon.sh/group": "train"}, "annotations": {"tenon.sh/group-size": "2"}})),
        ("volcano", json!({"annotations": {"scheduling.k8s.io/group-name": "train"}})),
        ("plugins", json!({"labels": {"scheduling.x-k8s.io/pod-group": "train"}})),
    ];
    let members = |number: u32| {
        gangs.clone().map(|(name, metadata)| pod(&format!("{name}-{number}"), "1").with(json!({"metadata": metadata})))
    };
    world.apply([provisioner("default")]).await;
    world.apply(members(0)).await;
    for (name, _) in &gangs {
        world.event(name, "group train waits for 1 more pod(s)").await;
    }
    world.assert_launches(0).await;

    world.apply(members(1)).await;
    for (name, _) in &gangs {
        world.host_of(&format!("{name}-0")).await;
        world.host_of(&format!("{name}-1")).await;
    }
}

#[tokio::test]
async fn what_a_new_leader_cannot_read_does_not_keep_it_from_launching() {
    let mut world = World::without_tenon(Options::default()).await;
    let mut role = world.object_that("roles", "tenon", "exists", |_| true).await;
    role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"] != json!(["configmaps"]));
    world.control_plane().kubectl(&["replace", "--filename=-"], &role.to_string()).await.unwrap();
    world.start_tenon().await;
    world.apply([provisioner("default"), pod("web", "1")]).await;
    world.host_of("web").await;
    world.eventually("Tenon says why", async || world.warnings().iter().any(|it| it.contains("tenon-learned"))).await;
    world.excuse_forbidden_calls();
}
