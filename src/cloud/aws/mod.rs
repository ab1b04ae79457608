//! The EC2 provider of `docs/aws.md`.
//!
//! `sdk` makes the calls and `provider` orders them. They need the feature `aws`; the rest is plain logic and does not.

pub mod catalog;
pub mod defaults;
pub mod drift;
mod extra_costs;
pub mod fault;
pub mod fleet;
pub mod images;
pub mod instances;
pub mod interruption;
pub mod keys;
pub mod machine_type;
pub mod prices;
#[cfg(feature = "aws")]
mod provider;
pub mod reservations;
#[cfg(feature = "aws")]
mod sdk;
pub mod table;
pub mod template;
pub mod user_data;

#[cfg(feature = "aws")]
pub use self::{provider::AwsProvider, sdk::Sdk};
use crate::model::Name;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub cluster: Name,
    /// Of a cluster that EKS does not manage.
    pub endpoint: Option<String>,
    pub interruption_queue: Option<String>,
    /// For node templates that name none.
    pub default_instance_profile: Option<String>,
    /// How many of each instance's interfaces give no addresses to pods.
    pub reserved_enis: u8,
}
