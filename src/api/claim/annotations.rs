//! What a claim keeps in annotations. A value that cannot be read counts as absent, so the claim itself is never lost.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::{keys, meta};
use crate::model::{Annotations, Claim, Name, OfferingId, ReservedPods, Stall};

/// Change this whenever a pool's fingerprint is computed differently. One of another version is no drift.
const FINGERPRINT_VERSION: &str = "v1-";

#[derive(Serialize, Deserialize)]
struct StoredReservations {
    since: Timestamp,
    /// By shape key.
    pods: BTreeMap<String, u32>,
}

/// Instance type, zone and capacity type.
type StoredCandidate = (Name, Name, Name);

pub fn read(mut annotations: Annotations, claim: &mut Claim) {
    let mut take = |key| annotations.remove(key).unwrap_or_default();
    claim.reservations = serde_json::from_str(&take(keys::RESERVATIONS)).ok().map(|stored: StoredReservations| {
        let targets = stored.pods.into_iter().filter_map(|(key, count)| Some((key.parse().ok()?, count)));
        ReservedPods { since: stored.since, targets: targets.collect() }
    });
    let candidates: Vec<StoredCandidate> = serde_json::from_str(&take(keys::CANDIDATES)).unwrap_or_default();
    let offering = |(instance_type, zone, capacity_type)| OfferingId { instance_type, zone, capacity_type };
    claim.candidates = candidates.into_iter().map(offering).collect();
    claim.instance_id = meta::non_empty(Some(&take(keys::INSTANCE_ID)));
    claim.drain_deadline = take(keys::TERMINATION_TIMESTAMP).parse().ok();
    claim.draining_since = take(keys::DRAINING_SINCE).parse().ok();
    let stall = take(keys::DRAIN_STALL);
    claim.stall = [Stall::Slow, Stall::Stuck].into_iter().find(|it| stall_name(*it) == stall);
    claim.template.settings.provider = serde_json::from_str(&take(keys::INLINE_PROVIDER)).ok();
    claim.template.fingerprint =
        take(keys::FINGERPRINT).strip_prefix(FINGERPRINT_VERSION).and_then(|hex| u64::from_str_radix(hex, 16).ok());
    claim.template.annotations = annotations;
}

pub fn write(claim: &Claim) -> Annotations {
    let reservations = claim.reservations.as_ref().map(|ReservedPods { since, targets }| {
        let pods = targets.iter().map(|(key, count)| (key.to_string(), *count)).collect();
        json!(StoredReservations { since: *since, pods }).to_string()
    });
    let candidates: Vec<_> =
        claim.candidates.iter().map(|id| (&id.instance_type, &id.zone, &id.capacity_type)).collect();
    let bookkeeping = [
        (keys::RESERVATIONS, reservations),
        (keys::CANDIDATES, (!candidates.is_empty()).then(|| json!(candidates).to_string())),
        (keys::INSTANCE_ID, claim.instance_id.as_ref().map(Name::to_string)),
        (keys::TERMINATION_TIMESTAMP, claim.drain_deadline.map(|deadline| deadline.to_string())),
        (keys::DRAINING_SINCE, claim.draining_since.map(|since| since.to_string())),
        (keys::DRAIN_STALL, claim.stall.map(|stall| stall_name(stall).to_owned())),
        (keys::INLINE_PROVIDER, claim.template.settings.provider.as_ref().map(ToString::to_string)),
        (keys::FINGERPRINT, claim.template.fingerprint.map(|hash| format!("{FINGERPRINT_VERSION}{hash:016x}"))),
    ];
    let mut annotations = claim.template.annotations.clone();
    for (key, value) in bookkeeping {
        // A pool's annotation of the same name must not pass for Tenon's record.
        annotations.remove(key);
        annotations.extend(value.map(|value| (key.to_owned(), value)));
    }
    annotations
}

fn stall_name(stall: Stall) -> &'static str {
    match stall {
        Stall::Slow => "Slow",
        Stall::Stuck => "Stuck",
    }
}
