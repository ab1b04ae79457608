//! What the loops rely on in every provider. The tests of each provider run this against their own cloud.

use std::time::{Duration, Instant};

use itertools::Itertools;
use tenon::cloud::{Error, LaunchRequest, Provider};
use tenon::model::{Catalog, Instance, InstanceState, Name, OfferingId, Settings, keys};

const CLUSTER: &str = "prod";
/// Generous, since it only bounds a test that fails.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub trait Cloud {
    /// With no memory of any other, as after a crash.
    async fn provider(&self, cluster: &str) -> impl Provider;

    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// From now on the cloud refuses this type for lack of capacity.
    fn sell_out(&self, instance_type: &str);
}

/// The cloud must have no instance yet.
pub async fn check(cloud: &impl Cloud) {
    let provider = cloud.provider(CLUSTER).await;
    let catalog = provider.catalog(&cloud.settings()).await.unwrap();
    the_catalog_is_sound(&catalog);
    let [cheap, dear] = two_offerings(&catalog);
    let suite = Suite { cloud, provider, cheap, dear };
    assert_eq!(suite.listed().await, [] as [Name; 0]);

    let first = suite.a_launch_gives_what_was_asked_for("first").await;
    suite.a_token_gives_the_same_instance_also_after_a_crash(&first).await;
    let second = suite.a_launch_gives_what_was_asked_for("second").await;
    suite.another_cluster_can_neither_see_nor_end(&first).await;
    suite.an_id_that_is_none_names_no_instance().await;
    assert_eq!(suite.listed().await, [first.id.clone(), second.id.clone()].into_iter().sorted().collect_vec());

    suite.a_deletion_ends_the_instance_and_may_be_repeated(&first).await;
    assert_eq!(suite.listed().await, [second.id]);
    suite.a_shortage_passes_to_the_next_candidate_and_leaves_nothing_behind().await;
}

fn the_catalog_is_sound(catalog: &Catalog) {
    assert!(catalog.types.iter().map(|it| &it.name).all_unique());
    for it in &catalog.types {
        let room = &it.allocatable;
        assert!(room.cpu > 0 && room.memory > 0 && room.pods > 0 && room.fits_in(&it.capacity), "{it:?}");
        assert!([keys::ARCH, keys::OS].iter().all(|key| it.labels.contains_key(*key)), "{it:?}");
        assert!(it.offerings.iter().map(|offering| it.offering_id(offering)).all_unique(), "{it:?}");
        assert!(it.offerings.iter().all(|offering| offering.price.0 > 0 && !offering.zone.is_empty()), "{it:?}");
    }
}

/// On demand, of the two cheapest types.
fn two_offerings(catalog: &Catalog) -> [OfferingId; 2] {
    let on_demand = catalog.types.iter().filter_map(|it| {
        let offering = it.offerings.iter().find(|offering| offering.capacity_type == keys::ON_DEMAND)?;
        Some((offering.price, it.offering_id(offering)))
    });
    on_demand.sorted().map(|(_, id)| id).next_array().expect("the catalog has two types")
}

struct Suite<'a, C, P> {
    cloud: &'a C,
    provider: P,
    cheap: OfferingId,
    dear: OfferingId,
}

impl<C: Cloud, P: Provider> Suite<'_, C, P> {
    async fn a_launch_gives_what_was_asked_for(&self, token: &str) -> Instance {
        let request = self.request(token, &[&self.cheap, &self.dear]);
        let launched = self.provider.launch(&request).await.unwrap();
        let found = self.provider.get(&launched.id).await.unwrap().expect("the instance shows at once");
        for instance in [&launched, &found] {
            assert_eq!((&instance.token, &instance.claim), (&request.token, &request.claim));
            assert!(instance.offering == self.cheap && instance.state.is_viable(), "{instance:?}");
            assert!(jiff::Timestamp::now().duration_since(instance.launched_at).abs().as_mins() < 5, "{instance:?}");
        }
        let (mut found, deadline) = (found, Instant::now() + PATIENCE);
        while found.provider_id.is_none() && self.provider.instance_label().is_none() {
            let may_yet_tell = found.state == InstanceState::Pending && Instant::now() < deadline;
            assert!(may_yet_tell, "nothing tells which node is that of {found:?}");
            tokio::time::sleep(POLL_INTERVAL).await;
            found = self.provider.get(&launched.id).await.unwrap().unwrap();
        }
        found
    }

    async fn a_token_gives_the_same_instance_also_after_a_crash(&self, instance: &Instance) {
        let request = self.request(&instance.token, &[&self.dear]);
        let after_crash = self.cloud.provider(CLUSTER).await;
        for again in [self.provider.launch(&request).await.unwrap(), after_crash.launch(&request).await.unwrap()] {
            assert_eq!((&again.id, &again.offering), (&instance.id, &instance.offering));
        }
    }

    async fn another_cluster_can_neither_see_nor_end(&self, instance: &Instance) {
        let other = self.cloud.provider("staging").await;
        assert_eq!(other.list().await.unwrap(), []);
        // Not "gone", or a mistyped cluster name would release every node.
        assert!(matches!(other.get(&instance.id).await, Err(Error::Refused(_))));
        assert!(matches!(other.delete(&instance.id).await, Err(Error::Refused(_))));
    }

    async fn an_id_that_is_none_names_no_instance(&self) {
        for id in ["", "..", "*", "a/../b", "a?b#c"] {
            assert!(matches!(self.provider.get(id).await, Ok(None) | Err(Error::Refused(_))), "{id:?}");
            assert!(matches!(self.provider.delete(id).await, Ok(()) | Err(Error::Refused(_))), "{id:?}");
        }
    }

    async fn a_deletion_ends_the_instance_and_may_be_repeated(&self, instance: &Instance) {
        let deadline = Instant::now() + PATIENCE;
        self.provider.delete(&instance.id).await.unwrap();
        while let Some(ending) = self.provider.get(&instance.id).await.unwrap() {
            assert!(ending.state == InstanceState::Terminating && Instant::now() < deadline, "{ending:?}");
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        self.provider.delete(&instance.id).await.unwrap();
        assert_eq!(self.cloud.provider(CLUSTER).await.get(&instance.id).await, Ok(None));
    }

    async fn a_shortage_passes_to_the_next_candidate_and_leaves_nothing_behind(&self) {
        self.cloud.sell_out(&self.cheap.instance_type);
        let launched = self.provider.launch(&self.request("third", &[&self.cheap, &self.dear])).await.unwrap();
        assert_eq!(launched.offering, self.dear);

        self.cloud.sell_out(&self.dear.instance_type);
        let before = self.listed().await;
        let outcome = self.provider.launch(&self.request("fourth", &[&self.cheap, &self.dear])).await;
        assert!(matches!(&outcome, Err(Error::InsufficientCapacity(why)) if !why.is_empty()), "{outcome:?}");
        assert_eq!(self.listed().await, before);
    }

    /// The IDs of viable instances, from a provider that has nothing cached.
    async fn listed(&self) -> Vec<Name> {
        let instances = self.cloud.provider(CLUSTER).await.list().await.unwrap();
        instances.into_iter().filter(|it| it.state.is_viable()).map(|it| it.id).sorted().collect()
    }

    fn request(&self, token: &str, candidates: &[&OfferingId]) -> LaunchRequest {
        LaunchRequest {
            token: token.into(),
            claim: format!("default-{token}").into(),
            settings: self.cloud.settings(),
            labels: [(keys::PROVISIONER_NAME.into(), "default".into())].into(),
            candidates: candidates.iter().copied().cloned().collect(),
            ..LaunchRequest::default()
        }
    }
}
