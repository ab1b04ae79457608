//! The cluster as people ask about it: status, explanations and checks.

mod assets;
mod checks;
mod nodes;
mod pods;
mod status;

use super::Cluster;
use crate::api::report::Role;

impl Cluster {
    pub fn role(&self) -> Role {
        if self.observes {
            Role::Observer
        } else if self.is_leading() {
            Role::Leader
        } else {
            Role::Standby
        }
    }

    /// Why this replica decides nothing at present.
    fn standstill(&self) -> Option<String> {
        if !self.watches_are_current() {
            Some("Tenon cannot watch the cluster at present, so it launches and removes nothing".to_owned())
        } else if let Some(doubt) = self.why_claims_are_in_doubt() {
            Some(format!("{doubt}, so Tenon launches and removes nothing"))
        } else if self.observes {
            None
        } else if let Some(rival) = self.rival() {
            Some(format!("{rival}, so Tenon launches and removes nothing"))
        } else {
            (!self.is_leading()).then(|| "this replica does not lead, so it does not know the plan".to_owned())
        }
    }
}
