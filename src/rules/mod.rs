//! The only definition of "this pod fits there": one file for each constraint that kube-scheduler filters on.
//!
//! Rules that ask only about the node meet in a [`NodeFilter`]. Rules about other pods all count something, and meet in
//! [`Topology`]: [`NodeCounts`] keeps the counts on one node, and [`TopologyCounts`] those in wider domains such as
//! zones. A [`PodFilter`] holds both sorts of rule for one pod.

mod allowed_domains;
pub mod daemons;
pub mod devices;
mod host_ports;
mod node_affinity;
mod node_counts;
mod node_like;
pub mod pod_affinity;
mod pod_filter;
mod preferences;
mod resources;
pub mod spread;
mod taints;
mod topology;
mod topology_counts;
mod volumes;

pub use allowed_domains::{AllowedDomains, repelling_keys};
pub use daemons::runs_on;
pub use node_affinity::matches_node;
pub use node_counts::{NodeCounts, Occupancy, TopologyGroupId};
pub use node_like::{NodeFilter, NodeLike};
pub use pod_filter::{NodeDomains, PodData, PodFilter};
pub use preferences::{Preference, has_pod_preferences};
pub use resources::{Amounts, Dimensions};
pub use taints::{discourage, untolerated};
pub use topology::{Constraint, DomainsId, SOFT_SPREAD_NODES, Topology};
pub use topology_counts::TopologyCounts;
pub use volumes::{attachments, claims_with, why_taken};

use crate::model::{Namespaces, PodSet, Resources, Shape};

/// How many copies of a pod fit in a node's `free` room beside these pods, by the rules that need to know only that node.
pub fn copies_that_fit<'a>(
    pod: &Shape,
    free: &Resources,
    mut neighbours: impl Iterator<Item = &'a PodSet>,
    namespaces: &Namespaces,
) -> u32 {
    let copies = pod.requests.copies_in(free);
    if copies > 0 && neighbours.all(|other| may_share_node(pod, &other.shape, namespaces)) { copies } else { 0 }
}

/// Whether host ports and anti-affinity let two pods be on one node. Resources are not checked. Pass one shape twice to
/// ask about two of its replicas.
pub fn may_share_node(a: &Shape, b: &Shape, namespaces: &Namespaces) -> bool {
    host_ports::clash(a, b).is_none()
        && !pod_affinity::repels_from_node(a, b, namespaces)
        && !pod_affinity::repels_from_node(b, a, namespaces)
}
