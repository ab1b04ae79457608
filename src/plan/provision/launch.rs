//! Turns the draft's nodes into launches, each with the offerings that the provider may pick from.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::draft::{Draft, NewNode};
use super::offers::candidate_node::CandidateNode;
use super::offers::min_values;
use super::offers::{Offer, Offers};
use crate::model::{Launch, Name, PodSet, Snapshot, keys};
use crate::plan::ledger::{self, Charges, Ledger};

const MOST_CANDIDATES: usize = 60;
/// How many instance types a spot launch should list. Spot capacity comes and goes by type, so a provider needs a
/// choice.
pub const SPOT_TYPES: usize = 15;
/// The most that a fallback may cost, as a multiple of the planned price. Beyond that, a new plan will do better.
const MOST_FALLBACK_FACTOR: u64 = 2;

/// One launch for each new node. Fails with an offer that some node needs, but whose domain would break a planned
/// spread.
pub fn launches(draft: &mut Draft) -> Result<Vec<Launch>, usize> {
    let offers = draft.context.offers;
    let mut verdicts = vec![None; offers.all.len()];
    let mut keeps_spread = |offer: usize| {
        *verdicts[offer].get_or_insert_with(|| !draft.topology_counts.would_break_spread(&offers[offer].node))
    };

    // Every first choice is paid for before any fallback may draw on a limit.
    let mut nodes_in_zone = BTreeMap::<&Name, u32>::new();
    for node in &mut draft.nodes {
        draft.ledger.refund(&offers[node.offer].charges);
        // `minValues` was checked for the node's present pool and labels, so it may not change to others that have one.
        let keeps_min_values = |it: &usize| !offers.has_min_values(*it) || offers[*it].is_like(&offers[node.offer]);
        let usable = holding(node, offers).filter(keeps_min_values);
        let usable = usable.filter(|it| draft.ledger.affords(&offers[*it].charges) && keeps_spread(*it));
        let rank = |offer: &usize| offers[*offer].node.rank();
        let equals = usable.chunk_by(rank).into_iter().next().ok_or(node.offer)?.1.collect_vec().into_iter();
        let zone = |offer: usize| &offers[offer].node.offering.zone;
        node.offer = equals.min_by_key(|offer| nodes_in_zone.get(zone(*offer)).copied()).unwrap_or(node.offer);
        *nodes_in_zone.entry(zone(node.offer)).or_default() += 1;
        draft.ledger.pay(&offers[node.offer].charges);
    }

    let mut ledger = draft.ledger.clone();
    let launch = |node: &NewNode| {
        let first = &offers[node.offer];
        let looks_far = offers.has_min_values(node.offer) || first.node.offering.capacity_type == keys::SPOT;
        let others = holding(node, offers).take_while(|it| looks_far || is_near_in_price(offers[*it].node, first.node));
        let others = others.filter(|it| *it != node.offer && keeps_spread(*it));
        let others = others.map(|offer| &offers[offer]).filter(|other| other.is_like(first));
        let mut paid = first.charges.clone();
        let candidates =
            shortlist(first, others, |offer| offer.node, |offer| charge_for_fallback(&mut ledger, &mut paid, offer));

        let mut counts = BTreeMap::new();
        node.pods.iter().for_each(|(resolved, count)| *counts.entry(resolved.pending).or_default() += count);
        of(draft.context.snapshot, offers, &candidates, draft.pod_sets(&counts))
    };
    Ok(draft.nodes.iter().map(launch).collect())
}

/// The offers that the node's pods accept and fit in, cheapest first.
fn holding(node: &NewNode, offers: &Offers) -> impl Iterator<Item = usize> {
    node.offers.ones().filter(|offer| node.load.fits_in(&offers[*offer].room))
}

pub fn of(snapshot: &Snapshot, offers: &Offers, candidates: &[&Offer], pods: Vec<PodSet>) -> Launch {
    let (first, nodes) = (candidates[0], candidates.iter().map(|offer| offer.node).collect_vec());
    let requests = pods.iter().map(|pods| pods.shape.requests.times(pods.count));
    Launch {
        pool: snapshot.pools[first.pool].pool.id.clone(),
        candidates: nodes.iter().map(CandidateNode::id).collect(),
        price: first.price(),
        allocatable: first.node.instance_type.allocatable.clone(),
        labels: first.node.own_labels(),
        requests: requests.chain([offers.daemon_requests(first)]).sum(),
        lacks_variety: min_values::unmet(first.node, &nodes).is_some(),
        pods,
    }
}

/// A launch's candidates: `first`, then those of `others` that are worth falling back on and that `accept` takes.
/// `others` must come cheapest first.
pub fn shortlist<'a, T: Copy>(
    first: T,
    others: impl Iterator<Item = T>,
    node: impl Fn(T) -> CandidateNode<'a>,
    mut accept: impl FnMut(T) -> bool,
) -> Vec<T> {
    let is_spot = |it: T| node(it).offering.capacity_type == keys::SPOT;
    let mut others = others.collect_vec();
    let mut picked = vec![first];
    min_values::pick(&mut picked, &mut others, &node, &mut accept);
    if is_spot(first) {
        let mut types =
            picked.iter().filter(|it| is_spot(**it)).map(|it| &node(*it).instance_type.name).collect::<BTreeSet<_>>();
        let adds_a_type = |it: &mut T| {
            let name = &node(*it).instance_type.name;
            types.len() < SPOT_TYPES && is_spot(*it) && !types.contains(name) && accept(*it) && types.insert(name)
        };
        picked.extend(others.extract_if(.., adds_a_type));
    }
    let near_in_price = others.into_iter().take_while(|it| is_near_in_price(node(*it), node(first)));
    picked.extend(near_in_price.filter(|it| accept(*it)).take(MOST_CANDIDATES.saturating_sub(picked.len())));
    picked[1..].sort_by_key(|it| node(*it).rank());
    picked
}

fn is_near_in_price(other: CandidateNode, first: CandidateNode) -> bool {
    other.offering.price.0 <= first.offering.price.0.saturating_mul(MOST_FALLBACK_FACTOR)
}

/// Charges the ledger what `offer` takes beyond `paid`, and returns whether it could. The provider may pick any
/// candidate, so a node draws on each limit as its largest candidate would.
pub fn charge_for_fallback(ledger: &mut Ledger, paid: &mut Charges, offer: &Offer) -> bool {
    let excess: Charges = ledger::excess(&offer.charges, paid).collect();
    let is_affordable = ledger.affords(&excess);
    if is_affordable {
        ledger.pay(&excess);
        paid.extend(excess);
    }
    is_affordable
}
