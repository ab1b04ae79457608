//! The cluster as people ask about it: status, explanations, costs, checks, advice and metrics. All are made from a copy.

mod advice;
mod assets;
mod checks;
mod drains;
mod edits;
mod fresh_plan;
pub mod history;
mod journal;
mod metrics;
mod nodes;
mod past;
mod pods;
mod pools;
pub mod preflight;
mod spending;
mod status;

pub use self::advice::{Observation, observe};
pub use self::assets::cost_by_pool;
pub use self::checks::checks;
pub use self::edits::{new_drift, warning as edit_warning};
pub use self::fresh_plan::fresh_plan;
pub use self::journal::Journal;
pub use self::metrics::{Metrics, Scrape, Sources};
pub use self::nodes::explain_node;
pub use self::past::{explain_gone_node, why_evicted};
pub use self::pods::explain_pod;
pub use self::pools::explain_pool;
pub use self::spending::spending;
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
