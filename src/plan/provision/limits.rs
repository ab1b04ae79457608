//! Places pods that first fit has left without a node, or sent to a lighter pool, only because it packs loosely.

use itertools::Itertools;

use super::draft::Draft;
use super::{first_fit, repack};
use crate::plan::WorkLimit;

/// A draft that is made as if there were no limits, and then packed until it is within them. `None` if limits have not
/// held `draft` back, or if that fails.
pub fn pack_tighter<'a>(draft: &Draft<'a>, expected: &[usize], work_limit: WorkLimit) -> Option<Draft<'a>> {
    let (context, offers) = (draft.context, draft.context.offers);
    let has_several_pools = || !draft.nodes.iter().map(|node| offers[node.offer].pool).all_equal();
    if offers.ledger.is_empty() || draft.waiting.iter().all(|count| *count == 0) && !has_several_pools() {
        return None;
    }
    let mut free = first_fit::draft(context, expected, &offers.ledger.unlimited());
    let is_worth_trying = free.waiting_by_priority() <= draft.waiting_by_priority() && is_narrowly_over_limits(&free);
    (is_worth_trying && repack::within_limits(&mut free, work_limit)).then(|| {
        first_fit::place_all(&mut free);
        free
    })
}

/// Whether the draft's nodes exceed some limit, although its pods' requests alone exceed none.
fn is_narrowly_over_limits(Draft { context, nodes, .. }: &Draft) -> bool {
    let (offers, mut by_nodes) = (context.offers, context.offers.ledger.clone());
    let (mut by_requests, mut is_over) = (by_nodes.clone(), false);
    for node in nodes {
        let charges = &offers[node.offer].charges;
        let requested = |account: usize| context.dimensions.amount(offers.limits[account].resource, &node.load);
        let requests = charges.iter().map(|(account, _)| (*account, requested(*account))).collect();
        if !by_requests.affords(&requests) {
            return false;
        }
        is_over |= !by_nodes.affords(charges);
        by_nodes.pay(charges);
        by_requests.pay(&requests);
    }
    is_over
}
