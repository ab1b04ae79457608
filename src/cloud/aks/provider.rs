//! The [`Provider`] itself.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use async_trait::async_trait;
use futures::FutureExt;
use jiff::Timestamp;

use super::blueprint::Blueprint;
use super::catalog::{self, ManagedCluster};
use super::pool::AgentPool;
use super::pools::Pools;
use super::range::Range;
use super::transport::Transport;
use super::{Config, classes, keys as azure, name, permissions};
use crate::api::aks::{self, Class};
use crate::cloud::cache::Cache;
use crate::cloud::node_classes::NodeClasses;
use crate::cloud::{Error, LaunchRequest, Provider, refusal};
use crate::model::{Catalog, ClassRef, Instance, Pool, Requirement, Settings, keys};

/// In one cluster, system pools included.
const MOST_POOLS: usize = 100;
/// AKS takes 20 writes to one agent pool and then one a minute, and the pool's deletion must be left some.
const MOST_TRIES: usize = 15;
/// KAITO's claims have named both. A KaitoNodeClass has no fields, and is not read.
const CLASS_KINDS: [&str; 2] = ["KaitoNodeClass", aks::KIND];
const CLUSTER_LIFETIME: Duration = Duration::from_hours(12);

pub struct AksProvider {
    config: Config,
    pools: Pools,
    range: Range,
    classes: NodeClasses<Class>,
    managed_cluster: Cache<(), ManagedCluster>,
}

impl AksProvider {
    /// Checks the names and the files, and makes no call.
    pub fn new(config: Config, kube: kube::Client) -> anyhow::Result<Self> {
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
        let classes = NodeClasses::new(kube, aks::resource(), aks::read);
        Ok(Self { config, pools, range, classes, managed_cluster: Cache::new(CLUSTER_LIFETIME) })
    }

    async fn managed_cluster(&self) -> Result<Arc<ManagedCluster>, Error> {
        self.managed_cluster.get(&(), self.pools.managed_cluster().boxed()).await
    }

    /// An error and not "gone" for a pool that is someone else's: a claim, which anyone may write, can name any.
    async fn own(&self, pool: &AgentPool) -> Result<Instance, Error> {
        let foreign =
            || format!("agent pool {} was not made for a claim of cluster {:?}", pool.name, self.config.cluster);
        self.instance(pool, &self.managed_cluster().await?.location).await.ok_or_else(|| Error::Refused(foreign()))
    }

    async fn instance(&self, pool: &AgentPool, location: &str) -> Option<Instance> {
        let instance = pool.to_instance(&self.config.cluster, location, Timestamp::now())?;
        let drifted = classes::has_drifted(&self.classes, pool).await.then(|| keys::CLASS_DRIFT.into());
        Some(Instance { drifted, ..instance })
    }

    async fn blueprint(&self, settings: &Settings, pools: &[AgentPool]) -> Result<Blueprint, Error> {
        Blueprint::new(settings, classes::of(&self.classes, settings).await?, pools).map_err(refusal)
    }

    async fn create(&self, name: &str, request: &LaunchRequest) -> Result<AgentPool, Error> {
        let pools = self.pools.all().await?;
        if pools.len() >= MOST_POOLS {
            return Err(Error::Refused(format!("the cluster has the {MOST_POOLS} agent pools that AKS allows")));
        }
        let blueprint = self.blueprint(&request.settings, &pools).await?;
        let (mut first_shortage, mut tries) = (None, 0);
        for offering in &request.candidates {
            let cause = match self.pools.shortage(offering) {
                Some(cause) => cause,
                None if tries == MOST_TRIES => break,
                None => {
                    tries += 1;
                    let body = blueprint.body(request, offering, &self.config.cluster, Timestamp::now());
                    match self.pools.create(name, offering, &body.map_err(refusal)?).await {
                        Err(Error::InsufficientCapacity(cause)) => cause,
                        outcome => return outcome,
                    }
                }
            };
            first_shortage.get_or_insert(Error::InsufficientCapacity(cause));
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
        let blueprint = self.blueprint(settings, &pools).await?;
        let sizes = self.range.sizes(&cluster.location).await?;
        // The others were made for claims, which the planner counts.
        let stays = |pool: &&AgentPool| pool.maker(&self.config.cluster).is_none();
        Ok(Catalog {
            types: sizes.iter().map(|size| catalog::instance_type(size, &cluster, &blueprint)).collect(),
            most_instances: Some(MOST_POOLS.saturating_sub(pools.iter().filter(stays).count()) as u32),
            class_revision: classes::name(settings).map(|_| classes::fingerprint(&blueprint.class).into()),
            paused: None,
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
        let mut instances = Vec::new();
        for pool in &pools {
            instances.extend(self.instance(pool, &cluster.location).await);
        }
        Ok(instances)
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

    async fn dry_run(&self, request: &LaunchRequest) -> Result<Vec<String>, Error> {
        let blueprint = self.blueprint(&request.settings, &self.pools.all().await?).await?;
        for offering in request.candidates.iter().take(1) {
            blueprint.body(request, offering, &self.config.cluster, Timestamp::now()).map_err(refusal)?;
        }
        match self.pools.permissions().await.map(|roles| permissions::missing(&roles)) {
            Ok(missing) if missing.is_empty() => {
                Ok(vec!["Azure has no dry run, so quota and policies are not checked".into()])
            }
            Ok(missing) => Err(Error::Refused(format!("Tenon's identity lacks {}", missing.join(" and ")))),
            Err(Error::Refused(why)) => Ok(vec![format!("the right to launch is not checked: {why}")]),
            Err(error) => Err(error),
        }
    }

    async fn lead(&self) {
        // The last leader may have created pools since.
        self.pools.forget_list();
        self.classes.keep_statuses().await
    }
}

fn checked(id: &str) -> Result<&str, Error> {
    if name::is_valid(id) { Ok(id) } else { Err(Error::Refused(format!("{id:?} is not the name of an agent pool"))) }
}
