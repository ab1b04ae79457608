//! Creating and deleting agent pools, and whose they are.

use itertools::Itertools;
use serde_json::json;
use tenon::cloud::{Error, LaunchRequest, Provider};
use tenon::model::{Failure, InstanceState, keys};

use crate::azure::{Azure, Mishap, Obstacle, eventually, next_state, offering, request};
use crate::conformance;

const SMALL: &str = "Standard_D2s_v5";
const LARGE: &str = "Standard_D8s_v5";

fn small_or_large(claim: &str) -> LaunchRequest {
    let candidates = vec![offering(SMALL, "eastus-1"), offering(SMALL, "eastus-2"), offering(LARGE, "eastus-1")];
    LaunchRequest { candidates, ..request(claim) }
}

impl conformance::Cloud for Azure {
    async fn provider(&self, cluster: &str) -> impl Provider {
        self.provider_with(|config| config.cluster = cluster.into())
    }

    fn sell_out(&self, size: &str) {
        self.adjust(|it| it.obstacles.push(Obstacle::at_once(size, "SkuNotAvailable")));
    }
}

#[tokio::test]
async fn conforms() {
    conformance::check(&Azure::start().await).await;
}

#[tokio::test]
async fn neither_call_waits_for_azure_and_a_new_process_takes_up_both() {
    let azure = Azure::start().await;
    azure.adjust(|it| (it.holds_creation, it.holds_deletion) = (true, true));
    let pending = azure.provider().launch(&request("a")).await.unwrap();
    assert_eq!((pending.state, &pending.provider_id), (InstanceState::Pending, &None));

    let provider = azure.provider();
    assert_eq!(provider.launch(&request("a")).await.as_ref(), Ok(&pending));
    assert!(matches!(provider.delete("a").await, Err(Error::Unavailable(why)) if why.contains("in progress")));
    azure.adjust(|it| it.holds_creation = false);
    assert_eq!(next_state(&provider, &pending).await.unwrap().state, InstanceState::Running);
    provider.delete("a").await.unwrap();

    let provider = azure.provider();
    provider.delete("a").await.unwrap();
    let terminating = provider.get("a").await.unwrap().unwrap();
    assert_eq!(terminating.state, InstanceState::Terminating);
    azure.adjust(|it| it.holds_deletion = false);
    assert_eq!(next_state(&provider, &terminating).await, None);
    assert_eq!([azure.calls("PUT", "").len(), azure.calls("DELETE", "").len()], [1, 2]);
}

#[tokio::test]
async fn a_pool_whose_answer_was_lost_is_listed_and_not_asked_for_again() {
    let azure = Azure::start().await;
    let provider = azure.provider_with(|config| config.pace *= 10_000);
    azure.adjust(|it| it.mishaps = vec![("PUT", "", Mishap::AnswerLost)]);
    assert!(matches!(provider.launch(&small_or_large("a")).await, Err(Error::Unavailable(_))));
    let listed = provider.list().await.unwrap();
    assert_eq!(listed, [provider.launch(&small_or_large("a")).await.unwrap()]);
    assert_eq!(azure.sizes_asked("a"), [SMALL]);
}

#[tokio::test]
async fn a_quota_rules_out_the_larger_sizes_of_a_family_in_every_zone_and_is_told_in_azures_words() {
    let azure = Azure::start().await;
    let provider = azure.provider();
    azure.adjust(|it| it.obstacles.push(Obstacle::at_once(SMALL, "QuotaExceeded")));
    let (mut request_a, other) = (small_or_large("a"), offering("Standard_D2ps_v5", "eastus-1"));
    request_a.candidates.push(other.clone());
    assert_eq!(provider.launch(&request_a).await.unwrap().offering, other);
    assert_eq!(azure.sizes_asked("a"), [SMALL, "Standard_D2ps_v5"]);

    let words = format!("{SMALL}: QuotaExceeded: Azure's words on {SMALL}");
    assert_eq!(provider.launch(&request("b")).await, Err(Error::InsufficientCapacity(words)));
    assert!(azure.sizes_asked("b").is_empty());
}

#[tokio::test]
async fn one_launch_stays_within_the_writes_that_aks_allows_a_pool() {
    let azure = Azure::start().await;
    let candidates = (0..40).map(|index| offering(&format!("Standard_X{index}"), "0")).collect();
    let outcome = azure.provider().launch(&LaunchRequest { candidates, ..request("a") }).await;
    assert!(matches!(outcome, Err(Error::InsufficientCapacity(_))) && azure.sizes_asked("a").len() == 15);
}

#[tokio::test]
async fn a_pool_gets_the_subnets_of_the_system_pool() {
    let azure = Azure::start().await;
    azure.adjust(|it| {
        it.add_pool("system", json!({"mode": "System", "vnetSubnetID": "/nodes", "podSubnetID": "/pods"}))
    });
    azure.provider().launch(&request("a")).await.unwrap();
    let pool = azure.pool("a").unwrap();
    assert_eq!([&pool["vnetSubnetID"], &pool["podSubnetID"]], ["/nodes", "/pods"]);
}

#[tokio::test]
async fn a_dry_run_names_a_missing_right_and_changes_nothing() {
    let azure = Azure::start().await;
    azure.provider().dry_run(&request("a")).await.unwrap();
    azure.adjust(|it| it.not_actions.push("*/delete"));
    let outcome = azure.provider().dry_run(&request("a")).await;
    assert!(matches!(outcome, Err(Error::Refused(why)) if why.ends_with("agentPools/delete")));
    assert!(azure.adjust(|it| it.calls.iter().all(|call| call.method == "GET")));
}

#[tokio::test]
async fn a_refusal_that_no_other_size_would_mend_ends_the_launch() {
    let azure = Azure::start().await;
    azure.adjust(|it| it.obstacles.push(Obstacle::at_once(SMALL, "InsufficientSubnetSize")));
    let outcome = azure.provider().launch(&small_or_large("a")).await;
    assert!(matches!(outcome, Err(Error::Refused(why)) if why.contains("InsufficientSubnetSize: Azure's words")));
    assert_eq!(azure.sizes_asked("a"), [SMALL]);
}

#[tokio::test]
async fn a_failure_inside_a_200_fails_the_instance_and_only_a_shortage_is_avoided_afterwards() {
    for (code, is_shortage, next_zone) in
        [("ZonalAllocationFailed", true, "eastus-2"), ("VMExtensionError", false, "eastus-1")]
    {
        let azure = Azure::start().await;
        let provider = azure.provider();
        azure.adjust(|it| it.obstacles.push(Obstacle::late(SMALL, code)));
        let pending = provider.launch(&small_or_large("a")).await.unwrap();
        let failed = next_state(&provider, &pending).await.unwrap();
        assert_eq!(failed.state, InstanceState::Failed);
        let Failure { message, is_shortage: found } = failed.failure.unwrap();
        assert!(message.ends_with(&format!("{code}: Azure's words on {SMALL}")) && found == is_shortage, "{message}");
        // The reason is lost with the process, and the failure is not.
        assert_eq!(azure.provider().get("a").await.unwrap().unwrap().state, InstanceState::Failed);

        provider.delete("a").await.unwrap();
        eventually("the pool is gone", async || provider.get("a").await.unwrap().is_none().then_some(())).await;
        let second = provider.launch(&small_or_large("a")).await.unwrap();
        assert_eq!((second.offering, second.state), (offering(SMALL, next_zone), InstanceState::Pending));
    }
}

#[tokio::test]
async fn a_deletion_that_fails_inside_a_200_stops_showing_as_one() {
    let azure = Azure::start().await;
    let provider = azure.provider();
    provider.launch(&request("a")).await.unwrap();
    azure.adjust(|it| (it.failing_deletions, it.holds_deletion) = (1, true));
    provider.delete("a").await.unwrap();
    let terminating = provider.get("a").await.unwrap().unwrap();
    azure.adjust(|it| it.holds_deletion = false);
    assert_eq!(next_state(&provider, &terminating).await.unwrap().state, InstanceState::Failed);
    provider.delete("a").await.unwrap();
    assert_eq!(next_state(&provider, &terminating).await, None);
}

#[tokio::test]
async fn system_pools_and_those_of_others_are_never_listed_changed_or_taken_for_gone() {
    let azure = Azure::start().await;
    azure.adjust(|it| it.add_pool("theirs", json!({"nodeLabels": {"kaito.sh/workspace": "brought-along"}})));
    let provider = azure.provider();
    assert_eq!(provider.list().await.unwrap(), []);
    for name in ["system", "theirs"] {
        let refusal = Error::Refused(format!("agent pool {name} was not made for a claim of cluster \"prod\""));
        assert_eq!(provider.launch(&request(name)).await, Err(refusal.clone()));
        assert_eq!(provider.get(name).await, Err(refusal.clone()));
        assert_eq!(provider.delete(name).await, Err(refusal));
    }
    assert!(azure.calls("PUT", "").is_empty() && azure.calls("DELETE", "").is_empty());
}

#[tokio::test]
async fn a_claim_gets_the_pool_that_gpu_provisioner_began_for_it_but_not_that_of_a_namesake() {
    let azure = Azure::start().await;
    let labels = json!({"kaito.sh/workspace": "falcon", keys::NODE_POOL: "kaito"});
    azure.adjust(|it| it.add_pool("ws1", json!({"nodeLabels": labels, "provisioningState": "Creating"})));
    let provider = azure.provider();
    let adopted = provider.launch(&request("ws1")).await.unwrap();
    assert_eq!((adopted.id.as_str(), adopted.state), ("ws1", InstanceState::Pending));

    provider.launch(&request("ws2")).await.unwrap();
    let namesake = LaunchRequest { token: "another".into(), ..request("ws2") };
    assert_eq!(
        provider.launch(&namesake).await,
        Err(Error::Refused("agent pool ws2 was made for another claim".into()))
    );
    azure.adjust(|it| it.holds_deletion = true);
    provider.delete("ws2").await.unwrap();
    assert!(matches!(provider.launch(&namesake).await, Err(Error::Unavailable(why)) if why.contains("being deleted")));
    assert_eq!(azure.calls("PUT", "").iter().map(|call| call.path.rsplit('/').next()).collect_vec(), [Some("ws2")]);
}

#[tokio::test]
async fn the_pools_of_others_count_against_the_limit_of_100() {
    let azure = Azure::start().await;
    azure.adjust(|it| (0..97).for_each(|index| it.add_pool(&format!("theirs{index}"), json!({}))));
    let provider = azure.provider();
    for claim in ["a", "b"] {
        provider.launch(&request(claim)).await.unwrap();
        assert_eq!(provider.catalog(&Default::default()).await.unwrap().most_instances, Some(2));
    }
    let of_a_machine = json!({"nodeLabels": {"kaito.sh/workspace": "falcon", keys::PROVISIONER_NAME: "default"}});
    azure.adjust(|it| it.add_pool("theirs0", of_a_machine));
    assert_eq!(azure.provider().catalog(&Default::default()).await.unwrap().most_instances, Some(3));
    assert!(matches!(azure.provider().launch(&request("c")).await, Err(Error::Refused(why)) if why.contains("100")));
}
