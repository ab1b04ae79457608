//! Where the required spread, affinity and anti-affinity let one pod be bound at this moment.
//!
//! The planner asks whether a whole plan holds in any order of binding, and counts on nodes that are still to come. This
//! is kube-scheduler's narrower question: one pod, the nodes that exist, and the pods that are on them now.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::{NodeLike, pod_affinity, spread};
use crate::model::{Name, Namespaces, PodSet, Shape, ShapeKey, Spread, keys};

/// The value of a topology key, with that key.
type Domain<'a> = (&'a Name, &'a str);

/// Anti-affinity by hostname is left to [`super::may_share_node`], which needs no look at other nodes.
#[derive(Debug)]
pub struct AllowedDomains<'a> {
    pod: &'a Shape,
    /// Whether the pod's own affinity selects it, so that it may be the first of pods that want one another.
    wants_itself: bool,
    /// The domains with a pod that the pod's affinity selects.
    wanted: BTreeSet<Domain<'a>>,
    /// The domains with a pod that the pod must be apart from, by the rules of either.
    forbidden: BTreeSet<Domain<'a>>,
    /// Each required spread, with its count of pods in each of its domains.
    spreads: Vec<(&'a Spread, BTreeMap<&'a str, u32>)>,
}

/// What the pods of one shape mean for the pod.
struct Relation<'a> {
    is_wanted: bool,
    /// The topology keys by which the two must be apart.
    apart_by: Vec<&'a Name>,
    /// For each required spread, whether it counts them.
    is_counted: Vec<bool>,
}

impl<'a> AllowedDomains<'a> {
    /// Whether the pod's place can depend on pods on other nodes, given the shapes of all the pods that there are.
    pub fn matter(pod: &Shape, mut others: impl Iterator<Item = &'a Shape>, namespaces: &Namespaces) -> bool {
        !pod.affinity.is_empty()
            || pod.spread.iter().any(|it| it.required)
            || pod.anti_affinity.iter().any(|term| term.topology_key != keys::HOSTNAME)
            || others.any(|other| repelling_keys(other, pod, namespaces).next().is_some())
    }

    /// Takes each node with its pods, and for each set of those whether it is terminating.
    pub fn new<N: NodeLike + 'a, P: Iterator<Item = (&'a PodSet, bool)>>(
        pod: &'a Shape,
        nodes: impl Iterator<Item = (&'a N, P)>,
        namespaces: &Namespaces,
    ) -> Self {
        let mut domains = Self {
            pod,
            wants_itself: pod_affinity::select(&pod.affinity, pod, namespaces),
            wanted: BTreeSet::new(),
            forbidden: BTreeSet::new(),
            spreads: pod.spread.iter().filter(|it| it.required).map(|it| (it, BTreeMap::new())).collect(),
        };
        let included = domains.spreads.iter().map(|(it, _)| spread::included_nodes(pod, it)).collect_vec();
        let (mut relations, mut counts) = (HashMap::<ShapeKey, Relation>::new(), vec![0; included.len()]);
        for (node, pods) in nodes {
            let domain = |key: &'a Name| Some((key, node.label(key)?));
            counts.fill(0);
            for (PodSet { shape, count }, is_terminating) in pods {
                let relation = relations.entry(shape.key).or_insert_with(|| domains.relation_to(shape, namespaces));
                domains.forbidden.extend(relation.apart_by.iter().filter_map(|key| domain(key)));
                if relation.is_wanted {
                    domains.wanted.extend(pod.affinity.iter().filter_map(|term| domain(&term.topology_key)));
                }
                for (sum, is_counted) in counts.iter_mut().zip(&relation.is_counted) {
                    *sum += if *is_counted && !is_terminating { *count } else { 0 };
                }
            }
            for (((constraint, by_domain), included), count) in domains.spreads.iter_mut().zip(&included).zip(&counts) {
                if let Some(value) = node.label(&constraint.topology_key).filter(|_| included.admits(node)) {
                    *by_domain.entry(value).or_default() += count;
                }
            }
        }
        domains
    }

    pub fn include(&self, node: &impl NodeLike) -> bool {
        let is_first = self.wants_itself && self.wanted.is_empty();
        let is_wanted = |key: &Name| node.label(key).is_some_and(|it| is_first || self.wanted.contains(&(key, it)));
        let keeps_skew = |(constraint, by_domain): &(&Spread, BTreeMap<&str, u32>)| {
            let most = spread::global_minimum(by_domain.values().copied(), constraint.min_domains)
                .saturating_add(constraint.max_skew);
            let itself = u32::from(spread::selects(&constraint.selector, &self.pod.namespace, self.pod));
            node.label(&constraint.topology_key).is_some_and(|it| by_domain.get(it).unwrap_or(&0) + itself <= most)
        };
        self.forbidden.iter().all(|(key, value)| node.label(key) != Some(value))
            && self.pod.affinity.iter().all(|term| is_wanted(&term.topology_key))
            && self.spreads.iter().all(keeps_skew)
    }

    fn relation_to(&self, other: &'a Shape, namespaces: &Namespaces) -> Relation<'a> {
        let pod = self.pod;
        Relation {
            is_wanted: pod_affinity::select(&pod.affinity, other, namespaces),
            apart_by: repelling_keys(pod, other, namespaces).chain(repelling_keys(other, pod, namespaces)).collect(),
            is_counted: self
                .spreads
                .iter()
                .map(|(it, _)| spread::selects(&it.selector, &pod.namespace, other))
                .collect(),
        }
    }
}

/// The topology keys, other than the hostname, by which `pod` refuses to be near `other`.
pub fn repelling_keys<'a>(pod: &'a Shape, other: &Shape, namespaces: &Namespaces) -> impl Iterator<Item = &'a Name> {
    let terms = pod.anti_affinity.iter().filter(|term| term.topology_key != keys::HOSTNAME);
    terms.filter(|term| pod_affinity::selects(term, other, namespaces)).map(|term| &term.topology_key)
}
