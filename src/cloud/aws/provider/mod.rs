//! The [`Provider`] itself: which calls are made when, and what is remembered between them.

mod classes;
mod dry_run;
mod launch;
mod lookup;
mod order;
mod profiles;
mod resolve;
mod upkeep;

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use async_trait::async_trait;
use futures::FutureExt;
use kube::api::DynamicObject;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tracing::warn;

use self::resolve::Resolved;
use super::catalog::{self, Range};
use super::fault::Fault;
use super::fleet::{Shortages, Tokens};
use super::instances::Sightings;
use super::prices::{self, Prices};
use super::user_data::Cluster;
use super::{Config, Sdk, defaults};
use crate::api::ec2::{Class, Kind};
use crate::cloud::cache::Cache;
use crate::cloud::{Error, LaunchRequest, Provider, refusal};
use crate::model::{Catalog, ClassRef, Instance, Name, OfferingId, Pool, Settings};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const OBJECT_LIFETIME: Duration = Duration::from_secs(2);

pub struct AwsProvider {
    config: Config,
    sdk: Sdk,
    kube: kube::Client,
    classes: Cache<Kind, Vec<DynamicObject>>,
    provisioners: Cache<(), HashMap<Name, Settings>>,
    resolved: Cache<Class, Resolved>,
    cluster: Cache<(), Cluster>,
    dns_service: Cache<(), Option<IpAddr>>,
    range: Cache<(), Range>,
    /// By whether they are of dedicated instances.
    on_demand_prices: Cache<bool, prices::OnDemand>,
    spot_prices: Cache<(), prices::Spot>,
    /// The launch templates that are known to exist.
    templates: Cache<String, ()>,
    /// The same for instance profiles.
    profiles: Cache<String, ()>,
    memory: Mutex<Memory>,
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
    template_uses: HashMap<String, Instant>,
    profile_made_at: Option<Instant>,
    /// The subjects that have been warned of.
    troubles: HashSet<String>,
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
            config,
            sdk,
            kube,
            classes: Cache::new(OBJECT_LIFETIME),
            provisioners: Cache::new(OBJECT_LIFETIME),
            resolved: Cache::new(MINUTE),
            cluster: Cache::new(5 * MINUTE),
            dns_service: Cache::new(5 * MINUTE).retrying_after(MINUTE),
            range: Cache::new(12 * HOUR),
            on_demand_prices: Cache::new(12 * HOUR).retrying_after(30 * MINUTE),
            spot_prices: Cache::new(HOUR).retrying_after(5 * MINUTE),
            templates: Cache::new(HOUR),
            profiles: Cache::new(MINUTE),
            memory: Mutex::default(),
            news: Notify::new(),
        })
    }

    async fn range(&self) -> Result<Arc<Range>, Error> {
        self.range.get(&(), async { Ok(self.sdk.range().await?) }.boxed()).await
    }

    async fn prices(&self, is_dedicated: bool) -> Prices {
        let on_demand = async { self.price_list("on-demand", self.sdk.on_demand_prices(is_dedicated).await) };
        let spot = async { self.price_list("spot", self.sdk.spot_prices().await) };
        let (on_demand, spot) = tokio::join!(
            self.on_demand_prices.get(&is_dedicated, on_demand.boxed()),
            self.spot_prices.get(&(), spot.boxed())
        );
        Prices { on_demand: on_demand.ok(), spot: spot.ok(), is_dedicated }
    }

    /// Any failure counts as an outage, so that the last list stands.
    fn price_list<K, V>(&self, kind: &str, list: Result<HashMap<K, V>, Fault>) -> Result<HashMap<K, V>, Error> {
        let list = match list {
            Ok(list) if list.is_empty() => Err(Error::Unavailable("the list is empty".into())),
            list => list.map_err(|fault| Error::Unavailable(fault.to_string())),
        };
        self.report(&format!("cannot get {kind} prices, so the last known or the shipped ones are used"), &list);
        list
    }

    /// Warns once, until that has worked again.
    fn report<T>(&self, trouble: &str, outcome: &Result<T, impl std::fmt::Display>) {
        let troubles = &mut self.memory.lock().troubles;
        match outcome {
            Ok(_) => drop(troubles.remove(trouble)),
            Err(error) if troubles.insert(trouble.to_owned()) => warn!("{trouble}: {error}"),
            Err(_) => {}
        }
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
        let (range, prices) = tokio::join!(self.range(), self.prices(class.is_dedicated));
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
