//! A machine, as its provider sees it.

use jiff::Timestamp;

use super::{Claim, Name, OfferingId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance {
    pub id: Name,
    /// What its Node has in `spec.providerID`. May be unknown while the instance is pending, and always is to a
    /// provider whose nodes are found by a label.
    pub provider_id: Option<Name>,
    pub state: InstanceState,
    pub launched_at: Timestamp,
    /// The UID of the claim that it was launched for. Empty if Tenon did not launch it.
    pub token: Name,
    /// That claim's name.
    pub claim: Name,
    pub offering: OfferingId,
    /// The image that it booted from, if the provider says.
    pub image: Option<Name>,
    /// For an instance that does not record what it was launched from: a hash of its node class as that is now. Its
    /// claim stores the first one and drifts when another comes, so a provider must never compute it differently.
    pub class_revision: Option<Name>,
    /// Why the provider wants it replaced.
    pub drifted: Option<String>,
    /// Why it has failed, if the provider says.
    pub failure: Option<Failure>,
    /// It has no token, and is garbage all the same once no claim has the name in `claim`: its maker would collect it.
    pub inherited: bool,
}

impl Instance {
    /// One that has no token goes by the claim's name.
    pub fn is_for(&self, claim: &Claim) -> bool {
        if self.token.is_empty() { self.claim == claim.id.name } else { self.token == claim.uid }
    }

    /// For one that is not viable: unless the provider names another cause, its offering would fail others too.
    pub fn may_show_shortage(&self) -> bool {
        self.failure.as_ref().is_none_or(|failure| failure.is_shortage)
    }

    /// What is wrong with an instance that is not viable, as said of its claim.
    pub fn trouble(&self) -> String {
        match (self.state, &self.failure) {
            (InstanceState::Interrupted, _) => "the provider is taking its instance back".to_owned(),
            (InstanceState::Terminating, _) => "its instance is being terminated".to_owned(),
            (_, Some(failure)) => format!("its instance failed: {}", failure.message),
            (_, None) => "its instance failed".to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// In the provider's words.
    pub message: String,
    /// There was no machine or no quota for its offering.
    pub is_shortage: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstanceState {
    #[default]
    Pending,
    Running,
    /// It will never work: delete it and plan again.
    Failed,
    /// The provider is about to take it back: drain it now.
    Interrupted,
    Terminating,
}

impl InstanceState {
    pub fn is_viable(self) -> bool {
        matches!(self, Self::Pending | Self::Running)
    }
}
