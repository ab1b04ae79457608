//! When a pool's load has changed, and by how much.

use std::collections::VecDeque;

use itertools::{EitherOrBoth, Itertools};
use jiff::{SignedDuration, Timestamp};

use super::sample::Pods;
use crate::model::{PodSet, Resources};

/// Less than this share of the load is noise, such as a CronJob or a replica that comes and goes. It counts once it adds
/// up.
const LEAST_CHANGE: f64 = 0.02;
/// A scale-up and a scale-down do not yet show that the load keeps moving.
const LEAST_CHANGES: usize = 3;
const MOST_CHANGES: usize = 256;
/// Long enough for last night's quiet to be remembered all through this night.
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(48);
/// From the end of one working day to the start of the next.
const LONGEST_NIGHT: SignedDuration = SignedDuration::from_hours(18);
/// The launches for one burst come within this time.
const ONE_BURST: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub(super) struct Changes {
    /// The pods as of the last change.
    pods: Option<Pods>,
    /// Oldest first.
    all: VecDeque<Change>,
}

#[derive(Clone, Copy, Debug)]
struct Change {
    at: Timestamp,
    /// The pods that have come and those that have gone, as a share of the load.
    size: f64,
    /// By what share the pods that stay have grown. It is negative if they have shrunk.
    growth: f64,
}

impl Changes {
    /// Estimates the changes that a new leader has not seen from the times at which the pool's nodes were launched.
    pub fn from_launches(sorted: &[Timestamp], now: Timestamp) -> Self {
        let bursts = sorted.chunk_by(|earlier, later| later.duration_since(*earlier) < ONE_BURST);
        let all =
            bursts.map(|burst| Change { at: burst[0], size: burst.len() as f64 / sorted.len() as f64, growth: 0.0 });
        // A falling load launches nothing, so the quiet since the last launch shows nothing.
        let all = all.chain(sorted.last().map(|_| Change { at: now, size: LEAST_CHANGE, growth: 0.0 }));
        Self { pods: None, all: all.tail(MOST_CHANGES).collect() }
    }

    pub fn pods(&self) -> Option<&Pods> {
        self.pods.as_ref()
    }

    pub fn note(&mut self, pods: Pods, now: Timestamp) {
        self.all.retain(|change| change.at <= now && now.duration_since(change.at) < REMEMBERED_FOR);
        let change = self.pods.as_ref().map(|before| Change::between(before, &pods, now));
        if change.is_none_or(|change| change.size >= LEAST_CHANGE) {
            self.all.extend(change);
            self.all.drain(..self.all.len().saturating_sub(MOST_CHANGES));
            self.pods = Some(pods);
        }
    }

    /// The time in which the changes up to `until` add up to the whole load. `None` if there have been too few.
    pub fn turnover(&self, until: Timestamp) -> Option<SignedDuration> {
        let first = self.all.front().filter(|_| self.all.get(LEAST_CHANGES - 1).is_some_and(|it| it.at <= until))?.at;
        let changed = self.since(first) - self.since(until);
        SignedDuration::try_from_secs_f64(until.duration_since(first).as_secs_f64() / changed).ok()
    }

    /// When the load stands still unless it changes again: after twice the longest quiet that it has had between two
    /// changes, or after a night.
    pub fn stands_still_at(&self) -> Option<Timestamp> {
        let quiets = self.all.iter().tuple_windows().map(|(earlier, later)| later.at.duration_since(earlier.at));
        Some(self.all.back()?.at + LONGEST_NIGHT.min(quiets.max()? * 2))
    }

    pub fn stands_still(&self, now: Timestamp) -> bool {
        self.stands_still_at().is_none_or(|at| at <= now)
    }

    /// By what share the pods that stay have grown within the last `period`, if they have.
    pub fn growth(&self, period: SignedDuration, now: Timestamp) -> Option<f64> {
        let recent = self.all.iter().filter(|change| now.duration_since(change.at) < period);
        Some(recent.map(|change| change.growth).sum()).filter(|growth| *growth >= LEAST_CHANGE)
    }

    /// By what share of itself the load has changed after this time.
    pub fn since(&self, time: Timestamp) -> f64 {
        self.all.iter().filter(|change| change.at > time).map(|change| change.size).sum()
    }
}

impl Change {
    fn between(before: &Pods, after: &Pods, at: Timestamp) -> Self {
        let both = before.iter().merge_join_by(after, |(a, _), (b, _)| a.cmp(b));
        let differences = both.map(|pair| match pair {
            EitherOrBoth::Both((_, old), (_, new)) => new.shape.requests.times(new.count.abs_diff(old.count)),
            EitherOrBoth::Left((_, pods)) | EitherOrBoth::Right((_, pods)) => PodSet::requests([pods]),
        });
        let total = |pods: &Pods| PodSet::requests(pods.values());
        let load = total(before).upper(&total(after));
        let lasting =
            |pods: &Pods| PodSet::requests(pods.values().filter(|it| !it.shape.is_transient())).share_of(&load);
        Self { at, size: differences.sum::<Resources>().share_of(&load), growth: lasting(after) - lasting(before) }
    }
}
