//! Launches that went wrong lately, and what to avoid because of them: always the least that the evidence blames.

mod failures;
mod fallbacks;
mod suspects;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;

use self::failures::{Failures, USELESS};
use self::fallbacks::Fallbacks;
use self::suspects::shared_labels;
pub use self::suspects::{Mishap, Suspect, Suspects};
use crate::model::timing::{OFFERING_UNAVAILABLE_FOR, ONE_OUTAGE};
use crate::model::{
    Claim, ClaimId, CopyOnWrite, Labels, Launch, Name, OfferingId, PoolId, ShapeKey, Shortages, UnavailableOfferings,
    keys,
};
use crate::store::Store;

const REGISTRATIONS_KEPT: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct LaunchBackoff {
    pub suspects: CopyOnWrite<Suspects>,
    /// Pods that the scheduler would not put on the working nodes that were launched for them.
    pub unused_by: Pauses<ShapeKey>,
    /// Pools whose new node brought no volume of a storage class that makes none itself.
    pub without_volumes: Pauses<(PoolId, Name)>,
    unavailable: CopyOnWrite<UnavailableOfferings>,
    fallbacks: CopyOnWrite<Fallbacks>,
    /// For each pool: when its latest dead node turned unready, and in which zone.
    latest_deaths: BTreeMap<PoolId, (Timestamp, Name)>,
    /// Whether each of a pool's latest claims registered in time, newest first.
    registrations: BTreeMap<PoolId, Vec<bool>>,
}

/// Things for which a node has been launched in vain.
#[derive(Clone, Debug, Default)]
pub struct Pauses<K>(BTreeMap<K, Failures>);

impl<K: Ord> Pauses<K> {
    pub fn is_paused(&self, key: &K, now: Timestamp) -> bool {
        self.0.get(key).is_some_and(|failures| failures.is_paused(now))
    }

    pub fn has_failed_lately(&self, key: &K, now: Timestamp) -> bool {
        self.0.get(key).is_some_and(|failures| !failures.is_forgotten(USELESS, now))
    }

    pub(super) fn add(&mut self, key: K, claim: &Claim, now: Timestamp) {
        self.0.retain(|_, failures| !failures.is_forgotten(USELESS, now));
        self.0.entry(key).or_default().add(USELESS, claim.created_at, now);
    }
}

impl LaunchBackoff {
    pub fn unavailable_offerings(&self, now: Timestamp) -> Shortages {
        self.unavailable.current(now).map(|(offering, cause)| (offering.clone(), cause.clone())).collect()
    }

    /// `None` if this leader has seen no claim of the pool register, and no edit of the pool.
    pub fn registrations(&self, pool: &PoolId) -> Option<&[bool]> {
        self.registrations.get(pool).map(Vec::as_slice)
    }

    pub(super) fn avoid(&mut self, offerings: &[OfferingId], cause: &str, now: Timestamp) {
        let cause = Name::from(cause);
        self.unavailable.drop_expired(now);
        for offering in offerings {
            self.unavailable.mark(offering.clone(), cause.clone(), now + OFFERING_UNAVAILABLE_FOR);
        }
    }

    /// These offerings have given the claim no working node.
    pub(super) fn note_failure(
        &mut self,
        store: &Store,
        claim: &Claim,
        (mishap, offerings): (Mishap, &[OfferingId]),
        cause: &str,
        now: Timestamp,
    ) {
        if mishap == Mishap::Shortage {
            self.avoid(offerings, cause, now);
        }
        let catalog = store.catalogs.of_claim(claim, &store.pools);
        let first = catalog.zip(offerings.first()).and_then(|(catalog, id)| catalog.find(id));
        // An offering with a count is cheap because it is paid for, and stays full for longer than pods should wait.
        if let Some((_, first)) = first.filter(|(_, offering)| offering.count.is_none()) {
            self.fallbacks.note(claim, offerings, first.price, now);
        }
        self.suspects.blame(store, claim, mishap, shared_labels(store, claim, offerings), cause, now);
    }

    /// If the launch is far dearer than the one that its pods have just missed, has that one tried again soon, and
    /// returns why the pods wait.
    pub(super) fn hold_back(&mut self, launch: &Launch, now: Timestamp) -> Option<String> {
        let missed = self.fallbacks.awaited(launch, now)?;
        missed.offerings.iter().for_each(|it| self.unavailable.shorten(it, missed.last_at + fallbacks::RETRY));
        let (cheap, dear) = (missed.offerings.first()?, launch.candidates.first()?);
        Some(format!(
            "it waits up to {:#} for {cheap} at {}, which could not be launched, before it gets {dear} at {}",
            fallbacks::WAIT,
            missed.price,
            launch.price
        ))
    }

    pub(super) fn note_registration(&mut self, claim: &Claim, was_in_time: bool) {
        let Some(pool) = &claim.pool else { return };
        let latest = self.registrations.entry(pool.clone()).or_default();
        latest.truncate(REGISTRATIONS_KEPT - 1);
        latest.insert(0, was_in_time);
    }

    pub(super) fn note_progress(&mut self, old: &Claim, new: &Claim) {
        if !old.status.registered.is_done() && new.status.registered.is_done() {
            self.note_registration(new, true);
        }
        if !old.status.initialized.is_done() && new.status.initialized.is_done() {
            self.suspects.note_initialized(new);
        }
    }

    /// Backs off if the nodes that were launched since the pool's last death are dying too: from the zone if it is
    /// the same one again, and otherwise from the pool. A death among many good launches is no outage.
    pub(super) fn note_death(&mut self, store: &Store, id: &ClaimId, now: Timestamp) {
        let Some(claim) = store.fleet.claim(id).filter(|claim| claim.deleted_at.is_none()) else { return };
        let Some((pool, since)) = claim.pool.as_ref().zip(store.unready.since(id)) else { return };
        if self.latest_deaths.get(pool).is_some_and(|(last, _)| *last >= since) {
            return;
        }
        let Some((last, last_zone)) = self.latest_deaths.insert(pool.clone(), (since, zone(claim))) else { return };
        if claim.created_at < last || since.duration_since(last) > ONE_OUTAGE {
            return;
        }
        let suspect = Some(last_zone).filter(|it| *it == zone(claim));
        let launched_since = store.fleet.claims_of(pool).filter(|other| {
            other.created_at >= last
                && other.status.initialized.is_done()
                && suspect.as_ref().is_none_or(|it| *it == zone(other))
        });
        if are_half_unready(store, launched_since) {
            let labels = Labels::from_iter(suspect.map(|zone| (keys::ZONE.into(), zone)));
            let cause = "the nodes that replaced dead ones have died too";
            self.suspects.blame(store, claim, Mishap::UselessNode, labels, cause, now);
        }
    }

    /// The pool has been edited, which may have mended whatever was wrong.
    pub(super) fn reset(&mut self, pool: &PoolId) {
        self.suspects.forget(pool);
        self.without_volumes.0.retain(|(of, _), _| of != pool);
        self.registrations.insert(pool.clone(), Vec::new());
    }

    /// The zones that launches try last: those with a dud, and those where at least half of Tenon's initialized nodes
    /// are unready.
    pub(super) fn failing_zones(&self, store: &Store, now: Timestamp) -> BTreeSet<Name> {
        let claims = store.fleet.claims().take_while(|_| !store.unready.is_empty());
        let by_zone = claims.filter(|claim| claim.status.initialized.is_done()).into_group_map_by(|claim| zone(claim));
        let failing = by_zone.into_iter().filter(|(_, claims)| are_half_unready(store, claims.iter().copied()));
        failing.map(|(zone, _)| zone).chain(self.suspects.zones_with_duds(now).cloned()).collect()
    }
}

fn zone(claim: &Claim) -> Name {
    claim.template.labels.get(keys::ZONE).cloned().unwrap_or_default()
}

fn are_half_unready<'a>(store: &Store, claims: impl Iterator<Item = &'a Arc<Claim>>) -> bool {
    claims.map(|claim| if store.unready.since(&claim.id).is_some() { 1 } else { -1 }).sum::<i64>() >= 0
}
