//! Which pods each constraint counts, and over which nodes. Selectors are matched here, once for each shape.

use std::collections::BTreeMap;
use std::{fmt, slice};

use super::{NodeFilter, NodeLike, Occupancy, TopologyGroupId, host_ports, pod_affinity, spread};
use crate::model::{AffinityTerm, Host, HostPort, Name, Namespaces, PodSelector, Shape, ShapeKey, Snapshot, keys};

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
        snapshot.pending.iter().for_each(|pods| builder.add_arrival_rules(&pods.shape));
        builder.match_selectors(&shapes, &snapshot.namespaces);

        let Builder { groups, domains, shape_constraints } = builder;
        let domains = domains.values;
        let host_domains = domains.iter().map(|it| snapshot.hosts.iter().map(|host| it.domain(host)).collect());
        Self { groups: groups.values, host_domains: host_domains.collect(), domains, shape_constraints }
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
        shape_constraints.counted_in.iter().copied().filter(move |group| !(leaving && self.groups[*group].is_spread()))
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
        matches!(self.counted, CountedPods::Affinity(_))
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
        }
    }

    fn selector(self) -> Option<&'a PodSelector> {
        match self {
            Self::Spread { selector, .. } => Some(selector),
            Self::Affinity(terms) => terms.first().map(|term| &term.selector),
            Self::AntiAffinity(term) | Self::InverseAntiAffinity(term) => Some(&term.selector),
            Self::HostPort(_) => None,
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
            Rule::Together => write!(f, "pod affinity on {}", self.key),
            Rule::Apart => write!(f, "pod anti-affinity on {}", self.key),
        }
    }
}

#[derive(Default)]
struct Builder<'a> {
    groups: Interner<TopologyGroup<'a>>,
    domains: Interner<TopologyDomains<'a>>,
    shape_constraints: BTreeMap<ShapeKey, ShapeConstraints<'a>>,
}

impl<'a> Builder<'a> {
    fn add_anti_affinity(&mut self, shape: &'a Shape) {
        for term in &shape.anti_affinity {
            let domains_id = self.domains_id(&term.topology_key, NodeFilter::default());
            self.constrain(shape, CountedPods::AntiAffinity(term), domains_id, Rule::Apart, None);
            if domains_id.is_some() {
                let inverse = self.groups.id(TopologyGroup {
                    counted: CountedPods::InverseAntiAffinity(term),
                    domains_id,
                    soft: false,
                });
                self.shape_constraints.entry(shape.key).or_default().counted_in.push(inverse);
            }
        }
    }

    /// Adds the rules that the scheduler checks only when it places the pod, and that running pods therefore do not
    /// have.
    fn add_arrival_rules(&mut self, shape: &'a Shape) {
        for port in &shape.host_ports {
            self.constrain(shape, CountedPods::HostPort(port), None, Rule::Apart, None);
        }
        for it in &shape.spread {
            let counted = CountedPods::Spread { namespace: &shape.namespace, selector: &it.selector };
            let domains_id = self.domains_id(&it.topology_key, spread::included_nodes(shape, it));
            let rule = Rule::Spread { max_skew: it.max_skew, min_domains: it.min_domains };
            self.constrain(shape, counted, domains_id, rule, (!it.required).then_some(i32::MAX));
        }
        let required = shape.affinity.iter().map(|term| (term, CountedPods::Affinity(&shape.affinity), None));
        let preferred = shape.preferred_affinity.iter();
        let preferred =
            preferred.map(|it| (&it.term, CountedPods::Affinity(slice::from_ref(&it.term)), Some(it.weight)));
        for (term, counted, weight) in required.chain(preferred) {
            let domains_id = self.domains_id(&term.topology_key, NodeFilter::default());
            self.constrain(shape, counted, domains_id, Rule::Together, weight);
        }
        for it in &shape.preferred_anti_affinity {
            let domains_id = self.domains_id(&it.term.topology_key, NodeFilter::default());
            self.constrain(shape, CountedPods::AntiAffinity(&it.term), domains_id, Rule::Apart, Some(it.weight));
        }
    }

    fn domains_id(&mut self, key: &'a str, nodes: NodeFilter<'a>) -> Option<DomainsId> {
        (key != keys::HOSTNAME).then(|| self.domains.id(TopologyDomains { key, nodes }))
    }

    fn constrain(
        &mut self,
        shape: &Shape,
        counted: CountedPods<'a>,
        domains_id: Option<DomainsId>,
        rule: Rule,
        weight: Option<i32>,
    ) {
        let group = self.groups.id(TopologyGroup { counted, domains_id, soft: weight.is_some() });
        let key = domains_id.map_or(keys::HOSTNAME, |domains_id| self.domains.values[domains_id].key);
        self.shape_constraints.entry(shape.key).or_default().constraints.push(Constraint { group, rule, key, weight });
    }

    /// Matches each topology group's selector against the shapes, and records the result with each shape.
    fn match_selectors(&mut self, shapes: &BTreeMap<ShapeKey, &'a Shape>, namespaces: &Namespaces) {
        let index = LabelIndex::new(shapes.values().copied());
        for (id, group) in self.groups.values.iter().enumerate() {
            for shape in index.candidates(group.counted.selector()) {
                if !group.counted.selects(shape, namespaces) {
                    continue;
                }
                let shape_constraints = self.shape_constraints.entry(shape.key).or_default();
                match group.counted {
                    CountedPods::InverseAntiAffinity(term) => {
                        let key = &term.topology_key;
                        shape_constraints.constraints.push(Constraint {
                            group: id,
                            rule: Rule::Apart,
                            key,
                            weight: None,
                        });
                    }
                    _ => shape_constraints.counted_in.push(id),
                }
            }
        }
    }
}

/// Shapes by label, so that not every selector has to be matched against every shape.
struct LabelIndex<'a> {
    all: Vec<&'a Shape>,
    by_label: BTreeMap<(&'a Name, &'a Name), Vec<&'a Shape>>,
}

impl<'a> LabelIndex<'a> {
    fn new(shapes: impl Iterator<Item = &'a Shape>) -> Self {
        let all: Vec<_> = shapes.collect();
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        for shape in &all {
            shape.labels.iter().for_each(|label| by_label.entry(label).or_default().push(*shape));
        }
        Self { all, by_label }
    }

    /// Every shape that the selector matches, and maybe others.
    fn candidates(&self, selector: Option<&'a PodSelector>) -> Vec<&'a Shape> {
        let requirements = selector.into_iter().flatten().flat_map(|selector| selector.iter());
        let lists = requirements.filter_map(|(key, requirement)| {
            let values = requirement.listed().filter(|_| !requirement.admits(None))?;
            Some(values.iter().filter_map(|value| self.by_label.get(&(key, value))).collect::<Vec<_>>())
        });
        let shortest = lists.min_by_key(|lists| lists.iter().map(|shapes| shapes.len()).sum::<usize>());
        shortest.unwrap_or_else(|| vec![&self.all]).into_iter().flatten().copied().collect()
    }
}

struct Interner<T> {
    ids: BTreeMap<T, usize>,
    values: Vec<T>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { ids: BTreeMap::new(), values: Vec::new() }
    }
}

impl<T: Clone + Ord> Interner<T> {
    fn id(&mut self, value: T) -> usize {
        *self.ids.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}
