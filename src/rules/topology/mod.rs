//! Which pods each constraint counts, and over which nodes. Selectors are matched here, once for each shape.

mod builder;

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use self::builder::Builder;
use super::{NodeFilter, NodeLike, Occupancy, TopologyGroupId, host_ports, pod_affinity, spread, volumes};
use crate::model::{AffinityTerm, Host, HostPort, Name, Namespaces, PodSelector, Shape, ShapeKey, Snapshot};

/// How many nodes a soft spread by hostname is worth. Read strictly, it would ask for a node for each pod.
pub const SOFT_SPREAD_NODES: u32 = 3;

/// Identifies one way of dividing nodes into topology domains.
pub type DomainsId = usize;

/// The topology groups of a snapshot, and how each shape relates to them. It stays fixed while a plan is made.
#[derive(Debug)]
pub struct Topology<'a> {
    pub(super) groups: Vec<TopologyGroup<'a>>,
    domains: Vec<TopologyDomains<'a>>,
    /// For each of `domains`, the domain of each host.
    host_domains: Vec<Vec<Option<&'a str>>>,
    shape_constraints: BTreeMap<ShapeKey, ShapeConstraints<'a>>,
    /// For each soft spread by hostname, how many pods it counts, pending ones included.
    soft_spread_sizes: BTreeMap<TopologyGroupId, u32>,
}

/// One way of dividing nodes into domains: by the value of the label `key`, among the nodes that `nodes` admits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct TopologyDomains<'a> {
    key: &'a str,
    nodes: NodeFilter<'a>,
}

/// A set of pods that is counted in each domain. Constraints that count the same pods in the same domains share one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TopologyGroup<'a> {
    pub counted: CountedPods<'a>,
    /// The domains that the pods are counted in, or `None` to count them node by node.
    pub domains_id: Option<DomainsId>,
    /// Whether only preferences refer to this group.
    pub soft: bool,
}

/// Which pods a topology group counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CountedPods<'a> {
    Spread {
        namespace: &'a str,
        selector: &'a PodSelector,
    },
    Affinity(&'a [AffinityTerm]),
    AntiAffinity(&'a AffinityTerm),
    /// The pods that have this anti-affinity term, which binds the pods it selects as well.
    InverseAntiAffinity(&'a AffinityTerm),
    HostPort(&'a HostPort),
    /// The pods that share this `ReadWriteOnce` claim.
    VolumeClaim {
        namespace: &'a Name,
        name: &'a Name,
    },
}

/// The topology groups that count a shape's pods, and the constraints that its pods must meet.
#[derive(Debug, Default)]
pub(super) struct ShapeConstraints<'a> {
    pub counted_in: Vec<TopologyGroupId>,
    pub constraints: Vec<Constraint<'a>>,
}

/// A rule about the count of one topology group in the pod's domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constraint<'a> {
    pub(super) group: TopologyGroupId,
    pub(super) rule: Rule,
    pub(super) key: &'a str,
    /// The preference's weight, or `None` if the constraint is required.
    pub(super) weight: Option<i32>,
    /// The volume claim that the constraint comes from, if no term of the pod's states it.
    pub(super) claim: Option<&'a Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Spread { max_skew: u32, min_domains: u32 },
    Together,
    Apart,
}

impl<'a> Topology<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let on_hosts = snapshot.hosts.iter().flat_map(|host| host.pods.iter().chain(&host.leaving));
        let mut shapes = BTreeMap::new();
        shapes.extend(on_hosts.chain(&snapshot.pending).map(|pods| (pods.shape.key, &*pods.shape)));

        let mut builder = Builder::default();
        shapes.values().for_each(|shape| builder.add_anti_affinity(shape));
        let shared_claims = volumes::shared_claims(snapshot);
        snapshot.pending.iter().for_each(|pods| builder.add_arrival_rules(&pods.shape, &shared_claims));
        builder.match_selectors(&shapes, &snapshot.namespaces);

        let Builder { groups, domains, shape_constraints } = builder;
        let domains = domains.values;
        let host_domains = domains.iter().map(|it| snapshot.hosts.iter().map(|host| it.domain(host)).collect());
        let (groups, host_domains) = (groups.values, host_domains.collect());
        let mut topology =
            Self { groups, host_domains, domains, shape_constraints, soft_spread_sizes: BTreeMap::new() };
        topology.soft_spread_sizes = topology.count_soft_spreads(snapshot);
        topology
    }

    fn count_soft_spreads(&self, snapshot: &Snapshot) -> BTreeMap<TopologyGroupId, u32> {
        let is_such = |group: &TopologyGroup| group.soft && group.is_spread() && group.domains_id.is_none();
        let mut sizes: BTreeMap<_, _> = self.groups.iter().positions(is_such).map(|group| (group, 0)).collect();
        let has_any = !sizes.is_empty();
        let on_hosts = snapshot.hosts.iter().take_while(|_| has_any).flat_map(|host| &host.pods);
        for pods in on_hosts.chain(&snapshot.pending) {
            for group in &self.constraints_of(&pods.shape).counted_in {
                sizes.entry(*group).and_modify(|size| *size += pods.count);
            }
        }
        sizes
    }

    /// How many pods the constraint counts in all, if it is a soft spread by hostname.
    pub fn soft_spread_size(&self, constraint: &Constraint) -> Option<u32> {
        self.soft_spread_sizes.get(&constraint.group).copied()
    }

    /// The node's domain, or `None` if it lacks the label or the constraint does not include it.
    pub fn domain<'s>(&self, domains_id: DomainsId, node: &'s impl NodeLike) -> Option<&'s str> {
        self.domains[domains_id].domain(node)
    }

    pub fn host_domain(&self, domains_id: DomainsId, host: usize) -> Option<&'a str> {
        self.host_domains[domains_id][host]
    }

    pub fn key(&self, domains_id: DomainsId) -> &'a str {
        self.domains[domains_id].key
    }

    /// Every label by which some constraint divides nodes.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.domains.iter().map(|it| it.key)
    }

    /// The first id that no topology group has, for callers that count groups of their own.
    pub fn unused_group_id(&self) -> TopologyGroupId {
        self.groups.len()
    }

    /// The counts of the pods on a host. Of their rules, only host ports and required anti-affinity bind new pods.
    pub fn occupancy(&self, host: &Host) -> Occupancy {
        let mut occupancy = Occupancy::default();
        for (shape_constraints, count, leaving) in self.shapes_on(host) {
            let mut pod = Occupancy::default();
            self.groups_counting(shape_constraints, leaving)
                .filter(|group| self.is_per_node(*group))
                .for_each(|it| pod.join(it));
            for constraint in &shape_constraints.constraints {
                if constraint.rule == Rule::Apart && constraint.weight.is_none() && self.is_per_node(constraint.group) {
                    pod.limit(constraint.group, pod.count(constraint.group));
                }
            }
            occupancy.add(&pod, count);
        }
        occupancy
    }

    pub(super) fn constraints_of(&self, shape: &Shape) -> &ShapeConstraints<'a> {
        static NONE: ShapeConstraints = ShapeConstraints { counted_in: Vec::new(), constraints: Vec::new() };
        self.shape_constraints.get(&shape.key).unwrap_or(&NONE)
    }

    pub(super) fn is_per_node(&self, group: TopologyGroupId) -> bool {
        self.groups[group].domains_id.is_none()
    }

    /// Each shape on the host, with its count and whether it is terminating.
    pub(super) fn shapes_on(&self, host: &Host) -> impl Iterator<Item = (&ShapeConstraints<'a>, u32, bool)> {
        let pods = host.pods.iter().map(|pods| (pods, false)).chain(host.leaving.iter().map(|pods| (pods, true)));
        pods.filter(|(pods, _)| pods.count > 0)
            .map(|(pods, leaving)| (self.constraints_of(&pods.shape), pods.count, leaving))
    }

    pub(super) fn groups_counting(
        &self,
        shape_constraints: &ShapeConstraints,
        leaving: bool,
    ) -> impl Iterator<Item = TopologyGroupId> {
        // A terminating pod lets go of its volume by itself.
        let counts_leaving = |group: TopologyGroupId| {
            !matches!(self.groups[group].counted, CountedPods::Spread { .. } | CountedPods::VolumeClaim { .. })
        };
        shape_constraints.counted_in.iter().copied().filter(move |group| !leaving || counts_leaving(*group))
    }
}

impl TopologyDomains<'_> {
    fn domain<'s>(&self, node: &'s impl NodeLike) -> Option<&'s str> {
        node.label(self.key).filter(|_| self.nodes.admits(node))
    }
}

impl TopologyGroup<'_> {
    pub fn is_spread(&self) -> bool {
        matches!(self.counted, CountedPods::Spread { .. })
    }

    pub fn is_affinity(&self) -> bool {
        matches!(self.counted, CountedPods::Affinity(_) | CountedPods::VolumeClaim { .. })
    }
}

impl<'a> CountedPods<'a> {
    /// Whether the selector matches the pod. For `InverseAntiAffinity` it matches the pods that are kept away, and not
    /// those that are counted.
    fn selects(self, pod: &Shape, namespaces: &Namespaces) -> bool {
        match self {
            Self::Spread { namespace, selector } => spread::selects(selector, namespace, pod),
            Self::Affinity(terms) => pod_affinity::select(terms, pod, namespaces),
            Self::AntiAffinity(term) | Self::InverseAntiAffinity(term) => pod_affinity::selects(term, pod, namespaces),
            Self::HostPort(port) => host_ports::takes(pod, port),
            Self::VolumeClaim { namespace, name } => pod.namespace == *namespace && pod.volume_claims.contains(name),
        }
    }

    fn selector(self) -> Option<&'a PodSelector> {
        match self {
            Self::Spread { selector, .. } => Some(selector),
            Self::Affinity(terms) => terms.first().map(|term| &term.selector),
            Self::AntiAffinity(term) | Self::InverseAntiAffinity(term) => Some(&term.selector),
            Self::HostPort(_) | Self::VolumeClaim { .. } => None,
        }
    }
}

impl fmt::Display for Constraint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rule {
            Rule::Spread { max_skew, min_domains: 0 | 1 } => {
                write!(f, "topology spread over {} (maxSkew {max_skew})", self.key)
            }
            Rule::Spread { max_skew, min_domains } => {
                write!(f, "topology spread over {} (maxSkew {max_skew}, minDomains {min_domains})", self.key)
            }
            Rule::Together => match self.claim {
                Some(claim) => write!(f, "its ReadWriteOnce volume claim {claim}, which pods on another node use"),
                None => write!(f, "pod affinity on {}", self.key),
            },
            Rule::Apart => write!(f, "pod anti-affinity on {}", self.key),
        }
    }
}
