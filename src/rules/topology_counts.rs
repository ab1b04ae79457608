//! How many pods of each topology group are in each domain as a plan proceeds, and where that lets the next pod go.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::topology::Rule;
use super::{Constraint, NodeDomains, NodeLike, Occupancy, PodFilter, Topology, TopologyGroupId, spread};
use crate::model::Host;

/// The pod counts that spread, affinity and anti-affinity are checked against, beyond those on a single node.
#[derive(Debug)]
pub struct TopologyCounts<'a> {
    topology: &'a Topology<'a>,
    counts: Vec<DomainCounts<'a>>,
}

/// The pods of one topology group.
#[derive(Clone, Debug, Default)]
struct DomainCounts<'a> {
    /// Pods on nodes that lack the topology key are not among these, as the scheduler does not count them.
    total: u32,
    /// Pods in each domain. For spread, a domain is listed as soon as it has a node, since an empty one lowers the
    /// minimum.
    by_domain: BTreeMap<&'a str, u32>,
    /// The pods planned so far keep their `maxSkew` only if every domain ends up with at least this many pods.
    required_minimum: u32,
}

impl<'a> TopologyCounts<'a> {
    pub fn new(topology: &'a Topology<'a>, hosts: &[Host]) -> Self {
        let mut counts = vec![DomainCounts::default(); topology.groups.len()];
        let mut empty_counts = BTreeMap::new();
        for (group, counts) in topology.groups.iter().zip(&mut counts) {
            let Some(domains_id) = group.domains_id.filter(|_| group.is_spread()) else { continue };
            let empty =
                || (0..hosts.len()).filter_map(|host| Some((topology.host_domain(domains_id, host)?, 0))).collect();
            counts.by_domain.clone_from(empty_counts.entry(domains_id).or_insert_with(empty));
        }
        for (index, host) in hosts.iter().enumerate() {
            for (shape_constraints, count, leaving) in topology.shapes_on(host) {
                for group in topology.groups_counting(shape_constraints, leaving) {
                    let domain = topology.groups[group]
                        .domains_id
                        .and_then(|domains_id| topology.host_domain(domains_id, index));
                    // A claim that has no node yet may still get the label.
                    if domain.is_some() || topology.is_per_node(group) || host.node_name.is_none() {
                        counts[group].add(domain, count);
                    }
                }
            }
        }
        Self { topology, counts }
    }

    /// Makes a node's domains count for spread before any pod is there.
    pub fn expect(&mut self, node: &'a impl NodeLike) {
        for (group, counts) in self.topology.groups.iter().zip(&mut self.counts) {
            counts.add(group.domains_id.and_then(|domains_id| self.topology.domain(domains_id, node)), 0);
        }
    }

    /// Whether this node would add a domain so empty that pods already planned could not bind.
    pub fn would_break_spread(&self, node: &impl NodeLike) -> bool {
        let mut domains = BTreeMap::new();
        self.topology.groups.iter().zip(&self.counts).filter(|(_, counts)| counts.required_minimum > 0).any(
            |(group, counts)| {
                let domain = group
                    .domains_id
                    .and_then(|it| *domains.entry(it).or_insert_with(|| self.topology.domain(it, node)));
                domain.is_some_and(|domain| counts.within(domain) < counts.required_minimum)
            },
        )
    }

    /// For each of the pod's domain constraints, the global minimum that skew is measured from. Besides the domains
    /// that have a node, only `launchable_domains` count: a domain that the pod cannot use would hold it back for
    /// nothing.
    pub fn global_minimums(&self, pod: &PodFilter, launchable_domains: &[NodeDomains]) -> Vec<u32> {
        let affinities = pod
            .domain_constraints
            .iter()
            .filter(|(it, _)| it.weight.is_none() && !matches!(it.rule, Rule::Spread { .. }));
        let is_usable =
            |domains: &&NodeDomains| affinities.clone().all(|(it, at)| self.allows(pod, it, domains[*at], 0));
        let global_minimum = |(constraint, position): &(Constraint, usize)| {
            let Rule::Spread { min_domains, .. } = constraint.rule else { return 0 };
            let known = &self.counts[constraint.group].by_domain;
            let usable = launchable_domains.iter().filter(is_usable).filter_map(|domains| domains[*position]);
            let new = usable.filter(|domain| !known.contains_key(domain)).sorted().dedup();
            spread::global_minimum(known.values().copied().chain(new.map(|_| 0)), min_domains)
        };
        pod.domain_constraints.iter().map(global_minimum).collect()
    }

    /// The first constraint that keeps one more pod out of these domains.
    pub fn violated_constraint(
        &self,
        pod: &PodFilter<'a>,
        domains: &NodeDomains,
        global_minimums: &[u32],
    ) -> Option<Constraint<'a>> {
        let mut constraints = pod.domain_constraints.iter().zip(global_minimums);
        constraints
            .find(|((it, at), global_minimum)| !self.allows(pod, it, domains[*at], **global_minimum))
            .map(|((it, _), _)| *it)
    }

    /// The first affinity by hostname that the pods of a node do not meet.
    pub fn unmet_hostname_affinity(&self, pod: &PodFilter<'a>, node: &Occupancy) -> Option<Constraint<'a>> {
        pod.hostname_affinities
            .iter()
            .find(|it| node.count(it.group) == 0 && !self.would_be_first(pod, it.group))
            .copied()
    }

    /// How many pods the group counts in this domain, or with `None` anywhere.
    pub fn count(&self, group: TopologyGroupId, domain: Option<&str>) -> u32 {
        domain.map_or(self.counts[group].total, |domain| self.counts[group].within(domain))
    }

    /// How many pods these domains already hold of the spreads that count this pod. First fit prefers the lowest.
    pub fn spread_count(&self, pod: &PodFilter, domains: &NodeDomains) -> u32 {
        let spread = pod.counted_in.iter().filter(|(group, _)| self.topology.groups[*group].is_spread());
        spread.filter_map(|(group, position)| Some(self.counts[*group].within(domains[(*position)?]?))).sum()
    }

    /// Counts `count` pods that have been placed in these domains.
    pub fn record(&mut self, pod: &PodFilter, domains: &NodeDomains<'a>, count: u32) {
        for (group, position) in &pod.counted_in {
            if position.is_none_or(|position| domains[position].is_some()) {
                self.counts[*group].add(position.and_then(|position| domains[position]), count);
            }
        }
        for (constraint, position) in &pod.domain_constraints {
            if let (Rule::Spread { max_skew, .. }, None) = (constraint.rule, constraint.weight) {
                let counts = &mut self.counts[constraint.group];
                let reached = domains[*position].map_or(0, |domain| counts.within(domain));
                counts.required_minimum = counts.required_minimum.max(reached.saturating_sub(max_skew));
            }
        }
    }

    fn allows(&self, pod: &PodFilter, constraint: &Constraint, domain: Option<&str>, global_minimum: u32) -> bool {
        let Constraint { group, rule, .. } = *constraint;
        let Some(domain) = domain else { return rule == Rule::Apart };
        let count = self.counts[group].within(domain);
        match rule {
            Rule::Spread { max_skew, .. } => {
                count + u32::from(pod.is_counted_in(group)) <= global_minimum.saturating_add(max_skew)
            }
            Rule::Together => count > 0 || self.would_be_first(pod, group),
            Rule::Apart => count == 0,
        }
    }

    /// Whether the pod would be the first of pods with affinity to one another, which the scheduler lets go anywhere.
    fn would_be_first(&self, pod: &PodFilter, group: TopologyGroupId) -> bool {
        // The terms of a required affinity count the same pods, and one that has any on a node with its key ends this.
        let counted = &self.topology.groups[group].counted;
        let mut terms = pod.required_affinities().filter(|(other, _)| self.topology.groups[*other].counted == *counted);
        self.counts[group].total == 0
            && pod.is_counted_in(group)
            && terms.all(|(other, _)| self.counts[other].total == 0)
    }
}

impl<'a> DomainCounts<'a> {
    fn within(&self, domain: &str) -> u32 {
        self.by_domain.get(domain).copied().unwrap_or(0)
    }

    fn add(&mut self, domain: Option<&'a str>, count: u32) {
        self.total = self.total.saturating_add(count);
        if let Some(domain) = domain {
            let within = self.by_domain.entry(domain).or_default();
            *within = within.saturating_add(count);
        }
    }
}
