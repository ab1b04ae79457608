//! Launches that EC2 is slow to take, or slow to show.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::{Limits, QUEUE, World};

const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
const BURST: usize = 1000;
/// EC2 takes five fleets a second. Counting them and not seconds keeps a slow machine from failing the test.
const LAUNCHES_IN_TEN_SECONDS: usize = 50;

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_claims_are_neither_dropped_nor_doubled_and_hold_up_no_interruption() {
    let mut world = World::new().await;
    world.has_kubelets = false;
    world.account.adjust(|it| (it.keeps_instances, it.limits) = (true, Some(Limits::default())));
    world.apply_example(json!({}), json!({})).await;
    let template = &world.list("/apis/karpenter.sh/v1/nodepools").await[0]["spec"]["template"];
    let spec = json!({"replicas": BURST, "template": template});
    world
        .apply(
            json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "burst"}, "spec": spec}),
        )
        .await;
    world.start_tenon(&["--interruption-queue", QUEUE]).await;
    let launched = || world.account.adjust(|it| it.launches.len());
    let reaches =
        async |count| world.eventually("more is launched", async || (launched() >= count).then_some(())).await;

    reaches(BURST / 5).await;
    let (victim, before) = (world.account.adjust(|it| it.launches[0].id.clone()), launched());
    world.account.interrupt(&victim).await;
    let is_ended = async || world.account.adjust(|it| it.launches[0].is_terminated.then_some(it.launches.len()));
    let meanwhile = world.eventually("the interrupted instance is terminated", is_ended).await - before;
    assert!(meanwhile <= LAUNCHES_IN_TEN_SECONDS, "{meanwhile} launches came first");

    for count in (BURST / 5..=BURST + 1).step_by(100).chain([BURST + 1]) {
        reaches(count).await;
    }
    let claims = world.list(CLAIMS).await;
    let uids = claims.iter().map(|claim| claim["metadata"]["uid"].as_str().unwrap()).sorted().collect_vec();
    let launches = world.account.launches();
    let tokens = launches.iter().filter(|it| !it.is_terminated).map(|it| it.tags["tenon.sh/claim-uid"].as_str());
    assert_eq!((uids.len(), launches.len()), (BURST, BURST + 1));
    assert!(tokens.sorted().eq(uids), "each claim has one instance");
    assert_eq!(world.log().matches("removing").count(), 1, "only the interrupted claim is removed");
    println!(
        "{meanwhile} launches came before the termination, {} calls were throttled",
        world.account.adjust(|it| it.over_limit)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_instance_that_shows_late_keeps_its_claim() {
    let mut world = World::new().await;
    world.has_kubelets = false;
    world.account.adjust(|it| (it.loses_fleet_answers, it.hides_instances) = (true, true));
    world.apply_example(json!({}), json!({})).await;
    world.start_tenon(&[]).await;
    world.deploy(1).await;
    let first = world.eventually("an instance is launched", async || world.account.launches().pop()).await;

    // With another request under the same token, EC2 says only that the token is used.
    world.patch("ec2nodeclass/default", json!({"spec": {"tags": {"team": "a"}}})).await;
    let asks_for_the_tag =
        async || world.account.calls("ec2:CreateFleet").pop()?.tags()["instance"].get("team").cloned();
    world.eventually("the request has changed", asks_for_the_tag).await;
    world.account.adjust(|it| it.loses_fleet_answers = false);
    let (patience, tries) = (first.at + SignedDuration::from_secs(40), || world.account.calls("ec2:CreateFleet").len());
    let before = world
        .eventually("an outage would have cost the claim", async || (Timestamp::now() > patience).then(tries))
        .await;
    world.eventually("Tenon has tried again", async || (tries() > before).then_some(())).await;

    world.account.adjust(|it| it.hides_instances = false);
    world.has_kubelets = true;
    assert_eq!((world.host(|_| true).await.id, world.account.launches().len()), (first.id, 1));
}
