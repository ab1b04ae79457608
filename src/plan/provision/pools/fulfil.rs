//! Candidate offerings for a claim that no plan wrote, such as one that a user created.

use itertools::Itertools;

use crate::model::{Catalog, Labels, NodeTemplate, Objective, OfferingId, Price, Resources, Shortages, keys};
use crate::plan::provision::launch;
use crate::plan::provision::offers::candidate_node::{self, CandidateNode};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fulfilment {
    /// The offerings to launch from, best first. Never empty.
    pub candidates: Vec<OfferingId>,
    /// The template's labels, and a value for each key that it requires and the provider does not set.
    pub labels: Labels,
}

/// Chooses offerings that meet the template and hold the requests. Fails with a sentence that names the constraint.
pub fn fulfil(
    template: &NodeTemplate,
    requests: &Resources,
    catalog: &Catalog,
    exhausted: &Shortages,
) -> Result<Fulfilment, String> {
    let mut requests = requests.clone();
    requests.set(keys::STORAGE, 0);

    let chosen = candidate_node::default_labels(template, catalog);
    let mut nodes = CandidateNode::all(template, &chosen, catalog).collect_vec();
    if nodes.is_empty() {
        return Err(CandidateNode::why_none(template, catalog));
    }
    nodes.retain(|node| !node.has_unasked_taint());
    if nodes.is_empty() {
        return Err(format!("every offering that meets the requirements has a taint; state {}", keys::CAPACITY_TYPE));
    }
    nodes.retain(|node| requests.fits_in(&node.instance_type.allocatable));
    if nodes.is_empty() {
        return Err(format!("no instance type that meets the requirements has room for {requests}"));
    }
    // What the user pays for each node is the same for all, and so does not change their order.
    let priced = nodes.into_iter().map(|node| (node, node.cost(&Objective::default(), requests.cpu)));
    // A node in no zone can be had wherever its region has one left, and such a claim has no pods to ask for a zone.
    let rank = |(node, cost): &(CandidateNode, Price)| (*cost, node.offering.zone != keys::NO_ZONE, node.rank(*cost));
    let mut nodes = priced.filter(|(node, _)| node.is_available(exhausted)).sorted_by_key(rank);
    let first = nodes.next().ok_or("every offering that meets the requirements is out of capacity")?;
    let candidates = launch::shortlist(first, nodes, false, |priced| priced, |_| true);
    Ok(Fulfilment { candidates: candidates.iter().map(|(node, _)| node.id()).collect(), labels: first.0.own_labels() })
}
