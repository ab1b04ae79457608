//! Finds the topology groups that the shapes' constraints call for, and which shapes each group counts.

use std::collections::BTreeMap;
use std::slice;

use super::{Constraint, CountedPods, DomainsId, Rule, ShapeConstraints, TopologyDomains, TopologyGroup};
use crate::model::{Name, Namespaces, PodSelector, Shape, ShapeKey, keys};
use crate::rules::{NodeFilter, spread, volumes};

#[derive(Default)]
pub(super) struct Builder<'a> {
    pub groups: Interner<TopologyGroup<'a>>,
    pub domains: Interner<TopologyDomains<'a>>,
    pub shape_constraints: BTreeMap<ShapeKey, ShapeConstraints<'a>>,
}

impl<'a> Builder<'a> {
    pub fn add_anti_affinity(&mut self, shape: &'a Shape) {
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
    pub fn add_arrival_rules(&mut self, shape: &'a Shape, shared_claims: &volumes::SharedClaims) {
        let namespace = &shape.namespace;
        for name in shape.volume_claims.iter().filter(|name| shared_claims.contains_key(&(namespace, name))) {
            self.constrain(shape, CountedPods::VolumeClaim { namespace, name }, None, Rule::Together, None);
        }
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
        let claim = if let CountedPods::VolumeClaim { name, .. } = counted { Some(name) } else { None };
        let constraint = Constraint { group, rule, key, weight, claim };
        self.shape_constraints.entry(shape.key).or_default().constraints.push(constraint);
    }

    /// Matches each topology group's selector against the shapes, and records the result with each shape.
    pub fn match_selectors(&mut self, shapes: &BTreeMap<ShapeKey, &'a Shape>, namespaces: &Namespaces) {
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
                            claim: None,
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

pub(super) struct Interner<T> {
    ids: BTreeMap<T, usize>,
    pub values: Vec<T>,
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
