//! What a claim keeps in annotations. A value that cannot be read counts as absent, so the claim itself is never lost.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::{keys, meta};
use crate::model::{self, Annotations, Claim, Name, OfferingId, ReservedPods, Stall};

/// Change this whenever a pool's fingerprint is computed differently. One of another version is no drift.
const FINGERPRINT_VERSION: &str = "v1-";

#[derive(Serialize, Deserialize)]
struct StoredReservations {
    since: Timestamp,
    /// By shape key.
    pods: BTreeMap<String, u32>,
}

/// Instance type, zone, capacity type, and the capacity reservation if there is one.
#[derive(Serialize, Deserialize)]
struct StoredCandidate(Name, Name, Name, #[serde(default, skip_serializing_if = "Option::is_none")] Option<Name>);

pub fn read(mut annotations: Annotations, claim: &mut Claim) {
    let mut take = |key| annotations.remove(key).unwrap_or_default();
    claim.reservations = serde_json::from_str(&take(keys::RESERVATIONS)).ok().map(|stored: StoredReservations| {
        let targets = stored.pods.into_iter().filter_map(|(key, count)| Some((key.parse().ok()?, count)));
        ReservedPods { since: stored.since, targets: targets.collect() }
    });
    let candidates: Vec<StoredCandidate> = serde_json::from_str(&take(keys::CANDIDATES)).unwrap_or_default();
    let offering = |StoredCandidate(instance_type, zone, capacity_type, reservation)| OfferingId {
        instance_type,
        zone,
        capacity_type,
        reservation,
    };
    claim.candidates = candidates.into_iter().map(offering).collect();
    claim.instance_id = meta::non_empty(Some(&take(keys::INSTANCE_ID)));
    // A claim that Karpenter launched has only the label.
    let by_label = claim.template.labels.get(model::keys::CAPACITY_RESERVATION[0]).cloned();
    claim.capacity_reservation = meta::non_empty(Some(&take(keys::CAPACITY_RESERVATION)))
        .or(by_label.filter(|_| claim.status.launched.is_done()));
    claim.class_revision = meta::non_empty(Some(&take(keys::CLASS_REVISION)));
    claim.terminates_first = take(keys::TERMINATE_FIRST) == "true";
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
    let stored = |id: OfferingId| StoredCandidate(id.instance_type, id.zone, id.capacity_type, id.reservation);
    let candidates: Vec<_> = claim.candidates.iter().cloned().map(stored).collect();
    let bookkeeping = [
        (keys::RESERVATIONS, reservations),
        (keys::CANDIDATES, (!candidates.is_empty()).then(|| json!(candidates).to_string())),
        (keys::INSTANCE_ID, claim.instance_id.as_ref().map(Name::to_string)),
        (keys::CAPACITY_RESERVATION, claim.capacity_reservation.as_ref().map(Name::to_string)),
        (keys::CLASS_REVISION, claim.class_revision.as_ref().map(Name::to_string)),
        (keys::TERMINATE_FIRST, claim.terminates_first.then(|| "true".to_owned())),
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
