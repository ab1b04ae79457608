//! DaemonSet pods, which are on a node before any other.

use std::fmt;

use super::{host_ports, matches_node, pod_affinity, untolerated};
use crate::model::{HostPort, LabelSource, Namespaces, Resources, Shape, Taint};

/// Whether a node's labels and taints suit a pod, which is all that a DaemonSet asks before it puts its pod there.
pub fn runs_on<'a>(
    daemon: &Shape,
    labels: &impl LabelSource,
    name: Option<&str>,
    taints: impl IntoIterator<Item = &'a Taint>,
) -> bool {
    untolerated(daemon, taints).is_none() && matches_node(daemon, labels, name)
}

/// What DaemonSet pods take of a node. Resources that the node lacks are left out: a pod that asks for one stays
/// pending, but the node still works.
pub fn overhead(requests: &Resources, allocatable: &Resources) -> Resources {
    requests.iter().filter(|(name, _)| allocatable.get(name) > 0).collect()
}

/// Why a pod cannot be on a node with a daemon.
#[derive(Clone, Copy, Debug)]
pub enum Clash<'a> {
    Port(&'a HostPort),
    AntiAffinity,
}

pub fn clash<'a>(pod: &'a Shape, daemon: &Shape, namespaces: &Namespaces) -> Option<Clash<'a>> {
    // Whatever the topology key, two pods on one node are in one domain.
    let repels = |a: &Shape, b: &Shape| a.anti_affinity.iter().any(|term| pod_affinity::selects(term, b, namespaces));
    let by_affinity = || (repels(pod, daemon) || repels(daemon, pod)).then_some(Clash::AntiAffinity);
    host_ports::clash(pod, daemon).map(Clash::Port).or_else(by_affinity)
}

/// Whether having this daemon on the node meets the pod's required affinity.
pub fn attracts(daemon: &Shape, pod: &Shape, namespaces: &Namespaces) -> bool {
    pod_affinity::select(&pod.affinity, daemon, namespaces)
}

impl fmt::Display for Clash<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(port) => write!(f, "host port {}/{}", port.port, port.protocol),
            Self::AntiAffinity => f.write_str("pod anti-affinity"),
        }
    }
}
