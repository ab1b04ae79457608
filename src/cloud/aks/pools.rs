//! The cluster's agent pools: the calls on them, and one list that serves everyone who waits for a pool.
//!
//! A subscription may read about once a second, for all its clusters together. So no pool and no operation is polled
//! by itself. The list is, and an operation is read when its pool has stopped changing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use azure_core::http::{Method, Url};
use parking_lot::Mutex;
use serde_json::Value;
use tracing::warn;

use super::Config;
use super::catalog::ManagedCluster;
use super::fault::Fault;
use super::operation::{Operation, Outcome};
use super::permissions::Permission;
use super::pool::AgentPool;
use super::shortages::{self, Shortages};
use super::transport::{Answer, Transport};
use crate::cloud::Error;
use crate::model::{Failure, Name, OfferingId};

const API_VERSION: &str = "2024-09-01";
/// Only a pool whose `osSKU` names a release of Ubuntu needs this later version.
const UBUNTU_RELEASE_VERSION: &str = "2025-10-01";
const PERMISSIONS_VERSION: &str = "2022-04-01";
/// While no pool changes, the list is read this many times less often.
const IDLE_FACTOR: u32 = 6;

pub struct Pools {
    arm: Arc<Transport>,
    /// The segments of the managed cluster's path.
    cluster: [String; 8],
    pace: Duration,
    /// Held while the list is fetched.
    turn: tokio::sync::Mutex<()>,
    memory: Mutex<Memory>,
}

/// All of it may be lost at any moment.
#[derive(Default)]
struct Memory {
    /// When the list was last asked for, and how that went.
    listed: Option<(Instant, Result<(), Error>)>,
    /// That list, with what calls on single pools have shown since.
    pools: BTreeMap<Name, AgentPool>,
    operations: HashMap<Name, Operation>,
    failures: HashMap<Name, Failure>,
    shortages: Shortages,
}

impl Pools {
    pub fn new(config: &Config, arm: Arc<Transport>) -> Self {
        let Config { subscription, resource_group: group, managed_cluster: name, .. } = config;
        let (namespace, kind) = ("Microsoft.ContainerService", "managedClusters");
        let path = ["subscriptions", subscription, "resourceGroups", group, "providers", namespace, kind, name];
        Self {
            arm,
            cluster: path.map(Into::into),
            pace: config.pace,
            turn: Default::default(),
            memory: Mutex::default(),
        }
    }

    pub async fn managed_cluster(&self) -> Result<ManagedCluster, Error> {
        self.arm.get(&self.url(&[])).await?.json()
    }

    /// What Tenon's identity may do with the cluster.
    pub async fn permissions(&self) -> Result<Vec<Permission>, Error> {
        let below = ["providers", "Microsoft.Authorization", "permissions"];
        self.arm.list(self.url_in(PERMISSIONS_VERSION, &below)).await
    }

    /// Azure's words, if it lately did not have this offering.
    pub fn shortage(&self, offering: &OfferingId) -> Option<String> {
        self.memory.lock().shortages.cause(offering, Instant::now())
    }

    /// Whoever made them.
    pub async fn all(&self) -> Result<Vec<AgentPool>, Error> {
        self.refresh().await?;
        let memory = self.memory.lock();
        Ok(memory.pools.values().map(|pool| memory.explained(pool)).collect())
    }

    /// From the list if it is there, which may be behind.
    pub async fn recall(&self, name: &str) -> Result<Option<AgentPool>, Error> {
        match self.all().await?.into_iter().find(|pool| pool.name == name) {
            Some(pool) => Ok(Some(pool)),
            None => self.read(name).await,
        }
    }

    /// Asks Azure. `None` proves that there is no such pool.
    pub async fn read(&self, name: &str) -> Result<Option<AgentPool>, Error> {
        // The list shows that the cluster exists, so that a 404 can only mean the pool.
        self.refresh().await?;
        let answer = self.arm.get(&self.url(&["agentPools", name])).await?;
        if !answer.is_not_found() {
            return Ok(Some(self.remember(answer.json()?)));
        }
        self.memory.lock().pools.remove(name);
        self.settle(name).await;
        let mut memory = self.memory.lock();
        if memory.operations.get(name).is_some_and(|operation| operation.creates.is_some()) {
            return Err(Error::Unavailable(format!("agent pool {name} does not show yet")));
        }
        memory.operations.remove(name);
        memory.failures.remove(name);
        Ok(None)
    }

    /// There must be no such pool, for this would change it.
    pub async fn create(&self, name: &str, offering: &OfferingId, body: &Value) -> Result<AgentPool, Error> {
        let names_release = body["properties"]["osSKU"].as_str().is_some_and(|sku| sku.starts_with("Ubuntu2"));
        let version = if names_release { UBUNTU_RELEASE_VERSION } else { API_VERSION };
        let answer = self.arm.send(Method::Put, &self.url_in(version, &["agentPools", name]), Some(body)).await;
        if let Some(fault) = answer.as_ref().ok().filter(|it| it.is_declined()).and_then(Answer::fault) {
            if fault.shortage().is_none() {
                return Err(fault.into());
            }
            let cause = self.memory.lock().shortages.note(offering, &fault, Instant::now(), shortages::AFTER_REFUSAL);
            return Err(Error::InsufficientCapacity(cause));
        }
        // The pool may exist all the same, and the next list must show it.
        let (pool, answer) = answer.and_then(|it| Ok((it.json()?, it))).inspect_err(|_| self.forget_list())?;
        self.track(name, Operation::begun_by(&answer, Some(offering.clone())));
        Ok(self.remember(pool))
    }

    pub async fn delete(&self, mut pool: AgentPool) -> Result<(), Error> {
        let answer = self.arm.send(Method::Delete, &self.url(&["agentPools", &pool.name]), None).await?;
        if !answer.is_not_found() {
            answer.succeeded()?;
        }
        self.track(&pool.name, Operation::begun_by(&answer, None));
        pool.mark_deleting();
        self.remember(pool);
        Ok(())
    }

    pub fn forget_list(&self) {
        self.memory.lock().listed.take_if(|(_, outcome)| outcome.is_ok());
    }

    /// An old list never stands in for one that cannot be had.
    async fn refresh(&self) -> Result<(), Error> {
        let _turn = self.turn.lock().await;
        if let Some(outcome) = self.memory.lock().recent_outcome(self.pace) {
            return outcome;
        }
        let outcome = self.arm.list::<AgentPool>(self.url(&["agentPools"])).await.map(|pools| {
            let Memory { pools: held, failures, .. } = &mut *self.memory.lock();
            *held = pools.into_iter().map(|pool| (pool.name.clone(), pool)).collect();
            failures.retain(|name, _| held.contains_key(name));
        });
        let at_rest = self.memory.lock().operations_at_rest();
        for name in at_rest.iter().filter(|_| outcome.is_ok()) {
            self.settle(name).await;
        }
        self.memory.lock().listed = Some((Instant::now(), outcome.clone()));
        outcome
    }

    /// Reads the pool's operation, if there is one and it is time.
    async fn settle(&self, name: &str) {
        let Some(mut operation) = self.memory.lock().operations.get(name).cloned() else { return };
        let outcome = operation.poll(&self.arm).await;
        let mut memory = self.memory.lock();
        let Some(held) = memory.operations.get_mut(name).filter(|held| held.url == operation.url) else { return };
        match outcome {
            Outcome::Running => *held = operation,
            Outcome::Ended(fault) => {
                memory.operations.remove(name);
                if let Some(fault) = fault {
                    memory.note_failure(name, operation.creates.as_ref(), &fault);
                }
            }
        }
    }

    fn track(&self, name: &str, operation: Option<Operation>) {
        let operations = &mut self.memory.lock().operations;
        operations.remove(name);
        operations.extend(operation.map(|operation| (name.into(), operation)));
    }

    fn remember(&self, pool: AgentPool) -> AgentPool {
        let mut memory = self.memory.lock();
        let explained = memory.explained(&pool);
        memory.pools.insert(pool.name.clone(), pool);
        explained
    }

    fn url(&self, below: &[&str]) -> Url {
        self.url_in(API_VERSION, below)
    }

    fn url_in(&self, version: &str, below: &[&str]) -> Url {
        self.arm.url(self.cluster.iter().map(String::as_str).chain(below.iter().copied()), version)
    }
}

impl Memory {
    fn recent_outcome(&self, pace: Duration) -> Option<Result<(), Error>> {
        let (at, outcome) = self.listed.as_ref()?;
        let is_idle = outcome.is_ok() && self.operations.is_empty() && !self.pools.values().any(AgentPool::is_changing);
        (at.elapsed() < if is_idle { pace * IDLE_FACTOR } else { pace }).then(|| outcome.clone())
    }

    /// The names of pools that have an operation and are not being created or deleted.
    fn operations_at_rest(&self) -> Vec<Name> {
        self.operations
            .keys()
            .filter(|name| !self.pools.get(*name).is_some_and(AgentPool::is_changing))
            .cloned()
            .collect()
    }

    /// Until its creation is known to have ended, a pool is taken to be in it: Azure's reason is worth the wait.
    fn explained(&self, pool: &AgentPool) -> AgentPool {
        let mut pool = pool.clone();
        pool.failure = self.failures.get(&pool.name).cloned();
        pool.is_awaited = self.operations.get(&pool.name).is_some_and(|operation| operation.creates.is_some());
        pool
    }

    fn note_failure(&mut self, name: &str, creates: Option<&OfferingId>, fault: &Fault) {
        let Some(offering) = creates else { return warn!("Azure failed to delete agent pool {name}: {fault}") };
        warn!("Azure failed to create agent pool {name}, {offering}: {fault}");
        let message = self.shortages.note(offering, fault, Instant::now(), shortages::AFTER_FAILURE);
        self.failures.insert(name.into(), Failure { message, is_shortage: fault.shortage().is_some() });
    }
}
