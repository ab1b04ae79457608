//! The [`Provider`] itself: which calls are made when, and what is remembered between them.

mod classes;
mod cluster_details;
mod dry_run;
mod launch;
mod lookup;
mod order;
mod price_lists;
mod profiles;
mod resolve;
mod templates;
mod troubles;
mod upkeep;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use async_trait::async_trait;
use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::classes::Classes;
use self::cluster_details::ClusterDetails;
use self::price_lists::PriceLists;
use self::profiles::Profiles;
use self::resolve::Resolved;
use self::templates::Templates;
use self::troubles::Troubles;
use super::catalog::{self, Range};
use super::fleet::{Shortages, Tokens};
use super::instances::Sightings;
use super::{Config, Sdk, defaults};
use crate::api::ec2::{Class, Kind};
use crate::cloud::cache::Cache;
use crate::cloud::{Error, LaunchRequest, Provider, refusal};
use crate::model::{Catalog, ClassRef, Instance, Name, OfferingId, Pool, Settings};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
/// A launch template or an instance profile is kept this long at least, since a launch may be about to use it.
const UNUSED_FOR: SignedDuration = SignedDuration::from_mins(10);

pub struct AwsProvider {
    config: Config,
    sdk: Sdk,
    kube: kube::Client,
    classes: Classes,
    cluster: ClusterDetails,
    prices: PriceLists,
    profiles: Profiles,
    templates: Templates,
    resolved: Cache<Class, Resolved>,
    range: Cache<(), Range>,
    memory: Mutex<Memory>,
    troubles: Troubles,
    /// Told of each interruption that the queue announces.
    news: Notify,
}

/// All of it may be lost at any moment.
#[derive(Default)]
struct Memory {
    shortages: Shortages,
    tokens: Tokens,
    sightings: Sightings,
    last_list: Option<(Instant, HashMap<Name, Instance>)>,
    interrupted: HashSet<Name>,
}

impl AwsProvider {
    /// Makes no call.
    pub fn new(config: Config, sdk: Sdk, kube: kube::Client) -> anyhow::Result<Self> {
        // The name goes into filters, where `*` and `?` would match other clusters.
        let is_plain = config.cluster.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        ensure!(
            is_plain && (1..=100).contains(&config.cluster.len()),
            "--cluster-name must be up to 100 letters, digits, '-', '_' and '.'"
        );
        Ok(Self {
            classes: Classes::new(kube.clone()),
            cluster: ClusterDetails::new(config.clone(), sdk.clone(), kube.clone()),
            prices: PriceLists::new(sdk.clone()),
            profiles: Profiles::new(config.clone(), sdk.clone()),
            templates: Templates::new(config.cluster.clone(), sdk.clone()),
            config,
            sdk,
            kube,
            resolved: Cache::new(MINUTE),
            range: Cache::new(12 * HOUR),
            memory: Mutex::default(),
            troubles: Troubles::default(),
            news: Notify::new(),
        })
    }

    async fn range(&self) -> Result<Arc<Range>, Error> {
        self.range.get(&(), async { Ok(self.sdk.range().await?) }.boxed()).await
    }
}

#[async_trait]
impl Provider for AwsProvider {
    fn serves(&self, class: &ClassRef) -> bool {
        Kind::of(class).is_some()
    }

    fn add_defaults(&self, pool: &mut Pool) {
        defaults::apply(pool);
    }

    async fn catalog(&self, settings: &Settings) -> Result<Catalog, Error> {
        let (class, resolved) = self.prepare(settings).await?;
        let (range, prices) = tokio::join!(self.range(), self.prices.get(class.is_dedicated));
        let (shortages, now) = (self.memory.lock().shortages.clone(), Instant::now());
        let is_available = |offering: &OfferingId| {
            !shortages.hides_offering(offering, now)
                && resolved.open_subnets(&offering.zone, &shortages, now).next().is_some()
        };
        let catalog = catalog::build(&class, &resolved.findings, &*range?, &prices, is_available).map_err(refusal)?;
        Ok(Catalog { class_revision: Some(super::drift::fingerprint(&class).into()), ..catalog })
    }

    async fn launch(&self, request: &LaunchRequest) -> Result<Instance, Error> {
        match self.find_by_token(&request.token).await? {
            Some(instance) => Ok(instance),
            None => self.launch_anew(request).await,
        }
    }

    async fn list(&self) -> Result<Vec<Instance>, Error> {
        self.list_with_drift().await
    }

    async fn get(&self, id: &str) -> Result<Option<Instance>, Error> {
        self.find(id).await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.terminate(id).await
    }

    async fn dry_run(&self, request: &LaunchRequest) -> Result<Vec<String>, Error> {
        self.check_rights(request).await
    }

    async fn news(&self) {
        self.news.notified().await;
    }

    async fn lead(&self) {
        // Another leader may have used tokens since this one last did.
        self.memory.lock().tokens = Tokens::default();
        tokio::join!(self.keep_statuses(), self.keep_tidy(), self.follow_queue());
    }
}

fn is_old(created_at: Timestamp) -> bool {
    Timestamp::now().duration_since(created_at) > UNUSED_FOR
}
