//! How far the Store can be trusted: which watches are up to date.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Kind, WatchState};
use crate::api;
use crate::model::Generation;

#[derive(Clone, Debug, Default)]
pub struct Watches {
    states: BTreeMap<Kind, WatchState>,
    /// Whether all watches have ever been up to date at once.
    pub have_been_current: bool,
    /// Since when some watch has been behind.
    behind_since: Option<Timestamp>,
    /// A kind of claim that the API server does not serve, although it is in use. Without those claims, Tenon would
    /// take their instances for garbage and their share of the limits for free.
    pub(super) missing_claim_kind: Option<Generation>,
}

impl Watches {
    pub fn are_current(&self) -> bool {
        !self.states.is_empty() && self.behind().next().is_none()
    }

    /// Whether all watches are up to date, or were no longer ago than this.
    pub fn were_current_within(&self, time: SignedDuration, now: Timestamp) -> bool {
        self.have_been_current && self.behind_since.is_none_or(|since| now.duration_since(since) < time)
    }

    pub fn behind(&self) -> impl Iterator<Item = Kind> {
        self.states.iter().filter(|(_, state)| **state == WatchState::Behind).map(|(kind, _)| *kind)
    }

    pub fn is_unlisted(&self, kind: Kind) -> bool {
        self.states.get(&kind) == Some(&WatchState::Unlisted)
    }

    /// Whether a kind of claim that is in use is not served.
    pub fn lack_claims(&self) -> bool {
        self.missing_claim_kind.is_some()
    }

    pub fn why_claims_are_in_doubt(&self) -> Option<String> {
        let kind = api::claim::resource(self.missing_claim_kind?);
        Some(format!(
            "the API server does not serve {} of {}, although nodes belong to them",
            kind.plural, kind.api_version
        ))
    }

    pub(super) fn set(&mut self, kind: Kind, state: WatchState, now: Timestamp) {
        self.states.insert(kind, state);
        self.behind_since = self.behind_since.or(Some(now)).filter(|_| !self.are_current());
        self.have_been_current |= self.are_current();
    }
}
