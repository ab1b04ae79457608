//! Launches that went wrong lately: the offerings and zones to avoid, and the pools to pause so that lighter ones get
//! their turn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::model::timing::{OFFERING_UNAVAILABLE_FOR, ONE_OUTAGE, USELESS_NODE_BACKOFF};
use crate::model::{
    Backoff, Claim, ClaimId, CopyOnWrite, Name, OfferingId, PoolId, ShapeKey, Shortages, UnavailableOfferings, keys,
};
use crate::store::Store;

const FAILED_LAUNCH_BACKOFF: Backoff =
    Backoff { first: SignedDuration::from_secs(15), longest: SignedDuration::from_mins(2) };
/// A shortage is first met by trying the pool's other offerings.
const SHORTAGES_BEFORE_PAUSE: u32 = 3;
/// A failed launch this long after the last one, or after the end of a pause, starts a new count.
const FAILURE_GAP: SignedDuration = SignedDuration::from_secs(90);
const REGISTRATIONS_KEPT: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct LaunchBackoff {
    unavailable: CopyOnWrite<UnavailableOfferings>,
    failed_launches: BTreeMap<PoolId, Failures>,
    /// Pools whose nodes launched, and then helped no pod or died.
    useless_nodes: BTreeMap<PoolId, Failures>,
    /// Pods that the scheduler would not put on the working nodes that were launched for them.
    unused_by: BTreeMap<ShapeKey, Failures>,
    /// Zones in which a pool's nodes died, and the next ones too.
    dying_zones: BTreeMap<(PoolId, Name), Failures>,
    /// For each pool: when its latest dead node turned unready, and in which zone.
    latest_deaths: BTreeMap<PoolId, (Timestamp, Name)>,
    /// Whether each of a pool's latest claims registered in time, newest first.
    registrations: BTreeMap<PoolId, Vec<bool>>,
}

/// Failures of one thing, in a row.
#[derive(Clone, Debug, Default)]
struct Failures {
    count: u32,
    pauses: u32,
    last_at: Timestamp,
    paused_until: Timestamp,
    cause: String,
}

/// How one kind of failure is backed off.
#[derive(Clone, Copy)]
struct Rule {
    backoff: Backoff,
    /// The pauses start with this many failures in a row.
    pauses_from: u32,
    /// A failure this long after the last one, or after the end of its pause, is the first again.
    forgotten_after: SignedDuration,
}

const FAILURE: Rule = Rule { backoff: FAILED_LAUNCH_BACKOFF, pauses_from: 1, forgotten_after: FAILURE_GAP };
const SHORTAGE: Rule = Rule { pauses_from: SHORTAGES_BEFORE_PAUSE, ..FAILURE };
const USELESS: Rule =
    Rule { backoff: USELESS_NODE_BACKOFF, pauses_from: 1, forgotten_after: USELESS_NODE_BACKOFF.longest };

impl Failures {
    /// `began` is when the launch that failed was planned. The launches of one plan fail together, and count once.
    fn add(&mut self, rule: Rule, cause: String, began: Timestamp, now: Timestamp) {
        if began < self.last_at {
            return;
        }
        if self.is_forgotten(rule, now) {
            *self = Self::default();
        }
        (self.count, self.last_at, self.cause) = (self.count + 1, now, cause);
        if self.count >= rule.pauses_from {
            self.paused_until = now + rule.backoff.pause(self.pauses);
            self.pauses += 1;
        }
    }

    fn is_forgotten(&self, rule: Rule, now: Timestamp) -> bool {
        now.duration_since(self.last_at.max(self.paused_until)) > rule.forgotten_after
    }

    fn pause(&self, now: Timestamp) -> Option<&str> {
        (self.paused_until > now).then_some(&self.cause)
    }
}

impl LaunchBackoff {
    pub fn unavailable_offerings(&self, now: Timestamp) -> Shortages {
        self.unavailable.current(now).map(|(offering, cause)| (offering.clone(), cause.clone())).collect()
    }

    /// Why the pool should not launch now.
    pub fn pause(&self, pool: &PoolId, now: Timestamp) -> Option<&str> {
        [&self.useless_nodes, &self.failed_launches].into_iter().find_map(|by_pool| by_pool.get(pool)?.pause(now))
    }

    /// The zones in which the pool should not launch now, each with the cause.
    pub fn avoided_zones<'a>(&'a self, pool: &'a PoolId, now: Timestamp) -> impl Iterator<Item = (&'a Name, &'a str)> {
        let own = self.dying_zones.iter().filter(move |((of, _), _)| of == pool);
        own.filter_map(move |((_, zone), failures)| Some((zone, failures.pause(now)?)))
    }

    /// Whether such pods should get no node now, since the last one for them went unused.
    pub fn avoids_shape(&self, shape: ShapeKey, now: Timestamp) -> bool {
        self.unused_by.get(&shape).is_some_and(|failures| failures.pause(now).is_some())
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

    /// These offerings gave the claim no working instance.
    pub(super) fn note_shortage(&mut self, claim: &Claim, offerings: &[OfferingId], cause: &str, now: Timestamp) {
        self.avoid(offerings, cause, now);
        add_for_pool(&mut self.failed_launches, SHORTAGE, claim, cause, now);
    }

    /// The claim's launch failed in a way that another offering is unlikely to mend.
    pub(super) fn note_failure(&mut self, claim: &Claim, cause: &str, now: Timestamp) {
        add_for_pool(&mut self.failed_launches, FAILURE, claim, cause, now);
    }

    /// The claim's node helped no pod, and the pool's next one probably would not either.
    pub(super) fn note_useless_node(&mut self, claim: &Claim, cause: &str, now: Timestamp) {
        add_for_pool(&mut self.useless_nodes, USELESS, claim, cause, now);
    }

    /// The scheduler would not put these pods on the claim's node, although it works.
    pub(super) fn note_unused_by(&mut self, claim: &Claim, shapes: impl IntoIterator<Item = ShapeKey>, now: Timestamp) {
        self.unused_by.retain(|_, failures| !failures.is_forgotten(USELESS, now));
        for shape in shapes {
            self.unused_by.entry(shape).or_default().add(USELESS, String::new(), claim.created_at, now);
        }
    }

    pub(super) fn note_registration(&mut self, claim: &Claim, was_in_time: bool) {
        let Some(pool) = &claim.pool else { return };
        let latest = self.registrations.entry(pool.clone()).or_default();
        latest.truncate(REGISTRATIONS_KEPT - 1);
        latest.insert(0, was_in_time);
    }

    /// A node that initializes shows that its pool can launch again.
    pub(super) fn note_progress(&mut self, old: &Claim, new: &Claim) {
        if !old.status.registered.is_done() && new.status.registered.is_done() {
            self.note_registration(new, true);
        }
        if let Some(pool) =
            new.pool.as_ref().filter(|_| !old.status.initialized.is_done() && new.status.initialized.is_done())
        {
            self.failed_launches.remove(pool);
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
            let failures = match suspect {
                Some(zone) => self.dying_zones.entry((pool.clone(), zone)).or_default(),
                None => self.useless_nodes.entry(pool.clone()).or_default(),
            };
            failures.add(USELESS, "the nodes that replaced dead ones have died too".to_owned(), claim.created_at, now);
        }
    }

    /// The pool has been edited, which may have mended whatever was wrong.
    pub(super) fn reset(&mut self, pool: &PoolId) {
        self.failed_launches.remove(pool);
        self.useless_nodes.remove(pool);
        self.dying_zones.retain(|(of, _), _| of != pool);
        self.registrations.insert(pool.clone(), Vec::new());
    }
}

/// The zones where at least half of Tenon's initialized nodes are unready. Launches try them last.
pub(super) fn failing_zones(store: &Store) -> BTreeSet<Name> {
    let claims = store.fleet.claims().take_while(|_| !store.unready.is_empty());
    let by_zone = claims.filter(|claim| claim.status.initialized.is_done()).into_group_map_by(|claim| zone(claim));
    let failing = by_zone.into_iter().filter(|(_, claims)| are_half_unready(store, claims.iter().copied()));
    failing.map(|(zone, _)| zone).collect()
}

fn add_for_pool(by_pool: &mut BTreeMap<PoolId, Failures>, rule: Rule, claim: &Claim, cause: &str, now: Timestamp) {
    if let Some(pool) = &claim.pool {
        by_pool.entry(pool.clone()).or_default().add(rule, cause.to_owned(), claim.created_at, now);
    }
}

fn zone(claim: &Claim) -> Name {
    claim.template.labels.get(keys::ZONE).cloned().unwrap_or_default()
}

fn are_half_unready<'a>(store: &Store, claims: impl Iterator<Item = &'a Arc<Claim>>) -> bool {
    claims.map(|claim| if store.unready.since(&claim.id).is_some() { 1 } else { -1 }).sum::<i64>() >= 0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(1000 + seconds).unwrap()
    }

    fn planned_at(seconds: i64) -> Claim {
        Claim { pool: Some(PoolId::default()), created_at: at(seconds), ..Claim::default() }
    }

    #[test]
    fn only_shortages_of_successive_plans_pause_a_pool() {
        let (mut backoff, pool) = (LaunchBackoff::default(), PoolId::default());
        for (began, now) in [(0, 1), (0, 1), (0, 2), (0, 2), (3, 4)] {
            backoff.note_shortage(&planned_at(began), &[], "none left", at(now));
        }
        assert_eq!(backoff.pause(&pool, at(4)), None);
        backoff.note_shortage(&planned_at(5), &[], "none left", at(6));
        assert_eq!(backoff.pause(&pool, at(7)), Some("none left"));
    }

    #[test]
    fn pods_that_the_scheduler_would_not_place_get_no_node_for_ever_longer() {
        let (mut backoff, shape) = (LaunchBackoff::default(), "v1-1".parse().unwrap());
        for (began, now, until) in [(0, 60, 180), (10, 70, 180), (180, 240, 480)] {
            backoff.note_unused_by(&planned_at(began), [shape], at(now));
            assert_eq!([until - 1, until].map(|time| backoff.avoids_shape(shape, at(time))), [true, false]);
        }
    }

    #[test]
    fn pauses_double_up_to_a_limit() {
        let (mut backoff, pool) = (LaunchBackoff::default(), PoolId::default());
        let mut now = 0;
        for expected in [15, 30, 60, 120, 120] {
            backoff.note_failure(&planned_at(now), "quota", at(now));
            let pause = (0..).find(|seconds| backoff.pause(&pool, at(now + seconds)).is_none()).unwrap();
            assert_eq!(pause, expected);
            now += pause;
        }
    }
}
