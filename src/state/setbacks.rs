//! Launches that failed lately: the offerings to avoid, and the pools to rest so that lighter ones get their turn.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Name, OfferingId, PoolId, ShapeKey, Shortages};

const EXHAUSTED_FOR: SignedDuration = SignedDuration::from_mins(3);
/// A shortage is first met by trying the pool's other offerings.
const SHORTAGES_BEFORE_REST: u32 = 3;
const FIRST_REST: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_REST: SignedDuration = SignedDuration::from_mins(2);
/// A failure this long after the last one, or after a rest, starts a new count.
const STREAK_GAP: SignedDuration = SignedDuration::from_secs(90);

/// Finding a launch futile takes minutes and costs a node, so these rests are longer.
const FIRST_BREAK: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_BREAK: SignedDuration = SignedDuration::from_hours(1);

const REGISTRATIONS_KEPT: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Setbacks {
    /// Until when, and why.
    exhausted: BTreeMap<OfferingId, (Timestamp, Name)>,
    streaks: BTreeMap<PoolId, Streak>,
    /// Nodes that launched and then helped no pod.
    futile: BTreeMap<PoolId, Streak>,
    shunned: BTreeMap<ShapeKey, Streak>,
    /// Zones in which a pool's nodes died, and the next ones too.
    dying_zones: BTreeMap<(PoolId, Name), Streak>,
    /// Whether each of the latest claims registered in time, newest first.
    registrations: BTreeMap<PoolId, Vec<bool>>,
}

#[derive(Clone, Debug, Default)]
struct Streak {
    failures: u32,
    rests: u32,
    last_at: Timestamp,
    resting_until: Timestamp,
    cause: String,
}

impl Streak {
    fn take_a_break(&mut self, cause: String, began: Timestamp, now: Timestamp) {
        if began >= self.last_at {
            let rests = if now.duration_since(self.resting_until) > LONGEST_BREAK { 0 } else { self.rests };
            let resting_until = now + LONGEST_BREAK.min(FIRST_BREAK * (1 << rests.min(8)));
            *self = Self { failures: 1, rests: rests + 1, last_at: now, resting_until, cause };
        }
    }
}

impl Setbacks {
    pub fn exhaust(&mut self, offerings: &[OfferingId], cause: &str, now: Timestamp) {
        let entry = (now + EXHAUSTED_FOR, Name::from(cause));
        self.exhausted.retain(|_, (until, _)| *until > now);
        self.exhausted.extend(offerings.iter().map(|offering| (offering.clone(), entry.clone())));
    }

    pub fn exhausted(&self, now: Timestamp) -> Shortages {
        let current = self.exhausted.iter().filter(|(_, (until, _))| *until > now);
        current.map(|(offering, (_, cause))| (offering.clone(), cause.clone())).collect()
    }

    /// The provider had no capacity for a launch that began at `began`.
    pub fn note_shortage(&mut self, pool: &PoolId, cause: String, began: Timestamp, now: Timestamp) {
        self.note(pool, cause, SHORTAGES_BEFORE_REST, began, now);
    }

    /// A launch failed in a way that another offering is unlikely to mend.
    pub fn note_failure(&mut self, pool: &PoolId, cause: String, began: Timestamp, now: Timestamp) {
        self.note(pool, cause, 1, began, now);
    }

    fn note(&mut self, pool: &PoolId, cause: String, tolerated: u32, began: Timestamp, now: Timestamp) {
        let streak = self.streaks.entry(pool.clone()).or_default();
        // The launches of one plan fail together, and count once.
        if began < streak.last_at {
            return;
        }
        if now.duration_since(streak.last_at.max(streak.resting_until)) > STREAK_GAP {
            *streak = Streak::default();
        }
        (streak.failures, streak.last_at, streak.cause) = (streak.failures + 1, now, cause);
        if streak.failures >= tolerated {
            streak.resting_until = now + LONGEST_REST.min(FIRST_REST * (1 << streak.rests.min(8)));
            streak.rests += 1;
        }
    }

    /// A node that was launched at `began` did not help the pods that it was for.
    pub fn note_futile(&mut self, pool: &PoolId, cause: String, began: Timestamp, now: Timestamp) {
        self.futile.entry(pool.clone()).or_default().take_a_break(cause, began, now);
    }

    /// A node that was launched at `began`, after another had died, has died too. With a zone, the pool backs off
    /// from that zone alone.
    pub fn note_dying_replacements(&mut self, pool: &PoolId, zone: Option<Name>, began: Timestamp, now: Timestamp) {
        let streak = match zone {
            Some(zone) => self.dying_zones.entry((pool.clone(), zone)).or_default(),
            None => self.futile.entry(pool.clone()).or_default(),
        };
        streak.take_a_break("the nodes that replaced dead ones have died too".to_owned(), began, now);
    }

    /// The zones in which the pool should not launch now, each with the cause.
    pub fn avoided_zones<'a>(&'a self, pool: &'a PoolId, now: Timestamp) -> impl Iterator<Item = (&'a Name, &'a str)> {
        let current = self.dying_zones.iter().filter(move |((of, _), streak)| of == pool && streak.resting_until > now);
        current.map(|((_, zone), streak)| (zone, streak.cause.as_str()))
    }

    /// The scheduler would not put these pods on a working node that was launched for them at `began`.
    pub fn shun(&mut self, shapes: impl IntoIterator<Item = ShapeKey>, began: Timestamp, now: Timestamp) {
        self.shunned.retain(|_, streak| now.duration_since(streak.resting_until) <= LONGEST_BREAK);
        for shape in shapes {
            self.shunned.entry(shape).or_default().take_a_break(String::new(), began, now);
        }
    }

    pub fn is_shunned(&self, shape: ShapeKey, now: Timestamp) -> bool {
        self.shunned.get(&shape).is_some_and(|streak| streak.resting_until > now)
    }

    /// One of the pool's nodes has initialized.
    pub fn note_success(&mut self, pool: &PoolId) {
        self.streaks.remove(pool);
    }

    /// The pool has been edited.
    pub fn forgive(&mut self, pool: &PoolId) {
        self.streaks.remove(pool);
        self.futile.remove(pool);
        self.dying_zones.retain(|(of, _), _| of != pool);
        self.registrations.insert(pool.clone(), Vec::new());
    }

    pub fn note_registration(&mut self, pool: &PoolId, in_time: bool) {
        let latest = self.registrations.entry(pool.clone()).or_default();
        latest.truncate(REGISTRATIONS_KEPT - 1);
        latest.insert(0, in_time);
    }

    pub fn registrations(&self, pool: &PoolId) -> Option<&[bool]> {
        self.registrations.get(pool).map(Vec::as_slice)
    }

    /// Why the pool should not launch now.
    pub fn resting(&self, pool: &PoolId, now: Timestamp) -> Option<&str> {
        self.futile
            .get(pool)
            .into_iter()
            .chain(self.streaks.get(pool))
            .find(|streak| streak.resting_until > now)
            .map(|streak| streak.cause.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(1000 + seconds).unwrap()
    }

    #[test]
    fn only_shortages_of_successive_plans_rest_a_pool() {
        let (mut setbacks, pool) = (Setbacks::default(), PoolId::default());
        for (began, now) in [(0, 1), (0, 1), (0, 2), (0, 2), (3, 4)] {
            setbacks.note_shortage(&pool, "none left".into(), at(began), at(now));
        }
        assert_eq!(setbacks.resting(&pool, at(4)), None);
        setbacks.note_shortage(&pool, "none left".into(), at(5), at(6));
        assert_eq!(setbacks.resting(&pool, at(7)), Some("none left"));
    }

    #[test]
    fn pods_that_the_scheduler_would_not_place_are_shunned_for_ever_longer() {
        let (mut setbacks, shape) = (Setbacks::default(), "v1-1".parse().unwrap());
        for (began, now, until) in [(0, 60, 180), (10, 70, 180), (180, 240, 480)] {
            setbacks.shun([shape], at(began), at(now));
            assert_eq!([until - 1, until].map(|time| setbacks.is_shunned(shape, at(time))), [true, false]);
        }
    }

    #[test]
    fn rests_double_up_to_a_limit() {
        let (mut setbacks, pool) = (Setbacks::default(), PoolId::default());
        let mut now = 0;
        for expected in [15, 30, 60, 120, 120] {
            setbacks.note_failure(&pool, "quota".into(), at(now), at(now));
            let rest = (0..).find(|seconds| setbacks.resting(&pool, at(now + seconds)).is_none()).unwrap();
            assert_eq!(rest, expected);
            now += rest;
        }
    }
}
