//! A kind of claim that the API server does not serve. Either it was never installed, or its claims cannot be seen.

use std::collections::BTreeSet;

use super::Cluster;
use crate::api;
use crate::model::Generation;

#[derive(Clone, Debug, Default)]
pub(super) struct ClaimKinds {
    pub unserved: BTreeSet<Generation>,
    /// An unserved kind that is in use. Without its claims, Tenon would take their instances for garbage and their
    /// share of the limits for free.
    missing: Option<Generation>,
}

impl Cluster {
    /// Whether claims of this kind were seen and not seen to go, or a node names one as its owner.
    pub fn uses_claim_kind(&self, generation: Generation) -> bool {
        self.claims().any(|claim| claim.id.generation == generation && !claim.uid.is_empty())
            || self.nodes().any(|node| node.claim_generation == Some(generation))
    }

    /// To be called when a watch has listed its kind, or has found it unserved again.
    pub(super) fn look_for_missing_claim_kind(&mut self) {
        self.claim_kinds.missing = self.claim_kinds.unserved.iter().copied().find(|it| self.uses_claim_kind(*it));
    }

    pub(super) fn misses_claim_kind(&self) -> bool {
        self.claim_kinds.missing.is_some()
    }

    pub fn why_claims_are_in_doubt(&self) -> Option<String> {
        let kind = api::claim::resource(self.claim_kinds.missing?);
        Some(format!(
            "the API server does not serve {} of {}, although nodes belong to them",
            kind.plural, kind.api_version
        ))
    }
}
