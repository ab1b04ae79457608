//! A second order of placing, for when a pod has taken the room on an existing node that another needed more.

use itertools::Itertools;

use super::buckets::DomainBuckets;
use crate::plan::provision::draft::Draft;

/// The shapes with the fewest places to go first. `None` if that order could not use the existing nodes better than
/// the draft has, in which every pod has been tried.
pub fn fewest_places_first(draft: &Draft) -> Option<Vec<usize>> {
    let context = draft.context;
    let mut on_hosts = vec![0; context.pending.len()];
    for (resolved, count) in draft.existing_nodes.iter().flat_map(|existing| &existing.pods) {
        on_hosts[resolved.pending] += count;
    }
    let lacks_host = |pending: usize| on_hosts[pending] < context.pending[pending].pods.count;
    if on_hosts.iter().all(|count| *count == 0) || !(0..context.pending.len()).any(lacks_host) {
        return None;
    }
    let mut is_any_displaced = false;
    let places = context.pending.iter().enumerate().map(|(pending, it)| {
        let admitted = draft.filter_cache.existing_nodes(&it.pod_data.pod_filter(&[], context.topology));
        let hosts: usize = admitted.values().map(|hosts| hosts.count_ones(..)).sum();
        let can_launch = DomainBuckets::new(draft, pending, &[]).has_new_nodes();
        let was_taken = |existing: usize| {
            draft.existing_nodes[existing].pods.iter().any(|(other, _)| other.pending != pending)
                && it.pod_data.size.fits_in(&context.open_hosts[existing].1)
        };
        is_any_displaced |= lacks_host(pending)
            && (hosts < context.open_hosts.len() || !can_launch)
            && admitted.values().flat_map(|hosts| hosts.ones()).any(was_taken);
        (can_launch, hosts)
    });
    let order = places.enumerate().sorted_by_key(|(_, places)| *places).map(|(pending, _)| pending).collect();
    is_any_displaced.then_some(order)
}

/// Whether the first draft leaves fewer pods without a place, or as many and less for new nodes to hold.
pub fn is_better(draft: &Draft, other: &Draft) -> bool {
    let offers = &draft.context.offers.all;
    let on_new_nodes = |draft: &Draft| -> f64 {
        let Some(first) = offers.first() else { return 0.0 };
        let most = offers.iter().fold(first.room.clone(), |most, offer| most.upper(&offer.room));
        let shares = draft.nodes.iter().flat_map(|node| node.load.iter().zip(most.iter()));
        shares.map(|(load, most)| *load as f64 / (*most).max(1) as f64).sum()
    };
    (draft.waiting_by_priority(), on_new_nodes(draft)) < (other.waiting_by_priority(), on_new_nodes(other))
}
