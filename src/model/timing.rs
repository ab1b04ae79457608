//! The timings that depend on one another. One that stands alone is beside the code that uses it.

use itertools::Itertools;
use jiff::SignedDuration;

use super::Backoff;

const fn sum(a: SignedDuration, b: SignedDuration) -> SignedDuration {
    a.saturating_add(b)
}

/// How long a launched claim waits for its node.
pub const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// While the provider is still at work on the instance, the wait goes on for this long after it last said so.
pub const REGISTRATION_AFTER_PENDING: SignedDuration = SignedDuration::from_mins(5);
/// The wait for a node ends by then, whatever the provider says.
pub const LONGEST_REGISTRATION: SignedDuration = REGISTRATION_TIMEOUT.saturating_mul(2);
/// A reservation outlasts the wait for its node, or the pods would be bought a second one.
pub const RESERVATION_LIFETIME: SignedDuration = sum(LONGEST_REGISTRATION, SCHEDULER_RETRY);

/// kube-scheduler tries an unschedulable pod again after this long, even if nothing has changed. So this is also the
/// longest that Tenon keeps a pod waiting for a better node.
pub const SCHEDULER_RETRY: SignedDuration = SignedDuration::from_mins(5);
/// A pod that the extender refused longer ago has been tried again, and so no longer waits for Tenon.
pub const REFUSAL_MEMORY: SignedDuration = sum(SCHEDULER_RETRY, SignedDuration::from_mins(1));
/// How long the scheduler may pass over a slot on a working node, once it has refused a pod that could have taken it.
pub const SLOT_IDLE_LIMIT: SignedDuration = SignedDuration::from_mins(1);
/// A node counts as new until its slots have had time to expire, also after the longest excuse.
pub const NEW_NODE: SignedDuration = RESERVATION_LIFETIME;

/// A provider may not show an instance that it has only just launched.
pub const INSTANCE_VISIBLE_AFTER: SignedDuration = SignedDuration::from_secs(10);
/// After this long without a clear answer, the provider's list would show the instance of a launch if it had one.
pub const UNANSWERED_LAUNCH_LIMIT: SignedDuration = INSTANCE_VISIBLE_AFTER.saturating_mul(3);
/// How long a launch is repeated while the provider throttles it, or waits for its instance to show. EC2 can take five
/// minutes for the latter, and a new plan would only wait in the same line.
pub const BUSY_LAUNCH_LIMIT: SignedDuration = SignedDuration::from_mins(10);

/// How long an offering is avoided after the provider had none.
pub const OFFERING_UNAVAILABLE_FOR: SignedDuration = SignedDuration::from_mins(3);
/// For nodes that help no pod, or die. Finding that out takes minutes and costs a node, so these pauses are long.
pub const USELESS_NODE_BACKOFF: Backoff =
    Backoff { first: SignedDuration::from_mins(2), longest: SignedDuration::from_hours(1) };
/// Nodes that die within this time of each other belong to one outage, which must span the longest backoff.
pub const ONE_OUTAGE: SignedDuration = USELESS_NODE_BACKOFF.longest.saturating_mul(2);

/// How long another replica must see the leader's Lease unchanged before it takes over.
pub const LEASE_DURATION: SignedDuration = SignedDuration::from_secs(15);
/// The leader stops this long after its last renewal began, well before anyone may take over.
pub const LEASE_RENEW_DEADLINE: SignedDuration = LEASE_DURATION.saturating_sub(SignedDuration::from_secs(5));

/// For a call to the API server or the provider that has failed.
pub const CALL_BACKOFF: Backoff =
    Backoff { first: SignedDuration::from_millis(250), longest: SignedDuration::from_secs(10) };

/// Of an even number of times, the lower of the two middle ones.
pub fn median(times: impl Iterator<Item = SignedDuration>) -> Option<SignedDuration> {
    let sorted = times.sorted().collect_vec();
    sorted.get(sorted.len().checked_sub(1)? / 2).copied()
}
