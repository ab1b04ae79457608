//! Pods whose cheap node could not be had, and that wait a moment for it before they get a far dearer one.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::timing::OFFERING_UNAVAILABLE_FOR;
use crate::model::{Claim, Launch, OfferingId, Price, ShapeKey};

pub const WAIT: SignedDuration = SignedDuration::from_mins(1);
/// How often the cheap offerings are asked for during the wait.
pub const RETRY: SignedDuration = SignedDuration::from_secs(15);
/// A fallback is far dearer from this multiple on, which is more than on-demand usually costs over spot.
const FAR_DEARER: u64 = 3;
/// While a shortage lasts, its offerings are asked for again and again, and their pods need not wait each time.
const FORGOTTEN_AFTER: SignedDuration = OFFERING_UNAVAILABLE_FOR.saturating_mul(3);

#[derive(Clone, Debug, Default)]
pub struct Fallbacks(BTreeMap<ShapeKey, Missed>);

/// The first node that such pods did not get.
#[derive(Clone, Debug)]
pub struct Missed {
    pub offerings: Vec<OfferingId>,
    pub price: Price,
    pods: u32,
    since: Timestamp,
    /// When such pods last did not get a node.
    pub last_at: Timestamp,
}

impl Fallbacks {
    /// `price` is that of the first of the offerings.
    pub fn note(&mut self, claim: &Claim, offerings: &[OfferingId], price: Price, now: Timestamp) {
        self.0.retain(|_, missed| now.duration_since(missed.last_at) < FORGOTTEN_AFTER);
        let Some(targets) = claim.reservations.as_ref().map(|it| &it.targets) else { return };
        let pods = targets.values().fold(0, |sum, count| count.saturating_add(sum));
        for shape in targets.keys() {
            let first = || Missed { offerings: offerings.to_vec(), price, pods, since: now, last_at: now };
            self.0.entry(*shape).or_insert_with(first).last_at = now;
        }
    }

    /// What the launch's pods should wait for instead, if anything.
    pub fn awaited(&self, launch: &Launch, now: Timestamp) -> Option<&Missed> {
        let (mut expected, mut dearest) = (0, None::<&Missed>);
        for pods in &launch.pods {
            let missed = self.0.get(&pods.shape.key).filter(|missed| now.duration_since(missed.since) < WAIT)?;
            expected += missed.price.0 / u64::from(missed.pods.max(1)) * u64::from(pods.count);
            dearest = dearest.filter(|it| it.price > missed.price).or(Some(missed));
        }
        dearest.filter(|missed| launch.price.0 / FAR_DEARER > expected.max(missed.price.0))
    }
}
