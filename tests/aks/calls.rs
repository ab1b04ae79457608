//! How Azure is called: sparingly, within its pauses, and with doubt where an answer leaves any.

use std::time::Duration;

use futures::future::join_all;
use tenon::cloud::aks::{Identity, Proof};
use tenon::cloud::{Error, Provider};
use tenon::model::{InstanceState, Settings};
use tenon::sim::Port;

use crate::azure::{Azure, Mishap, eventually, next_state, request};

const HOUR: Duration = Duration::from_hours(1);

#[tokio::test]
async fn one_list_serves_all_who_wait_and_looking_changes_nothing() {
    let azure = Azure::start().await;
    azure.adjust(|it| it.holds_creation = true);
    for claim in ["a", "b", "c"] {
        azure.provider().launch(&request(claim)).await.unwrap();
    }
    azure.adjust(|it| it.calls.clear());
    let provider = azure.provider_with(|config| config.pace = HOUR);
    for _ in 0..3 {
        assert!(join_all(["a", "b", "c"].map(|id| provider.get(id))).await.iter().all(|it| matches!(it, Ok(Some(_)))));
        assert_eq!(provider.list().await.unwrap().len(), 3);
        provider.catalog(&Settings::default()).await.unwrap();
    }
    let calls = azure.adjust(|it| it.calls.clone());
    assert_eq!(calls.iter().filter(|call| call.path.contains("agentPools")).count(), 1);
    assert!(calls.iter().all(|call| call.method == "GET"));
}

#[tokio::test]
async fn a_throttled_pool_is_left_alone_for_as_long_as_azure_asks_and_holds_up_no_other() {
    let azure = Azure::start().await;
    let provider = azure.provider();
    azure.adjust(|it| {
        it.mishaps = vec![("PUT", "/slow", Mishap::Throttled(3600)), ("PUT", "/soon", Mishap::Throttled(1))]
    });
    for claim in ["slow", "soon"] {
        assert_eq!(provider.launch(&request(claim)).await, Err(Error::Busy("TooManyRequests: Slow down.".into())));
    }
    azure.adjust(|it| it.mishaps.clear());
    provider.launch(&request("other")).await.unwrap();

    eventually("the pause is over", async || provider.launch(&request("soon")).await.ok()).await;
    let [throttled, accepted] = azure.calls("PUT", "/soon").try_into().unwrap();
    assert!(accepted.at - throttled.at >= Duration::from_secs(1));
    assert!(provider.launch(&request("slow")).await.is_err() && azure.calls("PUT", "/slow").len() == 1);
}

#[tokio::test]
async fn a_throttled_subscription_holds_up_every_creation() {
    let azure = Azure::start().await;
    let provider = azure.provider();
    azure.adjust(|it| it.mishaps = vec![("PUT", "/first", Mishap::SubscriptionThrottled)]);
    for claim in ["first", "second"] {
        assert!(matches!(provider.launch(&request(claim)).await, Err(Error::Busy(_))));
    }
    assert_eq!(azure.calls("PUT", "").len(), 1);
}

#[tokio::test]
async fn an_operation_is_read_no_sooner_than_azure_asks() {
    let azure = Azure::start().await;
    let provider = azure.provider();
    azure.adjust(|it| it.retry_after = Some(1));
    let pending = provider.launch(&request("a")).await.unwrap();
    assert_eq!(next_state(&provider, &pending).await.unwrap().state, InstanceState::Running);
    let [read] = azure.calls("GET", "/operations/0").try_into().unwrap();
    assert!(read.at - azure.calls("PUT", "/a")[0].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn an_operation_that_cannot_be_read_leaves_the_verdict_to_its_pool() {
    let azure = Azure::start().await;
    let provider = azure.provider();
    azure.adjust(|it| it.mishaps = vec![("GET", "/operations/0", Mishap::Refused(403))]);
    let pending = provider.launch(&request("a")).await.unwrap();
    assert_eq!(next_state(&provider, &pending).await.unwrap().state, InstanceState::Running);
}

#[tokio::test]
async fn only_the_404_of_a_pool_in_a_cluster_that_exists_proves_it_gone() {
    let azure = Azure::start().await;
    let provider = azure.provider();
    assert_eq!(provider.get("a").await, Ok(None));
    let mistyped = azure.provider_with(|config| config.managed_cluster = "mistyped".into());
    assert!(matches!(mistyped.get("a").await, Err(Error::Refused(why)) if why.contains("ResourceNotFound")));
    assert!(mistyped.delete("a").await.is_err() && mistyped.list().await.is_err());

    // A pool that Azure has accepted and does not show yet.
    azure.adjust(|it| it.holds_creation = true);
    provider.launch(&request("a")).await.unwrap();
    azure.adjust(|it| it.pools.remove("a"));
    assert_eq!(provider.delete("a").await, Err(Error::Unavailable("agent pool a does not show yet".into())));
}

#[tokio::test]
async fn an_old_list_does_not_stand_in_for_one_that_cannot_be_had() {
    let azure = Azure::start().await;
    let provider = azure.provider();
    provider.launch(&request("a")).await.unwrap();
    azure.adjust(|it| it.mishaps = vec![("GET", "/agentPools", Mishap::Throttled(3600))]);
    let error = eventually("the list fails", async || provider.list().await.err()).await;
    assert_eq!(provider.get("a").await, Err(error));
}

#[tokio::test]
async fn a_link_to_another_server_is_not_followed() {
    let (azure, elsewhere) = (Azure::start().await, Port::reserve().unwrap());
    let provider = azure.provider();
    provider.launch(&request("a")).await.unwrap();
    azure.adjust(|it| (it.url, it.page_size) = (elsewhere.url("https"), 1));
    let error = eventually("the list fails", async || provider.list().await.err()).await;
    assert!(error.to_string().ends_with("where Tenon does not follow"), "{error}");
}

#[tokio::test]
async fn a_failed_sign_in_is_told_without_the_secret() {
    let azure = Azure::start().await;
    let provider = azure.provider_with(|config| {
        if let Identity::Application { proof, .. } = &mut config.identity {
            *proof = Proof::Secret("outdated-secret".into());
        }
    });
    let error = provider.list().await.unwrap_err().to_string();
    assert!(error.matches("AADSTS7000215").count() == 1 && !error.contains("outdated-secret"), "{error}");
}
