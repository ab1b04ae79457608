//! The labels and taints that a node would have, if it were launched.

use std::collections::BTreeSet;

use crate::model::{
    Catalog, InstanceType, LabelSource, Labels, Name, NodeTemplate, Objective, Offering, OfferingId, Price,
    Requirement, Requirements, Shape, Shortages, Taint, keys,
};
use crate::rules::{self, NodeLike};

/// The hostname of a node that does not exist yet. No selector can ask for it, as it is not a valid label value.
const UNKNOWN_HOSTNAME: &str = "(new)";

/// The node that a pool's template would give on one offering.
#[derive(Clone, Copy, Debug)]
pub struct CandidateNode<'a> {
    pub template: &'a NodeTemplate,
    /// The labels whose values Tenon chooses: one of the template's [`label_choices`].
    pub chosen: &'a Labels,
    pub instance_type: &'a InstanceType,
    pub offering: &'a Offering,
}

impl<'a> CandidateNode<'a> {
    /// Every offering that the template allows, available or not.
    pub fn all(template: &'a NodeTemplate, chosen: &'a Labels, catalog: &'a Catalog) -> impl Iterator<Item = Self> {
        Self::unfiltered(template, chosen, catalog).filter(Self::is_allowed)
    }

    /// Why the template allows no offering.
    pub fn why_none(template: &NodeTemplate, catalog: &Catalog) -> String {
        let chosen = default_labels(template, catalog);
        let everything = template.requirements.and(&Requirements::from(&template.labels));
        let nodes: Vec<_> = CandidateNode::unfiltered(template, &chosen, catalog).collect();
        let foreign = nodes.first().and_then(CandidateNode::foreign_requirement);
        match foreign.or_else(|| first_unmet(&everything, nodes)) {
            _ if catalog.types.is_empty() => "the provider can launch no instance type with these settings".to_owned(),
            Some((key, requirement)) if keys::describes_machine(key) && !sets(catalog, key) => format!(
                "no offering meets the requirement {key} {requirement}, since that label describes the machine and the \
                 provider's catalog does not have it"
            ),
            Some((key, requirement)) => format!("no offering meets the requirement {key} {requirement}"),
            None => "the provider has no offering".to_owned(),
        }
    }

    pub fn id(&self) -> OfferingId {
        self.instance_type.offering_id(self.offering)
    }

    pub fn is_available(&self, exhausted: &Shortages) -> bool {
        self.offering.available && (exhausted.is_empty() || !exhausted.contains_key(&self.id()))
    }

    /// Whether the offering brings a taint although the template speaks of neither that nor the capacity type.
    /// A node that is launched for no particular pod would then keep out those that come.
    pub fn has_unasked_taint(&self) -> bool {
        let NodeTemplate { requirements, labels, .. } = self.template;
        let is_stated = |key: &str| requirements.get(key).is_some() || labels.contains_key(key);
        self.offering.taints.iter().any(|taint| !is_stated(&taint.key) && !is_stated(keys::CAPACITY_TYPE))
    }

    /// All that the node costs while its pods request `millicores`.
    pub fn cost(&self, objective: &Objective, millicores: i64) -> Price {
        objective.cost(self.offering.price, &self.instance_type.extra_costs, millicores)
    }

    /// A sort key that puts the cheapest first, given the node's cost. At one cost the smaller node goes first, since it
    /// uses less of a limit, and then one that is in a zone, since it can attach more kinds of disk.
    pub fn rank(&self, cost: Price) -> impl Ord + use<> {
        let capacity = &self.instance_type.capacity;
        (cost, capacity.cpu, capacity.memory, self.offering.zone == keys::NO_ZONE)
    }

    /// The labels that Tenon puts on the node.
    pub fn own_labels(&self) -> Labels {
        self.template.labels.iter().chain(self.chosen).map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Every offering, whether the template allows it or not.
    pub fn unfiltered(
        template: &'a NodeTemplate,
        chosen: &'a Labels,
        catalog: &'a Catalog,
    ) -> impl Iterator<Item = Self> {
        catalog.types.iter().flat_map(move |instance_type| {
            instance_type.offerings.iter().map(move |offering| Self { template, chosen, instance_type, offering })
        })
    }

    pub fn is_allowed(&self) -> bool {
        self.template.requirements.matches(self)
            && self.template.labels.iter().all(|(key, value)| self.label(key) == Some(value))
            && self.foreign_requirement().is_none()
    }

    /// A requirement that rules out some machines in the words of another provider. It would rule out none here.
    fn foreign_requirement(&self) -> Option<(&'a Name, &'a Requirement)> {
        let is_foreign = |key: &str| {
            let described = || self.instance_type.labels.keys().filter(|own| keys::describes_machine(own));
            described().next().is_some() && described().all(|own| own.split('/').next() != key.split('/').next())
        };
        self.template.requirements.iter().find(|(key, requirement)| {
            keys::describes_machine(key)
                && self.label(key).is_none()
                && **requirement != Requirement::absent()
                && is_foreign(key)
        })
    }
}

impl LabelSource for CandidateNode<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        let layers = [&self.offering.labels, &self.instance_type.labels, &self.template.labels, self.chosen];
        match key {
            keys::INSTANCE_TYPE => Some(&self.instance_type.name),
            keys::ZONE => Some(&self.offering.zone),
            keys::CAPACITY_TYPE => Some(&self.offering.capacity_type),
            keys::HOSTNAME => Some(UNKNOWN_HOSTNAME),
            _ => layers.iter().find_map(|labels| labels.label(key)),
        }
    }
}

impl NodeLike for CandidateNode<'_> {
    fn name(&self) -> Option<&str> {
        None
    }

    fn taints(&self) -> impl Iterator<Item = &Taint> {
        self.template.taints.iter().chain(&self.offering.taints)
    }
}

/// Applies the requirements one after another, and returns the one that leaves no node.
pub fn first_unmet<'r>(
    requirements: &'r Requirements,
    mut nodes: Vec<CandidateNode>,
) -> Option<(&'r Name, &'r Requirement)> {
    requirements.iter().find(|(key, requirement)| {
        let had_some = !nodes.is_empty();
        nodes.retain(|node| requirement.admits(node.label(key)));
        had_some && nodes.is_empty()
    })
}

/// Whether a node of the template might meet the requirement on this label, whatever the catalog.
pub fn could_have(template: &NodeTemplate, key: &str, wanted: &Requirement) -> bool {
    match (template.labels.get(key), template.requirements.get(key)) {
        (Some(value), _) => wanted.admits(Some(value)),
        (None, Some(required)) => is_satisfiable(&required.intersect(wanted)),
        (None, None) => is_satisfiable(wanted),
    }
}

/// Whether the template alone leaves the pod a chance. If not, the pool's offerings need not be looked at.
pub fn could_serve(template: &NodeTemplate, shape: &Shape) -> bool {
    let terms = &shape.node_terms;
    rules::untolerated(shape, &template.taints).is_none()
        && (terms.is_empty()
            || terms.iter().any(|term| term.labels.iter().all(|(key, it)| could_have(template, key, it))))
}

/// The sets of labels to offer nodes with. A template may require a label that no provider sets, such as `team In [a,
/// b]`; then Tenon chooses the value, unless the label describes the machine. Returns enough choices to meet each of
/// `pod_requirements` that can be met, and every value of the `spread_keys`.
pub fn label_choices(
    template: &NodeTemplate,
    catalog: &Catalog,
    pod_requirements: impl IntoIterator<Item = Requirements>,
    spread_keys: &BTreeSet<&str>,
) -> Vec<Labels> {
    let open = template
        .requirements
        .iter()
        .filter(|(key, _)| !template.labels.contains_key(*key) && !keys::describes_machine(key) && !sets(catalog, key));
    let open: Requirements = open.map(|(key, requirement)| (key.clone(), requirement.clone())).collect();
    if open.is_empty() {
        return vec![Labels::new()];
    }
    let is_viable = |picks: &Requirements| picks.iter().all(|(_, requirement)| is_satisfiable(requirement));
    let narrowed = |pod_requirement: Requirements| -> Requirements {
        let both = |key: &Name, own: &Requirement| {
            pod_requirement.get(key).map_or_else(|| own.clone(), |it| own.intersect(it))
        };
        open.iter().map(|(key, own)| (key.clone(), both(key, own))).collect()
    };

    // Requirements that agree share a choice of labels, so that their pods can share nodes.
    let mut merged = vec![open.clone()];
    for pod_requirement in pod_requirements.into_iter().map(narrowed).filter(is_viable).collect::<BTreeSet<_>>() {
        match merged.iter_mut().find(|picks| is_viable(&picks.and(&pod_requirement))) {
            Some(picks) => *picks = picks.and(&pod_requirement),
            None => merged.push(pod_requirement),
        }
    }

    let mut choices = BTreeSet::new();
    for picks in &merged {
        let mut partial = vec![Labels::new()];
        for ((key, pick), (_, own)) in picks.iter().zip(open.iter()) {
            let values = match own.listed() {
                Some(all) if spread_keys.contains(key.as_str()) && !all.is_empty() => all.iter().cloned().collect(),
                _ if pick.admits(None) => continue,
                _ => pick.examples().take(1).collect::<Vec<_>>(),
            };
            let with = |(mut labels, value): (Labels, Name)| {
                labels.insert(key.clone(), value);
                labels
            };
            partial = itertools::iproduct!(partial, values).map(with).collect();
        }
        choices.extend(partial);
    }
    choices.into_iter().collect()
}

/// The labels that Tenon chooses when no pod asks for any.
pub fn default_labels(template: &NodeTemplate, catalog: &Catalog) -> Labels {
    label_choices(template, catalog, [], &BTreeSet::new()).pop().unwrap_or_default()
}

fn is_satisfiable(requirement: &Requirement) -> bool {
    requirement.admits(None) || requirement.examples().next().is_some()
}

/// Whether the provider sets this label on any of its nodes.
fn sets(catalog: &Catalog, key: &str) -> bool {
    let on_type =
        |it: &InstanceType| it.labels.contains_key(key) || it.offerings.iter().any(|it| it.labels.contains_key(key));
    [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE, keys::HOSTNAME].contains(&key)
        || catalog.types.iter().any(on_type)
}
