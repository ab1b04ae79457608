//! The Cluster API provider of `docs/cluster-api.md`: each instance is a stand-alone Machine, and its ID is that
//! Machine's name.
//!
//! `management` makes the calls, `watch` follows the Machines, and `provider` and `checks` order the calls. The rest is
//! plain logic.

mod blueprint;
mod catalog;
mod checks;
mod deployment;
mod keys;
mod kubeadm;
mod machine;
mod management;
mod provider;
mod timeouts;
mod watch;

use jiff::SignedDuration;

pub use self::provider::ClusterApiProvider;
use crate::model::Name;

#[derive(Clone, Debug)]
pub struct Config {
    /// Marks the Machines that this installation of Tenon has made.
    pub cluster: Name,
    /// The namespace of the Cluster object, in the management cluster.
    pub namespace: String,
    /// The name of the Cluster object.
    pub cluster_object: String,
    /// A Machine that has no provider ID after this long counts as failed.
    pub provision_timeout: SignedDuration,
}
