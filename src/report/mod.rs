//! The cluster as people ask about it: status, explanations, checks, advice and metrics. All are made from a copy.

mod advice;
mod assets;
mod checks;
mod journal;
mod metrics;
mod nodes;
mod pods;
pub mod preflight;
mod readings;
mod status;

pub use self::advice::{Observation, observe};
pub use self::assets::total_cost;
pub use self::checks::checks;
pub use self::journal::Journal;
pub use self::metrics::{Metrics, Scrape};
pub use self::nodes::explain_node;
pub use self::pods::explain_pod;
pub use self::status::status;
use crate::api::report::Role;
use crate::cluster::ClusterCopy;
use crate::decide::View;

pub fn role(cluster: &ClusterCopy) -> Role {
    if cluster.view.config.observes {
        Role::Observer
    } else if cluster.is_leading {
        Role::Leader
    } else {
        Role::Standby
    }
}

/// Why this replica decides nothing at present.
fn why_standing_by(ClusterCopy { view: View { config, store, .. }, is_leading, .. }: &ClusterCopy) -> Option<String> {
    if !store.watches.are_current() {
        Some("Tenon cannot watch the cluster at present, so it launches and removes nothing".to_owned())
    } else if let Some(doubt) = store.watches.why_claims_are_in_doubt() {
        Some(format!("{doubt}, so Tenon launches and removes nothing"))
    } else if config.observes {
        None
    } else if let Some(lease) = store.karpenter_leases.counting() {
        Some(format!("{lease}, so Tenon launches and removes nothing"))
    } else {
        (!is_leading).then(|| "this replica does not lead, so it does not know the plan".to_owned())
    }
}
