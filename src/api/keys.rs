//! Finalizer, annotation and label names. All of them are stored, so none may change.

/// On claims and nodes: holds deletion until the node is drained and the instance is gone.
pub const FINALIZER: &str = "karpenter.sh/termination";
/// On nodes: when the node became empty, in RFC 3339.
pub const EMPTINESS_TIMESTAMP: &str = "karpenter.sh/emptiness-timestamp";

/// On claims and nodes: the provider's name for the instance.
pub const INSTANCE_ID: &str = "tenon.sh/instance-id";
/// On nodes: present while the cordon is Tenon's own, which it may lift again.
pub const RETIRING: &str = "tenon.sh/retiring";
/// On pods: when Tenon last asked the scheduler to try again. The change itself is the request.
pub const WOKEN: &str = "tenon.sh/woken";
/// On pods: how many of the workload's pods must not be on spot nodes, as a count or a percentage.
pub const MIN_ON_DEMAND: &str = "tenon.sh/min-on-demand";
/// On pods: how many pods their group needs.
pub const GROUP_SIZE: &str = "tenon.sh/group-size";
/// On claims: how many pods of each shape the node is to hold.
pub const RESERVATIONS: &str = "tenon.sh/reservations";
/// On claims, until launch: the offerings that the plan allows, best first.
pub const CANDIDATES: &str = "tenon.sh/candidates";
/// On claims: the capacity reservation that the instance runs in.
pub const CAPACITY_RESERVATION: &str = "tenon.sh/capacity-reservation";
/// On adopted claims: a hash of the node class as it was when the claim was adopted.
pub const CLASS_REVISION: &str = "tenon.sh/class-revision";
/// On claims: a hash of the pool as it was when the claim was planned.
pub const FINGERPRINT: &str = "tenon.sh/fingerprint";
/// On claims and nodes: what the node was launched for, in words.
pub const PURPOSE: &str = "tenon.sh/purpose";
/// The drivers that must publish their devices before the node is initialized, with commas between them.
pub const REQUESTED_DRIVERS: &str = "karpenter.sh/requested-dra-drivers";
/// The UIDs of the ProvisioningRequests for which alone the node was launched, with commas between them.
pub const LAUNCHED_FOR_REQUESTS: &str = "tenon.sh/provisioning-requests";
/// On claims and nodes: how much of the node's hourly cost was spent on a smaller blast radius.
pub const SPREAD_PREMIUM: &str = "tenon.sh/spread-premium";
/// A label on namespaces: `"true"` sends their pods to the bundled scheduler.
pub const SCHEDULER: &str = "tenon.sh/scheduler";
/// On the steering Lease: when each scheduler last called, as JSON.
pub const EXTENDER_CALLS: &str = "tenon.sh/extender-calls";
/// On the steering Lease: how to reach the leader, and how it steers, as JSON.
pub const LEADER: &str = "tenon.sh/leader";
/// On Tenon's Secret: asks for a new certificate authority now.
pub const ROTATE: &str = "tenon.sh/rotate";

/// On claims: when a drain stops waiting, in RFC 3339.
pub const TERMINATION_TIMESTAMP: &str = "karpenter.sh/nodeclaim-termination-timestamp";
/// On claims: the candidates vary less than the pool's `minValues` asks.
pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";
/// On claims: a NodeOverlay changed the price of the best candidate.
pub const PRICE_OVERLAY_APPLIED: &str = "karpenter.sh/price-overlay-applied";
/// On claims: a NodeOverlay changed the capacity of the best candidate.
pub const CAPACITY_OVERLAY_APPLIED: &str = "karpenter.sh/capacity-overlay-applied";
/// On Machines: the Provisioner's inline `provider`, as JSON.
pub const INLINE_PROVIDER: &str = "compatibility.karpenter.sh/provider";

/// On pods: the UID of the ReplicaSet that Tenon took the pod out of. It goes once its successor is ready.
pub const RELEASED_FROM: &str = "tenon.sh/released-from";
/// On pods: present if the webhook set the pool-name label, which Tenon then corrects once the pod is bound.
pub const POOL_LABELLED: &str = "tenon.sh/pool-labelled";
/// On claims that have not been deleted: since when consolidation drains the node, in RFC 3339.
pub const DRAINING_SINCE: &str = "tenon.sh/draining-since";
/// On claims: `Slow` or `Stuck`, while the node's drain makes no progress.
pub const DRAIN_STALL: &str = "tenon.sh/drain-stall";
/// On pods: `"false"` has the last ready pod evicted, and not its successor started first.
pub const SURGE: &str = "tenon.sh/surge";
/// On pools: `"true"` makes `expireAfter` respect budgets and launch first.
pub const GRACEFUL_EXPIRY: &str = "tenon.sh/graceful-expiry";
/// On pools: `"true"` removes an outdated node before its replacement is launched. On claims: this node goes so.
pub const TERMINATE_FIRST: &str = "tenon.sh/terminate-first";
/// On pools: what consolidation charges for an eviction, as a percentage of what the pool's average pod costs.
pub const EVICTION_COST: &str = "tenon.sh/eviction-cost";
/// On pools: `"false"` keeps Tenon from setting deletion costs on their pods, and from tainting deletion candidates.
pub const STEER_SCALE_DOWN: &str = "tenon.sh/steer-scale-down";
/// The annotations that can make a pool invalid.
pub const POOL_SETTINGS: [&str; 4] = [GRACEFUL_EXPIRY, TERMINATE_FIRST, EVICTION_COST, STEER_SCALE_DOWN];
/// On pods: the deletion cost that Tenon has set. A deletion cost that differs from it is somebody else's.
pub const OWN_DELETION_COST: &str = "tenon.sh/pod-deletion-cost";

/// On pods and nodes: keeps the node out of voluntary disruption. On a pod it may be a duration from the pod's start.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// On pods: what evicting the pod costs. It counts in the place of the pod's deletion cost.
pub const DISRUPTION_COST: &str = "karpenter.sh/disruption-cost";
/// On pods: the older form of [`DO_NOT_DISRUPT`].
pub const DO_NOT_EVICT: &str = "karpenter.sh/do-not-evict";
/// On nodes: keeps the node out of consolidation only.
pub const DO_NOT_CONSOLIDATE: &str = "karpenter.sh/do-not-consolidate";
/// On nodes: keeps the node however long it is unhealthy.
pub const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";
/// On pods, from cluster-autoscaler: `"false"` and `"on-completion"` act as [`DO_NOT_DISRUPT`]. `"true"` lets
/// consolidation restart a run-once pod, or take down a single replica.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// On nodes, from cluster-autoscaler: `"true"` acts as [`DO_NOT_DISRUPT`].
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
