//! `karpenter.sh/v1`: NodePool and NodeClaim.

mod disruption;
mod node_claim;
mod node_pool;

pub use disruption::{Budget, Disruption, Policy, Reason};
use jiff::SignedDuration;
pub use node_claim::{NodeClaim, NodeClaimSpec};
pub use node_pool::{NodePool, NodePoolSpec, NodePoolStatus, NodeSpec, Template, TemplateMetadata};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Error, Within, duration, ensure};
use crate::model::{ClassRef, Effect, Name, Taint, TerminationPolicy};

const NEVER: &str = "Never";
const DURATION_PATTERN: &str = "^([0-9]+[hms])+$";
const DURATION_OR_NEVER_PATTERN: &str = "^(([0-9]+[hms])+|Never)$";

/// Names the provider's configuration object.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NodeClassRef {
    /// Its API group, without a version.
    #[schemars(pattern("^[^/]+$"))]
    pub group: String,
    #[schemars(length(min = 1))]
    pub kind: String,
    #[schemars(length(min = 1))]
    pub name: String,
}

impl NodeClassRef {
    fn check(&self) -> Result<(), Error> {
        for (field, value) in [("group", &self.group), ("kind", &self.kind), ("name", &self.name)] {
            ensure(!value.is_empty(), field, "must not be empty")?;
        }
        ensure(!self.group.contains('/'), "group", "must be an API group without a version")
    }
}

impl From<&NodeClassRef> for ClassRef {
    fn from(NodeClassRef { group, kind, name }: &NodeClassRef) -> Self {
        Self { group: Some(group.into()), version: None, kind: Some(kind.into()), name: name.into() }
    }
}

impl From<&ClassRef> for NodeClassRef {
    fn from(class: &ClassRef) -> Self {
        let text = |part: &Option<Name>| part.as_deref().unwrap_or_default().to_owned();
        Self { group: text(&class.group), kind: text(&class.kind), name: class.name.to_string() }
    }
}

fn default_expiry() -> String {
    "720h".to_owned()
}

fn termination(expire_after: &str, grace_period: Option<&str>) -> Result<TerminationPolicy, Error> {
    Ok(TerminationPolicy {
        expire_after: period_or_never(expire_after).within("expireAfter")?,
        grace_period: grace_period.map(period).transpose().within("terminationGracePeriod")?,
        taint: Some(Taint::new(crate::model::keys::DISRUPTED_TAINT, Effect::NoSchedule)),
        honors_legacy_marks: false,
        waits_for_protected_pods: true,
    })
}

fn period(text: &str) -> Result<SignedDuration, Error> {
    let is_part = |part: &str| part.strip_suffix(['h', 'm', 's']).is_some_and(is_number);
    let well_formed = !text.is_empty() && text.split_inclusive(char::is_alphabetic).all(is_part);
    let malformed = || Error::invalid(format!("{text:?} is not whole hours, minutes and seconds, such as 1h30m"));
    duration::parse(text).filter(|_| well_formed).ok_or_else(malformed)
}

fn period_or_never(text: &str) -> Result<Option<SignedDuration>, Error> {
    (text != NEVER).then(|| period(text)).transpose()
}

pub fn format_or_never(period: Option<SignedDuration>) -> String {
    period.map_or_else(|| NEVER.to_owned(), duration::format)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
