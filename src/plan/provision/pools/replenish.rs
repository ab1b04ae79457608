//! Nodes for a static pool, which no pod has asked for.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{Launch, PoolId, Snapshot};
use crate::plan::provision::Strategy;
use crate::plan::provision::launch::{self, charge_for_fallback};
use crate::plan::provision::offers::candidate_node::{self, CandidateNode};
use crate::plan::provision::offers::min_values;
use crate::plan::provision::offers::{Offer, Offers};
use crate::rules::Dimensions;

/// Up to `count` of the pool's cheapest nodes, and why there are no more if there are fewer.
pub fn replenish(snapshot: &Snapshot, pool: &PoolId, count: u32) -> (Vec<Launch>, Option<String>) {
    let Some((index, state)) = snapshot.pools.iter().find_position(|state| state.pool.id == *pool) else {
        return (Vec::new(), Some("the pool cannot launch at present".to_owned()));
    };
    let template = &state.pool.template;
    let mut choices = vec![Vec::new(); snapshot.pools.len()];
    choices[index].push(candidate_node::default_labels(template, &state.catalog));
    let dimensions = Dimensions::new(snapshot);
    let offers = Offers::new(snapshot, &choices, &dimensions, Strategy::default());
    if offers.all.is_empty() {
        return (Vec::new(), Some(CandidateNode::why_none(template, &state.catalog)));
    }
    let holds_daemons = |offer: &&Offer| offers.daemon_requests(offer).fits_in(&offer.node.instance_type.allocatable);
    let usable = offers.all.iter().filter(|offer| offer.available && !offer.node.has_unasked_taint());
    let usable = usable.filter(holds_daemons).collect_vec();

    let mut ledger = offers.ledger.clone();
    let mut nodes_in_zone = BTreeMap::<_, u32>::new();
    let mut next = || {
        let cheapest = usable.first().ok_or("no offering with room for the DaemonSets has capacity")?;
        // A static pool takes a dearer node when an offering is used up, but not to stay within a limit.
        let is_used_up = |offer: &&&Offer| offer.node.offering.count.is_some() && !ledger.affords(&offer.charges);
        let mut open = usable.iter().filter(|offer| !is_used_up(offer)).peekable();
        let cheapest = open.peek().copied().unwrap_or(cheapest);
        if let Some(account) = ledger.overdrawn(&cheapest.charges, &Vec::new()) {
            return Err(format!("another node would exceed {}", offers.limits[account]));
        }
        let equals = open.take_while(|offer| offer.rank() == cheapest.rank());
        let first =
            *equals.min_by_key(|offer| nodes_in_zone.get(&offer.node.offering.zone).copied()).unwrap_or(cheapest);
        *nodes_in_zone.entry(first.node.offering.zone.clone()).or_default() += 1;
        ledger.pay(&first.charges);

        let others = usable.iter().copied();
        let mut paid = first.charges.clone();
        let candidates = launch::shortlist(
            first,
            others,
            false,
            |it| (it.node, it.cost),
            |it| charge_for_fallback(&mut ledger, &mut paid, it),
        );
        let nodes = usable.iter().map(|offer| offer.node).collect_vec();
        match min_values::unmet(first.node, &nodes).filter(|_| offers.enforces_min_values) {
            Some((key, least)) => Err(format!("its offerings have fewer than {least} values of {key} (minValues)")),
            None => Ok(launch::of(snapshot, &offers, &candidates, Vec::new())),
        }
    };
    let mut launches = Vec::new();
    for _ in 0..count {
        match next() {
            Ok(launch) => launches.push(launch),
            Err(why) => return (launches, Some(why)),
        }
    }
    (launches, None)
}
