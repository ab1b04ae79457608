//! How far the Store can be trusted: which watches are up to date.

use std::collections::BTreeMap;

use super::{Kind, WatchState};
use crate::api;
use crate::model::Generation;

#[derive(Clone, Debug, Default)]
pub struct Watches {
    states: BTreeMap<Kind, WatchState>,
    /// Whether all watches have ever been up to date at once.
    pub have_been_current: bool,
    /// A kind of claim that the API server does not serve, although it is in use. Without those claims, Tenon would
    /// take their instances for garbage and their share of the limits for free.
    pub(super) missing_claim_kind: Option<Generation>,
}

impl Watches {
    pub fn are_current(&self) -> bool {
        !self.states.is_empty() && self.behind().next().is_none()
    }

    pub fn behind(&self) -> impl Iterator<Item = Kind> {
        self.states.iter().filter(|(_, state)| **state == WatchState::Behind).map(|(kind, _)| *kind)
    }

    pub fn is_unlisted(&self, kind: Kind) -> bool {
        self.states.get(&kind) == Some(&WatchState::Unlisted)
    }

    pub fn why_claims_are_in_doubt(&self) -> Option<String> {
        let kind = api::claim::resource(self.missing_claim_kind?);
        Some(format!(
            "the API server does not serve {} of {}, although nodes belong to them",
            kind.plural, kind.api_version
        ))
    }

    pub(super) fn set(&mut self, kind: Kind, state: WatchState) {
        self.states.insert(kind, state);
        self.have_been_current |= self.are_current();
    }
}
