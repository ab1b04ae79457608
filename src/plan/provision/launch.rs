//! Turns the draft's nodes into launches, each with the offerings that the provider may pick from.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use itertools::Itertools;

use super::draft::{Draft, NewNode};
use super::offers::candidate_node::CandidateNode;
use super::offers::min_values;
use super::offers::{Offer, Offers};
use crate::model::{Launch, Name, PodSet, Price, Resources, Snapshot, keys};
use crate::plan::ledger::{self, Charges, Ledger};
use crate::rules::devices;

const MOST_CANDIDATES: usize = 60;
/// How many instance types a spot launch should list. Spot capacity comes and goes by type, so a provider needs a
/// choice.
pub const SPOT_TYPES: usize = 15;
/// The most that a fallback may cost, as a multiple of the planned cost. Beyond that, a new plan will do better.
const MOST_FALLBACK_FACTOR: u64 = 2;
/// The same for a further spot type, where no on-demand offering tells what spot should at most cost.
const MOST_SPOT_FACTOR: u64 = 4;

/// A node that could be launched, with its cost.
pub type Priced<'a> = (CandidateNode<'a>, Price);

/// One launch for each new node. Fails with an offer that some node needs, but whose domain would break a planned
/// spread. `spread_premiums` has what each pool has spent on a smaller blast radius.
pub fn launches(draft: &mut Draft, spread_premiums: &[Price]) -> Result<Vec<Launch>, usize> {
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
        let zone = |offer: usize| &offers[offer].node.offering.zone;
        let mut best_in = |wanted: Option<&Name>| {
            let usable = holding(node, offers).filter(|it| wanted.is_none_or(|wanted| wanted == zone(*it)));
            let usable = usable.filter(keeps_min_values);
            let usable = usable.filter(|it| draft.ledger.affords(&offers[*it].charges) && keeps_spread(*it));
            let equals = usable.chunk_by(|offer| offers[*offer].rank()).into_iter().next()?.1.collect_vec();
            equals.into_iter().min_by_key(|offer| nodes_in_zone.get(zone(*offer)).copied())
        };
        let in_own_zone = node.keeps_zone.then(|| best_in(Some(zone(node.offer)))).flatten();
        node.offer = in_own_zone.or_else(|| best_in(None)).ok_or(node.offer)?;
        *nodes_in_zone.entry(zone(node.offer)).or_default() += 1;
        draft.ledger.pay(&offers[node.offer].charges);
    }

    let mut ledger = draft.ledger.clone();
    let launch = |node: &NewNode| {
        let first = &offers[node.offer];
        let looks_far = offers.has_min_values(node.offer) || first.node.offering.capacity_type == keys::SPOT;
        let others = holding(node, offers).take_while(|it| looks_far || is_near_in_cost(offers[*it].cost, first.cost));
        let others =
            others.filter(|it| keeps_spread(*it)).map(|offer| &offers[offer]).filter(|other| other.is_like(first));
        // A provider that picks by price would take a burstable type for cheaper than it is.
        let looks_cheaper = |it: &Offer| it.node.offering.price < first.node.offering.price && it.cost > first.cost;
        let others = others.filter(|other| offers.has_min_values(node.offer) || !looks_cheaper(other));
        let mut paid = first.charges.clone();
        let accept = |offer: &Offer| charge_for_fallback(&mut ledger, &mut paid, offer);
        let mut candidates = shortlist(first, others, node.keeps_zone, |offer| (offer.node, offer.cost), accept);
        if node.keeps_zone {
            keep_spot_in_zone(&mut candidates);
        }
        of(draft.context.snapshot, offers, &candidates, draft.pod_sets(&node.pods))
    };
    let mut launches = draft.nodes.iter().map(launch).collect_vec();
    for (pool, premium) in spread_premiums.iter().enumerate().filter(|(_, premium)| premium.0 > 0) {
        let sharing =
            launches.iter_mut().zip(&draft.nodes).filter(|(_, it)| it.keeps_zone && offers[it.offer].pool == pool);
        share_out(*premium, sharing.map(|(launch, _)| launch).collect());
    }
    Ok(launches)
}

/// Providers choose among spot candidates by their capacity and not by their order, so those in the first one's zone
/// are listed together, to be asked for first.
fn keep_spot_in_zone(candidates: &mut [&Offer]) {
    let first = candidates[0].node.offering;
    if first.capacity_type == keys::SPOT {
        candidates.sort_by_key(|it| {
            (&it.node.offering.zone, &it.node.offering.capacity_type) != (&first.zone, &first.capacity_type)
        });
    }
}

/// Gives each launch a share of the premium in proportion to its cost.
fn share_out(premium: Price, launches: Vec<&mut Launch>) {
    let total: Price = launches.iter().map(|launch| launch.cost).sum();
    for launch in launches {
        launch.spread_premium = Price((premium.0 as f64 * launch.cost.0 as f64 / total.0.max(1) as f64).round() as u64);
    }
}

/// The offers that the node's pods accept and fit in, cheapest first.
fn holding(node: &NewNode, offers: &Offers) -> impl Iterator<Item = usize> {
    node.offers.ones().filter(|offer| node.load.fits_in(&offers[*offer].room))
}

pub fn of(snapshot: &Snapshot, offers: &Offers, candidates: &[&Offer], pods: Vec<PodSet>) -> Launch {
    let (first, nodes) = (candidates[0], candidates.iter().map(|offer| offer.node).collect_vec());
    let requests: Resources = [PodSet::requests(&pods), offers.daemon_requests(first)].into_iter().sum();
    let all_devices = nodes.iter().flat_map(|node| &node.instance_type.devices).map(|it| &it.device);
    Launch {
        pool: snapshot.pools[first.pool].pool.id.clone(),
        candidates: nodes.iter().map(CandidateNode::id).collect(),
        price: first.node.offering.price,
        cost: first.node.cost(&snapshot.policy.objective, requests.cpu),
        cpu_credits: first.node.instance_type.extra_costs.credits(requests.cpu),
        spread_premium: Price(0),
        allocatable: first.node.instance_type.allocatable.clone(),
        labels: first.node.own_labels(),
        requests,
        device_drivers: devices::drivers_for(&pods, all_devices, &snapshot.dynamic_resources),
        lacks_variety: min_values::unmet(first.node, &nodes).is_some(),
        pods,
    }
}

/// A launch's candidates: `first`, then those of `others` that are worth falling back on and that `accept` takes.
/// `others` must come cheapest first, and may have `first` among them.
pub fn shortlist<'a, T: Copy>(
    first: T,
    others: impl Iterator<Item = T>,
    keeps_zone: bool,
    priced: impl Fn(T) -> Priced<'a>,
    mut accept: impl FnMut(T) -> bool,
) -> Vec<T> {
    let (node, cost) = (|it: T| priced(it).0, |it: T| priced(it).1);
    let is_spot = |it: T| node(it).offering.capacity_type == keys::SPOT;
    // A burstable offering comes once for each step of its cost, and the first that holds the pods counts.
    let all = iter::once(first).chain(others).unique_by(|it| std::ptr::from_ref(node(*it).offering));
    let mut others = all.skip(1).collect_vec();
    let mut picked = vec![first];
    min_values::pick(&mut picked, &mut others, node, &mut accept);
    // A claim counts against each of its candidates until launch, so as a fallback it would only keep others out.
    others.retain(|it| node(*it).offering.count.is_none());
    if is_spot(first) {
        // The provider picks among spot candidates by their capacity, so each must be worth having.
        let on_demand = others.iter().find(|it| node(**it).offering.capacity_type == keys::ON_DEMAND);
        let most = on_demand.map_or(Price(cost(first).0.saturating_mul(MOST_SPOT_FACTOR)), |it| cost(*it));
        let is_plain = |it: T| !node(it).instance_type.is_specialized();
        others.retain(|it| !is_spot(*it) || cost(*it) <= most && (is_plain(*it) || !is_plain(first)));
        let mut types =
            picked.iter().filter(|it| is_spot(**it)).map(|it| &node(*it).instance_type.name).collect::<BTreeSet<_>>();
        let mut adds_a_type = |it: &mut T| {
            let name = &node(*it).instance_type.name;
            types.len() < SPOT_TYPES && is_spot(*it) && !types.contains(name) && accept(*it) && types.insert(name)
        };
        // Those in the planned zone come first, since the provider may ask for that zone alone at first.
        let is_in_zone = |it: T| keeps_zone && node(it).offering.zone == node(first).offering.zone;
        picked.extend(others.extract_if(.., |it| is_in_zone(*it) && adds_a_type(it)));
        picked.extend(others.extract_if(.., adds_a_type));
    }
    let near_in_cost = others.into_iter().take_while(|it| is_near_in_cost(cost(*it), cost(first)));
    picked.extend(near_in_cost.filter(|it| accept(*it)).take(MOST_CANDIDATES.saturating_sub(picked.len())));
    picked[1..].sort_by_key(|it| node(*it).rank(cost(*it)));
    picked
}

fn is_near_in_cost(other: Price, first: Price) -> bool {
    other.0 <= first.0.saturating_mul(MOST_FALLBACK_FACTOR)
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
