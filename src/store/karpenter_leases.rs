//! Karpenter's leader Leases. Two autoscalers on the same claims would buy twice and remove each other's nodes.

use std::collections::BTreeMap;
use std::fmt;

use itertools::{Itertools, chain};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;

use crate::api::lease;
use crate::model::{CopyOnWrite, Name};

/// A Karpenter that has let go of its Lease may only be restarting.
const RESTART: SignedDuration = SignedDuration::from_mins(1);
/// Rights can be granted or taken away while a Lease is held.
const RECHECK_AFTER: SignedDuration = SignedDuration::from_secs(10);
/// So that many tenants' Leases neither load the API server nor delay the check of a new one.
const RECHECKS_AT_ONCE: usize = 16;
/// Anybody may have written the holder's name, which ends up in events.
const MAX_HOLDER_CHARS: usize = 300;

/// By namespace.
#[derive(Clone, Debug, Default)]
pub struct KarpenterLeases(CopyOnWrite<BTreeMap<Name, KarpenterLease>>);

/// A Lease of Karpenter's name that is held, or was until a minute ago.
#[derive(Clone, Debug)]
pub struct KarpenterLease {
    namespace: Name,
    /// `None` once the Lease is released, deleted or has lapsed.
    holder: Option<String>,
    /// In the past once there is no holder.
    held_until: Timestamp,
    owner: Owner,
    checked_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Owner {
    /// The Lease was there when Tenon began to watch, so Tenon does not begin to act before the check.
    UncheckedAtStart,
    /// The Lease came while Tenon was acting. If that counted, a tenant could stop Tenon with one new Lease after another.
    Unchecked,
    Karpenter,
    Tenant,
    /// With the reason why the check failed.
    Unknown(String),
}

impl fmt::Display for KarpenterLease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lease = format!("the Lease {}/{}", self.namespace, lease::KARPENTER);
        match &self.holder {
            _ if self.is_unchecked() => write!(f, "it is not known yet whether {lease} is Karpenter's")?,
            Some(holder) => write!(f, "Karpenter ({holder}) holds {lease}")?,
            None => write!(f, "Karpenter held {lease} less than a minute ago and may be restarting")?,
        }
        match &self.owner {
            Owner::Unknown(why) => write!(f, " (Tenon cannot check whether that Lease is a tenant's: {why})"),
            _ => Ok(()),
        }
    }
}

impl KarpenterLease {
    pub fn is_unchecked(&self) -> bool {
        matches!(self.owner, Owner::UncheckedAtStart | Owner::Unchecked)
    }

    pub fn is_held(&self) -> bool {
        self.holder.is_some()
    }

    fn counts(&self) -> bool {
        !matches!(self.owner, Owner::Unchecked | Owner::Tenant)
    }

    fn is_over(&self, now: Timestamp) -> bool {
        now.duration_since(self.held_until) >= RESTART
    }

    /// A Karpenter that is being installed again has no rights for a moment, so its minute is not cut short.
    fn is_due_for_recheck(&self, now: Timestamp) -> bool {
        self.checked_at.is_some_and(|at| now.duration_since(at) >= RECHECK_AFTER)
            && (self.is_held() || self.owner != Owner::Karpenter)
    }
}

impl KarpenterLeases {
    /// The Lease for which Tenon stands by.
    pub fn counting(&self) -> Option<&KarpenterLease> {
        self.0.values().filter(|lease| lease.counts()).min_by_key(|lease| (lease.is_unchecked(), !lease.is_held()))
    }

    /// The namespaces for which to ask now whether an account may write claims.
    pub fn to_check(&self, now: Timestamp) -> Vec<Name> {
        let unchecked = self.0.values().filter(|lease| lease.is_unchecked());
        let due = self.0.values().filter(|lease| lease.is_due_for_recheck(now));
        let due = due.sorted_by_key(|lease| (!lease.counts(), lease.checked_at)).take(RECHECKS_AT_ONCE);
        chain(unchecked, due).map(|lease| lease.namespace.clone()).collect()
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.0.keys()
    }

    pub(super) fn forget_lapsed(&mut self, now: Timestamp) {
        self.0.retain(|_, lease| !lease.is_over(now));
        self.0.values_mut().filter(|lease| lease.held_until <= now).for_each(|lease| lease.holder = None);
    }

    /// A check that fails leaves an earlier answer standing.
    pub(super) fn note_check(&mut self, namespace: &str, may_write_claims: Result<bool, String>, now: Timestamp) {
        let Some(lease) = self.0.get_mut(namespace) else { return };
        lease.checked_at = Some(now);
        lease.owner = match may_write_claims {
            Ok(true) => Owner::Karpenter,
            Ok(false) => Owner::Tenant,
            Err(_) if matches!(lease.owner, Owner::Karpenter | Owner::Tenant) => return,
            Err(why) => Owner::Unknown(why),
        };
    }

    /// `lease` is `None` if the Lease was deleted. `is_watching` is false while Tenon still lists what there is.
    pub(super) fn set(&mut self, namespace: &Name, lease: Option<&Lease>, is_watching: bool, now: Timestamp) {
        let old = self.0.remove(namespace);
        let live_until = lease.and_then(|lease| lease::live_until(lease, now));
        let held_until = live_until.or(match &old {
            Some(old) if old.is_held() => {
                Some(lease.map_or(now, |lease| lease::renewed_by(lease, now)).min(old.held_until))
            }
            _ => lease.and_then(lease::renewed).map(|at| at.min(now)).max(old.as_ref().map(|old| old.held_until)),
        });
        let Some(held_until) = held_until else { return };
        let holder = live_until.and(lease).and_then(|lease| lease.spec.as_ref()?.holder_identity.as_ref());
        let holder = holder.map(|holder| holder.chars().take(MAX_HOLDER_CHARS).collect());
        let (owner, checked_at) = match old {
            Some(old) => (old.owner, old.checked_at),
            None if lease::KARPENTER_NAMESPACES.contains(&namespace.as_str()) => (Owner::Karpenter, None),
            None if is_watching => (Owner::Unchecked, None),
            None => (Owner::UncheckedAtStart, None),
        };
        let new = KarpenterLease { namespace: namespace.clone(), holder, held_until, owner, checked_at };
        if !new.is_over(now) {
            self.0.insert(namespace.clone(), new);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use self::Step::*;
    use super::*;
    use crate::store::{Event, Kind, Store, WatchState};

    #[derive(Clone, Copy, Debug)]
    enum Step {
        /// Every watch becomes current.
        Synced,
        /// For so many seconds.
        Held(i32),
        /// With a `renewTime` of so many seconds ago.
        Released(i64),
        Deleted,
        Checked(Option<bool>),
        Wait(i64),
    }

    fn after(namespace: &str, steps: &[Step]) -> (Store, Timestamp) {
        let (mut store, mut now) = (Store::default(), Timestamp::from_second(1_000_000).unwrap());
        let lease = |holder: &str, renewed: Timestamp, seconds: i32| -> Lease {
            let spec = json!({"holderIdentity": holder, "renewTime": format!("{renewed:.6}"), "leaseDurationSeconds": seconds});
            serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap()
        };
        for step in steps {
            let seen = |lease| Event::KarpenterLease(namespace.into(), Box::new(lease));
            let event = match *step {
                Synced => Event::Watch(Kind::KarpenterLease, WatchState::Current),
                Held(seconds) => seen(lease("a", now, seconds)),
                Released(ago) => seen(lease("", now - SignedDuration::from_secs(ago), 1)),
                Deleted => Event::Deleted(Kind::KarpenterLease, namespace.into()),
                Checked(answer) => Event::KarpenterLeaseChecked(namespace.into(), answer.ok_or("forbidden".into())),
                Wait(seconds) => {
                    now += SignedDuration::from_secs(seconds);
                    Event::Tick
                }
            };
            store.apply(event, now);
            store.apply(Event::Tick, now);
        }
        (store, now)
    }

    #[test]
    fn tenon_waits_a_minute_after_karpenter_lets_go() {
        let cases: [(&[Step], i64); 8] = [
            (&[Synced, Held(15)], 75),
            (&[Synced, Held(600), Released(0)], 60),
            (&[Synced, Held(600), Released(45)], 60),
            (&[Synced, Held(600), Deleted, Wait(10), Deleted], 50),
            (&[Synced, Held(15), Wait(25), Deleted], 50),
            (&[Synced, Held(15), Released(0), Wait(30), Held(15), Released(0)], 60),
            (&[Released(40), Synced], 20),
            (&[Released(-3600), Synced], 60),
        ];
        for namespace in lease::KARPENTER_NAMESPACES {
            for (steps, wait) in cases {
                let acts_after = |seconds| after(namespace, &[steps, &[Wait(seconds)]].concat()).0.can_be_acted_on();
                assert_eq!((acts_after(wait - 1), acts_after(wait)), (false, true), "{steps:?}");
            }
            assert!(after(namespace, &[Released(60), Synced]).0.can_be_acted_on());
        }
    }

    #[test]
    fn a_lease_elsewhere_counts_by_what_its_namespace_may_do() {
        let (may, may_not, fails) = (Checked(Some(true)), Checked(Some(false)), Checked(None));
        let cases: [(&[Step], bool); 13] = [
            (&[Held(15), Synced], false),
            (&[Released(0), Synced], false),
            (&[Held(i32::MAX), Synced, may_not], true),
            (&[Released(0), Synced, may_not], true),
            (&[Synced, Held(15)], true),
            (&[Synced, Held(15), may], false),
            (&[Synced, Held(15), may, Released(0), Wait(59)], false),
            (&[Synced, Held(15), fails], false),
            (&[Synced, Held(15), fails, may_not], true),
            (&[Synced, Held(15), may, fails], false),
            (&[Synced, Held(15), may_not, fails], true),
            (&[Held(15), Synced, may_not, Released(0), Held(15), Deleted, Held(15)], true),
            (&[Held(15), Synced, may_not, Deleted, Wait(60), Held(15)], true),
        ];
        for (steps, acts) in cases {
            assert_eq!(after("team", steps).0.can_be_acted_on(), acts, "{steps:?}");
        }
    }

    #[test]
    fn a_namespace_is_checked_at_once_and_again_later_however_often_its_lease_changes() {
        let cases: [(&str, &[Step], bool); 5] = [
            ("team", &[Synced, Held(600)], true),
            ("team", &[Synced, Held(600), Checked(Some(false)), Deleted, Held(600), Wait(9)], false),
            ("team", &[Synced, Held(600), Checked(Some(false)), Wait(10)], true),
            ("team", &[Synced, Held(600), Checked(Some(true)), Deleted, Wait(10)], false),
            ("kube-system", &[Synced, Held(600), Wait(10)], false),
        ];
        for (namespace, steps, is_due) in cases {
            let (store, now) = after(namespace, steps);
            assert_eq!(!store.karpenter_leases.to_check(now).is_empty(), is_due, "{steps:?}");
        }
    }
}
