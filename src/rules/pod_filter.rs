//! All that one pod asks of a node: its requirements, and those of its preferences that have not been dropped.

use std::slice;

use itertools::Itertools;

use super::topology::{Rule, SOFT_SPREAD_NODES};
use super::{
    Amounts, Constraint, Dimensions, DomainsId, NodeCounts, NodeFilter, Preference, Topology, TopologyGroupId,
};
use super::{devices, preferences, volumes};
use crate::model::{Host, LabelSource, Name, NodeTerm, Shape, Snapshot, keys};

/// Where a node is: its domain for each of [`PodFilter::domains_ids`], or `None` where it is in no domain.
pub type NodeDomains<'a> = Vec<Option<&'a str>>;

/// A pending pod, with its volumes and selectors looked up.
#[derive(Debug)]
pub struct PodData<'a> {
    pub shape: &'a Shape,
    pub size: Amounts,
    /// Each volume's node affinity, by claim name.
    pub volumes: Vec<(&'a Name, &'a [NodeTerm])>,
    /// The claims for which the pod needs devices.
    pub device_claims: devices::Claims<'a>,
    /// The pod's preferences, most important first.
    pub preferences: Vec<Preference<'a>>,
    /// Whether some pending pod's affinity selects this pod.
    pub is_affinity_target: bool,
    /// The topology groups that count the pod, and that some pending pod must be near.
    pub wanted_in: Vec<TopologyGroupId>,
    /// The topology groups that the pod must be near.
    pub wants: Vec<TopologyGroupId>,
    /// Whether the pod has a pod affinity of its own.
    pub has_affinity: bool,
    /// Whether the pod counts in another pod's spread over domains, without being constrained by that spread itself.
    pub counts_in_others_spread: bool,
    /// Whether some pending pod's affinity by hostname selects this pod.
    pub is_wanted_on_node: bool,
}

/// The rules for one pod, with the preferences that it keeps treated as requirements.
#[derive(Clone, Debug, Default)]
pub struct PodFilter<'a> {
    pub nodes: NodeFilter<'a>,
    /// What the pod adds to the counts on its node, and the limits that it sets on them.
    pub node_counts: NodeCounts,
    /// The divisions into domains in which the pod is counted or constrained. Its domain in each must be settled when
    /// it is placed.
    pub domains_ids: Vec<DomainsId>,
    /// The pod's affinities by hostname, which only a pod on the same node can meet.
    pub(super) hostname_affinities: Vec<Constraint<'a>>,
    /// Constraints over domains wider than a node, each with its position in `domains_ids`.
    pub(super) domain_constraints: Vec<(Constraint<'a>, usize)>,
    /// The topology groups that count the pod, each with its position in `domains_ids` unless it counts node by node.
    pub(super) counted_in: Vec<(TopologyGroupId, Option<usize>)>,
}

impl<'a> PodData<'a> {
    /// Looks up what the pod refers to. Fails with the reason if no node at all can help the pod.
    pub fn new(
        shape: &'a Shape,
        snapshot: &'a Snapshot,
        dimensions: &Dimensions,
        topology: &Topology<'a>,
    ) -> Result<Self, String> {
        let shape_constraints = topology.constraints_of(shape);
        let targeted_by =
            || shape_constraints.counted_in.iter().copied().filter(|group| topology.groups[*group].is_affinity());
        let own_affinities =
            || shape_constraints.constraints.iter().filter(|it| it.rule == Rule::Together).map(|it| it.group);
        let is_others_spread = |group: &TopologyGroupId| {
            let is_own = shape_constraints.constraints.iter().any(|it| it.group == *group);
            topology.groups[*group].is_spread() && !topology.is_per_node(*group) && !is_own
        };
        Ok(Self {
            shape,
            size: dimensions.size(shape),
            volumes: volumes::affinities(shape, snapshot)?,
            device_claims: devices::claims_of(shape, &snapshot.dynamic_resources)?,
            preferences: preferences::of(shape, topology, snapshot),
            is_affinity_target: targeted_by().next().is_some(),
            wanted_in: targeted_by().filter(|group| !topology.groups[*group].soft).collect(),
            wants: own_affinities().filter(|group| !topology.groups[*group].soft).collect(),
            has_affinity: own_affinities().next().is_some(),
            counts_in_others_spread: shape_constraints.counted_in.iter().any(is_others_spread),
            is_wanted_on_node: targeted_by().any(|group| topology.is_per_node(group)),
        })
    }

    pub fn node_filter(&self, kept: &[Preference<'a>]) -> NodeFilter<'a> {
        let preferred = kept.iter().filter_map(|preference| match preference {
            Preference::Node(term) => Some(slice::from_ref(*term)),
            _ => None,
        });
        let volumes = self.volumes.iter().map(|(_, terms)| *terms);
        let affinities = itertools::chain!([self.shape.node_terms.as_slice()], volumes, preferred);
        let spread_keys = self.shape.spread.iter().filter(|it| it.required).map(|it| it.topology_key.as_str());
        NodeFilter {
            affinities: affinities.filter(|terms| !terms.is_empty()).collect(),
            tolerations: Some(&self.shape.tolerations),
            avoids_soft_taints: kept.contains(&Preference::NoSoftTaints),
            keys: spread_keys.chain(self.shape.affinity.iter().map(|term| term.topology_key.as_str())).collect(),
        }
    }

    pub fn pod_filter(&self, kept: &[Preference<'a>], topology: &Topology<'a>) -> PodFilter<'a> {
        self.pod_filter_over(SOFT_SPREAD_NODES, kept, topology)
    }

    /// The same, with a soft spread by hostname that shares its pods out evenly over this many nodes.
    pub fn pod_filter_over(&self, nodes: u32, kept: &[Preference<'a>], topology: &Topology<'a>) -> PodFilter<'a> {
        let shape_constraints = topology.constraints_of(self.shape);
        let binds = |it: &&Constraint<'a>| it.weight.is_none() || kept.contains(&Preference::Pods(**it));
        let constraints = shape_constraints.constraints.iter().filter(binds).copied().collect_vec();
        let groups = shape_constraints.counted_in.iter().copied().chain(constraints.iter().map(|it| it.group));
        let domains_ids = groups.filter_map(|group| topology.groups[group].domains_id).sorted().dedup().collect_vec();
        let position = |group: TopologyGroupId| domains_ids.binary_search(&topology.groups[group].domains_id?).ok();

        let mut pod_filter = PodFilter { nodes: self.node_filter(kept), ..PodFilter::default() };
        for &id in &shape_constraints.counted_in {
            let group = &topology.groups[id];
            let is_heeded = !group.soft
                || group.is_affinity()
                || kept.contains(&Preference::OthersAntiAffinity)
                || constraints.iter().any(|it| it.group == id);
            if group.domains_id.is_none() && is_heeded {
                pod_filter.node_counts.join(id);
            }
            pod_filter.counted_in.push((id, position(id)));
        }
        for constraint in constraints {
            let group = constraint.group;
            match (position(group), constraint.rule) {
                (Some(position), _) => pod_filter.domain_constraints.push((constraint, position)),
                (None, Rule::Together) => pod_filter.hostname_affinities.push(constraint),
                (None, Rule::Apart) => pod_filter.node_counts.limit(group, pod_filter.node_counts.count(group)),
                // A node that has just joined holds no pod, so skew by hostname is measured from zero.
                (None, Rule::Spread { max_skew, .. }) => {
                    let share = topology.soft_spread_size(&constraint).unwrap_or(0).div_ceil(nodes);
                    pod_filter.node_counts.limit(group, max_skew.max(share));
                }
            }
        }
        PodFilter { domains_ids, ..pod_filter }
    }
}

impl PodFilter<'_> {
    /// Whether the host suits the pod, whatever other pods there are.
    pub fn admit(&self, host: &Host, topology: &Topology) -> bool {
        // Until the provider has picked a candidate, a label that the host lacks may yet appear.
        let is_undecided = || {
            host.node_name.is_none()
                && [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].iter().any(|key| host.label(key).is_none())
        };
        let terms = self.nodes.affinities.iter().copied().flatten();
        let selected = terms.flat_map(|term| term.labels.iter()).map(|(key, _)| key.as_str());
        let mut relevant = selected.chain(self.domains_ids.iter().map(|domains_id| topology.key(*domains_id)));
        self.nodes.admits(host) && !(is_undecided() && relevant.any(|key| host.label(key).is_none()))
    }

    pub fn has_hostname_affinity(&self) -> bool {
        !self.hostname_affinities.is_empty()
    }

    /// This filter without the required pod affinity, for nodes on which a DaemonSet's pod meets that affinity.
    pub fn without_required_affinity(mut self) -> Self {
        let remains = |it: &Constraint| it.rule != Rule::Together || it.weight.is_some() || it.claim.is_some();
        self.hostname_affinities.retain(remains);
        self.domain_constraints.retain(|(constraint, _)| remains(constraint));
        self
    }

    /// The topology group of each required affinity, with its position in `domains_ids` unless it is by hostname.
    pub fn required_affinities(&self) -> impl Iterator<Item = (TopologyGroupId, Option<usize>)> {
        let by_hostname = self.hostname_affinities.iter().map(|it| (it, None));
        let all = by_hostname.chain(self.domain_constraints.iter().map(|(it, position)| (it, Some(*position))));
        all.filter(|(it, _)| it.rule == Rule::Together && it.weight.is_none())
            .map(|(it, position)| (it.group, position))
    }

    /// The position in `domains_ids` of the domains in which this group counts the pod.
    pub fn position_of(&self, group: TopologyGroupId) -> Option<usize> {
        self.counted_in.iter().find(|(counted, _)| *counted == group)?.1
    }

    pub fn is_counted_in(&self, group: TopologyGroupId) -> bool {
        self.counted_in.iter().any(|(counted, _)| *counted == group)
    }
}
