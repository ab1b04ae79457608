//! The AKS provider of `docs/aks.md`: each instance is an agent pool of one machine, and its ID is the pool's name.
//!
//! `transport` makes the calls, `pools` and `range` keep their answers, `classes` reads the cluster, and `provider`
//! orders them. The rest is plain logic.

mod blueprint;
mod catalog;
mod classes;
mod fault;
mod identity;
mod keys;
mod name;
mod operation;
mod permissions;
mod pool;
mod pools;
mod prices;
mod provider;
mod range;
mod shortages;
mod sizes;
mod transport;

use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;

pub(super) use self::classes::fingerprint as class_fingerprint;
pub use self::identity::{Identity, Proof};
pub use self::provider::{AksProvider, serves};
pub use self::sizes::Sizes;
use crate::model::Name;

#[derive(Clone, Debug)]
pub struct Config {
    /// Marks the agent pools that are this Kubernetes cluster's, in case the next three name another.
    pub cluster: Name,
    pub subscription: String,
    pub resource_group: String,
    pub managed_cluster: String,
    pub identity: Identity,
    /// Azure Resource Manager.
    pub endpoint: Url,
    pub prices_url: Url,
    /// Holds the authorities to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// In place of what Azure says of sizes and prices.
    pub sizes: Option<Sizes>,
    /// How often the agent pools are read while one is being created or deleted.
    pub pace: Duration,
}
