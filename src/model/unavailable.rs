//! What a provider lately could not supply, so that it is not asked for again at once.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Name, OfferingId};

/// Keys that are unavailable until some time, each with the cause. A provider may use a wider key than one offering,
/// such as a subnet, and a monotonic clock for `T`.
#[derive(Clone, Debug)]
pub struct UnavailableOfferings<K = OfferingId, T = Timestamp>(BTreeMap<K, (Name, T)>);

impl<K, T> Default for UnavailableOfferings<K, T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, T: Copy + Ord> UnavailableOfferings<K, T> {
    /// Replaces any earlier mark of the key, even one that would have lasted longer.
    pub fn mark(&mut self, key: K, cause: impl Into<Name>, until: T) {
        self.0.insert(key, (cause.into(), until));
    }

    /// Ends the key's mark by this time, if it has one.
    pub fn shorten(&mut self, key: &K, until: T) {
        self.0.get_mut(key).into_iter().for_each(|(_, end)| *end = until.min(*end));
    }

    /// Frees the marks that have ended. Reads skip those anyway, so it is enough to call this before marking.
    pub fn drop_expired(&mut self, now: T) {
        self.0.retain(|_, (_, until)| now < *until);
    }

    /// Every key that is unavailable at `now`, in order, with its cause.
    pub fn current(&self, now: T) -> impl Iterator<Item = (&K, &Name)> {
        self.0.iter().filter(move |(_, (_, until))| now < *until).map(|(key, (cause, _))| (key, cause))
    }

    /// Why the key is unavailable at `now`, or `None` if it may be asked for.
    pub fn cause(&self, key: &K, now: T) -> Option<&Name> {
        self.0.get(key).filter(|(_, until)| now < *until).map(|(cause, _)| cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_holds_until_just_before_its_end() {
        let mut unavailable = UnavailableOfferings::<&str, u32>::default();
        unavailable.mark("a", "quota", 10);
        unavailable.mark("b", "sold out", 20);
        assert_eq!([9, 10].map(|now| unavailable.cause(&"a", now).map(Name::as_str)), [Some("quota"), None]);
        assert_eq!(unavailable.current(10).collect::<Vec<_>>(), [(&"b", &Name::from("sold out"))]);
        unavailable.drop_expired(10);
        assert_eq!(unavailable.current(0).count(), 1);
    }
}
