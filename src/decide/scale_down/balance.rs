//! Which pods a workload can give up, and keep its spread and its on-demand share whole.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use crate::model::{BlastRadius, Name, Node, Objective, Shape, Split, keys};

/// Where a workload's remaining pods are, against its rules.
pub(super) struct Balance<'a> {
    replicas: u32,
    spreads: Vec<Domains<'a>>,
    split: Option<Split>,
    off_spot: u32,
}

/// The pods in each domain of one topology key.
struct Domains<'a> {
    key: Name,
    counts: BTreeMap<Option<&'a Name>, u32>,
    limit: Limit,
}

#[derive(Clone, Copy)]
enum Limit {
    MaxSkew {
        skew: u32,
        is_required: bool,
    },
    /// The most pods in one domain, for a number of replicas.
    BlastRadius(fn(u32) -> u32),
}

/// How many rules deleting a pod would break. Less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Harm {
    required: usize,
    preferred: usize,
}

impl<'a> Balance<'a> {
    /// `nodes` has the node of each pod.
    pub fn new(shape: &Shape, objective: &Objective, nodes: &[&'a Node]) -> Self {
        let stated = shape
            .spread
            .iter()
            .map(|it| (&*it.topology_key, Limit::MaxSkew { skew: it.max_skew, is_required: it.required }));
        let blast_radius = [
            (keys::HOSTNAME, Limit::BlastRadius(|replicas| BlastRadius::of(replicas).per_node)),
            (keys::ZONE, Limit::BlastRadius(|replicas| BlastRadius::of(replicas).per_zone)),
        ];
        let domains = |(key, limit): (&str, Limit)| {
            let mut counts = BTreeMap::new();
            nodes.iter().for_each(|node| *counts.entry(node.labels.get(key)).or_default() += 1);
            Domains { key: key.into(), counts, limit }
        };
        Self {
            replicas: nodes.len() as u32,
            spreads: chain(stated, blast_radius.into_iter().filter(|_| objective.spread_premium > 0))
                .map(domains)
                .collect(),
            split: shape.split,
            off_spot: nodes.iter().filter(|node| !Split::is_spot(&node.labels)).count() as u32,
        }
    }

    /// Tells what deleting a pod from a node would break.
    pub fn harm_of_deleting(&self) -> impl Fn(&Node) -> Harm {
        let after = self.replicas.saturating_sub(1);
        let needs_all_off_spot = self.split.is_some_and(|split| self.off_spot <= after - split.most_on_spot(after));
        let fewest = self.spreads.iter().map(|domains| (domains, domains.fewest_to_give_from(self.replicas)));
        let fewest = fewest.filter(|(_, fewest)| *fewest > 1).collect_vec();
        move |node| {
            let mut harm =
                Harm { required: usize::from(needs_all_off_spot && !Split::is_spot(&node.labels)), preferred: 0 };
            for (domains, _) in
                fewest.iter().filter(|(it, fewest)| it.counts.get(&node.labels.get(&it.key)) < Some(fewest))
            {
                match domains.limit {
                    Limit::MaxSkew { is_required: true, .. } => harm.required += 1,
                    _ => harm.preferred += 1,
                }
            }
            harm
        }
    }

    pub fn delete(&mut self, node: &'a Node) {
        self.replicas -= 1;
        self.off_spot -= u32::from(!Split::is_spot(&node.labels));
        for Domains { key, counts, .. } in &mut self.spreads {
            counts.entry(node.labels.get(key)).and_modify(|count| *count -= 1);
        }
    }
}

impl Domains<'_> {
    /// The fewest pods that a domain must have to give one up.
    fn fewest_to_give_from(&self, replicas: u32) -> u32 {
        let (most, after) = (self.counts.values().copied().max().unwrap_or(0), replicas.saturating_sub(1));
        let allowed = match self.limit {
            Limit::MaxSkew { skew, .. } => return (most + 1).saturating_sub(skew.max(1)),
            Limit::BlastRadius(limit) if most <= limit(replicas) => limit(after),
            // A workload that was never within its limit is only kept from ending up nearly all in one place.
            Limit::BlastRadius(limit) => limit(after).max(after * 2 / 3),
        };
        if most > allowed { most } else { 0 }
    }
}
