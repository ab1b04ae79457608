//! What has happened to nodes and pods while this replica led, for `/metrics`.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use crate::model::{Claim, CopyOnWrite, Name, Pod, Scheduling, ShardedMap, keys};
use crate::store::Change;

/// Quantiles are of the durations that ended this recently, and of no more than [`MOST_SAMPLES`].
const WINDOW: SignedDuration = SignedDuration::from_mins(10);
const MOST_SAMPLES: usize = 1024;
/// In seconds.
pub const BUCKET_BOUNDS: [f64; 12] = [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, f64::MAX];

#[derive(Debug, Default)]
pub(super) struct Lifecycles {
    pub totals: CopyOnWrite<Totals>,
    pub starting: StartingPods,
}

/// The pods that have not been ready yet.
#[derive(Clone, Debug, Default)]
pub struct StartingPods {
    /// By UID, for those that came while this replica led.
    created_at: ShardedMap<Name, Timestamp>,
    leading_since: Timestamp,
}

impl StartingPods {
    pub(super) fn new(leading_since: Timestamp) -> Self {
        Self { created_at: ShardedMap::default(), leading_since }
    }

    /// Since when the pod has waited, as far as this leader has seen.
    pub fn since(&self, uid: &str) -> Timestamp {
        self.created_at.get(uid).copied().unwrap_or(self.leading_since)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// By pool and zone, like the next.
    pub nodes_created: BTreeMap<(Name, Name), u64>,
    pub nodes_terminated: BTreeMap<(Name, Name), u64>,
    /// By pool.
    pub terminations: BTreeMap<Name, Durations>,
    pub pod_startups: Durations,
    pub pod_bindings: Durations,
}

#[derive(Clone, Debug, Default)]
pub struct Durations {
    pub count: u64,
    pub seconds: f64,
    /// How many were up to each of [`BUCKET_BOUNDS`], and above the one before.
    pub buckets: [u64; BUCKET_BOUNDS.len()],
    recent: VecDeque<(Timestamp, f64)>,
}

impl Durations {
    fn note(&mut self, began: Timestamp, now: Timestamp) {
        let seconds = now.duration_since(began).as_secs_f64().max(0.0);
        (self.count, self.seconds) = (self.count + 1, self.seconds + seconds);
        self.buckets[BUCKET_BOUNDS.partition_point(|bound| *bound < seconds)] += 1;
        self.recent.truncate(MOST_SAMPLES - 1);
        self.recent.push_front((now, seconds));
    }

    pub fn quantile(&self, share: f64, now: Timestamp) -> Option<f64> {
        let recent = self.recent.iter().take_while(|(at, _)| now.duration_since(*at) < WINDOW);
        let mut sorted: Vec<_> = recent.map(|(_, seconds)| *seconds).collect();
        sorted.sort_by(f64::total_cmp);
        sorted.get(((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
    }
}

impl Lifecycles {
    pub fn note(&mut self, change: &Change, now: Timestamp) {
        match change {
            Change::Pod { old: Some(pod), new } => {
                let is_bound_now = pod.node().is_none() && new.as_ref().is_some_and(|new| new.node().is_some());
                if let Some(created) = self.starting.created_at.get(&pod.uid).filter(|_| is_bound_now) {
                    self.totals.pod_bindings.note(*created, now);
                }
                self.note_pod(&pod.uid, false, new.as_deref(), now);
            }
            Change::Pod { old: None, new: Some(pod) } => self.note_pod(&pod.uid, true, Some(pod), now),
            Change::Claim { old: Some(old), new: Some(new) }
                if !old.status.registered.is_done() && new.status.registered.is_done() =>
            {
                *self.totals.nodes_created.entry(pool_and_zone(new)).or_default() += 1;
            }
            Change::Claim { old: Some(old), new: None } => self.note_removal(old, now),
            _ => {}
        }
    }

    fn note_pod(&mut self, uid: &str, is_new: bool, pod: Option<&Pod>, now: Timestamp) {
        match pod {
            Some(pod) if pod.ready => {
                if let Some(created) = self.starting.created_at.remove(uid) {
                    self.totals.pod_startups.note(created, now);
                }
            }
            Some(pod) if pod.scheduling != Scheduling::Finished => {
                if is_new {
                    self.starting.created_at.insert(pod.uid.clone(), now);
                }
            }
            _ => drop(self.starting.created_at.remove(uid)),
        }
    }

    fn note_removal(&mut self, claim: &Claim, now: Timestamp) {
        if let Some(began) = claim.deleted_at.filter(|_| claim.status.registered.is_done()) {
            let (pool, zone) = pool_and_zone(claim);
            self.totals.terminations.entry(pool.clone()).or_default().note(began, now);
            *self.totals.nodes_terminated.entry((pool, zone)).or_default() += 1;
        }
    }
}

fn pool_and_zone(claim: &Claim) -> (Name, Name) {
    let pool = claim.pool.as_ref().map(|pool| pool.name.clone());
    (pool.unwrap_or_default(), claim.template.labels.get(keys::ZONE).cloned().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_of_recent_durations_and_totals_of_all() {
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        let mut durations = Durations::default();
        durations.note(at(0), at(500));
        (1..=10).for_each(|seconds| durations.note(at(2000 - seconds), at(2000)));
        assert_eq!([0.0, 0.5, 0.99].map(|share| durations.quantile(share, at(2001))), [1.0, 5.0, 10.0].map(Some));
        assert_eq!((durations.count, durations.seconds, durations.quantile(0.5, at(9000))), (11, 555.0, None));
    }
}
