//! Where machines come from: the [`Provider`] trait, and a folder per provider.

pub mod aks;
pub mod aws;
pub mod cache;
pub mod class_edit;
pub mod cluster_api;
mod connection;
pub mod http;
pub mod kubelet;
mod node_classes;
mod nvidia;
pub mod objects;

use async_trait::async_trait;

use crate::api::report::Check;
use crate::model::{
    Annotations, Catalog, ClassRef, Instance, Labels, Name, OfferingId, Pool, Resources, Settings, Taint,
};

/// One cluster's view of a cloud. Instances of other clusters never show through it.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Whether the class is of a kind that this provider reads. Pools and claims of any other are left alone.
    fn serves(&self, class: &ClassRef) -> bool;

    /// Narrows a pool that has just been read by what this cloud assumes unless told otherwise.
    fn add_defaults(&self, _pool: &mut Pool) {}

    /// For a cloud that does not tell provider IDs: the label on which a node carries the ID of its instance.
    fn instance_label(&self) -> Option<&str> {
        None
    }

    /// Everything that can be launched with these settings.
    async fn catalog(&self, settings: &Settings) -> Result<Catalog, Error>;

    /// The same token gives the same instance for as long as that exists. Does not wait for it: one that turns out
    /// not to be had shows as failed later.
    async fn launch(&self, request: &LaunchRequest) -> Result<Instance, Error>;

    /// All pages, or an error. An instance that is missing here may still exist.
    async fn list(&self) -> Result<Vec<Instance>, Error>;

    /// `None` proves that the instance is gone.
    async fn get(&self, id: &str) -> Result<Option<Instance>, Error>;

    /// Starts the deletion, and succeeds if the instance is gone already. To be repeated unless it shows as terminating.
    async fn delete(&self, id: &str) -> Result<(), Error>;

    /// Checks, without changing anything, that the launch would be allowed and its instance could be deleted. Returns
    /// what the operator should know besides, such as what could not be checked.
    async fn dry_run(&self, _request: &LaunchRequest) -> Result<Vec<String>, Error> {
        Ok(vec!["the provider has no dry run, so the right to launch is not checked".to_owned()])
    }

    /// What `tenon doctor` says of the provider's own set-up. An observer does not act, and needs fewer rights.
    async fn checks(&self, _acts: bool) -> Vec<Check> {
        Vec::new()
    }

    /// Ends when the provider has learned something urgent that the next list will show, such as an interruption.
    async fn news(&self) {
        std::future::pending().await
    }

    /// The provider's own chores, which one replica does at a time. Never ends, and is dropped with the leadership.
    async fn lead(&self) {
        std::future::pending().await
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchRequest {
    /// The claim's UID.
    pub token: Name,
    pub claim: Name,
    pub settings: Settings,
    pub annotations: Annotations,
    /// The node registers with these labels and taints.
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// These are lifted later. A provider whose taints cannot be lifted leaves them out, and registration adds them.
    pub startup_taints: Vec<Taint>,
    pub resources: Resources,
    /// Best first.
    pub candidates: Vec<OfferingId>,
}

impl LaunchRequest {
    pub fn all_taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter().chain(&self.startup_taints)
    }
}

/// Sorted by what the caller should do next.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No instance exists and no candidate can be had: avoid them for a while and plan again.
    #[error("insufficient capacity: {0}")]
    InsufficientCapacity(String),
    /// The call may or may not have taken effect: repeat it later.
    #[error("the provider is unavailable: {0}")]
    Unavailable(String),
    /// The provider throttles, or is about to show what an earlier call did: repeat the call, and be patient.
    #[error("the provider is busy: {0}")]
    Busy(String),
    /// The provider will not do this as asked: tell the user.
    #[error("the provider refused: {0}")]
    Refused(String),
}

impl Error {
    /// Whether the same call may work later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Busy(_))
    }
}

fn refusal(error: anyhow::Error) -> Error {
    Error::Refused(format!("{error:#}"))
}
