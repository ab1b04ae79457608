//! Capacity reservations and capacity blocks.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tenon::cloud::Provider;
use tenon::model::InstanceState;

use crate::support::{CLUSTER, Launch, Reservation, World};

const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";

#[tokio::test(flavor = "multi_thread")]
async fn reservations_are_filled_first_and_a_block_is_left_before_it_ends() {
    let mut world = World::new().await;
    let ending_in = |minutes| Some(Timestamp::now() + SignedDuration::from_mins(minutes));
    let plain = Reservation { id: "cr-plain", instance_type: "m5.large", total: 2, end: None };
    let block = Reservation { id: "cr-block", instance_type: "c5.large", total: 1, end: ending_in(600) };
    world.account.adjust(|it| (it.keeps_instances, it.reservations) = (true, vec![plain, block]));
    let class = json!({"capacityReservationSelectorTerms": [{"id": "cr-plain"}, {"id": "cr-block"}]});
    let requirements = json!([
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["reserved", "on-demand"]},
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large", "c5.large"]},
    ]);
    world.apply_example(class, json!({"template": {"spec": {"requirements": requirements}}})).await;
    world.start_tenon(&[]).await;
    let (class, _) = world.class_with(CLASSES, "Ready", "True").await;
    assert_eq!(class["status"]["capacityReservations"][0]["reservationType"], "capacity-block");

    world.deploy(4).await;
    let all_run =
        async || (world.list("/api/v1/pods?fieldSelector=status.phase%3DRunning").await.len() == 4).then_some(());
    world.eventually("all pods run", all_run).await;
    let launches = world.account.launches();
    let how = |it: &Launch| {
        let preference = it.data("CapacityReservationSpecification.CapacityReservationPreference");
        [it.reservation(), it.fleet.capacity_type(), preference].join(" ")
    };
    let reserved = "cr-plain on-demand capacity-reservations-only";
    let expected = [" on-demand none", "cr-block capacity-block capacity-reservations-only", reserved, reserved];
    assert_eq!(launches.iter().map(how).sorted().collect_vec(), expected);
    assert_eq!(world.account.calls("ec2:CreateFleet").len(), 4, "no launch asks for a full reservation");
    let labelled = "karpenter.sh/capacity-type%3Dreserved,karpenter.k8s.aws/capacity-reservation-id%3Dcr-plain";
    assert_eq!(world.list(&format!("/api/v1/nodes?labelSelector={labelled}")).await.len(), 2);

    world.account.adjust(|it| it.reservations[1].end = ending_in(39));
    let provider = world.account.provider_of(CLUSTER, world.sandbox.control_plane.client()).await;
    let listed = provider.list().await.unwrap();
    let leaving = listed.iter().filter(|it| it.state == InstanceState::Interrupted);
    assert_eq!(leaving.map(|it| it.offering.reservation.as_deref()).collect_vec(), [Some("cr-block")]);
}
