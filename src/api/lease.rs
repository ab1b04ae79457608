//! The Leases that Tenon keeps or reads.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, keys, meta};
use crate::model::Name;

pub const LEADER: &str = "tenon-leader";
/// On this one, replicas tell each other when each scheduler last called, and how to reach the leader.
pub const STEERING: &str = "tenon-steering";
/// The bundled kube-scheduler's. Pods know that scheduler by the same name.
pub const SCHEDULER: &str = "tenon-scheduler";
pub const KARPENTER: &str = "karpenter-leader-election";
/// Where Karpenter is usually installed. A Lease there counts without a check of who may have written it.
pub const KARPENTER_NAMESPACES: [&str; 2] = ["kube-system", "karpenter"];

/// How far the holder's clock may be behind this one.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// What the replicas have told one another on the steering Lease.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Steering {
    /// When each scheduler last called any replica's extender.
    pub extender_calls: BTreeMap<Name, Timestamp>,
    /// The replica that last led. It may have stopped since.
    pub leader: Option<Leader>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Leader {
    /// The address and port of its HTTPS server.
    pub address: String,
    /// The fingerprint of that server's certificate.
    pub certificate: String,
    pub steered_by: SteeredBy,
}

/// How Tenon gets the default scheduler's pods onto the nodes that it has planned for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SteeredBy {
    Extender,
    /// The binder and the binding webhook.
    Binding,
    /// It does not, and plans leave slack instead.
    Slack,
    /// No pod has been scheduled yet that would show it.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Steering {
    pub fn read(lease: &Lease) -> Result<Self, Error> {
        let extender_calls = annotation(lease, keys::EXTENDER_CALLS)?.unwrap_or_default();
        Ok(Self { extender_calls, leader: annotation(lease, keys::LEADER)? })
    }
}

fn annotation<T: DeserializeOwned>(lease: &Lease, key: &str) -> Result<Option<T>, Error> {
    let parsed = meta::annotation(&lease.metadata, key).map(serde_json::from_str);
    parsed.transpose().map_err(|error| Error::new(key, error))
}

/// Until when its holder counts as running, for a Lease that has just been read. `None` if it has no such holder.
pub fn live_until(lease: &Lease, now: Timestamp) -> Option<Timestamp> {
    let spec = lease.spec.as_ref()?;
    spec.holder_identity.as_ref().filter(|holder| !holder.is_empty())?;
    renewed(lease)?;
    let until =
        renewed_by(lease, now).checked_add(SignedDuration::from_secs(spec.lease_duration_seconds?.into())).ok()?;
    (until > now).then_some(until)
}

/// By the holder's clock. client-go also sets this time when it releases a Lease.
pub fn renewed(lease: &Lease) -> Option<Timestamp> {
    Some(lease.spec.as_ref()?.renew_time.as_ref()?.0)
}

/// The latest time by this clock at which the Lease can have been renewed or released.
pub fn renewed_by(lease: &Lease, now: Timestamp) -> Timestamp {
    renewed(lease).and_then(|at| at.checked_add(CLOCK_SKEW).ok()).map_or(now, |latest| latest.min(now))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_counts_while_it_is_held_and_fresh() {
        let now = Timestamp::from_second(1_000_000).unwrap();
        let cases = [("a", 0, Some(15)), ("a", -30, Some(15)), ("a", 3600, Some(15)), ("a", -76, None), ("", 0, None)];
        for (holder, renewed, live_for) in cases {
            let renewed = format!("{:.6}", now + SignedDuration::from_secs(renewed));
            let spec = json!({"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 15});
            let lease = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
            let found = live_until(&lease, now).map(|until| until.duration_since(now).as_secs());
            assert_eq!(found, live_for, "{holder:?} at {renewed}");
        }
    }
}
