//! Which schedulers call the extender. Each is taken to, until it binds a pod that no replica was asked about.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::model::Name;

/// A replica that is being called tells the others this often.
const SHARE_EVERY: SignedDuration = SignedDuration::from_secs(30);
/// A call this long before a binding may be the one that led to it.
const RECENT: SignedDuration = SHARE_EVERY.saturating_mul(3);
/// How long word of a call may take to get here from another replica.
const SHARING_DELAY: SignedDuration = SignedDuration::from_secs(3);

#[derive(Clone, Debug, Default)]
pub struct Detection {
    /// By scheduler name: when any replica was last called.
    called: BTreeMap<Name, Timestamp>,
    /// The times of those calls as the other replicas know them.
    shared: BTreeMap<Name, Timestamp>,
    /// By scheduler name: its first binding that no call explains.
    unasked: BTreeMap<Name, Timestamp>,
}

impl Detection {
    pub fn note_call(&mut self, scheduler: &Name, at: Timestamp) {
        let called = self.called.entry(scheduler.clone()).or_insert(at);
        *called = at.max(*called);
        if self.unasked.get(scheduler).is_some_and(|bound| bound.duration_since(at) < RECENT) {
            self.unasked.remove(scheduler);
        }
    }

    pub fn note_binding(&mut self, scheduler: &Name, now: Timestamp) {
        if self.called.get(scheduler).is_none_or(|called| now.duration_since(*called) > RECENT) {
            self.unasked.entry(scheduler.clone()).or_insert(now);
        }
    }

    pub fn note_shared(&mut self, calls: BTreeMap<Name, Timestamp>) {
        for (scheduler, at) in &calls {
            self.note_call(scheduler, *at);
        }
        self.shared = calls;
    }

    /// What to tell the other replicas, if they are behind.
    pub fn to_share(&self, now: Timestamp) -> Option<BTreeMap<Name, Timestamp>> {
        let recent = || self.called.iter().filter(|(_, at)| now.duration_since(**at) <= RECENT);
        let is_news = |(scheduler, at): (&Name, &Timestamp)| {
            self.shared.get(scheduler).is_none_or(|shared| at.duration_since(*shared) > SHARE_EVERY)
        };
        recent().any(is_news).then(|| recent().map(|(scheduler, at)| (scheduler.clone(), *at)).collect())
    }

    pub fn forget_old_calls(&mut self, now: Timestamp) {
        self.called.retain(|_, at| now.duration_since(*at) <= RECENT);
    }

    /// When each scheduler last called any replica, as far as that is remembered.
    pub fn last_calls(&self) -> BTreeMap<Name, Timestamp> {
        self.shared.clone().into_iter().chain(self.called.clone()).collect()
    }

    pub fn unsteered(&self, now: Timestamp) -> BTreeSet<Name> {
        self.unasked.keys().filter(|scheduler| self.is_unsteered(scheduler, now)).cloned().collect()
    }

    /// Whether the scheduler is known not to call the extender.
    pub fn is_unsteered(&self, scheduler: &str, now: Timestamp) -> bool {
        self.unasked.get(scheduler).is_some_and(|bound| now.duration_since(*bound) > SHARING_DELAY)
    }

    /// Whether the scheduler has called the extender, and has not been seen to stop.
    pub fn calls_extender(&self, scheduler: &str, now: Timestamp) -> bool {
        let has_called = self.called.contains_key(scheduler) || self.shared.contains_key(scheduler);
        has_called && !self.is_unsteered(scheduler, now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    #[test]
    fn a_binding_with_no_call_marks_only_its_scheduler_until_it_calls() {
        let (plain, steered) = (Name::from("plain"), Name::from("steered"));
        let mut detection = Detection::default();
        detection.note_call(&steered, at(0));
        detection.note_binding(&steered, at(1));
        detection.note_binding(&plain, at(1));
        assert_eq!(detection.unsteered(at(2)), BTreeSet::new());
        assert_eq!(detection.unsteered(at(10)), BTreeSet::from([plain.clone()]));
        detection.note_call(&plain, at(500));
        assert_eq!(detection.unsteered(at(501)), BTreeSet::new());
    }

    #[test]
    fn a_call_to_another_replica_counts() {
        let scheduler = Name::from("default-scheduler");
        let (mut called, mut other) = (Detection::default(), Detection::default());
        called.note_call(&scheduler, at(0));
        other.note_binding(&scheduler, at(1));
        let news = called.to_share(at(1)).unwrap();
        called.note_shared(news.clone());
        other.note_shared(news);
        assert_eq!(other.unsteered(at(10)), BTreeSet::new());
        called.note_call(&scheduler, at(5));
        assert_eq!(called.to_share(at(6)), None);
    }
}
