//! The [`Provider`] itself.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use async_trait::async_trait;
use futures::FutureExt;
use jiff::Timestamp;

use super::catalog::{self, ManagedCluster};
use super::pool::AgentPool;
use super::pools::Pools;
use super::range::Range;
use super::transport::Transport;
use super::{Config, blueprint, keys as azure, name};
use crate::cloud::cache::Cache;
use crate::cloud::{Error, LaunchRequest, Provider, refusal};
use crate::model::{Catalog, ClassRef, Instance, Pool, Requirement, Settings, keys};

/// In one cluster, system pools included.
const MOST_POOLS: usize = 100;
/// The least of AKS's defaults.
const FALLBACK_MAX_PODS: u32 = 30;
/// KAITO's claims have named both. Neither is read.
const CLASS_KINDS: [&str; 2] = ["KaitoNodeClass", "AKSNodeClass"];
const CLUSTER_LIFETIME: Duration = Duration::from_hours(12);

pub struct AksProvider {
    config: Config,
    pools: Pools,
    range: Range,
    managed_cluster: Cache<(), ManagedCluster>,
}

impl AksProvider {
    /// Checks the names and the files, and makes no call.
    pub fn new(config: Config) -> anyhow::Result<Self> {
        let names = [
            ("ARM_SUBSCRIPTION_ID", &config.subscription),
            ("ARM_RESOURCE_GROUP", &config.resource_group),
            ("AZURE_CLUSTER_NAME", &config.managed_cluster),
        ];
        for (variable, name) in names {
            let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c)) && !name.ends_with('.');
            ensure!(!name.is_empty(), "{variable} is not set");
            ensure!(is_plain, "{variable} is {name:?}, which is no name in Azure");
        }
        let arm = Arc::new(Transport::to_resource_manager(&config)?);
        let (pools, range) = (Pools::new(&config, arm.clone()), Range::new(&config, arm)?);
        Ok(Self { config, pools, range, managed_cluster: Cache::new(CLUSTER_LIFETIME) })
    }

    async fn managed_cluster(&self) -> Result<Arc<ManagedCluster>, Error> {
        self.managed_cluster.get(&(), self.pools.managed_cluster().boxed()).await
    }

    /// An error and not "gone" for a pool that is someone else's: a claim, which anyone may write, can name any.
    async fn own(&self, pool: &AgentPool) -> Result<Instance, Error> {
        let (cluster, location) = (&self.config.cluster, &self.managed_cluster().await?.location);
        let foreign = || format!("agent pool {} was not made for a claim of cluster {cluster:?}", pool.name);
        pool.to_instance(cluster, location, Timestamp::now()).ok_or_else(|| Error::Refused(foreign()))
    }

    async fn create(&self, name: &str, request: &LaunchRequest) -> Result<AgentPool, Error> {
        let pools = self.pools.all().await?;
        if pools.len() >= MOST_POOLS {
            return Err(Error::Refused(format!("the cluster has the {MOST_POOLS} agent pools that AKS allows")));
        }
        let max_pods = max_pods(&request.settings, &pools)?;
        let mut first_shortage = None;
        for offering in &request.candidates {
            let body = blueprint::of(request, offering, &self.config.cluster, max_pods, Timestamp::now());
            match self.pools.create(name, offering, &body.map_err(refusal)?).await {
                Err(shortage @ Error::InsufficientCapacity(_)) => first_shortage = first_shortage.or(Some(shortage)),
                outcome => return outcome,
            }
        }
        Err(first_shortage.unwrap_or_else(|| Error::Refused("the launch has no candidate".into())))
    }
}

pub fn serves(class: &ClassRef) -> bool {
    class.kind.as_deref().is_none_or(|kind| CLASS_KINDS.contains(&kind))
}

#[async_trait]
impl Provider for AksProvider {
    fn serves(&self, class: &ClassRef) -> bool {
        serves(class)
    }

    /// Those that Karpenter gives a Provisioner. A NodePool gets none.
    fn add_defaults(&self, pool: &mut Pool) {
        let template = &mut pool.template;
        for (key, value) in [(keys::ARCH, "amd64"), (keys::CAPACITY_TYPE, keys::ON_DEMAND)] {
            let is_stated = template.requirements.get(key).is_some() || template.labels.contains_key(key);
            if pool.name_label == keys::PROVISIONER_NAME && !is_stated {
                template.requirements.add(key, Requirement::one_of([value]));
            }
        }
    }

    fn instance_label(&self) -> Option<&str> {
        Some(azure::AGENT_POOL)
    }

    async fn catalog(&self, settings: &Settings) -> Result<Catalog, Error> {
        let (cluster, pools) = (self.managed_cluster().await?, self.pools.all().await?);
        let max_pods = max_pods(settings, &pools)?;
        let sizes = self.range.sizes(&cluster.location).await?;
        // The others were made for claims, which the planner counts.
        let stays = |pool: &&AgentPool| pool.maker(&self.config.cluster).is_none();
        Ok(Catalog {
            types: sizes.iter().map(|size| catalog::instance_type(size, &cluster, max_pods)).collect(),
            most_instances: Some(MOST_POOLS.saturating_sub(pools.iter().filter(stays).count()) as u32),
            class_revision: None,
        })
    }

    async fn launch(&self, request: &LaunchRequest) -> Result<Instance, Error> {
        let name = name::of_claim(&request.claim);
        let Some(pool) = self.pools.read(&name).await? else {
            return self.own(&self.create(&name, request).await?).await;
        };
        match self.own(&pool).await? {
            // One without a token is what gpu-provisioner began for this claim.
            instance if instance.token == request.token || instance.token.is_empty() => Ok(instance),
            _ if pool.is_deleting() => {
                Err(Error::Unavailable(format!("an earlier agent pool {name} is being deleted")))
            }
            _ => Err(Error::Refused(format!("agent pool {name} was made for another claim"))),
        }
    }

    async fn list(&self) -> Result<Vec<Instance>, Error> {
        let (cluster, pools) = (self.managed_cluster().await?, self.pools.all().await?);
        let now = Timestamp::now();
        Ok(pools.iter().filter_map(|pool| pool.to_instance(&self.config.cluster, &cluster.location, now)).collect())
    }

    async fn get(&self, id: &str) -> Result<Option<Instance>, Error> {
        match self.pools.recall(checked(id)?).await? {
            Some(pool) => self.own(&pool).await.map(Some),
            None => Ok(None),
        }
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        let Some(pool) = self.pools.read(checked(id)?).await? else { return Ok(()) };
        self.own(&pool).await?;
        if pool.is_deleting() { Ok(()) } else { self.pools.delete(pool).await }
    }

    async fn lead(&self) {
        // The last leader may have created pools since.
        self.pools.forget_list();
        std::future::pending().await
    }
}

fn max_pods(settings: &Settings, pools: &[AgentPool]) -> Result<u32, Error> {
    let chosen = blueprint::chosen_max_pods(settings).map_err(refusal)?;
    Ok(chosen.or_else(|| pools.iter().find_map(AgentPool::usual_max_pods)).unwrap_or(FALLBACK_MAX_PODS))
}

fn checked(id: &str) -> Result<&str, Error> {
    if name::is_valid(id) { Ok(id) } else { Err(Error::Refused(format!("{id:?} is not the name of an agent pool"))) }
}
